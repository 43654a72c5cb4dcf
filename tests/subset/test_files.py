"""Stored files, through the command line."""

import hashlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

import mutstore
from mutstore.cli.commands import mutstore as command_line
from mutstore.files.versions import change_files, listed_versions, read_files
from mutstore.store.blobs import BLOB_CHUNK
from mutstore.store.cassandra.timeuuid import timestamp_of_now
from mutstore.store.protocol import EntrySwap
from tests.store.inside import backend_of
from tests.subset.jobs import SITES, write_vcf


@pytest.fixture(scope="module")
def shared(new_address):
    with mutstore.init(new_address()) as database:
        yield database


@pytest.fixture
def database(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield shared
    change_files(backend_of(shared), list(read_files(backend_of(shared))), lambda _, entry: entry.drop(entry.versions))


@pytest.fixture
def run(database):
    def invoke(*words, status=0):
        done = CliRunner().invoke(command_line, ["--store", str(backend_of(database).address), *map(str, words)])
        assert done.exit_code == status, done.output
        return done

    return invoke


def local(name, text):
    Path(name).write_text(text)
    return name


def test_versions_are_listed_and_downloaded(run):
    run("files", "upload", local("notes.txt", "one"), local("result_of_job_7.log", "log"))
    run("files", "upload", "--file-list", local("list", f"\n{local('notes.txt', 'second')}\r\n"))
    assert run("files", "ls").stdout == "notes.txt\n"
    assert run("files", "ls", "-r", "res").stdout == "result_of_job_7.uploaded.log\n"
    name, version, size, _, digest = run("files", "ls", "-l").stdout.splitlines()[1].split("\t")
    assert (name, version, size, digest) == ("notes.txt", "2", "6", hashlib.sha256(b"second").hexdigest())
    assert len(run("files", "ls", "--versions").stdout.splitlines()) == 3
    assert run("files", "stream", "notes.txt:1").stdout == "one"
    run("files", "download", "notes.txt:1")
    assert Path("notes.txt").read_text() == "one"
    run("files", "download-all", "--download-dir", "all/new")
    assert {path.name: path.read_text() for path in Path("all/new").iterdir()} == {"notes.txt": "second"}
    assert "has no version 3. It has 1, 2" in run("files", "stream", "notes.txt:3", status=1).stderr
    assert "two files" in run("files", "download", "notes.txt", "notes.txt:1", status=2).stderr
    assert "no stored file is named x" in run("files", "download", "notes.txt", "x", status=1).stderr


def test_a_removed_file_is_hidden_and_restorable_for_30_days(run, database):
    run("files", "upload", write_vcf(Path("a.vcf"), "ABC", SITES), local("b.txt", "b"))
    run("files", "rm", "a.vcf", "--dry-run")
    run("files", "rm", "a.vcf", "absent", status=1)
    run("files", "rm", "a.vcf:1", status=2)
    assert run("files", "ls").stdout == "a.vcf\nb.txt\n"
    run("files", "rm", "a.vcf")
    assert (run("files", "ls").stdout, run("files", "ls", "--removed").stdout) == ("b.txt\n", "a.vcf\n")
    assert run("dimensions", "show", "--unique-samples").stdout == "sample\n"
    assert "files restore" in run("files", "stream", "a.vcf", status=1).stderr
    run("files", "restore", "a.vcf")
    assert run("files", "stream", "a.vcf").stdout == Path("a.vcf").read_text()

    blob = listed_versions(backend_of(database))["a.vcf"][0].content
    long_ago = (datetime.now(UTC) - timedelta(days=31)).isoformat()
    change_files(backend_of(database), ["a.vcf"], lambda _, entry: setattr(entry, "removed", long_ago))
    assert "last 30 days" in run("files", "restore", "a.vcf", status=1).stderr
    run("files", "rm", "b.txt")
    assert list(backend_of(database).read_chunks([blob.key(0)])) == [None]


@pytest.mark.parametrize("name", ["-x.txt", "O'Brien\"; DROP TABLE é 中.txt", "=1+1", "a b\\c"])
def test_a_name_stays_text(run, name):
    run("files", "upload", "--", local(name, name))
    run("files", "download", "--download-dir", "out", "--", name)
    assert Path("out", name).read_text() == name


def test_if_one_file_is_refused_none_is_stored(run):
    cut = write_vcf(Path("cut.vcf"), "ABC", SITES)
    cut.write_text(cut.read_text()[:-6])
    assert "cut.vcf, line 7" in run("files", "upload", local("fine.txt", ""), cut, status=1).stderr
    assert "does not begin as a VCF" in run("files", "upload", local("x.vcf", "a,b\n"), status=1).stderr
    assert "no such file" in run("files", "upload", "fine.txt", "absent", status=1).stderr
    assert run("files", "ls").stdout == ""


def test_a_whole_last_record_needs_no_line_end(run):
    whole = write_vcf(path := Path("a.vcf"), "ABC", SITES).read_text()
    path.write_text(whole[:-1])
    assert "no line end" in run("files", "upload", path).stderr
    assert run("files", "stream", "a.vcf").stdout == whole


def test_dimensions(run):
    run("files", "upload", write_vcf(Path("a.vcf"), "CAB", SITES), write_vcf(Path("b.vcf"), "AD", {5: ["0/1"] * 2}))

    def shown(*words):
        return [line.split("\t") for line in run("dimensions", "show", *words).stdout.splitlines()[1:]]

    assert [row[:2] + row[3:] for row in shown("--sample-names-limit", 2)] == [
        ["a.vcf", "1", "3", "1", "chr1", "3", "C,A,..."],
        ["b.vcf", "1", "1", "1", "chr1", "2", "A,D"],
    ]
    assert shown("--unique-samples") == [["A"], ["B"], ["C"], ["D"]]
    assert shown("--unique-scaffolds") == [["chr1"]]
    assert shown("--cached-vcf-files") == [["a.vcf", "1"], ["b.vcf", "1"]]
    assert shown("--filename", "b.vcf", "--sample-names-stdout") == [["b.vcf", "A"], ["b.vcf", "D"]]
    shown("--sample-names-output", "names.tsv")
    assert len(Path("names.tsv").read_text().splitlines()) == 6
    run("dimensions", "show", "--sample-names-output", "names.tsv", "--sample-names-stdout", status=2)


def test_damage_is_never_served_and_is_mended(run, database):
    run("files", "upload", path := write_vcf(Path("a.vcf"), "ABC", SITES))
    store = backend_of(database)
    (file,) = listed_versions(store)["a.vcf"]
    assert "intact" in run("dimensions", "update").stdout
    store.delete_chunks([file.dimensions.key(0)])
    assert "dimensions update" in run("dimensions", "show", status=1).stderr
    assert "rebuilt" in run("dimensions", "update").stdout
    assert "A,B,C" in run("dimensions", "show").stdout

    (chunk,) = store.read_chunks([file.content.key(0)])
    store.delete_chunks([file.content.key(0)])
    after_the_deletion = None if isinstance(store.address, Path) else timestamp_of_now()
    store.write_chunks(after_the_deletion, [(file.content.key(0), chunk[:-1] + bytes([chunk[-1] ^ 1]))])
    assert "fails its checksum" in run("files", "download", "a.vcf", "--download-dir", "out", status=1).stderr
    assert list(Path("out").iterdir()) == []
    assert "a.vcf. Upload" in run("dimensions", "update", status=1).stderr
    run("files", "upload", path)
    assert run("files", "stream", "a.vcf").stdout == path.read_text()


def test_uploads_at_once_each_get_a_version(database):
    def upload(number):
        Path(str(number)).mkdir()
        with mutstore.open(str(backend_of(database).address)) as own:
            return next(iter(own.upload(local(f"{number}/same.txt", str(number)))))["version"]

    with ThreadPoolExecutor(4) as pool:
        versions = list(pool.map(upload, range(4)))
    assert sorted(versions) == [1, 2, 3, 4]
    assert [database.download(f"same.txt:{version}")[0].read_text() for version in versions] == list("0123")


_KILLED_PART_WAY = """
import os, signal, sys, mutstore
from mutstore.store import blobs
checksum = blobs._checksum
blobs._checksum = lambda key, data: os.kill(os.getpid(), signal.SIGKILL) if key.number == 70 else checksum(key, data)
mutstore.open(sys.argv[1]).upload("big.bin")
"""


def test_a_killed_upload_lists_nothing_and_is_cleared_away(run, database):
    run("files", "upload", local("big.bin", "before"))
    Path("big.bin").write_bytes(os.urandom(100) * (BLOB_CHUNK * 72 // 100))
    store = backend_of(database)
    assert subprocess.run([sys.executable, "-c", _KILLED_PART_WAY, str(store.address)]).returncode == -signal.SIGKILL
    assert run("files", "stream", "big.bin").stdout == "before"
    (loose,) = read_files(store)["big.bin"].loose
    run("files", "upload", local("other.txt", ""))
    assert read_files(store)["big.bin"].loose == []
    assert set(store.read_chunks(list(map(loose.blob.key, loose.blob.chunks)))) == {None}


def test_entries_change_together_and_only_from_their_current_values(database):
    store, odd = backend_of(database), "O'Brien\"; -- 中"
    assert store.swap_entries("test", {"a": EntrySwap(None, "1"), odd: EntrySwap(None, odd)})
    assert not store.swap_entries("test", {"a": EntrySwap("1", "2"), odd: EntrySwap(None, "x")})
    assert store.read_entries("test") == {"a": "1", odd: odd}
    assert store.swap_entries("test", {"a": EntrySwap("1", None)})
    assert (store.read_entries("test", ["a", odd]), store.read_entries("other")) == ({odd: odd}, {})
