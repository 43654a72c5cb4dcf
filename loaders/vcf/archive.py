"""Keeps the VCFs of a load as stored files, which subset queries read. docs/inputs-vcf.md has the rules.

1. `IndexedInputs` indexes each file under the store's sample names, and takes out the columns of rejected samples.
2. `VcfArchive` stores the files. It also takes replaced samples out of the files of earlier loads, so that a subset
   does not return calls that the store no longer has.
"""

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

_FILES_IN_BATCH, _BYTES_IN_BATCH = 100, 4 << 20

# A file's stem, the number that may tell it from a namesake, and its extensions, as in calls~2.vcf.gz.
_FILE_NAME = re.compile(r"(.+?)(?:~\d+)?((?:\.(?:g|g?vcf|bcf|b?gz))*)", re.IGNORECASE | re.DOTALL)

ColumnNamer = Callable[[Sequence[str]], list[str]]  # from the columns of a multi-sample VCF to its samples' names
_VcfAndSamples = tuple[Path, list[str]]


# 1. Indexing the load's files


class LoadedVcf(NamedTuple):
    """An input of the load, and the samples that were read from it."""

    path: Path
    extra_vcfs: tuple[Path, ...]  # further files of the same sample, such as its indels
    samples: list[str]
    has_controls: bool = False  # they are not among `samples`, and their columns are not kept


class _Fingerprint(NamedTuple):
    """Two files with the same fingerprint give the same answers to a subset query."""

    sha256: str
    dimensions: str  # the SHA-256 of its index
    owner: str  # the sample of a file with no sample column


class IndexedVcf(NamedTuple):
    """An input that is ready to be stored."""

    path: Path
    file: NewFile
    fingerprint: _Fingerprint
    samples: list[str]
    contigs: list[str]
    renamed: dict[str, str]  # by column, the sample's name in the store, where that differs
    lost_samples: str = ""  # whose columns were taken out, if any


class _UnindexedVcf(NamedTuple):
    """An input whose samples were loaded, but which cannot be kept as a file."""

    path: Path
    cause: str


class IndexedInputs:
    """Indexes the load's VCFs.

    That is slow, so it is done before the load takes the store's write lease. Only a file that loses a sample later is
    indexed again under the lease.
    """

    def __init__(
        self, loaded: Sequence[LoadedVcf], name_columns: ColumnNamer, scratch: Path, engine: Engine, progress: Progress
    ) -> None:
        self._scratch, self._loaded = scratch, {path: file for file in loaded for path in (file.path, *file.extra_vcfs)}
        inputs = {path: file.samples for path, file in self._loaded.items()}
        self._files: list[IndexedVcf | _UnindexedVcf] = []
        if inputs:
            batches = in_batches(inputs.items(), lambda vcf: vcf[0].stat().st_size, _FILES_IN_BATCH, _BYTES_IN_BATCH)
            with progress.task("Indexing") as advance:
                for batch in engine.map(partial(_index_batch, name_columns, scratch), batches):
                    self._files += batch
                    advance(len(self._files) / len(inputs))

    def accepted(self, report: LoadReport) -> list[IndexedVcf]:
        """The files to keep, without their rejected samples. Those that cannot be kept get a note in the report."""
        rejected = {(record.file, record.sample) for record in report.rejected}
        files = []
        for file in self._files:
            loaded = self._loaded[file.path]
            if samples := [name for name in loaded.samples if (str(loaded.path), name) not in rejected]:
                if isinstance(file, IndexedVcf) and len(samples) < len(file.samples):
                    lost = ["rejected samples"] * (samples != loaded.samples or not loaded.has_controls)
                    files.append(
                        self._with_only(file, samples, " and ".join(lost + ["controls"] * loaded.has_controls))
                    )
                else:
                    files.append(file)
        if unindexed := [f"{file.path.name} ({file.cause})" for file in files if isinstance(file, _UnindexedVcf)]:
            report.notes.append(f"Loaded, but not kept as stored files: {some_of(unindexed, 3)}.")
        return [file for file in files if isinstance(file, IndexedVcf)]

    def _with_only(self, whole: IndexedVcf, samples: list[str], lost: str) -> IndexedVcf | _UnindexedVcf:
        try:
            file = _indexed_without(
                whole.file.content, whole.file.name, set(whole.samples) - set(samples), whole.renamed, self._scratch
            )
        except InputError as error:
            return _UnindexedVcf(whole.path, error.cause)
        return _fingerprinted(whole.path, file)._replace(lost_samples=lost)


