"""Codons counted whole on reads: by eye, against a brute-force count, and on real reads."""

import random
from itertools import product

import pytest

from mutstore.genome.annotation import Annotation, Gene
from mutstore.genome.codons import unpack_codons
from mutstore.genome.mutation import MutationKind
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.genome.translation import protein_pieces
from mutstore.reads.pileup import codon_counts, pileup
from tests.builders import counts, new_store, parsed, run
from tests.loaders.test_bam_twin import in_small_blocks
from tests.loading import read_sequences
from tests.needs import real_data
from tests.reads.building import (
    digests,
    load,
    pair,
    random_bases,
    read_of,
    repetitive_bases,
    simulated_reads,
    write_bam,
)
from tests.reads.naive_codons import naive_codons

#         1     7  10 13 16 19 22 25
GENOME = "CGTCGT" + "ATGAAACTGGCTTGGCATTAA" + random_bases(73)
REFERENCE = Reference.from_sequences({"c": GENOME})
GENE = Gene("g", "c", False, ((7, 27),))
TRIPLETS = ["".join(bases) for bases in product("ACGT", repeat=3)]


def read(changes=None, cigar="40M", inserted="", position=1, **fields):
    return read_of(GENOME, position, cigar, inserted, changes, **fields)


def codons_in(sample):
    rows = unpack_codons(sample.pieces(Layer.CODONS)).tolist()
    return {(tuple(at.tolist()), TRIPLETS[triplet]): (fraction, depth) for at, triplet, fraction, depth in rows}


def residues_in(sample, genes, min_fraction=0.03):
    """The substitutions, as (gene, codon, residue) -> (fraction, depth)."""
    annotation = Annotation(sample.reference, genes)
    (piece,) = protein_pieces(annotation, [piece for found in sample.found for piece in found.pieces], min_fraction)
    residues = {}
    for mutation, fraction, depth in unpack_part(piece).calls.on("c"):
        gene, codon = annotation.proteome("c").gene_and_codon(mutation.position)
        residues |= {(gene.name, codon, mutation.bases): (fraction, depth)} if mutation.kind is MutationKind.MUT else {}
    return residues


@pytest.fixture
def sample_of(tmp_path):
    def loaded(reads, genes=(GENE,), **options):
        return load(write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads), REFERENCE, genes=genes, **options).only

    return loaded


def test_two_changes_on_one_molecule_or_on_two(sample_of):
    together = sample_of([read({10: "G", 11: "T"})] * 2 + [read()] * 8)
    apart = sample_of([read({10: "G"}), read({11: "T"})] * 2 + [read()] * 6)
    assert together.calls() == apart.calls()
    assert codons_in(together) == {((10, 11, 12), "AAA"): (0.8, 10), ((10, 11, 12), "GTA"): (0.2, 10)}
    assert residues_in(together, [GENE]) == {("g", 2, "V"): (0.2, 10)}
    assert residues_in(apart, [GENE]) == {("g", 2, "E"): (0.2, 10), ("g", 2, "I"): (0.2, 10)}


def test_each_gene_reads_a_change_in_its_own_strand_frame_and_exons(sample_of):
    genes = [GENE, Gene("back", "c", True, ((9, 14),)), Gene("split", "c", False, ((7, 10), (20, 24)))]
    sample = sample_of([read({10: "G", 11: "T"}), read({10: "G", 20: "A"}, "12M5N23M"), read(), read()], genes)
    assert residues_in(sample, genes) == {
        ("g", 2, "V"): (1 / 4, 4),
        ("g", 2, "E"): (1 / 4, 4),
        ("g", 5, "*"): (1 / 4, 4),
        ("back", 2, "T"): (1 / 4, 4),
        ("back", 2, "S"): (1 / 4, 4),  # from TTC
        ("split", 2, "G"): (1 / 4, 4),
        ("split", 2, "E"): (1 / 4, 4),  # from AGG
    }


def test_overlapping_mates_count_once_and_may_share_a_codon(sample_of):
    changes = {10: "G", 11: "T"}
    both = pair("both", read(changes), read(changes))
    sharing = pair("sharing", read(changes, "11M"), read(changes, "20M", position=11))
    abutting = pair("abutting", read(changes, "10M"), read(changes, "20M", position=11))
    poor = read(changes, qualities="I" * 11 + "#" + "I" * 28)
    assert residues_in(sample_of([*both, *sharing, *abutting, poor, read()]), [GENE]) == {("g", 2, "V"): (2 / 3, 3)}


def test_a_codon_that_reaches_into_a_primer_is_not_counted(sample_of, tmp_path):
    (tmp_path / "p.bed").write_text("c\t13\t16\ta_LEFT\n")
    reads = [read({17: "T"}), read(), *[read({17: "T"}, position=14)] * 5]
    assert residues_in(sample_of(reads, primers=tmp_path / "p.bed"), [GENE]) == {("g", 4, "V"): (0.5, 2)}


