"""Shares out the rows of one coverage() call, so that tasks which never hear of each other give each row once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from mutstore.genome.intervals import Intervals
from mutstore.genome.notation import Region
from mutstore.reads.depth.coverage_query import CoverageQuery
from mutstore.reads.depth.rules import DepthRules
from mutstore.reads.depth.runs import END
from mutstore.reads.depth.source import DepthSource
from mutstore.reads.depth.targets import Contigs
from mutstore.sql_tables.coverage import (
    block_edge,
    contigs_of,
    has_reads,
    is_indexed,
    rows_of,
    spanned,
    widened,
    within,
)
from mutstore.sql_tables.reads import region_named
from mutstore.sql_tables.scan import Batches, touching

MOST_ROWS = 1 << 24  # of bases or windows in one share


@dataclass(frozen=True)
class Share:
    """The rows that start in a stretch, or those of some whole contigs, or with neither all."""

    whole: CoverageQuery
    stretch: Region | None = None
    contigs: Sequence[tuple[int, str]] = ()  # with their numbers
    wanted: Region | None = None  # and of these rows, those that touch this

    def batches(self) -> Batches:
        if self.stretch:
            found = _starting_in(self.whole, self.stretch)
        else:
            found = _of_contigs(self.whole, self.contigs) if self.contigs else rows_of(self.whole)
        for batch in found:
            yield from _where(batch, touching(self.wanted, "contigName", "start", "end")) if self.wanted else [batch]


def shares_of(whole: CoverageQuery, region: str | None, size: int) -> list[Share]:
    """About one for each `size` bytes of an indexed file, if its reads are evenly spread."""
    if region is None and not is_indexed(whole):
        return [Share(whole)]
    contigs = contigs_of(whole)
    wanted = None if region is None else region_named(contigs, region)
    if not is_indexed(whole):
        return [Share(whole, wanted=wanted)]
    count = -(-Path(whole.tracks[0]).stat().st_size // size)
    span = sum(length for _, length in contigs) // count + 1
    span = span if whole.type == "blocks" else min(span, MOST_ROWS * (whole.window or 1))
    if wanted:
        stretches = _cut(wanted._replace(start=widened(whole, wanted).start), dict(contigs)[wanted.contig], span)
        return [Share(whole, stretch, wanted=wanted) for stretch in stretches]
    if span > sum(length for _, length in contigs):
        return [Share(whole)]
    long = [cut for name, length in contigs if length > span for cut in _cut(Region(name, 1, END), length, span)]
    return [Share(whole, cut) for cut in long] + [Share(whole, contigs=some) for some in _bundled(contigs, span)]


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
    for batch in rows_of(within(whole, seen)):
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
        used = {name for batch in rows_of(spanned(part)) for name in batch["contigName"].unique().to_pylist()}
        part = replace(part, all_positions=2, numbers=[number for number, name in contigs if name in used])
    yield from rows_of(part)
