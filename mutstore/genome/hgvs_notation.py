"""Reads HGVS names within a gene, such as rpoB:p.Ser450Leu, inhA_c.-777C>T and rrs n.1401A>G.

hgvs_names.py writes them. A name that is one stored allele comes back as that, left-aligned as the store has it.
"""

import re

from mutstore.errors import UsageError
from mutstore.genome.annotation import GENE_NAME, Annotation, Protein, complement, with_plain_primes
from mutstore.genome.compound_changes import (
    CompoundChange,
    Outcome,
    Part,
    ProteinOutcome,
    Replacement,
    Spelling,
    spellings_of,
    stored_alleles,
    trimmed,
)
from mutstore.genome.gene_numbering import POSITION, GeneNumbering
from mutstore.genome.mutation import LONGEST_ALLELE_IN_KEY, Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import (
    RESIDUES,
    THREE_LETTER_NAMES,
    AminoAcidChange,
    QueriedVariant,
    is_reference_residue,
    residue_insertion,
)

_NAME = re.compile(rf"(?:(?i:aa|nt):)?(?P<gene>{GENE_NAME})(?::|_| +)(?P<level>[cnp])\.(?P<change>[^\s:]*)")
_WITHOUT_GENE = re.compile(r"([cnp])\.[-*(A-Za-z]{0,4}[0-9][^\s:]*")
_OF_BASES = re.compile(
    rf"(?P<first>{POSITION})(?:_(?P<last>{POSITION}))?(?:(?P<old>[ACGTU]*)(?:>(?P<new>[ACGTU]+)|(?P<same>=))"
    r"|(?P<kind>del|dup|inv)(?P<stated>[ACGTU]+|[0-9]{1,12})?|(?P<gap>del(?P<lost>[ACGTU]*))?ins(?P<inserted>[ACGTU]+))",
    re.IGNORECASE,
)

_ONE_LETTER_OF = dict(zip(THREE_LETTER_NAMES.upper().split(), RESIDUES, strict=True))
_THREE_LETTERS = "|".join(_ONE_LETTER_OF)
_RESIDUE = rf"{_THREE_LETTERS}|[{RESIDUES}]"
_STOP_AT = r"(?:(?:Ter|\*|X)(?P<stop_at>[0-9]{1,9}|\?))?"
_OF_RESIDUES = re.compile(
    rf"(?P<old>{_RESIDUE})(?P<first>[0-9]{{1,9}})(?:_(?P<last_old>{_RESIDUE})(?P<last>[0-9]{{1,9}}))?"
    rf"(?:(?P<kind>del|dup)|(?P<gap>del)?ins(?P<inserted>[A-Z*]+)|(?P<mark>[=?])"
    rf"|(?P<new>{_RESIDUE})??(?:(?P<onward>fs|ext){_STOP_AT})?)",
    re.IGNORECASE,
)


def parse_hgvs(annotation: Annotation, text: str) -> QueriedVariant | CompoundChange | None:
    """None if the text has another form."""
    match = _NAME.fullmatch(text if text.isascii() else with_plain_primes(text))
    if not match:
        if (bare := _WITHOUT_GENE.fullmatch(text)) and (annotation.non_coding if bare[1] == "n" else annotation.genes):
            raise UsageError(f"{text} needs its gene in front, as in GENE:{text}")
        return None
    gene, level, change = match.groups()
    if annotation.reference.resolve(gene) and not annotation.has_gene(gene):
        return None
    try:
        if level == "p":
            return _of_residues(annotation, annotation.require(gene), change)
        return _of_bases(annotation, GeneNumbering.of(annotation, gene), level, change)
    except UsageError as error:
        raise UsageError(f"{text}: {error}") from error


