"""Reads the mutations in a list's cells, as people write them, into conditions whose terms are spelled our way."""

import re
from typing import NamedTuple

from mutstore.formats.sheets.delimited import without_thousands_marks
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.protein_notation import RESIDUES
from mutstore.query.language.parser import parse
from mutstore.query.language.syntax_tree import MutationTerm, Node
from mutstore.resistance.readers.conditions import all_of, any_of, with_terms

DELETION, INSERTION, FRAMESHIFT = "-", "_", "fs"
LONGEST_DELETION = 100  # codons

# What happens to a whole gene, under our names and the Sequence Ontology's.
_EFFECTS = {
    "lof": "LoF",
    "lossoffunction": "LoF",
    "deletion": "deletion",
    "genedeletion": "deletion",
    "featureablation": "deletion",
    "transcriptablation": "deletion",
    "frameshift": "frameshift",
    "frameshiftvariant": "frameshift",
    "startlost": "start_lost",
    "stopgained": "stop_gained",
}
_WORDS = {
    "del": DELETION,
    "deletion": DELETION,
    "ins": INSERTION,
    "insertion": INSERTION,
    "fs": FRAMESHIFT,
    "stop": "*",
}
_THREE_LETTERS = "ala cys asp glu phe gly his ile lys leu met asn pro gln arg ser thr val trp tyr ter"
_NAMED_RESIDUES = dict(zip(_THREE_LETTERS.split(), RESIDUES, strict=True))

_CODON = "[0-9]{1,9}"
_GENE = r"(?:(?P<gene>[^\s:]+?)(?: ?: ?|[ _]))??"
_INSERTED = re.compile(rf"ins_(?P<gene>[^:]+):(?P<codon>{_CODON})(?::(?P<new>[A-Z*]+))?", re.IGNORECASE)
_CHANGED = re.compile(
    rf"(?:(?P<gene>.+)[:_])?(?:p\.)?(?P<wild_type>[A-Z*]|[A-Z]{{3}})?(?P<codon>{_CODON})(?P<new>[A-Z*/_-]+)",
    re.IGNORECASE,
)
_HGVS = re.compile(rf"{_GENE}(?P<name>[cngp]\.[^\s:]+)")
_PLAIN_HGVS = re.compile(rf"p\.(?:[A-Z*]|[A-Z]{{3}})?{_CODON}(?!.*(?:fs|dup|ext|delins))[A-Z*/-]+", re.IGNORECASE)
_UPSTREAM = re.compile(rf"{_GENE}(?P<old>[ACGT])(?P<at>-{_CODON})(?P<new>[ACGT])", re.IGNORECASE)
_DELETED = re.compile(rf"{_GENE}(?P<before>(?i:del) ?|Δ)?(?P<first>{_CODON})-(?P<last>{_CODON})(?P<after> ?del)?")
_SITE = re.compile(rf"{_GENE}(?P<name>[A-Z*]?{_CODON}\.?)")
_OF_BASES = re.compile(
    rf"[ACGT]?{_CODON}[ACGT-]|ins_{_CODON}:[ACGT]+|(?:[^\s:]+:)?(?:del_[0-9_:-]+|{_CODON}-(?:MUT|DEL|INS)-[A-Z0-9]+)"
    r"|nt:\S+",
    re.IGNORECASE,
)
_BASE_TO_BASE = re.compile(rf"{_GENE}(?P<at>-?{_CODON})(?P<old>[ACGT])>(?P<new>[ACGT])")
_IS_QUERY = re.compile(r"[|!\[]|(?:^|[+&] ?)[('\"]|(?i:\b(?:and|or|not) |maybe ?\()")
_PLUS = r"&|(?<![0-9])\+|\+(?![0-9])"  # between two numbers it is HGVS
_CODON_TERM = re.compile(rf"(?P<gene>[^:]+):(?P<old>[A-Z*]?)(?P<codon>{_CODON})(?P<new>fs|[A-Z*.-]?)")


