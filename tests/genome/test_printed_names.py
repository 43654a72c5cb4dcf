"""Whatever contigs and genes are called, a printed name is read back as the change that it was printed for."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mutstore.errors import UsageError
from mutstore.genome.annotation import Annotation, Gene, Protein
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.protein_notation import RESIDUES, AminoAcidChange, parse_variant, printed_name
from mutstore.genome.reference import Reference
from tests.builders import random_bases

NAMES = st.sampled_from(["HA", "NA", "na", "M", "nt", "aa", "NT", "1", "HLA-A*01:01"])
CODONS = 20


@st.composite
def annotations(draw):
    contigs = draw(st.lists(NAMES, min_size=1, max_size=3, unique=True))
    aliases = {name: contigs[0] for name in draw(st.lists(NAMES, max_size=1)) if name not in contigs}
    bases = {name: random_bases(3 * CODONS, draw(st.integers(0, 99))) for name in contigs}
    peptide, *names = draw(st.lists(NAMES, min_size=2, max_size=4, unique_by=str.casefold))
    genes = [Gene(name, draw(st.sampled_from(contigs)), False, ((1, 3 * CODONS),)) for name in names]
    return Annotation(Reference.from_sequences(bases, aliases), genes, [Protein(peptide, genes[0], 5, 10)])


def changes_at(annotation, position, letters):
    reference = annotation.reference
    for contig in reference.lengths:
        yield from (NucleotideSite(contig, position, state) for state in SiteState)
        for base in "ACGT".replace(reference.fetch(contig, position, position), ""):
            yield Mutation.substitution(contig, position, base)
        yield left_aligned(reference, Mutation.deletion(contig, position, position + len(letters)))
        yield left_aligned(reference, Mutation.insertion(contig, position, letters))
    for protein in annotation.proteins:
        residue = annotation.residue(protein, position)
        yield from (
            AminoAcidChange(protein, position, kind)
            for kind in (SiteState.CHANGED, SiteState.REFERENCE, MutationKind.DEL)
        )
        yield AminoAcidChange(protein, position, MutationKind.FS, "X")
        yield from (AminoAcidChange(protein, position, MutationKind.MUT, new) for new in RESIDUES.replace(residue, ""))
        if letters[-1] != residue:  # else it is not at its leftmost
            yield AminoAcidChange(protein, position, MutationKind.INS, letters)


@settings(max_examples=200)
@given(annotations(), st.integers(1, 10), st.text("ACGT", min_size=1, max_size=4))
def test_a_printed_name_is_read_back(annotation, position, letters):
    for change in changes_at(annotation, position, letters):
        read = parse_variant(annotation, printed_name(annotation, change))
        assert (type(read), read) == (type(change), change)


# Met Ala His Thr: codon 2 and base 1 are A, and codon 4 and base 2 are T.
FLU = Annotation(Reference.from_sequences({"HA": "ACGT", "NA": "ATGGCTCATACT"}), [Gene("NA", "NA", False, ((1, 12),))])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("NA:H3Y", "aa:NA:H3Y"),
        ("NA:A2T", "aa:NA:A2T"),
        ("NA:T2A", "nt:NA:T2A"),
        ("NA:9C", "nt:NA:T9C"),
        ("NA:del_4", "nt:NA:del_3-3"),
        ("ins_NA:2:EPE", "aa:ins_NA:2:EPE"),
        ("HA:2T", "HA:C2T"),
    ],
)
def test_no_prefix_is_needed_where_one_reading_fits(text, name):
    assert printed_name(FLU, parse_variant(FLU, text)) == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("NA:2C", "Write nt:NA:2C or aa:NA:2C"),
        ("ins_NA:2:ACG", "Write nt:ins_NA:2:ACG or aa:ins_NA:2:ACG"),
        ("NA:H2Y", "neither the gene NA .*has A at 2, not H.* nor the contig .*has T at 2, not H"),
    ],
)
def test_two_readings_or_none_are_refused(text, message):
    with pytest.raises(UsageError, match=message):
        parse_variant(FLU, text)
