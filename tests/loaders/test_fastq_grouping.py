"""Which files make a sample."""

import random
from pathlib import Path

import pytest

from mutstore.errors import MutstoreError
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.file_selection.plan import plan_load
from tests.loading import ANY_REFERENCE


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(names):
    for number, name in enumerate(names.split()):
        Path("run", name).parent.mkdir(parents=True, exist_ok=True)
        Path("run", name).write_text(f"@r{number}\nACGT\n+\nIIII\n")


def grouped(*arguments, sheet=None, **options):
    """By sample, how many files of read 1, of read 2 and of neither each lane has."""
    if sheet:
        Path("sheet.csv").write_text(sheet)
    plan = plan_load(
        list(map(Path, arguments)), LoadOptions(metadata=sheet and Path("sheet.csv"), **options), ANY_REFERENCE
    )
    return {planned.label: [tuple(map(len, lane)) for lane in planned.raw_sample.lanes] for planned in plan.inputs}


GUPPY = "fastq_runid_" + "ab" * 20
PAIR, SINGLE = (1, 1, 0), (0, 0, 1)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a_S1_L001_R1_001.fq a_S1_L001_R2_001.fq a_S1_L002_R1_001.fq a_S1_L002_R2_001.fq", {"a": [PAIR, PAIR]}),
        ("x/a_S1_L001_R1_001.fq y/a_S1_L002_R1_001.fq", {"a": [SINGLE, SINGLE]}),
        ("a_R1_001.fq a_R2_001.fq a_R1_002.fq a_R2_002.fq", {"a": [(2, 2, 0)]}),
        ("a_S1_R1_001.fq a_S1_I1_001.fq Undetermined_S0_R1_001.fq .a_R1.fq notes.txt", {"a": [SINGLE]}),
        ("a.r1.FASTQ a.r2.FASTQ b-read1.fq b-read2.fq c_1_val_1.fq c_2_val_2.fq", {name: [PAIR] for name in "abc"}),
        ("a_R1.trimmed.fq a_R2.trimmed.fq b_1P.fq b_2P.fq", {"a": [PAIR], "b": [PAIR]}),
        ("a_R1_S1_R1_001.fq a_R2_S2_R1_001.fq", {"a_R1": [SINGLE], "a_R2": [SINGLE]}),
        ("a_R1_d1.fq a_R2_d1.fq a_R1_d2.fq a_R2_d2.fq", {"a_d1": [PAIR], "a_d2": [PAIR]}),
        ("p_1_1.fq p_1_2.fq p_2_1.fq p_2_2.fq", {"p_1": [PAIR], "p_2": [PAIR]}),
        (
            "p_1.fq p_7.fq q_01.fq q_02.fq r_S1.fq r_S2.fq",
            {n: [SINGLE] for n in ["p_1", "p_7", "q_01", "q_02", "r_S1", "r_S2"]},
        ),
        ("SRR1_1.fq SRR1_2.fq SRR1.fq SRR2_1.fq", {"SRR1": [SINGLE, PAIR], "SRR2": [SINGLE]}),
        (
            "F1_pass_barcode07_298b7829_0.fq F1_pass_barcode07_298b7829_1.fq F1_fail_barcode07_298b7829_0.fq "
            "F1_pass_my_name_298b7829_0a0b0c0d_1.fq F1_pass_unclassified_298b7829_0.fq",
            {"barcode07": [(0, 0, 2)], "my_name": [SINGLE]},
        ),
        ("barcode01/x_0.fq barcode01/x_1.fq fastq_fail/barcode01/x_0.fq", {"barcode01": [(0, 0, 2)]}),
        ("s_1_1_0001_qseq.txt s_1_2_0001_qseq.txt s_2_1_0001_qseq.txt", {"s_1": [(0, 0, 2)], "s_2": [SINGLE]}),
        (
            f"pass/barcode01/{GUPPY}_0_0.fq pass/barcode01/{GUPPY}_1_0.fq fail/barcode01/{GUPPY}_0_0.fq "
            f"fail/barcode02/{GUPPY}_0_0.fq P7/{GUPPY}_0_0.fq P7/{GUPPY}_1_0.fq",
            {"barcode01": [(0, 0, 2)], "P7": [(0, 0, 2)]},
        ),
        (f"pass/{GUPPY}_0_0.fq pass/{GUPPY}_1_0.fq fail/{GUPPY}_0_0.fq", {"abababab": [(0, 0, 2)]}),
        ("FAX12345_298b7829_0a0b0c0d_0.fq FAX12345_298b7829_0a0b0c0d_1.fq", {"FAX12345": [(0, 0, 2)]}),
        (f"FAK72834_pass_{'ab' * 20}_0.fq FAK72834_fail_{'ab' * 20}_0.fq", {"FAK72834": [SINGLE]}),
        ("kit_barcode01.fq run_unclassified.fq unclassified.fq", {"kit_barcode01": [SINGLE]}),
        ("a_R1.fq a_R2.fq a_I1.fq a_I2.fq b_I1.fq lane1_Undetermined_L001_R1_001.fq", {"a": [PAIR], "b_I1": [SINGLE]}),
        ("a/part-r-00000 a/part-r-00001", {"a": [(0, 0, 2)]}),
    ],
)
def test_usual_names(names, expected):
    make(names)
    assert grouped("run") == expected
    files = [f"run/{name}" for name in names.split() if name != "notes.txt" and name[0] != "."]
    assert grouped(*random.Random(1).sample(files, len(files)), Path(files[0]).absolute(), "run") == expected


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("a_R2.fq", r"mates \(read 1\)"),
        ("a_L001_R1.fq a_L001_R2.fq a_L002_R1.fq", r"mates \(read 2\)"),
        ("a_R1.fq a_R2.fq a_R3.fq", "more than two reads"),
        ("p_1.fq p_2.fq p_3.fq", "a sample of its own"),
        ("x/a_R1.fq y/a_R1.fq", "both named for the sample a"),
        ("a.fq a.fastq", "both named"),
        ("a.fq a_R1.fq a_R2.fq", "both named"),
        ("a_S1_L001_R1_001.fq a_S2_L002_R1_001.fq", "both named"),
        ("a_R1.fq a_L001_R1.fq", "both named"),
        ("a_R1.fq a_R1_001.fq", "both named"),
        ("a_R1.fq a_R2.trimmed.fq", "both named"),
        ("F1_pass_barcode07_298b7829_0.fq F2_pass_barcode07_11111111_0.fq", "both named"),
        ("x/barcode01/a_0.fq y/barcode01/a_1.fq", "both named"),
        ("barcode01/a_0.fq barcode01/all.fq", "both named"),
        ("a_L1_1.fq a_L1_2.fq a_L2_1.fq a_L2_2.fq", "lanes of one sample, or two samples"),
        ("a_R1_L001.fq a_R1_L002.fq", "lanes of one sample"),
        ("a_1P.fq a_2P.fq a_1U.fq a_2U.fq", "both named"),
        ("a_1_val_1.fq a_2_val_2.fq a_1_unpaired_1.fq", "both named"),
        ("a_R1_100.fq a_R1_250.fq", "have gaps"),
        ("a_R1_001.fq a_R1_003.fq", "have gaps"),
        (f"x/barcode01/{GUPPY}_0.fq y/barcode01/{GUPPY}_1.fq", "both named"),
        ("a.fasta", "has no reads, VCFs"),
    ],
)
def test_names_that_can_be_read_in_two_ways_are_refused(names, cause):
    make(names)
    with pytest.raises(MutstoreError, match=cause):
        grouped("run")


