"""Withdrawn samples in subsets, results and stored files. bcftools judges what a subset holds."""

import gzip
import io
import re

import pytest

import mutstore
from mutstore import MutstoreError, StoreError, UsageError
from mutstore.files.versions import change_files
from mutstore.store.withdrawals import stage_withdrawal_list
from mutstore.store.writing import begin_write
from mutstore.subset import runner
from tests.builders import GENOME, mutated, new_store, write_fasta, write_sheet
from tests.needs import real_data
from tests.store.inside import backend_of, settings_of
from tests.subset.jobs import cli, row_of, run_job
from tests.subset.pipes import Vcf, judged, write_vcf
from tests.subset.stored import _no_worker_starts, every_byte, finished, write_cohort, write_sites  # noqa: F401

pytestmark = [pytest.mark.long_on_cassandra, pytest.mark.filterwarnings("ignore:.*withdrawn")]

RECORDS = [
    "1 10 A G AC=4;AN=6 0/1 1/1 0/1",
    "1 20 A G AC=2;AN=6 0/0 1/1 0/0",
    "1 30 A G,T AC=2,1;AN=6 0/1 0/1 0/2",
    "2 40 A G AC=1;AN=4 0/1 ./. 0/0",
]
WITHOUT = "view -s ^Wanjiru ward.vcf"
LEFT_OUT = "Left out, since they are withdrawn: Wanjiru."


def fill(address, folder):
    """With no reference, so that nothing can be loaded."""
    database = mutstore.init(address)
    rows = [("A", "icu"), ("Wanjiru", "icu"), ("B", "er")]
    sheet = write_sheet(folder / "sample_metadata.tsv", rows, ("#Sample_ID", "Site"))
    database.upload(write_vcf(folder / "ward.vcf", ["A", "Wanjiru", "B"], RECORDS), sheet)
    return database


@pytest.fixture
def ward(new_address, tmp_path):
    with fill(new_address(), tmp_path) as database:
        yield database


@pytest.fixture(scope="module")
def withdrawn(new_address, tmp_path_factory):
    with fill(new_address(), folder := tmp_path_factory.mktemp("withdrawn")) as database:
        database.withdraw("Wanjiru", reason="a swapped tube")
        (folder / "ids.txt").write_text("A\nWanjiru\n")
        yield database, folder


def result(database, folder, task_id):
    return Vcf(gzip.decompress(database.vcf_result(task_id, folder / "result.vcf.gz").read_bytes()).decode())


def check(database, folder, task_id, script):
    ours, theirs = result(database, folder, task_id), judged(script, folder)
    assert (ours.samples, ours.records) == (theirs.samples, theirs.records)
    assert ours.records


def samples_of(database, folder, command="view -s", **choice):
    return result(database, folder, finished(database, command, **choice)).samples


@pytest.mark.parametrize(
    ("words", "script"),
    [
        (["--samples", "A,Wanjiru"], "view -s A"),
        (["--samples-file", "ids.txt"], "view -s A"),
        (["--tsv-filter", "Site:icu"], "view -s A"),
        (["--all-samples", "--command", "view -t 1"], "view -t 1"),
        (["--all-samples", "--command", "view -c 1 -a", "--combine-first"], "view -c 1 -a"),
        (["--all-samples", "--command", "view -G"], "view -G"),
        (["--all-samples", "--command", "view -i 'AC>1'"], "view -i 'AC>1'"),
        (["--tsv-filter", "Site:icu", "--command", "view -e 'GT=\"AA\"'"], "view -e 'GT=\"AA\"' -s A"),
        (["--tsv-filter", "Site:icu", "--command", "view -I"], "view -I -s A"),
        (["--tsv-filter", "Site:icu", "--command", "view -x"], "view -x -s A"),
    ],
)
def test_a_subset_is_that_of_the_file_without_them(withdrawn, words, script, monkeypatch):
    database, folder = withdrawn
    monkeypatch.chdir(folder)
    done = cli(database, "query", "vcf", *words)
    assert LEFT_OUT in done.stderr
    run_job(database, task_id := int(done.stdout.split()[-1]))
    check(database, folder, task_id, f"{WITHOUT} | {script}")
    assert row_of(database, task_id)["warnings"] is None


