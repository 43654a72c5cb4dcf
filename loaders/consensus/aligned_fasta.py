"""Reads the rows of an alignment that the user made, column by column."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mutstore.errors import some_of
from mutstore.genome import intervals
from mutstore.genome._align import differences
from mutstore.loaders.consensus.calls import INSERTED, AlignedSpan, Difference
from mutstore.loaders.contract import UnusableRecord

_GAP = ord("-")


class ReferenceRow(NamedTuple):
    """A contig as a multiple alignment has it, with gaps where other rows have insertions."""

    contig: int
    name: str
    row: bytes


def reference_rows(rows: Iterable[tuple[str, bytes]], contigs: list[bytes]) -> list[ReferenceRow]:
    """For each contig and width of alignment, the first row that spells the contig."""
    numbers = {bases: number for number, bases in enumerate(contigs)}
    found: dict[tuple[int, int], ReferenceRow] = {}
    for name, row in rows:
        if b"-" in row and (contig := numbers.get(row.replace(b"-", b""))) is not None:
            found.setdefault((contig, len(row)), ReferenceRow(contig, name, row))
    return list(found.values())


def read_row(row: bytes, contigs: list[bytes], gapped: list[ReferenceRow]) -> tuple[int, AlignedSpan]:
    """The contig that the row agrees with most, among those of its length."""
    choices = [(number, _columns(bases, row)) for number, bases in enumerate(contigs) if len(bases) == len(row)]
    choices += [(n, _gapped_columns(contigs[n], guide, row)) for n, _, guide in gapped if len(guide) == len(row)]
    if not choices:
        lengths = some_of([f"{length:,}" for length in sorted({*map(len, contigs)})])
        raise UnusableRecord(
            f"it has {len(row):,} columns, but the reference has {lengths} and no row of that width spells the "
            "reference. Add the reference to the alignment, or load without `aligned=True`"
        )
    return max(choices, key=lambda choice: choice[1].agreement()[0])


def _columns(reference: bytes, row: bytes) -> AlignedSpan:
    end = len(row.rstrip(b"N-"))
    start = min(len(row) - len(row.lstrip(b"N-")), end)
    return AlignedSpan(start, end, differences(reference, row, [(start, start, end - start)]))


def _gapped_columns(reference: bytes, reference_row: bytes, row: bytes) -> AlignedSpan:
    added = np.frombuffer(reference_row, np.uint8) == _GAP
    stretch = _columns(reference, np.frombuffer(row, np.uint8)[~added].tobytes())
    insertions: list[Difference] = []
    skipped = 0
    for first, last in intervals.from_mask(added, 0).tolist():
        after, letters = first - skipped, row[first : last + 1].replace(b"-", b"")
        if letters and stretch.start < after < stretch.end:
            insertions.append((INSERTED, after, after, letters))
        skipped += last + 1 - first
    return stretch._replace(differences=sorted(stretch.differences + insertions, key=lambda found: found[1:3]))
