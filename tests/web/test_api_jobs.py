"""Subset jobs through Flask's test client. No worker runs, so each test runs its job itself."""

import json
import shlex
import tempfile
import threading
from contextlib import ExitStack
from urllib.parse import unquote

import pytest
from click.testing import CliRunner

from mutstore.cli.commands import mutstore as command_line
from mutstore.jobs import queue
from mutstore.jobs.roster import START_WORKER_VARIABLE
from mutstore.jobs.worker import JobAttempt
from mutstore.store.blobs import delete_blob
from mutstore.store.tokens import add_token
from mutstore.subset.job_kind import SUBSET_JOBS
from mutstore.web.access import limits
from mutstore.web.access.guard import Access
from mutstore.web.api import jobs, subsets
from mutstore.web.app import create_app
from mutstore.web.connection import connection_of
from mutstore.web.pages.context import NAVIGATION
from tests.builders import mutated, new_store, substitution, write_fasta
from tests.web.subsetting import (
    FILES,
    FILTER,
    HOSTILE_SAMPLES,
    HOSTILE_TABLE,
    PIPE,
    SELECTED,
    by_bcftools,
    downloaded,
    fill_store,
)
from tests.web.test_api import Api
from tests.web.test_safety import OWN, bearer

pytestmark = pytest.mark.long_on_cassandra

NAMES = sorted(name for names in SELECTED.values() for name in names)
JOB = {"tsv_filter": FILTER, "command": PIPE}


class JobsApi(Api):
    @property
    def database(self):
        return connection_of(self.app).database()

    @property
    def last_job(self):
        return queue.read_queue(self.database.store).last

    def post(self, route, status=200, **body):
        reply = self.app.test_client().post(f"/api/{route}", json=body)
        assert reply.status_code == status, reply.text
        return reply.json

    def run_job(self, **body):
        number = self.post("jobs", 202, **body)["id"]
        JobAttempt.of(self.database.store, number).run(SUBSET_JOBS, threading.Event())
        return number


@pytest.fixture(autouse=True)
def _no_worker(monkeypatch):
    monkeypatch.setenv(START_WORKER_VARIABLE, "no")


@pytest.fixture(scope="module")
def api(new_address, tmp_path_factory):
    fill_store(address := new_address(), tmp_path_factory.mktemp("subsets"))
    yield (api := JobsApi(address))
    api.close()


def test_withdrawn_samples_are_left_out_and_an_older_result_says_that_it_holds_them(api):
    gone, staying = HOSTILE_SAMPLES
    older = api.run_job(samples=HOSTILE_SAMPLES, command="view -s")
    assert "Mutstore-Warning" not in api.get(f"jobs/{older}/result").headers
    api.database.withdraw(gone, reason="a test")
    try:
        modes = [
            {"samples": HOSTILE_SAMPLES},
            {"sample_list": "\n".join(HOSTILE_SAMPLES)},
            {"tsv_filter": "", "metadata_tsv_name": HOSTILE_TABLE},
            {"all_samples": True},
        ]
        for mode in modes:
            preview = api.post("jobs/preview", **mode)
            assert f"Left out, since they are withdrawn: {gone}." in preview["notes"]
            reply = api.get(f"jobs/{api.run_job(**mode, command='view -t 1:5')}/result")
            for names in (preview["samples"], downloaded(reply.data)[0].split("\t")):
                assert staying in names and gone not in names
        assert "withdrawn" in api.post("jobs", 400, samples=[gone], command="view -s")["error"]["message"]
        warning = api.get(f"jobs/{older}").json["warnings"]
        assert f"holds withdrawn samples: {gone}." in warning
        assert unquote(api.get(f"jobs/{older}/result").headers["Mutstore-Warning"]) == warning
        assert [row["id"] for row in api.get("jobs").json["rows"] if row["warnings"] == warning] == [older]
    finally:
        api.database.reinstate(gone)


def test_a_job_gives_what_bcftools_does(api, tmp_path):
    number = api.run_job(**JOB)
    result, log, job = (api.get(f"jobs/{number}{end}") for end in ("/result", "/log", ""))
    assert downloaded(result.data) == by_bcftools(tmp_path)
    assert result.content_length == len(result.data)
    assert result.headers["Content-Disposition"] == f"attachment; filename=result_of_job_{number}.vcf.gz"
    assert job.json == api("jobs", newest=1)["rows"][0] | {"log": log.text, "cut_short": False}
    assert job.json["state"] == "SUCCESS"
    assert PIPE in log.text and tempfile.gettempdir() not in log.text and api.address not in log.text
    assert "already ended" in api.post(f"jobs/{number}/cancel", 409)["error"]["message"]
    api.database.remove_files(f"result_of_job_{number}.vcf.gz")
    assert "was removed" in api.refusal(f"jobs/{number}/result", 404)


def test_a_failed_job_has_a_log_and_no_result(api, monkeypatch):
    number = api.run_job(samples=NAMES[:1], command="view -i 'NO_SUCH_TAG>1'")
    assert "NO_SUCH_TAG" in api.refusal(f"jobs/{number}/result", 409)
    monkeypatch.setattr(jobs, "SHOWN_LOG", 20)
    job = api.get(f"jobs/{number}").json
    assert (job["state"], job["log"], job["cut_short"]) == ("FAILURE", api.get(f"jobs/{number}/log").text[-20:], True)


