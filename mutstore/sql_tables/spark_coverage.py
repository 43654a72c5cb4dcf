"""coverage() for Spark, as a table function that runs in many tasks.

A Python table function runs in one task, and holds all its rows at once. So ours only cuts a call into *shares*, which
together give each row exactly once. A function in SQL spreads the shares over the cluster. There each is counted into
compressed batches, which are then unpacked one at a time.
"""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import SparkSession
from pyspark.sql.functions import arrow_udf, udtf  # type: ignore[attr-defined]  # its types omit arrow_udf

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.table import arrow_schema
from mutstore.genome.intervals import Intervals
from mutstore.genome.notation import Region
from mutstore.reads.depth.coverage_query import CoverageQuery
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.runs import END
from mutstore.sql_tables.coverage_table import (
    COVERAGE_COLUMNS,
    COVERAGE_SETTINGS,
    block_edge,
    contigs_of,
    coverage_for_call,
    coverage_rows,
    has_reads,
    is_indexed,
    read_positions_query,
    widened,
    within,
)
from mutstore.sql_tables.reads_table import ReadsTable, region_named
from mutstore.sql_tables.scan import Batches, touching

_MAX_ROWS_IN_SHARE = 1 << 24  # of bases or windows in one share


MOST_PACKED = 1 << 29  # bytes from one share
_MOST_TASKS = 2000
_ROWS_IN_BATCH = 1 << 16

_ROW = "contigName STRING, start BIGINT, `end` BIGINT, coverage DOUBLE"
_SCHEMA = arrow_schema(dict(zip(COVERAGE_COLUMNS, [str, int, int, float], strict=True)))
_FUNCTION = """CREATE OR REPLACE TEMPORARY FUNCTION {name}(
    `table` STRING, sample STRING, type STRING DEFAULT 'blocks', `window` STRING DEFAULT NULL,
    region STRING DEFAULT NULL
) RETURNS TABLE({row}) RETURN
SELECT inline(mutstore_unpacked(packed)) FROM (
    SELECT explode(mutstore_counted(share)) AS packed FROM (
        SELECT /*+ REPARTITION({tasks}) */ share
        FROM mutstore_shares(`table`, region, sample, type, `window`, {settings})
    )
)"""


@dataclass(frozen=True)
class CoverageShare:
    """One task's rows: those that start in `stretch`, or else those of `contigs`, or else all."""

    whole: CoverageQuery
    stretch: Region | None = None
    contigs: Sequence[tuple[int, str]] = ()  # number and name
    requested: Region | None = None  # the call's `region`; rows that do not touch it are dropped

    def batches(self) -> Batches:
        if self.stretch:
            batches = _rows_starting_in(self.whole, self.stretch)
        elif self.contigs:
            batches = _rows_of_contigs(self.whole, self.contigs)
        else:
            batches = coverage_rows(self.whole)
        for batch in batches:
            if self.requested:
                yield from _where(batch, touching(self.requested, "contigName", "start", "end"))
            else:
                yield batch


