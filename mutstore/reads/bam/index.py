"""Reads a BAM's index (BAI or CSI), after checking that it was made from this very file."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.genome.intervals import Intervals
from mutstore.reads.bam import bgzf
from mutstore.reads.bam.bgzf import Damage
from mutstore.reads.bam.header import read_header

_PLACES_CHECKED = 64
_GAP_WORTH_SKIPPING = 1 << 18  # compressed bytes

# A virtual offset is a block's place in the file, shifted by 16 bits, plus a place in that block's content.
Offsets = NDArray[np.int64]


class _Contig(NamedTuple):
    first: int
    end: int
    floors: Offsets  # rows of (position, offset): no earlier record reaches that position
    bins: (
        Offsets  # rows of (start, offset, stop): the bin's first record, and so all later ones, begin at or after start
    )


def index_beside(path: Path, *suffixes: str) -> Path | None:
    names = [*(Path(f"{path}{suffix}") for suffix in suffixes), *map(path.with_suffix, suffixes)]
    return next((name for name in names if name.is_file()), None)


def stale_index(path: Path, index: Path) -> InputError:
    return InputError(
        path, f"its index {index.name} is damaged or belongs to another file. Delete it, or make it again"
    )


class BamIndex:
    def __init__(self, path: Path, index: Path) -> None:
        self._path, self._index = path, index
        with open_bytes(index) as file:
            content = file.stream.read()
        try:
            self._contigs = _parsed(content)
            fits = self._fits(path)
        except (struct.error, ValueError, OverflowError, Damage):
            fits = False
        if not fits:
            raise stale_index(path, index)

    def ranges(self, regions: Mapping[int, Intervals]) -> list[tuple[int, int]]:
        """Stretches of virtual offsets, in order and apart, that hold every record that touches the regions."""
        found: list[tuple[int, int]] = []
        for number in sorted(regions):
            if (contig := self._contigs[number]) is None:
                continue
            floors, ceilings = (rows[np.argsort(rows[:, 0], kind="stable")] for rows in (contig.floors, contig.bins))
            lows = np.maximum.accumulate(np.append(contig.first, floors[:, 1]))
            highs = np.minimum.accumulate(np.append(ceilings[:, 1], contig.end)[::-1])[::-1]
            begins = lows[floors[:, 0].searchsorted(regions[number][:, 0] - 1, "right")]
            ends = highs[ceilings[:, 0].searchsorted(regions[number][:, 1])]
            for begin, end in zip(begins[begins < ends].tolist(), ends[begins < ends].tolist(), strict=True):
                if found and begin - found[-1][1] < _GAP_WORTH_SKIPPING << 16:
                    begin = found.pop()[0]
                found.append((begin, end))
        try:
            # A range that begins or ends inside a record would otherwise be taken for damage to the BAM.
            for offset in (offset for both in found for offset in both):
                _beginning(self._path, offset)
        except Damage as damage:
            raise stale_index(self._path, self._index) from damage
        return found

    def _fits(self, path: Path) -> bool:
        """Any change to a BAM moves its compressed blocks, and the offsets then no longer meet the right records."""
        with path.open("rb") as file:
            header, first_bytes = read_header(file)
            first_record = _beginning(path, file.tell() << 16, first_bytes)
        used = [(number, contig) for number, contig in enumerate(self._contigs) if contig]
        if len(self._contigs) != len(header.contigs):
            return False
        if not used:
            return _contig_of(first_record) == -1
        checked = [*used[:: len(used) // _PLACES_CHECKED + 1], used[-1]]
        bins = np.concatenate([np.insert(contig.bins, 0, number, axis=1) for number, contig in checked])
        for number, start, offset, stop in bins[:: len(bins) // _PLACES_CHECKED + 1].tolist():
            found, position = struct.unpack_from("<ii", _beginning(path, offset), 4)
            if found != number or not start <= max(position, 0) < stop:
                return False
        return (
            _beginning(path, used[0][1].first) == first_record
            and all(_contig_of(_beginning(path, contig.first)) == number for number, contig in checked)
            and _contig_of(_beginning(path, used[-1][1].end)) == -1
        )


def _beginning(path: Path, offset: int, before: bytes = b"") -> bytes:
    """The fixed fields of the record at a virtual offset; empty at the file's end."""
    if offset >> 16 > path.stat().st_size:
        raise Damage("the offset lies past the end")
    content, skipped = b"", offset & 0xFFFF
    with path.open("rb") as file:
        file.seek(offset >> 16)
        while len(before) + len(content) < skipped + 36 and (block := bgzf.next_block(file)):
            content += bgzf.inflate(block).tobytes()
    if len(content) < skipped:
        raise Damage("the offset lies past its block")
    return (before + content[skipped:])[:36]


def _contig_of(record: bytes) -> int:
    """-1 for a record with no place, or none."""
    return int(struct.unpack_from("<i", record, 4)[0]) if record else -1


def _parsed(content: bytes) -> list[_Contig | None]:
    at = 4

    def take(form: str) -> tuple[int, ...]:
        nonlocal at
        values = struct.unpack_from(form, content, at)
        at += struct.calcsize(form)
        return values

    is_csi = content.startswith(b"CSI\1")
    shift, levels, extra = take("<III") if is_csi else (14, 5, 0)
    if not (is_csi or content.startswith(b"BAI\1")) or shift + 3 * levels > 62:
        raise ValueError("not an index")
    at += extra
    level_starts = ((1 << 3 * np.arange(levels + 2)) - 1) // 7
    contigs: list[_Contig | None] = []
    for _ in range(*take("<I")):
        rows = []
        for _ in range(*take("<I")):
            number, floor, chunks = take("<IqI") if is_csi else (*take("<I"), 0, *take("<I"))
            offsets = take(f"<{2 * chunks}q")
            if chunks and number < level_starts[-1]:  # a higher number holds statistics
                rows.append((number, floor, min(offsets), max(offsets)))
        linear = () if is_csi else take(f"<{take('<I')[0]}q")
        if not rows:
            contigs.append(None)
            continue
        numbers, floors, firsts, ends = np.array(rows, np.int64).T
        level = level_starts.searchsorted(numbers, "right") - 1
        starts = (numbers - level_starts[level]) << (shift + 3 * (levels - level))
        filled = [offset for offset in linear if offset]
        if filled != sorted(filled) or max([*filled, *floors.tolist()]) > ends.max():
            raise ValueError("the offsets are out of order")
        known = (starts, floors) if is_csi else (np.arange(len(linear)) << shift, np.array(linear, np.int64))
        contigs.append(
            _Contig(
                int(firsts.min()),
                int(ends.max()),
                np.column_stack(known),
                np.column_stack([starts, firsts, starts + (1 << shift + 3 * (levels - level))]),
            )
        )
    return contigs
