"""Runs the command line in a process group of its own, and follows how far it has come."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.builders import MUTSTORE

_PATIENCE = 600


def wait_until(condition, pause=0.01):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def check_one_clear_line(stderr, *words):
    """Notes may come before the error."""
    assert "Traceback" not in stderr and "fault of its own" not in stderr, stderr
    last = stderr.strip().splitlines()[-1]
    assert last.startswith("Error: ") and stderr.count("Error") == 1, stderr
    assert all(str(word) in last for word in words), stderr


class Child:
    """Use it in a `with` block. Its TMPDIR is `scratch`, or else a new folder."""

    def __init__(self, words, folder, scratch=None):
        own_folder = Path(tempfile.mkdtemp(dir=folder))
        self.scratch, self._log = scratch or own_folder, own_folder.with_suffix(".log")
        with self._log.open("w") as log:  # not a pipe, which an orphaned worker would hold open
            self.process = subprocess.Popen(
                ["env", "--default-signal=INT", MUTSTORE, *map(str, words)],  # a background job inherits deafness
                stdout=subprocess.DEVNULL,
                stderr=log,
                env=os.environ | {"TMPDIR": str(self.scratch)},
                start_new_session=True,
            )
        self.started = time.monotonic()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.members():
            self.send(signal.SIGKILL, whole_group=True)
        self.process.wait()

    @property
    def stderr(self):
        return self._log.read_text()

    def reaches(self, condition):
        """Waits for that, or for the command's end. Returns the seconds since its start."""
        wait_until(lambda: self.process.poll() is not None or condition())
        return time.monotonic() - self.started

    def send(self, number, whole_group):
        with suppress(ProcessLookupError):
            (os.killpg if whole_group else os.kill)(self.process.pid, number)

    def wait(self):
        return self.process.wait(_PATIENCE)

    def members(self):
        """The live processes of its group."""
        pids = []
        for pid in psutil.pids():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getpgid(pid) == self.process.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    pids.append(pid)
        return pids
