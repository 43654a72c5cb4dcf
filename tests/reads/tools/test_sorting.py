"""Sorting by position is stable and cuts even splits, however the input is cut."""

import random

import pytest

import mutstore
from mutstore.engine import shuffle
from mutstore.reads.tools.inputs import open_stage
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import new_run
from tests.reads.tools.untidy import by_htslib, listed, untidy_bam


@pytest.mark.parametrize(("workers", "split_size"), [(1, 1 << 20), (2, 1), (1, 3000)])
def test_against_a_stable_sort(tmp_path, monkeypatch, workers, split_size):
    monkeypatch.setattr(shuffle, "HELD_IN_MEMORY", split_size)
    path = untidy_bam(tmp_path / "a.bam", split_size, sort=False)
    expected = sorted(listed(by_htslib(path)), key=lambda read: (read[2] or "z", read[3] or 0))
    assert listed(mutstore.open_reads(path, workers=workers, split_size=split_size).sort()) == expected


def test_a_pile_at_one_position_is_cut_up(tmp_path):
    path = untidy_bam(tmp_path / "a.bam", fragments=100)
    piled = mutstore.open_reads(path, workers=1).map(
        lambda r: r.replace(contig="c", start=2 - r.is_reverse), reorders=True
    )
    piled.write(tmp_path / "b.bam")
    with new_run(1, 4096) as run:
        sizes = list(sort_by_position(piled._stage(run)).map(lambda batch: len(batch.to_bytes())))
        assert sum(sizes) == sum(open_stage(run, [tmp_path / "b.bam"]).scan(lambda batch: len(batch.to_bytes())))
    assert max(sizes) < 3 * 4096 < sum(sizes) / 3


def test_shuffled_reads_fall_into_even_splits(tmp_path):
    chance = random.Random(1)
    lines = (f"r{n}\t0\tc\t{chance.randrange(1, 10**6)}\t9\t1M\t*\t0\t0\tA\tF\n" for n in range(200_000))
    (tmp_path / "a.sam").write_text("@SQ\tSN:c\tLN:1000000\n" + "".join(lines))
    with new_run(1, 1 << 16) as run:
        sizes = list(sort_by_position(open_stage(run, [tmp_path / "a.sam"])).map(lambda batch: len(batch.to_bytes())))
    assert max(sizes) < 2.5 * run.split_size < sum(sizes) / 50
