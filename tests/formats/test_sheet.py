import csv
import gzip
import io
import lzma
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from xopen import xopen

from mutstore.errors import InputError
from mutstore.formats import input_files
from mutstore.formats.sheets.sheet import Sheet, sheet_columns
from mutstore.formats.table import Table
from mutstore.formats.table_output import write_table
from tests.needs import real_data

COLUMNS = ["sample", "date", "country"]
ROWS = [["007", "2021-03-15", "NA"], ["S2", "", "Kenya"]]
CLEAN = "sample\tdate\tcountry\n007\t2021-03-15\tNA\nS2\t\tKenya\n"


@pytest.fixture
def sheet_of(tmp_path):
    def write(content):
        path = tmp_path / "sheet"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Sheet(path)

    return write


def cells(sheet):
    return [row.cells for row in sheet.rows()]


SAVED_AS = {
    "clean": lambda text, mark: text,
    "byte-order mark": lambda text, mark: "\ufeff" + text,
    "CRLF": lambda text, mark: text.replace("\n", "\r\n"),
    "CR": lambda text, mark: text.replace("\n", "\r"),
    "no last line end": lambda text, mark: text.rstrip("\n"),
    "empty rows": lambda text, mark: "\n" + text.replace("\n", f"\n \n{mark}{mark}\n"),
    "all quoted": lambda text, mark: '"' + text.replace(mark, f'"{mark}"').replace("\n", '"\n"')[:-1],
    "title": lambda text, mark: "Samples of March\n" + text,
    "title with a comma": lambda text, mark: "Samples, March\n\n" + text,
    "padded title": lambda text, mark: f"Samples{mark}{mark}\n{mark}{mark}\n" + text,
    "export details": lambda text, mark: f"Exported{mark}2024-01-31{mark}\nBy:{mark}lab{mark}\n" + text,
    "comments": lambda text, mark: "# made by a script, with care, in the lab, today\n#version 2\n" + text,
    "separator hint": lambda text, mark: f"sep={mark}\n" + text,
    "hash before the header": lambda text, mark: "#" + text,
    "trailing empty columns": lambda text, mark: text.replace("\n", f"{mark}{mark}\n"),
    "trailing separator on rows only": lambda text, mark: text.replace("NA\n", f"NA{mark}\n"),
    "repeated header": lambda text, mark: text.replace("S2", mark.join(COLUMNS) + "\nS2"),
    "joined files": lambda text, mark: "\ufeff" + text.replace("S2", "\ufeff" + mark.join(COLUMNS) + "\nS2"),
    "code fence": lambda text, mark: f"```csv\n{text}```\n",
    "Ctrl-Z": lambda text, mark: text + "\x1a",
    "Ctrl-Z on the last row": lambda text, mark: text.rstrip("\n") + "\x1a",
    "gzip": lambda text, mark: gzip.compress(text.encode()),
    "xz": lambda text, mark: lzma.compress(text.encode()),
}


