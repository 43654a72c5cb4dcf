"""The command: Seal's cases, a brute-force twin, properties and files."""

import bz2
import gzip
from random import Random

import pytest
from click.testing import CliRunner
from xopen import xopen

from mutstore.cli.commands import mutstore
from mutstore.engine import shuffle
from tests.needs import real_data
from tests.reads.fastq.naive_prq import NAMES, Prq, fastq, naive_prq, simulated_records, written

FASTQ = ("--input-format", "fastq")
ANY_LENGTH = ("--min-bases-per-read", 0)
SANGER = "-D hbam.qseq-input.base-quality-encoding=sanger"
KEEP = "-D seal.prq.drop-failed-filter=false"
MIN = "seal.prq.min-bases-per-read"


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("test_pairing_new_ids", f"{SANGER} {KEEP} -D {MIN}=0"),
        ("test_filter_N", f"-t {SANGER} {KEEP} -D bl.prq.min-bases-per-read=15"),
        ("test_filter_N", "-t --quality-encoding sanger --keep-failed-filter --min-bases-per-read 15"),
        ("test_drop_failed_filter", f"-t {SANGER} -D {MIN}=0"),
        ("simple_prq_fastq_input", f"-t --input-format fastq {KEEP} -D {MIN}=0"),
    ],
)
def test_seals_cases(tmp_path, case, words):
    folder = real_data("qseq-prq") / case
    assert Prq(tmp_path, *words.split(), folder / "input").lines == sorted(
        (folder / "expected").read_text().splitlines()
    )


def test_reads_one_and_three_pair_once_the_index_read_is_left_out(tmp_path):
    folder = real_data("qseq-prq/demux_with_barcode_errors/input")
    assert "more than two" in Prq(tmp_path, "--warn-if-unpaired", folder).said
    done = Prq(tmp_path, "--keep-failed-filter", folder / "s_2_[13]_qseq.txt")
    texts = [path.read_text() for path in folder.glob("s_2_[13]_qseq.txt")]
    assert (done.lines, done.counters) == naive_prq(texts, "qseq", drop_failed=False)
    as_fastq = real_data("qseq-prq/simple_prq_fastq_input/expected").read_text().split()
    assert done.lines[0].split("\t")[1:] == as_fastq[1:]


def test_real_fastq(tmp_path):
    folder = real_data("fastq-formats/slash-names")
    texts = [gzip.decompress(path.read_bytes()).decode() for path in folder.iterdir()]
    done = Prq(tmp_path, *FASTQ, folder)
    assert (done.lines, done.counters) == naive_prq(texts, "fastq")
    assert (len(done.lines), done.said.count("Warning")) == (488, 0)


def test_phred_64_is_converted_only_when_asked(tmp_path):
    folder = real_data("fastq-formats/phred64")
    unchanged = Prq(tmp_path, *FASTQ, *ANY_LENGTH, folder)
    converted = Prq(tmp_path, *FASTQ, *ANY_LENGTH, "--quality-encoding", "illumina", folder)
    assert "--quality-encoding illumina" in unchanged.said and "Warning" not in converted.said
    assert len(converted.lines) == 10
    for before, after in zip(unchanged.lines, converted.lines, strict=True):
        assert [ord(score) - 31 for score in before.split("\t")[4]] == list(after.split("\t")[4].encode())


def test_the_example_of_the_manual(tmp_path):
    text = "M7 42 3 11 250 -8 0 2 T..G hBBh 1\nM7 42 3 11 250 -8 0 1 AC.T h^B@ 1\n".replace(" ", "\t")
    done = Prq(tmp_path, "-D", f"{MIN}=3", *written(tmp_path, text))
    assert (done.output / "part-r-00000").read_text() == "M7:42::3:11:250:-8#0\tACNT\tI?#!\tTNNG\tI##I\n"
    assert done.said == "FailedFilter=0\nNotEnoughBases=1\nUnpaired=0\nDropped=0\n"


