"""Coverage on a cluster: each task renders a stretch of the genome, and the driver joins them."""

import hashlib
import math
import os
import pickle
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import zstandard

from mutstore.engine.output_parts import part_on_disk
from mutstore.engine.pool import Engine
from mutstore.errors import InputError
from mutstore.reads.bam.alignment_file import AlignmentFile, CramField
from mutstore.reads.bam.batch import NO_PLACE, ReadBatch, contig_and_position
from mutstore.reads.bam.cram_containers import SEVERAL_CONTIGS, CramContainer, copy_containers, read_containers
from mutstore.reads.bam.splitting import NO_MARK, BamSeeker, RecordMark, seek_before
from mutstore.reads.depth.alignment_depth import (
    BatchDepth,
    ContigDepth,
    InputChecks,
    Overhang,
    OverlapCorrector,
    batch_depth,
    depth_runs,
    reads_to_settle,
)
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.rules import FRAGMENT_REACH, DepthRules, MateOverlap, ReadExtent
from mutstore.reads.depth.runs import END, ContigRange, DepthRuns, side_by_side, with_contigs

# JOINED: Inputs that a task on a cluster can enter anywhere, with no index.


_BAM_SHRINKS, _CRAM_COSTS = 4, 3

Partials = Generator[BatchDepth, None, None]


class Outlook(NamedTuple):
    """What the records after a mark are like."""

    reach: int = 0  # the furthest place that they cover
    mates: float = 0  # how many of them may overlap a mate, for each byte

    @staticmethod
    def of(found: BatchDepth, size: float) -> "Outlook":
        reach = max((part.contig << 32 | int(part.spans[-1, 1]) for part in found.parts), default=0)
        return Outlook(reach, sum(len(part.mates.names) for part in found.parts if part.mates) / max(size, 1))


class SeekableDepth(Protocol):
    size: int  # in bytes of a BAM file, or as much work

    def mark(self, at: int) -> RecordMark:
        """The first from that byte on."""

    def outlook(self, at: int) -> Outlook: ...

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        """Of the records between two addresses. It fails if the second is not where a record begins."""


def _read(file: AlignmentFile, rules: DepthRules, skipping: CramField, slice_size: int) -> Partials:
    with file.open(slice_size=slice_size, skipping=skipping) as alignments:
        yield from alignments.map(lambda batch: batch_depth(rules, batch), Engine(1))


class SeekableBam(BamSeeker):
    def __init__(self, file: AlignmentFile, rules: DepthRules) -> None:
        super().__init__(file.path, len(file.header.contigs), file.ranges)
        self._file, self._rules = file, rules

    def outlook(self, at: int) -> Outlook:
        guess = self.records_at(at)
        return Outlook.of(batch_depth(self._rules, guess.batch), guess.compressed_size) if guess else Outlook()

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        split = replace(self._file, ranges=self.ranges_between(begin, end))
        return _read(split, self._rules, CramField.NONE, slice_size)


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

    def mark(self, at: int) -> RecordMark:
        return next((RecordMark(number, row[1]) for number, row in self._placed(at)), NO_MARK)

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
    def __init__(self, file: AlignmentFile, rules: DepthRules, skipping: CramField) -> None:
        self._file, self._rules, self._skipping = file, rules, skipping
        self._header, *rest, self._end = read_containers(file.path)
        super().__init__(map(self._piece, [*rest, self._end]), file.scratch)

    def _piece(self, container: CramContainer) -> _Piece:
        size, is_placed = container.size * _CRAM_COSTS, container.records and container.contig < SEVERAL_CONTIGS
        place = (container.contig << 32) + max(container.start - 1, 0) if is_placed else -1
        mates = 0 if self._rules.overlaps is MateOverlap.TWICE else container.records / size
        # Its span says nothing of its reads' lengths, and one container is lead-in enough for most.
        return _Piece(size, place, Outlook(0, mates), container)

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        def containers() -> Iterator[CramContainer]:
            yield self._header
            yield from (own for row in self._between(begin, end) if (own := CramContainer(*row)) != self._end)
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


def spill(rules: DepthRules, scratch: Path, batch: ReadBatch) -> _Piece:
    """Keeps the partial depth of a batch in a file of its own."""
    found, size = batch_depth(rules, batch), int(batch.records["size"].sum()) // _BAM_SHRINKS
    content = zstandard.compress(pickle.dumps(found), 1) if found.places else b""
    file = part_on_disk(scratch, content).content
    name = file.name if isinstance(file, Path) else ""
    return _Piece(size, found.places[0] if found.places else -1, Outlook.of(found, size), (name,))


