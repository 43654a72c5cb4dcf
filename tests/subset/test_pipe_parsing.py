import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mutstore.errors import UsageError
from mutstore.files.vcf_index import VcfRegion
from mutstore.subset.bcftools import JobLimits
from mutstore.subset.pipe_parser import LONGEST_PIPE, MOST_SEGMENTS, check_contigs, parse_pipe
from mutstore.subset.regions import parse_regions
from tests.subset.pipes import Project

OPTION, NAMES = "Unsupported bcftools view option(s)", "Do not provide sample names"


def refusal(command, every_sample=False):
    with pytest.raises(UsageError) as error:
        parse_pipe(command, every_sample)
    return str(error.value)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", ["segment 1", "view -s"]),
        ("view -s;; view -G", ["segment 2", "view -s"]),
        ("view -s;", ["segment 2", "view -s"]),
        ("view -G; view", ["segment 2", "view -s"]),
        ("view -s; view -i 'QUAL>1", ["segment 2", "unbalanced quote"]),
        ("view -s \\", ["segment 1", "backslash"]),
        ("view -s; merge -m none", ["segment 2", "Unsupported bcftools command", "merge"]),
        ("bcftools view -s", ["segment 1", "Unsupported bcftools command"]),
        ("view -r", [OPTION, "segment 1, `-r`: needs a value"]),
        ("view -r -G", [OPTION, "`-r`: needs a value"]),
        *((f"view -r x{end}", [OPTION, f"x{end} is a file name"]) for end in (".vcf.gz", ".vcf", ".bcf")),
        ("view -S names", [OPTION, "`samples_file=`"]),
        ("view -h", [OPTION, "files stream"]),
        ("view -Oz -; view -G; view -H x", [OPTION, "1, `-Oz`", "1, `-`", "3, `-H`", "3, `x`"]),
        *(
            (f"view {names}", [NAMES, "`samples=`,", "`samples_file=`", "`tsv_filter=`"])
            for names in ("-s a", "-sa", "--samples=a", "--samples a,b", "-s ^a", "-IsB")
        ),
        ("view -s a -o b", [NAMES, OPTION]),
        ("view -r 1; view -G; view  -r '1'", ["Duplicate bcftools command segment(s)", "1 and 3"]),
        ("view -G; view -s", [OPTION, "segment 2", "no samples"]),
        ("view -i 'QUAL>1' -i 'QUAL<9'", [OPTION, "once"]),
        ("view -r 1 -r 2", [OPTION, "once"]),
        *((f"view {pair}", ["cannot share"]) for pair in ("-i A -e B", "-xX", "-u -U", "-Pp", "-v snps -V ref")),
        ("view -r 1:1,000-2,000", ["comma separates"]),
        ("view -r 1:9-5", ["ends before"]),
        ("view -t 1:abc", ["CONTIG:START-END"]),
        ("view -i 'QUAL>1\0'", ["not text"]),
        ("view -i " + "(" * 51 + "1" + ")" * 51, ["nested 50 deep"]),
        ("view -i " + "1" * LONGEST_PIPE, ["limit is 100,000"]),
        (";".join(f"view -m{n}" for n in range(MOST_SEGMENTS + 1)), ["more than 20 segments"]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(command, words):
    message = refusal(command)
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    "words",
    [
        *("-o x", "--output x", "-O z", "--output-type=z", "-l 1", "--compression-level 1", "-W", "-Wtbi"),
        *("--write-index", "--write-index=csi", "--threads 2", "--verbosity 9", "-H", "--no-header", "-R x"),
        *("--regions-file x", "-T x", "--targets-file=x", "--samples-file x", "-", "--", "--header-only", "-f PASS"),
        *("--apply-filters PASS", "-Z", "--known=1", "-m two", "-m -1", "-c 1:most", "-c 1.5", "-q 2", "-q nan"),
        *("-v snp", "-g both", "--regions-overlap 3", "-i ''", "-t ^", "-r ,", "-e"),
    ],
)
def test_all_else_is_refused_as_one_offence(words):
    heading, offence = refusal(f"view -k {words}").splitlines()
    assert OPTION in heading
    assert offence.startswith(f"  segment 1, `{words.split()[0]}")


