"""Reads a BAM's index (BAI or CSI), after checking that it was made from this very file."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.genome.intervals import Intervals
from mutstore.reads.bam import bgzf
from mutstore.reads.bam.bgzf import Damage, OffsetRange
from mutstore.reads.bam.header import read_header

_PLACES_CHECKED = 64
_GAP_WORTH_SKIPPING = 1 << 18  # compressed bytes
_FIXED_FIELDS_SIZE = 36  # of a BAM record, with its length
_BAI_LAYOUT = (14, 5, 0)  # what a CSI states: the bits of the smallest bin, the levels, and the size of extra data


class _ContigIndex(NamedTuple):
    """All offsets are virtual."""

    first: int  # the offset of the contig's first record
    end: int  # the offset just past its last
    floors: NDArray[np.int64]  # rows of (position, offset): no record before the offset reaches the position
    bins: NDArray[np.int64]  # rows of (start, offset, stop): the record at the offset begins from start up to stop


def index_beside(path: Path, *suffixes: str) -> Path | None:
    """Looks for names such as a.bam.bai, and then for such as a.bai."""
    names = [*(Path(f"{path}{suffix}") for suffix in suffixes), *map(path.with_suffix, suffixes)]
    return next((name for name in names if name.is_file()), None)


def stale_index(path: Path, index: Path) -> InputError:
    return InputError(
        path, f"its index {index.name} is damaged or belongs to another file. Delete it, or make it again"
    )


class BamIndex:
    def __init__(self, path: Path, index: Path) -> None:
        self._path = path
        self._index = index
        with open_bytes(index) as file:
            content = file.stream.read()
        try:
            self._contigs = _parse_index(content)
            is_valid = self._matches_bam()
        except (struct.error, ValueError, OverflowError, Damage):
            is_valid = False
        if not is_valid:
            raise stale_index(path, index)

    def ranges(self, regions: Mapping[int, Intervals]) -> list[OffsetRange]:
        """Ranges of the BAM, in order and apart, that hold every record that touches the regions."""
        ranges: list[OffsetRange] = []
        for number in sorted(regions):
            if (contig := self._contigs[number]) is None:
                continue
            for begin, end in _offset_ranges(contig, regions[number]):
                if ranges and begin - ranges[-1][1] < _GAP_WORTH_SKIPPING << 16:
                    begin = ranges.pop()[0]
                ranges.append((begin, end))
        try:
            # An offset that points at no block would otherwise be reported later as damage to the BAM.
            for begin, end in ranges:
                _fixed_fields(self._path, begin)
                _fixed_fields(self._path, end)
        except Damage as damage:
            raise stale_index(self._path, self._index) from damage
        return ranges

    def _matches_bam(self) -> bool:
        """Tries a sample of the offsets. Any change to a BAM moves its blocks, so they would meet the wrong records."""
        path = self._path
        with path.open("rb") as file:
            header, first_bytes = read_header(file)
            first_record = _fixed_fields(path, file.tell() << 16, first_bytes)
        if len(self._contigs) != len(header.contigs):
            return False
        with_reads = [(number, contig) for number, contig in enumerate(self._contigs) if contig]
        if not with_reads:
            return _contig_of(first_record) == -1
        checked = [*with_reads[:: len(with_reads) // _PLACES_CHECKED + 1], with_reads[-1]]
        bins = np.concatenate([np.insert(contig.bins, 0, number, axis=1) for number, contig in checked])
        for number, start, offset, stop in bins[:: len(bins) // _PLACES_CHECKED + 1].tolist():
            record_contig, position = struct.unpack_from("<ii", _fixed_fields(path, offset), 4)
            if record_contig != number or not start <= max(position, 0) < stop:
                return False
        return (
            _fixed_fields(path, with_reads[0][1].first) == first_record
            and all(_contig_of(_fixed_fields(path, contig.first)) == number for number, contig in checked)
            and _contig_of(_fixed_fields(path, with_reads[-1][1].end)) == -1
        )


def _offset_ranges(contig: _ContigIndex, regions: Intervals) -> Iterator[OffsetRange]:
    """For each region: from the last floor at or before its start, up to the first bin that begins past its end."""
    floors = contig.floors[np.argsort(contig.floors[:, 0], kind="stable")]
    bins = contig.bins[np.argsort(contig.bins[:, 0], kind="stable")]
    lows = np.maximum.accumulate(np.append(contig.first, floors[:, 1]))
    highs = np.minimum.accumulate(np.append(bins[:, 1], contig.end)[::-1])[::-1]
    begins = lows[floors[:, 0].searchsorted(regions[:, 0] - 1, "right")]
    ends = highs[bins[:, 0].searchsorted(regions[:, 1])]
    return zip(begins[begins < ends].tolist(), ends[begins < ends].tolist(), strict=True)


def _fixed_fields(path: Path, offset: int, carried_over: bytes = b"") -> bytes:
    """The first bytes of the record at a virtual offset, or nothing at the file's end."""
    block_offset, skipped = divmod(offset, 1 << 16)
    if block_offset > path.stat().st_size:
        raise Damage("the offset lies past the end")
    content = b""
    with path.open("rb") as file:
        file.seek(block_offset)
        while len(carried_over) + len(content) < skipped + _FIXED_FIELDS_SIZE and (block := bgzf.next_block(file)):
            content += bgzf.inflate(block).tobytes()
    if len(content) < skipped:
        raise Damage("the offset lies past its block")
    return (carried_over + content[skipped:])[:_FIXED_FIELDS_SIZE]