def test_python_is_warned_and_a_dry_run_and_the_template_agree(withdrawn):
    database, _ = withdrawn
    with pytest.warns(UserWarning, match=LEFT_OUT):
        database.cancel(database.query_vcf(samples=["A", "Wanjiru"]))
    table = database.query_tsv("Site:icu")
    assert (list(table.rows()), table.notes) == ([("A", "ward.vcf")], [LEFT_OUT])
    assert list(database.metadata_template().rows()) == [("A",), ("B",)]


@pytest.mark.parametrize("command", ["view -s Wanjiru", "view --samples=Wanjiru", "view -i 'GT[@ids.txt]=\"AA\"'"])
def test_a_pipe_cannot_name_them_and_alone_they_make_no_job(withdrawn, command):
    database, _ = withdrawn
    with pytest.raises(UsageError, match=r"Do not provide sample names|@ reads a file"):
        database.query_vcf(command, samples="A")
    with pytest.raises(UsageError, match=f"no job was queued. {LEFT_OUT}"):
        database.query_vcf(samples="Wanjiru")


def test_they_can_be_asked_for_and_the_result_says_so(withdrawn):
    database, folder = withdrawn
    task_id = finished(database, samples=["A", "Wanjiru"], include_withdrawn=True)
    check(database, folder, task_id, "view -s A,Wanjiru ward.vcf")
    assert "holds withdrawn samples: Wanjiru." in row_of(database, task_id)["warnings"]


@pytest.mark.long
@pytest.mark.parametrize("combine_first", [False, True])
def test_real_files_are_merged_without_them(new_address, tmp_path, combine_first):
    first, last = (real_data(f"vcf-divbase/HOM_20ind_17SNPs_{end}_10_samples.vcf.gz") for end in ("first", "last"))
    with mutstore.init(new_address()) as database:
        database.upload(first, last)
        database.withdraw("1b_HOM-G55", "1a_HOM-G34", reason="a test")
        task_id = finished(database, "view -c 3", all_samples=True, combine_first=combine_first)
        before, after = ("view", "view -c 3") if combine_first else ("view -c 3", "view")
        script = (
            f"view -s ^1b_HOM-G55 {first} | {before} | keep a.gz; view -s ^1a_HOM-G34 {last} | {before} | keep b.gz; "
            f"merge a.gz b.gz | {after} | bcftools sort"
        )
        check(database, tmp_path, task_id, script)


def test_a_file_of_withdrawn_samples_alone_is_not_read(ward, tmp_path):
    ward.upload(write_vcf(tmp_path / "alone.vcf", ["Z"], ["1 15 A C . 1/1"]))
    ward.withdraw("Z", reason="a test")
    check(ward, tmp_path, finished(ward, "view -t 1", all_samples=True), "view -t 1 ward.vcf")


def test_files_that_overlapped_are_still_joined_by_sample(ward, tmp_path):
    ward.upload(write_vcf(tmp_path / "again.vcf", ["A", "B"], ["1 10 A G . 0/1 0/1"]))
    ward.withdraw("Wanjiru", reason="a test")
    ours, theirs = result(ward, tmp_path, finished(ward, samples="A,B")), judged(WITHOUT, tmp_path)
    assert [re.sub("(AN=4);(\\S+)", r"\2;\1", line) for line in ours.brief] == theirs.brief  # a merge puts AN first


def test_a_job_that_waited_leaves_them_out_or_fails(ward, tmp_path):
    mixed, everyone = ward.query_vcf(samples="A,Wanjiru"), ward.query_vcf("view -t 1", all_samples=True)
    alone = ward.query_vcf(samples="Wanjiru")
    ward.withdraw("Wanjiru", reason="a test")
    for task_id in (mixed, everyone, alone):
        run_job(ward, task_id)
    check(ward, tmp_path, mixed, "view -s A ward.vcf")
    check(ward, tmp_path, everyone, f"{WITHOUT} | view -t 1")
    assert "withdrawn after the job was submitted: Wanjiru." in row_of(ward, mixed)["warnings"]
    assert row_of(ward, alone)["error"] == "all of its samples were withdrawn after it was submitted: Wanjiru"


