"""The share of each value of a metadata field over time, and how fast each gains on a reference."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.formats.table import ArrayTable, Coded, Table
from mutstore.options import SHARES
from mutstore.query.analyses.cell_tables import cell_columns, group_columns
from mutstore.query.analyses.multinomial import FEWEST_SAMPLES, NEVER_MET, growth_advantages
from mutstore.query.analyses.share_values import Pooling, ShareValues, share_values
from mutstore.query.analyses.statistics import Floats, proportions
from mutstore.query.analyses.window import day_of, padded_dates
from mutstore.query.cohort import Cohort
from mutstore.query.notes import n_samples

MOST_ROWS = 5_000_000

_GROWTH = ("growth", "growth_low", "growth_high")
_ADVANTAGE = ("advantage", "advantage_low", "advantage_high")


class Shares(ArrayTable):
    """`growth` has the same estimates with one row for each value and group."""

    growth: Table
    field = ""
    by: str | None = None
    group_columns: Sequence[str] = ()
    reference: str | None = None
    other: str | None = None  # the name of the row that pools values, if there is one
    first: date | None = None  # of the window


def shares(cohort: Cohort, field: str, by: str | None, pooling: Pooling, generation_time: float | None) -> Shares:
    longest = SHARES["generation_time"].most
    if generation_time is not None and not 0 < generation_time <= longest:
        raise UsageError(f"`generation_time=` is in days, above 0 and at most {longest}, such as 4.8")
    values = share_values(cohort, field, pooling)
    if len(values.names) * len(cohort.cells) > MOST_ROWS:
        raise UsageError(f"that is over {MOST_ROWS:,} rows. Lower `top=`, lengthen `by=` or group by less")
    counts = _tally(values.numbers, len(values.names), cohort.cell_numbers, len(cohort.cells))
    covered = counts.sum(axis=0)
    numbers: dict[str, Any] = {"count": counts, "covered": covered, "total": cohort.totals}
    numbers |= zip(("frequency", "ci_low", "ci_high"), proportions(counts, covered), strict=True)

    fits = _Fits(cohort, values)
    estimates = dict(zip(_GROWTH, fits.estimates, strict=True))
    if generation_time is not None:
        estimates |= zip(_ADVANTAGE, np.expm1(fits.estimates * generation_time / 7), strict=True)
    is_pool = np.array([name == values.other for name in values.names], bool)[:, None]
    groups, of_sample = cohort.groups
    of_cell = np.zeros(len(cohort.cells), np.intp)
    of_cell[cohort.cell_numbers] = of_sample
    numbers |= {name: of_groups[:, of_cell] for name, of_groups in estimates.items()}
    numbers |= {"growth_note": Coded(fits.reasons.codes[:, of_cell], fits.reasons.values), "pooled": is_pool}

    notes = [*cohort.notes, *values.notes, *fits.notes(generation_time)]
    labels, version = {"value": values.names}, cohort.snapshot.version
    table = Shares(cell_columns(labels, ["period"], cohort.group_fields, cohort.cells, numbers), notes, version)
    table.field, table.by, table.other, table.first = values.field, by, values.other, cohort.selection.first
    table.reference = None if fits.reference is None else values.names[fits.reference]
    table.group_columns = group_columns(cohort.group_fields, {"value", "period", *numbers})
    in_groups = {"count": _tally(values.numbers, len(values.names), of_sample, len(groups)), **estimates}
    in_all = {**in_groups, "growth_note": fits.reasons, "pooled": is_pool}
    table.growth = ArrayTable(cell_columns(labels, table.group_columns, [], groups, in_all), notes, version)
    return table


def _tally(values: NDArray[np.intp], rows: int, columns: NDArray[np.intp], width: int) -> NDArray[np.intp]:
    """The samples of each value in each column. Those of value -1 are left out."""
    return np.bincount((values + 1) * width + columns, minlength=(rows + 1) * width).reshape(rows + 1, width)[1:]


class _Fits:
    """One fit for each group, on the samples that are dated to a day. Arrays have the axes value and group."""

    def __init__(self, cohort: Cohort, values: ShareValues) -> None:
        self._cohort, self._values = cohort, values
        calendar, size = cohort.index.ledger.calendar, len(values.names)
        is_exact = ((calendar.first_days == calendar.last_days) & ~calendar.undated)[cohort.date_numbers]
        self._used = np.flatnonzero(is_exact & (values.numbers >= 0))
        self._days, numbers = calendar.first_days[cohort.date_numbers[self._used]], values.numbers[self._used]
        self._named = size - (values.other is not None)
        self.reference = values.reference
        if self.reference is None and self._named == 1:  # a lone lineage gains on the rest
            self.reference = size - 1
        elif self.reference is None and self._named:
            self.reference = int(np.bincount(numbers, minlength=size)[: self._named].argmax())

        groups, of_sample = cohort.groups
        self.estimates: Floats = np.full((3, size, len(groups)), np.nan)
        reasons = np.full((size, len(groups)), "no reference", object)
        if self.reference is not None:
            reasons[:] = np.array(growth_advantages(np.zeros((0, size)), self._days[:0], self.reference).reasons)[
                :, None
            ]
            of_used = of_sample[self._used]
            order, sizes = np.argsort(of_used, kind="stable"), np.bincount(of_used)
            ends = np.cumsum(sizes)
            for group in np.flatnonzero(sizes >= FEWEST_SAMPLES).tolist():
                members = order[ends[group] - sizes[group] : ends[group]]
                self.estimates[:, :, group], reasons[:, group] = self._fit(members, self.reference)
        texts, codes = np.unique(reasons, return_inverse=True)
        self.reasons = Coded(codes.reshape(reasons.shape), [text or None for text in texts.tolist()])

    def _fit(self, members: NDArray[np.intp], reference: int) -> tuple[Floats, list[str]]:
        """The pool's make-up changes, so it would bend the others' lines. It gets a fit of its own."""
        values, named, size = self._values, self._named, len(self._values.names)
        days, of_member = np.unique(self._days[members], return_inverse=True)
        shown = _tally(values.numbers[self._used[members]], size, of_member, len(days)).T.astype(np.float64)
        if size == named or reference == named:
            fit = growth_advantages(shown, days, reference)
            return np.array(fit[:3]), fit.reasons
        fit = growth_advantages(shown[:, :named], days, reference)
        pool = growth_advantages(shown[:, [reference, named]], days, 0)
        return np.hstack([fit[:3], np.array(pool[:3])[:, 1:]]), [*fit.reasons, pool.reasons[1]]

    def notes(self, generation_time: float | None) -> list[str]:
        if self.reference is None:
            return []
        cohort, values = self._cohort, self._values
        vague = np.count_nonzero(values.numbers >= 0) - len(self._used)
        left_out = [f"Growth leaves out {n_samples(int(vague))} not dated to a day."] if vague else []
        if NEVER_MET in self.reasons.values:
            left_out.append(
                "Some values hardly overlap the reference in time. For theirs, use `weeks=` or `relative_to=`."
            )
        if np.isnan(self.estimates).all():
            return [f"No growth could be estimated against {values.names[self.reference]}.", *left_out]
        first, last = int(self._days.min()), int(self._days.max())
        notes = [
            f"Growth is in log odds a week against {values.names[self.reference]}, with a 95% interval, from "
            f"{day_of(first)} to {day_of(last)}{', fitted in each group by itself' if cohort.group_fields else ''}.",
            *left_out,
        ]
        if generation_time is not None:
            notes.append(
                f"Advantage is the extra transmission in a generation of {generation_time:g} days: 0.5 is 50%."
            )
        if padded := padded_dates(cohort.index.ledger.calendar, cohort.date_numbers[self._used], "month"):
            notes.append(f"{padded} If that stands for unknown, growth is less sure than it seems.")
        return notes
