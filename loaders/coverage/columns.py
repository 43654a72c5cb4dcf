"""Works out what the columns of a coverage table hold, from the file's name and first rows.

Tools write coverage in many layouts that look alike, and a wrong guess would make dropouts count as wild type. So a
file that could be read in two ways is refused, with advice. docs/inputs-coverage.md lists the layouts.
"""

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

WIDEST_MEAN = 1000  # bases that one mean depth may cover: an amplicon or an exon, but not a gene or a genome

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
DEPTH_BIN = re.compile(r"(\d+):(\d+|inf)")  # as in mosdepth's quantized output
# Whether each label means that the interval was read. GATK's CallableLoci writes these, and mosdepth by custom.
STATES = dict.fromkeys(["NO_COVERAGE", "LOW_COVERAGE", "POOR_MAPPING_QUALITY", "EXCESSIVE_COVERAGE", "REF_N"], False)
STATES |= dict.fromkeys(["CALLABLE", "PASS", "HIGH_COVERAGE"], True)

_HIGHEST_DEPTH_IN_MASK = 50
_MOST_TITLE_ROWS = 50

# Column names as `column_key` gives them, the likeliest first.
_CONTIG_KEYS = (
    *("chrom", "chr", "chromosome", "contig", "referencename", "refname", "rname", "seqname", "seqnames", "seqid"),
    *("segment", "scaffold", "reference", "region", "ref", "genome"),
)
_POSITION_KEYS = ("hmmposition", "pos", "position", "locus")
_START_KEYS, _END_KEYS = ("start", "chromstart", "begin", "from"), ("end", "chromend", "stop", "to")
_DEPTH_KEYS = ("depth", "coveragedepth", "readdepth", "depthofcoverage", "totaldepth", "dp", "coverage", "cov")
_SAMPLE_KEYS = ("sample", "samplename", "sampleid")
_MEAN_KEY = re.compile(r"(mean|median|average|avg)(read)?(depth|coverage|cov)?")
_VARIANT_KEY = re.compile(r"alt.*|.*(allele|variant|mutation|freq|insert).*|v?af")
_POOL_KEY = re.compile(r"(primer)?pool(name)?|primerset|readgroup")

# File names, and labels in a BED's fourth column.
_EXTENSIONS = r"(\.(bed|bedgraph|bg|txt|tsv|csv|xlsx|gz|bgz|bz2|xz|zst))*$"
_UNREAD_WORDS = (
    r"mask(ed)?|(low|no|zero)[._-]?(cov(erage)?|depth)|uncovered|(un|non|not)[._-]?callable|dropouts?|gaps|missing"
)
_MASK_NAME = re.compile(
    rf"(^|[._-])({_UNREAD_WORDS})([._-](regions|sites|positions|merged|sorted|\d+x?))*{_EXTENSIONS}"
)
_HINT_OF_MASK = re.compile(rf"mask|below|exclu|blacklist|(?<![a-z])(?:{_UNREAD_WORDS}|low|under|less|lt|fail)(?![a-z])")
_DEPTH_NAME = re.compile(r"depth|cov|per-base|\.regions\.|\.bedgraph|\.bg\b")
_UNREAD_LABEL = re.compile(rf"{_UNREAD_WORDS}|low|none|zero|fail(ed)?", re.IGNORECASE)
_PRIMER = re.compile(r".*_(LEFT|RIGHT)(_.*)?", re.IGNORECASE)

_ADVICE = "Give a BED, a bedGraph, the output of samtools depth, or a table with the columns chrom, pos and depth"


class CoverageContent(Enum):
    """What a file lists, from the most exact to the least."""

    DEPTHS = "the depth of each base, or of each run of one depth"
    STATES = "intervals, each with a range of depths or a verdict"
    MASK = "the intervals that are not read"
    INTERVALS = "the intervals that are read"
    MEANS = "the mean depth of each interval"


