"""Calls under default settings, against truths that were planted in simulated reads, and on real reads."""

import math
import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

import mutstore
from benchmarks.calls import minorities, pure_samples, scored, totals
from benchmarks.sequencer import long_reads, paired_reads
from mutstore.genome.pieces import Layer, unpack_doubts, unpack_strands
from mutstore.genome.reference import Reference
from mutstore.reads.pileup.error_model import ErrorRates, surprise
from tests.builders import counts, mutated, new_store, other_base, random_bases, substitution, write_fasta
from tests.loading import read_reference
from tests.needs import real_data
from tests.query.simulated import write_genes
from tests.reads.building import Read, digests, load, pair, read_of, write_bam

SENSE = sorted({"".join(codon) for codon in product("ACGT", repeat=3)} - {"TAA", "TAG", "TGA"})
GENOME = "".join(random.Random(1).choices(SENSE, k=1000))
REFERENCE = Reference.from_sequences({"c": GENOME})
USUAL = {"raw_counts": False, "min_fraction": None, "min_depth": 10}


@pytest.fixture
def sample_of(tmp_path):
    def loaded(reads, reference=REFERENCE, **options):
        return load(write_bam(tmp_path / "a.bam", reference.lengths, reads), reference, **USUAL | options).only

    return loaded


def shotgun(depth, changed=lambda number: {}, error_rate=0.0, seed=1, genome=GENOME):
    """Reads of 100 bases on both strands. `changed` gives the alleles of the read with a number."""
    chance, reads = random.Random(seed), []
    for number in range(depth * len(genome) // 100):
        start = chance.randrange(1, len(genome) - 98)
        wrong = [position for position in range(start, start + 100) if error_rate and chance.random() < error_rate]
        errors = {position: chance.choice("ACGT".replace(genome[position - 1], "")) for position in wrong}
        reads.append(read_of(genome, start, "100M", changes=changed(number) | errors, flag=16 * (number % 2)))
    return reads


@pytest.mark.parametrize(("count", "depth"), [(3, 20), (8, 100), (25, 500), (150, 5000)])
@pytest.mark.parametrize(("rate", "variance"), [(1e-4, 0.2), (1e-3, 0.5), (3e-3, 1.0)])
def test_surprise_bounds_the_chance_of_so_many_errors_closely(count, depth, rate, variance):
    """The judge is SciPy's binomial tail, summed over the sites' rates."""
    deviations = np.linspace(-10, 20, 6001)
    rates = special.expit(special.logit(rate) - variance / 2 + math.sqrt(variance) * deviations)
    chance = np.trapezoid(stats.norm.pdf(deviations) * stats.binom.sf(count - 1, depth, rates), deviations)
    (found,) = surprise(np.array([count]), np.array([depth]), ErrorRates(np.array([rate]), np.ones(1)), variance)
    assert 1 <= math.exp(-found) / chance < 40


@pytest.mark.parametrize(("machine", "most"), [("Illumina-like", 1), ("Nanopore-like", 4)])
def test_pure_samples_have_next_to_no_call(machine, most):
    assert totals(map(scored, pure_samples(machine, 8, deepest=300)))["mutstore"]["false"] <= most


@pytest.mark.long
def test_minorities_of_a_twentieth_are_found_with_fewer_false_calls_than_ivar_makes():
    trials = [*minorities("Illumina-like", 10), *pure_samples("Illumina-like", 20, deepest=500)]
    found = totals(scored(trial, with_peers=True) for trial in trials)
    ours, ivar = found["mutstore"], found["ivar variants"]
    assert ours["true"] >= max(197, ivar["true"]) and 2 * ours["false"] <= ivar["false"]


def test_most_minorities_of_a_twentieth_are_found_among_nanopore_errors():
    found = totals(map(scored, minorities("Nanopore-like", 3)))["mutstore"]
    assert found["true"] > found["missed"] and found["false"] <= 1


def test_a_minority_that_joins_two_homopolymers_brings_no_deletion(tmp_path):
    """Its own reads slip there, as the others' do not."""
    genome = GENOME[:1000] + "CAAATAAAG" + GENOME[1009:]
    with new_store(tmp_path / "a.db", tmp_path, {"c": genome}) as store:
        mixture = {genome: 0.6, mutated(letters={1005: "A"}, genome=genome): 0.4}
        store.load(long_reads(tmp_path / "s", mixture, 500, 1), workers=1)
        assert [row["mutation"] for row in store.export()] == ["T1005A"]


def test_reads_that_errors_spoiled_do_not_pass_for_the_reference(tmp_path, new_address):
    """A fifth of them lose a base of the homopolymer in which the changed codon lies."""
    genome = GENOME[:299] + "CGAAAAC" + GENOME[306:]
    genes = write_genes(tmp_path, {"G": ("c", 1, 2997, "+")})
    with new_store(new_address(), tmp_path, {"c": genome}, annotation=genes) as store:
        store.load(long_reads(tmp_path / "s", {mutated(letters={301: "A"}, genome=genome): 1}, 200, 1), workers=1)
        for amino_acids, name in ((False, "G301A"), (True, "G:E101K")):
            ((found, fraction),) = [(row["mutation"], row["fraction"]) for row in store.export(amino_acids=amino_acids)]
            assert (found, fraction) == (name, pytest.approx(1, abs=0.05))  # a few are misread as G


@pytest.mark.parametrize("position", [1, 2, 3, 2998, 3000])
def test_a_minority_at_a_contigs_very_end_is_never_absent(tmp_path, position):
    """The reads hang over the end, and an aligner clips those that have it."""
    changed = mutated(letters={position: other_base(position, GENOME)}, genome=GENOME)
    with new_store(tmp_path / "a.db", tmp_path, {"c": GENOME}) as store:
        store.load(paired_reads(tmp_path / "s", {GENOME: 0.8, changed: 0.2}, 100, 1), workers=1)
        (row,) = store.frequency(substitution(position, GENOME), include_mixed=True)
        assert row["count"] == row["covered"]
        assert [covered(store, substitution(inner, GENOME)) for inner in (10, 2990)] == [1, 1]


def test_errors_of_good_quality_make_no_shallow_sample_mixed(tmp_path):
    """Their rate is learned, whatever the qualities say."""
    with new_store(
        tmp_path / "a.db", tmp_path, {"c": GENOME}, annotation=write_genes(tmp_path, {"G": ("c", 1, 2997, "+")})
    ) as store:
        for seed in range(5):
            store.load(
                write_bam(tmp_path / f"{seed}.bam", REFERENCE.lengths, shotgun(25, error_rate=0.002, seed=seed)),
                workers=1,
            )
        assert list(store.export()) == list(store.export(amino_acids=True)) == []


def test_an_error_in_a_changed_codon_gives_no_third_residue(tmp_path):
    """One read has lost one of two true changes, so both its bases are real ones."""
    genome = mutated(letters={301: "A", 302: "A", 303: "A"}, genome=GENOME)
    reads = [
        *shotgun(30, lambda _: {301: "C", 302: "G"}, genome=genome),
        read_of(genome, 290, "50M", changes={301: "C"}),
    ]
    genes = write_genes(tmp_path, {"G": ("c", 1, 2997, "+")})
    with new_store(tmp_path / "a.db", tmp_path, {"c": genome}, annotation=genes) as store:
        store.load(write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads), workers=1)
        assert [row["mutation"] for row in store.export(amino_acids=True)] == ["G:K101R"]


