"""Tables of metadata and their filter, on simulated samples."""

import random
from decimal import Decimal

import pytest
from openpyxl import Workbook

import mutstore
from mutstore import MutstoreError, UsageError
from mutstore.subset.project import ProjectSamples
from mutstore.subset.sample_table import read_table
from mutstore.subset.table_filter import filter_table
from tests.store.inside import snapshot_of
from tests.subset.jobs import cli, write_vcf

NAMES = ["007", "A", "B", "C", "D"]
TABLE = """\
#Sample_ID|Site|Ct|Temp|Code|Mixed|Note
007|icu|18|-9|4-6|1|NA
A|["icu", 'er']|[25, 12]|-2.5|4,6|2|it's
B|er|25|NA|>5|high|a;b
C|[ward A, icu]|31.0|[]|x:y|[]|None
D||||||
""".replace("|", "\t")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    with mutstore.init(folder / "mutstore.db") as database:
        database.upload(write_vcf(folder / "five.vcf", NAMES, {10: ["0/1"] * 5}))
        yield database


@pytest.fixture(scope="module")
def read(database, tmp_path_factory):
    project, path = ProjectSamples(snapshot_of(database)), tmp_path_factory.mktemp("table") / "table"

    def read(text):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(project, path, "t")

    return read


@pytest.mark.parametrize(
    ("text", "names", "warning"),
    [
        ("", "007 A B C D", None),
        (" ; Site : icu , er ;; ", "007 A B C", None),
        ("Site:icu,", "007 A C", None),
        ("Site:icu,!er", "007 C", None),
        ("Site:!er", "007 C D", None),
        ("Site:ward A", "C", None),
        ("Site:icu;Ct:>20", "A C", None),
        ("Ct:>=18,<=30", "007 A B C", None),
        ("Ct:18-30", "007 A B", None),
        ("Ct:!10-20,25", "B", None),
        ("Ct:31", "C", None),
        ("Ct:>31.", "", "passes no row"),
        ("Temp:-9--2", "007 A", None),
        ("Temp:!<0", "B C D", None),
        ("Sample_ID:007", "007", None),
        ("#Sample_ID:7", "", "passes no row"),
        ("Code:4-6", "007", None),
        ('Code:"4,6",x:y', "A C", None),
        ('Note:"a;b",NA,it\'s', "007 A B", None),
        ("Code:>5", "B", "no comparison"),
        ("Mixed:1", "007", "mixes numbers and text ('high')"),
        ("Site:ICU,er", "A B", "letter case"),
        ("Site:!iuc", "007 A B C D", "iuc, which no row has"),
    ],
)
def test_a_filter_selects(read, text, names, warning):
    selected, warnings = filter_table(read(TABLE), text)
    assert selected == names.split()
    assert [warning in said for said in warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("site:icu", "The columns are Sample_ID, Site, Ct"),
        ("Site:icu;Ct", "clause 'Ct': there is no ':'"),
        ("Ct:=<5", "write <= for =<"),
        ("Ct:=>5", "write >= for =>"),
        ("Ct:high", "is numeric"),
        ("Ct:18,30<", "'30<' is not like"),
        ("Ct:30-18", "backwards"),
        ("Site:", "a value is missing"),
        ("Site:!", "a value is missing"),
        pytest.param("Ct:1;" * 101, "at most 100 clauses", id="clauses"),
        pytest.param("Ct:" + ">1," * 101, "at most 100 ranges", id="ranges"),
    ],
)
def test_a_bad_filter_is_refused(read, text, cause):
    with pytest.raises(UsageError, match=cause):
        filter_table(read(TABLE), text)


def random_term(chance, column):
    """Its text, and the test that it stands for."""
    low, high = sorted(Decimal(chance.randint(-6, 6)) / 2 for _ in range(2))
    if column == "word":
        word = chance.choice(["a", "b c", "d,e", "1-2", "!f"])
        return f'"{word}"' if word in ("d,e", "!f") else word, lambda value: value == word
    return chance.choice([
        (f"{low}", lambda value: value == low), (f"{low}-{high}", lambda value: low <= value <= high),
        (f">{low}", lambda value: value > low), (f">={low}", lambda value: value >= low),
        (f"<{low}", lambda value: value < low), (f"<={low}", lambda value: value <= low),
    ])  # fmt: skip


