"""A copy equals its source in every direction, is never half visible, and never costs a target its own changes."""

import itertools
import shutil
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

import mutstore
from mutstore.admin.copy import command as copying
from mutstore.admin.copy import samples as copy_samples
from mutstore.admin.copy.checkpoints import read_blobs_in_transit, write_blobs_in_transit
from mutstore.cli.commands import mutstore as command_line
from mutstore.files.versions import change_files, listed_versions, sweep_blobs
from mutstore.jobs.queue import STARTED, change_job
from mutstore.query.sources.index.index import cache_folder
from mutstore.store import snapshot
from mutstore.store.address import parse_address
from mutstore.store.blobs import Blob, delete_blob
from mutstore.store.connect import connect
from mutstore.store.embedded.store import EmbeddedStore
from mutstore.store.tokens import revoke_token
from tests.builders import counts, mutated, new_store, substitution, write_sheet
from tests.store.dump import sliced
from tests.store.histories import (
    BreakError,
    annotate_again,
    answers,
    breaking,
    by_hand,
    early_history,
    everything,
    late_history,
    load,
    quiet_jobs,
)
from tests.store.inside import backend_of, snapshot_of
from tests.store.test_verify import LOSE_OLD_TSV, MIN_DEPTH_1, WARD_9, blob_of, is_spotless, where_chunk, where_record
from tests.subset.jobs import run_job
from tests.subset.stored import carried_in, content

AT_100 = f"virus:{substitution(100)}"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """One store as it was after its early history, and after its late one."""
    folder = tmp_path_factory.mktemp("originals")
    early_history(folder / "late.db", folder).close()
    shutil.copy(folder / "late.db", folder / "early.db")
    with mutstore.open(folder / "late.db") as store:
        late_history(store, folder)
    return folder


@pytest.fixture
def early(originals, tmp_path):
    return str(shutil.copy(originals / "early.db", tmp_path / "early.db"))


@pytest.fixture
def late(originals, tmp_path):
    return str(shutil.copy(originals / "late.db", tmp_path / "late.db"))


def assert_equal(one, other):
    """Only stores of one back end have dumps that are spelled alike."""
    alike = one.startswith("cassandra:") == other.startswith("cassandra:")
    assert everything(one, alike) == everything(other, alike)
    assert answers(one) == answers(other)
    assert is_spotless(other)


def backend_class(address):
    if not address.startswith("cassandra:"):
        return EmbeddedStore
    from mutstore.store.cassandra.store import CassandraStore

    return CassandraStore


def test_a_backup_follows_its_source_and_keeps_nothing_of_the_purged(early, late, tmp_path):
    (home := tmp_path / "backups").mkdir()
    backup = str(home / "a.db")
    mutstore.copy(early, backup)
    assert everything(backup) == everything(early)
    assert b"Wanjiru" in Path(backup).read_bytes()
    assert mutstore.copy(late, backup)[0].startswith("Versions added: 7. Sample records written: 5.")
    assert_equal(late, backup)
    assert not any(b"Wanjiru" in path.read_bytes() for path in home.iterdir())
    assert mutstore.copy(late, backup)[0] == "Versions added: 0. Sample records written: 0. Blobs written: 0."


@pytest.mark.long
def test_every_direction_with_later_writes_at_both_ends(new_keyspace, tmp_path):
    first, second, last = new_keyspace(), new_keyspace(), str(tmp_path / "last.db")
    chain = [start := str(tmp_path / "a.db"), first, second, last, str(tmp_path / "twin.db")]
    with early_history(start, tmp_path) as store:
        for step in (lambda *_: None, late_history, annotate_again):
            step(store, tmp_path)
            for source, target in itertools.pairwise(chain):
                mutstore.copy(source, target)
            for target in chain[1:]:
                assert_equal(start, target)
    with mutstore.open(second) as store, quiet_jobs():
        run_job(store, 2)
        assert carried_in(store.vcf_result(2, tmp_path / "result.vcf.gz")) == {"V": {100, 400}}
        load(store, tmp_path, {"a": ("2022", mutated(700)), "z": ("2022", mutated(100))})
        store.purge("b")
        assert counts(store, AT_100)["all"][0] == 2
    for target in (first, start):  # and back to where it came from
        mutstore.copy(second, target)
        assert_equal(second, target)


