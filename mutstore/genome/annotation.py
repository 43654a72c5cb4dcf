"""The genes and mature peptides of a reference: which bases encode each, and which residues they give.

`Annotation` finds a gene by its name. `Proteome` holds all the codons of one contig as arrays, for translation.
"""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from types import SimpleNamespace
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


@cache
def _with_starts(code: str, starts: tuple[str, ...]) -> str:
    codons = (first + second + third for first in BASES for second in BASES for third in BASES)
    return "".join("M" if codon in starts else residue for codon, residue in zip(codons, code, strict=True))


class Gene(NamedTuple):
    """A coding sequence of whole codons."""

    name: str
    contig: str
    reverse: bool
    segments: tuple[tuple[int, int], ...]  # start <= stop, in the order they are read; they may overlap
    code: str = STANDARD_CODE
    aliases: tuple[str, ...] = ()
    starts: tuple[str, ...] = ()  # if its code has several start codons and it begins with one: all of them

    def code_at(self, codon: int) -> str:
        """The genetic code of one codon. As the first, every start codon is M."""
        return _with_starts(self.code, self.starts) if codon == 1 and self.starts else self.code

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


class NonCodingGene(NamedTuple):
    """A gene whose product is an RNA."""

    name: str
    contig: str
    reverse: bool
    segments: tuple[tuple[int, int], ...]  # its exons, as in `Gene`
    kind: str  # such as rRNA
    aliases: tuple[str, ...] = ()

    @property
    def length(self) -> int:
        """In bases."""
        return sum(stop - start + 1 for start, stop in self.segments)