def _indexed_without(
    path: Path, name: str, samples: Collection[str], renamed: Mapping[str, str], scratch: Path
) -> NewFile:
    """A copy of a VCF without the columns of these samples, and its index."""
    columns = {column for column in read_file_header(path).samples if renamed.get(column, column) in samples}
    copy_without_samples(path, copy := scratch / secrets.token_hex(8), columns)
    return prepare_file(copy, name, scratch, renamed)._replace(name=name)


def _index_batch(
    name_columns: ColumnNamer, scratch: Path, inputs: list[_VcfAndSamples]
) -> list[IndexedVcf | _UnindexedVcf]:
    return [_index(path, samples, name_columns, scratch) for path, samples in inputs]


def _index(path: Path, samples: list[str], name_columns: ColumnNamer, scratch: Path) -> IndexedVcf | _UnindexedVcf:
    try:
        columns = read_file_header(path).samples
        names = samples[: len(columns)]
        if len(columns) > 1:
            as_written = set(samples).intersection(columns)  # a sample keeps a name that it was stored under
            names = [old if old in as_written else new for old, new in zip(columns, name_columns(columns), strict=True)]
        file = prepare_file(path, path.name, scratch, dict(zip(columns, names, strict=True)))
    except MutstoreError as error:
        return _UnindexedVcf(path, error.cause if isinstance(error, InputError) else str(error))
    if not file.dimensions:
        return _UnindexedVcf(path, "it is the result of a query" if file.is_result else "it lacks a VCF's first line")
    return _fingerprinted(path, file, "" if columns else samples[0])


def _fingerprinted(path: Path, file: NewFile, owner: str = "") -> IndexedVcf:
    """`owner` is the sample of a file that has no sample column."""
    assert file.dimensions
    with file.dimensions.open("rb") as dimensions:
        summary = VcfSummary(*json.loads(dimensions.readline()))
    fingerprint = _Fingerprint(Blob.for_file(file.content).sha256, Blob.for_file(file.dimensions).sha256, owner)
    return IndexedVcf(path, file, fingerprint, [owner] if owner else summary.samples, summary.contigs, summary.renamed)


# 2. Storing them, and updating the files that are stored already


class ReplacedContigs(NamedTuple):
    """The contigs that were loaded anew for a stored sample, and those of them on which its calls changed."""

    loaded: frozenset[str]
    changed: frozenset[str]


@dataclass
class SampleChanges:
    """The samples that a load adds or replaces."""

    added: set[str] = field(default_factory=set)  # new samples that came from a VCF
    replaced: dict[str, ReplacedContigs] = field(default_factory=dict)  # stored samples whose calls changed


class _StoredVcf(NamedTuple):
    """The newest version of a stored VCF that subset queries can read."""

    file: FileVersion
    samples: list[str]
    contigs: frozenset[str]
    renamed: dict[str, str]


