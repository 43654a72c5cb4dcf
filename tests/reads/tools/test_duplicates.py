"""mark-duplicates against a brute-force twin and cases worked out by hand."""

import gzip
import random
from collections import Counter

import numpy as np
import pysam
import pytest
from click.testing import CliRunner

from mutstore.cli.commands import mutstore
from mutstore.engine import shuffle
from mutstore.errors import UsageError
from mutstore.reads.tools.duplicates import _sets
from mutstore.reads.tools.duplicates.marking import DuplicateRules
from mutstore.reads.tools.duplicates.metrics import library_size
from tests.reads.building import write_blocks
from tests.reads.tools import naive_duplicates as naive


def write(path, lines, order="unsorted"):
    """A BAM of small blocks, so that splits can be small too."""
    path.with_suffix(".sam").write_text("".join(f"{line}\n" for line in [*naive.header(order), *lines]))
    pysam.view("--no-PG", "-b", "-o", str(path), str(path.with_suffix(".sam")), catch_stdout=False)
    return write_blocks(path, gzip.decompress(path.read_bytes()), 2000)


def invoke(*words, status=0):
    result = CliRunner().invoke(mutstore, ["mark-duplicates", *map(str, words)])
    assert result.exit_code == status, result.output
    assert "fault of its own" not in result.output
    return result.output


def lines_in(path):
    with pysam.AlignmentFile(path, check_sq=False) as file:
        return [read.to_string() for read in file]


def metrics_in(path):
    return [line for line in path.read_text().splitlines() if line and not line.startswith(("# ", "## htsjdk"))]


def marked(folder, *words):
    """The output's lines, and those of the metrics."""
    invoke(*words, "-o", folder / "out.bam", "--metrics", folder / "metrics.txt")
    return lines_in(folder / "out.bam"), metrics_in(folder / "metrics.txt")


def with_verdict(line, verdict, tagged=("SQ", "LB")):
    name, flag, *rest = (field for field in line.split("\t") if not field.startswith("DT:"))
    flag = int(flag) & ~0x400 | 0x400 * bool(verdict)
    return "\t".join([name, str(flag), *rest, *[f"DT:Z:{verdict}"] * (verdict in tagged)])


def read(name, flag, position, cigar="50M", quality="I", bases=50, group="a"):
    mate = "=\t1" if flag & 1 else "*\t0"
    return f"{name}\t{flag}\tz\t{position}\t60\t{cigar}\t{mate}\t0\t{'A' * bases}\t{quality * bases}\tRG:Z:{group}"