def test_a_damaged_file_is_never_a_whole_download(api):
    api.post(f"jobs/{(number := api.post('jobs', 202, **JOB)['id'])}/cancel")
    (log,) = queue.read_job(api.database.store, number).outputs
    delete_blob(api.database.store, log.content)
    assert "is missing" in api.refusal(f"jobs/{number}/log", 503)


def test_a_waiting_job_can_be_cancelled(api):
    reply = api.app.test_client().post("/api/jobs", json={"sample_list": NAMES[0], "command": "view -s"})
    path = reply.location.removeprefix("/api/")
    assert reply.json["notes"] == ["The list has only one sample id. Put each id on a line of its own."]
    assert api.get(path).json.items() >= {"id": reply.json["id"], "state": "QUEUING", "log": None}.items()
    assert "still QUEUING" in api.refusal(f"{path}/result", 409)
    assert "has not ended" in api.refusal(f"{path}/log", 404)
    assert api.post(f"{path}/cancel").items() >= {"state": "FAILURE", "error": "cancelled", "result": None}.items()


def test_an_unknown_job_is_not_found(api):
    for number in (0, 99_999, 10**30, "9" * 5000, "-1", "..%2Ffiles"):
        api.post(f"jobs/{number}/cancel", 404)
        for end in ("", "/result", "/log"):
            api.get(f"jobs/{number}{end}", 404)


def test_each_way_of_selecting_previews_the_same_and_queues_nothing(api):
    before, files = (
        api.last_job,
        [{"name": name, "version": 1, "samples": len(names)} for name, names in SELECTED.items()],
    )
    for selection in (
        {"tsv_filter": FILTER, "all_samples": False},
        {"samples": [f"{NAMES[0]}, {NAMES[1]}", "", NAMES[2], NAMES[0]]},
        {"sample_list": "\ufeff# chosen\r\n\r\n" + "\r\n".join(NAMES)},
    ):
        preview = api.post("jobs/preview", **selection)
        assert (preview["samples"], preview["files"], preview["built"], preview["command"]) == (NAMES, files, 0, None)
    assert api.post("jobs/preview", tsv_filter="Sex:none", command=PIPE)["total_samples"] == 0
    assert api.last_job == before


def test_a_long_preview_is_cut_and_counted_whole(api, monkeypatch):
    monkeypatch.setattr(subsets, "MOST_SHOWN", 2)
    preview = api.post("jobs/preview", all_samples=True)
    assert (len(preview["samples"]), preview["total_samples"], len(preview["files"]), preview["total_files"]) == (
        2,
        22,
        2,
        3,
    )


@pytest.mark.parametrize(
    "selection",
    [{"tsv_filter": "", "metadata_tsv_name": HOSTILE_TABLE}, {"samples": HOSTILE_SAMPLES}, {"all_samples": True}],
)
def test_the_command_of_a_preview_submits_the_job(api, selection):
    pipe = """view -i 'ID!="$(x)"'"""
    command = api.post("jobs/preview", **selection, command=pipe, combine_first=True)["command"]
    done = CliRunner().invoke(command_line, shlex.split(command)[1:], env={"MUTSTORE_STORE": api.address})
    assert done.exit_code == 0, done.output
    assert api.post(f"jobs/{api.last_job}/cancel")["command"] == pipe


def test_mistakes_name_their_field_and_read_no_file_of_the_server(api, tmp_path):
    (canary := tmp_path / "sample_metadata.tsv").write_text(f"#Sample_ID\n{NAMES[0]}\n")
    before = api.last_job
    for body, field, cause in [
        ({}, None, "Sample selection is required"),
        ({"tsv_filter": "", "all_samples": True}, None, "Use only one of"),
        ({"samples_file": str(canary)}, None, "samples_file: Unknown field"),
        ({"all_samples": True, "user": "another"}, None, "user: Unknown field"),
        ({"samples": NAMES[0]}, None, "samples: Not a valid list"),
        ({"samples": ["\ud800"]}, None, "samples: This is not UTF-8"),
        ({"sample_list": "a\0"}, None, "sample_list: This is not UTF-8"),
        ({"sample_list": str(canary)}, "sample_list", "unknown to the project"),
        ({"sample_list": "a\nb,c"}, "sample_list", "The list: Invalid `sample_list` format (line 2"),
        ({"tsv_filter": "", "metadata_tsv_name": str(canary)}, "tsv_filter", "no table named"),
        ({"tsv_filter": "Colour:red"}, "tsv_filter", "Colour"),
        ({"samples": []}, "samples", "no sample id"),
        ({"all_samples": True}, "command", "needs an option that narrows"),
        ({"samples": NAMES, "command": f"view -S {canary}"}, "command", "Unsupported bcftools view option"),
        ({"samples": NAMES, "command": f"view -i ID=@{canary}"}, "command", "Unsupported bcftools view option"),
        ({"samples": NAMES, "command": "view -r nowhere"}, "command", "nowhere"),
    ]:
        for route in ("jobs", "jobs/preview"):
            error = api.post(route, 400, **{"command": "view -s"} | body)["error"]
            assert (error.get("field"), cause in error["message"]) == (field, True), error
    assert "No sample matches" in api.post("jobs", 400, tsv_filter="Sex:none", command=PIPE)["error"]["message"]
    assert "command: Missing" in api.post("jobs", 400, samples=NAMES)["error"]["message"]
    assert "sample_metadata.tsv" in api.refusal("dimensions", filename=str(canary))
    assert api.last_job == before


