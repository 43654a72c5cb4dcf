"""The samples of a project: those of its source VCFs, and the loaded ones."""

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
        roster = snapshot.latest_changes(with_withdrawn=True)
        self.ever_loaded = set(roster)
        self.loaded = {name for name, change in roster.items() if not change.withdrawn}
        self.withdrawn = withdrawn_now(snapshot)  # today, whichever version this is
        self.names = self.in_files | self.loaded  # all that can be read
        self._gone = (self.ever_loaded | self.withdrawn) - self.names

    def named(self, sample_id: str) -> list[str]:
        """The sample with this name, or else all whose name has it as the first word."""
        return self._readable.named(sample_id)

    def meant_by(self, sample_id: str) -> list[str]:
        """The same, also among the withdrawn samples that no file holds."""
        return [sample_id] if sample_id in self._gone else self.named(sample_id) or self._unreadable.named(sample_id)

    def unknown(self, ids: Sequence[str]) -> str:
        """What to say of ids that name no sample."""
        cause = f"unknown to the project: {', '.join(ids)}."
        spellings = {_loosely(name): name for name in sorted(self.names)}
        if near := [spellings[key] for key in map(_loosely, ids) if key in spellings]:
            cause += f" Letter case and leading zeros count, as in {some_of(near)}."
        return f"{cause} List the samples with: `db.file_samples()`" + (
            ", and the loaded ones with: mutstore samples" if self.loaded else ""
        )

    @cached_property
    def _readable(self) -> "_Names":
        return _Names(self.names)

    @cached_property
    def _unreadable(self) -> "_Names":
        return _Names(self._gone)


class _Names:
    def __init__(self, names: set[str]) -> None:
        self._names = names

    def named(self, sample_id: str) -> list[str]:
        if sample_id not in self._names:
            sample_id = self._spellings.get(sample_id, sample_id)
        return [sample_id] if sample_id in self._names else self._by_first_word.get(sample_id, [])

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return id_spellings(self._names)

    @cached_property
    def _by_first_word(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in sorted(self._names):
            names[first_word(name)].append(name)
        return names


def _loosely(name: str) -> str:
    return name.casefold().lstrip("0")
