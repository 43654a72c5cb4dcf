"""Keeps withdrawn samples out of a subset, also those that were withdrawn while its job waited."""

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
_NAMED = 20


def left_out(names: list[str]) -> str:
    return f"{LEFT_OUT}{some_of(names, _NAMED)}."


def is_about_withdrawal(note: str) -> bool:
    """Whether it says that a subset lacks samples that were asked for, or that a file may hold withdrawn ones."""
    return note.startswith((LEFT_OUT, _LEFT_OUT_LATE)) or (note.startswith("Warning: ") and " withdrawn " in note)


def owned_by(store: Store, files: Collection[FileVersion], samples: Set[str]) -> set[FileVersion]:
    """Those of the files with no sample column that were loaded as one of these samples."""
    owners = store.read_entries(OWNERS, [file.content.id for file in files]) if files and samples else {}
    return {file for file in files if owners.get(file.content.id) in samples}


def without_withdrawn(store: Store, choice: SubsetSamples, withdrawn: Set[str], log: TextIO) -> SubsetSamples:
    late = withdrawn & set(choice.built).union(*(source.selected for source in choice.sources))
    sites_only = {source.file for source in choice.sources if not source.selected}
    sites_only -= owned_by(store, sites_only, withdrawn)
    sources = [SubsetSource(file, [name for name in selected if name not in late]) for file, selected in choice.sources]
    choice = choice._replace(
        sources=[source for source in sources if source.selected or source.file in sites_only],
        built=[name for name in choice.built if name not in late],
    )
    names = some_of(sorted(late), _NAMED)
    if not (choice.sources or choice.built):
        raise MutstoreError(f"all of its samples were withdrawn after it was submitted: {names}")
    if late:
        print(f"{_LEFT_OUT_LATE}{names}.", file=log)
    return choice


# JOINED: Warns of stored files and results that hold withdrawn samples. A withdrawal changes no file, so each is looked
# at.


_DAMAGED = "To see what is damaged, run: mutstore verify"


class FileWarnings:
    """For one version of the store. It remembers what it has read, since the list of jobs is asked for every second."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._store = snapshot, snapshot.store
        self._of_outputs: dict[tuple[FileVersion | None, FileVersion | None], list[str]] = {}

    def is_for(self, snapshot: Snapshot) -> bool:
        return snapshot.log[-1:] == self._snapshot.log[-1:]

    def of_jobs(self, tasks: Sequence[JobEntry]) -> list[list[str]]:
        """For each: whom its result holds, then what came to light only as it ran."""
        names = [output.name for task in tasks if task.state == SUCCESS for output in task.outputs]
        listed = listed_versions(self._store, names) if names else {}
        return [
            self._of_job(output_file(task, task.result_name, listed), output_file(task, task.log_name, listed))
            for task in tasks
        ]

    def of_files(self, files: Sequence[FileVersion]) -> list[str]:
        warnings = []
        for file in files if self._withdrawn else ():
            try:
                warnings += self._of_file(file)
            except DamagedBlobError:  # a damaged index or log must not keep anyone from a file that is whole
                warnings.append(f"Warning: {file.name} may hold withdrawn samples. {_DAMAGED}")
        return warnings

    @cached_property
    def _withdrawn(self) -> frozenset[str]:
        return withdrawn_now(self._snapshot)

    def _of_job(self, result: FileVersion | None, log: FileVersion | None) -> list[str]:
        if (result, log) not in self._of_outputs:
            try:
                lines = self._lines(log)
                holding = self._of_result(result, lines) if result and self._withdrawn else []
            except DamagedBlobError:  # one damaged job must not hide the list of all
                return [f"Warning: its log or result cannot be read. {_DAMAGED}"]
            self._of_outputs[result, log] = [*holding, *(line for line in lines if line.startswith(NOTE_PREFIX))]
        return self._of_outputs[result, log]

    def _of_file(self, file: FileVersion) -> list[str]:
        if file.dimensions:
            owners = self._store.read_entries(OWNERS, [file.content.id]).values()
            samples = [*read_summaries(self._store, [file])[0].samples, *owners]
            return self._holding(file, samples, "Subsets leave them out")
        if not file.is_result or file.name.endswith(".log"):
            return []
        log_name = file.name.replace(".vcf.gz", ".log")
        logs = listed_versions(self._store, [log_name]).get(log_name, []) if log_name != file.name else []
        return self._of_result(file, self._lines(logs[-1] if logs else None))

    def _of_result(self, result: FileVersion, log: list[str]) -> list[str]:
        advice = "Submit the job again to leave them out"
        samples = self._columns(result) or _counted(log)
        if samples is None:
            return [f"Warning: {result.name} does not name its samples, and may count withdrawn ones. {advice}."]
        return self._holding(result, samples, advice)

    def _holding(self, file: FileVersion, samples: Sequence[str], advice: str) -> list[str]:
        held = sorted(self._withdrawn.intersection(samples))
        return [f"Warning: {file.name} holds withdrawn samples: {some_of(held, _NAMED)}. {advice}."] * bool(held)

    def _lines(self, log: FileVersion | None) -> list[str]:
        return b"".join(read_blob(self._store, log.content)).decode(errors="replace").split("\n") if log else []

    def _columns(self, result: FileVersion) -> list[str]:
        """Only the chunks of its header are read. A result that was uploaded may be in any form."""
        chunks = (chunk for n in result.content.chunks for chunk in read_blob(self._store, result.content, [n]))
        stream = io.BufferedReader(_Joined(chunks))
        try:
            is_packed = stream.peek(2).startswith(b"\x1f\x8b")
            return read_header(cast(BinaryIO, gzip.GzipFile(fileobj=stream) if is_packed else stream)).samples
        except (MalformedVcfError, EOFError, gzip.BadGzipFile):
            return []


def _counted(log: list[str]) -> list[str] | None:
    """The last such line is the job's: its command, which comes first, may have any lines."""
    lines = [line.removeprefix(SAMPLES_PREFIX) for line in log if line.startswith(SAMPLES_PREFIX)]
    return lines[-1].split("\t") if lines else None


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not (size := self._chunk.readinto(buffer)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
        return size or self._chunk.readinto(buffer)
