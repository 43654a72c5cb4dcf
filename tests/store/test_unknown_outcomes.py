"""A conditional write that times out may or may not have been applied."""

import itertools

import pytest

import mutstore
from mutstore.engine.progress import SILENT
from mutstore.errors import StoreError
from mutstore.store import lease
from mutstore.store.writing import StoreWrite
from tests.builders import new_store
from tests.store.dump import dump
from tests.store.inside import backend_of, snapshot_of
from tests.store.test_guarantees import answers, first_load, second_load

pytestmark = pytest.mark.long_on_cassandra


def time_out(patch, backend, step, applied):
    """The answer to one conditional write is lost."""
    real, counter = backend.swap_head, itertools.count()

    def swap_head(old, new, *versions):
        if next(counter) != step:
            return real(old, new, *versions)
        if applied:
            real(old, new, *versions)
        raise StoreError("no answer")

    patch.setattr(backend, "swap_head", swap_head)


@pytest.mark.parametrize("applied", [True, False])
@pytest.mark.parametrize("step", [1, 2, 3, 4], ids=["ticket", "commit", "settling", "settled"])
@pytest.mark.long_after(4)
def test_a_lost_answer_frees_the_lease_and_the_same_load_finishes(new_address, tmp_path, monkeypatch, step, applied):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 3600)
    unbroken, broken = new_address(), new_address()
    with new_store(unbroken, tmp_path) as other, new_store(broken, tmp_path) as store:
        first_load(other, tmp_path)
        first_load(store, tmp_path)
        old = answers(other)
        second_load(other, tmp_path)
        with monkeypatch.context() as patch:
            time_out(patch, backend_of(store), step, applied)
            if step > 2:
                assert second_load(store, tmp_path).version == 2
            else:
                with pytest.raises(StoreError, match="version 2 may or may not" if step == 2 else "^no answer"):
                    second_load(store, tmp_path)
        assert backend_of(store).read_log()[0].holder == ""
        assert answers(store) == (answers(other) if step > 2 or (step == 2 and applied) else old)
        second_load(store, tmp_path)
        assert answers(store) == answers(other)
    assert dump(broken) == dump(unbroken)


def test_heartbeats_whose_answers_were_lost_do_not_cost_the_lease(new_address, tmp_path, monkeypatch):
    with new_store(new_address(), tmp_path) as store:
        write_lease = lease.Lease(backend_of(store), SILENT)
        write = StoreWrite(write_lease, snapshot_of(store))
        with monkeypatch.context() as patch:
            time_out(patch, backend_of(store), 0, applied=True)
            with pytest.raises(StoreError):
                write_lease.change()
        assert write.commit("nothing") == store.info()["version"] == 1
        write_lease.release()


def test_a_commit_that_landed_before_the_lease_passed_on_is_reported_as_done(new_address, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 3600)
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0)
    address = new_address()
    with new_store(address, tmp_path) as store, mutstore.open(address) as other:
        real = backend_of(store).swap_head

        def repeated_after_a_takeover(old, new, *versions):
            if versions and real(old, new, *versions):
                lease.Lease(backend_of(other), SILENT).release()
            return real(old, new, *versions)

        monkeypatch.setattr(backend_of(store), "swap_head", repeated_after_a_takeover)
        assert first_load(store, tmp_path).version == 1
        assert store.info()["samples"] == 3
