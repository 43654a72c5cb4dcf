import gzip
import random

import pysam
import pytest

from mutstore.errors import InputError
from mutstore.formats import fasta
from mutstore.formats.fasta import FastaRecord, read_fasta

CLEAN = b">hCoV-19/Hong Kong/1 A>G\nACGTac\ngtNN\n>two\nTT-A\n"
RECORDS = [FastaRecord("hCoV-19/Hong Kong/1 A>G", b"ACGTacgtNN", 6), FastaRecord("two", b"TT-A", 4)]
BOM = b"\xef\xbb\xbf"


def records_of(tmp_path, content):
    (tmp_path / "in.fasta").write_bytes(content)
    return list(read_fasta(tmp_path / "in.fasta"))


@pytest.mark.parametrize("block", [1, 2, 7, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b" \n\n"),
        CLEAN.replace(b"ACGTac", b"\tACG Tac"),
        CLEAN.replace(b"ACGTac", "ACG\N{NO-BREAK SPACE}Tac".encode()),
        CLEAN.replace(b"\n>two", b">two"),
        BOM + CLEAN.replace(b">two", BOM + b">two"),
        b"Run 12, exported sequences\n; a comment\n\n" + CLEAN,
        gzip.compress(CLEAN, mtime=0),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, monkeypatch, content, block):
    monkeypatch.setattr(fasta, "BLOCK_BYTES", block)
    assert records_of(tmp_path, content) == RECORDS


def test_empty_files_headers_and_records(tmp_path):
    assert records_of(tmp_path, b"") == records_of(tmp_path, BOM + b"\r\n") == []
    assert records_of(tmp_path, b">\nAC\n>a\n>b") == [("", b"AC", 2), ("a", b"", 0), ("b", b"", 0)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"ACGTACGTACGT\n>a\nACGT\n", "bases before the first"),
        (b"@read\nACGTACGTACGT\n+\n>>>>IIIIIIII\n", "bases before the first"),
        (b'">a, b"\nACGT\n', "in quotes"),
        (b"name,date\n", "no line starts with '>'"),
        (CLEAN.decode().encode("utf-16"), "not UTF-8"),
        (">a\nAC\n>Côte\nAC\n".encode("latin-1"), "record 2 is not UTF-8"),
        (gzip.compress(CLEAN, mtime=0)[:-12], "truncated"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"in\.fasta: .*{cause}"):
        records_of(tmp_path, content)


def test_agrees_with_htslib_and_reports_progress(tmp_path):
    rng = random.Random(1)
    with open(tmp_path / "in.fasta", "w") as file:
        for number, length in enumerate([5, 2_500_000, 70, 300_000]):
            letters = "".join(rng.choices("ACGTNacgt", k=length))
            print(f">r{number}", *(letters[at : at + 70] for at in range(0, length, 70)), sep="\n", file=file)
    shares = []
    records = [(header, letters.decode()) for header, letters, _ in read_fasta(tmp_path / "in.fasta", shares.append)]
    with pysam.FastxFile(str(tmp_path / "in.fasta")) as judge:
        assert records == [(entry.name, entry.sequence) for entry in judge]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1
