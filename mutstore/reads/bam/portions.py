"""Cuts a BAM or a CRAM into portions that can be read apart, with no index and no pass over the records.

A BAM's borders are guessed. Reading proves them: a portion that begins at a record fails unless it ends at one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.reads.bam import bgzf, cram_containers
from mutstore.reads.bam.alignment_file import AlignmentFile, reporting_damage
from mutstore.reads.bam.cram_reference import CRAM_MAGIC
from mutstore.reads.bam.header import BAM_MAGIC
from mutstore.reads.bam.splitting import first_record_offset, records_near
from mutstore.scratch import working_folder

# A wrong guess of a record does not hold up for so long. The second is for records that span many blocks.
_BLOCKS_FOLLOWED = (32, 128)


@dataclass(frozen=True)
class FileSplit:
    file_size: int
    offsets: tuple[int, int] | None = None  # virtual ones, of a BAM
    held: Sequence[cram_containers.CramContainer] = ()  # of a CRAM, with its header and end marker

    def of(self, file: AlignmentFile) -> AlignmentFile:
        """It must then be `prepared` without its index."""
        if file.path.stat().st_size != self.file_size:
            raise InputError(file.name, "the file has changed since it was first read. Register it again")
        if self.offsets:
            return replace(file, ranges=[self.offsets])
        cram_containers.copy_containers(file.path, self.held, own := file.scratch / "portion.cram")
        return replace(file, path=own)


def file_splits(path: Path, size: int, regions: Mapping[int, Intervals] | None = None) -> Sequence[FileSplit | None]:
    """Of about `size` bytes each. They hold every record that touches the regions. None is the whole file."""
    with open_bytes(path) as content, path.open("rb") as raw:
        head, file_size = raw.read(18), path.stat().st_size
        is_bam = bgzf.is_bgzf(head) and content.stream.read(4) == BAM_MAGIC
    if file_size <= size or not (is_bam or head.startswith(CRAM_MAGIC)):
        return [None]
    with working_folder() as scratch, reporting_damage(path):
        file = AlignmentFile.at(path, scratch)
        if is_bam:
            return [FileSplit(file_size, offsets) for offsets in _of_bam(file, size, regions)]
        header, *rest, end = cram_containers.read_containers(path)
        rest = rest if regions is None else cram_containers.containers_touching(rest, regions)
        return [
            FileSplit(file_size, None, [header, *some, end]) for _, some in groupby(rest, lambda c: c.offset // size)
        ]


def _of_bam(file: AlignmentFile, size: int, regions: Mapping[int, Intervals] | None) -> Iterator[tuple[int, int]]:
    ranges = file.prepared(Reference.from_sequences({}), regions, use_index=True).ranges
    for begin, end in [(first_record_offset(file.path), file.path.stat().st_size << 16)] if ranges is None else ranges:
        found = {_record_after(file, offset) for offset in range((begin >> 16) + size, end >> 16, size)}
        yield from pairwise([begin, *sorted(border for border in found if border and begin < border < end), end])


def _record_after(file: AlignmentFile, offset: int) -> int | None:
    """The virtual offset of a record that lies a little after a byte of the file, if one is found."""
    for blocks in _BLOCKS_FOLLOWED:
        found = records_near(file.path, offset, len(file.header.contigs), blocks)
        if found and len(sizes := found.batch.records["size"]) > 2 and sizes.sum() > len(found.batch.data) / 2:
            return found.address(-1)
    return None