def coverage_shares(whole: CoverageQuery, region: str | None, size: int) -> list[CoverageShare]:
    """About one share for each `size` bytes, if the reads are evenly spread. A file without an index is one share."""
    if region is None and not is_indexed(whole):
        return [CoverageShare(whole)]
    contigs = contigs_of(whole)
    requested = None if region is None else region_named(contigs, region)
    if not is_indexed(whole):
        return [CoverageShare(whole, requested=requested)]

    genome_length = sum(length for _, length in contigs)
    count = -(-Path(whole.tracks[0]).stat().st_size // size)
    span = genome_length // count + 1  # positions in one share
    if whole.type != "blocks":
        span = min(span, _MAX_ROWS_IN_SHARE * (whole.window or 1))
    if requested:
        from_first_row = requested._replace(start=widened(whole, requested).start)
        stretches = _cut_region(from_first_row, dict(contigs)[requested.contig], span)
        return [CoverageShare(whole, stretch, requested=requested) for stretch in stretches]
    if span > genome_length:
        return [CoverageShare(whole)]
    shares = []
    for name, length in contigs:
        if length > span:
            shares += [CoverageShare(whole, stretch) for stretch in _cut_region(Region(name, 1, END), length, span)]
    return shares + [CoverageShare(whole, contigs=bundle) for bundle in _bundle_short_contigs(contigs, span)]


def register_coverage(session: SparkSession, tables: Mapping[str, ReadsTable], share_size: int, cores: int) -> None:
    """Defines coverage() and its alias bdg_coverage() in the session, with the variables that hold their settings."""

    class Shares:
        def eval(self, table: str | None, region: str | None, *arguments: str | None) -> Iterator[tuple[bytes]]:
            if (name := (table or "").lower()) not in tables:
                hint = f"There are: {some_of(list(tables))}" if tables else "Register one with reads={NAME: FILES}"
                raise UsageError(f"no table of reads is named '{table}'. {hint}")
            for share in coverage_shares(coverage_for_call(tables[name], *arguments), region, share_size):
                yield (pickle.dumps(share),)

    if not session.catalog.functionExists("mutstore_counted"):  # a later call keeps what the user has set
        for setting in COVERAGE_SETTINGS:
            session.sql(f"DECLARE OR REPLACE VARIABLE {setting} STRING")
    shares = udtf(Shares, returnType="share BINARY", useArrow=False)
    session.udtf.register("mutstore_shares", shares.asDeterministic())  # type: ignore[union-attr]
    session.udf.register("mutstore_counted", arrow_udf(_count_shares, "ARRAY<BINARY>"))
    session.udf.register("mutstore_unpacked", arrow_udf(_unpack_batches, f"ARRAY<STRUCT<{_ROW}>>"))
    largest = max((path.stat().st_size for table in tables.values() for path in table.files.values()), default=0)
    tasks = min(max(-(-largest // share_size), cores), _MOST_TASKS)
    for name in ("coverage", "bdg_coverage"):
        session.sql(_FUNCTION.format(name=name, row=_ROW, tasks=tasks, settings=", ".join(COVERAGE_SETTINGS)))


def _cut_region(region: Region, length: int, span: int) -> list[Region]:
    """Stretches of `span` positions. The last also takes any reads that hang over the contig's end."""
    starts = [region.start, *range(region.start + span, min(region.stop, length) + 1, span), region.stop + 1]
    return [Region(region.contig, start, following - 1) for start, following in pairwise(starts)]


def _bundle_short_contigs(contigs: Contigs, span: int) -> Iterator[list[tuple[int, str]]]:
    """Every share reads the file's index, so a share for each of thousands of scaffolds would mostly do that."""
    bundle: list[tuple[int, str]] = []
    total = 0
    for number, (name, length) in enumerate(contigs):
        if length > span:
            continue
        if total + length > span:
            yield bundle
            bundle = []
            total = 0
        bundle.append((number, name))
        total += length
    if bundle:
        yield bundle


def _rows_starting_in(whole: CoverageQuery, stretch: Region) -> Batches:
    """A last block that goes on beyond the stretch is followed to its true end."""
    contig, start, stop = stretch
    if whole.all_positions == 1 and not has_reads(whole, contig):
        return
    # One more position on each side shows whether a block goes on there.
    counted = (
        Region(contig, max(start - 1, 1), min(stop + 1, END)) if whole.type == "blocks" else widened(whole, stretch)
    )
    for batch in coverage_rows(within(whole, counted)):
        for rows in _where(batch, (ds.field("start") >= start) & (ds.field("start") <= stop)):
            if whole.type == "blocks" and rows["end"][-1].as_py() > stop:
                ends = rows["end"].to_numpy(zero_copy_only=False, writable=True)
                ends[-1] = block_edge(whole, contig, stop, 1)
                rows = rows.set_column(2, "end", pa.array(ends))
            yield rows


def _where(batch: pa.RecordBatch, condition: ds.Expression) -> list[pa.RecordBatch]:
    return [kept for kept in pa.table(batch).filter(condition).to_batches() if len(kept)]


@dataclass(frozen=True)
class _CoverageOfContigs(CoverageQuery):
    """The query for some whole contigs, given by their numbers in the file's header."""

    numbers: Sequence[int] = ()

    def intervals_to_count(self, requested: dict[int, Intervals] | None) -> dict[int, Intervals]:
        return {number: np.array([[1, END]]) for number in self.numbers}


def _rows_of_contigs(whole: CoverageQuery, contigs: Sequence[tuple[int, str]]) -> Batches:
    options = {field.name: getattr(whole, field.name) for field in fields(whole)}
    part = _CoverageOfContigs(**options, numbers=[number for number, _ in contigs])
    if whole.all_positions == 1:  # left to itself, it would read the whole file to learn which contigs have reads
        used = {
            name
            for batch in coverage_rows(read_positions_query(part))
            for name in batch["contigName"].unique().to_pylist()
        }
        part = replace(part, all_positions=2, numbers=[number for number, name in contigs if name in used])
    yield from coverage_rows(part)


def _count_shares(columns: Iterator[pa.Array]) -> Iterator[pa.Array]:
    """For each pickled share, one value: the list of its packed batches."""
    for column in columns:
        for share in column.to_pylist():
            yield pa.array([list(packed_batches(pickle.loads(share)))], pa.list_(pa.binary()))


def packed_batches(share: CoverageShare) -> Iterator[bytes]:
    """The share's rows as compressed Arrow batches. They all go into one value of Spark's, so their size is limited."""
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    size = 0
    for batch in share.batches():
        for rows in pa.table(batch).cast(_SCHEMA).to_batches(_ROWS_IN_BATCH):
            packed = pa.BufferOutputStream()
            with pa.ipc.new_stream(packed, _SCHEMA, options=options) as writer:
                writer.write(rows)
            size += packed.tell()
            if size > MOST_PACKED:
                cause = f"one task's rows of coverage() pass {MOST_PACKED >> 20} MB"
                raise InputError(share.whole.tracks[0], f"{cause}. Index the file, or lower partition_bytes")
            yield packed.getvalue().to_pybytes()


def _unpack_batches(columns: Iterator[pa.Array]) -> Iterator[pa.Array]:
    """For each packed batch, one value: the list of its rows."""
    for column in columns:
        for packed in column:
            rows = pa.ipc.open_stream(packed.as_buffer()).read_next_batch()
            yield pa.ListArray.from_arrays([0, len(rows)], rows.to_struct_array())
