"""Loads consensus sequences from FASTA, unaligned or aligned. docs/inputs-consensus.md gives the rules."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.fasta import FastaRecord, count_records, read_fasta
from mutstore.formats.generic_names import is_generic
from mutstore.formats.input_files import ByteRange
from mutstore.genome.pieces import ConsensusSequence
from mutstore.loaders.batches import count_in_spans, in_batches, numbered_spans, spans_of, with_progress
from mutstore.loaders.consensus.aligned_fasta import ReferenceRow, reference_rows
from mutstore.loaders.consensus.record import (
    DISTANT,
    GAPS_UNREAD,
    LONGEST_REFERENCE,
    PARTLY_ALIGNED,
    PLAIN_LETTERS,
    ConsensusRecord,
    ConsensusReference,
    numbered_reference,
    read_record,
)
from mutstore.loaders.contract import FileNote, LoaderJob, LoaderOutput, RejectedRecord, SpoolWriter, UnusableRecord
from mutstore.loaders.report import FirstFew

_BATCH_LETTERS, _BATCH_RECORDS = 4_000_000, 500


class _Batch(NamedTuple):
    numbered_fasta: Path
    contigs: tuple[str, ...]
    gapped: list[ReferenceRow] | None  # None unless the records are aligned
    only_reference: set[str]  # names that are no samples
    records: Iterable[ConsensusRecord]


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    if job.reference.total_length > LONGEST_REFERENCE:
        raise InputError(
            job.path,
            f"consensus sequences need a reference of at most {LONGEST_REFERENCE:,} bases, and this one has "
            f"{job.reference.total_length:,}. Align them yourself and load the BAM or VCF",
        )
    notes: list[FileNote] = []
    remarked = {PARTLY_ALIGNED: FirstFew(), DISTANT: FirstFew(), GAPS_UNREAD: FirstFew()}
    for findings, remarks in job.engine.map(
        partial(_read_batch, job.write_to_spool, job.options.sample or job.name), _batches(job, notes)
    ):
        for remark, name in remarks:
            remarked[remark].extend([name])
        yield from findings
    yield from notes
    yield from (FileNote(f"records {remark}: {names}") for remark, names in remarked.items() if names.count)


def _records(job: LoaderJob) -> Iterator[ConsensusRecord]:
    records = read_fasta(job.path, job.progress)
    first = list(islice(records, 2))
    if not first:
        raise InputError(job.path, "the file holds no sequences")
    if job.options.sample and len(first) > 1 and len(job.reference.lengths) == 1:
        raise InputError(job.path, "`sample=` names one sample, but the file has several records. Leave it out")
    for number, (header, letters, line_width) in enumerate(chain(first, records), 1):
        yield ConsensusRecord(
            job.lone_name() if len(first) == 1 and is_generic(header) else header,
            number,
            ConsensusSequence(letters, line_width),
        )


@dataclass(frozen=True)
class _InFile:
    """Records that the worker reads for itself."""

    path: Path
    span: ByteRange

    def __iter__(self) -> Iterator[ConsensusRecord]:
        for number, (header, letters, width) in enumerate(read_fasta(self.path, span=self.span), self.span.before + 1):
            yield ConsensusRecord(header, number, ConsensusSequence(letters, width))


def _left_in_file(job: LoaderJob) -> list[_InFile]:
    """Empty if the file is not cut. A lone sample may be named for its file, which only `_records` does."""
    spans = [] if job.options.sample else spans_of(job, _BATCH_LETTERS, b">")
    counts = count_in_spans(job, count_records, spans)
    return [_InFile(job.path, span) for span in numbered_spans(spans, counts)] if sum(counts) > 1 else []


def _batches(job: LoaderJob, notes: list[FileNote]) -> Iterator[_Batch]:
    contigs = [job.reference.fetch(contig).encode() for contig in job.reference.lengths]
    fasta = numbered_reference(job.reference, job.scratch)
    widths = set(job.reference.lengths.values())
    gapped: list[ReferenceRow] | None = None
    only_reference: set[str] = set()
    in_file, is_aligned = _left_in_file(job), job.options.aligned
    # The reference's own row is looked for only once a row is met that may need it.
    may_need_row = partial(_may_need_row, widths)
    needs_row = is_aligned and any(job.engine.map(may_need_row, in_file))
    groups: Iterable[Iterable[ConsensusRecord]] = (
        with_progress(in_file, len(in_file), job.progress)
        if in_file
        else in_batches(_records(job), lambda record: len(record.sequence.letters), _BATCH_RECORDS, _BATCH_LETTERS)
    )
    for records in groups:
        if is_aligned and gapped is None and (needs_row if in_file else may_need_row(records)):
            gapped = reference_rows(
                map(_plain_row, read_fasta(job.path)), [c.translate(PLAIN_LETTERS) for c in contigs]
            )
            only_reference = {row.name for row in gapped if job.reference.resolve("".join(row.name.split()[:1]))}
            for row in gapped:
                role = "not a sample" if row.name in only_reference else "a sample too, unless it has the contig's name"
                notes.append(FileNote(f"row {row.name} gives the reference's columns, and is {role}"))
        yield _Batch(
            fasta, tuple(job.reference.lengths), (gapped or []) if is_aligned else None, only_reference, records
        )


def _may_need_row(widths: set[int], records: Iterable[ConsensusRecord]) -> bool:
    """Of several contigs, one with gaps may be as wide as another is without."""
    return len(widths) > 1 or any(len(record.sequence.letters) not in widths for record in records)


def _plain_row(record: FastaRecord) -> tuple[str, bytes]:
    return record.header, record.letters.translate(PLAIN_LETTERS)


_target = lru_cache(maxsize=1)(ConsensusReference)


def _read_batch(park: SpoolWriter, name: str, batch: _Batch) -> tuple[Iterable[LoaderOutput], list[tuple[str, str]]]:
    """The findings, and each remark with the name that it is about. A `name` overrules the headers."""
    target = _target(batch.numbered_fasta, batch.contigs)
    remarked: list[tuple[str, str]] = []

    def finding(record: ConsensusRecord) -> LoaderOutput:
        header, record = record.name, record._replace(name=name) if name else record
        try:
            found, remarks = read_record(record, target, batch.gapped)
        except UnusableRecord as reason:
            return RejectedRecord(record.name, record.place, str(reason))
        remarked.extend((remark, record.name) for remark in remarks)
        return replace(found, label=header) if name else found

    return park(finding(record) for record in batch.records if record.name not in batch.only_reference), remarked
