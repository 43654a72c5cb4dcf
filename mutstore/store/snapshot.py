"""One version of a store, as a reader sees it whatever writers are doing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import StoreError
from mutstore.genome.annotation import Annotation
from mutstore.store.annotations import read_annotation
from mutstore.store.protocol import SAMPLES_BY_DATE, Change, Slice, Store
from mutstore.store.records import SampleRecord
from mutstore.store.settings import Settings

Answer = TypeVar("Answer")

_RECORDS_AT_ONCE = 1000
_READ_TRIES = 20


class Snapshot:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings, self.reference = store, settings, settings.reference
        self._head, self.versions = store.read_log()
        self.version = len(self.versions)
        self._tickets = {version.ticket for version in self.versions}

    @cached_property
    def annotation(self) -> Annotation:
        digest = self.versions[-1].annotation if self.versions else self.settings.first_annotation
        return read_annotation(self.store, self.settings, digest)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "annotation"}  # workers keep their own

    def roster(self) -> dict[str, Change]:
        """Each sample's latest change, by name."""
        return {change.name: change for version in self.versions for change in self.store.read_changes(version.ticket)}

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
        return not any(version.replaced for version in self.store.read_log()[1][self.version :])


def from_slices(store: Store, settings: Settings, question: Callable[[Snapshot], Answer]) -> Answer:
    """Asks a question of the sliced tables, again if samples were replaced meanwhile."""
    for _ in range(_READ_TRIES):
        snapshot = Snapshot(store, settings)
        answer = question(snapshot)
        if snapshot.still_whole():
            return answer
    raise StoreError(f"samples in {store.address} are being replaced faster than it can be read. Try again later")


def in_groups(items: Sequence[Answer]) -> Iterator[Sequence[Answer]]:
    return (items[start : start + _RECORDS_AT_ONCE] for start in range(0, len(items), _RECORDS_AT_ONCE))
