"""Inputs that a task on a cluster can enter anywhere, with no index."""

import os
import pickle
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import zstandard

from mutstore.engine.parts import written
from mutstore.engine.pool import Engine
from mutstore.reads.bam.batch import Batch
from mutstore.reads.bam.containers import SEVERAL_CONTIGS, Container, containers_of, copy_containers
from mutstore.reads.bam.files import AlignmentFile, Field
from mutstore.reads.bam.probing import Probe, first_record, records_near
from mutstore.reads.depth.partial import Partial, partial_depth
from mutstore.reads.depth.rules import DepthRules, Overlaps

NOWHERE = 1 << 62  # after every place, and every address

_BAM_SHRINKS, _CRAM_COSTS = 4, 3

Partials = Generator[Partial, None, None]


class Mark(NamedTuple):
    """Where a record seems to begin. Nothing rests on it until the records before it have been read."""

    address: int
    place: int


class Outlook(NamedTuple):
    """What the records after a mark are like."""

    reach: int = 0  # the furthest place that they cover
    mates: float = 0  # how many of them may overlap a mate, for each byte

    @staticmethod
    def of(found: Partial, size: float) -> "Outlook":
        reach = max((part.contig << 32 | int(part.spans[-1, 1]) for part in found.parts), default=0)
        return Outlook(reach, sum(len(part.mates.names) for part in found.parts if part.mates) / max(size, 1))


class Seekable(Protocol):
    size: int  # in bytes of a BAM file, or as much work

    def mark(self, at: int) -> Mark:
        """The first from that byte on."""

    def outlook(self, at: int) -> Outlook: ...

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        """Of the records between two addresses. It fails if the second is not where a record begins."""


def _read(file: AlignmentFile, rules: DepthRules, skipping: Field, slice_size: int) -> Partials:
    with file.open(slice_size=slice_size, skipping=skipping) as alignments:
        yield from alignments.map(lambda batch: partial_depth(rules, batch), Engine(1))


class SeekableBam:
    """Addresses are virtual offsets."""

    def __init__(self, file: AlignmentFile, rules: DepthRules) -> None:
        self._file, self._rules, self._contigs = file, rules, len(file.header.contigs)
        whole = [(first_record(file.path), file.path.stat().st_size << 16)]
        self._ranges = whole if file.ranges is None else file.ranges
        *self._starts, self.size = accumulate(((end >> 16) - (begin >> 16) for begin, end in self._ranges), initial=0)

    def mark(self, at: int) -> Mark:
        if found := self._near(at):
            placed = found.batch.where(found.batch.records["contig"] >= 0).places()
            return Mark(found.address(0), max(int(placed[0]), 0) if len(placed) else NOWHERE)
        return Mark(NOWHERE, NOWHERE)

    def outlook(self, at: int) -> Outlook:
        found = self._near(at)
        return Outlook.of(partial_depth(self._rules, found.batch), found.size) if found else Outlook()

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        ranges = [(max(low, begin), min(high, end)) for low, high in self._ranges if max(low, begin) < min(high, end)]
        return _read(replace(self._file, ranges=ranges), self._rules, Field.NONE, slice_size)

    def _near(self, at: int) -> Probe | None:
        if at >= self.size:
            return None
        number = bisect_right(self._starts, at) - 1
        offset = (self._ranges[number][0] >> 16) + at - self._starts[number]
        return records_near(self._file.path, offset, self._contigs)


class _Piece(NamedTuple):
    size: int
    place: int  # of its first record, or -1 if that is not known
    outlook: Outlook
    whereabouts: tuple[Any, ...]


class _Pieces:
    """Addresses are the numbers of pieces. Their list is in a file, of which a task reads only what it needs."""

    def __init__(self, pieces: Iterable[_Piece], scratch: Path) -> None:
        rows, self.size = [], 0
        for size, place, outlook, whereabouts in pieces:
            rows.append((self.size, place, outlook.reach, float(outlook.mates), *whereabouts))
            self.size += size
        self._list = scratch / "pieces.npy"
        np.save(self._list, np.rec.fromrecords(rows))

    def mark(self, at: int) -> Mark:
        return next((Mark(number, row[1]) for number, row in self._placed(at)), Mark(NOWHERE, NOWHERE))

    def outlook(self, at: int) -> Outlook:
        return next((Outlook(*row[2:4]) for _, row in self._placed(at)), Outlook())

    def _placed(self, at: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        rows = np.load(self._list, mmap_mode="r")
        for number in range(bisect_right(rows["f0"], at - 1), len(rows)):
            if (row := rows[number].item())[1] >= 0:
                yield number, row

    def _between(self, begin: int, end: int) -> Iterator[tuple[Any, ...]]:
        return (row.item()[4:] for row in np.load(self._list, mmap_mode="r")[begin:end])


class SeekableCram(_Pieces):
    def __init__(self, file: AlignmentFile, rules: DepthRules, skipping: Field) -> None:
        self._file, self._rules, self._skipping = file, rules, skipping
        self._header, *rest, self._end = containers_of(file.path)
        super().__init__(map(self._piece, [*rest, self._end]), file.scratch)

    def _piece(self, container: Container) -> _Piece:
        size, is_placed = container.size * _CRAM_COSTS, container.records and container.contig < SEVERAL_CONTIGS
        place = (container.contig << 32) + max(container.start - 1, 0) if is_placed else -1
        mates = 0 if self._rules.overlaps is Overlaps.TWICE else container.records / size
        # Its span says nothing of its reads' lengths, and one container is lead-in enough for most.
        return _Piece(size, place, Outlook(0, mates), container)

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        def containers() -> Iterator[Container]:
            yield self._header
            yield from (own for row in self._between(begin, end) if (own := Container(*row)) != self._end)
            yield self._end

        if begin < end:
            with _pipe(lambda inlet: copy_containers(self._file.path, containers(), inlet)) as outlet:
                yield from _read(replace(self._file, path=outlet), self._rules, self._skipping, slice_size)


@contextmanager
def _pipe(write: Callable[[Path], None]) -> Iterator[Path]:
    """A name under which to read what another thread writes. The writer's failure counts only if all was read."""
    outlet, inlet = os.pipe()

    def fill() -> None:
        try:
            write(Path(f"/dev/fd/{inlet}"))
        finally:
            os.close(inlet)

    with ThreadPoolExecutor(1) as thread:
        filled = thread.submit(fill)
        try:
            yield Path(f"/dev/fd/{outlet}")
        finally:
            os.close(outlet)
    filled.result()


def spill(rules: DepthRules, scratch: Path, batch: Batch) -> _Piece:
    """Keeps the partial depth of a batch in a file of its own."""
    found, size = partial_depth(rules, batch), int(batch.records["size"].sum()) // _BAM_SHRINKS
    content = zstandard.compress(pickle.dumps(found), 1) if found.places else b""
    file = written(scratch, content).content
    name = file.name if isinstance(file, Path) else ""
    return _Piece(size, found.places[0] if found.places else -1, Outlook.of(found, size), (name,))


class Spilled(_Pieces):
    """Reads that can only be had from first to last, after one pass of `spill` over them."""

    def __init__(self, pieces: Iterable[_Piece], scratch: Path) -> None:
        super().__init__([*pieces, _Piece(0, -1, Outlook(), ("",))], scratch)
        self._scratch = scratch

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        for (name,) in self._between(begin, end):
            if name:
                yield pickle.loads(zstandard.decompress((self._scratch / name).read_bytes()))
