"""Loads the TSV that `ivar variants` writes: one sample's alleles, with their fractions and depths."""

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

_OPTIONAL = ("PASS", "REF_DP")
_ALT = re.compile(r"[A-Z*]?|-[A-Z]+|\+[A-Z*]+")
_NO_REF = "has N for REF"
_VERDICTS = {"TRUE": True, "T": True, "1": True, "PASS": True, "FALSE": False, "F": False, "0": False, "FAIL": False}
_LARGEST_COUNT = 2**31 - 1
_NOISE = 0.1  # of the reads. Failed alleles up to this are errors, and the other reads still tell the site


class _Allele(NamedTuple):
    fraction: float
    depth: int
    reference_reads: int
    passed: bool


class _OddRow(Exception):
    """iVar writes such a row, but it gives no allele."""

    def __init__(self, cause: str, start: int, stop: int) -> None:
        self.cause, self.site = cause, (start, stop)


class _Rows(NamedTuple):
    """Of one contig."""

    alleles: dict[Mutation, _Allele]
    odd_sites: dict[tuple[int, int], str]  # with the cause


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    sheet = Sheet(job.path)
    alleles = _alleles_by_contig(job, sheet)
    reference = job.reference
    name = job.lone_name()
    unread = listed = (yield from unread_by_sample(job, [name])).get(name)
    if unread is None:
        require_assume_covered(job, ONLY_VARIANTS, [name])
        unread, assumption = assumed_read(job, (), alleles)
        yield FileNote(assumption)
    parts: list[SamplePart] = []
    doubts = Counter[str]()
    for contig, length in reference.lengths.items():
        if contig in unread or contig in alleles:
            elsewhere = unread.get(contig, intervals.merged([(1, length)]))
            parts += parts_of(reference, contig, *_calls(job, alleles.get(contig, _Rows({}, {})), elsewhere, doubts))
    job.progress(1.0)
    yield from map(FileNote, sheet.notes)
    if listed is None and not alleles:
        yield FileNote(
            "the table has no rows, so the sample counts as the reference. iVar writes the same for no reads"
        )
    for cause, count in doubts.items():
        yield FileNote(f"sites left unread because an allele {cause}: {count:,}")
    yield ParsedSample(name, "", pack_parts(parts), job.options.fraction_in_calls, assumed_read=listed is None)


def _alleles_by_contig(job: LoaderJob, sheet: Sheet) -> dict[str, _Rows]:
    columns = {name: sheet.require(name) for name in IVAR_COLUMNS}
    columns |= {name: index for name in _OPTIONAL if (index := sheet.find(name)) is not None}
    contigs: defaultdict[str, _Rows] = defaultdict(lambda: _Rows({}, {}))
    for row in sheet.rows():
        try:
            contig, cells = _cells(job, columns, row)
            alleles, odd_sites = contigs[contig]
            # iVar repeats a row for each feature of the annotation that it lies in.
            if (pair := _read_row(job, contig, cells)) and alleles.setdefault(*pair) != pair[1]:
                raise ValueError("an earlier row gives this allele other figures. Give one file for each sample")
        except _OddRow as odd:
            odd_sites[odd.site] = odd.cause
        except ValueError as error:
            raise InputError(job.path, str(error), row.line) from error
        if row.line % 10_000 == 0:
            job.progress(sheet.share_read())
        if len(alleles) + len(odd_sites) > MOST_ALLELES:
            raise InputError(job.path, f"a contig may have at most {MOST_ALLELES:,} alleles. Raise iVar's -t")
    unknown = sum(cause == _NO_REF for rows in contigs.values() for cause in rows.odd_sites.values())
    if unknown > job.reference.total_length / 2:
        raise InputError(job.path, "REF is N at most positions. Run ivar variants again, with the reference as -r")
    return contigs


def _cells(job: LoaderJob, columns: dict[str, int], row: SheetRow) -> tuple[str, dict[str, str]]:
    """With the row's contig."""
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
    """None for a row that says nothing against the reference."""
    passed = _VERDICTS.get(cells.get("PASS", "TRUE").upper())
    if passed is None:
        raise ValueError(f"PASS is '{cells['PASS']}', not TRUE or FALSE")
    try:
        fraction = float(cells["ALT_FREQ"].replace(",", "."))
    except ValueError:
        fraction = -1
    position, depth = _count("POS", cells["POS"]), _count("TOTAL_DP", cells["TOTAL_DP"])
    reference_reads = _count("REF_DP", cells.get("REF_DP", "0"))
    ref, alt = (cells[column].upper().replace("U", "T") for column in ("REF", "ALT"))
    # An indel's reads are counted whatever their quality, and may outnumber the depth.
    if not 0 <= fraction <= 1 and depth and not (fraction > 1 and alt.startswith(("+", "-"))):
        raise ValueError(f"ALT_FREQ is '{cells['ALT_FREQ']}', not a number from 0 to 1")
    try:
        mutation = _mutation(job, contig, position, ref, alt)
    except _OddRow:
        if 0 <= fraction < job.options.fraction_in_calls:
            return None
        raise
    if mutation and not 0 <= fraction <= 1:
        raise _OddRow("has an ALT_FREQ that is no fraction", *_site(mutation, set()))
    return (mutation, _Allele(fraction, depth, reference_reads, passed)) if mutation else None