def test_random_filters_agree_with_a_row_by_row_reading(read):
    chance, sizes = random.Random(1), set()
    pools = {"word": ["a", "b c", "d,e", "1-2", "!f"], "number": [half / 2 for half in range(-6, 7)]}
    for _ in range(30):
        rows = {
            name: {key: chance.sample(pool, chance.randint(name == "A", 3)) for key, pool in pools.items()}
            for name in NAMES
        }
        lines = [[name, *(str(c[0] if len(c) == 1 else c) for c in row.values())] for name, row in rows.items()]
        table = read("".join("\t".join(line) + "\n" for line in [["#Sample_ID", *pools], *lines]))
        assert not table.errors
        for _ in range(30):
            clauses, expected = [], NAMES
            for key in chance.choices(list(pools), k=chance.randint(1, 2)):
                terms = [(chance.choice(["", "", "!"]), *random_term(chance, key)) for _ in range(chance.randint(1, 3))]
                clauses.append(f"{key}:" + ",".join(sign + text for sign, text, _ in terms))
                for name in NAMES:
                    hits = {sign for sign, _, test in terms if any(map(test, rows[name][key]))}
                    if "!" in hits or not (hits or all(sign for sign, _, _ in terms)):
                        expected = [other for other in expected if other != name]
            assert filter_table(table, ";".join(clauses))[0] == expected, (rows, clauses)
            sizes.add(len(expected))
    assert sizes == set(range(6))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "empty"),
        (b"#Sample_ID|x\nA|\xe9\n", None, "UTF-8"),
        ("#Sample_ID|x\n", 1, "no rows"),
        ("who|x\nZ|1\n", 1, "no id column"),
        ("#Sample_ID||x\nA|1|2\n", 1, "column 2 has an empty name"),
        ("#Sample_ID|x|x\nA|1|2\n", 1, "x is repeated"),
        ("#Sample_ID|x|y\nA|1|2\nB|1\n", 3, "2 cells and the header has 3"),
        ("#Sample_ID|x\nA|1\nB|1|2\n", 3, "3 cells and the header has 2"),
        ("#Sample_ID|x\nA|1\n|2\n", 3, "the id is empty"),
        ("#Sample_ID|x\nA|1\nA|2\n", 3, "repeated from line 2"),
        ('#Sample_ID|x\n["A", "B"]|1\n', 2, "is a list"),
        ("#Sample_ID|x\nA|1\n7|2\nZ|3\n", 3, "7, Z. Letter case and leading zeros count, as in 007"),
        ("#Sample_ID|x\nA|[3\n", 2, "column x: [3 is a malformed list"),
        ("#Sample_ID|x\nA|[3 7]\n", 2, "malformed list"),
        ('#Sample_ID|x\nA|["a" "b"]\n', 2, "malformed list"),
        ('#Sample_ID|x\nA|[3, "a"]\n', 2, "mixes numbers and strings"),
    ],
)
def test_an_error_names_its_line_and_cause(read, text, line, cause):
    (error,) = read(text.replace("|", "\t") if isinstance(text, str) else text).errors
    assert error.line == line
    assert cause in error.cause


def test_warnings(read):
    table = read("#Sample_ID\tx\ty\nA \t1\t4,6\nB\tlow\tz\n")
    causes = ["trimmed, on line 2", "no row for 3 samples", "x mixes numbers and text", "y has a comma"]
    assert not table.errors
    assert [cause in warning for cause, warning in zip(causes, table.warnings, strict=True)] == [True] * 4


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff#Sample_ID\tSite\tCt\r\n007\ticu\t20\r\n\r\nA\ticu\t31\r\n\t\t\r\nB\t[er, icu]\t2e1\r\n",
        'Ward list\n\nSite,specimen,Ct,\nicu,007,20,\nicu,A,31,\n"[""er"", ""icu""]",B,20.0,\n',
        "# exported\n#sample id;Site;Ct\n007;icu;20\nA;icu;31\nB;['er', 'icu'];20\n",
    ],
)
def test_a_sheet_as_people_save_it_reads_the_same(read, text):
    table = read(text)
    assert not table.errors
    assert filter_table(table, "Site:icu;Ct:<25;Sample_ID:!C")[0] == ["007", "B"]


