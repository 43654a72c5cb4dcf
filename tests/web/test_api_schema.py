"""Schemathesis asks /api/ whatever its OpenAPI description allows, and some things that it does not."""

import os
import random
import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from mutstore.jobs.roster import START_WORKER_VARIABLE
from tests.web.test_api import COMMON, DELETION, GENE, RISING, Api, filled_store

EXAMPLES = int(os.environ.get("MUTSTORE_TEST_EXAMPLES", 6))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]

# Random text is refused at once, so most of it gives way to values that reach the questions themselves.
DATES, FIELDS = ["2023", "2024-01", "2023-12-15", "1600", "2199-12-31"], ["site", "age", "patient", "date", "sample"]
QUERIES, NAMES = ["site=south", "age>9", "age>99", f"!{RISING}"], ["s30", "s21", "-2+32"]
FITTING = {
    **dict.fromkeys(["from", "to", "a_from", "a_to", "b_from", "b_to"], DATES),
    **dict.fromkeys(["one_per", "group_by", "order_by", "check_field", "field"], FIELDS),
    **dict.fromkeys(["where", "a", "b"], QUERIES),
    **dict.fromkeys(["as_of", "v1", "v2"], (1, 2, 3)),
    "mutation": [COMMON, RISING, DELETION, "902.", "ins_0:A", f"{COMMON} & {RISING}", f"{GENE}:301"],
    "sample": NAMES,
    "name": [*NAMES, "list"],
    "catalog": ["list"],
    "gene": [GENE],
    **dict.fromkeys(["value", "relative_to", "lineage"], ("south", "north", "other")),
    "region": ["890-910", "3000-3000"],
    "period": ["all", "2024", "2023-12", "2024-W02", "9999-12-31"],
    "group": ["site=", "age=9"],
    "sort": ["-sample", "date", "mutation", "-frequency", "period"],
    "thresholds": ["1,10", "-1", "9" * 30],
}


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    folder = tmp_path_factory.mktemp("described")
    api = Api(str(folder / "mutstore.db"))
    filled_store(api.address, folder)
    yield schemathesis.openapi.from_wsgi("/api/openapi.json", api.app), api
    api.close()


def operations(schema):
    paths = {path: operations for path, operations in schema.raw_schema["paths"].items() if path.startswith("/api/")}
    return {
        (path, method.upper()): operation
        for path, operations in paths.items()
        for method, operation in operations.items()
    }


def test_every_route_is_described(description):
    schema, api = description
    rules = [rule for rule in api.app.url_map.iter_rules() if rule.rule.startswith("/api/")]
    routes = {(re.sub(r"<int:(\w+)>", r"{\1}", rule.rule), *rule.methods & {"GET", "POST"}) for rule in rules}
    assert operations(schema).keys() == routes - {("/api/openapi.json", "GET")}
    for (path, _), operation in operations(schema).items():
        assert operation["summary"]
        assert all(o["in"] == "path" or o.get("description") or o["schema"]["enum"] for o in operation["parameters"])
        content = operation["responses"][min(operation["responses"])]["content"]
        assert path.endswith(("/result", "/log")) or "$ref" in content["application/json"]["schema"]


@pytest.mark.long
def test_no_request_gives_a_server_error_or_an_undescribed_reply(description, monkeypatch):
    monkeypatch.setenv(START_WORKER_VARIABLE, "no")
    schema, statuses = description[0], []
    for path, method in operations(schema):
        modes = [schema[path][method].as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(max_examples=EXAMPLES, phases=[Phase.generate])
        @given(st.one_of(modes), st.integers().map(random.Random))
        def ask(case, chance):
            for name in case.query if isinstance(case.query, dict) else ():
                if name in FITTING and chance.random() < 0.9:
                    case.query[name] = chance.choice(FITTING[name])
            if case.method == "POST" and not case.path_parameters and chance.random() < 0.5:
                case.body = {"where": chance.choice(QUERIES), "command": "view -s"}
            if case.path_parameters and chance.random() < 0.7:
                case.path_parameters["task_id"] = chance.choice([1, 2])
            statuses.append(case.call_and_validate(checks=CHECKS).status_code)

        ask()
    assert statuses.count(200) > len(statuses) / 10 < statuses.count(400)
