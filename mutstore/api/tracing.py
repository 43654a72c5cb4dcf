"""The part of `Database` for explaining a mutation, and following alleles across samples."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mutstore.api.open_store import Day, FilePath, OpenStore, selection_of
from mutstore.formats.table import Table
from mutstore.genome.notation import parse_region
from mutstore.query import charts


class Tracing(OpenStore):
    def explain(
        self,
        mutation: str,
        *,
        date_from: Day = None,
        date_to: Day = None,
        min_fraction: float = 0.5,
        include_mixed: bool = False,
        min_depth: int | None = None,
    ) -> dict[str, Any]:
        """A mutation's other names, its effects or the changes that would give it, and the codons seen there."""
        from mutstore.query.explain import explain

        selection = selection_of(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
        return explain(self._annotated(), mutation, selection, self._progress)

    def trajectory(
        self,
        *mutations: str | Iterable[str],
        samples: str | Iterable[str] = (),
        region: str | None = None,
        gene: str | None = None,
        amino_acids: bool = False,
        order_by: str | None = None,
        date_from: Day = None,
        date_to: Day = None,
        min_fraction: float | None = None,
        include_mixed: bool = False,
        min_depth: int | None = None,
        plot: FilePath | None = None,
    ) -> Table:
        """Fraction and depth in each sample of these mutations, or of all that reach `min_fraction` in any."""
        from mutstore.query.chosen_records import ANY_FRACTION
        from mutstore.query.trajectory import TrajectoryQuestion
        from mutstore.query.trajectory_chart import drawing_notes, trajectory_chart

        reference, least = self._with_reference().reference, ANY_FRACTION if min_fraction is None else min_fraction
        snapshot = self._annotated() if amino_acids or gene is not None else self._newest()
        question = TrajectoryQuestion(
            [text for some in mutations for text in ([some] if isinstance(some, str) else some)],
            [samples] if isinstance(samples, str) else list(samples),
            selection_of(date_from, date_to, least, include_mixed, self._raised(min_depth)),
            amino_acids,
            None if region is None else parse_region(reference, region),
            None if gene is None else snapshot.annotation.require(gene),
            order_by,
        )
        if plot:
            charts.check_chart_path(Path(plot))
        table = question.answer(snapshot, self._progress)
        if plot:
            charts.save_chart(trajectory_chart(table), Path(plot))
            table.notes += drawing_notes(table)
        return table
