"""The lists behind the marks of Compare and Resistance hold as many samples as those marks count."""

import pytest

from mutstore.web.app import create_app


@pytest.fixture(scope="module")
def api(real_store):
    client = create_app(real_store).test_client()
    return lambda question, **asked: client.get(f"/api/{question}", query_string=asked).json


@pytest.mark.long
@pytest.mark.parametrize(
    "sides",
    [
        {"a": "division=Victoria"},
        {"a_from": "2020-04", "b": "country=Australia"},  # which overlap
        {"a_from": "2020-06", "one_per": "pangoLineage", "where": "country=Australia"},
    ],
)
def test_a_side(api, sides):
    rows = api("compare", **sides, gene="S", amino_acids="true", min_count=1)["rows"]
    (row,) = (row for row in rows if row["mutation"] == "S:D614G")
    for side in "ab":
        for state, column in (("carrier", "count"), ("covered", "covered")):
            listed = api("samples", **sides, side=side, mutation="S:D614G", state=state)
            assert listed["total"] == row[f"{column}_{side}"]


@pytest.mark.long
@pytest.mark.parametrize("filters", [{}, {"one_per": "pangoLineage"}])
def test_each_number_of_a_drug(api, filters):
    rows = api("resistance", by="year", group_by="country", **filters)["rows"]
    assert any(row["count"] for row in rows)
    for row in rows:
        cell = {"drug": row["drug"], "period": row["period"], "group": f"country={row['country'] or ''}"}
        for column in ("resistant", "mixed", "wild_type", "unread", "total", "count", "covered"):
            assert api("samples", **cell, **filters, column=column)["total"] == row[column]


@pytest.mark.long
@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"drug": "aspirin"}, "These are listed: antibody A (watchlist)"),
        ({"column": "mixed"}, "column needs a drug"),
        ({"a": "country=Australia"}, "a needs a side"),
        ({"side": "a"}, "say what to compare"),
        ({"side": "a", "drug": "antibody A"}, "not both"),
    ],
)
def test_a_mistake_is_refused(api, asked, message):
    assert message in api("samples", **asked)["error"]["message"]
