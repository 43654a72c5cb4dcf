"""Gives versions to the files that say how samples are interpreted: catalogues, lineage files and data sets.

Each content that such a file has had is an edition, kept as a document (documents.py). A version that adds, replaces or
removes one has a row of `settings` that says so. The row is keyed by the version's mark, so it counts once that version
commits, and never if it does not.

Format 1 gave these files no versions, and listed them in sections of their own. What those hold counts from the start.
"""

import json
from collections.abc import Sequence
from copy import copy
from datetime import UTC, datetime
from typing import NamedTuple

from mutstore.errors import DamagedStoreError
from mutstore.genome.pieces import digest_of
from mutstore.store.protocol import UNDECODABLE, Store, Version
from mutstore.store.snapshot import Snapshot
from mutstore.store.writing import StoreWrite

SECTION = "editions"

# The kinds of file. Each is also the kind of its documents, and the first word of its versions' summaries.
KINDS = CATALOG, LINEAGES, DATASET = "catalog", "lineages", "dataset"
_FORMAT_1_SECTIONS = {CATALOG: "catalogs", LINEAGES: "lineages"}


class Edition(NamedTuple):
    name: str | None  # a catalogue's or data set's name, or the field of a lineage file
    file: str  # the name of the file that it was read from
    added: str  # an ISO date
    digest: str  # of its document
    version: int | None = None  # the version that added it; None if that was in format 1


class NewEdition(NamedTuple):
    key: str  # it replaces the edition that has this one
    name: str | None
    file: str
    digest: str


class EditionChange(NamedTuple):
    """A file that two versions have in different editions, or that only one of them has."""

    old: Edition | None
    new: Edition | None
    name: str | None
    version: int  # the last that touched it

    @property
    def verb(self) -> str:
        return "replaced" if self.old and self.new else "added" if self.new else "removed"


class _Change(NamedTuple):
    kind: str
    key: str
    edition: Edition | None  # None for a removal


def editions_in_force(snapshot: Snapshot, kind: str) -> dict[str, Edition]:
    """The files of one kind that the snapshot's version has, in the order of their keys."""
    version = snapshot.editions_version
    latest = {change.key: change.edition for number, change in _changes(snapshot, kind) if number <= version}
    return {key: edition for key, edition in sorted(latest.items()) if edition}


def every_edition(snapshot: Snapshot, kind: str) -> list[Edition]:
    """Those that any version up to the snapshot's has, oldest first."""
    return [change.edition for _, change in _changes(snapshot, kind) if change.edition]


def changed_editions(before: Snapshot, after: Snapshot, kind: str) -> list[EditionChange]:
    """Leaves out a change that was undone by the later version."""
    earlier = editions_in_force(before, kind)
    latest = {change.key: (number, change.edition) for number, change in _changes(after, kind)}
    changed = []
    for key, (number, new) in sorted(latest.items()):
        old = earlier.get(key)
        if (either := new or old) and not (old and new and old.digest == new.digest):
            changed.append(EditionChange(old, new, either.name, number))
    return changed


def under_editions_of(earlier: Snapshot, snapshot: Snapshot) -> Snapshot:
    """The snapshot's samples with an earlier version's files, to tell what a new edition alone changes."""
    other = copy(snapshot)
    other.progress = snapshot.progress
    other.editions_version = earlier.version
    return other


def edition_rows(snapshot: Snapshot) -> dict[Version, str]:
    """The rows of the snapshot's versions, oldest first.

    The log tells which versions must have one, so a lost row is an error, and never leaves an earlier edition in force.
    """
    stored = snapshot.store.read_settings(SECTION)
    rows = {}
    for version in snapshot.versions:
        # A purge may have rewritten all of a summary but its first word.
        if version.mark in stored or version.summary.startswith(KINDS):
            rows[version] = stored.get(version.mark) or ""
            digest, _, text = rows[version].partition(" ")
            if digest != digest_of(text.encode()):
                fault = f"it has lost what version {version.number} did ({version.summary})"
                raise DamagedStoreError(snapshot.store.address, fault)
    return rows


def is_of_catalog(version: Version) -> bool:
    return version.summary.startswith(CATALOG)


def commit_edition(write: StoreWrite, kind: str, key: str, name: str | None, file: str, digest: str, what: str) -> int:
    """Commits a version in which the document with this digest is in force. Returns its number."""
    return commit_editions(write, kind, [NewEdition(key, name, file, digest)], what)


def commit_editions(write: StoreWrite, kind: str, editions: Sequence[NewEdition], what: str) -> int:
    """As `commit_edition`, for several that come into force together."""
    today, version = datetime.now(UTC).date().isoformat(), write.handle.base.version + 1
    changes = [_Change(kind, key, Edition(name, file, today, digest, version)) for key, name, file, digest in editions]
    return _commit(write, changes, what)


def commit_removal(write: StoreWrite, kind: str, key: str, what: str) -> int:
    """The document stays, for the earlier versions."""
    return _commit(write, [_Change(kind, key, None)], what)


def _commit(write: StoreWrite, changes: Sequence[_Change], what: str) -> int:
    text = "\n".join(map(json.dumps, changes))
    write.handle.base.store.write_settings(SECTION, {write.mark: f"{digest_of(text.encode())} {text}"})
    return write.commit(f"{changes[0].kind} {what}".encode(errors="replace").decode())  # a name may not be UTF-8


def _changes(snapshot: Snapshot, kind: str) -> list[tuple[int, _Change]]:
    """Each with the number of its version, oldest first."""
    changes = [(0, change) for change in _format_1_changes(snapshot.store, kind)]
    for version, row in edition_rows(snapshot).items():
        for own_kind, key, edition in map(json.loads, row.partition(" ")[2].split("\n")):
            if own_kind == kind:
                changes.append((version.number, _Change(kind, key, edition and Edition(*edition))))
    return changes


def _format_1_changes(store: Store, kind: str) -> list[_Change]:
    if not (section := _FORMAT_1_SECTIONS.get(kind)):
        return []
    try:
        rows = {key: json.loads(row) for key, row in store.read_settings(section).items() if row}
        return [_Change(kind, key, Edition(**row) if kind == CATALOG else Edition(*row)) for key, row in rows.items()]
    except UNDECODABLE as error:
        raise DamagedStoreError(store.address, f"its list of {section} cannot be read") from error
