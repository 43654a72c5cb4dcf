"""The amplicons of the primer schemes that loads were given, kept so that a later review can name dropouts."""

import json
from collections.abc import Sequence

from mutstore.errors import DamagedStoreError
from mutstore.formats.amplicons import Amplicon
from mutstore.genome.pieces import digest_of
from mutstore.store.protocol import Store
from mutstore.store.records import SampleRecord

OPTION = "amplicons"  # in a sample's source, the digest of its scheme
_SECTION = "primer_schemes"


def write_scheme(store: Store, amplicons: Sequence[Amplicon]) -> str:
    text = json.dumps(amplicons)
    store.write_settings(_SECTION, {(digest := digest_of(text.encode())): text})
    return digest


def read_scheme(store: Store, digest: str) -> list[Amplicon]:
    text = store.read_settings(_SECTION).get(digest, "")
    if digest_of(text.encode()) != digest:
        raise DamagedStoreError(store.address, "it has lost a primer scheme, which `primers=` can stand in for")
    return [Amplicon(*row) for row in json.loads(text)]


def scheme_of(record: SampleRecord) -> str:
    return next((str(source.options[OPTION]) for source in record.sources if OPTION in source.options), "")
