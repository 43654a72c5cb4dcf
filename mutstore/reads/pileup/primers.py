"""Amplicon primers, and how much of each read its own primers take away."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.formats.bed import BedRow, read_bed
from mutstore.genome.reference import Reference
from mutstore.reads.bam._records import with_fragment_ends
from mutstore.reads.bam.batch import ReadBatch

# Some adapter may happen to align, so that a fragment seems to begin outside its primer, and to have changes there.
_SLACK = 12

_SIDE_WORD = re.compile(r"(?<![a-z])(?:(left|forward|fwd|fw)|right|reverse|rev|rv)(?![a-z])", re.IGNORECASE)
_SIDE_LETTER = re.compile(r"(?<![a-z])(?:(f)|r)\d*(?:[_.-]?(?:alt|v)?\d*)$", re.IGNORECASE)


class Primers(NamedTuple):
    """One contig's primers as sorted rows of (start, stop), 0-based and half-open. Those that overlap are joined."""

    left: NDArray[np.int64]
    right: NDArray[np.int64]

    @staticmethod
    def of(left: Sequence[tuple[int, int]], right: Sequence[tuple[int, int]]) -> "Primers":
        return Primers(_joined(left), _joined(right))


def merge_primers(one: Mapping[str, Primers], other: Mapping[str, Primers]) -> dict[str, Primers]:
    both = {
        contig: Primers.of(*(np.vstack(side).tolist() for side in zip(one[contig], other[contig], strict=True)))
        for contig in one.keys() & other.keys()
    }
    return {**one, **other, **both}


def read_primers(path: Path, reference: Reference) -> dict[str, Primers]:
    found: defaultdict[str, tuple[list[tuple[int, int]], ...]] = defaultdict(lambda: ([], []))
    for row in read_bed(path):
        contig = reference.resolve(row.contig)
        if contig is None:
            raise InputError(path, reference.unknown_contig(row.contig), row.line)
        if row.end > (length := reference.lengths[contig]):
            raise InputError(path, f"the primer ends at {row.end}, but {contig} has {length} bases", row.line)
        found[contig][0 if _is_left(path, row) else 1].append((row.start, row.end))
    if not found:
        raise InputError(path, "the file lists no primers")
    return {contig: Primers.of(left, right) for contig, (left, right) in found.items()}


def _is_left(path: Path, row: BedRow) -> bool:
    name = row.extra[0] if row.extra else ""
    if words := _SIDE_WORD.findall(name):
        return bool(words[-1])
    if strands := [field for field in row.extra if field in ("+", "-")]:
        return strands[0] == "+"
    if letter := _SIDE_LETTER.search(name):
        return bool(letter[1])
    cause = "cannot tell which way this primer points. End its name in _LEFT or _RIGHT, or put + or - in column 6"
    raise InputError(path, cause, row.line)


def _joined(primers: Sequence[tuple[int, int]]) -> NDArray[np.int64]:
    rows: list[list[int]] = []
    for start, stop in sorted(primers):
        if rows and start < rows[-1][1]:
            rows[-1][1] = max(rows[-1][1], stop)
        else:
            rows.append([start, stop])
    return np.array(rows, np.int64).reshape(-1, 2)


def trimmed_bounds(batch: ReadBatch, primers: Mapping[int, Primers]) -> NDArray[np.int64]:
    """For each record, the (start, stop) of the reference that lies between its fragment's primers.

    The (start, stop) of the fragment follow.
    """
    records = batch.records
    bounds = with_fragment_ends(records)
    starts, stops = bounds[:, 2], bounds[:, 3]
    for contig in primers.keys() & np.flatnonzero(np.bincount(records["contig"])).tolist() if primers else ():
        own = np.flatnonzero(records["contig"] == contig)
        left, right = primers[contig]
        bounds[own, 0] = np.maximum(bounds[own, 0], _past_primer(starts[own], left))
        bounds[own, 1] = np.minimum(bounds[own, 1], -_past_primer(-stops[own], -right[::-1, ::-1]))
    return bounds


def _past_primer(starts: NDArray[np.int64], primers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each start, moved to the stop of the primer that it lies in or just before."""
    primers = np.vstack([primers, [[1 << 40, 1 << 40]]])
    nearest = primers[primers[:, 1].searchsorted(starts, "right")]
    return np.where(starts >= nearest[:, 0] - _SLACK, nearest[:, 1], starts)