def _of_bases(
    annotation: Annotation, numbering: GeneNumbering, level: str, change: str
) -> QueriedVariant | Replacement:
    reference, (gene, contig, reverse, _, coding) = annotation.reference, numbering.extent
    if level != numbering.prefix:
        why = "codes for a protein" if coding else "makes no protein"
        raise UsageError(f"{gene} {why}, so its bases are numbered with {numbering.prefix}.")
    if not (match := _OF_BASES.fullmatch(change)):
        forms = ("-15C>T", "12del", "12_14dup", "12_13insAC", "12_14delinsT")
        raise UsageError(f"cannot read the change. Write it like {', '.join(f'{level}.{form}' for form in forms)}")
    first = numbering.position(match["first"])
    last = numbering.position(match["last"]) if match["last"] else first
    start, stop = (last, first) if reverse else (first, last)
    length = reference.lengths[contig]
    new = numbering.on_strand(_as_dna(match["new"] or match["inserted"] or ""))
    if match["inserted"] and not match["gap"]:
        if stop - start not in (1, 1 - length) or not 0 <= start <= length:
            raise UsageError(f"an insertion lies between two neighbouring bases, as in {level}.12_13insAC")
        return left_aligned(reference, Mutation.insertion(contig, start, new))
    if start > stop:
        raise UsageError("give the 5' position first. A range cannot cross the origin of its contig")
    if start < 1 or stop > length:
        raise UsageError(f"it lies off {contig}, which has bases 1-{length}")
    old = reference.fetch(contig, start, stop)
    _check_bases(numbering.on_strand(old), match["old"] or match["stated"] or match["lost"], match, gene)
    kind = (match["kind"] or "").lower()
    if kind == "dup":
        return left_aligned(reference, Mutation.insertion(contig, stop, old))
    if kind == "inv":
        new = complement(old)[::-1]
    if match["same"] or new == old:
        if start < stop:
            raise UsageError("it changes nothing. Ask for the reference one base at a time")
        return NucleotideSite(contig, start, SiteState.REFERENCE)
    start, old, new = trimmed(start, old, new)
    if len(old) == len(new) == 1:
        return Mutation.substitution(contig, start, new)
    if not new:
        return left_aligned(reference, Mutation.deletion(contig, start, start + len(old) - 1))
    if not old:
        return left_aligned(reference, Mutation.insertion(contig, start - 1, new))
    spellings = spellings_of(contig, start, old, new, lambda position: reference.fetch(contig, position, position))
    parts = tuple(_alleles_of(spellings[0], False))
    return Replacement(f"{gene}:{level}.{change}", contig, start, start + len(old) - 1, spellings, parts)


def _as_dna(bases: str) -> str:
    return bases.upper().replace("U", "T")


def _check_bases(actual: str, stated: str | None, match: re.Match[str], gene: str) -> None:
    if not stated or (int(stated) == len(actual) if stated.isdecimal() else _as_dna(stated) == actual):
        return
    where = "_".join(filter(None, match.group("first", "last")))
    if stated.isdecimal() or len(stated) != len(actual):
        raise UsageError(f"{where} is {len(actual):,} bases long, which does not fit {stated[:LONGEST_ALLELE_IN_KEY]}")
    shown = LONGEST_ALLELE_IN_KEY
    raise UsageError(f"{gene} has {actual[:shown]} at {where}, not {stated[:shown]}. Is it another numbering?")


def _alleles_of(spelling: Spelling, of_codons: bool) -> list[Mutation]:
    indel = stored_alleles(spelling.placements[0], of_codons) if spelling.placements else []
    return sorted([*spelling.substitutions, *indel])


def _of_residues(annotation: Annotation, protein: Protein, change: str) -> AminoAcidChange | CompoundChange:
    match = _OF_RESIDUES.fullmatch(change[1:-1] if change[:1] + change[-1:] == "()" else change)
    if not match or (match["last"] and not (match["kind"] or match["inserted"])):
        raise UsageError(
            "cannot read the change. Write it like p.Ser450Leu, p.Gln10*, p.Ala10fs, p.Met1?, p.Ala10_Gly12del, "
            "p.Ala10dup, p.Ala10_Gly11insSer or p.Ala10_Gly11delinsSer"
        )
    name = f"{protein.name}:p.{change}"
    first = last = _checked_codon(annotation, protein, match["first"], match["old"])
    if match["last"] and (last := _checked_codon(annotation, protein, match["last"], match["last_old"])) <= first:
        raise UsageError("give the lower codon first")
    if not (match["kind"] or match["inserted"]):
        return _at_one_codon(annotation, protein, first, match, name)
    new = _letters_of(match["inserted"] or "")
    if new and not match["gap"]:
        if last != first + 1:
            raise UsageError("an insertion lies between two neighbouring residues, as in p.Ala10_Gly11insSer")
        return residue_insertion(annotation, protein, first, new)
    old = annotation.residues(protein)[first - 1 : last]
    if (match["kind"] or "").lower() == "dup":
        return residue_insertion(annotation, protein, last, old)
    return _replaced_residues(annotation, protein, *trimmed(first, old, new), name)


