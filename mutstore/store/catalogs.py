"""Stores catalogues of resistance mutations. They have no versions.

A catalogue's entries are written first, as a document (documents.py). Then one row of `settings` points its name at
that document. So a reader sees a whole catalogue or none, and writers need no lease: the later of two with one name
wins.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from mutstore.errors import StoreError, UsageError, some_of
from mutstore.store.documents import read_document, write_document
from mutstore.store.protocol import Store
from mutstore.store.snapshot import Snapshot

_SECTION = "catalogs"


class StoredCatalog(NamedTuple):
    name: str
    file: str  # the name of the file that it was read from
    added: str  # an ISO date
    digest: str  # of the document that holds its entries


def find_catalogs(snapshot: Snapshot, names: Sequence[str] = ()) -> list[StoredCatalog]:
    """The catalogues with these names, in any letter case. With no names, all of them."""
    return stored_catalogs(snapshot.store, names)


def stored_catalogs(store: Store, names: Sequence[str] = ()) -> list[StoredCatalog]:
    stored = {
        key: StoredCatalog(**json.loads(row)) for key, row in sorted(store.read_settings(_SECTION).items()) if row
    }
    for name in names:
        if name.casefold() not in stored:
            known = some_of([catalog.name for catalog in stored.values()], 15) or "none"
            raise UsageError(f"no catalogue is named '{name}'. The store has {known}")
    keys = dict.fromkeys(map(str.casefold, names)) if names else stored
    return [stored[key] for key in keys]


def read_catalog_document(store: Store, catalog: StoredCatalog) -> Any:
    document = read_document(store, "catalog", catalog.digest)
    if document is None:
        raise StoreError(f"{store.address} has lost the catalogue {catalog.name}. Add it again, with `replace=True`")
    return document


def write_catalog(store: Store, name: str, file: str, document: Any, replace: bool) -> bool:
    """Returns False, having changed nothing, if the store has this catalogue already."""
    digest = write_document(store, "catalog", document)
    catalog = StoredCatalog(name, file, datetime.now(UTC).date().isoformat(), digest)
    for other in stored_catalogs(store):
        if other.name.casefold() == name.casefold() and not replace:
            if other.digest == catalog.digest:
                return False
            raise UsageError(
                f"the store has another catalogue named {other.name}. Use `replace=True`, or another `name=`"
            )
    store.write_settings(_SECTION, {name.casefold(): json.dumps(catalog._asdict())})
    return True


def remove_catalog(store: Store, name: str) -> None:
    """Empties the catalogue's row. Its document stays, since another name or a running query may be using it."""
    stored_catalogs(store, [name])  # refuses an unknown name
    store.write_settings(_SECTION, {name.casefold(): ""})
