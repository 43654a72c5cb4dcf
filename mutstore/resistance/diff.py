"""Which samples a new edition of a catalogue moves.

Both editions judge the samples as the later version has them. So each row is the doing of the rules alone, and never of
a sample that was loaded or revised in between.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from mutstore.errors import UsageError
from mutstore.formats.table import Row, Table
from mutstore.query.analyses.diff import COLUMNS, REINTERPRETED, edition_row
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.resistance.answer import USUAL_INDEL_WINDOW, ResistanceAnswer, ResistanceQuestion
from mutstore.store.catalogs import find_catalogs
from mutstore.store.editions import CATALOG, Edition, EditionChange, changed_editions
from mutstore.store.snapshot import Snapshot

_OF_EACH_SIDE = {"level": int, "score": float, "mutations": str}
_COLUMNS = {
    **COLUMNS,
    "catalog": str,
    "drug": str,
    **{f"{name}_{side}": kind for name, kind in _OF_EACH_SIDE.items() for side in ("before", "after")},
}
_FINDINGS = ("resistant", "mixed")  # the statuses that are listed for a drug that only one edition has


class _Verdict(NamedTuple):
    """What one edition says of one sample and drug. It is empty if the edition lacks the drug."""

    drug: str | None = None
    status: str | None = None
    level: int | None = None
    score: float | None = None
    interpretation: str | None = None
    mutations: str | None = None
    in_mixtures: str | None = None

    @property
    def all_mutations(self) -> str | None:
        return ", ".join(filter(None, (self.mutations, self.in_mixtures))) or None


_NO_VERDICT = _Verdict()
_Verdicts = dict[str, _Verdict]  # by the drug's name in lower case


def catalog_diffs(before: Snapshot, after: Snapshot, selection: Selection) -> Iterator[Table]:
    """A table for each catalogue that was added, replaced or removed."""
    earlier = find_catalogs(before)
    for change in changed_editions(before, after, CATALOG):
        try:
            table = _moves(before, after, selection, change)
        except UsageError as error:  # a catalogue that cannot be applied must not hide the rest of the diff
            note = f"The catalogue {change.name} was {change.verb}, but its samples could not be compared: {error}."
            table = Table(_COLUMNS, [_row_of_file(change)], [note])
        if earlier and not change.old:
            table.notes.append(
                f"If {change.name} is a new edition of another catalogue, compare the two with `catalog=` and "
                "`old_catalog=`."
            )
        yield table


def named_catalog_diff(
    before: Snapshot, after: Snapshot, selection: Selection, name: str, old_name: str | None
) -> Table:
    """For one catalogue. `old_name` is that of the earlier version's edition, if it has another."""
    if old_name is None:
        for change in changed_editions(before, after, CATALOG):
            if str(change.name).casefold() == name.casefold():
                return _moves(before, after, selection, change)
    (new,) = find_catalogs(after, [name])
    if old_name is None:
        note = f"The catalogue {new.name} is the same in versions {before.version} and {after.version}."
        return Table(_COLUMNS, [], [note], after.version)
    (old,) = find_catalogs(before, [old_name])
    return _moves(before, after, selection, EditionChange(Edition(*old), Edition(*new), new.name, after.version))


def _moves(before: Snapshot, after: Snapshot, selection: Selection, change: EditionChange) -> Table:
    old = _answer(after, before, change.old, selection) if change.old else None
    new = _answer(after, after, change.new, selection) if change.new else None
    by_level = bool(old and new and _share_levels(old, new))
    rows = [_row_of_file(change)]
    judged, moved = 0, set()
    for sample, was, now in _side_by_side(old, new):
        if not judged and was and now:
            rows += _rows_of_drugs(change, was, now)
        judged += 1
        for drug in now | was:
            if row := _row_of_move(change, sample, was.get(drug, _NO_VERDICT), now.get(drug, _NO_VERDICT), by_level):
                rows.append(row)
                moved.add(sample)
    notes = [
        f"The catalogue {_outcome(change)} {len(moved):,} of {n_samples(judged)} as version {after.version} has them."
    ]
    if old and new and not by_level:
        notes.append("The two editions have different levels of resistance, so only statuses are compared.")
    notes += new.notes if new else []
    if old and change.old:
        own = [note for note in old.notes if note.startswith(f"{change.old.name}: ") and note not in notes]
        notes += [f"In version {before.version}, {note}" for note in own] if new else old.notes
    return Table(_COLUMNS, rows, notes, after.version)


def _outcome(change: EditionChange) -> str:
    if not (change.old and change.new):
        return f"{change.name} was {change.verb}. It finds resistance or a mixture in"
    if str(change.old.name).casefold() != str(change.name).casefold():
        return f"{change.name}, in place of {change.old.name}, moves"
    return f"{change.name} was replaced, which moves"


def _answer(after: Snapshot, rules_from: Snapshot, edition: Edition, selection: Selection) -> ResistanceAnswer:
    question = ResistanceQuestion([str(edition.name)], selection, None, (), USUAL_INDEL_WINDOW, rules_from=rules_from)
    return ResistanceAnswer(after, question)


def _share_levels(old: ResistanceAnswer, new: ResistanceAnswer) -> bool:
    """Whether a level's number means the same in both. It does not in HIVdb and Rega, say."""
    (was,), (now,) = old.judged.values(), new.judged.values()
    return was.catalog.levels == now.catalog.levels


def _side_by_side(
    old: ResistanceAnswer | None, new: ResistanceAnswer | None
) -> Iterator[tuple[str, _Verdicts, _Verdicts]]:
    """Each sample with both editions' verdicts. The answers have the same samples in the same order."""
    if old and new:
        for (sample, was), (_, now) in zip(_by_sample(old), _by_sample(new), strict=True):
            yield sample, was, now
    elif old:
        yield from ((sample, was, {}) for sample, was in _by_sample(old))
    elif new:
        yield from ((sample, {}, now) for sample, now in _by_sample(new))


def _by_sample(answer: ResistanceAnswer) -> Iterator[tuple[str, _Verdicts]]:
    table = answer.per_sample()
    place = list(table.columns).index
    cells_of = itemgetter(*map(place, _Verdict._fields))
    for sample, rows in groupby(table.rows(), itemgetter(place("sample"))):
        yield sample, {cells[0].casefold(): _Verdict._make(cells) for cells in map(cells_of, rows)}


def _row_of_file(change: EditionChange) -> Row:
    return _padded(*edition_row(CATALOG, change), change.name)


def _rows_of_drugs(change: EditionChange, was: _Verdicts, now: _Verdicts) -> Iterator[Row]:
    for what, own, other in (("drug added", now, was), ("drug removed", was, now)):
        for key, verdict in own.items():
            if key not in other:
                yield _padded(None, what, None, None, None, change.version, None, change.name, verdict.drug)


def _row_of_move(change: EditionChange, sample: str, was: _Verdict, now: _Verdict, by_level: bool) -> Row | None:
    """None if the sample has not moved for this drug."""
    if not (was.drug and now.drug) and (was.status or now.status) not in _FINDINGS:
        return None
    if was.status != now.status:
        difference = "status", was.status, now.status
    elif by_level and was.level != now.level:
        difference = "level", was.interpretation, now.interpretation
    else:
        return None
    common = sample, REINTERPRETED, *difference, change.version, None
    details = was.level, now.level, was.score, now.score, was.all_mutations, now.all_mutations
    return *common, change.name, now.drug or was.drug, *details


def _padded(*cells: object) -> Row:
    return *cells, *[None] * (len(_COLUMNS) - len(cells))
