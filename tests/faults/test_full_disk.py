"""A small tmpfs under the store, a copy, TMPDIR or the index cache, which is given more room after each failure."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import mutstore
from tests.builders import parsed, random_bases, run, write_fasta
from tests.faults.children import Child, check_one_clear_line
from tests.faults.model import MUTATIONS, Lab, answers, comparable
from tests.needs import missing

ROOMS = [0, *(4096 * 3**power for power in range(9))]


class Disk:
    def __init__(self, folder):
        self.folder, self._ballast = folder, folder / "ballast"

    @contextmanager
    def leaving(self, room):
        self._ballast.write_bytes(bytes(shutil.disk_usage(self.folder).free - room))
        yield
        self._ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True).returncode:
        missing("this user may not mount a tmpfs")
    yield Disk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


def failures(disk, words, folder, scratch=None):
    """Runs the command with ever more room until it succeeds. Yields after each failure."""
    for count, room in enumerate(ROOMS[1:] if scratch else ROOMS):  # Python passes over a TMPDIR with no room at all
        with disk.leaving(room), Child(words, folder, scratch) as child:
            status = child.wait()
        assert not list(child.scratch.glob("mutstore-*"))
        if not status:
            print(f"\n{count} clear errors, and then it finished with {room // 1024:,} KiB free", end="")
            assert count
            return
        assert status == 1, child.stderr
        check_one_clear_line(child.stderr, disk.folder, "is full", "run the same command again")
        yield
    pytest.fail("it never finished")


@pytest.mark.parametrize("command", ["load", "revise", "withdraw"])
def test_a_write_to_a_full_store_changes_nothing(disk, tmp_path, command):
    with Lab(str(disk.folder / "mutstore.db"), tmp_path, 200) as lab:
        lab.finish(lab.load())
        step = getattr(lab, command)()
        for _ in failures(disk, step.words, tmp_path):
            assert not lab.has_committed(step)
        lab.check(step)


def test_a_copy_to_a_full_disk_is_finished_later(disk, tmp_path):
    target = disk.folder / "backup.db"
    with Lab(str(tmp_path / "mutstore.db"), tmp_path, 200) as lab:
        lab.finish(lab.load())
        lab.finish(lab.revise())
        for _ in failures(disk, ["copy", lab.address, target], tmp_path):
            run("samples", "--store", target, status=1)
    with mutstore.open(target) as copy:
        assert answers(copy) == lab.state.answers()
        assert list(copy.verify()) == []
    assert os.listdir(disk.folder) == ["backup.db"]


def test_a_load_with_a_full_tmpdir_changes_nothing(disk, tmp_path):
    with Lab(str(tmp_path / "mutstore.db"), tmp_path, 600) as lab:
        lab.finish(lab.load())
        step = lab.load()
        for _ in failures(disk, step.words, tmp_path, scratch=disk.folder):
            assert not lab.has_committed(step)
        lab.check(step)


def test_a_full_index_cache_changes_no_answer(disk, tmp_path):
    with Lab(str(tmp_path / "mutstore.db"), tmp_path, 600) as lab:
        lab.finish(lab.load())
        words = ["--store", lab.address, "frequency", *MUTATIONS, "--by", "year", "--where", "!(ward=none)"]
        cached = os.environ | {"MUTSTORE_CACHE": str(disk.folder / "cache")}
        kept = []
        for room in ROOMS[:6]:
            with disk.leaving(room):
                assert comparable("index", parsed(run(*words, env=cached).stdout)) == lab.state.frequencies()
            kept.append(sum(path.is_file() for path in disk.folder.rglob("*")))
        run("--store", lab.address, "verify", env=cached)
    print(f"\n{len(kept)} right answers, with {kept} files in the cache")
    assert kept[0] == 0 < kept[-1]


def test_init_on_a_full_disk_leaves_a_whole_store_or_nothing(disk, tmp_path):
    path, reference = (
        disk.folder / "mutstore.db",
        write_fasta(tmp_path / "reference.fasta", {"virus": random_bases(400_000)}),
    )
    refused = 0
    for room in range(0, 512 << 10, 16 << 10):
        with disk.leaving(room):
            try:
                mutstore.init(path, reference=reference).close()
            except mutstore.StoreError as error:
                assert "the disk is full" in str(error)
                refused += 1
        assert not list(disk.folder.glob(".*"))
        with mutstore.init(path, reference=reference) as store:
            assert list(store.verify()) == []
        path.unlink()
    print(f"\n{refused} of 32 tries were refused, each for lack of room")
    assert 0 < refused < 32
