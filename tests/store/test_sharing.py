"""An embedded store among other users, in read-only folders, and on a disk that several hosts have mounted."""

import os
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import mutstore
from mutstore.store import lease
from mutstore.store.embedded.file import ONE_HOST
from mutstore.store.embedded.sqlite import read_header
from tests.builders import MUTSTORE, counts, mutated, new_store, run, substitution, write_fasta
from tests.needs import missing, program, second_account
from tests.store.formats.frozen import restore
from tests.store.inside import backend_of


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def open_folder():
    """One that every user may enter, with a umask that hides nothing."""
    umask = os.umask(0)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
    os.umask(umask)


def small_store(path, inputs):
    with new_store(path, inputs) as store:
        store.load(write_fasta(inputs / "one.fasta", {"one": mutated(100)}), workers=1)
    return path


def readable_by_another(folder):
    command = ["find", folder, "-type", "f", "-readable", "-printf", "%f\n"]
    return subprocess.run(command, capture_output=True, text=True, cwd="/", **second_account()).stdout.split()


def test_another_user_reads_no_store_journal_copy_or_index(open_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MUTSTORE_CACHE", str(open_folder / "cache"))
    (open_folder / "control").touch()
    run("copy", path := small_store(open_folder / "a.db", tmp_path), open_folder / "copy.db")
    with mutstore.open(path) as store:
        list(store.mutations())
        with backend_of(store).file.transaction(None) as connection:
            connection.execute("UPDATE head SET turn = turn + 1")
            assert (open_folder / "a.db-journal").exists() and any((open_folder / "cache/index").iterdir())
            assert readable_by_another(open_folder) == ["control"]


def test_a_store_stays_shared_with_its_group(open_folder, tmp_path):
    """As docs/stores.md does it."""
    account = second_account()
    os.chown(open_folder, -1, account["group"])
    open_folder.chmod(0o2770)
    path = small_store(open_folder / "a.db", tmp_path)
    path.chmod(0o660)
    with mutstore.open(path) as store:
        store.purge("one")
        with backend_of(store).file.transaction(None) as connection:
            connection.execute("UPDATE head SET turn = turn + 1")
            assert sorted(readable_by_another(open_folder)) == ["a.db", "a.db-journal"]
    assert (mode_of(path), path.stat().st_gid) == (0o660, account["group"])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replaced_output_keeps_its_mode(tmp_path, mode):
    with mutstore.open(small_store(tmp_path / "a.db", tmp_path)) as store:
        (output := tmp_path / "out.vcf").touch()
        output.chmod(mode)
        store.export_vcf(output)
    assert output.stat().st_size and mode_of(output) == mode


def obeying_modes(*words, status=0):
    """Root ignores them, unless it gives up the right to."""
    prefix = [program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    done = subprocess.run([*prefix, MUTSTORE, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status and "fault of its own" not in done.stderr, done.stderr
    return done


def leave_a_log(path):
    """As an earlier release did when it was killed: the last write is only in the write-ahead log."""
    change = "UPDATE versions SET reason = 'only in the log' WHERE version = 1"
    script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", script, path, change], check=True)
    Path(f"{path}-shm").unlink()


@pytest.mark.long_after(2)
@pytest.mark.parametrize("locked", ["folder", "file"])
@pytest.mark.parametrize("kind", ["today's", "format 1", "format 1 with a log"])
def test_a_read_only_store_is_asked_and_restored_and_gains_no_side_file(tmp_path, kind, locked):
    (folder := tmp_path / "backups").mkdir()
    restore(1, str(path := folder / "a.db"))
    if kind == "today's":
        run("verify", "--repair", "--store", path)
    elif kind == "format 1 with a log":
        leave_a_log(path)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    (folder if locked == "folder" else path).chmod(0o555)
    asked = ["frequency", "pol:301.", "--by", "month", "--no-index", "--store"]
    output = obeying_modes(*asked, path).stdout
    assert ("only in the log" in obeying_modes("versions", "--store", path).stdout) == kind.endswith("log")
    for words in (["verify"], ["files", "ls"], ["task-history", "user"], ["mutations"]):
        obeying_modes(*words, "--store", path)
    obeying_modes("copy", path, tmp_path / "restored.db")
    assert run(*asked, tmp_path / "restored.db").stdout == output != ""
    revision = ["revise", "SIM0001", "--set", "ward=1", "--store", path]
    assert "is read-only" in obeying_modes(*revision, status=1).stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before

    (folder if locked == "folder" else path).chmod(0o700)
    obeying_modes(*revision)
    assert ("only in the log" in run("versions", "--store", path).stdout) == kind.endswith("log")
    assert list(folder.iterdir()) == [path]


def test_read_only_side_files_of_an_earlier_release_block_no_write(tmp_path):
    restore(1, str(path := tmp_path / "a.db"))
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").touch(0o444)
    obeying_modes("revise", "SIM0001", "--set", "ward=1", "--store", path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.long
def test_a_store_that_an_earlier_release_has_open_is_left_alone(tmp_path):
    restore(1, str(path := tmp_path / "a.db"))
    script = f"import sqlite3; db = sqlite3.connect({str(path)!r}); print(*db.execute('SELECT 1 FROM head')); input()"
    with subprocess.Popen([sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert "is open in an earlier mutstore" in run("info", "--store", path, status=1).stderr
        other.communicate(b"\n")
    run("info", "--store", path)
    assert not read_header(path).has_log


@contextmanager
def mounted(folder, view, *options):
    """Another host's view of a folder: it shares no memory with the others."""
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        missing("mounting a folder needs root and FUSE")
    view.mkdir()
    uncached = "attr_timeout=0,entry_timeout=0,negative_timeout=0"
    subprocess.run([program("bindfs"), "--multithreaded", "-o", uncached, *options, folder, view], check=True)
    try:
        yield view
    finally:
        subprocess.run(["umount", "--lazy", view], check=True)


@pytest.mark.long
def test_two_hosts_load_one_store_side_by_side(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    small_store(disk / "a.db", tmp_path)

    def work(host):
        for turn in range(6):
            genomes = {f"{host.name}-{turn}-{n}": mutated(100, 200 + n) for n in range(50)}
            run("load", write_fasta(tmp_path / f"{host.name}.fasta", genomes), "--store", host / "a.db")
            run("frequency", substitution(100), "--no-index", "--store", host / "a.db")

    options = ["--enable-lock-forwarding", "-o", "direct_io"]
    with (
        mounted(disk, tmp_path / "first", *options) as first,
        mounted(disk, tmp_path / "second", *options) as second,
        ThreadPoolExecutor() as pool,
    ):
        list(pool.map(work, [first, second, disk]))  # the last is the file server itself
    with mutstore.open(disk / "a.db") as store:
        assert counts(store, substitution(100), index=False) == {"all": (901, 901, 901, 0)}
        assert list(store.verify()) == []


def test_where_hosts_do_not_share_locks_a_store_is_only_read(tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    small_store(disk / "a.db", tmp_path)
    with mounted(disk, tmp_path / "view", "-o", "subtype=sshfs") as view:
        with mutstore.open(view / "a.db") as store:
            assert counts(store, substitution(100), index=False) == {"all": (1, 1, 1, 0)}
            with pytest.raises(mutstore.StoreError, match=r"only be read here: .* is fuse\.sshfs"):
                store.withdraw("one", reason="test")
        monkeypatch.setenv(ONE_HOST, "1")
        with mutstore.open(view / "a.db") as store:
            store.withdraw("one", reason="test")


def test_a_reader_that_holds_everyone_up_costs_no_writer_its_lease(monkeypatch):
    clock = iter([0, 1, 300, *range(301, 400)])
    monkeypatch.setattr(lease.time, "monotonic", lambda: next(clock))
    watch, holder = lease.HeartbeatWatch(), lease.new_holder()
    verdicts = [watch.is_gone(holder, 7) for _ in range(60)]
    monkeypatch.undo()
    assert not any(verdicts[:40]) and verdicts[-1]


def test_an_output_to_standard_output_keeps_what_the_file_had(tmp_path):
    (log := tmp_path / "log").write_text("before\n")
    with log.open("a") as appended:
        command = [MUTSTORE, "export", "-o", "/dev/stdout", "--store", small_store(tmp_path / "a.db", tmp_path)]
        subprocess.run(command, stdout=appended, check=True)
    assert log.read_text().startswith("before\nsample\t")
