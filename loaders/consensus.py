"""Loads consensus sequences from FASTA, unaligned or aligned. docs/inputs-consensus.md gives the rules."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.fasta import FastaRecord, read_fasta
from mutstore.genome._align import differences
from mutstore.genome.part import parts_of
from mutstore.genome.pieces import GivenSequence, digest_of, pack_sequence
from mutstore.genome.reference import Reference
from mutstore.loaders.consensus_blocks import completed
from mutstore.loaders.consensus_placing import Placer
from mutstore.loaders.consensus_reading import LOWEST_IDENTITY, Stretch, Unusable, calls_of, reconciled, trusted
from mutstore.loaders.consensus_rows import ReferenceRow, read_row, reference_rows
from mutstore.loaders.contract import Finding, Found, Job, Note, Rejected, packed

LONGEST_REFERENCE = 20_000_000
FEWEST_BASES = 50
_LONGEST_RECORD = 2 * LONGEST_REFERENCE
_BATCH_LETTERS, _BATCH_RECORDS = 4_000_000, 500
_NOTED_LEFT_OUT = 200
_NOTED_IDENTITY = 0.85

_FOREIGN = b"!"
_MEANINGS = dict(zip(b"ACGTRYSWKMBDHVN-UX?.~", b"ACGTRYSWKMBDHVN-TNN--", strict=True))
_PLAIN = bytes(_MEANINGS.get(letter, _FOREIGN[0]) for letter in bytes(range(256)).upper())

_PARTLY_ALIGNED = f"with over {_NOTED_LEFT_OUT} bases that were not aligned to their contig and give no calls"
_DISTANT = f"under {_NOTED_IDENTITY:.0%} identical to the reference, so perhaps of another type or species"


class _Record(NamedTuple):
    name: str
    number: int
    sequence: GivenSequence


class _Batch(NamedTuple):
    numbered_fasta: Path
    contigs: tuple[str, ...]
    aligned: bool
    reference_rows: list[ReferenceRow]
    records: list[_Record]


def read(job: Job) -> Iterator[Finding]:
    if job.reference.total_length > LONGEST_REFERENCE:
        raise InputError(
            job.path,
            f"consensus sequences need a reference of at most {LONGEST_REFERENCE:,} bases, and this one has "
            f"{job.reference.total_length:,}. Align them yourself and load the BAM or VCF",
        )
    notes: list[Note] = []
    remarked: dict[str, list[str]] = {_PARTLY_ALIGNED: [], _DISTANT: []}
    for results in job.engine.map(_read_batch, _batches(job, notes)):
        for finding, remarks in results:
            for remark in remarks:
                remarked[remark].append(finding.name)
            yield finding
    yield from notes
    yield from (Note(f"records {remark}: {some_of(names)}") for remark, names in remarked.items() if names)


def _records(job: Job) -> Iterator[_Record]:
    records = read_fasta(job.path, job.progress)
    first = list(islice(records, 2))
    if not first:
        raise InputError(job.path, "the file holds no sequences")
    if job.options.sample and len(first) > 1 and len(job.reference.lengths) == 1:
        raise InputError(job.path, "--sample names one sample, but the file has several records. Leave it out")
    alone = len(first) == 1 or job.options.sample
    for number, (header, letters, line_width) in enumerate(chain(first, records), 1):
        yield _Record(job.lone_name(header) if alone else header, number, GivenSequence(letters, line_width))


def _batches(job: Job, notes: list[Note]) -> Iterator[_Batch]:
    contigs = [job.reference.fetch(contig).encode() for contig in job.reference.lengths]
    text = b"".join(b">%d\n%s\n" % numbered for numbered in enumerate(contigs))
    fasta = job.scratch / f"{digest_of(text)}.fasta"  # workers keep their index under this name
    fasta.write_bytes(text)
    widths = set(job.reference.lengths.values())
    gapped: list[ReferenceRow] | None = None
    only_reference: set[str] = set()
    for records in _in_groups(_records(job)):
        if job.options.aligned and gapped is None and any(len(r.sequence.letters) not in widths for r in records):
            gapped = reference_rows(map(_plain_row, read_fasta(job.path)), [c.translate(_PLAIN) for c in contigs])
            only_reference = {row.name for row in gapped if job.reference.resolve("".join(row.name.split()[:1]))}
            for row in gapped:
                role = "not a sample" if row.name in only_reference else "a sample too, unless it has the contig's name"
                notes.append(Note(f"row {row.name} gives the reference's columns, and is {role}"))
        records = [record for record in records if record.name not in only_reference]
        yield _Batch(fasta, tuple(job.reference.lengths), job.options.aligned, gapped or [], records)


def _plain_row(record: FastaRecord) -> tuple[str, bytes]:
    return record.header, record.letters.translate(_PLAIN)


def _in_groups(records: Iterator[_Record]) -> Iterator[list[_Record]]:
    group: list[_Record] = []
    letters = 0
    for record in records:
        group.append(record)
        letters += len(record.sequence.letters)
        if letters >= _BATCH_LETTERS or len(group) == _BATCH_RECORDS:
            yield group
            group, letters = [], 0
    if group:
        yield group


class _Target:
    """The reference, as one process holds it between batches."""

    def __init__(self, numbered_fasta: Path, names: tuple[str, ...]) -> None:
        given = [record.letters for record in read_fasta(numbered_fasta)]
        self.reference = Reference.from_sequences({n: bases.decode() for n, bases in zip(names, given, strict=True)})
        self.names = names
        self.contigs = [bases.translate(_PLAIN) for bases in given]
        self._fasta = numbered_fasta

    @cached_property
    def placer(self) -> Placer:
        return Placer(self.contigs, self._fasta)


_target = lru_cache(maxsize=1)(_Target)


def _read_batch(batch: _Batch) -> list[tuple[Found | Rejected, list[str]]]:
    target = _target(batch.numbered_fasta, batch.contigs)
    results: list[tuple[Found | Rejected, list[str]]] = []
    for record in batch.records:
        place = f"record {record.number}"
        try:
            results.append(_read_record(record, place, target, batch))
        except Unusable as reason:
            results.append((Rejected(record.name, place, str(reason)), []))
    return results


def _read_record(record: _Record, place: str, target: _Target, batch: _Batch) -> tuple[Found, list[str]]:
    if not record.name:
        raise Unusable("its header is empty, so it has no name")
    letters = _plain_letters(record.sequence.letters)
    if batch.aligned:
        number, stretch = read_row(letters, target.contigs, batch.reference_rows)
        left_out = 0
    else:
        number, stretch, left_out = _aligned(letters.replace(b"-", b"").strip(b"N"), target)
    matching, facing = stretch.agreement()
    if not facing:
        raise Unusable("none of its definite bases faces the reference")
    if matching < LOWEST_IDENTITY * facing:
        advice = "Was it aligned to this reference?" if batch.aligned else "Is it from another organism?"
        raise Unusable(f"only {matching * 100 // facing}% of its bases equal the reference's. {advice}")

    contig = target.names[number]
    pieces = packed(parts_of(target.reference, contig, *calls_of(stretch, contig, len(target.contigs[number]))))
    pieces.append(pack_sequence(target.reference, contig, record.sequence))
    remarks = [_PARTLY_ALIGNED] * (left_out > _NOTED_LEFT_OUT) + [_DISTANT] * (matching < _NOTED_IDENTITY * facing)
    return Found(record.name, place, pieces), remarks


def _plain_letters(given: bytes) -> bytes:
    if not given:
        raise Unusable("it has no sequence")
    if len(given) > _LONGEST_RECORD:
        raise Unusable(f"it has {len(given):,} letters, and the limit is {_LONGEST_RECORD:,}")
    letters = given.translate(_PLAIN)
    if (at := letters.find(_FOREIGN)) >= 0:
        raise Unusable(f"letter {at + 1:,} is {chr(given[at])!a}, which is no nucleotide code. Is it a protein?")
    if not any(base in letters for base in b"ACGT"):
        raise Unusable("it has no definite base, only N, gaps or mixtures")
    return letters


def _aligned(bases: bytes, target: _Target) -> tuple[int, Stretch, int]:
    """The record's contig, its alignment, and how many of its bases that leaves out."""
    known = len(bases) - bases.count(b"N")
    if known < FEWEST_BASES:
        raise Unusable(f"it is too short to place: {known} bases other than N, where {FEWEST_BASES} are needed")
    number, chains = target.placer.place(bases)
    reference = target.contigs[number]
    stretches = []
    for part, anchors in chains:
        for blocks in completed(reference, part, anchors):
            whole = Stretch(blocks[0][0], blocks[-1][0] + blocks[-1][2], differences(reference, part, blocks))
            stretches.append(trusted(whole, reference))
    placed = sum(stretch.bases_placed() for stretch in stretches)
    if 2 * placed < min(known, len(reference)):
        raise Unusable(f"only {placed:,} of its {known:,} bases align to the reference. Is it from another organism?")
    return number, reconciled(stretches), known - placed
