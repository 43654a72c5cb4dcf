"""An address that was written by hand gives the filters that it names, or a refusal."""

import json
import re
from contextlib import closing

import pytest

from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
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
