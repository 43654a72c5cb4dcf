"""Derives the rows of the sliced tables from sample records. Writing and deleting them both start here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.pieces import Layer
from mutstore.store.contents import read_parts
from mutstore.store.protocol import MUTATIONS, SAMPLES_BY_DATE, UNREAD, Listed, RowGroup, Shelf, SlicedTable, Store
from mutstore.store.records import SampleRecord
from mutstore.store.settings import Settings

_ROWS_AT_ONCE = 400_000
_SMALL_GROUPS_AT_ONCE = 50_000


class Rows(NamedTuple):
    table: SlicedTable
    groups: list[RowGroup]
    listed: Sequence[Listed] = ()


def rows_of(store: Store, settings: Settings, records: Iterable[SampleRecord]) -> Iterator[Rows]:
    """Grouped by partition across the samples, a bounded number at a time."""
    samples = _Samples(sorted(records, key=lambda record: record.id))
    if not samples.records:
        return
    yield samples.dated()
    reference = settings.reference
    regions = [(contig, region) for contig in reference.lengths for region in reference.regions(contig)]
    calls: defaultdict[str, list[tuple[int, Calls]]] = defaultdict(list)
    unread: defaultdict[str, list[tuple[int, Intervals]]] = defaultdict(list)
    held = 0

    def flushed() -> Iterator[Rows]:
        while calls:
            yield from samples.carriers(settings, *calls.popitem())
        while unread:
            yield samples.unread(settings, *unread.popitem())

    for index, record in enumerate(samples.records):
        present = {(piece.contig, piece.region) for piece in record.pieces if piece.layer is Layer.CALLS}
        for contig, region in regions:
            if (contig, region) not in present:
                unread[contig].append((index, np.array([reference.bounds(contig, region)])))
                held += 10  # an array of its own takes the room of that many rows
        for part in read_parts(store, record):
            calls[part.contig].append((index, part.calls))
            unread[part.contig].append((index, part.unread))
            held += len(part.calls) + len(part.unread)
            if held > _ROWS_AT_ONCE:
                yield from flushed()
                held = 0
    yield from flushed()


class _Samples:
    """Records in order of id, so that rows grouped by a stable sort come out in order of day."""

    def __init__(self, records: list[SampleRecord]) -> None:
        self.records = records
        self._days = np.array([record.id.day for record in records], np.int32)
        self._tags = np.array([record.id.tag for record in records], np.uint64)
        numbers: dict[Shelf, int] = {}
        self._shelf_numbers = np.array([numbers.setdefault(Shelf.of(r.date), len(numbers)) for r in records], np.int64)
        self._shelves = list(numbers)

    def dated(self) -> Rows:
        owners = np.arange(len(self.records))
        rows = self._rows(SAMPLES_BY_DATE, owners)
        rows["min_fraction"] = [record.min_fraction for record in self.records]
        rows["assumed_read"] = [record.assumed_read for record in self.records]
        groups = []
        for number, shelf in enumerate(self._shelves):
            members = owners[self._shelf_numbers == number]
            groups.append(RowGroup((), shelf, rows[members], [self.records[index].name for index in members]))
        return Rows(SAMPLES_BY_DATE, groups)

    def carriers(self, settings: Settings, contig: str, owned: list[tuple[int, Calls]]) -> Iterator[Rows]:
        owners = np.repeat([index for index, _ in owned], [len(calls) for _, calls in owned])
        calls = Calls.joined([calls for _, calls in owned]).renumbered()
        rows = self._rows(MUTATIONS, owners)
        rows["fraction"], rows["depth"] = calls.table["fraction"], calls.table["depth"]
        groups: list[RowGroup] = []
        listed: list[Listed] = []
        current, key = -1, ("", "")
        for code, shelf, members in self._grouped(rows, owners, calls.codes()):
            if code != current:
                if len(groups) > _SMALL_GROUPS_AT_ONCE:
                    yield Rows(MUTATIONS, groups, listed)
                    groups, listed = [], []
                mutation = calls.decoded(contig, code)
                current, key = code, (contig, mutation.key(settings.reference))
                position, stop = mutation.position, mutation.stop
                for bin in settings.bins(position, stop if mutation.deleted else position):
                    listed.append(Listed(contig, bin, position, key[1], stop, mutation.bases))
            groups.append(RowGroup(key, shelf, members))
        yield Rows(MUTATIONS, groups, listed)

    def unread(self, settings: Settings, contig: str, owned: list[tuple[int, Intervals]]) -> Rows:
        size = settings.bin_size
        starts, stops = np.concatenate([stretches for _, stretches in owned]).T
        owners = np.repeat([index for index, _ in owned], [len(stretches) for _, stretches in owned])
        first_bins = (starts - 1) // size
        counts = (stops - 1) // size - first_bins + 1
        stretch = np.repeat(np.arange(len(starts)), counts)
        bins = first_bins[stretch] + np.arange(len(stretch)) - (np.cumsum(counts) - counts)[stretch]
        rows = self._rows(UNREAD, owners[stretch])
        rows["start"] = np.maximum(starts[stretch], bins * size + 1)
        rows["stop"] = np.minimum(stops[stretch], (bins + 1) * size)
        grouped = self._grouped(rows, owners[stretch], bins)
        return Rows(UNREAD, [RowGroup((contig, bin), shelf, members) for bin, shelf, members in grouped])

    def _rows(self, table: SlicedTable, owners: NDArray[np.int64]) -> NDArray[Any]:
        rows = np.empty(len(owners), table.row)
        rows["day"], rows["tag"] = self._days[owners], self._tags[owners]
        return rows

    def _grouped(
        self, rows: NDArray[Any], owners: NDArray[np.int64], keys: NDArray[Any]
    ) -> Iterator[tuple[int, Shelf, NDArray[Any]]]:
        if not len(rows):
            return
        shelves = self._shelf_numbers[owners]
        order = np.lexsort((shelves, keys))
        rows, shelves, keys = rows.take(order), shelves[order], keys[order]
        starts = np.flatnonzero(np.append(True, (keys[1:] != keys[:-1]) | (shelves[1:] != shelves[:-1])))
        spans = pairwise([*starts.tolist(), len(rows)])
        for key, shelf, (start, stop) in zip(keys[starts].tolist(), shelves[starts].tolist(), spans, strict=True):
            yield key, self._shelves[shelf], rows[start:stop]
