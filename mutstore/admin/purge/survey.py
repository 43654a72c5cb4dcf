"""Works out what a purge must do to each version of each stored file. It changes nothing."""

import io
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from mutstore.admin.purge.redaction import SampleMentions
from mutstore.admin.purge.sheets import find_rows
from mutstore.admin.purge.vcf import blanked_header
from mutstore.errors import InputError
from mutstore.files.download import fetch_vcf, local_copy
from mutstore.files.vcf_index import read_summaries
from mutstore.files.versions import FileVersion, read_files
from mutstore.formats.generic_names import is_generic
from mutstore.formats.input_files import open_bytes
from mutstore.formats.sheets.workbook import Worksheet, is_workbook
from mutstore.formats.vcf.header import VcfHeader, read_header
from mutstore.formats.vcf.streams import read_file_header
from mutstore.store.blobs import DamagedBlobError
from mutstore.store.protocol import Store
from mutstore.store.registers import OWNERS
from mutstore.store.snapshot import Snapshot
from mutstore.store.withdrawals import names_on_withdrawal_lists

_EXTENSIONS = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,5})+")


class FileAction(Enum):
    DELETE = auto()  # it holds no other sample
    CUT_VCF = auto()  # drop the samples' columns, and their names from the header
    CHECK_RESULT = auto()  # it lacks the samples, but may have sites that only they brought into its source
    CUT_TABLE = auto()  # drop the samples' rows
    BLANK_LOG = auto()  # take their names out of a job's log
    LEAVE = auto()  # it mentions them, but cannot be rewritten: warn the user


