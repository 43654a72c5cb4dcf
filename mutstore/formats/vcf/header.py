"""The header of a stored VCF or BCF file: read as it is, and written as bcftools needs it."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import open_bytes

# JOINED: The line of a VCF header that names its columns.


RECORD_BEFORE_COLUMNS = "a record comes before the #CHROM line. Put the VCF header back"

_OF_SITES = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"]
_BEFORE_SAMPLES = [*_OF_SITES, "FORMAT"]


def columns_line(samples: Sequence[str]) -> str:
    return "\t".join([*_BEFORE_SAMPLES, *samples] if samples else _OF_SITES)


def read_columns(line: bytes, fault: Callable[[str], Exception]) -> list[str]:
    """Every column's name: the samples begin at the tenth. `fault` makes the error for a cause."""
    try:
        columns = [name.strip() for name in line.decode().rstrip().split("\t")]
    except UnicodeDecodeError:
        raise fault("the sample names are not UTF-8. Save the file again as UTF-8") from None
    if [name.upper() for name in columns[:9]] not in (_BEFORE_SAMPLES, _OF_SITES):
        raise fault(f"expected the columns {' '.join(_OF_SITES)}, separated by tabs")
    samples = columns[9:]
    if repeated := [name for name, count in Counter(samples).items() if count > 1]:
        raise fault(f"several columns are named {some_of(repeated)}. Give each sample its own name")
    if "" in samples:
        raise fault(f"column {samples.index('') + 10} has no sample name. Give it one")
    return columns


LONGEST_HEADER = 1 << 27  # bytes

_BCF = b"BCF\2\2"
_DECLARATION = re.compile(rb"##(contig|INFO|FORMAT|FILTER)=<(.*)>")
_FIELD = re.compile(rb' *([^=,]+)=("(?:[^"\\]|\\.)*"|[^,]*),?')


class MalformedVcfError(Exception):
    """Whoever knows the file's name turns it into an InputError."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause, self.line = cause, line


class VcfHeader(NamedTuple):
    raw: bytes  # all that comes before the first record
    meta: list[bytes]
    samples: list[str]

    @property
    def is_binary(self) -> bool:
        return self.raw.startswith(_BCF)

    @property
    def is_of_result(self) -> bool:
        return any(line.startswith((b"##mutstore_created", b"##DivBase_created")) for line in self.meta)

    def declared(self, kind: bytes) -> dict[bytes, dict[bytes, bytes]]:
        """The fields of each contig, INFO, FORMAT or FILTER line, by its ID."""
        found: dict[bytes, dict[bytes, bytes]] = {}
        for line in filter(None, map(_DECLARATION.match, self.meta)):
            if line[1] == kind and b"ID" in (fields := dict(_FIELD.findall(line[2]))):
                found.setdefault(fields[b"ID"].strip(), fields)
        return found

    def written(self, declarations: Sequence[str], samples: Sequence[str]) -> bytes:
        versions = [line for line in self.meta if line.startswith(b"##fileformat=VCF")] or [b"##fileformat=VCFv4.2"]
        others = [line for line in self.meta if not line.startswith(b"##fileformat=")]
        added = [line.encode(errors="surrogateescape") for line in declarations]
        text = b"\n".join([versions[0], *others, *added, columns_line(samples).encode(), b""])
        return _BCF + (len(text) + 1).to_bytes(4, "little") + text + b"\0" if self.is_binary else text


def looks_like_vcf(start: bytes) -> bool:
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    has_columns = text.startswith(b"#") and re.search(rb"(?im)^#CHROM\tPOS\tID\tREF\tALT\tQUAL", text)
    return start.startswith((b"BCF\2", b"BCF\4")) or text.startswith(b"##fileformat=VCF") or bool(has_columns)


def read_header(stream: BinaryIO) -> VcfHeader:
    start = stream.read(len(_BCF))
    if not start.startswith(b"BCF"):
        raw = _text_header(start, stream)
        return _parsed(raw, raw.removeprefix(codecs.BOM_UTF8))
    if start != _BCF:
        raise MalformedVcfError(
            "only version 2.2 of BCF can be read. Convert the file to VCF with the program that wrote it"
        )
    length = stream.read(4)
    text = stream.read(min(size := int.from_bytes(length, "little"), LONGEST_HEADER))
    if len(text) != size or not text.strip(b"\0 \n"):
        raise MalformedVcfError("the header is cut short, so the file is truncated or damaged. Copy it again")
    return _parsed(start + length + text, text.rstrip(b"\0"))


def _text_header(start: bytes, stream: BinaryIO) -> bytes:
    raw, line = bytearray(), start + stream.readline(LONGEST_HEADER)
    while line:
        raw += line
        if len(raw) > LONGEST_HEADER:
            raise MalformedVcfError(f"the header is over {LONGEST_HEADER >> 20} MiB. Shorten it")
        words = line.removeprefix(codecs.BOM_UTF8).lstrip()
        if words[:6].upper() == b"#CHROM":
            if not line.endswith(b"\n"):
                break
            return bytes(raw)
        if words.count(b"\t") >= 4 and not words.startswith(b"#"):
            raise MalformedVcfError(RECORD_BEFORE_COLUMNS, raw.count(b"\n"))
        line = stream.readline(LONGEST_HEADER)
    raise MalformedVcfError("it has no whole #CHROM line, so the file is truncated or damaged. Copy it again")


def _parsed(raw: bytes, text: bytes) -> VcfHeader:
    *meta, names = (line.strip() for line in text.rstrip().split(b"\n"))
    line = None if raw.startswith(_BCF) else len(meta) + 1
    samples = read_columns(names, lambda cause: MalformedVcfError(cause, line))[9:]
    return VcfHeader(raw, [line for line in meta if line.startswith(b"##")], samples)


def read_file_header(path: Path) -> VcfHeader:
    with open_bytes(path) as file, io.BufferedReader(file.stream) as stream:  # type: ignore[type-var]
        try:
            return read_header(stream)
        except MalformedVcfError as fault:
            raise InputError(path, fault.cause, fault.line) from None