def test_calls_keep_their_reads_by_strand_and_one_strand_is_enough(sample_of):
    base = other_base(1000, GENOME)
    forward = [read_of(GENOME, 950 + n, "70M", changes={1000: base}) for n in range(12)]
    deleted = [read_of(GENOME, 1960 + n, f"{40 - n}M9D30M", flag=16 * (n % 3 == 0)) for n in range(12)]
    both = [read_of(GENOME, 2460 + n, "70M", changes={2500: other_base(2500, GENOME)}) for n in range(12)]
    sample = sample_of(
        [*forward, *deleted, *(mate for n, read in enumerate(both) for mate in pair(f"p{n}", read, read))]
    )
    assert list(sample.calls().values()) == [(1.0, 12)] * 3
    assert unpack_strands(*sample.pieces(Layer.STRANDS)).tolist() == [[12, 0], [8, 4], [12, 12]]


def test_one_read_is_neither_a_finding_nor_the_lack_of_one(sample_of):
    sample = sample_of([read_of(GENOME, 1, "50M", changes={20: other_base(20, GENOME)})], min_depth=1)
    assert (sample.calls(), sample.unread()) == ({}, [(20, 20), (51, 3000)])


def test_what_errors_could_give_is_kept_as_a_doubt(sample_of):
    sample = sample_of(shotgun(200, error_rate=0.04))
    doubts = unpack_doubts(*sample.pieces(Layer.DOUBTS)).table
    assert sample.calls() == {} and len(doubts) > 100
    assert (doubts["fraction"] * doubts["depth"] > 4.9).all()