@pytest.mark.parametrize("separator", ["\t", ",", ";", ", ", "|"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(sheet_of, separator, way):
    sheet = sheet_of(SAVED_AS[way](CLEAN.replace("\t", separator), separator))
    assert (sheet.columns, cells(sheet)) == (COLUMNS, ROWS)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("\ufeffid\tplace, town\na\tKorea, South, Seoul\n", ["id", "place, town"], [["a", "Korea, South, Seoul"]]),
        ('id\tx\na\t"open\nb\tplain\nc\t5"\n', ["id", "x"], [["a", '"open'], ["b", "plain"], ["c", '5"']]),
        ('id,x\na,"open\nb,plain\nc,"shut"\n', ["id", "x"], [["a", '"open'], ["b", "plain"], ["c", "shut"]]),
        ('id\tx\na\t"Big" lab\n', ["id", "x"], [["a", '"Big" lab']]),
        ('id\tx\ty\na\t"\t"\n', ["id", "x", "y"], [["a", '"', '"']]),
        ('id\tx\ty\na\t"one\ttwo\r\n""3"""\tz\n', ["id", "x", "y"], [["a", 'one\ttwo\n"3"', "z"]]),
        (
            "name, date\nA|1B|T, 2021.3\nB|1A|P, 2021.4\n",
            ["name", "date"],
            [["A|1B|T", "2021.3"], ["B|1A|P", "2021.4"]],
        ),
        ("id;ct\na;21,5\nb;30,1\n", ["id", "ct"], [["a", "21,5"], ["b", "30,1"]]),
        ("id\na\nb,c\nd\n", ["id"], [["a"], ["b,c"], ["d"]]),
        (",id,host\nx,a,pig\n", ["column 1", "id", "host"], [["x", "a", "pig"]]),
        ("id,2020,2021\na,1,2\nb,NA,NA\n", ["id", "2020", "2021"], [["a", "1", "2"], ["b", "NA", "NA"]]),
        ("Who,,Where,\nid,age,town,land\na,4,b,c\n", ["id", "age", "town", "land"], [["a", "4", "b", "c"]]),
        ("#Sample_ID\tArea\na\tNorth\n", ["Sample_ID", "Area"], [["a", "North"]]),
        ("id,x,y\n", ["id", "x", "y"], []),
        ("Title\nid,x,y\n", ["id", "x", "y"], []),
        ("id,x,y\na\nb\nc,1,2\n", ["id", "x", "y"], [["a", "", ""], ["b", "", ""], ["c", "1", "2"]]),
    ],
)
def test_awkward_tables(sheet_of, text, columns, rows):
    sheet = sheet_of(text)
    assert (sheet.columns, cells(sheet)) == (columns, rows)


@given(
    st.lists(st.tuples(*[st.text('ab1 ,;|"\t\né', max_size=6).map(str.strip)] * 2), min_size=1, max_size=6),
    st.sampled_from("\t,;|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_back_what_the_csv_module_writes(tmp_path_factory, values, separator, quoting):
    rows = [[f"S{number}", *pair, "1"] for number, pair in enumerate(values)]
    # In a TSV, a row with both tabs and line breaks in its cells can look like two rows with stray quotes.
    assume(separator != "\t" or not any({"\t", "\n"} <= set(x + y) for x, y in values))
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["id", "x", "y", "n"], *rows])
    path = tmp_path_factory.mktemp("sheet") / "sheet"
    path.write_bytes(text.getvalue().encode())
    assert cells(Sheet(path)) == rows


@pytest.mark.parametrize("form", ["csv", "tsv"])
def test_reads_back_what_mutstore_writes(tmp_path, form):
    values = ["+ve", "-80 C", "=1+1", "@lab", "-5", "'tis", "one\rtwo"]
    write_table(Table({"id": str, "note": str}, [("a", value) for value in values]), form, tmp_path / "out")
    assert cells(Sheet(tmp_path / "out")) == [["a", value.replace("\r", "\n")] for value in values]


@pytest.mark.parametrize("separator", " \t,;")
def test_row_names_as_r_writes_them(sheet_of, separator):
    text = '"id"_"n"\n"1"_"a|b|c, d"_5\n"2"_"e|f|g, h"_NA\n'.replace("_", separator)
    sheet = sheet_of(text)
    assert (sheet.columns, cells(sheet)) == (["id", "n"], [["a|b|c, d", "5"], ["e|f|g, h", "NA"]])
    sheet = sheet_of(text.replace('"1"', '"S1"'))
    assert (sheet.columns, cells(sheet)[0]) == (["row name", "id", "n"], ["S1", "a|b|c, d", "5"])


@pytest.mark.parametrize("rows", ["1,Korea, South\n2,Korea, North\n", "1,a,\n2,b,\n", "S1,a,\nS2,b,Peru\n"])
def test_row_names_without_quotes_may_be_stray_separators(sheet_of, rows):
    with pytest.raises(InputError, match=r"line 1: .*write\.table.*row\.names=FALSE"):
        list(sheet_of("id,country\n" + rows).rows(keep_overlong=True))


def test_a_row_without_its_row_name_is_refused(sheet_of):
    text = '"id","n"\n' + "".join(f'"{number}","a",1\n' for number in range(1, 300)) + '"b",2\n'
    with pytest.raises(InputError, match="line 301: the row has another number of cells"):
        cells(sheet_of(text))


