"""Tells which samples are withdrawn, including those that were uploaded in a VCF but never loaded.

A loaded sample is withdrawn by a record (writing.py). A sample that is only in stored files has no records, so the
version that withdraws or reinstates it gets a list of names. The list is a row of `settings` under the version's
ticket, and counts once that ticket commits. Its names and reason stay out of the log, so that a purge can erase them
when it clears the files.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from mutstore.errors import StoreError
from mutstore.store.protocol import ERASED, Store, Version, decoded_or_none
from mutstore.store.snapshot import Snapshot, in_record_batches

WITHDRAW_SUMMARY, REINSTATE_SUMMARY = (
    "withdraw in stored files",
    "reinstate in stored files",
)  # the summaries of such versions

_SECTION = "withdrawals"


class DamagedWithdrawalListError(StoreError):
    """A version that withdrew or reinstated uploaded samples has no readable list."""

    def __init__(self, address: object, version: int) -> None:
        super().__init__(address, version)
        self.address, self.version = address, version

    def __str__(self) -> str:
        return f"{self.address} has lost the list of samples of version {self.version}. Restore it from a backup"


class WithdrawalList(NamedTuple):
    """The samples, never loaded, that one version withdrew or reinstated."""

    names: Sequence[str]
    reason: str


def stage_withdrawal_list(base: Snapshot, ticket: int, names: Sequence[str], reason: str) -> None:
    """Writes the list for a version that is about to commit, and clears the lists of writes that never committed."""
    committed = {str(version.ticket) for version in base.log}
    values = {key: "" for key, value in base.store.read_settings(_SECTION).items() if value and key not in committed}
    if names:
        values[str(ticket)] = json.dumps(WithdrawalList(names, reason))
    if values:
        base.store.write_settings(_SECTION, values)


def read_withdrawal_lists(snapshot: Snapshot) -> dict[Version, WithdrawalList]:
    """The list of each version that has one, oldest first."""
    # A purge may have rewritten all of a summary but its first word.
    versions = [version for version in snapshot.versions if version.summary.startswith(("withdraw", "reinstate"))]
    if not versions:
        return {}
    rows = snapshot.store.read_settings(_SECTION)
    lists = {}
    for version in versions:
        row = rows.get(str(version.ticket), "")
        if name_list := decoded_or_none(_decoded, row):
            lists[version] = name_list
        elif row or version.summary in (WITHDRAW_SUMMARY, REINSTATE_SUMMARY):
            raise DamagedWithdrawalListError(snapshot.store.address, version.number)
    return lists


def listed_withdrawals(snapshot: Snapshot) -> dict[str, Version]:
    """For each name that the lists leave withdrawn, the version that withdrew it, with the reason.

    A sample that has been loaded since is still among them, though it is no longer withdrawn.
    """
    withdrawals: dict[str, Version] = {}
    for version, (names, reason) in read_withdrawal_lists(snapshot).items():
        if version.summary.startswith("withdraw"):
            withdrawals |= dict.fromkeys(names, version._replace(reason=reason))
        else:
            for name in names:
                withdrawals.pop(name, None)
    return withdrawals


def withdrawn_now(snapshot: Snapshot) -> frozenset[str]:
    """The samples, loaded or only uploaded, that are withdrawn in the newest version."""
    newest = snapshot if snapshot.is_newest else snapshot.at(len(snapshot.log))
    changes = newest.changes(*(version for version in newest.versions if version.withdrawn))
    ever_withdrawn = sorted({change.name for change in changes}.union(listed_withdrawals(newest)))
    loaded_again = (newest.find(names) for names in in_record_batches(ever_withdrawn))
    return frozenset(ever_withdrawn).difference(*loaded_again)


def names_on_withdrawal_lists(store: Store) -> set[str]:
    """Every name on any list, committed or not."""
    return {name for name_list in _all_lists(store).values() for name in name_list.names}


def erase_from_withdrawal_lists(store: Store, names: Collection[str], blanked: Callable[[str], str]) -> None:
    """Takes purged samples off the lists, and out of their reasons by means of `blanked`.

    If no other sample is on a list, its whole reason is erased, since it may describe the person in any words.
    """
    values = {}
    for key, old in _all_lists(store).items():
        staying = [name for name in old.names if name not in names]
        new = WithdrawalList(staying, blanked(old.reason) if staying else ERASED)
        if new != old:
            values[key] = json.dumps(new)
    if values:
        store.write_settings(_SECTION, values)


def _all_lists(store: Store) -> Mapping[str, WithdrawalList]:
    rows = store.read_settings(_SECTION).items()
    return {key: name_list for key, row in rows if (name_list := decoded_or_none(_decoded, row))}


def _decoded(row: str) -> WithdrawalList:
    return WithdrawalList(*json.loads(row))
