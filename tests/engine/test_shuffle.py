import pickle
import random

import pytest

from mutstore.engine import shuffle
from mutstore.engine.pool import Engine


@pytest.mark.parametrize("held", [0, 100, 1 << 20])
@pytest.mark.parametrize("workers", [1, 2])
def test_each_bucket_gets_its_parcels_in_order_wherever_they_were_kept(tmp_path, monkeypatch, held, workers):
    monkeypatch.setattr(shuffle, "HELD_IN_MEMORY", held)
    rng = random.Random(held)
    slices = [{n: rng.randbytes(rng.randrange(30)) for n in rng.sample(range(5), rng.randrange(4))} for _ in range(20)]
    with Engine(workers) as engine:
        shuffled = engine.shuffle(shuffle.SentParcels, slices, 6, tmp_path, releases_gil=True)
    expected = [[own[number] for own in slices if number in own] for number in range(6)]
    assert shuffled.summaries == list(range(20))
    assert [list(bucket.parcels()) for bucket in shuffled] == expected
    assert [list(pickle.loads(pickle.dumps(bucket)).parcels()) for bucket in shuffled] == expected
    assert any(path.is_file() for path in tmp_path.rglob("*")) == (held < 1 << 20)
    shuffled.close()
    assert not list(tmp_path.iterdir())
