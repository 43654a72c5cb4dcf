"""Reads and writes amino-acid changes as people spell them, such as S:N501Y or ins_S:214:EPE.

`parse_variant` reads a change of either bases or residues, and `printed_name` writes one. A name before the colon may
be both a contig's and a gene's, as in influenza. The prefixes nt: and aa: then say which is meant.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from mutstore.errors import UsageError, some_of
from mutstore.genome.annotation import Annotation, Protein, residue_of
from mutstore.genome.calls import Calls
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.notation import NucleotideSite, SiteState, deleted_span, nucleotide_name, parse_mutation

Parsed = TypeVar("Parsed")

RESIDUES = "ACDEFGHIKLMNPQRSTVWY*"

THREE_LETTER_NAMES = "Ala Cys Asp Glu Phe Gly His Ile Lys Leu Met Asn Pro Gln Arg Ser Thr Val Trp Tyr Ter"
_ONE_LETTER_OF = dict(zip(THREE_LETTER_NAMES.split(), RESIDUES, strict=True))
_CODON = r"(?P<codon>[0-9]{1,9})"
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<kind>ins)_(?P<gene>.+):{_CODON}:(?P<new>[A-Z*]+)",
        rf"(?P<gene>.+):{_CODON}-(?P<kind>MUT|DEL|INS|FS)-(?P<new>[A-Z*]+)",
        rf"(?P<gene>.+):(?P<old>[A-Z*])?{_CODON}(?:(?P<kind>fs|del)|(?P<new>[A-Z*.-]))?",
    )
]


class AminoAcidChange(NamedTuple):
    """A change at one codon, in a protein's own numbering. A deletion is of one residue."""

    protein: Protein
    codon: int
    kind: MutationKind | SiteState  # a SiteState asks for any change, or for the reference's residue
    residues: str = ""

    @staticmethod
    def at(annotation: Annotation, mutation: Mutation) -> "AminoAcidChange":
        """The change that a translated call stands for, in its gene's numbering. The call's position is a place."""
        gene, codon = annotation.proteome(mutation.contig).gene_and_codon(mutation.position)
        return AminoAcidChange(annotation.require(gene.name), codon, mutation.kind, mutation.bases)

    def name(self, annotation: Annotation) -> str:
        prefix, gene = residue_prefix(annotation, self.protein.name), self.protein.name
        if self.kind is MutationKind.INS:
            return f"{prefix}ins_{gene}:{self.codon}:{self.residues}"
        if isinstance(self.kind, SiteState):
            return f"{prefix}{gene}:{self.codon}{self.kind}"
        new = {MutationKind.DEL: "-", MutationKind.FS: "fs"}.get(self.kind, self.residues)
        return f"{prefix}{gene}:{annotation.residue(self.protein, self.codon)}{self.codon}{new}"

    def key(self, annotation: Annotation) -> str:
        """Position-type-residue, as in the table aa_mutations: a peptide's changes are filed under its gene."""
        assert isinstance(self.kind, MutationKind)
        residues = annotation.residue(self.protein, self.codon) if self.kind is MutationKind.DEL else self.residues
        return Mutation("", self.protein.offset + self.codon, self.kind, residues).key(annotation.reference)

    def in_protein(self, other: Protein) -> "AminoAcidChange | None":
        """The same change in the numbering of another product of its gene, if that has the codon."""
        codon = self.protein.offset + self.codon - other.offset
        inside = other.gene.name == self.protein.gene.name and (1 <= codon <= other.length or other == self.protein)
        return self._replace(protein=other, codon=codon) if inside else None


def amino_acid_keys(annotation: Annotation, contig: str, calls: Calls) -> list[tuple[str, str]]:
    """The gene and `AminoAcidChange.key` of each translated call. This is many times faster than asking each."""
    proteome = annotation.proteome(contig)
    places, kinds = calls.table["position"], calls.table["kind"]
    gene_numbers = proteome.gene_numbers[places]
    codons = places - proteome.offsets[gene_numbers]
    letters = np.where(kinds == MutationKind.DEL, proteome.residues[places], calls.table["allele"])
    gene_names = [gene.name for gene in proteome.genes]
    kind_names = [kind.name for kind in MutationKind]
    rows = zip(gene_numbers.tolist(), codons.tolist(), kinds.tolist(), letters.tolist(), strict=True)
    keys = [(gene_names[gene], f"{codon}-{kind_names[kind]}-{chr(letter)}") for gene, codon, kind, letter in rows]
    # An insertion's allele is an index and not a letter, so the few of them take the slow way.
    inserted = np.flatnonzero(kinds == MutationKind.INS)
    for row, call in zip(inserted.tolist(), calls.where(inserted).on(contig), strict=True):
        keys[row] = keys[row][0], AminoAcidChange.at(annotation, call.mutation).key(annotation)
    return keys