class SpilledDepth(_Pieces):
    """Reads that can only be had from first to last, after one pass of `spill` over them."""

    def __init__(self, pieces: Iterable[_Piece], scratch: Path) -> None:
        super().__init__([*pieces, _Piece(0, -1, Outlook(), ("",))], scratch)
        self._scratch = scratch

    def partials(self, begin: int, end: int, slice_size: int) -> Partials:
        for (name,) in self._between(begin, end):
            if name:
                yield pickle.loads(zstandard.decompress((self._scratch / name).read_bytes()))


# JOINED: One task on a cluster: the depth of a stretch of the genome, from only the reads in and near it.  In each
# input a seam is a record a little before a place, which any task finds alike by bisection. A task reads a lead-in up
# to its first seam, to learn the tail that earlier reads leave over its stretch. That is a guess, and it holds if the
# task before it, which reads on to the same seam, finds the same tail there.


Result = TypeVar("Result")
RangeRenderer = Callable[
    [Iterator[DepthRuns], ContigRange, set[int]], Result
]  # also given the contigs met so far that have records

_GRAIN = 1 << 15  # bytes, to within which a seam is sought
_LEAD_IN_SHARE = 16


class GenomeRange(NamedTuple):
    start: int  # a place
    stop: int
    effort: int = 0  # each step makes the lead-in four times as long


class ClusterInput(NamedTuple):
    name: Path
    refusals: Mapping[str, str]
    reads: SeekableDepth


class RenderedRange(NamedTuple, Generic[Result]):
    section: ContigRange
    result: Result
    # Of a contig that is shared with other tasks, and so was rendered as if it had reads:
    has_records: bool = False
    has_counted: bool = False


class _TaskOutcome(NamedTuple, Generic[Result]):
    arrived: bytes | None  # a digest of the tails at the first seam
    left: bytes | None  # and at the last
    sections: list[RenderedRange[Result]]
    fault: InputError | None = None


@dataclass(frozen=True)
class DepthJob(Generic[Result]):
    inputs: Sequence[ClusterInput]
    contigs: Contigs
    rules: DepthRules
    slice_size: int
    render: RangeRenderer[Result]

    @property
    def end(self) -> int:
        return len(self.contigs) << 32

    def __call__(self, stretch: GenomeRange) -> _TaskOutcome[Result]:
        arrived, with_records, counted = None, set[int](), set[int]()
        try:
            readers = [_Reader(self, own, stretch) for own in self.inputs]
            arrived = _digest(reader.lead_in() for reader in readers)
            with ExitStack() as stack:
                parts = [stack.enter_context(closing(reader.parts(with_records, counted))) for reader in readers]
                stream = side_by_side([depth_runs(own, MateOverlap.TWICE) for own in parts])
                done = list(self._rendered(stream, stretch, with_records))
        except InputError as fault:
            return _TaskOutcome(arrived, None, [], fault)
        sections = [
            RenderedRange(section, result, section.contigs[0] in with_records, section.contigs[0] in counted)
            for section, result in done
        ]
        return _TaskOutcome(arrived, _digest(reader.left for reader in readers), sections)

    def _rendered(
        self, stream: Iterator[DepthRuns], stretch: GenomeRange, with_records: set[int]
    ) -> Iterator[tuple[ContigRange, Result]]:
        """It reads the stream to its end, whatever `render` takes of it."""
        sections = _sections(stretch)
        shared = [section.contigs[0] for section in sections if section.is_shared]
        stream = with_contigs(stream, shared, len(self.inputs))
        head = next(stream, None)

        def within(section: ContigRange) -> Iterator[DepthRuns]:
            nonlocal head
            while head and head.contig in section.contigs:
                if section.start < head.stop and head.start < section.stop:
                    yield head.between(section.start, section.stop)
                head = next(stream, None)

        for section in sections:
            yield section, self.render(own := within(section), section, with_records)
            for _ in own:
                pass


