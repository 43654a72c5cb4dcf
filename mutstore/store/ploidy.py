"""A store's ploidy. Only a stated one is stored, and it may be stated at any time, so it is read when it is needed."""

from mutstore.errors import DamagedStoreError
from mutstore.genome.reference import MAX_PLOIDY, Ploidy, Reference
from mutstore.store.protocol import Store

_SECTION, _KEY = "organism", "ploidy"


def read_ploidy(store: Store, reference: Reference) -> Ploidy:
    stated = store.read_settings(_SECTION).get(_KEY)
    if stated is None:
        return Ploidy.assumed_for(reference)
    if stated not in map(str, range(1, MAX_PLOIDY + 1)):
        raise DamagedStoreError(store.address, f"its ploidy is '{stated}', which `mutstore.init(ploidy=)` sets right")
    return Ploidy(int(stated))


def write_ploidy(store: Store, copies: int) -> None:
    store.write_settings(_SECTION, {_KEY: str(copies)})
