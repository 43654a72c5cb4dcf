"""Gives the CRAM decoder the store's reference, and no other."""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mutstore.genome.reference import Reference
from mutstore.reads.bgzf import Damage
from mutstore.reads.header import lines_of
from mutstore.reads.htslib import samtools

CRAM_MAGIC = b"CRAM"

_FIRST_CONTAINER = 26
_SEVERAL_CONTIGS = (1 << 32) - 2
_END_MARKER = int.from_bytes(b"EOF")  # the start position of the last container


class CramReference(NamedTuple):
    fasta: Path
    lengths: dict[str, int]  # as the header gives them
    refusals: dict[str, str]  # contigs whose bases would come out wrong, and why

    def explain(self, log: str) -> str | None:
        """Why decoding failed, if the reference is to blame."""
        blamed = re.search(r"(?:MD5 checksum reference mismatch at|Unable to fetch reference) (\S+):\d+-\d+", log)
        return (self.refusals.get(blamed[1]) or _other_sequence(blamed[1])) if blamed else None


def write_reference(path: Path, reference: Reference, scratch: Path) -> CramReference:
    """Writes the contigs that a CRAM needs, under its own names.

    Any other is written as a single N, or htslib would look for it where the header says it once was.
    """
    used = _contigs_of_containers(path)
    # htslib checks a slice of one contig against the slice's own checksum. For the others there is only the
    # header's, which is not asked otherwise because it is sometimes stale.
    mixed = _SEVERAL_CONTIGS in used
    with samtools(["view", "-H"], path, scratch) as output:
        lines = lines_of(output.stream.read().decode(errors="replace"), "@SQ")
    written = CramReference(scratch / "reference.fa", {line["SN"]: int(line["LN"]) for line in lines}, {})
    with written.fasta.open("wb") as fasta, (scratch / "reference.fa.fai").open("w", encoding="utf-8") as index:
        for number, line in enumerate(lines):
            name, contig = line["SN"], reference.resolve(line["SN"])
            fasta.write(f">{name}\n".encode())
            offset = fasta.tell()
            if contig is None:
                written.refusals[name] = reference.unknown_contig(name)
            elif mixed or number in used:
                checksum = _write_contig(fasta, reference, contig)
                if mixed and line.get("M5", checksum).lower() != checksum:
                    written.refusals[name] = _other_sequence(name)
            length = fasta.tell() - offset or fasta.write(b"N")
            fasta.write(b"\n")
            index.write(f"{name}\t{length}\t{offset}\t{length}\t{length + 1}\n")
    return written


def _write_contig(fasta: BinaryIO, reference: Reference, contig: str) -> str:
    checksum = hashlib.md5(usedforsecurity=False)
    for region in reference.regions(contig):
        bases = reference.fetch(contig, *reference.bounds(contig, region)).encode()
        checksum.update(bases)
        fasta.write(bases)
    return checksum.hexdigest()


def _other_sequence(name: str) -> str:
    return (
        f"contig {name} was compressed against another sequence than the reference's (their MD5 checksums differ). "
        "Use the reference that the reads were aligned to"
    )


def _contigs_of_containers(path: Path) -> set[int]:
    """Hops from container to container. It also finds a missing end marker, which htslib's threads overlook."""
    contigs, start = set(), 0
    with path.open("rb") as file:
        major = _take(file, _FIRST_CONTAINER)[4]
        if major not in (2, 3):
            raise Damage(f"it claims to be CRAM {major}, and only versions 2.1 to 3.1 can be read")
        while file.peek(1):
            size = int.from_bytes(_take(file, 4), "little")
            contig, start, _span, records = (_number(file) for _ in range(4))
            _counter, _bases, _blocks = _number(file, 8), _number(file, 8), _number(file)
            for _landmark in range(_number(file)):
                _number(file)
            file.seek(size + (4 if major == 3 else 0), os.SEEK_CUR)  # version 3 added a CRC
            if records:
                contigs.add(contig)
        if start != _END_MARKER or file.tell() != path.stat().st_size:
            raise Damage("it lacks the end-of-file container")
    return contigs


def _number(file: BinaryIO, longest: int = 4) -> int:
    """An ITF-8 integer, unsigned; with `longest` 8 an LTF-8 one. Its leading one bits count the bytes that follow."""
    first = _take(file, 1)[0]
    following = min(8 - (first ^ 0xFF).bit_length(), longest)
    rest = int.from_bytes(_take(file, following))
    if following == longest == 4:
        return (first & 15) << 28 | rest >> 8 << 4 | rest & 15
    return (first & 0x7F >> following) << 8 * following | rest


def _take(file: BinaryIO, size: int) -> bytes:
    if len(taken := file.read(size)) < size:
        raise Damage("it ends inside a container")
    return taken
