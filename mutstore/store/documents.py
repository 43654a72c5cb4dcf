"""Documents: JSON values of any size, such as a resistance catalogue, kept in the table `settings`.

Each has a section of its own, named by its kind and digest. So a document never changes, and damage to it is noticed.
"""

import json
from base64 import b64decode, b64encode
from typing import Any

import zstandard

from mutstore.genome.pieces import digest_of
from mutstore.store.protocol import Store

_CHARACTERS_IN_ROW = 16_384  # well under the size at which Cassandra refuses a batch


def write_document(store: Store, kind: str, value: Any) -> str:
    """Stores the value, and returns the digest to read it by."""
    encoded = b64encode(zstandard.compress(json.dumps(value).encode()))
    digest = digest_of(encoded)
    starts = range(0, len(encoded), _CHARACTERS_IN_ROW)
    rows = {f"{start:012}": encoded[start : start + _CHARACTERS_IN_ROW].decode() for start in starts}
    store.write_settings(f"{kind}:{digest}", rows)
    return digest


def read_document(store: Store, kind: str, digest: str) -> Any:
    """The value, or None if it is missing or damaged."""
    rows = document_rows(store, f"{kind}:{digest}")
    return json.loads(zstandard.decompress(b64decode(_joined(rows)))) if rows else None


def are_equal(one: Any, other: Any) -> bool:
    """Digests cannot tell, since another release of Zstandard may pack the same value into other bytes."""
    return json.dumps(one) == json.dumps(other)


def document_rows(store: Store, section: str) -> dict[str, str]:
    """A document's rows, or none if they fail its digest."""
    rows = store.read_settings(section)
    return rows if section.endswith(f":{digest_of(_joined(rows))}") else {}


def _joined(rows: dict[str, str]) -> bytes:
    return "".join(rows[key] for key in sorted(rows)).encode()
