"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mutstore.errors import UsageError


def check_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")


@contextmanager
def finished_file(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which takes the name `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # /dev/stdout or a named pipe
        yield path
        return
    check_folder(path)
    path = path.resolve()
    draft = path.with_name(f".unfinished-{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
