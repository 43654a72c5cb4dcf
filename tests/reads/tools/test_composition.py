"""A chain of read tools in one job equals the tools run one by one through files."""

import subprocess

import pytest
from click.testing import CliRunner

import mutstore
from mutstore.cli.commands import mutstore as command_line
from tests.needs import program, real_data
from tests.reads.depth.judges import files_of, mosdepth, ours, samtools_depth


def tool(*words):
    done = CliRunner().invoke(command_line, list(map(str, words)))
    assert done.exit_code == 0, done.output


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Real reads with their duplicate flags cleared; those of MAPQ 30; and those, marked."""
    folder = tmp_path_factory.mktemp("chain")
    plain, filtered, marked = (folder / f"{name}.bam" for name in ("plain", "filtered", "marked"))
    view = [program("samtools"), "view", "-o"]
    subprocess.run([*view, plain, "--remove-flags", "DUP", *real_data("human-duplicates").glob("*.bam")], check=True)
    subprocess.run([*view, filtered, "-q", "30", plain], check=True)
    tool("mark-duplicates", filtered, "-o", marked)
    subprocess.run([program("samtools"), "index", marked], check=True)
    assert samtools_depth(marked) != samtools_depth(filtered) != samtools_depth(plain)
    return plain, filtered, marked


def chain(path, **options):
    return mutstore.open_reads(path, **options).filter(min_mapping_quality=30).mark_duplicates()


@pytest.mark.parametrize("workers", [1, 2])
def test_filter_mark_and_depth(files, workers):
    plain, _, marked = files
    rows = chain(plain, workers=workers).coverage().rows()
    assert "".join("\t".join(map(str, row)) + "\n" for row in rows) == samtools_depth(marked)


def test_the_header_of_a_chain_is_that_of_its_output(files):
    plain = files[0]
    # A sort after a user's function runs the chain so far, though on no reads.
    header = mutstore.open_reads(plain).filter(lambda read: True).sort("name").sort().mark_duplicates().header
    assert header.contigs == mutstore.open_reads(plain).header.contigs
    assert "SO:coordinate" in header.text


def test_depth_marks_duplicates_if_asked(files, tmp_path):
    _, filtered, marked = files
    region = "20:1000-4000"
    assert ours(filtered, "--mark-duplicates", "-r", region) == samtools_depth(marked, "-r", region) != ""
    ours(filtered, "--mark-duplicates", "--preset", "mosdepth", "--chrom", "20", "-o", tmp_path / "a")
    assert files_of(tmp_path / "a") == mosdepth(tmp_path / "b", marked, "--chrom", "20")


def test_depth_of_unsorted_adam(files, tmp_path):
    marked = files[2]
    subprocess.run([program("samtools"), "sort", "-n", "-o", tmp_path / "named.bam", marked], check=True)
    tool("convert", tmp_path / "named.bam", "-o", tmp_path / "reads.adam")
    assert ours(tmp_path / "reads.adam", "--split-size", "100K") == samtools_depth(marked)
