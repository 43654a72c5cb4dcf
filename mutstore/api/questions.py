"""The part of `Database` for comparisons and growth."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from mutstore.api.base import FilePath, Names, OpenStore, annotated, name_list
from mutstore.errors import UsageError
from mutstore.formats.chart import check_chart_path, save_chart
from mutstore.formats.table import Table
from mutstore.options import COMPARE, RISING, Day, QueryOptions
from mutstore.query.selection import Selection, date_span

if TYPE_CHECKING:
    from mutstore.query.analyses.compare import Comparison
    from mutstore.query.analyses.rising import Growth


class Trends(OpenStore):
    def compare(
        self,
        a: str | None = None,
        b: str | None = None,
        *,
        a_from: Day = None,
        a_to: Day = None,
        b_from: Day = None,
        b_to: Day = None,
        region: str | None = None,
        gene: str | None = None,
        amino_acids: bool = False,
        min_count: int = COMPARE["min_count"].default,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> "Comparison":
        """Each mutation in side A against side B, strongest first. A side that is not given is the rest."""
        from mutstore.charts.trends import comparison_chart
        from mutstore.query.analyses.compare import compare

        self._with_reference()
        _check(min_count, plot)
        sides = side_selection("a", a, a_from, a_to), side_selection("b", b, b_from, b_to)
        snapshot, selection = self._asked(**options)
        table = compare(snapshot, selection, *sides, self._scope(snapshot, region, gene, amino_acids), min_count)
        if plot:
            save_chart(comparison_chart(table), Path(plot))
        return table

    def rising(
        self,
        *,
        weeks: int | None = None,
        by: str | None = None,
        region: str | None = None,
        gene: str | None = None,
        amino_acids: bool = False,
        min_count: int = RISING["min_count"].default,
        fdr: float = RISING["fdr"].default,
        falling: bool = False,
        check_field: Names = None,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> "Growth":
        """The mutations whose frequency grows, strongest first. `growth` is in log odds a week."""
        from mutstore.charts.trends import rising_chart
        from mutstore.query.analyses.rising import rising, timeline_of

        self._with_reference()
        _check(min_count, plot)
        if not 0 < fdr <= 1:
            raise UsageError("`fdr=` must be above 0 and at most 1, such as 0.05 for 5%")
        snapshot, selection = self._asked(**options)
        scope = self._scope(snapshot, region, gene, amino_acids)
        table = rising(
            timeline_of(snapshot, selection, by, weeks), scope, min_count, fdr, falling, name_list(check_field)
        )
        if plot:
            save_chart(rising_chart(table), Path(plot))
        return table


def _check(min_count: int, plot: FilePath | None) -> None:
    if min_count < 1:
        raise UsageError("`min_count=` must be 1 or more")
    if plot:
        check_chart_path(Path(plot))


def side_selection(name: str, query: str | None, date_from: Day, date_to: Day) -> Selection | None:
    if query is not None and not query.strip():
        raise UsageError(f"`{name}=` is empty. Leave it out to take the rest")
    first = None if date_from is None else date_span(f"{name}_from", date_from).first
    last = None if date_to is None else date_span(f"{name}_to", date_to).last
    if first and last and first > last:
        raise UsageError(f'`{name}_from="{first}"` is after `{name}_to="{last}"`')
    return Selection(first, last, where=query) if query or first or last else None


# JOINED: The part of `Database` for explaining a mutation, and following alleles across samples.


class Tracing(OpenStore):
    def explain(self, mutation: str, **options: Unpack[QueryOptions]) -> dict[str, Any]:
        """A mutation's other names, its effects or the changes that would give it, and the codons seen there."""
        from mutstore.query.analyses.explain import explain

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
        from mutstore.charts.trajectory import drawing_notes, trajectory_chart
        from mutstore.formats.chart import check_chart_path, save_chart
        from mutstore.query.analyses.trajectory import TrajectoryQuestion

        self._with_reference()
        snapshot, selection = self._asked(**options)
        scope = self._scope(snapshot, region, gene, amino_acids)
        if plot:
            check_chart_path(Path(plot))
        question = TrajectoryQuestion(
            name_list(*mutations), name_list(samples), selection, scope, order_by, "min_fraction" not in options
        )
        table = question.answer(snapshot, self._progress)
        if plot:
            save_chart(trajectory_chart(table), Path(plot))
            table.notes += drawing_notes(table)
        return table
