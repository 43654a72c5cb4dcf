"""Finds where each record of a VCF or BCF file lies, without parsing its genotypes."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import BinaryIO

from mutstore.formats.vcf.header import MalformedVcfError, VcfHeader

RawRecord = tuple[bytes, int, int, bytes]  # contig, POS, the last position it may reach, and its bytes

LONGEST_RECORD = 1 << 26  # bytes
LAST_POSITION = 1 << 62

_BINARY_START = struct.Struct("<IIiii8xI")  # two lengths, contig, POS - 1, length on the reference, samples
_VALUE = re.compile(rb"=[^;]*")
_REACH = re.compile(rb"(?:^|;)(END|SVLEN)=([^;]*)")
_NUMBER = re.compile(rb"\d{1,18}")
_TRUNCATED = "so the file seems truncated. Copy it again"
_COUNTED = {
    b"DP": "Number=1,Type=Integer",
    b"DP4": "Number=4,Type=Integer",
    b"AC": "Number=A,Type=Integer",
    b"AN": "Number=1,Type=Integer",
    b"END": "Number=1,Type=Integer",
}
_SHAPES_KEPT = 10_000


class RecordScanner:
    """Reads the records that follow a header, and notes the tags that they use. A blank line has no contig."""

    def __init__(self, header: VcfHeader) -> None:
        self._header, self.is_unended = header, False
        contigs = header.declared(b"contig").items()
        self._contigs = {fields.get(b"IDX", b"%d" % at): name for at, (name, fields) in enumerate(contigs)}
        self._shapes: set[tuple[bytes, bytes, bytes]] = set()
        self._used: dict[bytes, dict[bytes, None]] = {b"FILTER": {}, b"INFO": {}, b"FORMAT": {}}

    def read(self, stream: BinaryIO) -> Iterator[RawRecord]:
        return self._binary(stream) if self._header.is_binary else self._text(stream)

    def undeclared(self, contigs: list[bytes]) -> list[str]:
        """The header lines that are lacking. Tags are text, as htslib takes them, unless bcftools counts with them."""
        known = self._header.declared(b"contig")
        lines = [f"##contig=<ID={text_of(name)}>" for name in contigs if name not in known]
        for kind, used in self._used.items():
            declared = {b"", b".", *self._header.declared(kind), *([b"PASS"] if kind == b"FILTER" else [])}
            for tag in dict.fromkeys(word.rstrip(b"=") for word in used):
                form = "Number=1,Type=String"
                if kind == b"INFO":
                    form = _COUNTED.get(tag, form if tag + b"=" in used else "Number=0,Type=Flag")
                if tag not in declared:
                    fields = f"ID={text_of(tag)}" if kind == b"FILTER" else f"ID={text_of(tag)},{form}"
                    lines.append(f'##{kind.decode()}=<{fields},Description="Not declared in the source file">')
        return lines

    def _text(self, stream: BinaryIO) -> Iterator[RawRecord]:
        samples = len(self._header.samples)
        lines = iter(partial(stream.readline, LONGEST_RECORD), b"")
        for number, line in enumerate(lines, self._header.raw.count(b"\n") + 1):
            if line.isspace():
                yield b"", 0, 0, line
                continue
            cells = line.split(b"\t", 9)
            is_plain = len(cells) == 10 and cells[9].count(b"\t") == samples - 1 if samples else len(cells) == 8
            if not (is_plain and cells[1].isdigit() and len(cells[1]) < 19 and line[-1] == 10 and line[0] > 35):
                line = self._checked(line, number)
            position, info = int(cells[1]), cells[7].rstrip()
            stop = position + len(cells[3])
            if b"END=" in info or b"SVLEN=" in info:
                for tag, values in _REACH.findall(info):
                    stop = max(stop, _largest(values) + (position if tag == b"SVLEN" else 0))
            keys = cells[8] if samples else b""
            if b"LEN" in keys and b"LEN" in (names := keys.split(b":")):  # a reference block of VCF 4.5
                at = names.index(b"LEN")
                lengths = (value for call in cells[9].split(b"\t") for value in call.split(b":")[at : at + 1])
                stop = max(stop, position + _largest(b",".join(lengths)))
            if (shape := (cells[6], _VALUE.sub(b"=", info), keys)) not in self._shapes:
                self._note(shape)
            yield cells[0], position, stop, line

    def _note(self, shape: tuple[bytes, bytes, bytes]) -> None:
        if len(self._shapes) < _SHAPES_KEPT:
            self._shapes.add(shape)
        for used, words, separator in zip(self._used.values(), shape, (b";", b";", b":"), strict=True):
            used.update(dict.fromkeys(words.split(separator)))

    def _checked(self, line: bytes, number: int) -> bytes:
        """Passes the few odd lines that bcftools reads without loss, and ends a last line that has no end."""
        if len(line) == LONGEST_RECORD:
            raise MalformedVcfError(f"the record is over {LONGEST_RECORD >> 20} MiB. Split the file by sample", number)
        if line.startswith(b"#"):
            raise MalformedVcfError("a header line comes among the records. Join files with bcftools concat", number)
        cells, samples = line.rstrip(b"\r\n").split(b"\t"), len(self._header.samples)
        wanted = 9 + samples if samples else 8
        if len(cells) < wanted or any(cell.strip(b" .") for cell in cells[wanted if samples else 9 :]):
            cause = f"the record has {len(cells):,} columns, and the #CHROM line calls for {wanted:,}"
            raise MalformedVcfError(cause if line.endswith(b"\n") else f"{cause}, {_TRUNCATED}", number)
        if not cells[0].strip():
            raise MalformedVcfError("the record has no CHROM", number)
        if not _NUMBER.fullmatch(cells[1].removeprefix(b"+")):
            raise MalformedVcfError(f"POS '{cells[1][:40].decode(errors='replace')}' is not a position", number)
        self.is_unended = not line.endswith(b"\n")
        return line + b"\n" * self.is_unended

    def _binary(self, stream: BinaryIO) -> Iterator[RawRecord]:
        for number in count(1):
            if not (start := stream.read(_BINARY_START.size)):
                return
            if len(start) < _BINARY_START.size:
                raise MalformedVcfError(f"record {number} is cut short, {_TRUNCATED}")
            shared, individual, contig, offset, length, sizes = _BINARY_START.unpack(start)
            size, name = 8 + shared + individual, self._contigs.get(b"%d" % contig)
            if size > LONGEST_RECORD:
                raise MalformedVcfError(f"record {number} is damaged or over {LONGEST_RECORD >> 20} MiB")
            if name is None or size < len(start) or sizes & 0xFFFFFF != len(self._header.samples):
                raise MalformedVcfError(
                    f"record {number} does not fit the header, so the file is damaged. Copy it again"
                )
            if len(record := start + stream.read(size - len(start))) < size:
                raise MalformedVcfError(f"record {number} is cut short, {_TRUNCATED}")
            yield name, offset + 1, offset + 1 + max(length, 1), record


def text_of(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _largest(values: bytes) -> int:
    return max(map(int, _NUMBER.findall(values)), default=0)
