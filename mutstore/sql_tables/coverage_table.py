"""The rows of the table function coverage(), which are those of `mutstore coverage`.

A query for one region must give exactly the rows that the whole file would give there. A block or a window can reach
beyond the region, so most of this module widens regions until no row is cut. `whole` is always the query for the
whole file.
"""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from mutstore.errors import UsageError
from mutstore.formats.table import arrow_batches
from mutstore.genome.notation import Region
from mutstore.reads.bam.index import index_beside
from mutstore.reads.depth.coverage_query import CoverageQuery
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.rules import DEFAULT_MASK, parse_flags
from mutstore.reads.depth.runs import END
from mutstore.reads.depth.source import DEPTH_SLICE_SIZE, open_depth_source
from mutstore.sql_tables.reads_table import ReadsTable
from mutstore.sql_tables.scan import FEW_CONTIGS, Batches, ScanRequest

COVERAGE_SETTINGS = ("coverage_flag_mask", "coverage_all_positions", "coverage_split_size")
COVERAGE_COLUMNS = ["contigName", "start", "end", "coverage"]
_ALL_POSITIONS = {"false": 0, "0": 0, "true": 1, "1": 1, "2": 2}
_FIRST_MARGIN = 1024


def coverage_for_call(reads: ReadsTable, *arguments: str | None) -> CoverageQuery:
    """The arguments are those of coverage() after the table, and then the `COVERAGE_SETTINGS`."""
    sample, kind, window, mask, everywhere, split_size = arguments
    kind = (kind or "").lower()
    if kind not in ("blocks", "bases") and not (kind == "windows" and window):
        raise UsageError(f"coverage() has no type '{kind}'. Give 'blocks' or 'bases', and after it any window size")
    all_positions = _ALL_POSITIONS.get((everywhere or "false").lower())
    if all_positions is None:
        raise UsageError("coverage_all_positions must be true, false, or 2 for contigs without reads as well")
    size = None if window is None else _whole_number("the window of coverage()", window, END - 1)
    return CoverageQuery(
        [reads.file_of(sample or "")],
        type="windows" if size else kind,
        window=size,
        all_positions=all_positions,
        reference=reads.reference,
        allow_flags=DEFAULT_MASK,
        excl_flags=parse_flags(DEFAULT_MASK if mask is None else mask),
        workers=reads.workers,
        split_size=DEPTH_SLICE_SIZE
        if split_size is None
        else _whole_number("coverage_split_size", split_size, 1 << 30),
    )


def coverage_rows(part: CoverageQuery) -> Batches:
    """The query's rows under `COVERAGE_COLUMNS`. A row of one base has that position as both start and end."""
    for batch in arrow_batches(part.table()):
        contig, *places, depth = batch.columns
        yield pa.record_batch([contig, places[0], places[-1], depth], names=COVERAGE_COLUMNS)


def _whole_number(what: str, text: str, most: int) -> int:
    match = re.fullmatch(r"\s*([0-9]{1,12})(\.0*)?\s*", text)
    if not (match and 1 <= int(match[1]) <= most):
        raise UsageError(f"{what} must be a whole number from 1 to {most:,}, not '{text}'")
    return int(match[1])


def queries_for_scan(whole: CoverageQuery, request: ScanRequest) -> list[CoverageQuery]:
    """Queries that together give every row that the scan needs, each row as the whole file would give it."""
    if request.condition is None or not is_indexed(whole):
        return [whole]
    regions = request.regions([name for name, _ in contigs_of(whole)], "contigName", "start", "end")
    if regions is None or len(regions) > FEW_CONTIGS:
        return [whole]
    # With all_positions=1, the whole file gives no rows for a contig without reads, but a region there gives zeros.
    if whole.all_positions == 1 and not all(has_reads(whole, region.contig) for region in regions):
        return [whole]
    return [within(whole, widened(whole, region)) for region in regions]


def is_indexed(whole: CoverageQuery) -> bool:
    return bool(index_beside(Path(whole.tracks[0]), ".bai", ".csi", ".crai"))


def contigs_of(whole: CoverageQuery) -> Contigs:
    with open_depth_source(whole.files, None) as source:
        return source.contigs


def widened(whole: CoverageQuery, region: Region) -> Region:
    """The region, extended until no row that touches it is cut."""
    contig, start, stop = region
    if size := whole.window:
        return Region(contig, (start - 1) // size * size + 1, min(-(-stop // size) * size, END))
    if whole.type == "bases":
        return region
    return Region(contig, block_edge(whole, contig, start, -1), block_edge(whole, contig, stop, 1))


def block_edge(whole: CoverageQuery, contig: str, position: int, direction: int) -> int:
    """Where the block of equal depth at a position begins (direction -1) or ends (1). It looks ever further."""
    margin = _FIRST_MARGIN
    while True:
        far = min(max(position + direction * margin, 1), END)
        if far == position:
            return position
        rows = within(whole, Region(contig, *sorted((position, far)))).table().rows()
        _, start, end, _ = next((row for row in rows if row[2] >= position), (contig, END, END, 0))
        if start > position:  # no block covers the position
            return position
        edge = int(end if direction > 0 else start)
        if edge != far:
            return edge
        position = far
        margin *= 8


def within(whole: CoverageQuery, region: Region) -> CoverageQuery:
    """The same query for one region."""
    return replace(whole, region=f"{region.contig}:{region.start}-{region.stop}")


def read_positions_query(whole: CoverageQuery) -> CoverageQuery:
    """A query that has a row for each position within a counted read, and for no other."""
    return replace(whole, type="bases", window=None, all_positions=0)


def has_reads(whole: CoverageQuery, contig: str) -> bool:
    return next(replace(read_positions_query(whole), region=contig).table().rows(), None) is not None
