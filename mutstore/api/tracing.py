"""The part of `Database` for explaining a mutation, and following alleles across samples."""

from pathlib import Path
from typing import Any, Unpack

from mutstore.api.open_store import FilePath, Names, OpenStore, annotated, listed
from mutstore.formats.table import Table
from mutstore.options import QueryOptions


class Tracing(OpenStore):
    def explain(self, mutation: str, **options: Unpack[QueryOptions]) -> dict[str, Any]:
        """A mutation's other names, its effects or the changes that would give it, and the codons seen there."""
        from mutstore.query.tracing.explain import explain

        snapshot, selection = self._asked(**options)
        return explain(annotated(snapshot), mutation, selection, self._progress)

    def trajectory(
        self,
        *mutations: Names,
        samples: Names = None,
        region: str | None = None,
        gene: str | None = None,
        amino_acids: bool = False,
        order_by: str | None = None,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> Table:
        """Fraction and depth in each sample of these mutations, or of all that reach `min_fraction` in any."""
        from mutstore.charts.drawing import check_chart_path, save_chart
        from mutstore.charts.trajectory import drawing_notes, trajectory_chart
        from mutstore.query.tracing.trajectory import TrajectoryQuestion

        self._with_reference()
        snapshot, selection = self._asked(**options)
        scope = self._scope(snapshot, region, gene, amino_acids)
        if plot:
            check_chart_path(Path(plot))
        question = TrajectoryQuestion(
            listed(*mutations), listed(samples), selection, scope, order_by, "min_fraction" not in options
        )
        table = question.answer(snapshot, self._progress)
        if plot:
            save_chart(trajectory_chart(table), Path(plot))
            table.notes += drawing_notes(table)
        return table