class CodonTerm(NamedTuple):
    """A term about one codon, taken apart."""

    gene: str
    old: str  # the residue that the list takes for the wild type, if it says
    codon: int
    new: str  # a residue, DELETION, FRAMESHIFT, or INSERTION with any residues after it

    @staticmethod
    def of(term: str) -> "CodonTerm | None":
        if term.startswith("nt:"):
            return None
        if match := _INSERTED.fullmatch(term):
            return CodonTerm(match["gene"], "", int(match["codon"]), INSERTION + (match["new"] or "").upper())
        match = _CODON_TERM.fullmatch(term)
        return CodonTerm(match["gene"], match["old"], int(match["codon"]), match["new"]) if match else None

    @property
    def text(self) -> str:
        if self.new.startswith(INSERTION):
            return f"ins_{self.gene}:{self.codon}:{self.new[1:]}".rstrip(":")
        return f"{self.gene}:{self.old}{self.codon}{self.new}"


def gene_effect(name: str) -> str | None:
    return _EFFECTS.get(column_key(name))


def named_in_gene(text: str, gene: str) -> tuple[str, str] | None:
    """The gene and the HGVS name or effect, if the text is one: rpoB_p.Ser450Leu, katG LoF."""
    if match := _HGVS.fullmatch(text):
        return match["gene"] or gene, match["name"]
    for cut in (0, *(mark.end() for mark in re.finditer("[:_ ]", text[:100]))):
        named = text[:cut].rstrip(":_ ")
        if (effect := gene_effect(text[cut:])) and not re.search(r"[\s:]", named):
            return named or gene, effect
    return None


def split_list(cell: str) -> list[str]:
    """At the commas and semicolons that are outside square brackets."""
    items, depth = [""], 0
    for piece in re.split(r"([,;\[\]])", cell):
        depth += (piece == "[") - (piece == "]")
        if piece in (",", ";") and depth <= 0:
            items.append("")
        else:
            items[-1] += piece
    return [item for item in map(str.strip, items) if item]


def read_mutations(cells: dict[str, str]) -> list[Node]:
    """What a row lists. Each item counts by itself."""
    gene = cells.get("gene", "")
    if "mutation" not in cells:
        codon = re.fullmatch(rf"({_CODON})(?:[.,]0+)?", without_thousands_marks(cells["position"]))
        if not codon:
            raise ValueError(f"the position '{cells['position']}' is not a codon's number")
        return _residue_terms(gene, int(codon[1]), cells.get("wild_type", ""), cells["residues"])
    reader = _CellReader(gene)
    cell = re.sub(r"\bp\.\(([^()]*)\)", r"p.\1", cells["mutation"])
    return [condition for item in split_list(cell) or [""] for condition in reader.item(item)]