def _count(column: str, cell: str) -> int:
    try:
        cell = without_thousands_marks(cell)
    except ValueError as error:
        raise ValueError(f"{column} {error}") from error
    # iVar writes a depth of a million or more as 1.23457e+06.
    if re.fullmatch(r"[0-9]{1,10}(\.0)?|[0-9](\.[0-9]+)?[eE]\+?0?[0-9]", cell) and float(cell) <= _LARGEST_COUNT:
        return round(float(cell))
    raise ValueError(f"{column} is '{cell}', not a whole number written in plain digits")


def _mutation(job: LoaderJob, contig: str, position: int, ref: str, alt: str) -> Mutation | None:
    """An indel's row gives the base before it. None for the reference's base, which iVar lists if REF is lower case."""
    if len(ref) != 1 or not _ALT.fullmatch(alt):
        hint = ". A spreadsheet turns +A and -A into formulas: load the file that iVar wrote" * (alt[:1] in ("#", "="))
        raise ValueError(f"REF {ref[:40]!r} and ALT {alt[:40]!r} are not an allele as iVar writes one{hint}")
    length, actual = job.reference.lengths[contig], job.reference.fetch(contig, position, position)
    if ref == "N" and position > length:  # reads that overhang the end
        return None
    if ref == "N" and actual in ("A", "C", "G", "T"):
        raise _OddRow(_NO_REF, position, min(position + max(len(alt) - 1, 0) * alt.startswith("-"), length))
    check_ref(job.reference, contig, position, ref)
    if not alt or "*" in alt[1:]:  # reads that skip the base, as spliced ones do, or a padded insertion
        raise _OddRow("is empty or padded", position, position)
    if alt[0] == "+":
        return Mutation.insertion(contig, position, alt[1:])
    if alt[0] != "-":
        return None if alt == ref else Mutation.substitution(contig, position, alt)
    # A pileup has N for deleted bases that it does not know: past the end, or if it was made without the reference.
    if known := alt[1:].rstrip("N"):
        check_ref(job.reference, contig, position + 1, known)
    if (stop := position + len(alt) - 1) > length:
        raise _OddRow("deletes past the contig's end", min(position + 1, length), length)
    return Mutation.deletion(contig, position + 1, stop)


def _calls(job: LoaderJob, rows: _Rows, elsewhere: Intervals, doubts: Counter[str]) -> tuple[Calls, Intervals]:
    """The calls that stand, and what is unread once the sites of those in doubt are added to `elsewhere`."""
    calls, doubted = [], []
    measured = list(_with_deleted_reads(rows.alleles))
    doubts.update(rows.odd_sites.values())
    failed: defaultdict[int, float] = defaultdict(float)
    for mutation, allele in measured:
        failed[mutation.position] += 0 if allele.passed else allele.fraction
    for mutation, (fraction, depth, _, passed) in measured:
        is_definite = not mutation.bases.strip("ACGT")
        is_noise = (not is_definite and fraction < MAJORITY) or (not passed and failed[mutation.position] <= _NOISE)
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
    read = intervals.merged([(call.mutation.position, call.mutation.stop) for call in calls if _is_fixed(call)])
    substituted = {call.mutation.position for call in calls if call.mutation.kind is MutationKind.MUT}
    sites = intervals.merged([*(_site(mutation, substituted) for mutation in doubted), *rows.odd_sites])
    return Calls.of(calls), intervals.without(intervals.merged(np.concatenate([elsewhere, sites])), read)


def _is_fixed(call: Call) -> bool:
    return call.mutation.kind is MutationKind.DEL and call.fraction >= MAJORITY


def _site(mutation: Mutation, substituted: set[int]) -> tuple[int, int]:
    """The least that must be unread to take the sample out of this mutation's denominator."""
    if mutation.kind is not MutationKind.INS:
        return mutation.position, mutation.stop
    neighbour = mutation.position + (mutation.position in substituted)
    return neighbour, neighbour


def _with_deleted_reads(alleles: dict[Mutation, _Allele]) -> Iterator[tuple[Mutation, _Allele]]:
    """Counts, in a substitution's depth, the reads in which its base is deleted. By default iVar leaves them out.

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
