"""The part of `Database` that reviews sequencing runs."""

from pathlib import Path
from typing import Unpack

from mutstore.api.arguments import FilePath, Names, name_list
from mutstore.api.base import OpenStore, charted
from mutstore.formats.chart import check_chart_path
from mutstore.formats.table import Table
from mutstore.options import QueryOptions


class Runs(OpenStore):
    def qc(
        self,
        *samples: Names,
        load: int | None = None,
        primers: FilePath | None = None,
        amplicons: bool = False,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> Table:
        """Each sample and control with its status and reasons: of the latest load, unless others are chosen.

        The answer is a `RunReview`. With `amplicons`, it is only that one's table of dropouts across the run.
        """
        from mutstore.charts.run import run_chart
        from mutstore.formats.amplicons import read_amplicons
        from mutstore.query.runs.review import review

        reference = self._with_reference().reference
        snapshot, selection = self._asked(**options)
        if plot:
            check_chart_path(Path(plot))
        scheme = None if primers is None else read_amplicons(Path(primers), reference)
        result = charted(review(snapshot, selection, name_list(*samples), load, scheme), run_chart, plot)
        return result.amplicons if amplicons else result
