"""A task that runs twice, or outlives its write, neither removes committed data nor brings back what has gone."""

import itertools
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace

import pytest

import mutstore
from mutstore.errors import StoreError
from mutstore.genome.sample import Sample
from mutstore.store import records
from mutstore.store.pieces import read_piece
from mutstore.store.writing import SampleRevision, begin_write
from tests.builders import counts, mutated, new_store, substitution
from tests.store.dump import dump, sliced
from tests.store.inside import backend_of, settings_of, snapshot_of
from tests.store.test_guarantees import CrashError, load

# The straggler is held before the first of these calls, and for the two that repeat, before the second too.
PAUSES = [("write_rows", 0), ("write_changes", 0), ("read_log", 0), ("write_records", 0), ("write_chunks", 0)]
PAUSES += [("read_log", 1), ("write_listing", 0), ("write_rows", 1)]


class PausedBackend:
    """The real back end, with something happening just before one call to it."""

    def __init__(self, store, pause, meanwhile):
        self.store, self.pause, self.meanwhile, self.calls = store, pause, meanwhile, []

    def __getattr__(self, name):
        if (name, self.calls.count(name)) == self.pause:
            self.meanwhile()
        self.calls.append(name)
        return getattr(self.store, name)


class Scene:
    """A write that moves `old` from 100 to 200, and adds `new` with 200 and a mutation of its own."""

    numbers = itertools.count(1)

    def __init__(self, store, folder):
        self.store, self.folder, number = store, folder, next(self.numbers)
        self.old, self.new, self.year, self.private_site = (
            f"old{number}",
            f"new{number}",
            str(1700 + number),
            1000 + number,
        )
        self.load({self.old: mutated(100)})
        with new_store(folder / f"{number}.db", folder) as other:
            load(other, folder, {self.old: mutated(200), self.new: mutated(200, self.private_site)}, [self.year] * 2)
            previous = snapshot_of(store).find([self.old])
            self.revisions = [
                SampleRevision(
                    Sample(
                        r.name, r.date, {}, r.sources, [read_piece(backend_of(other), r, piece) for piece in r.pieces]
                    ),
                    previous.get(r.name),
                )
                for r in snapshot_of(other).records([self.old, self.new])
            ]
        self.driver = ExitStack()
        self.write = self.driver.enter_context(begin_write(backend_of(store), settings_of(store)))

    def load(self, genomes):
        load(self.store, self.folder, genomes, [self.year] * len(genomes), replace=True)

    def straggle(self, backend):
        base = copy(self.write.handle.base)
        base.store = backend
        with suppress(StoreError):
            replace(self.write.handle, base=base).stage(self.revisions)

    def carriers(self):
        """Of 100, 200 and 300, and the total; the same by range slices as by the index."""
        scanned, indexed = (
            [counts(self.store, substitution(at), by="year", index=index).get(self.year) for at in (100, 200, 300)]
            for index in (False, True)
        )
        assert scanned == indexed
        return (*(row[0] for row in scanned), scanned[0][2]) if any(scanned) else (0, 0, 0, 0)

    def is_listed(self):
        bin = settings_of(self.store).bin_of(self.private_site)
        return bool(backend_of(self.store).read_listing("virus", bin, self.private_site, self.private_site))

    def committed(self):
        self.write.handle.stage(self.revisions)
        self.write.commit("load", 1, 1)
        return 0, 2, 0, 2

    def settled(self):
        expected = self.committed()
        self.driver.close()
        return expected

    def replaced(self):
        self.settled()
        self.load({self.old: mutated(100), self.new: mutated(300)})
        return 1, 0, 1, 2

    def replaced_and_restored(self):
        self.replaced()
        self.load({self.old: mutated(200)})
        return 0, 1, 1, 2

    def redated(self):
        self.settled()
        self.store.revise(self.new, date="1699")
        return 0, 1, 0, 1

    def withdrawn(self):
        self.settled()
        self.store.withdraw(self.new, reason="spoilt")
        return 0, 1, 0, 1

    def purged(self):
        self.settled()
        self.store.purge(self.old, self.new)
        return 0, 0, 0, 0

    def given_up(self):
        self.driver.close()
        return 1, 0, 0, 1

    def given_up_and_run_again(self):
        self.write.handle.stage(self.revisions)
        self.given_up()
        self.load({self.old: mutated(200), self.new: mutated(200, self.private_site)})
        return 0, 2, 0, 2

    def given_up_and_purged(self):
        self.given_up_and_run_again()
        self.store.purge(self.old, self.new)
        return 0, 0, 0, 0


