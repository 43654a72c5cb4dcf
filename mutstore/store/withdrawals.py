"""Which samples are withdrawn: loaded ones by their records, and those that are only in stored files by a list.

A list is a row of `settings` under the ticket of its version, so it counts once that commits, and a copy carries it.
Its names and reason stay out of the log, so that a purge can erase them along with the files.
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
    """For the holder of the lease, who commits next. It clears what withdrawals that broke off have left."""
    committed = {str(version.ticket) for version in base.log}
    values = {key: "" for key, value in base.store.read_settings(_SECTION).items() if value and key not in committed}
    if names:
        values[str(ticket)] = json.dumps(WithdrawalList(names, reason))
    if values:
        base.store.write_settings(_SECTION, values)


def read_withdrawal_lists(snapshot: Snapshot) -> dict[Version, WithdrawalList]:
    """Oldest first."""
    # A purge may have rewritten all of a summary but its first word.
    versions = [version for version in snapshot.versions if version.summary.startswith(("withdraw", "reinstate"))]
    rows, lists = snapshot.store.read_settings(_SECTION) if versions else {}, {}
    for version in versions:
        row = rows.get(str(version.ticket), "")
        if name_list := decoded_or_none(_decoded, row):
            lists[version] = name_list
        elif row or version.summary in (WITHDRAW_SUMMARY, REINSTATE_SUMMARY):
            raise DamagedWithdrawalListError(snapshot.store.address, version.number)
    return lists


def listed_withdrawals(snapshot: Snapshot) -> dict[str, Version]:
    """The version that withdrew each, with its reason. It no longer holds for a sample that has been loaded since."""
    withdrawals: dict[str, Version] = {}
    for version, (names, reason) in read_withdrawal_lists(snapshot).items():
        if version.summary.startswith("withdraw"):
            withdrawals |= dict.fromkeys(names, version._replace(reason=reason))
        else:
            for name in names:
                withdrawals.pop(name, None)
    return withdrawals


def withdrawn_now(snapshot: Snapshot) -> frozenset[str]:
    """Of both kinds, in the newest version. It reads only what was ever withdrawn."""
    newest = snapshot if snapshot.is_newest else snapshot.at(len(snapshot.log))
    changes = newest.changes(*(version for version in newest.versions if version.withdrawn))
    ever = sorted({change.name for change in changes}.union(listed_withdrawals(newest)))
    return frozenset(ever).difference(*(newest.find(group) for group in in_record_batches(ever)))


def names_on_withdrawal_lists(store: Store) -> set[str]:
    """Committed or not."""
    return {name for name_list in _all_lists(store).values() for name in name_list.names}


def erase_from_withdrawal_lists(store: Store, names: Collection[str], blanked: Callable[[str], str]) -> None:
    """A reason that was about no other sample goes whole, since it may describe the person in any words."""
    values = {}
    for key, old in _all_lists(store).items():
        staying = [name for name in old.names if name not in names]
        if (new := WithdrawalList(staying, blanked(old.reason) if staying else ERASED)) != old:
            values[key] = json.dumps(new)
    if values:
        store.write_settings(_SECTION, values)


def _all_lists(store: Store) -> Mapping[str, WithdrawalList]:
    rows = store.read_settings(_SECTION).items()
    return {key: name_list for key, row in rows if (name_list := decoded_or_none(_decoded, row))}


def _decoded(row: str) -> WithdrawalList:
    return WithdrawalList(*json.loads(row))