class VcfArchive:
    """Brings the stored VCFs in line with one load. The caller must hold the write lease.

    What `stage` writes becomes visible when the load commits, or at once if the load changes no sample.
    """

    def __init__(self, handle: WriteHandle, changes: SampleChanges, will_commit: bool, scratch: Path) -> None:
        self._store, self._base, self._changes, self._scratch = handle.base.store, handle.base, changes, scratch
        self._ticket = handle.ticket if will_commit else handle.base.log[-1].ticket
        self._entries = self._clean_up()
        self._owners = self._store.read_entries(OWNERS)
        self._files_of_sample: defaultdict[str, list[_StoredVcf]] = defaultdict(list)
        newest = [entry.versions[-1] for entry in self._entries.values() if not entry.removed]
        sources = [file for file in newest if file.dimensions]
        for file, summary in zip(sources, read_summaries(self._store, sources), strict=True):
            owner = self._owners.get(file.content.id)
            stored = _StoredVcf(
                file, [owner] if owner else summary.samples, self._resolved(summary.contigs), summary.renamed
            )
            for sample in stored.samples:
                self._files_of_sample[sample].append(stored)
        self._up_to_date: set[str] = set()  # the names whose newest version will be a file of this load
        self._namesakes: defaultdict[str, int] = defaultdict(int)
        self._notes: defaultdict[str, list[str]] = defaultdict(list)  # by message, the files to name in it

    def stage(self, files: Sequence[IndexedVcf]) -> list[str]:
        """Stores the new files, and new versions of those with replaced samples. Returns notes for the report."""
        to_store = list(self._named_for_storing(files))
        to_store += [(file, "") for file in self._revised_files()]
        for batch in in_record_batches(to_store):
            written = write_unlisted(self._store, [file for file, _ in batch])
            owners = {version.content.id: owner for version, (_, owner) in zip(written, batch, strict=True) if owner}
            put_entries(self._store, OWNERS, owners)
            publish_versions(self._store, [version._replace(ticket=self._ticket) for version in written])
        return [what.format(some_of(names)) for what, names in self._notes.items()]

    def finish(self) -> None:
        """Call after the commit, to remove the files whose samples were all replaced."""
        self._clean_up()

    def _clean_up(self) -> dict[str, FileEntry]:
        """Drops versions from loads that never committed, and files that a load emptied. Returns what is left."""
        committed = {0} | {version.ticket for version in self._store.read_log()[1]}

        def obsolete(entry: FileEntry) -> list[FileVersion]:
            return [
                version
                for version in entry.versions
                if version.ticket not in committed or (version.ticket and not version.content.size)
            ]

        def tidy(_: str, entry: FileEntry) -> None:
            newest = [version for version in entry.versions if version.ticket in committed][-1:]
            if newest and newest[0] in obsolete(entry):
                entry.removed = now()
            entry.drop(obsolete(entry))

        entries = read_files(self._store)
        if names := [name for name, entry in entries.items() if entry.loose or obsolete(entry)]:
            change_files(self._store, names, tidy)
            sweep_blobs(self._store, names)
            entries = read_files(self._store)
        return {name: entry for name, entry in entries.items() if entry.versions}

    def _named_for_storing(self, files: Sequence[IndexedVcf]) -> Iterator[tuple[NewFile, str]]:
        """The files that add something to the store, each under the name that it will have.

        With each comes its sample if it has no sample column, and otherwise an empty text.
        """
        fingerprints = {self._fingerprint(version) for entry in self._entries.values() for version in entry.versions}
        waiting = []
        for vcf in files:
            overlapping = {
                stored.file.name: stored for sample in vcf.samples for stored in self._files_of_sample.get(sample, ())
            }
            changes_calls = any(
                sample in self._changes.added or sample in self._changes.replaced for sample in vcf.samples
            )
            if same := [
                name for name, stored in overlapping.items() if self._fingerprint(stored.file) == vcf.fingerprint
            ]:
                self._up_to_date.update(same)
            elif changes_calls or vcf.fingerprint not in fingerprints:
                waiting.append((vcf, list(overlapping.values()), changes_calls))
        for vcf, others, changes_calls in waiting:
            name = self._name_to_take_over(vcf, others)
            if not changes_calls and (vcf.lost_samples or not name) and self._is_covered_by_stored(vcf):
                if not vcf.lost_samples:
                    self._notes["Not kept, since stored files already have the same calls: {}."].append(vcf.file.name)
                continue
            name = name or self._free_name(vcf.file.name)
            self._up_to_date.add(name)
            if name != vcf.file.name:
                self._notes["Kept under another name, since theirs was taken: {}."].append(name)
            if vcf.lost_samples:
                self._notes[f"Kept without the columns of {vcf.lost_samples}: {{}}."].append(name)
            yield vcf.file._replace(name=name), vcf.fingerprint.owner

    def _name_to_take_over(self, vcf: IndexedVcf, overlapping: Sequence[_StoredVcf]) -> str | None:
        """The stored file of which this one can be the next version, if any.

        That is an upload of the same name and bytes, or a file of the same name (but for a ~2) that has no current
        calls which this one lacks.
        """
        name, samples, contigs = vcf.file.name, set(vcf.samples), self._resolved(vcf.contigs)
        if name in self._entries and name not in self._up_to_date and not self._entries[name].removed:
            uploaded = self._entries[name].versions[-1]
            if not uploaded.ticket and uploaded.content.sha256 == vcf.fingerprint.sha256:
                return name
        for stored in overlapping:
            lacking = set(stored.samples) - (samples if stored.contigs <= contigs else set())
            is_alike = (
                _stem_and_extensions(stored.file.name) == _stem_and_extensions(name)
                and stored.file.name not in self._up_to_date
            )
            if is_alike and all(self._is_superseded(stored, sample) for sample in lacking):
                return stored.file.name
        return None

    def _is_covered_by_stored(self, vcf: IndexedVcf) -> bool:
        """Whether stored files already have each of the file's samples, on all of its contigs.

        Subsets do not read files that have no sample column, so those cannot stand in for a file that has one.
        """
        contigs = self._resolved(vcf.contigs)
        for sample in vcf.samples:
            files = [
                stored
                for stored in self._files_of_sample.get(sample, ())
                if vcf.fingerprint.owner or not self._fingerprint(stored.file).owner
            ]
            if not files or contigs.difference(*(stored.contigs for stored in files)):
                return False
        return True

    def _free_name(self, preferred: str) -> str:
        """The name itself if it is free, or else calls~2.vcf, calls~3.vcf and so on."""
        name, (stem, extensions) = preferred, _stem_and_extensions(preferred)
        while name in self._entries or name in self._up_to_date:
            self._namesakes[preferred] += 1
            name = f"{stem}~{self._namesakes[preferred] + 1}{extensions}"
        return name

    def _revised_files(self) -> Iterator[NewFile]:
        """New versions of earlier files, without the samples whose calls this load replaces."""
        stale: defaultdict[str, list[str]] = defaultdict(list)
        files = {}
        for sample, contigs in self._changes.replaced.items():
            for stored in self._files_of_sample.get(sample, ()):
                if stored.file.name not in self._up_to_date and (contigs.loaded & stored.contigs or not stored.contigs):
                    files[stored.file.name] = stored
                    stale[stored.file.name].append(sample)
        for name, stored in files.items():
            # Only a file that a load kept is rewritten, never an upload. A column goes only if all its contigs were
            # replaced.
            removable = [sample for sample in stale[name] if stored.file.ticket and self._is_superseded(stored, sample)]
            file = self._without(stored, removable) if removable else None
            if file:
                yield file
            remaining = set(stale[name]).difference(removable if file else ())
            if any(self._changes.replaced[sample].changed & stored.contigs for sample in remaining):
                self._notes[
                    "Warning: subset queries still read earlier calls of replaced samples from {}. "
                    "Upload a version without them, or use: mutstore files rm"
                ].append(name)

    def _without(self, stored: _StoredVcf, samples: list[str]) -> NewFile | None:
        """The next version of a stored file, without these samples. None if it cannot be rewritten."""
        name = stored.file.name
        if len(samples) == len(stored.samples):
            # An empty version hides the file as the load commits. `finish` then removes it in the usual way.
            (empty := self._scratch / "empty").touch()
            self._notes["Removed from the stored files, since all their samples were replaced: {}."].append(name)
            return NewFile(name, empty)
        try:
            with local_copy(self._store, stored.file) as path:
                file = _indexed_without(path, name, set(samples), stored.renamed, self._scratch)
        except InputError:
            return None
        self._notes["Stored files with a new version, without the replaced samples: {}."].append(name)
        return file

    def _is_superseded(self, stored: _StoredVcf, sample: str) -> bool:
        """Whether this load replaces the sample on every contig of the file."""
        return sample in self._changes.replaced and stored.contigs <= self._changes.replaced[sample].loaded

    def _fingerprint(self, file: FileVersion) -> _Fingerprint:
        dimensions = file.dimensions.sha256 if file.dimensions else ""
        return _Fingerprint(file.content.sha256, dimensions, self._owners.get(file.content.id, ""))

    def _resolved(self, contigs: Sequence[str]) -> frozenset[str]:
        """The reference's names for the contigs that it knows."""
        return frozenset(filter(None, map(self._base.reference.resolve, contigs)))


def _stem_and_extensions(name: str) -> tuple[str, str]:
    """Gives calls and .vcf.gz for both calls.vcf.gz and calls~2.vcf.gz."""
    match = _FILE_NAME.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")
