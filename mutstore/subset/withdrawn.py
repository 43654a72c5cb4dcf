"""Keeps withdrawn samples out of subsets, and warns of the stored files and results that still hold them.

Withdrawing a sample changes no file. So each subset leaves the sample out anew, and each download is checked.
"""

import gzip
import io
from collections.abc import Collection, Iterator, Sequence, Set
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO, TextIO, cast

from mutstore.errors import MutstoreError, some_of
from mutstore.files.vcf_index import read_summaries
from mutstore.files.versions import FileVersion, listed_versions
from mutstore.formats.vcf.header import MalformedVcfError, read_header
from mutstore.jobs.queue import SUCCESS, JobEntry
from mutstore.jobs.status import output_file
from mutstore.store.blobs import DamagedBlobError, read_blob
from mutstore.store.protocol import Store
from mutstore.store.registers import OWNERS
from mutstore.store.snapshot import Snapshot
from mutstore.store.withdrawals import withdrawn_now
from mutstore.subset.plan import NOTE_PREFIX, SAMPLES_PREFIX, SubsetSamples, SubsetSource

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

LEFT_OUT = "Left out, since they are withdrawn: "

_LEFT_OUT_LATE = f"{NOTE_PREFIX}left out, since they were withdrawn after the job was submitted: "
_MOST_NAMED = 20
_VERIFY_HINT = "To see what is damaged, run: mutstore verify"


def left_out_warning(names: list[str]) -> str:
    return f"{LEFT_OUT}{some_of(names, _MOST_NAMED)}."


def is_about_withdrawal(note: str) -> bool:
    """Whether a note says that a subset lacks samples that were asked for, or that a file may hold withdrawn ones."""
    return note.startswith((LEFT_OUT, _LEFT_OUT_LATE)) or (note.startswith("Warning: ") and " withdrawn " in note)


def files_owned_by(store: Store, files: Collection[FileVersion], samples: Set[str]) -> set[FileVersion]:
    """Of these files with no sample column, those that were loaded as one of these samples."""
    if not files or not samples:
        return set()
    owners = store.read_entries(OWNERS, [file.content.id for file in files])
    return {file for file in files if owners.get(file.content.id) in samples}


def without_withdrawn(store: Store, choice: SubsetSamples, withdrawn: Set[str], log: TextIO) -> SubsetSamples:
    """Leaves out the samples that were withdrawn while the job waited, and says so in its log."""
    leaving = withdrawn & set(choice.built).union(*(source.selected for source in choice.sources))
    sites_only = {source.file for source in choice.sources if not source.selected}
    sites_only -= files_owned_by(store, sites_only, withdrawn)
    sources = []
    for file, selected in choice.sources:
        staying = [name for name in selected if name not in leaving]
        if staying or file in sites_only:
            sources.append(SubsetSource(file, staying))
    built = [name for name in choice.built if name not in leaving]
    names = some_of(sorted(leaving), _MOST_NAMED)
    if not (sources or built):
        raise MutstoreError(f"all of its samples were withdrawn after it was submitted: {names}")
    if leaving:
        print(f"{_LEFT_OUT_LATE}{names}.", file=log)
    return choice._replace(sources=sources, built=built)


