"""The samples of a project: those of its source VCFs, and the loaded ones."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from mutstore.errors import some_of
from mutstore.formats.sheet_ids import first_word, wanted_ids
from mutstore.store.snapshot import Snapshot
from mutstore.subset.dimensions import source_vcfs


class Project:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.files = source_vcfs(snapshot.store)
        self.in_files = {name for _, dimensions in self.files for name in dimensions.samples}
        roster = snapshot.roster(with_withdrawn=True)
        self.withdrawn = {name for name, change in roster.items() if change.withdrawn}
        self.loaded = roster.keys() - self.withdrawn
        self.names = self.in_files | self.loaded

    def named(self, sample_id: str) -> list[str]:
        """The sample with this name, or else all whose name has it as the first word."""
        if sample_id not in self.names:
            sample_id = self._spellings.get(sample_id, sample_id)
        return [sample_id] if sample_id in self.names else self._by_first_word.get(sample_id, [])

    def was_withdrawn(self, sample_id: str) -> bool:
        return sample_id in self.withdrawn or sample_id in self._withdrawn_first_words

    def unknown(self, ids: Sequence[str]) -> str:
        """What to say of ids that name no sample."""
        cause = f"unknown to the project: {', '.join(ids)}."
        spellings = {_loosely(name): name for name in sorted(self.names)}
        if near := [spellings[key] for key in map(_loosely, ids) if key in spellings]:
            cause += f" Letter case and leading zeros count, as in {some_of(near)}."
        if withdrawn := list(filter(self.was_withdrawn, ids)):
            cause += f" Withdrawn: {some_of(withdrawn)}."
        return f"{cause} List the samples with: mutstore dimensions show --unique-samples" + (
            ", and the loaded ones with: mutstore samples" if self.loaded else ""
        )

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return wanted_ids(self.names)

    @cached_property
    def _by_first_word(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in sorted(self.names):
            names[first_word(name)].append(name)
        return names

    @cached_property
    def _withdrawn_first_words(self) -> set[str]:
        return set(map(first_word, self.withdrawn))


def _loosely(name: str) -> str:
    return name.casefold().lstrip("0")
