"""A purge leaves no trace, and it, a revision and a withdrawal each happen all at once."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

import mutstore
from mutstore.store import records
from mutstore.store.snapshot import PurgedMeanwhileError, ask_sliced_tables
from tests.builders import counts, mutated, new_store, run, substitution, write_fasta
from tests.store.dump import dump
from tests.store.inside import backend_of, snapshot_of
from tests.store.test_guarantees import CrashError, answers, crash_at, first_load, load

NAME = "Wanjiru77 swab"


def eventful(store, folder):
    """Only NAME ever has 700 and 800. Only a revision that was replaced shares its 900."""
    first_load(store, folder)
    load(store, folder, {NAME: mutated(100, 700, 900), "d": mutated(900)}, ["2021-02-03", "2021"])
    load(store, folder, {"d": mutated(100)}, ["2021"], replace=True)
    store.load(write_fasta(folder / "mrs-kamau.fasta", {NAME: mutated(100, 800)}), aligned=True, replace=True)
    store.revise(NAME, "c", set={"ward": "7"}, reason="WANJIRU77 and c moved")
    store.revise(NAME, set={"village": "Kangemi"}, date="2020-01-01")


def listed(store):
    return {row.position for bin in range(3) for row in backend_of(store).read_listing("virus", bin, 1, 3000)}


def traces(folder):
    texts = [path.read_bytes().lower() for path in Path(folder).rglob("*") if path.is_file()]
    return [word for word in (b"wanjiru", b"kamau", b"kangemi") if any(word in text for text in texts)]


@pytest.mark.parametrize("withdrawn", [False, True])
def test_no_byte_of_a_purged_sample_stays_in_the_file_or_the_cache(tmp_path, monkeypatch, withdrawn):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("MUTSTORE_CACHE", str(home / "cache"))
    with new_store(home / "a.db", tmp_path) as store, closing(sqlite3.connect(home / "a.db")) as bystander:
        bystander.execute("SELECT * FROM head").fetchall()  # so that closing does not clear the log
        eventful(store, tmp_path)
        if withdrawn:
            store.withdraw(NAME, reason="Mrs Kamau asked")
        list(store.mutations())
        assert len(traces(home)) == 3
        assert b"wanjiru" in traces(home / "cache")
        store.purge(NAME, reason="Wanjiru77 withdrew consent")
        assert traces(home) == []
        assert listed(store) == {100, 200, 900}
        rows = [(r["what"], r["added"], r["replaced"], r["samples"], r["reason"]) for r in store.versions()]
        assert rows[1:] == [
            ("load genomes.fasta", 1, 0, 4, None),
            ("load genomes.fasta", 0, 1, 4, None),
            ("load [purged]", 0, 0, 4, None),
            ("revise ward", 0, 1, 4, "[purged] and c moved"),
            ("revise [purged]", 0, 0, 4, None),
            *[("withdraw [purged]", 0, 0, 4, "[purged]")] * withdrawn,
            ("purge", 0, 0, 4, "[purged] withdrew consent"),
        ]


def test_file_names_go_if_they_gave_no_other_sample_and_longer_names_stay(tmp_path):
    files = {"kamau.fa": ["S1"], "S10.fa": ["S10"], "batch.fa": ["S2", "S3"]}
    with new_store(tmp_path / "a.db", tmp_path) as store:
        store.load([write_fasta(tmp_path / file, dict.fromkeys(names, mutated())) for file, names in files.items()])
        store.withdraw("S3", reason="like s1_rerun and S10, unlike NS1")
        store.purge("S1", "S2")
        loaded, withdrew, _ = store.versions()
        assert loaded["what"] == "load [purged], S10.fa, batch.fa"
        assert withdrew["reason"] == "like [purged]_rerun and S10, unlike NS1"


def test_the_query_goes_that_withdrew_the_sample_along_with_others(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    with new_store(home / "a.db", tmp_path) as store:
        eventful(store, tmp_path)
        store.withdraw(where="sample=a", reason="spoilt")
        store.withdraw(where="village=Kangemi | sample=c", reason="moved away")
        store.purge(NAME)
        assert [row["what"] for row in store.versions()][-3:-1] == [
            "withdraw where sample=a",
            "withdraw where [purged]",
        ]
        assert traces(home) == []


def test_another_machines_cache_is_rebuilt_and_a_reader_under_way_is_told(tmp_path, monkeypatch):
    monkeypatch.setenv("MUTSTORE_CACHE", str(tmp_path / "here"))
    address = tmp_path / "a.db"
    with new_store(address, tmp_path) as store:
        eventful(store, tmp_path)
        assert counts(store, substitution(100), where="ward=7") == {"all": (1, 2, 2, 0)}
        pinned = snapshot_of(store)
        there = os.environ | {"MUTSTORE_CACHE": str(tmp_path / "there")}
        refused = run("--store", address, "purge", NAME, input="n\n", env=there, status=1)
        assert f"erases 1 sample ({NAME})" in refused.stderr
        assert "erases 1 sample" in run("--store", address, "purge", NAME, "--dry-run", "--yes", env=there).stderr
        assert store.info()["samples"] == 5
        assert "backups" in run("--store", address, "purge", NAME, input="y\n", env=there).stderr
        assert traces(tmp_path / "here")
        assert counts(store, substitution(100), where="ward=7", as_of=5) == {"all": (0, 1, 1, 0)}
        assert not traces(tmp_path / "here")
        for read in (pinned.latest_changes, lambda: list(pinned.records([NAME]))):
            with pytest.raises(PurgedMeanwhileError):
                read()
        assert ask_sliced_tables(pinned, lambda snapshot: snapshot.version) == 7
        with pytest.raises(mutstore.MutstoreError, match="nothing was purged: no sample is named 'Wanjiru77 swab'"):
            store.purge("a", NAME)

        load(store, tmp_path, {NAME: mutated(100, 800)}, ["2020-01-01"])
        assert [event["version"] for event in store.show(NAME)["history"]] == [8]


def every_path(store):
    """From slices, from an index made now, and from records, for the newest version and an early one."""
    fresh = [list(store.mutations(min_frequency=0, index=False, as_of=version)) for version in (None, 2)]
    sliced = list(store.frequency([substitution(100), substitution(800)], by="year", index=False))
    return sliced, fresh, answers(store), [{**row, "time": None} for row in store.versions()]


CHANGES = {
    "purge": lambda store: store.purge(NAME),
    "withdraw": lambda store: store.withdraw(NAME, "b", reason="poor"),
    "revise": lambda store: store.revise(NAME, "b", date="2019-03", set={"ward": "8"}),
}


def check_crashes(addresses, folder, monkeypatch, change, steps):
    unbroken, broken = addresses
    with new_store(unbroken, folder) as store:
        eventful(store, folder)
        old = every_path(store)
        change(store)
        new, keys = every_path(store), listed(store)
    seen = []
    with new_store(broken, folder) as store:
        eventful(store, folder)
        # Each try meets the leftovers of the last, so crashes fall within the clearing up as well.
        for step in steps:
            with monkeypatch.context() as patch:
                crash_at(patch, backend_of(store), step)
                try:
                    change(store)
                    break
                except CrashError:
                    seen.append(every_path(store))
        assert (every_path(store), listed(store)) == (new, keys)
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert seen.count(old)
    assert seen.count(new)
    assert dump(broken) == dump(unbroken)


@pytest.mark.parametrize("change", CHANGES)
def test_a_crash_after_any_write_leaves_the_old_or_the_new_version(tmp_path, monkeypatch, change):
    monkeypatch.setattr(records, "INLINE_BYTES", 0)
    addresses = [str(tmp_path / name) for name in ("a.db", "b.db")]
    check_crashes(addresses, tmp_path, monkeypatch, CHANGES[change], range(1, 100))


@pytest.mark.long
def test_a_purge_that_crashes_on_cassandra(new_keyspace, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "INLINE_BYTES", 0)
    addresses = [new_keyspace(), new_keyspace()]
    check_crashes(addresses, tmp_path, monkeypatch, CHANGES["purge"], [3, 9, 100])
    assert "wanjiru" not in repr(dump(addresses[1])).lower()


def test_any_later_write_finishes_a_purge(tmp_path, monkeypatch):
    def full_disk(*_):
        raise mutstore.StoreError("the disk is full")

    with new_store(tmp_path / "a.db", tmp_path) as store:
        eventful(store, tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr(backend_of(store), "erase", full_disk)
            with pytest.raises(mutstore.StoreError, match="hidden but not yet erased: the disk is full"):
                store.purge(NAME)
        with pytest.raises(mutstore.MutstoreError, match="no sample is named"):
            store.show(NAME, as_of=2)
        store.withdraw("a", reason="poor")
    assert b"Wanjiru" not in (tmp_path / "a.db").read_bytes()


def test_readers_see_whole_versions_while_samples_leave(new_address, tmp_path):
    names = [f"s{number}" for number in range(6)]

    def write(store):
        for first, second in zip(names[::2], names[1::2], strict=True):
            store.withdraw(first, reason="poor")
            store.revise(second, date="2019")
            store.purge(second)

    address = new_address()
    with new_store(address, tmp_path) as store, mutstore.open(address) as reader, ThreadPoolExecutor(1) as pool:
        load(store, tmp_path, dict.fromkeys(names, mutated(100)), ["2021"] * len(names))
        writing, seen = pool.submit(write, store), set()
        while not writing.done() or not seen:
            for options in ({"index": False}, {"where": "date>=2000"}):
                with suppress(PurgedMeanwhileError):
                    table = reader.frequency(substitution(100), **options)
                    seen |= {(table.version, row["count"], row["total"]) for row in table}
        writing.result()
    assert seen <= {(version, size, size) for version, size in enumerate([6, 5, 5, 4, 3, 3, 2, 1, 1, 0], 1)}
