"""Opens the two ends of a copy, creating the target if there is none."""

from contextlib import closing
from pathlib import Path

from mutstore.admin.copy.copy import Copy, claim
from mutstore.admin.create import new_embedded_store, refuse_replication
from mutstore.engine.progress import Progress
from mutstore.errors import StoreError, some_of
from mutstore.query.sources.index.index import epoch_folder
from mutstore.store.address import Address
from mutstore.store.connect import connect
from mutstore.store.protocol import Store
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import Snapshot


def copy_store(source: Address, target: Address, replication: int | None, progress: Progress) -> list[str]:
    with closing(connect(source)) as original:
        Snapshot(original, read_settings(original))  # so that a source that cannot be read leaves nothing behind
        with closing(_opened(original, target, replication, progress)) as store:
            outcome = Copy(original, store, progress).run()
            snapshot = Snapshot(store, read_settings(store))
            epoch_folder(snapshot)  # erases an index from before a purge, whichever run brought that
    if outcome.damaged:
        raise StoreError(
            f"{target} has version {snapshot.version} but not all of {some_of(outcome.damaged)}: damaged in {source}. "
            f"Run: mutstore verify --store {source}"
        )
    added = snapshot.version - outcome.version_before
    work = f"Versions added: {added:,}. Sample records written: {outcome.records:,}. Blobs written: {outcome.blobs:,}."
    return [work, f"{target} is a whole copy of {source} at version {snapshot.version}."]


def _opened(source: Store, target: Address, replication: int | None, progress: Progress) -> Store:
    if not isinstance(target, Path):
        from mutstore.store.cassandra.keyspace import create_keyspace

        return create_keyspace(target, replication, progress)
    refuse_replication(replication)
    if not target.exists():
        with new_embedded_store(target) as draft:
            claim(source, draft)
    elif not target.is_file():
        raise StoreError(f"{target} is not a file. Name the copy itself, such as {target / 'backup.db'}")
    return connect(target)
