"""Answers that run along a region, once for each sample or period."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mutstore.engine.pool import Engine
from mutstore.formats.table import ColumnarTable
from mutstore.formats.table_output import SEPARATORS, cell_text, write_table
from mutstore.formats.tracks import LabelColumn, TrackRows
from mutstore.genome.notation import Region
from mutstore.reads.depth.output import batches_of, chosen_format, write_rows
from mutstore.reads.depth.runs import DepthRuns
from mutstore.reads.depth.shapes import DepthShape, RowsTask


def shaped(shape: DepthShape, region: Region, stream: Iterable[DepthRuns]) -> Iterator[TrackRows]:
    """The rows of a region, from runs that cover it as contig 0."""
    contig, start, stop = region
    return (task() for task in shape.tasks(stream, [(contig, stop)], {0: np.array([[start, stop]])}))


class TrackTable(ColumnarTable):
    """The place, then the `values`. The first of those is the name that comes with each batch of rows."""

    def __init__(
        self,
        shape: DepthShape | None,
        values: Mapping[str, type],
        tracks: Callable[[], Iterable[tuple[str, TrackRows]]],
        notes: Sequence[str],
        version: int,
    ) -> None:
        place = ["position"] if shape and shape.kind == "bases" else ["start", "end"]
        columns: dict[str, type] = {"contig": str, **dict.fromkeys(place, int), **values}
        super().__init__(columns, lambda: batches_of(columns, self._tasks(str), Engine(1)), notes, version)
        self._tracks, self._values = tracks, list(values)

    def write(self, form: str | None, path: Path | None) -> None:
        """To standard output if there is no path. Only BED is 0-based and half-open."""
        form = chosen_format(form, path)
        if form not in SEPARATORS:
            write_table(self, form, path)
            return
        header = ["#chrom", "start", "end", *self._values] if form == "bed" else list(self.columns)
        tasks = self._tasks(lambda name: cell_text(name.replace("\t", " "), form))
        write_rows(self.columns, tasks, form, path, header, Engine(1))

    def _tasks(self, as_cell: Callable[[str], str]) -> Iterator[RowsTask]:
        for name, rows in self._tracks():
            names = LabelColumn([as_cell(name)], np.zeros(len(rows.stops), np.int64))
            yield partial(rows._replace, values=[names, *rows.values])