def _sections(stretch: GenomeRange) -> list[ContigRange]:
    (first, start), (last, stop) = map(contig_and_position, stretch[:2])
    if first == last:
        return [ContigRange(range(first, first + 1), start, stop)] * (start < stop)
    head, tail = ContigRange(range(first, first + 1), start, END), ContigRange(range(last, last + 1), 0, stop)
    whole = ContigRange(range(first + bool(start), last))
    return [head] * bool(start) + [whole] * bool(whole.contigs) + [tail] * bool(stop)


class _Reader:
    """One input's share of a stretch."""

    def __init__(self, job: DepthJob[Result], given: ClusterInput, stretch: GenomeRange) -> None:
        self._reads, self._stretch, self._rules = given.reads, stretch, job.rules
        self._mark = cache(given.reads.mark)
        self._slice_size = slice_size_per_input(job.slice_size, len(job.inputs))
        self._grain = min(_GRAIN, job.slice_size)
        self._checks = InputChecks(given.name, job.contigs, given.refusals)
        self._overlaps, self._tails = (
            OverlapCorrector(job.rules.overlaps),
            (Overhang(stretch.start), Overhang(stretch.stop)),
        )
        self._first = self._seam(stretch.start)
        self._last = self._seam(stretch.stop) if stretch.stop < job.end else self._reads.size + 1
        self.left = b""

    def lead_in(self) -> bytes:
        """Returns what it found at the first seam."""
        for part in self._between(self._lead_in_start(), self._first):
            for tail in self._tails:
                tail.add(part)
        return self._state(self._tails[0])

    def parts(self, with_records: set[int], counted: set[int]) -> Generator[ContigDepth, None, None]:
        """Enough for the depth within the stretch to be right."""
        self._checks.with_records = with_records
        first, last = self._stretch.start >> 32, self._stretch.stop - 1 >> 32
        for part in chain(self._tails[0].as_parts(), self._own()):
            counted.add(part.contig)
            if first <= part.contig <= last:
                yield part

    def _own(self) -> Iterator[ContigDepth]:
        for part in self._between(self._first, self._last):
            self._tails[1].add(part)
            yield part
        self.left = self._state(self._tails[1])
        yield from self._settled(self._read_on())

    def _read_on(self) -> Iterator[BatchDepth]:
        stop = self._stretch.stop
        far_enough = stop + FRAGMENT_REACH * (
            self._rules.extent is ReadExtent.FRAGMENT and contig_and_position(stop)[1] > 0
        )
        with closing(
            self._reads.partials(self._address(self._last), NO_PLACE, min(8 * self._grain, self._slice_size))
        ) as partials:
            for found in partials:
                yield found
                if self._checks.last >= far_enough:
                    return

    def _between(self, first: int, last: int) -> Iterator[ContigDepth]:
        begin, end = self._address(first), self._address(last)
        if end < begin:
            raise self._false_seam()
        with closing(self._reads.partials(begin, end, self._slice_size)) as partials:
            yield from self._settled(partials)

    def _settled(self, partials: Iterable[BatchDepth]) -> Iterator[ContigDepth]:
        return map(self._overlaps.settled, self._checks.parts(partials))

    def _state(self, tail: Overhang) -> bytes:
        """All that the records before a seam mean for the depth from its place on."""
        last = self._checks.last
        if last and last >= tail.place:
            raise self._false_seam()
        return _digest([last.to_bytes(8), tail.to_bytes(), self._overlaps.waiting(*contig_and_position(last))])

    def _false_seam(self) -> InputError:
        return InputError(self._checks.name, "it is not sorted by position. Run samtools sort")

    def _address(self, at: int) -> int:
        return self._mark(at).address if at else 0

    def _seam(self, place: int) -> int:
        return seek_before(place, self._mark, self._reads.size, self._grain)

    def _lead_in_start(self) -> int:
        reads, first = self._reads, self._first
        size = max((self._last - first) // _LEAD_IN_SHARE, self._grain, lead_in_for_mates(reads, first, self._rules))
        seam = self._address(first)
        while size < first and (
            self._address(first - size) >= seam or reads.outlook(first - size).reach > self._stretch.start
        ):
            size *= 2
        return max(first - (size << 2 * self._stretch.effort), 0)


def slice_size_per_input(slice_size: int, inputs: int) -> int:
    """Every input has slices in flight at once, so they share the room."""
    return max(slice_size // inputs, min(slice_size, 1 << 16))


def lead_in_for_mates(reads: SeekableDepth, at: int, rules: DepthRules) -> int:
    """The bytes after which it no longer matters what reads were waiting for their mates."""
    mates = reads.outlook(at).mates
    return int(reads_to_settle(rules.overlaps) / mates) if mates else 0


def _digest(several: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(own).digest() for own in several)).digest()


# JOINED: The driver's share of coverage on a cluster: it cuts the genome into stretches, and proves each task's guess.


_Cut = Callable[[int, int], int]
_Tried = tuple[GenomeRange, _TaskOutcome[Result]]

_SLICES_IN_TASK = 32  # counted in compressed bytes
_OVERLAPS_IN_TASK = 4  # a task is this many times as long as what two tasks both read
_TASKS_IN_ROUND = 32  # for each core


def render_genome(
    job: DepthJob[Result], cut: _Cut, engine: Engine, advance: Callable[[float], None]
) -> Iterator[RenderedRange[Result]]:
    """The sections of the whole genome, in order."""
    shares = _cuts(job, cut, engine.workers)
    for stretch, outcome in _proved(job, (GenomeRange(*places) for places in pairwise([0, *shares, job.end])), engine):
        yield from outcome.sections
        advance(shares.get(stretch.stop, 1))


def _cuts(job: DepthJob[Result], cut: _Cut, workers: int) -> dict[int, float]:
    """Places that part the largest input evenly, each with the share of it that lies before."""
    reads, count = max((own.reads for own in job.inputs), key=lambda reads: reads.size), _task_count(job, workers)
    cuts, last = {}, 0
    for number in range(1, count):
        if (place := reads.mark(reads.size * number // count).place) == NO_PLACE:
            continue
        contig, position = contig_and_position(place)
        if contig >= len(job.contigs):
            continue
        if (
            job.rules.extent is ReadExtent.FRAGMENT
            and place - max(last, contig << 32) < _OVERLAPS_IN_TASK * FRAGMENT_REACH
        ):
            position = 0
        if (place := contig << 32 | cut(contig, max(min(position, job.contigs[contig][1] - 1), 0))) > last:
            cuts[last := place] = number / count
    return cuts


def _task_count(job: DepthJob[Result], workers: int) -> int:
    total = sum(own.reads.size for own in job.inputs)
    overlap = job.slice_size * len(job.inputs) // 8 + 1
    overlap += sum(lead_in_for_mates(own.reads, own.reads.size // 2, job.rules) for own in job.inputs)
    wanted = max(math.ceil(total / (_SLICES_IN_TASK * job.slice_size) / workers), 2)
    rounds = min(wanted, total // (_OVERLAPS_IN_TASK * overlap) // workers)
    return rounds * workers or min(workers, total // overlap)


def _proved(job: DepthJob[Result], stretches: Iterator[GenomeRange], engine: Engine) -> Iterator[_Tried[Result]]:
    """The first stretch needs no guess, and each one that is proved vouches for the next."""
    left = None
    while some := list(islice(stretches, _TASKS_IN_ROUND * engine.workers)):
        waiting: Iterator[_Tried[Result]] = zip(some, engine.map(job, some), strict=True)
        while found := next(waiting, None):
            stretch, outcome = found
            if stretch.start and outcome.arrived != left:
                waiting = _again(job, [found, *waiting], left, engine)
            elif not outcome.fault:
                left = outcome.left
                yield found
            elif stretch.stop < job.end:
                # The fault may lie in the last seam, which is a guess too. Without one, a fault is the input's.
                rest = stretch._replace(stop=job.end, effort=stretch.effort + 1)
                stretches, waiting = iter([rest]), iter([])
            else:
                raise outcome.fault


def _again(
    job: DepthJob[Result], done: Iterable[_Tried[Result]], left: bytes | None, engine: Engine
) -> Iterator[_Tried[Result]]:
    """The same outcomes, but with a longer lead-in for each that disagrees with the one before it."""
    tried: list[tuple[GenomeRange, _TaskOutcome[Result] | None]] = []
    for stretch, outcome in done:
        assert stretch.effort < 64, "a lead-in from the start of the input is no guess"
        is_doubted = left is not None and outcome.arrived != left
        tried.append((stretch._replace(effort=stretch.effort + 1), None) if is_doubted else (stretch, outcome))
        left = outcome.left
    redone = engine.map(job, [stretch for stretch, outcome in tried if outcome is None])
    return ((stretch, outcome or next(redone)) for stretch, outcome in tried)