# Anything that a user can ask the frequency of by one name.
QueriedVariant = Mutation | NucleotideSite | AminoAcidChange


def printed_name(annotation: Annotation, variant: QueriedVariant) -> str:
    """The name that users see. `parse_variant` reads it back as this variant and no other."""
    if isinstance(variant, AminoAcidChange):
        return variant.name(annotation)
    name = nucleotide_name(annotation.reference, variant)
    is_also_a_gene = len(annotation.reference.lengths) > 1 and annotation.find(variant.contig)
    return f"nt:{name}" if is_also_a_gene else name


def residue_prefix(annotation: Annotation, gene: str) -> str:
    """`aa:` if the gene's name is also a contig's."""
    return "aa:" if annotation.reference.resolve(gene) else ""


def parse_variant(
    annotation: Annotation, text: str, long_insertion: Callable[[str, int, str], str | None] = lambda *key: None
) -> QueriedVariant:
    """Reads a change of bases or of residues. `long_insertion` is as for `parse_mutation`."""
    return parse_unambiguously(annotation, text.strip(), partial(_parse_variant, annotation, long_insertion))


def parse_unambiguously(annotation: Annotation, text: str, read: Callable[[str], Parsed]) -> Parsed:
    """Calls `read` on the text. If it names both a contig and a gene, exactly one of the two must fit."""
    match = _residue_match(text)
    if not match or level_prefix(annotation, text):
        return read(text)
    name = match["gene"]
    if not (annotation.reference.resolve(name) and annotation.find(name)):
        return read(text)
    readings, causes = [], []
    for prefixed in (f"aa:{text}", f"nt:{text}"):
        try:
            readings.append(read(prefixed))
        except UsageError as error:
            causes.append(str(error).removeprefix(f"{prefixed}: ").removeprefix(f"{text}: "))
    if not readings:
        raise UsageError(f"{text} fits neither the gene {name} ({causes[0]}) nor the contig ({causes[1]})")
    if not causes:
        raise UsageError(f"{text} fits both the contig {name} and the gene. Write nt:{text} or aa:{text}")
    return readings[0]


def level_prefix(annotation: Annotation, text: str) -> str:
    """ "nt" or "aa" if the text begins with that prefix, or else "". A contig or a gene may have such a name too."""

    def is_name(name: str) -> bool:
        return bool(annotation.reference.resolve(name) or annotation.find(name))

    if not re.match(r"aa:.+:|nt:", text, re.IGNORECASE):
        return ""
    if is_name(text[:2]):  # then it is a prefix only if another name follows
        rest = re.sub("^(ins|del)_", "", text[3:], flags=re.IGNORECASE)
        if not any(is_name(rest[: colon.start()]) for colon in re.finditer(":", rest)):
            return ""
    return text[:2].lower()


def _residue_match(text: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)


def _parse_variant(
    annotation: Annotation, long_insertion: Callable[[str, int, str], str | None], text: str
) -> QueriedVariant:
    reference, level = annotation.reference, level_prefix(annotation, text)
    rest = text[3:] if level else text
    match = _residue_match(rest)
    if level == "aa" and not match:
        raise UsageError(f"cannot read '{text}'. Write it like S:N501Y, S:69-, ins_S:214:EPE or S:501")
    if level == "nt" or not match:
        try:
            return parse_mutation(reference, rest, long_insertion)
        except UsageError as error:
            hint = "" if level else _hint(annotation, rest)
            if not hint:
                raise
            if fitting_genes(annotation, rest):
                sentence = str(error) if str(error).endswith("?") else str(error).rstrip(".") + "."
                raise UsageError(f"{sentence} {hint}") from error
            raise UsageError(f"cannot read the mutation '{text}'. {hint}") from error
    name = match["gene"]
    if not level and reference.resolve(name):
        return parse_mutation(reference, rest, long_insertion)
    try:
        protein = annotation.require(name)
    except UsageError as error:
        raise UsageError(f"{text}: {error} (the contigs are {some_of(list(reference.lengths))})") from error
    return _amino_acid_change(annotation, protein, match.groupdict(), text)


