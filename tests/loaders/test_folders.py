"""Which files a load takes, and for what."""

from pathlib import Path

import pytest

from mutstore.errors import InputError
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.kinds import CONSENSUS, kind_of
from mutstore.loaders.sources import sources_of

CONTENTS = {".fq": "@r{}\nACGT\n+\nIIII\n", ".bam": "BAM\x01", ".vcf": "##fileformat=VCFv4.2\n", ".fasta": ">a\nACGT\n"}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def taken(names, arguments="run", **options):
    for number, name in enumerate(names.split()):
        (path := Path("run", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(CONTENTS.get(path.suffix, "sample,date\na,2021\n").format(number))
    sources = sources_of(list(map(Path, arguments.split())), LoadOptions(**options))
    return " ".join(sorted(own.label for own in sources.given)), "\n".join(sources.notes)


@pytest.mark.parametrize(
    ("names", "expected", "passed_over"),
    [
        ("a_R1.fq a_R2.fq x/b.bam x/b.bam.bai c.vcf", "a b.bam c.vcf", ""),
        ("a.vcf b.vcf reference.fasta", "a.vcf b.vcf", "reference.fasta"),
        ("P1_R1.fq P1_sorted.bam P1.pass.vcf P10.bam", "P1 P10.bam", "P1_sorted.bam, P1.pass.vcf"),
        ("a.sorted.bam a.vcf b.vcf", "a.sorted.bam b.vcf", "a.vcf"),
        ("fastq_pass/barcode07/x_0.fq bam_pass/barcode07/y_0.bam", "barcode07", "y_0.bam"),
    ],
)
def test_each_sample_comes_from_its_rawest_files(names, expected, passed_over):
    labels, notes = taken(names)
    assert labels == expected
    assert f": {passed_over}." in notes if passed_over else "over" not in notes


def test_two_files_that_may_be_one_sample_must_be_named():
    with pytest.raises(InputError, match="may hold the same sample"):
        taken("a.bam a.trimmed.bam")
    assert taken("", "run/a.bam run/a.trimmed.bam")[0] == "a.bam a.trimmed.bam"


def test_a_file_counts_once_and_saved_alignments_not_at_all():
    assert taken("a.fq b.bam out/P7.bam", "run run/b.bam", save_bam=Path("run/out"))[0] == "a b.bam"


@pytest.mark.parametrize("arguments", ["run", "run/a.bam run/sheet.csv"])
def test_the_sheet_may_lie_among_the_files(arguments):
    labels, notes = taken("a.bam sheet.csv", arguments, metadata=Path("run/sheet.csv"))
    assert labels == "a.bam"
    assert "sheet.csv" not in notes


def test_a_fasta_may_have_a_title_and_a_sheet_is_still_none():
    Path("a").write_bytes(b"Run 7, March\r\n\r\n>a\r\nACGT\r\n")
    assert kind_of(Path("a")) is CONSENSUS
    Path("a").write_text("sample,date\n>a,2021\nb,2021\n")
    with pytest.raises(InputError, match="give it with --metadata"):
        kind_of(Path("a"))
