"""The name in one label."""

import pytest

from mutstore.errors import UsageError
from mutstore.genome.reference import Reference
from mutstore.loaders.sample_names.labels import sample_name_in

WHOLE = Reference.from_sequences({"MN908947.3": "ACGT"}, {"NC_045512.2": "MN908947.3"})
SEGMENTED = Reference.from_sequences({"MW626062.1": "ACGT", "MW626056.1": "ACG", "matrix": "AC"})
TEXAS = "A/Texas/1/2024"


@pytest.mark.parametrize("reference", [WHOLE, SEGMENTED])
@pytest.mark.parametrize(
    "label",
    [
        "Consensus_P7_threshold_0.75_quality_20",
        "Consensus_P7.consensus_threshold_0_quality_20",
        "Consensus_P7.primertrimmed.consensus_threshold_0.75_quality_20",
        "Consensus_P7",
        "P7.consensus",
        "P7/ARTIC/medaka MN908947.3",
        "P7/ARTIC/nanopolish",
        "P7_ARTIC_medaka",
        "/data/run 5/P7.sorted.bam",
        "P7.ivar_trim.sorted.bam",
        r"C:\runs\P7_dedup.cram",
    ],
)
def test_a_pipelines_decorations_go(label, reference):
    assert sample_name_in(label, reference) == "P7"


@pytest.mark.parametrize(
    "label",
    [
        "P7 MN908947.3",
        "P7 NC_045512.2 Severe acute respiratory syndrome coronavirus 2",
        "P7_MN908947.3",
        "P7|MN908947",
        "P7/MN908947.3/ARTIC/clair3 MN908947.3",
        "Consensus_P7.REF_NC_045512.2.consensus_threshold_0.75_quality_20",
    ],
)
def test_the_references_name_goes(label):
    assert sample_name_in(label, WHOLE) == "P7"


@pytest.mark.parametrize(
    ("label", "name"),
    [
        *(
            (label, "P7")
            for label in ("P7_HA", "P7|4|HA", "P7-PB2", "P7 segment 4", "P7_seg4_HA", "HA_P7", "P7_matrix")
        ),
        ("Consensus_P7_NA_cns_threshold_0.75_quality_20", "P7"),
        ("P7/MW626056.1/ARTIC/clair3", "P7"),
        ("P7_NP_HA", "P7_NP"),
        ("P7|3|HA", "P7|3"),
        (f"{TEXAS}|HA", TEXAS),
        (f"{TEXAS}|NA|NA", TEXAS),
        (f"{TEXAS}|NA|HA", TEXAS),
        (f"HA|{TEXAS}|EPI123", TEXAS),
        (f"{TEXAS}_A_HA_H1", TEXAS),
        (f"{TEXAS}_A_MP", TEXAS),
        (f"EPI123|NA|{TEXAS}|EPI_ISL_9|A_/_H1N1", f"{TEXAS}|EPI_ISL_9|A_/_H1N1"),
        ("PP123456.1|HA|H1N1|2024", "PP123456.1|H1N1|2024"),
        (f"PP123456.1 Influenza A virus ({TEXAS}(H1N1)) segment 4 hemagglutinin (HA) gene, complete cds", TEXAS),
        ("PP123456.1 |Influenza B virus (B/New York/1/2024) segment 4 hemagglutinin (HA) gene", "B/New York/1/2024"),
        ("PP123456.1 Influenza A virus (A/duck/Hubei/1(x)/99(H5N1)) segment 4", "A/duck/Hubei/1(x)/99"),
        (f"accn|PP123456   Influenza A virus ({TEXAS}(H1N1)) segment 4   [Influenza A virus | 11320.1]", TEXAS),
        (f"gb:PP123456|Organism:Influenza A virus {TEXAS}|Segment:4|Subtype:H1N1|Host:Human", TEXAS),
        ("PP123456.1 Lassa virus isolate G 12 segment S, complete sequence", "G 12"),
    ],
)
def test_a_segments_mark_goes(label, name):
    assert sample_name_in(label, SEGMENTED) == name


@pytest.mark.parametrize(
    "label", ["P7_NP", "P7_HA", f"{TEXAS}|HA", f"PP123456.1 Influenza A virus ({TEXAS}) segment 4"]
)
def test_with_one_contig_nothing_marks_a_segment(label):
    assert sample_name_in(label, WHOLE) == label


@pytest.mark.parametrize("reference", [WHOLE, SEGMENTED])
@pytest.mark.parametrize(
    "label",
    [
        *(
            "P7",
            "P3",
            "M1",
            "Sample1",
            "4",
            "P7_4",
            "P7.1",
            "NA12878",
            "PA_0031",
            "P7_sorted",
            "patient 7, day 2",
            "ALPHA",
            "Sam",
        ),
        "hCoV-19/Test Land/AB-2/2021|EPI_ISL_2|2021-04-15",
        f"{TEXAS} | EPI_ISL_2",
        "OK091006.1 Severe acute respiratory syndrome coronavirus 2 isolate X, complete genome",
    ],
)
def test_other_names_stay_as_they_are(label, reference):
    assert sample_name_in(label, reference) == label


@pytest.mark.parametrize(
    "label",
    [
        *("", "A_HA_H3", "A_MP", "B_NS", "HA", "segment 4", "consensus", "unknown", "SAMPLE", "aligned.sorted.bam"),
        *("MN908947.3", "MN908947", "NC_045512.2 Severe acute respiratory syndrome coronavirus 2"),
        "Consensus_consensus_threshold_0.75_quality_20",
        "Consensus_MN908947.3_threshold_0_quality_20",
    ],
)
def test_a_placeholder_names_no_sample(label):
    assert sample_name_in(label, WHOLE) == ""


def test_a_pattern_overrules_the_rules_where_it_matches():
    assert sample_name_in("run5-P7_HA", SEGMENTED, r"-(.*)") == "P7_HA"
    assert sample_name_in("run5-P7_HA", SEGMENTED, r"P\d") == "P7"
    assert sample_name_in("Q8_HA", SEGMENTED, r"P\d") == "Q8"
    with pytest.raises(UsageError, match=r'`name_pattern="\(P"` is not a regular expression'):
        sample_name_in("P7", WHOLE, "(P")
