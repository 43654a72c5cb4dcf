"""What some tests need from the machine. Without it they are skipped, or in CI they fail."""

import os
import shutil
from pathlib import Path

import pytest

REAL_DATA = Path(os.environ.get("MUTSTORE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI skips nothing", pytrace=False)
    pytest.skip(reason)


def real_data(relative=""):
    """A path inside the folder of real public data."""
    if not REAL_DATA.is_dir():
        missing("the real data sets are absent (set MUTSTORE_TEST_DATA to their folder)")
    return REAL_DATA / relative


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")
