"""What differs between two versions' lineage files, and which samples that moves into or out of a selection."""

from collections.abc import Iterator

from mutstore.formats.table import Row, Table
from mutstore.genome.lineages import Lineages
from mutstore.query.analyses.diff import COLUMNS, REINTERPRETED, edition_row
from mutstore.query.chosen_samples import select_names
from mutstore.query.notes import n_samples
from mutstore.query.selection import Selection
from mutstore.store.editions import LINEAGES, EditionChange, changed_editions, under_editions_of
from mutstore.store.lineages import LineageFile, read_lineage_file, scope_of
from mutstore.store.snapshot import Snapshot


def lineage_diffs(before: Snapshot, after: Snapshot, selection: Selection) -> list[Table]:
    changes = changed_editions(before, after, LINEAGES)
    tables = [_of_file(after, change) for change in changes]
    if changes and selection.where is not None:
        tables.append(_of_selection(before, after, selection, max(change.version for change in changes)))
    return tables


def _of_file(after: Snapshot, change: EditionChange) -> Table:
    rows = [edition_row(LINEAGES, change)]
    note = f"The lineage file for {scope_of(change.name)} was {change.verb}"
    if change.old and change.new:
        old, new = (read_lineage_file(after.store, LineageFile(*edition)) for edition in (change.old, change.new))
        rows += [(None, "lineage changed", *cells, change.version, None) for cells in _differences(old, new)]
        note += f", with {len(rows) - 1:,} of its aliases and lists of parents changed"
    return Table(COLUMNS, rows, [f"{note}."])


def _differences(old: Lineages, new: Lineages) -> Iterator[Row]:
    was, now = _statements(old), _statements(new)
    for what in sorted(was.keys() | now.keys()):
        if was.get(what) != now.get(what):
            yield what, was.get(what), now.get(what)


def _statements(lineages: Lineages) -> dict[str, str]:
    parents = {f"parents of {name}": ", ".join(sorted(own)) or "none" for name, own in lineages.parents.items()}
    return parents | {f"alias {alias}": name for alias, name in (lineages.aliases | lineages.prefixes).items()}


def _of_selection(before: Snapshot, after: Snapshot, selection: Selection, version: int) -> Table:
    """Both sides have the later version's samples, so that each row is the doing of the lineage files alone."""
    was, now = (set(select_names(side, selection).names) for side in (under_editions_of(before, after), after))
    rows = [
        (name, REINTERPRETED, "selected", str(name in was).lower(), str(name in now).lower(), version, None)
        for name in sorted(was ^ now)
    ]
    note = f"The lineage files bring {n_samples(len(now - was))} into the selection, and take {len(was - now):,} out."
    return Table(COLUMNS, rows, [note] if rows else [])
