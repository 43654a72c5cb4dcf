"""What is said when SQLite finds no room. tests/faults/test_full_disk.py fills real disks."""

import sqlite3
from contextlib import closing

import click
import pytest
from click.testing import CliRunner

from mutstore.cli.group import Group
from mutstore.errors import StoreError
from mutstore.store.embedded.store import EmbeddedStore
from mutstore.store.records import ChunkKey


def test_a_store_that_cannot_grow_says_so_and_takes_the_same_write_later(tmp_path):
    chunks = [(ChunkKey("owner", 1, 0), bytes(100_000))]
    with closing(EmbeddedStore.create(tmp_path / "small.db")) as store:
        store.file.select("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match=r"the disk is full for .*small\.db\. Make room"):
            store.write_chunks(None, chunks)
        store.file.select("PRAGMA max_page_count = 1000")
        store.write_chunks(None, chunks)
        assert store.read_chunks([chunks[0][0]]) == [chunks[0][1]]


def test_a_working_file_that_cannot_grow_names_tmpdir():
    @click.command()
    def spool():
        with closing(sqlite3.connect("")) as db:
            db.executescript("PRAGMA max_page_count = 1; CREATE TABLE found (name)")

    done = CliRunner().invoke(Group(commands=[spool]), ["spool"], env={"TMPDIR": "/scratch"})
    assert done.exit_code == 1
    assert "a disk is full" in done.stderr and "working files in /scratch" in done.stderr
