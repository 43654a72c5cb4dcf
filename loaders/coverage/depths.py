"""Reads a table of depths, a batch of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from mutstore.errors import InputError, some_of
from mutstore.formats.bed import BED_DIRECTIVE, plain_coordinate
from mutstore.formats.input_files import open_bytes
from mutstore.formats.sheets.workbook import is_workbook
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.loaders.coverage.cells import JSON, ORC, PARQUET, columnar_batches, rows_of
from mutstore.loaders.coverage.columns import WIDEST_MEAN, CoverageColumns, CoverageContent
from mutstore.loaders.coverage.intervals import CoveredByContig, CoveredIntervals
from mutstore.query.field_types import number_readings

_T = TypeVar("_T")

_BLOCK_BYTES, _TYPED_ROWS = 1 << 22, 1 << 16
_NO_VALUE = ("", "NA", "N/A", "NaN", "nan", ".", "None")
_BASES_COMPARED = 40  # in a row. Past an indel only a quarter agree


class _Batch(NamedTuple):
    cells: dict[int, Any]  # an Arrow array for each column that is needed
    lines: list[int] | None = None


def samples_in(path: Path, columns: CoverageColumns) -> tuple[str, ...]:
    """As the table calls them, in a column or above their own."""
    if (column := columns.sample) is None:
        return tuple(name for name in columns.depths if name)

    def distinct(batches: Iterable[_Batch]) -> tuple[str, ...]:
        names = (name for batch in batches for name in pc.unique(batch.cells[column]).to_pylist())
        return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))

    return _over_batches(path, columns, {column: pa.string()}, distinct)


def read_depths(
    path: Path, columns: CoverageColumns, samples: Collection[str], reference: Reference, least: int
) -> dict[str, CoveredByContig]:
    """`samples` are among those of `samples_in`, or just "" if there are none."""
    depths = {name: columns.depths[name if columns.sample is None else next(iter(columns.depths))] for name in samples}
    types = dict.fromkeys(depths.values(), pa.float64())
    types |= dict.fromkeys([columns.start, columns.end], pa.string() if columns.has_loci else pa.int64())
    types |= {index: pa.string() for index in (columns.contig, columns.sample, columns.base) if index is not None}

    def read(batches: Iterable[_Batch]) -> dict[str, CoveredByContig]:
        found = {name: CoveredIntervals(path, reference) for name in samples}
        for batch in batches:
            for sample, contig, rows, spans in _groups(path, columns, reference, batch):
                for name in found if columns.sample is None else found.keys() & {sample}:
                    is_read = batch.cells[depths[name]].to_numpy(zero_copy_only=False)[rows] >= least
                    lines = None if batch.lines is None else np.array(batch.lines)[rows]
                    found[name].add(contig, spans, is_read, lines)
                    if columns.content is CoverageContent.MEANS:
                        _check_widths(path, spans[is_read])
                if columns.base is not None and (known := reference.resolve(contig)):
                    _check_bases(path, reference, known, spans[:, 0], batch.cells[columns.base].take(rows))
        return {name: stretches.read() for name, stretches in found.items()}

    return _over_batches(path, columns, types, read)


def _groups(
    path: Path, columns: CoverageColumns, reference: Reference, batch: _Batch
) -> Iterator[tuple[str, str, NDArray[np.intp], Intervals]]:
    """Each sample and contig, with its rows and their first and last positions."""
    starts, ends = batch.cells[columns.start], batch.cells[columns.end]
    if columns.has_loci:
        loci = pc.extract_regex(starts, r"^(?P<contig>.+):(?P<position>\d{1,15})$")
        if loci.null_count:
            raise InputError(path, "a locus is not written as contig:position. Give the depths of single bases")
        contigs, starts = loci.field("contig"), loci.field("position").cast(pa.int64())
        ends = starts
    elif columns.contig is not None:
        contigs = batch.cells[columns.contig]
    elif len(reference.lengths) == 1:
        contigs = pa.repeat(next(iter(reference.lengths)), len(starts))
    else:
        raise InputError(path, f"no column says which of {some_of(list(reference.lengths))} a row is of. Add chrom")
    if (starts.null_count or ends.null_count) and columns.base is None:  # IRMA gives an inserted base no position
        row = pc.index(pc.or_(starts.is_null(), ends.is_null()), True).as_py()
        raise InputError(path, "a row has no position", batch.lines[row] if batch.lines else None)
    spans = np.column_stack([starts.fill_null(0).to_numpy() + 1 - columns.first, ends.fill_null(0).to_numpy()])
    samples = pa.repeat("", len(starts)) if columns.sample is None else batch.cells[columns.sample]
    contigs, samples = contigs.dictionary_encode(), samples.dictionary_encode()
    codes = samples.indices.to_numpy().astype(np.int64) * len(contigs.dictionary) + contigs.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    order = order[starts.is_valid().to_numpy(zero_copy_only=False)[order]]
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else ():
        yield samples[rows[0]].as_py().strip(), contigs[rows[0]].as_py().strip(), rows, spans[rows]


def _check_widths(path: Path, spans: Intervals) -> None:
    if (widest := int((spans[:, 1] - spans[:, 0] + 1).max(initial=0))) > WIDEST_MEAN:
        cause = f"a mean depth over {widest:,} bases does not say which of them were read"
        raise InputError(path, f"{cause}. Give depths per base, or means over at most {WIDEST_MEAN:,}")


def _check_bases(path: Path, reference: Reference, contig: str, positions: NDArray[np.int64], letters: Any) -> None:
    expected = np.frombuffer(reference.fetch(contig).encode(), "S1").take(positions - 1, mode="clip")
    given = np.array(pc.utf8_upper(letters).to_pylist(), "S1")
    differ = (given != expected) & np.isin(given, [b"A", b"C", b"G", b"T"])
    if 2 * np.convolve(differ, np.ones(_BASES_COMPARED)).max() > min(_BASES_COMPARED, len(differ)):
        cause = f"its positions are those of the sample's own assembly, which are not those of {contig}"
        raise InputError(path, f"{cause}. Give the consensus as the coverage instead")


def _over_batches(
    path: Path, columns: CoverageColumns, types: dict[int, Any], use: Callable[[Iterable[_Batch]], _T]
) -> _T:
    """Arrow reads what programs write. What it cannot is read again row by row, which also names a faulty line."""
    if columns.form != JSON and not is_workbook(path):
        try:
            return use(_parsed(path, columns, types))
        except (pa.ArrowInvalid, pa.ArrowKeyError):
            pass
    return use(_typed(path, columns, types))


def _parsed(path: Path, columns: CoverageColumns, types: dict[int, Any]) -> Iterator[_Batch]:
    if columns.form in (PARQUET, ORC):
        for batch in columnar_batches(path, columns.form):
            yield _Batch({index: batch.column(index).cast(kind) for index, kind in types.items()})
        return
    names = {str(index): kind for index, kind in types.items()}
    with open_bytes(path) as file:
        for _ in range(columns.first_line - 1):
            file.stream.readline()
        # Arrow would read a stream ahead on a thread of its own, which outlives an error.
        text = file.stream.read(_BLOCK_BYTES)
        if not text:  # lines that end in a carriage return alone
            raise pa.ArrowInvalid
        while text := text + file.stream.readline():
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(column_names=list(map(str, range(columns.width))), use_threads=False),
                csv.ParseOptions(delimiter=columns.form),
                csv.ConvertOptions(column_types=names, include_columns=list(names), null_values=_NO_VALUE),
            )
            yield _Batch({index: table[str(index)].combine_chunks() for index in types})
            text = file.stream.read(_BLOCK_BYTES)


def _typed(path: Path, columns: CoverageColumns, types: dict[int, Any]) -> Iterator[_Batch]:
    parsers: dict[Any, Callable[[str], object]] = {pa.string(): str, pa.int64(): _position, pa.float64(): _depth}
    every = rows_of(path, columns.form)
    titles: list[list[str]] = []
    while rows := list(islice(every, _TYPED_ROWS)):
        values, lines = defaultdict(list), []
        for line, cells in rows:
            if line < columns.first_line:
                titles.append(cells)
            elif not BED_DIRECTIVE.match(cells[0]) and cells not in titles:
                if len(cells) <= max(types):
                    cause = f"the row has only {len(cells)} of the {columns.width} cells"
                    raise InputError(path, f"{cause}. Give a depth on every line. Was the file cut short?", line)
                try:
                    for index, kind in types.items():
                        values[index].append(parsers[kind](cells[index]))
                except ValueError as error:
                    raise InputError(path, str(error), line) from error
                lines.append(line)
        if lines:
            yield _Batch({index: pa.array(values[index], kind) for index, kind in types.items()}, lines)


def _position(cell: str) -> int | None:
    if cell in _NO_VALUE:
        return None
    if not (digits := plain_coordinate(cell)):
        raise ValueError(f"'{cell[:40]}' is not a position")
    return int(float(digits))


def _depth(cell: str) -> float | None:
    if cell in _NO_VALUE:
        return None
    try:
        return float(cell)
    except ValueError:
        readings = {depth for depth in number_readings(cell) if depth is not None}
    if not readings:
        raise ValueError(f"'{cell[:40]}' is not a depth")
    if len(readings) > 1:
        raise ValueError(f"the depth {cell} can be read in two ways. Write it with a decimal point and no commas")
    return readings.pop()
