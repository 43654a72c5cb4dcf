"""Checks what lies outside versions: stored files, the plans of waiting jobs, catalogues and lineage files."""

from collections.abc import Iterable
from contextlib import suppress

from mutstore.store import catalogs, lineages
from mutstore.store.audit.findings import REPAIR, RESTORE, Findings
from mutstore.store.blobs import Blob, DamagedBlobError, is_intact
from mutstore.store.documents import read_document
from mutstore.store.files import FileEntry, FileVersion, change_files, read_files, sweep
from mutstore.store.records import ChunkKey
from mutstore.store.scans import decoded_or_none
from mutstore.store.snapshot import Snapshot
from mutstore.store.tasks import each_task, read_queue, read_task, read_tasks
from mutstore.subset.reindexing import mend_index


class FileAudit:
    """`chunks` are the keys of all blobs' chunks. They must have been read first, since an entry precedes its blob."""

    def __init__(self, snapshot: Snapshot, chunks: Iterable[list[ChunkKey]], findings: Findings) -> None:
        self._store, self._progress, self._findings = snapshot.store, snapshot.progress, findings
        self._committed = {0, *(version.ticket for version in snapshot.log)}
        self._owners: set[str] = set()
        self._bad_indexes: list[FileVersion] = []
        self._check_documents()
        entries, tasks = decoded_or_none(read_files, self._store), decoded_or_none(read_tasks, self._store)
        self._is_readable = entries is not None and tasks is not None
        if entries is None or tasks is None:
            findings.add("registers", "unreadable row", "of files" if entries is None else "of jobs", RESTORE)
            return
        self._check_files(entries)
        self._check_plans()
        blobs = [task.plan for task in tasks if task.plan]
        for entry in entries.values():
            blobs += [*(blob for version in entry.versions for blob in version.blobs), *(x.blob for x in entry.loose)]
            findings.leave("files", sum(x.is_abandoned for x in entry.loose) + len(self._uncommitted(entry)))
        self._owners = {blob.key(0).owner for blob in blobs}
        for some in chunks:  # those that were swept meanwhile are gone by now
            findings.leave(
                "chunks",
                sum(data is not None for key in self._ownerless(some) for data in self._store.read_chunks([key])),
            )

    def mend(self, chunks: Iterable[list[ChunkKey]]) -> None:
        """The lease must have been held since before the check."""
        if not self._is_readable:
            return
        for file in self._bad_indexes:
            with suppress(DamagedBlobError):
                mend_index(self._store, file)
        names = [name for name, entry in read_files(self._store).items() if self._uncommitted(entry)]
        change_files(self._store, names, lambda _, entry: entry.drop(self._uncommitted(entry)))
        sweep(self._store)
        for some in chunks:
            self._store.delete_chunks(self._ownerless(some))

    def _ownerless(self, keys: list[ChunkKey]) -> list[ChunkKey]:
        return [key for key in keys if key.owner not in self._owners]

    def _uncommitted(self, entry: FileEntry) -> list[FileVersion]:
        return [version for version in entry.versions if version.ticket not in self._committed]

    def _check_files(self, entries: dict[str, FileEntry]) -> None:
        files = [v for entry in entries.values() for v in entry.versions if v.ticket in self._committed]
        intact: dict[Blob, bool] = {}  # versions share blobs
        with self._progress.task("Checking files") as advance:
            for done, file in enumerate(files, 1):
                intact |= {blob: is_intact(self._store, blob) for blob in file.blobs if blob not in intact}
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
        """Only a waiting job is sure to have its plan."""
        for task in each_task(self._store, read_queue(self._store).waiting):
            is_lost = task.is_waiting and task.plan and not is_intact(self._store, task.plan)
            if is_lost and read_task(self._store, task.id) == task:
                self._findings.add(f"job {task.id}", "damaged plan", task.command, "cancel it and submit it again")

    def _check_documents(self) -> None:
        store, add = self._store, self._findings.add
        kept, files = decoded_or_none(catalogs.find_catalogs, store), decoded_or_none(lineages.lineage_files, store)
        if kept is None or files is None:
            add("settings", "unreadable row", "of catalogs" if kept is None else "of lineages", RESTORE)
        for catalog in kept or ():
            if read_document(store, "catalog", catalog.digest) is None:
                add(f"catalogue {catalog.name}", "damaged", catalog.file, "add it again, with --replace")
        for file in (files or {}).values():
            if read_document(store, "lineages", file.digest) is None:
                add(f"lineages for {file.scope}", "damaged", file.file, "add them again")