class FileSurvey:
    """Looks through the stored files for the samples `names`, and remembers what it has learnt between looks."""

    def __init__(self, snapshot: Snapshot, names: Collection[str]) -> None:
        self.store = snapshot.store
        self._snapshot = snapshot
        self._names = frozenset(names)
        self.mentions = SampleMentions(names)
        self.log_mentions = self.mentions  # once files are surveyed, it also finds the names of `_private_files`
        self.others: set[str] = set()  # the samples that stay
        self.found_names: set[str] = set()  # those of `names` that some file holds as a sample
        self.cleared: set[str] = set()  # the ids of the files' contents that need nothing more
        self._private_files: set[str] = set()  # the names of the VCFs that hold no other sample
        self._companions: set[str] = set()  # the samples that share a VCF with a purged one
        history = snapshot.history(list(names), checked=False)
        self._loaded_from = {source.file for record in history for source in record.sources}
        self._loaded: set[str] | None = None  # every name that the versions know, read when first needed

    def plan_actions(self) -> list[tuple[FileVersion, FileAction]]:
        """Each file version that needs something, with its action. A later call covers what has been stored since."""
        entries = read_files(self.store)
        owners = self.store.read_entries(OWNERS)
        self.found_names |= self._names & {*owners.values(), *names_on_withdrawal_lists(self.store)}
        versions = [
            version
            for entry in entries.values()
            for version in entry.versions
            if version.content.id not in self.cleared
        ]
        if not versions:
            return []
        columns = _sample_columns(self.store, [version for version in versions if version.dimensions])
        self._learn_other_samples(columns.values())
        actions = {}

        def decide(candidates: Iterable[FileVersion]) -> None:
            for version in candidates:
                try:
                    action = self._action_for(version, columns.get(version), owners.get(version.content.id))
                except DamagedBlobError:
                    action = FileAction.LEAVE
                if action is FileAction.LEAVE and entries[version.name].removed:
                    action = FileAction.DELETE
                    self._note_mentioned(version)
                if action:
                    actions[version] = action

        decide(version for version in versions if not version.is_result)
        # An upload with the same bytes goes too. It may name no sample, where the load knew whose it was.
        copies = {
            (version.name, version.content.sha256) for version, action in actions.items() if action is FileAction.DELETE
        }
        actions |= {
            version: FileAction.DELETE
            for version in versions
            if not version.ticket and (version.name, version.content.sha256) in copies
        }
        self._private_files |= {
            name
            for name, entry in entries.items()
            if entry.versions
            and all(version.dimensions and actions.get(version) is FileAction.DELETE for version in entry.versions)
        }
        self.log_mentions = SampleMentions(self._names, self.others, self._private_files)
        decide(version for version in versions if version.is_result)
        self.cleared |= {version.content.id for version in versions} - {version.content.id for version in actions}
        return list(actions.items())

    def _note_mentioned(self, version: FileVersion) -> None:
        """Counts a mention as finding the sample, so that a second purge can delete files that the first left."""
        with suppress(DamagedBlobError), local_copy(self.store, version) as path:
            self._note_found({name for name in self._names if _is_mentioned(path, SampleMentions([name], self.others))})

    def _note_found(self, names: set[str]) -> None:
        """A word that begins the name of a sample that stays does not count as a name."""
        self.found_names |= (names & self._names) - {word for other in self.others for word in other.split()[:1]}

    def _learn_other_samples(self, columns: Collection[list[str]]) -> None:
        """Notes the samples that stay, given each VCF's sample columns."""
        if self._loaded is None:
            self._loaded = {*self._snapshot.latest_changes(with_withdrawn=True), *names_on_withdrawal_lists(self.store)}
        self.others |= self._loaded.union(*columns) - self._names
        self.mentions = SampleMentions(self._names, self.others)
        self._companions.update(*(samples for samples in columns if self._names.intersection(samples)))

    def _action_for(self, version: FileVersion, columns: list[str] | None, owner: str | None) -> FileAction | None:
        """`columns` are an uploaded VCF's samples. `owner` is the sample that a VCF without any was loaded as."""
        if owner in self._names:
            return FileAction.DELETE
        if columns is not None:
            if not columns and not owner and version.name in self._loaded_from:
                return FileAction.DELETE
            return self._action_by_columns(version, columns) or self._action_by_header(
                _stored_header(self.store, version)
            )
        with local_copy(self.store, version) as path:
            if version.is_result and (header := _header_if_any(path)):
                # With no sample column, nothing tells whose variants and counts it holds.
                action = self._action_by_columns(version, header.samples) if header.samples else FileAction.DELETE
                is_related = self._companions.intersection(header.samples)
                return action or self._action_by_header(header) or (FileAction.CHECK_RESULT if is_related else None)
            return self._action_by_text(version, path)

    def _action_by_columns(self, version: FileVersion, columns: Sequence[str]) -> FileAction | None:
        if purged_columns := self._names.intersection(columns):
            self.found_names |= purged_columns
            return FileAction.DELETE if len(purged_columns) == len(columns) else FileAction.CUT_VCF
        is_unnamed = not columns or (len(columns) == 1 and is_generic(columns[0]))
        return FileAction.DELETE if is_unnamed and self._is_named_after_sample(version.name) else None

    def _action_by_header(self, header: VcfHeader) -> FileAction | None:
        return FileAction.CUT_VCF if blanked_header(header.meta, self.mentions) != header.meta else None

    def _action_by_text(self, version: FileVersion, path: Path) -> FileAction | None:
        if version.is_result and version.name.endswith(".log"):
            return FileAction.BLANK_LOG if _is_mentioned(path, self.log_mentions) else None
        is_mentioned = _is_mentioned(path, self.mentions)
        rows = find_rows(path, self.mentions, self.others) if is_mentioned or self.mentions.numbers else None
        if rows and (rows.ids or _is_mentioned(path, self.mentions.unmistakable())):
            self._note_found(rows.ids)
            return FileAction.CUT_TABLE
        if self._is_named_after_sample(version.name):
            return FileAction.DELETE
        return FileAction.LEAVE if is_mentioned else None

    def _is_named_after_sample(self, name: str) -> bool:
        """Whether the file's name is a purged sample's, followed only by extensions."""
        ids = self.mentions.ids - self.mentions.numbers
        is_named = any(name.startswith(id) and _EXTENSIONS.fullmatch(name, len(id)) for id in ids)
        return is_named and self.mentions.are_in(name)


def _sample_columns(store: Store, sources: Sequence[FileVersion]) -> dict[FileVersion, list[str]]:
    """The samples of each uploaded VCF. One whose index is damaged is left out, and surveyed as any other file."""
    try:
        return {file: summary.samples for file, summary in zip(sources, read_summaries(store, sources), strict=True)}
    except DamagedBlobError:
        columns: dict[FileVersion, list[str]] = {}
        if len(sources) > 1:
            for file in sources:
                columns |= _sample_columns(store, [file])
        return columns


def _stored_header(store: Store, version: FileVersion) -> VcfHeader:
    out = io.BytesIO()
    fetch_vcf(store, version, [], out)
    return read_header(io.BytesIO(out.getvalue()))


def _header_if_any(path: Path) -> VcfHeader | None:
    with suppress(InputError):
        return read_file_header(path)
    return None


def _is_mentioned(path: Path, mentions: SampleMentions) -> bool:
    """Searches a workbook's cells, or any other file's bytes, decompressed if possible."""
    with suppress(InputError):
        if is_workbook(path):
            sheets = (Worksheet(path, number) for number in range(Worksheet(path, 0).count))
            return any(mentions.are_in("\t".join(cells)) for sheet in sheets for _, cells in sheet.records())
    with suppress(InputError), open_bytes(path) as file:
        return mentions.are_in_stream(file.stream)
    with path.open("rb") as raw:  # it only looks compressed
        return mentions.are_in_stream(raw)