def _contig_of(record: bytes) -> int:
    """-1 for an unplaced record, and for no record."""
    return int(struct.unpack_from("<i", record, 4)[0]) if record else -1


def _parse_index(content: bytes) -> list[_ContigIndex | None]:
    """Each contig's entry, or None if it has no reads. The SAM specification and that of CSI give the layout."""
    at = 4

    def take(layout: str) -> tuple[int, ...]:
        nonlocal at
        values = struct.unpack_from(layout, content, at)
        at += struct.calcsize(layout)
        return values

    def take_count() -> int:
        return take("<I")[0]

    is_csi = content.startswith(b"CSI\1")
    shift, levels, extra_size = take("<III") if is_csi else _BAI_LAYOUT
    if not (is_csi or content.startswith(b"BAI\1")) or shift + 3 * levels > 62:
        raise ValueError("not an index")
    at += extra_size
    first_bin_of_level = ((1 << 3 * np.arange(levels + 2)) - 1) // 7
    contigs: list[_ContigIndex | None] = []
    for _ in range(take_count()):
        bins = []
        for _ in range(take_count()):
            if is_csi:
                number, floor, chunk_count = take("<IqI")
            else:
                number, chunk_count = take("<II")
                floor = 0
            offsets = take(f"<{2 * chunk_count}q")
            if chunk_count and number < first_bin_of_level[-1]:  # a higher number holds statistics
                bins.append((number, floor, min(offsets), max(offsets)))
        linear_index = () if is_csi else take(f"<{take_count()}q")
        if not bins:
            contigs.append(None)
            continue
        numbers, bin_floors, firsts, ends = np.array(bins, np.int64).T
        level = first_bin_of_level.searchsorted(numbers, "right") - 1
        size_bits = shift + 3 * (levels - level)
        starts = (numbers - first_bin_of_level[level]) << size_bits
        filled = [offset for offset in linear_index if offset]
        if filled != sorted(filled) or max([*filled, *bin_floors.tolist()]) > ends.max():
            raise ValueError("the offsets are out of order")
        if is_csi:
            floors = np.column_stack([starts, bin_floors])
        else:
            floors = np.column_stack([np.arange(len(linear_index)) << shift, np.array(linear_index, np.int64)])
        bin_rows = np.column_stack([starts, firsts, starts + (1 << size_bits)])
        contigs.append(_ContigIndex(int(firsts.min()), int(ends.max()), floors, bin_rows))
    return contigs
