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
    """Returns the versions and the notes. If one file is refused, none is stored."""
    if not paths:
        raise UsageError("name at least one file to upload")
    _check_apart(paths, [path.name for path in paths])
    stamps = [_stamp(path) for path in paths]
    with working_folder() as scratch, progress.task("Uploading") as advance:
        files = []
        for path in paths:
            files.append(prepare_file(path, path.name, scratch))
            advance(len(files) / (len(paths) + 1))
        _check_apart(paths, [file.name for file in files])
        sweep_blobs(store)
        repeated = republish_unchanged(store, files)
        written = write_unlisted(store, [file for file in files if file.name not in repeated])
        for path, stamp in zip(paths, stamps, strict=True):
            if _stamp(path) != stamp:
                raise InputError(path, "the file changed while it was being stored. Try again when it is finished")
        stored = repeated | {version.name: version for version in publish_versions(store, written)}
    notes = [note for path, file in zip(paths, files, strict=True) for note in _changes(path, file)]
    notes += [
        f"{v.name} is unchanged, so version {v.version} shares the bytes already stored" for v in repeated.values()
    ]
    versions = [stored[file.name] for file in files]
    return versions, notes + (conflict_warnings(store, list(stored)) if any(v.dimensions for v in versions) else [])


def conflict_warnings(store: Store, names: Sequence[str] | None = None) -> list[str]:
    """Warns of each of these sources, or of any, that clashes with another in a contig's length or a sample's name."""
    files = source_files(store)
    described = {file.name: found for file, found in zip(files, read_summaries(store, files), strict=True)}
    lengths = {name: found.lengths for name, found in described.items()}
    holders: dict[str, dict[int, list[str]]] = {}
    for name, own in lengths.items():
        for contig, length in own.items():
            holders.setdefault(contig, {}).setdefault(length, []).append(name)
    notes = []
    for name in lengths if names is None else names:
        own = lengths.get(name, {})
        if contig := next((contig for contig in own if len(holders[contig]) > 1), ""):
            length, others = next(other for other in holders[contig].items() if other[0] != own[contig])
            notes.append(
                f"Warning: {contig} has {own[contig]:,} bases in {name}, and {length:,} in {some_of(others, 3)}. "
                "Files that are queried together must be on one reference"
            )
    columns = {tuple(described[name].samples) for name in names or described if name in described}
    return notes + generic_name_warnings(
        (name, own.samples) for name, own in described.items() if tuple(own.samples) in columns
    )


def _stamp(path: Path) -> tuple[int, int]:
    if not path.is_file():
        kind = "it is a folder or a pipe. Name the files themselves" if path.exists() else "no such file or directory"
        raise InputError(path, kind)
    return path.stat().st_size, path.stat().st_mtime_ns


def _check_apart(paths: Sequence[Path], names: Sequence[str]) -> None:
    first: dict[str, Path] = {}
    for path, name in zip(paths, names, strict=True):
        if name in first:
            raise UsageError(f"{first[name]} and {path} would both be stored as {name}. Rename one, or leave it out")
        first[name] = path


def _changes(path: Path, file: NewFile) -> Iterator[str]:
    if file.name != path.name:
        yield f"{path.name} is stored as {file.name}"
    if file.is_result:
        yield f"{file.name} is the result of a query, so it is not indexed and no query reads it"
    if file.change:
        yield f"{file.name} {file.change}"
