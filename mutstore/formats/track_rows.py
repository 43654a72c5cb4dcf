"""Rows of numbers along one contig, held as columns so that millions can be written in a second."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.formats import _lines
from mutstore.formats.output import SEPARATORS, cell_text

if TYPE_CHECKING:
    import pyarrow


class Labels(NamedTuple):
    """A column of text. A label may hold several cells, or none, if it brings its own separators."""

    texts: Sequence[str]
    chosen: NDArray[np.int64]


class TrackRows(NamedTuple):
    contig: str
    starts: NDArray[np.int64]  # 0-based
    stops: NDArray[np.int64]
    values: Sequence[NDArray[Any] | Labels]
    single_bases: bool = False  # outside BED, such rows have one position rather than a start and an end

    def _columns(self, zero_based: bool) -> list[NDArray[Any] | Labels]:
        if zero_based:
            return [self.starts, self.stops, *self.values]
        return [*([] if self.single_bases else [self.starts + 1]), self.stops, *self.values]

    def text(self, form: str, float_format: str = ".10g") -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The lines, and the byte at which each ends."""
        columns = self._columns(zero_based=form == "bed")
        numbers = np.empty((len(columns), len(self.stops)), np.int64)
        labels: list[list[bytes] | None] = []
        for row, column in zip(numbers, columns, strict=True):
            if not isinstance(column, Labels) and column.dtype.kind == "f":
                distinct, chosen = np.unique(column, return_inverse=True)
                column = Labels([format(value, float_format) for value in distinct.tolist()], chosen)
            labels.append([text.encode() for text in column.texts] if isinstance(column, Labels) else None)
            row[:] = column.chosen if isinstance(column, Labels) else column
        return _lines.lines(cell_text(self.contig, form).encode(), numbers, labels, ord(SEPARATORS[form]))

    def arrow(self, schema: "pyarrow.Schema") -> "pyarrow.RecordBatch":
        import pyarrow as pa

        columns = [
            pa.array(column.texts).take(column.chosen) if isinstance(column, Labels) else pa.array(column)
            for column in self._columns(zero_based=False)
        ]
        return pa.record_batch([pa.repeat(self.contig, len(self.stops)), *columns], names=schema.names).cast(schema)
