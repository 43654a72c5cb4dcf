"""The part of `Database` that reviews sequencing runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from mutstore.api.arguments import FilePath, Names, name_list
from mutstore.api.base import OpenStore, charted
from mutstore.formats.chart import check_chart_path
from mutstore.options import QueryOptions

if TYPE_CHECKING:
    from mutstore.query.runs.review import RunReview


class Runs(OpenStore):
    def qc(
        self,
        *samples: Names,
        load: int | None = None,
        primers: FilePath | None = None,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> "RunReview":
        """Each sample and control with its status and reasons: of the latest load, unless others are chosen.

        The answer's `amplicons` is a table of dropouts across the run.
        """
        from mutstore.charts.run import run_chart
        from mutstore.formats.amplicons import read_amplicons
        from mutstore.query.runs.review import review

        reference = self._with_reference().reference
        snapshot, selection = self._asked(**options)
        if plot:
            check_chart_path(Path(plot))
        amplicons = None if primers is None else read_amplicons(Path(primers), reference)
        return charted(review(snapshot, selection, name_list(*samples), load, amplicons), run_chart, plot)