@dataclass(frozen=True)
class CoverageColumns:
    """How to read one coverage table. Columns are given by their index."""

    content: CoverageContent
    is_measured: bool = True  # it comes from a sample's own reads, unlike a list of targets that all samples share
    first_position: int = 0  # what the column of starts calls a contig's first base: 0 in BED, otherwise often 1
    contig: int | None = 0  # None if there is no such column
    start: int = 1
    end: int = 2  # the same as `start` if each row is one position
    depths: dict[str, int] = field(default_factory=dict)  # by the sample that heads each column; else one, under ""
    sample: int | None = None  # a column of sample names
    base: int | None = None  # the sample's own base, in a table whose positions may be those of its own assembly
    has_loci: bool = False  # the start is written as contig:position
    form: str = "\t"  # as in `TableHead`
    first_line: int = 1  # of the data
    width: int = 3  # cells in a row


class _RowSpan(NamedTuple):
    contig: str
    start: int
    end: int


class _UnknownLayout(Exception):
    """The file is not known to be coverage. The message says why."""


def columns_of(path: Path) -> CoverageColumns:
    """Raises InputError for a file that is not known to be coverage."""
    file_name = path.name.lower()
    try:
        head = head_of(path)
        columns = _columns_of_head(file_name, head)
    except (_UnknownLayout, ValueError) as error:
        raise InputError(path, str(error)) from error
    return replace(columns, form=head.form)


def _columns_of_head(file_name: str, head: TableHead) -> CoverageColumns:
    if re.search(r"\.(thresholds\.bed|dist\.txt|summary\.txt)|bedcov", file_name):
        raise _UnknownLayout(f"this is a summary, which does not say which sites were read. {_ADVICE}")
    if re.search(r"coverage_mask\.txt\..+\.depths", file_name):
        raise _UnknownLayout("these are the depths of one primer pool. Give the sample's coverage_mask.txt")
    header, rows = _header_and_rows(head.rows)
    if not rows and (not head.is_whole or any(_VARIANT_KEY.fullmatch(column_key(cell)) for cell in header)):
        raise _UnknownLayout(f"its first lines give neither depths nor intervals. {_ADVICE}")
    if not rows:
        return _columns_of_empty_file(file_name)
    widths = [max(index for index, cell in enumerate(cells) if cell) + 1 for _, cells in rows]
    width = max(len(header), *widths)
    table = [(cells + [""] * width)[:width] for _, cells in rows]
    columns = (
        _columns_by_header(file_name, header, table, head.form in (PARQUET, ORC, JSON))
        if header
        else _columns_without_header(file_name, table)
    )
    return replace(columns, first_line=rows[0][0], width=len(rows[0][1]))


def _header_and_rows(records: list[NumberedCells]) -> tuple[list[str], list[NumberedCells]]:
    """Skip any title and comments. The header is empty if the table has none."""
    data_rows = [record for record in records if not BED_DIRECTIVE.match(record[1][0])]
    for line, cells in records[:_MOST_TITLE_ROWS]:
        keys = list(map(column_key, cells))
        if _find_column(keys, _POSITION_KEYS) is not None or None not in (
            _find_column(keys, _START_KEYS),
            _find_column(keys, _END_KEYS),
        ):
            header = cells[: max(index for index, cell in enumerate(cells) if cell) + 1]
            return header, [row for row in data_rows if row[0] > line and row[1] != cells]
    for index, (_, cells) in enumerate(data_rows[:_MOST_TITLE_ROWS]):
        if len(cells) >= 3 and plain_coordinate(cells[1]) and (NUMBER.fullmatch(cells[2]) or len(cells[2]) == 1):
            above = data_rows[index - 1][1] if index else []
            if len(above) >= 3 and above[0] and above[2] and len(above) == len(cells) and above[:2] != ["V1", "V2"]:
                raise _UnknownLayout(f"none of the columns {some_of(above)} is known to hold positions. {_ADVICE}")
            return [], data_rows[index:]
    if data_rows:
        raise _UnknownLayout(f"no line has a contig and a position. {_ADVICE}")
    return [], []


def _columns_of_empty_file(file_name: str) -> CoverageColumns:
    """A file without rows is what `samtools depth` writes for a sample without reads."""
    if "coverage_mask" in file_name:
        return CoverageColumns(CoverageContent.MASK, first_position=1)
    if _MASK_NAME.search(file_name):
        raise _UnknownLayout("an empty mask may mean that all was read, or that there were no reads. Give the depths")
    return CoverageColumns(CoverageContent.INTERVALS, bool(_DEPTH_NAME.search(file_name)))


