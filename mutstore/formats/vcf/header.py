"""Parses the header of a VCF or BCF file: its samples, its contigs and the tags that it declares.

Each step of a subset job imports this module afresh, so it must not import a slow library.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from mutstore.errors import some_of

LONGEST_HEADER = 1 << 27  # bytes

_BCF_MAGIC = b"BCF\2\2"
_SITE_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"]
_COLUMNS_BEFORE_SAMPLES = [*_SITE_COLUMNS, "FORMAT"]

_DECLARATION = re.compile(rb"##(contig|INFO|FORMAT|FILTER)=<(?:(.*)>|(.*))")
_FIELD = re.compile(rb' *([^=,]+)=("(?:[^"\\]|\\.)*"|[^,]*),?')
_DIGITS = re.compile(rb"\d+")
_MERGE_COMMAND = re.compile(rb"##(bcftools_mergeCommand=|GATKCommandLine(\.|=<ID=)CombineVariants|source.*=vcf-merge)")


class MalformedVcfError(Exception):
    """A fault in a stream. The caller, who knows the file's name, turns it into an InputError."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause = cause
        self.line = line


class Declaration(NamedTuple):
    """A header line such as `##INFO=<ID=DP,Number=1,Type=Integer>`."""

    kind: bytes  # contig, INFO, FORMAT or FILTER
    id: bytes
    fields: dict[bytes, bytes]  # in the line's order
    is_closed: bool  # the line has its final `>`


class VcfHeader(NamedTuple):
    raw: bytes  # all that comes before the first record
    meta: list[bytes]  # the lines that begin with ##
    samples: list[str]
    column_count: int
    is_binary: bool

    @property
    def is_subset_result(self) -> bool:
        """Whether a subset job wrote the file, here or in DivBase."""
        return any(line.startswith((b"##mutstore_created", b"##DivBase_created")) for line in self.meta)

    def merge_commands(self) -> list[bytes]:
        """The lines left by tools that merge VCFs whose samples were called apart."""
        return [line for line in self.meta if _MERGE_COMMAND.match(line)]

    def declarations(self, kind: bytes) -> list[Declaration]:
        """Every contig, INFO, FORMAT or FILTER line, in order, with any that is repeated or not closed."""
        prefix = b"##" + kind
        parsed = (parse_declaration(line) for line in self.meta if line.startswith(prefix))
        return [declaration for declaration in parsed if declaration]

    def declared(self, kind: bytes) -> dict[bytes, dict[bytes, bytes]]:
        """The fields of each ID. Only the first complete line of an ID counts."""
        fields_by_id: dict[bytes, dict[bytes, bytes]] = {}
        for declaration in self.declarations(kind):
            if declaration.is_closed:
                fields_by_id.setdefault(declaration.id, declaration.fields)
        return fields_by_id

    def contigs(self) -> list[tuple[str, int | None]]:
        """The name of each declared contig, and its length if the header states one."""
        contigs = []
        for declaration in self.declarations(b"contig"):
            if declaration.id:
                length = _DIGITS.match(declaration.fields.get(b"length", b""))
                contigs.append((declaration.id.decode(errors="replace"), int(length[0]) if length else None))
        return contigs

    def rewritten(self, added_lines: Sequence[str], samples: Sequence[str]) -> bytes:
        """The header in a form that bcftools accepts, with further ## lines and with these sample names."""
        versions = [line for line in self.meta if line.startswith(b"##fileformat=VCF")] or [b"##fileformat=VCFv4.2"]
        others = [line for line in self.meta if not line.startswith(b"##fileformat=")]
        added = [line.encode(errors="surrogateescape") for line in added_lines]
        text = b"\n".join([versions[0], *others, *added, columns_line(samples).encode(), b""])
        if self.is_binary:
            return _BCF_MAGIC + (len(text) + 1).to_bytes(4, "little") + text + b"\0"
        return text


def columns_line(samples: Sequence[str]) -> str:
    """The #CHROM line of a file with these samples, without a line end."""
    return "\t".join([*_COLUMNS_BEFORE_SAMPLES, *samples] if samples else _SITE_COLUMNS)


def parse_declaration(line: bytes) -> Declaration | None:
    """None if the line declares no contig, tag or filter."""
    match = _DECLARATION.match(line)
    if not match:
        return None
    kind, closed_text, unclosed_text = match.groups()
    is_closed = closed_text is not None
    fields = dict(_FIELD.findall(closed_text if is_closed else unclosed_text))
    if b"ID" not in fields:
        return None
    return Declaration(kind, fields[b"ID"].strip(), fields, is_closed)


