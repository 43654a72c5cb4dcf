"""Writes the HGVS names of changes, as WHO's catalogue and SnpEff spell them. hgvs_notation.py reads them back.

The store keeps an indel as far left on the contig as it goes. HGVS moves it as far towards the gene's 3' end.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mutstore.genome.annotation import Annotation, Protein, residue_of
from mutstore.genome.compound_changes import Outcome, trimmed
from mutstore.genome.gene_numbering import GeneNumbering
from mutstore.genome.mutation import LONGEST_ALLELE_IN_KEY, Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import RESIDUES, THREE_LETTER_NAMES, AminoAcidChange
from mutstore.genome.reference import Reference

FURTHEST_UPSTREAM = 2000  # bases, as in WHO's catalogue

_READ_ON = 3000  # bases past a gene's end, in which a shifted frame's stop is looked for
_THREE_LETTERS = dict(zip(RESIDUES, THREE_LETTER_NAMES.split(), strict=True))


class HgvsName(NamedTuple):
    """One change as one gene numbers it."""

    gene: str
    nucleotide: str  # such as c.1349C>T
    protein: str  # such as p.Ser450Leu, or "" outside a coding sequence

    def spelled(self) -> list[str]:
        """With the gene in front, as a query takes them."""
        return [f"{self.gene}:{name}" for name in (self.nucleotide, self.protein) if name]


class ProteinEffect(NamedTuple):
    """What a change of bases does to a protein, if a sample has nothing else."""

    name: str
    outcome: Outcome | None = None
    codon: int = 0  # of an outcome: the first whose residue changes
    onward: str = ""  # of a frameshift: the bases from that codon on

    def is_shifted_to(self, code: str, residue: str, stop_at: int) -> bool:
        """Whether a frameshift's new frame begins with this residue and stops at this one of its codons, if given."""
        last = min(3 * max(stop_at, 1), len(self.onward) - 2)
        residues = "".join(residue_of(self.onward[at : at + 3], code) for at in range(0, last, 3))
        return residues.startswith(residue) and (not stop_at or residues.find("*") + 1 == stop_at)


class _Edit(NamedTuple):
    """`new` replaces `old`, which begins at `start`. Both are on the contig's strand."""

    start: int
    old: str
    new: str

    @property
    def stop(self) -> int:
        """For an insertion, the position before `start`."""
        return self.start + len(self.old) - 1


def hgvs_names(annotation: Annotation, mutations: Sequence[Mutation]) -> list[HgvsName]:
    """Names one allele, or several of one molecule together, in each gene that it lies in or upstream of."""
    edits = _edits(annotation.reference, mutations)
    return [_name(annotation, edits, gene) for gene in _genes_around(annotation, mutations[0].contig, edits)]


def name_in_gene(annotation: Annotation, mutations: Sequence[Mutation], gene: str) -> HgvsName:
    """As `hgvs_names` for one gene, wherever on its contig the mutations lie."""
    if annotation.extent(gene).contig != mutations[0].contig:
        raise ValueError(f"{gene} is not on {mutations[0].contig}")
    return _name(annotation, _edits(annotation.reference, mutations), gene)


def nucleotide_names(annotation: Annotation, mutation: Mutation) -> list[str]:
    """The c. and n. names among its `hgvs_names`, each with its gene in front."""
    edits = _edits(annotation.reference, [mutation])
    return [
        f"{gene}:{_nucleotide_name(annotation.reference, GeneNumbering.of(annotation, gene), edits)}"
        for gene in _genes_around(annotation, mutation.contig, edits)
    ]


def nucleotide_hgvs(annotation: Annotation, mutation: Mutation, gene: str) -> str:
    """Such as c.-15C>T or n.1401A>G, wherever on the gene's contig the mutation lies."""
    return name_in_gene(annotation, [mutation], gene).nucleotide


def protein_hgvs(annotation: Annotation, change: AminoAcidChange) -> str:
    """Such as p.Ser450Leu. A frameshift keeps its codon: only its indel tells which residue is the first to change."""
    protein, codon, kind, new = change
    if kind is MutationKind.INS:
        return _in_frame(annotation, protein, codon + 1, "", new).name
    old = annotation.residue(protein, codon)
    if isinstance(kind, SiteState):
        return f"p.{_three(old)}{codon}{'=' if kind is SiteState.REFERENCE else ''}"
    if kind is MutationKind.FS:
        return "p.Met1?" if codon == 1 and annotation.has_start(protein) else f"p.{_three(old)}{codon}fs"
    return _in_frame(annotation, protein, codon, old, new).name


