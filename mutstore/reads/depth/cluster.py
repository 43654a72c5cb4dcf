"""Coverage on a cluster: each task computes and encodes one range of the genome, and the driver joins them in order.

A task needs only the reads in and near its range. In each input it finds the *seam* for each end of the range: a record
a little before that place, found by `seek_before`, so that neighbouring tasks agree on it. The records between its two
seams are the task's split.

Reads before the first seam may hang over into the range. To learn their `_Overhang`, the task also reads a *lead-in*
before that seam. The lead-in may be too short, so the result is a guess. The task before it, which reads up to the same
seam, knows the true overhang. The driver compares the two, and runs a task again with a longer lead-in if they differ.

A *place* is a contig and a position in one number, as `ReadBatch.places` gives it.
"""

import hashlib
import math
import os
import pickle
from bisect import bisect_right
from collections import deque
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
from mutstore.genome import intervals
from mutstore.reads.bam.alignment_file import AlignmentFile, CramField
from mutstore.reads.bam.batch import NO_PLACE, ReadBatch, contig_and_position
from mutstore.reads.bam.cram_containers import SEVERAL_CONTIGS, CramContainer, copy_containers, read_containers
from mutstore.reads.bam.splitting import NO_MARK, BamSeeker, RecordMark, seek_before
from mutstore.reads.depth.alignment_depth import (
    BatchDepth,
    ContigDepth,
    InputChecks,
    OverlapCorrector,
    batch_depth,
    depth_runs,
    reads_to_settle,
    sum_steps,
)
from mutstore.reads.depth.regions import Contigs
from mutstore.reads.depth.rules import FRAGMENT_REACH, DepthRules, MateOverlap, ReadExtent
from mutstore.reads.depth.runs import END, ContigRange, DepthRuns, side_by_side, with_contigs
from mutstore.reads.pileup.allele_counts import DepthSteps

Result = TypeVar("Result")
# Makes a task's output from the runs of a range. It is also given the contigs met so far that have any record.
RangeRenderer = Callable[[Iterator[DepthRuns], ContigRange, set[int]], Result]
BatchDepths = Generator[BatchDepth, None, None]

_SLICES_IN_TASK = 32  # counted in compressed bytes
_LEAD_INS_IN_TASK = 4  # a task is at least this many times as long as what two tasks both read
_TASKS_IN_ROUND = 32  # for each core
_SEAM_PRECISION = 1 << 15  # bytes
_SPLIT_PER_LEAD_IN = 16  # a first lead-in is at least a sixteenth of the task's split
# To weigh inputs of all kinds in bytes of a BAM file:
_BAM_COMPRESSION = 4
_COST_OF_CRAM_BYTE = 3


# Inputs that a task can enter anywhere


class ReadSample(NamedTuple):
    """What the records just after some byte of an input are like. It sets the length of a lead-in."""

    reach: int = 0  # the furthest place that they cover
    mates_per_byte: float = 0  # of the reads that may overlap a mate

    @staticmethod
    def of(depth: BatchDepth, size: float) -> "ReadSample":
        reach = max((part.contig << 32 | int(part.spans[-1, 1]) for part in depth.parts), default=0)
        mates = sum(len(part.mates.name_hashes) for part in depth.parts if part.mates)
        return ReadSample(reach, mates / max(size, 1))


class SeekableDepth(Protocol):
    """`at` is a byte of the input, from 0 to `size`."""

    size: int  # in bytes of a BAM file, or as much work

    def mark(self, at: int) -> RecordMark:
        """The first record from that byte on."""

    def sample(self, at: int) -> ReadSample: ...

    def depths(self, begin: int, end: int, slice_size: int) -> BatchDepths:
        """Of the records between the addresses of two marks. It fails if no record begins at the second."""


