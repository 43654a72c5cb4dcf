"""Opens the inputs of a read tool as one stage."""

from collections.abc import Sequence
from pathlib import Path

from mutstore.reads.fasta_reference import fasta_reference
from mutstore.reads.files import AlignmentFile
from mutstore.stages.run import Run
from mutstore.stages.splits import file_stage
from mutstore.stages.stage import Stage


def open_reads(run: Run, paths: Sequence[Path], reference: Path | None = None) -> Stage:
    (path,) = paths
    file = AlignmentFile.at(path, run.folder())
    genome = run.stack.enter_context(fasta_reference(reference if file.is_cram else None, run.folder()))
    return file_stage(run, file.prepared(genome))
