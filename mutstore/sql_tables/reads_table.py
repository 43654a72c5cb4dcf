"""Alignment files as an SQL table with a row for each read."""

import glob
import re
from functools import partial
from os import fspath
from pathlib import Path

import numpy as np
import pyarrow as pa

from mutstore.api.arguments import FilePath, Files, path_list
from mutstore.engine.pool import Engine
from mutstore.errors import InputError, UsageError, some_of
from mutstore.genome.notation import Region
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.columns import READ_COLUMNS, as_text, read_columns, unused_fields
from mutstore.reads.bam.cram_reference import fasta_reference
from mutstore.reads.bam.splitting import FileSplit
from mutstore.reads.depth.regions import Contigs, parse_region
from mutstore.reads.depth.source import DEPTH_SLICE_SIZE
from mutstore.scratch import working_folder
from mutstore.sql_tables.scan import Batches, ScanRequest, TableSource

_INDEXES = (".bai", ".csi", ".crai")
_EXTENSION = re.compile(r"(?<=.)\.[^.]*(\.(gz|bgz|bz2|xz|zst))?$", re.IGNORECASE)


class ReadsTable:
    """The files are those that match when the table is declared. They are read in place at each scan."""

    def __init__(self, patterns: Files, reference: FilePath | None, workers: int | None) -> None:
        self.reference, self.workers = Path(reference).expanduser() if reference else None, workers
        self.files: dict[str, Path] = {}
        for path in (path for pattern in path_list(patterns) for path in _matching(fspath(pattern))):
            sample = _EXTENSION.sub("", path.name)
            if not self.files.setdefault(sample, path).samefile(path):
                raise UsageError(f"{self.files[sample]} and {path} would both be sample {sample}. Leave one out")

    def file_of(self, sample: str) -> Path:
        if sample not in self.files:
            raise UsageError(f"the table has no sample '{sample}'. Its samples are {some_of(list(self.files))}")
        return self.files[sample]

    def source(self) -> TableSource:
        return TableSource(READ_COLUMNS, self._batches)

    def source_of(self, sample: str, portion: FileSplit | None) -> TableSource:
        """One file, or a portion of it."""
        return TableSource(READ_COLUMNS, partial(self._of_portion, sample, portion))

    def _of_portion(self, sample: str, portion: FileSplit | None, wanted: ScanRequest) -> Batches:
        with Engine(self.workers) as engine, working_folder() as scratch:
            yield from self._reads_of(sample, wanted, engine, scratch, portion)

    def _batches(self, wanted: ScanRequest) -> Batches:
        with Engine(self.workers) as engine:
            for sample in wanted.among("sample", list(self.files)):
                with working_folder() as scratch:
                    yield from self._reads_of(sample, wanted, engine, scratch)

    def _reads_of(
        self, sample: str, wanted: ScanRequest, engine: Engine, scratch: Path, portion: FileSplit | None = None
    ) -> Batches:
        file = AlignmentFile.at(self.files[sample], scratch)
        file = file.restricted_to(portion) if portion else file
        names = [name for name, _ in file.header.contigs]
        regions = None
        if not wanted.allows_null("contigName", "start", "end"):  # no index leads to the reads that have no place
            found, numbers = wanted.regions(names, "contigName", "start", "end"), {n: i for i, n in enumerate(names)}
            regions = None if found is None else {numbers[name]: np.array([span]) for name, *span in found}
        with fasta_reference(self.reference if file.is_cram else None, scratch) as reference:
            file = file.prepared(reference, regions, use_index=portion is None)
        refused = [number for number, name in enumerate(names) if self.reference and name in file.undecodable]
        columns = partial(read_columns, wanted.columns, sample, pa.array(names, pa.string()))
        schema = pa.schema([wanted.schema.field(name) for name in wanted.columns])

        def converted(batch: ReadBatch) -> tuple[pa.RecordBatch, list[int]]:
            return columns(batch), np.intersect1d(batch.records["contig"], refused).tolist() if refused else []

        with file.open(engine, slice_size=DEPTH_SLICE_SIZE, skipping=unused_fields(wanted.columns)) as opened:
            for batch, wrong in opened.map(converted, engine):
                if wrong := [number for number in wrong if regions is None or number in regions]:
                    raise InputError(file.name, file.undecodable[names[wrong[0]]])
                yield as_text(batch, schema)


def region_named(contigs: Contigs, text: str) -> Region:
    number, start, stop = parse_region(contigs, text)
    return Region(contigs[number][0], start + 1, stop)


def _matching(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    matches = [path] if path.is_file() else map(Path, sorted(glob.glob(str(path), recursive=True)))
    if files := [match for match in matches if match.is_file() and match.suffix.lower() not in _INDEXES]:
        return files
    if path.is_dir() and any(path.glob("*.parquet")):
        raise InputError(pattern, f"Parquet needs no declaring. Query it as in SELECT * FROM '{path / '*.parquet'}'")
    if path.is_dir():
        raise InputError(pattern, f"this is a folder. Name its files, as in '{path / '*.bam'}'")
    raise InputError(pattern, "no BAM, CRAM or SAM file has such a name")
