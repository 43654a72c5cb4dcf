"""The part of `Database` for stored files: VCFs, sample tables and the results of jobs."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from mutstore.api.arguments import FilePath, Files, Names, name_list, path_list
from mutstore.api.base import OpenStore
from mutstore.engine.progress import SILENT
from mutstore.errors import MutstoreError, UsageError
from mutstore.files.versions import FileVersion, listed_versions
from mutstore.formats.table import Table

if TYPE_CHECKING:
    from mutstore.files.vcf_index import Dimensions
    from mutstore.subset.withdrawn import FileWarnings


_FILE_COLUMNS = {"name": str, "version": int, "size": int, "added": str, "sha256": str}
_DIMENSIONS_COLUMNS = {
    "name": str, "version": int, "added": str, "variants": int,
    "contig_count": int, "contigs": str, "sample_count": int, "samples": str,
}  # fmt: skip


class StoredFiles(OpenStore):
    _last_warnings: "FileWarnings | None" = None

    def upload(self, *paths: Files) -> Table:
        """Stores each file as the newest version of its base name. A VCF or BCF is put in order and indexed."""
        from mutstore.files.upload import upload_files

        files, notes = upload_files(self._store, [Path(path) for path in path_list(*paths)], self._progress)
        vcfs = [file for file in files if file.dimensions]
        return _file_table(files, [*notes, *self._file_warnings().of_files(vcfs)])

    def files(
        self, prefix: str | None = None, *, results: bool = False, removed: bool = False, versions: bool = False
    ) -> Table:
        """The newest version of each file, or all `versions`. With `removed`, those that can be restored instead."""
        from mutstore.files.listing import restorable_files

        listed = restorable_files(self._store) if removed else listed_versions(self._store)
        files: list[FileVersion] = []
        for name, file_versions in listed.items():
            if name.startswith(prefix or ""):
                files += file_versions if versions else file_versions[-1:]
        return _file_table(file for file in files if results or not file.is_result)

    def download(self, *names: Names, folder: FilePath = ".") -> list[Path]:
        """Writes each NAME or NAME:VERSION into the folder, over any file of that name."""
        from mutstore.files.download import save_file
        from mutstore.files.listing import find_files
        from mutstore.files.names import local_name

        targets: dict[Path, FileVersion] = {}
        for file in find_files(self._store, name_list(*names)):
            path = Path(folder, local_name(file.name))
            if targets.setdefault(path, file) != file:
                raise UsageError(f"two files would be written to {path}. Download them into different folders")
            if isinstance(self._store.address, Path) and path.exists() and path.samefile(self._store.address):
                raise UsageError(f"{path} is the store itself. Download {file.name} into another folder")
        Path(folder).mkdir(parents=True, exist_ok=True)
        with self._progress.task("Downloading") as advance:
            for done, (path, file) in enumerate(targets.items(), 1):
                save_file(self._store, file, path)
                advance(done / len(targets))
        self._warn(self._file_warnings().of_files(list(targets.values())))
        return list(targets)

    def stream(self, name: str, out: BinaryIO) -> None:
        """Writes the stored bytes of NAME or NAME:VERSION."""
        from mutstore.files.download import download_blob
        from mutstore.files.listing import find_files

        files = find_files(self._store, [name])
        self._warn(self._file_warnings().of_files(files))  # first, since the reader may stop early
        download_blob(self._store, files[0].content, out)

    def remove_files(self, *names: Names, dry_run: bool = False) -> Table:
        """Hides files from listings and new queries. They can be restored for 30 days."""
        from mutstore.files.listing import remove_files
        from mutstore.jobs.expiry import expire_jobs_and_files
        from mutstore.subset.job_kind import SUBSET_JOBS

        files = remove_files(self._store, name_list(*names), dry_run)
        if not dry_run:
            expire_jobs_and_files(
                self._store, SUBSET_JOBS
            )  # a store on which no worker ever runs must free its space too
        return _file_table(files)

    def restore_files(self, *names: Names) -> Table:
        """Brings back removed files, with all their versions."""
        from mutstore.files.listing import restore_files

        return _file_table(restore_files(self._store, name_list(*names)))

    def dimensions(self, name: str | None = None, *, names_limit: int = 20) -> Table:
        """What each source VCF holds, or one. The lists of contigs and samples end in "..." past `names_limit`."""

        def first_of(names: list[str]) -> str:
            return ",".join([*names[:names_limit], "..."] if len(names) > names_limit else names)

        rows = [
            (
                file.name,
                file.version,
                _time(file),
                records,
                len(contigs),
                first_of(contigs),
                len(samples),
                first_of(samples),
            )
            for file, (samples, contigs, records) in self._source_vcfs(name)
        ]
        return Table(_DIMENSIONS_COLUMNS, rows)

    def file_samples(self, name: str | None = None) -> Table:
        """Every sample of each source VCF, or of one, in column order."""
        rows = [(file.name, sample) for file, contents in self._source_vcfs(name) for sample in contents.samples]
        return Table({"name": str, "sample": str}, rows)

    def file_contigs(self, name: str | None = None) -> Table:
        """Every contig on which each source VCF, or one, has a record."""
        rows = [(file.name, contig) for file, contents in self._source_vcfs(name) for contig in contents.contigs]
        return Table({"name": str, "contig": str}, rows)

    def update_dimensions(self) -> Table:
        """Checks every source VCF and its index, and rebuilds an index that is damaged."""
        from mutstore.files.indexer import check_indexes
        from mutstore.files.upload import conflict_warnings

        checked = check_indexes(self._store, self._progress)
        rows = [(file.name, file.version, "rebuilt" if rebuilt else "intact") for file, rebuilt in checked]
        return Table({"name": str, "version": int, "index": str}, rows, conflict_warnings(self._store))

    def _source_vcfs(self, name: str | None) -> "list[tuple[FileVersion, Dimensions]]":
        from mutstore.files.listing import find_files
        from mutstore.files.vcf_index import read_dimensions, source_vcfs

        if name is None:
            return source_vcfs(self._store)
        files = find_files(self._store, [name])
        if not files[0].dimensions:
            raise MutstoreError(f"{name} is not a source VCF. List those with: mutstore dimensions show")
        return [(files[0], read_dimensions(self._store, files)[0])]

    def _file_warnings(self) -> "FileWarnings":
        """What tells which files and results hold withdrawn samples. It is kept while the version stands."""
        from mutstore.subset.withdrawn import FileWarnings

        snapshot, last = self._snapshot(), self._last_warnings
        if not (last and last.is_for(snapshot)):
            last = self._last_warnings = FileWarnings(snapshot)
        return last

    def _warn(self, notes: list[str]) -> None:
        """For methods that return no notes. A Python caller gets a warning if a withdrawn sample is involved."""
        from mutstore.subset.withdrawn import is_about_withdrawal

        for note in notes:
            if self._progress is SILENT and is_about_withdrawal(note):
                warnings.warn(note.removeprefix("Warning: "), stacklevel=3)
            self._progress.say(note)


def _file_table(files: Iterable[FileVersion], notes: Iterable[str] = ()) -> Table:
    rows = [(file.name, file.version, file.content.size, _time(file), file.content.sha256) for file in files]
    return Table(_FILE_COLUMNS, rows, list(notes))


def _time(file: FileVersion) -> str:
    return f"{file.added[:19]}Z"
