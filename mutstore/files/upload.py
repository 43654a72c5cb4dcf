"""Stores local files, each as the newest version of its name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, UsageError, some_of
from mutstore.files.indexer import prepare_file
from mutstore.files.vcf_index import read_summaries, source_files
from mutstore.files.versions import (
    FileVersion,
    NewFile,
    publish_versions,
    republish_unchanged,
    sweep_blobs,
    write_unlisted,
)
from mutstore.formats.generic_names import generic_name_warnings
from mutstore.scratch import working_folder
from mutstore.store.protocol import Store


def upload_files(store: Store, paths: Sequence[Path], progress: Progress) -> tuple[list[FileVersion], list[str]]:
    """Returns the new versions, and notes for the user. If one file is refused, none is stored."""
    if not paths:
        raise UsageError("name at least one file to upload")
    _refuse_same_name(paths, [path.name for path in paths])
    stamps = [_size_and_mtime(path) for path in paths]
    with working_folder() as scratch, progress.task("Uploading") as advance:
        files = []
        for path in paths:
            files.append(prepare_file(path, path.name, scratch))
            advance(len(files) / (len(paths) + 1))
        _refuse_same_name(paths, [file.name for file in files])  # preparing may have renamed some
        sweep_blobs(store)
        unchanged = republish_unchanged(store, files)
        written = write_unlisted(store, [file for file in files if file.name not in unchanged])
        for path, stamp in zip(paths, stamps, strict=True):
            if _size_and_mtime(path) != stamp:
                raise InputError(path, "the file changed while it was being stored. Try again when it is finished")
        stored = unchanged | {version.name: version for version in publish_versions(store, written)}

    versions = [stored[file.name] for file in files]
    notes = [note for path, file in zip(paths, files, strict=True) for note in _notes_on_changes(path, file)]
    for version in unchanged.values():
        notes.append(f"{version.name} is unchanged, so version {version.version} shares the bytes already stored")
    if any(version.dimensions for version in versions):
        notes += conflict_warnings(store, list(stored))
    return versions, notes


def conflict_warnings(store: Store, names: Sequence[str] | None = None) -> list[str]:
    """Warns where one of these source VCFs, or any, clashes with another in a contig's length or a sample's name."""
    files = source_files(store)
    summaries = {file.name: summary for file, summary in zip(files, read_summaries(store, files), strict=True)}
    checked = {name: summaries[name] for name in (summaries if names is None else names) if name in summaries}

    files_by_length: dict[str, dict[int, list[str]]] = {}  # by contig
    for name, summary in summaries.items():
        for contig, length in summary.lengths.items():
            files_by_length.setdefault(contig, {}).setdefault(length, []).append(name)
    warnings = []
    for name, summary in checked.items():
        for contig, length in summary.lengths.items():
            if rivals := [rival for rival in files_by_length[contig].items() if rival[0] != length]:
                other_length, others = rivals[0]
                warnings.append(
                    f"Warning: {contig} has {length:,} bases in {name}, and {other_length:,} in {some_of(others, 3)}. "
                    "Files that are queried together must be on one reference"
                )
                break

    sample_lists = {tuple(summary.samples) for summary in checked.values()}
    alike = [(name, summary.samples) for name, summary in summaries.items() if tuple(summary.samples) in sample_lists]
    return warnings + generic_name_warnings(alike)


def _size_and_mtime(path: Path) -> tuple[int, int]:
    if not path.is_file():
        cause = "it is a folder or a pipe. Name the files themselves" if path.exists() else "no such file or directory"
        raise InputError(path, cause)
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _refuse_same_name(paths: Sequence[Path], names: Sequence[str]) -> None:
    first: dict[str, Path] = {}
    for path, name in zip(paths, names, strict=True):
        if name in first:
            raise UsageError(f"{first[name]} and {path} would both be stored as {name}. Rename one, or leave it out")
        first[name] = path


def _notes_on_changes(path: Path, file: NewFile) -> Iterator[str]:
    if file.name != path.name:
        yield f"{path.name} is stored as {file.name}"
    if file.is_result:
        yield f"{file.name} is the result of a query, so it is not indexed and no query reads it"
    if file.change:
        yield f"{file.name} {file.change}"
