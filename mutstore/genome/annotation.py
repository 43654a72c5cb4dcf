"""The genes and mature peptides of a reference: which bases encode each, and which residues they give.

`Annotation` finds a protein by its name. `Proteome` holds all the codons of one contig as arrays, for translation.
"""

import difflib
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, AnyStr, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError, some_of
from mutstore.genome import intervals
from mutstore.genome._translate import Layout
from mutstore.genome.pieces import digest_of
from mutstore.genome.reference import Reference

BASES = "ACGT"
# A genetic code is the residue of each codon, in the order AAA, AAC, AAG, AAT, ACA...
STANDARD_CODE = "KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLF"
# Such as PA-X, NS1' or aac(6')-Ib. Its brackets are paired, so that a query can tell them from its own.
GENE_NAME = r"\w(?:[\w./'-]|\([\w./'-]{1,64}\)){0,64}"

_PRIMES = str.maketrans({"\u2019": "'", "\u2032": "'", '"': "''", "\u201d": "''", "\u2033": "''"})
_BASE_NUMBERS = np.full(256, -1, np.int16)
_BASE_NUMBERS[list(BASES.encode())] = range(4)
_COMPLEMENT = bytes.maketrans(b"ACGTRYKMBDHV", b"TGCAYRMKVHDB")


def with_plain_primes(name: str) -> str:
    """A gene's name with typographic primes and quotes replaced by apostrophes, as in aac(6')-Ib."""
    return name.translate(_PRIMES)


def complement(bases: AnyStr) -> AnyStr:
    """The complement of each base or IUPAC code. The order is not reversed."""
    return bases.translate(_COMPLEMENT)


def residue_of(codon: str, code: str) -> str:
    """The residue under a genetic code, or X if the codon has a letter other than A, C, G or T."""
    first, second, third = map(BASES.find, codon)
    return "X" if min(first, second, third) < 0 else code[16 * first + 4 * second + third]


class Gene(NamedTuple):
    """A coding sequence of whole codons."""

    name: str
    contig: str
    reverse: bool
    segments: tuple[tuple[int, int], ...]  # start <= stop, in the order they are read; they may overlap
    code: str = STANDARD_CODE
    aliases: tuple[str, ...] = ()

    @property
    def length(self) -> int:
        """In codons. The stop codon counts if the annotation includes it."""
        return sum(stop - start + 1 for start, stop in self.segments) // 3

    def positions(self) -> NDArray[np.int64]:
        """The position of each base on the contig, in reading order."""
        step = -1 if self.reverse else 1
        return np.concatenate([np.arange(start, stop + 1)[::step] for start, stop in self.segments])

    def bases(self, reference: Reference) -> str:
        """The coding sequence, in reading order and on the gene's strand."""
        parts = [reference.fetch(self.contig, *segment) for segment in self.segments]
        return "".join(complement(part)[::-1] if self.reverse else part for part in parts)


class Protein(NamedTuple):
    """What a name refers to: a gene's whole product, or a mature peptide cut from it."""

    name: str
    gene: Gene
    offset: int  # how many of the gene's codons precede the protein's first
    length: int
    aliases: tuple[str, ...] = ()

    def spans(self) -> list[tuple[int, int]]:
        """The intervals of the contig that encode the protein, in rising order."""
        positions = self.gene.positions()[3 * self.offset : 3 * (self.offset + self.length)]
        return [(start, stop) for start, stop in intervals.merged(np.column_stack([positions, positions])).tolist()]