class FileWarnings:
    """The warnings for files and jobs at one version of the store.

    Those of jobs are remembered, since the web page asks for the list of jobs every second.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._store = snapshot.store
        self._by_result_and_log: dict[tuple[FileVersion | None, FileVersion | None], list[str]] = {}

    def is_for(self, snapshot: Snapshot) -> bool:
        return snapshot.log[-1:] == self._snapshot.log[-1:]

    def of_jobs(self, jobs: Sequence[JobEntry]) -> list[list[str]]:
        """For each job: a warning if its result holds withdrawn samples, and then the notes in its log."""
        names = [output.name for job in jobs if job.state == SUCCESS for output in job.outputs]
        listed = listed_versions(self._store, names) if names else {}
        return [
            self._of_job(output_file(job, job.result_name, listed), output_file(job, job.log_name, listed))
            for job in jobs
        ]

    def of_files(self, files: Sequence[FileVersion]) -> list[str]:
        """A warning for each of the files that holds withdrawn samples, or may."""
        if not self._withdrawn:
            return []
        warnings = []
        for file in files:
            try:
                warnings += self._of_file(file)
            except DamagedBlobError:  # a damaged index or log must not keep anyone from a file that is whole
                warnings.append(f"Warning: {file.name} may hold withdrawn samples. {_VERIFY_HINT}")
        return warnings

    @cached_property
    def _withdrawn(self) -> frozenset[str]:
        return withdrawn_now(self._snapshot)

    def _of_job(self, result: FileVersion | None, log: FileVersion | None) -> list[str]:
        if (result, log) not in self._by_result_and_log:
            try:
                log_lines = self._read_log(log)
                warnings = self._of_result(result, log_lines) if result and self._withdrawn else []
            except DamagedBlobError:  # one damaged job must not hide the list of all
                return [f"Warning: its log or result cannot be read. {_VERIFY_HINT}"]
            notes = [line for line in log_lines if line.startswith(NOTE_PREFIX)]
            self._by_result_and_log[result, log] = warnings + notes
        return self._by_result_and_log[result, log]

    def _of_file(self, file: FileVersion) -> list[str]:
        if file.dimensions:
            owners = self._store.read_entries(OWNERS, [file.content.id]).values()
            samples = [*read_summaries(self._store, [file])[0].samples, *owners]
            return self._warn_if_withdrawn(file, samples, "Subsets leave them out")
        if not file.is_result or file.name.endswith(".log"):
            return []
        log_name = file.name.replace(".vcf.gz", ".log")
        logs = listed_versions(self._store, [log_name]).get(log_name, []) if log_name != file.name else []
        return self._of_result(file, self._read_log(logs[-1] if logs else None))

    def _of_result(self, result: FileVersion, log_lines: list[str]) -> list[str]:
        advice = "Submit the job again to leave them out"
        samples = self._samples_in_header(result) or _samples_in_log(log_lines)
        if samples is None:
            return [f"Warning: {result.name} does not name its samples, and may count withdrawn ones. {advice}."]
        return self._warn_if_withdrawn(result, samples, advice)

    def _warn_if_withdrawn(self, file: FileVersion, samples: Sequence[str], advice: str) -> list[str]:
        withdrawn = sorted(self._withdrawn.intersection(samples))
        if not withdrawn:
            return []
        return [f"Warning: {file.name} holds withdrawn samples: {some_of(withdrawn, _MOST_NAMED)}. {advice}."]

    def _read_log(self, log: FileVersion | None) -> list[str]:
        return b"".join(read_blob(self._store, log.content)).decode(errors="replace").split("\n") if log else []

    def _samples_in_header(self, result: FileVersion) -> list[str]:
        """Only the chunks of the header are read. A result that a user uploaded may be in any form."""
        blob = result.content
        chunks = (chunk for number in blob.chunks for chunk in read_blob(self._store, blob, [number]))
        stream = io.BufferedReader(_ChunkStream(chunks))
        try:
            is_gzip = stream.peek(2).startswith(b"\x1f\x8b")
            return read_header(cast(BinaryIO, gzip.GzipFile(fileobj=stream) if is_gzip else stream)).samples
        except (MalformedVcfError, EOFError, gzip.BadGzipFile):
            return []


def _samples_in_log(log_lines: list[str]) -> list[str] | None:
    """Only the last such line is trusted: the log begins with the user's command, which may hold any lines."""
    lists = [line.removeprefix(SAMPLES_PREFIX) for line in log_lines if line.startswith(SAMPLES_PREFIX)]
    return lists[-1].split("\t") if lists else None


class _ChunkStream(io.RawIOBase):
    """Chunks of bytes as one stream, each fetched only when it is reached."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._current = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if size := self._current.readinto(buffer):
            return size
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(buffer)
