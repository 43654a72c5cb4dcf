"""One version of a store, as a reader sees it whatever writers are doing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import StoreError, UsageError
from mutstore.genome.annotation import Annotation
from mutstore.store.annotations import read_annotation
from mutstore.store.protocol import SAMPLES_BY_DATE, Change, Slice, Store, Version
from mutstore.store.records import SampleRecord
from mutstore.store.settings import Settings

Answer = TypeVar("Answer")

_RECORDS_AT_ONCE = 1000
_READ_TRIES = 20


class Snapshot:
    """The newest version, or the one asked for. An `earlier` snapshot spares it most of the log."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        as_of: int | None = None,
        earlier: "Snapshot | None" = None,
        progress: Progress = SILENT,
    ) -> None:
        self.store, self.settings, self.reference, self.progress = store, settings, settings.reference, progress
        known = earlier.log if earlier else []
        self._head, since = store.read_log(max(len(known), 1))
        self.log: list[Version] = known[:-1] + since  # up to the newest, whatever this snapshot's own version
        self.last_purge: str = earlier.last_purge if earlier else ""  # the mark of the last version that purged
        if known and (since[:1] != known[-1:] or any(version.purged for version in since[1:])):
            # The store was restored from a backup, or a purge has rewritten its log.
            self._head, since = store.read_log()
            self.log, self.last_purge = since, ""
        self.last_purge = next((version.mark for version in reversed(since) if version.purged), self.last_purge)
        if as_of is not None and not 1 <= as_of <= len(self.log):
            held = f"versions 1 to {len(self.log)}" if self.log else "no version yet"
            raise UsageError(f"there is no version {as_of}: the store has {held}. List them with: mutstore versions")
        self.versions = self.log if as_of is None else self.log[:as_of]
        self.version = len(self.versions)
        self.is_newest = self.version == len(self.log)

    @cached_property
    def _tickets(self) -> set[int]:
        return {version.ticket for version in self.versions}

    @cached_property
    def annotation(self) -> Annotation:
        digest = self.versions[-1].annotation if self.versions else self.settings.first_annotation
        return read_annotation(self.store, self.settings, digest)

    def __getstate__(self) -> dict[str, Any]:
        # Workers keep their own annotation, and show no progress.
        return {name: value for name, value in vars(self).items() if name != "annotation"} | {"progress": SILENT}

    def changes(self, version: Version) -> Iterator[Change]:
        return self.store.read_changes(version.ticket)

    def roster(self) -> dict[str, Change]:
        """Each sample's latest change, by name."""
        return {change.name: change for version in self.versions for change in self.changes(version)}

    def find(self, names: Sequence[str]) -> dict[str, SampleRecord]:
        """The records of those of the names that this version holds."""
        found: dict[str, SampleRecord] = {}
        for record in self.store.read_records(names) if self.versions else ():
            if record.ticket in self._tickets and record.ticket >= found.get(record.name, record).ticket:
                found[record.name] = record
        return found

    def records(self, names: Sequence[str]) -> Iterator[SampleRecord]:
        """The records of names from the roster, in their order."""
        for some in in_groups(names):
            found = self.find(some)
            if lost := [name for name in some if name not in found]:
                raise StoreError(f"{self.store.address} has lost the record of {lost[0]}. Restore it from a backup")
            yield from (found[name] for name in some)

    def revisions(self, wanted: Sequence[tuple[str, int]]) -> Iterator[SampleRecord]:
        """The records with these names and tickets, in their order, whichever versions hold them."""
        for some in in_groups(wanted):
            found = {(r.name, r.ticket): r for r in self.store.read_records(list({name for name, _ in some}))}
            if lost := [name for name, ticket in some if (name, ticket) not in found]:
                raise StoreError(f"{self.store.address} has lost the record of {lost[0]}. Restore it from a backup")
            yield from map(found.__getitem__, some)

    def dated(self, slices: Sequence[Slice]) -> Iterator[NDArray[Any]]:
        """For each slice of samples_by_date, the samples of this version.

        Rows of the other sliced tables count only if their id is among these.
        """
        for rows, tickets in self.store.read_rows(SAMPLES_BY_DATE, slices):
            yield rows[np.isin(tickets, list(self._tickets)) & ~np.isin(rows["tag"], self._lingering)]

    @cached_property
    def _lingering(self) -> NDArray[np.uint64]:
        """The ids that this version replaced and whose rows may not be deleted yet."""
        changes: Iterable[Change] = ()
        if self.versions and self.versions[-1].replaced and self.versions[-1].ticket == self._head.pending_ticket:
            changes = self.store.read_changes(self._head.pending_ticket)
        return np.array([c.previous_id.tag for c in changes if c.previous_id and c.previous_id != c.id], np.uint64)

    def still_whole(self) -> bool:
        """False once a later version may have deleted sliced rows of this one. Records are never deleted."""
        _, since = self.store.read_log(max(self.version, 1))
        return not any(version.replaced for version in since if version.number > self.version)


def from_slices(snapshot: Snapshot, question: Callable[[Snapshot], Answer]) -> Answer:
    """Asks a question of the sliced tables, and again of the newest version if samples were replaced meanwhile."""
    for _ in range(_READ_TRIES):
        answer = question(snapshot)
        if snapshot.still_whole():
            return answer
        snapshot = Snapshot(snapshot.store, snapshot.settings, earlier=snapshot)
    address = snapshot.store.address
    raise StoreError(f"samples in {address} are being replaced faster than it can be read. Try again later")


def in_groups(items: Sequence[Answer]) -> Iterator[Sequence[Answer]]:
    return (items[start : start + _RECORDS_AT_ONCE] for start in range(0, len(items), _RECORDS_AT_ONCE))
