import csv
import tracemalloc
from collections import Counter
from datetime import date

import openpyxl
import pytest
from xopen import xopen

from mutstore.errors import InputError
from mutstore.loaders import metadata
from mutstore.loaders.contract import LoadOptions
from tests.loading import read_sequences
from tests.needs import real_data


def match_file(path, names, any_case=False, **options):
    return metadata.match_sheet(LoadOptions(metadata=path, **options), names, any_case=any_case)


@pytest.fixture
def match(tmp_path):
    def run(text, names, **options):
        path = tmp_path / "sheet.csv"
        path.write_text(text)
        return match_file(path, names, **options)

    return run


def dates(matched, names):
    return [str(matched.get(name)[0]) for name in names]


def test_partial_and_missing_dates_keep_their_precision(match):
    matched = match("id,date\na,2021\nb,2021-03\nc,2021-XX-XX\nd,XXXX-XX-XX\ne,\n", "abcde")
    assert [matched.get(name)[0].precision for name in "abcde"] == ["year", "month", "year", "none", "none"]


def test_dates_as_people_spell_them(match):
    matched = match("id,date\na,2021/03/15\nb,15 Mar 2021\nc,15.03.2021\nd,2021-03-15 09:30\ne,Mar-2021\n", "abcde")
    assert dates(matched, "abcde") == ["2021-03-15"] * 4 + ["2021-03"]


def test_accents_match_however_they_are_composed(match):
    names = ["S\u00e91", "Se\u03012 second"]
    assert dates(match("id,date\nSe\u03011,2021\nS\u00e92,2022\n", names), names) == ["2021", "2022"]
    assert match("id,country\na,Peru\u0301\n", "a").get("a")[1] == {"country": "Per\u00fa"}


def test_another_letter_case_matches_where_nothing_else_fits(match):
    text = "id,date\nBarcode07,2020\nok,2021\nOK,2022\nAB,2023\nXy,2024\nxY,2025\n"
    names = ["barcode07 run 1", "ok", "Ok", "ab", "Ab", "xy"]
    matched = match(text, names, any_case=True)
    assert (dates(matched, names[:2]), matched.unmatched_names) == (["2020", "2021"], names[2:])
    assert matched.unmatched_ids == ["OK", "AB", "Xy", "xY"]
    assert matched.notes[-1].endswith("letter case were taken for it: Barcode07 for barcode07")
    assert names[0] in match(text, names).unmatched_names
    assert dates(match("date,id\n2021,A\n2022,B\n", "ab", any_case=True), "ab") == ["2021", "2022"]


