"""Private working folders, which a later run removes if their process was killed.

They hold samples' data. Each is locked while in use, so an abandoned one can be told from a busy one. A lock on a
folder binds only its own host, so a folder's name says which host that is, and no other host touches it.
"""

import fcntl
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

_PREFIX = "mutstore-work-"


def cache_root() -> Path:
    return Path(os.environ.get("MUTSTORE_CACHE") or platformdirs.user_cache_path("mutstore"))


@contextmanager
def working_folder(parent: Path | None = None) -> Iterator[Path]:
    """A folder under TMPDIR, or a hidden one under `parent`."""
    _clear_once(parent)
    with ExitStack() as stack:
        folder = _new_locked_folder(parent, stack)
        # The link lets a run with another TMPDIR, or in another folder, find it.
        link = _links() / folder.name.lstrip(".")
        stack.callback(_remove, folder, link)
        with suppress(OSError):
            link.parent.mkdir(0o700, parents=True, exist_ok=True)
            link.symlink_to(folder)
        yield folder


def clear_abandoned(parent: Path | None = None) -> None:
    """Removes what this user's killed runs left on this host."""
    folders = {*Path(tempfile.gettempdir()).glob(f"{_host_prefix()}*"), *_linked(_host_prefix())}
    for folder in folders.union(parent.glob(f".{_host_prefix()}*") if parent else ()):
        link = _links() / folder.name.lstrip(".")
        with suppress(OSError), ExitStack() as stack:  # it is in use, or another run has just cleared it
            if not os.path.lexists(folder):
                link.unlink()
            elif folder.lstat().st_uid == os.geteuid():
                _lock(folder, stack, fcntl.LOCK_NB)
                _remove(folder, link)


_clear_once = cache(clear_abandoned)  # listing a large folder for each of many outputs would be quadratic


def remaining_folders() -> list[Path]:
    """This user's folders that are in use, or that belong to another host."""
    return sorted(_linked(_PREFIX))


def _new_locked_folder(parent: Path | None, stack: ExitStack) -> Path:
    while True:
        folder = Path(tempfile.mkdtemp(prefix=f"{'.' if parent else ''}{_host_prefix()}", dir=parent)).absolute()
        with suppress(FileNotFoundError):  # until it is locked, another run may take it for abandoned
            _lock(folder, stack)
            folder.stat()
            return folder


def _lock(folder: Path, stack: ExitStack, flags: int = 0) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
    except OSError:
        if flags:  # on a file system with no locks, work goes on and nothing counts as abandoned
            raise


def _remove(folder: Path, link: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # a straggling task may add a file meanwhile
    if not folder.exists():
        with suppress(OSError):
            link.unlink()


def _linked(prefix: str) -> Iterator[Path]:
    for link in _links().glob(f"{prefix}*"):
        with suppress(OSError):
            if (folder := link.readlink()).name.lstrip(".") == link.name:
                yield folder


def _links() -> Path:
    return cache_root() / "work"


def _host_prefix() -> str:
    return f"{_PREFIX}{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"
