"""What a killed run leaves is private, and the next run clears it."""

import os
import signal
import subprocess
import time

import pytest

from mutstore.scratch import clear_abandoned, working_folder
from tests.builders import MUTSTORE, mutated, new_store, run, write_fasta


@pytest.fixture(scope="module")
def genomes(tmp_path_factory):
    records = {f"patient{n}": mutated(100, 200 + n % 2000) for n in range(4000)}
    return write_fasta(tmp_path_factory.mktemp("genomes") / "genomes.fasta", records)


def files_in(folder):
    return [name for parent, _, names in os.walk(folder) if parent != str(folder) for name in names]


def kill_once_it_has_written(folder, *words):
    """TMPDIR is the folder, so no later run has the same one."""
    command, environment = [MUTSTORE, *map(str, words)], os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        while not files_in(folder):
            assert process.poll() is None
            time.sleep(0.001)
        os.killpg(process.pid, signal.SIGKILL)
    assert files_in(folder)
    assert all(left.stat().st_mode & 0o077 == 0 for left in folder.iterdir())


@pytest.mark.long
@pytest.mark.parametrize("clearer", ["any command", "purge"])
@pytest.mark.parametrize("job", ["load", "export"])
def test_a_killed_runs_files_are_cleared(genomes, tmp_path, job, clearer):
    (left := tmp_path / "left").mkdir()
    with new_store(path := tmp_path / "a.db", tmp_path) as store:
        store.load(genomes)
        words = ["load", genomes] if job == "load" else ["export", "-o", left / "calls.vcf"]
        kill_once_it_has_written(left, *words, "--store", path)
        store.purge("patient1") if clearer == "purge" else run("info", "--store", path)
    assert list(left.iterdir()) == []


def test_a_folder_in_use_is_not_cleared_and_a_purge_names_it(tmp_path):
    with new_store(tmp_path / "a.db", tmp_path) as store, working_folder() as folder:
        store.load(write_fasta(tmp_path / "one.fasta", {"one": mutated(100)}), workers=1)
        (folder / "log").touch()
        assert str(folder) in "".join(store.purge("one"))
        assert (folder / "log").exists()
    assert not folder.exists()


def test_another_hosts_folder_is_left_alone(tmp_path):
    """Its lock cannot be seen from here."""
    with working_folder(tmp_path) as ours:
        (theirs := ours.with_name(".mutstore-work-00000000-busy")).mkdir()
        (abandoned := ours.with_name(f"{ours.name}-killed")).mkdir()
        clear_abandoned(tmp_path)
        assert (theirs.exists(), abandoned.exists()) == (True, False)
