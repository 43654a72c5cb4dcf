"""The table function coverage(), which gives the rows of `mutstore coverage`."""

import json
import re
from collections.abc import Callable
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
from mutstore.sql_tables.scan import FEW_CONTIGS, Batches, ScanRequest, TableSource

COVERAGE_SETTINGS = ("coverage_flag_mask", "coverage_all_positions", "coverage_split_size")
COVERAGE_COLUMNS = ["contigName", "start", "end", "coverage"]
CALL_PREFIX = "mutstore_coverage_"

# DuckDB takes no table functions from Python. So a macro asks for a table whose name holds the call, and that table
# is made when it is found missing.
_VARIABLES = ", ".join(f"getvariable('{name}')::VARCHAR" for name in COVERAGE_SETTINGS)
MACROS = [
    f"""CREATE TEMP MACRO {name}("table", sample, type := 'blocks', "window" := NULL) AS TABLE
    FROM query_table('{CALL_PREFIX}' || hex(json_array(
        "table"::VARCHAR, sample::VARCHAR, type::VARCHAR, "window"::VARCHAR, {_VARIABLES}
    )::VARCHAR))"""
    for name in ("coverage", "bdg_coverage")
]

_ALL_POSITIONS = {"false": 0, "0": 0, "true": 1, "1": 1, "2": 2}
_FIRST_MARGIN = 1024


def coverage_source(call: str, reads_named: Callable[[str], ReadsTable]) -> TableSource:
    """`call` is the name of the table that a macro asked for."""
    table, *arguments = json.loads(bytes.fromhex(call[len(CALL_PREFIX) :]))
    whole = coverage_for_call(reads_named(table or ""), *arguments)

    def batches(wanted: ScanRequest) -> Batches:
        for part in _parts(whole, wanted):
            yield from coverage_rows(part)

    return TableSource(
        dict(zip(COVERAGE_COLUMNS, [str, int, int, float if whole.window else int], strict=True)), batches
    )


def coverage_for_call(reads: ReadsTable, *arguments: str | None) -> CoverageQuery:
    """The arguments are those of coverage() after the table, and then the `COVERAGE_SETTINGS`."""
    sample, kind, window, mask, everywhere, split_size = arguments
    if (kind := (kind or "").lower()) not in ("blocks", "bases") and not (kind == "windows" and window):
        raise UsageError(f"coverage() has no type '{kind}'. Give 'blocks' or 'bases', and after it any window size")
    if (all_positions := _ALL_POSITIONS.get((everywhere or "false").lower())) is None:
        raise UsageError("coverage_all_positions must be true, false, or 2 for contigs without reads as well")
    size = None if window is None else _count("the window of coverage()", window, END - 1)
    return CoverageQuery(
        [reads.file_of(sample or "")],
        type="windows" if size else kind,
        window=size,
        all_positions=all_positions,
        reference=reads.reference,
        allow_flags=DEFAULT_MASK,
        excl_flags=parse_flags(DEFAULT_MASK if mask is None else mask),
        workers=reads.workers,
        split_size=DEPTH_SLICE_SIZE if split_size is None else _count("coverage_split_size", split_size, 1 << 30),
    )


def coverage_rows(part: CoverageQuery) -> Batches:
    for batch in arrow_batches(part.table()):
        contig, *places, depth = batch.columns
        yield pa.record_batch([contig, places[0], places[-1], depth], names=COVERAGE_COLUMNS)


def _count(what: str, text: str, most: int) -> int:
    whole = re.fullmatch(r"\s*([0-9]{1,12})(\.0*)?\s*", text)
    if not (whole and 1 <= int(whole[1]) <= most):
        raise UsageError(f"{what} must be a whole number from 1 to {most:,}, not '{text}'")
    return int(whole[1])


def _parts(whole: CoverageQuery, wanted: ScanRequest) -> list[CoverageQuery]:
    """Runs that hold the wanted rows exactly as the whole file gives them."""
    if wanted.condition is None or not is_indexed(whole):
        return [whole]
    regions = wanted.regions([name for name, _ in contigs_of(whole)], "contigName", "start", "end")
    if regions is None or len(regions) > FEW_CONTIGS:
        return [whole]
    # A region's zeros are listed even on a contig without reads, which one -a leaves out.
    if whole.all_positions == 1 and not all(has_reads(whole, region.contig) for region in regions):
        return [whole]
    return [within(whole, widened(whole, region)) for region in regions]


def is_indexed(whole: CoverageQuery) -> bool:
    return bool(index_beside(Path(whole.tracks[0]), ".bai", ".csi", ".crai"))


def contigs_of(whole: CoverageQuery) -> Contigs:
    with open_depth_source(whole.files, None) as source:
        return source.contigs


def widened(whole: CoverageQuery, region: Region) -> Region:
    """So far that no row which touches the region is cut."""
    contig, start, stop = region
    if size := whole.window:
        return Region(contig, (start - 1) // size * size + 1, min(-(-stop // size) * size, END))
    if whole.type == "bases":
        return region
    return Region(contig, block_edge(whole, contig, start, -1), block_edge(whole, contig, stop, 1))


def block_edge(whole: CoverageQuery, contig: str, position: int, direction: int) -> int:
    """Where the block at a position ends in one direction."""
    margin = _FIRST_MARGIN
    while (far := min(max(position + direction * margin, 1), END)) != position:
        rows = within(whole, Region(contig, *sorted((position, far)))).table().rows()
        _, start, end, _ = next((row for row in rows if row[2] >= position), (contig, END, END, 0))
        if start > position:
            return position
        if (edge := int(end if direction > 0 else start)) != far:
            return edge
        position, margin = far, margin * 8
    return position


def within(whole: CoverageQuery, region: Region) -> CoverageQuery:
    return replace(whole, region=f"{region.contig}:{region.start}-{region.stop}")


def spanned(whole: CoverageQuery) -> CoverageQuery:
    """It has a row for each position within a counted read."""
    return replace(whole, type="bases", window=None, all_positions=0)


def has_reads(whole: CoverageQuery, contig: str) -> bool:
    return next(replace(spanned(whole), region=contig).table().rows(), None) is not None