@pytest.mark.parametrize(
    ("reads", "words", "lines", "counters"),
    [
        (["good", "good"], [], 1, [0, 0, 0, 0]),
        (["failed", "good"], [], 1, [1, 0, 0, 0]),
        (["short", "good"], [], 1, [0, 1, 0, 0]),
        (["failed", "short"], [], 0, [1, 1, 0, 2]),
        (["failed short", "failed"], [], 0, [2, 0, 0, 2]),
        (["short", "short"], [], 0, [0, 2, 0, 2]),
        (["failed", "failed"], KEEP.split(), 1, [0, 0, 0, 0]),
        (["good"], ["--warn-if-unpaired"], 0, [0, 0, 1, 1]),
        (["short"], ["-D", "seal.prq.warning-only-if-unpaired=true"], 0, [0, 1, 1, 1]),
        (["short", "good", "good"], ["-D", "seal.prq.num-reads=1"], 2, [0, 1, 0, 1]),
        ([], [], 0, [0, 0, 0, 0]),
    ],
)
def test_counters(tmp_path, reads, words, lines, counters):
    text = "".join(
        fastq(f"M:1:F:1:1:1:1 {number}:{'NY'['failed' in read]}:0:", bases="A" * (29 if "short" in read else 30) + "N")
        for number, read in enumerate(reads, 1)
    )
    done = Prq(tmp_path, *FASTQ, *words, *written(tmp_path, text))
    assert (len(done.lines), done.counters) == (lines, dict(zip(NAMES, counters, strict=True)))


