"""Sorts records by contig and position in bounded memory. Those at one position keep their order."""

import heapq
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import IO

import zstandard

from mutstore.formats.vcf.records import Record

RUN_BYTES = 1 << 26
_BATCH_BYTES = 1 << 16
_OVERHEAD = 200  # bytes of Python objects for each record

_Keyed = tuple[tuple[int, int], bytes]
_key = itemgetter(0)


def in_order(records: Iterable[Record], declared: Iterable[bytes], scratch: Path) -> Iterator[bytes]:
    """Contigs follow the header, and those that it lacks come last, as first met."""
    ranks = {name: rank for rank, name in enumerate(declared)}
    keyed = (((ranks.setdefault(contig, len(ranks)), start), data) for contig, start, _, data in records if contig)
    with tempfile.TemporaryFile(dir=scratch) as spill:  # has no name, so even kill -9 leaves nothing
        runs = [_spilled(run, spill) for run in _batches(keyed, RUN_BYTES)]
        yield from (data for _, data in heapq.merge(*runs, key=_key))


def _batches(records: Iterable[_Keyed], most: int) -> Iterator[list[_Keyed]]:
    batch: list[_Keyed] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record[1]) + _OVERHEAD
        if size >= most:
            yield batch
            batch.clear()
            size = 0
    yield batch


def _spilled(run: list[_Keyed], spill: IO[bytes]) -> Iterator[_Keyed]:
    """Writes the run now, and reads it back a batch at a time."""
    run.sort(key=_key)
    places = []
    for batch in _batches(run, _BATCH_BYTES):
        packed = zstandard.compress(pickle.dumps(batch), 1)
        places.append((len(packed), spill.tell()))
        spill.write(packed)
    spill.flush()
    batches = (pickle.loads(zstandard.decompress(os.pread(spill.fileno(), *place))) for place in places)
    return (record for batch in batches for record in batch)
