"""The engine on real Spark, in one JVM. tests/faults has it on a standalone cluster."""

import os
import random
from itertools import count, islice
from pathlib import Path

import pytest

import mutstore
from mutstore.engine.choice import open_engine
from mutstore.engine.shuffle import SentParcels
from mutstore.errors import InputError, MutstoreError, UsageError
from tests.reads.tools.untidy import untidy_bam


@pytest.fixture(scope="module")
def engine(spark_settings):
    with open_engine(None, "local[2,2]") as opened:  # two cores, and two tries for a task
        yield opened


def test_duplicates_are_marked_through_sparks_shuffle(engine, tmp_path):
    bam = untidy_bam(tmp_path / "a.bam", fragments=60)
    for name in ("local", "spark"):
        reads = mutstore.open_reads(bam, split_size=16 << 10, engine=name)
        reads.mark_duplicates(tmp_path / f"{name}.txt").write(tmp_path / f"{name}.bam")
    for ending in ("bam", "txt"):
        assert (tmp_path / f"spark.{ending}").read_bytes() == (tmp_path / f"local.{ending}").read_bytes()
    assert any(read.flags & 0x400 for read in mutstore.open_reads(tmp_path / "spark.bam"))


@pytest.mark.long
def test_results_come_in_order_and_items_are_drawn_lazily(engine):
    assert list(islice(engine.map(lambda n: n * n, count()), 500)) == [n * n for n in range(500)]
    assert list(engine.map(str, [])) == []


@pytest.mark.long
def test_the_earliest_error_is_raised_as_itself(engine, tmp_path):
    def fails(number, _=None):
        if number in (7, 30):
            raise InputError("a.bam", "bad", number)
        return SentParcels(number, {0: b"x"})

    seen = []
    with pytest.raises(InputError, match="line 7: bad"):
        seen.extend(sent.summary for sent in engine.map(fails, range(40)))
    assert seen == list(range(7))
    with pytest.raises(InputError, match="line 7: bad"):
        engine.shuffle(fails, range(40), 1, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("senders", [0, 70])
def test_buckets_are_whole_and_in_order_though_a_task_dies(engine, tmp_path, senders):
    rng = random.Random(1)
    slices = [{n: rng.randbytes(20) for n in rng.sample(range(40), rng.randrange(9))} for _ in range(senders)]

    def send(number, parcels):
        if number == 20 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return SentParcels(number, parcels)

    shuffled = engine.shuffle(send, slices, 41, tmp_path)
    assert shuffled.summaries == list(range(senders))
    assert [list(bucket.parcels()) for bucket in shuffled] == [[s[n] for s in slices if n in s] for n in range(41)]
    assert (tmp_path / "died").exists() == bool(senders)


@pytest.mark.long
def test_what_cannot_work_gets_a_message(engine):
    with pytest.raises(MutstoreError, match=r"the Spark job failed: .*failed 2 times"):
        list(engine.map(lambda _: os._exit(1), [1]))
    with pytest.raises(UsageError, match="cannot reach /dev/stdin"):
        list(engine.map(str, [Path("/dev/stdin")]))
    with pytest.raises(UsageError, match="already attached"):
        open_engine(None, "local[1]")