ENDINGS = ["replaced", "purged", "given_up", "committed", "settled", "replaced_and_restored", "redated", "withdrawn"]
ENDINGS += ["given_up_and_run_again", "given_up_and_purged"]


@pytest.fixture(scope="module")
def shared(new_address, tmp_path_factory):
    address = new_address()
    with new_store(address, tmp_path_factory.mktemp("reference")) as store, mutstore.open(address) as executor:
        yield address, store, backend_of(executor)


def distinct(tables):
    """The embedded store keeps a repeated row twice, and reads it once."""
    return {table: set(map(repr, rows)) for table, rows in tables.items()}


def play(shared, folder, ending, pause):
    address, store, backend = shared
    scene, seen = Scene(store, folder), []
    with scene.driver:
        scene.straggle(
            PausedBackend(backend, pause, lambda: seen.extend([getattr(scene, ending)(), distinct(dump(address))]))
        )
        expected, before = seen
        assert distinct(dump(address)) == before
        assert scene.carriers() == expected
    assert not ("purged" in ending and scene.is_listed())


@pytest.mark.parametrize("ending", ["replaced", "given_up"])
@pytest.mark.long_after(3)
def test_a_straggler_changes_nothing(shared, tmp_path, ending):
    play(shared, tmp_path, ending, ("write_changes", 0))


@pytest.mark.long
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("inline_bytes", [records.INLINE_BYTES, 0], ids=["inline", "chunked"])
def test_a_straggler_changes_nothing_wherever_it_was_held(shared, tmp_path, monkeypatch, ending, inline_bytes):
    monkeypatch.setattr(records, "INLINE_BYTES", inline_bytes)
    for pause in PAUSES:
        play(shared, tmp_path, ending, pause)


@pytest.mark.long_on_cassandra
def test_two_attempts_side_by_side_count_once(shared, tmp_path):
    _, store, backend = shared
    scene = Scene(store, tmp_path)
    with scene.driver:
        for pause in PAUSES:
            scene.straggle(PausedBackend(backend, pause, lambda: scene.write.handle.stage(scene.revisions)))
        scene.write.commit("load", 1, 1)
    assert scene.carriers() == (0, 2, 0, 2)


@pytest.mark.long_on_cassandra
def test_a_task_that_runs_while_its_write_is_cleared_leaves_nothing(shared, tmp_path, monkeypatch):
    address, store, backend = shared
    scene = Scene(store, tmp_path)
    before, read_changes = dump(address), backend_of(store).read_changes
    monkeypatch.setattr(
        backend_of(store), "read_changes", lambda t: (list(read_changes(t)), scene.straggle(backend))[0]
    )
    scene.given_up()
    assert dump(address) == before


@pytest.mark.long_on_cassandra
def test_a_straggler_that_dies_leaves_no_row_for_analysts_to_count(new_address, tmp_path):
    def die():
        raise CrashError

    address = new_address()
    with new_store(address, tmp_path) as store:
        for pause in PAUSES[1:2] + PAUSES[-2:]:
            scene = Scene(store, tmp_path)
            before = sliced(address)
            with suppress(CrashError):
                scene.straggle(
                    PausedBackend(PausedBackend(backend_of(store), pause, scene.given_up), ("read_log", 2), die)
                )
            assert sliced(address) == before
