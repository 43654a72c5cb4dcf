"""One read as a user's function or walker sees it. It wraps a BAM record's bytes, and decodes a field when asked."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

from mutstore.errors import MutstoreError, UsageError
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.tools.record_fields import (
    Operations,
    bases_from,
    bin_of,
    cigar_words,
    operations_from,
    packed_bases,
    packed_tag,
    tags_from,
)

# The fixed-size fields that begin a BAM record, and the index of each.
_FIXED = struct.Struct("<iiiBBHHHiiii")
_SIZE, _CONTIG, _START, _NAME_SIZE, _MAPQ, _BIN, _OPERATIONS, _FLAGS, _BASES = range(9)
_MATE_CONTIG, _MATE_START, _TEMPLATE_LENGTH = range(9, 12)
_MOST_OPERATIONS = 0xFFFF  # a longer CIGAR goes into a CG tag
_FIELDS = (
    "name", "flags", "contig", "start", "mapq", "cigar", "mate_contig", "mate_start", "template_length",
    "sequence", "qualities",
)  # fmt: skip


def _flag(bit: int) -> property:
    return property(lambda read: bool(read._fixed[_FLAGS] & bit))


class Read:
    """A record that cannot change. Positions are 1-based and inclusive, and None where the record has none."""

    __slots__ = ("_contigs", "_fixed", "_record", "_stop")

    def __init__(self, record: bytes, contigs: tuple[str, ...], stop: int) -> None:
        self._record = record
        self._contigs = contigs
        self._stop = stop
        self._fixed: tuple[int, ...] = _FIXED.unpack_from(record)

    is_paired, is_proper_pair = _flag(Flag.PAIRED), _flag(Flag.PROPER_PAIR)
    is_unmapped, mate_is_unmapped = _flag(Flag.UNMAPPED), _flag(Flag.MATE_UNMAPPED)
    is_reverse, mate_is_reverse = _flag(Flag.REVERSE), _flag(Flag.MATE_REVERSE)
    is_read1, is_read2 = _flag(Flag.FIRST), _flag(Flag.SECOND)
    is_secondary, is_supplementary = _flag(Flag.SECONDARY), _flag(Flag.SUPPLEMENTARY)
    is_qcfail, is_duplicate = _flag(Flag.FAILED), _flag(Flag.DUPLICATE)

    @property
    def name(self) -> str:
        return self._record[_FIXED.size : self._cigar_at - 1].decode(errors="surrogateescape")

    @property
    def flags(self) -> int:
        return self._fixed[_FLAGS]

    @property
    def contig(self) -> str | None:
        return self._contigs[self._fixed[_CONTIG]] if self._fixed[_CONTIG] >= 0 else None

    @property
    def start(self) -> int | None:
        return self._fixed[_START] + 1 or None

    @property
    def end(self) -> int | None:
        """The last position that it covers. A read that covers nothing lies on its start."""
        start = self.start
        return start if start is None or self.is_unmapped else max(start, self._stop)

    @property
    def mapq(self) -> int:
        return self._fixed[_MAPQ]

    @property
    def mate_contig(self) -> str | None:
        return self._contigs[self._fixed[_MATE_CONTIG]] if self._fixed[_MATE_CONTIG] >= 0 else None

    @property
    def mate_start(self) -> int | None:
        return self._fixed[_MATE_START] + 1 or None

    @property
    def template_length(self) -> int:
        return self._fixed[_TEMPLATE_LENGTH]

    @property
    def operations(self) -> Operations:
        """The CIGAR as pairs of length and letter."""
        words = struct.unpack_from(f"<{self._fixed[_OPERATIONS]}I", self._record, self._cigar_at)
        # A soft clip of the whole read may be the placeholder for a CIGAR that is too long for its field.
        if words and words[0] == self._fixed[_BASES] << 4 | 4:
            words = next(
                (value for name, value, _ in self._tags() if name == "CG" and not isinstance(value, str)), words
            )
        if any(word & 15 > 8 for word in words):
            raise MutstoreError(f"the CIGAR of read {self.name} is damaged")
        return operations_from(words)

    @property
    def cigar(self) -> str:
        return "".join(f"{size}{kind}" for size, kind in self.operations)

    @property
    def sequence(self) -> str:
        return bases_from(self._record[self._bases_at : self._qualities_at], self._fixed[_BASES])

    @property
    def qualities(self) -> bytes:
        """A Phred score for each base, or none at all."""
        scores = self._record[self._qualities_at : self._qualities_at + self._fixed[_BASES]]
        return b"" if scores.startswith(b"\xff") else scores

    @property
    def tags(self) -> Mapping[str, Any]:
        return MappingProxyType({name: value for name, value, _ in self._tags() if name != "CG"})

    @property
    def read_group(self) -> str | None:
        return next((str(value) for name, value, _ in self._tags() if name == "RG"), None)

    def aligned(self) -> Iterator[tuple[int, int]]:
        """For each base under an M, = or X: its index in `sequence`, and in the `reference` that a walker gets."""
        on_read = on_reference = 0
        for size, kind in [] if self.is_unmapped else self.operations:
            if kind in "M=X":
                yield from zip(range(on_read, on_read + size), range(on_reference, on_reference + size), strict=True)
            if kind in "MIS=X":
                on_read += size
            if kind in "MDN=X":
                on_reference += size

    def replace(self, *, tags: Mapping[str, Any] = {}, **changes: Any) -> "Read":
        """A copy with other fields. `tags` holds only those to set, and None removes one."""
        if unknown := changes.keys() - set(_FIELDS):
            raise UsageError(f"a read has no field {min(unknown)} to replace. There are {', '.join(_FIELDS)} and tags")
        try:
            packed = {name: raw for name, _, raw in self._tags() if name != "CG"}
            packed |= {name: b"" if value is None else packed_tag(name, value) for name, value in tags.items()}
            fields = {name: changes[name] if name in changes else getattr(self, name) for name in _FIELDS}
            fields |= {key: self._contig_number(fields[key]) for key in ("contig", "mate_contig")}
            return _build_read(self._contigs, b"".join(packed.values()), **fields)
        except (ValueError, TypeError, OverflowError, struct.error) as error:
            raise UsageError(f"cannot change read {self.name}: {error}") from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Read) and (self._record, self.contig) == (other._record, other.contig)

    def __hash__(self) -> int:
        return hash(self._record)

    def __repr__(self) -> str:
        place = f"{self.contig}:{self.start} {self.cigar or '*'}" if self.contig else "unplaced"
        return f"<Read {self.name} {place} flags={self.flags}>"

    @property
    def _cigar_at(self) -> int:
        return _FIXED.size + self._fixed[_NAME_SIZE]

    @property
    def _bases_at(self) -> int:
        return self._cigar_at + 4 * self._fixed[_OPERATIONS]

    @property
    def _qualities_at(self) -> int:
        return self._bases_at + (self._fixed[_BASES] + 1) // 2

    def _contig_number(self, name: str | None) -> int:
        known = {self.contig: self._fixed[_CONTIG], self.mate_contig: self._fixed[_MATE_CONTIG], None: -1}
        if name not in known and name not in self._contigs:
            raise ValueError(f"the header has no contig {name}")
        return known[name] if name in known else self._contigs.index(name)

    def _tags(self) -> Iterator[tuple[str, Any, bytes]]:
        try:
            yield from tags_from(self._record, self._qualities_at + self._fixed[_BASES])
        except (ValueError, LookupError, struct.error) as error:
            raise MutstoreError(f"the tags of read {self.name} are damaged") from error


def _build_read(contigs: tuple[str, ...], tags: bytes, **fields: Any) -> Read:
    """Checks the fields, and packs them into a BAM record. Contigs are given by number."""
    name, bases = fields["name"], fields["sequence"]
    words = cigar_words(fields["cigar"])
    operations = operations_from(words)
    qualities = bytes(list(fields["qualities"])) or b"\xff" * len(bases)
    if not 0 < len(name) < 255 or not name.isprintable() or name.startswith("@"):
        raise ValueError("a name has from 1 to 254 printable characters, and does not begin with @")
    if len(qualities) != len(bases):
        raise ValueError(f"it would have {len(bases)} bases and {len(qualities)} qualities")
    on_read = sum(size for size, kind in operations if kind in "MIS=X")
    if words and bases and on_read != len(bases) and not fields["flags"] & Flag.UNMAPPED:
        raise ValueError(f"it would have {len(bases)} bases and a CIGAR of {on_read}")
    start, mate_start = ((fields[key] or 0) - 1 for key in ("start", "mate_start"))
    stop = start + sum(size for size, kind in operations if kind in "MDN=X")
    if min(start, mate_start) < -1 or stop >= 1 << 31:
        raise ValueError("a position is negative, or above the 2,147,483,647 that BAM holds")
    if len(words) > _MOST_OPERATIONS:
        tags += packed_tag("CG", words)
        words = cigar_words(f"{len(bases)}S{stop - start}N")
    name_bytes = name.encode() + b"\0"
    rest = b"".join([name_bytes, words.tobytes(), packed_bases(bases), qualities, tags])
    index_bin = bin_of(start, start + 1 if fields["flags"] & Flag.UNMAPPED else max(stop, start + 1))
    fixed = (
        fields["contig"],
        start,
        len(name_bytes),
        fields["mapq"],
        index_bin,
        len(words),
        fields["flags"],
        len(bases),
    )
    mate = (fields["mate_contig"], mate_start, fields["template_length"])
    return Read(_FIXED.pack(_FIXED.size - 4 + len(rest), *fixed, *mate) + rest, contigs, stop)


def contig_names(header: SamHeader) -> tuple[str, ...]:
    return tuple(name for name, _ in header.contigs)


def reads_of(contigs: tuple[str, ...], batch: ReadBatch) -> Iterator[Read]:
    data, rows = batch.data.data, batch.records
    for offset, size, stop in zip(rows["offset"].tolist(), rows["size"].tolist(), rows["stop"].tolist(), strict=True):
        yield Read(data[offset : offset + size].tobytes(), contigs, stop)


def returned_reads(result: Any) -> Iterable[Any]:
    """A user's function may return a read, several, or None."""
    if result is None:
        return ()
    return result if hasattr(result, "__iter__") else (result,)


def records_of(contigs: tuple[str, ...], result: Any) -> Iterator[bytes]:
    """The bytes of each read that a user's function returned. Anything that is not such a read is an error."""
    for read in returned_reads(result):
        if not isinstance(read, Read):
            raise UsageError(f"the function must return a read, several reads or None, not {type(read).__name__}")
        if read._contigs is not contigs and read._contigs != contigs:
            raise UsageError(f"the function returned read {read.name} of a dataset with other contigs")
        yield read._record
