"""HGVS names of single alleles: that each reads back as its allele, and what Biopython's translation says of it."""

import random

import pytest
from Bio.Seq import reverse_complement, translate

from mutstore.genome.annotation import Annotation, Gene, NonCodingGene, Protein
from mutstore.genome.compound_changes import Outcome, ProteinOutcome, Replacement
from mutstore.genome.consequences import consequences
from mutstore.genome.hgvs_names import hgvs_names, nucleotide_hgvs, protein_effect, protein_hgvs
from mutstore.genome.hgvs_notation import parse_hgvs
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import SiteState
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.genome.reference import Reference


def annotated(seed, reverse, circular=False):
    """A genome that is rich in repeats, with a plain gene, a spliced one and a spliced RNA."""
    rng = random.Random(seed)

    def bases(count):
        return "".join(rng.choices("ACGT", [4, 1, 4, 1], k=count))

    def coding():
        return "ATG" + "".join(rng.choices(["AAA", "AAG", "GGA", "GAG", "CTG"], k=28)) + "TAA"

    plain, spliced = coding(), coding()
    genome = bases(30) + plain + bases(20) + spliced[:40] + bases(15) + spliced[40:] + bases(75)

    def placed(*segments):
        return tuple((321 - stop, 321 - start) for start, stop in segments) if reverse else segments

    reference = Reference.from_sequences({"c": reverse_complement(genome) if reverse else genome})
    genes = [
        Gene("plain", "c", reverse, placed((31, 120))),
        Gene("spliced", "c", reverse, placed((141, 180), (196, 245))),
    ]
    rna = NonCodingGene("rna", "c", reverse, placed((261, 270), (281, 300)), "ncRNA")
    return Annotation(reference, genes, [Protein("tail", genes[0], 10, 12)], [rna], ["c"] * circular)


def random_allele(rng, reference, first=1, last=310):
    position, length = rng.randint(first, last), rng.choice([1, 1, 2, 3, 3, 6])
    copied = reference.fetch("c", position + 1, position + length)
    other_base = rng.choice("ACGT".replace(reference.fetch("c", position, position), ""))
    alleles = [
        Mutation.substitution("c", position, other_base),
        Mutation.deletion("c", position, position + length - 1),
        Mutation.insertion("c", position, copied),
        Mutation.insertion("c", position, "".join(rng.choices("ACGT", k=length))),
    ]
    return left_aligned(reference, rng.choice(alleles))


@pytest.mark.parametrize("circular", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_name_of_bases_reads_back_as_its_allele(reverse, circular):
    for seed in range(10):
        annotation, rng = annotated(seed, reverse, circular), random.Random(seed)
        for _ in range(150):
            allele = random_allele(rng, annotation.reference, first=10, last=300)
            for gene in ("plain", "spliced", "rna", "tail"):
                name = f"{gene}:{nucleotide_hgvs(annotation, allele, gene)}"
                assert parse_hgvs(annotation, name) == allele, name


@pytest.mark.parametrize("reverse", [False, True])
def test_a_name_of_residues_reads_back_as_what_a_load_stores(reverse):
    kinds = set()
    for seed in range(10):
        annotation, rng = annotated(seed, reverse), random.Random(seed)
        protein, extent = annotation.require("plain"), annotation.extent("plain")
        for _ in range(200):
            allele = random_allele(rng, annotation.reference, extent.start + 12, extent.stop - 18)
            if not (effect := protein_effect(annotation, allele, protein)):
                continue
            parsed = parse_hgvs(annotation, f"plain:{effect.name}")
            (stored,) = [each.changes for each in consequences(annotation, [allele]) if each.protein == protein]
            kinds.add(type(parsed))
            if isinstance(parsed, ProteinOutcome):
                assert parsed.outcome is Outcome.FRAMESHIFT
                assert parsed.codon == first_changed_codon(annotation, allele)
            elif isinstance(parsed, Replacement):
                assert applied(annotation, parsed.parts) == applied(annotation, stored), effect.name
            elif parsed.kind is SiteState.REFERENCE:
                assert applied(annotation, stored) == annotation.residues(protein)
            else:
                assert [parsed] == stored, effect.name
                assert protein_hgvs(annotation, parsed) == effect.name
    assert kinds == {AminoAcidChange, Replacement, ProteinOutcome}


def applied(annotation, changes):
    residues = list(annotation.residues(annotation.require("plain")))
    for _, codon, kind, new in sorted(changes, key=lambda change: change.kind):
        residues[codon - 1] = residues[codon - 1] + new if kind is MutationKind.INS else new
    return "".join(residues)


def first_changed_codon(annotation, indel):
    genome = annotation.reference.fetch("c")
    start = indel.position - bool(indel.deleted)
    changed = genome[:start] + indel.bases + genome[start + indel.deleted :]
    if annotation.extent("plain").reverse:
        genome, changed = reverse_complement(genome), reverse_complement(changed)
    pairs = zip(translate(genome[30:120]), translate(changed[30:120]), strict=True)
    return next(codon for codon, (old, new) in enumerate(pairs, 1) if old != new)


@pytest.mark.parametrize(
    ("position", "names"),
    [
        (30, ["plain:c.-1", "spliced:c.-111", "rna:n.-231"]),
        (182, ["spliced:c.40+2", "rna:n.-79"]),
        (195, ["spliced:c.41-1", "rna:n.-66"]),
        (281, ["rna:n.11"]),
        (310, []),
    ],
)
@pytest.mark.parametrize("reverse", [False, True])
def test_an_allele_is_named_in_the_genes_that_it_lies_in_or_before(reverse, position, names):
    annotation = annotated(0, reverse)
    position = 321 - position if reverse else position
    base = "ACGT".replace(annotation.reference.fetch("c", position, position), "")[0]
    found = hgvs_names(annotation, [Mutation.substitution("c", position, base)])
    assert [f"{name.gene}:{name.nucleotide[:-3]}" for name in found] == names


def test_upstream_goes_on_past_the_origin_of_a_circle():
    annotation = annotated(0, False, circular=True)
    assert parse_hgvs(annotation, "plain:c.-32=").position == 319
