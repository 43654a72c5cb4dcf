"""Amino-acid changes, against the plain translation of the mutated sequence."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from Bio.Data import CodonTable
from Bio.Seq import Seq

from mutstore.errors import UsageError
from mutstore.genome import intervals
from mutstore.genome._translate import Residues
from mutstore.genome.annotation import STANDARD_CODE, Annotation, Gene, Protein, residue_of
from mutstore.genome.calls import Call, Calls
from mutstore.genome.codons import COUNTED_CODON, NO_CODONS
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.part import parts_of
from mutstore.genome.protein_notation import AminoAcidChange, amino_acid_keys, parse_variant
from mutstore.genome.reference import Reference
from mutstore.genome.translation import contig_sample, residue_fractions, translated
from tests.builders import random_bases

#        M   K   I   H   V   Y   Y   E   F   R   Q   *
CODING = "ATG AAA ATA CAT GTC TAT TAC GAG TTC AGA CAA TAA".replace(" ", "")
GENOME = "CCGCC" + CODING + "AAGCC"
SMALL = Annotation(Reference.from_sequences({"c": GENOME}), [Gene("S", "c", False, ((6, 41),))])


def changes(*calls, unread=(), codes=(), counted=NO_CODONS, annotation=SMALL):
    """Name -> fraction, and the unread codons' places."""
    every = Calls.joined([Calls.of(calls), Calls.mixtures(codes)])
    gaps = intervals.merged([*unread, *((position, position) for position, _ in codes)])
    parts = list(parts_of(annotation.reference, "c", every, gaps))
    part = translated(annotation, contig_sample(annotation, "c", parts, counted), 0.03)
    named = {
        AminoAcidChange.at(annotation, c.mutation).name(annotation): round(c.fraction, 6) for c in part.calls.on("c")
    }
    return named, [place - 1 for start, stop in part.unread.tolist() for place in range(start, stop + 1)]


def at(codon, index=0):
    return 3 + 3 * codon + index


def base(codon, index, letter, fraction=1.0):
    return Call(Mutation.substitution("c", at(codon, index), letter), fraction)


def deleted(codon, index, length, fraction=1.0):
    return Call(Mutation.deletion("c", at(codon, index), at(codon, index) + length - 1), fraction)


def inserted(codon, index, bases, fraction=1.0):
    return Call(Mutation.insertion("c", at(codon, index), bases), fraction)