class Proteome:
    """The genes of one contig laid end to end, so that amino-acid changes can be stored and found as mutations are.

    Two coordinates are used throughout translation:
    - A *place* is the number of a codon along this line, from 1. One spare place stands before each gene, for an
      insertion before its first codon.
    - A *slot* is one base of one codon: 3 * place + its index in the codon. Where genes overlap, a position of the
      contig has several slots.
    """

    def __init__(self, reference: Reference, genes: Sequence[Gene]) -> None:
        self.genes = list(genes)
        self.contig = genes[0].contig

        # By gene. Codon n of a gene is at the place of its offset + n.
        lengths = np.array([gene.length for gene in genes])
        self.offsets: NDArray[np.int64] = np.cumsum(lengths + 1) - lengths
        self.offset_of: dict[str, int] = dict(zip((gene.name for gene in genes), self.offsets.tolist(), strict=True))
        self.whole = np.column_stack([self.offsets + 1, self.offsets + lengths])  # the first and the last place
        self.codes = np.frombuffer("".join(gene.code for gene in genes).encode(), np.uint8).reshape(-1, 64)
        self.reverse = np.array([gene.reverse for gene in genes])
        self.length = int(self.offsets[-1] + lengths[-1])

        # By place, from 0. A spare place has the positions 0 and the bases AAA.
        spare = np.zeros(3, np.int64)
        position_of_slot = np.concatenate([spare, *(part for gene in genes for part in (spare, gene.positions()))])
        self.positions = position_of_slot.reshape(-1, 3)
        bases = "AAA".join(["AAA", *(gene.bases(reference) for gene in genes)])
        self.numbers = base_numbers(bases.encode()).reshape(-1, 3)  # the reference's codons, on each gene's strand
        self.gene_numbers = np.append(np.int32(0), np.repeat(np.arange(len(genes), dtype=np.int32), lengths + 1))
        first, second, third = self.numbers.T
        self.unknown: NDArray[np.bool_] = (first | second | third) < 0  # the reference has a letter such as N there
        self.residues = self.codes.take(64 * self.gene_numbers + (16 * first + 4 * second + third & 63))
        self.residues[self.unknown] = ord("X")

        # The slots of real codons, sorted by position, so that a binary search finds those of a position.
        self.slots = np.argsort(position_of_slot, kind="stable")[3 * (len(genes) + 1) :]
        self.slot_positions = position_of_slot.take(self.slots)
        self.layout = Layout(self)

    def gene_and_codon(self, place: int) -> tuple[Gene, int]:
        number = int(self.gene_numbers[place])
        return self.genes[number], place - int(self.offsets[number])

    def places_of(self, start: int, stop: int) -> list[int]:
        """The places of the codons that include any position from start to stop."""
        return sorted({slot // 3 for slot in self.layout.slots_of(start, stop)})


def base_numbers(ascii_bases: bytes | NDArray[Any]) -> NDArray[np.int16]:
    """A, C, G and T as 0 to 3, and any other letter as -1."""
    return _BASE_NUMBERS[np.frombuffer(ascii_bases, np.uint8) if isinstance(ascii_bases, bytes) else ascii_bases]


class Annotation:
    """Genes and mature peptides. A name matches in any letter case, and an alias only if one protein has it."""

    def __init__(self, reference: Reference, genes: Iterable[Gene], peptides: Iterable[Protein] = ()) -> None:
        self.reference = reference
        order = {contig: number for number, contig in enumerate(reference.lengths)}
        self.genes = sorted(genes, key=lambda gene: (order[gene.contig], min(gene.segments), gene.name))
        self.peptides = list(peptides)
        self.proteins = [Protein(gene.name, gene, 0, gene.length, gene.aliases) for gene in self.genes] + self.peptides
        self.contigs = list(dict.fromkeys(gene.contig for gene in self.genes))
        self._proteomes: dict[str, Proteome] = {}

    def on(self, reference: Reference) -> "Annotation":
        """A copy that reads its bases from `reference`: the same genome, through another connection."""
        other = object.__new__(Annotation)
        vars(other).update(vars(self), reference=reference, _by_name=self._by_name, digest=self.digest)
        return other

    def proteome(self, contig: str) -> Proteome:
        if contig not in self._proteomes:
            self._proteomes[contig] = Proteome(self.reference, [gene for gene in self.genes if gene.contig == contig])
        return self._proteomes[contig]

    def find(self, name: str) -> Protein | None:
        return self._by_name.get(with_plain_primes(name).casefold())

    def has_gene(self, name: str) -> bool:
        return self.find(name) is not None

    def require(self, name: str) -> Protein:
        """As `find`, but an unknown name is an error that suggests others."""
        if protein := self.find(name):
            return protein
        if not self.genes:
            raise UsageError("the store has no annotation. Add one with: mutstore annotate GFF3")
        near = difflib.get_close_matches(name.casefold(), self._by_name, n=3)
        names = list(dict.fromkeys(self._by_name[key].name for key in near))
        if near:
            hint = f"Did you mean {some_of(names)}?"
        else:
            hint = f"There are {some_of([protein.name for protein in self.proteins], 15)}"
        raise UsageError(f"no gene is named {name}. {hint}")

    def place(self, protein: Protein, codon: int) -> int:
        """Where in its contig's proteome a protein's codon is."""
        return self.proteome(protein.gene.contig).offset_of[protein.gene.name] + protein.offset + codon

    def residue(self, protein: Protein, codon: int) -> str:
        """The reference's residue at a codon of a protein."""
        return chr(self.proteome(protein.gene.contig).residues[self.place(protein, codon)])

    @cached_property
    def _by_name(self) -> dict[str, Protein]:
        aliased: dict[str, set[Protein]] = {}
        for protein in self.proteins:
            for alias in protein.aliases:
                aliased.setdefault(alias.casefold(), set()).add(protein)
        unique = {alias: proteins.pop() for alias, proteins in aliased.items() if len(proteins) == 1}
        return unique | {protein.name.casefold(): protein for protein in self.proteins}

    @cached_property
    def digest(self) -> str:
        """Identifies the annotation that a sample was translated with. Empty if there are no genes."""
        return digest_of(self.encoded()) if self.genes else ""

    def encoded(self) -> bytes:
        """As it is stored. `decoded` reads it back."""
        peptides = [peptide._replace(gene=peptide.gene.name) for peptide in self.peptides]  # type: ignore[arg-type]
        return json.dumps({"genes": self.genes, "peptides": peptides}).encode()

    @staticmethod
    def decoded(reference: Reference, encoded: bytes) -> "Annotation":
        content = json.loads(encoded)
        genes = {
            name: Gene(name, contig, reverse, tuple(map(tuple, segments)), code, tuple(aliases))
            for name, contig, reverse, segments, code, aliases in content["genes"]
        }
        peptides = [
            Protein(name, genes[gene], offset, length, tuple(aliases))
            for name, gene, offset, length, aliases in content["peptides"]
        ]
        return Annotation(reference, genes.values(), peptides)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_proteomes": {}}  # a worker builds them more quickly than it would unpickle them
