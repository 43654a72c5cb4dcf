"""Quality fields of simulated samples with planted faults."""

import random

import pytest

import mutstore
from mutstore.genome.annotation import complement
from mutstore.genome.calls import Call
from mutstore.genome.mutation import Mutation
from mutstore.genome.reference import Ploidy
from mutstore.quality.dataset_files import read_dataset
from tests.builders import GENOME, mutated, other_base, substitution, write_fasta
from tests.quality.simulated_datasets import assessed, auspice, gff, node, write_dataset


def transitions(positions, fraction=1.0, genome=GENOME):
    return [Call(Mutation.substitution("virus", at, other_base(at, genome)), fraction) for at in positions]


def verdict(fields):
    return fields["qc_score"], fields["qc_status"], fields["qc_reasons"]


def test_the_rules_of_a_data_set_add_up_as_squares(tmp_path):
    qc = {
        "missingData": {"enabled": True, "missingDataThreshold": 200, "scoreBias": 20},
        "mixedSites": {"enabled": True, "mixedSitesThreshold": 5},
        "privateMutations": {"enabled": True, "typical": 2, "cutoff": 10, "weightReversionSubstitutions": 6},
    }
    datasets = [read_dataset(write_dataset(tmp_path, auspice(node("root", [substitution(50)])), qc=qc)).dataset]
    fields = assessed(transitions([500, 600], 0.4) + transitions([700]), [(1001, 1160)], datasets)
    reasons = "160 of 3,000 bases unread; 2 private mutations (1 reversion); 2 mixed sites"
    assert verdict(fields) == (str((70**2 + 50**2 + 40**2) // 100), "mediocre", reasons)
    assert verdict(assessed(transitions([50]), [(1001, 1020)], datasets)) == ("0", "good", "")


def test_a_site_is_mixed_if_a_second_base_has_a_fifth_of_the_reads():
    assert [assessed(transitions([9], share))["mixed_sites"] for share in (0.19, 0.2, 0.8, 0.81)] == list("0110")
    deletion = Call(Mutation.deletion("virus", 9, 9), 0.3)
    assert assessed([deletion, *transitions([9], 0.7)])["mixed_sites"] == "0"


def test_by_default_mixed_sites_count_against_a_samples_substitutions_and_not_in_a_diploid():
    mixed = transitions(range(10, 130, 10), 0.5)
    assert verdict(assessed(mixed)) == ("144", "bad", "12 mixed sites")
    assert assessed(mixed + transitions(range(1000, 2000, 10)))["qc_status"] == "good"
    assert assessed(mixed, ploidy=Ploidy(2))["qc_status"] == "good"


def test_by_default_a_fragment_is_good_but_gaps_and_scraps_are_not():
    assert verdict(assessed(unread=[(1, 1000), (1501, 3000)])) == ("0", "good", "")
    assert verdict(assessed(unread=[(1001, 1750)])) == ("100", "bad", "750 of 3,000 bases unread")
    assert verdict(assessed(unread=[(91, 3000)])) == ("100", "bad", "only 90 of 3,000 bases read")
    assert verdict(assessed(unread=[(141, 3000)]))[1] == "good"
    assert verdict(assessed(unread=[(1, 3000)])) == ("100", "bad", "nothing read")


def test_rules_that_ignore_missing_data_pass_no_failed_run(tmp_path):
    datasets = [read_dataset(write_dataset(tmp_path, qc={"missingData": {"enabled": False}})).dataset]
    assert assessed(unread=[(201, 2800)], datasets=datasets)["qc_status"] == "good"
    assert assessed(unread=[(201, 2800)], datasets=datasets, depth=12.0)["qc_status"] == "bad"
    assert assessed(unread=[(51, 3000)], datasets=datasets)["qc_status"] == "bad"


def test_a_genome_of_several_regions_is_judged_whole():
    genome = GENOME * 1100
    fields = assessed(transitions([5, 2_500_000], 0.5, genome), [(1_000_001, 2_100_000)], genome=genome)
    assert (fields["share_covered"], fields["mixed_sites"]) == ("0.6666", "2")
    assert fields["qc_reasons"] == "1,100,000 of 3,300,000 bases unread"
    assert assessed(unread=[(7, 7)], genome=genome)["share_covered"] == "0.9999"


def coding(codons, seed):
    return "".join(random.Random(seed).choices(["GCT", "CAA", "TGG", "GAC", "CTG", "ACG", "TCA"], k=codons))


@pytest.mark.parametrize("strand", "+-")
def test_known_frameshifts_and_stops_are_matched_by_position(tmp_path, strand):
    """The store has one gene where the data set has two. Codons 150 to 152 are a run of A."""
    gene = "ATG" + coding(147, 1) + "GCT" + "AAA" * 3 + "GCT" + coding(146, 2) + "TAA"

    def genome(gene):
        return GENOME[:300] + (gene if strand == "+" else complement(gene)[::-1]) + GENOME[300:600]

    first, second = ((301, 600), (601, 1200)) if strand == "+" else ((901, 1200), (301, 900))
    qc = {
        "frameShifts": {"ignoredFrameShifts": [{"cdsName": "b", "codonRange": {"begin": 52, "end": 200}}]},
        "stopCodons": {"ignoredStopCodons": [{"cdsName": "b", "codon": 9}], "scoreWeight": 100},
    }
    folder = write_dataset(tmp_path / "set", None, [("a", *first, strand), ("b", *second, strand)], genome(gene), qc=qc)
    (tmp_path / "own.gff3").write_text(gff([("ab", 301, 1200, strand)]))
    samples = {
        "known stop": gene[:327] + "TAG" + gene[330:],
        "new stop": gene[:330] + "TAG" + gene[333:],
        "known shift": gene[:450] + gene[451:],
        "new shift": gene[:700] + gene[701:],
        "ambiguous": mutated(genome=gene, letters={1: "R"}),
    }
    with mutstore.init(tmp_path / "store.db", dataset=folder) as store:
        store.annotate(tmp_path / "own.gff3")
        store.load(
            write_fasta(
                tmp_path / "samples.fasta", {name.replace(" ", "_"): genome(own) for name, own in samples.items()}
            )
        )
        rows = {row["sample"]: row for row in store.samples()}
    assert {
        name: (row["frameshifts"], row["stops"], row["mixed_sites"], row["qc_status"]) for name, row in rows.items()
    } == {
        "known_stop": (0, 1, 0, "good"),
        "new_stop": (0, 1, 0, "bad"),
        "known_shift": (1, 0, 0, "good"),
        "new_shift": (1, 0, 0, "mediocre"),
        "ambiguous": (0, 0, 1, "good"),
    }
    assert rows["new_stop"]["qc_reasons"] == "1 premature stop (ab:111)"