def _find_column(keys: list[str], names: tuple[str, ...]) -> int | None:
    return next((keys.index(name) for name in names if name in keys), None)


def _columns_by_header(
    file_name: str, header: list[str], table: list[list[str]], is_from_mutstore: bool
) -> CoverageColumns:
    keys = list(map(column_key, header))
    if any(map(_POOL_KEY.fullmatch, keys)):
        raise _UnknownLayout("the table has a row for each primer pool. Give the depths of all pools together")
    contig = _find_column(keys, _CONTIG_KEYS)
    sample = _find_column(keys, _SAMPLE_KEYS)
    start, end = _find_column(keys, _START_KEYS), _find_column(keys, _END_KEYS)
    if start is None or end is None:
        start = end = _find_column(keys, _POSITION_KEYS)
    assert start is not None
    assert end is not None

    # After the positions, `samtools depth -H` and `mutstore coverage` have a column for each file.
    has_file_columns = (header[0] == "#CHROM" and header[1].isupper()) or (is_from_mutstore and header[0] == "contig")
    mean = next((index for index, key in enumerate(keys) if _MEAN_KEY.fullmatch(key)), None)
    depth = _find_column(keys, _DEPTH_KEYS)
    if mean is not None and (depth is None or start != end):  # beside a mean, `coverage` is a share of the bases
        depth = mean
    # GATK's DepthOfCoverage
    depths = {
        cell.removeprefix("Depth_for_"): index for index, cell in enumerate(header) if cell.startswith("Depth_for_")
    }
    if not depths and depth is not None:
        depths = {"": depth}
    elif not depths and has_file_columns and all(map(NUMBER.fullmatch, table[0][end + 1 :])) and "score" not in keys:
        depths = {cell: index for index, cell in enumerate(header) if index > end}
        if len(depths) < len(header) - end - 1:
            raise _UnknownLayout("two columns of depths have the same name")
    names_samples = any(depths)
    if not names_samples and any(map(_VARIANT_KEY.fullmatch, keys)):
        raise _UnknownLayout(f"this is a table of variants, and says nothing of other sites. {_ADVICE}")
    if not depths:
        is_bed = (contig, start, end) == (0, 1, 2) and sample is None
        if is_bed and (len(keys) == 3 or "strand" in keys or not any(map(NUMBER.fullmatch, table[0][3:]))):
            return _columns_of_plain_intervals(file_name, table)
        raise _UnknownLayout(f"none of the columns {some_of(header, 8)} is known to hold a depth. Call that one depth")

    columns = CoverageColumns(
        CoverageContent.DEPTHS,
        first_position=1,
        contig=contig,
        start=start,
        end=end,
        depths=depths,
        sample=sample,
        has_loci=contig is None and ":" in table[0][start],
    )
    spans = _spans(columns, table)
    if start != end:
        return _columns_of_depth_intervals(file_name, columns, table, spans, is_mean=mean is not None)
    if "consensus" in keys:  # IRMA's table
        return replace(columns, is_measured=False, base=keys.index("consensus"))
    if any(span.start == 0 for span in spans):
        raise _UnknownLayout("a position is 0, but positions must count from 1")
    # A list of chosen sites must not be taken for all that a sample read, unless the user says so.
    return replace(columns, is_measured=_are_consecutive(spans) or len(spans) == 1)


def _spans(columns: CoverageColumns, table: list[list[str]]) -> list[_RowSpan]:
    """The contig, start and end of the rows that have them. A faulty row is reported later, when the file is read."""
    spans = []
    for cells in table:
        contig, start, end = cells[columns.contig or 0], cells[columns.start], cells[columns.end]
        if columns.has_loci:
            contig, _, start = start.rpartition(":")
            end = start
        if (start := plain_coordinate(start)) and (end := plain_coordinate(end)):
            contig_name = contig if columns.contig is not None or columns.has_loci else ""
            spans.append(_RowSpan(contig_name, int(float(start)), int(float(end))))
    if (
        2 * len(spans) < len(table)
        and columns.base is None
        and not any(cells[columns.start] == "NA" for cells in table)
    ):
        raise _UnknownLayout(f"most of its first rows have no position. {_ADVICE}")
    return spans


