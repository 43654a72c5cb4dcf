"""Collects the intervals that a coverage file says were read, and reads BED files without depths.

Such a BED lists the intervals that were read, or those that were not (a mask), or all of them with a label each.
"""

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

CoveredByContig = dict[str, Intervals]

_ROWS_AT_ONCE = 1 << 16


class CoveredIntervals:
    """Collects one sample's rows, and checks them against the reference."""

    def __init__(self, path: Path, reference: Reference) -> None:
        self._path = path
        self._reference = reference
        self._read: defaultdict[str, list[Intervals]] = defaultdict(list)
        self._unread: defaultdict[str, list[Intervals]] = defaultdict(list)

    def add(
        self, contig_name: str, spans: Intervals, is_read: NDArray[np.bool_], lines: NDArray[np.int64] | None
    ) -> None:
        """Add rows of one contig: the first and last position of each, whether it was read, and its line."""

        def refuse(faulty: NDArray[np.bool_], cause: str) -> InputError:
            return InputError(self._path, cause, None if lines is None else int(lines[faulty.argmax()]))

        if not (contig := self._reference.resolve(contig_name)):
            if is_read.any():  # a decoy with no reads does no harm
                raise refuse(is_read, self._reference.unknown_contig(contig_name))
            return
        length = self._reference.lengths[contig]
        if (beyond := spans[:, 1] > length).any():
            cause = f"a row reaches position {spans[beyond.argmax(), 1]}, but {contig} has {length:,} bases"
            raise refuse(beyond, f"{cause}. Was the file made for another reference?")
        if (faulty := (spans[:, 0] < 1) | (spans[:, 1] < spans[:, 0] - 1)).any():
            raise refuse(faulty, f"a row of {contig} begins before its first base, or ends before it begins")
        self._read[contig].append(intervals.merged(spans[is_read]))
        self._unread[contig].append(intervals.merged(spans[~is_read]))

    def by_contig(self) -> CoveredByContig:
        """What was read. Where rows disagree, a site is unread."""
        return {
            contig: intervals.without(intervals.joined(read), intervals.joined(self._unread[contig]))
            for contig, read in self._read.items()
        }


def read_bed_coverage(path: Path, columns: CoverageColumns, reference: Reference, min_depth: int) -> CoveredByContig:
    collected = CoveredIntervals(path, reference)
    all_rows = read_bed(path)
    while rows := list(islice(all_rows, _ROWS_AT_ONCE)):
        by_contig = defaultdict(list)
        for row in rows:
            counts = columns.content is not CoverageContent.STATES or _label_means_read(path, row, min_depth)
            by_contig[row.contig].append((row.start + 1 - columns.first_position, row.end, counts, row.line))
        for contig, numbers in by_contig.items():
            table = np.array(numbers, np.int64)
            collected.add(contig, table[:, :2], table[:, 2] > 0, table[:, 3])
    listed = collected.by_contig()
    if columns.content is not CoverageContent.MASK:
        return listed
    # A contig without reads is often missing from the depths that a mask was made from, and so from the mask. Such a
    # contig stays unread, unless it is the reference's only one.
    lengths = reference.lengths
    if not listed and len(lengths) == 1:
        listed = dict.fromkeys(lengths, intervals.NONE)
    return {contig: intervals.complement(masked, 1, lengths[contig]) for contig, masked in listed.items()}


def _label_means_read(path: Path, row: BedRow, min_depth: int) -> bool:
    label = row.extra[0] if row.extra else ""
    if label.upper() in STATES:
        return STATES[label.upper()]
    if not (depths := DEPTH_BIN.fullmatch(label)):
        cause = f"it is not known whether '{label[:40]}' means read. Use ranges such as 10:150, or {', '.join(STATES)}"
        raise InputError(path, cause, row.line)
    lowest, beyond = map(float, depths.groups())
    if lowest < min_depth < beyond:
        cause = f"the depths {label} lie on both sides of the store's minimum of {min_depth}"
        raise InputError(path, f"{cause}. Give depths per base, or quantize with a boundary at {min_depth}", row.line)
    return lowest >= min_depth
