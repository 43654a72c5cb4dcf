"""Human data: a coverage summary, then a VCF subset chosen by metadata."""

import gzip
import subprocess

import pytest

from tests.builders import parsed, run
from tests.needs import program, real_data
from tests.reads.depth.judges import files_of, indexed_copy, mosdepth

pytestmark = pytest.mark.long


def printed_by(name, *words):
    return subprocess.run([program(name), *map(str, words)], check=True, capture_output=True, text=True).stdout


def past_the_header(text):
    return text[text.index("#CHROM") :].splitlines()


def test_a_coverage_summary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = real_data("human-1000g-chr17")
    bams = sorted(data.glob("*.bam"))
    (targets := tmp_path / "targets.bed").write_text("17\t100\t1100\tfirst\n17\t2000\t3500\tsecond\n")

    options = ["--no-per-base", "--by", targets, "--thresholds", "1,10"]
    stderr = run("coverage", bams[0], "--preset", "mosdepth", *options, "-o", "ours").stderr
    assert "Wrote ours.mosdepth.summary.txt" in stderr
    mutstore_files = files_of(tmp_path / "ours")
    mosdepth_files = mosdepth(tmp_path / "theirs", indexed_copy(bams[0], tmp_path / "indexed.bam"), *options)
    summary, judged = (parsed(files.pop(".mosdepth.summary.txt")) for files in (mutstore_files, mosdepth_files))
    assert mutstore_files == mosdepth_files
    # mosdepth gives 0 as the least depth of the regions, whatever it is.
    assert [row | {"min": ""} for row in summary] == [row | {"min": ""} for row in judged]
    depths = [int(line.split()[2]) for line in printed_by("samtools", "depth", "-asb", targets, bams[0]).splitlines()]
    assert [int(summary[-1][name]) for name in ("length", "min", "max")] == [2500, min(depths), max(depths)]

    assert run("coverage", *bams, "-H").stdout == printed_by("samtools", "depth", "-H", *bams)
    cram = run("coverage", data / "mpileup.1.cram", "--reference", data / "mpileup.ref.fa")
    assert cram.stdout == printed_by("samtools", "depth", bams[0])


def test_a_subset_chosen_by_metadata(tmp_path, monkeypatch):
    """The genotypes are real. The data set has no metadata, so that is simulated."""
    monkeypatch.chdir(tmp_path)
    (vcf,) = real_data("vcf-1000g").glob("*.vcf.gz")
    run("init")
    run("files", "upload", vcf)
    heading, *names = run("dimensions", "create-metadata-template").stdout.splitlines()
    rows = [(name, "ABC"[number % 3], 20 + number % 50) for number, name in enumerate(names)]
    table = tmp_path / "sample_metadata.tsv"
    table.write_text("".join("\t".join(map(str, row)) + "\n" for row in [(heading, "Clinic", "Age"), *rows]))
    assert "is valid" in run("dimensions", "validate-metadata-file", table).stdout
    run("files", "upload", table)

    tsv_filter, chosen = "Clinic:B;Age:30-35", {name for name, clinic, age in rows if clinic == "B" and 30 <= age <= 35}
    assert {row["sample"] for row in parsed(run("query", "tsv", tsv_filter, "--format", "tsv").stdout)} == chosen
    samples = ",".join(name for name in printed_by("bcftools", "query", "-l", vcf).split() if name in chosen)

    def subset(*words):
        stderr = run("query", "vcf", "--tsv-filter", tsv_filter, *words, "-o", "subset.vcf.gz").stderr
        return past_the_header(gzip.decompress((tmp_path / "subset.vcf.gz").read_bytes()).decode()), stderr

    assert subset()[0] == past_the_header(printed_by("bcftools", "view", "-s", samples, vcf))
    records, stderr = subset("--command", "view -t 22:16.1M-16.3M -v snps -c 1")
    judged = printed_by("bcftools", "view", "-s", samples, "-t", "22:16100000-16300000", "-v", "snps", "-c", 1, vcf)
    assert records == past_the_header(judged)
    assert len(records) > 100
    assert "Note" not in stderr

    records, stderr = subset("--command", "view -t chr22")
    assert len(records) == 1
    assert "no source has a record on chr22" in stderr
    assert "no record passed" in stderr
