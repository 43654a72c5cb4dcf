"""One difference from the reference, and the key under which it is stored."""

import hashlib
from enum import IntEnum
from typing import NamedTuple, Self

from mutstore.genome.reference import Reference

LONGEST_ALLELE_IN_KEY = 50

# The bases that each ambiguity code allows. N is not listed: it means that the base is unread.
IUPAC = {
    "R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC",
    "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG",
}  # fmt: skip


class MutationKind(IntEnum):
    MUT = 0  # a substitution
    DEL = 1
    INS = 2
    FS = 3  # of a protein only: the frame shifts in this codon


class Mutation(NamedTuple):
    """A substitution at `position`, a deletion from it, or an insertion after it."""

    contig: str
    position: int
    kind: MutationKind
    bases: str  # the new or inserted bases; a deletion's are the reference's, so it has none here
    deleted: int = 0

    @classmethod
    def substitution(cls, contig: str, position: int, base: str) -> Self:
        return cls(contig, position, MutationKind.MUT, base)

    @classmethod
    def deletion(cls, contig: str, start: int, stop: int) -> Self:
        return cls(contig, start, MutationKind.DEL, "", stop - start + 1)

    @classmethod
    def insertion(cls, contig: str, after: int, bases: str) -> Self:
        return cls(contig, after, MutationKind.INS, bases)

    @property
    def stop(self) -> int:
        """The last position that must be read to tell whether a sample has this mutation."""
        if self.kind is MutationKind.DEL:
            return self.position + self.deleted - 1
        return self.position + 1 if self.kind is MutationKind.INS else self.position

    def key(self, reference: Reference) -> str:
        """Position-type-base, such as `23403-MUT-G`. A long allele is replaced by its length (and hash)."""
        allele = self.bases
        if self.deleted > LONGEST_ALLELE_IN_KEY:
            allele = str(self.deleted)
        elif self.deleted:
            allele = reference.fetch(self.contig, self.position, self.stop)
        elif len(allele) > LONGEST_ALLELE_IN_KEY:
            allele = f"{len(allele)}_{hashlib.blake2b(allele.encode(), digest_size=8).hexdigest()}"
        return f"{self.position}-{self.kind.name}-{allele}"
