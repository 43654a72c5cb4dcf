"""Finds samples by the names that users type."""

import difflib
from collections import defaultdict
from collections.abc import Sequence

from mutstore.errors import MutstoreError, some_of
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


def find_sample(snapshot: Snapshot, name: str) -> SampleRecord:
    record = latest_record(snapshot, name)
    if record.withdrawn:
        version = snapshot.version_of(record)
        when = f"in version {version.number} on {version.committed.date()}"
        raise MutstoreError(
            f"{record.name} was withdrawn {when} ({version.reason}). `as_of={version.number - 1}` has it"
        )
    return record


def latest_record(snapshot: Snapshot, name: str) -> SampleRecord:
    """By the whole name, or by a first word that only one name has. It may mark a withdrawal."""
    (record,) = latest_records(snapshot, [name])
    return record


def latest_records(snapshot: Snapshot, names: Sequence[str]) -> list[SampleRecord]:
    records = snapshot.find([name for name in names if name], with_withdrawn=True)
    if missing := [name for name in names if name not in records]:
        by_first_word = defaultdict(list)
        for full in snapshot.latest_changes(with_withdrawn=True):
            by_first_word[full.split(maxsplit=1)[0]].append(full)
        if unknown := [name for name in missing if len(by_first_word[name]) != 1]:
            raise no_sample_named(snapshot, unknown[0])
        whole = snapshot.find([by_first_word[name][0] for name in missing], with_withdrawn=True)
        snapshot.check_not_purged()
        records |= {name: whole[by_first_word[name][0]] for name in missing}
    return list({records[name].name: records[name] for name in names}.values())


def no_sample_named(snapshot: Snapshot, name: str) -> MutstoreError:
    names = list(snapshot.latest_changes(with_withdrawn=True))
    by_first_word = [full for full in names if full.split(maxsplit=1)[0] == name]
    near = by_first_word or difflib.get_close_matches(name, names[:50_000], n=3)
    hint = f"Did you mean {some_of(near)}?" if near else "List them with: mutstore samples"
    return MutstoreError(f"no sample is named '{name}'. {hint}")
