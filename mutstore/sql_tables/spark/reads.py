"""A table of reads, with a task for each portion of each file."""

from collections.abc import Sequence
from copy import copy
from functools import partial

import numpy as np

from mutstore.genome.notation import Region
from mutstore.reads.bam.columns import READ_COLUMNS
from mutstore.reads.bam.files import AlignmentFile
from mutstore.reads.bam.portions import Portion, portions_of
from mutstore.scratch import working_folder
from mutstore.sql_tables.reads import ReadsTable, region_named
from mutstore.sql_tables.scan import Batches, touching
from mutstore.sql_tables.spark.source import Task


class FilesTable:
    columns = READ_COLUMNS

    def __init__(self, table: ReadsTable, partition_bytes: int) -> None:
        self._table, self._partition_bytes = table, partition_bytes

    def tasks(self, sample: str | None, region: str | None) -> list[Task]:
        return [task for own in (self._table.files if sample is None else [sample]) for task in self._of(own, region)]

    def _of(self, sample: str, text: str | None) -> list[Task]:
        path, alone = self._table.file_of(sample), copy(self._table)
        alone.files, region, spans = {sample: path}, None, None
        if text is not None:
            with working_folder() as scratch:
                contigs = AlignmentFile.at(path, scratch).header.contigs
            region = region_named(contigs, text)
            spans = {[name for name, _ in contigs].index(region.contig): np.array([region[1:]])}
        portions = portions_of(path, self._partition_bytes, spans)
        return [partial(_rows, alone, sample, portion, region) for portion in portions]


def _rows(
    table: ReadsTable, sample: str, portion: Portion | None, region: Region | None, columns: Sequence[str]
) -> Batches:
    condition = touching(region, "contigName", "start", "end") if region else None
    return table.source_of(sample, portion).scan(columns, condition)
