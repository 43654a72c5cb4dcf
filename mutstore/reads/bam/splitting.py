"""Cuts a BAM or CRAM into pieces that workers read independently, with no index and no first pass over the records.

There are two kinds of piece:

- A *slice* is a run of whole compressed blocks (or CRAM containers). It is cheap to find, but in a BAM it may begin
  and end in the middle of a record.
- A *split* is a run of whole records, so it can be read without its neighbours.

Nothing in a BAM marks the start of a record. To enter one midway, `_records.guess_first_record` looks for bytes that
parse as a chain of records. A guess can be wrong, since a tag may hold anything, so no result rests on a guess until it
is proved. The proof is always the same: the bytes from the last known record up to the guess must be whole records.

- `AlignmentReader` reads a file from start to end in parallel. It makes the proof, and redoes a slice that fails it.
- `bam_splits` and `cram_splits` cut a file by size, for Spark's partitions.
- `BamSeeker` and `seek_before` find the split that holds a range of the genome, for coverage on a cluster.

The splits of the last two are proved when an `AlignmentReader` reads them: it raises `Damage` if one ends mid-record.
"""

import tempfile
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mutstore.engine.pool import Engine
from mutstore.formats.bgzf_writer import END_BLOCK
from mutstore.genome.intervals import Intervals
from mutstore.reads.bam import _records, bgzf
from mutstore.reads.bam.batch import NO_PLACE, BadRecord, ReadBatch
from mutstore.reads.bam.bgzf import CompressedSlice, Damage, OffsetRange, StreamSlice
from mutstore.reads.bam.cram_containers import CramContainer, containers_touching, copy_containers, read_containers
from mutstore.reads.bam.header import SamHeader, read_header
from mutstore.reads.bam.htslib import samtools

Result = TypeVar("Result")

SLICE_SIZE = 16 << 20  # bytes of uncompressed records

_USUAL_RECORD_SIZE = 300  # bytes, once decoded from a CRAM
_LARGEST_BLOCK = 1 << 16
_MOST_BLOCKS_SEARCHED = 256  # for one whole record
# A border is trusted only if its chain of records runs on for so many blocks. The second try is for very long records.
_BLOCKS_FOLLOWED = (32, 128)


# Reading a file in parallel


class SliceSplit(NamedTuple):
    """The records that end in one slice."""

    carried_over: bytes  # the beginning of the first record, if that lies in earlier slices
    slice: CompressedSlice
    contig_count: int

    def parse(self) -> tuple[ReadBatch, bytes]:
        """The records, and the bytes to carry over to the next slice."""
        data = np.concatenate([np.frombuffer(self.carried_over, np.uint8), self.slice.inflated()])
        return ReadBatch.parse(data, self.contig_count)

    def batch(self) -> ReadBatch:
        return self.parse()[0]


class _GuessedResult(NamedTuple, Generic[Result]):
    """What a worker made of a slice, starting from its guess of the first record."""

    skipped: bytes  # before the guess
    record_count: int
    result: Result
    left_over: bytes  # after the last whole record


@dataclass(frozen=True)
class AlignmentReader:
    """An open alignment file, which can be read once."""

    header: SamHeader
    first_bytes: bytes  # of the records, found in the header's last block
    slices: Iterator[CompressedSlice]
    share_read: Callable[[], float]
    reads_every_record: bool  # so an error can give the number of the bad record
    is_piped: bool = False  # so each slice holds its data, and not just a place in a file

    def map(self, function: Callable[[ReadBatch], Result], engine: Engine) -> Iterator[Result]:
        """The function's results for batches that hold each record once, in the file's order.

        The function must be pure, since it may also be shown a wrong guess. A batch may be empty.
        """
        for split, proved in self._guess_and_prove(function, engine):
            if proved is None:
                yield function(split.batch())
                continue
            before_guess, result = proved
            if len(before_guess.records):
                yield function(before_guess)
            yield result

    def splits(self, engine: Engine) -> Iterator[SliceSplit]:
        """One proved split for each slice. The price is that whoever reads them inflates the file a second time."""
        return (split for split, _ in self._guess_and_prove(len, engine))

    def _guess_and_prove(
        self, function: Callable[[ReadBatch], Result], engine: Engine
    ) -> Iterator[tuple[SliceSplit, tuple[ReadBatch, Result] | None]]:
        """Each split and, if its worker guessed right, the records before the guess and the result for the rest."""
        contig_count = len(self.header.contigs)
        in_flight: deque[CompressedSlice] = deque()

        def slices() -> Iterator[CompressedSlice]:
            for compressed in self.slices:
                in_flight.append(compressed)
                yield compressed

        left_over = self.first_bytes
        records_seen = 0
        try:
            for guess in engine.map(partial(_run_from_guess, function, contig_count), slices(), releases_gil=True):
                split = SliceSplit(left_over, in_flight.popleft(), contig_count)
                if guess and (before_guess := _as_whole_records(left_over + guess.skipped, contig_count)):
                    left_over = guess.left_over
                    records_seen += len(before_guess.records) + guess.record_count
                    yield split, (before_guess, guess.result)
                else:
                    batch, left_over = split.parse()
                    records_seen += len(batch.records)
                    yield split, None
            if left_over:
                ReadBatch.of(left_over, contig_count)  # raises if the data ends inside a record
                yield SliceSplit(left_over, StreamSlice(b""), contig_count), None
        except Damage as damage:
            if self.reads_every_record and isinstance(damage, BadRecord):
                raise Damage(f"record {records_seen + damage.args[1] + 1:,}: {damage}") from damage
            if self.reads_every_record and records_seen:
                raise Damage(f"somewhere after record {records_seen:,}: {damage}") from damage
            raise


