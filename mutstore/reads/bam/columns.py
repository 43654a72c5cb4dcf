"""Records as the Arrow columns of SQL's reads table. Positions are 1-based and inclusive."""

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
# These columns are null where the record, or its mate, has no contig.
_CONTIG_FIELD = {
    "contigName": "contig", "start": "contig", "end": "contig",
    "mateContigName": "mate_contig", "mateStart": "mate_contig",
}  # fmt: skip


def unused_fields(names: Collection[str]) -> CramField:
    """What a CRAM need not decode for these columns."""
    unused = CramField.TAGS
    if "name" not in names:
        unused |= CramField.NAME
    if "baseq" not in names:
        unused |= CramField.QUALITIES
    return unused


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
    contig_numbers = records[_CONTIG_FIELD[name]]
    if READ_COLUMNS[name] is str:
        return contigs.take(pa.array(contig_numbers, mask=contig_numbers < 0))
    positions = records["mate_start" if name == "mateStart" else "start"].astype(np.int64) + 1
    if name == "end":  # as in htslib, a read that covers nothing lies on one position
        positions = np.where(batch.has(Flag.UNMAPPED), positions, np.maximum(positions, records["stop"]))
    return pa.array(positions, mask=contig_numbers < 0)


def text_column(batch: ReadBatch, field: Text) -> pa.Array:
    """One field of every record, as bytes that are not yet known to be UTF-8. An absent field is null."""
    edges, letters = texts(batch.data, batch.records, field)
    return bytes_column(edges[1:] > edges[:-1], edges, letters)


def bytes_column(present: NDArray[Any], edges: NDArray[np.int64], letters: Bytes | bytes) -> pa.Array:
    buffers = [pa.py_buffer(part) for part in (np.packbits(present, bitorder="little"), edges, letters)]
    return pa.Array.from_buffers(pa.large_binary(), len(present), buffers)


def as_text(columns: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Casts bytes to text. `read_columns` cannot do so, since it may be shown a wrong guess of the records."""
    try:
        return columns.cast(schema)
    except pa.ArrowInvalid as error:
        raise Damage("a read name is not text") from error
