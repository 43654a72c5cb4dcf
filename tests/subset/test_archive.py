"""A load keeps its VCFs as stored files, and a subset query then sees the calls that other questions see."""

import itertools
import random

import pytest

import mutstore
from mutstore.files.vcf_index import source_vcfs
from mutstore.files.versions import read_files
from tests.builders import mutated, new_store, write_fasta
from tests.store.inside import backend_of
from tests.store.test_guarantees import CrashError, crash_at
from tests.subset.stored import (  # noqa: F401
    CONTIGS,
    _no_worker_starts,
    content,
    queried,
    versions,
    write_cohort,
    write_sites,
)

COHORT = {"A": {100, 200}, "B": {200}, "C": {300}}


@pytest.fixture
def database(tmp_path):
    with new_store(tmp_path / "a.db", tmp_path, CONTIGS, ploidy=2) as database:
        yield database


def sources(database):
    return {file.name: held.samples for file, held in source_vcfs(backend_of(database))}


def said(report, words):
    return any(words in note for note in report.notes)


@pytest.mark.long
def test_a_vcf_is_kept_once_and_follows_its_samples_calls(new_address, tmp_path):
    with new_store(new_address(), tmp_path, CONTIGS, ploidy=2) as database:
        path = write_cohort(tmp_path / "cohort.vcf", COHORT)
        database.load(path, assume_covered=True)
        assert database.load(path, assume_covered=True).unchanged == 3
        assert versions(database) == {"cohort.vcf": [1]}
        assert content(database, "cohort.vcf") == path.read_bytes()

        report = database.load(write_cohort(tmp_path / "again.vcf", {"C": {400}}), replace=True, assume_covered=True)
        assert said(report, "new version, without the replaced samples: cohort.vcf")
        assert sources(database) == {"again.vcf": ["C"], "cohort.vcf": ["A", "B"]}
        assert content(database, "cohort.vcf", 0) == path.read_bytes()
        assert queried(database, tmp_path, *"ABC") == COHORT | {"C": {400}}


def test_a_corrected_file_is_a_new_version_and_another_batch_gets_another_name(database, tmp_path):
    database.load(write_cohort(tmp_path / "calls.vcf", COHORT), assume_covered=True)
    database.load(write_cohort(tmp_path / "calls.vcf", COHORT | {"B": {250}}), replace=True, assume_covered=True)
    report = database.load(
        [write_cohort(tmp_path / name / "calls.vcf", {name: {100}}) for name in "DE"], assume_covered=True
    )
    assert said(report, "another name, since theirs was taken: calls~2.vcf, calls~3.vcf")
    database.load(write_cohort(tmp_path / "E" / "calls.vcf", {"E": {500}}), replace=True, assume_covered=True)
    assert versions(database) == {"calls.vcf": [1, 2], "calls~2.vcf": [1], "calls~3.vcf": [1, 2]}
    assert sources(database) == {"calls.vcf": [*"ABC"], "calls~2.vcf": ["D"], "calls~3.vcf": ["E"]}


def test_a_load_may_keep_no_vcf_and_still_retires_earlier_calls(database, tmp_path):
    database.load(write_cohort(tmp_path / "first.vcf", COHORT), assume_covered=True)
    again = write_cohort(tmp_path / "again.vcf", {"C": {400}, "D": {100}})
    database.load(again, replace=True, keep_vcfs=False, assume_covered=True)
    assert sources(database) == {"first.vcf": ["A", "B"]}
    assert queried(database, tmp_path, "C", "D") == {"C": {400}, "D": {100}}
    assert database.load(again, assume_covered=True).unchanged == 2
    assert sources(database) == {"again.vcf": ["C", "D"], "first.vcf": ["A", "B"]}


def test_a_lone_column_goes_by_the_samples_name(database, tmp_path):
    database.load(write_cohort(tmp_path / "P1.vcf", {"SAMPLE": {100}}), assume_covered=True)
    database.load(write_cohort(tmp_path / "run.vcf", {"x.bam": {200}}), sample="P2", assume_covered=True)
    database.load(write_sites(tmp_path / "P3.vcf", 300), assume_covered=True)
    assert sources(database) == {"P1.vcf": ["P1"], "P3.vcf": [], "run.vcf": ["P2"]}
    assert queried(database, tmp_path, "P1", "P2", "P3") == {"P1": {100}, "P2": {200}, "P3": {300}}


