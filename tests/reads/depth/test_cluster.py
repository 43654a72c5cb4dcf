"""On a cluster every answer is that of the local engine, however the work is cut."""

import bz2
import gc
import gzip
import random
import subprocess
import tracemalloc

import pyarrow.orc
import pyarrow.parquet
import pysam
import pytest

import mutstore
from mutstore.reads.bam import index, splitting
from mutstore.reads.depth import alignment_depth, cluster, output, profile
from tests.engine.distant import distant  # noqa: F401
from tests.needs import program
from tests.reads.building import Read, pair, random_bases, write_bam, write_blocks, write_cram, write_sam
from tests.reads.depth.judges import LENGTHS, files_of, ours, samtools_depth, simulated_bam
from tests.reads.depth.test_samtools import same

pytestmark = pytest.mark.usefixtures("distant")

SHORT = {f"t{number}": 90 + 40 * (number % 7) for number in range(20)}


@pytest.fixture(autouse=True)
def tasks(monkeypatch):
    """Makes every limit small. It is the list of the stretches that were run."""
    for module in (alignment_depth, cluster):
        monkeypatch.setattr(module, "FRAGMENT_REACH", 80)
    monkeypatch.setattr(alignment_depth, "READS_REMEMBERED", 6)
    monkeypatch.setattr(cluster, "_TASKS_IN_ROUND", 2)
    monkeypatch.setattr(output, "_PART_SIZE", 3000)
    monkeypatch.setattr(index, "_GAP_WORTH_SKIPPING", 0)
    monkeypatch.setattr(profile, "MOST_CONTIGS", 3)
    run, seen = cluster.DepthJob.__call__, []
    monkeypatch.setattr(cluster.DepthJob, "__call__", lambda job, stretch: seen.append(stretch) or run(job, stretch))
    return seen


@pytest.fixture
def few_tasks(monkeypatch):
    """Two rounds of tasks, however long their lead-ins are. No block is large."""
    monkeypatch.setattr(cluster, "_task_count", lambda job, workers: workers + 2)
    monkeypatch.setattr(cluster, "_TASKS_IN_ROUND", 1)
    monkeypatch.setattr(splitting, "_LARGEST_BLOCK", 1024)


@pytest.fixture
def plots(monkeypatch):
    """What each chart would have shown."""
    drawn = []

    def record(depths, tracks):
        drawn.append((list(depths.points(tracks)), depths.binned.left_out))

    monkeypatch.setattr("mutstore.charts.depth.profile_chart", record)
    monkeypatch.setattr("mutstore.formats.chart.check_chart_path", lambda path: None)
    monkeypatch.setattr("mutstore.formats.chart.save_chart", lambda chart, path: None)
    return drawn


def apart(workers=3, split_size=1000):
    return ["--engine", "distant", "--workers", workers, "--split-size", split_size]


def reblocked(bam, block_size):
    """Records then straddle blocks, and there is no index."""
    return write_blocks(bam.with_name(f"cut-{bam.name}"), gzip.decompress(bam.read_bytes()), block_size)


def crowded_bam(path, seed):
    """Many short contigs, with piles, long gaps, and a few names that come again and again."""
    chance, reads = random.Random(seed), []
    for contig in chance.sample(list(SHORT), 9):
        skipped = 0x400 * (chance.random() < 0.25)
        for _ in range(chance.choice([1, 4, 40])):
            first = chance.choice([7, 7, chance.randint(1, SHORT[contig])])
            mates = [
                Read(start, chance.choice(["20M", "20M", "5M3D15M", "10M150N10M"]), "A" * 20, contig=contig)
                for start in (first, first + chance.choice([0, 5, 30]))
            ]
            name = f"n{chance.randrange(chance.choice([4, 10**6]))}"
            flags = (99 | skipped, 147 | chance.choice([skipped, skipped, 0x400]))
            reads += [read._replace(group="a") for read in pair(name, *mates, flags)]
    reads += [Read(0, "*", "ACGT", flag=4, contig="*")] * chance.choice([0, 60])
    return reblocked(write_bam(path, SHORT, reads, {"a": ""}), chance.choice([50, 300]))


