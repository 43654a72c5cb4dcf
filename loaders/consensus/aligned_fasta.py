"""Reads a row of an alignment that the user made, column by column, without aligning it again.

A row is either as wide as a contig, or as wide as a row of the same file that is the contig with gaps added. Those
gaps are the columns of insertions.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mutstore.errors import some_of
from mutstore.genome import intervals
from mutstore.genome._align import differences
from mutstore.loaders.consensus.calls import INSERTED, AlignedSpan, Difference, in_reference_order
from mutstore.loaders.contract import UnusableRecord

_GAP = ord("-")


class ReferenceRow(NamedTuple):
    """A contig as a multiple alignment has it, with gaps where other rows have insertions."""

    contig: int
    name: str
    row: bytes


def find_reference_rows(rows: Iterable[tuple[str, bytes]], contigs: list[bytes]) -> list[ReferenceRow]:
    """For each contig and width, the first row that has gaps and otherwise spells the contig."""
    numbers = {bases: number for number, bases in enumerate(contigs)}
    first_rows: dict[tuple[int, int], ReferenceRow] = {}
    for name, row in rows:
        if b"-" in row and (contig := numbers.get(row.replace(b"-", b""))) is not None:
            first_rows.setdefault((contig, len(row)), ReferenceRow(contig, name, row))
    return list(first_rows.values())


def read_row(row: bytes, contigs: list[bytes], reference_rows: list[ReferenceRow]) -> tuple[int, AlignedSpan]:
    """Of the contigs that fit the row's width, the number of the one that it agrees with most, and the alignment."""
    choices = [(number, _compare(bases, row)) for number, bases in enumerate(contigs) if len(bases) == len(row)]
    for number, _, reference_row in reference_rows:
        if len(reference_row) == len(row):
            choices.append((number, _compare_with_insertions(contigs[number], reference_row, row)))
    if not choices:
        lengths = some_of([f"{length:,}" for length in sorted({*map(len, contigs)})])
        raise UnusableRecord(
            f"it has {len(row):,} columns, but the reference has {lengths} and no row of that width spells the "
            "reference. Add the reference to the alignment, or load without `aligned=True`"
        )
    return max(choices, key=lambda choice: choice[1].agreement()[0])


def _compare(reference: bytes, row: bytes) -> AlignedSpan:
    """Compare a row as wide as the reference with it. Gaps and N at the row's ends were not read."""
    end = len(row.rstrip(b"N-"))
    start = min(len(row) - len(row.lstrip(b"N-")), end)
    return AlignedSpan(start, end, differences(reference, row, [(start, start, end - start)]))


def _compare_with_insertions(reference: bytes, reference_row: bytes, row: bytes) -> AlignedSpan:
    is_insertion_column = np.frombuffer(reference_row, np.uint8) == _GAP
    span = _compare(reference, np.frombuffer(row, np.uint8)[~is_insertion_column].tobytes())
    insertions: list[Difference] = []
    columns_skipped = 0
    for first, last in intervals.from_mask(is_insertion_column, 0).tolist():
        after = first - columns_skipped
        letters = row[first : last + 1].replace(b"-", b"")
        if letters and span.start < after < span.end:
            insertions.append((INSERTED, after, after, letters))
        columns_skipped += last + 1 - first
    return span._replace(differences=in_reference_order(span.differences + insertions))
