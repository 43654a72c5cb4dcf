"""Loads Nextclade's TSV or CSV, and metadata that carries its mutation columns. Each row is a sample."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.input_files import ByteRange
from mutstore.formats.sheets.sheet import Sheet
from mutstore.formats.sheets.workbook import is_workbook
from mutstore.genome.reference import Reference
from mutstore.loaders.batches import count_in_spans, in_batches, numbered_spans, read_span, spans_of, with_progress
from mutstore.loaders.contract import (
    EVERY_SAMPLE,
    FileNote,
    LoaderJob,
    LoaderOutput,
    LoadOptions,
    ParsedSample,
    RejectedRecord,
    SpoolWriter,
    UnusableRecord,
    pack_parts,
)
from mutstore.loaders.coverage.unread import ASSUMED_READ, UnreadByContig, require_assume_covered, unread_by_sample
from mutstore.loaders.nextclade.mutation_lists import MutationListReader
from mutstore.loaders.nextclade.table import AnalysedRow, NextcladeTable
from mutstore.loaders.sample_names.labels import sample_name_in

_BATCH_ROWS, _BATCH_CHARACTERS = 1000, 1 << 20

_Entries = Iterable[AnalysedRow | RejectedRecord]


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    sheet = Sheet(job.path)
    table = NextcladeTable(sheet, job.reference, job.options)
    unread = _unread_by_sample(job, table.contig, (yield from unread_by_sample(job, job.coverage)))
    lacking = [] if table.says_what_is_unread else _without_coverage(job, sheet, table)
    if lacking:
        cause = "the table does not say what was unread, as it would with missing, alignmentStart and alignmentEnd"
        require_assume_covered(job, cause, lacking)
    plan = _Plan(
        job.path, job.scratch, job.reference, job.options, table.contig, table.first_is_zero, unread, bool(lacking)
    )
    yield from map(FileNote, table.notes())
    if lacking:
        yield FileNote(ASSUMED_READ)
    spans = _spans(job)
    batches: Iterable[_Entries | ByteRange] = (
        with_progress(spans, len(spans), job.progress) if spans else _batches(job, sheet, table)
    )
    for findings in job.engine.map(partial(_read_batch, plan, job.write_to_spool), batches):
        yield from findings
    job.progress(1.0)


@dataclass(frozen=True)
class _Plan:
    path: Path
    scratch: Path  # which tells this job from any other
    reference: Reference
    options: LoadOptions
    contig: str
    first_is_zero: bool
    unread: dict[str, list[tuple[int, int]]]  # by sample, as in `Job.coverage`
    assumed_read: bool  # of the samples with no coverage


def _unread_by_sample(
    job: LoaderJob, contig: str, listed: dict[str, UnreadByContig]
) -> dict[str, list[tuple[int, int]]]:
    if EVERY_SAMPLE in listed and contig not in listed[EVERY_SAMPLE]:
        raise InputError(job.coverage_of(EVERY_SAMPLE)[0].path, f"it covers nothing of {contig}, the table's contig")
    whole = [(1, job.reference.lengths[contig])]
    return {name: [*map(tuple, gaps[contig].tolist())] if contig in gaps else whole for name, gaps in listed.items()}


def _listed_as(label: str, by_sample: Collection[str], job: "LoaderJob | _Plan") -> str:
    """Coverage is named for the sample, and a row may have its decorated header."""
    return (
        label if label in by_sample or not by_sample else sample_name_in(label, job.reference, job.options.name_pattern)
    )


def _without_coverage(job: LoaderJob, sheet: Sheet, table: NextcladeTable) -> list[str]:
    """Some such samples, if there are any."""
    if job.coverage_of(EVERY_SAMPLE):
        return []
    entries = map(table.entry, sheet.rows(keep_overlong=True))
    names = (
        entry.name
        for entry in entries
        if isinstance(entry, AnalysedRow) and _listed_as(entry.name, job.coverage, job) not in job.coverage
    )
    return list(islice(names, 3))


def _spans(job: LoaderJob) -> list[ByteRange]:
    """Empty if the table has a quote, since a line end may then lie inside a cell."""
    spans = [] if is_workbook(job.path) else spans_of(job, _BATCH_CHARACTERS)
    counts = count_in_spans(job, _count_lines, spans)
    return numbered_spans(spans, counts) if min(counts, default=0) >= 0 else []


def _count_lines(path: Path, span: ByteRange) -> int:
    """Negative if there is a quote."""
    text = read_span(path, span)
    return -1 if b'"' in text else len(text.splitlines())


_tables: dict[
    Path, NextcladeTable
] = {}  # a worker's last one, which may have read the whole file to tell how dates are spelt


def _entries(plan: _Plan, span: ByteRange) -> _Entries:
    if plan.scratch not in _tables:
        _tables.clear()
        _tables[plan.scratch] = NextcladeTable(Sheet(plan.path), plan.reference, plan.options)
    return _tables[plan.scratch].entries(span)


def _batches(job: LoaderJob, sheet: Sheet, table: NextcladeTable) -> Iterator[_Entries]:
    rows = sheet.rows(keep_overlong=True)
    for some in in_batches(rows, lambda row: sum(map(len, row.cells)), _BATCH_ROWS, _BATCH_CHARACTERS):
        job.progress(sheet.share_read() or 1.0)  # 0 once its last row is read
        yield [table.entry(row) for row in some]


def _read_batch(plan: _Plan, park: SpoolWriter, batch: _Entries | ByteRange) -> Iterable[LoaderOutput]:
    reader = MutationListReader(plan.reference, plan.contig, plan.first_is_zero)
    entries = _entries(plan, batch) if isinstance(batch, ByteRange) else batch
    return park(entry if isinstance(entry, RejectedRecord) else _finding(plan, reader, entry) for entry in entries)


def _finding(plan: _Plan, reader: MutationListReader, entry: AnalysedRow) -> ParsedSample | RejectedRecord:
    name, place = entry.name, f"line {entry.line}"
    unread = plan.unread.get(_listed_as(name, plan.unread, plan), plan.unread.get(EVERY_SAMPLE))
    try:
        pieces = pack_parts(reader.parts(entry.lists, unread or []))
    except UnusableRecord as error:
        return RejectedRecord(name, place, str(error))
    except ValueError as error:
        # Against another reference many rows would pass this check by chance, so none may load.
        raise InputError(plan.path, f"in sample {name}, {error}", entry.line) from error
    if not pieces:
        return RejectedRecord(name, place, "no base of it was read")
    assumed_read = plan.assumed_read and unread is None
    return ParsedSample(name, place, pieces, assumed_read=assumed_read, date=entry.date, metadata=entry.metadata)
