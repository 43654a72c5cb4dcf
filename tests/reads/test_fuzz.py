from tests.fuzz import fuzz


def test_mutated_bams_are_counted_or_refused(tmp_path):
    outcomes = fuzz(800, 1, tmp_path)
    assert outcomes["taken"] > 100
    assert outcomes["refused"] > 100
