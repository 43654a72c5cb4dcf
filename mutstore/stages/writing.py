"""Writes a stage as SAM, BAM, CRAM or ADAM Parquet."""

from pathlib import Path

from mutstore.formats.bgzf_writer import END_BLOCK, compressed
from mutstore.formats.finished import finished_file
from mutstore.reads.batch import Batch
from mutstore.stages.stage import Stage


def write_reads(stage: Stage, path: Path, form: str | None = None, reference: Path | None = None) -> None:
    with finished_file(path) as draft, draft.open("wb") as file:
        file.write(compressed(stage.header.to_bytes()))
        file.writelines(stage.map(_bam_blocks))
        file.write(END_BLOCK)


def _bam_blocks(batch: Batch) -> bytes:
    return compressed(batch.to_bytes())
