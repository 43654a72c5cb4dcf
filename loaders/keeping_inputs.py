"""Makes a load's VCFs ready to be kept: indexed, under the store's sample names, and without rejected samples."""

import json
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mutstore.admin.purge.vcf import copy_without, header_of
from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import InputError, MutstoreError, some_of
from mutstore.files.dimensions import Description
from mutstore.files.preparing import prepare
from mutstore.files.versions import NewFile
from mutstore.loaders.batches import in_batches
from mutstore.loaders.report import LoadReport
from mutstore.store.blobs import Blob

_FILES_IN_BATCH, _BYTES_IN_BATCH = 100, 4 << 20

Naming = Callable[[Sequence[str]], list[str]]  # the samples of a file's several columns


class Loaded(NamedTuple):
    path: Path
    more: tuple[Path, ...]  # further files of its only sample
    samples: list[str]


_Input = tuple[Path, list[str]]  # and the samples that it gave


class Content(NamedTuple):
    """Two files are the same to a query if these are."""

    sha256: str
    dimensions: str
    owner: str  # the sample of a file with no sample column


class Ready(NamedTuple):
    path: Path
    file: NewFile
    content: Content
    samples: list[str]
    contigs: list[str]
    renamed: dict[str, str]  # the columns whose sample has another name
    left_out: bool = False


class _Unfit(NamedTuple):
    path: Path
    cause: str


class Prepared:
    """The work is done before the lease is taken, but for the rare file that loses a sample after that."""

    def __init__(
        self, loaded: Sequence[Loaded], naming: Naming, scratch: Path, engine: Engine, progress: Progress
    ) -> None:
        self._scratch, self._loaded = scratch, {path: file for file in loaded for path in (file.path, *file.more)}
        inputs = {path: file.samples for path, file in self._loaded.items()}
        self._files: list[Ready | _Unfit] = []
        if inputs:
            batches = in_batches(inputs.items(), lambda own: own[0].stat().st_size, _FILES_IN_BATCH, _BYTES_IN_BATCH)
            with progress.task("Indexing") as advance:
                for some in engine.map(partial(_prepare_all, naming, scratch), batches):
                    self._files += some
                    advance(len(self._files) / len(inputs))

    def accepted(self, report: LoadReport) -> list[Ready]:
        """Adds a note for the files that cannot be kept."""
        rejected = {(record.file, record.sample) for record in report.rejected}
        files = []
        for file in self._files:
            loaded = self._loaded[file.path]
            if samples := [name for name in loaded.samples if (str(loaded.path), name) not in rejected]:
                if isinstance(file, Ready) and len(samples) < len(file.samples):
                    files.append(self._part(file, samples))
                else:
                    files.append(file)
        if unfit := [f"{file.path.name} ({file.cause})" for file in files if isinstance(file, _Unfit)]:
            report.notes.append(f"Loaded, but not kept as stored files: {some_of(unfit, 3)}.")
        return [file for file in files if isinstance(file, Ready)]

    def _part(self, whole: Ready, samples: list[str]) -> Ready | _Unfit:
        try:
            file = cut(
                whole.file.content, whole.file.name, set(whole.samples) - set(samples), whole.renamed, self._scratch
            )
        except InputError as error:
            return _Unfit(whole.path, error.cause)
        return _ready(whole.path, file)._replace(left_out=True)


def cut(path: Path, name: str, samples: Collection[str], renamed: Mapping[str, str], scratch: Path) -> NewFile:
    columns = {column for column in header_of(path).samples if renamed.get(column, column) in samples}
    copy_without(path, copy := scratch / secrets.token_hex(8), columns)
    return prepare(copy, name, scratch, renamed)._replace(name=name)


def _prepare_all(naming: Naming, scratch: Path, inputs: list[_Input]) -> list[Ready | _Unfit]:
    return [_prepared(path, samples, naming, scratch) for path, samples in inputs]


def _prepared(path: Path, samples: list[str], naming: Naming, scratch: Path) -> Ready | _Unfit:
    try:
        columns = header_of(path).samples
        names = samples[: len(columns)]
        if len(columns) > 1:
            as_written = set(samples).intersection(columns)  # a sample keeps a name that it was stored under
            names = [old if old in as_written else new for old, new in zip(columns, naming(columns), strict=True)]
        file = prepare(path, path.name, scratch, dict(zip(columns, names, strict=True)))
    except MutstoreError as error:
        return _Unfit(path, error.cause if isinstance(error, InputError) else str(error))
    if not file.dimensions:
        return _Unfit(path, "it is the result of a query" if file.is_result else "it lacks a VCF's first line")
    return _ready(path, file, "" if columns else samples[0])


def _ready(path: Path, file: NewFile, owner: str = "") -> Ready:
    assert file.dimensions
    with file.dimensions.open("rb") as dimensions:
        found = Description(*json.loads(dimensions.readline()))
    content = Content(Blob.for_file(file.content).sha256, Blob.for_file(file.dimensions).sha256, owner)
    return Ready(path, file, content, [owner] if owner else found.samples, found.contigs, found.renamed)