class _CellReader:
    """Only the first mutation of a cell need name the gene."""

    def __init__(self, gene: str) -> None:
        self._row_gene = self._gene = gene

    def item(self, text: str) -> list[Node]:
        if _IS_QUERY.search(text):
            query = parse(re.sub(_PLUS, "&", text), False)
            return [with_terms(query, lambda term: any_of(self._alternatives(term, in_query=True)))]
        if len(parts := re.split(_PLUS, text)) > 1:
            return [all_of([any_of(self._alternatives(part.strip())) for part in parts])]
        before = self._gene
        alternatives = self._alternatives(text)
        if self._gene != before and self._row_gene.casefold() not in ("", self._gene.casefold()):
            raise ValueError(f"'{text}' is in another gene than the row's, {self._row_gene}")
        return alternatives

    def _alternatives(self, text: str, in_query: bool = False) -> list[Node]:
        text = re.sub("^aa:(?=.+:)", "", text)  # as mutstore prints it, where a contig has the gene's name
        if _OF_BASES.fullmatch(text) and not (self._gene and re.fullmatch("[A-Za-z]?[0-9]+.", text)):
            return [MutationTerm(text)]
        if (named := named_in_gene(text, self._gene)) and not _PLAIN_HGVS.fullmatch(named[1]):
            if named[1].startswith("g."):
                return [MutationTerm(text)]
            return [MutationTerm(f"{self._in(named[0])}:{named[1]}")]
        if match := _UPSTREAM.fullmatch(text) or _BASE_TO_BASE.fullmatch(text):
            at, old, new = match["at"], match["old"].upper(), match["new"].upper()
            if at.startswith("-"):
                return [MutationTerm(f"{self._in(match['gene'])}:c.{at}{old}>{new}")]
            if match["gene"] or self._gene:
                ways = f"c.{at}{old}>{new} or nt:{old}{at}{new}"
                raise ValueError(f"'{text}' may be counted in its gene or on the reference. Write {ways}")
            return [MutationTerm(f"nt:{old}{at}{new}")]
        if match := _DELETED.fullmatch(text):
            return [self._span(match)]
        if _INSERTED.fullmatch(text) and (term := CodonTerm.of(text)):
            self._in(term.gene)
            return [MutationTerm(term.text)]
        if in_query and (match := _SITE.fullmatch(text)):
            return [MutationTerm(f"{self._in(match['gene'])}:{match['name']}")]
        if match := _CHANGED.fullmatch(re.sub(" ?: ?| ", ":", text)):
            if ":" in (match["gene"] or ""):
                raise ValueError(f"'{text}' looks like several mutations. Put commas between them, or + to combine")
            return _residue_terms(self._in(match["gene"]), int(match["codon"]), match["wild_type"] or "", match["new"])
        raise ValueError(f"cannot read the mutation '{text}'. Write it like RT:K103N, RT:69del or rpoB:p.Ser450Leu")

    def _span(self, match: re.Match[str]) -> Node:
        """The deletion of all these codons, or without del any change in them."""
        gene, codons = self._in(match["gene"]), range(int(match["first"]), int(match["last"]) + 1)
        if not (match["before"] or match["after"]):
            return MutationTerm(f"{gene}:{match['first']}-{match['last']}")
        if not 0 < len(codons) <= LONGEST_DELETION:
            raise ValueError(f"'{match[0]}' must delete 1 to {LONGEST_DELETION} codons")
        return all_of(MutationTerm(f"{gene}:{codon}{DELETION}") for codon in codons)

    def _in(self, gene: str | None) -> str:
        self._gene = _required(gene or self._gene)
        return self._gene


def _required(gene: str) -> str:
    if not gene:
        raise ValueError("the row names no gene. Write it like RT:K103N, or fill in a column gene")
    return gene


def _residue_terms(gene: str, codon: int, wild_type: str, new: str) -> list[Node]:
    """A term for each of the residues in `new`, as in K103NS."""
    has_capitals = (_required(gene) + wild_type + new) != (gene + wild_type + new).lower()
    wild_type = _NAMED_RESIDUES.get(wild_type.lower(), wild_type.upper())
    alleles = [allele for word in re.findall(r"[^\s/,;]+", new) for allele in _alleles(word, has_capitals)]
    if not alleles:
        raise ValueError(f"the row names no residue for {gene} {codon}")
    if wild_type in alleles:
        hint = "Leave one out" if len(alleles) > 1 else "Write a silent change in bases, like fabG1:c.609G>A"
        raise ValueError(f"{gene}:{wild_type}{codon}{new} lists {wild_type} as wild type and as resistant. {hint}")
    return [MutationTerm(CodonTerm(gene, wild_type, codon, allele).text) for allele in alleles]


def _alleles(word: str, has_capitals: bool) -> list[str]:
    """The residues or indel that a word names.

    Several letters are alternatives, so V179DEL may be three residues, and is never guessed to be a deletion.
    """
    letters = word.upper()
    named = (_WORDS | _NAMED_RESIDUES).get(word.lower())
    is_a_word = word not in (letters, word.lower()) or len(set(letters)) < len(letters) or word == "any"
    are_alternatives = set(letters) <= {*RESIDUES, DELETION, INSERTION} and not is_a_word
    if named and (not are_alternatives or word in _WORDS):
        return [named]
    if named:
        raise ValueError(f"'{word}' can be read in two ways. Write {word.title()} or {'/'.join(letters)}")
    if not are_alternatives:
        raise ValueError(f"cannot read the residues '{word}'. Use {RESIDUES}, - for a deletion and _ for an insertion")
    if has_capitals and set(word) & set("id"):
        raise ValueError(f"in '{word}', a small i or d may be a residue or an indel. Write I, D, ins or del")
    if re.search("_[A-Z]", letters):
        raise ValueError(f"in '{word}', the residues after _ may be inserted ones or alternatives. Put the _ last")
    return list(letters)