def test_numbers_and_gaps_as_other_programs_write_them(read):
    cells = ["\N{MINUS SIGN}2", "\N{FULLWIDTH DIGIT TWO}", "nan", "#N/A", "NULL"]
    assert filter_table(column_of(read, cells), "x:-2-2") == (["007", "A"], [])


def column_of(read, cells):
    return read("#Sample_ID\tx\n" + "".join(f"{name}\t{cell}\n" for name, cell in zip(NAMES, cells, strict=True)))


@pytest.mark.parametrize(
    ("cells", "text", "names", "warning"),
    [
        ("21,5|30|30,1|NA|#DIV/0!", "x:18-30", "007 A", "with '21,5' as 21.5"),
        ("21,5|30|30,1|NA|", "x:!>30", "007 A C D", "with '21,5' as 21.5"),
        ("21,5|25,0|25|1,250|", "x:25,<2", "A B C", "with '21,5' as 21.5"),
        ("1,200|900|1,500,000|2,001|", "x:>2000", "B C", "with '1,200' as 1200"),
        ("21,5|21.5|22||", "x:21.5", "007 A", "with '21,5' as 21.5"),
        ("4,6|4|6||", 'x:"4,6"', "007", "compares as text"),
        ('["4"]|["04"]|["6"]||', "x:4", "007", None),
    ],
)
def test_decimal_commas_and_thousands_marks(read, cells, text, names, warning):
    selected, warnings = filter_table(column_of(read, cells.split("|")), text)
    assert selected == names.split()
    assert [warning in said for said in warnings] == [True] * bool(warning)


def test_a_number_with_two_readings_is_not_compared(read):
    with pytest.raises(UsageError, match=r"in column x, 1,200 could be 1\.2 or 1200"):
        filter_table(column_of(read, ["1,200", "900", "", "", ""]), "x:>1000")


def test_a_stored_workbook_is_read_from_the_worksheet_that_names_samples(database, tmp_path):
    book = Workbook()
    book.active.append(["Fill in the next page"])
    page = book.create_sheet("Samples")
    for row in (["Ct", "Lab no.", "Site"], [20.5, "007"], [31, "A", "icu"], [18, "B", "er"]):
        page.append(row)
    book.save(tmp_path / "book.xlsx")
    database.upload(tmp_path / "book.xlsx")
    assert list(database.query_tsv("Ct:>20;Site:!icu", metadata_tsv_name="book.xlsx").rows()) == [("007", "five.vcf")]


def test_the_template_is_valid_and_never_overwrites(database, tmp_path):
    path = tmp_path / "template.tsv"
    cli(database, "dimensions", "create-metadata-template", "-o", path)
    assert path.read_text().split() == ["#Sample_ID", *NAMES]
    assert "is valid. Errors: 0. Warnings: 0" in cli(database, "dimensions", "validate-metadata-file", path).stdout
    path.write_text(TABLE)
    cli(database, "dimensions", "create-metadata-template", "-o", path, status=2)
    assert path.read_text() == TABLE


def test_validation_lists_every_error_and_a_query_the_first_ten(database, tmp_path):
    path = tmp_path / "bad.tsv"
    path.write_text("#Sample_ID\tx\ty\tz\n" + "".join(f"{name}\t[1\t[2\t[3\n" for name in "ABCD"))
    said = cli(database, "dimensions", "validate-metadata-file", path, status=1).stdout
    assert said.count("malformed list") == 12
    assert "no row for 1 sample" in said
    assert "no such file" in cli(database, "dimensions", "validate-metadata-file", tmp_path / "no", status=1).stdout
    database.upload(path)
    with pytest.raises(MutstoreError, match=r"(?s)bad.tsv, line 2: column x.*and 2 more errors"):
        database.query_tsv("", metadata_tsv_name="bad.tsv")
