"""Loads Nextclade's TSV or CSV, and metadata files that carry its mutation columns. Each row is a sample."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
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

_Rows = Iterable[AnalysedRow | RejectedRecord]
_Ranges = list[tuple[int, int]]


@dataclass(frozen=True)
class _TableSettings:
    """What a worker needs to read a batch of rows. Two are equal if they belong to the same job."""

    scratch: Path  # no other job has it
    path: Path = field(compare=False)
    reference: Reference = field(compare=False)
    options: LoadOptions = field(compare=False)
    contig: str = field(compare=False)
    first_is_zero: bool = field(compare=False)
    unread: dict[str, _Ranges] = field(compare=False)  # from coverage files, with the keys of `LoaderJob.coverage`
    assumed_read: bool = field(compare=False)  # for the samples without coverage files


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    sheet = Sheet(job.path)
    table = NextcladeTable(sheet, job.reference, job.options)
    unread_by_contig = yield from unread_by_sample(job, job.coverage)
    unread = _unread_on_contig(job, table.contig, unread_by_contig)
    without_coverage = [] if table.says_what_is_unread else _samples_without_coverage(job, sheet, table)
    if without_coverage:
        cause = "the table does not say what was unread, as it would with missing, alignmentStart and alignmentEnd"
        require_assume_covered(job, cause, without_coverage)
    yield from map(FileNote, table.notes())
    if without_coverage:
        yield FileNote(ASSUMED_READ)

    settings = _TableSettings(
        scratch=job.scratch,
        path=job.path,
        reference=job.reference,
        options=job.options,
        contig=table.contig,
        first_is_zero=table.first_is_zero,
        unread=unread,
        assumed_read=bool(without_coverage),
    )
    spans = _spans_for_executors(job)
    batches: Iterable[_Rows | ByteRange] = (
        with_progress(spans, len(spans), job.progress) if spans else _batches(job, sheet, table)
    )
    for outputs in job.engine.map(partial(_read_batch, settings, job.write_to_spool), batches):
        yield from outputs
    job.progress(1.0)


def _unread_on_contig(job: LoaderJob, contig: str, unread: dict[str, UnreadByContig]) -> dict[str, _Ranges]:
    if EVERY_SAMPLE in unread and contig not in unread[EVERY_SAMPLE]:
        raise InputError(job.coverage_of(EVERY_SAMPLE)[0].path, f"it covers nothing of {contig}, the table's contig")
    whole = [(1, job.reference.lengths[contig])]
    return {name: [*map(tuple, gaps[contig].tolist())] if contig in gaps else whole for name, gaps in unread.items()}


def _coverage_key(label: str, keys: Collection[str], reference: Reference, options: LoadOptions) -> str:
    """Coverage files are listed under the sample's name, while a row may have its whole FASTA header."""
    return label if label in keys or not keys else sample_name_in(label, reference, options.name_pattern)


def _samples_without_coverage(job: LoaderJob, sheet: Sheet, table: NextcladeTable) -> list[str]:
    """The first three, which is enough for a message."""
    if job.coverage_of(EVERY_SAMPLE):
        return []
    rows = map(table.parse_row, sheet.rows(keep_overlong=True))
    names = (row.name for row in rows if isinstance(row, AnalysedRow))
    lacking = (
        name for name in names if _coverage_key(name, job.coverage, job.reference, job.options) not in job.coverage
    )
    return list(islice(lacking, 3))


def _spans_for_executors(job: LoaderJob) -> list[ByteRange]:
    """Empty unless the file is worth cutting. A table with quotes is not cut, since a cell may then hold a line end."""
    spans = [] if is_workbook(job.path) else spans_of(job, _BATCH_CHARACTERS)
    counts = count_in_spans(job, _count_lines, spans)
    return numbered_spans(spans, counts) if min(counts, default=0) >= 0 else []


def _count_lines(path: Path, span: ByteRange) -> int:
    """The span's lines, or -1 if it has a quote."""
    text = read_span(path, span)
    return -1 if b'"' in text else len(text.splitlines())


def _batches(job: LoaderJob, sheet: Sheet, table: NextcladeTable) -> Iterator[_Rows]:
    rows = sheet.rows(keep_overlong=True)
    for batch in in_batches(rows, lambda row: sum(map(len, row.cells)), _BATCH_ROWS, _BATCH_CHARACTERS):
        job.progress(sheet.share_read() or 1.0)  # 0 once its last row is read
        yield [table.parse_row(row) for row in batch]


@lru_cache(maxsize=1)
def _worker_table(settings: _TableSettings) -> NextcladeTable:
    """An executor keeps the table between spans, since it may take the whole file to tell how dates are written."""
    return NextcladeTable(Sheet(settings.path), settings.reference, settings.options)


def _read_batch(
    settings: _TableSettings, write_to_spool: SpoolWriter, batch: _Rows | ByteRange
) -> Iterable[LoaderOutput]:
    reader = MutationListReader(settings.reference, settings.contig, settings.first_is_zero)
    rows = _worker_table(settings).parse_span(batch) if isinstance(batch, ByteRange) else batch
    return write_to_spool(row if isinstance(row, RejectedRecord) else _sample_of(settings, reader, row) for row in rows)


def _sample_of(settings: _TableSettings, reader: MutationListReader, row: AnalysedRow) -> ParsedSample | RejectedRecord:
    place = f"line {row.line}"
    key = _coverage_key(row.name, settings.unread, settings.reference, settings.options)
    unread = settings.unread.get(key, settings.unread.get(EVERY_SAMPLE))
    try:
        pieces = pack_parts(reader.parts(row.lists, unread or []))
    except UnusableRecord as error:
        return RejectedRecord(row.name, place, str(error))
    except ValueError as error:
        # Against another reference many rows would pass this check by chance, so none may load.
        raise InputError(settings.path, f"in sample {row.name}, {error}", row.line) from error
    if not pieces:
        return RejectedRecord(row.name, place, "no base of it was read", is_empty=True)
    is_assumed = settings.assumed_read and unread is None
    return ParsedSample(row.name, place, pieces, assumed_read=is_assumed, date=row.date, metadata=row.metadata)