def test_different_indels_in_one_repeat_are_no_majority_frameshift(tmp_path):
    genome = mutated(letters=dict.fromkeys(range(301, 307), "A") | {300: "C", 307: "G"}, genome=GENOME)
    cigars = ["{}M1D30M", "{}M1I30M", "{}M2D30M", "{}M30M"]
    reads = [read_of(genome, 270 - n % 25, cigars[n % 4].format(31 + n % 25), "A") for n in range(200)]
    genes = write_genes(tmp_path, {"G": ("c", 1, 2997, "+")})
    with new_store(tmp_path / "a.db", tmp_path, {"c": genome}, annotation=genes) as store:
        store.load(write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads), workers=1, raw_counts=True)
        assert [(row["mutation"], row["fraction"]) for row in store.export(amino_acids=True)] == [("G:K101fs", 0.25)]


def tiles():
    """Amplicons of 400 bases that overlap by 100, with primers of 24."""
    spans = [(start, start + 400) for start in range(100, 2600, 300)]
    return [(start, stop, GENOME[start : start + 24], GENOME[stop - 24 : stop]) for start, stop in spans]


@pytest.mark.parametrize(("sequence", "length"), [(paired_reads, 250), (long_reads, 400)])
def test_a_change_under_a_primer_is_read_from_the_amplicon_that_runs_through(tmp_path, sequence, length):
    under = [712, 790]  # a left primer and a right one
    files = sequence(tmp_path / "s", {mutated(*under, genome=GENOME): 1}, 80, 1, length, amplicons=tiles())
    with new_store(tmp_path / "a.db", tmp_path, {"c": GENOME}) as store:
        assert "pile up" in "".join(store.load(files, workers=1).notes)
        shown = store.show("s")
        assert {call["mutation"]: call["fraction"] > 0.9 for call in shown["mutations"]} == dict.fromkeys(
            [substitution(position, GENOME) for position in under], True
        )
        (_, first), (last, _) = shown["unread"]["c"]  # only the outermost primers have no reads running through
        assert 124 <= first <= 132 and 2869 <= last <= 2877


def test_amplicons_that_were_trimmed_and_shotgun_reads_are_counted_whole(tmp_path):
    clipped = [
        Read(start + 25, "24S352M24S", GENOME[start:stop], flag=16 * (n % 2))
        for start, stop, _, _ in tiles()
        for n in range(30)
    ]
    for reads in (clipped, shotgun(30) * 6):  # the last with duplicates
        path = write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads)
        outcome = load(path, REFERENCE, **USUAL)
        assert (outcome.notes, outcome.only.unread()) == ([], load(path, REFERENCE, min_depth=10).only.unread())
        assert np.array_equal(outcome.only.depth(), load(path, REFERENCE).only.depth())


def test_amplicons_whose_primers_were_cut_off_get_no_gaps(sample_of):
    """Nothing tells them from untrimmed ones, and they overlap by only 20 bases."""
    reads = [read_of(GENOME, start, "320M", flag=f) for start in range(101, 2500, 300) for f in (0, 16) * 10]
    assert sample_of(reads).unread() == [(1, 130), (2491, 3000)]


@pytest.mark.parametrize(
    ("position", "cigar", "with_primers", "deleted"),
    [
        (101, "24M6D74M", True, (125, 130)),
        (101, "74M6D24M", True, (175, 180)),
        (125, "24S6D74M", False, (125, 130)),
        (101, "74M6D24S", False, (175, 180)),
    ],
)
@pytest.mark.parametrize("others", [0, 12])
def test_a_deletion_beside_a_primer_is_not_read_as_the_reference(
    sample_of, tmp_path, position, cigar, with_primers, deleted, others
):
    (bed := tmp_path / "p.bed").write_text("c\t100\t124\tA_LEFT\nc\t180\t204\tA_RIGHT\n")
    reads = [read_of(GENOME, position, cigar)] * 12 + [read_of(GENOME, 125, "56M")] * others
    sample = sample_of(reads, **{"primers": bed} if with_primers else {})
    assert any(start <= deleted[0] and deleted[1] <= stop for start, stop in sample.unread())
    assert not any(start <= 150 <= stop for start, stop in sample.unread())


def fastq_of(path, reads):
    path.write_text("".join(f"@r{n}\n{bases}\n+\n{'F' * len(bases)}\n" for n, bases in enumerate(reads)))
    return path


