"""Opens VCF and BCF files, compressed or not, and writes them.

`open_vcf` gives the records as they are stored, text or binary. `open_vcf_text` gives them as VCF text in either case.
"""

import codecs
import io
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from mutstore.errors import InputError
from mutstore.formats.bgzf_writer import END_BLOCK, bgzf_compress
from mutstore.formats.input_files import ByteRange, open_bytes
from mutstore.formats.vcf.header import MalformedVcfError, VcfHeader, header_from_lines, looks_like_vcf, read_header

SNIFFED_BYTES = 1 << 16  # enough of a file's start to tell its format
CHUNK_BYTES = 1 << 22

TextChunk = tuple[bytes, float]  # whole lines, and the share of the file that has been read with them


def damaged_file(path: Path, cause: object) -> InputError:
    return InputError(path, f"the file is truncated or damaged ({cause}). Copy or download it again")


def is_uncompressed_vcf(path: Path) -> bool:
    with path.open("rb") as file:
        return looks_like_vcf(file.read(SNIFFED_BYTES))


@contextmanager
def open_vcf(path: Path) -> Iterator[tuple[VcfHeader, BinaryIO]]:
    """Gives the header, and the decompressed stream at its first record. Raises MalformedVcfError."""
    with open_bytes(path) as file:
        stream = io.BufferedReader(file.stream, 1 << 18)  # type: ignore[type-var]
        yield read_header(stream), stream


def read_file_header(path: Path) -> VcfHeader:
    try:
        with open_bytes(path) as file, io.BufferedReader(file.stream) as stream:  # type: ignore[type-var]
            return read_header(stream)
    except MalformedVcfError as fault:
        raise InputError(path, fault.cause, fault.line) from None


@contextmanager
def open_vcf_text(
    path: Path, chunk_bytes: int, bcf: Path | None = None
) -> Iterator[tuple[VcfHeader, Iterator[TextChunk]]]:
    """Gives the header, and the records as chunks of VCF text.

    If the file is BCF, `bcf` is the file itself or a copy of it that htslib can open: plain or BGZF.
    """
    chunks = _checked_bcf_chunks(path, bcf, chunk_bytes) if bcf else text_chunks(path, chunk_bytes)
    current = io.BytesIO()
    share_read = 0.0

    def lines() -> Iterator[bytes]:
        nonlocal current, share_read
        for chunk in chunks:
            current = io.BytesIO(chunk[0])
            share_read = chunk[1]
            yield from iter(current.readline, b"")
        raise damaged_file(path, "it has no #CHROM line")

    with closing(chunks):
        try:
            header = header_from_lines(lines(), is_binary=bcf is not None)
        except MalformedVcfError as fault:
            raise InputError(path, fault.cause, fault.line) from None
        rest_of_chunk = current.read()
        current.close()
        yield header, chain([(rest_of_chunk, share_read)], chunks)


def text_chunks(path: Path, chunk_bytes: int, span: ByteRange | None = None) -> Generator[TextChunk, None, None]:
    """The lines of a text file, or of a span of it. A last line with no line end is refused as truncated."""
    with open_bytes(path, span) as file:
        text = b"" if span else file.stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while text := text + file.stream.read(chunk_bytes) + file.stream.readline():
            whole_lines, newline, rest = text.rpartition(b"\n")
            if rest.strip():
                cause = "the last line has no line end, so the file seems truncated"
                raise InputError(path, f"{cause}. Copy it again or, if it is whole, end it with a newline")
            yield whole_lines + newline, file.share_read()
            text = b""


def bcf_chunks(path: Path, chunk_bytes: int) -> Generator[TextChunk, None, None]:
    """A BCF file as VCF text. The first chunk is its header. Raises MalformedVcfError."""
    import pysam

    size = path.stat().st_size
    try:
        with _quiet_htslib(), pysam.VariantFile(str(path.absolute())) as file:
            yield str(file.header).encode(), 0.0
            shift = 16 if file.compression == "BGZF" else 0  # the low bits of a BGZF offset count within its block
            text = bytearray()
            for record in file:
                text += str(record).encode()
                if len(text) >= chunk_bytes:
                    yield bytes(text), min((file.tell() >> shift) / size, 1.0)
                    text.clear()
            yield bytes(text), 1.0
    except (OSError, ValueError) as error:
        raise MalformedVcfError("it cannot be read as BCF 2.2") from error


def _checked_bcf_chunks(path: Path, bcf: Path, chunk_bytes: int) -> Generator[TextChunk, None, None]:
    try:
        yield from bcf_chunks(bcf, chunk_bytes)
    except MalformedVcfError as fault:
        raise damaged_file(path, fault.cause) from fault


def write_vcf_bytes(path: Path, parts: Iterable[bytes], is_plain: bool) -> None:
    """Writes the parts, as BGZF unless `is_plain`."""
    try:
        with path.open("wb") as out:
            pending = bytearray()
            for part in parts:
                pending += part
                if len(pending) >= CHUNK_BYTES:
                    out.write(pending if is_plain else bgzf_compress(bytes(pending)))
                    pending.clear()
            out.write(pending if is_plain else bgzf_compress(bytes(pending)) + END_BLOCK)
    except OSError as error:
        if not error.errno:
            raise
        # The input is still open, and `open_bytes` would report a full disk as damage to the input.
        raise InputError(path.parent, f"{error.strerror}. Set TMPDIR to a folder with more room") from error


def convert_to_bcf(vcf: Path, bcf: Path) -> None:
    import pysam

    with (
        _quiet_htslib(),
        pysam.VariantFile(str(vcf.absolute())) as records,
        pysam.VariantFile(str(bcf.absolute()), "wb", header=records.header) as out,
    ):
        for record in records:
            out.write(record)


@contextmanager
def _quiet_htslib() -> Iterator[None]:
    """Keeps htslib from printing its own warnings to the terminal."""
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        yield
    finally:
        pysam.set_verbosity(verbosity)
