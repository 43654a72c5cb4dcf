"""One version of a store, as a reader sees it whatever writers are doing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import DamagedStoreError, StoreError, UsageError
from mutstore.genome.annotation import Annotation
from mutstore.store.protocol import SAMPLES_BY_DATE, UNDECODABLE, DateSlice, LogHead, SampleChange, Store, Version
from mutstore.store.records import SampleRecord
from mutstore.store.settings import StoreSettings, read_annotation

Answer = TypeVar("Answer")

_RECORDS_AT_ONCE = 1000
_VERSIONS_AT_ONCE = 8
_READ_TRIES = 20


class PurgedMeanwhileError(StoreError):
    pass


class Snapshot:
    """The newest version, or the one asked for. An `earlier` snapshot spares it most of the log."""

    refuses_switching = refuses_gaps = True

    def __init__(
        self,
        store: Store,
        settings: StoreSettings,
        as_of: int | None = None,
        earlier: "Snapshot | None" = None,
        progress: Progress = SILENT,
    ) -> None:
        self.store, self.settings, self.reference, self.progress = store, settings, settings.reference, progress
        known = earlier.log if earlier else []
        newest = len(known) or store.scanner.newest_version()  # before the log, which only grows
        self.head, since = store.read_log(max(len(known), 1))
        self.log: list[Version] = known[:-1] + since  # up to the newest, whatever this snapshot's own version
        self.last_purge: str = earlier.last_purge if earlier else ""  # the mark of the last version that purged
        if known and (since[:1] != known[-1:] or any(version.purged for version in since[1:])):
            # The store was restored from a backup, or a purge has rewritten its log.
            newest = store.scanner.newest_version()
            self.head, since = store.read_log()
            self.log, self.last_purge = since, ""
        if self.refuses_gaps and max(newest, self.log[-1].number if self.log else 0) > len(self.log):
            raise DamagedStoreError(store.address, "its log has lost a version")
        if self.refuses_switching:
            refuse_during_switchover(store, self.head)
        self.last_purge = next((version.mark for version in reversed(since) if version.purged), self.last_purge)
        self._pin(as_of)

    def _pin(self, as_of: int | None) -> None:
        if as_of is not None and not 1 <= as_of <= len(self.log):
            held = f"versions 1 to {len(self.log)}" if self.log else "no version yet"
            raise UsageError(f"there is no version {as_of}: the store has {held}. List them with: mutstore versions")
        self.versions = self.log if as_of is None else self.log[:as_of]
        self.version = len(self.versions)
        self.is_newest = self.version == len(self.log)
        for stale in ("_by_ticket", "annotation"):
            vars(self).pop(stale, None)

    @cached_property
    def _by_ticket(self) -> dict[int, Version]:
        return {version.ticket: version for version in self.versions}

    @cached_property
    def annotation(self) -> Annotation:
        digest = self.versions[-1].annotation if self.versions else self.settings.first_annotation
        return read_annotation(self.store, self.settings, digest)

    def __getstate__(self) -> dict[str, Any]:
        # Workers keep their own annotation, and show no progress.
        return {name: value for name, value in vars(self).items() if name != "annotation"} | {"progress": SILENT}

    def at(self, version: int) -> "Snapshot":
        """Another version of the same log."""
        other = copy(self)
        other.progress = self.progress
        other._pin(version)
        return other

    @property
    def purge_is_unfinished(self) -> bool:
        """Each write first finishes the last, so only the newest version can be."""
        return bool(self.log and self.log[-1].purged and self.log[-1].ticket == self.head.pending_ticket)

    @cached_property
    def being_purged(self) -> set[str]:
        """The samples that a committed purge has yet to erase. No version shows them.

        Their names are erased last, so this must be read before whatever it is to filter.
        """
        changes = self.store.read_changes(self.head.pending_ticket) if self.purge_is_unfinished else ()
        return {change.name for change in changes}

    def changes(self, *versions: Version) -> list[SampleChange]:
        hidden, versions = self.being_purged, tuple(version for version in versions if not version.purged)
        lists = [[c for c in self.store.read_changes(v.ticket) if c.name not in hidden] for v in versions]
        self.check_not_purged()
        for version, changes in zip(versions, lists, strict=True):
            if len(changes) < version.size:
                raise DamagedStoreError(self.store.address, f"version {version.number} has lost some of its samples")
        return list(chain.from_iterable(lists))

    def latest_changes(self, with_withdrawn: bool = False) -> dict[str, SampleChange]:
        """Each sample's latest change, by name."""
        latest: dict[str, SampleChange] = {}
        for start in range(0, self.version, _VERSIONS_AT_ONCE):
            latest |= {c.name: c for c in self.changes(*self.versions[start : start + _VERSIONS_AT_ONCE])}
        if with_withdrawn or not any(version.withdrawn for version in self.versions):
            return latest
        return {name: change for name, change in latest.items() if not change.withdrawn}

    def find(self, names: Sequence[str], with_withdrawn: bool = False) -> dict[str, SampleRecord]:
        """The records of those of the names that this version holds."""
        latest = {record.name: record for record in self.history(names)}
        return {name: record for name, record in latest.items() if with_withdrawn or not record.withdrawn}

    def history(self, names: Sequence[str], checked: bool = True) -> list[SampleRecord]:
        """Every revision and withdrawal of these samples up to this version, oldest first.

        A purge reads them unchecked, since it is how a damaged sample is got rid of.
        """
        records = self._unpurged(names) if self.versions else ()
        held = sorted((r for r in records if r.ticket in self._by_ticket), key=attrgetter("ticket"))
        return list(map(self._checked, held)) if checked else held

    def version_of(self, record: SampleRecord) -> Version:
        return self._by_ticket[record.ticket]

    def records(self, names: Sequence[str]) -> Iterator[SampleRecord]:
        """The records of names from the roster, in their order."""
        for some in in_record_batches(names):
            found = self.find(some)
            self._check_none_lost([name for name in some if name not in found])
            yield from (found[name] for name in some)

    def revisions(self, wanted: Sequence[tuple[str, int]], checked: bool = True) -> Iterator[SampleRecord]:
        """The records with these names and tickets, in their order, whichever versions hold them."""
        for some in in_record_batches(wanted):
            found = {(r.name, r.ticket): r for r in self._unpurged(list({name for name, _ in some}))}
            self._check_none_lost([name for name, ticket in some if (name, ticket) not in found])
            yield from (self._checked(found[key]) if checked else found[key] for key in some)

    def _unpurged(self, names: Sequence[str]) -> list[SampleRecord]:
        try:
            return list(self.store.read_records([name for name in names if name not in self.being_purged]))
        except UNDECODABLE as error:
            raise DamagedStoreError(self.store.address, "a sample's record cannot be read") from error

    def _checked(self, record: SampleRecord) -> SampleRecord:
        if not record.passes_checksum:
            self.check_not_purged()
            raise DamagedStoreError(self.store.address, f"the record of {record.name} fails its checksum")
        return record

    def _check_none_lost(self, lost: list[str]) -> None:
        if lost:
            self.check_not_purged()
            raise DamagedStoreError(self.store.address, f"it has lost the record of {lost[0]}")

    def samples_by_date(self, slices: Sequence[DateSlice]) -> Iterator[NDArray[Any]]:
        """For each slice of samples_by_date, the samples of this version.

        Rows of the other sliced tables count only if their id is among these.
        """
        lingering = self._lingering  # first, as for `being_purged`
        for rows, tickets in self.store.read_rows(SAMPLES_BY_DATE, slices):
            yield rows[np.isin(tickets, list(self._by_ticket)) & ~np.isin(rows["tag"], lingering)]

    def check_total(self, dated: int) -> None:
        """Given how many samples `dated` found under all dates."""
        held = sum(version.added - version.withdrawn for version in self.versions)
        if dated != held and self.slices_are_current():
            raise DamagedStoreError(self.store.address, f"it lists {dated:,} samples by date, and its log has {held:,}")

    @cached_property
    def _lingering(self) -> NDArray[np.uint64]:
        """The ids that the newest version took out and whose rows may not be deleted yet."""
        changes: Iterable[SampleChange] = ()
        if self.log and self.log[-1].retires_rows and self.log[-1].ticket == self.head.pending_ticket:
            changes = self.store.read_changes(self.head.pending_ticket)
        return np.array([change.retired_id.tag for change in changes if change.retired_id], np.uint64)

    def slices_are_current(self) -> bool:
        """False once a later version may have deleted sliced rows of this one."""
        return not any(version.retires_rows for version in self._after(self.version))

    def check_not_purged(self) -> None:
        """Only a purge deletes records and changes. What was read before this returns is whole."""
        if any(version.purged for version in self._after(len(self.log))):
            raise PurgedMeanwhileError(f"samples were purged from {self.store.address} while it was read. Ask again")

    def _after(self, number: int) -> list[Version]:
        return [version for version in self.store.read_log(max(number, 1))[1] if version.number > number]


def refuse_during_switchover(store: Store, head: LogHead) -> None:
    if head.in_switchover:
        raise StoreError(
            f"a copy into {store.address} is not finished. "
            "If it has stopped, run it again, or finish it with: `db.verify(repair=True)`"
        )


def ask_sliced_tables(snapshot: Snapshot, question: Callable[[Snapshot], Answer]) -> Answer:
    """Asks a question of the sliced tables, and again of the newest version if samples left them meanwhile."""
    for _ in range(_READ_TRIES):
        answer = question(snapshot)
        if snapshot.slices_are_current():
            return answer
        snapshot = Snapshot(snapshot.store, snapshot.settings, earlier=snapshot)
    address = snapshot.store.address
    raise StoreError(f"samples in {address} are being replaced faster than it can be read. Try again later")


def in_record_batches(items: Sequence[Answer]) -> Iterator[Sequence[Answer]]:
    return (items[start : start + _RECORDS_AT_ONCE] for start in range(0, len(items), _RECORDS_AT_ONCE))
