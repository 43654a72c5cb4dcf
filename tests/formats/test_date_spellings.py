from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mutstore.errors import InputError, UsageError
from mutstore.formats.dates import parse_date
from mutstore.formats.sheets.date_column import SheetDates
from mutstore.formats.sheets.sheet import Sheet

SPELLINGS = {
    "2021-03-15": [
        *("2021-03-15", "2021/03/15", "2021.3.15", "20210315", "15032021", "15.03.2021", "3/15/2021", "3/15/21"),
        *(
            "2021\u201303\u201315",
            "2021年3月15日",
            "2021년 3월 15일",
            "15MAR2021:09:30:00",
            "Mon Mar 15 09:30:00 UTC 2021",
        ),
        *("15 Mar 2021", "15-MAR-2021", "15Mar2021", "15-Mar-21", "March 15, 2021", "15th of March 2021"),
        *("2021-Mar-15", "Mon, 15 Mar 2021 10:00:00 GMT", "2021-03-15 14:30", "2021-03-15T23:59:59.999Z"),
        *("2021-03-14T23:30:00-05:00", "2021-03-16 01:00 +0200", "3/14/2021 11:30 PM -05:00", "20210315T1430Z"),
        *("2021-03-15+02:00", " 2021-03-15\u00a0", "2021-03-15/2021-03-15"),
    ],
    "2021-03": [
        *("2021-03", "2021-03-XX", "2021-03-00", "2021-03-??", "2021/3", "03/2021", "Mar-2021", "March 2021"),
        *("2021-03-01/2021-03-20", "01-Mar-2021/20-Mar-2021", "[2021-03-01 TO 2021-03-20]", "2021-W11", "XX-Mar-2021"),
    ],
    "2021": ["2021", "2021-XX-XX", "2021-xx", "2021-XX-15", "2021.0", "2021-01/2021-06", "Jan-2021/Jun-2021"],
}
NO_DATE = [
    *("", "?", "-", "NA", "n/a", "#N/A", "NaT", "unknown", "missing", "missing: control sample", "not collected"),
    *("Not Provided", "XXXX-XX-XX", "20XX-XX-XX", "XXXX-03-15", "0000-00-00", "2019/2020", "2020-12-20/2021-01-05"),
]


@pytest.fixture
def column(tmp_path):
    def read(texts, date_format=None):
        path = tmp_path / "sheet.tsv"
        path.write_text("id\tdate\n" + "".join(f"S{number}\t{text}\n" for number, text in enumerate(texts)))
        sheet = Sheet(path)
        dates = SheetDates(sheet, None, date_format)
        return [str(dates.of(row)) for row in sheet.rows()]

    return read


@pytest.mark.parametrize(("text", "iso"), [(text, iso) for iso, texts in SPELLINGS.items() for text in texts])
def test_spellings_keep_their_precision(text, iso):
    assert str(parse_date(text)) == iso


@pytest.mark.parametrize("text", NO_DATE)
def test_a_missing_date_is_no_date_in_a_sheet_and_an_error_in_an_option(column, text):
    assert column([text]) == [""]
    with pytest.raises(ValueError, match="does not name a day, a month or a year"):
        parse_date(text)


@pytest.mark.parametrize(
    "text",
    [
        *("2021-02-30", "2021-13", "2021-15-03", "31/31/2021", "0221-03-15", "9999-12-31", "2021-06/2021-01"),
        *("today", "spring 2021", "15 Mar", "7", "2021-03-15 25:00", "2021-03-15 23:00 CET", "2021-03-15 or later"),
    ],
)
def test_impossible_dates_are_errors_that_quote_the_text(text):
    with pytest.raises(ValueError, match=text):
        parse_date(text)


@pytest.mark.parametrize(
    "text", ["03/04/21", "03.04.2021", "15/03/21", "44197", "44197.5", "2021.43", "Mar-21", "202103"]
)
def test_two_way_dates_are_refused_with_the_row_and_a_hint(column, text):
    with pytest.raises(InputError, match=f"line 3: in column date, .*'{text}'.*`date_format=`"):
        column(["2021-01-01", text])
    with pytest.raises(ValueError, match="`date_format="):
        parse_date(text)


