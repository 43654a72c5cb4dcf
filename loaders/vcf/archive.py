"""Keeps the VCFs of a load as stored files, in step with the samples' calls. docs/inputs-vcf.md has the rules."""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import InputError, MutstoreError, some_of
from mutstore.files.download import local_copy
from mutstore.files.indexer import prepare_file
from mutstore.files.vcf_index import VcfSummary, read_summaries
from mutstore.files.versions import (
    FileEntry,
    FileVersion,
    NewFile,
    change_files,
    now,
    publish_versions,
    read_files,
    sweep_blobs,
    write_unlisted,
)
from mutstore.formats.vcf.sample_removal import copy_without_samples
from mutstore.formats.vcf.streams import read_file_header
from mutstore.loaders.batches import in_batches
from mutstore.loaders.report import LoadReport
from mutstore.store.blobs import Blob
from mutstore.store.registers import OWNERS, put_entries
from mutstore.store.snapshot import in_record_batches
from mutstore.store.writing import WriteHandle

# JOINED: Makes a load's VCFs ready to be kept: indexed, under the store's sample names, and without rejected samples.


_FILES_IN_BATCH, _BYTES_IN_BATCH = 100, 4 << 20

Naming = Callable[[Sequence[str]], list[str]]  # the samples of a file's several columns


class LoadedVcf(NamedTuple):
    path: Path
    more: tuple[Path, ...]  # further files of its only sample
    samples: list[str]


_Input = tuple[Path, list[str]]  # and the samples that it gave


class _Fingerprint(NamedTuple):
    """Two files are the same to a query if these are."""

    sha256: str
    dimensions: str
    owner: str  # the sample of a file with no sample column


class IndexedVcf(NamedTuple):
    path: Path
    file: NewFile
    content: _Fingerprint
    samples: list[str]
    contigs: list[str]
    renamed: dict[str, str]  # the columns whose sample has another name
    left_out: bool = False


class _Unfit(NamedTuple):
    path: Path
    cause: str


class IndexedInputs:
    """The work is done before the lease is taken, but for the rare file that loses a sample after that."""

    def __init__(
        self, loaded: Sequence[LoadedVcf], naming: Naming, scratch: Path, engine: Engine, progress: Progress
    ) -> None:
        self._scratch, self._loaded = scratch, {path: file for file in loaded for path in (file.path, *file.more)}
        inputs = {path: file.samples for path, file in self._loaded.items()}
        self._files: list[IndexedVcf | _Unfit] = []
        if inputs:
            batches = in_batches(inputs.items(), lambda own: own[0].stat().st_size, _FILES_IN_BATCH, _BYTES_IN_BATCH)
            with progress.task("Indexing") as advance:
                for some in engine.map(partial(_prepare_all, naming, scratch), batches):
                    self._files += some
                    advance(len(self._files) / len(inputs))

    def accepted(self, report: LoadReport) -> list[IndexedVcf]:
        """Adds a note for the files that cannot be kept."""
        rejected = {(record.file, record.sample) for record in report.rejected}
        files = []
        for file in self._files:
            loaded = self._loaded[file.path]
            if samples := [name for name in loaded.samples if (str(loaded.path), name) not in rejected]:
                if isinstance(file, IndexedVcf) and len(samples) < len(file.samples):
                    files.append(self._part(file, samples))
                else:
                    files.append(file)
        if unfit := [f"{file.path.name} ({file.cause})" for file in files if isinstance(file, _Unfit)]:
            report.notes.append(f"Loaded, but not kept as stored files: {some_of(unfit, 3)}.")
        return [file for file in files if isinstance(file, IndexedVcf)]

    def _part(self, whole: IndexedVcf, samples: list[str]) -> IndexedVcf | _Unfit:
        try:
            file = cut(
                whole.file.content, whole.file.name, set(whole.samples) - set(samples), whole.renamed, self._scratch
            )
        except InputError as error:
            return _Unfit(whole.path, error.cause)
        return _ready(whole.path, file)._replace(left_out=True)


def cut(path: Path, name: str, samples: Collection[str], renamed: Mapping[str, str], scratch: Path) -> NewFile:
    columns = {column for column in read_file_header(path).samples if renamed.get(column, column) in samples}
    copy_without_samples(path, copy := scratch / secrets.token_hex(8), columns)
    return prepare_file(copy, name, scratch, renamed)._replace(name=name)


def _prepare_all(naming: Naming, scratch: Path, inputs: list[_Input]) -> list[IndexedVcf | _Unfit]:
    return [_prepared(path, samples, naming, scratch) for path, samples in inputs]


