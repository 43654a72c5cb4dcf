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

_INDEX_SUFFIXES = (".bai", ".csi", ".crai")
_EXTENSION = re.compile(r"(?<=.)\.[^.]*(\.(gz|bgz|bz2|xz|zst))?$", re.IGNORECASE)


class ReadsTable:
    """Each file is a sample, named after it. Patterns are matched when the table is declared, and files read at each
    scan.
    """

    def __init__(self, patterns: Files, reference: FilePath | None, workers: int | None) -> None:
        self.reference = Path(reference).expanduser() if reference else None
        self.workers = workers
        self.files: dict[str, Path] = {}
        for path in (path for pattern in path_list(patterns) for path in _matching_files(fspath(pattern))):
            sample = _EXTENSION.sub("", path.name)
            if not self.files.setdefault(sample, path).samefile(path):
                raise UsageError(f"{self.files[sample]} and {path} would both be sample {sample}. Leave one out")

    def file_of(self, sample: str) -> Path:
        if sample not in self.files:
            raise UsageError(f"the table has no sample '{sample}'. Its samples are {some_of(list(self.files))}")
        return self.files[sample]

    def source(self) -> TableSource:
        """All the files."""
        return TableSource(READ_COLUMNS, self._batches)

    def source_of(self, sample: str, split: FileSplit | None) -> TableSource:
        """One file, or one split of it."""
        return TableSource(READ_COLUMNS, partial(self._split_batches, sample, split))

    def _split_batches(self, sample: str, split: FileSplit | None, request: ScanRequest) -> Batches:
        with Engine(self.workers) as engine, working_folder() as scratch:
            yield from self._reads_of(sample, request, engine, scratch, split)

    def _batches(self, request: ScanRequest) -> Batches:
        with Engine(self.workers) as engine:
            for sample in request.among("sample", list(self.files)):
                with working_folder() as scratch:
                    yield from self._reads_of(sample, request, engine, scratch)

    def _reads_of(
        self, sample: str, request: ScanRequest, engine: Engine, scratch: Path, split: FileSplit | None = None
    ) -> Batches:
        file = AlignmentFile.at(self.files[sample], scratch)
        file = file.restricted_to(split) if split else file
        names = [name for name, _ in file.header.contigs]
        regions = None
        if not request.allows_null("contigName", "start", "end"):  # no index leads to the reads that have no place
            named_regions = request.regions(names, "contigName", "start", "end")
            if named_regions is not None:
                numbers = {name: number for number, name in enumerate(names)}
                regions = {numbers[name]: np.array([span]) for name, *span in named_regions}
        with fasta_reference(self.reference if file.is_cram else None, scratch) as reference:
            file = file.prepared(reference, regions, use_index=split is None)
        # A CRAM's contig that the reference cannot decode is an error only if a requested read lies on it.
        undecodable = [number for number, name in enumerate(names) if self.reference and name in file.undecodable]
        columns = partial(read_columns, request.columns, sample, pa.array(names, pa.string()))
        schema = pa.schema([request.schema.field(name) for name in request.columns])

        def converted(batch: ReadBatch) -> tuple[pa.RecordBatch, list[int]]:
            bad_contigs = np.intersect1d(batch.records["contig"], undecodable).tolist() if undecodable else []
            return columns(batch), bad_contigs

        with file.open(engine, slice_size=DEPTH_SLICE_SIZE, skipping=unused_fields(request.columns)) as opened:
            for batch, bad_contigs in opened.map(converted, engine):
                for number in bad_contigs:
                    if regions is None or number in regions:
                        raise InputError(file.name, file.undecodable[names[number]])
                yield as_text(batch, schema)


def region_named(contigs: Contigs, text: str) -> Region:
    """A region as samtools reads it, in 1-based positions."""
    number, start, stop = parse_region(contigs, text)
    return Region(contigs[number][0], start + 1, stop)


def _matching_files(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    matches = [path] if path.is_file() else map(Path, sorted(glob.glob(str(path), recursive=True)))
    if files := [match for match in matches if match.is_file() and match.suffix.lower() not in _INDEX_SUFFIXES]:
        return files
    if path.is_dir() and any(path.glob("*.parquet")):
        raise InputError(pattern, f"Parquet needs no declaring. Query it as in SELECT * FROM '{path / '*.parquet'}'")
    if path.is_dir():
        raise InputError(pattern, f"this is a folder. Name its files, as in '{path / '*.bam'}'")
    raise InputError(pattern, "no BAM, CRAM or SAM file has such a name")
