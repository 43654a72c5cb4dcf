"""The values that `shares` counts: lineages rolled up, and rare values folded into one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.options import SHARES
from mutstore.query.cohort import Cohort
from mutstore.query.field_types import OF_LINEAGES
from mutstore.query.language.fields import MetadataField, field_of
from mutstore.query.language.lineage_tree import LineageTree
from mutstore.query.notes import n_samples
from mutstore.query.ordering import natural_key
from mutstore.query.selection import Selection
from mutstore.query.sources.assessment import OURS
from mutstore.store.snapshot import Snapshot

_FEWEST_IN_STRETCH = 3  # or a lone sample of a thin week would keep its value
_STRETCH = 28  # days
_LATEST = (7, 14, _STRETCH)
# Such as pangolin_version and nextcladeCoverage.
_ABOUT_TYPING = re.compile(r"version|coverage|qc|score|status|note|conflict|dataset|date(?![a-z])", re.IGNORECASE)


class Pooling(NamedTuple):
    """Which values are counted together."""

    level: int | None = None
    lineages: Sequence[str] = ()
    min_frequency: float = SHARES["min_frequency"].default
    top: int = SHARES["top"].default
    relative_to: str | None = None  # never folded

    def check(self) -> None:
        if self.level is not None and self.lineages:
            raise UsageError("give either `level=` or `lineages=`, not both")
        if self.level is not None and self.level < 1:
            raise UsageError("`level=` must be 1 or more")
        if self.top < 1:
            raise UsageError("`top=` must be 1 or more")
        if not 0 <= self.min_frequency <= 1:
            raise UsageError("`min_frequency=` must lie between 0 and 1, such as 0.05 for 5%")


class ShareValues(NamedTuple):
    field: str
    names: list[str]  # the commonest first, and the pool last
    numbers: NDArray[np.intp]  # for each sample, its place in `names`; -1 if it has no value
    other: str | None  # the pool's name, if there is one
    reference: int | None  # the place of `relative_to`
    notes: list[str]


def share_values(cohort: Cohort, field_name: str, pooling: Pooling) -> ShareValues:
    pooling.check()
    field = field_of(cohort, field_name)
    codes = field.codes(cohort)
    sizes = np.bincount(codes, minlength=len(field.values))
    notes = _notes_on_no_value(field, sizes)
    if sizes[0] and not field.assessed_name and (derived := cohort.assessed_name(OURS + field.name)):
        notes.append(f"{field.name} is your own column. The derived field is {OURS}{derived}.")
    present = np.flatnonzero((sizes > 0) & ~field.unknowns).tolist()
    labels: dict[int, str | None] = {code: field.values[code] for code in present}
    listed: list[str] = []
    relative_to = pooling.relative_to
    if pooling.level is not None or pooling.lineages:
        tree = LineageTree(cohort.snapshot, field)
        labels, listed = _rolled_up(tree, field, present, pooling, notes)
        if unplaced := int(sizes[tree.unplaced & ~field.unknowns].sum()):
            notes.append(f"The lineage file lacks the {field.name} of {n_samples(unplaced)}, so dotted names decide.")
        if relative_to is not None:
            spellings = {tree.full_name(name): name for name in (*labels.values(), *listed) if name}
            relative_to = spellings.get(tree.full_name(_without_star(relative_to)), relative_to)

    # Each sample's place among the candidates. One past the last is a lineage under none that is listed.
    candidates = sorted({*filter(None, labels.values()), *listed}, key=lambda name: (natural_key(name), name))
    places = {name: place for place, name in enumerate([*candidates, None])}
    of_code = np.full(len(field.values), -1)
    of_code[present] = [places[labels[code]] for code in present]
    of_sample = of_code[codes]
    counts = np.bincount(of_sample + 1, minlength=len(places) + 1)[1:]
    by_count = np.argsort(-counts[:-1], kind="stable").tolist()
    other = _name_of_pool([*field.values, *listed])
    kept = set(by_count) if listed else _common(cohort, of_sample, counts[:-1], pooling)
    if relative_to in candidates:
        kept.add(places[relative_to])
    order = [place for place in by_count if place in kept]
    names = [candidates[place] for place in order]
    renumbered = np.append(np.full(len(places), len(order)), -1)
    renumbered[order] = range(len(order))
    if pooled := int(counts.sum() - counts[order].sum()):
        names.append(other)
        if listed:
            notes.append(f'"{other}" is the {n_samples(pooled)} under none of them.')
        else:
            folded = len(candidates) - len(order)
            notes.append(
                f'"{other}" is {folded:,} rarer {"value" if folded == 1 else "values"}, in {n_samples(pooled)}. '
                "To name more, lower `min_frequency=` or raise `top=`."
            )
    numbers = renumbered[of_sample]
    reference = names.index(relative_to) if relative_to in names else None
    if relative_to is not None and (reference is None or reference not in numbers):
        hint = f" There are {some_of(names, 10)}" if names else ""
        raise UsageError(f'`relative_to="{relative_to}"`: none of these samples counts under that.{hint}')
    return ShareValues(field.name, names, numbers, other if pooled else None, reference, notes)


def lineage_field(snapshot: Snapshot) -> str | None:
    """The field whose shares a reader most likely wants: `clade`, or else one that is named for lineages."""
    everyone = Cohort(snapshot, Selection())
    fields = [field for field in everyone.fields if OF_LINEAGES.search(field) and not _ABOUT_TYPING.search(field)]
    fields.sort(key=lambda field: (field.lower() != "clade", everyone.assessed_name(field) != "clade"))
    filled = {field: np.count_nonzero(everyone.column(field).codes) for field in fields}
    # A column of one run's sheet must not hide a field that the whole store has.
    return next((field for field in fields if 2 * filled[field] > max(filled.values())), None)


def _notes_on_no_value(field: MetadataField, sizes: NDArray[np.intp]) -> list[str]:
    notes = []
    if without := int(sizes[field.unknowns].sum()):
        words = [field.values[code] or "empty" for code in np.flatnonzero(field.unknowns & (sizes > 0)).tolist()]
        spelled = "" if words == ["empty"] else f" ({some_of(sorted(words))})"
        notes.append(f"No {field.name}{spelled}: {n_samples(without)}, counted in total and not in covered.")
    if doubtful := np.flatnonzero(field.placeholders & ~field.unknowns & (sizes > 0)).tolist():
        words = sorted(field.values[code] for code in doubtful)
        notes.append(f"Taken for a real {field.name}: {some_of(words)}. If it means unknown, exclude it by `where=`.")
    return notes


def _rolled_up(
    tree: LineageTree, field: MetadataField, codes: list[int], pooling: Pooling, notes: list[str]
) -> tuple[dict[int, str | None], list[str]]:
    """The lineage that each value counts under, and those that were listed."""
    lines = {code: tree.line_of(field.values[code]) for code in codes}
    notes += tree.notes
    if (level := pooling.level) is not None:
        notes.append(f"Each lineage below level {level} counts under its ancestor at that level.")
        return {code: tree.usual_name(line[:level][-1]) for code, line in lines.items()}, []
    listed = {tree.full_name(name): name for name in map(_without_star, pooling.lineages)}
    if "" in listed:
        raise UsageError("`lineages=` holds an empty name")
    labels = {code: next((listed[name] for name in line[::-1] if name in listed), None) for code, line in lines.items()}
    notes.append("Each sample counts under the nearest listed lineage that it is, or descends from.")
    if empty := [name for name in listed.values() if name not in labels.values()]:
        notes.append(f"No sample counts under {some_of(empty)}.")
    return labels, list(listed.values())


def _without_star(lineage: str) -> str:
    return lineage.strip().removesuffix("*").removesuffix(".")


def _name_of_pool(values: Sequence[str]) -> str:
    taken, name = {value.casefold() for value in values}, "other"
    while name in taken:
        name = "other (pooled)" if name == "other" else f"({name})"
    return name


def _common(cohort: Cohort, of_sample: NDArray[np.intp], counts: NDArray[np.intp], pooling: Pooling) -> set[int]:
    """The values that are common in all, in some four weeks, in some group, or in the latest weeks."""
    if not len(counts):
        return set()
    calendar, has_value = cohort.index.ledger.calendar, of_sample >= 0
    peak, latest = counts / counts.sum(), np.zeros(len(counts))
    if cohort.group_fields:
        peak = np.maximum(peak, _peaks(of_sample[has_value], cohort.groups[1][has_value], len(counts)))
    if (dated := has_value & ~calendar.undated[cohort.date_numbers]).any():
        days, values = calendar.first_days[cohort.date_numbers[dated]], of_sample[dated]
        ago = days.max() - days
        for within in (ago < length for length in _LATEST):
            latest = np.maximum(latest, _peaks(values[within], np.zeros(within.sum(), np.intp), len(counts)))
        peak = np.maximum.reduce([peak, latest, _peaks(values, ago // _STRETCH, len(counts))])
    # A young lineage has few samples in all, so half the places go by the latest weeks.
    young = [v for v in np.argsort(-latest, kind="stable").tolist() if latest[v] and latest[v] >= pooling.min_frequency]
    large = [v for v in np.argsort(-counts, kind="stable").tolist() if peak[v] >= pooling.min_frequency]
    return set(list(dict.fromkeys([*young[: pooling.top // 2], *large]))[: pooling.top])


def _peaks(values: NDArray[np.intp], parts: NDArray[np.intp], size: int) -> NDArray[np.float64]:
    """Each value's highest share in any part of the samples."""
    pairs, counts = np.unique(parts * size + values, return_counts=True)
    peaks = np.zeros(size)
    np.maximum.at(peaks, pairs % size, counts * (counts >= _FEWEST_IN_STRETCH) / np.bincount(parts)[pairs // size])
    return peaks