def residues_hgvs(annotation: Annotation, changes: Sequence[AminoAcidChange]) -> str:
    """One name for the substitutions, deletions and insertions of neighbouring codons, which are given in order."""
    protein, first, kind, _ = changes[0]
    if len(changes) == 1:
        return protein_hgvs(annotation, changes[0])
    first += kind is MutationKind.INS
    old = annotation.residues(protein)[first - 1 : changes[-1].codon]
    return _in_frame(annotation, protein, first, old, "".join(change.residues for change in changes)).name


def protein_effect(annotation: Annotation, mutation: Mutation, protein: Protein) -> ProteinEffect | None:
    """None if the mutation lies outside the coding sequence, or could."""
    numbering = GeneNumbering.of(annotation, protein.name)
    return _protein_effect(annotation, protein, numbering, _edits(annotation.reference, [mutation]))


def _name(annotation: Annotation, edits: list[_Edit], gene: str) -> HgvsName:
    numbering, protein = GeneNumbering.of(annotation, gene), annotation.find(gene)
    effect = _protein_effect(annotation, protein, numbering, edits) if protein else None
    nucleotide = _nucleotide_name(annotation.reference, numbering, edits)
    return HgvsName(numbering.extent.name, nucleotide, effect.name if effect else "")


def _genes_around(annotation: Annotation, contig: str, edits: list[_Edit]) -> list[str]:
    low, high = min(edits[0].start, edits[0].stop), max(edits[-1].start, edits[-1].stop)
    return annotation.genes_around(contig, low, high, FURTHEST_UPSTREAM)


def _edits(reference: Reference, mutations: Sequence[Mutation]) -> list[_Edit]:
    """The mutations as one replacement. An indel in a repeat gives two: its leftmost and its rightmost placement."""
    contig = mutations[0].contig
    apart = sorted((_edit(reference, mutation) for mutation in mutations), key=lambda edit: (edit.start, edit.stop))
    start, new, end = apart[0].start, "", apart[0].start
    for edit in apart:
        new += reference.fetch(contig, end, edit.start - 1) + edit.new
        end = edit.stop + 1
    joined = _Edit(*trimmed(start, reference.fetch(contig, start, end - 1), new))
    if bool(joined.old) == bool(joined.new):
        return [joined if joined.old else apart[0]]
    indel = Mutation.insertion(contig, joined.stop, joined.new)
    every = list(placements(reference, Mutation.deletion(contig, joined.start, joined.stop) if joined.old else indel))
    return [_edit(reference, every[0]), _edit(reference, every[-1])]


def _edit(reference: Reference, mutation: Mutation) -> _Edit:
    if mutation.kind is MutationKind.INS:
        return _Edit(mutation.position + 1, "", mutation.bases)
    return _Edit(mutation.position, reference.fetch(mutation.contig, mutation.position, mutation.stop), mutation.bases)


def _nucleotide_name(reference: Reference, numbering: GeneNumbering, edits: list[_Edit]) -> str:
    reverse = numbering.extent.reverse
    edit = edits[0] if reverse else edits[-1]
    old, new = numbering.on_strand(edit.old), numbering.on_strand(edit.new)

    def span(start: int, stop: int) -> str:
        labels = dict.fromkeys(map(numbering.label, (start, stop)[:: numbering.step]))
        return f"{numbering.prefix}.{'_'.join(labels)}"

    if len(old) == len(new) == 1:
        return f"{span(edit.start, edit.stop)}{old}>{new}"
    if old:
        return f"{span(edit.start, edit.stop)}del{_if_short(old)}{'ins' if new else ''}{new}"
    copied = (edit.start, edit.stop + len(new)) if reverse else (edit.start - len(new), edit.stop)
    if reference.fetch(numbering.extent.contig, *copied) == edit.new:
        return f"{span(*copied)}dup{_if_short(new)}"
    return f"{span(edit.stop, edit.start)}ins{new}"


def _if_short(bases: str) -> str:
    return bases if len(bases) <= LONGEST_ALLELE_IN_KEY else ""