def covered(store, name, **options):
    return sum(row["covered"] for row in store.frequency(name, **options))


def turned(bases):
    return bases[::-1].translate(str.maketrans("ACGT", "TGCA"))


@pytest.mark.parametrize("with_primers", [False, True])
@pytest.mark.parametrize(("size", "past_primer", "share"), [(72, 12, 0.9), (72, 12, 0.3), (45, 6, 0.6), (30, 3, 0.6)])
def test_a_long_deletion_near_a_primer_is_never_absent(tmp_path, size, past_primer, share, with_primers):
    before = 324 + past_primer
    fragments = [GENOME[300:before] + GENOME[before + size * (n < 200 * share) : 800] for n in range(200)]
    first = fastq_of(tmp_path / "s_R1.fastq", [bases[:250] for bases in fragments])
    second = fastq_of(tmp_path / "s_R2.fastq", [turned(bases)[:250] for bases in fragments])
    (bed := tmp_path / "p.bed").write_text("c\t300\t324\tA_LEFT\nc\t776\t800\tA_RIGHT\n")
    with new_store(tmp_path / "a.db", tmp_path, {"c": GENOME}) as store:
        store.load(first, second, workers=1, **{"primers": bed} if with_primers else {})
        (row,) = store.frequency(f"del_{before + 1}-{before + size}", include_mixed=True)
        assert row["count"] == row["covered"]
        assert covered(store, substitution(600, GENOME)) == 1


@pytest.mark.parametrize(("both_ways", "expected"), [(True, [1]), (False, [])])
def test_where_single_reads_stop_is_not_taken_for_the_next_amplicon(tmp_path, both_ways, expected):
    """Reads of 250 bases stop 10 bases into the next amplicon's primer, which hides a change."""
    changed, spans = mutated(595, genome=GENOME), [(start, start + 340) for start in range(100, 2600, 240)]
    fragments = [
        GENOME[a : a + 24] + changed[a + 24 : z - 24] + GENOME[z - 24 : z] for a, z in spans for _ in range(60)
    ]
    reads = [(turned(bases) if both_ways and n % 2 else bases)[:250] for n, bases in enumerate(fragments)]
    with new_store(tmp_path / "a.db", tmp_path, {"c": GENOME}) as store:
        store.load(fastq_of(tmp_path / "s.fastq", reads), workers=1)
        assert [call["fraction"] for call in store.show("s")["mutations"]] == expected
        assert covered(store, substitution(595, GENOME)) == len(expected)


@pytest.mark.parametrize(
    ("codons", "quality", "name", "options"),
    [
        ({"AAG": 9, "AAC": 3}, 20, "G:K101N", {"include_mixed": True}),  # beside a silent change
        ({"AAG": 9, "AAC": 3}, 20, "A303C", {"include_mixed": True}),
        ({"CGA": 6, "CAA": 4}, 16, "G:K101Q", {"include_mixed": True}),  # on the way back from two changes
        ({"CGA": 24, "CAA": 6}, 16, "G:K101Q", {"min_fraction": 0.2}),
        ({"AGA": 186, "AGC": 14}, 14, "G:K101S", {"min_fraction": 0.05}),  # a doubt in a changed codon
        ({"CGA": 190, "CAA": 10}, 13, "G:K101Q", {"min_fraction": 0.05}),  # a doubt whose bases are all called
    ],
)
def test_a_minority_beside_another_change_is_never_absent(tmp_path, new_address, codons, quality, name, options):
    genome, triplets = GENOME[:300] + "AAA" + GENOME[303:], list(Counter(codons).elements())
    reads = [
        read_of(genome, 270 + n % 20, "80M", changes=dict(enumerate(triplet, 301)), flag=16 * (n % 2))
        for n, triplet in enumerate(triplets)
    ]
    reads += [read for read in shotgun(len(triplets), error_rate=10 ** (-quality / 10)) if read.position > 400]
    reads = [read._replace(qualities=chr(33 + quality) * len(read.bases)) for read in reads]
    (genes := tmp_path / "g.gff3").write_text("##gff-version 3\nc\t.\tCDS\t1\t2997\t.\t+\t0\tID=G\n")
    with new_store(new_address(), tmp_path, {"c": genome}) as store:
        store.annotate(genes)
        store.load(write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads), workers=1)
        (row,) = store.frequency(name, **options)
        assert row["count"] == row["covered"]
        if "AGA" in codons:
            assert [covered(store, other, **options) for other in ("G:K101R", "G:K101E")] == [1, 1]


