"""Keeps a lineage file for each field that has one, and one for all other fields. They have no versions."""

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
    field: str | None  # None for every field that has none of its own
    file: str
    added: str
    digest: str

    @property
    def scope(self) -> str:
        return scope_of(self.field)


def scope_of(field: str | None) -> str:
    return "every field" if field is None else f"the field {field}"


def lineage_files(store: Store) -> dict[str, LineageFile]:
    return {key: LineageFile(*json.loads(row)) for key, row in sorted(store.read_settings(_SECTION).items()) if row}


def read_lineage_file(store: Store, kept: LineageFile) -> Lineages:
    if (document := read_document(store, _SECTION, kept.digest)) is None:
        raise StoreError(f"{store.address} has lost the lineages of {kept.file}. Add them again")
    return Lineages(*document)


def lineages_for(store: Store, field: str) -> Lineages | None:
    files = lineage_files(store)
    kept = files.get(_key(field)) or files.get(_key(None))
    return read_lineage_file(store, kept) if kept else None


def write_lineages(store: Store, field: str | None, file: str, lineages: Lineages) -> LineageFile | None:
    """Returns the other file that it replaced, if any. The row comes last, so a reader sees a whole file or none."""
    earlier = lineage_files(store).get(_key(field))
    kept = LineageFile(field, file, datetime.now(UTC).date().isoformat(), write_document(store, _SECTION, lineages))
    store.write_settings(_SECTION, {_key(field): json.dumps(kept)})
    return earlier if earlier and earlier.digest != kept.digest else None


def remove_lineages(store: Store, field: str | None) -> None:
    files = lineage_files(store)
    if _key(field) not in files:
        others = some_of([kept.scope for kept in files.values()])
        hint = f" It has one for {others}. Say which with `field=`, or leave that out" if others else ""
        raise UsageError(f"the store has no lineage file for {scope_of(field)}.{hint}")
    store.write_settings(_SECTION, {_key(field): ""})


def _key(field: str | None) -> str:
    return "all" if field is None else f"field {column_key(field) or field}"