def _run_from_guess(
    function: Callable[[ReadBatch], Result], contig_count: int, compressed: CompressedSlice
) -> _GuessedResult[Result] | None:
    data = compressed.inflated()
    try:
        start, batch, left_over = _parse_from_guess(data, contig_count)
    except Damage:
        return None
    return _GuessedResult(data[:start].tobytes(), len(batch.records), function(batch), left_over)


def _parse_from_guess(data: bgzf.Bytes, contig_count: int) -> tuple[int, ReadBatch, bytes]:
    """Where the first record seems to begin (at the end, if none does), the records from there, and what is left."""
    start = _records.guess_first_record(data, contig_count)
    return start, *ReadBatch.parse(data, contig_count, start)


def _as_whole_records(data: bytes, contig_count: int) -> ReadBatch | None:
    try:
        return ReadBatch.of(data, contig_count)
    except Damage:
        return None


class CramSlice(NamedTuple):
    """Containers that the worker decodes itself, so that the records never pass through the caller."""

    path: Path
    containers: list[CramContainer]  # with the file's header and end marker
    command: Sequence[str]  # of samtools, to uncompressed BAM
    scratch: Path

    def inflated(self) -> bgzf.Bytes:
        with tempfile.NamedTemporaryFile(dir=self.scratch) as small_cram:
            copy_containers(self.path, self.containers, Path(small_cram.name))
            with samtools(self.command, Path(small_cram.name), self.scratch) as output:
                _, first_bytes = read_header(output.stream)
                return np.concatenate([np.frombuffer(first_bytes, np.uint8), bgzf.inflate(output.stream.read())])


def group_containers(containers: Sequence[CramContainer], slice_size: int) -> Iterator[list[CramContainer]]:
    """The containers of each `CramSlice`, which decode to about `slice_size` bytes."""
    header, *body, end_marker = containers
    group = []
    record_count = 0
    for container in body:
        group.append(container)
        record_count += container.records
        if record_count * _USUAL_RECORD_SIZE >= slice_size or container is body[-1]:
            yield [header, *group, end_marker]
            group = []
            record_count = 0


# Finding a record in the middle of a BAM


class GuessedRecords(NamedTuple):
    """What seem to be the first records after some byte of a BAM."""

    batch: ReadBatch  # never empty
    compressed_size: int
    block_offsets: list[int]  # in the file
    block_starts: list[int]  # in the batch's data

    def virtual_offset(self, record: int) -> int:
        at = int(self.batch.records["offset"][record])
        block = bisect_right(self.block_starts, at) - 1
        return self.block_offsets[block] << 16 | at - self.block_starts[block]


def _guess_records(path: Path, offset: int, contig_count: int, least_blocks: int = 1) -> GuessedRecords | None:
    """Inflates blocks from a byte of the file on, twice as many each time, until they seem to hold a whole record."""
    try:
        with path.open("rb") as file:
            file.seek(offset)
            first_block = _find_block(path, offset, file.read(2 * _LARGEST_BLOCK))
            if first_block is None:
                return None
            file.seek(first_block)
            block_offsets: list[int] = []
            contents: list[bgzf.Bytes] = []
            while len(contents) < _MOST_BLOCKS_SEARCHED:
                for _ in range(len(contents) or least_blocks):
                    block_offsets.append(file.tell())
                    contents.append(bgzf.inflate(bgzf.next_block(file)))
                data = np.concatenate(contents)
                start, batch, _ = _parse_from_guess(data, contig_count)
                if start < len(data):
                    block_starts = list(accumulate(map(len, contents), initial=0))
                    return GuessedRecords(batch, file.tell() - first_block, block_offsets, block_starts)
    except Damage:
        pass  # whoever reads the file in order reports it
    return None


def _find_block(path: Path, offset: int, content: bytes) -> int | None:
    """The file offset of the first BGZF block that begins in `content`, which was read from `offset`.

    A block's magic bytes may occur by chance inside another block. Then no chain of blocks follows from them.
    """
    magic = END_BLOCK[:4]
    at = content.find(magic)
    while at >= 0:
        end = min(offset + at + _LARGEST_BLOCK, path.stat().st_size)
        try:
            next(bgzf.file_slices(path, offset + at << 16, end << 16, 1 << 40))
        except Damage:
            at = content.find(magic, at + 1)
        else:
            return offset + at
    return None


