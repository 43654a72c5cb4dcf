"""Makes a local file ready to be stored. A VCF or BCF is indexed, and rewritten only if it must be."""

import io
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mutstore.errors import InputError, some_of
from mutstore.files.dimensions import PAGE, SPAN, Description, Layout
from mutstore.files.file_names import RESULT_PREFIX, uploaded_name
from mutstore.files.sorting import in_order
from mutstore.files.versions import NewFile
from mutstore.formats.bgzf_writer import END_BLOCK, bgzf_compress
from mutstore.formats.input_files import open_bytes
from mutstore.formats.vcf.header import Header, Malformed, looks_like_vcf, read_header
from mutstore.formats.vcf.records import Records, text_of
from mutstore.reads.bam.bgzf import Damage, check_end_marker, is_bgzf, next_block

SPAN_BYTES = 1 << 19
PAGE_BYTES = 1 << 18

_UNENDED = "had no line end after its last record, and got one. If the file was cut short there, upload it again whole"
_SNIFFED = 1 << 16
_WRITTEN_AT_ONCE = 1 << 22
_VCF_NAME = re.compile(r"\.(g?vcf|bcf)(\.(b?gz|bz2|xz|zst))?$", re.IGNORECASE)
_OTHER_COMPRESSION = re.compile(r"\.(bz2|xz|zst)$", re.IGNORECASE)


class _OutOfOrder(Exception):
    """Or it has a blank line among its records, or no end to its last line."""


def prepare(path: Path, name: str, scratch: Path, renamed: Mapping[str, str] | None = None) -> NewFile:
    """`renamed` maps header columns to the store's sample names. The file may get another name than `name`."""
    name = uploaded_name(name)
    if name.startswith(RESULT_PREFIX):
        return NewFile(name, path, is_result=True)
    if not _is_vcf(path, name):
        return NewFile(name, path)
    try:
        return _indexed(path, name, scratch, renamed or {})
    except Malformed as fault:
        raise InputError(path, fault.cause, fault.line) from None
    except Damage as damage:
        raise InputError(path, f"the file is truncated or damaged ({damage}). Copy or download it again") from None


def _is_vcf(path: Path, name: str) -> bool:
    """A file that is named as one must be one, or queries would pass over it in silence."""
    try:
        with open_bytes(path) as file:
            if looks_like_vcf(file.stream.read(_SNIFFED)):
                return True
        raise InputError(path, "it does not begin as a VCF or BCF file does. Put its header back, or rename it")
    except InputError:
        if _VCF_NAME.search(name):
            raise
        return False


def _is_result(path: Path) -> bool:
    with _opened(path) as (header, _):
        return header.is_of_result


def _indexed(path: Path, name: str, scratch: Path, renamed: Mapping[str, str]) -> NewFile:
    if _is_result(path):
        return NewFile(name, path, is_result=True)
    with path.open("rb") as file:
        start = file.read(_SNIFFED)
    is_plain, content, stem = looks_like_vcf(start), path, scratch / secrets.token_hex(8)
    change = ""
    if is_bgzf(start):
        check_end_marker(path)
    elif not is_plain:
        change = "was compressed again, as BGZF"
        name, content = _OTHER_COMPRESSION.sub(".gz", name), stem.with_suffix(".blocked")
        with open_bytes(path) as packed:
            write_vcf_bytes(content, iter(partial(packed.stream.read, _WRITTEN_AT_ONCE), b""), is_plain)
    try:
        layout = _layout(content, is_plain, renamed)
    except _OutOfOrder:
        content = stem.with_suffix(".sorted")
        with _opened(path) as (header, stream):
            records = Records(header)
            ordered = in_order(records.read(stream), header.declared(b"contig"), scratch)
            write_vcf_bytes(content, chain([header.raw], ordered), is_plain)
        change = _UNENDED if records.is_unended else "was put in order"
        layout = _layout(content, is_plain, renamed)
    stem.write_bytes(layout.encoded())
    return NewFile(name, content, stem, change=change)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Header, BinaryIO]]:
    with open_bytes(path) as file:
        stream = io.BufferedReader(file.stream, 1 << 18)  # type: ignore[type-var]
        yield read_header(stream), stream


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


def _layout(path: Path, is_plain: bool, renamed: Mapping[str, str]) -> Layout:
    contigs: dict[bytes, None] = {}
    spans: list[list[int]] = []
    count, current, span = 0, None, [0] * 6
    with _opened(path) as (header, stream):
        records, at = Records(header), len(header.raw)
        for contig, position, reach, data in records.read(stream):
            if contig:
                # A blank line between records would stop bcftools, so it is taken out as well.
                if (position < span[2] if contig == current else contig in contigs) or (spans and at != span[5]):
                    raise _OutOfOrder
                if contig != current or at - span[4] >= SPAN_BYTES:
                    contigs[current := contig] = None
                    spans.append(span := [len(contigs) - 1, position, position, reach, at, at])
                span[2], span[3], span[5] = position, max(reach, span[3]), at + len(data)
                count += 1
            at += len(data)
    if records.is_unended:
        raise _OutOfOrder
    samples = [renamed.get(column, column) for column in header.samples]
    if repeated := [sample for sample, times in Counter(samples).items() if times > 1]:
        raise Malformed(f"several columns would be named {some_of(repeated)}")
    declared = header.declared(b"contig")
    lengths = {text_of(contig): declared.get(contig, {}).get(b"length", b"") for contig in contigs}
    description = Description(
        samples,
        list(lengths),
        count,
        {contig: int(length) for contig, length in lengths.items() if length.isdigit() and len(length) < 19},
        {column: sample for column, sample in zip(header.samples, samples, strict=True) if column != sample},
        records.undeclared(list(contigs)),
        len(header.raw),
        len(spans),
    )
    return Layout(
        description, np.array(list(map(tuple, spans)), SPAN), np.array([] if is_plain else _pages(path), PAGE)
    )


def _pages(path: Path) -> list[tuple[int, int]]:
    pages, stored, inflated = [(0, 0)], 0, 0
    with path.open("rb") as file:
        while block := next_block(file):
            if inflated - pages[-1][1] >= PAGE_BYTES:
                pages.append((stored, inflated))
            stored, inflated = stored + len(block), inflated + int.from_bytes(block[-4:], "little")
    return [*pages, (stored, inflated)]
