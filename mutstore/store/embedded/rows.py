"""Decodes the rows of the embedded store's tables.

All five sliced tables share the SQLite table `slices`. One of its rows, a block, packs many rows of one partition as an
array, so a load inserts once for each mutation and batch, not once for each call.
"""

import json
import zlib
from typing import Any, NamedTuple

import apsw
import numpy as np
from numpy.typing import NDArray

from mutstore.genome.dates import SampleDate
from mutstore.store.protocol import SampleChange, SlicedTable
from mutstore.store.records import SampleId, SampleRecord

BLOCK_COLUMNS = "rowid, *"  # so that format 1, which has no checksum, is read by the same statements
_NO_CHECKSUM = -1  # in a block of format 1
HAS_CHECKSUMS = "SELECT 1 FROM pragma_table_info('slices', 'main') WHERE name = 'checksum'"


def checksum_of(partition: str, first_day: int, last_day: int, ticket: int, packed: bytes) -> int | None:
    """The checksum of a block, or None if `packed` is too damaged to be bytes.

    Blocks need their own, since SQLite's page checksums miss a page that was zeroed or misplaced as a whole.
    """
    if not isinstance(packed, bytes):
        return None
    return zlib.crc32(packed, zlib.crc32(f"{partition}\t{first_day}\t{last_day}\t{ticket}".encode()))


def with_checksum(*columns: Any) -> tuple[Any, ...]:
    return *columns, checksum_of(*columns)


class SliceBlock(NamedTuple):
    """A row of `slices`: the rows that one write added to one partition, with the span of their days."""

    rowid: int
    partition: str
    first_day: int
    last_day: int
    ticket: int
    packed: bytes
    checksum: int | None = _NO_CHECKSUM

    def is_sound(self, table: SlicedTable) -> bool:
        if not (isinstance(self.packed, bytes) and self.packed and len(self.packed) % table.row.itemsize == 0):
            return False
        if self.checksum == _NO_CHECKSUM:
            return all(isinstance(number, int) for number in (self.first_day, self.last_day, self.ticket))
        return self.checksum == checksum_of(*self[1:6])

    def rows(self, table: SlicedTable) -> NDArray[Any]:
        return np.frombuffer(self.packed, table.row)

    def keep(self, connection: apsw.Connection, rows: NDArray[Any]) -> None:
        """Cuts the stored block down to these of its rows, or deletes it if there are none."""
        if not len(rows):
            connection.execute("DELETE FROM slices WHERE rowid = ?", (self.rowid,))
        elif rows.nbytes < len(self.packed):
            packed = rows.tobytes()
            checksum = checksum_of(self.partition, self.first_day, self.last_day, self.ticket, packed)
            update = "UPDATE slices SET packed = ?, checksum = ? WHERE rowid = ?"
            connection.execute(update, (packed, checksum, self.rowid))


def change_of(name: str, date: str, day: int, tag: int, previous_ticket: int | None, *rest: int) -> SampleChange:
    """Decodes a row of `changes`, without its ticket."""
    *previous_id, withdrawn = rest
    replaced = SampleId(*previous_id) if previous_ticket else None
    return SampleChange(name, SampleDate.from_iso(date), SampleId(day, tag), previous_ticket, replaced, bool(withdrawn))


def record_of(name: str, ticket: int, date: str, metadata: str, *encoded: Any) -> SampleRecord:
    """Decodes a row of `samples`."""
    return SampleRecord.decoded(name, ticket, date, json.loads(metadata), *encoded)
