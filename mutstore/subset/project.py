"""The samples that a subset can take, and which of them a user means by an id.

A project is DivBase's word for a store. Its samples are those in its source VCFs, and those that were loaded.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from mutstore.errors import some_of
from mutstore.files.vcf_index import source_vcfs
from mutstore.formats.sheets.id_column import first_word, id_spellings
from mutstore.store.snapshot import Snapshot
from mutstore.store.withdrawals import withdrawn_now


class ProjectSamples:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.files = source_vcfs(snapshot.store)
        self.in_files = {name for _, dimensions in self.files for name in dimensions.samples}
        changes = snapshot.latest_changes(with_withdrawn=True)
        self.ever_loaded = set(changes)
        self.loaded = {name for name, change in changes.items() if not change.withdrawn}
        self.controls = {name for name in self.loaded if changes[name].id.control}
        self.withdrawn = withdrawn_now(snapshot)  # today, even if the snapshot is of an earlier version
        self.names = self.in_files | self.loaded  # all that a subset can read
        self._readable = _IdLookup(self.names)
        self._unreadable = _IdLookup((self.ever_loaded | self.withdrawn) - self.names)

    def readable_matches(self, sample_id: str) -> list[str]:
        """The readable sample with this name, or else all whose name has it as its first word."""
        return self._readable.matches(sample_id)

    def meant_by(self, sample_id: str) -> list[str]:
        """As `readable_matches`, but it also finds the withdrawn samples that no file holds."""
        if sample_id in self._unreadable.names:
            return [sample_id]
        return self._readable.matches(sample_id) or self._unreadable.matches(sample_id)

    def unknown(self, ids: Sequence[str]) -> str:
        """The end of a message about ids that name no sample."""
        message = f"unknown to the project: {', '.join(ids)}."
        spellings = {_loose_spelling(name): name for name in sorted(self.names)}
        if near_misses := [spellings[key] for key in map(_loose_spelling, ids) if key in spellings]:
            message += f" Letter case and leading zeros count, as in {some_of(near_misses)}."
        message += " List the samples with: `db.file_samples()`"
        if self.loaded:
            message += ", and the loaded ones with: mutstore samples"
        return message


class _IdLookup:
    """Its tables are built only if an id is not simply a name."""

    def __init__(self, names: set[str]) -> None:
        self.names = names

    def matches(self, sample_id: str) -> list[str]:
        if sample_id not in self.names:
            sample_id = self._spellings.get(sample_id, sample_id)
        return [sample_id] if sample_id in self.names else self._by_first_word.get(sample_id, [])

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return id_spellings(self.names)

    @cached_property
    def _by_first_word(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in sorted(self.names):
            names[first_word(name)].append(name)
        return names


def _loose_spelling(name: str) -> str:
    return name.casefold().lstrip("0")
