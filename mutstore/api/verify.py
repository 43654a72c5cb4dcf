"""Checks a store against itself, and mends what can be derived."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.progress import Progress
from mutstore.errors import StoreError
from mutstore.formats.table import Table
from mutstore.query.index.auditing import PLACE, check_index
from mutstore.query.index.index import forget_index
from mutstore.store.audit.findings import REPAIR, RESTORE, Fault, Findings
from mutstore.store.audit.tables import Audit, audited
from mutstore.store.copying.state import forget_staging
from mutstore.store.copying.switching import settled_lease
from mutstore.store.file_owners import PURGING
from mutstore.store.lease import has_died
from mutstore.store.protocol import Store
from mutstore.store.scans import UNDECODABLE, decoded_or_none, scans_of
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import PurgedMeanwhileError, Snapshot
from mutstore.subset.auditing import FileAudit

_COLUMNS = {"place": str, "fault": str, "cases": int, "example": str, "remedy": str}
_TRIES = 5
_IN_VAIN = "repair did not mend it: mutstore copy into a new store, or restore a backup"
_OUTRANKED = (
    "On Cassandra, repair loses to a write whose timestamp lies ahead of this machine's clock. "
    "Check the clocks, or copy the store into a new keyspace."
)


class _Checked(NamedTuple):
    snapshot: Snapshot
    tables: Audit
    files: FileAudit

    @property
    def findings(self) -> Findings:
        return self.tables.findings


def verify(store: Store, progress: Progress) -> Table:
    """It writes nothing, and keeps no writer waiting."""
    for _ in range(_TRIES):
        with suppress(PurgedMeanwhileError), _checked(store, progress) as checked:
            return _report(checked, _leftover_notes(checked))
    raise StoreError(f"samples were purged from {store.address} during each of {_TRIES} checks. Try again later")


def repair(store: Store, progress: Progress, salvage: Path | None) -> Table:
    """The rows are the faults that remain, and the notes say what was mended."""
    if not (head := decoded_or_none(lambda: store.read_log()[0])):
        return verify(store, progress)
    settings, unsettled = read_settings(store), head.pending_ticket
    with settled_lease(store, settings, progress, despite_damage=True) as lease:
        notes = ["Finished what an earlier write had left undone."] * bool(unsettled and not lease.head.pending_ticket)
        with _checked(store, progress) as before:
            found = before.findings
            saved = before.files.salvage(salvage) if salvage else []
            notes += [f"Moved bytes that had no entry to {path}." for path in saved]
            if not (before.tables.can_mend and (saved or found.leftovers or _mendable(found.faults))):
                if before.tables.can_mend:
                    forget_staging(store)
                return _report(before, notes)
            before.tables.mend(lease)
            before.files.mend()
            forget_staging(store)
            if any(fault.place in (PLACE, "changes") for fault in found.faults):
                forget_index(before.snapshot)
        with _checked(store, progress) as after:
            left = {fault[:2] for fault in after.findings.faults}
            notes += [f"Mended {f.place}: {f.fault} ({f.cases:,})." for f in found.faults if f[:2] not in left]
            if cleared := found.leftovers - after.findings.leftovers:
                notes.append(f"Cleared leftovers: {_tally(cleared)}.")
            if _mendable(after.findings.faults) and scans_of(store).has_timestamps:
                notes.append(_OUTRANKED)
            return _report(after, notes, _IN_VAIN)


def _snapshot(store: Store, progress: Progress) -> Snapshot:
    """With settings that are read anew, since a cached reference would hide damage."""
    try:
        return Snapshot(store, read_settings(store), progress=progress)
    except UNDECODABLE as error:
        raise StoreError(f"the log or the settings of {store.address} are damaged, and {RESTORE}") from error


@contextmanager
def _checked(store: Store, progress: Progress) -> Iterator[_Checked]:
    snapshot = _snapshot(store, progress)
    with audited(snapshot) as tables:
        files = FileAudit(snapshot, tables.blob_chunks(), tables.findings)
        if tables.records_are_sound:
            check_index(snapshot, tables.findings)
        snapshot.check_not_purged()
        yield _Checked(snapshot, tables, files)


def _mendable(faults: list[Fault]) -> bool:
    return any(fault.remedy == REPAIR for fault in faults)


def _leftover_notes(checked: _Checked) -> list[str]:
    first, last = checked.snapshot.head, checked.snapshot.store.read_log()[0]
    if first.last_ticket != last.last_ticket or any(h.holder and not has_died(h.holder) for h in (first, last)):
        return ["Another write holds or took the lease, so leftovers were not counted, nor its samples checked."]
    notes = []
    if checked.snapshot.purge_is_unfinished:
        notes.append(f"A purge has hidden its samples but not yet erased them. Finish it with: {REPAIR}")
    elif first.pending_ticket:
        notes.append(f"A write broke off before it had cleared up. The next write does that, as does: {REPAIR}")
    if not checked.snapshot.purge_is_unfinished and checked.snapshot.store.read_entries(PURGING):
        notes.append("A purge broke off before it had hidden its samples. Run it again.")
    if checked.findings.leftovers and checked.tables.can_mend:
        notes.append(
            f"Leftovers, which no answer counts: {_tally(checked.findings.leftovers)}. To clear them: {REPAIR}"
        )
    return notes


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} in {place}" for place, count in sorted(counts.items()))


def _report(checked: _Checked, notes: list[str], instead_of_repair: str = REPAIR) -> Table:
    remedy = instead_of_repair if checked.tables.can_mend else RESTORE
    faults = [fault._replace(remedy=remedy) if fault.remedy == REPAIR else fault for fault in checked.findings.faults]
    notes = [*notes, *checked.findings.notes]
    if not checked.tables.can_mend:
        notes.append("Repair changes nothing in this store: without what is lost, it cannot tell which rows are right.")
    if not faults:
        notes.append(f"No fault found, up to version {checked.snapshot.version}.")
    return Table(_COLUMNS, faults, notes, checked.snapshot.version)
