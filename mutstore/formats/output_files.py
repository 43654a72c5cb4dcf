"""Writes output files and folders so that they appear whole or not at all."""

import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mutstore.errors import UsageError
from mutstore.scratch import working_folder

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")
_ACCESS_LIST = "system.posix_acl_access"


def check_page_path(path: Path, what: str) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{what} needs a file name that ends in .html")
    check_folder(path)


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")


def check_may_replace(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output that would destroy an input or a database."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UsageError(f"{output} is also an input, and would be overwritten. Choose another name")
    if output.is_file():
        with output.open("rb") as file:
            start = file.read(16)
        if start == b"SQLite format 3\0" or start[8:12] == b"DUCK":
            raise UsageError(f"{output} is a store or another database, and would be overwritten")


@contextmanager
def atomic_file(path: Path, private: bool = False) -> Iterator[Path]:
    """Yields a draft to write, which takes the name `path` only if the block succeeds.

    A file that is replaced keeps its permissions. A new one follows the umask, unless it is `private`.
    """
    if _DESCRIPTOR.fullmatch(str(path)) or (
        path.exists() and not path.is_file()
    ):  # a stream or a named pipe is written directly
        yield path
        return
    with _draft_of(path) as (draft, path):
        yield draft
        if path.exists():
            _copy_permissions(path, draft)
        elif private:
            draft.chmod(0o600)
        draft.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """As `atomic_file`. A folder of that name is replaced, so the caller must have checked that it may go."""
    with _draft_of(path) as (draft, path):
        draft.mkdir()
        yield draft
        if path.exists():
            for file in draft.iterdir():
                if (path / file.name).exists():
                    _copy_permissions(path / file.name, file)
            _copy_permissions(path, draft)
            path.rename(tempfile.mkdtemp(dir=draft.parent))  # it is deleted with the private folder
        draft.rename(path)


@contextmanager
def _draft_of(path: Path) -> Iterator[tuple[Path, Path]]:
    """The path of a draft, in a private folder on the same file system, and the real path that it is to take."""
    check_folder(path)
    target = path.resolve()
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(working_folder(target.parent))
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        yield folder / target.name, target


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    with suppress(OSError):  # only root may
        os.chown(new, status.st_uid, -1)
    try:
        os.chown(new, -1, status.st_gid)
    except OSError:
        if new.stat().st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG  # those rights were another group's
    with suppress(OSError):  # with an access list, the group's bits are only its mask
        os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    new.chmod(mode)
