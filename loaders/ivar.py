"""Loads the TSV that `ivar variants` writes: one sample's alleles, with their fractions and depths.

The table lists only variants, so `coverage/` says where the sample was read. An allele that is in doubt, such as one
that failed iVar's test, is not stored, and its site becomes unread so that it does not count as wild type either.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mutstore.errors import InputError
from mutstore.formats.sheets.delimited import without_thousands_marks
from mutstore.formats.sheets.sheet import Sheet, SheetRow
from mutstore.genome import intervals
from mutstore.genome.calls import Call, Calls
from mutstore.genome.codons import MAJORITY
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.part import SamplePart, parts_of
from mutstore.loaders.alleles import check_ref
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput, ParsedSample, pack_parts
from mutstore.loaders.coverage.unread import ONLY_VARIANTS, assumed_read, require_assume_covered, unread_by_sample
from mutstore.loaders.kinds import IVAR_COLUMNS

MOST_ALLELES = 2_000_000

_OPTIONAL_COLUMNS = ("PASS", "REF_DP")
_ALT = re.compile(r"[A-Z*]?|-[A-Z]+|\+[A-Z*]+")
_REF_IS_N = "has N for REF"
_PASS_VALUES = {"TRUE": True, "T": True, "1": True, "PASS": True, "FALSE": False, "F": False, "0": False, "FAIL": False}
_LARGEST_COUNT = 2**31 - 1
# Failed alleles that together have at most this share of a site's reads are sequencing errors, and the site stays read.
_NOISE = 0.1


class _Allele(NamedTuple):
    fraction: float
    depth: int
    reference_reads: int
    passed: bool


class _DoubtfulRow(Exception):
    """A row that iVar does write, but that gives no allele. Its site becomes unread."""

    def __init__(self, cause: str, start: int, stop: int) -> None:
        self.cause = cause
        self.site = start, stop


class _ContigRows(NamedTuple):
    alleles: dict[Mutation, _Allele]
    doubtful_sites: dict[tuple[int, int], str]  # the cause, by first and last position


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    sheet = Sheet(job.path)
    rows_by_contig = _alleles_by_contig(job, sheet)
    name = job.lone_name()
    unread = (yield from unread_by_sample(job, [name])).get(name)
    is_assumed = unread is None
    if unread is None:
        require_assume_covered(job, ONLY_VARIANTS, [name])
        unread, assumption = assumed_read(job, (), rows_by_contig)
        yield FileNote(assumption)

    parts: list[SamplePart] = []
    doubts = Counter[str]()
    for contig, length in job.reference.lengths.items():
        if contig in unread or contig in rows_by_contig:
            uncovered = unread.get(contig, intervals.merged([(1, length)]))
            rows = rows_by_contig.get(contig, _ContigRows({}, {}))
            parts += parts_of(job.reference, contig, *_calls_and_unread(job, rows, uncovered, doubts))
    job.progress(1.0)
    yield from map(FileNote, sheet.notes)
    if is_assumed and not rows_by_contig:
        yield FileNote(
            "the table has no rows, so the sample counts as the reference. iVar writes the same for no reads"
        )
    for cause, count in doubts.items():
        yield FileNote(f"sites left unread because an allele {cause}: {count:,}")
    yield ParsedSample(name, "", pack_parts(parts), job.options.fraction_in_calls, assumed_read=is_assumed)


def _alleles_by_contig(job: LoaderJob, sheet: Sheet) -> dict[str, _ContigRows]:
    columns = {name: sheet.require(name) for name in IVAR_COLUMNS}
    columns |= {name: index for name in _OPTIONAL_COLUMNS if (index := sheet.find(name)) is not None}
    contigs: defaultdict[str, _ContigRows] = defaultdict(lambda: _ContigRows({}, {}))
    for row in sheet.rows():
        try:
            contig, cells = _contig_and_cells(job, columns, row)
            alleles, doubtful_sites = contigs[contig]
            # iVar repeats a row for each feature of the annotation that it lies in.
            if (pair := _read_row(job, contig, cells)) and alleles.setdefault(*pair) != pair[1]:
                raise ValueError("an earlier row gives this allele other figures. Give one file for each sample")
        except _DoubtfulRow as doubt:
            doubtful_sites[doubt.site] = doubt.cause
        except ValueError as error:
            raise InputError(job.path, str(error), row.line) from error
        if row.line % 10_000 == 0:
            job.progress(sheet.share_read())
        if len(alleles) + len(doubtful_sites) > MOST_ALLELES:
            raise InputError(job.path, f"a contig may have at most {MOST_ALLELES:,} alleles. Raise iVar's -t")
    sites_without_ref = sum(cause == _REF_IS_N for rows in contigs.values() for cause in rows.doubtful_sites.values())
    if sites_without_ref > job.reference.total_length / 2:
        raise InputError(job.path, "REF is N at most positions. Run ivar variants again, with the reference as -r")
    return contigs


def _contig_and_cells(job: LoaderJob, columns: dict[str, int], row: SheetRow) -> tuple[str, dict[str, str]]:
    """The row's contig, and its cells by the name of their column."""
    if row.written_cells <= max(columns.values()):
        raise ValueError(f"the row has only {row.written_cells} of the {len(row.cells)} cells. Was the file cut short?")
    cells = {name: row.cells[index] for name, index in columns.items()}
    if empty := [name for name, cell in cells.items() if not cell and name != "ALT"]:
        raise ValueError(f"the row has no {', '.join(empty)}. Every row below the header must be an allele")
    contig = job.reference.resolve(cells["REGION"])
    if contig is None:
        raise ValueError(job.reference.unknown_contig(cells["REGION"]))
    return contig, cells