def test_a_job_that_was_running_says_that_it_holds_them(ward, monkeypatch):
    inputs_of = runner.inputs_of

    def withdrawing(*arguments):
        ward.withdraw("Wanjiru", reason="meanwhile")
        return inputs_of(*arguments)

    monkeypatch.setattr(runner, "inputs_of", withdrawing)
    assert "holds withdrawn samples: Wanjiru." in row_of(ward, finished(ward, samples="A,Wanjiru"))["warnings"]


def test_older_results_and_files_say_whom_they_hold(ward, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in ("view -s", "view -G"):
        finished(ward, command, samples="A,Wanjiru"), finished(ward, command, samples="A")
    assert [row["warnings"] for row in ward.tasks()] == [None] * 4
    ward.withdraw("Wanjiru", reason="a test")
    said = "holds withdrawn samples: Wanjiru."
    assert [row["id"] for row in ward.tasks() if row["warnings"]] == [3, 1]
    assert cli(ward, "task-history", "project").stdout.count(said) == 2
    assert said in cli(ward, "query", "get-vcf-results", 1).stderr
    for name in ("result_of_job_1.vcf.gz", "result_of_job_3.vcf.gz", "ward.vcf"):
        assert f"{name} {said}" in cli(ward, "files", "download", name).stderr
        with pytest.warns(UserWarning, match=said):
            ward.stream(name, io.BytesIO())
    assert "withdrawn" not in cli(ward, "files", "download", "result_of_job_2.vcf.gz", "result_of_job_1.log").stderr
    with pytest.warns(UserWarning, match=said):
        ward.vcf_result(3)
    assert said in " ".join(ward.upload(tmp_path / "ward.vcf").notes)
    change_files(backend_of(ward), ["result_of_job_4.log"], lambda _, entry: entry.drop(entry.versions))
    assert "may count withdrawn ones" in row_of(ward, 4)["warnings"]
    ward.reinstate("Wanjiru")
    assert [row["warnings"] for row in ward.tasks()] == [None] * 4


def test_the_reason_is_on_record_and_there_is_a_way_back(ward, tmp_path):
    assert "Withdrawn as version 1: 1 sample (Wanjiru)" in cli(ward, "withdraw", "Wanjiru", "--reason", "swap").stderr
    assert "Already withdrawn: Wanjiru." in ward.withdraw("Wanjiru", reason="twice")
    with pytest.raises(MutstoreError, match=r"unknown to the project: wanjiru.*as in Wanjiru"):
        ward.withdraw("A", "wanjiru", reason="a slip")
    assert "Not withdrawn: A." in cli(ward, "reinstate", "Wanjiru", "A", "--reason", "no swap").stderr
    assert samples_of(ward, tmp_path, samples="A,Wanjiru") == ["A", "Wanjiru"]
    ward.withdraw("Wanjiru", reason="consent")
    assert samples_of(ward, tmp_path, samples="A,Wanjiru") == ["A"]
    assert [(row["what"], row["reason"], row["samples"]) for row in ward.versions()] == [
        ("withdraw in stored files: Wanjiru", "swap", 0),
        ("reinstate in stored files: Wanjiru", "no swap", 0),
        ("withdraw in stored files: Wanjiru", "consent", 0),
    ]


def test_a_withdrawal_that_broke_off_counts_for_nothing(ward, tmp_path):
    with begin_write(backend_of(ward), settings_of(ward)) as write:
        stage_withdrawal_list(write.handle.base, write.handle.ticket, ["Wanjiru"], "never committed")
    assert samples_of(ward, tmp_path, samples="A,Wanjiru") == ["A", "Wanjiru"]
    ward.withdraw("B", reason="a test")
    assert samples_of(ward, tmp_path, samples="A,B,Wanjiru") == ["A", "Wanjiru"]
    assert "never committed" not in str(backend_of(ward).read_settings("withdrawals"))


@pytest.mark.long
def test_copy_carries_verify_accepts_and_purge_erases_them(ward, new_address, tmp_path):
    mutstore.copy(str(backend_of(ward).address), target := new_address())
    finished(ward, "view -G", samples="A,Wanjiru")
    ward.withdraw("Wanjiru", reason="the nurse from Kisumu")
    ward.withdraw("B", reason="swapped with Wanjiru")
    finished(ward, samples="A,Wanjiru")
    mutstore.copy(str(backend_of(ward).address), target)
    with mutstore.open(target) as copy:
        assert list(copy.query_tsv("").rows()) == [("A", "ward.vcf")]
        assert list(copy.versions()) == list(ward.versions())
        assert list(copy.verify()) == list(ward.verify()) == []
        assert b"kisumu" in every_byte(copy)
    ward.purge("Wanjiru")
    mutstore.copy(str(backend_of(ward).address), target)
    with mutstore.open(target) as copy:
        for database in (ward, copy):
            stored = every_byte(database)
            assert b"wanjiru" not in stored and b"kisumu" not in stored
            assert list(database.verify()) == []
            assert [row["reason"] for row in database.versions()] == ["[purged]", "swapped with [purged]", None]
            assert list(database.query_tsv("").rows()) == [("A", "ward.vcf")]


def test_a_name_that_only_a_withdrawal_still_has_can_be_purged(new_address, tmp_path):
    with mutstore.init(new_address()) as database:
        database.upload(write_vcf(tmp_path / "a.vcf", ["Wanjiru"], ["1 15 A C . 1/1"]))
        database.withdraw("Wanjiru", reason="a test")
        change_files(backend_of(database), ["a.vcf"], lambda _, entry: entry.drop(entry.versions))
        database.purge("Wanjiru")
        assert b"wanjiru" not in every_byte(database)


@pytest.mark.parametrize("damage", ["", '[["Wanj'])
def test_a_lost_list_is_an_error_and_lets_nobody_back_in(ward, damage):
    ward.withdraw("Wanjiru", reason="a test")
    backend_of(ward).write_settings("withdrawals", dict.fromkeys(backend_of(ward).read_settings("withdrawals"), damage))
    with pytest.raises(StoreError, match="lost the list of samples of version 1"):
        ward.query_vcf(samples="Wanjiru")
    assert [row["fault"] for row in ward.verify()] == ["lost list of withdrawn samples"]


@pytest.mark.long
def test_loaded_and_uploaded_samples_are_withdrawn_together_and_come_back_by_a_load(new_address, tmp_path):
    with new_store(new_address(), tmp_path, ploidy=2) as database:
        loaded = write_cohort(tmp_path / "loaded.vcf", {"K": {100}, "Loaded": {100, 200}})
        uploaded = write_cohort(tmp_path / "uploaded.vcf", {"Uploaded": {300}})
        database.load(loaded, write_sites(tmp_path / "Sites.vcf", 600), workers=1, assume_covered=True)
        database.load(write_fasta(tmp_path / "a.fasta", {"Built": mutated(400), "G": GENOME}), workers=1)
        database.upload(uploaded)
        assert "left as they are" in database.withdraw("Uploaded", where="400.", reason="no match")[0]
        database.withdraw("Loaded", "Uploaded", "Built", "Sites", reason="one bad run")
        assert [(row["withdrawn"], row["samples"]) for row in database.versions()][2:] == [(3, 2)]
        everyone = result(database, tmp_path, finished(database, "view -t virus", all_samples=True))
        assert (everyone.samples, [record[1] for record in everyone.records]) == (["K", "G"], ["100", "200"])
        for choice in ({"where": "100."}, {"where": "100.", "as_of": 2}, {"tsv_filter": ""}):
            assert samples_of(database, tmp_path, **choice) == ["K", "G"]
        assert "No query selects withdrawn samples: Built" in cli(database, "query", "vcf", "--where", "100.").stderr

        with pytest.raises(MutstoreError, match=r"load.*replace=True"):
            database.reinstate("Loaded")
        assert (
            "withdrawn in version 3 (one bad run)"
            in cli(database, "load", uploaded, "--assume-covered", status=1).output
        )
        assert database.load(loaded, uploaded, replace=True, workers=1, assume_covered=True).brought_back == [
            "Loaded",
            "Uploaded",
        ]
        assert samples_of(database, tmp_path, samples="Loaded,Uploaded,Built") == ["Loaded", "Uploaded"]
        assert list(database.verify()) == []