def test_content_shows_mates_under_unknown_names_and_copied_lanes():
    for name, text in [("a_F", "1\nAC"), ("a_B", "2\nGG"), ("b_L001", "1\nAC"), ("b_L002", "1\nAC")]:
        Path(f"{name}.fq").write_text(f"@M1:1:FC:1:1:5:9/{text}\n+\nII\n")
    with pytest.raises(MutstoreError, match="as if they were mates"):
        grouped("a_F.fq", "a_B.fq")
    with pytest.raises(MutstoreError, match="Leave the copy out"):
        grouped("b_L001.fq", "b_L002.fq")


def test_headers_show_one_barcode_under_two_names():
    for name, barcode in [("x_0", 1), ("x_1", 1), ("y", 2)]:
        Path(f"{name}.fq").write_text(f"@{name} runid=ab read=1 ch=2 barcode=barcode0{barcode}\nAC\n+\nII\n")
    assert grouped("x_0.fq", "y.fq").keys() == {"x_0", "y"}
    with pytest.raises(MutstoreError, match="run and barcode"):
        grouped("x_0.fq", "x_1.fq")


def test_signs_of_an_unfinished_copy_are_noted():
    make("a_R1.fq a_R2.fq.part b_R1.fq b_R2.fq c_1.fq")
    Path("run/d.fq.gz").touch()
    Path("run/e.fq").symlink_to("c_1.fq")
    notes = plan_load([Path("run")], LoadOptions(), ANY_REFERENCE).notes
    assert notes[1].endswith("read once: run/c_1.fq (as run/e.fq).")
    assert notes[2:] == ["Samples with a file of read 1 and none of read 2: a.", "Empty files: d.fq.gz."]