@pytest.mark.long
def test_a_first_copy_that_breaks_at_any_step_never_answers_and_resumes(late, new_address, monkeypatch):
    monkeypatch.setattr(snapshot, "_RECORDS_AT_ONCE", 2)
    monkeypatch.setattr(copying, "_VERSIONS_AT_ONCE", 4)
    target, written = new_address(), []
    write_records = backend_class(target).write_records
    monkeypatch.setattr(backend_class(target), "write_records", lambda *v: (written.extend(v[2]), write_records(*v)))
    # Each run gets one step further than the last, or starts over with a step more, so that every write is a break.
    for step in itertools.count():
        with suppress(BreakError), breaking(backend_class(target), step // 2):
            mutstore.copy(late, target)
            break
        try:
            assert answers(target, thorough=False) == answers(late, thorough=False)  # only the last notes were left
        except mutstore.StoreError as error:
            assert "not finished" in str(error) or "no store" in str(error) or "init" in str(error)
    assert step > 20
    assert_equal(late, target)
    batches = [(record.ticket, record.name) for record in written]
    assert [ticket for ticket, _ in batches] == sorted(ticket for ticket, _ in batches)  # no version was begun again


@pytest.mark.long
@pytest.mark.parametrize("is_update", [False, True], ids=["first", "update"])
def test_a_break_at_each_single_step(early, late, tmp_path, is_update):
    mutstore.copy(early, start := tmp_path / "start.db")
    old, new, whole = answers(early, thorough=False), answers(late, thorough=False), everything(late)
    seen = []
    for step in itertools.count():
        target = str(tmp_path / f"{step}.db")
        if is_update:
            shutil.copy(start, target)
        with suppress(BreakError), breaking(EmbeddedStore, step):
            mutstore.copy(late, target)
            break
        try:
            seen.append([old, new].index(answers(target, thorough=False)))
        except mutstore.StoreError:
            seen.append(0.5)
            if is_update:  # the source may be gone for good
                with mutstore.open(shutil.copy(target, tmp_path / "alone.db")) as store:
                    assert list(store.verify(repair=True)) == []
                assert answers(str(tmp_path / "alone.db"), thorough=False) == new
        mutstore.copy(late, target)
        assert everything(target) == whole
    assert seen == sorted(seen)
    assert set(seen) - {1} == ({0, 0.5} if is_update else {0.5})


@pytest.mark.long
def test_an_update_that_keeps_breaking_shows_the_old_or_the_new(early, late, new_address):
    mutstore.copy(early, target := new_address())
    allowed = [answers(early, thorough=False), answers(late, thorough=False)]
    for step in itertools.count():
        with suppress(BreakError), breaking(backend_class(target), step):
            mutstore.copy(late, target)
            break
        with suppress(mutstore.StoreError):
            assert answers(target, thorough=False) in allowed
        if step == 15:  # someone else's clearing up must not leave holes in what is taken to be done
            with mutstore.open(target) as store:
                assert list(store.verify()) == list(store.verify(repair=True)) == []
    assert step > 15
    assert_equal(late, target)


@pytest.mark.long
@pytest.mark.parametrize("is_broken_off", [False, True])
def test_a_source_that_is_written_and_purged_during_the_copy(early, new_address, tmp_path, monkeypatch, is_broken_off):
    target, write = new_address(), copy_samples.SampleCopy.write_batch
    with mutstore.open(early) as store:

        def meanwhile(self, version, batch):
            write(self, version, batch)
            if version.number == 3 and store.info()["version"] == 4:
                late_history(store, tmp_path)
                if is_broken_off:
                    raise BreakError

        monkeypatch.setattr(copy_samples.SampleCopy, "write_batch", meanwhile)
        with suppress(BreakError):
            mutstore.copy(early, target)
    if is_broken_off:
        mutstore.copy(early, target)
    assert_equal(early, target)


@pytest.mark.long
def test_a_source_that_moves_on_gives_the_version_that_the_copy_began_with(early, tmp_path, monkeypatch):
    before, write = answers(early), copy_samples.SampleCopy.write_batch
    with mutstore.open(early) as store:
        dates = (f"2019-01-{day:02}" for day in itertools.count(1))
        busy = lambda *values: (store.revise("a", "b", date=next(dates), workers=1), write(*values))  # noqa: E731
        monkeypatch.setattr(copy_samples.SampleCopy, "write_batch", busy)
        mutstore.copy(early, target := str(tmp_path / "b.db"))
    assert answers(target) == before


OWN_CHANGES = {
    "version 5": lambda store, folder: store.withdraw("a", reason="here"),
    "file own.tsv": lambda store, folder: store.upload(write_sheet(folder / "own.tsv", [("a", "2020")])),
    "tokens settings": lambda store, folder: revoke_token(backend_of(store), "first"),
    "removal of cohort.vcf": lambda store, folder: store.remove_files("cohort.vcf"),
    "job 2": lambda store, folder: store.query_vcf("view -s", samples="V", user="someone"),
}


@pytest.mark.long_after(2)
@pytest.mark.parametrize("what", OWN_CHANGES)
def test_a_target_with_changes_of_its_own_is_refused(early, tmp_path, what):
    mutstore.copy(early, target := str(tmp_path / "b.db"))
    with mutstore.open(target) as store, mutstore.open(early) as source, quiet_jobs():
        OWN_CHANGES[what](store, tmp_path)
        source.withdraw("b", reason="there")
    before = everything(target)
    with pytest.raises(mutstore.StoreError, match=f"left as it is: its {what}"):
        mutstore.copy(early, target)
    assert everything(target) == before


@pytest.mark.long
def test_copies_that_went_different_ways_share_no_index(early, tmp_path):
    mutstore.copy(early, target := str(tmp_path / "b.db"))
    with mutstore.open(early) as source, mutstore.open(target) as store:
        source.purge("Wanjiru")
        store.withdraw("b", "V", reason="here")
        for _ in range(2):
            assert [counts(either, AT_100, as_of=4)["all"][0] for either in (source, store)] == [2, 3]
            assert [counts(either, AT_100, as_of=5)["all"][0] for either in (source, store)] == [2, 1]


@pytest.mark.long
def test_an_older_backup_does_not_undo_a_newer_one(early, tmp_path):
    mutstore.copy(early, older := tmp_path / "older.db")
    with mutstore.open(early) as source:
        source.upload(write_sheet(tmp_path / "new.tsv", [("a", "2020")]))
    mutstore.copy(early, newer := tmp_path / "newer.db")
    with pytest.raises(mutstore.StoreError, match=r"its file new\.tsv"):
        mutstore.copy(older, newer)
    mutstore.copy(newer, older)
    assert everything(str(older)) == everything(early)


def test_mistakes_are_named_and_cost_nothing(early, tmp_path):
    def refusal(*words):
        done = CliRunner().invoke(command_line, ["copy", *map(str, words)])
        assert done.exit_code in (1, 2)
        return done.stderr

    new_store(other := tmp_path / "other.db", tmp_path).close()
    (notes := tmp_path / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "another store" in refusal(early, other)
    assert "another store" in refusal(other, early)
    assert "the source itself" in refusal(early, early)
    assert "notes.txt" in refusal(early, notes)
    assert "is not a file" in refusal(early, tmp_path)
    assert "no folder" in refusal(early, tmp_path / "absent" / "b.db")
    assert "no store" in refusal(tmp_path / "absent.db", tmp_path / "b.db")
    assert "applies to Cassandra" in refusal(early, tmp_path / "b.db", "--replication", 3)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    with suppress(BreakError), breaking(EmbeddedStore, 3):
        mutstore.copy(early, tmp_path / "half.db")
    for use in (mutstore.open, mutstore.init, lambda path: mutstore.copy(path, tmp_path / "b.db")):
        with pytest.raises(mutstore.StoreError, match="a copy that is not finished"):
            use(tmp_path / "half.db")


@pytest.mark.long
@pytest.mark.parametrize(
    "damage",
    [
        lambda at: f"UPDATE samples SET inline = x'00' WHERE {where_record(at, 'W')}",
        lambda at: f"DELETE FROM samples WHERE {where_record(at, 'W')}",
        lambda at: f"UPDATE samples SET metadata = {WARD_9[0]} WHERE {where_record(at, 'W')}",
        lambda at: MIN_DEPTH_1,
        lambda at: LOSE_OLD_TSV,  # which must not be taken for a deletion
        lambda at: "DELETE FROM changes WHERE name = 'b'",  # which must not be taken for a purge
        lambda at: "DELETE FROM versions WHERE version = 9",
        # It would pass for a change of metadata, for which no rows are derived.
        lambda at: "UPDATE changes SET previous_ticket = 1, previous_day = day, previous_tag = tag WHERE name = 'W'",
    ],
)
def test_damage_in_the_source_does_not_reach_the_backup(early, late, tmp_path, damage):
    mutstore.copy(early, target := str(tmp_path / "b.db"))
    by_hand(late, damage(late))
    with pytest.raises(mutstore.StoreError, match="is damaged"):
        mutstore.copy(late, target)
    assert answers(target) == answers(early)


@pytest.mark.long
def test_a_damaged_file_is_named_and_the_rest_is_copied(early, tmp_path):
    by_hand(early, f"DELETE FROM chunks WHERE {where_chunk(early, blob_of(early, 'old.tsv', 'content'))}")
    for _ in range(2):
        with pytest.raises(mutstore.StoreError, match=r"not all of old\.tsv"):
            mutstore.copy(early, target := str(tmp_path / "b.db"))
    assert sliced(target) == sliced(early)


@pytest.mark.long_after(1)
@pytest.mark.parametrize("section", ["catalog", "lineages"])
def test_a_damaged_catalogue_never_replaces_a_whole_one_and_is_named(late, tmp_path, section):
    mutstore.copy(late, target := str(tmp_path / "b.db"))
    before = everything(target, with_dump=False)
    by_hand(late, f"UPDATE settings SET value = 'AAAA' WHERE section LIKE '{section}:%'")
    mutstore.copy(late, target)
    assert everything(target, with_dump=False) == before
    with pytest.raises(mutstore.StoreError, match=f"not all of the {section}"):
        mutstore.copy(late, tmp_path / "new.db")


@pytest.mark.long
def test_a_backup_that_someone_has_open_is_whole_in_its_one_file(early, late, tmp_path):
    mutstore.copy(early, target := tmp_path / "b.db")
    with mutstore.open(target):
        mutstore.copy(late, target)
        shipped = shutil.copy(target, tmp_path / "shipped.db")
    assert answers(str(shipped), thorough=False) == answers(late, thorough=False)


@pytest.mark.long
def test_an_update_that_is_run_again_erases_the_index_of_the_purged(early, late, tmp_path, monkeypatch):
    mutstore.copy(early, target := str(tmp_path / "b.db"))
    with mutstore.open(target) as store:
        counts(store, AT_100, as_of=3)
        folder = cache_folder(snapshot_of(store).settings.store_id)
    assert any(folder.iterdir())
    with suppress(BreakError), monkeypatch.context() as patch:
        patch.setattr(copying, "forget_staging", Mock(side_effect=BreakError))  # just after the commit
        mutstore.copy(late, target)
    mutstore.copy(late, target)
    assert not list(folder.glob("*"))


@pytest.mark.long
def test_a_result_that_the_backup_let_expire_comes_back_and_can_go_again(early, new_address):
    mutstore.copy(early, target := new_address())
    name = "result_of_job_1.vcf.gz"
    with mutstore.open(target) as store, mutstore.open(early) as source:
        change_files(backend_of(store), [name], lambda _, entry: entry.drop(entry.versions))
        sweep_blobs(backend_of(store))
        mutstore.copy(early, target)
        assert content(store, name) == content(source, name)
        blob = listed_versions(backend_of(store))[name][0].content
        delete_blob(backend_of(store), blob)
        assert backend_of(store).read_chunks([blob.key(0)]) == [None]


@pytest.mark.long
def test_a_running_job_waits_again_in_the_copy(late, tmp_path):
    with closing(connect(parse_address(late))) as source:
        change_job(source, 2, lambda task: task._replace(state=STARTED, holder='["elsewhere", 1, ""]'))
    mutstore.copy(late, tmp_path / "b.db")
    with mutstore.open(tmp_path / "b.db") as store, quiet_jobs():
        run_job(store, 2)
        assert carried_in(store.vcf_result(2, tmp_path / "result.vcf.gz")) == {"V": {100, 400}}
        assert store.query_vcf("view -s", samples="V") == 3


@pytest.mark.long
def test_a_new_keyspace_gets_the_replication_asked_for(early, new_keyspace):
    with pytest.raises(mutstore.StoreError, match="`replication=99` needs that many nodes"):
        mutstore.copy(early, target := new_keyspace(), replication=99)
    mutstore.copy(early, target, replication=1)
    keyspace = target.rpartition("/")[2]
    ((replication,),) = by_hand(
        target, f"SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = '{keyspace}'"
    )
    assert "'1'" in str(replication) or '"1"' in str(replication)


@pytest.mark.long
def test_the_note_of_blobs_may_be_larger_than_one_write_to_cassandra(new_address, tmp_path):
    blobs = [Blob(f"{number:032x}", number, f"{number:064x}") for number in range(160_000)]  # 19 MB of JSON
    with new_store(new_address(), tmp_path) as store:
        for in_transit in (blobs, blobs[1000:], []):
            write_blobs_in_transit(backend_of(store), in_transit)
            assert read_blobs_in_transit(backend_of(store)) == set(in_transit)