def _prepared(path: Path, samples: list[str], naming: Naming, scratch: Path) -> IndexedVcf | _Unfit:
    try:
        columns = read_file_header(path).samples
        names = samples[: len(columns)]
        if len(columns) > 1:
            as_written = set(samples).intersection(columns)  # a sample keeps a name that it was stored under
            names = [old if old in as_written else new for old, new in zip(columns, naming(columns), strict=True)]
        file = prepare_file(path, path.name, scratch, dict(zip(columns, names, strict=True)))
    except MutstoreError as error:
        return _Unfit(path, error.cause if isinstance(error, InputError) else str(error))
    if not file.dimensions:
        return _Unfit(path, "it is the result of a query" if file.is_result else "it lacks a VCF's first line")
    return _ready(path, file, "" if columns else samples[0])


def _ready(path: Path, file: NewFile, owner: str = "") -> IndexedVcf:
    assert file.dimensions
    with file.dimensions.open("rb") as dimensions:
        found = VcfSummary(*json.loads(dimensions.readline()))
    content = _Fingerprint(Blob.for_file(file.content).sha256, Blob.for_file(file.dimensions).sha256, owner)
    return IndexedVcf(path, file, content, [owner] if owner else found.samples, found.contigs, found.renamed)


_NAME = re.compile(r"(.+?)(?:~\d+)?((?:\.(?:g|g?vcf|bcf|b?gz))*)", re.IGNORECASE | re.DOTALL)


class ReplacedContigs(NamedTuple):
    """The contigs that a load gave for a stored sample, and those of them on which its calls changed."""

    given: frozenset[str]
    changed: frozenset[str]


@dataclass
class SampleChanges:
    """What staging did to the samples."""

    added: set[str] = field(default_factory=set)
    recalled: dict[str, ReplacedContigs] = field(default_factory=dict)


class _StoredVcf(NamedTuple):
    """The newest version of a listed source."""

    file: FileVersion
    samples: list[str]
    contigs: frozenset[str]
    renamed: dict[str, str]


