"""The form in which every question is answered."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas
    import pyarrow
    from numpy.typing import NDArray

Row = Sequence[Any]

_ROWS_IN_BATCH = 65_536
_KINDS: dict[str, type] = {"i": int, "u": int, "f": float, "b": bool}


class Table:
    """Iterating gives each row as a dict. An undefined number is None.

    `notes` holds what the reader should know about the answer, and `version` the version of the store that gave it.
    """

    def __init__(
        self,
        columns: Mapping[str, type],
        rows: Sequence[Row] | Callable[[], Iterable[Row]],
        notes: Sequence[str] = (),
        version: int | None = None,
    ) -> None:
        self.columns = dict(columns)
        self.notes = list(notes)
        self.version = version
        self._rows = rows

    def rows(self) -> Iterator[Row]:
        """The rows as tuples. A large answer is read from the store as it is consumed."""
        return iter(self._rows() if callable(self._rows) else self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows())

    def __repr__(self) -> str:
        lines = ["\t".join(map(str, row)) for row in [list(self.columns), *islice(self.rows(), 11)]]
        return "\n".join(lines if len(lines) <= 11 else [*lines[:11], "..."])

    def to_arrow(self) -> "pyarrow.Table":
        return arrow_batches(self).read_all()

    def to_pandas(self) -> "pandas.DataFrame":
        """Needs pandas, which the extra `pandas` installs."""
        return self.to_arrow().to_pandas()


class ColumnarTable(Table):
    """A table that is made a batch of columns at a time, and turned into rows only on demand."""

    def __init__(
        self,
        columns: Mapping[str, type],
        batches: Callable[[], Iterable["pyarrow.RecordBatch"]],
        notes: Sequence[str] = (),
        version: int | None = None,
    ) -> None:
        def rows() -> Iterator[Row]:
            for batch in batches():
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

        super().__init__(columns, rows, notes, version)
        self._batches = batches


class Coded(NamedTuple):
    """A column of text that repeats few values."""

    codes: "NDArray[Any]"
    values: Sequence[str | None]


class ArrayTable(ColumnarTable):
    """A table that is held as arrays, in which NaN is an undefined number."""

    def __init__(
        self, arrays: Mapping[str, "NDArray[Any] | Coded"], notes: Sequence[str] = (), version: int | None = None
    ) -> None:
        kinds = {name: str if isinstance(a, Coded) else _KINDS[a.dtype.kind] for name, a in arrays.items()}
        super().__init__(kinds, self._batch, notes, version)
        self._arrays, self._rows = list(arrays.values()), self._zipped

    def _zipped(self) -> Iterator[Row]:
        """Without Arrow, which takes longer to import than most answers take."""
        first = self._arrays[0]
        for start in range(0, len(first.codes if isinstance(first, Coded) else first), _ROWS_IN_BATCH):
            yield from zip(*(_listed(a, slice(start, start + _ROWS_IN_BATCH)) for a in self._arrays), strict=True)

    def _batch(self) -> list["pyarrow.RecordBatch"]:
        import pyarrow as pa

        columns = [
            pa.array(a.values, pa.string()).take(a.codes)
            if isinstance(a, Coded)
            else pa.array(a, field.type, mask=a != a if a.dtype.kind == "f" else None)
            for a, field in zip(self._arrays, arrow_schema(self.columns), strict=True)
        ]
        return [pa.record_batch(columns, names=list(self.columns))]


def _listed(array: "NDArray[Any] | Coded", rows: slice) -> list[Any]:
    if isinstance(array, Coded):
        return [array.values[code] for code in array.codes[rows].tolist()]
    values: list[Any] = array[rows].tolist()
    return [None if value != value else value for value in values] if array.dtype.kind == "f" else values


def arrow_schema(columns: Mapping[str, type]) -> "pyarrow.Schema":
    import pyarrow as pa

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.schema([(name, types[kind]) for name, kind in columns.items()])


def arrow_batches(table: Table) -> "pyarrow.RecordBatchReader":
    import pyarrow as pa

    schema = arrow_schema(table.columns)
    if isinstance(table, ColumnarTable):
        return pa.RecordBatchReader.from_batches(schema, table._batches())

    def batches() -> Iterator["pyarrow.RecordBatch"]:
        rows = table.rows()
        while some := list(islice(rows, _ROWS_IN_BATCH)):
            yield pa.record_batch([list(column) for column in zip(*some, strict=True)], schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())
