"""Runs a function over all the records of a file, a slice at a time and in parallel, without an index.

Slices are cut between compressed blocks, where a record need not begin. Each worker therefore guesses where its first
record is. The guess is then proved: the bytes that the previous slice left over and those that this one passed over
must be whole records. If they are not, the slice is done again from the known place.
"""

import tempfile
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mutstore.engine.pool import Engine
from mutstore.formats.bgzf_writer import END_BLOCK
from mutstore.reads.bam import _records, bgzf
from mutstore.reads.bam.batch import BadRecord, ReadBatch
from mutstore.reads.bam.bgzf import CompressedSlice, Damage, StreamSlice
from mutstore.reads.bam.cram_containers import CramContainer, copy_containers
from mutstore.reads.bam.header import SamHeader, read_header
from mutstore.reads.bam.htslib import samtools

Result = TypeVar("Result")

SLICE_SIZE = 16 << 20  # bytes of uncompressed records


class _Guess(NamedTuple, Generic[Result]):
    passed_over: bytes
    records: int
    result: Result
    left_over: bytes


class SliceSplit(NamedTuple):
    """The records that end in one slice."""

    before: bytes  # the beginning of the first, if that lies in earlier slices
    piece: CompressedSlice
    contigs: int

    def parsed(self) -> tuple[ReadBatch, bytes]:
        return ReadBatch.parse(
            np.concatenate([np.frombuffer(self.before, np.uint8), self.piece.inflated()]), self.contigs
        )

    def batch(self) -> ReadBatch:
        return self.parsed()[0]


@dataclass(frozen=True)
class AlignmentReader:
    """An open file, which can be read once."""

    header: SamHeader
    first_bytes: bytes  # of the records, found in the header's last block
    slices: Iterator[CompressedSlice]
    share_read: Callable[[], float]
    is_whole: bool = True  # no record is passed over, so they can be numbered

    def map(self, function: Callable[[ReadBatch], Result], engine: Engine) -> Iterator[Result]:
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

    def cuts(self, engine: Engine) -> Iterator[SliceSplit]:
        """Splits that anyone can read alone, at the price of inflating the file once more."""
        return (cut for cut, _ in self._proved(len, engine))

    def _proved(
        self, function: Callable[[ReadBatch], Result], engine: Engine
    ) -> Iterator[tuple[SliceSplit, tuple[ReadBatch, Result] | None]]:
        """Each cut and, if its guess was right, the records before the guess and the result for those after."""
        contigs = len(self.header.contigs)
        sent: deque[CompressedSlice] = deque()

        def send() -> Iterator[CompressedSlice]:
            for piece in self.slices:
                sent.append(piece)
                yield piece

        left_over, seen = self.first_bytes, 0
        try:
            for guess in engine.map(partial(_guess, function, contigs), send(), releases_gil=True):
                cut = SliceSplit(left_over, sent.popleft(), contigs)
                if guess and (joint := _whole_records(left_over + guess.passed_over, contigs)):
                    left_over, seen = guess.left_over, seen + len(joint.records) + guess.records
                    yield cut, (joint, guess.result)
                else:
                    batch, left_over = cut.parsed()
                    seen += len(batch.records)
                    yield cut, None
            if left_over:
                ReadBatch.of(left_over, contigs)
                yield SliceSplit(left_over, StreamSlice(b""), contigs), None
        except Damage as damage:
            if self.is_whole and isinstance(damage, BadRecord):
                raise Damage(f"record {seen + damage.args[1] + 1:,}: {damage}") from damage
            if self.is_whole and seen:
                raise Damage(f"somewhere after record {seen:,}: {damage}") from damage
            raise


def _guess(function: Callable[[ReadBatch], Result], contigs: int, piece: CompressedSlice) -> _Guess[Result] | None:
    data = piece.inflated()
    first = _records.guess_first_record(data, contigs)
    try:
        batch, left_over = ReadBatch.parse(data, contigs, first)
    except Damage:
        return None
    return _Guess(data[:first].tobytes(), len(batch.records), function(batch), left_over)


