"""Derives the rows of the sliced tables from sample records. Writing and deleting them both start here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, pairwise
from operator import not_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import Annotation
from mutstore.genome.calls import NO_CALLS, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.protein_notation import amino_acid_keys
from mutstore.store.pieces import UNREADABLE_PIECE, read_parts, read_piece
from mutstore.store.protocol import (
    AA_MUTATIONS,
    AA_UNREAD,
    MUTATIONS,
    SAMPLES_BY_DATE,
    UNREAD,
    ListedMutation,
    RowGroup,
    SlicedTable,
    Store,
    YearPartition,
)
from mutstore.store.records import SampleRecord, chunk_keys_of
from mutstore.store.settings import StoreSettings, read_annotation

_ROWS_AT_ONCE = 400_000
_ROWS_IN_ARRAY = 10  # an array of its own takes the room of that many rows
_MUTATIONS_AT_ONCE = 20_000


class DerivedRows(NamedTuple):
    table: SlicedTable
    groups: list[RowGroup]
    listed: Sequence[ListedMutation] = ()


def derive_rows(store: Store, settings: StoreSettings, records: Iterable[SampleRecord]) -> Iterator[DerivedRows]:
    """Grouped by partition across the samples, a bounded number at a time."""
    samples = _Samples(sorted(records, key=lambda record: record.id))
    if not samples.records:
        return
    yield samples.dated()
    yield from _pooled(_site_rows(store, settings, samples))


def _pooled(batches: Iterable[DerivedRows]) -> Iterator[DerivedRows]:
    """Each contig gives batches of its own, and a write of few rows costs as much as one of many."""
    pools: dict[SlicedTable, tuple[list[RowGroup], list[ListedMutation]]] = {}
    held = 0
    for batch in batches:
        groups, listed = pools.setdefault(batch.table, ([], []))
        groups += batch.groups
        listed += batch.listed
        held += sum(len(group.rows) + _ROWS_IN_ARRAY for group in batch.groups)
        if held > _ROWS_AT_ONCE:
            yield from (DerivedRows(table, *pool) for table, pool in pools.items())
            pools, held = {}, 0
    yield from (DerivedRows(table, *pool) for table, pool in pools.items())


def _site_rows(store: Store, settings: StoreSettings, samples: "_Samples") -> Iterator[DerivedRows]:
    reference = settings.reference
    regions = [(contig, region) for contig in reference.lengths for region in reference.regions(contig)]
    calls: defaultdict[str, list[tuple[int, Calls]]] = defaultdict(list)
    unread: defaultdict[str, list[tuple[int, Intervals]]] = defaultdict(list)
    held = 0

    def flushed() -> Iterator[DerivedRows]:
        while calls:
            yield from samples.carriers(settings, *calls.popitem())
        while unread:
            yield samples.unread(settings, *unread.popitem())

    for index, record in enumerate(samples.records):
        present = {(piece.contig, piece.region) for piece in record.pieces if piece.layer is Layer.CALLS}
        for contig, region in regions:
            if (contig, region) not in present:
                unread[contig].append((index, np.array([reference.bounds(contig, region)])))
                held += _ROWS_IN_ARRAY
        for part in read_parts(store, record):
            calls[part.contig].append((index, part.calls))
            unread[part.contig].append((index, part.unread))
            held += len(part.calls) + len(part.unread)
            if held > _ROWS_AT_ONCE:
                yield from flushed()
                held = 0
    yield from flushed()
    for digest in {record.annotation for record in samples.records}:
        annotation = read_annotation(store, settings, digest)
        for contig in annotation.contigs:
            yield from _protein_rows(store, samples, annotation, contig)


def delete_rows_of(store: Store, settings: StoreSettings, ticket: int, records: Iterable[SampleRecord]) -> None:
    for table, groups, _ in derive_rows(store, settings, records):
        store.delete_rows(ticket, table, groups)


def delete_remaining_rows(store: Store, settings: StoreSettings, ticket: int, records: Sequence[SampleRecord]) -> None:
    """For records that may be damaged or lack chunks. Rows are written after all chunks, and deleted before any."""
    doubtful = [not record.passes_checksum or bool(chunk_keys_of([record])) for record in records]
    delete_rows_of(store, settings, ticket, compress(records, map(not_, doubtful)))
    for record in compress(records, doubtful):
        with suppress(*UNREADABLE_PIECE):
            delete_rows_of(store, settings, ticket, [record])


def listing_rows(settings: StoreSettings, mutation: Mutation) -> list[ListedMutation]:
    key, position, stop = mutation.key(settings.reference), mutation.position, mutation.stop
    bins = settings.bins(position, stop if mutation.deleted else position)
    return [ListedMutation(mutation.contig, bin, position, key, stop, mutation.bases) for bin in bins]


def _protein_rows(store: Store, samples: "_Samples", annotation: Annotation, contig: str) -> Iterator[DerivedRows]:
    proteome = annotation.proteome(contig)
    parts: list[tuple[int, SamplePart]] = []
    held = 0
    for index, record in enumerate(samples.records):
        if record.annotation == annotation.digest:
            stored = next((piece for piece in record.pieces if piece[:2] == (Layer.PROTEINS, contig)), None)
            part = (
                unpack_part(read_piece(store, record, stored))
                if stored
                else SamplePart(contig, 0, NO_CALLS, proteome.whole)
            )
            parts.append((index, part))
            held += len(part.calls) + len(part.unread)
        if parts and (held > _ROWS_AT_ONCE or index == len(samples.records) - 1):
            yield from samples.residues(annotation, contig, parts)
            parts, held = [], 0


class _Samples:
    """Records in order of id, so that rows grouped by a stable sort come out in order of day."""

    def __init__(self, records: list[SampleRecord]) -> None:
        self.records = records
        self._days = np.array([record.id.day for record in records], np.int32)
        self._tags = np.array([record.id.tag for record in records], np.uint64)
        numbers: dict[YearPartition, int] = {}
        self._year_partition_numbers = np.array(
            [numbers.setdefault(YearPartition.of(r.date), len(numbers)) for r in records], np.int64
        )
        self._year_partitions = list(numbers)

    def dated(self) -> DerivedRows:
        owners = np.arange(len(self.records))
        rows = self._rows(SAMPLES_BY_DATE, owners)
        rows["min_fraction"] = [record.min_fraction for record in self.records]
        rows["assumed_read"] = [record.assumed_read for record in self.records]
        groups = []
        for number, year_partition in enumerate(self._year_partitions):
            members = owners[self._year_partition_numbers == number]
            groups.append(RowGroup((), year_partition, rows[members], [self.records[index].name for index in members]))
        return DerivedRows(SAMPLES_BY_DATE, groups)

    def carriers(self, settings: StoreSettings, contig: str, owned: list[tuple[int, Calls]]) -> Iterator[DerivedRows]:
        for calls, shelved in self._by_mutation(owned):
            keys, listed = [], []
            for mutation, _, _ in calls.on(contig):
                listed += listing_rows(settings, mutation)
                keys.append((contig, listed[-1].key))
            yield DerivedRows(
                MUTATIONS, [RowGroup(keys[n], year_partition, rows) for n, year_partition, rows in shelved], listed
            )

    def residues(
        self, annotation: Annotation, contig: str, parts: list[tuple[int, SamplePart]]
    ) -> Iterator[DerivedRows]:
        for calls, shelved in self._by_mutation([(index, part.calls) for index, part in parts]):
            keys = amino_acid_keys(annotation, contig, calls)
            yield DerivedRows(
                AA_MUTATIONS, [RowGroup(keys[n], year_partition, rows) for n, year_partition, rows in shelved]
            )
        proteome = annotation.proteome(contig)
        starts, stops = np.concatenate([part.unread for _, part in parts]).T
        owners = np.repeat([index for index, _ in parts], [len(part.unread) for _, part in parts])
        genes, rows = proteome.gene_numbers[starts], self._rows(AA_UNREAD, owners)
        rows["start"], rows["stop"] = starts - proteome.offsets[genes], stops - proteome.offsets[genes]
        grouped = self._grouped(rows, owners, genes)
        yield DerivedRows(
            AA_UNREAD,
            [RowGroup((proteome.genes[gene].name,), year_partition, own) for gene, year_partition, own in grouped],
        )

    def _by_mutation(
        self, owned: list[tuple[int, Calls]]
    ) -> Iterator[tuple[Calls, Iterator[tuple[int, YearPartition, NDArray[Any]]]]]:
        """A bounded number of mutations at a time: a call of each, and by its index there, its rows on each year_partition."""
        owners = np.repeat([index for index, _ in owned], [len(calls) for _, calls in owned])
        calls = Calls.joined([calls for _, calls in owned]).renumbered()
        rows = self._rows(MUTATIONS, owners)
        rows["fraction"], rows["depth"] = calls.table["fraction"], calls.table["depth"]
        codes = calls.codes()
        order = np.argsort(codes, kind="stable")
        is_first = np.diff(codes[order], prepend=~codes[order[:1]]) != 0
        numbers, firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
        for first, end in pairwise([*firsts[::_MUTATIONS_AT_ONCE].tolist(), len(order)]):
            some, distinct = order[first:end], order[first:end][is_first[first:end]]
            yield (
                calls.where(distinct),
                self._grouped(rows.take(some), owners[some], numbers[first:end] - numbers[first]),
            )

    def unread(self, settings: StoreSettings, contig: str, owned: list[tuple[int, Intervals]]) -> DerivedRows:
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
        return DerivedRows(
            UNREAD, [RowGroup((contig, bin), year_partition, members) for bin, year_partition, members in grouped]
        )

    def _rows(self, table: SlicedTable, owners: NDArray[np.int64]) -> NDArray[Any]:
        rows = np.empty(len(owners), table.row)
        rows["day"], rows["tag"] = self._days[owners], self._tags[owners]
        return rows

    def _grouped(
        self, rows: NDArray[Any], owners: NDArray[np.int64], keys: NDArray[Any]
    ) -> Iterator[tuple[int, YearPartition, NDArray[Any]]]:
        if not len(rows):
            return
        year_partitions = self._year_partition_numbers[owners]
        order = np.lexsort((year_partitions, keys))
        rows, year_partitions, keys = rows.take(order), year_partitions[order], keys[order]
        starts = np.flatnonzero(
            np.append(True, (keys[1:] != keys[:-1]) | (year_partitions[1:] != year_partitions[:-1]))
        )
        spans = pairwise([*starts.tolist(), len(rows)])
        for key, year_partition, (start, stop) in zip(
            keys[starts].tolist(), year_partitions[starts].tolist(), spans, strict=True
        ):
            yield key, self._year_partitions[year_partition], rows[start:stop]