def duplicates(folder, lines, *words):
    written, _ = marked(folder, write(folder / "in.bam", lines), *words)
    return [line.split("\t")[0] for line in written if int(line.split("\t")[1]) & 0x400]


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(n, marks=pytest.mark.long) for n in range(3, 60))])
def test_any_order_split_size_and_memory_give_the_brute_force_answer(seed, tmp_path, monkeypatch):
    order, largest = ["coordinate", "queryname", "unsorted"][seed % 3], [300_000, 12][seed % 2]
    groups = [("a",), (*naive.GROUPS, "undeclared", "other", None), ("a", "b", "c")][seed // 2 % 3]
    lines, distance = naive.simulated(seed, 500, order, 2 + seed % 5, groups), [100, 0, 100, 250, 2][seed % 5]
    monkeypatch.setattr("mutstore.reads.tools.duplicates.duplicate_sets.LARGEST_OPTICAL_SET", largest)
    words = [write(tmp_path / "in.bam", lines, order), "--tagging-policy", "All", "--optical-distance", distance]
    verdicts, sizes = naive.verdicts(lines, "primary" if order == "coordinate" else "template", distance, largest)
    written, metrics = marked(tmp_path, *words, "--workers", 1)
    assert written == list(map(with_verdict, lines, verdicts))
    names, *rows = (line.split("\t") for line in metrics[metrics.index("## HISTOGRAM\tjava.lang.Double") + 1 :])
    assert Counter({float(row[0]): int(row[names.index("all_sets")]) for row in rows}) == sizes

    monkeypatch.setattr(shuffle, "HELD_IN_MEMORY", 5000)
    monkeypatch.setattr("mutstore.reads.tools.duplicates.duplicate_sets.ROWS_AT_ONCE", 5)
    monkeypatch.setattr("mutstore.reads.tools.duplicates.templates.READS_IN_SHARE", 100)
    assert marked(tmp_path, *words, "--workers", 2, "--split-size", 5000) == (written, metrics)


@pytest.mark.parametrize(("order", "scope"), [("coordinate", "template"), ("queryname", "primary")])
def test_scope_removal_and_tagging_policies(order, scope, tmp_path):
    lines = naive.simulated(1, 300, order, 2, ("a",))
    words = [write(tmp_path / "in.bam", lines, order), "--scope", scope]
    verdicts, _ = naive.verdicts(lines, scope)
    assert {"SQ", "LB", None} == set(verdicts)
    for policy, tagged in {"donttag": [], "OpticalOnly": ["SQ"]}.items():
        written, metrics = marked(tmp_path, *words, "--tagging-policy", policy)
        assert written == [with_verdict(*both, tagged) for both in zip(lines, verdicts, strict=True)]
    kept = [with_verdict(line, None) for line, verdict in zip(lines, verdicts, strict=True) if not verdict]
    assert marked(tmp_path, *words, "--remove-duplicates") == (kept, metrics)


def test_clipped_bases_count_and_a_pair_outranks_any_fragment(tmp_path):
    pairs = [read("A", 99, 100), read("A", 147, 300), read("B", 99, 104, "4S46M"), read("B", 147, 300, "45M5S", "5")]
    fragments = [read("forward", 0, 100, quality="~"), read("reverse", 16, 100)]
    assert duplicates(tmp_path, pairs + fragments) == ["B", "B", "forward"]


def test_a_read_whose_mate_has_no_contig_is_a_fragment(tmp_path):
    lines = [read(name, 65, 100, quality=quality).replace("=\t1", "*\t0") for name, quality in ["aI", "b5"]]
    assert duplicates(tmp_path, lines) == ["b"]


def test_spots_65536_pixels_apart_are_not_optical_duplicates(tmp_path):
    spots = ["m:1:1:10:10", "m:1:1:10:65546", "m:1:1:10:65550"]
    lines = [read(name, flag, position) for name in spots for flag, position in [(99, 100), (147, 300)]]
    written, _ = marked(tmp_path, write(tmp_path / "in.bam", lines), "--tagging-policy", "All")
    assert [line.split("\t")[-1] for line in written[::2]] == ["RG:Z:a", "DT:Z:LB", "DT:Z:SQ"]


@pytest.mark.long
def test_nameless_reads_of_two_crams_get_different_names(tmp_path):
    (fasta := tmp_path / "r.fa").write_text("".join(f">{name}\n{'A' * 5000}\n" for name in naive.CONTIGS))
    crams = [tmp_path / folder / "reads.cram" for folder in "xy"]
    for cram, starts in zip(crams, [(100, 100), (1000, 2000)], strict=True):
        cram.parent.mkdir()
        lines = [
            f"r{n}\t{flag}\tz\t{start + at}\t60\t50M\t=\t{start + 200 - at}\t{length}\t{'A' * 50}\t*\tRG:Z:a"
            for n, start in enumerate(starts)
            for flag, at, length in [(99, 0, 250), (147, 200, -250)]
        ]
        bam = write(cram.with_suffix(".bam"), lines)
        options = ["-C", "-T", str(fasta), "--output-fmt-option", "lossy_names=1", "-o", str(cram)]
        pysam.view(*options, str(bam), catch_stdout=False)
    written = [line.split("\t") for line in marked(tmp_path, *crams, "--reference", fasta)[0]]
    assert [int(row[1]) & 0x400 > 0 for row in written] == [False, False, True, True, *[False] * 4]
    assert list(Counter(row[0] for row in written).values()) == [2] * 4
    assert not {"r0", "r1"} & {row[0] for row in written}
    alone, _ = marked(tmp_path, crams[1], "--reference", fasta)
    assert [line.split("\t") for line in alone] == written[4:]


def test_scores_of_long_reads_are_capped(tmp_path):
    lengths = {"low": 409, "first": 410, "long": 4900}
    lines = [read(name, 0, 1, f"{bases}M", bases=bases) for name, bases in lengths.items()]
    assert duplicates(tmp_path, lines) == ["low", "long"]


def test_one_name_in_two_read_groups_is_two_templates(tmp_path):
    lines = [read("r", 0, 100), read("r", 0, 200, group="b"), read("s", 0, 100, quality="J")]
    assert duplicates(tmp_path, lines) == ["r"]


def test_nameless_reads_are_not_one_template(tmp_path):
    assert duplicates(tmp_path, [read("*", 0, 100), read("*", 0, 100), read("*", 0, 200)]) == ["*"]


def test_lost_mates_and_reused_names_are_reported(tmp_path):
    lines = [read("lost", 99, 100), *[read("twice", 99, 200), read("twice", 147, 300)] * 2, read("alone", 0, 5)]
    stderr = invoke(write(tmp_path / "in.bam", lines), "-o", tmp_path / "out.bam")
    assert "mapped mate is not in the input: 1." in stderr
    assert "more than one read or pair of a read group: 1." in stderr


def test_several_sorted_inputs_are_marked_as_one_and_come_out_sorted(tmp_path):
    one = write(tmp_path / "1.bam", [read("A", 99, 100), read("B", 147, 300, quality="5")], "coordinate")
    other = write(tmp_path / "2.bam", [read("B", 99, 100), read("A", 147, 300), read("B", 355, 400)], "coordinate")
    written, _ = marked(tmp_path, one, other)
    assert [" ".join(line.split("\t")[:2]) for line in written] == ["A 99", "B 1123", "B 1171", "A 147", "B 355"]


@pytest.mark.parametrize("ending", [pytest.param(suffix, marks=pytest.mark.long) for suffix in ("sam", "cram", "adam")])
def test_other_formats_are_written_and_read(ending, tmp_path):
    (fasta := tmp_path / "r.fa").write_text("".join(f">{name}\n{'A' * 5000}\n" for name in naive.CONTIGS))
    bam = write(tmp_path / "in.bam", [read("low", 0, 100, quality="5"), read("high", 1024, 100)])
    invoke(bam, "-o", tmp_path / f"once.{ending}", "--reference", fasta)
    written, _ = marked(tmp_path, tmp_path / f"once.{ending}", "--reference", fasta)
    assert [line.split("\t")[:2] for line in written] == [["low", "1024"], ["high", "0"]]
    with pysam.AlignmentFile(tmp_path / "out.bam") as file:
        assert [line["ID"] for line in file.header["PG"]] == ["mutstore", "mutstore.1"]


def test_no_reads_give_a_row_of_zeros_for_each_library(tmp_path):
    written, metrics = marked(tmp_path, write(tmp_path / "in.bam", []))
    assert written == []
    assert metrics[2:] == [name + "\t0" * 8 + "\t" for name in ("Unknown Library", "one", "two")]


def test_library_size():
    assert [library_size(*both) for both in [(1000, 900), (980, 900), (900, 900), (0, 0)]] == [4660, 5671, None, None]


@pytest.mark.parametrize("distance", [0, 1, 3, 9, 1 << 32])
def test_the_sweep_joins_the_spots_that_comparing_all_would(distance):
    rng = random.Random(distance)
    edges = [-(1 << 31), 0, 65536, (1 << 31) - 61]
    spots = sorted((rng.randrange(2), rng.randrange(12), rng.choice(edges) + rng.randint(0, 60)) for _ in range(300))
    areas, xs, ys = np.array(spots).T
    linked = (areas == areas[:, None]) & (np.maximum(abs(xs - xs[:, None]), abs(ys - ys[:, None])) <= distance)
    firsts = np.arange(len(spots))
    while ((lower := np.where(linked, firsts, len(spots)).min(axis=1)) < firsts).any():
        firsts = lower
    clusters = _sets.clusters(areas.astype(np.int32), xs.astype(np.int32), ys.astype(np.int32), distance)
    assert clusters.tolist() == firsts.tolist()


def test_a_failed_or_refused_run_changes_no_file(tmp_path, monkeypatch):
    bam = write(tmp_path / "in.bam", [read("same", 0, 100)] * 50)
    (cut := tmp_path / "cut.bam").write_bytes(bam.read_bytes()[:-40])
    (fasta := tmp_path / "other.fa").write_text(">other\nACGT\n")
    out, metrics = ["-o", tmp_path / "out.bam"], ["--metrics", tmp_path / "m.txt"]
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "cut.bam" in invoke(cut, *out, *metrics, status=1)
    assert "cannot write" in invoke(bam, "-o", tmp_path / "out.cram", "--reference", fasta, *metrics, status=1)
    assert "input" in invoke(bam, "-o", bam, status=2)
    assert "input" in invoke(bam, *out, "--metrics", bam, status=2)
    assert "both" in invoke(bam, *out, "--metrics", out[1], status=2)
    assert "no folder" in invoke(bam, *out, "--metrics", tmp_path / "absent" / "m.txt", status=2)
    monkeypatch.setattr("mutstore.reads.tools.duplicates.templates.READS_IN_SHARE", 5)
    monkeypatch.setattr("mutstore.reads.tools.duplicates.templates.MAX_RECORDS_WITH_ONE_NAME", 10)
    assert "a name of its own" in invoke(bam, *out, *metrics, status=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("rule", [{"scope": "all"}, {"tagging_policy": "Some"}, {"optical_distance": -1}])
def test_unknown_rules_are_refused(rule):
    with pytest.raises(UsageError, match="must be"):
        DuplicateRules(**rule)
