"""Raw reads as they are really saved, and as they are really damaged."""

from random import Random

import pytest

from mutstore.errors import InputError
from mutstore.reads.fastq import files
from mutstore.reads.fastq.files import RawFile, raw_format
from mutstore.reads.fastq.pairing import PairingCounts, PairingRules, pair_reads
from mutstore.reads.tools.stage import new_run
from tests.needs import real_data
from tests.reads.fastq.naive_prq import Prq, fastq, for_alignment, simulated_records, written

QSEQ = "M\t1\t2\t3\t4\t5\t0\t1\tACGT\thhhh\t1\n"


@pytest.mark.parametrize("form", ["qseq", "fastq"])
def test_line_ends_empty_lines_and_a_byte_order_mark_change_nothing(tmp_path, form):
    records = [*simulated_records(Random(1), form, 12), QSEQ if form == "qseq" else fastq("last/1")]
    clean = "".join(records)
    texts = [clean, clean[:-1], "\ufeff" + clean.replace("\n", "\r\n"), "\n" + "\n".join(records) + "\r\n\n"]
    words = ["--input-format", form, "--num-reads", 1, "--min-bases-per-read", 0, "--split-size", 200]
    words.append("--keep-failed-filter")
    first, *others = (Prq(tmp_path, *words, path).lines for path in written(tmp_path, *texts))
    assert len(first) == len(records) and others == [first] * 3


@pytest.mark.parametrize(
    ("form", "record", "line", "cause"),
    [
        ("fastq", "@b/1\nACGT\n+\n", 3, "ends inside"),
        ("fastq", "@b/1", 1, "ends inside"),
        ("fastq", "@b/1\nACGT\n+\nIII", 4, "4 bases but 3 qualities"),
        ("fastq", "@b/1\nAC\nGT\n+\nII\nII\n", 3, "begins with +"),
        ("fastq", ">b/1\nACGT\n", 1, "begins with @"),
        ("fastq", "@b/1\nA\tGT\n+\nIIII\n", 2, "not a base"),
        ("fastq", "@b/1\nACGT\n+\nII I\n", 4, "score -1 is outside 0 to 93"),
        ("fastq", "@b/1\nACGT\n+\nII\x7fI\n", 4, "score 94"),
        ("fastq", fastq("b\tc/1"), 1, "no tab"),
        ("fastq", fastq("b" * 10_001 + "/1"), 1, "10,000 characters"),
        *(
            ("fastq", fastq(header), 1, "not of Casava")
            for header in [
                "b",
                "b/0",
                "b/12",
                "/1",
                "SRR1.1 1 length=4",
                "M:1:F:1:1:1:1 4:N:0:",
                "M:x:F:1:1:1:1 1:N:0:",
            ]
        ),
        ("qseq", QSEQ.replace("\t1\n", "\n"), 1, "this line has 10"),
        ("qseq", fastq("b/1"), 1, "--input-format fastq"),
        ("qseq", QSEQ.replace("\t3", "\t3.0"), 1, "must be integers"),
        ("qseq", QSEQ.replace("1\tACGT", "0\tACGT"), 1, "read number"),
        ("qseq", QSEQ.replace("hhhh\t1", "hh#h\t0"), 1, "score -29 is outside 0 to 62"),
        ("qseq", QSEQ.replace("hhhh", "hh?h"), 1, "--quality-encoding sanger"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_named_with_its_file_line_and_record(tmp_path, form, record, line, cause):
    good = QSEQ if form == "qseq" else fastq("a/1")
    paths = written(tmp_path, good, good * 5 + "\n" + record)
    said = Prq(tmp_path, "--input-format", form, "--num-reads", 1, "--split-size", 50, "--workers", 1, *paths).said
    assert f"in1, line {5 * len(good.splitlines()) + 1 + line}: record 6: " in said and cause in said


def test_a_record_has_a_largest_size(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_RECORD", 1000)
    assert "line 2: record 2 is longer" in Prq(tmp_path, *written(tmp_path, QSEQ + "A" * 2000)).said


@pytest.mark.parametrize("trials", [20, pytest.param(500, marks=pytest.mark.long)])
@pytest.mark.parametrize("form", ["qseq", "fastq", "prq"])
def test_damaged_text_is_refused_or_gives_sound_lines(tmp_path, form, trials):
    random, refused = Random(2), 0
    text = "a\tAC\tII\tG\tI\nb\tAC\tII\t\t\n" if form == "prq" else "".join(simulated_records(random, form, 2))
    with new_run(1) as run:
        for trial in range(trials):
            at = random.randrange(len(text))
            damaged = text[:at] + random.choice(["", *"\n\t\r:@/A1\0é"]) + text[at + random.choice([0, 1, 9, 999]) :]
            rules = PairingRules(0, warn_if_unpaired=True, for_alignment=trial % 2 == 1)
            try:
                reads = pair_reads(run, [RawFile(*written(tmp_path, damaged), form)], rules)
                texts, counters = zip(*map(reads.lines, reads.items()), strict=True)
            except InputError:
                refused += 1
                continue
            rows = [line.split(b"\t") for line in b"".join(texts).split(b"\n")[:-1]]
            assert all(len(row) == 5 and (len(row[1]), len(row[3])) == (len(row[2]), len(row[4])) for row in rows)
            assert (
                len(rows)
                <= PairingCounts.total(counters).reads - PairingCounts.total(counters).dropped
                <= 2 * len(rows)
            )
    assert 0 < refused < trials


def test_only_letters_are_aligned(tmp_path):
    with pytest.raises(InputError, match="line 6: record 2: the bases hold"):
        for_alignment(written(tmp_path, fastq("a") + fastq("b", bases="T0123")))


@pytest.mark.parametrize(
    ("name", "text", "form"),
    [
        ("a.txt", fastq("a"), "fastq"),
        ("a.txt", "\ufeff\n" + fastq("a b").replace("\n", "\r\n"), "fastq"),
        ("a.txt", fastq("long", bases="A" * 100_000), "fastq"),
        ("a.txt", QSEQ, "qseq"),
        ("part-r-00000", f"a\t{'A' * 30}\t{'I' * 30}\t\t\n", "prq"),
        ("part-r-00000", f"a\tAC\tII\t{'A' * 30}\t{'I' * 30}\n", "prq"),
        ("part-r-00001", "", "prq"),
        ("a.FQ", "", "fastq"),
        ("a.fastq", ">a\nACGT\n", None),
        ("a.sam", "@HD\tVN:1.6\n@SQ\tSN:a\tLN:9\n", None),
        ("a.sam", "r\t0\t1\t5\t60\t4M\t*\t0\t0\tACGT\tIIII\n", None),
        ("a.tsv", "sample\tref\talt\ts\tt\n", None),
        ("a.tsv", "s1\tA\tT\tG\tC\n", None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_formats_are_recognised(tmp_path, name, text, form):
    (tmp_path / name).write_text(text)
    assert raw_format(tmp_path / name) == form


def test_real_files_are_recognised():
    patterns = {"fastq-*/**/*q.gz": "fastq", "fastq-formats/phred64/*": "fastq", "qseq-prq/*/input/*qseq*": "qseq"}
    for pattern, form in (patterns | {"fastq-sars2/*.bed": None, "fastq-sars2/*.fasta": None}).items():
        assert {raw_format(path) for path in real_data().glob(pattern)} == {form}
