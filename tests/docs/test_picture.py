"""The command that remakes the README's picture."""

import struct
import subprocess
import sys

import pytest

from tests.needs import program
from tests.picture import PICTURE


def size_of(path):
    start = path.read_bytes()[:24]
    assert start.startswith(b"\x89PNG")
    return struct.unpack(">II", start[16:])


@pytest.mark.long
def test_the_picture_is_remade_from_the_demo(tmp_path):
    """Its height moves a little with the machine's fonts."""
    program("chromium")
    subprocess.run([sys.executable, "-m", "tests.picture", tmp_path / "new.png"], cwd=PICTURE.parents[1], check=True)
    assert size_of(tmp_path / "new.png") == pytest.approx(size_of(PICTURE), rel=0.1)
    assert (tmp_path / "new.png").stat().st_size > PICTURE.stat().st_size / 2, "it is nearly blank"
