"""Turns one consensus sequence into a sample, or says why it cannot be one."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mutstore.formats.fasta import read_fasta
from mutstore.genome._align import differences
from mutstore.genome.part import parts_of
from mutstore.genome.pieces import ConsensusSequence, digest_of, pack_sequence
from mutstore.genome.reference import Reference
from mutstore.loaders.consensus.aligned_fasta import ReferenceRow, read_row
from mutstore.loaders.consensus.alignment import GaplessBlock, complete_alignment
from mutstore.loaders.consensus.calls import LOWEST_IDENTITY, AlignedSpan, calls_of, reconciled, trusted
from mutstore.loaders.consensus.gap_runs import doubtful, gaps_in, padding, with_unread
from mutstore.loaders.consensus.placement import Placer
from mutstore.loaders.contract import ParsedSample, UnusableRecord, pack_parts

LONGEST_REFERENCE = 20_000_000
FEWEST_BASES = 50
_LONGEST_RECORD = 2 * LONGEST_REFERENCE
_NOTED_LEFT_OUT = 200
_NOTED_IDENTITY = 0.85

_FOREIGN = b"!"
_MEANINGS = dict(zip(b"ACGTRYSWKMBDHVN-UX?.~", b"ACGTRYSWKMBDHVN-TNN--", strict=True))
PLAIN_LETTERS = bytes(_MEANINGS.get(letter, _FOREIGN[0]) for letter in bytes(range(256)).upper())

PARTLY_ALIGNED = f"with over {_NOTED_LEFT_OUT} bases that were not aligned to their contig and give no calls"
GAPS_UNREAD = "with runs of - or . that are left unread. If those are deletions, use `aligned=True` or take them out"
DISTANT = f"under {_NOTED_IDENTITY:.0%} identical to the reference, so perhaps of another type or species"


class ConsensusRecord(NamedTuple):
    name: str
    number: int
    sequence: ConsensusSequence

    @property
    def place(self) -> str:
        return f"record {self.number}"


def numbered_reference(reference: Reference, folder: Path) -> Path:
    """Writes the FASTA file from which a `ConsensusReference` is made."""
    text = b"".join(b">%d\n%s\n" % (n, reference.fetch(contig).encode()) for n, contig in enumerate(reference.lengths))
    fasta = folder / f"{digest_of(text)}.fasta"  # workers keep their index under this name
    fasta.write_bytes(text)
    return fasta


class ConsensusReference:
    """The reference, as one process holds it between batches."""

    def __init__(self, numbered_fasta: Path, names: tuple[str, ...]) -> None:
        given = [record.letters for record in read_fasta(numbered_fasta)]
        self.reference = Reference.from_sequences({n: bases.decode() for n, bases in zip(names, given, strict=True)})
        self.names = names
        self.contigs = [bases.translate(PLAIN_LETTERS) for bases in given]
        self._fasta = numbered_fasta

    @cached_property
    def placer(self) -> Placer:
        return Placer(self.contigs, self._fasta)


def read_record(
    record: ConsensusRecord, target: ConsensusReference, gapped: list[ReferenceRow] | None
) -> tuple[ParsedSample, list[str]]:
    """The sample, and what to remark of it. `gapped` is None unless the record is aligned already."""
    if not record.name:
        raise UnusableRecord("its header is empty, so it has no name")
    letters = _plain_letters(record.sequence.letters)
    if gapped is not None:
        number, stretch = read_row(letters, target.contigs, gapped)
        left_out, has_unread_gaps = 0, False
    else:
        masked = _with_gaps_judged(letters, record.sequence.letters, target)
        number, stretch, left_out = _aligned(_bases(masked), target)
        has_unread_gaps = masked != letters
    matching, facing = stretch.agreement()
    if not facing:
        raise UnusableRecord("none of its definite bases faces the reference")
    if matching < LOWEST_IDENTITY * facing:
        advice = "Is it from another organism?" if gapped is None else "Was it aligned to this reference?"
        raise UnusableRecord(f"only {matching * 100 // facing}% of its bases equal the reference's. {advice}")

    contig = target.names[number]
    pieces = pack_parts(parts_of(target.reference, contig, *calls_of(stretch, contig, len(target.contigs[number]))))
    pieces.append(pack_sequence(target.reference, contig, record.sequence))
    remarks = [PARTLY_ALIGNED] * (left_out > _NOTED_LEFT_OUT) + [DISTANT] * (matching < _NOTED_IDENTITY * facing)
    remarks += [GAPS_UNREAD] * has_unread_gaps
    return ParsedSample(record.name, record.place, pieces), remarks


def _plain_letters(given: bytes) -> bytes:
    if not given:
        raise UnusableRecord("it has no sequence")
    if len(given) > _LONGEST_RECORD:
        raise UnusableRecord(f"it has {len(given):,} letters, and the limit is {_LONGEST_RECORD:,}")
    letters = given.translate(PLAIN_LETTERS)
    if (at := letters.find(_FOREIGN)) >= 0:
        raise UnusableRecord(f"letter {at + 1:,} is {chr(given[at])!a}, which is no nucleotide code. Is it a protein?")
    if not any(base in letters for base in b"ACGT"):
        raise UnusableRecord("it has no definite base, only N, gaps or mixtures")
    return letters


def _bases(letters: bytes) -> bytes:
    return letters.replace(b"-", b"").strip(b"N")


def _with_gaps_judged(letters: bytes, given: bytes, target: ConsensusReference) -> bytes:
    """With N for each run of gap characters that may be bases that were not read."""
    if not (gaps := gaps_in(letters, given)):
        return letters
    bases = _bases(letters)
    try:
        padded = padding(gaps, bases, _blocks(bases, target)[1])
    except UnusableRecord:  # it may yet be placed once its gaps hold their room
        padded = set()
    return with_unread(letters, doubtful([gap for gap in gaps if gap not in padded], letters))


def _blocks(bases: bytes, target: ConsensusReference) -> tuple[int, list[tuple[bytes, list[GaplessBlock]]]]:
    """The record's contig, and each part that aligns to it without a break."""
    number, chains = target.placer.place(bases)
    reference = target.contigs[number]
    return number, [
        (part, blocks) for part, anchors in chains for blocks in complete_alignment(reference, part, anchors)
    ]


def _aligned(bases: bytes, target: ConsensusReference) -> tuple[int, AlignedSpan, int]:
    """The record's contig, its alignment, and how many of its bases that leaves out."""
    known = len(bases) - bases.count(b"N")
    if known < FEWEST_BASES:
        raise UnusableRecord(f"it is too short to place: {known} bases other than N, where {FEWEST_BASES} are needed")
    number, parts = _blocks(bases, target)
    reference = target.contigs[number]
    stretches = []
    for part, blocks in parts:
        whole = AlignedSpan(blocks[0][0], blocks[-1][0] + blocks[-1][2], differences(reference, part, blocks))
        stretches.append(trusted(whole, reference))
    placed = sum(stretch.bases_placed() for stretch in stretches)
    if 2 * placed < min(known, len(reference)):
        raise UnusableRecord(
            f"only {placed:,} of its {known:,} bases align to the reference. Is it from another organism?"
        )
    return number, reconciled(stretches), known - placed