def fitting_genes(annotation: Annotation, text: str) -> list[str]:
    """For a change without its gene, such as N501Y: its full name in each protein that has that residue there."""
    match = re.fullmatch(rf"(?P<old>[A-Z*]){_CODON}(fs|del|[A-Z*.-])?", text, re.IGNORECASE)
    if not match:
        return []
    old, codon = match["old"].upper(), int(match["codon"])
    return [
        f"{residue_prefix(annotation, protein.name)}{protein.name}:{text}"
        for protein in annotation.proteins
        if 1 <= codon <= protein.length and annotation.residue(protein, codon) == old
    ]


def in_single_letters(change: str) -> str:
    """p.(Asn501Tyr) as N501Y."""
    bare = re.sub(r"^p\.|[()]", "", change.strip())
    return re.sub("[A-Z][a-z]{2}", lambda word: _ONE_LETTER_OF.get(word[0], word[0]), bare)


def _hint(annotation: Annotation, text: str) -> str:
    """Suggests our spelling if the text looks like an amino-acid change. Otherwise it is empty."""
    if fitting := fitting_genes(annotation, text):
        return f"An amino acid needs its gene: did you mean {some_of(fitting)}?"
    splits = (text.partition(":"), text.rpartition(":"), text.rpartition("_"), text.partition(" "))
    protein, rest = None, ""
    for name, _, after_name in splits:
        if protein := annotation.find(name):
            rest = after_name
            break
    if protein is None or not rest or annotation.reference.resolve(protein.name):
        return ""
    rest = in_single_letters(rest)
    if (span := deleted_span(rest)) and span[0] <= span[1]:
        codons = range(span[0], span[1] + 1)
        terms = [f"{protein.name}:{codon}-" for codon in codons[:4]]
        if len(codons) > 4:
            terms.append("...")
        return f"Residues are deleted one at a time: did you mean '{' & '.join(terms)}'?"
    if _PATTERNS[-1].fullmatch(meant := f"{protein.name}:{rest}"):
        return f"Did you mean {meant}?"
    return "Write it like S:N501Y, S:69-, ins_S:214:EPE or S:501"


def residue_insertion(annotation: Annotation, protein: Protein, after: int, residues: str) -> AminoAcidChange:
    """Insertions are stored as far towards the protein's start as they go."""
    while protein.offset + after > 0 and annotation.residue(protein, after) == residues[-1]:
        after, residues = after - 1, residues[-1] + residues[:-1]
    return AminoAcidChange(protein, after, MutationKind.INS, residues)


def is_reference_residue(annotation: Annotation, protein: Protein, codon: int, residue: str) -> bool:
    """A start codon such as GTG is M, but many tools write the residue that it has elsewhere."""
    if residue == annotation.residue(protein, codon):
        return True
    gene = protein.gene
    return protein.offset + codon == 1 and residue == residue_of(gene.bases(annotation.reference)[:3], gene.code)


def _amino_acid_change(
    annotation: Annotation, protein: Protein, fields: dict[str, str | None], text: str
) -> AminoAcidChange:
    codon = int(fields["codon"] or 0)
    old, new, kind = ((fields.get(name) or "").upper() for name in ("old", "new", "kind"))
    lowest = 0 if kind == "INS" else 1
    if not lowest <= codon <= protein.length:
        raise UsageError(f"{text}: {protein.name} has codons 1-{protein.length}")
    if kind == "INS":
        if set(new) - set(RESIDUES + "X"):
            raise UsageError(f"{text}: the inserted residues must be among {RESIDUES}")
        return residue_insertion(annotation, protein, codon, new)
    actual = annotation.residue(protein, codon)
    stated = old or (new if kind == "DEL" else "")  # the key of a deletion ends in the residue that is lost
    if stated and not is_reference_residue(annotation, protein, codon, stated):
        raise UsageError(f"{text}: {protein.name} has {actual} at {codon}, not {stated}. Is it another numbering?")
    if kind == "DEL" or new == "-":
        return AminoAcidChange(protein, codon, MutationKind.DEL)
    if kind == "FS":
        return AminoAcidChange(protein, codon, MutationKind.FS, "X")
    if new in ("", ".", actual):
        return AminoAcidChange(protein, codon, SiteState.REFERENCE if new else SiteState.CHANGED)
    if len(new) > 1 or new not in RESIDUES:
        raise UsageError(f"{text}: the new residue must be one of {RESIDUES}")
    return AminoAcidChange(protein, codon, MutationKind.MUT, new)