def _read_depths(file: AlignmentFile, rules: DepthRules, skipping: CramField, slice_size: int) -> BatchDepths:
    with file.open(slice_size=slice_size, skipping=skipping) as reader:
        yield from reader.map(lambda batch: batch_depth(rules, batch), Engine(1))


class SeekableBam(BamSeeker):
    def __init__(self, file: AlignmentFile, rules: DepthRules) -> None:
        super().__init__(file.path, len(file.header.contigs), file.ranges)
        self._file = file
        self._rules = rules

    def sample(self, at: int) -> ReadSample:
        guess = self.records_at(at)
        return ReadSample.of(batch_depth(self._rules, guess.batch), guess.compressed_size) if guess else ReadSample()

    def depths(self, begin: int, end: int, slice_size: int) -> BatchDepths:
        split = replace(self._file, ranges=self.ranges_between(begin, end))
        return _read_depths(split, self._rules, CramField.NONE, slice_size)


class _ListedSplit(NamedTuple):
    """A CRAM's container, or a spilled batch."""

    size: int
    place: int  # of its first record, or -1 if that is not known
    sample: ReadSample
    location: tuple[Any, ...]  # what is needed to read it


class _SplitList:
    """An input whose splits are all known. An address is the number of a split.

    The list may be long, so it is kept in a file, of which a task reads only what it needs.
    """

    def __init__(self, splits: Iterable[_ListedSplit], scratch: Path) -> None:
        rows = []
        self.size = 0
        for size, place, sample, location in splits:
            rows.append((self.size, place, sample.reach, float(sample.mates_per_byte), *location))
            self.size += size
        self._path = scratch / "splits.npy"
        np.save(self._path, np.rec.fromrecords(rows))

    def mark(self, at: int) -> RecordMark:
        return self._first_placed(at)[0]

    def sample(self, at: int) -> ReadSample:
        return self._first_placed(at)[1]

    def _first_placed(self, at: int) -> tuple[RecordMark, ReadSample]:
        rows = np.load(self._path, mmap_mode="r")
        for number in range(bisect_right(rows["f0"], at - 1), len(rows)):  # the first field is where a split starts
            _, place, reach, mates_per_byte, *_ = rows[number].item()
            if place >= 0:
                return RecordMark(number, place), ReadSample(reach, mates_per_byte)
        return NO_MARK, ReadSample()

    def _locations(self, begin: int, end: int) -> Iterator[tuple[Any, ...]]:
        return (row.item()[4:] for row in np.load(self._path, mmap_mode="r")[begin:end])


class SeekableCram(_SplitList):
    def __init__(self, file: AlignmentFile, rules: DepthRules, skipping: CramField) -> None:
        self._file = file
        self._rules = rules
        self._skipping = skipping
        self._header, *body, self._end_marker = read_containers(file.path)
        super().__init__(map(self._listed, [*body, self._end_marker]), file.scratch)

    def _listed(self, container: CramContainer) -> _ListedSplit:
        size = container.size * _COST_OF_CRAM_BYTE
        is_placed = container.records and container.contig < SEVERAL_CONTIGS
        place = (container.contig << 32) + max(container.start - 1, 0) if is_placed else -1
        mates_per_byte = 0 if self._rules.overlaps is MateOverlap.TWICE else container.records / size
        # A container's span says nothing of its reads' lengths, and one container is lead-in enough for most.
        return _ListedSplit(size, place, ReadSample(0, mates_per_byte), container)

    def depths(self, begin: int, end: int, slice_size: int) -> BatchDepths:
        def containers() -> Iterator[CramContainer]:
            yield self._header
            for location in self._locations(begin, end):
                if (container := CramContainer(*location)) != self._end_marker:
                    yield container
            yield self._end_marker

        if begin < end:
            with _pipe(lambda inlet: copy_containers(self._file.path, containers(), inlet)) as outlet:
                yield from _read_depths(replace(self._file, path=outlet), self._rules, self._skipping, slice_size)


