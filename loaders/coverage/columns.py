"""Tells which column of a file of coverage is which, from its name and first rows. Nothing is guessed."""

import re
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.bed import BED_DIRECTIVE, plain_coordinate
from mutstore.formats.sheets.delimited import NumberedCells
from mutstore.formats.sheets.sheet import column_key
from mutstore.loaders.coverage.cells import JSON, ORC, PARQUET, TableHead, head_of

WIDEST_MEAN = 1000  # bases: an amplicon or an exon, but not a gene or a genome

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
DEPTH_BIN = re.compile(r"(\d+):(\d+|inf)")
# What GATK's CallableLoci writes, and mosdepth by custom.
STATES = dict.fromkeys(["NO_COVERAGE", "LOW_COVERAGE", "POOR_MAPPING_QUALITY", "EXCESSIVE_COVERAGE", "REF_N"], False)
STATES |= dict.fromkeys(["CALLABLE", "PASS", "HIGH_COVERAGE"], True)

_HIGHEST_IN_MASK = 50  # a depth
_MOST_TITLE_ROWS = 50

# The keys of column names, the likeliest first.
_CONTIG = (
    *("chrom", "chr", "chromosome", "contig", "referencename", "refname", "rname", "seqname", "seqnames", "seqid"),
    *("segment", "scaffold", "reference", "region", "ref", "genome"),
)
_POSITION = ("hmmposition", "pos", "position", "locus")
_START, _END = ("start", "chromstart", "begin", "from"), ("end", "chromend", "stop", "to")
_DEPTH = ("depth", "coveragedepth", "readdepth", "depthofcoverage", "totaldepth", "dp", "coverage", "cov")
_SAMPLE = ("sample", "samplename", "sampleid")
_MEAN = re.compile(r"(mean|median|average|avg)(read)?(depth|coverage|cov)?")
_OF_VARIANTS = re.compile(r"alt.*|.*(allele|variant|mutation|freq|insert).*|v?af")
_OF_POOLS = re.compile(r"(primer)?pool(name)?|primerset|readgroup")

_EXTENSIONS = r"(\.(bed|bedgraph|bg|txt|tsv|csv|xlsx|gz|bgz|bz2|xz|zst))*$"
_UNREAD = (
    r"mask(ed)?|(low|no|zero)[._-]?(cov(erage)?|depth)|uncovered|(un|non|not)[._-]?callable|dropouts?|gaps|missing"
)
_MASK_NAME = re.compile(rf"(^|[._-])({_UNREAD})([._-](regions|sites|positions|merged|sorted|\d+x?))*{_EXTENSIONS}")
_HINT_OF_MASK = re.compile(rf"mask|below|exclu|blacklist|(?<![a-z])(?:{_UNREAD}|low|under|less|lt|fail)(?![a-z])")
_DEPTH_NAME = re.compile(r"depth|cov|per-base|\.regions\.|\.bedgraph|\.bg\b")
_UNREAD_LABEL = re.compile(rf"{_UNREAD}|low|none|zero|fail(ed)?", re.IGNORECASE)
_PRIMER = re.compile(r".*_(LEFT|RIGHT)(_.*)?", re.IGNORECASE)
_ADVICE = "Give a BED, a bedGraph, the output of samtools depth, or a table with the columns chrom, pos and depth"


class CoverageContent(Enum):
    DEPTHS = "the depth of each base, or of each run of one depth"
    STATES = "intervals, each with a range of depths or a verdict"
    MASK = "the intervals that are not read"
    INTERVALS = "the intervals that are read"
    MEANS = "the mean depth of each interval"


@dataclass(frozen=True)
class CoverageColumns:
    content: CoverageContent
    is_measured: bool = True
    first: int = 0  # the number of a contig's first base in the column of starts
    contig: int | None = 0  # None if there is none, or it is written with the position as `contig:position`
    start: int = 1
    end: int = 2  # the same as `start` for single positions
    depths: dict[str, int] = field(default_factory=dict)  # by the sample that heads each; else one, under ""
    sample: int | None = None
    base: int | None = None  # the sample's own, where positions may be those of its own assembly
    has_loci: bool = False
    form: str = "\t"
    first_line: int = 1
    width: int = 3


class _Span(NamedTuple):
    contig: str
    start: int
    end: int


class _Unknown(Exception):
    """With the cause."""


def columns_of(path: Path) -> CoverageColumns:
    """Raises InputError for a file that is not known to be coverage."""
    name = path.name.lower()
    try:
        head = head_of(path)
        columns = _columns(name, head)
    except (_Unknown, ValueError) as error:
        raise InputError(path, str(error)) from error
    return replace(columns, form=head.form)


