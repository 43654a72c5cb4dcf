"""`mutstore withdraw` and `reinstate`. A withdrawn sample leaves the store from a new version on, and stays in earlier
ones.

A loaded sample is withdrawn by a record. One that was only uploaded, in a stored VCF, goes on a list instead
(store/withdrawals.py), and only such a sample can be reinstated.
"""

from collections.abc import Sequence

from mutstore.admin.selection import select_samples
from mutstore.errors import MutstoreError, some_of
from mutstore.loaders.batches import with_progress
from mutstore.query.notes import n_samples
from mutstore.store.snapshot import Snapshot, in_record_batches
from mutstore.store.withdrawals import REINSTATE_SUMMARY, WITHDRAW_SUMMARY, listed_withdrawals, stage_withdrawal_list
from mutstore.store.writing import StoreWrite
from mutstore.subset.project import ProjectSamples

_LONGEST_QUERY_IN_SUMMARY = 200


def withdraw(write: StoreWrite, names: Sequence[str], where: str | None, reason: str) -> list[str]:
    """Withdraws the samples that are named and match `where`, and commits. Returns the notes for the user."""
    base = write.handle.base
    loaded, uploaded = _loaded_and_uploaded(base, names)
    dates, notes = select_samples(base, loaded, where) if loaded or not names else ({}, [])
    if uploaded and where:
        notes.append(f"Named, but left as they are since `where=` sees only loaded samples: {some_of(uploaded)}.")
        uploaded = []
    if already_withdrawn := sorted(listed_withdrawals(base).keys() & uploaded):
        notes.append(f"Already withdrawn: {some_of(already_withdrawn)}.")
    uploaded = sorted(set(uploaded).difference(already_withdrawn))
    if not (dates or uploaded):
        return [*notes, f"No sample to withdraw; the store stays at version {base.version}."]
    with base.progress.task("Withdrawing") as advance:
        groups = list(in_record_batches(sorted(dates)))
        for batch in with_progress(groups, len(groups), advance):
            write.handle.withdraw(list(base.records(batch)))
    stage_withdrawal_list(base, write.handle.ticket, uploaded, reason)
    # A long query is left out of the log, not shortened: a purge would not find a name that was cut in two.
    query = f" where {where}" if where and len(where) <= _LONGEST_QUERY_IN_SUMMARY else ""
    summary = WITHDRAW_SUMMARY if uploaded else f"withdraw{query}"
    version = write.commit(summary, withdrawn=len(dates), reason=reason if dates else "")
    chosen = sorted([*dates, *uploaded])
    notes.append(f"Withdrawn as version {version}: {n_samples(len(chosen))} ({some_of(chosen)}).")
    if uploaded:
        notes.append("New subsets leave them out. Stored files and earlier results still hold them.")
    return notes


def reinstate(write: StoreWrite, names: Sequence[str], reason: str) -> list[str]:
    """Takes uploaded samples off the list of withdrawn ones, and commits. Returns the notes for the user."""
    base = write.handle.base
    loaded, uploaded = _loaded_and_uploaded(base, names)
    if loaded:
        select_samples(base, loaded, None)  # refuses an unknown name
        raise MutstoreError(
            f"nothing was reinstated: only samples that were never loaded can be, and {some_of(loaded)} had been. "
            "Bring a withdrawn one back with: `db.load(FILE, replace=True)`"
        )
    chosen = sorted(listed_withdrawals(base).keys() & uploaded)
    notes = []
    if not_withdrawn := sorted(set(uploaded).difference(chosen)):
        notes.append(f"Not withdrawn: {some_of(not_withdrawn)}.")
    if not chosen:
        return [*notes, f"No sample to reinstate; the store stays at version {base.version}."]
    stage_withdrawal_list(base, write.handle.ticket, chosen, reason)
    version = write.commit(REINSTATE_SUMMARY)
    return [*notes, f"Reinstated as version {version}: {n_samples(len(chosen))} ({some_of(chosen)})."]


def _loaded_and_uploaded(snapshot: Snapshot, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Splits names into those of loaded samples, and the whole names of samples that were only uploaded.

    An unknown name goes with the loaded ones, where `select_samples` refuses it.
    """
    if snapshot.find([name for name in names if name], with_withdrawn=True).keys() >= set(names):
        return list(names), []
    project = ProjectSamples(snapshot)
    loaded = []
    uploaded = []
    for name in names:
        matches = project.meant_by(name)
        if project.ever_loaded.issuperset(matches):
            if not matches and not project.ever_loaded and project.in_files:
                raise MutstoreError(f"a sample is {project.unknown([name])}")
            loaded.append(name)
        elif len(matches) > 1:
            raise MutstoreError(f"{name} begins several names: {some_of(matches)}. Give a whole one")
        else:
            uploaded += matches
    return loaded, uploaded
