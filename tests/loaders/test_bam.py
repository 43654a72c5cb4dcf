"""The counting rules, each on reads few enough to check by eye."""

import pytest

from mutstore.errors import InputError
from mutstore.genome.mutation import Mutation
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.loaders.consensus import loader as consensus
from mutstore.loaders.vcf import loader as vcf
from tests.loading import run_loader
from tests.reads.building import Read, load, pair, random_bases, read_of, write_bam, write_cram

#         1        10        20        30        40        50        60
GENOME = "GATCGTACGATGCTAGCTGCAAAAAATCGATGCACACACGTTAGCNTGACTGATCGTAGC" + random_bases(340)
REFERENCE = Reference.from_sequences({"c": GENOME})


@pytest.fixture
def sample_of(tmp_path):
    def loaded(reads, reference=REFERENCE, **options):
        return load(write_bam(tmp_path / "a.bam", reference.lengths, reads), reference, **options).only

    return loaded


def read(position, cigar, inserted="", changes=None, **fields):
    return read_of(GENOME, position, cigar, inserted, changes, **fields)


def test_depth_has_no_cap(sample_of):
    plain, changed = read(1, "12M"), read(1, "12M", changes={5: "T"})
    sample = sample_of([plain] * 63_000 + [changed] * 7000 + [read(13, "5M")] * 9000)
    assert sample.depth()[:18].tolist() == [70_000] * 12 + [9000] * 5 + [0]
    assert sample.calls() == {"5-MUT-T": (0.1, 70_000)}


@pytest.mark.parametrize("flags", [(99, 147), (97, 145), (65, 129)])
@pytest.mark.parametrize("second", [1, 6])
def test_overlapping_mates_count_once_whether_proper_or_not(sample_of, flags, second):
    sample = sample_of(pair("p", read(1, "10M", changes={8: "A"}), read(second, "10M", changes={8: "A"}), flags))
    assert sample.depth()[:16].tolist() == [1] * (second + 9) + [0] * (7 - second)
    assert sample.calls() == {"8-MUT-A": (1.0, 1)}


@pytest.mark.parametrize(
    ("changed", "unchanged", "depth", "calls"),
    [("I", "5", 1, {"3-MUT-A": (1.0, 1)}), ("5", "I", 1, {}), ("I", "I", 0, {}), ("#", "#", 0, {})],
)
def test_of_mates_that_disagree_the_better_base_counts(sample_of, changed, unchanged, depth, calls):
    one = read(1, "5M", changes={3: "A"}, qualities=f"II{changed}II")
    sample = sample_of(pair("p", one, read(1, "5M", qualities=f"II{unchanged}II")))
    assert (sample.depth()[2], sample.calls()) == (depth, calls)


def test_mates_that_disagree_on_an_indel_count_neither_for_nor_against_it(sample_of):
    deleted, plain = read(1, "7M1D7M"), read(1, "15M")
    sample = sample_of([*pair("a", deleted, deleted), *pair("b", deleted, plain), *pair("c", plain, plain)])
    assert sample.calls() == {"8-DEL-C": (0.5, 2)}
    assert sample.depth()[7] == 3


def test_one_name_in_two_read_groups_is_two_fragments(tmp_path):
    reads = pair("1", read(1, "10M", group="a"), read(1, "10M", group="b"))
    path = write_bam(tmp_path / "a.bam", REFERENCE.lengths, reads, {"a": "s", "b": "s"})
    assert load(path, REFERENCE).only.depth()[0] == 2


def test_the_filter(sample_of):
    left_out = [read(1, "5M", flag=flag) for flag in (0x4, 0x100, 0x200, 0x400)] + [read(1, "5M", mapping_quality=19)]
    counted = [read(6, "5M", flag=0x800), read(6, "5M", mapping_quality=20, qualities="..-..")]
    assert sample_of(left_out + counted, min_mapping_quality=20).depth()[:10].tolist() == [0] * 5 + [2, 2, 1, 2, 2]


def test_thresholds(sample_of):
    reads = [read(1, "10M")] * 8 + [read(1, "12M", changes={2: "C", 3: "C", 12: "A"}), read(1, "12M", changes={3: "C"})]
    sample = sample_of(reads, min_depth=10, min_fraction=0.2)
    assert sample.calls() == {"3-MUT-C": (0.2, 10)}
    assert sample.unread() == [(11, 400)]
    assert sample.depth()[11] == 2
    assert sample.found[0].min_fraction == 0.2


def test_unusual_letters_and_missing_qualities(sample_of):
    sample = sample_of([Read(41, "8M", "=NR==AC=", qualities="*")])
    assert sample.depth()[40:48].tolist() == [1, 0, 0, 1, 1, 1, 1, 1]
    assert sample.calls() == {"46-MUT-A": (1.0, 1), "47-MUT-C": (1.0, 1)}  # the reference has N at 46


