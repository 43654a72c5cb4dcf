"""Blocks and windows against the per-base depths, and every format against the others."""

import csv
import gzip
import io
import json
import lzma
import os
import random
import subprocess
from itertools import groupby

import numpy as np
import pyarrow.orc
import pyarrow.parquet
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mutstore
from mutstore.formats._lines import lines
from mutstore.reads.depth import regions, runs, shapes
from mutstore.reads.depth.profile import DepthProfile
from tests.builders import MUTSTORE, run
from tests.reads.building import Read, pair, write_bam
from tests.reads.depth.judges import LENGTHS, ours, samtools_depth, simulated_bam
from tests.reads.depth.test_samtools import SLICINGS


def cells(text):
    return [(contig, *map(float, numbers)) for contig, *numbers in (line.split("\t") for line in text.splitlines())]


@pytest.fixture
def example(tmp_path):
    def read(position, cigar, size, flag=0):
        return Read(position, cigar, "A" * size, flag=flag, contig="c1")

    reads = [read(3, "4M", 4), *pair("p", read(5, "6M", 6), read(8, "5M", 5)), read(15, "2M2D2M", 4)]
    reads += [read(15, "6M", 6, 0x400), read(22, "1S1M2N1M1I1M", 5, 0x800)]
    return write_bam(tmp_path / "example.bam", {"c1": 30}, reads)


