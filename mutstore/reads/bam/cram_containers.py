"""Lists and copies the containers of a CRAM, without decoding them.

A container is a run of whole records. Its header says which part of which contig they cover, so no index is needed to
find a region. The first container holds the SAM header, and the last one marks the end of the file.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mutstore.formats.input_files import open_bytes
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.bam.bgzf import Damage
from mutstore.reads.bam.index import stale_index

SEVERAL_CONTIGS = (1 << 32) - 2  # the contig of a container that mixes contigs

_FILE_DEFINITION = 26  # bytes before the first container
_NOT_EMBEDDED = (1 << 32) - 1  # in place of the block that would hold a slice's own reference
_END_MARKER = int.from_bytes(b"EOF")  # the start position of the last container


class CramContainer(NamedTuple):
    offset: int
    size: int
    contig: int
    start: int  # 1-based
    span: int
    records: int
    body: int  # the offset of its first block
    first_slice: int  # the offset of its first slice's header


def read_containers(path: Path) -> list[CramContainer]:
    """Hops from container to container. It also finds a missing end marker, which htslib's threads overlook."""
    containers = []
    with path.open("rb") as file:
        major = _read_exactly(file, _FILE_DEFINITION)[4]
        if major not in (2, 3):
            raise Damage(f"it claims to be CRAM {major}, and only versions 2.1 to 3.1 can be read")
        while file.peek(1):
            offset = file.tell()
            size = int.from_bytes(_read_exactly(file, 4), "little")
            contig, start, span, records = (_read_integer(file) for _ in range(4))
            _counter, _bases, _blocks = _read_integer(file, 8), _read_integer(file, 8), _read_integer(file)
            landmarks = [_read_integer(file) for _ in range(_read_integer(file))] or [0]
            file.seek(size + (4 if major == 3 else 0), os.SEEK_CUR)  # version 3 added a CRC
            end = file.tell()
            body = end - size
            containers.append(
                CramContainer(offset, end - offset, contig, start, span, records, body, body + landmarks[0])
            )
        if not containers or containers[-1].start != _END_MARKER or file.tell() != path.stat().st_size:
            raise Damage("it lacks the end-of-file container")
    return containers


def decodes_unchecked(path: Path) -> bool:
    """Whether some container takes its bases from a reference, but has no checksum by which to notice a wrong one."""
    with path.open("rb") as file:
        for container in read_containers(path):
            if container.contig == SEVERAL_CONTIGS:
                file.seek(container.body + 2)
                _block_id, _packed_size, _size, map_size = (_read_integer(file) for _ in range(4))
                if b"RR\0" not in file.read(min(map_size, container.size)):  # "reference required: no"
                    return True
    return False


def self_contained_contigs(path: Path) -> set[int]:
    """The contigs with a slice that is not checked against the given reference: it embeds its own, or needs none."""
    contigs = set()
    with path.open("rb") as file:
        for container in read_containers(path):
            if container.records and container.contig not in contigs:
                file.seek(container.first_slice + 2)
                _block_id, _packed_size, _size, _contig, _start, _span, _records = (
                    _read_integer(file) for _ in range(7)
                )
                _counter, _blocks = _read_integer(file, 8), _read_integer(file)
                for _block_id in range(_read_integer(file)):
                    _read_integer(file)
                if _read_integer(file) != _NOT_EMBEDDED or not any(_read_exactly(file, 16)):  # the slice's MD5
                    contigs.add(container.contig)
    return contigs


def containers_touching(containers: Iterable[CramContainer], regions: Mapping[int, Intervals]) -> list[CramContainer]:
    """The containers that may hold a record in the regions, with the header and the end marker."""
    return [
        container
        for container in containers
        if not container.records
        or container.contig == SEVERAL_CONTIGS
        or intervals.overlaps(
            regions.get(container.contig, intervals.NONE), container.start, container.start + container.span
        )
    ]


def copy_containers(path: Path, containers: Iterable[CramContainer], target: Path) -> None:
    """Writes a smaller CRAM. The containers must include the header and the end marker."""
    with path.open("rb") as source, target.open("wb") as copy:
        copy.write(source.read(_FILE_DEFINITION))
        for container in containers:
            source.seek(container.offset)
            copy.write(source.read(container.size))


def check_index(path: Path, index: Path, containers: Iterable[CramContainer]) -> None:
    """Refuses a .crai that does not list exactly this file's containers."""
    with open_bytes(index) as file:
        listed = {b"".join(line.split()[3:4]) for line in file.stream}
    if listed != {b"%d" % container.offset for container in containers if container.records}:
        raise stale_index(path, index)


def _read_integer(file: BinaryIO, longest: int = 4) -> int:
    """An ITF-8 integer, unsigned; with `longest` 8 an LTF-8 one. Its leading one bits count the bytes that follow."""
    first = _read_exactly(file, 1)[0]
    following = min(8 - (first ^ 0xFF).bit_length(), longest)
    rest = int.from_bytes(_read_exactly(file, following))
    if following == longest == 4:
        return (first & 15) << 28 | rest >> 8 << 4 | rest & 15
    return (first & 0x7F >> following) << 8 * following | rest


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    if len(content := file.read(size)) < size:
        raise Damage("it ends inside a container")
    return content
