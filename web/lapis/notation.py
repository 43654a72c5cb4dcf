"""The names that LAPIS gives to sequences and mutations, and its two query notations."""

import re
from collections.abc import Callable
from dataclasses import replace

from mutstore.errors import UsageError, some_of
from mutstore.genome.reference import Reference
from mutstore.query.language.queries import parse
from mutstore.query.language.syntax_tree import FieldComparison, Maybe, MutationTerm, Node, Not, Term
from mutstore.query.sources.indexed_samples import IndexedSamples
from mutstore.store.snapshot import Snapshot
from mutstore.web.lapis.parameters import shortened

ONLY_SEGMENT = "main"

_NAME = r"(?:(?P<name>.{1,200}):)?"
_MUTATION = re.compile(rf"{_NAME}[A-Z*]?(?P<at>[0-9]{{1,12}})(?P<new>[A-Z*.-]?)", re.IGNORECASE | re.ASCII)
_INSERTION = re.compile(rf"ins_{_NAME}(?P<at>[0-9]{{1,12}}):(?P<new>(?:[A-Z*?]|\\\*)+)", re.IGNORECASE | re.ASCII)
_MAYBE = re.compile(r"maybe\((.*)\)", re.IGNORECASE)
_ONLY_SEGMENT = re.compile(rf"^(ins_)?{ONLY_SEGMENT}:", re.IGNORECASE)
_LINEAGE = re.compile(r"[A-Z]{1,3}(\.[0-9]+)*(\.?\*)?", re.IGNORECASE)
_LINEAGE_FIELDS = ("pangolineage", "pango_lineage", "lineage", "nextcladepangolineage", "nextclade_pango")


def segments(reference: Reference) -> dict[str, str]:
    """The contigs by their LAPIS names. LAPIS calls the only contig of a reference `main`."""
    return {contig if len(reference.lengths) > 1 else ONLY_SEGMENT: contig for contig in reference.lengths}


def contig_named(reference: Reference, name: str | None) -> str:
    named = segments(reference)
    if contig := name and reference.resolve(name):
        return contig
    alike = [segment for segment in named if segment.casefold() == (name or ONLY_SEGMENT).casefold()]
    if len(alike) == 1:
        return named[alike[0]]
    cause = f"no segment is named {shortened(name)}" if name else "put the segment in front, as in SEGMENT:123T"
    raise UsageError(f"{cause}. There are: {some_of(list(named), 15) or 'none'}")


def sequence_name(snapshot: Snapshot, sequence: str, of_codons: bool) -> str | None:
    """The name in front of a mutation. LAPIS gives none for the bases of a reference with one contig."""
    return sequence if of_codons or len(snapshot.reference.lengths) > 1 else None


def prefix(name: str | None) -> str:
    return f"{name}:" if name else ""


def sequence_filter(snapshot: Snapshot, text: str, of_codons: bool, inserted: bool) -> Node:
    """The query for one item of a filter such as nucleotideMutations."""
    if maybe := _MAYBE.fullmatch(text):
        return Maybe(_parse_mutation(snapshot, maybe[1].strip(), of_codons, inserted)[0])
    return _parse_mutation(snapshot, text, of_codons, inserted)[0]


def labelled_mutation(snapshot: Snapshot, text: str, of_codons: bool) -> tuple[MutationTerm, str]:
    """A mutation's term, and its name with the reference's own letter in it."""
    if _MAYBE.fullmatch(text):
        raise UsageError(f"{shortened(text)}: includeMutations cannot take maybe(). queriesOverTime can")
    change, name, position, new = _parse_mutation(snapshot, text, of_codons, False)
    protein = snapshot.annotation.require(name) if of_codons else None
    length = protein.length if protein else snapshot.reference.lengths[name]
    if not 1 <= position <= length:
        raise UsageError(f"{text}: {name} has positions 1-{length}")
    if protein:
        old = snapshot.annotation.residue(protein, position)
    else:
        old = snapshot.reference.fetch(name, position, position)
    return change, f"{prefix(sequence_name(snapshot, name, of_codons))}{old}{position}{new}"


def advanced_query(snapshot: Snapshot, text: str) -> Node:
    """Parses advancedQuery. That is mutstore's own query language, except that the only contig may be `main`."""
    query = parse(text, lenient=True)
    if len(snapshot.reference.lengths) > 1 or snapshot.annotation.find(ONLY_SEGMENT):
        return query
    return _replace_mutation_terms(query, lambda change: replace(change, text=_ONLY_SEGMENT.sub(r"\1", change.text)))


def variant_query(samples: IndexedSamples, text: str) -> Node:
    """Parses variantQuery, which also has bare lineages, such as BA.1*, and terms such as nextstrainClade:21K."""
    snapshot = samples.snapshot
    fields = {field.casefold(): field for field in samples.fields}

    def reinterpret(change: MutationTerm) -> Node:
        name, _, value = change.text.partition(":")
        if (
            value
            and name.casefold() in fields
            and not (snapshot.annotation.find(name) or snapshot.reference.resolve(name))
        ):
            return FieldComparison(fields[name.casefold()], "=", value, quoted=False)
        field = next((fields[name] for name in _LINEAGE_FIELDS if name in fields), None)
        if field and _LINEAGE.fullmatch(change.text):
            return FieldComparison(field, "=", change.text.upper(), quoted=False)
        return change

    return _replace_mutation_terms(advanced_query(snapshot, text), reinterpret)


def _replace_mutation_terms(node: Node, reinterpret: Callable[[MutationTerm], Node]) -> Node:
    if isinstance(node, Term):
        return reinterpret(node) if isinstance(node, MutationTerm) else node
    if isinstance(node, Not | Maybe):
        return type(node)(_replace_mutation_terms(node.part, reinterpret))
    return replace(node, parts=tuple(_replace_mutation_terms(part, reinterpret) for part in node.parts))


def _parse_mutation(
    snapshot: Snapshot, text: str, of_codons: bool, inserted: bool
) -> tuple[MutationTerm, str, int, str]:
    """The term, its gene or contig, its position and its new letters.

    The caller says whether it is of amino acids, since a gene and a contig may have the same name.
    """
    match = (_INSERTION if inserted else _MUTATION).fullmatch(text)
    if not match or (of_codons and not match["name"]):
        examples = (("A23063T", "ins_22204:GAG"), ("S:N501Y", "ins_S:214:EPE"))
        raise UsageError(f"cannot read '{shortened(text)}'. Write it like {examples[of_codons][inserted]}")
    reference = snapshot.reference
    annotation = snapshot.annotation
    name = annotation.require(match["name"]).name if of_codons else contig_named(reference, match["name"])
    level = ""
    if annotation.find(name) and reference.resolve(name):
        level = "aa:" if of_codons else "nt:"
    position = int(match["at"])
    new = match["new"].upper().replace("\\", "")
    site = f"{prefix(name if level else sequence_name(snapshot, name, of_codons))}{position}"
    return MutationTerm(f"{level}ins_{site}:{new}" if inserted else f"{level}{site}{new}"), name, position, new
