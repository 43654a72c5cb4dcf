import pytest

from tests import fuzz


def test_mutated_bams_are_counted_or_refused(tmp_path):
    outcomes = fuzz.fuzz(800, 1, tmp_path, [fuzz.try_records] * 4 + [fuzz.try_blocks])
    assert outcomes["try_records"]["taken"] > 100
    assert outcomes["try_records"]["refused"] > 100


@pytest.mark.parametrize("target", [fuzz.try_raw, fuzz.try_duplicates, fuzz.try_to_adam, fuzz.try_from_adam])
def test_the_read_tools_take_or_refuse_mutated_input(tmp_path, target):
    [outcome] = fuzz.fuzz(40, 1, tmp_path, [target]).values()
    assert outcome["taken"] > 3
    assert outcome["refused"] > 3
