"""Records as Arrow columns, with no Python object for any read. Positions are 1-based and inclusive."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mutstore.reads.bam._columns import Text, texts
from mutstore.reads.bam.alignment_file import CramField
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.bgzf import Bytes, Damage

READ_COLUMNS = {
    "sample": str, "contigName": str, "start": int, "end": int, "name": str, "flags": int, "mapq": int, "cigar": str,
    "mateContigName": str, "mateStart": int, "templateLength": int, "sequence": str, "baseq": str,
}  # fmt: skip

_TEXTS = {"name": Text.NAME, "cigar": Text.CIGAR, "sequence": Text.BASES, "baseq": Text.QUALITIES}
_NUMBERS = {"flags": "flag", "mapq": "mapping_quality", "templateLength": "template_length"}
_PLACES = {"contigName": "contig", "start": "contig", "end": "contig"}
_PLACES |= {"mateContigName": "mate_contig", "mateStart": "mate_contig"}


def unused_fields(names: Collection[str]) -> CramField:
    return (
        CramField.TAGS | (0 if "name" in names else CramField.NAME) | (0 if "baseq" in names else CramField.QUALITIES)
    )


def read_columns(names: Sequence[str], sample: str, contigs: pa.Array, batch: ReadBatch) -> pa.RecordBatch:
    return pa.record_batch([_column(name, sample, contigs, batch) for name in names], names=list(names))


def _column(name: str, sample: str, contigs: pa.Array, batch: ReadBatch) -> pa.Array:
    records = batch.records
    if name == "sample":
        return pa.repeat(sample, len(records))
    if name in _TEXTS:
        return text_column(batch, _TEXTS[name])
    if name in _NUMBERS:
        return pa.array(records[_NUMBERS[name]].astype(np.int64))
    numbers = records[_PLACES[name]]
    if READ_COLUMNS[name] is str:
        return contigs.take(pa.array(numbers, mask=numbers < 0))
    positions = records["mate_start" if name == "mateStart" else "start"].astype(np.int64) + 1
    if name == "end":  # as in htslib, a read that covers nothing lies on one position
        positions = np.where(batch.has(Flag.UNMAPPED), positions, np.maximum(positions, records["stop"]))
    return pa.array(positions, mask=numbers < 0)


def text_column(batch: ReadBatch, field: Text) -> pa.Array:
    """Bytes, not yet known to be text. An absent field is null."""
    edges, letters = texts(batch.data, batch.records, field)
    return bytes_column(edges[1:] > edges[:-1], edges, letters)


def bytes_column(present: NDArray[Any], edges: NDArray[np.int64], letters: Bytes | bytes) -> pa.Array:
    buffers = [pa.py_buffer(part) for part in (np.packbits(present, bitorder="little"), edges, letters)]
    return pa.Array.from_buffers(pa.large_binary(), len(present), buffers)


def as_text(columns: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Checks the bytes that `read_columns` left. It cannot, since it may be shown what only looks like records."""
    try:
        return columns.cast(schema)
    except pa.ArrowInvalid as error:
        raise Damage("a read name is not text") from error