@pytest.mark.parametrize(
    ("calls", "expected", "unread"),
    [
        ([base(2, 2, "G")], {}, []),
        ([base(2, 0, "G"), base(2, 1, "T")], {"S:K2V": 1}, []),
        ([base(11, 0, "T"), base(12, 0, "C")], {"S:Q11*": 1, "S:*12Q": 1}, []),
        ([deleted(3, 1, 6)], {"S:H4-": 1, "S:V5-": 1}, []),
        ([deleted(8, 1, 6)], {"S:E8-": 1, "S:F9-": 1, "S:R10G": 1}, []),
        ([deleted(7, 0, 3)], {"S:Y6-": 1}, []),
        ([deleted(4, 0, 3, 0.2)], {"S:H4-": 0.2}, []),
        ([inserted(4, 2, "GAGCCA")], {"ins_S:4:EP": 1}, []),
        ([inserted(4, 1, "GCC")], {"S:H4Q": 1, "ins_S:4:P": 1}, []),
        ([deleted(5, 0, 1), base(8, 0, "A")], {"S:V5fs": 1}, list(range(5, 13))),
        ([deleted(5, 0, 1), inserted(8, 1, "C"), base(11, 0, "A")], {"S:V5fs": 1, "S:Q11K": 1}, [5, 6, 7, 8]),
        ([deleted(5, 0, 1, 0.1), base(8, 0, "A")], {"S:V5fs": 0.1, "S:E8K": 1}, []),
        ([deleted(12, 2, 1)], {}, []),  # the run of A goes on past the stop
        ([deleted(0, 1, 6)], {"S:M1-": 1}, [2]),
        ([base(2, 2, "C", 0.08), base(2, 2, "T", 0.06)], {"S:K2N": 0.14}, []),
        ([base(2, 0, "G", 0.97), base(2, 1, "T", 0.3)], {"S:K2V": 0.27, "S:K2E": 0.7}, []),
        ([base(2, 0, "G"), base(2, 1, "T", 0.5)], {"S:K2V": 0.5, "S:K2E": 0.5}, []),
        ([base(2, 0, "G", 0.99), base(2, 1, "T", 0.5)], {"S:K2V": 0.5, "S:K2E": 0.5}, []),
        ([base(2, 0, "C", 0.9), base(2, 1, "T", 0.86), base(2, 2, "C", 0.84)], {"S:K2L": 0.84}, []),
        ([base(2, 0, "C", 0.92), base(2, 1, "T", 0.87), base(2, 2, "C", 0.92)], {"S:K2L": 0.87}, []),
        ([base(2, 0, "G", 0.94), base(2, 2, "G", 0.89)], {"S:K2E": 0.94}, []),  # GAG and GAA
        ([base(2, 0, "G", 0.95), base(2, 1, "T", 0.04)], {"S:K2E": 0.95}, []),
        ([base(2, 0, "G", 0.75), base(2, 1, "T", 0.2)], {}, [2]),
        ([base(2, 0, "G", 0.7), base(2, 1, "T", 0.7)], {}, [2]),
        ([base(2, 0, "G", 0.8), base(2, 1, "T", 0.5)], {}, [2]),
        ([base(2, 0, "G", 0.04), base(2, 1, "T", 0.04)], {}, [2]),
        ([base(2, 0, "G"), base(2, 1, "T", 0.2), base(2, 2, "C", 0.2)], {}, [2]),
        # A substitution in the codon of an indel: CAT with GCC after its A is CAG CCT, or AAG CCT.
        ([base(4, 0, "A"), inserted(4, 1, "GCC", 0.5)], {"S:H4K": 0.5, "S:H4N": 0.5, "ins_S:4:P": 0.5}, []),
        ([base(4, 0, "A", 0.5), inserted(4, 1, "GCC", 0.5)], {}, [4]),
        ([base(4, 0, "A", 0.1), inserted(4, 1, "GCC", 0.8)], {"S:H4Q": 0.8, "ins_S:4:P": 0.8}, []),
        ([base(8, 0, "C", 0.5), deleted(8, 1, 6, 0.5)], {"S:F9-": 0.5}, [8, 10]),
        ([base(2, 0, "G", 0.99), base(2, 1, "T", 0.98)], {"S:K2V": 0.98}, []),
        ([base(2, 0, "G", 0.2), base(2, 1, "T", 0.2)], {}, [2]),
        ([base(2, 0, "G", 0.5), base(2, 1, "T", 0.5)], {}, [2]),
    ],
)
def test_cases_to_check_by_eye(calls, expected, unread):
    assert changes(*calls) == (expected, unread)


def test_an_ambiguous_codon_is_a_mixture_and_an_unread_base_leaves_it_unread():
    assert changes(codes=[(at(2, 2), "M")]) == ({"S:K2K": 0, "S:K2N": 0}, [2])
    assert changes(codes=[(at(2, 2), "R")]) == ({}, [])
    assert changes(codes=[(at(2, 2), "Y")]) == ({"S:K2N": 1}, [])
    assert changes(base(2, 0, "G"), unread=[(at(2, 2), at(3, 0))]) == ({}, [2, 3])


def test_counted_codons_decide_what_the_calls_cannot():
    positions = [at(2, index) for index in range(3)]
    counted = np.array([(positions, 0, 0.8, 50), (positions, 16 * 2 + 4 * 3, 0.2, 50)], COUNTED_CODON)
    assert changes(base(2, 0, "G", 0.2), base(2, 1, "T", 0.2), counted=counted) == ({"S:K2V": 0.2}, [])


@pytest.mark.parametrize(
    ("other", "expected"), [("CAT", {"S:H4K": 0.5}), ("AAT", {"S:H4Q": 0.5, "S:H4N": 0.5})], ids=["cis", "trans"]
)
def test_phase_tells_the_bases_beside_an_indel(other, expected):
    triplet = int(other.translate(str.maketrans("ACGT", "0123")), 4)
    counted = np.array([([at(4, index) for index in range(3)], triplet, 0.5, 50)], COUNTED_CODON)
    called = changes(base(4, 0, "A", 0.5), inserted(4, 1, "GCC", 0.5), counted=counted)
    assert called == (expected | {"ins_S:4:P": 0.5}, [])