def some_inputs(tmp_path, seed, count):
    if seed % 2:
        return SHORT, [crowded_bam(tmp_path / f"{n}.bam", 7 * seed + n) for n in range(count)]
    files = [simulated_bam(tmp_path / f"{n}.bam", seed // 2 + n, 150 if n < 2 else 3) for n in range(count)]
    return LENGTHS, [reblocked(file, 200) for file in files] if seed % 8 == 6 else files


def some_bed(path, lengths, chance):
    rows = []
    for contig in chance.choices([*lengths, *["c"] * 6 * ("c" in lengths)], k=14):
        start = (chance.choice([0, 100, 16_300, 32_700, 50_000]) + chance.randrange(90)) % lengths[contig]
        rows.append(f"{contig}\t{start}\t{start + chance.choice([1, 9, 30, 200])}\t{chance.choice(['x', 'y'])}\n")
    path.write_text("".join(rows))
    return path


def content_of(path):
    if path.suffix in (".parquet", ".orc"):
        return (pyarrow.parquet if path.suffix == ".parquet" else pyarrow.orc).read_table(path)
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.long_after(1)
def test_rows_and_plots_under_any_options(tmp_path, tasks, few_tasks, plots, seed):
    chance = random.Random(seed)
    lengths, files = some_inputs(tmp_path, seed, seed % 3 + 1)
    for _ in range(3):
        contig = chance.choice([*lengths, *["c"] * 4 * ("c" in lengths)])
        choices = [
            ["-a"], ["-aa"], ["-J"], ["-s"], ["-s"], ["-H"], ["-b", some_bed(tmp_path / "a.bed", lengths, chance)],
            ["-r", contig + chance.choice(["", ":20-60", ":30-32750"])], ["-q", 21], ["-Q", 60], ["-g", "DUP"],
            ["--require-flags", "DUP,READ1", "-g", "DUP"], *[["--plot", tmp_path / "a.svg"]] * 2,
        ]  # fmt: skip
        words = [word for choice in chance.sample(choices, chance.randint(0, 5)) for word in choice]
        words += chance.choice([[], ["--type", "blocks"], ["--type", "blocks"], ["--window", chance.choice([7, 50])]])
        name = chance.choice(["tsv", "csv", "bed.gz", "parquet", "orc", *["json"] * bool(seed % 2)])
        ours(*words, "--workers", 1, "-o", tmp_path / f"local.{name}", *files)
        ours(*words, *apart(chance.choice([2, 5]), chance.choice([300, 2000])), "-o", tmp_path / f"far.{name}", *files)
        is_same = content_of(tmp_path / f"far.{name}") == content_of(tmp_path / f"local.{name}")
        assert is_same, words
    assert plots[::2] == plots[1::2]
    assert len(set(tasks)) > 1


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.long_after(1)
def test_the_presets_files_under_any_options(tmp_path, monkeypatch, tasks, few_tasks, plots, seed):
    monkeypatch.setenv("MOSDEPTH_PRECISION", "20")  # shows the order in which a mean was summed
    chance = random.Random(seed)
    lengths, files = some_inputs(tmp_path, seed, 1)
    for number in range(3):
        choices = [
            [chance.choice(["--fast-mode", "--fragment-mode"])], ["--quantize", chance.choice(["1", "1:3:9", "2:"])],
            ["--no-per-base"], ["--chrom", chance.choice(list(lengths))], ["--mapq", 60], ["--flag", 4],
            ["--read-groups", "a"], ["--plot", tmp_path / "a.svg"],
        ]  # fmt: skip
        words = [
            "--preset",
            "mosdepth",
            *(word for own in chance.sample(choices, chance.randint(0, 4)) for word in own),
        ]
        if by := chance.choice([None, 30, 100, *[some_bed(tmp_path / "a.bed", lengths, chance)] * 2]):
            words += ["--by", by, *chance.choice([[], ["--use-median"], ["--thresholds", "0,2"]])]
        local, far = tmp_path / f"local{number}", tmp_path / f"far{number}"
        ours(*words, "--workers", 1, "-o", local, *files)
        ours(*words, *apart(chance.choice([2, 5]), chance.choice([300, 2000])), "-o", far, *files)
        found, expected = files_of(far), files_of(local)
        assert found.keys() == expected.keys()
        assert all(same(found[name], expected[name]) for name in found), words
    assert plots[::2] == plots[1::2]
    assert len(set(tasks)) > 1


@pytest.mark.long
def test_tabix_finds_rows_through_the_index_of_joined_parts(tmp_path):
    ours("--preset", "mosdepth", *apart(5), "-o", tmp_path / "a", simulated_bam(tmp_path / "in.bam", 1))
    rows = [line.split("\t") for line in files_of(tmp_path / "a")[".per-base.bed.gz"].splitlines()]
    for contig, start, stop in [("c", 0, 70_000), ("c", 16_380, 16_390), ("c", 32_760, 50_020), ("last", 0, 5)]:
        command = [program("tabix"), tmp_path / "a.per-base.bed.gz", f"{contig}:{start + 1}-{stop}"]
        found = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
        assert found == [row for row in rows if row[0] == contig and int(row[1]) < stop and int(row[2]) > start] != []


def even_bam(path, *others):
    reads = [Read(position, "10M", "A" * 10) for position in range(5, 3000, 5)]
    return reblocked(write_bam(path, {"c": 4000}, [*others, *reads]), 300)


def test_a_task_whose_lead_in_misses_a_long_read_is_run_again(tmp_path, tasks):
    ours(*apart(), even_bam(tmp_path / "plain.bam"))
    assert {stretch.retries for stretch in tasks} == {0}
    bam = even_bam(tmp_path / "spliced.bam", Read(1, "5M2800N50M", "A" * 55))
    assert same(ours(*apart(), bam), samtools_depth(bam))
    assert max(stretch.retries for stretch in tasks) > 0


@pytest.mark.long
def test_a_seam_that_is_no_record_changes_nothing(tmp_path, monkeypatch, tasks):
    mark = cluster.SeekableBam.mark
    bam = even_bam(tmp_path / "a.bam")
    for shift in ({"address": 3}, {"place": -500}):

        def false_mark(reads, at, shift=shift):
            found = mark(reads, at)
            return found._replace(
                **{key: getattr(found, key) + by * (at > reads.size / 2) for key, by in shift.items()}
            )

        monkeypatch.setattr(cluster.SeekableBam, "mark", false_mark)
        assert same(ours(*apart(), bam), samtools_depth(bam))
    assert any(stretch.retries and stretch.stop == 1 << 32 for stretch in tasks)


def test_unsorted_and_damaged_files_are_refused(tmp_path):
    (folder := tmp_path / "out").mkdir()
    reads = [Read(position, "10M", "A" * 10) for position in range(5, 1500, 5)]
    for moved, to in [(0, 298), (298, 0), (150, 152), (200, 40)]:
        shuffled = reads.copy()
        shuffled.insert(to, shuffled.pop(moved))
        bam = reblocked(write_bam(tmp_path / "a.bam", {"c": 4000}, shuffled, sort=False), 300)
        assert ours(*apart(), "-o", folder / "a.tsv", bam, status=1) == ours(bam, status=1)
    content = even_bam(tmp_path / "b.bam").read_bytes()
    for at in range(len(content) // 7, len(content) - 99, len(content) // 7):
        bam.write_bytes(content[:at] + b"\xaa" * 30 + content[at + 30 :])
        assert f"{bam}: the file is truncated or damaged" in ours(*apart(), "-o", folder / "a.tsv", bam, status=1)
    assert list(folder.iterdir()) == []


def test_files_with_no_reads_or_no_contigs(tmp_path):
    for lengths in ({}, {"c": 9}):
        for reads in ([], [Read(0, "*", "ACGT", flag=4, contig="*")] * 99):
            bam = write_bam(tmp_path / "a.bam", lengths, reads)
            assert ours(*apart(split_size=1), "-aa", bam) == ours("-aa", bam)


@pytest.mark.long
@pytest.mark.parametrize("packing", [0, 1])
def test_cram_beside_sam_and_bam(tmp_path, tasks, packing):
    bam = simulated_bam(tmp_path / "a.bam", 1, tidy=True)
    options = ["--output-fmt-option", "seqs_per_slice=9", "--output-fmt-option", f"multi_seq_per_slice={packing}"]
    cram = write_cram(tmp_path / "a.cram", bam, {name: random_bases(size) for name, size in LENGTHS.items()}, *options)
    (sam := tmp_path / "a.sam").write_text(pysam.view("-h", str(bam)))
    for words in (["-s", "-q", 9, cram], ["-r", "c:16330-32720", "-a", cram], ["--type", "blocks", sam, cram, bam]):
        words = [*words, "--reference", cram.with_suffix(".fa")]
        assert same(ours(*apart(2, 9000), *words), ours(*words))
    assert packing or len(set(tasks)) > 4
    status = 1 - packing  # containers of several contigs need no reference while no base is decoded
    assert same(ours(*apart(2, 9000), cram, status=status), ours(cram, status=status))


@pytest.mark.long
def test_marked_duplicates_and_chains_from_python(tmp_path, tasks):
    bam = simulated_bam(tmp_path / "a.bam", 2, 300, tidy=True)
    assert same(ours(*apart(), "--mark-duplicates", "-s", bam), ours("--mark-duplicates", "-s", bam))
    shuffled = [Read(1 + 37 * number % 900, "10M", "A" * 10) for number in range(300)]
    sam = write_sam(tmp_path / "b.sam", {"c": 999}, shuffled, sort=False)
    sam.write_text(sam.read_text().replace("SO:coordinate", "SO:unsorted"))
    for path in (bam, sam):
        reads = mutstore.open_reads(path).filter(lambda read: not read.name.endswith("3"))
        far = mutstore.coverage(reads, type="blocks", engine="distant", split_size=500)
        assert far.to_arrow() == mutstore.coverage(reads, type="blocks").to_arrow()
        assert len(far.to_arrow()) > 100


def test_the_driver_compresses_what_is_not_bgzf(tmp_path):
    ours(*apart(), "-o", tmp_path / "a.tsv.bz2", bam := even_bam(tmp_path / "a.bam"))
    assert same(bz2.decompress((tmp_path / "a.tsv.bz2").read_bytes()).decode(), samtools_depth(bam))


def test_a_dataset_passes_its_engine_on(tmp_path, tasks):
    bam = even_bam(tmp_path / "a.bam")
    assert mutstore.open_reads(bam, engine="distant").coverage().to_arrow() == mutstore.coverage(bam).to_arrow()
    assert tasks


@pytest.mark.long
def test_the_driver_keeps_nothing_of_finished_tasks(tmp_path, monkeypatch):
    reads = [Read(1 + 50 * number, "100M", "*") for number in range(8000)]
    bam = reblocked(write_bam(tmp_path / "a.bam", {"c": 500_000}, reads), 4000)
    run, held = cluster.DepthJob.__call__, []

    def watched(job, stretch):
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
        return run(job, stretch)

    monkeypatch.setattr(cluster.DepthJob, "__call__", watched)
    monkeypatch.setattr(cluster, "_task_count", lambda job, workers: 10)
    tracemalloc.start()
    try:
        ours(*apart(1, 10_000), "-o", tmp_path / "a.tsv", bam)
    finally:
        tracemalloc.stop()
    text = (tmp_path / "a.tsv").read_text()
    assert same(text, samtools_depth(bam))
    assert len(held) >= 16
    assert held[-1] - held[4] < len(text) / 50


def test_tasks_read_little_twice_and_return_little(tmp_path, monkeypatch, distant):  # noqa: F811
    chance = random.Random(1)
    reads = [Read(1 + 5 * n, "100M", "".join(chance.choices("ACGT", k=100))) for n in range(12_000)]
    reads = [read._replace(qualities="".join(chance.choices("#+5?EI", k=100))) for read in reads]
    bam = reblocked(write_bam(tmp_path / "a.bam", {"c": 70_000}, reads), 4000)
    count, seen = cluster.batch_depth, []
    monkeypatch.setattr(cluster, "batch_depth", lambda rules, own: seen.append(len(own.records)) or count(rules, own))
    monkeypatch.setattr(output, "_PART_SIZE", 1 << 20)
    monkeypatch.setattr(cluster, "_SEAM_PRECISION", 1000)
    assert same(ours(*apart(2, 50_000), bam), samtools_depth(bam))
    assert distant[0].bytes_exchanged < bam.stat().st_size / 100
    assert 1 < sum(seen) / 2 / len(reads) < 1.1  # each task runs twice