def _neighbours(spans: list[_RowSpan]) -> list[tuple[_RowSpan, _RowSpan]]:
    return [(left, right) for left, right in pairwise(spans) if left.contig == right.contig]


def _are_consecutive(spans: list[_RowSpan]) -> bool:
    """Whether most rows are one position after the last. The rows of several samples may repeat a position."""
    steps = [right.start - left.start for left, right in _neighbours(spans) if right.start != left.start]
    return 2 * steps.count(1) > len(steps)


def _columns_without_header(file_name: str, table: list[list[str]]) -> CoverageColumns:
    """The hard case is three numbers a row: contig, position and depth, or contig, start and end."""
    width = len(table[0])
    if any(cells[0] == "*" for cells in table):
        raise _UnknownLayout(f"these are counts of reads for each contig. {_ADVICE}")

    # What speaks for reading the second column as a position, and the last as its depth?
    per_base = CoverageColumns(CoverageContent.DEPTHS, first_position=1, end=1, depths={"": width - 1})
    sites = _spans(per_base, table)
    sites_rise = all(site.start for site in sites) and all(
        left.start < right.start for left, right in _neighbours(sites)
    )
    sites_are_consecutive = _are_consecutive(sites)
    if width == 4 and sites_rise and all(len(cells[2]) == 1 and not cells[2].isdigit() for cells in table):
        return per_base  # Freyja's, with the reference's base in the third column

    # What speaks against reading the second and third as a start and an end?
    spans = [
        _RowSpan(cells[0], int(float(cells[1])), int(float(cells[2])))
        for cells in table
        if cells[1].isdigit() and cells[2].isdigit()
    ]
    cannot_be_ends = any(span.end < span.start for span in spans) or "." in table[0][2][:-2]
    overlap = any(right.start < left.end for left, right in _neighbours(spans))
    rest_are_numbers = all(map(NUMBER.fullmatch, table[0][3:]))
    is_bed = _is_bed(file_name)
    if sites_rise and rest_are_numbers and (cannot_be_ends or overlap) and (sites_are_consecutive or not is_bed):
        if width > 3 and (cannot_be_ends or sites_are_consecutive):
            raise _UnknownLayout("its columns of depths do not say whose they are. Add -H to samtools depth")
        if width == 3 and (sites_are_consecutive or (cannot_be_ends and _DEPTH_NAME.search(file_name))):
            return per_base
    if width == 3 and sites_rise and not is_bed and not _MASK_NAME.search(file_name):
        are_single_bases = all(span.end - span.start == 1 for span in spans) and len(spans) > 2
        if overlap or cannot_be_ends or ("depth" in file_name and not are_single_bases):
            raise _UnknownLayout(
                "its three columns may be a contig, a start and an end, or a contig, a position and a depth. Name "
                "the columns in a first line: chrom, start and end, or chrom, pos and depth"
            )
    if width == 3 and (cannot_be_ends or (overlap and sites_are_consecutive)):
        raise _UnknownLayout("its columns are not a start and an end, nor rising positions from 1 and their depths")

    # The rows are intervals. Do they have depths?
    has_named_regions = width == 5 and ".regions." in file_name  # mosdepth's
    if NUMBER.fullmatch(table[0][-1]) and (width == 4 or has_named_regions):
        return _columns_of_bedgraph(file_name, CoverageColumns(CoverageContent.DEPTHS, depths={"": width - 1}), table)
    if width == 4 and any(NUMBER.fullmatch(cells[3]) for cells in table) and not all(cells[3] for cells in table):
        raise _UnknownLayout("only some lines have a depth. Give one on every line, or keep only three columns")
    unexplained = table[0][3:]
    if width >= 6 and table[0][5] in ("+", "-", "."):  # BED6 or BED12, whose numbers have a known meaning
        unexplained = [] if width == 12 else table[0][6:]
    if any(map(NUMBER.fullmatch, unexplained)) and not _PRIMER.fullmatch(table[0][3]):
        raise _UnknownLayout(
            "a column after the third may be a depth or a score. Keep three columns, or four with the depth last, "
            "or name the columns in a first line. For several samples, add -H to mutstore coverage"
        )
    return _columns_of_plain_intervals(file_name, table)


def _is_bed(file_name: str) -> bool:
    return bool(re.search(r"\.(bed|bedgraph|bg)\b", file_name))


