"""Which reads are mates, for `prq` and for alignment."""

import gzip
import pickle
from random import Random

import pytest

from mutstore.errors import InputError
from mutstore.reads.fastq.files import RawFile
from mutstore.reads.fastq.pairing import PairingCounts, PairingRules, pair_reads
from mutstore.reads.tools.stage import new_run
from tests.needs import real_data
from tests.reads.fastq.naive_prq import Prq, fastq, for_alignment, written

CASAVA = "M:1:F:1:1:1:1"


@pytest.mark.parametrize(
    ("headers", "words", "message"),
    [
        (["a/1", "b/1", "a/2"], [], "line 5: the read b has no mate"),
        ([f"{CASAVA} 1:N:0:AC", f"{CASAVA} 2:N:0:AG"], [], "#AC has no mate"),
        (["a/1", "a/1"], ["--warn-if-unpaired"], "line 5, also as read 1"),
        (["a/1", "a/2", "a/3"], ["--warn-if-unpaired"], "the read a is one of more than two"),
    ],
)
@pytest.mark.parametrize("split_size", [1, "1M"])
def test_reads_that_are_not_a_pair(tmp_path, headers, words, message, split_size):
    paths = written(tmp_path, fastq(*headers))
    done = Prq(tmp_path, "--input-format", "fastq", "--split-size", split_size, *words, *paths)
    assert done.status == 1 and message in done.said


def test_only_the_first_orphans_are_named(tmp_path):
    paths = written(tmp_path, fastq(*(f"r{number:02}/1" for number in range(25))))
    said = Prq(tmp_path, "--input-format", "fastq", "--warn-if-unpaired", *paths).said
    assert "r09 has no mate" in said and "r10" not in said and "15 more reads" in said


@pytest.mark.parametrize("order", ["sorted", "shuffled", "one id"])
def test_no_range_grows_with_the_input(tmp_path, order):
    headers = [f"r{number // 2 * (order != 'one id'):05}/{number % 2 + 1}" for number in range(10_000)]
    if order == "shuffled":
        Random(1).shuffle(headers)
    files = [RawFile(*written(tmp_path, fastq(*headers)), "fastq")]
    with new_run(1, 10_000) as run:
        reads = pair_reads(run, files, PairingRules(0, num_reads=1 if order == "one id" else 2))
        lines, items = pickle.loads(pickle.dumps((reads.lines, list(reads.items()))))
        counts = [lines(item)[1].reads for item in items]
        assert sum(counts) == 10_000 and max(counts) < 1000
        if order == "one id":
            with pytest.raises(InputError, match="more than two"):
                pair_reads(run, files, PairingRules())


@pytest.mark.parametrize(
    ("one", "two", "roles", "name"),
    [
        (f"{CASAVA} 1:N:0:AC+GT", f"{CASAVA} 2:N:0:AC+GN", None, CASAVA),
        (f"{CASAVA}:ACGT 1:N:0:1", f"{CASAVA}:ACGT 3:N:0:1", None, f"{CASAVA}:ACGT"),
        ("a/1 comment", "a/2\tBC:Z:A", None, "a"),
        ("SRR12.7 7 length=4", "SRR12.7 7 length=4", [2, 1], "SRR12.7"),
        ("SRR12.7.1 7 length=4", "SRR12.7.2 7 length=4", None, "SRR12.7"),
        (f"ERR12.1 {CASAVA}/1", f"ERR12.1 {CASAVA}/2", None, "ERR12.1"),
        (f"SRR12.2 {CASAVA} 1:N:0:A", f"SRR12.2 {CASAVA} 2:N:0:A", None, "SRR12.2"),
        ("a/1", "a/2", [1, 2], "a"),
        ("a/1", "a/1", [2, 1], "a"),
        ("a", "a/2", [None, None], "a"),
        ("a/1", "a", [None, None], "a"),
    ],
)
def test_mates_for_alignment(tmp_path, one, two, roles, name):
    paths = written(tmp_path, fastq(two, bases="CC"), fastq(one, bases="AA"))
    if roles == [None, None]:
        with pytest.raises(InputError, match="nothing shows it is a mate"):
            for_alignment(paths, roles)
    else:
        assert for_alignment(paths, roles)[:2] == ([[name, "AA", "II", "CC", "II"]], PairingCounts(reads=2))


@pytest.mark.parametrize("split_size", [1, 1000])
def test_interleaved_mates_and_single_reads(tmp_path, split_size):
    text = fastq("b", bases="TT") + "\n" + fastq("b", "a", bases="GG") + fastq("c", bases="NN") + fastq("d 1:Y:0:A")
    rows, counters, _ = for_alignment(written(tmp_path, text), split_size=split_size, min_bases=1)
    assert rows == [["a", "GG", "II", "", ""], ["b", "TT", "II", "GG", "II"]]
    assert counters == PairingCounts(failed_filter=1, not_enough_bases=1, unpaired=3, dropped=2, reads=5)


@pytest.mark.parametrize(
    ("texts", "roles"),
    [([fastq("a"), fastq("a")], None), ([fastq("a", "b", "a")], None), ([fastq("a", "a")], [1])],
)
def test_a_copy_of_a_read_is_not_its_mate(tmp_path, texts, roles):
    with pytest.raises(InputError, match="the read a comes again"):
        for_alignment(written(tmp_path, *texts), roles)


def test_the_same_read_in_the_files_of_both_mates_is_refused(tmp_path):
    with pytest.raises(InputError, match="also as read 1"):
        for_alignment(written(tmp_path, fastq("a/1"), fastq("a/1")), [1, 2])


def test_prq_reads_back_as_it_was_written(tmp_path):
    done = Prq(tmp_path, "--input-format", "fastq", "-r", 2, real_data("fastq-formats/slash-names"))
    rows, counters, _ = for_alignment(sorted(done.output.iterdir()), encoding="illumina")
    assert (["\t".join(row) for row in rows], counters) == (sorted(done.lines), PairingCounts(reads=976))


def test_nanopore_reads_stand_alone():
    [path] = real_data("fastq-sars2").glob("FAK*")
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    expected = zip(lines[::4], lines[1::4], lines[3::4], strict=True)
    rows, counters, notes = for_alignment([path])
    assert rows == sorted([header[1:].split()[0], bases, scores, "", ""] for header, bases, scores in expected)
    assert (counters, notes) == (PairingCounts(unpaired=1720, reads=1720), [])