@contextmanager
def _pipe(write: Callable[[Path], None]) -> Iterator[Path]:
    """A path from which to read what another thread writes. The writer's failure counts only if all was read."""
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


def spill(rules: DepthRules, scratch: Path, batch: ReadBatch) -> _ListedSplit:
    """Writes the depth of a batch to a file in the scratch folder."""
    depth = batch_depth(rules, batch)
    size = int(batch.records["size"].sum()) // _BAM_COMPRESSION
    file = part_on_disk(scratch, zstandard.compress(pickle.dumps(depth), 1) if depth.places else b"").content
    name = file.name if isinstance(file, Path) else ""
    return _ListedSplit(size, depth.places[0] if depth.places else -1, ReadSample.of(depth, size), (name,))


class SpilledDepth(_SplitList):
    """An input that can only be read from first to last, such as a SAM, after one pass of `spill` over it."""

    def __init__(self, splits: Iterable[_ListedSplit], scratch: Path) -> None:
        empty = _ListedSplit(0, -1, ReadSample(), ("",))  # so that the list has a row even with no reads
        super().__init__([*splits, empty], scratch)
        self._scratch = scratch

    def depths(self, begin: int, end: int, slice_size: int) -> BatchDepths:
        for (name,) in self._locations(begin, end):
            if name:
                yield pickle.loads(zstandard.decompress((self._scratch / name).read_bytes()))


# One task


class GenomeRange(NamedTuple):
    """A task: the places from start up to stop."""

    start: int
    stop: int
    retries: int = 0  # each makes the lead-in four times as long

    def contig_ranges(self) -> list[ContigRange]:
        """The end of its first contig, its whole contigs and the beginning of its last, as far as it has those."""
        first, start = contig_and_position(self.start)
        last, stop = contig_and_position(self.stop)
        if first == last:
            return [ContigRange(range(first, first + 1), start, stop)] if start < stop else []
        ranges = []
        if start:
            ranges.append(ContigRange(range(first, first + 1), start, END))
            first += 1
        if first < last:
            ranges.append(ContigRange(range(first, last)))
        if stop:
            ranges.append(ContigRange(range(last, last + 1), 0, stop))
        return ranges


class ClusterInput(NamedTuple):
    name: Path
    refusals: Mapping[str, str]  # why a contig cannot be read, by its name
    reads: SeekableDepth


class RenderedRange(NamedTuple, Generic[Result]):
    contig_range: ContigRange
    result: Result
    # A contig that is shared between tasks is rendered as if it had reads. These say whether this task met any.
    has_records: bool = False
    has_counted_reads: bool = False


class _TaskOutcome(NamedTuple, Generic[Result]):
    guess_at_start: bytes | None  # a digest of what the reads before the first seam leave over the range
    state_at_end: bytes | None  # the same for the last seam, which the next task's guess must equal
    ranges: list[RenderedRange[Result]]
    fault: InputError | None = None