def test_a_workbook_with_date_cells_and_numbers_for_ids(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Fill in the next worksheet"])
    page = book.create_sheet("Samples")
    for row in (["Lab no.", "Collection Date", "Age"], [1001, date(2021, 3, 15), 41], [1002, 2020, None]):
        page.append(row)
    book.save(tmp_path / "sheet.xlsx")
    matched = match_file(tmp_path / "sheet.xlsx", ["1001", "1002"])
    assert dates(matched, ["1001", "1002"]) == ["2021-03-15", "2020"]
    assert (matched.get("1001")[1], matched.get("1002")[1]) == ({"Age": "41"}, {})
    assert "only the worksheet 'Samples' was read" in matched.notes


@pytest.mark.parametrize(("down", "right"), [(0, 0), (2, 1)])
def test_a_merged_cell_holds_for_each_of_its_rows(match, tmp_path, down, right):
    book = openpyxl.Workbook()
    rows = [["Run 7"], [], ["id", "date", "ward"], ["a", date(2021, 3, 15), "ICU"], ["b"], ["c", None, "2B"], ["d"]]
    for row in [[]] * down + rows:
        book.active.append([None] * right + row)
    for top, left, bottom, last in [(1, 1, 2, 3), (4, 2, 6, 2), (4, 3, 5, 3), (9, 8, 12, 8)]:
        book.active.merge_cells(None, top + down, left + right, bottom + down, last + right)
    book.save(tmp_path / "sheet.xlsx")
    matched = match_file(tmp_path / "sheet.xlsx", list("abcd"))
    assert dates(matched, "abc") == ["2021-03-15"] * 3
    assert [matched.get(name)[1] for name in "abcd"] == [{"ward": "ICU"}, {"ward": "ICU"}, {"ward": "2B"}, {}]
    assert matched.get("d") == match("id,date\nd,\n", "d").get("d")


@pytest.mark.parametrize("text", ["03/04/21", "44197"])
def test_two_way_dates_stop_the_load(match, text):
    with pytest.raises(InputError, match=r"line 2: .*`date_format=`"):
        match(f"id,date\na,{text}\n", "a")


def test_rows_that_are_not_loaded_still_settle_the_order(match):
    assert dates(match("id,date\na,03/04/2021\nb,25/04/2021\n", "a"), "a") == ["2021-04-03"]


def test_namibia_and_leading_zeros_stay_text(match):
    matched = match("id,country,ward\n007,NA,01\n7,KE,1.50\n", ["007", "7"])
    assert matched.get("007")[1] == {"country": "NA", "ward": "01"}
    assert matched.get("7")[1] == {"country": "KE", "ward": "1.50"}


def test_a_byte_order_mark_and_commas_inside_a_tsv_field(match):
    matched = match("\ufeffid\tplace\na\tKorea, South, Seoul\n", "a", id_column="id")
    assert matched.get("a")[1] == {"place": "Korea, South, Seoul"}


def test_an_id_twice_is_reported_by_name(match):
    matched = match("id,date,land\na,2021,X\nb,2021-03-15,X\na,2021,Y\nb,15 Mar 2021,X\na,2021,X\n", "ab")
    assert matched.get("a") is None
    assert matched.rejected == {
        "a": "sheet.csv, line 4: the id a is on line 2 too, with another land. Keep one of the rows"
    }
    assert dates(matched, "b") == ["2021-03-15"]
    assert "ids on several rows with equal values were used once: b" in matched.notes


def test_an_impossible_date_or_an_overlong_row_rejects_only_its_sample(match):
    matched = match("id,date,land\na,2021-02-30,X\nb,2021,Korea, South\nc,2021\nd,2020,X\n", "abcd")
    assert "line 2: '2021-02-30' is not a date that exists" in matched.rejected["a"]
    assert "line 3: the row has 4 cells" in matched.rejected["b"]
    assert dates(matched, "cd") == ["2021", "2020"]
    assert "the first is line 4" in matched.notes[-1]
    assert matched.unmatched_names == matched.unmatched_ids == []


def test_unmatched_ids_on_both_sides_are_counted_and_listed(match, monkeypatch):
    monkeypatch.setattr(metadata, "MOST_UNMATCHED_IDS_LISTED", 2)
    matched = match("id,n\na,1\nx,2\ny,3\n,4\nz,5\n", "abc")
    assert (matched.unmatched_names, matched.unmatched_ids, matched.unmatched_id_count) == (["b", "c"], ["x", "y"], 3)
    assert matched.get("b") is None


def test_a_sheet_that_matches_nothing_shows_both_sides(match):
    with pytest.raises(InputError, match=r"named like 'MT1\.1', 'MT2\.1', and column accession has 'MT1', 'MT2'"):
        match("land,accession\nX,MT1\nY,MT2\n", ["MT1.1", "MT2.1"])
    with pytest.raises(InputError, match="no row of column land"):
        match("land,accession\nX,MT1\n", ["MT1"], id_column="Land")
    with pytest.raises(InputError, match=r"no column is named nr\. The columns are land, accession"):
        match("land,accession\nX,MT1\n", ["MT1"], id_column="nr")


def test_a_name_matches_whole_before_it_matches_by_its_first_word(match):
    names = ["hCoV-19/Hong Kong/1", "MT1 a virus", "MT2 a virus"]
    matched = match("id,n\nhCoV-19/Hong,0\nhCoV-19/Hong Kong/1,1\nMT1,2\n", names)
    assert [matched.get(name)[1]["n"] for name in names[:2]] == ["1", "2"]
    assert (matched.unmatched_names, matched.unmatched_ids) == (["MT2 a virus"], ["hCoV-19/Hong"])


def test_the_id_column_is_the_one_that_matches_most_names(match):
    assert match("id,mother,tube\nx,a,a\ny,a,b\nz,a,c\n", "abc").get("b")[1] == {"id": "y", "mother": "a"}
    assert match("row,sample\n1,2\n2,1\n", ["1", "2"]).get("1")[1] == {"row": "2"}
    with pytest.raises(InputError, match=r"row and tube match equally many .* `id_column=`"):
        match("row,tube\n1,2\n2,1\n", ["1", "2"])


@pytest.mark.parametrize(
    ("header", "cells", "iso"),
    [
        *[
            (f"date_submitted,{name}", "2022-01-01,2021-03-15", "2021-03-15")
            for name in ("date", "DATE", "Collection date", "sample_collection_date", "sampleCollectionDate")
        ],
        ("Date of sampling (YYYY-MM-DD),year", "2021-03-15,2020", "2021-03-15"),
        ("date,collection_date", "2022-01-01,2021-03-15", "2021-03-15"),
        ("Year,ncbi_release_date", "2021,2022-01-01", "2021"),
        ("day,month,year", "15,3,2021", "2021-03-15"),
        ("year,month,day", "2021.0,Mar,NA", "2021-03"),
        ("year,month,day", "2021,,15", "2021"),
        ("year,day", "2021,15", "2021"),
        ("date_updated,Date (submitted),birth_date,release_year", "2022-01-01,2022-01-01,1980-01-01,2022", ""),
    ],
)
def test_the_collection_date_is_found_unaided(match, header, cells, iso):
    matched = match(f"id,{header}\na,{cells}\n", "a")
    assert dates(matched, "a") == [iso]
    assert matched.notes[1].startswith("dates are from" if iso else "no column of collection dates")


@pytest.mark.parametrize("header", ["collection_date,sampling_date", "date,date", "date,Date"])
def test_two_equally_likely_date_columns_need_the_option(match, header):
    with pytest.raises(InputError, match="`date_column=`"):
        match(f"id,{header}\na,2020,2021\n", "a")


def test_the_date_columns_can_be_named(match):
    text = "id,date,y,m\na,2020,2021,3\n"
    assert match(text, "a", date_column="Y").get("a")[1] == {"date": "2020", "m": "3"}
    assert dates(match(text, "a", date_column="y,m"), "a") == ["2021-03"]


def test_memory_does_not_follow_the_rows_that_are_not_wanted(match, tmp_path, monkeypatch):
    monkeypatch.setattr(metadata, "MOST_UNMATCHED_IDS_LISTED", 10)
    path = tmp_path / "large.csv"
    path.write_text("id,date\n" + "".join(f"S{number},2021\n" for number in range(20_000)))
    tracemalloc.start()
    matched = match_file(path, ["S19999"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (matched.unmatched_id_count, dates(matched, ["S19999"])) == (19_999, ["2021"])
    assert peak < 600_000


@pytest.mark.parametrize(
    ("sheet", "fasta", "id_column", "date_column"),
    [
        ("sars2-genbank/metadata.tsv.gz", "sequences.fasta.xz", "genbankAccession", "date"),
        ("rsv-a/metadata.tsv.gz", None, "insdc_accession_full", "sample_collection_date"),
        ("hiv1-pol/metadata.tsv", "sequences.aligned.fasta.xz", "accession", "year"),
        ("sars2-nextclade-table/metadata.tsv.gz", None, "strain", "date"),
        ("vcf-divbase/sample_metadata.tsv", None, "#Sample_ID", "Year"),
    ],
)
def test_real_sheets(sheet, fasta, id_column, date_column):
    path = real_data(sheet)
    with xopen(path) as text:
        rows = {row.pop(id_column): row for row in csv.DictReader(text, delimiter="\t")}
    names = list(read_sequences(path.parent / fasta) if fasta else rows)
    matched = match_file(path, names)
    assert (matched.rejected, matched.unmatched_names, matched.unmatched_id_count) == ({}, [], 0)
    for name in names:
        found_date, found_metadata = matched.get(name)
        assert str(found_date) == rows[name].pop(date_column)
        assert found_metadata == {column: cell.strip() for column, cell in rows[name].items() if cell.strip()}


def test_real_decimal_years_name_a_day_only_when_asked_to():
    path = real_data("flu-swine-h1/HA.dates.csv.gz")
    names = list(read_sequences(path.parent / "HA.aligned.fasta.xz"))
    with pytest.raises(InputError, match=r"line 2: .*`date_format=` decimal-year"):
        match_file(path, names)
    matched = match_file(path, names, date_format="decimal-year")
    errors = Counter(abs((matched.get(name)[0].first - date.fromisoformat(name[-10:])).days) for name in names)
    assert errors.total() == 1763
    assert max(errors) <= 5  # two places leave four days open, and the file's own arithmetic adds to that
    assert "only as exact as its digits" in matched.notes[1]
