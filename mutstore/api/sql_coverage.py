"""The table function coverage(), which gives the rows of `mutstore coverage`."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from mutstore.api.coverage import Coverage
from mutstore.api.sql_reads import ReadsTable
from mutstore.depth.rules import DEFAULT_MASK, parse_flags
from mutstore.depth.runs import END
from mutstore.depth.source import SLICE_SIZE, open_source
from mutstore.errors import UsageError
from mutstore.formats.table import arrow_batches
from mutstore.genome.notation import Region
from mutstore.query.sql_scan import FEW_CONTIGS, Batches, Source, Wanted
from mutstore.reads.index import index_beside

SETTINGS = ("coverage_flag_mask", "coverage_all_positions", "coverage_slice_size")
CALL_PREFIX = "mutstore_coverage_"

# DuckDB takes no table functions from Python. So a macro asks for a table whose name holds the call, and that table
# is made when it is found missing.
_VARIABLES = ", ".join(f"getvariable('{name}')::VARCHAR" for name in SETTINGS)
MACROS = [
    f"""CREATE TEMP MACRO {name}("table", sample, type := 'blocks', "window" := NULL) AS TABLE
    FROM query_table('{CALL_PREFIX}' || hex(json_array(
        "table"::VARCHAR, sample::VARCHAR, type::VARCHAR, "window"::VARCHAR, {_VARIABLES}
    )::VARCHAR))"""
    for name in ("coverage", "bdg_coverage")
]

_ALL_POSITIONS = {"false": 0, "0": 0, "true": 1, "1": 1, "2": 2}
_FIRST_MARGIN = 1024


def coverage_source(call: str, reads_named: Callable[[str], ReadsTable]) -> Source:
    """`call` is the name of the table that a macro asked for."""
    table, sample, kind, window, mask, everywhere, slice_size = json.loads(bytes.fromhex(call[len(CALL_PREFIX) :]))
    reads = reads_named(table or "")
    if (kind := (kind or "").lower()) not in ("blocks", "bases") and not (kind == "windows" and window):
        raise UsageError(f"coverage() has no type '{kind}'. Give 'blocks' or 'bases', and after it any window size")
    if (all_positions := _ALL_POSITIONS.get((everywhere or "false").lower())) is None:
        raise UsageError("coverage_all_positions must be true, false, or 2 for contigs without reads as well")
    size = None if window is None else _count("the window of coverage()", window, END - 1)
    whole = Coverage(
        [reads.file_of(sample or "")],
        type="windows" if size else kind,
        window=size,
        all_positions=all_positions,
        reference=reads.reference,
        allow_flags=DEFAULT_MASK,
        excl_flags=parse_flags(DEFAULT_MASK if mask is None else mask),
        workers=reads.workers,
        slice_size=SLICE_SIZE if slice_size is None else _count("coverage_slice_size", slice_size, 1 << 30),
    )
    columns: dict[str, type] = {"contigName": str, "start": int, "end": int, "coverage": float if size else int}

    def batches(wanted: Wanted) -> Batches:
        for part in _parts(whole, wanted):
            for batch in arrow_batches(part.table()):
                contig, *places, depth = batch.columns
                yield pa.record_batch([contig, places[0], places[-1], depth], names=list(columns))

    return Source(columns, batches)


def _count(what: str, text: str, most: int) -> int:
    whole = re.fullmatch(r"\s*([0-9]{1,12})(\.0*)?\s*", text)
    if not (whole and 1 <= int(whole[1]) <= most):
        raise UsageError(f"{what} must be a whole number from 1 to {most:,}, not '{text}'")
    return int(whole[1])


def _parts(whole: Coverage, wanted: Wanted) -> list[Coverage]:
    """Runs that hold the wanted rows exactly as the whole file gives them."""
    path = Path(whole.tracks[0])
    if wanted.condition is None or not index_beside(path, ".bai", ".csi", ".crai"):
        return [whole]
    with open_source([path], None) as source:
        names = [name for name, _ in source.contigs]
    regions = wanted.regions(names, "contigName", "start", "end")
    if regions is None or len(regions) > FEW_CONTIGS:
        return [whole]
    # A region's zeros are listed even on a contig without reads, which one -a leaves out.
    plain = replace(whole, type="bases", window=None, all_positions=0)
    if whole.all_positions == 1 and not all(_has_rows(replace(plain, region=region.contig)) for region in regions):
        return [whole]
    return [_within(whole, _widened(whole, region)) for region in regions]


def _widened(whole: Coverage, region: Region) -> Region:
    """So far that no row which touches the region is cut."""
    contig, start, stop = region
    if size := whole.window:
        return Region(contig, (start - 1) // size * size + 1, min(-(-stop // size) * size, END))
    if whole.type == "bases":
        return region
    return Region(contig, _edge(whole, contig, start, -1), _edge(whole, contig, stop, 1))


def _edge(whole: Coverage, contig: str, position: int, direction: int) -> int:
    """Where the block at a position ends in one direction."""
    margin = _FIRST_MARGIN
    while (far := min(max(position + direction * margin, 1), END)) != position:
        rows = _within(whole, Region(contig, *sorted((position, far)))).table().rows()
        ends = [end if direction > 0 else start for _, start, end, _ in rows if start <= position <= end]
        if ends != [far]:
            return int(ends[0]) if ends else position
        position, margin = far, margin * 8
    return position


def _within(whole: Coverage, region: Region) -> Coverage:
    return replace(whole, region=f"{region.contig}:{region.start}-{region.stop}")


def _has_rows(part: Coverage) -> bool:
    return next(part.table().rows(), None) is not None
