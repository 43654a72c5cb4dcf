"""Checks the sliced tables against the records, and mends them.

Rows are first only summed, as hashes, into a fixed number of buckets by id. Just the buckets whose sums differ are
then compared row by row, on disk.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.store.audit.findings import AuditFindings
from mutstore.store.audit.working_tables import WorkingTables
from mutstore.store.derived_rows import DerivedRows, derive_rows
from mutstore.store.protocol import (
    SAMPLES_BY_DATE,
    SLICED_TABLES,
    SampleRowsKey,
    ScannedRows,
    SlicedTable,
    TableScanner,
    partition_text,
    row_group_of,
)
from mutstore.store.snapshot import Snapshot

_BUCKETS = np.uint64(1 << 18)
_KEY = "tab, partition, day, tag, ticks, start"
_ID = "tab, partition, day, tag, ticks"
_LATER_STANDS = "UPDATE SET (row, ticket) = (excluded.row, excluded.ticket) WHERE excluded.ticket >= ticket"

# Each row that is not as it should be. A row of an unknown id is a leftover if its ticket was never committed.
_DIFFERENCES = f"""
INSERT INTO differences SELECT * FROM (
    SELECT {_KEY}, iif(s.row IS NULL, 'missing row', 'wrong row') FROM wanted w LEFT JOIN stored s USING ({_KEY})
    WHERE s.row IS NOT w.row OR s.name != w.name OR (tab = 'samples_by_date' AND s.ticket NOT IN committed)
    UNION ALL
    SELECT {_KEY}, iif(
        ticket BETWEEN 1 AND :last_ticket AND ticket NOT IN committed
        AND NOT EXISTS (SELECT 1 FROM sound WHERE is_live = 1 AND day = s.day AND tag = s.tag),
        'leftover', 'extra row'
    ) FROM stored s WHERE NOT EXISTS (
        SELECT 1 FROM wanted WHERE ({_KEY}) = (s.tab, s.partition, s.day, s.tag, s.ticks, s.start)
    )
) WHERE tag NOT IN excused
"""


class RowAudit:
    def __init__(
        self, snapshot: Snapshot, scans: TableScanner, scratch: WorkingTables, findings: AuditFindings
    ) -> None:
        self._snapshot, self._scans, self._scratch, self._findings = snapshot, scans, scratch, findings
        self._tickets = np.array([version.ticket for version in snapshot.log], np.int64)
        self._sums = {table.name: np.zeros(_BUCKETS, np.uint64) for table in SLICED_TABLES}
        scratch.table("wanted", _KEY, "row, name")
        scratch.table("stored", _KEY, "row, name, ticket")
        scratch.table("differences", _KEY, "fault")
        scratch.table("committed", "ticket")
        scratch.table("wanted_listing", "contig, bin, position, mutation", "stop, bases")

    def check(self) -> None:
        scratch = self._scratch
        for rows in self._derived("Deriving rows", is_live=True):
            scratch.put("wanted_listing", rows.listed)
            self._add(rows.table, self._flattened(rows), np.add)
        for rows in self._derived("Deriving rows of earlier versions", is_live=False):
            scratch.put("wanted_listing", rows.listed)
        with self._snapshot.progress.task("Reading the tables") as advance:
            for done, table in enumerate(SLICED_TABLES, 1):
                for found in self._scans.rows(table):
                    self._add(table, found, np.subtract)
                advance(done / len(SLICED_TABLES))
        if suspects := [table for table in SLICED_TABLES if self._sums[table.name].any()]:
            self._compare(suspects)

    def mend_dropping(self, ticket: int) -> None:
        """Takes away all that an id has in a partition where any of it is wrong."""
        for table in SLICED_TABLES:
            query = (
                f"SELECT DISTINCT partition, day, tag, ticks FROM differences JOIN stored USING ({_ID}) WHERE tab = ?"
            )
            for some in self._scratch.groups(query, table.name):
                self._scans.drop_rows(ticket, table, list(map(SampleRowsKey._make, some)))

    def mend_writing(self, ticket: int) -> None:
        query = f"""
            SELECT ticket, partition, row, sound.name FROM (SELECT DISTINCT {_ID} FROM differences WHERE tab = ?)
            JOIN wanted USING ({_ID}) JOIN sound USING (day, tag) WHERE is_live = 1 ORDER BY ticket, partition, day
        """
        for table in reversed(SLICED_TABLES):  # an id counts only once it is in samples_by_date
            for some in self._scratch.groups(query, table.name):
                for of, own in groupby(some, itemgetter(0)):
                    groups = []
                    for partition, members in groupby(own, itemgetter(1)):
                        _, _, rows, names = zip(*members, strict=True)
                        groups.append(row_group_of(table, partition, np.frombuffer(b"".join(rows), table.row), names))
                    self._snapshot.store.write_rows(ticket, table, groups, of)

    def _compare(self, tables: Sequence[SlicedTable]) -> None:
        snapshot, scratch = self._snapshot, self._scratch
        suspect = np.logical_or.reduce([sums != 0 for sums in self._sums.values()])
        for rows in self._derived("Comparing rows", is_live=True, buckets=suspect):
            scratch.put("wanted", (row[:-1] for row in self._suspect_rows(rows.table, self._flattened(rows))))
        for table in tables:
            for found in self._scans.rows(table):
                scratch.put("stored", self._suspect_rows(table, found), _LATER_STANDS)
        # Rows are deleted only after a commit. So the log, read now, names all that others have touched meanwhile.
        head, log = snapshot.store.read_log()
        scratch.put("committed", [(version.ticket,) for version in log])
        for version in log[snapshot.version :]:
            changes = snapshot.store.read_changes(version.ticket)
            scratch.put("excused", ((id.tag,) for c in changes for id in (c.id, c.previous_id) if id))
        scratch.run(_DIFFERENCES, {"last_ticket": head.last_ticket})
        query = "SELECT tab, fault, count(*), min(partition), day, tag FROM differences GROUP BY tab, fault"
        for name, fault, cases, partition, day, tag in scratch.run(query).fetchall():
            if fault == "leftover":
                self._findings.leave(name, cases)
                continue
            query = "SELECT name FROM sound WHERE is_live IN (0, 1) AND day = ? AND tag = ?"
            (sample,) = scratch.run(query, (day, tag)).fetchone() or ["an unknown sample"]
            self._findings.add(name, fault, f"{sample} in ({', '.join(partition.split(chr(9)))})", cases=cases)

    def _derived(self, task: str, is_live: bool, buckets: NDArray[np.bool_] | None = None) -> Iterator[DerivedRows]:
        snapshot, done, total = self._snapshot, 0, self._scratch.count(f"sound WHERE is_live = {is_live:d}")
        query = "SELECT name, ticket, tag FROM sound WHERE is_live = ? ORDER BY day, tag"
        with snapshot.progress.task(task) as advance:
            for some in self._scratch.groups(query, is_live):
                wanted = [(name, t) for name, t, tag in some if buckets is None or buckets[tag % len(buckets)]]
                yield from derive_rows(snapshot.store, snapshot.settings, snapshot.revisions(wanted))
                advance((done := done + len(some)) / total)

    def _flattened(self, derived: DerivedRows) -> ScannedRows:
        table, groups, _ = derived
        rows = np.frombuffer(b"".join([group.rows.tobytes() for group in groups]), table.row)
        partitions = [partition_text((*group.key, *group.year_partition)) for group in groups]
        names = [name for group in groups for name in group.names] if self._scans.shows_names else []
        tickets, ticks = np.full(len(rows), self._tickets[0]), np.zeros(len(rows), np.int64)
        return ScannedRows(partitions, [len(group.rows) for group in groups], rows, tickets, ticks, names)

    def _add(self, table: SlicedTable, found: ScannedRows, sign: np.ufunc) -> None:
        rows = found.rows
        columns = [found.ticks, *(rows[field] for field in rows.dtype.names or ())]
        if table is SAMPLES_BY_DATE:  # the only table whose tickets readers heed
            columns.append(np.isin(found.tickets, self._tickets))
        if found.names:
            columns.append(np.array(list(map(hash, found.names))))
        hashes = np.repeat(np.array(list(map(hash, found.partitions)), np.int64), found.sizes).view(np.uint64)
        for column in columns:
            hashes = _mixed(hashes ^ column.view(f"u{column.itemsize}"))
        sign.at(self._sums[table.name], (rows["tag"] % _BUCKETS).astype(np.intp), hashes)

    def _suspect_rows(self, table: SlicedTable, found: ScannedRows) -> Iterator[tuple[Any, ...]]:
        chosen = np.flatnonzero(self._sums[table.name][found.rows["tag"] % _BUCKETS])
        rows, owners = found.rows[chosen], np.cumsum(found.sizes).searchsorted(chosen, "right")
        return zip(
            [table.name] * len(rows),
            [found.partitions[owner] for owner in owners.tolist()],
            rows["day"].tolist(),
            rows["tag"].view(np.int64).tolist(),
            found.ticks[chosen].tolist(),
            rows["start"].tolist() if table.clustering else [0] * len(rows),
            rows.view(f"V{rows.itemsize}").tolist(),
            [found.names[at] if found.names else "" for at in chosen.tolist()],
            found.tickets[chosen].tolist(),
            strict=True,
        )


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The finaliser of SplitMix64."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)