class VcfArchive:
    """It needs the lease. What `stage` lists counts once the load commits, or at once if it has nothing to commit."""

    def __init__(self, handle: WriteHandle, outcome: SampleChanges, will_commit: bool, scratch: Path) -> None:
        self._store, self._base, self._outcome, self._scratch = handle.base.store, handle.base, outcome, scratch
        self._ticket = handle.ticket if will_commit else handle.base.log[-1].ticket
        self._entries = self._tidied()
        self._owners = self._store.read_entries(OWNERS)
        self._holding: defaultdict[str, list[_StoredVcf]] = defaultdict(list)
        newest = [entry.versions[-1] for entry in self._entries.values() if not entry.removed]
        sources = [file for file in newest if file.dimensions]
        for file, found in zip(sources, read_summaries(self._store, sources), strict=True):
            owner = self._owners.get(file.content.id)
            held = _StoredVcf(file, [owner] if owner else found.samples, self._resolved(found.contigs), found.renamed)
            for sample in held.samples:
                self._holding[sample].append(held)
        self._current: set[str] = set()  # the names whose newest version will be a file of this load
        self._numbers: defaultdict[str, int] = defaultdict(int)
        self._notes: defaultdict[str, list[str]] = defaultdict(list)

    def stage(self, files: Sequence[IndexedVcf]) -> list[str]:
        """Returns the notes."""
        placed = list(self._placed(files))
        placed += [(file, "") for file in self._outdated()]
        for some in in_record_batches(placed):
            written = write_unlisted(self._store, [file for file, _ in some])
            owners = {version.content.id: owner for version, (_, owner) in zip(written, some, strict=True) if owner}
            put_entries(self._store, OWNERS, owners)
            publish_versions(self._store, [version._replace(ticket=self._ticket) for version in written])
        return [what.format(some_of(names)) for what, names in self._notes.items()]

    def finish(self) -> None:
        self._tidied()

    def _tidied(self) -> dict[str, FileEntry]:
        """Drops what loads that never committed have left, and removes the files that a load has emptied."""
        committed = {0} | {version.ticket for version in self._store.read_log()[1]}

        def spent(entry: FileEntry) -> list[FileVersion]:
            return [v for v in entry.versions if v.ticket not in committed or (v.ticket and not v.content.size)]

        def tidy(_: str, entry: FileEntry) -> None:
            newest = [version for version in entry.versions if version.ticket in committed][-1:]
            if newest and newest[0] in spent(entry):
                entry.removed = now()
            entry.drop(spent(entry))

        entries = read_files(self._store)
        if names := [name for name, entry in entries.items() if entry.loose or spent(entry)]:
            change_files(self._store, names, tidy)
            sweep_blobs(self._store, names)
            entries = read_files(self._store)
        return {name: entry for name, entry in entries.items() if entry.versions}

    def _placed(self, files: Sequence[IndexedVcf]) -> Iterator[tuple[NewFile, str]]:
        stored = {self._content(version) for entry in self._entries.values() for version in entry.versions}
        waiting = []
        for ready in files:
            rivals = {held.file.name: held for sample in ready.samples for held in self._holding.get(sample, ())}
            is_news = any(s in self._outcome.added or s in self._outcome.recalled for s in ready.samples)
            if same := [name for name, held in rivals.items() if self._content(held.file) == ready.content]:
                self._current.update(same)
            elif is_news or ready.content not in stored:
                waiting.append((ready, list(rivals.values()), is_news))
        for ready, others, is_news in waiting:
            name = self._successor(ready, others)
            if not is_news and (ready.left_out or not name) and self._is_held(ready):
                if not ready.left_out:
                    self._notes["Not kept, since stored files already have the same calls: {}."].append(ready.file.name)
                continue
            name = name or self._free_name(ready.file.name)
            self._current.add(name)
            if name != ready.file.name:
                self._notes["Kept under another name, since theirs was taken: {}."].append(name)
            if ready.left_out:
                self._notes["Kept without the columns of rejected samples: {}."].append(name)
            yield ready.file._replace(name=name), ready.content.owner

    def _successor(self, ready: IndexedVcf, rivals: Sequence[_StoredVcf]) -> str | None:
        """The name of a like-named file that has nothing that still counts and that this one lacks."""
        name, samples, contigs = ready.file.name, set(ready.samples), self._resolved(ready.contigs)
        if name in self._entries and name not in self._current and not self._entries[name].removed:
            uploaded = self._entries[name].versions[-1]
            if not uploaded.ticket and uploaded.content.sha256 == ready.content.sha256:
                return name
        for held in rivals:
            lacking = set(held.samples) - (samples if held.contigs <= contigs else set())
            is_alike = _parts(held.file.name) == _parts(name) and held.file.name not in self._current
            if is_alike and all(self._is_superseded(held, sample) for sample in lacking):
                return held.file.name
        return None

    def _is_held(self, ready: IndexedVcf) -> bool:
        """A file with no sample column is no source for its sample, so it does not stand in for one that is."""
        contigs = self._resolved(ready.contigs)
        for sample in ready.samples:
            own = [h for h in self._holding.get(sample, ()) if ready.content.owner or not self._content(h.file).owner]
            if not own or contigs.difference(*(held.contigs for held in own)):
                return False
        return True

    def _free_name(self, wanted: str) -> str:
        name, (stem, extensions) = wanted, _parts(wanted)
        while name in self._entries or name in self._current:
            self._numbers[wanted] += 1
            name = f"{stem}~{self._numbers[wanted] + 1}{extensions}"
        return name

    def _outdated(self) -> Iterator[NewFile]:
        """New versions of the files that hold calls which this load replaces."""
        stale: defaultdict[str, list[str]] = defaultdict(list)
        files = {}
        for sample, recalled in self._outcome.recalled.items():
            for held in self._holding.get(sample, ()):
                if held.file.name not in self._current and (recalled.given & held.contigs or not held.contigs):
                    files[held.file.name] = held
                    stale[held.file.name].append(sample)
        for name, held in files.items():
            # An uploaded file is the user's own, and a column cannot go on some contigs alone.
            going = [sample for sample in stale[name] if held.file.ticket and self._is_superseded(held, sample)]
            file = self._without(held, going) if going else None
            if file:
                yield file
            staying = set(stale[name]).difference(going if file else ())
            if any(self._outcome.recalled[sample].changed & held.contigs for sample in staying):
                self._notes[
                    "Warning: subset queries still read earlier calls of replaced samples from {}. "
                    "Upload a version without them, or use: mutstore files rm"
                ].append(name)

    def _without(self, held: _StoredVcf, samples: list[str]) -> NewFile | None:
        name = held.file.name
        if len(samples) == len(held.samples):
            # An empty version hides the file as the load commits. `finish` then removes it in the usual way.
            (empty := self._scratch / "empty").touch()
            self._notes["Removed from the stored files, since all their samples were replaced: {}."].append(name)
            return NewFile(name, empty)
        try:
            with local_copy(self._store, held.file) as path:
                file = cut(path, name, set(samples), held.renamed, self._scratch)
        except InputError:
            return None
        self._notes["Stored files with a new version, without the replaced samples: {}."].append(name)
        return file

    def _is_superseded(self, held: _StoredVcf, sample: str) -> bool:
        return sample in self._outcome.recalled and held.contigs <= self._outcome.recalled[sample].given

    def _content(self, file: FileVersion) -> _Fingerprint:
        dimensions = file.dimensions.sha256 if file.dimensions else ""
        return _Fingerprint(file.content.sha256, dimensions, self._owners.get(file.content.id, ""))

    def _resolved(self, contigs: Sequence[str]) -> frozenset[str]:
        return frozenset(filter(None, map(self._base.reference.resolve, contigs)))


def _parts(name: str) -> tuple[str, str]:
    """Those before and after the place of ~2 in calls~2.vcf.gz."""
    found = _NAME.fullmatch(name)
    return (found[1], found[2]) if found else (name, "")