def _columns(name: str, head: TableHead) -> CoverageColumns:
    if re.search(r"\.(thresholds\.bed|dist\.txt|summary\.txt)|bedcov", name):
        raise _Unknown(f"this is a summary, which does not say which sites were read. {_ADVICE}")
    if re.search(r"coverage_mask\.txt\..+\.depths", name):
        raise _Unknown("these are the depths of one primer pool. Give the sample's coverage_mask.txt")
    header, rows = _header_and_rows(head.rows)
    if not rows and (not head.is_whole or any(_OF_VARIANTS.fullmatch(column_key(cell)) for cell in header)):
        raise _Unknown(f"its first lines give neither depths nor intervals. {_ADVICE}")
    if not rows:
        return _of_nothing(name)
    widths = [max(index for index, cell in enumerate(cells) if cell) + 1 for _, cells in rows]
    width = max(len(header), *widths)
    table = [(cells + [""] * width)[:width] for _, cells in rows]
    columns = _named(name, header, table, head.form in (PARQUET, ORC, JSON)) if header else _unnamed(name, table)
    return replace(columns, first_line=rows[0][0], width=len(rows[0][1]))


def _header_and_rows(records: list[NumberedCells]) -> tuple[list[str], list[NumberedCells]]:
    plain = [record for record in records if not BED_DIRECTIVE.match(record[1][0])]
    for line, cells in records[:_MOST_TITLE_ROWS]:
        keys = list(map(column_key, cells))
        if _find(keys, _POSITION) is not None or None not in (_find(keys, _START), _find(keys, _END)):
            header = cells[: max(index for index, cell in enumerate(cells) if cell) + 1]
            return header, [row for row in plain if row[0] > line and row[1] != cells]
    for index, (_, cells) in enumerate(plain[:_MOST_TITLE_ROWS]):
        if len(cells) >= 3 and plain_coordinate(cells[1]) and (NUMBER.fullmatch(cells[2]) or len(cells[2]) == 1):
            above = plain[index - 1][1] if index else []
            if len(above) >= 3 and above[0] and above[2] and len(above) == len(cells) and above[:2] != ["V1", "V2"]:
                raise _Unknown(f"none of the columns {some_of(above)} is known to hold positions. {_ADVICE}")
            return [], plain[index:]
    if plain:
        raise _Unknown(f"no line has a contig and a position. {_ADVICE}")
    return [], []


def _of_nothing(name: str) -> CoverageColumns:
    """As `samtools depth` writes for a sample with no reads."""
    if "coverage_mask" in name:
        return CoverageColumns(CoverageContent.MASK, first=1)
    if _MASK_NAME.search(name):
        raise _Unknown("an empty mask may mean that all was read, or that there were no reads. Give the depths")
    return CoverageColumns(CoverageContent.INTERVALS, bool(_DEPTH_NAME.search(name)))


def _find(keys: list[str], names: tuple[str, ...]) -> int | None:
    return next((keys.index(name) for name in names if name in keys), None)


def _named(name: str, header: list[str], table: list[list[str]], is_ours: bool) -> CoverageColumns:
    keys = list(map(column_key, header))
    if any(map(_OF_POOLS.fullmatch, keys)):
        raise _Unknown("the table has a row for each primer pool. Give the depths of all pools together")
    contig, position = _find(keys, _CONTIG), _find(keys, _POSITION)
    start, end = _find(keys, _START), _find(keys, _END)
    if start is None or end is None:
        start = end = position
    assert start is not None
    assert end is not None
    # After these, samtools and `mutstore coverage` have a column for each file.
    has_files = (header[0] == "#CHROM" and header[1].isupper()) or (is_ours and header[0] == "contig")
    mean = next((index for index, key in enumerate(keys) if _MEAN.fullmatch(key)), None)
    depth = _find(keys, _DEPTH)
    depths = {cell.removeprefix("Depth_for_"): n for n, cell in enumerate(header) if cell.startswith("Depth_for_")}
    if mean is not None and (depth is None or start != end):  # beside a mean, `coverage` is a share of the bases
        depth = mean
    if not depths and depth is not None:
        depths = {"": depth}
    elif not depths and has_files and all(map(NUMBER.fullmatch, table[0][end + 1 :])) and "score" not in keys:
        depths = {cell: index for index, cell in enumerate(header) if index > end}
        if len(depths) < len(header) - end - 1:
            raise _Unknown("two columns of depths have the same name")
    if not any(depths) and any(map(_OF_VARIANTS.fullmatch, keys)):
        raise _Unknown(f"this is a table of variants, and says nothing of other sites. {_ADVICE}")
    if not depths:
        is_bed = (contig, start, end) == (0, 1, 2) and _find(keys, _SAMPLE) is None
        if is_bed and (len(keys) == 3 or "strand" in keys or not any(map(NUMBER.fullmatch, table[0][3:]))):
            return _listed(name, table)
        raise _Unknown(f"none of the columns {some_of(header, 8)} is known to hold a depth. Call that one depth")

    has_loci = contig is None and ":" in table[0][start]
    columns = CoverageColumns(
        CoverageContent.DEPTHS, True, 1, contig, start, end, depths, _find(keys, _SAMPLE), None, has_loci
    )
    spans = _spans(columns, table)
    if start != end:
        return _of_intervals(name, columns, table, spans, is_mean=mean is not None)
    if "consensus" in keys:  # IRMA's
        return replace(columns, is_measured=False, base=keys.index("consensus"))
    if any(span.start == 0 for span in spans):
        raise _Unknown("a position is 0, but positions must count from 1")
    # A list of chosen sites must not be taken, unasked, for all that a sample read.
    return replace(columns, is_measured=_are_consecutive(spans) or len(spans) == 1)


