"""Rows that a worker has encoded, and the joining of those that a seam between two tasks cut apart."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.parts import Keeper, Part
from mutstore.formats.tracks import BlockExtent, EncodedRows, LabelColumn, TrackRows

Encode = Callable[[TrackRows], EncodedRows]

_PART_SIZE = 16 << 20


class Kept(NamedTuple):
    part: Part
    extents: list[BlockExtent]


Piece = Kept | TrackRows  # the latter is a single row, which may go on in another task


class RowKeeper:
    """A task's rows for one output. If they are runs, the first and the last are left as they are."""

    def __init__(self, encode: Encode, keep: Keeper, are_runs: bool) -> None:
        self._encode, self._keep, self._are_runs = encode, keep, are_runs
        self._pieces: list[Piece] = []
        self._encoded: list[EncodedRows] = []
        self._size = 0
        self._latest: TrackRows | None = None

    def add(self, rows: TrackRows) -> None:
        if self._are_runs and not self._pieces and len(rows.stops):
            self._pieces.append(_some(rows, slice(1)))
            rows = _some(rows, slice(1, None))
        if len(rows.stops):
            self._pack(self._latest)
            self._latest = rows

    def pieces(self) -> list[Piece]:
        last = []
        if self._are_runs and self._latest:
            self._latest, last = _some(self._latest, slice(-1)), [_some(self._latest, slice(-1, None))]
        self._pack(self._latest)
        self._flush()
        return [*self._pieces, *last]

    def _pack(self, rows: TrackRows | None) -> None:
        if rows and len(rows.stops):
            self._encoded.append(self._encode(rows))
            self._size += len(self._encoded[-1].data)
        if self._size >= _PART_SIZE:
            self._flush()

    def _flush(self) -> None:
        if self._encoded:
            part = self._keep(b"".join(own.data for own in self._encoded))
            self._pieces.append(Kept(part, [extent for own in self._encoded for extent in own.extents]))
            self._encoded, self._size = [], 0


class RowJoiner:
    """The pieces of one output, in order. Two runs are one if they touch and have the same values."""

    def __init__(self) -> None:
        self._open: TrackRows | None = None

    def add(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            if isinstance(piece, Kept):
                yield from self.finish()
                yield piece
            elif self._open and _facts(self._open, self._open.stops) == _facts(piece, piece.starts):
                self._open = self._open._replace(stops=piece.stops)
            else:
                yield from self.finish()
                self._open = piece

    def finish(self) -> list[Piece]:
        row, self._open = self._open, None
        return [row] if row else []


def _facts(row: TrackRows, edge: NDArray[np.int64]) -> list[Any]:
    return [row.contig, edge[0], *((own.chosen if isinstance(own, LabelColumn) else own)[0] for own in row.values)]


def _some(rows: TrackRows, chosen: slice) -> TrackRows:
    values = [
        own._replace(chosen=own.chosen[chosen]) if isinstance(own, LabelColumn) else own[chosen] for own in rows.values
    ]
    return rows._replace(starts=rows.starts[chosen], stops=rows.stops[chosen], values=values)
