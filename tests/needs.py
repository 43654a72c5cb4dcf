"""What some tests need from the machine. Without it they are skipped, or in CI they fail."""

import os
import pwd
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


def second_account():
    """Arguments that make `subprocess` run a program as another, unprivileged user."""
    if os.geteuid() != 0:
        missing("only root can run a program as a second user")
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")