def _record_ranges(path: Path, ranges: list[OffsetRange] | None) -> list[OffsetRange]:
    """The ranges that an index chose or, if there are none, the one from the first record to the end of the BAM."""
    if ranges is not None:
        return ranges
    with path.open("rb") as file:
        _, first_bytes = read_header(file)
        header_end = file.tell()
        file.seek(0)
        while file.tell() < header_end:
            block_offset = file.tell()
            block = bgzf.next_block(file)
    first_record = header_end << 16
    if first_bytes:  # the first record begins inside the header's last block
        first_record = block_offset << 16 | bgzf.content_size(block) - len(first_bytes)
    return [(first_record, path.stat().st_size << 16)]


# Splits by size


class FileSplit(NamedTuple):
    """A split that is small to send to another machine. `AlignmentFile.restricted_to` opens it."""

    file_size: int  # to notice a file that has changed since it was cut
    offsets: OffsetRange | None = None  # of a BAM
    containers: Sequence[CramContainer] = ()  # of a CRAM, with its header and end marker


def bam_splits(path: Path, contig_count: int, ranges: list[OffsetRange] | None, size: int) -> Iterator[FileSplit]:
    """Splits of about `size` compressed bytes, which hold the records in the ranges or, without any, all records."""
    file_size = path.stat().st_size
    for begin, end in _record_ranges(path, ranges):
        guesses = {_border_after(path, contig_count, offset) for offset in range((begin >> 16) + size, end >> 16, size)}
        borders = sorted(border for border in guesses if border and begin < border < end)
        for offsets in pairwise([begin, *borders, end]):
            yield FileSplit(file_size, offsets)


def _border_after(path: Path, contig_count: int, offset: int) -> int | None:
    """The virtual offset of a record a little after a byte of the file, if a long chain of records leads to it."""
    for blocks in _BLOCKS_FOLLOWED:
        if guess := _guess_records(path, offset, contig_count, blocks):
            sizes = guess.batch.records["size"]
            if len(sizes) > 2 and sizes.sum() > len(guess.batch.data) / 2:
                return guess.virtual_offset(-1)
    return None


def cram_splits(path: Path, regions: Mapping[int, Intervals] | None, size: int) -> Iterator[FileSplit]:
    """Splits of about `size` bytes. A container holds whole records, so nothing is guessed."""
    file_size = path.stat().st_size
    header, *body, end_marker = read_containers(path)
    if regions is not None:
        body = containers_touching(body, regions)
    for _, group in groupby(body, lambda container: container.offset // size):
        yield FileSplit(file_size, containers=[header, *group, end_marker])


# Splits by place on the genome


class RecordMark(NamedTuple):
    """Where a record seems to begin in a sorted input. It is a guess until the records before it have been read."""

    address: int  # in a BAM, its virtual offset
    place: int  # as `ReadBatch.places` gives it


NO_MARK = RecordMark(NO_PLACE, NO_PLACE)  # after every record


class BamSeeker:
    """Enters a BAM anywhere. `at` counts compressed bytes, from 0 to `size`, as if its ranges lay end to end."""

    def __init__(self, path: Path, contig_count: int, ranges: list[OffsetRange] | None) -> None:
        self._path = path
        self._contig_count = contig_count
        self._ranges = _record_ranges(path, ranges)
        *self._range_starts, self.size = accumulate(map(bgzf.compressed_size, self._ranges), initial=0)

    def records_at(self, at: int) -> GuessedRecords | None:
        if at >= self.size:
            return None
        number = bisect_right(self._range_starts, at) - 1
        offset = (self._ranges[number][0] >> 16) + at - self._range_starts[number]
        return _guess_records(self._path, offset, self._contig_count)

    def mark(self, at: int) -> RecordMark:
        """The first record from `at` on."""
        guess = self.records_at(at)
        if not guess:
            return NO_MARK
        places = guess.batch.where(guess.batch.records["contig"] >= 0).places()
        return RecordMark(guess.virtual_offset(0), max(int(places[0]), 0) if len(places) else NO_PLACE)

    def ranges_between(self, begin: int, end: int) -> list[OffsetRange]:
        """The split between the addresses of two marks."""
        clipped = ((max(low, begin), min(high, end)) for low, high in self._ranges)
        return [(low, high) for low, high in clipped if low < high]


def seek_before(place: int, mark: Callable[[int], RecordMark], size: int, precision: int) -> int:
    """Bisects a sorted input of `size` bytes for a byte whose first record lies a little before a place.

    Every task that asks for one place gets the same byte, so the splits of neighbouring tasks meet exactly.
    """
    low, high = 0, size
    while place and high - low > precision:
        middle = (low + high) // 2
        if mark(middle).place < place:
            low = middle
        else:
            high = middle
    return low
