"""Primer trimming: reads a BED file of amplicon primers, and finds the part of each read that lies between its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.formats.amplicons import is_left_primer
from mutstore.formats.bed import read_bed
from mutstore.genome.reference import Reference
from mutstore.reads.bam._records import with_fragment_ends
from mutstore.reads.bam.batch import ReadBatch

# A few bases of adapter may align by chance, so a fragment that begins this far before a primer still belongs to it.
_SLACK = 12


class Primers(NamedTuple):
    """One contig's primers as sorted rows of (start, stop), 0-based and half-open. Those that overlap are joined."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]

    @staticmethod
    def of(left: Sequence[tuple[int, int]], right: Sequence[tuple[int, int]]) -> "Primers":
        return Primers(_join_overlapping(left), _join_overlapping(right))


def merge_primers(one: Mapping[str, Primers], other: Mapping[str, Primers]) -> dict[str, Primers]:
    merged = {**one, **other}
    for contig in one.keys() & other.keys():
        left = np.vstack([one[contig].left, other[contig].left])
        right = np.vstack([one[contig].right, other[contig].right])
        merged[contig] = Primers.of(left.tolist(), right.tolist())
    return merged


def read_primers(path: Path, reference: Reference) -> dict[str, Primers]:
    sides: defaultdict[str, tuple[list[tuple[int, int]], ...]] = defaultdict(lambda: ([], []))
    for row in read_bed(path):
        contig = reference.resolve(row.contig)
        if contig is None:
            raise InputError(path, reference.unknown_contig(row.contig), row.line)
        if row.end > (length := reference.lengths[contig]):
            raise InputError(path, f"the primer ends at {row.end}, but {contig} has {length} bases", row.line)
        sides[contig][0 if is_left_primer(path, row) else 1].append((row.start, row.end))
    if not sides:
        raise InputError(path, "the file lists no primers")
    return {contig: Primers.of(left, right) for contig, (left, right) in sides.items()}


def _join_overlapping(primers: Sequence[tuple[int, int]]) -> NDArray[np.int64]:
    rows: list[list[int]] = []
    for start, stop in sorted(primers):
        if rows and start < rows[-1][1]:
            rows[-1][1] = max(rows[-1][1], stop)
        else:
            rows.append([start, stop])
    return np.array(rows, np.int64).reshape(-1, 2)


def trimmed_bounds(batch: ReadBatch, primers: Mapping[int, Primers]) -> NDArray[np.int64]:
    """A row for each record: the start and stop between its fragment's primers, and then those of the fragment."""
    records = batch.records
    bounds = with_fragment_ends(records)
    if not primers:
        return bounds
    starts, stops = bounds[:, 2], bounds[:, 3]
    for contig in primers.keys() & np.flatnonzero(np.bincount(records["contig"])).tolist():
        rows = np.flatnonzero(records["contig"] == contig)
        left, right = primers[contig]
        bounds[rows, 0] = np.maximum(bounds[rows, 0], _past_primer(starts[rows], left))
        # With every position negated, the right primers become left ones.
        bounds[rows, 1] = np.minimum(bounds[rows, 1], -_past_primer(-stops[rows], -right[::-1, ::-1]))
    return bounds


def _past_primer(starts: NDArray[np.int64], primers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each start, moved to the stop of the primer that it lies in or just before."""
    primers = np.vstack([primers, [[1 << 40, 1 << 40]]])
    nearest = primers[primers[:, 1].searchsorted(starts, "right")]
    return np.where(starts >= nearest[:, 0] - _SLACK, nearest[:, 1], starts)
