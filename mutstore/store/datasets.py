"""Stores data sets: the tree and the rules of quality for one contig. Each addition or replacement is a version.

They are kept as documents, which mutstore/quality/ makes and reads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mutstore.errors import StoreError, some_of
from mutstore.store.documents import are_equal, read_document, write_document
from mutstore.store.editions import DATASET, Edition, NewEdition, commit_editions, editions_in_force
from mutstore.store.protocol import Store
from mutstore.store.snapshot import Snapshot
from mutstore.store.writing import StoreWrite


class NewDataset(NamedTuple):
    contig: str
    name: str
    file: str
    document: Any


def datasets_in_force(snapshot: Snapshot) -> dict[str, Edition]:
    """By contig, in the order of the reference."""
    editions = editions_in_force(snapshot, DATASET)
    return {contig: editions[contig] for contig in snapshot.reference.lengths if contig in editions} if editions else {}


def read_dataset_document(store: Store, edition: Edition) -> Any:
    if (document := read_document(store, DATASET, edition.digest)) is None:
        raise StoreError(
            f"{store.address} has lost the data set {edition.file}. Add it again with: `mutstore.init(dataset=)`"
        )
    return document


def write_datasets(write: StoreWrite, datasets: Sequence[NewDataset]) -> list[NewDataset]:
    """Commits one version with those that the store does not have, if there are any. Returns them."""
    base = write.handle.base
    earlier = datasets_in_force(base)
    changed, editions = [], []
    for dataset in datasets:
        digest = write_document(base.store, DATASET, dataset.document)  # which also mends it, if it is damaged
        old = earlier.get(dataset.contig)
        if not (old and are_equal(read_document(base.store, DATASET, old.digest), dataset.document)):
            changed.append(dataset)
            editions.append(NewEdition(dataset.contig, dataset.name, dataset.file, digest))
    if changed:
        verb = "replace" if all(dataset.contig in earlier for dataset in changed) else "add"
        what = some_of([f"{dataset.name} from {dataset.file}" for dataset in changed])
        commit_editions(write, DATASET, editions, f"{verb} {what}")
    return changed