def test_reads_without_bases_are_counted_in_a_note(tmp_path):
    outcome = load(write_bam(tmp_path / "a.bam", REFERENCE.lengths, [Read(1, "5M", "*"), read(1, "5M")]), REFERENCE)
    assert outcome.only.depth()[0] == 1
    assert outcome.notes == ["mapped reads left out because their bases are not stored (SEQ is *): 1"]


def test_a_skip_is_unread_and_a_read_may_overhang_the_contig(sample_of):
    sample = sample_of([read(1, "2S3M5N2M"), Read(399, "4M", GENOME[-2:] + "AA"), Read(405, "2M", "AA")])
    assert (sample.unread(), sample.calls()) == ([(4, 8), (11, 398)], {})


def test_substitutions_beside_an_indel_and_at_read_ends_keep_their_depth(sample_of):
    sample = sample_of([read(1, "7M1D7M", changes={1: "T", 7: "G", 9: "T", 15: "C"})] * 20)
    assert sample.calls() == dict.fromkeys(["1-MUT-T", "7-MUT-G", "8-DEL-C", "9-MUT-T", "15-MUT-C"], (1.0, 20))


def test_every_placement_in_a_repeat_is_one_allele(sample_of):
    deletions = [read(11, f"{before}M1D{19 - before}M") for before in range(10, 16)]
    insertions = [read(28, "5M2I9M", "CA"), read(28, "8M2I6M", "AC"), read(28, "12M2I2M", "AC")]
    calls = sample_of([*deletions, read(11, "20M"), read(11, "20M"), *insertions]).calls()
    assert calls == {"21-DEL-A": (0.75, 8), "32-INS-CA": (1.0, 3)}


def test_reads_that_end_inside_a_repeat_say_nothing_of_its_length(sample_of):
    inside = [read(11, "14M"), read(11, "16M"), read(21, "12M"), read(22, "2M1D9M")]
    assert sample_of([read(11, "10M1D10M"), read(20, "8M"), *inside]).calls() == {"21-DEL-A": (0.5, 2)}


def test_an_indel_does_not_move_across_the_samples_own_substitution(sample_of):
    calls = sample_of([read(11, "14M1D10M", changes={22: "G"})] * 3).calls()
    assert calls == {"22-MUT-G": (1.0, 3), "23-DEL-A": (1.0, 3)}


def test_split_operations_are_one_indel(sample_of):
    calls = sample_of([read(1, "7M1D0M1D7M"), read(1, "7M2D7M"), read(50, "3M1I1P1I5M", "CC")]).calls()
    assert calls == {"8-DEL-CG": (1.0, 2), "52-INS-CC": (1.0, 1)}


@pytest.mark.parametrize("length", [30, 31, 120])
def test_long_insertions_keep_their_bases(sample_of, length):
    bases = random_bases(length - 2, 9) + "TG"  # so it may also be written two places to the right
    reads = [read(1, f"10M{length}I9M", bases[-2:] + bases[:-2]), read(1, f"12M{length}I7M", bases)]
    other = read(1, f"12M{length}I7M", "T" * length)
    calls = sample_of([*reads, other, other]).calls()
    assert calls[Mutation.insertion("c", 10, bases[-2:] + bases[:-2]).key(REFERENCE)] == (0.5, 4)
    assert len(calls) == 2


def test_a_cigar_of_more_than_65535_operations(tmp_path):
    genome = random_bases(70_100)
    reference = Reference.from_sequences({"c": genome})
    base = "A" if genome[69_990] != "A" else "C"
    path = write_bam(tmp_path / "a.bam", {"c": 70_100}, [read_of(genome, 1, "1=1M" * 35_000, changes={69_991: base})])
    for file in (path, path.with_suffix(".sam"), write_cram(tmp_path / "a.cram", path, {"c": genome})):
        sample = load(file, reference, 1).only
        assert (sample.unread(), sample.calls()) == ([(70_001, 70_100)], {f"69991-MUT-{base}": (1.0, 1)})


