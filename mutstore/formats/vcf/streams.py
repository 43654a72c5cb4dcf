"""Opens VCF and BCF files."""

from collections.abc import Iterable
from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.bgzf_writer import END_BLOCK, bgzf_compress

_WRITTEN_AT_ONCE = 1 << 22


def write_vcf_bytes(path: Path, parts: Iterable[bytes], is_plain: bool) -> None:
    """A fault in writing is not one of the input, which is open meanwhile."""
    try:
        with path.open("wb") as out:
            waiting = bytearray()
            for part in parts:
                waiting += part
                if len(waiting) >= _WRITTEN_AT_ONCE:
                    out.write(waiting if is_plain else bgzf_compress(bytes(waiting)))
                    waiting.clear()
            out.write(waiting if is_plain else bgzf_compress(bytes(waiting)) + END_BLOCK)
    except OSError as error:
        if not error.errno:
            raise
        raise InputError(path.parent, f"{error.strerror}. Set TMPDIR to a folder with more room") from error
