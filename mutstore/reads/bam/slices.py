"""Runs a function over all the records of a file, a slice at a time and in parallel, without an index.

Slices are cut between compressed blocks, where a record need not begin. Each worker therefore guesses where its first
record is. The guess is then proved: the bytes that the previous slice left over and those that this one passed over
must be whole records. If they are not, the slice is done again from the known place.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mutstore.engine.pool import Engine
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import BadRecord, Batch
from mutstore.reads.bam.bgzf import Damage, Slice, StreamSlice
from mutstore.reads.bam.header import Header

Result = TypeVar("Result")

SLICE_SIZE = 16 << 20  # bytes of uncompressed records


class _Guess(NamedTuple, Generic[Result]):
    passed_over: bytes
    records: int
    result: Result
    left_over: bytes


class Cut(NamedTuple):
    """The records that end in one slice."""

    before: bytes  # the beginning of the first, if that lies in earlier slices
    piece: Slice
    contigs: int

    def parsed(self) -> tuple[Batch, bytes]:
        return Batch.parse(np.concatenate([np.frombuffer(self.before, np.uint8), self.piece.inflated()]), self.contigs)

    def batch(self) -> Batch:
        return self.parsed()[0]


@dataclass(frozen=True)
class Alignments:
    """An open file, which can be read once."""

    header: Header
    first_bytes: bytes  # of the records, found in the header's last block
    slices: Iterator[Slice]
    share_read: Callable[[], float]
    is_whole: bool = True  # no record is passed over, so they can be numbered

    def map(self, function: Callable[[Batch], Result], engine: Engine) -> Iterator[Result]:
        """The function's results for batches that hold each record once, in the file's order.

        The function must be pure, since it may also be shown a wrong guess. A batch may be empty.
        """
        for cut, proved in self._proved(function, engine):
            if proved is None:
                yield function(cut.batch())
                continue
            joint, result = proved
            if len(joint.records):
                yield function(joint)
            yield result

    def cuts(self, engine: Engine) -> Iterator[Cut]:
        """Splits that anyone can read alone, at the price of inflating the file once more."""
        return (cut for cut, _ in self._proved(len, engine))

    def _proved(
        self, function: Callable[[Batch], Result], engine: Engine
    ) -> Iterator[tuple[Cut, tuple[Batch, Result] | None]]:
        """Each cut and, if its guess was right, the records before the guess and the result for those after."""
        contigs = len(self.header.contigs)
        sent: deque[Slice] = deque()

        def send() -> Iterator[Slice]:
            for piece in self.slices:
                sent.append(piece)
                yield piece

        left_over, seen = self.first_bytes, 0
        try:
            for guess in engine.map(partial(_guess, function, contigs), send(), releases_gil=True):
                cut = Cut(left_over, sent.popleft(), contigs)
                if guess and (joint := _whole_records(left_over + guess.passed_over, contigs)):
                    left_over, seen = guess.left_over, seen + len(joint.records) + guess.records
                    yield cut, (joint, guess.result)
                else:
                    batch, left_over = cut.parsed()
                    seen += len(batch.records)
                    yield cut, None
            if left_over:
                Batch.of(left_over, contigs)
                yield Cut(left_over, StreamSlice(b""), contigs), None
        except Damage as damage:
            if self.is_whole and isinstance(damage, BadRecord):
                raise Damage(f"record {seen + damage.args[1] + 1:,}: {damage}") from damage
            if self.is_whole and seen:
                raise Damage(f"somewhere after record {seen:,}: {damage}") from damage
            raise


def _guess(function: Callable[[Batch], Result], contigs: int, piece: Slice) -> _Guess[Result] | None:
    data = piece.inflated()
    first = _records.guess_first_record(data, contigs)
    try:
        batch, left_over = Batch.parse(data, contigs, first)
    except Damage:
        return None
    return _Guess(data[:first].tobytes(), len(batch.records), function(batch), left_over)


def _whole_records(data: bytes, contigs: int) -> Batch | None:
    try:
        return Batch.of(data, contigs)
    except Damage:
        return None
