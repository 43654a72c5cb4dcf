"""Opens input files, compressed or not. Any fault in reading one becomes an InputError that names the file."""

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

LONGEST_LINE = 1 << 24  # characters

_AS_UTF8 = "Save it again as UTF-8 (in Excel: CSV UTF-8)"


class OpenFile(NamedTuple):
    stream: BinaryIO  # decompressed
    share_read: Callable[[], float]  # the progress, from 0 to 1


class ByteRange(NamedTuple):
    """A part of an uncompressed file, for one worker to read."""

    start: int
    stop: int
    before: int = 0  # how many lines or records precede them


@contextmanager
def open_bytes(path: Path, span: ByteRange | None = None) -> Iterator[OpenFile]:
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
    """Opens UTF-8 text, with or without a byte-order mark. Line ends are left as they are."""
    with open_bytes(path) as file, as_utf8_text(path, file) as text:
        yield text


@contextmanager
def as_utf8_text(path: Path, file: OpenFile) -> Iterator[TextIO]:
    try:
        yield io.TextIOWrapper(file.stream, encoding="utf-8-sig", newline="")
    except UnicodeDecodeError as error:
        raise InputError(path, f"the text is not UTF-8. {_AS_UTF8}") from error


def lines_of(path: Path, text: TextIO) -> Iterator[str]:
    """The lines, without the byte-order mark that opens a file or the Ctrl-Z that ends one, even in joined files."""
    while line := text.readline(LONGEST_LINE):
        if len(line) == LONGEST_LINE:
            raise InputError(path, f"a line has over {LONGEST_LINE:,} characters. Is this the right file?")
        if "\0" in line:
            raise InputError(path, f"the file has NUL characters, so it is damaged or is not UTF-8. {_AS_UTF8}")
        yield line.strip("\x1a").removeprefix("\ufeff")
