import itertools
import os

import pytest

from mutstore.engine.pool import Engine
from mutstore.errors import InputError, MutstoreError


@pytest.mark.parametrize(("workers", "threads"), [(1, False), (2, False), (3, True)])
def test_results_come_in_order_and_items_are_drawn_only_as_needed(workers, threads):
    drawn = itertools.count()
    with Engine(workers) as engine:
        results = engine.map(hex, drawn, releases_gil=threads)
        assert list(itertools.islice(results, 30)) == [hex(number) for number in range(30)]
    assert next(drawn) <= 30 + 2 * workers


def test_a_workers_error_arrives_whole_and_its_death_is_explained():
    def fail(line):
        raise InputError("a.vcf", "bad", line)

    with Engine(2) as engine:
        with pytest.raises(InputError, match=r"a\.vcf, line 1: bad"):
            list(engine.map(fail, [1, 2]))
        with pytest.raises(MutstoreError, match="worker process died"):
            list(engine.map(os._exit, [1, 1]))