def _whole_records(data: bytes, contigs: int) -> ReadBatch | None:
    try:
        return ReadBatch.of(data, contigs)
    except Damage:
        return None


# JOINED: Looks into the middle of a BAM file without an index.


_LARGEST_BLOCK = 1 << 16
_MOST_BLOCKS = 256  # in which to find a whole record


class GuessedRecords(NamedTuple):
    batch: ReadBatch  # never empty
    size: int  # of its blocks, in the file
    offsets: list[int]  # of each block, in the file
    starts: list[int]  # and in the batch's data

    def address(self, number: int) -> int:
        """The virtual offset of one of the records."""
        at = int(self.batch.records["offset"][number])
        block = bisect_right(self.starts, at) - 1
        return self.offsets[block] << 16 | at - self.starts[block]


def first_record_offset(path: Path) -> int:
    """Its virtual offset."""
    with path.open("rb") as file:
        left_over, end = len(read_header(file)[1]), file.tell()
        file.seek(0)
        while file.tell() < end:
            offset, block = file.tell(), bgzf.next_block(file)
    return offset << 16 | int.from_bytes(block[-4:], "little") - left_over if left_over else end << 16


def records_near(path: Path, offset: int, contigs: int, least_blocks: int = 1) -> GuessedRecords | None:
    """A guess at the first records in the blocks from a byte on."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            if (offset := _next_block(path, offset, file.read(2 * _LARGEST_BLOCK))) < 0:
                return None
            file.seek(offset)
            offsets: list[int] = []
            contents: list[bgzf.Bytes] = []
            while len(offsets) < _MOST_BLOCKS:
                for _ in range(len(offsets) or least_blocks):
                    offsets.append(file.tell())
                    contents.append(bgzf.inflate(bgzf.next_block(file)))
                data = np.concatenate(contents)
                if (first := _records.guess_first_record(data, contigs)) < len(data):
                    starts = list(accumulate(map(len, contents), initial=0))
                    return GuessedRecords(
                        ReadBatch.parse(data, contigs, first)[0], file.tell() - offset, offsets, starts
                    )
    except Damage:
        pass  # whoever reads the file in order reports it
    return None


def _next_block(path: Path, offset: int, content: bytes) -> int:
    """Bytes that only look like a block lie inside a true one, so what follows them soon stops looking like blocks."""
    at = content.find(END_BLOCK[:4])
    while at >= 0:
        end = min(offset + at + _LARGEST_BLOCK, path.stat().st_size)
        try:
            next(bgzf.file_slices(path, offset + at << 16, end << 16, 1 << 40))
        except Damage:
            at = content.find(END_BLOCK[:4], at + 1)
        else:
            return offset + at
    return -1


# JOINED: Cuts a CRAM between containers, so that workers on other machines can decode it themselves.


_USUAL_RECORD = 300  # bytes, once decoded


class CramSlice(NamedTuple):
    path: Path
    containers: list[CramContainer]  # with the file's header and end marker
    command: Sequence[str]  # of samtools, to uncompressed BAM
    scratch: Path

    def inflated(self) -> bgzf.Bytes:
        with tempfile.NamedTemporaryFile(dir=self.scratch) as own:
            copy_containers(self.path, self.containers, Path(own.name))
            with samtools(self.command, Path(own.name), self.scratch) as output:
                first_bytes = read_header(output.stream)[1]
                return np.concatenate([np.frombuffer(first_bytes, np.uint8), bgzf.inflate(output.stream.read())])


def group_containers(containers: Sequence[CramContainer], content_size: int) -> Iterator[list[CramContainer]]:
    header, *rest, end = containers
    some, records = [], 0
    for container in rest:
        some.append(container)
        records += container.records
        if records * _USUAL_RECORD >= content_size or container is rest[-1]:
            yield [header, *some, end]
            some, records = [], 0
