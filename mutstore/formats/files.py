"""Opens input files, compressed or not, so that every fault in reading one names it."""

import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from mutstore.errors import InputError


class OpenFile(NamedTuple):
    stream: BinaryIO  # decompressed
    share_read: Callable[[], float]


class Span(NamedTuple):
    """Some bytes of a plain file."""

    start: int
    stop: int
    before: int = 0  # how many lines or records precede them


@contextmanager
def open_bytes(path: Path, span: Span | None = None) -> Iterator[OpenFile]:
    """Opens a plain, gzip, bgzip, bzip2, xz or zstd file, or a span of a plain one."""
    try:
        if span:
            with path.open("rb") as raw:
                raw.seek(span.start)
                yield OpenFile(io.BytesIO(raw.read(span.stop - span.start)), lambda: 0.0)
            return
        with path.open("rb") as raw, xopen(raw, "rb", threads=0) as stream:
            size = max(path.stat().st_size, 1)
            yield OpenFile(stream, lambda: raw.tell() / size)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(error.filename or path, str(error.strerror).lower()) from error
    except (EOFError, OSError, lzma.LZMAError, zlib.error, IsalError) as error:  # type: ignore[misc]
        raise InputError(path, f"the file is truncated or damaged ({error}). Copy or download it again") from error


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens UTF-8 text, with or without a byte-order mark. Line ends are left as they are, as `csv` needs."""
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file.stream, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise InputError(path, "the text is not UTF-8. Save it again as UTF-8") from error
