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
    DELETE = auto()
    CUT_VCF = auto()
    CHECK_RESULT = auto()  # it lacks the samples, but was made from a file whose sites they shaped
    CUT_TABLE = auto()
    BLANK_LOG = auto()
    LEAVE = auto()  # it mentions them, and cannot be rewritten


class FileSurvey:
    """`look` may be called again, for what has been stored since."""

    def __init__(self, snapshot: Snapshot, names: Collection[str]) -> None:
        self.store, self._snapshot, self._names = snapshot.store, snapshot, frozenset(names)
        self.mentions = self.in_logs = SampleMentions(names)
        self.others: set[str] = set()  # the ids of the samples that stay
        self.found: set[str] = set()  # those of the names that some file holds as a sample
        self.settled: set[str] = set()  # the ids of contents that need nothing more
        self._own_files: set[str] = set()  # the names of those that hold nobody else
        self._companions: set[str] = set()  # samples that shared a source with one
        history = snapshot.history(list(names), checked=False)
        self._loaded_from = {source.file for record in history for source in record.sources}
        self._loaded: set[str] | None = None

    def look(self) -> list[tuple[FileVersion, FileAction]]:
        entries, owners = read_files(self.store), self.store.read_entries(OWNERS)
        self.found |= self._names & {*owners.values(), *names_on_withdrawal_lists(self.store)}
        versions = [v for entry in entries.values() for v in entry.versions if v.content.id not in self.settled]
        if not versions:
            return []
        columns = _columns(self.store, [version for version in versions if version.dimensions])
        self._learn(columns.values())
        steps = {}

        def decide(some: Iterable[FileVersion]) -> None:
            for version in some:
                try:
                    step = self._step(version, columns.get(version), owners.get(version.content.id))
                except DamagedBlobError:
                    step = FileAction.LEAVE
                if step is FileAction.LEAVE and entries[version.name].removed:
                    step = FileAction.DELETE
                    self._note_mentioned(version)
                if step:
                    steps[version] = step

        decide(version for version in versions if not version.is_result)
        # As uploaded, a file may have lacked the name that its load gave it.
        copies = {(v.name, v.content.sha256) for v, step in steps.items() if step is FileAction.DELETE}
        steps |= {v: FileAction.DELETE for v in versions if not v.ticket and (v.name, v.content.sha256) in copies}
        self._own_files |= {
            name
            for name, entry in entries.items()
            if entry.versions and all(v.dimensions and steps.get(v) is FileAction.DELETE for v in entry.versions)
        }
        self.in_logs = SampleMentions(self._names, self.others, self._own_files)
        decide(version for version in versions if version.is_result)
        self.settled |= {v.content.id for v in versions} - {v.content.id for v in steps}
        return list(steps.items())

    def _note_mentioned(self, version: FileVersion) -> None:
        """So that a sample can be purged again, once the files that could not be rewritten are removed."""
        with suppress(DamagedBlobError), local_copy(self.store, version) as path:
            self._note_found({name for name in self._names if _is_mentioned(path, SampleMentions([name], self.others))})

    def _note_found(self, names: set[str]) -> None:
        """The first word of a sample that stays is not a name."""
        self.found |= (names & self._names) - {word for other in self.others for word in other.split()[:1]}

    def _learn(self, columns: Collection[list[str]]) -> None:
        if self._loaded is None:
            self._loaded = {*self._snapshot.latest_changes(with_withdrawn=True), *names_on_withdrawal_lists(self.store)}
        self.others |= self._loaded.union(*columns) - self._names
        self.mentions = SampleMentions(self._names, self.others)
        self._companions.update(*(own for own in columns if self._names.intersection(own)))

    def _step(self, version: FileVersion, columns: list[str] | None, owner: str | None) -> FileAction | None:
        if owner in self._names:
            return FileAction.DELETE
        if columns is not None:
            if not columns and not owner and version.name in self._loaded_from:
                return FileAction.DELETE
            return self._by_columns(version, columns) or self._by_header(_stored_header(self.store, version))
        with local_copy(self.store, version) as path:
            if version.is_result and (header := _header_if_any(path)):
                # With no sample column, nothing tells whose variants and counts it holds.
                step = self._by_columns(version, header.samples) if header.samples else FileAction.DELETE
                is_related = self._companions.intersection(header.samples)
                return step or self._by_header(header) or (FileAction.CHECK_RESULT if is_related else None)
            return self._by_text(version, path)

    def _by_columns(self, version: FileVersion, columns: Sequence[str]) -> FileAction | None:
        if held := self._names.intersection(columns):
            self.found |= held
            return FileAction.DELETE if len(held) == len(columns) else FileAction.CUT_VCF
        is_unnamed = not columns or (len(columns) == 1 and is_generic(columns[0]))
        return FileAction.DELETE if is_unnamed and self._is_own(version.name) else None

    def _by_header(self, header: VcfHeader) -> FileAction | None:
        return FileAction.CUT_VCF if blanked_header(header.meta, self.mentions) != header.meta else None

    def _by_text(self, version: FileVersion, path: Path) -> FileAction | None:
        if version.is_result and version.name.endswith(".log"):
            return FileAction.BLANK_LOG if _is_mentioned(path, self.in_logs) else None
        is_mentioned = _is_mentioned(path, self.mentions)
        rows = find_rows(path, self.mentions, self.others) if is_mentioned or self.mentions.numbers else None
        if rows and (rows.ids or _is_mentioned(path, self.mentions.unmistakable())):
            self._note_found(rows.ids)
            return FileAction.CUT_TABLE
        return FileAction.DELETE if self._is_own(version.name) else FileAction.LEAVE if is_mentioned else None

    def _is_own(self, name: str) -> bool:
        """Whether the file's name is a sample's with extensions alone."""
        ids = self.mentions.ids - self.mentions.numbers
        is_named = any(name.startswith(own) and _EXTENSIONS.fullmatch(name, len(own)) for own in ids)
        return is_named and self.mentions.are_in(name)


def _columns(store: Store, sources: Sequence[FileVersion]) -> dict[FileVersion, list[str]]:
    try:
        return {file: found.samples for file, found in zip(sources, read_summaries(store, sources), strict=True)}
    except DamagedBlobError:  # that one is then looked at as any other file is
        return {} if len(sources) == 1 else {k: v for file in sources for k, v in _columns(store, [file]).items()}


def _stored_header(store: Store, version: FileVersion) -> VcfHeader:
    fetch_vcf(store, version, [], out := io.BytesIO())
    return read_header(io.BytesIO(out.getvalue()))


def _header_if_any(path: Path) -> VcfHeader | None:
    with suppress(InputError):
        return read_file_header(path)
    return None


def _is_mentioned(path: Path, mentions: SampleMentions) -> bool:
    with suppress(InputError):
        if is_workbook(path):
            sheets = (Worksheet(path, number) for number in range(Worksheet(path, 0).count))
            return any(mentions.are_in("\t".join(cells)) for sheet in sheets for _, cells in sheet.records())
    with suppress(InputError), open_bytes(path) as file:
        return mentions.are_in_stream(file.stream)
    with path.open("rb") as raw:  # it only looks compressed
        return mentions.are_in_stream(raw)
