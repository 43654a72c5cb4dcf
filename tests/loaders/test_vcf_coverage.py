"""The kinds of BED that `--coverage` takes."""

import pytest

from mutstore.errors import InputError
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import SMALL, write_vcf
from tests.loading import run_loader


@pytest.fixture
def unread(tmp_path):
    def unread(rows, **options):
        bed = tmp_path / "read.bed"
        bed.write_text(rows.replace(" / ", "\n").replace(" ", "\t") + "\n")
        return run_loader(vcf, write_vcf(tmp_path / "a.vcf", []), SMALL, coverage=bed, **options).only.unread()

    return unread


@pytest.mark.parametrize(
    "rows",
    [
        "c 10 30",
        "c 20 30 / c 10 25 / c 35 35",
        "c 10 20 left / c 20 30 right",
        "c 10 30 1 0 +",
        "c 0 10 9 / c 10 20 10 / c 20 30 1e3 / c 30 40 0 / decoy 0 99 0",
        "c 0 10 9.9 / c 10 30 10.5 ",
        "c 0 10 9,9 / c 10 20 10,50 / c 20 30 1,250.5",
        "c 0 5 0:1 / c 5 10 1:10 / c 10 20 10:150 / c 20 30 150:inf",
        "c 0 5 NO_COVERAGE / c 5 10 LOW_COVERAGE / c 10 20 CALLABLE / c 20 30 HIGH_COVERAGE / c 30 40 REF_N",
        "c 10 40 CALLABLE / c 30 40 poor_mapping_quality",
    ],
)
def test_kinds(unread, rows):
    assert unread(rows) == [(1, 10), (31, 40)]


def test_an_empty_file_means_nothing_was_read(unread):
    assert unread("") == [(1, 40)]


def test_depth_zero_is_unread_at_any_minimum(unread):
    assert unread("c 0 10 0 / c 10 40 1", min_depth=0) == [(1, 10)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("chrc 0 10", "contig chrc is not in the reference"),
        ("c 0 40 amplicon1 0.00", "fifth column may be a depth"),
        ("c 0 41", "c has 40 bases"),
        ("c 0 10 0 / c 10 40", "line 1 has a depth as its fourth column and line 2 has none"),
        ("c 0 40 5:150", "both sides of the store's minimum of 10"),
        ("c 0 40 1,234", "can be read in two ways"),
    ],
)
def test_refused(unread, rows, message):
    with pytest.raises(InputError, match=message):
        unread(rows)
