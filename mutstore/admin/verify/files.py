"""Checks what is not a sample: stored files, the plans of waiting jobs, editions and withdrawals."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mutstore.admin.copy.checkpoints import read_blobs_in_transit
from mutstore.errors import DamagedStoreError
from mutstore.files.indexer import mend_index
from mutstore.files.versions import FileEntry, FileVersion, change_files, read_files, sweep_blobs
from mutstore.formats.output_files import atomic_file
from mutstore.jobs.queue import each_job, read_job, read_jobs, read_queue
from mutstore.store.audit.findings import REPAIR, RESTORE, AuditFindings
from mutstore.store.blobs import Blob, DamagedBlobError, blob_is_intact, chunk_is_readable, salvage_chunks
from mutstore.store.documents import read_document
from mutstore.store.editions import CATALOG, DATASET, KINDS, editions_in_force, every_edition
from mutstore.store.lineages import scope_of
from mutstore.store.protocol import decoded_or_none
from mutstore.store.records import ChunkKey
from mutstore.store.snapshot import Snapshot
from mutstore.store.withdrawals import DamagedWithdrawalListError, read_withdrawal_lists

_SALVAGE = f"{REPAIR} --salvage FOLDER moves them out of the store. Or restore a backup"


class FileAudit:
    """Making one runs the audit, and adds to `findings`.

    `chunks` are the keys of all chunks of blobs, from a scan that has already run. A blob's entry is written before its
    chunks, so a chunk from that scan cannot be newer than the entries that are read here.
    """

    def __init__(self, snapshot: Snapshot, chunks: Iterable[list[ChunkKey]], findings: AuditFindings) -> None:
        self._store = snapshot.store
        self._progress = snapshot.progress
        self._findings = findings
        self._committed = {0, *(version.ticket for version in snapshot.log)}  # an upload has ticket 0
        self._leftovers: list[ChunkKey] = []
        self._orphaned: defaultdict[str, list[ChunkKey]] = defaultdict(list)  # readable chunks with no entry, by blob
        self._bad_indexes: list[FileVersion] = []
        for kind in KINDS:
            self._check_editions(snapshot, kind)
        try:
            read_withdrawal_lists(snapshot)
        except DamagedWithdrawalListError as error:
            findings.add("settings", "lost list of withdrawn samples", f"version {error.version}", RESTORE)
        copying = read_blobs_in_transit(self._store)  # before the entries and after, since a copy moves blobs both ways
        entries = decoded_or_none(read_files, self._store)
        jobs = decoded_or_none(read_jobs, self._store)
        self._is_readable = entries is not None and jobs is not None
        if entries is None or jobs is None:
            findings.add("registers", "unreadable row", "of files" if entries is None else "of jobs", RESTORE)
            return
        self._check_files(entries)
        self._check_plans()
        blobs = [job.plan for job in jobs if job.plan]
        for entry in entries.values():
            blobs += [blob for version in entry.versions for blob in version.blobs]
            blobs += [loose.blob for loose in entry.loose]
            findings.add_leftovers(
                "files", sum(loose.is_abandoned for loose in entry.loose) + len(self._uncommitted(entry))
            )
        self._check_chunks(chunks, _chunk_owners(blobs), _chunk_owners(copying | read_blobs_in_transit(self._store)))

    def mend(self) -> None:
        """Rebuilds damaged VCF indexes and deletes leftovers. The lease must have been held since before the audit."""
        if not self._is_readable:
            return
        for file in self._bad_indexes:
            with suppress(DamagedBlobError):
                mend_index(self._store, file)
        names = [name for name, entry in read_files(self._store).items() if self._uncommitted(entry)]
        change_files(self._store, names, lambda _, entry: entry.drop(self._uncommitted(entry)))
        sweep_blobs(self._store)
        self._store.delete_chunks(self._leftovers)

    def salvage(self, folder: Path) -> list[Path]:
        """Moves the bytes that nothing lists into files. The lease must have been held since before the check."""
        paths = []
        for owner, keys in self._orphaned.items():
            has_gaps = [key.number for key in keys] != list(range(len(keys)))
            path = folder / owner.removeprefix("blob:")
            if has_gaps:
                path = path.with_name(f"{path.name}.with-gaps")
            folder.mkdir(parents=True, exist_ok=True)
            while path.exists():  # an earlier run that broke off while deleting may have saved more
                path = path.with_name(f"{path.name}.again")
            paths.append(path)
            with atomic_file(path, private=True) as draft:
                salvage_chunks(self._store, keys, draft)
            self._store.delete_chunks(keys)
        return paths

    def _check_chunks(self, chunks: Iterable[list[ChunkKey]], listed: set[str], copying: set[str]) -> None:
        """Sorts the chunks that no entry names. Readable ones are a fault, since they may be a file's only copy."""
        for key in (key for batch in chunks for key in batch if key.owner not in listed):
            if key.owner not in copying and chunk_is_readable(self._store, key):
                self._orphaned[key.owner].append(key)
            elif self._store.read_chunks([key]) != [None]:  # else it was swept meanwhile
                self._leftovers.append(key)
        self._findings.add_leftovers("chunks", len(self._leftovers))
        for owner in self._orphaned:
            self._findings.add("files", "bytes with no entry", owner, _SALVAGE)

    def _uncommitted(self, entry: FileEntry) -> list[FileVersion]:
        return [version for version in entry.versions if version.ticket not in self._committed]

    def _check_files(self, entries: dict[str, FileEntry]) -> None:
        files = [
            version for entry in entries.values() for version in entry.versions if version.ticket in self._committed
        ]
        intact: dict[Blob, bool] = {}  # versions share blobs
        with self._progress.task("Checking files") as advance:
            for done, file in enumerate(files, 1):
                intact |= {blob: blob_is_intact(self._store, blob) for blob in file.blobs if blob not in intact}
                if not all(intact[blob] for blob in file.blobs) and self._is_still_listed(file):
                    place, example = f"file {file.name}", f"version {file.version}"
                    if intact[file.content]:
                        self._findings.add(place, "damaged index", example, REPAIR)
                        self._bad_indexes.append(file)
                    else:
                        self._findings.add(place, "damaged", example, f"{RESTORE}, or upload the file as a new version")
                advance(done / len(files))

    def _is_still_listed(self, file: FileVersion) -> bool:
        return file in read_files(self._store, [file.name]).get(file.name, FileEntry()).versions

    def _check_plans(self) -> None:
        """Checks the plans of waiting jobs. Other jobs may have deleted theirs."""
        for job in each_job(self._store, read_queue(self._store).waiting):
            is_lost = job.is_waiting and job.plan and not blob_is_intact(self._store, job.plan)
            if is_lost and read_job(self._store, job.id) == job:
                self._findings.add(f"job {job.id}", "damaged plan", job.command, "cancel it and submit it again")

    def _check_editions(self, snapshot: Snapshot, kind: str) -> None:
        try:
            editions, in_force = every_edition(snapshot, kind), editions_in_force(snapshot, kind).values()
        except DamagedStoreError:
            self._findings.add("settings", "unreadable row", f"of {kind.removesuffix('s')}s", RESTORE)
            return
        for edition in editions:
            if read_document(self._store, kind, edition.digest) is None:
                if kind == CATALOG:
                    place, remedy = f"catalogue {edition.name}", "add it again, with --replace"
                elif kind == DATASET:
                    place, remedy = f"data set {edition.name}", "add it again: mutstore init --dataset"
                else:
                    place, remedy = f"lineages for {scope_of(edition.name)}", "add them again"
                if edition in in_force:
                    self._findings.add(place, "damaged", edition.file, remedy)
                else:
                    self._findings.add(place, "damaged earlier edition", edition.file, RESTORE)


def _chunk_owners(blobs: Iterable[Blob]) -> set[str]:
    return {blob.key(0).owner for blob in blobs}
