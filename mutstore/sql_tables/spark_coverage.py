"""coverage() as a table function that runs in many tasks.

A Python table function runs in one task, and holds all its rows at once. So ours only lists the shares of a call. A
function in SQL spreads them over the cluster, where each is counted into packed batches and unpacked batch by batch.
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
from mutstore.reads.depth.rules import DepthRules
from mutstore.reads.depth.runs import END
from mutstore.reads.depth.source import DepthSource
from mutstore.sql_tables.coverage_table import (
    COVERAGE_COLUMNS,
    COVERAGE_SETTINGS,
    block_edge,
    contigs_of,
    coverage_for_call,
    coverage_rows,
    has_reads,
    is_indexed,
    spanned,
    widened,
    within,
)
from mutstore.sql_tables.reads_table import ReadsTable, region_named
from mutstore.sql_tables.scan import Batches, touching

# JOINED: Shares out the rows of one coverage() call, so that tasks which never hear of each other give each row once.


MOST_ROWS = 1 << 24  # of bases or windows in one share


@dataclass(frozen=True)
class CoverageShare:
    """The rows that start in a stretch, or those of some whole contigs, or with neither all."""

    whole: CoverageQuery
    stretch: Region | None = None
    contigs: Sequence[tuple[int, str]] = ()  # with their numbers
    wanted: Region | None = None  # and of these rows, those that touch this

    def batches(self) -> Batches:
        if self.stretch:
            found = _starting_in(self.whole, self.stretch)
        else:
            found = _of_contigs(self.whole, self.contigs) if self.contigs else coverage_rows(self.whole)
        for batch in found:
            yield from _where(batch, touching(self.wanted, "contigName", "start", "end")) if self.wanted else [batch]


def coverage_shares(whole: CoverageQuery, region: str | None, size: int) -> list[CoverageShare]:
    """About one for each `size` bytes of an indexed file, if its reads are evenly spread."""
    if region is None and not is_indexed(whole):
        return [CoverageShare(whole)]
    contigs = contigs_of(whole)
    wanted = None if region is None else region_named(contigs, region)
    if not is_indexed(whole):
        return [CoverageShare(whole, wanted=wanted)]
    count = -(-Path(whole.tracks[0]).stat().st_size // size)
    span = sum(length for _, length in contigs) // count + 1
    span = span if whole.type == "blocks" else min(span, MOST_ROWS * (whole.window or 1))
    if wanted:
        stretches = _cut(wanted._replace(start=widened(whole, wanted).start), dict(contigs)[wanted.contig], span)
        return [CoverageShare(whole, stretch, wanted=wanted) for stretch in stretches]
    if span > sum(length for _, length in contigs):
        return [CoverageShare(whole)]
    long = [cut for name, length in contigs if length > span for cut in _cut(Region(name, 1, END), length, span)]
    return [CoverageShare(whole, cut) for cut in long] + [
        CoverageShare(whole, contigs=some) for some in _bundled(contigs, span)
    ]


def _cut(region: Region, length: int, span: int) -> list[Region]:
    """The last stretch takes what hangs over the contig's end."""
    starts = [region.start, *range(region.start + span, min(region.stop, length) + 1, span), region.stop + 1]
    return [Region(region.contig, start, following - 1) for start, following in pairwise(starts)]


def _bundled(contigs: Contigs, span: int) -> Iterator[list[tuple[int, str]]]:
    """The short contigs. Each share reads the index, which for thousands of them would take longer than counting."""
    some, total = list[tuple[int, str]](), 0
    for number, (name, length) in enumerate(contigs):
        if length <= span:
            if total + length > span:
                yield some
                some, total = [], 0
            some.append((number, name))
            total += length
    yield from [some] * bool(some)


def _starting_in(whole: CoverageQuery, stretch: Region) -> Batches:
    contig, start, stop = stretch
    if whole.all_positions == 1 and not has_reads(whole, contig):
        return
    # One more position on each side shows whether a block goes on there.
    seen = Region(contig, max(start - 1, 1), min(stop + 1, END)) if whole.type == "blocks" else widened(whole, stretch)
    for batch in coverage_rows(within(whole, seen)):
        for own in _where(batch, (ds.field("start") >= start) & (ds.field("start") <= stop)):
            if whole.type == "blocks" and own["end"][-1].as_py() > stop:
                ends = own["end"].to_numpy(zero_copy_only=False, writable=True)
                ends[-1] = block_edge(whole, contig, stop, 1)
                own = own.set_column(2, "end", pa.array(ends))
            yield own


def _where(batch: pa.RecordBatch, condition: ds.Expression) -> list[pa.RecordBatch]:
    return [kept for kept in pa.table(batch).filter(condition).to_batches() if len(kept)]


@dataclass(frozen=True)
class _OfContigs(CoverageQuery):
    numbers: Sequence[int] = ()

    def _plan(self, source: DepthSource) -> tuple[DepthRules, dict[int, Intervals] | None, list[str]]:
        rules, _, notes = super()._plan(source)
        return rules, {number: np.array([[1, END]]) for number in self.numbers}, notes


def _of_contigs(whole: CoverageQuery, contigs: Sequence[tuple[int, str]]) -> Batches:
    options = {field.name: getattr(whole, field.name) for field in fields(whole)}
    part = _OfContigs(**options, numbers=[number for number, _ in contigs])
    if whole.all_positions == 1:  # left to itself, it would read the whole file to learn which contigs have reads
        used = {name for batch in coverage_rows(spanned(part)) for name in batch["contigName"].unique().to_pylist()}
        part = replace(part, all_positions=2, numbers=[number for number, name in contigs if name in used])
    yield from coverage_rows(part)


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


def register_coverage(session: SparkSession, tables: Mapping[str, ReadsTable], share_size: int, cores: int) -> None:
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
    session.udf.register("mutstore_counted", arrow_udf(_counted, "ARRAY<BINARY>"))
    session.udf.register("mutstore_unpacked", arrow_udf(_unpacked, f"ARRAY<STRUCT<{_ROW}>>"))
    largest = max((path.stat().st_size for table in tables.values() for path in table.files.values()), default=0)
    tasks = min(max(-(-largest // share_size), cores), _MOST_TASKS)
    for name in ("coverage", "bdg_coverage"):
        session.sql(_FUNCTION.format(name=name, row=_ROW, tasks=tasks, settings=", ".join(COVERAGE_SETTINGS)))


def _counted(shares: Iterator[pa.Array]) -> Iterator[pa.Array]:
    for share in (share for some in shares for share in some.to_pylist()):
        yield pa.array([list(_packed(pickle.loads(share)))], pa.list_(pa.binary()))


def _packed(share: CoverageShare) -> Iterator[bytes]:
    size, options = 0, pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    for batch in share.batches():
        for some in pa.table(batch).cast(_SCHEMA).to_batches(_ROWS_IN_BATCH):
            with pa.ipc.new_stream(packed := pa.BufferOutputStream(), _SCHEMA, options=options) as writer:
                writer.write(some)
            if (size := size + packed.tell()) > MOST_PACKED:
                cause = f"one task's rows of coverage() pass {MOST_PACKED >> 20} MB"
                raise InputError(share.whole.tracks[0], f"{cause}. Index the file, or lower partition_bytes")
            yield packed.getvalue().to_pybytes()


def _unpacked(packed: Iterator[pa.Array]) -> Iterator[pa.Array]:
    for one in (one for some in packed for one in some):
        rows = pa.ipc.open_stream(one.as_buffer()).read_next_batch()
        yield pa.ListArray.from_arrays([0, len(rows)], rows.to_struct_array())