def test_rejected_samples_and_refused_loads_leave_nothing(database, tmp_path):
    database.load(write_cohort(tmp_path / "first.vcf", COHORT), assume_covered=True)
    second = write_cohort(tmp_path / "second.vcf", {"A": {700}, "D": {800}})
    with pytest.raises(mutstore.MutstoreError, match="`strict=True`"):
        database.load(second, strict=True, assume_covered=True)
    assert list(read_files(backend_of(database))) == ["first.vcf"]
    assert said(database.load(second, assume_covered=True), "without the columns of rejected samples: second.vcf")
    assert said(
        database.load(write_cohort(tmp_path / "copy.vcf", {"B": {200}}), assume_covered=True),
        "already have the same calls",
    )
    assert sources(database) == {"first.vcf": [*"ABC"], "second.vcf": ["D"]}


def test_a_file_goes_when_other_inputs_replace_all_its_samples(database, tmp_path):
    database.load(write_cohort(tmp_path / "one.vcf", {"A": {100}}), assume_covered=True)
    report = database.load(write_fasta(tmp_path / "a.fasta", {"A": mutated(200)}), replace=True, assume_covered=True)
    assert said(report, "all their samples were replaced: one.vcf")
    assert versions(database) == {}
    assert queried(database, tmp_path, "A") == {"A": {200}}


def test_files_of_other_contigs_stay(database, tmp_path):
    database.load([write_cohort(tmp_path / f"{contig}.vcf", COHORT, contig) for contig in CONTIGS])
    (read := tmp_path / "read.bed").write_text("plasmid\t0\t3000\n")
    database.load(write_cohort(tmp_path / "new.vcf", {"A": {900}}, "plasmid"), replace=True, coverage=read)
    assert sources(database) == {"new.vcf": ["A"], "plasmid.vcf": ["B", "C"], "virus.vcf": [*"ABC"]}


def test_a_file_that_adds_a_contig_takes_the_place_of_the_one_that_it_repeats(database, tmp_path):
    database.load(old := write_cohort(tmp_path / "old.vcf", {"A": {100}}), assume_covered=True)
    plasmid = write_cohort(both := tmp_path / "both.vcf", {"A": {900}}, "plasmid").read_text().splitlines(True)[-1]
    both.write_text(old.read_text() + plasmid)
    database.load(both, replace=True, assume_covered=True)
    assert sources(database) == {"both.vcf": ["A"]}


def test_an_uploaded_file_is_not_changed_but_warned_of(database, tmp_path):
    database.upload(path := write_cohort(tmp_path / "mine.vcf", COHORT))
    database.load(path, assume_covered=True)
    report = database.load(write_cohort(tmp_path / "new.vcf", {"A": {900}}), replace=True, assume_covered=True)
    assert said(report, "still read earlier calls of replaced samples from mine.vcf")
    assert versions(database) == {"mine.vcf": [1], "new.vcf": [1]}


def test_a_crash_after_any_write_leaves_files_and_calls_of_one_version(database, tmp_path, monkeypatch):
    database.load(
        [write_cohort(tmp_path / "abc.vcf", COHORT), write_cohort(tmp_path / "d.vcf", {"D": {100}})],
        assume_covered=True,
    )
    new = write_cohort(tmp_path / "new.vcf", {"A": {900}, "D": {900}})
    expected = {1: sources(database), 2: {"abc.vcf": ["B", "C"], "new.vcf": ["A", "D"]}}
    seen = set()
    for step in itertools.count(1):
        with monkeypatch.context() as patch:
            crash_at(patch, backend_of(database), step)
            try:
                database.load(new, replace=True, assume_covered=True)
                break
            except CrashError:
                seen.add(version := database.info()["version"])
                assert sources(database) == expected[version]
    assert seen == {1, 2}
    assert versions(database) == {"abc.vcf": [1, 2], "new.vcf": [1]}


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 12))])
def test_after_any_loads_each_sample_is_in_one_file_with_its_calls(database, tmp_path, seed):
    chance, expected = random.Random(seed), {}
    for _ in range(10):
        given = {name: {chance.choice([100, 200, 300])} for name in chance.sample("ABCDE", chance.randint(1, 3))}
        replace = chance.random() < 0.6
        path = write_cohort(tmp_path / chance.choice(["x.vcf", "y.vcf"]), given)
        if replace or any(expected.get(name, own) == own for name, own in given.items()):
            database.load(path, replace=replace, assume_covered=True)
            expected = expected | given if replace else given | expected
    assert queried(database, tmp_path, *expected) == expected
