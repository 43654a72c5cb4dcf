"""A batch of records in memory: the one form in which every kernel gets reads, whatever file they came from."""

from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.bam import _records
from mutstore.reads.bam.bgzf import Bytes, Damage

NO_PLACE = 1 << 62  # after the place of every record; see `ReadBatch.places`


class Flag(IntEnum):
    """The bits of a SAM record's FLAG."""

    PAIRED = 0x1
    PROPER_PAIR = 0x2
    UNMAPPED = 0x4
    MATE_UNMAPPED = 0x8
    REVERSE = 0x10
    MATE_REVERSE = 0x20
    FIRST = 0x40
    SECOND = 0x80
    SECONDARY = 0x100
    FAILED = 0x200
    DUPLICATE = 0x400
    SUPPLEMENTARY = 0x800


class BadRecord(Damage):
    """Its arguments are the fault and the number of sound records before it."""

    def __str__(self) -> str:
        return str(self.args[0])


class ReadBatch(NamedTuple):
    """Uncompressed BAM records and a table with a row for each, by which numpy can filter and sort them.

    Columns: contig, start, stop (0-based and half-open), flag, mapping_quality, bases (their number), mate_contig,
    mate_start, template_length, and where the record's parts lie. Rows may be chosen and reordered, never edited:
    the kernels rely on them to stay inside the data.
    """

    data: Bytes
    records: NDArray[Any]

    @classmethod
    def parse(cls, data: Bytes, contig_count: int, at: int = 0) -> tuple[Self, bytes]:
        """The whole records from byte `at` on, and the bytes of one more if the data ends inside it."""
        try:
            records, stop = _records.index_records(data, at, contig_count)
        except _records.RecordError as error:
            raise BadRecord(*error.args) from error
        return cls(data, records), data[stop:].tobytes()

    @classmethod
    def of(cls, whole_records: bytes, contig_count: int) -> Self:
        batch, rest = cls.parse(np.frombuffer(whole_records, np.uint8), contig_count)
        if rest:
            raise BadRecord("it ends inside a record", len(batch.records))
        return batch

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return self if chosen.all() else self._replace(records=self.records.take(np.flatnonzero(chosen)))

    def to_bytes(self) -> bytes:
        """The inverse of `of`."""
        return _records.gather(self.data, self.records).tobytes()

    def has(self, flags: int) -> NDArray[np.bool_]:
        """Whether each record has any of the flags."""
        return np.asarray(self.records["flag"] & np.uint16(flags) != 0)

    def places(self, edge: str = "start") -> NDArray[np.int64]:
        """Each record's place: its contig and start (or stop) as one number, which rises through a sorted file."""
        return np.asarray((self.records["contig"].astype(np.int64) << 32) + self.records[edge])


def contig_and_position(place: int) -> tuple[int, int]:
    """Unpacks one of `ReadBatch.places`."""
    return divmod(place, 1 << 32)