@dataclass(frozen=True)
class DepthJob(Generic[Result]):
    """The function that every task runs."""

    inputs: Sequence[ClusterInput]
    contigs: Contigs
    rules: DepthRules
    slice_size: int
    render: RangeRenderer[Result]

    @property
    def end(self) -> int:
        """The place after the last contig."""
        return len(self.contigs) << 32

    def __call__(self, task: GenomeRange) -> _TaskOutcome[Result]:
        guess = None
        with_records: set[int] = set()
        with_counted: set[int] = set()
        try:
            readers = [_SplitReader(self, source, task) for source in self.inputs]
            guess = _digest(reader.read_lead_in() for reader in readers)
            with ExitStack() as stack:
                streams = []
                for reader in readers:
                    parts = stack.enter_context(closing(reader.parts(with_records, with_counted)))
                    streams.append(depth_runs(parts, MateOverlap.TWICE))  # the reader has corrected the overlaps
                results = list(self._render(side_by_side(streams), task, with_records))
        except InputError as fault:
            return _TaskOutcome(guess, None, [], fault)
        rendered = []
        for contig_range, result in results:
            contig = contig_range.contigs[0]
            rendered.append(RenderedRange(contig_range, result, contig in with_records, contig in with_counted))
        return _TaskOutcome(guess, _digest(reader.state_at_end for reader in readers), rendered)

    def _render(
        self, stream: Iterator[DepthRuns], task: GenomeRange, with_records: set[int]
    ) -> Iterator[tuple[ContigRange, Result]]:
        contig_ranges = task.contig_ranges()
        shared = [contig_range.contigs[0] for contig_range in contig_ranges if contig_range.is_shared]
        stream = with_contigs(stream, shared, len(self.inputs))
        runs = next(stream, None)

        def runs_within(contig_range: ContigRange) -> Iterator[DepthRuns]:
            nonlocal runs
            while runs and runs.contig in contig_range.contigs:
                if contig_range.start < runs.stop and runs.start < contig_range.stop:
                    yield runs.between(contig_range.start, contig_range.stop)
                runs = next(stream, None)

        for contig_range in contig_ranges:
            within = runs_within(contig_range)
            yield contig_range, self.render(within, contig_range, with_records)
            deque(within, maxlen=0)  # the readers must reach their last seam, even if `render` stopped early


class _Overhang:
    """What the reads that begin before a place add to the depth from that place on."""

    def __init__(self, place: int) -> None:
        self.place = place
        self._contig, self._position = contig_and_position(place)
        self._steps = sum_steps([])  # those after the place
        self._reach = self._position

    def add(self, part: ContigDepth) -> None:
        if part.contig == self._contig:
            self._steps = sum_steps([self._steps, part.steps.split(self._position + 1)[1]])
            self._reach = max(self._reach, int(part.spans[-1, 1]))

    def to_bytes(self) -> bytes:
        return np.concatenate([[self._reach], *self._steps]).tobytes()

    def as_parts(self) -> list[ContigDepth]:
        """The same depth, as if those reads began at the place."""
        spans = intervals.merged([(self._position + 1, self._reach)])
        if not len(spans) and not len(self._steps.positions):
            return []
        rise = DepthSteps.of(np.array([-self._steps.changes.sum()], np.int32), self._position)
        return [ContigDepth(self._contig, sum_steps([rise, self._steps]), spans, 0, None)]


