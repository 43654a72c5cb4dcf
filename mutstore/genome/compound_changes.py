"""Changes that have one HGVS name, but are several stored alleles or any of a class of them.

Each has `parts`, its alleles as far as they can be told apart from any sample. query/language/hgvs_terms.py finds
the samples that have one.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from mutstore.errors import UsageError
from mutstore.genome.annotation import Protein
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange

_MOST_REPLACED = 500  # letters, in a replacement that also changes the length. Its spellings grow with the square

Part = Mutation | AminoAcidChange


class Spelling(NamedTuple):
    """One way in which a load may have stored a replacement: substitutions, and at most one indel."""

    substitutions: tuple[Mutation, ...]
    placements: tuple[Mutation, ...]  # of the indel, from the left. A deletion of residues is one here, as of bases
    kept: tuple[int, ...]  # the replaced positions that keep the reference's letter


class Replacement(NamedTuple):
    """A delins, or a deletion of exactly these residues. With `protein`, positions are places of the proteome."""

    name: str
    contig: str
    start: int
    stop: int
    spellings: tuple[Spelling, ...]  # the one with the fewest substitutions first
    parts: tuple[Part, ...]  # of the first spelling
    protein: Protein | None = None


class Outcome(Enum):
    FRAMESHIFT = auto()
    LOST_START = auto()
    LOST_STOP = auto()


class ProteinOutcome(NamedTuple):
    """What is named by its result, whichever bases changed: p.Ala10fs, p.Met1? or p.Ter187ext*?."""

    name: str
    outcome: Outcome
    protein: Protein  # a gene's whole product
    codon: int  # the first whose residue changes
    residue: str = ""  # the new one, if the name of a frameshift states it
    stop_at: int = 0  # the 23 of fsTer23, if stated

    @property
    def contig(self) -> str:
        return self.protein.gene.contig

    @property
    def parts(self) -> tuple[Part, ...]:
        """In a repeat, a frameshift is stored some codons before the one that HGVS names."""
        if self.outcome is Outcome.FRAMESHIFT:
            return (AminoAcidChange(self.protein, self.codon, MutationKind.FS, "X"),)
        return ()


CompoundChange = Replacement | ProteinOutcome


def trimmed(start: int, old: str, new: str) -> tuple[int, str, str]:
    """A replacement without the letters that both sides begin with, and then without those that they end with."""
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    return start + head, old[head : len(old) - tail], new[head : len(new) - tail]


def _shared_length(one: str, other: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def spellings_of(contig: str, start: int, old: str, new: str, letter_at: Callable[[int], str]) -> tuple[Spelling, ...]:
    """The indel may stand anywhere among the substitutions, and slide outwards along a repeat.

    `letter_at` gives the reference's letter, or "" off its ends.
    """
    paired, growth = min(len(old), len(new)), len(new) - len(old)
    if growth and paired > _MOST_REPLACED:
        raise UsageError(f"a delins may replace at most {_MOST_REPLACED} letters")
    spellings = []
    for gap in range(paired + 1) if growth else [paired]:
        pairs = [(n, new[n]) for n in range(gap)]
        pairs += [(len(old) - paired + n, new[len(new) - paired + n]) for n in range(gap, paired)]
        placements = []
        if growth:
            indel = Mutation.deletion(contig, start + gap, start + gap - growth - 1)
            if growth > 0:
                indel = Mutation.insertion(contig, start + gap - 1, new[gap : gap + growth])
            before = [*_slid_left(indel, letter_at)] if gap == 0 else []
            placements = [*before[::-1], indel, *(_slid_right(indel, letter_at) if gap == paired else ())]
        changed = tuple(Mutation.substitution(contig, start + n, letter) for n, letter in pairs if letter != old[n])
        spellings.append(
            Spelling(changed, tuple(placements), tuple(start + n for n, letter in pairs if letter == old[n]))
        )
    return tuple(sorted(spellings, key=lambda spelling: len(spelling.substitutions)))


def _slid_left(indel: Mutation, letter_at: Callable[[int], str]) -> Iterator[Mutation]:
    contig, position, kind, letters, deleted = indel
    while (
        letter_at(position - 1) == letter_at(position + deleted - 1) if deleted else letter_at(position) == letters[-1]
    ):
        position, letters = position - 1, letters[-1:] + letters[:-1]
        yield Mutation(contig, position, kind, letters, deleted)


def _slid_right(indel: Mutation, letter_at: Callable[[int], str]) -> Iterator[Mutation]:
    contig, position, kind, letters, deleted = indel
    while letter_at(position) == letter_at(position + deleted) if deleted else letter_at(position + 1) == letters[0]:
        position, letters = position + 1, letters[1:] + letters[:1]
        yield Mutation(contig, position, kind, letters, deleted)


def stored_alleles(indel: Mutation, of_codons: bool) -> list[Mutation]:
    """Deleted residues are stored one by one."""
    if not (of_codons and indel.deleted):
        return [indel]
    return [Mutation.deletion(indel.contig, place, place) for place in range(indel.position, indel.stop + 1)]