def _columns_of_bedgraph(file_name: str, columns: CoverageColumns, table: list[list[str]]) -> CoverageColumns:
    """For intervals with a number in the last column, which is usually a depth."""
    spans, values = _spans(columns, table), [cells[-1] for cells in table]
    pairs = _neighbours(spans)
    if any(span.end < span.start for span in spans) or (
        pairs and all(left.start == right.start for left, right in pairs)
    ):
        raise _UnknownLayout(f"its second and third columns are not a start and an end. {_ADVICE}")
    # Depths of 1, 2, 3 do begin a contig, but there the runs touch.
    touch = 2 * sum(right.start - left.end in (0, 1) for left, right in pairs) > len(pairs)
    if len(values) > 2 and not touch and values == [str(number + 1) for number in range(len(values))]:
        raise _UnknownLayout("its fourth column seems to number the rows. If it is no depth, keep only three columns")
    if _MASK_NAME.search(file_name) and all(
        value.isdigit() and int(value) <= _HIGHEST_DEPTH_IN_MASK for value in values
    ):
        return _columns_of_plain_intervals(file_name, table)
    measured = replace(columns, is_measured=touch or bool(_DEPTH_NAME.search(file_name)))
    return _columns_of_depth_intervals(file_name, measured, table, spans, is_mean=".regions." in file_name)


def _columns_of_depth_intervals(
    file_name: str, columns: CoverageColumns, table: list[list[str]], spans: list[_RowSpan], is_mean: bool
) -> CoverageColumns:
    """Decide whether the starts count from 0 or 1, and whether the depths are exact or means over each interval."""
    gaps = [right.start - left.end for left, right in _neighbours(spans)]
    # Where nothing shows that they count from 1, they are BED's, which at worst leaves one base of each unread.
    may_count_from_one = not _is_bed(file_name) and 0 not in gaps and all(span.start for span in spans)
    first = int(may_count_from_one and (2 * gaps.count(1) > len(gaps) or any(span.start == span.end for span in spans)))
    widths = [span.end - span.start + first for span in spans]
    values = [cells[index] for cells in table for index in columns.depths.values()]
    are_windows = len(widths) > 2 and widths[0] > 1 and 2 * widths.count(widths[0]) > len(widths)
    is_mean = is_mean or are_windows or any(re.search(r"[.,]\d*[1-9]\d*$", value) for value in values)
    if not is_mean or max(widths, default=1) == 1:
        return replace(columns, first_position=first)
    is_summary = 2 * sum(width > WIDEST_MEAN for width in widths) > len(widths)
    return replace(
        columns, content=CoverageContent.MEANS, first_position=first, is_measured=columns.is_measured and not is_summary
    )


def _columns_of_plain_intervals(file_name: str, table: list[list[str]]) -> CoverageColumns:
    """For intervals without depths: decide whether they are the read ones, the unread ones, or labelled one by one."""
    labels = {cells[3] for cells in table if len(cells) > 3}
    if any(map(_PRIMER.fullmatch, labels)):
        raise _UnknownLayout("this is a primer scheme, which does not say what was read")
    if any(DEPTH_BIN.fullmatch(label) or label.upper() in STATES for label in labels) or ".quantized." in file_name:
        return CoverageColumns(CoverageContent.STATES)
    if _MASK_NAME.search(file_name):
        # ARTIC's counts from 1. A mask of primers or repeats, or with no sample in its name, is everyone's.
        is_shared = bool(re.search(r"primer|repeat|problem|scheme", file_name) or _MASK_NAME.match(file_name))
        return CoverageColumns(
            CoverageContent.MASK, not is_shared, first_position=int("coverage_mask.txt" in file_name)
        )
    if hint := _HINT_OF_MASK.search(file_name):
        cause = f"with {hint[0]} in its name, this may list what was read or what was not"
        raise _UnknownLayout(f"{cause}. End the name in .mask.bed if it is a mask, and else take that word out")
    if doubtful := sorted(filter(_UNREAD_LABEL.fullmatch, labels)):
        raise _UnknownLayout(f"intervals called {doubtful[0]} may be unread. Keep only those that were read")
    return CoverageColumns(CoverageContent.INTERVALS, False)
