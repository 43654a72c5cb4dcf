"""A load on a cluster gives the store and the report of a local one, and little passes through its driver."""

import os
import pickle
import random

import pytest

import mutstore
from mutstore.formats.fasta import count_records, read_fasta
from mutstore.loaders import batches
from mutstore.loaders.cluster import with_cassandra_login
from mutstore.loaders.consensus import loader as consensus
from mutstore.loaders.nextclade import loader as nextclade
from mutstore.loaders.steps import parse, spool
from mutstore.loaders.vcf import blocks as vcf_text
from mutstore.loaders.vcf import loader as vcf
from mutstore.store import address as store_address
from mutstore.store.config import cassandra_option
from tests.builders import GENOME, mutated, new_store, run, substitution, write_fasta, write_sheet
from tests.engine.distant import Distant, distant  # noqa: F401
from tests.loaders import every_kind
from tests.loaders.every_kind import KINDS, outcome
from tests.loaders.vcf_builder import write_vcf


@pytest.fixture
def cut_small(monkeypatch):
    """From its call on, a lone file is shared out in many spans, and several go to executors whole."""

    def cut():
        monkeypatch.setattr(parse, "_SMALL_FILE_BYTES", 0)
        monkeypatch.setattr(consensus, "_BATCH_LETTERS", 8000)
        monkeypatch.setattr(nextclade, "_BATCH_CHARACTERS", 700)
        monkeypatch.setattr(vcf_text, "BLOCK_BYTES", 700)
        monkeypatch.setattr(vcf, "SPOOL_WORTH_WORKERS", 0)
        monkeypatch.setattr(vcf, "SAMPLES_PER_TASK", 8)

    return cut


def compare(kinds, new_address, folder, cut, engine):
    loads = [load for kind in kinds for load in kind(folder)]
    local = outcome(new_address(), folder / "local", loads, workers=1)
    cut()
    there = outcome(new_address(), folder / "there", loads, engine=engine)
    assert all(report["added"] or report["replaced"] for report in local["reports"])
    assert local["mutations"]
    assert local["aa_mutations"]
    for what in local:
        assert there[what] == local[what], what
    return local


@pytest.mark.usefixtures("distant")
@pytest.mark.parametrize(
    "kind",
    [
        kind if kind.__name__ in ("fasta", "tables", "bams") else pytest.param(kind, marks=pytest.mark.long)
        for kind in KINDS
    ],
)
def test_each_kind_gives_the_same_embedded_store_which_no_executor_opens(kind, tmp_path, cut_small):
    addresses, opened = iter(["a.db", "b.db"]), store_address._open_once.cache_info()
    found = compare([kind], lambda: tmp_path / next(addresses), tmp_path, cut_small, "distant")
    assert store_address._open_once.cache_info() == opened
    assert bool(found["kept"]) == (kind is every_kind.vcfs)
    assert len(found["saved"]) == 3 * (kind is every_kind.raw_reads)


@pytest.mark.long
@pytest.mark.usefixtures("distant")
def test_every_kind_gives_the_same_cassandra_store_though_each_batch_is_staged_twice(
    new_keyspace, tmp_path, cut_small, monkeypatch
):
    monkeypatch.setattr(spool, "_SAMPLES_IN_BATCH", 7)
    compare(KINDS, new_keyspace, tmp_path, cut_small, "distant")


@pytest.mark.long
def test_every_kind_gives_the_same_cassandra_store_on_spark(spark_master, new_keyspace, tmp_path, cut_small):
    from mutstore.engine.choice import open_engine

    with open_engine(None, spark_master):  # the loads share one application, since each takes long to start
        compare(KINDS, new_keyspace, tmp_path, cut_small, spark_master)


def damaged_fasta(folder):
    path = write_fasta(folder / "a.fasta", {f"s{n}": GENOME for n in range(12)})
    path.write_bytes(path.read_bytes().replace(b">s9", b">s\xff"))
    return path, "record 10"


def damaged_table(folder):
    rows = [
        (f"s{n}", substitution(100) if n != 90 else f"{substitution(100)[-1]}100{GENOME[99]}", "") for n in range(99)
    ]
    return write_sheet(folder / "a.tsv", rows, ["seqName", "substitutions", "deletions"]), "line 92"


