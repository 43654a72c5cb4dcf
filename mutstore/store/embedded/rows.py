"""The rows of `slices`: each packs many rows of one partition of a sliced table, behind a checksum."""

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
HAS_CHECKSUMS = "SELECT 1 FROM pragma_table_info('slices', 'main') WHERE name = 'checksum'"


def checksum_of(partition: str, first_day: int, last_day: int, ticket: int, packed: bytes) -> int | None:
    """A page's own checksum misses a page that was zeroed or misplaced as a whole. None for what is no block."""
    if not isinstance(packed, bytes):
        return None
    return zlib.crc32(packed, zlib.crc32(f"{partition}\t{first_day}\t{last_day}\t{ticket}".encode()))


def with_checksum(*columns: Any) -> tuple[Any, ...]:
    return *columns, checksum_of(*columns)


def change_of(name: str, date: str, day: int, tag: int, previous: int | None, *rest: int) -> SampleChange:
    *previous_id, withdrawn = rest
    replaced = SampleId(*previous_id) if previous else None
    return SampleChange(name, SampleDate.from_iso(date), SampleId(day, tag), previous, replaced, bool(withdrawn))


def record_of(name: str, ticket: int, date: str, metadata: str, *encoded: Any) -> SampleRecord:
    return SampleRecord.decoded(name, ticket, date, json.loads(metadata), *encoded)


class SliceBlock(NamedTuple):
    rowid: int
    partition: str
    first_day: int
    last_day: int
    ticket: int
    packed: bytes
    checksum: int | None = -1

    def is_sound(self, table: SlicedTable) -> bool:
        if not (isinstance(self.packed, bytes) and self.packed and len(self.packed) % table.row.itemsize == 0):
            return False
        if self.checksum == -1:
            return all(isinstance(number, int) for number in (self.first_day, self.last_day, self.ticket))
        return self.checksum == checksum_of(*self[1:6])

    def rows(self, table: SlicedTable) -> NDArray[Any]:
        return np.frombuffer(self.packed, table.row)

    def keep(self, connection: apsw.Connection, rows: NDArray[Any]) -> None:
        """Leaves the block with these of its rows."""
        if not len(rows):
            connection.execute("DELETE FROM slices WHERE rowid = ?", (self.rowid,))
        elif rows.nbytes < len(self.packed):
            changed = with_checksum(*self[1:5], rows.tobytes())[-2:]
            connection.execute("UPDATE slices SET packed = ?, checksum = ? WHERE rowid = ?", (*changed, self.rowid))
