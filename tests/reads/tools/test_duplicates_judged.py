"""mark-duplicates against Picard, and against the results that samtools publishes for its own cases."""

import re
import subprocess

import pytest

from benchmarks.picard import mark_duplicates_command
from tests.needs import program, real_data
from tests.reads.tools import naive_duplicates as naive
from tests.reads.tools.test_duplicates import lines_in, marked, metrics_in, write

LONG = pytest.mark.long


def comparable(lines):
    """Picard reorders tags."""
    return [(fields[:11], sorted(fields[11:])) for fields in (line.split("\t") for line in lines)]


def assert_as_picard(folder, path):
    options = "VALIDATION_STRINGENCY=SILENT TAGGING_POLICY=All ADD_PG_TAG_TO_READS=false O=picard.bam M=picard.txt"
    program("java")
    command = [*mark_duplicates_command("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"), *options.split(), f"I={path}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    expected = comparable(lines_in(folder / "picard.bam"))
    for words in (["--workers", 1], ["--workers", 2, "--split-size", "50K"]):
        written, metrics = marked(folder, path, "--tagging-policy", "All", *words)
        assert comparable(written) == expected
        assert metrics == metrics_in(folder / "picard.txt")


@pytest.mark.parametrize(
    ("order", "groups"),
    [
        ("coordinate", "abcd"),
        pytest.param("coordinate", "ab", marks=LONG),
        pytest.param("queryname", "abcd", marks=LONG),
    ],
)
def test_simulated_reads(order, groups, tmp_path):
    assert_as_picard(tmp_path, write(tmp_path / "in.bam", naive.simulated(7, 1500, order, 4, groups), order))


@LONG
@pytest.mark.parametrize(
    "name", ["human-duplicates/CEUTrio.HiSeq.WGS.b37.NA12878.20.first.8000.bam", "human-rnaseq/test_hcc1395.bam"]
)
def test_real_reads(name, tmp_path):
    assert_as_picard(tmp_path, real_data(name))


def moved_case(name, folder):
    """The cases lie beyond position 10,000,000,000, which BAM cannot hold."""
    (folder / name).write_text(re.sub(r"\b100000(\d{5})\b", r"1\1", real_data(f"markdup-cases/{name}").read_text()))
    return folder / name


@LONG
@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("5_markdup", []),
        ("6_remove_dups", ["--remove-duplicates"]),
        ("7_mark_supp_dup", ["--scope", "template"]),
    ],
)
def test_the_cases_of_samtools(case, words, tmp_path):
    written, _ = marked(tmp_path, moved_case(f"{case}.sam", tmp_path), *words)
    assert written == lines_in(moved_case(f"{case}.expected.sam", tmp_path))


@LONG
@pytest.mark.parametrize("case", ["5_markdup", "7_mark_supp_dup"])
def test_the_cases_of_samtools_by_picard(case, tmp_path):
    """Picard stops at a pair that has no read group."""
    grouped, source = tmp_path / "grouped.sam", moved_case(f"{case}.sam", tmp_path)
    subprocess.run([program("samtools"), "addreplacerg", "-r", "ID:a", "-o", grouped, source], check=True)
    assert_as_picard(tmp_path, grouped)
