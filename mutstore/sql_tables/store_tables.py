"""One version of a store as the SQL tables samples, mutations, depth and unread."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mutstore.formats.table import Row, Table, arrow_batches
from mutstore.genome import intervals
from mutstore.genome.calls import NO_DEPTH
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.notation import Region
from mutstore.genome.reference import region_of
from mutstore.query.analyses.depth import BLOCK_COLUMNS, depth_blocks
from mutstore.query.analyses.samples import ALLELE_COLUMNS, changes_in, sample_columns, sample_row, samples
from mutstore.query.selection import Selection
from mutstore.query.sources.assessment import assess, assessor_of, typed_rows
from mutstore.query.variants import variant_name
from mutstore.sql_tables.scan import FEW_CONTIGS, Batches, ScanRequest, TableSource
from mutstore.store.address import Address
from mutstore.store.pieces import read_parts
from mutstore.store.snapshot import Snapshot, in_record_batches

STORE_TABLES = ("samples", "mutations", "depth", "unread")

_MUTATION_COLUMNS = {
    "sample": str,
    "date": str,
    "contig": str,
    "position": int,
    "end": int,
    "kind": str,
} | ALLELE_COLUMNS
_UNREAD_COLUMNS = {"sample": str, "contig": str, "start": int, "end": int}
STREAM_COLUMNS = {"mutations": _MUTATION_COLUMNS, "depth": BLOCK_COLUMNS, "unread": _UNREAD_COLUMNS}


def store_is_named(store: object, project: str | None, as_of: int | None) -> bool:
    """Whether the user asked for a store, so that a missing one is an error. SQL over reads alone needs none."""
    return bool(store or project or as_of is not None or os.environ.get("MUTSTORE_STORE"))


def store_may_exist(address: Address) -> bool:
    """It does not connect, so a cluster is assumed to be there."""
    return not isinstance(address, Path) or address.exists()


class StoreTables:
    """The tables for all samples, or only for `names`, which must exist in this version."""

    def __init__(self, snapshot: Snapshot, names: Sequence[str] | None = None) -> None:
        self._snapshot = snapshot
        self._reference = snapshot.reference
        self._sample_names = names
        self._contigs = list(self._reference.lengths)

    def samples(self) -> Table:
        """Not a stream: its columns are known only once every sample's metadata has been read."""
        return samples(self._snapshot, Selection())

    def samples_with(self, fields: Sequence[str], assessed: Mapping[str, type]) -> TableSource:
        """`samples` as a stream, for a caller that knows its columns and may be on a machine with no index."""
        snapshot = self._snapshot

        def rows(request: ScanRequest) -> Iterator[Row]:
            for names in in_record_batches(self._samples_for(request)):
                records = list(snapshot.records(names))
                ends: list[Row] = [(None,) * len(assessed)] * len(records)
                if not assessed.keys().isdisjoint(request.columns):
                    ends = list(typed_rows(assessor_of(snapshot).fields, assess(snapshot, records)))
                yield from ((*sample_row(record, fields), *end) for record, end in zip(records, ends, strict=True))

        return _source_of_rows(sample_columns(fields, assessed), rows)

    def source(self, name: str) -> TableSource:
        return {
            "mutations": _source_of_rows(_MUTATION_COLUMNS, self._mutations),
            "unread": _source_of_rows(_UNREAD_COLUMNS, self._unread),
            "depth": TableSource(BLOCK_COLUMNS, self._depth),
        }[name]

    def _samples_for(self, request: ScanRequest) -> list[str]:
        return request.among(
            "sample", sorted(self._snapshot.counted()) if self._sample_names is None else self._sample_names
        )

    def _mutations(self, request: ScanRequest) -> Iterator[Row]:
        regions = request.regions(self._contigs, "contig", "position", "position")
        region_numbers = {name: range(region_of(start), region_of(stop) + 1) for name, start, stop in regions or ()}
        is_needed = None if regions is None else lambda contig, number: number in region_numbers.get(contig, ())
        for record in self._snapshot.records(self._samples_for(request)):
            sample = record.name, str(record.date) or None
            for part in read_parts(self._snapshot.store, record, is_needed):
                for mutation, fraction, depth in changes_in(self._reference, part):
                    yield *sample, *self._mutation_columns(mutation), fraction, None if depth == NO_DEPTH else depth

    def _mutation_columns(self, mutation: Mutation) -> Row:
        end = mutation.stop if mutation.kind is MutationKind.DEL else mutation.position
        names = variant_name(self._snapshot, mutation), mutation.key(self._reference)
        return mutation.contig, mutation.position, end, mutation.kind.name, *names

    def _unread(self, request: ScanRequest) -> Iterator[Row]:
        contigs = request.among("contig", self._contigs)
        chosen = set(contigs)
        for record in self._snapshot.records(self._samples_for(request)):
            # A region without a part is unread too, so collect what was read, and take the complement.
            read = {contig: [intervals.NONE] for contig in contigs}
            for part in read_parts(self._snapshot.store, record, lambda contig, _: contig in chosen):
                bounds = self._reference.bounds(part.contig, part.region)
                read[part.contig].append(intervals.complement(part.unread, *bounds))
            for contig, stretches in read.items():
                unread = intervals.complement(intervals.joined(stretches), 1, self._reference.lengths[contig])
                yield from ((record.name, contig, start, end) for start, end in unread.tolist())

    def _depth(self, request: ScanRequest) -> Batches:
        names = self._samples_for(request)
        regions = request.regions(self._contigs, "contig", "start", "end")
        if regions is None or len(regions) > FEW_CONTIGS:
            yield from arrow_batches(depth_blocks(self._snapshot, names))
            return
        for contig, *span in regions:
            region = Region(contig, *np.minimum(span, self._reference.lengths[contig]).tolist())
            yield from arrow_batches(depth_blocks(self._snapshot, names, region))


def _source_of_rows(columns: dict[str, type], rows: Callable[[ScanRequest], Iterator[Row]]) -> TableSource:
    def batches(request: ScanRequest) -> Batches:
        yield from arrow_batches(Table(columns, partial(rows, request)))

    return TableSource(columns, batches)
