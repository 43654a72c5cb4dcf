"""The read tools give on a cluster what they give locally, and their data stays off the driver."""

import random

import pytest

from tests.engine.distant import distant  # noqa: F401
from tests.engine.outputs import outputs, walker_in
from tests.loaders.raw_builder import fastq_pair, pairs
from tests.reads.tools.untidy import command, samtools, untidy_bam, write_fasta

TOOLS = [
    "mark-duplicates {bam} -o out.bam --metrics metrics.txt --scope template",
    "prq {one} {two} parts -r 3 --input-format fastq",
    "count-reads {bam} --wellformed",
    "walk {walker} {bam} --reference {fasta}",
    "convert {bam} -o out.adam",
    "convert {cram} -o out.bam --reference {fasta}",
    "convert {bam} -o out.cram --reference {fasta}",
    "convert {bam} -o out.sam",
    "convert {bam} -o out.sam.gz",
    "convert {bam} {other} -o merged.bam",
    "mark-duplicates {cram} -o out.cram --reference {fasta} --remove-duplicates",
    "count-reads {cram} --reference {fasta} -L d:100-200",
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    bam, fasta, cram = untidy_bam(folder / "a.bam"), write_fasta(folder / "genome.fa"), folder / "a.cram"
    samtools("view", "-T", fasta, "-O", "cram,seqs_per_slice=20", "-o", cram, bam)
    one, two = fastq_pair(folder / "r{}.fastq.gz", pairs(200))
    other, walker = untidy_bam(folder / "b.bam", 2), walker_in(folder)
    return {"bam": bam, "other": other, "fasta": fasta, "cram": cram, "one": one, "two": two, "walker": walker}


@pytest.mark.long_after(5)
@pytest.mark.parametrize("tool", TOOLS)
def test_each_tool_gives_the_same_when_every_task_runs_twice(files, tool, tmp_path, monkeypatch, distant):  # noqa: F811
    results = []
    for engine in ("local", "distant"):
        (tmp_path / engine).mkdir()
        monkeypatch.chdir(tmp_path / engine)
        done = command(*tool.format(**files).split(), "--split-size", "8K", "--workers", 1, "--engine", engine)
        assert done.exit_code == 0, done.output
        made = outputs(tmp_path / engine, files["fasta"])
        if "{cram}" in tool and "out.bam" in made:  # its splits end elsewhere
            made["out.bam"] = samtools("view", "--no-PG", "-h", "out.bam")
        results.append((done.output, made))
    assert len(distant) == 1
    assert results[0] == results[1] != ("", {})


def test_neither_reads_nor_output_pass_through_the_driver(tmp_path, distant):  # noqa: F811
    rng = random.Random(1)
    lines = (f"r{n}\t4\t*\t0\t0\t*\t*\t0\t0\t{''.join(rng.choices('ACGT', k=300))}\t*\n" for n in range(6000))
    (tmp_path / "a.sam").write_text("@SQ\tSN:c\tLN:9\n" + "".join(lines))
    samtools("view", "-o", tmp_path / "a.bam", tmp_path / "a.sam")
    done = command("convert", tmp_path / "a.bam", "-o", tmp_path / "b.bam", "--split-size", "1M", "--engine", "distant")
    assert done.exit_code == 0, done.output
    assert samtools("view", "-c", tmp_path / "b.bam") == "6000\n"
    assert distant[0].bytes_exchanged < (tmp_path / "b.bam").stat().st_size / 100


def test_an_unknown_engine_is_refused_at_once(files):
    done = command("count-reads", files["bam"], "--engine", "host:7077")
    assert done.exit_code == 2
    assert "spark://host:7077" in done.output
