"""Job folders. Each is locked while in use, so one that a killed worker left can be told from one that is busy."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "mutstore-job-"


@contextmanager
def job_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder, _locked(folder, wait=True):
        yield Path(folder)


def clear_left_folders() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or gone
            # An empty one may be about to be locked.
            if folder.lstat().st_uid == os.getuid() and any(folder.iterdir()):
                with _locked(str(folder), wait=False):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: str, wait: bool) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)