def _protein_effect(
    annotation: Annotation, protein: Protein, numbering: GeneNumbering, edits: list[_Edit]
) -> ProteinEffect | None:
    if not all(_touches(numbering, edit) for edit in edits):
        return None
    reference, (_, contig, reverse, segments, _) = annotation.reference, numbering.extent
    edit = edits[0] if reverse else edits[-1]
    five_prime, three_prime = (edit.start, edit.stop)[:: numbering.step]
    first, last = numbering.number(five_prime), numbering.number(three_prime)
    has_start = annotation.has_start(protein)
    if first is None:
        is_over_start = numbering.label(five_prime).startswith("-")
        return ProteinEffect("p.Met1?", Outcome.LOST_START, 1) if is_over_start and has_start else ProteinEffect("p.?")
    if last is None and numbering.label(three_prime).startswith("*"):
        last = first + len(edit.old) - 1
    if last is None or last - first + 1 != len(edit.old):
        return ProteinEffect("p.?")  # it takes a splice site

    coding = "".join(numbering.on_strand(reference.fetch(contig, *segment)) for segment in segments)
    codon = (first + 2) // 3
    head = coding[3 * codon - 3 : first - 1] + numbering.on_strand(edit.new)
    residues, code = annotation.residues(protein), protein.gene.code_at
    if codon > len(residues):
        return None
    if codon == 1 and has_start and residue_of((head + coding[last : last + 3] + "NNN")[:3], code(1)) != "M":
        return ProteinEffect("p.Met1?", Outcome.LOST_START, 1)
    if not (len(edit.new) - len(edit.old)) % 3:
        if last > len(coding):  # as it is stored: the whole codons are deleted
            codon = min((first + 4) // 3, len(residues))
            return ProteinEffect(
                f"p.{_residue_span(residues, codon, len(residues))}del", Outcome.LOST_STOP, len(residues)
            )
        end = -(-last // 3)
        bases = head + coding[last : 3 * end]
        new = "".join(residue_of(bases[at : at + 3], code(codon + at // 3)) for at in range(0, len(bases), 3))
        return _in_frame(annotation, protein, codon, residues[codon - 1 : end], new)

    beyond = min(segments[-1][0], edit.start) - 1 if reverse else max(segments[-1][1], edit.stop) + 1
    following = reference.fetch(contig, *sorted((beyond, beyond + numbering.step * _READ_ON)))
    onward = head + coding[last:] + numbering.on_strand(following)
    for at in range(0, len(onward) - 2, 3):
        changed = codon + at // 3
        if residue_of(onward[at : at + 3], code(changed)) != residues[changed - 1]:
            break
        if changed == len(residues):
            return ProteinEffect(f"p.{_three(residues[-1])}{changed}=")
    else:
        return ProteinEffect("p.?")  # the contig ends first
    return ProteinEffect(f"p.{_three(residues[changed - 1])}{changed}fs", Outcome.FRAMESHIFT, changed, onward[at:])


def _touches(numbering: GeneNumbering, edit: _Edit) -> bool:
    """An insertion must have an exon's bases on both sides."""
    if not edit.old:
        return bool(numbering.number(edit.stop) and numbering.number(edit.start))
    return any(start <= edit.stop and edit.start <= stop for start, stop in numbering.extent.segments)


def _in_frame(annotation: Annotation, protein: Protein, codon: int, old: str, new: str) -> ProteinEffect:
    """The name for `new` in place of the residues `old`, which begin at this codon."""
    residues = annotation.residues(protein)
    if old == new:
        return ProteinEffect(f"p.{_three(old[0])}{codon}=")
    codon, old, new = trimmed(codon, old, new)
    if codon == 1 and old and annotation.has_start(protein) and (new or residues[len(old) : len(old) + 1] != "M"):
        return ProteinEffect("p.Met1?", Outcome.LOST_START, 1)
    while not (old and new) and residues[codon - 1 + len(old) :].startswith((old or new)[0]):
        codon, old, new = codon + 1, old[1:] + old[:1], new[1:] + new[:1]
    last = codon + len(old) - 1
    if old == "*" and codon == len(residues) and "*" not in new:
        return ProteinEffect(f"p.Ter{codon}{_three(new[:1])}ext*?", Outcome.LOST_STOP, codon)
    if len(old) == len(new) == 1:
        return ProteinEffect(f"p.{_three(old)}{codon}{'*' if new == '*' else _three(new)}")
    if old:
        name = f"p.{_residue_span(residues, codon, last)}del{'ins' if new else ''}{_three(new)}"
        is_stop_lost = old.endswith("*") and "*" not in new
        return ProteinEffect(name, Outcome.LOST_STOP, last) if is_stop_lost else ProteinEffect(name)
    if residues.endswith(new, 0, last):
        return ProteinEffect(f"p.{_residue_span(residues, codon - len(new), last)}dup")
    if not 1 < codon <= len(residues):
        return ProteinEffect("p.?")  # HGVS names an insertion by the residues on both sides
    return ProteinEffect(f"p.{_residue_span(residues, last, codon)}ins{_three(new)}")


def _residue_span(residues: str, first: int, last: int) -> str:
    return "_".join(f"{_three(residues[codon - 1])}{codon}" for codon in dict.fromkeys((first, last)))


def _three(residues: str) -> str:
    return "".join(_THREE_LETTERS.get(residue, "Xaa") for residue in residues)