def looks_like_vcf(start: bytes) -> bool:
    """Whether these first bytes are those of an uncompressed VCF or BCF file."""
    text = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith((b"BCF\2", b"BCF\4")) or text.startswith(b"##fileformat=VCF"):
        return True
    return text.startswith(b"#") and bool(re.search(rb"(?im)^#CHROM\tPOS\tID\tREF\tALT\tQUAL", text))


def read_header(stream: BinaryIO) -> VcfHeader:
    """Reads and checks the header of an uncompressed VCF or BCF stream, and leaves the stream at the first record."""
    start = stream.read(len(_BCF_MAGIC))
    if not start.startswith(b"BCF"):
        return header_from_lines(_bounded_lines(start, stream))
    if start != _BCF_MAGIC:
        raise MalformedVcfError(
            "only version 2.2 of BCF can be read. Convert the file to VCF with the program that wrote it"
        )
    size_bytes = stream.read(4)
    size = int.from_bytes(size_bytes, "little")
    text = stream.read(min(size, LONGEST_HEADER))
    if len(text) != size or not text.strip(b"\0 \n"):
        raise MalformedVcfError("the header is cut short, so the file is truncated or damaged. Copy it again")
    return _parse(start + size_bytes + text, text.rstrip(b"\0"), is_binary=True)


def header_from_lines(lines: Iterable[bytes], is_binary: bool = False) -> VcfHeader:
    """Takes lines up to the #CHROM line, and no further. `is_binary` says that they were decoded from BCF."""
    header_lines = []
    for line in lines:
        header_lines.append(line)
        if line.startswith(b"##"):
            continue
        text = line.removeprefix(codecs.BOM_UTF8).lstrip()
        if _is_columns_line(text):
            if not line.endswith(b"\n"):
                break
            raw = b"".join(header_lines)
            return _parse(raw, raw.removeprefix(codecs.BOM_UTF8), is_binary)
        if text.count(b"\t") >= 4 and not text.startswith(b"#"):
            line_number = b"".join(header_lines).count(b"\n")
            raise MalformedVcfError("a record comes before the #CHROM line. Put the VCF header back", line_number)
    raise MalformedVcfError("it has no whole #CHROM line, so the file is truncated or damaged. Copy it again")


def peek_header(stream: BinaryIO) -> VcfHeader:
    """A quick look at an uncompressed VCF or BCF stream, which refuses nothing and does not keep the raw bytes.

    It stops at the first line that is not plainly part of a header. If that is not #CHROM, the result has no columns.
    """
    meta: list[bytes] = []
    columns = []
    while line := stream.readline(LONGEST_HEADER):
        text = line.strip(b"\0\r\n\t ")
        if _is_columns_line(text):
            columns = [name.strip() for name in text.decode(errors="replace").split("\t")]
            break
        if text and b"##" not in text:  # BCF has a few bytes before its first ##
            break
        meta.append(text)
    return VcfHeader(b"", meta, columns[9:], len(columns), is_binary=bool(meta) and meta[0].startswith(b"BCF"))


def _is_columns_line(text: bytes) -> bool:
    return text[:6].upper() == b"#CHROM"


def _bounded_lines(start: bytes, stream: BinaryIO) -> Iterator[bytes]:
    size = 0
    line = start + stream.readline(LONGEST_HEADER)
    while line:
        size += len(line)
        if size > LONGEST_HEADER:
            raise MalformedVcfError(f"the header is over {LONGEST_HEADER >> 20} MiB. Shorten it")
        yield line
        line = stream.readline(LONGEST_HEADER)


def _parse(raw: bytes, text: bytes, is_binary: bool) -> VcfHeader:
    *lines, last_line = (line.strip() for line in text.rstrip().split(b"\n"))
    columns = _column_names(last_line, None if is_binary else len(lines) + 1)
    meta = [line for line in lines if line.startswith(b"##")]
    return VcfHeader(raw, meta, columns[9:], len(columns), is_binary)


def _column_names(line: bytes, line_number: int | None) -> list[str]:
    """The checked names in the #CHROM line. The samples begin at the tenth."""

    def fault(cause: str) -> MalformedVcfError:
        return MalformedVcfError(cause, line_number)

    try:
        columns = [name.strip() for name in line.decode().rstrip().split("\t")]
    except UnicodeDecodeError:
        raise fault("the sample names are not UTF-8. Save the file again as UTF-8") from None
    if [name.upper() for name in columns[:9]] not in (_COLUMNS_BEFORE_SAMPLES, _SITE_COLUMNS):
        raise fault(f"expected the columns {' '.join(_SITE_COLUMNS)}, separated by tabs")
    samples = columns[9:]
    if repeated := [name for name, count in Counter(samples).items() if count > 1]:
        raise fault(f"several columns are named {some_of(repeated)}. Give each sample its own name")
    if "" in samples:
        raise fault(f"column {samples.index('') + 10} has no sample name. Give it one")
    return columns
