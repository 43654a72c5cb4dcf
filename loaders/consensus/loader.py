"""Loads consensus sequences from FASTA, unaligned or aligned. See docs/inputs-consensus.md.

This module cuts the file into batches of records for the workers. `record.py` reads each record.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.fasta import count_records, read_fasta
from mutstore.formats.generic_names import is_generic
from mutstore.formats.input_files import ByteRange
from mutstore.genome.pieces import ConsensusSequence
from mutstore.loaders.batches import count_in_spans, in_batches, numbered_spans, spans_of, with_progress
from mutstore.loaders.consensus.aligned_fasta import ReferenceRow, find_reference_rows
from mutstore.loaders.consensus.record import (
    DISTANT,
    GAPS_UNREAD,
    LONGEST_REFERENCE,
    PARTLY_ALIGNED,
    PLAIN_LETTERS,
    ConsensusRecord,
    ConsensusReference,
    read_record,
    write_numbered_fasta,
)
from mutstore.loaders.contract import (
    EmptyRecord,
    FileNote,
    LoaderJob,
    LoaderOutput,
    RejectedRecord,
    SpoolWriter,
    UnusableRecord,
)
from mutstore.loaders.report import FirstFew

_BATCH_LETTERS, _BATCH_RECORDS = 4_000_000, 500


class _FastaBatch(NamedTuple):
    """One worker's task."""

    numbered_fasta: Path  # the reference
    contigs: tuple[str, ...]
    reference_rows: list[ReferenceRow] | None  # None unless the records are aligned
    not_samples: set[str]  # the headers of rows that are only the reference
    records: Iterable[ConsensusRecord]


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    if job.reference.total_length > LONGEST_REFERENCE:
        raise InputError(
            job.path,
            f"consensus sequences need a reference of at most {LONGEST_REFERENCE:,} bases, and this one has "
            f"{job.reference.total_length:,}. Align them yourself and load the BAM or VCF",
        )
    notes: list[FileNote] = []
    names_by_warning = {PARTLY_ALIGNED: FirstFew(), DISTANT: FirstFew(), GAPS_UNREAD: FirstFew()}
    read_batch = partial(_read_batch, job.write_to_spool, job.options.sample or job.planned_name)
    for outputs, warnings in job.engine.map(read_batch, _batches(job, notes)):
        for warning, name in warnings:
            names_by_warning[warning].extend([name])
        yield from outputs
    yield from notes
    yield from (FileNote(f"records {warning}: {names}") for warning, names in names_by_warning.items() if names.count)


def _batches(job: LoaderJob, notes: list[FileNote]) -> Iterator[_FastaBatch]:
    """Adds to `notes` which rows of an alignment were taken for the reference."""
    numbered_fasta = write_numbered_fasta(job.reference, job.scratch)
    contigs = tuple(job.reference.lengths)
    spans = _spans_for_executors(job)
    groups: Iterable[Iterable[ConsensusRecord]]
    if spans:
        groups = with_progress(spans, len(spans), job.progress)
    else:
        groups = in_batches(_records(job), lambda record: len(record.sequence.letters), _BATCH_RECORDS, _BATCH_LETTERS)
    if not job.options.aligned:
        yield from (_FastaBatch(numbered_fasta, contigs, None, set(), records) for records in groups)
        return

    # Finding the reference's row takes a pass over the file, so it waits until some row may need it.
    needs_rows = partial(_may_have_insertion_columns, set(job.reference.lengths.values()))
    a_span_needs_rows = any(job.engine.map(needs_rows, spans))
    rows: list[ReferenceRow] | None = None
    not_samples: set[str] = set()
    for records in groups:
        if rows is None and (a_span_needs_rows if spans else needs_rows(records)):
            rows = _reference_rows(job)
            not_samples = {row.name for row in rows if job.reference.resolve("".join(row.name.split()[:1]))}
            for row in rows:
                role = "not a sample" if row.name in not_samples else "a sample too, unless it has the contig's name"
                notes.append(FileNote(f"row {row.name} gives the reference's columns, and is {role}"))
        yield _FastaBatch(numbered_fasta, contigs, rows or [], not_samples, records)


def _records(job: LoaderJob) -> Iterator[ConsensusRecord]:
    records = read_fasta(job.path, job.progress)
    first_two = list(islice(records, 2))
    if not first_two:
        raise InputError(job.path, "the file holds no sequences")
    if job.options.sample and len(first_two) > 1 and len(job.reference.lengths) == 1:
        raise InputError(job.path, "`sample=` names one sample, but the file has several records. Leave it out")
    for number, (header, letters, line_width) in enumerate(chain(first_two, records), 1):
        yield ConsensusRecord(
            job.lone_name() if len(first_two) == 1 and is_generic(header) else header,
            number,
            ConsensusSequence(letters, line_width),
        )


@dataclass(frozen=True)
class _RecordsInSpan:
    """Records that an executor reads from the file itself."""

    path: Path
    span: ByteRange

    def __iter__(self) -> Iterator[ConsensusRecord]:
        for number, (header, letters, width) in enumerate(read_fasta(self.path, span=self.span), self.span.before + 1):
            yield ConsensusRecord(header, number, ConsensusSequence(letters, width))


def _spans_for_executors(job: LoaderJob) -> list[_RecordsInSpan]:
    """Empty unless the file is worth cutting. A file of one sample never is, since only `_records` can name it."""
    spans = [] if job.options.sample else spans_of(job, _BATCH_LETTERS, b">")
    counts = count_in_spans(job, count_records, spans)
    return [_RecordsInSpan(job.path, span) for span in numbered_spans(spans, counts)] if sum(counts) > 1 else []


def _may_have_insertion_columns(widths: set[int], records: Iterable[ConsensusRecord]) -> bool:
    """Whether a row is not as wide as the reference.

    With contigs of several lengths the width proves nothing: one with gaps may be as wide as another without.
    """
    return len(widths) > 1 or any(len(record.sequence.letters) not in widths for record in records)


def _reference_rows(job: LoaderJob) -> list[ReferenceRow]:
    contigs = [job.reference.fetch(contig).encode().translate(PLAIN_LETTERS) for contig in job.reference.lengths]
    rows = ((record.header, record.letters.translate(PLAIN_LETTERS)) for record in read_fasta(job.path))
    return find_reference_rows(rows, contigs)


# A worker keeps the reference and its seed index from one batch to the next.
_worker_reference = lru_cache(maxsize=1)(ConsensusReference)


def _read_batch(
    write_to_spool: SpoolWriter, sample_name: str, batch: _FastaBatch
) -> tuple[Iterable[LoaderOutput], list[tuple[str, str]]]:
    """The batch's output, and each warning with the record that it is about. A `sample_name` overrules the headers."""
    target = _worker_reference(batch.numbered_fasta, batch.contigs)
    warnings: list[tuple[str, str]] = []

    def output_of(record: ConsensusRecord) -> LoaderOutput:
        header = record.name
        if sample_name:
            record = record._replace(name=sample_name)
        try:
            sample, record_warnings = read_record(record, target, batch.reference_rows)
        except UnusableRecord as reason:
            return RejectedRecord(record.name, record.place, str(reason), isinstance(reason, EmptyRecord))
        warnings.extend((warning, record.name) for warning in record_warnings)
        return replace(sample, label=header) if sample_name else sample

    outputs = write_to_spool(output_of(record) for record in batch.records if record.name not in batch.not_samples)
    return outputs, warnings
