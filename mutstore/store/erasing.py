"""The second half of a purge: deletes what its version has hidden. It can be stopped anywhere and run again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from mutstore.genome.mutation import Mutation
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import DamagedPieceError
from mutstore.store.derived_rows import delete_remaining_rows, listing_rows
from mutstore.store.pieces import UNREADABLE_PIECE, read_parts
from mutstore.store.protocol import SAMPLES_BY_DATE, RowGroup, Store, YearPartition
from mutstore.store.records import SampleRecord
from mutstore.store.registers import PURGING, put_entries
from mutstore.store.snapshot import Snapshot, in_record_batches

_Place = tuple[str, int]  # a contig and a region


def erase_purged_samples(snapshot: Snapshot, ticket: int) -> None:
    """Whatever else a store keeps of a sample must be deleted here, before the records that lead to it."""
    store, settings, names = snapshot.store, snapshot.settings, list(snapshot.being_purged)
    delete_private_listing(snapshot, ticket, names)
    with snapshot.progress.task("Erasing") as advance:
        groups = list(in_record_batches(names))
        for done, some in enumerate(groups, 1):
            records = list(store.read_records(some))
            delete_remaining_rows(store, settings, ticket, one_record_per_id(records))
            _delete_dates_of_damaged(store, ticket, records)
            store.erase(ticket, records)
            store.discard(ticket, snapshot.log[-1].ticket, some, [])
            advance(done / len(groups))
        put_entries(store, PURGING, dict.fromkeys(store.read_entries(PURGING)))
        store.scrub()


def _delete_dates_of_damaged(store: Store, ticket: int, records: Sequence[SampleRecord]) -> None:
    """A damaged record may not give the id of its rows. Once that id has no date, no answer counts the others."""
    damaged = {(record.name, record.ticket) for record in records if not record.passes_checksum}
    for written in {written for _, written in damaged}:
        for change in [change for change in store.read_changes(written) if (change.name, written) in damaged]:
            row = np.array([(*change.id, 0, False)], SAMPLES_BY_DATE.row)
            store.delete_rows(ticket, SAMPLES_BY_DATE, [RowGroup((), YearPartition.of(change.date), row)])


def one_record_per_id(records: Iterable[SampleRecord]) -> list[SampleRecord]:
    """One for each id that has had rows."""
    return list({record.id: record for record in records if not record.withdrawn}.values())


def delete_private_listing(snapshot: Snapshot, ticket: int, names: Sequence[str]) -> None:
    for mutations in in_record_batches(_held_by_no_other(snapshot, names)):
        snapshot.store.delete_listing(
            ticket, [row for own in mutations for row in listing_rows(snapshot.settings, own)]
        )


def _held_by_no_other(snapshot: Snapshot, names: Sequence[str]) -> list[Mutation]:
    """A rare mutation can identify a person. The listing serves every version, so every revision is looked at."""
    store = snapshot.store
    private: defaultdict[_Place, dict[int, set[Mutation]]] = defaultdict(dict)
    for some in in_record_batches(names):
        for record in one_record_per_id(store.read_records(some)):
            with suppress(*UNREADABLE_PIECE):  # it is damaged, or an earlier try got past the listing
                for part in read_parts(store, record):
                    for mutation, _, _ in part.calls.on(part.contig):
                        private[part.contig, part.region].setdefault(mutation.position, set()).add(mutation)
    for record in _others(snapshot) if private else ():
        with suppress(DamagedPieceError):  # one damaged sample must not keep another from being purged
            for part in read_parts(store, record, lambda *place: place in private):
                if not _strike_off(private[part.contig, part.region], part):
                    del private[part.contig, part.region]
        if not private:
            break
    return [mutation for by_position in private.values() for own in by_position.values() for mutation in own]


def _strike_off(by_position: dict[int, set[Mutation]], part: SamplePart) -> int:
    """Returns how many positions are left."""
    positions = part.calls.table["position"]
    if shared := by_position.keys() & positions.tolist():
        for mutation, _, _ in part.calls.where(np.isin(positions, list(shared))).on(part.contig):
            by_position[mutation.position].discard(mutation)
        for position in shared:
            if not by_position[position]:
                del by_position[position]
    return len(by_position)


def _others(snapshot: Snapshot) -> Iterator[SampleRecord]:
    wanted = [
        (change.name, version.ticket)
        for version in snapshot.log
        for change in snapshot.changes(version)
        if change.id != change.previous_id
    ]
    with snapshot.progress.task("Looking for mutations that no other sample has") as advance:
        groups = list(in_record_batches(wanted))
        for done, some in enumerate(groups, 1):
            yield from snapshot.revisions(some, checked=False)
            advance(done / len(groups))
