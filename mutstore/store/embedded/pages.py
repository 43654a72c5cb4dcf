"""Finds the parts of an embedded store's file whose pages fail their checksums."""

from contextlib import suppress

from mutstore.errors import DamagedStoreError
from mutstore.store.embedded.file import StoreFile

# `verify` checks every row of these against the records or a checksum of its own, whatever their pages say.
AUDITED = ("changes", "chunks", "mutations_by_region", "periods", "samples", "slices")
_OTHERS = ("head", "registers", "settings", "versions")


def damaged_parts(file: StoreFile) -> list[str]:
    """Tables, or "header" for what lies outside them."""
    if not file.has_checksums or _passes(file, "PRAGMA quick_check"):
        return []
    if not _passes(file, "PRAGMA quick_check(sqlite_schema)"):
        return ["header"]
    return [table for table in (*AUDITED, *_OTHERS) if not _passes(file, f"PRAGMA quick_check({table})")] or ["header"]


def _passes(file: StoreFile, check: str) -> bool:
    with suppress(DamagedStoreError):
        return file.select(check) == [("ok",)]
    return False