def test_a_body_must_be_a_small_json_object(api):
    post = api.app.test_client().post
    bodies = [(json.dumps(JOB), "text/plain"), *((text, "application/json") for text in ("", "{", "[]", "[" * 99_999))]
    for text, kind in bodies:
        assert "must be a JSON object" in post("/api/jobs", data=text, content_type=kind).json["error"]["message"]
    api.post("jobs", 413, sample_list="a" * limits.BODY_BYTES, command=PIPE)


def test_a_full_queue_says_to_come_back(api, monkeypatch):
    monkeypatch.setattr(queue, "MOST_OPEN", 0)
    assert "unfinished" in api.post("jobs", 429, **JOB)["error"]["message"]


def test_only_submitters_on_our_own_pages_change_jobs(api):
    reader, writer = (add_token(api.database.store, name, name == "writer") for name in ("reader", "writer"))
    with ExitStack() as stack:
        app = create_app(api.address, Access(public=True, cors=("https://board.example",)))
        stack.callback(connection_of(app).close)
        script, browser = app.test_client(), app.test_client()
        browser.post("/sign-in", data={"token": writer}, headers=OWN)
        number = script.post("/api/jobs", json=JOB, headers=bearer(writer)).json["id"]
        for client, headers in [
            (script, {}),
            (script, bearer(reader)),
            (script, bearer(writer) | {"Origin": "https://board.example"}),
            (browser, {}),
            (browser, {"Origin": "https://other.example"}),
            (browser, {"Sec-Fetch-Site": "same-site"}),
            (api.app.test_client(), {"Sec-Fetch-Site": "cross-site"}),
        ]:
            for path in ("/api/jobs", f"/api/jobs/{number}/cancel"):
                assert client.post(path, json=JOB, headers=headers).status_code == 403, (path, headers)
        assert browser.get(f"/api/jobs/{number}/cancel").status_code == 405
        assert script.post("/api/jobs/preview", json=JOB).status_code == 200
        assert ["Submit the job" in client.get("/subsets").text for client in (script, browser)] == [False, True]
        writers_jobs = api("jobs", user="writer")["rows"]
        assert [(job["id"], job["state"]) for job in writers_jobs] == [(api.last_job, "QUEUING")]
        assert browser.post(f"/api/jobs/{number}/cancel", headers=OWN).json["error"] == "cancelled"


def test_the_lists_are_those_of_their_commands(api):
    for _ in range(2):
        api.post(f"jobs/{api.post('jobs', 202, **JOB)['id']}/cancel")
    for route, asked in [
        ("jobs", {"newest": 1}),
        ("jobs", {"user": api("jobs")["rows"][0]["user"]}),
        ("files", {}),
        ("files", {"prefix": "result", "include_results_files": "true"}),
        ("dimensions", {}),
        ("dimensions", {"filename": FILES[0]}),
    ]:
        reply = api(route, **asked)
        words = [*shlex.split(reply["command"])[1:], "--format=json"]
        assert reply["rows"]
        assert reply["rows"] == json.loads(
            CliRunner().invoke(command_line, words, env={"MUTSTORE_STORE": api.address}).stdout
        )
    assert api("jobs", newest=1)["notes"] == ["Only the newest 1 are listed."]


def test_a_store_without_a_reference_leads_to_subsets(api):
    client = api.app.test_client()
    assert client.get("/").location == "/subsets"
    for path in NAVIGATION.keys() - {"/", "/subsets"}:
        assert "This store has no reference" in client.get(path).text
    assert "no reference" in api.refusal("frequency", mutation="A5C")
    rules = [rule.rule for rule in api.app.url_map.iter_rules() if not rule.arguments]
    assert [path for path in rules if client.get(path).status_code >= 500] == []


def test_a_query_selects_loaded_samples_and_their_vcf_is_built(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        store.load(write_fasta(tmp_path / "g.fasta", {"a": mutated(302), "b": mutated(902)}), workers=1)
    api = JobsApi(str(tmp_path / "store.db"))
    preview = api.post("jobs/preview", where=substitution(302))
    assert (preview["samples"], preview["files"], preview["built"]) == (["a"], [], 1)
    assert api.post("jobs/preview", 400, where="a &")["error"]["field"] == "where"
    head, *records = downloaded(api.get(f"jobs/{api.run_job(where=substitution(302), command='view -s')}/result").data)
    assert (head.split("\t")[9:], [record.split("\t")[1] for record in records]) == (["a"], ["302"])
    api.close()
