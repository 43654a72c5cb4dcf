"""Runs a user's Python function on each read, for `Reads.filter` and `Reads.map`."""

import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mutstore.errors import UsageError
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.headers import order_of, with_order
from mutstore.reads.tools.read import Read, contig_names, reads_of, records_of, returned_reads
from mutstore.reads.tools.stage import ReadStage

Result = TypeVar("Result")

_ORDERED_BY: dict[str, Callable[[Read], object]] = {
    "coordinate": lambda read: (read.contig, read.start),
    "queryname": lambda read: read.name,
}


def apply_to_reads(function: Callable[[Read], Result], contigs: tuple[str, ...], batch: ReadBatch) -> Iterator[Result]:
    """An error keeps its type, and gains a note of the read and the line, since a worker's traceback is lost."""
    for read in reads_of(contigs, batch):
        try:
            yield function(read)
        except Exception as error:
            error.add_note(f"on read {read.name}{user_code_location(error)}")
            raise


def user_code_location(error: Exception, file: Path | None = None) -> str:
    """Words for the outermost line of the traceback that is in `file`, or by default outside mutstore."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        source = frame.f_globals.get("__file__", frame.f_code.co_filename)  # pickled code forgets its file
        is_ours = frame.f_globals.get("__name__", "").startswith("mutstore.")
        is_users = Path(source) == file if file else not is_ours
        if is_users:
            return f", in {frame.f_code.co_name} at line {line} of {source}"
    return ""


def filtered(stage: ReadStage, keep: Callable[[Read], object]) -> ReadStage:
    return stage.then(partial(_filter_batch, keep, contig_names(stage.header)), is_users=True)


def _filter_batch(keep: Callable[[Read], object], contigs: tuple[str, ...], batch: ReadBatch) -> ReadBatch:
    return batch.where(np.fromiter(map(bool, apply_to_reads(keep, contigs, batch)), bool))


def mapped(stage: ReadStage, function: Callable[[Read], Any], reorders: bool) -> ReadStage:
    """Unless the function declares that it `reorders`, moving a read of a sorted input is an error."""
    header = with_order(stage.header, "unsorted") if reorders else stage.header
    return stage.then(partial(_map_batch, function, order_of(header), contig_names(header)), header, is_users=True)


def _map_batch(function: Callable[[Read], Any], order: str, contigs: tuple[str, ...], batch: ReadBatch) -> ReadBatch:
    sort_key = _ORDERED_BY.get(order)

    def records(read: Read) -> bytes:
        results = list(returned_reads(function(read)))
        packed = b"".join(records_of(contigs, results))
        if sort_key and any(result is not read and sort_key(result) != sort_key(read) for result in results):
            raise UsageError(f"the function takes read {read.name} out of {order} order. Give map reorders=True")
        return packed

    return ReadBatch.of(b"".join(apply_to_reads(records, contigs, batch)), len(contigs))