def _read_row(job: LoaderJob, contig: str, cells: dict[str, str]) -> tuple[Mutation, _Allele] | None:
    """The row's mutation and its figures. None for a row that says nothing against the reference."""
    passed = _PASS_VALUES.get(cells.get("PASS", "TRUE").upper())
    if passed is None:
        raise ValueError(f"PASS is '{cells['PASS']}', not TRUE or FALSE")
    try:
        fraction = float(cells["ALT_FREQ"].replace(",", "."))
    except ValueError:
        fraction = -1
    position, depth = _whole_number("POS", cells["POS"]), _whole_number("TOTAL_DP", cells["TOTAL_DP"])
    reference_reads = _whole_number("REF_DP", cells.get("REF_DP", "0"))
    ref, alt = (cells[column].upper().replace("U", "T") for column in ("REF", "ALT"))
    # An indel's reads are counted whatever their quality, and may outnumber the depth.
    if not 0 <= fraction <= 1 and depth and not (fraction > 1 and alt.startswith(("+", "-"))):
        raise ValueError(f"ALT_FREQ is '{cells['ALT_FREQ']}', not a number from 0 to 1")
    try:
        mutation = _mutation(job, contig, position, ref, alt)
    except _DoubtfulRow:
        if 0 <= fraction < job.options.fraction_in_calls:
            return None
        raise
    if mutation and not 0 <= fraction <= 1:
        raise _DoubtfulRow("has an ALT_FREQ that is no fraction", *_site_to_mask(mutation, set()))
    return (mutation, _Allele(fraction, depth, reference_reads, passed)) if mutation else None


def _whole_number(column: str, cell: str) -> int:
    try:
        cell = without_thousands_marks(cell)
    except ValueError as error:
        raise ValueError(f"{column} {error}") from error
    # iVar writes a depth of a million or more as 1.23457e+06.
    if re.fullmatch(r"[0-9]{1,10}(\.0)?|[0-9](\.[0-9]+)?[eE]\+?0?[0-9]", cell) and float(cell) <= _LARGEST_COUNT:
        return round(float(cell))
    raise ValueError(f"{column} is '{cell}', not a whole number written in plain digits")


def _mutation(job: LoaderJob, contig: str, position: int, ref: str, alt: str) -> Mutation | None:
    """An indel's row gives the base before it, and +ACG or -ACG as ALT.

    None for the reference's own base, which iVar lists if the reference is in lower case.
    """
    if len(ref) != 1 or not _ALT.fullmatch(alt):
        cause = f"REF {ref[:40]!r} and ALT {alt[:40]!r} are not an allele as iVar writes one"
        if alt.startswith(("#", "=")):
            cause += ". A spreadsheet turns +A and -A into formulas: load the file that iVar wrote"
        raise ValueError(cause)
    length = job.reference.lengths[contig]
    actual = job.reference.fetch(contig, position, position)
    if ref == "N" and position > length:  # reads that overhang the end
        return None
    if ref == "N" and actual in ("A", "C", "G", "T"):
        deleted = len(alt) - 1 if alt.startswith("-") else 0
        raise _DoubtfulRow(_REF_IS_N, position, min(position + deleted, length))
    check_ref(job.reference, contig, position, ref)
    if not alt or "*" in alt[1:]:  # reads that skip the base, as spliced ones do, or a padded insertion
        raise _DoubtfulRow("is empty or padded", position, position)
    if alt[0] == "+":
        return Mutation.insertion(contig, position, alt[1:])
    if alt[0] != "-":
        return None if alt == ref else Mutation.substitution(contig, position, alt)
    # A pileup has N for deleted bases that it does not know: past the end, or if it was made without the reference.
    if known_bases := alt[1:].rstrip("N"):
        check_ref(job.reference, contig, position + 1, known_bases)
    stop = position + len(alt) - 1
    if stop > length:
        raise _DoubtfulRow("deletes past the contig's end", min(position + 1, length), length)
    return Mutation.deletion(contig, position + 1, stop)


