"""Scans every mutation of a window for logistic growth."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.table import Table
from mutstore.genome.protein_notation import QueriedVariant
from mutstore.query.counting import counts_of
from mutstore.query.evidence import carriage_of
from mutstore.query.scanning import Scope, carried
from mutstore.query.statistics import Floats, benjamini_hochberg, shares
from mutstore.query.subjects import subject_name
from mutstore.query.trends import cautions
from mutstore.query.trends.linkage import Groups
from mutstore.query.trends.logistic import Fit, Series, curve, fit_growth, moderated, p_values, slope_interval
from mutstore.query.trends.timeline import FEWEST_PERIODS, Timeline, day_of

COLUMNS = {
    "mutation": str, "group": int, "growth": float, "ci_low": float, "ci_high": float, "count": int, "covered": int,
    "frequency_early": float, "frequency_late": float, "dispersion": float, "p_value": float, "p_adjusted": float,
    "warning": str,
}  # fmt: skip

_COUNTS_AT_ONCE = 250_000
_GROUPS_DRAWN = 8


class Growth(Table):
    """`points` has the counts and the fitted curve, by period, of the leader of each of the first groups."""

    points: Sequence[dict[str, Any]] = ()
    by = ""
    first: date | None = None  # of the window, which may begin within a period


class _Found(NamedTuple):
    """Strongest first."""

    alleles: list[QueriedVariant]
    fit: Fit
    p_values: Floats
    adjusted: Floats
    tested: int


def rising(
    timeline: Timeline, scope: Scope, min_count: int, fdr: float, falling: bool, check_fields: Sequence[str]
) -> Growth:
    cohort = timeline.cohort
    sources = {cohort.field_named(field): cohort.column(field) for field in check_fields}
    if len(cohort.periods) < FEWEST_PERIODS:
        note = (
            f"Nothing was tested: growth needs samples in {FEWEST_PERIODS} periods, and these lie in "
            f"{len(cohort.periods)}. Widen the window, shorten `by=`, or use mutstore compare."
        )
        return Growth(COLUMNS, [], [*timeline.notes, note], cohort.snapshot.version)
    found = _scan(timeline, scope, min_count, fdr, falling)
    groups, rows = Groups(len(cohort), len(found.alleles)), []
    for allele, (numbers, warnings) in zip(found.alleles, _described(timeline, found), strict=True):
        carriage = carriage_of(cohort, allele)
        warnings = [*(cautions.one_source(field, column, carriage) for field, column in sources.items()), *warnings]
        warning = "; ".join(filter(None, warnings)) or None
        rows.append((subject_name(cohort.snapshot, allele), groups.place(carriage), *numbers, warning))
    notes = [
        *timeline.notes,
        f"Mutations tested: {found.tested:,}, those that {min_count:,} or more samples carry and as many lack. "
        f"{'Rising or falling' if falling else 'Rising'} at a false discovery rate of {100 * fdr:g}%: {len(rows):,}, "
        f"in {groups.count:,} group{'s' * (groups.count != 1)}.",
    ]
    if groups.count > groups.room:
        notes.append(f"Groups after the first {groups.room:,} were not searched for further members.")
    if warned := sum(row[-1] is not None for row in rows):
        notes.append(f"Mutations with a warning: {warned:,}.")
    answer = Growth(COLUMNS, rows, notes, cohort.snapshot.version)
    answer.first = cohort.selection.first
    answer.points, answer.by = list(_points(timeline, found, rows)), timeline.by
    return answer


def _scan(timeline: Timeline, scope: Scope, min_count: int, fdr: float, falling: bool) -> _Found:
    """Which mutations are tested depends on no order of the periods."""
    every = [row for row in carried(timeline.cohort, scope, 0, min_count) if row.covered - row.carriers >= min_count]
    places, fits = [np.empty(0, np.intp)], [np.empty((len(Fit._fields), 0))]
    for some, series in _in_batches(timeline, [row.allele for row in every]):
        enough = np.flatnonzero(np.count_nonzero(series.covered, axis=1) >= FEWEST_PERIODS)
        places.append(some.start + enough)
        fits.append(np.array(fit_growth(series.rows(enough))))
    tested = [every[place] for place in np.concatenate(places).tolist()]
    sizes = np.array([min(row.carriers, row.covered - row.carriers) for row in tested], np.float64)
    fit = moderated(Fit(*np.hstack(fits)), sizes)
    # Were the falling counted as discoveries and then hidden, they would ease the bar for the rising.
    p = np.where((fit.slope > 0) | falling, p_values(fit), 1)
    adjusted = benjamini_hochberg(p)
    order = np.lexsort((-fit.evidence / fit.dispersion, p))
    order = order[((adjusted <= fdr) & ((fit.slope > 0) | falling))[order]]
    return _Found([tested[at].allele for at in order], _rows_of(fit, order), p[order], adjusted[order], len(tested))


def _in_batches(timeline: Timeline, alleles: Sequence[QueriedVariant]) -> Iterator[tuple[slice, Series]]:
    size = max(_COUNTS_AT_ONCE // len(timeline.days), 1)
    for start in range(0, len(alleles), size):
        some = slice(start, start + size)
        carriers, covered, _ = counts_of(timeline.cohort, alleles[some])
        yield some, Series(carriers.astype(np.float64), covered.astype(np.float64), timeline.weeks)


def _rows_of(fit: Fit, rows: NDArray[np.intp] | slice) -> Fit:
    return Fit(*(values[rows] for values in fit))


def _described(timeline: Timeline, found: _Found) -> Iterator[tuple[list[Any], list[str]]]:
    """For each mutation, the columns from `growth` to `p_adjusted`, and the warnings that its series gives."""
    quarters = timeline.quarters()
    totals = np.add.reduceat(timeline.cohort.totals, quarters).astype(np.float64)
    for some, series in _in_batches(timeline, found.alleles):
        fit = _rows_of(found.fit, some)
        carriers, covered = (np.add.reduceat(counts, quarters, axis=1) for counts in series[:2])
        numbers = [fit.slope, *slope_interval(series, fit), *(n.sum(axis=1).astype(int) for n in (carriers, covered))]
        numbers += [*shares(carriers, covered).T[[0, -1]], fit.dispersion, found.p_values[some], found.adjusted[some]]
        warnings = zip(
            cautions.changing_coverage(covered, totals),
            cautions.past_peak(carriers * (fit.slope > 0)[:, None], covered),
            cautions.one_period(series.carriers, timeline.cohort.periods),
            strict=True,
        )
        for row, own in zip(zip(*(values.tolist() for values in numbers), strict=True), warnings, strict=True):
            yield [None if np.isnan(value) else value for value in row], list(own)


def _points(timeline: Timeline, found: _Found, rows: Sequence[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    groups = [row[1] for row in rows]
    sizes = Counter(groups)
    leaders = [groups.index(group) for group in list(sizes)[:_GROUPS_DRAWN]]
    carriers, covered, _ = counts_of(timeline.cohort, [found.alleles[at] for at in leaders])
    fitted = curve(found.fit.intercept[leaders], found.fit.slope[leaders], timeline.weeks)
    days = [day_of(day).isoformat() for day in timeline.days.tolist()]
    for at, *series in zip(leaders, carriers.tolist(), covered.tolist(), fitted.tolist(), strict=True):
        leader = {"mutation": rows[at][0], "group_size": sizes[groups[at]]}
        for point in zip(timeline.cohort.periods, days, *series, strict=True):
            yield leader | dict(zip(("period", "date", "count", "covered", "fitted"), point, strict=True))