def _spans(columns: CoverageColumns, table: list[list[str]]) -> list[_Span]:
    """Of the rows that have them. What is wrong with any other is told when the file is read."""
    spans = []
    for cells in table:
        contig, start, end = cells[columns.contig or 0], cells[columns.start], cells[columns.end]
        if columns.has_loci:
            contig, _, start = start.rpartition(":")
            end = start
        if (start := plain_coordinate(start)) and (end := plain_coordinate(end)):
            named = contig if columns.contig is not None or columns.has_loci else ""
            spans.append(_Span(named, int(float(start)), int(float(end))))
    if 2 * len(spans) < len(table) and columns.base is None and not any(c[columns.start] == "NA" for c in table):
        raise _Unknown(f"most of its first rows have no position. {_ADVICE}")
    return spans


def _neighbours(spans: list[_Span]) -> list[tuple[_Span, _Span]]:
    return [(left, right) for left, right in pairwise(spans) if left.contig == right.contig]


def _are_consecutive(spans: list[_Span]) -> bool:
    """Rows of several samples may take turns, and so repeat a position."""
    steps = [right.start - left.start for left, right in _neighbours(spans) if right.start != left.start]
    return 2 * steps.count(1) > len(steps)


def _unnamed(name: str, table: list[list[str]]) -> CoverageColumns:
    width = len(table[0])
    if any(cells[0] == "*" for cells in table):
        raise _Unknown(f"these are counts of reads for each contig. {_ADVICE}")
    positions = CoverageColumns(CoverageContent.DEPTHS, first=1, end=1, depths={"": width - 1})
    sites = _spans(positions, table)
    ascend = all(site.start for site in sites) and all(a.start < b.start for a, b in _neighbours(sites))
    if width == 4 and ascend and all(len(cells[2]) == 1 and not cells[2].isdigit() for cells in table):
        return positions  # Freyja's, with the reference's base

    spans = [_Span(c[0], int(float(c[1])), int(float(c[2]))) for c in table if c[1].isdigit() and c[2].isdigit()]
    are_backwards = any(span.end < span.start for span in spans) or any("." in cells[2][:-2] for cells in table[:1])
    overlap = any(right.start < left.end for left, right in _neighbours(spans))
    are_numbers = all(map(NUMBER.fullmatch, table[0][3:]))
    if ascend and are_numbers and (are_backwards or overlap) and (_are_consecutive(sites) or not _is_bed(name)):
        if width > 3 and (are_backwards or _are_consecutive(sites)):
            raise _Unknown("its columns of depths do not say whose they are. Add -H to samtools depth")
        if width == 3 and (_are_consecutive(sites) or (are_backwards and _DEPTH_NAME.search(name))):
            return positions
    if width == 3 and ascend and not _is_bed(name) and not _MASK_NAME.search(name):
        is_single = all(span.end - span.start == 1 for span in spans) and len(spans) > 2
        if overlap or are_backwards or ("depth" in name and not is_single):
            raise _Unknown(
                "its three columns may be a contig, a start and an end, or a contig, a position and a depth. Name "
                "the columns in a first line: chrom, start and end, or chrom, pos and depth"
            )

    if width == 3 and (are_backwards or (overlap and _are_consecutive(sites))):
        raise _Unknown("its columns are not a start and an end, nor rising positions from 1 and their depths")

    named_regions = width == 5 and ".regions." in name
    if NUMBER.fullmatch(table[0][-1]) and (width == 4 or named_regions):
        columns = CoverageColumns(CoverageContent.DEPTHS, depths={"": width - 1})
        return _of_bedgraph(name, columns, table)
    if width == 4 and any(NUMBER.fullmatch(cells[3]) for cells in table) and not all(c[3] for c in table):
        raise _Unknown("only some lines have a depth. Give one on every line, or keep only three columns")
    has_strand = width >= 6 and table[0][5] in ("+", "-", ".")
    unexplained = table[0][6 if has_strand else 3 :] if not (has_strand and width == 12) else []
    if any(map(NUMBER.fullmatch, unexplained)) and not _PRIMER.fullmatch(table[0][3]):
        raise _Unknown(
            "a column after the third may be a depth or a score. Keep three columns, or four with the depth last, "
            "or name the columns in a first line. For several samples, add -H to mutstore coverage"
        )
    return _listed(name, table)


