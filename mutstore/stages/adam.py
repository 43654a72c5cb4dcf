"""An ADAM Parquet dataset as a stage."""

from pathlib import Path

from mutstore.errors import InputError
from mutstore.stages.run import Run
from mutstore.stages.stage import Stage


def is_adam(path: Path) -> bool:
    return (path / "_references.avro").is_file()


def adam_stage(run: Run, path: Path) -> Stage:
    raise InputError(path, "ADAM Parquet cannot be read yet")
