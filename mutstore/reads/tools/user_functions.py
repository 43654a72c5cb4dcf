"""Runs a user's functions over reads."""

import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mutstore.errors import UsageError
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.headers import order_of, with_order
from mutstore.reads.tools.read import Read, contig_names, reads_of, records_of
from mutstore.reads.tools.stage import ReadStage

Result = TypeVar("Result")

_ORDERED_BY: dict[str, Callable[[Read], object]] = {
    "coordinate": lambda read: (read.contig, read.start),
    "queryname": lambda read: read.name,
}


def apply_to_reads(function: Callable[[Read], Result], contigs: tuple[str, ...], batch: ReadBatch) -> Iterator[Result]:
    """An error is left as it is, with a note of the read and of the line, since a worker's traceback is only text."""
    for read in reads_of(contigs, batch):
        try:
            yield function(read)
        except Exception as error:
            error.add_note(f"on read {read.name}{user_code_location(error)}")
            raise


def user_code_location(error: Exception, file: Path | None = None) -> str:
    """The outermost line of a traceback that is not our own, or that is in the file."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        source = frame.f_globals.get("__file__", frame.f_code.co_filename)  # pickled code forgets its file
        if Path(source) == file if file else not frame.f_globals.get("__name__", "").startswith("mutstore."):
            return f", in {frame.f_code.co_name} at line {line} of {source}"
    return ""


def filtered(stage: ReadStage, keep: Callable[[Read], object]) -> ReadStage:
    return stage.then(partial(_filtered, keep, contig_names(stage.header)), is_users=True)


def _filtered(keep: Callable[[Read], object], contigs: tuple[str, ...], batch: ReadBatch) -> ReadBatch:
    return batch.where(np.fromiter(map(bool, apply_to_reads(keep, contigs, batch)), bool))


def mapped(stage: ReadStage, function: Callable[[Read], Any], reorders: bool) -> ReadStage:
    header = with_order(stage.header, "unsorted") if reorders else stage.header
    return stage.then(partial(_mapped, function, order_of(header), contig_names(header)), header, is_users=True)


def _mapped(function: Callable[[Read], Any], order: str, contigs: tuple[str, ...], batch: ReadBatch) -> ReadBatch:
    place = _ORDERED_BY.get(order)

    def records(read: Read) -> bytes:
        made = function(read)
        made = list(made) if hasattr(made, "__iter__") else [] if made is None else [made]
        packed = b"".join(records_of(contigs, made))
        if place and any(own is not read and place(own) != place(read) for own in made):
            raise UsageError(f"the function takes read {read.name} out of {order} order. Give map reorders=True")
        return packed

    return ReadBatch.of(b"".join(apply_to_reads(records, contigs, batch)), len(contigs))