def test_a_fragment_with_an_indel_in_the_codon_adds_only_depth(sample_of):
    inside = [read({16: "A"}, "16M1I9M", "T"), read({16: "A"}, "16M1D9M"), read(None, "15M3D9M")]
    beside = [read({16: "A"}, "15M1I9M", "C"), read({16: "A"}, "18M1I9M", "C")]
    assert codons_in(sample_of([*inside, *beside])) == {((16, 17, 18), "ACT"): (0.4, 5)}


def test_a_residue_of_the_few_molecules_that_lack_a_deletion(sample_of):
    sample = sample_of([read(None, "18M3D19M")] * 19 + [read({20: "T"})])
    assert residues_in(sample, [GENE]) == {("g", 5, "L"): (pytest.approx(0.05), 20)}


def test_bases_too_rare_to_be_called_still_count_in_their_codons(sample_of):
    asparagine = [read({12: "C"})] * 2 + [read({12: "T"})] * 2
    threonine_or_not = [read({16: "A"})] * 10 + [read({16: "A", 17: "T"})] * 2
    sample = sample_of(asparagine + threonine_or_not + [read()] * 84)
    assert list(sample.calls()) == ["16-MUT-A"]
    assert residues_in(sample, [GENE]) == {("g", 2, "N"): (0.04, 100), ("g", 4, "T"): (0.1, 100)}


def test_a_called_base_whose_residues_are_all_too_rare_gives_none(sample_of):
    sample = sample_of([read({10: "G"}), read({10: "G", 11: "T"}), read({10: "G", 11: "C"})], min_fraction=0.5)
    assert (list(sample.calls()), residues_in(sample, [GENE], 0.5)) == (["10-MUT-G"], {})


@pytest.mark.parametrize("last", [[read()], [read(None, "9M3D20M")]], ids=["plain", "beside a deletion"])
def test_codons_that_add_up_to_the_threshold_reach_it(sample_of, last):
    sample = sample_of([read({12: "C"}), *[read({12: "T"})] * 7, read(), *last], min_fraction=0.1)
    assert residues_in(sample, [GENE], 0.8) == {("g", 2, "N"): (0.8, 10)}


def test_nothing_is_stored_of_unchanged_or_shallow_codons(sample_of):
    assert not sample_of([read({2: "A"})] * 10, min_depth=10).pieces(Layer.CODONS)
    shallow = sample_of([read({10: "G"})] * 9 + [read({10: "G"}, "11M")], min_depth=10)
    assert (list(shallow.calls()), shallow.pieces(Layer.CODONS)) == (["10-MUT-G"], [])


def tangled_genes(start, length):
    """Both strands, overlapping frames, a shared frame, introns, slippage, and a gene round the origin."""

    def gene(name, reverse, *segments):
        return Gene(name, "c", reverse, tuple((start + first, start + last) for first, last in segments))

    return [
        gene("plain", False, (1, 210)),
        gene("inner", False, (31, 90)),
        gene("back", True, (12, 221)),
        gene("spliced", False, (5, 50), (63, 63), (66, 99), (103, 103), (120, 151)),
        gene("spliced_back", True, (130, 181), (101, 117), (60, 97), (40, 49)),
        gene("slipping", False, (20, 81), (81, 141)),
        Gene("round", "c", False, ((length - 9, length), (start + 1, start + 20))),
    ]


