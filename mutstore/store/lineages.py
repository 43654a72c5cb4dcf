"""Stores lineage files, which say what descends from what, so that a query can ask for a lineage with its sublineages.

A metadata field may have a file of its own, and one more file serves all other fields.
Each addition, replacement and removal is a version (editions.py).
"""

from typing import NamedTuple

from mutstore.errors import StoreError, UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.lineages import Lineages
from mutstore.store.documents import are_equal, read_document, write_document
from mutstore.store.editions import LINEAGES, commit_edition, commit_removal, editions_in_force
from mutstore.store.protocol import Store
from mutstore.store.snapshot import Snapshot
from mutstore.store.writing import StoreWrite


class LineageFile(NamedTuple):
    """Describes a stored lineage file. Its content is the document with this digest."""

    field: str | None  # None if it serves every field that has no file of its own
    file: str
    added: str
    digest: str
    version: int | None  # the version that added it; None if that was in format 1

    @property
    def scope(self) -> str:
        return scope_of(self.field)


def scope_of(field: str | None) -> str:
    """What a file applies to, in words for a message."""
    return "every field" if field is None else f"the field {field}"


def lineage_files(snapshot: Snapshot) -> dict[str, LineageFile]:
    return {key: LineageFile(*edition) for key, edition in editions_in_force(snapshot, LINEAGES).items()}


def read_lineage_file(store: Store, lineage_file: LineageFile) -> Lineages:
    if (document := read_document(store, LINEAGES, lineage_file.digest)) is None:
        raise StoreError(f"{store.address} has lost the lineages of {lineage_file.file}. Add them again")
    return Lineages(*document)


def lineage_file_for(snapshot: Snapshot, field: str | None) -> LineageFile | None:
    """The file that applies to a metadata field in the snapshot's version, if any does."""
    files = lineage_files(snapshot)
    return files.get(_key(field)) or files.get(_key(None))


def write_lineages(write: StoreWrite, field: str | None, file: str, lineages: Lineages) -> LineageFile | None:
    """Commits a version with these lineages, unless the store has them. Returns the file that it had before, if any."""
    base = write.handle.base
    earlier = lineage_files(base).get(_key(field))
    digest = write_document(base.store, LINEAGES, lineages)  # which also mends it, if it is there but damaged
    if not (earlier and are_equal(read_document(base.store, LINEAGES, earlier.digest), lineages)):
        what = f"{'replace' if earlier else 'add'} {file} for {scope_of(field)}"
        commit_edition(write, LINEAGES, _key(field), field, file, digest, what)
    return earlier


def remove_lineages(write: StoreWrite, field: str | None) -> None:
    """Commits a version without this field's file."""
    files = lineage_files(write.handle.base)
    if not (removed := files.get(_key(field))):
        others = some_of([lineage_file.scope for lineage_file in files.values()])
        hint = f" It has one for {others}. Say which with `field=`, or leave that out" if others else ""
        raise UsageError(f"the store has no lineage file for {scope_of(field)}.{hint}")
    commit_removal(write, LINEAGES, _key(field), f"remove {removed.file} for {removed.scope}")


def _key(field: str | None) -> str:
    return "all" if field is None else f"field {column_key(field) or field}"