def test_a_sheet_names_the_folders_of_barcodes():
    chunks = [("a", "pass", 0), ("a", "pass", 1), ("a", "fail", 0), ("b", "pass", 0)]
    make(" ".join(f"{run}/fastq_{v}/barcode01/F_{v}_barcode01_{run * 8}_{n}.fq" for run, v, n in chunks))
    rows = "sample,fastq\nP,run/a/fastq_pass/barcode01\nQ,run/b/fastq_pass/barcode01/\n"
    expected = {"P": [(0, 0, 2)], "Q": [SINGLE]}
    assert grouped(sheet=rows) == grouped("run", sheet=rows.replace("run/", "/old/")) == expected
    assert grouped("run/a", sheet="sample,fastq_dir\nP,barcode01\nQ,barcode02") == {"P": [(0, 0, 2)]}
    with pytest.raises(MutstoreError, match="barcode01 could be"):
        grouped("run", sheet="sample,fastq\nP,barcode01")
    with pytest.raises(MutstoreError, match="not in this load"):
        grouped("run/a/fastq_pass/barcode01/F_pass_barcode01_aaaaaaaa_0.fq", sheet=rows)


def test_sample_names_one_sample_and_merges_none():
    make("a_R1.fq a_R2.fq b_R1.fq Undetermined_S0_R1_001.fq")
    assert grouped("run/a_R1.fq", "run/a_R2.fq", sample="x") == {"x": [PAIR]}
    assert grouped("run/Undetermined_S0_R1_001.fq") == {"Undetermined": [SINGLE]}
    with pytest.raises(MutstoreError, match="named for a, b"):
        grouped("run", sample="x")


@pytest.mark.parametrize(
    "header",
    ["sample,fastq_1,fastq_2", "Sample ID,R1,R2", "ID,Forward,Reverse", "name,read1_file,read2_file", "id,fq,fq2"],
)
def test_a_sheet_groups_files(header):
    make("a.fq b.fq c.fq d.fq x/e.fq y/e.fq")
    rows = "\nP,run/a.fq,run/b.fq\nP,run/c.fq,run/d.fq\nQ,run/x/e.fq,\nR,run/y/e.fq,\n"
    expected = {"P": [PAIR, PAIR], "Q": [SINGLE], "R": [SINGLE]}
    assert grouped(sheet=header + rows) == grouped("run", sheet=header + rows) == expected
    assert grouped("run", sheet=header + rows.replace("run/", "D:\\old\\") + "S,gone.fq,") == expected


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("P,a.fq,b.fq\nQ,a.fq,", "line 3: a.fq is listed on line 2 too"),
        ("P,a.fq,gone.fq", "gone.fq is not in this load"),
        ("P,a.fq,\nP,gone.fq,", "gone.fq is not in this load"),
        ("P,,b.fq", "none for read 1"),
        ("P,a.fq,\n,b.fq,", "its sample is empty"),
        ("P,e.fq,", "could be run/x/e.fq or run/y/e.fq"),
        ("b,a.fq,\nQ,x/e.fq,\nR,y/e.fq,", "the sheet lists other files"),
        ("P,x/e.fq,", "named as a lane, part or mate of run/x/e.fq"),
    ],
)
def test_faults_of_a_sheet(rows, cause):
    make("a.fq b.fq x/e.fq y/e.fq")
    with pytest.raises(MutstoreError, match=cause):
        grouped("run", sheet="sample,fastq_1,fastq_2\n" + rows)
