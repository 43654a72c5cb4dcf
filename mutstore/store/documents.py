"""Keeps a JSON value of any size among the settings, in a section named by its digest, so it never changes."""

import json
from base64 import b64decode, b64encode
from typing import Any

import zstandard

from mutstore.genome.pieces import digest_of
from mutstore.store.protocol import Store

_CHARACTERS_IN_ROW = 16_384  # well under the size at which Cassandra refuses a batch


def write_document(store: Store, kind: str, value: Any) -> str:
    """Returns its digest."""
    encoded = b64encode(zstandard.compress(json.dumps(value).encode()))
    digest, size = digest_of(encoded), _CHARACTERS_IN_ROW
    rows = {f"{at:012}": encoded[at : at + size].decode() for at in range(0, len(encoded), size)}
    store.write_settings(f"{kind}:{digest}", rows)
    return digest


def read_document(store: Store, kind: str, digest: str) -> Any:
    """None if it is not whole."""
    rows = document_rows(store, f"{kind}:{digest}")
    return json.loads(zstandard.decompress(b64decode(_joined(rows)))) if rows else None


def document_rows(store: Store, section: str) -> dict[str, str]:
    """A document's rows, or none if they fail its digest."""
    rows = store.read_settings(section)
    return rows if section.endswith(f":{digest_of(_joined(rows))}") else {}


def _joined(rows: dict[str, str]) -> bytes:
    return "".join(rows[key] for key in sorted(rows)).encode()