def test_a_separator_at_the_end_of_every_row_is_no_sign_of_row_names(sheet_of):
    assert cells(sheet_of("id,n\na,1,\nb,2,\n")) == [["a", "1"], ["b", "2"]]


def test_a_code_fence_inside_a_cell_stays(sheet_of):
    assert cells(sheet_of('id,note\na,"x\n```\ny"\n')) == [["a", "x\n```\ny"]]


def test_rows_know_their_lines(sheet_of):
    sheet = sheet_of('Title\n\nid,note,n\na,"two\nlines",1\n\nb,,2\n')
    assert (sheet.header_line, [row.line for row in sheet.rows()]) == (3, [4, 7])


def test_a_long_row_is_an_error_and_a_short_one_is_padded(sheet_of):
    sheet = sheet_of("id,country,n\na,Kenya\nb,Korea, South,2\nc,Peru,3\n")
    with pytest.raises(InputError, match="line 3: the row has 4 cells and the header has 3"):
        cells(sheet)
    short, long, _ = sheet.rows(keep_overlong=True)
    assert (short.cells, short.written_cells, long.written_cells) == (["a", "Kenya", ""], 2, 4)


def test_repeated_column_names_are_kept_apart_and_cannot_be_asked_for(sheet_of):
    sheet = sheet_of("id,note,note,note (2)\na,1,2,3\n")
    assert sheet.columns == ["id", "note", "note (3)", "note (2)"]
    assert (sheet.find("ID"), sheet.find("note (3)"), sheet.find("absent")) == (0, 2, None)
    with pytest.raises(InputError, match="columns 2 and 3 are both named note"):
        sheet.find("note")


def test_a_workbook_gives_text_and_its_own_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    page = book.create_sheet("Samples")
    page["B2"] = "Samples of March"
    rows = [
        ["id", "date", "ct", "ok"],
        ["007", date(2021, 3, 15), 0.1 + 0.2, True],
        [123456789012, datetime(2021, 3, 16, 14, 30), 30.0, "NA"],
    ]
    for number, values in enumerate(rows, 4):
        for column, value in enumerate(values, 2):
            page.cell(number, column, value)
    book.save(tmp_path / "no_extension")
    sheet = Sheet(tmp_path / "no_extension")
    assert sheet.columns == ["id", "date", "ct", "ok"]
    assert [(row.line, row.cells) for row in sheet.rows()] == [
        (5, ["007", "2021-03-15", "0.3", "TRUE"]),
        (6, ["123456789012", "2021-03-16T14:30:00", "30", "NA"]),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\n,,\n", "the file is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated or damaged"),
    ],
)
def test_unreadable_files_name_the_cause(sheet_of, content, cause):
    with pytest.raises(InputError, match=cause):
        cells(sheet_of(content))


def test_a_line_past_the_limit_is_refused(sheet_of, monkeypatch):
    monkeypatch.setattr(input_files, "LONGEST_LINE", 100)
    with pytest.raises(InputError, match="over 100 characters"):
        sheet_of("A" * 200)


def test_columns_are_told_from_the_top_alone(tmp_path):
    path = tmp_path / "sheet.tsv"
    path.write_bytes(b"id\tn\n" + b"a\t1\n" * 100_000 + b"\xff")
    assert sheet_columns(path) == ["id", "n"]


def test_real_sheets_are_read_as_the_csv_module_reads_them():
    paths = [path for pattern in ("*/*.tsv*", "*/*.csv*") for path in real_data().glob(pattern)]
    assert len(paths) >= 12
    for path in paths:
        with xopen(path, encoding="utf-8-sig") as text:
            reader = csv.reader(text, delimiter="\t" if ".tsv" in path.name else ",", skipinitialspace=True)
            header, *rows = ([cell.strip() for cell in row] for row in reader if row)
        sheet = Sheet(path)
        assert (sheet.columns, cells(sheet)) == ([header[0].lstrip("#"), *header[1:]], rows), path
