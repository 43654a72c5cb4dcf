"""Output files and folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mutstore.errors import UsageError


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")


def check_may_replace(output: Path, inputs: Iterable[Path]) -> None:
    """Refuses an output that would destroy an input or a database."""
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise UsageError(f"{output} is also an input, and would be overwritten. Choose another name")
    if output.is_file():
        with output.open("rb") as file:
            if (start := file.read(16)) == b"SQLite format 3\0" or start[8:12] == b"DUCK":
                raise UsageError(f"{output} is a store or another database, and would be overwritten")


@contextmanager
def finished_file(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the name `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # /dev/stdout or a named pipe
        yield path
        return
    check_folder(path)
    path = path.resolve()
    draft = _draft_of(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def finished_folder(path: Path) -> Iterator[Path]:
    """As `finished_file`. A folder of that name is replaced, so the caller must know that it may go."""
    check_folder(path)
    path = path.resolve()
    draft, former = _draft_of(path), _draft_of(path, "replaced")
    draft.mkdir()
    try:
        yield draft
        if path.exists():
            path.rename(former)
        draft.rename(path)
        shutil.rmtree(former, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_of(path: Path, state: str = "unfinished") -> Path:
    return path.with_name(f".{state}-{os.getpid()}-{path.name}")