class _SplitReader:
    """Reads one input for one task: the lead-in, the split, and on until the task's range is covered."""

    def __init__(self, job: DepthJob[Result], source: ClusterInput, task: GenomeRange) -> None:
        self._reads = source.reads
        self._task = task
        self._rules = job.rules
        self._mark = cache(source.reads.mark)
        self._slice_size = slice_size_per_input(job.slice_size, len(job.inputs))
        self._precision = min(_SEAM_PRECISION, job.slice_size)
        self._checks = InputChecks(source.name, job.contigs, source.refusals)
        self._corrector = OverlapCorrector(job.rules.overlaps)
        self._over_start = _Overhang(task.start)
        self._over_stop = _Overhang(task.stop)
        self._first_seam = self._seam(task.start)
        self._last_seam = self._seam(task.stop) if task.stop < job.end else self._reads.size + 1
        self.state_at_end = b""

    def read_lead_in(self) -> bytes:
        """Returns the guess of the state at the first seam."""
        for part in self._parts_between(self._lead_in_start(), self._first_seam):
            self._over_start.add(part)
            self._over_stop.add(part)
        return self._state(self._over_start)

    def parts(self, with_records: set[int], with_counted: set[int]) -> Generator[ContigDepth, None, None]:
        """Enough for the depth within the task's range to be right. The sets are given the contigs that are met."""
        self._checks.with_records = with_records
        first_contig = self._task.start >> 32
        last_contig = (self._task.stop - 1) >> 32
        for part in chain(self._over_start.as_parts(), self._from_first_seam()):
            with_counted.add(part.contig)
            if first_contig <= part.contig <= last_contig:
                yield part

    def _from_first_seam(self) -> Iterator[ContigDepth]:
        for part in self._parts_between(self._first_seam, self._last_seam):
            self._over_stop.add(part)
            yield part
        self.state_at_end = self._state(self._over_stop)
        yield from self._corrected(self._past_last_seam())

    def _past_last_seam(self) -> Iterator[BatchDepth]:
        """A seam lies a little before its place, so some reads after it still begin in the range."""
        far_enough = self._task.stop
        if self._rules.extent is ReadExtent.FRAGMENT and contig_and_position(far_enough)[1] > 0:
            far_enough += FRAGMENT_REACH
        small_slices = min(8 * self._precision, self._slice_size)
        with closing(self._reads.depths(self._address(self._last_seam), NO_PLACE, small_slices)) as depths:
            for depth in depths:
                yield depth
                if self._checks.last_place >= far_enough:
                    return

    def _parts_between(self, first: int, last: int) -> Iterator[ContigDepth]:
        begin, end = self._address(first), self._address(last)
        if end < begin:
            raise self._unsorted()
        with closing(self._reads.depths(begin, end, self._slice_size)) as depths:
            yield from self._corrected(depths)

    def _corrected(self, depths: Iterable[BatchDepth]) -> Iterator[ContigDepth]:
        return map(self._corrector.corrected, self._checks.checked_parts(depths))

    def _state(self, overhang: _Overhang) -> bytes:
        """A digest of all that the records before a seam mean for the depth from the seam's place on."""
        last = self._checks.last_place
        if last and last >= overhang.place:
            raise self._unsorted()
        waiting = self._corrector.waiting_state(*contig_and_position(last))
        return _digest([last.to_bytes(8), overhang.to_bytes(), waiting])

    def _unsorted(self) -> InputError:
        """A false seam gives this error too, so the driver believes it only of a task that has no last seam."""
        return InputError(self._checks.name, "it is not sorted by position. Run samtools sort")

    def _address(self, at: int) -> int:
        return self._mark(at).address if at else 0

    def _seam(self, place: int) -> int:
        return seek_before(place, self._mark, self._reads.size, self._precision)

    def _lead_in_start(self) -> int:
        """Goes back far enough to hold a record, and until the reads there seem to end before the task's range."""
        seam = self._first_seam
        size = max(
            (self._last_seam - seam) // _SPLIT_PER_LEAD_IN,
            self._precision,
            _lead_in_for_mates(self._reads, seam, self._rules),
        )
        seam_address = self._address(seam)
        while size < seam and (
            self._address(seam - size) >= seam_address or self._reads.sample(seam - size).reach > self._task.start
        ):
            size *= 2
        return max(seam - size * 4**self._task.retries, 0)


def slice_size_per_input(slice_size: int, inputs: int) -> int:
    """Every input has slices in flight at once, so they share the room."""
    return max(slice_size // inputs, min(slice_size, 1 << 16))


def _lead_in_for_mates(reads: SeekableDepth, at: int, rules: DepthRules) -> int:
    """The bytes after which it no longer matters which reads were waiting for their mates."""
    mates_per_byte = reads.sample(at).mates_per_byte
    return int(reads_to_settle(rules.overlaps) / mates_per_byte) if mates_per_byte else 0


def _digest(values: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(value).digest() for value in values)).digest()


# The driver

_FinishedTask = tuple[GenomeRange, _TaskOutcome[Result]]


def render_genome(
    job: DepthJob[Result], safe_border: Callable[[int, int], int], engine: Engine, advance: Callable[[float], None]
) -> Iterator[RenderedRange[Result]]:
    """The output for the whole genome, in order. `safe_border` is that of a `DepthOutput`."""
    borders = _task_borders(job, safe_border, engine.workers)
    tasks = (GenomeRange(start, stop) for start, stop in pairwise([0, *borders, job.end]))
    for task, outcome in _run_and_prove(job, tasks, engine):
        yield from outcome.ranges
        advance(borders.get(task.stop, 1))