def assert_as_naive(path, reference, genes, slice_size, **options):
    sample = load(path, reference, slice_size, genes=genes, workers=2, **options).only
    substituted = {int(key.split("-")[0]) for key in sample.calls() if "MUT" in key}
    stored, changes = naive_codons(path, reference, genes, substituted, **options)
    assert codons_in(sample) == stored
    assert stored
    return sample, changes


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.long_after(4)
def test_generated_reads_equal_the_naive_count(tmp_path, seed):
    rng = random.Random(seed)
    genome = repetitive_bases(160, seed) + "NNR" + random_bases(77, seed)
    reference = Reference.from_sequences({"c": genome})
    path = write_bam(tmp_path / "a.bam", reference.lengths, simulated_reads(seed, genome, 250), sort=seed % 4 > 0)
    assert_as_naive(
        in_small_blocks(path, rng.choice([700, 5000])),
        reference,
        tangled_genes(0, len(genome)),
        rng.choice([1, 10_000, 10**7]),
        min_base_quality=rng.choice([0, 13, 30]),
        min_fraction=rng.choice([0, 0.03, 0.1]),
        min_depth=rng.choice([1, 10]),
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_residues_of_generated_mixtures_equal_the_naive_count(tmp_path, seed):
    rng, genome = random.Random(seed), random_bases(240, seed)
    strains = [{position: rng.choice("ACGT") for position in rng.sample(range(1, 241), 40)} for _ in range(6)]
    reads = [read_of(genome, 1, "240M", changes=strain) for strain in rng.choices(strains, [20, 9, 5, 3, 2, 1], k=60)]
    reference, genes = Reference.from_sequences({"c": genome}), tangled_genes(0, 240)
    path = write_bam(tmp_path / "a.bam", reference.lengths, reads)
    sample, changes = assert_as_naive(path, reference, genes, 10**7, min_fraction=0.05)
    assert residues_in(sample, genes, 0.05) == {change: pytest.approx(figures) for change, figures in changes.items()}


@pytest.mark.parametrize("in_order", [True, False])
def test_codons_across_a_region_border_equal_the_naive_count(tmp_path, in_order):
    genome = random_bases(REGION_SIZE + 200)
    reference = Reference.from_sequences({"c": genome})
    reads = simulated_reads(in_order, genome, 250, REGION_SIZE - 120, REGION_SIZE + 100)
    path = in_small_blocks(write_bam(tmp_path / "a.bam", reference.lengths, reads, sort=in_order), 900)
    sample, _ = assert_as_naive(path, reference, tangled_genes(REGION_SIZE - 100, len(genome)), 2000, min_depth=5)
    for region, piece in zip([0, 1], sample.pieces(Layer.CODONS), strict=True):
        assert set((unpack_codons([piece])["positions"].min(axis=1) - 1) // REGION_SIZE) == {region} == {piece.region}


def test_output_is_the_same_for_any_workers_and_slices(tmp_path, monkeypatch):
    genome = repetitive_bases(240, 1)
    reference, genes = Reference.from_sequences({"bare": genome, "c": genome}), tangled_genes(0, 240)
    reads = [
        read._replace(contig=contig, name=contig + read.name, group=f"g{len(read.name) % 2}")
        for contig in reference.lengths
        for read in simulated_reads(3, genome, 200)
    ]
    path = write_bam(tmp_path / "a.bam", reference.lengths, reads, {"g0": "first", "g1": "second"})
    expected = digests(load(path, reference, genes=genes))
    for name, without_genes in digests(load(path, reference)).items():
        assert [piece[:2] for piece in expected[name] if piece not in without_genes] == [(Layer.CODONS, "c")]
    monkeypatch.setattr(pileup, "_HELD_IN_MEMORY", 1500)
    monkeypatch.setattr(codon_counts, "_WORTH_COMPACTING", 20)
    for workers, block_size, slice_size in [(1, 301, 1), (2, 97, 5000), (5, 3001, 1)]:
        small = in_small_blocks(path, block_size)
        assert digests(load(small, reference, slice_size, workers=workers, genes=genes)) == expected


def write_gff(path, contig, name, start, stop):
    path.write_text(f"##gff-version 3\n{contig}\t.\tCDS\t{start}\t{stop}\t.\t+\t0\tID={name};Name={name}\n")
    return path


def test_reloading_resolves_a_codon_that_a_later_annotation_left_unread(new_address, tmp_path):
    reads = [read({10: "G", 11: "T", 16: "A"})] * 20 + [read()] * 80
    path = write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads)
    store = new_store(new_address(), tmp_path, {"c": GENOME})

    def carriers_and_covered(*mutations):
        return [counts(store, name, by="year", min_fraction=0.1)["2021"][:2] for name in mutations]

    store.load(path, date="2021-03-04")
    store.annotate(write_gff(tmp_path / "g.gff3", "c", "g", 7, 27))
    assert carriers_and_covered("g:K2V", "g:K2E", "g:A4T") == [(0, 0), (0, 0), (1, 1)]
    assert not store.load(path).rejected
    assert carriers_and_covered("g:K2V", "g:K2E", "g:A4T") == [(1, 1), (0, 1), (1, 1)]
    assert store.load(path).unchanged == 1


def test_k103n_of_real_reads_is_two_codons_and_counts_by_the_threshold(tmp_path):
    data, gff = real_data("hiv1-reads"), write_gff(tmp_path / "rt.gff3", "hxb2_pol", "RT", 298, 1977)
    run("init", "--reference", data / "hxb2_pol.fas", "--annotation", gff, cwd=tmp_path)
    run("load", data / "align.bam", "--date", "2020-01-01", cwd=tmp_path)
    for threshold, count in [(0.05, "1"), (0.12, "1"), (0.2, "0")]:  # neither codon reaches 0.12 alone
        (row,) = parsed(run("frequency", "RT:K103N", "--min-fraction", threshold, cwd=tmp_path).stdout)
        assert (row["count"], row["covered"]) == (count, "1")


@pytest.mark.parametrize("min_fraction", [0.03, 0.1])
def test_the_fraction_of_k103n_in_real_reads(min_fraction):
    data, genes = real_data("hiv1-reads"), [Gene("RT", "c", False, ((298, 1977),))]
    (bases,) = read_sequences(data / "hxb2_pol.fas").values()
    reference = Reference.from_sequences({"c": bases}, {"hxb2_pol": "c"})
    sample = load(data / "align.bam", reference, min_depth=10, genes=genes, min_fraction=min_fraction).only
    assert {codon for at, codon in codons_in(sample) if at == (604, 605, 606)} == {"AAA", "AAC", "AAT"}
    fraction, _ = residues_in(sample, genes, min_fraction)["RT", 103, "N"]
    assert fraction == pytest.approx(0.143, abs=0.015)  # quasitools' figure, under its stricter filter