@pytest.mark.parametrize("seed", [0, 3, 7, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(8, 60))])
def test_any_splits_workers_and_parts_give_the_twins_answer(tmp_path, monkeypatch, seed):
    random, form = Random(seed), ["qseq", "fastq"][seed % 2]
    monkeypatch.setattr(shuffle, "HELD_IN_MEMORY", random.choice([3000, 1 << 20]))
    records = simulated_records(random, form, 60)
    texts = ["".join(records[start::3]) for start in range(3)]
    least, drop, traditional = random.randrange(25), random.random() < 0.7, random.random() < 0.5
    num_reads, parts = 1 if seed % 8 > 5 else 2, random.choice([1, 3])
    words = ["--input-format", form, "--min-bases-per-read", least, "--num-reads", num_reads, "--warn-if-unpaired"]
    words += ["-r", parts, *["-t"] * traditional, *["--keep-failed-filter"] * (not drop), *written(tmp_path, *texts)]
    whole = Prq(tmp_path, *words, "--workers", 1)
    cut = Prq(tmp_path, *words, "--workers", 1 + seed // 2 % 2, "--split-size", random.choice([1, 300, 2000]))
    lines, counters = naive_prq(texts, form, least, drop, traditional, num_reads)
    assert (sorted(whole.lines), whole.counters) == (sorted(lines), counters)
    assert [[line for line in lines if line in part] for part in whole.parts] == whole.parts
    assert len(whole.parts) == parts and all(whole.parts)
    assert (cut.parts, cut.said) == (whole.parts, whole.said)
    assert len(records) == num_reads * len(lines) + counters["Dropped"]


@pytest.mark.parametrize(
    ("config", "words", "least"),
    [
        ("", "", 30),
        (f"# note\n; note\n\n{MIN}: 31\n", "", 31),
        (f"[Prq]\r\n  {MIN} = 32 \r\n[DEFAULT]\r\n{MIN}=31\r\n[Other]\r\n{MIN}=x\r\n[prq]\r\n{MIN}=1", "", 32),
        (f"[Prq]\n{MIN}=32", f"-D {MIN}=1 -D{MIN}=33", 33),
        (f"[Prq]\n{MIN}=32", "-D bl.prq.min-bases-per-read=33", 33),
        ("", f"-D {MIN}=30 -D bl.prq.min-bases-per-read=33", 30),
        ("", f"--min-bases-per-read 0 -D {MIN}=33", 0),
    ],
)
def test_precedence(tmp_path, config, words, least):
    (tmp_path / ".sealrc").write_text(f"seal.prq.input-format = fastq\nseal.prq.num-reads = 1\n{config}")
    inputs = written(tmp_path, "".join(fastq(f"r{length}/1", bases="A" * length) for length in range(40)))
    assert Prq(tmp_path, *words.split(), *inputs).counters["NotEnoughBases"] == least


def test_a_named_config_replaces_the_usual_and_a_flag_turns_a_property_off(tmp_path):
    (tmp_path / ".sealrc").write_text("broken")
    config, reads = written(tmp_path, "seal.prq.traditional_id_style=TRUE", fastq("M:1:F:2:3:4:5 1:N:0:"))
    words = [*FASTQ, *ANY_LENGTH, "--num-reads", 1, "--seal-config", config, reads]
    assert Prq(tmp_path, *words).lines == ["M_1:2:3:4:5#\tACGT\tIIII\t\t"]
    assert Prq(tmp_path, *words, "--no-traditional-ids").lines == ["M:1:F:2:3:4:5#\tACGT\tIIII\t\t"]


def test_old_and_unknown_names_warn(tmp_path):
    names = ["bl.prq.min-bases-per-read=0", "seal.prq.colour=1", "mapred.reduce.tasks=9"]
    names += ["hbam.fastq-input.base-quality-encoding=illumina", "hbam.qseq-input.base-quality-encoding=sanger"]
    done = Prq(tmp_path, *FASTQ, *(f"-D{name}" for name in names), *written(tmp_path, fastq("a/1", "a/2")))
    assert f"bl.prq.min-bases-per-read is deprecated. Use {MIN}" in done.said
    assert "seal.prq.colour is not a known" in done.said and "mapred" not in done.said
    assert done.lines == ["a\tACGT\t****\tACGT\t****"]


@pytest.mark.parametrize(
    ("config", "words", "message"),
    [
        ("a=1\n\nnonsense\n", "", ".sealrc, line 3: expected"),
        ("[Prq]\nseal.prq.num-reads=3", "", "[Prq]: seal.prq.num-reads must be 1 or 2"),
        ("", f"-D {MIN}=-1", "must be a whole number"),
        ("", "-D seal.prq.drop-failed-filter=maybe", "must be true or false"),
        ("", "-D seal.input.base-quality-encoding=solexa", "must be illumina or sanger"),
        ("", "-D nothing", "NAME=VALUE"),
        ("", "-r 0", "not in the range"),
        ("", "--seal-config no-such-config", "no-such-config: no such file"),
        ("", "no-such-*.txt", "no file matches"),
    ],
)
def test_bad_settings(tmp_path, config, words, message):
    (tmp_path / ".sealrc").write_text(config)
    done = Prq(tmp_path, *words.split(), *written(tmp_path, ""))
    assert done.status and message in done.said


def test_folders_patterns_and_compression(tmp_path):
    folder = tmp_path / "run[1]"
    folder.mkdir()
    assert "holds no file" in Prq(tmp_path, folder).said
    (folder / "a.gz").write_bytes(gzip.compress(fastq("a/1").encode()) + gzip.compress(fastq("b/1").encode()))
    (folder / "b.bz2").write_bytes(bz2.compress(fastq("b/2", "a/2").encode()))
    for name in ("_SUCCESS", ".a.gz.crc"):
        (folder / name).write_text("not reads")
    for given in (folder, tmp_path / "run*", tmp_path / "run*" / "*"):
        assert [line[0] for line in Prq(tmp_path, *FASTQ, *ANY_LENGTH, given).lines] == ["a", "b"]
    assert "given twice" in Prq(tmp_path, *FASTQ, "--num-reads", 1, folder, folder / "a.gz").said
    (folder / "inner").mkdir()
    assert "inner: a folder inside" in Prq(tmp_path, *FASTQ, folder).said


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_a_truncated_archive_is_refused(tmp_path, ending):
    path = tmp_path / f"reads.{ending}"
    with xopen(path, "wt", threads=0) as file:
        file.write(fastq(*(f"r{number}/1" for number in range(200))))
    path.write_bytes(path.read_bytes()[:-9])
    assert "truncated or damaged" in Prq(tmp_path, *FASTQ, "--num-reads", 1, path).said


def test_a_forgotten_output_does_not_destroy_the_last_input(tmp_path):
    paths = written(tmp_path, fastq("a/1"), fastq("a/2"))
    result = CliRunner().invoke(mutstore, ["prq", *FASTQ, *map(str, paths)], env={"HOME": str(tmp_path)})
    assert result.exit_code == 2 and "exists already" in result.stderr
    assert paths[1].read_text() == fastq("a/2")