def test_where_many_reads_are_clipped_the_site_is_unread(sample_of):
    """As another aligner leaves reads that have a long insertion after 1,500."""
    inserted, reads = random_bases(200, 7), []
    for number, read in enumerate(shotgun(60)):
        before = 1501 - read.position
        if 0 < before < 100 and number % 3:
            kept = f"{before}M{100 - before}S", read.bases[:before] + inserted[: 100 - before]
            clipped = f"{before}S{100 - before}M", inserted[-before:] + read.bases[before:]
            position, (cigar, bases) = (read.position, kept) if before > 50 else (1501, clipped)
            read = read._replace(position=position, cigar=cigar, bases=bases)
        reads.append(read)
    ((start, stop),) = sample_of(reads).unread()[1:-1]
    assert 1410 <= start <= 1430 < 1570 <= stop <= 1590  # a long indel may lie half a read from its clips


def test_calls_do_not_depend_on_slices_order_or_workers(tmp_path):
    reads = shotgun(40, lambda number: {1000: other_base(1000, GENOME)} if number % 4 == 0 else {}, 0.01)
    reads += [read_of(GENOME, start + 1, "400M") for start, _, _, _ in tiles() for _ in range(200)]
    paths = [write_bam(tmp_path / f"{sort}.bam", REFERENCE.lengths, reads, sort=sort) for sort in (True, False)]
    found = [
        digests(load(path, REFERENCE, size, workers=2, sample="s", **USUAL)) for path in paths for size in (1, 10**7)
    ]
    assert found[1:] == found[:-1]


@pytest.mark.parametrize("code", ["N", "R"])
def test_a_base_at_an_ambiguous_one_of_the_reference_is_a_call_from_every_input(tmp_path, code):
    reference, genome = mutated(letters={200: code}, genome=GENOME), mutated(letters={200: "A"}, genome=GENOME)
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    (tmp_path / "calls.vcf").write_text(f"{header}c\t200\t.\tN\tA\t.\tPASS\tAF=1\n")
    reads = write_bam(tmp_path / "reads.bam", REFERENCE.lengths, [read_of(genome, 171, "60M")] * 12)
    with new_store(tmp_path / "a.db", tmp_path, {"c": reference}) as store:
        store.load(
            write_fasta(tmp_path / "a.fasta", {"consensus": genome}),
            reads,
            tmp_path / "calls.vcf",
            assume_covered=True,
            workers=1,
        )
        assert counts(store, f"{code}200A") == {"all": (3, 3, 3, 0)}


def test_the_minority_in_real_hiv_reads_is_kept_and_nothing_else():
    """quasitools finds K103N in them, as AAC and AAT."""
    folder = real_data("hiv1-reads")
    sample = load(folder / "align.bam", read_reference(folder / "hxb2_pol.fas"), **USUAL).only
    assert list(sample.calls()) == ["606-MUT-C", "606-MUT-T"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("reads", "bed"),
    [
        ("sars2-nanopore-amplicon/sars-cov-2_v5.3.2.bam", "sars2-nanopore-amplicon/v5.3.2.primer.bed"),
        ("fastq-sars2/FAK72834_pass_barcode07_298b7829_0.fastq.gz", "fastq-sars2/artic-v3.scheme.bed"),
    ],
)
def test_real_nanopore_samples_keep_their_consensus_and_have_no_majority_frameshift(tmp_path, reads, bed):
    """The consensus is that of a plain count with the scheme's primers masked."""
    data = real_data("sars2-genbank")
    genome = {"reference": data / "reference.fasta", "annotation": data / "annotation.ncbi.gff3"}
    with mutstore.init(tmp_path / "a.db", aliases={"MN908947.3": "NC_045512.2"}, **genome) as store:
        store.load(real_data(reads), sample="usual")
        store.load(real_data(reads), sample="counted", primers=real_data(bed), raw_counts=True)
        usual, counted = store.show("usual"), store.show("counted")
    consensus = {call["key"] for call in counted["mutations"] if call["fraction"] > 0.6}
    assert {call["key"] for call in usual["mutations"] if call["fraction"] >= 0.5} == consensus != set()
    assert not [call for call in usual["amino_acids"] if "-FS-" in call["key"] and call["fraction"] >= 0.5]
    assert len(usual["mutations"]) < 20 < len(counted["mutations"]) / 100
