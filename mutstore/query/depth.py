"""The depth that was stored with samples loaded from reads."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.table import ColumnarTable, Table, arrow_schema
from mutstore.genome.notation import Region
from mutstore.genome.pieces import Layer, unpack_depth
from mutstore.genome.reference import REGION_SIZE, region_of
from mutstore.store.contents import read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

if TYPE_CHECKING:
    import pyarrow

BLOCK_COLUMNS = {"sample": str, "contig": str, "start": int, "end": int, "depth": int}


def depth_blocks(snapshot: Snapshot, names: Sequence[str] | None = None, region: Region | None = None) -> Table:
    """Maximal runs of non-zero depth. Those that touch `region` come back whole, and unknown names have none."""

    def batches() -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow as pa

        schema, roster = arrow_schema(BLOCK_COLUMNS), snapshot.roster()
        spans = [region] if region else [Region(name, 1, size) for name, size in snapshot.reference.lengths.items()]
        for record in snapshot.records(sorted(roster if names is None else roster.keys() & set(names))):
            for span in spans:
                for blocks in _whole_blocks(snapshot, record, span):
                    labels = [pa.repeat(text, blocks.shape[1]) for text in (record.name, span.contig)]
                    yield pa.record_batch([*labels, *map(pa.array, blocks)], schema=schema)

    return ColumnarTable(BLOCK_COLUMNS, batches, version=snapshot.version)


def _whole_blocks(snapshot: Snapshot, record: SampleRecord, span: Region) -> Iterator[NDArray[np.int64]]:
    """Arrays whose three rows are the blocks' starts, ends and depths."""
    pieces = {p.region: p for p in record.pieces if p.layer is Layer.DEPTH and p.contig == span.contig}

    def blocks_in(number: int) -> NDArray[np.int64]:
        if number not in pieces:
            return np.empty((3, 0), np.int64)
        depth = unpack_depth(read_piece(snapshot.store, record, pieces[number]))
        edges = np.concatenate([[0], np.flatnonzero(depth[1:] != depth[:-1]) + 1, [len(depth)]])
        origin = number * REGION_SIZE
        return np.stack([edges[:-1] + origin + 1, edges[1:] + origin, depth[edges[:-1]]])

    number, last = region_of(span.start), max(pieces, default=-1)
    held = blocks_in(number)
    # A block that fills the span's start and reaches back to a border may go on beyond it.
    while held.size and held[2, 0] and held[1, 0] >= span.start and held[0, 0] % REGION_SIZE == 1:
        before = blocks_in(region_of(held[0, 0]) - 1)
        if not before.size or before[2, -1] != held[2, 0]:
            break
        held[0, 0] = before[0, -1]
    while number <= last:
        number += 1
        open_ended = held.size and held[2, -1] and held[0, -1] <= span.stop
        more = open_ended or number <= region_of(span.stop)
        after = blocks_in(number) if more else held[:, :0]
        if held.size and after.size and held[2, -1] == after[2, 0]:
            after[0, 0], held = held[0, -1], held[:, :-1]
        if (wanted := (held[2] > 0) & (held[0] <= span.stop) & (held[1] >= span.start)).any():
            yield held.compress(wanted, axis=1)
        if not more:
            return
        held = after
