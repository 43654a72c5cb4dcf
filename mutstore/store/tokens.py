"""Stores the tokens with which people log in to the explorer. Only the digest of a token's secret is kept."""

import hashlib
import json
import secrets
from datetime import UTC, datetime
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.store.protocol import Store

_SECTION = "tokens"
_LONGEST_NAME = 100


class AccessToken(NamedTuple):
    name: str
    may_submit: bool  # whether its holder may submit jobs, besides reading
    added: str  # an ISO date


def token_digest(secret: str) -> str:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.strip().encode()).hexdigest()


def read_tokens(store: Store) -> dict[str, AccessToken]:
    """The tokens that have not been revoked, by the digest of their secret."""
    return {digest: AccessToken(**json.loads(row)) for digest, row in store.read_settings(_SECTION).items() if row}


def add_token(store: Store, name: str, may_submit: bool) -> str:
    """Returns the new token's secret, which cannot be read from the store afterwards."""
    if not (name.strip() == name and 0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise UsageError(f"a token's name needs 1 to {_LONGEST_NAME} printable characters, and no space at either end")
    if _digests_named(read_tokens(store), name):
        raise UsageError(f"a token is already named {name}. Revoke it first, or choose another name")
    secret = f"mutstore_{secrets.token_hex(32)}"
    token = AccessToken(name, may_submit, datetime.now(UTC).date().isoformat())
    store.write_settings(_SECTION, {token_digest(secret): json.dumps(token._asdict())})
    return secret


def revoke_token(store: Store, name: str) -> None:
    tokens = read_tokens(store)
    if not (digests := _digests_named(tokens, name)):
        known = some_of(sorted(token.name for token in tokens.values()), 15) or "none"
        raise UsageError(f"no token is named '{name}'. The store has {known}")
    store.write_settings(_SECTION, dict.fromkeys(digests, ""))


def _digests_named(tokens: dict[str, AccessToken], name: str) -> list[str]:
    """The digests of the tokens with this name. There are several only if they were added at the same moment."""
    return [digest for digest, token in tokens.items() if token.name.casefold() == name.casefold()]
