"""Stores lineage files, which say what descends from what, so that a query can ask for a lineage with its sublineages.

A metadata field may have a file of its own, and one more file serves all other fields. They have no versions.
"""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from mutstore.errors import StoreError, UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.lineages import Lineages
from mutstore.store.documents import read_document, write_document
from mutstore.store.protocol import Store

_SECTION = "lineages"


class LineageFile(NamedTuple):
    """Describes a stored lineage file. Its content is the document with this digest."""

    field: str | None  # None if it serves every field that has no file of its own
    file: str
    added: str
    digest: str

    @property
    def scope(self) -> str:
        return scope_of(self.field)


def scope_of(field: str | None) -> str:
    """What a file applies to, in words for a message."""
    return "every field" if field is None else f"the field {field}"


def lineage_files(store: Store) -> dict[str, LineageFile]:
    return {key: LineageFile(*json.loads(row)) for key, row in sorted(store.read_settings(_SECTION).items()) if row}


def read_lineage_file(store: Store, lineage_file: LineageFile) -> Lineages:
    if (document := read_document(store, _SECTION, lineage_file.digest)) is None:
        raise StoreError(f"{store.address} has lost the lineages of {lineage_file.file}. Add them again")
    return Lineages(*document)


def lineages_for(store: Store, field: str) -> Lineages | None:
    """The lineages that apply to a metadata field, if any do."""
    files = lineage_files(store)
    lineage_file = files.get(_key(field)) or files.get(_key(None))
    return read_lineage_file(store, lineage_file) if lineage_file else None


def write_lineages(store: Store, field: str | None, file: str, lineages: Lineages) -> LineageFile | None:
    """Stores the lineages, and returns the different file that they replace, if any."""
    earlier = lineage_files(store).get(_key(field))
    digest = write_document(store, _SECTION, lineages)  # before the row, so a reader sees a whole file or none
    lineage_file = LineageFile(field, file, datetime.now(UTC).date().isoformat(), digest)
    store.write_settings(_SECTION, {_key(field): json.dumps(lineage_file)})
    return earlier if earlier and earlier.digest != lineage_file.digest else None


def remove_lineages(store: Store, field: str | None) -> None:
    files = lineage_files(store)
    if _key(field) not in files:
        others = some_of([lineage_file.scope for lineage_file in files.values()])
        hint = f" It has one for {others}. Say which with `field=`, or leave that out" if others else ""
        raise UsageError(f"the store has no lineage file for {scope_of(field)}.{hint}")
    store.write_settings(_SECTION, {_key(field): ""})


def _key(field: str | None) -> str:
    return "all" if field is None else f"field {column_key(field) or field}"