def test_fractions_never_invent_a_residue_or_miss_a_majority():
    chance, read = random.Random(0), 0
    for _ in range(1500):
        options = [["A", *chance.sample("CGT", chance.choice([1, 1, 2]))] for _ in range(3)]
        codons = ["".join(map(chance.choice, options)) for _ in range(chance.randint(2, 5))]
        molecules = chance.choices(codons, [chance.random() ** 4 for _ in codons], k=100)
        bases = Counter((index, new) for codon in molecules for index, new in enumerate(codon) if new != "A")
        called, unread = changes(*(base(2, index, new, count / 100) for (index, new), count in bases.items()))
        truth = Counter(f"S:K2{residue_of(codon, STANDARD_CODE)}" for codon in molecules)
        if not unread:
            read += 1
            assert called.keys() <= truth.keys()
            assert all(called.get(name, 0) >= 0.5 for name, count in truth.items() if count > 50 and name != "S:K2K")
            assert truth["S:K2K"] <= 50 or max(called.values(), default=0) <= 0.5
    assert read > 700


@pytest.mark.parametrize("seed", range(20))
def test_the_kernel_equals_the_python_path(seed):
    chance, genome = random.Random(seed), random_bases(300, seed)
    genes = [Gene("a", "c", False, ((11, 150), (150, 279))), Gene("b", "c", True, ((200, 290), (21, 100)))]
    annotation = Annotation(Reference.from_sequences({"c": f"{genome[:50]}N{genome[51:]}"}), genes)
    proteome, calls, counted = annotation.proteome("c"), [], []
    for position in chance.sample(range(1, 301), 110):
        shares = chance.choice([[1], [1], [0.5], [0.5, 0.5], [0.1, 0.7], [0.02, 0.02, 0.9], [chance.random()]])
        for new, share in zip(chance.sample("ACGT".replace(genome[position - 1], ""), 3), shares, strict=False):
            calls.append(Call(Mutation.substitution("c", position, new), share, chance.randrange(100)))
    places = np.flatnonzero(proteome.positions[:, 0]).tolist()
    for place in chance.sample(places, 15):
        triplets = zip(sorted(chance.sample(range(64), 3)), [0.1, 0.7, 0.2], strict=True)
        counted += [(proteome.positions[place], triplet, share, 40) for triplet, share in triplets]
    parts = list(parts_of(annotation.reference, "c", Calls.of(calls), intervals.merged([(70, 80), (222, 222)])))
    sample = contig_sample(annotation, "c", parts, np.array(counted, COUNTED_CODON))
    spelled = {place: residue_fractions(sample, place) for place in places}
    part = translated(annotation, sample, 0.03)
    assert list(part.calls.on("c")) == [
        Call(Mutation.substitution("c", place, residue), fraction, depth)
        for place, (residues, depth) in spelled.items()
        for residue, fraction in sorted(residues.items())
        if fraction >= 0.03 and ord(residue) != proteome.residues[place]
    ]
    assert part.unread.tolist() == intervals.merged((p, p) for p in places if not spelled[p][0]).tolist()
    kernel = Residues(proteome.layout, sample.call_bytes, sample.unread_bytes, sample.counted_bytes, 0.03)
    assert len(kernel.undecided) < len(part.calls) / 2


def test_keys_in_bulk_are_those_that_questions_ask_for():
    calls = [base(2, 0, "G"), deleted(3, 0, 3), inserted(8, 2, "CCA" * 60), deleted(10, 1, 1)]
    parts = list(parts_of(SMALL.reference, "c", Calls.of(calls), intervals.NONE))
    called = translated(SMALL, contig_sample(SMALL, "c", parts), 0).calls
    assert {call.mutation.kind for call in called.on("c")} == set(MutationKind)
    assert amino_acid_keys(SMALL, "c", called) == [
        ("S", AminoAcidChange.at(SMALL, c.mutation).key(SMALL)) for c in called.on("c")
    ]


def test_the_standard_code_is_biopythons():
    assert "".join(str(Seq("".join(codon)).translate()) for codon in product("ACGT", repeat=3)) == STANDARD_CODE


