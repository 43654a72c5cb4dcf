"""The end of a copy that took samples out of its target: deletes their rows while the target refuses to answer.

It needs only the target, so a backup can be finished when its source is gone. It can be stopped anywhere and run again.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from mutstore.admin.copy.samples import revisions_by_name
from mutstore.engine.progress import Progress
from mutstore.errors import StoreError
from mutstore.store.derived_rows import delete_remaining_rows
from mutstore.store.erasing import delete_private_listing, one_record_per_id
from mutstore.store.lease import Lease
from mutstore.store.protocol import UNDECODABLE, SampleChange, Store, Version
from mutstore.store.records import SampleRecord, chunk_keys_of
from mutstore.store.settings import StoreSettings
from mutstore.store.snapshot import Snapshot, in_record_batches
from mutstore.store.upgrade import upgrade_format
from mutstore.store.writing import settle_pending_write


@contextmanager
def settled_lease(
    store: Store, settings: StoreSettings, progress: Progress, despite_damage: bool = False
) -> Iterator[Lease]:
    """The lease, once what the last writer left is finished. It takes no ticket unless there is something."""
    if despite_damage:
        store.upgrade()
    else:
        upgrade_format(store, settings, progress)
    lease = Lease(store, progress)
    try:
        if lease.head.in_switchover:
            finish_switchover(store, settings, lease, progress)
        elif not (despite_damage and _has_lost_versions(store)):
            try:
                settle_pending_write(store, settings, lease, progress)
            except (StoreError, *UNDECODABLE) as error:
                if not despite_damage:
                    raise
                progress.say(f"An earlier write could not be cleared up: {error}")
        yield lease
    finally:
        lease.release()


def _has_lost_versions(store: Store) -> bool:
    """The pending ticket may then be a committed one."""
    return store.scanner.newest_version() > len(store.read_log()[1])


class _SwitchoverSnapshot(Snapshot):
    """The purged revisions are listed under the pending ticket. Their names may have been loaded again since."""

    refuses_switching = False

    def __init__(self, store: Store, settings: StoreSettings, progress: Progress) -> None:
        super().__init__(store, settings, progress=progress)
        self.purged_up_to = {c.name: c.previous_ticket or 0 for c in store.read_changes(self.head.pending_ticket)}

    def is_purged(self, name: str, ticket: int) -> bool:
        return ticket <= self.purged_up_to.get(name, 0)

    def changes(self, *versions: Version) -> list[SampleChange]:
        return [c for v in versions for c in Snapshot.changes(self, v) if not self.is_purged(c.name, v.ticket)]


def finish_switchover(store: Store, settings: StoreSettings, lease: Lease, progress: Progress) -> None:
    snapshot, ticket = _SwitchoverSnapshot(store, settings, progress), lease.next_ticket()
    added = snapshot.log[-lease.head.pending_ticket - 1 :]
    with progress.task("Clearing replaced rows") as advance:
        for done, version in enumerate(added, 1):
            retiring = [c for c in snapshot.changes(version) if c.retired_id] if version.retires_rows else []
            for some in in_record_batches(sorted(retiring, key=lambda change: change.retired_id or change.id)):
                replaced = {(change.name, change.previous_ticket) for change in some}
                records = list(store.read_records([change.name for change in some]))
                _delete_rows(snapshot, ticket, records, [r for r in records if (r.name, r.ticket) in replaced])
            advance(done / len(added))
    if snapshot.purged_up_to:
        _erase(snapshot, ticket)
    if snapshot.purged_up_to or any(version.purged for version in added):
        store.scrub()
    lease.change(pending_ticket=0)


def _erase(snapshot: _SwitchoverSnapshot, ticket: int) -> None:
    """Unlike a purge's own erasing, it must spare later revisions of the same names."""
    store, names = snapshot.store, list(snapshot.purged_up_to)
    delete_private_listing(snapshot, ticket, names)
    for some in in_record_batches(names):
        records = list(store.read_records(some))
        purged = [record for record in records if snapshot.is_purged(record.name, record.ticket)]
        _delete_rows(snapshot, ticket, records, purged)
        store.discard(ticket, 0, [], chunk_keys_of(purged))
    for version in snapshot.log:
        changes = store.read_changes(version.ticket)
        for some in in_record_batches([c.name for c in changes if snapshot.is_purged(c.name, version.ticket)]):
            store.discard(ticket, version.ticket, some, [])
    for some in in_record_batches(names):
        store.discard(ticket, snapshot.head.pending_ticket, some, [])


def _delete_rows(
    snapshot: _SwitchoverSnapshot, ticket: int, records: list[SampleRecord], going: list[SampleRecord]
) -> None:
    """Spares an id that its sample has come back to. `records` are all revisions of the samples."""
    kept = (record for record in records if not snapshot.is_purged(record.name, record.ticket))
    latest = (own[-1] for own in revisions_by_name(kept, {version.ticket for version in snapshot.log}).values())
    shown = {record.id for record in latest if not record.withdrawn}
    delete_remaining_rows(
        snapshot.store, snapshot.settings, ticket, one_record_per_id(r for r in going if r.id not in shown)
    )