def test_a_worked_example(example):
    blocks = [
        (3, 4, 1),
        (5, 6, 2),
        (7, 7, 1),
        (8, 10, 2),
        (11, 12, 1),
        (15, 16, 1),
        (19, 20, 1),
        (22, 22, 1),
        (25, 26, 1),
    ]
    assert [row[1:] for row in cells(ours("--type", "blocks", example))] == blocks
    assert ours("--window", 10, example) == "c1\t1\t10\t1.3\nc1\t11\t20\t0.6\nc1\t21\t30\t0.3\n"
    ours("--type", "blocks", "-o", example.with_suffix(".bedgraph"), example)
    assert example.with_suffix(".bedgraph").read_text().startswith("c1\t2\t4\t1\n")
    assert ours("--format", "bed", "-H", "-r", "c1:3-3", example) == f"#CHROM\tSTART\tEND\t{example}\nc1\t2\t3\t1\n"


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.long_after(2)
def test_blocks_and_windows_follow_from_the_bases(tmp_path, monkeypatch, seed):
    for module in (runs, shapes, regions):
        monkeypatch.setattr(module, "_CELLS_AT_ONCE", 999)
    chance = random.Random(seed)
    files = [simulated_bam(tmp_path / f"{n}.bam", seed + n, 60, tidy=seed < 3) for n in range(seed % 2 + 1)]
    (tmp_path / "a.bed").write_text("c\t5\t45\nc\t30\t90\nc\t16310\t16420\nempty\t3\t9\nHLA-A*01:01\t100\t400\n")
    for _ in range(4):
        zeros, where = (
            chance.choice([[], ["-a"], ["-aa"]]),
            chance.choice([[], ["-b", tmp_path / "a.bed"], ["-r", "c:33-16390"]]),
        )
        words, size = [*zeros, *where, *chance.choice([[], ["-s"]]), *files], chance.choice([1, 7, 100, 10**6])
        bases = cells(samtools_depth(*([] if zeros else ["-a"]), *words))
        bases = [
            (contig, position, depths)
            for contig, position, *depths in bases
            if position <= LENGTHS[contig] or any(depths)
        ]

        expected = []
        for (contig, _, depths), run_of in groupby(
            enumerate(bases), lambda item: (item[1][0], item[1][1] - item[0], item[1][2])
        ):
            positions = [position for _, (_, position, _) in run_of]
            expected += [(contig, positions[0], positions[-1], *depths)] * bool(zeros or any(depths))
        found = cells(ours("--type", "blocks", *chance.choice(SLICINGS), *words))
        assert found == expected, words

        expected = []
        inside = enumerate(row for row in bases if row[1] <= LENGTHS[row[0]])
        keyed = [((row[0], row[1] - number, (row[1] - 1) // size), row) for number, row in inside]
        for (contig, *_), window in groupby(keyed, lambda item: item[0]):
            _, positions, depths = zip(*(row for _, row in window), strict=True)
            means = [float(f"{sum(track) / len(track):.10g}") for track in zip(*depths, strict=True)]
            expected += [(contig, positions[0], positions[-1], *means)] * bool(zeros or any(means))
        assert cells(ours("--window", size, *chance.choice(SLICINGS), *words)) == expected, words


@pytest.mark.parametrize("options", [{"type": "bases"}, {"type": "blocks"}, {"type": "windows", "window": 8}])
def test_every_format_and_python_give_the_same_rows(tmp_path, options):
    bam = simulated_bam(tmp_path / "a.bam", 4)
    words = [*(word for name, value in options.items() for word in (f"--{name}", value)), "--split-size", 1, bam]
    text, table = ours(*words), mutstore.coverage(bam, **options)
    rows = cells(text)
    assert list(table.rows()) == rows
    assert (
        list(table.columns)
        == {
            "bases": ["contig", "position", "depth"],
            "blocks": ["contig", "start", "end", "depth"],
            "windows": ["contig", "start", "end", "mean"],
        }[options["type"]]
    )
    for name in ("a.parquet", "a.orc", "a.csv", "a.json", "a.tsv.xz", "a.bed.gz"):
        assert ours("-o", tmp_path / name, *words) == ""
    assert (
        pyarrow.parquet.read_table(tmp_path / "a.parquet")
        == pyarrow.orc.read_table(tmp_path / "a.orc")
        == table.to_arrow()
    )
    assert (tmp_path / "a.csv").read_text() == text.replace("\t", ",")
    assert json.loads((tmp_path / "a.json").read_text()) == list(table)
    assert lzma.decompress((tmp_path / "a.tsv.xz").read_bytes()).decode() == text
    as_bed = [(row[0], row[1] - 1, row[-2], row[-1]) for row in rows]
    assert cells(gzip.decompress((tmp_path / "a.bed.gz").read_bytes()).decode()) == as_bed
    pysam.tabix_index(str(tmp_path / "a.bed.gz"), preset="bed")  # it refuses a file that is gzip but not BGZF


def test_no_reads_give_empty_files_that_open(tmp_path):
    bam = write_bam(tmp_path / "a.bam", {"c": 3}, [])
    for name in ("a.parquet", "a.orc", "a.bed.gz"):
        ours("-o", tmp_path / name, "--plot", tmp_path / "a.svg", bam)
    assert (
        len(pyarrow.parquet.read_table(tmp_path / "a.parquet")) == len(pyarrow.orc.read_table(tmp_path / "a.orc")) == 0
    )
    assert gzip.decompress((tmp_path / "a.bed.gz").read_bytes()) == b""
    assert ours("-aa", "--type", "blocks", bam) == "c\t1\t3\t0\n"


def test_a_contigs_name_is_exact_in_tsv_and_stays_text_in_csv(tmp_path):
    name = "+a_rather_long_name|1"
    bam = write_bam(tmp_path / "a.bam", {name: 9}, [Read(1, "1M", "A", contig=name)])
    assert ours(bam) == f"{name}\t1\t1\n"
    assert list(csv.reader(io.StringIO(ours("--format", "csv", bam)))) == [[f"'{name}", "1", "1"]]


@given(
    st.lists(st.tuples(st.integers(0, 2**63 - 1), st.integers(0, 20_000), st.integers(0, 2)), max_size=20),
    st.binary(max_size=20),
)
def test_lines_are_what_python_would_write(rows, first):
    labels = [b"", b"one", b"x" * 40]
    text, ends = lines(first, np.array(rows, np.int64).reshape(-1, 3).T.copy(), [None, None, labels], ord(","))
    expected = [b"%s,%d,%d,%s\n" % (first, a, b, labels[c]) for a, b, c in rows]
    assert (text.tobytes(), np.diff(ends, prepend=0).tolist()) == (b"".join(expected), [len(line) for line in expected])


def test_a_plots_points_are_means_over_the_targets():
    chance = np.random.default_rng(1)
    edges = np.unique(np.append(0, chance.integers(5000, size=300)))
    depths = chance.integers(1, 50, (1, len(edges) - 1)).astype(np.int32)
    whole = runs.DepthRuns(0, edges, depths, np.empty((0, 2), np.int64))
    profile = DepthProfile([("c", 5000)], {0: np.array([[101, 1000], [2001, 4100]])}, zeros=False)
    list(profile.watch([whole.between(0, 700), whole.between(700, 5000)]))
    by_base = np.repeat(depths[0], np.diff(edges))
    expected = [None if 1000 <= start < 2000 else by_base[start : start + 4].mean() for start in range(100, 4100, 4)]
    assert [point["depth"] for point in profile.points(["a"])] == pytest.approx(expected)


def test_the_command_as_a_user_runs_it(example, tmp_path):
    (tmp_path / "list.txt").write_text(f"{example}\r\n\r\n{example}\r\n")
    done = run("coverage", "-f", tmp_path / "list.txt", "--plot", tmp_path / "a.svg")
    assert (done.stdout, done.stderr) == (samtools_depth(example, example), "")
    assert "Mean depth" in (tmp_path / "a.svg").read_text()


def test_a_closed_pipe_ends_quietly_and_the_plot_is_slices_are_current(example, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [MUTSTORE, "coverage", example, "--plot", tmp_path / "piped.svg"]
    assert subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr == b""
    ours(example, "--plot", tmp_path / "whole.svg")
    assert (tmp_path / "piped.svg").read_text() == (tmp_path / "whole.svg").read_text()