@pytest.mark.parametrize("seed", range(150))
def test_the_changes_applied_to_the_protein_spell_the_mutated_gene(seed):
    chance, genome, table = random.Random(seed), random_bases(400, seed), random.Random(seed).choice([1, 2, 11])
    forward = CodonTable.unambiguous_dna_by_id[table].forward_table
    code = "".join(forward.get("".join(codon), "*") for codon in product("ACGT", repeat=3))
    layouts = [((11, 310),), ((11, 110), (151, 350)), ((11, 150), (150, 309))]
    genes = [
        Gene(f"g{n}", "c", reverse, layout[:: -1 if reverse else 1], code)
        for n, (layout, reverse) in enumerate(product(layouts, [False, True]))
    ]
    annotation, letters, calls = Annotation(Reference.from_sequences({"c": genome}), genes), list(genome), []
    for start in chance.sample([35, 70, 190, 230, 270], 3):
        start, length = start + chance.randrange(3), chance.choice([3, 3, 6, 9])
        if chance.random() < 0.5:
            calls.append(Call(Mutation.deletion("c", start, start + length - 1)))
            letters[start - 1 : start + length - 1] = [""] * length
        else:
            calls.append(Call(Mutation.insertion("c", start, bases := random_bases(length, seed + start))))
            letters[start - 1] += bases
    for position in chance.sample(range(1, 401), 60):
        if letters[position - 1]:
            calls.append(
                Call(
                    Mutation.substitution("c", position, new := chance.choice("ACGT".replace(genome[position - 1], "")))
                )
            )
            letters[position - 1] = new + letters[position - 1][1:]
    parts = list(parts_of(annotation.reference, "c", Calls.of(calls), intervals.NONE))
    part = translated(annotation, contig_sample(annotation, "c", parts), 0)
    assert not len(part.unread)
    called = [AminoAcidChange.at(annotation, call.mutation) for call in part.calls.on("c")]
    for protein in annotation.proteins:
        spelled = Seq("".join("".join(letters[start - 1 : stop]) for start, stop in sorted(protein.gene.segments)))
        expected = str((spelled.reverse_complement() if protein.gene.reverse else spelled).translate(table))
        residues = ["", *(annotation.residue(protein, codon) for codon in range(1, protein.length + 1))]
        for _, codon, kind, new in (change for change in called if change.protein == protein):
            residues[codon] = residues[codon] + new if kind is MutationKind.INS else new
        assert "".join(residues) == expected, protein.name


WITH_PEPTIDE = Annotation(SMALL.reference, SMALL.genes, [Protein("p2", SMALL.genes[0], 3, 4, ("protease",))])


@pytest.mark.parametrize(
    ("texts", "name", "key"),
    [
        (["S:K2N", "s:2n", "aa:S:2-MUT-N"], "S:K2N", "2-MUT-N"),
        (["S:4-", "S:H4del", "S:4-DEL-H"], "S:H4-", "4-DEL-H"),
        (["ins_S:7:Y", "S:6-INS-Y"], "ins_S:5:Y", "5-INS-Y"),
        (["S:11*"], "S:Q11*", "11-MUT-*"),
        (["S:5fs", "S:5-FS-X"], "S:V5fs", "5-FS-X"),
        (["p2:V2A", "Protease:2A"], "p2:V2A", "5-MUT-A"),
    ],
)
def test_spellings(texts, name, key):
    for text in [*texts, name]:
        change = parse_variant(WITH_PEPTIDE, text)
        assert (change.name(WITH_PEPTIDE), change.key(WITH_PEPTIDE)) == (name, key)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S:N2Y", "S has K at 2, not N"),
        ("S:13A", "codons 1-12"),
        ("p2:5A", "codons 1-4"),
        ("p3:1A", "p2"),
        ("S:2J", "one of"),
    ],
)
def test_refusals_name_the_right_thing(text, message):
    with pytest.raises(UsageError, match=message):
        parse_variant(WITH_PEPTIDE, text)


def test_a_change_that_fits_a_contig_and_a_gene_needs_a_prefix():
    both = Annotation(SMALL.reference, [SMALL.genes[0]._replace(name="c")])
    with pytest.raises(UsageError, match="nt:c:2A or aa:c:2A"):
        parse_variant(both, "c:2A")
    assert parse_variant(both, "nt:c:2A") == Mutation.substitution("c", 2, "A")
    assert parse_variant(both, "aa:c:2A").name(both) == "aa:c:K2A"