def _checked_codon(annotation: Annotation, protein: Protein, number: str, residue: str) -> int:
    codon = int(number)
    if not 1 <= codon <= protein.length:
        raise UsageError(f"{protein.name} has codons 1-{protein.length}")
    if not is_reference_residue(annotation, protein, codon, _letter_of(residue)):
        actual = annotation.residue(protein, codon)
        if len(residue) > 1 and actual in RESIDUES:
            actual = THREE_LETTER_NAMES.split()[RESIDUES.index(actual)]
        raise UsageError(f"{protein.name} has {actual} at {codon}, not {residue}. Is it another numbering?")
    return codon


def _letter_of(residue: str) -> str:
    return _ONE_LETTER_OF.get(residue.upper(), residue.upper())


def _letters_of(residues: str) -> str:
    """ALA in capitals is three residues, and Ala is one."""
    if not residues.isupper():
        words = re.findall(r"\*|[A-Z]{1,3}", residues.upper())
        if all(word == "*" or word in _ONE_LETTER_OF for word in words):
            return "".join(map(_letter_of, words))
    elif set(residues) <= set(RESIDUES):
        return residues
    raise UsageError("the inserted residues must be written like SerGly or SG")


def _at_one_codon(
    annotation: Annotation, protein: Protein, codon: int, match: re.Match[str], name: str
) -> AminoAcidChange | ProteinOutcome:
    new, onward = _letter_of(match["new"] or ""), (match["onward"] or "").lower()
    whole, in_gene = annotation.require(protein.gene.name), protein.offset + codon
    is_start = in_gene == 1 and annotation.has_start(protein)
    actual = annotation.residue(protein, codon)
    if is_start and (match["mark"] == "?" or onward == "fs"):
        return ProteinOutcome(name, Outcome.LOST_START, whole, 1)
    if match["mark"] == "?":
        raise UsageError(f"only a start codon takes ?. For any change there, write {protein.name}:{codon}")
    if onward == "fs":
        stop_at = int(match["stop_at"]) if (match["stop_at"] or "").isdecimal() else 0
        return ProteinOutcome(name, Outcome.FRAMESHIFT, whole, in_gene, new, stop_at)
    if onward == "ext" and (actual != "*" or new == "*"):
        raise UsageError("an extension replaces the stop codon, as in p.Ter187Argext*?")
    if onward == "ext" and not new:
        return ProteinOutcome(name, Outcome.LOST_STOP, whole, in_gene)
    if match["mark"] == "=" or new == actual:
        return AminoAcidChange(protein, codon, SiteState.REFERENCE)
    if not new:
        return AminoAcidChange(protein, codon, SiteState.CHANGED)
    return AminoAcidChange(protein, codon, MutationKind.MUT, new)


def _replaced_residues(
    annotation: Annotation, protein: Protein, codon: int, old: str, new: str, name: str
) -> AminoAcidChange | Replacement:
    if not old and not new:
        raise UsageError("it changes nothing. Ask for the reference one residue at a time")
    if not old:
        return residue_insertion(annotation, protein, codon - 1, new)
    if len(old) == len(new) == 1:
        return AminoAcidChange(protein, codon, MutationKind.MUT, new)
    contig, whole = protein.gene.contig, annotation.require(protein.gene.name)
    residues, first_place = annotation.residues(whole), annotation.place(whole, 1)

    def letter_at(place: int) -> str:
        return residues[place - first_place] if 0 <= place - first_place < len(residues) else ""

    start = annotation.place(protein, codon)
    spellings = spellings_of(contig, start, old, new, letter_at)
    changes = (AminoAcidChange.at(annotation, allele) for allele in _alleles_of(spellings[0], True))
    parts: tuple[Part, ...] = tuple(change.in_protein(protein) or change for change in changes)
    return Replacement(name, contig, start, start + len(old) - 1, spellings, parts, protein)
