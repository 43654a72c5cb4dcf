import gzip

import openpyxl
import pytest

from mutstore.errors import InputError
from mutstore.formats.bed import read_bed

CLEAN = "chr1\t0\t100\tamp 1\nchr2\t1500\t2000\tamp 2\n"
ROWS = [("chr1", 0, 100, ["amp 1"]), ("chr2", 1500, 2000, ["amp 2"])]


@pytest.fixture
def rows(tmp_path):
    def rows(content):
        (tmp_path / "a.bed").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [row[:4] for row in read_bed(tmp_path / "a.bed")]

    return rows


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf and bom": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "joined files": CLEAN.replace("chr", "\ufeffchr"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "commas": CLEAN.replace("\t", ","),
    "semicolons": CLEAN.replace("\t", ";"),
    "quoted": '"chr1","0","100","amp 1"\n"chr2","1500","2000","amp 2"\n',
    "thousands marks": CLEAN.replace("1500", "1,500").replace("2000", "2\xa0000"),
    "thousands marks in CSV": 'chr1,0,100,amp 1\nchr2,"1,500",2 000,amp 2\n',
    "code fence": f"```bed\n{CLEAN}```\n",
    "ctrl-z": CLEAN + "\x1a",
    "padded": CLEAN.replace("\t", " \t "),
    "directives": "browser position chr1:1-100\ntrack name=x\n# 1 2 3\n" + CLEAN,
    "title and names": "Amplicons of run 7\n\nchrom\tstart\tend\tname\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\t\t\t\n\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_another_way(rows, form):
    assert rows(SAVED[form]) == ROWS


def test_spaces(rows):
    assert rows("chr1  0 100 a +\n") == [("chr1", 0, 100, ["a", "+"])]


def test_numbers_as_pandas_and_r_write_them(rows):
    assert rows("chr1\t100.0\t1.1e+07\n") == [("chr1", 100, 11_000_000, [])]


def test_a_workbook(rows, tmp_path):
    book = openpyxl.Workbook()
    for row in [("chrom", "start", "end", "name"), ("chr1", 0, 100, "amp 1"), ("chr2", 1500, 2000, "amp 2")]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert rows((tmp_path / "a.xlsx").read_bytes()) == ROWS


def test_a_position_with_thousands_marks_is_not_taken_for_an_interval(tmp_path):
    (path := tmp_path / "sites").write_text("chr1\t23,403\n")
    assert [row[:3] for row in read_bed(path, positions=True)] == [("chr1", 23402, 23403)]
    path.write_text("chr1\t23 403\n")
    with pytest.raises(InputError, match="one position or an interval"):
        list(read_bed(path, positions=True))


def test_no_intervals(rows):
    assert rows("# none\n") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("chr1\t9\t5\n", "line 1: the interval ends at 5"),
        ("chr1\t-1\t5\n" + CLEAN, "line 1: expected"),
        ("chr1\t1.5\t5\n" + CLEAN, "line 1: expected"),
        ("chr1\tNA\t5\n" + CLEAN, "line 1: .* found 'chr1 NA 5'"),
        ("chr1\t\t5\t30\n", "line 1: expected"),
        ("chr1\t1,50\t20 000\n", "line 1: expected"),
        ("chr1\t1.000\t2.000\n", "line 1: '1.000' may be 1 with decimals or 1000"),
        ("chr1\t0\t1.23E+07\n", "line 1: expected"),
        (CLEAN + "chr3\t5\n", "line 3: expected"),
        (CLEAN + "\t5\t9\n", "line 3: the first column is empty"),
        ("\tchr1\t5\t9\n", "line 1: the first column is empty"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (">seq\nACGT\n", "Is this a BED file"),
    ],
)
def test_refused(rows, content, message):
    with pytest.raises(InputError, match=message):
        rows(content)