class Extent(NamedTuple):
    """Where a gene of either kind, or a mature peptide, lies."""

    name: str
    contig: str
    reverse: bool
    segments: tuple[tuple[int, int], ...]  # as in `Gene`
    coding: bool

    @property
    def start(self) -> int:
        """The lowest position, on either strand."""
        return min(self.segments)[0]

    @property
    def stop(self) -> int:
        return max(stop for _, stop in self.segments)

    @staticmethod
    def of(product: Protein | NonCodingGene) -> "Extent":
        if isinstance(product, NonCodingGene):
            return Extent(product.name, product.contig, product.reverse, product.segments, False)
        gene, segments = product.gene, []
        first, end = 3 * product.offset, 3 * (product.offset + product.length)  # counted from the segment's 5' end
        for start, stop in gene.segments:
            low, high = max(first, 0), min(end - 1, stop - start)
            if low <= high:
                segments.append((stop - high, stop - low) if gene.reverse else (start + low, start + high))
            first, end = first - (stop - start + 1), end - (stop - start + 1)
        return Extent(product.name, gene.contig, gene.reverse, tuple(segments), True)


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
        # Two rows for each gene: the code of its first codon, and that of the others.
        codes = "".join(gene.code_at(1) + gene.code for gene in genes)
        self.codes = np.frombuffer(codes.encode(), np.uint8).reshape(-1, 64)
        self.reverse = np.array([gene.reverse for gene in genes])
        self.length = int(self.offsets[-1] + lengths[-1])

        # By place, from 0. A spare place has the positions 0 and the bases AAA.
        spare = np.zeros(3, np.int64)
        position_of_slot = np.concatenate([spare, *(part for gene in genes for part in (spare, gene.positions()))])
        self.positions = position_of_slot.reshape(-1, 3)
        bases = "AAA".join(["AAA", *(gene.bases(reference) for gene in genes)])
        self.numbers = base_numbers(bases.encode()).reshape(-1, 3)  # the reference's codons, on each gene's strand
        self.gene_numbers = np.append(np.int32(0), np.repeat(np.arange(len(genes), dtype=np.int32), lengths + 1))
        self.code_numbers = 2 * self.gene_numbers + 1  # the row of `codes`
        self.code_numbers[self.offsets + 1] -= 1
        first, second, third = self.numbers.T
        self.unknown: NDArray[np.bool_] = (first | second | third) < 0  # the reference has a letter such as N there
        self.residues = self.codes.take(64 * self.code_numbers + (16 * first + 4 * second + third & 63))
        self.residues[self.unknown] = ord("X")

        # The slots of real codons, sorted by position, so that a binary search finds those of a position.
        self.slots = np.argsort(position_of_slot, kind="stable")[3 * (len(genes) + 1) :]
        self.slot_positions = position_of_slot.take(self.slots)
        # The kernel takes a place's code and strand by one number, so to it a first codon is a gene of its own.
        by_code = {"gene_numbers": self.code_numbers, "reverse": self.reverse.repeat(2)}
        self.layout = Layout(SimpleNamespace(**vars(self) | by_code))

    def gene_and_codon(self, place: int) -> tuple[Gene, int]:
        number = int(self.gene_numbers[place])
        return self.genes[number], place - int(self.offsets[number])

    def code_at(self, place: int) -> str:
        gene, codon = self.gene_and_codon(place)
        return gene.code_at(codon)

    def places_of(self, start: int, stop: int) -> list[int]:
        """The places of the codons that include any position from start to stop."""
        return sorted({slot // 3 for slot in self.layout.slots_of(start, stop)})


def base_numbers(ascii_bases: bytes | NDArray[Any]) -> NDArray[np.int16]:
    """A, C, G and T as 0 to 3, and any other letter as -1."""
    return _BASE_NUMBERS[np.frombuffer(ascii_bases, np.uint8) if isinstance(ascii_bases, bytes) else ascii_bases]


def _unbroken_spans(gene: Gene | NonCodingGene) -> Sequence[tuple[int, int]]:
    """The gene with its introns, or its parts if it crosses the origin."""
    if list(gene.segments) != sorted(gene.segments, reverse=gene.reverse):
        return gene.segments
    return [(min(gene.segments)[0], max(stop for _, stop in gene.segments))]


class Annotation:
    """Genes and mature peptides. A name matches in any letter case, and an alias only if one protein has it.

    `genes`, `find` and `require` are about those that code. `has_gene` and `extent` take non-coding genes too.
    """

    def __init__(
        self,
        reference: Reference,
        genes: Iterable[Gene],
        peptides: Iterable[Protein] = (),
        non_coding: Iterable[NonCodingGene] = (),
        circular: Iterable[str] = (),
    ) -> None:
        self.reference = reference
        order = {contig: number for number, contig in enumerate(reference.lengths)}
        self.genes = sorted(genes, key=lambda gene: (order[gene.contig], min(gene.segments), gene.name))
        self.peptides = list(peptides)
        self.proteins = [Protein(gene.name, gene, 0, gene.length, gene.aliases) for gene in self.genes] + self.peptides
        self.non_coding = sorted(non_coding, key=lambda gene: (order[gene.contig], min(gene.segments), gene.name))
        self.circular = sorted(circular)  # the contigs on which a gene's upstream goes on past the origin
        self._non_coding_by_name = {
            name.casefold(): gene for gene in self.non_coding for name in (gene.name, *gene.aliases)
        }
        self.contigs = list(dict.fromkeys(gene.contig for gene in self.genes))
        self._proteomes: dict[str, Proteome] = {}
        self._spans: dict[str, tuple[list[str], NDArray[np.int64]]] = {}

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
        return self._product(name) is not None

    def extent(self, name: str) -> Extent:
        """Where a gene lies, whether it codes or not. An unknown name is an error that suggests others."""
        if (product := self._product(name)) is None:
            raise self._unknown(name, self._non_coding_by_name | self._by_name)
        return Extent.of(product)

    def has_start(self, gene: Gene | Protein) -> bool:
        """Whether it begins with a start codon in the reference. Any other residue at codon 1 is then a lost start."""
        if isinstance(gene, Protein):
            return gene.offset == 0 and self.has_start(gene.gene)
        proteome = self.proteome(gene.contig)
        return bool(proteome.residues[proteome.offset_of[gene.name] + 1] == ord("M"))

    def _product(self, name: str) -> Protein | NonCodingGene | None:
        return self.find(name) or self._non_coding_by_name.get(with_plain_primes(name).casefold())

    def require(self, name: str) -> Protein:
        """As `find`, but an unknown name is an error that suggests others."""
        if protein := self.find(name):
            return protein
        if gene := self._product(name):
            raise UsageError(f"{gene.name} makes no protein. Name its bases like {gene.name}:n.12A>G")
        raise self._unknown(name, self._by_name)

    def _unknown(self, name: str, known: Mapping[str, Protein | NonCodingGene]) -> UsageError:
        if not self.genes:
            return UsageError("the store has no annotation. Add one with: mutstore annotate GFF3")
        near = difflib.get_close_matches(name.casefold(), known, n=3)
        names = list(dict.fromkeys(known[key].name for key in near))
        if near:
            hint = f"Did you mean {some_of(names)}?"
        else:
            hint = f"There are {some_of([protein.name for protein in self.proteins], 15)}"
        return UsageError(f"no gene is named {name}. {hint}")

    def place(self, protein: Protein, codon: int) -> int:
        """Where in its contig's proteome a protein's codon is."""
        return self.proteome(protein.gene.contig).offset_of[protein.gene.name] + protein.offset + codon

    def residue(self, protein: Protein, codon: int) -> str:
        """The reference's residue at a codon of a protein."""
        return chr(self.proteome(protein.gene.contig).residues[self.place(protein, codon)])

    def residues(self, protein: Protein) -> str:
        """The reference's whole protein, with its stop if the annotation includes that."""
        first = self.place(protein, 1)
        return self.proteome(protein.gene.contig).residues[first : first + protein.length].tobytes().decode()

    def genes_around(self, contig: str, start: int, stop: int, upstream: int) -> list[str]:
        """The genes of both kinds that these positions lie in, then those that they lie upstream of, nearest first."""
        if contig not in self._spans:
            every: list[Gene | NonCodingGene] = [*self.genes, *self.non_coding]
            genes = [gene for gene in every if gene.contig == contig]
            rows = [(*span, gene.reverse, n == 0) for gene in genes for n, span in enumerate(_unbroken_spans(gene))]
            names = [gene.name for gene in genes for _ in _unbroken_spans(gene)]
            self._spans[contig] = names, np.array(rows, np.int64).reshape(-1, 4).T.copy()
        names, (lows, highs, reverse, has_first_base) = self._spans[contig]
        gaps = np.where(reverse, start - highs, lows - stop)
        if contig in self.circular:
            gaps %= self.reference.lengths[contig]
        is_inside = (lows <= stop) & (highs >= start)
        near = np.flatnonzero(is_inside | ((gaps > 0) & (gaps <= upstream) & (has_first_base > 0)))
        in_order = near[np.argsort(np.where(is_inside[near], 0, gaps[near]), kind="stable")]
        return list(dict.fromkeys(names[row] for row in in_order.tolist()))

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
        # What is empty is left out, since a digest that changed would have every sample translated again.
        genes = [gene if gene.starts else gene[:-1] for gene in self.genes]
        optional = {"non_coding": self.non_coding, "circular": self.circular}
        content = {"genes": genes, "peptides": peptides} | {key: rows for key, rows in optional.items() if rows}
        return json.dumps(content).encode()

    @staticmethod
    def decoded(reference: Reference, encoded: bytes) -> "Annotation":
        content = json.loads(encoded)
        genes = {
            name: Gene(name, contig, reverse, tuple(map(tuple, segments)), code, *map(tuple, aliases_and_starts))
            for name, contig, reverse, segments, code, *aliases_and_starts in content["genes"]
        }
        peptides = [
            Protein(name, genes[gene], offset, length, tuple(aliases))
            for name, gene, offset, length, aliases in content["peptides"]
        ]
        non_coding = [
            NonCodingGene(name, contig, reverse, tuple(map(tuple, segments)), kind, tuple(aliases))
            for name, contig, reverse, segments, kind, aliases in content.get("non_coding", ())
        ]
        return Annotation(reference, genes.values(), peptides, non_coding, content.get("circular", ()))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_proteomes": {}}  # a worker builds them more quickly than it would unpickle them