def _calls_and_unread(
    job: LoaderJob, rows: _ContigRows, uncovered: Intervals, doubts: Counter[str]
) -> tuple[Calls, Intervals]:
    """A contig's calls, and what is unread: `uncovered` and the sites of alleles in doubt.

    Each doubt is counted in `doubts`, by its cause.
    """
    calls, doubted = [], []
    alleles = list(_with_deleted_reads(rows.alleles))
    doubts.update(rows.doubtful_sites.values())
    failed_fraction: defaultdict[int, float] = defaultdict(float)
    for mutation, allele in alleles:
        failed_fraction[mutation.position] += 0 if allele.passed else allele.fraction
    for mutation, (fraction, depth, _, passed) in alleles:
        is_definite = not mutation.bases.strip("ACGT")
        is_noise = (not is_definite and fraction < MAJORITY) or (
            not passed and failed_fraction[mutation.position] <= _NOISE
        )
        if depth < job.min_depth:
            doubt = f"has a depth under {job.min_depth}"
        elif fraction < job.options.fraction_in_calls or not fraction or is_noise:
            continue
        elif not passed or not is_definite:
            doubt = "failed iVar's test (PASS is FALSE)" if is_definite else "has a letter other than A, C, G and T"
        else:
            calls.append(Call(mutation, fraction, depth))
            continue
        doubted.append(mutation)
        doubts[doubt] += 1
    # A base that is called or deleted was read, whatever else was seen there.
    deleted = intervals.merged(
        [(call.mutation.position, call.mutation.stop) for call in calls if _is_majority_deletion(call)]
    )
    substituted = {call.mutation.position for call in calls if call.mutation.kind is MutationKind.MUT}
    sites = intervals.merged([*(_site_to_mask(mutation, substituted) for mutation in doubted), *rows.doubtful_sites])
    return Calls.of(calls), intervals.without(intervals.merged(np.concatenate([uncovered, sites])), deleted)


def _is_majority_deletion(call: Call) -> bool:
    return call.mutation.kind is MutationKind.DEL and call.fraction >= MAJORITY


def _site_to_mask(mutation: Mutation, substituted: set[int]) -> tuple[int, int]:
    """The fewest positions that must be unread to take the sample out of this mutation's denominator."""
    if mutation.kind is not MutationKind.INS:
        return mutation.position, mutation.stop
    neighbour = mutation.position + (mutation.position in substituted)
    return neighbour, neighbour


def _with_deleted_reads(alleles: dict[Mutation, _Allele]) -> Iterator[tuple[Mutation, _Allele]]:
    """Add to a substitution's depth the reads in which its base is deleted. By default iVar leaves them out.

    Otherwise a few misaligned reads inside a deletion that nearly all reads have would make a majority substitution.
    """
    with_base: Counter[int] = Counter()
    deleted: Counter[int] = Counter()
    for mutation, allele in alleles.items():
        reads = round(allele.fraction * allele.depth)
        if mutation.kind is MutationKind.MUT:
            with_base[mutation.position] += reads
        elif mutation.kind is MutationKind.DEL and allele.passed:
            deleted.update(dict.fromkeys(range(mutation.position, mutation.stop + 1), reads))
    for mutation, allele in alleles.items():
        if mutation.kind is MutationKind.MUT and mutation.position in deleted:
            depth = allele.reference_reads + with_base[mutation.position] + deleted[mutation.position]
            if depth > allele.depth:
                allele = allele._replace(fraction=allele.fraction * allele.depth / depth, depth=depth)
        yield mutation, allele