def damaged_vcf(folder):
    records = [f"virus {n if n != 70 else 'x'} {GENOME[n - 1]} . PASS . GT 0" for n in range(1, 90)]
    return write_vcf(folder / "a.vcf", records), "line 72"


def unended_vcf(folder):
    path = write_vcf(folder / "a.vcf", [f"virus {n} {GENOME[n - 1]} . PASS . GT 0" for n in range(1, 90)])
    path.write_bytes(path.read_bytes()[:-1])
    return path, "no line end"


@pytest.mark.usefixtures("distant")
@pytest.mark.parametrize("damaged", [damaged_fasta, damaged_table, damaged_vcf, unended_vcf])
def test_damage_in_a_late_span_is_named_by_its_place_in_the_file(damaged, tmp_path, cut_small):
    path, place = damaged(tmp_path)
    cut_small()
    with new_store(tmp_path / "a.db", tmp_path) as store:
        for engine in (None, "distant"):
            with pytest.raises(mutstore.InputError, match=place):
                store.load(path, assume_covered=True, workers=1 + bool(engine), engine=engine)


def test_spans_hold_each_record_once_however_untidy_the_fasta(tmp_path):
    rng, path = random.Random(1), tmp_path / "a.fasta"
    job = type("Job", (), {"path": path, "engine": Distant()})
    for _ in range(15):
        path.write_bytes(b"title\n" + b"".join(rng.choices([b">", b"\n>", b"\n", b"\r", b"\r\n", b"AC", b"G "], k=200)))
        cut = batches.spans_of(job, rng.randint(1, 40), b">")
        assert [record for span in cut for record in read_fasta(path, span=span)] == list(read_fasta(path))
        assert sum(batches.count_in_spans(job, count_records, cut)) == len(list(read_fasta(path)))


def test_neither_letters_nor_pieces_pass_through_the_driver(distant, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(parse, "_SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(consensus, "_BATCH_LETTERS", 100_000)
    path = write_fasta(tmp_path / "a.fasta", {f"s{n}": mutated(100 + n) for n in range(100)})
    sheet = write_sheet(
        tmp_path / "sheet.tsv", [(f"s{n}", 2021, "x" * 100) for n in range(100)], ["id", "date", "note"]
    )
    with new_store(tmp_path / "a.db", tmp_path) as store:
        assert store.load(path, metadata=sheet, engine="distant").added == 100
    assert distant[0].bytes_exchanged < path.stat().st_size / 50


class OptionsOnArrival:
    """As a store does, it reads the options while it is unpickled."""

    def __reduce__(self):
        return _options, ()


def _options():
    return {name: cassandra_option(name) for name in ("username", "password", "tls")}.get


def test_the_login_reaches_executors_but_is_neither_in_the_task_nor_on_disk(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('[cassandra]\nusername = "loader"\npassword = "outranked"\ntls = true\n')
    with monkeypatch.context() as driver:
        driver.setenv("MUTSTORE_CONFIG", str(tmp_path / "config.toml"))
        driver.setenv("MUTSTORE_CASSANDRA_PASSWORD", "made-up sécret")
        work = with_cassandra_login(OptionsOnArrival(), tmp_path / "login")
    task, environment = pickle.dumps(work), dict(os.environ)
    assert list(map(pickle.loads(task), ["username", "password", "tls"])) == ["loader", "made-up sécret", "True"]
    assert os.environ == environment
    assert b"made-up" not in task + (tmp_path / "login").read_bytes() + repr(work).encode()
    assert (tmp_path / "login").stat().st_mode & 0o077 == 0


@pytest.mark.long
def test_the_command_takes_an_engine(tmp_path):
    new_store(tmp_path / "a.db", tmp_path).close()
    load = ["--store", tmp_path / "a.db", "load", write_fasta(tmp_path / "a.fasta", {"a": GENOME}), "--engine"]
    assert "Spark master" in run(*load, "sparc", status=2).stderr
    assert "1 added" in run(*load, "local").stderr