def test_regions_come_one_at_a_time_and_those_without_depth_not_at_all(sample_of):
    genome = "ACGT" * (REGION_SIZE // 4 - 1) + "ACTT" + "TTTG" + "ACGT" * (REGION_SIZE // 2) + "GGCATCAT"
    reference = Reference.from_sequences({"c": genome})
    across = read_of(genome, REGION_SIZE - 9, "12M1D10M")
    sample = sample_of([across, read_of(genome, len(genome) - 7, "8M")], reference)
    assert [found.pieces[0].region for found in sample.found] == [0, 1, 3]
    assert sample.calls() == {f"{REGION_SIZE - 1}-DEL-T": (1.0, 1)}
    held = read_of(genome, REGION_SIZE - 9, "12M1D10M", changes={REGION_SIZE: "C"})
    assert set(sample_of([held], reference).calls()) == {f"{REGION_SIZE}-MUT-C", f"{REGION_SIZE + 1}-DEL-T"}


SCHEME = [(100, 120, "1_LEFT"), (105, 125, "1_LEFT_alt1"), (230, 250, "1_RIGHT"), (200, 220, "2_LEFT")]
SCHEME += [(330, 350, "2_RIGHT"), (325, 345, "2_RIGHT_alt2")]


@pytest.fixture
def bed(tmp_path):
    def written(rows=SCHEME, contig="c"):
        (tmp_path / "p.bed").write_text("".join("\t".join(map(str, [contig, *row])) + "\n" for row in rows))
        return tmp_path / "p.bed"

    return written


def test_own_primers_are_masked_and_another_amplicon_reads_through(sample_of, bed):
    base = "A" if GENOME[209] != "A" else "C"
    first, second = read(101, "10M1D139M", changes={210: base}), read(199, "152M", flag=16)
    sample = sample_of([first, second], primers=bed())
    assert sample.depth()[100:350].tolist() == [0] * 25 + [1] * 95 + [2] * 10 + [1] * 95 + [0] * 25
    assert sample.calls() == {f"210-MUT-{base}": (1.0, 1)}


def test_a_mate_keeps_the_foreign_primer_it_ends_in_and_loses_its_fragments_own(sample_of, bed):
    inner_ends = sample_of(pair("p", read(101, "50M"), read(205, "46M")), primers=bed())
    assert inner_ends.unread() == [(1, 125), (151, 204), (231, 400)]
    read_through = sample_of(pair("p", read(101, "140M"), read(111, "140M")), primers=bed())
    assert read_through.unread() == [(1, 125), (231, 400)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (["a_F"], ["a_R"]),
        (["88F"], ["88R"]),
        (["a-fwd-1"], ["a-rev-1"]),
        (["a_F2_alt"], ["a_R2_alt"]),
        (["a", 1, "+"], ["b", 1, "-", "ACGT"]),
        (["a_left", 60, "+"], ["a_right", 60, "+"]),
    ],
)
def test_ways_to_name_a_primers_side(sample_of, bed, left, right):
    primers = bed([(100, 120, *left), (230, 250, *right)], "alias")
    reference = Reference.from_sequences({"c": GENOME}, {"alias": "c"})
    assert sample_of([read(101, "150M")], reference, primers=primers).unread() == [(1, 120), (231, 400)]


@pytest.mark.parametrize(
    ("rows", "contig", "message"),
    [
        ([(1, 20, "PR")], "c", "line 1: cannot tell which way"),
        ([(1, 20)], "c", "line 1: cannot tell which way"),
        ([(390, 410, "a_RIGHT")], "c", "ends at 410, but c has 400"),
        (SCHEME, "other", "contig other is not in the reference"),
        ([], "c", "lists no primers"),
    ],
)
def test_unusable_primer_files(sample_of, bed, rows, contig, message):
    with pytest.raises(InputError, match=message):
        sample_of([], primers=bed(rows, contig))


@pytest.mark.parametrize(
    ("cigar", "inserted", "record", "key"),
    [("25M1D374M", "", "25\t.\tAA\tA", "21-DEL-A"), ("39M2I361M", "AC", "38\t.\tA\tACA", "32-INS-CA")],
)
def test_an_indel_has_one_key_from_reads_fasta_and_vcf(tmp_path, sample_of, cigar, inserted, record, key):
    carrier = read(1, cigar, inserted)
    (tmp_path / "a.fa").write_text(f">a\n{carrier.bases}\n")
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    (tmp_path / "a.vcf").write_text(f"{header}c\t{record}\t.\tPASS\tAF=1\n")
    others = [
        run_loader(consensus, tmp_path / "a.fa", REFERENCE),
        run_loader(vcf, tmp_path / "a.vcf", REFERENCE, assume_covered=True),
    ]
    assert [list(sample.calls()) for sample in (sample_of([carrier]), *(other.only for other in others))] == [[key]] * 3


def test_an_indel_that_too_few_reads_span_is_unread_not_absent(sample_of):
    ending_in_the_repeat, deleted = [read(5, "19M")] * 6, [read(5, "16M1D20M")] * 7
    sample = sample_of([*ending_in_the_repeat, *deleted], min_depth=10)
    assert (sample.calls(), sample.depth()[20]) == ({}, 13)
    assert sample.unread() == [(1, 4), (21, 21), (24, 400)]
