"""An address that was written by hand gives the filters that it names, or a refusal."""

import json
import re
from contextlib import closing

import pytest

from mutstore.options import Option
from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
from mutstore.web.pages.filter_bar import FILTERS
from tests.builders import new_store


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filter_bar")
    new_store(folder / "store.db", folder).close()
    app = create_app(str(folder / "store.db"))
    with closing(connection_of(app)):
        yield app.test_client()


@pytest.mark.parametrize(
    ("query", "applied"),
    [
        ("include_mixed=false", {}),
        ("include_mixed=0", {}),
        ("include_mixed=true", {"include_mixed": "true"}),
        ("from=&from=2024", {"from": "2024"}),
        ("from=2024&from=2024&where=+", {"from": "2024"}),
    ],
)
def test_a_page_applies_the_filters_that_the_api_would(client, query, applied):
    page = client.get(f"/samples?{query}").text
    assert json.loads(re.search("data-filters='(.*?)'", page)[1]) == applied


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("where=site=north&where=age>18", "where takes one value, and this address has 2"),
        ("pick_value=north", "Choose the metadata field"),
    ],
)
def test_a_filter_is_refused_rather_than_dropped(client, query, cause):
    reply = client.get(f"/samples?{query}")
    assert reply.status_code == 400
    assert cause in reply.text


def test_a_value_out_of_range_is_named_as_its_reader_knows_it(client):
    address = "/api/samples?min_fraction=5"
    assert client.get(address).json["error"]["message"].startswith("min_fraction: ")
    on_a_page = client.get(address, headers={"Mutstore-Page": "1"})
    assert on_a_page.json["error"]["message"].startswith("“Least allele fraction”: ")


def test_a_new_option_gets_a_control_and_a_chip_from_its_declaration(client, monkeypatch):
    strand = Option(str, "Only reads of this strand.", "Strand", choices=("forward", "reverse"))
    monkeypatch.setitem(FILTERS, "strand", strand)
    page = client.get("/samples?strand=reverse").text
    assert '<label for="ask-strand">Strand</label>' in page
    assert '<option value="reverse" selected>Reverse</option>' in page
    assert "Remove the filter Strand reverse" in page
