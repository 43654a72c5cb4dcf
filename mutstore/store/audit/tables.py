"""Checks one version of a store's tables against its records, whatever writers are doing, and mends what is derived."""

from collections.abc import Iterator
from contextlib import contextmanager

from mutstore.errors import StoreError
from mutstore.genome.dates import Precision
from mutstore.store.audit.findings import RESTORE, AuditFindings
from mutstore.store.audit.history import HistoryAudit
from mutstore.store.audit.rows import RowAudit
from mutstore.store.audit.working_tables import WorkingTables, open_working_tables
from mutstore.store.lease import Lease
from mutstore.store.protocol import ListedMutation, YearPartition
from mutstore.store.records import ChunkKey
from mutstore.store.settings import annotation_digests, damaged_annotations, reference_is_sound, settings_are_sound
from mutstore.store.snapshot import Snapshot

_LISTED_KEY = "contig, bin, position, mutation"
_UNLISTED = f"""
    SELECT w.*, s.contig IS NULL AS is_missing FROM wanted_listing w LEFT JOIN stored_listing s USING ({_LISTED_KEY})
    WHERE (s.stop, s.bases) IS NOT (w.stop, w.bases)
"""
_UNWANTED = f"SELECT s.* FROM stored_listing s LEFT JOIN wanted_listing w USING ({_LISTED_KEY}) WHERE w.contig IS NULL"


class TableAudit:
    def __init__(self, snapshot: Snapshot, scratch: WorkingTables) -> None:
        self.findings = AuditFindings()
        self.can_mend = False
        self._snapshot, self._scratch, self._scans = snapshot, scratch, snapshot.store.scanner
        self._missing_year_partitions: set[YearPartition] = set()
        self._extra_year_partitions: set[tuple[int, str]] = set()
        if self._foundations_hold():
            self._history = HistoryAudit(snapshot, self._scans, scratch, self.findings)
            self._rows = RowAudit(snapshot, self._scans, scratch, self.findings)
            scratch.table("stored_listing", _LISTED_KEY, "stop, bases")
            scratch.table("blob_chunks", "owner, ticket, number")
            self._check()
            self.can_mend = self._history.adds_up
        else:
            self.findings.notes.append("The samples were not checked, since they cannot be read without that.")

    @property
    def records_are_sound(self) -> bool:
        return self.can_mend and self._history.is_sound

    def blob_chunks(self) -> Iterator[list[ChunkKey]]:
        for some in self._scratch.groups("SELECT * FROM blob_chunks ORDER BY 1, 2, 3") if self.can_mend else ():
            yield list(map(ChunkKey._make, some))

    def mend(self, lease: Lease) -> None:
        """The lease must have been held since before the check."""
        store, scratch = self._snapshot.store, self._scratch
        if self._scans.has_timestamps:
            lease.outrank_edits()
        ticket = lease.next_ticket()
        self._rows.mend_dropping(ticket)
        self._scans.drop_year_partitions(ticket, self._extra_year_partitions if self._history.is_sound else ())
        for some in scratch.groups(_UNLISTED):
            store.delete_listing(ticket, [ListedMutation(*row) for *row, is_missing in some if not is_missing])
        for some in scratch.groups(_UNWANTED) if self._history.is_sound else ():  # else they may be a damaged sample's
            store.delete_listing(ticket, list(map(ListedMutation._make, some)))
        self._history.mend_dropping(ticket)
        ticket = lease.next_ticket()  # under one ticket, the deletions would win
        self._history.mend_writing(ticket)
        store.write_year_partitions(ticket, self._missing_year_partitions)
        for some in scratch.groups(_UNLISTED):
            store.write_listing(ticket, [ListedMutation(*row) for *row, _ in some])
        self._rows.mend_writing(ticket)

    def _foundations_hold(self) -> bool:
        snapshot, store, add = self._snapshot, self._snapshot.store, self.findings.add
        for text in self._scans.file_faults():
            add("the store's file", "damaged", text, "mutstore copy into a new store, or restore a backup")
        newest = self._scans.newest_version()
        numbers = {version.number for version in store.read_log()[1]}
        for number in sorted(set(range(1, max([newest, *numbers]) + 1)) - numbers):
            add("versions", "missing row", f"version {number}", RESTORE)
        if not settings_are_sound(store):
            add("settings", "damaged", "min_depth, bin_size or a digest is not what init wrote", RESTORE)
        if not reference_is_sound(store, snapshot.reference):
            add("reference", "damaged", "it fails its checksum", RESTORE)
        for digest in damaged_annotations(store, annotation_digests(snapshot.settings, snapshot.log)):
            add("annotation", "damaged", digest, RESTORE)
        return not self.findings.faults

    def _check(self) -> None:
        scratch, findings = self._scratch, self.findings
        self._history.check()
        self._rows.check()
        scratch.put("stored_listing", self._scans.listing())
        query = f"SELECT is_missing, count(*), contig, min(mutation) FROM ({_UNLISTED}) GROUP BY is_missing"
        for is_missing, cases, contig, key in scratch.run(query):
            fault = "missing row" if is_missing else "wrong row"
            findings.add("mutations_by_region", fault, f"({contig}, {key})", cases=cases)
        year_partitions = set(self._scans.year_partitions())
        self._missing_year_partitions = self._history.year_partitions - year_partitions
        for year, precision in sorted(self._missing_year_partitions):
            findings.add("periods", "missing row", f"({year}, {precision})")
        self._extra_year_partitions = year_partitions - self._history.year_partitions
        for year, named in sorted(self._extra_year_partitions):
            if named not in list(Precision):
                findings.add("periods", "wrong row", f"({year}, {named})")
        if self._history.is_sound:
            findings.leave("mutations_by_region", scratch.count(f"({_UNWANTED})"))
        for key in self._scans.chunk_keys():
            if key.owner.startswith("sample:"):
                self._history.check_chunk(key)
            elif key.owner.startswith("blob:"):
                scratch.put("blob_chunks", [key])


@contextmanager
def audit_tables(snapshot: Snapshot) -> Iterator[TableAudit]:
    """Raises PurgedMeanwhileError if a purge has taken away what was being checked."""
    with open_working_tables() as scratch:
        try:
            audit = TableAudit(snapshot, scratch)
        except StoreError:
            snapshot.check_not_purged()
            raise
        snapshot.check_not_purged()
        yield audit