ESCAPES = [
    *("-GT {f}", "-Go {new}", "-Go {f}", "--targets-f {f}", "--output-f {new}", "--output-file {new}"),
    *("-i ID=@{f}", "-i 'ID!=@~/canary'", "-e INFO/TAG=@{f}", "-i 'ID=@$CANARY'", "-i 'ID=\"@{f}\"'"),
    *("-i 'GT[@{f}]=\"het\"'", "-i 'FMT/DP[@{f}]>5'", "-i 'FMT/AD[@{f}:1]>5'", "-i 'N_PASS(GT[@{f}]=\"het\")>0'"),
    *("-i 'perl:{f}; perl.fn(DP)>1'", "--include='PeRl.fn(DP)>1'", "-G {f}", "-G -- {f}", "-s | tee {new}"),
]


@pytest.mark.long_on_cassandra
def test_no_escape_reads_or_writes_a_file(new_address, tmp_path, monkeypatch):
    """The canary is a named pipe: opening it would block, and the time limit would then end the job."""
    outside = tmp_path / "outside"
    outside.mkdir()
    os.mkfifo(outside / "canary")
    monkeypatch.setenv("HOME", str(outside))
    monkeypatch.setenv("CANARY", str(outside / "canary"))
    project = Project.new(new_address(), tmp_path)
    with project.database as database:
        file = project.add("a.vcf", ["a"], ["1 5 A C . 0/1"])
        for escape in ESCAPES:
            command = "view " + escape.format(f=outside / "canary", new=outside / "new")
            assert OPTION in refusal(command)
            with pytest.raises(UsageError, match="Unsupported"):
                database.query_vcf(command, samples=["a"])
            with pytest.raises(UsageError, match="Unsupported"):  # a worker does not trust a stored plan either
                project.run(command, [file], ["a"], limits=JobLimits(seconds=5))
        assert list(database.tasks()) == []
    assert [path.name for path in outside.iterdir()] == ["canary"]


@pytest.mark.parametrize("command", ["view -s", "view --no-version -I", "view --regions-overlap 0; view -s"])
def test_all_samples_needs_a_narrowing_option(command):
    assert all(word in refusal(command, True) for word in ("-r", "-i", "files download-all"))


def options(command, every_sample=False):
    return [segment.options for segment in parse_pipe(command, every_sample).segments]


def test_samples_are_taken_at_the_placeholder_or_else_first():
    take = ("samples", None)
    assert options("view -k; view -n") == [[("known", None), take], [("novel", None)]]
    assert options("view -k; view -s -m2") == [[("known", None)], [take, ("min-alleles", "2")]]
    assert options("view -ks", every_sample=True) == [[("known", None)]]


@pytest.mark.parametrize("word", ["'A=\"a;b\"'", "A\\;B", '"a\\$b\\"c\\d\\\\"', "'a\\'", "-1\\>QUAL", "a\\\nb", "a#b"])
def test_words_are_those_of_a_shell(word):
    said = subprocess.run(["sh", "-c", f"printf %s {word}"], capture_output=True, text=True, check=True).stdout
    assert options(f"view -e {word}; view -k", True) == [[("exclude", said)], [("known", None)]]


def test_regions():
    assert [item.region for item in parse_regions("1, 2:5,3:5-,{a:1}:1k-1.5M,HLA*01:01:7-9,100")] == [
        VcfRegion("1"),
        VcfRegion("2", 5, 5),
        VcfRegion("3", 5),
        VcfRegion("a:1", 1000, 1_500_000),
        VcfRegion("HLA*01:01", 7, 9),
        VcfRegion("100"),
    ]


def test_a_region_list_needs_one_known_contig():
    check_contigs(parse_pipe("view -r 1,Y -t Z; view -r HLA:01", False), {"1", "HLA:01"})
    with pytest.raises(UsageError, match=r"segment 2: chr1.*file_contigs"):
        check_contigs(parse_pipe("view -s; view -r chr1:1-5", False), {"1"})


@given(st.lists(st.sampled_from([*"; '\"\\-=@,:{}^1", " ", " -r", " -i ", " -G", " -s", "view", "--", "o"])))
def test_any_text_is_a_pipe_or_a_refusal(pieces):
    try:
        read = options("view " + "".join(pieces))
    except UsageError:
        return
    assert not any("@" in value for own in read for name, value in own if name == "include")


def test_parsing_imports_nothing_heavy():
    script = "import sys, mutstore.subset.pipe_parser; print({'pysam', 'cassandra', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