def _task_borders(job: DepthJob[Result], safe_border: Callable[[int, int], int], workers: int) -> dict[int, float]:
    """Places that divide the largest input evenly, each with the share of that input that lies before it."""
    reads = max((source.reads for source in job.inputs), key=lambda reads: reads.size)
    count = _task_count(job, workers)
    borders = {}
    previous = 0
    for number in range(1, count):
        place = reads.mark(reads.size * number // count).place
        contig, position = contig_and_position(place)
        if place == NO_PLACE or contig >= len(job.contigs):
            continue
        is_short = place - max(previous, contig << 32) < _LEAD_INS_IN_TASK * FRAGMENT_REACH
        if job.rules.extent is ReadExtent.FRAGMENT and is_short:
            position = 0  # a border inside a contig costs reading FRAGMENT_REACH bases twice
        position = max(min(position, job.contigs[contig][1] - 1), 0)
        place = contig << 32 | safe_border(contig, position)
        if place > previous:
            borders[place] = number / count
            previous = place
    return borders


def _task_count(job: DepthJob[Result], workers: int) -> int:
    """Whole rounds of the workers, but not so many tasks that the lead-ins are much of the work."""
    total = sum(source.reads.size for source in job.inputs)
    lead_in = job.slice_size * len(job.inputs) // 8 + 1
    lead_in += sum(_lead_in_for_mates(source.reads, source.reads.size // 2, job.rules) for source in job.inputs)
    rounds_by_size = max(math.ceil(total / (_SLICES_IN_TASK * job.slice_size) / workers), 2)
    rounds = min(rounds_by_size, total // (_LEAD_INS_IN_TASK * lead_in) // workers)
    return rounds * workers or min(workers, total // lead_in)


def _run_and_prove(
    job: DepthJob[Result], tasks: Iterator[GenomeRange], engine: Engine
) -> Iterator[_FinishedTask[Result]]:
    """The first task needs no guess, and each task that is proved can prove the next."""
    proved_state = None
    while round_of_tasks := list(islice(tasks, _TASKS_IN_ROUND * engine.workers)):
        unproved: Iterator[_FinishedTask[Result]] = zip(round_of_tasks, engine.map(job, round_of_tasks), strict=True)
        while finished := next(unproved, None):
            task, outcome = finished
            if task.start and outcome.guess_at_start != proved_state:
                unproved = _retry_wrong_guesses(job, [finished, *unproved], proved_state, engine)
            elif not outcome.fault:
                proved_state = outcome.state_at_end
                yield finished
            elif task.stop < job.end:
                # The fault may lie in the last seam, which is a guess too. One task for all the rest has no such seam.
                tasks = iter([task._replace(stop=job.end, retries=task.retries + 1)])
                unproved = iter([])
            else:
                raise outcome.fault


def _retry_wrong_guesses(
    job: DepthJob[Result], finished: Iterable[_FinishedTask[Result]], state: bytes | None, engine: Engine
) -> Iterator[_FinishedTask[Result]]:
    """The same tasks, after running again with a longer lead-in each one that disagrees with the one before it."""
    tasks: list[tuple[GenomeRange, _TaskOutcome[Result] | None]] = []
    for task, outcome in finished:
        assert task.retries < 64, "a lead-in from the start of the input is no guess"
        if state is not None and outcome.guess_at_start != state:
            tasks.append((task._replace(retries=task.retries + 1), None))
        else:
            tasks.append((task, outcome))
        state = outcome.state_at_end
    redone = engine.map(job, [task for task, outcome in tasks if outcome is None])
    return ((task, outcome or next(redone)) for task, outcome in tasks)