def _is_bed(name: str) -> bool:
    return bool(re.search(r"\.(bed|bedgraph|bg)\b", name))


def _of_bedgraph(name: str, columns: CoverageColumns, table: list[list[str]]) -> CoverageColumns:
    spans, values = _spans(columns, table), [cells[-1] for cells in table]
    pairs = _neighbours(spans)
    if any(span.end < span.start for span in spans) or (pairs and all(a.start == b.start for a, b in pairs)):
        raise _Unknown(f"its second and third columns are not a start and an end. {_ADVICE}")
    # Depths of 1, 2, 3 do begin a contig, but there the runs touch.
    touch = 2 * sum(right.start - left.end in (0, 1) for left, right in pairs) > len(pairs)
    if len(values) > 2 and not touch and values == [str(number + 1) for number in range(len(values))]:
        raise _Unknown("its fourth column seems to number the rows. If it is no depth, keep only three columns")
    if _MASK_NAME.search(name) and all(value.isdigit() and int(value) <= _HIGHEST_IN_MASK for value in values):
        return _listed(name, table)
    measured = replace(columns, is_measured=touch or bool(_DEPTH_NAME.search(name)))
    return _of_intervals(name, measured, table, spans, is_mean=".regions." in name)


def _of_intervals(
    name: str, columns: CoverageColumns, table: list[list[str]], spans: list[_Span], is_mean: bool
) -> CoverageColumns:
    gaps = [right.start - left.end for left, right in _neighbours(spans)]
    # Where nothing shows that they count from 1, they are BED's, which at worst leaves one base of each unread.
    may_count_from_one = not _is_bed(name) and 0 not in gaps and all(span.start for span in spans)
    first = int(may_count_from_one and (2 * gaps.count(1) > len(gaps) or any(s.start == s.end for s in spans)))
    widths = [span.end - span.start + first for span in spans]
    values = [cells[index] for cells in table for index in columns.depths.values()]
    are_windows = len(widths) > 2 and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)
    is_mean = is_mean or are_windows or any(re.search(r"[.,]\d*[1-9]\d*$", value) for value in values)
    if not is_mean or max(widths, default=1) == 1:
        return replace(columns, first=first)
    is_summary = 2 * sum(width > WIDEST_MEAN for width in widths) > len(widths)
    return replace(
        columns, content=CoverageContent.MEANS, first=first, is_measured=columns.is_measured and not is_summary
    )


def _listed(name: str, table: list[list[str]]) -> CoverageColumns:
    """Intervals without depths."""
    labels = {cells[3] for cells in table if len(cells) > 3}
    if any(map(_PRIMER.fullmatch, labels)):
        raise _Unknown("this is a primer scheme, which does not say what was read")
    if any(DEPTH_BIN.fullmatch(label) or label.upper() in STATES for label in labels) or ".quantized." in name:
        return CoverageColumns(CoverageContent.STATES)
    if _MASK_NAME.search(name):
        # ARTIC's counts from 1. A mask of primers or repeats, or with no sample in its name, is everyone's.
        is_shared = bool(re.search(r"primer|repeat|problem|scheme", name) or _MASK_NAME.match(name))
        return CoverageColumns(CoverageContent.MASK, not is_shared, first=int("coverage_mask.txt" in name))
    if hint := _HINT_OF_MASK.search(name):
        cause = f"with {hint[0]} in its name, this may list what was read or what was not"
        raise _Unknown(f"{cause}. End the name in .mask.bed if it is a mask, and else take that word out")
    if doubtful := sorted(filter(_UNREAD_LABEL.fullmatch, labels)):
        raise _Unknown(f"intervals called {doubtful[0]} may be unread. Keep only those that were read")
    return CoverageColumns(CoverageContent.INTERVALS, False)