def test_one_date_settles_the_order_for_those_of_its_shape(column):
    assert column(["03/04/2021", "2021-05", "", "15/04/2021"]) == ["2021-04-03", "2021-05", "", "2021-04-15"]
    assert column(["03/04/2021", "4/15/2021"]) == ["2021-03-04", "2021-04-15"]
    assert column(["03/03/2021"]) == ["2021-03-03"]
    with pytest.raises(InputError, match="line 2"):
        column(["03/04/2021", "15.04.2021"])


def test_a_column_in_both_orders_is_refused(column):
    with pytest.raises(InputError, match=r"line 4: .*'04/16/2021' .* '15/04/2021' on line 3"):
        column(["03/04/2021", "15/04/2021", "04/16/2021"])


@pytest.mark.parametrize(
    ("date_format", "text", "iso"),
    [
        ("%d/%m/%y", "03/04/21", "2021-04-03"),
        ("%m/%d/%y", "03/04/56", "1956-03-04"),
        ("%d/%m/%Y", "03/04/2021 23:00 -0200", "2021-04-04"),
        ("%d/%m/%Y %H:%M%z", "03/04/2021 23:00-0200", "2021-04-04"),
        ("%d/%m/%Y", "2021-03", "2021-03"),
        ("%d/%m/%Y", "2021-03-04", "2021-03-04"),
        ("%b-%y", "Mar-21", "2021-03"),
        ("%Y%m", "202103", "2021-03"),
        ("%Y.%m", "2021.03", "2021-03"),
        ("%Y-%j", "2021-074", "2021-03-15"),
        ("excel", "44197", "2021-01-01"),
        ("excel", "44197.9", "2021-01-01"),
        ("excel", "2021", "2021"),
        ("excel-1904", "42735", "2021-01-01"),
        ("decimal-year", "2021.43", "2021-06-06"),
        ("decimal-year", "2020.9999", "2020-12-31"),
        ("decimal-year", "2021", "2021"),
    ],
)
def test_a_format_says_which_reading_is_meant(column, date_format, text, iso):
    assert column([text, "?"], date_format) == [iso, ""]


@pytest.mark.parametrize(
    ("date_format", "text"),
    [("%d/%m/%Y", "04/16/2021"), ("%Y%m%d", "202111"), ("%Y-%d-%m", "2021-03-15"), ("excel", "2021.43")],
)
def test_a_date_against_the_format_is_not_read_another_way(date_format, text):
    with pytest.raises(ValueError, match="format"):
        parse_date(text, date_format)


@pytest.mark.parametrize("date_format", ["DD/MM/YYYY", "%d/%m", "%Y-%W", "%Y-%m-%m", "%Y%", "%Y-%M-%d"])
def test_a_format_that_names_no_date_is_bad_usage(column, date_format):
    with pytest.raises(UsageError, match="`date_format="):
        column(["2021"], date_format)


@given(
    st.dates(date(1900, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d%m%Y", "%d %B %Y", "%b %d %Y", "%Y/%m/%d"]),
)
def test_a_day_is_read_rightly_or_refused_as_two_way(day, spelling):
    text = day.strftime(spelling)
    assert parse_date(text, spelling).first == day
    if spelling[:2] in ("%d", "%m") and "%B" not in spelling and day.month != day.day <= 12:
        with pytest.raises(ValueError, match="could be"):
            parse_date(text)
    else:
        assert parse_date(text).first == day


@given(st.datetimes(datetime(1700, 1, 1), datetime(2100, 1, 1)), st.integers(-12 * 60, 14 * 60))
def test_a_time_with_a_zone_gives_the_utc_day(moment, minutes):
    zoned = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_date(zoned.isoformat()).first == (moment - timedelta(minutes=minutes)).date()
