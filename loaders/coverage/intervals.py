"""Collects what the rows of a file of coverage say was read, and checks them against the reference."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.formats.bed import BedRow, read_bed
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.loaders.coverage.columns import DEPTH_BIN, STATES, CoverageColumns, CoverageContent

CoveredByContig = dict[str, Intervals]  # by contig


class CoveredIntervals:
    def __init__(self, path: Path, reference: Reference) -> None:
        self._path, self._reference = path, reference
        self._read: defaultdict[str, list[Intervals]] = defaultdict(list)
        self._unread: defaultdict[str, list[Intervals]] = defaultdict(list)

    def add(self, name: str, spans: Intervals, is_read: NDArray[np.bool_], lines: NDArray[np.int64] | None) -> None:
        """Some rows of one contig, each with its first and last position."""

        def refuse(faulty: NDArray[np.bool_], cause: str) -> InputError:
            return InputError(self._path, cause, None if lines is None else int(lines[faulty.argmax()]))

        if not (contig := self._reference.resolve(name)):
            if is_read.any():  # a decoy with no reads does no harm
                raise refuse(is_read, self._reference.unknown_contig(name))
            return
        length = self._reference.lengths[contig]
        if (beyond := spans[:, 1] > length).any():
            cause = f"a row reaches position {spans[beyond.argmax(), 1]}, but {contig} has {length:,} bases"
            raise refuse(beyond, f"{cause}. Was the file made for another reference?")
        if (faulty := (spans[:, 0] < 1) | (spans[:, 1] < spans[:, 0] - 1)).any():
            raise refuse(faulty, f"a row of {contig} begins before its first base, or ends before it begins")
        self._read[contig].append(intervals.merged(spans[is_read]))
        self._unread[contig].append(intervals.merged(spans[~is_read]))

    def read(self) -> CoveredByContig:
        """Where rows disagree, a site is unread."""
        return {
            contig: intervals.without(intervals.joined(read), intervals.joined(self._unread[contig]))
            for contig, read in self._read.items()
        }


# JOINED: Reads intervals without depths: those that were read, those that were not, or both with a verdict on each.


_ROWS_AT_ONCE = 1 << 16


def read_listed(path: Path, columns: CoverageColumns, reference: Reference, least: int) -> CoveredByContig:
    stretches, every = CoveredIntervals(path, reference), read_bed(path)
    while rows := list(islice(every, _ROWS_AT_ONCE)):
        by_contig = defaultdict(list)
        for row in rows:
            counts = columns.content is not CoverageContent.STATES or _is_read(path, row, least)
            by_contig[row.contig].append((row.start + 1 - columns.first, row.end, counts, row.line))
        for contig, numbers in by_contig.items():
            table = np.array(numbers, np.int64)
            stretches.add(contig, table[:, :2], table[:, 2] > 0, table[:, 3])
    listed = stretches.read()
    if columns.content is not CoverageContent.MASK:
        return listed
    # A contig with no reads is often missing from the depths that a mask was made of, and so from the mask.
    lengths = reference.lengths
    masked = listed or dict.fromkeys(lengths if len(lengths) == 1 else (), intervals.NONE)
    return {contig: intervals.complement(gaps, 1, lengths[contig]) for contig, gaps in masked.items()}


def _is_read(path: Path, row: BedRow, least: int) -> bool:
    label = row.extra[0] if row.extra else ""
    if label.upper() in STATES:
        return STATES[label.upper()]
    if not (depths := DEPTH_BIN.fullmatch(label)):
        cause = f"it is not known whether '{label[:40]}' means read. Use ranges such as 10:150, or {', '.join(STATES)}"
        raise InputError(path, cause, row.line)
    lowest, beyond = map(float, depths.groups())
    if lowest < least < beyond:
        cause = f"the depths {label} lie on both sides of the store's minimum of {least}"
        raise InputError(path, f"{cause}. Give depths per base, or quantize with a boundary at {least}", row.line)
    return lowest >= least
