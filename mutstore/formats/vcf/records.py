"""Scans the records of a VCF or BCF file for an index: the bases that each covers, without parsing its genotypes."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import BinaryIO

from mutstore.formats.vcf.header import MalformedVcfError, VcfHeader

RawRecord = tuple[bytes, int, int, bytes]  # contig, POS, the last position that it may reach, and its bytes
_TagsOfRecord = tuple[bytes, bytes, bytes]  # FILTER, INFO without its values, and FORMAT

LONGEST_RECORD = 1 << 26  # bytes
LAST_POSITION = 1 << 62

# The start of a BCF record: its two lengths, contig number, POS - 1, length on the reference, and sample count.
_BCF_RECORD_START = struct.Struct("<IIiii8xI")
_INFO_VALUE = re.compile(rb"=[^;]*")
_END_OR_SVLEN = re.compile(rb"(?:^|;)(END|SVLEN)=([^;]*)")
_NUMBER = re.compile(rb"\d{1,18}")
_NEWLINE = ord("\n")
_HASH = ord("#")
_TRUNCATED = "so the file seems truncated. Copy it again"
# The INFO tags that bcftools computes with, so that they cannot be declared as text.
_NUMERIC_INFO = {
    b"DP": "Number=1,Type=Integer",
    b"DP4": "Number=4,Type=Integer",
    b"AC": "Number=A,Type=Integer",
    b"AN": "Number=1,Type=Integer",
    b"END": "Number=1,Type=Integer",
}
_MOST_TAG_SETS_REMEMBERED = 10_000


class RecordScanner:
    """Reads the records that follow a header, checks their form, and notes the tags that they use."""

    def __init__(self, header: VcfHeader) -> None:
        self._header = header
        self.lacks_final_newline = False
        self._bcf_contigs = {
            fields.get(b"IDX", b"%d" % number): name
            for number, (name, fields) in enumerate(header.declared(b"contig").items())
        }
        self._seen_tag_sets: set[_TagsOfRecord] = set()
        # Ordered sets. An INFO tag that had a value is listed with its "=".
        self._used_tags: dict[bytes, dict[bytes, None]] = {b"FILTER": {}, b"INFO": {}, b"FORMAT": {}}

    def read(self, stream: BinaryIO) -> Iterator[RawRecord]:
        """A blank line comes as a record with an empty contig, so that the caller can count its bytes."""
        return self._bcf_records(stream) if self._header.is_binary else self._text_records(stream)

    def missing_declarations(self, contigs: list[bytes]) -> list[str]:
        """Header lines for the contigs, and for the tags read so far, that the header does not declare."""
        declared_contigs = self._header.declared(b"contig")
        lines = [f"##contig=<ID={text_of(name)}>" for name in contigs if name not in declared_contigs]
        for kind, used in self._used_tags.items():
            declared = {b"", b".", *self._header.declared(kind)}
            if kind == b"FILTER":
                declared.add(b"PASS")
            for tag in dict.fromkeys(word.rstrip(b"=") for word in used):
                if tag not in declared:
                    fields = f"ID={text_of(tag)}"
                    if kind != b"FILTER":
                        fields += f",{self._assumed_type(kind, tag)}"
                    lines.append(f'##{kind.decode()}=<{fields},Description="Not declared in the source file">')
        return lines

    def _assumed_type(self, kind: bytes, tag: bytes) -> str:
        """An undeclared tag is text, as htslib takes it, unless it is a flag or bcftools computes with it."""
        if kind == b"INFO" and tag in _NUMERIC_INFO:
            return _NUMERIC_INFO[tag]
        if kind == b"INFO" and tag + b"=" not in self._used_tags[kind]:
            return "Number=0,Type=Flag"
        return "Number=1,Type=String"

    def _text_records(self, stream: BinaryIO) -> Iterator[RawRecord]:
        sample_count = len(self._header.samples)
        lines = iter(partial(stream.readline, LONGEST_RECORD), b"")
        for number, line in enumerate(lines, self._header.raw.count(b"\n") + 1):
            if line.isspace():
                yield b"", 0, 0, line
                continue
            cells = line.split(b"\t", 9)
            if sample_count:
                has_all_columns = len(cells) == 10 and cells[9].count(b"\t") == sample_count - 1
            else:
                has_all_columns = len(cells) == 8
            # Nearly every line passes this quick test. The full check is for the others.
            if not (
                has_all_columns
                and cells[1].isdigit()
                and len(cells[1]) < 19
                and line[-1] == _NEWLINE
                and line[0] > _HASH
            ):
                line = self._checked_line(line, number)
            position = int(cells[1])
            info = cells[7].rstrip()
            reach = position + len(cells[3])
            if b"END=" in info or b"SVLEN=" in info:
                for tag, values in _END_OR_SVLEN.findall(info):
                    reach = max(reach, _largest(values) + (position if tag == b"SVLEN" else 0))
            format_keys = cells[8] if sample_count else b""
            if b"LEN" in format_keys:
                reach = max(reach, position + _longest_reference_block(format_keys, cells[9]))
            tags = cells[6], _INFO_VALUE.sub(b"=", info), format_keys
            if tags not in self._seen_tag_sets:
                self._note_tags(tags)
            yield cells[0], position, reach, line

    def _note_tags(self, tags: _TagsOfRecord) -> None:
        if len(self._seen_tag_sets) < _MOST_TAG_SETS_REMEMBERED:
            self._seen_tag_sets.add(tags)
        for used, column, separator in zip(self._used_tags.values(), tags, (b";", b";", b":"), strict=True):
            used.update(dict.fromkeys(column.split(separator)))

    def _checked_line(self, line: bytes, number: int) -> bytes:
        """Refuses an odd line unless bcftools reads it without loss. Adds the line end that a last line may lack."""
        if len(line) == LONGEST_RECORD:
            raise MalformedVcfError(f"the record is over {LONGEST_RECORD >> 20} MiB. Split the file by sample", number)
        if line.startswith(b"#"):
            raise MalformedVcfError("a header line comes among the records. Join files with bcftools concat", number)
        cells = line.rstrip(b"\r\n").split(b"\t")
        sample_count = len(self._header.samples)
        expected = 9 + sample_count if sample_count else 8
        extra_cells = cells[9 + sample_count :]
        if len(cells) < expected or any(cell.strip(b" .") for cell in extra_cells):
            cause = f"the record has {len(cells):,} columns, and the #CHROM line calls for {expected:,}"
            raise MalformedVcfError(cause if line.endswith(b"\n") else f"{cause}, {_TRUNCATED}", number)
        if not cells[0].strip():
            raise MalformedVcfError("the record has no CHROM", number)
        if not _NUMBER.fullmatch(cells[1].removeprefix(b"+")):
            raise MalformedVcfError(f"POS '{cells[1][:40].decode(errors='replace')}' is not a position", number)
        self.lacks_final_newline = not line.endswith(b"\n")
        return line + b"\n" if self.lacks_final_newline else line

    def _bcf_records(self, stream: BinaryIO) -> Iterator[RawRecord]:
        for number in count(1):
            start = stream.read(_BCF_RECORD_START.size)
            if not start:
                return
            if len(start) < _BCF_RECORD_START.size:
                raise MalformedVcfError(f"record {number} is cut short, {_TRUNCATED}")
            site_size, samples_size, contig_number, offset, length, counts = _BCF_RECORD_START.unpack(start)
            size = 8 + site_size + samples_size
            contig = self._bcf_contigs.get(b"%d" % contig_number)
            if size > LONGEST_RECORD:
                raise MalformedVcfError(f"record {number} is damaged or over {LONGEST_RECORD >> 20} MiB")
            if contig is None or size < len(start) or counts & 0xFFFFFF != len(self._header.samples):
                raise MalformedVcfError(
                    f"record {number} does not fit the header, so the file is damaged. Copy it again"
                )
            record = start + stream.read(size - len(start))
            if len(record) < size:
                raise MalformedVcfError(f"record {number} is cut short, {_TRUNCATED}")
            yield contig, offset + 1, offset + 1 + max(length, 1), record


def text_of(name: bytes) -> str:
    """Decodes a name so that encoding it again gives the same bytes, even if they are not UTF-8."""
    return name.decode(errors="surrogateescape")


def _longest_reference_block(format_keys: bytes, sample_cells: bytes) -> int:
    """The largest FORMAT/LEN, with which VCF 4.5 gives each sample reference blocks of its own."""
    keys = format_keys.split(b":")
    if b"LEN" not in keys:
        return 0
    index = keys.index(b"LEN")
    lengths = (value for cell in sample_cells.split(b"\t") for value in cell.split(b":")[index : index + 1])
    return _largest(b",".join(lengths))


def _largest(values: bytes) -> int:
    return max(map(int, _NUMBER.findall(values)), default=0)
