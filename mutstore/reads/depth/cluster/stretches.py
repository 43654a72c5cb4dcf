"""One task on a cluster: the depth of a stretch of the genome, from only the reads in and near it.

In each input a seam is a record a little before a place, which any task finds alike by bisection. A task reads a
lead-in up to its first seam, to learn the tail that earlier reads leave over its stretch. That is a guess, and it
holds if the task before it, which reads on to the same seam, finds the same tail there.
"""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from mutstore.errors import InputError
from mutstore.reads.bam.batch import contig_and_position
from mutstore.reads.depth.checks import Checks
from mutstore.reads.depth.cluster.seeking import NOWHERE, Seekable
from mutstore.reads.depth.overlaps import MateOverlaps, reads_to_settle
from mutstore.reads.depth.partial import ContigPart, Partial
from mutstore.reads.depth.rules import FRAGMENT_REACH, DepthRules, Extent, Overlaps
from mutstore.reads.depth.runs import END, Runs, Section, side_by_side, with_contigs
from mutstore.reads.depth.stitch import Tail, stitched
from mutstore.reads.depth.targets import Contigs

Result = TypeVar("Result")
Render = Callable[[Iterator[Runs], Section, set[int]], Result]  # also given the contigs met so far that have records

_GRAIN = 1 << 15  # bytes, to within which a seam is sought
_LEAD_IN_SHARE = 16


class Stretch(NamedTuple):
    start: int  # a place
    stop: int
    effort: int = 0  # each step makes the lead-in four times as long


class Input(NamedTuple):
    name: Path
    refusals: Mapping[str, str]
    reads: Seekable


class Rendered(NamedTuple, Generic[Result]):
    section: Section
    result: Result
    # Of a contig that is shared with other tasks, and so was rendered as if it had reads:
    has_records: bool = False
    has_counted: bool = False


class Outcome(NamedTuple, Generic[Result]):
    arrived: bytes | None  # a digest of the tails at the first seam
    left: bytes | None  # and at the last
    sections: list[Rendered[Result]]
    fault: InputError | None = None


@dataclass(frozen=True)
class Job(Generic[Result]):
    inputs: Sequence[Input]
    contigs: Contigs
    rules: DepthRules
    slice_size: int
    render: Render[Result]

    @property
    def end(self) -> int:
        return len(self.contigs) << 32

    def __call__(self, stretch: Stretch) -> Outcome[Result]:
        arrived, with_records, counted = None, set[int](), set[int]()
        try:
            readers = [_Reader(self, own, stretch) for own in self.inputs]
            arrived = _digest(reader.lead_in() for reader in readers)
            with ExitStack() as stack:
                parts = [stack.enter_context(closing(reader.parts(with_records, counted))) for reader in readers]
                stream = side_by_side([stitched(own, Overlaps.TWICE) for own in parts])
                done = list(self._rendered(stream, stretch, with_records))
        except InputError as fault:
            return Outcome(arrived, None, [], fault)
        sections = [
            Rendered(section, result, section.contigs[0] in with_records, section.contigs[0] in counted)
            for section, result in done
        ]
        return Outcome(arrived, _digest(reader.left for reader in readers), sections)

    def _rendered(
        self, stream: Iterator[Runs], stretch: Stretch, with_records: set[int]
    ) -> Iterator[tuple[Section, Result]]:
        """It reads the stream to its end, whatever `render` takes of it."""
        sections = _sections(stretch)
        shared = [section.contigs[0] for section in sections if section.is_shared]
        stream = with_contigs(stream, shared, len(self.inputs))
        head = next(stream, None)

        def within(section: Section) -> Iterator[Runs]:
            nonlocal head
            while head and head.contig in section.contigs:
                if section.start < head.stop and head.start < section.stop:
                    yield head.between(section.start, section.stop)
                head = next(stream, None)

        for section in sections:
            yield section, self.render(own := within(section), section, with_records)
            for _ in own:
                pass


def _sections(stretch: Stretch) -> list[Section]:
    (first, start), (last, stop) = map(contig_and_position, stretch[:2])
    if first == last:
        return [Section(range(first, first + 1), start, stop)] * (start < stop)
    head, tail = Section(range(first, first + 1), start, END), Section(range(last, last + 1), 0, stop)
    whole = Section(range(first + bool(start), last))
    return [head] * bool(start) + [whole] * bool(whole.contigs) + [tail] * bool(stop)


class _Reader:
    """One input's share of a stretch."""

    def __init__(self, job: Job[Result], given: Input, stretch: Stretch) -> None:
        self._reads, self._stretch, self._rules = given.reads, stretch, job.rules
        self._mark = cache(given.reads.mark)
        self._slice_size = shared_size(job.slice_size, len(job.inputs))
        self._grain = min(_GRAIN, job.slice_size)
        self._checks = Checks(given.name, job.contigs, given.refusals)
        self._overlaps, self._tails = MateOverlaps(job.rules.overlaps), (Tail(stretch.start), Tail(stretch.stop))
        self._first = self._seam(stretch.start)
        self._last = self._seam(stretch.stop) if stretch.stop < job.end else self._reads.size + 1
        self.left = b""

    def lead_in(self) -> bytes:
        """Returns what it found at the first seam."""
        for part in self._between(self._lead_in_start(), self._first):
            for tail in self._tails:
                tail.add(part)
        return self._state(self._tails[0])

    def parts(self, with_records: set[int], counted: set[int]) -> Generator[ContigPart, None, None]:
        """Enough for the depth within the stretch to be right."""
        self._checks.with_records = with_records
        first, last = self._stretch.start >> 32, self._stretch.stop - 1 >> 32
        for part in chain(self._tails[0].as_parts(), self._own()):
            counted.add(part.contig)
            if first <= part.contig <= last:
                yield part

    def _own(self) -> Iterator[ContigPart]:
        for part in self._between(self._first, self._last):
            self._tails[1].add(part)
            yield part
        self.left = self._state(self._tails[1])
        yield from self._settled(self._read_on())

    def _read_on(self) -> Iterator[Partial]:
        stop = self._stretch.stop
        far_enough = stop + FRAGMENT_REACH * (
            self._rules.extent is Extent.FRAGMENT and contig_and_position(stop)[1] > 0
        )
        with closing(
            self._reads.partials(self._address(self._last), NOWHERE, min(8 * self._grain, self._slice_size))
        ) as partials:
            for found in partials:
                yield found
                if self._checks.last >= far_enough:
                    return

    def _between(self, first: int, last: int) -> Iterator[ContigPart]:
        begin, end = self._address(first), self._address(last)
        if end < begin:
            raise self._false_seam()
        with closing(self._reads.partials(begin, end, self._slice_size)) as partials:
            yield from self._settled(partials)

    def _settled(self, partials: Iterable[Partial]) -> Iterator[ContigPart]:
        return map(self._overlaps.settled, self._checks.parts(partials))

    def _state(self, tail: Tail) -> bytes:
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
        low, high = 0, self._reads.size
        while place and high - low > self._grain:
            middle = (low + high) // 2
            low, high = (middle, high) if self._mark(middle).place < place else (low, middle)
        return low

    def _lead_in_start(self) -> int:
        reads, first = self._reads, self._first
        size = max((self._last - first) // _LEAD_IN_SHARE, self._grain, lead_in_for_mates(reads, first, self._rules))
        seam = self._address(first)
        while size < first and (
            self._address(first - size) >= seam or reads.outlook(first - size).reach > self._stretch.start
        ):
            size *= 2
        return max(first - (size << 2 * self._stretch.effort), 0)


def shared_size(slice_size: int, inputs: int) -> int:
    """Every input has slices in flight at once, so they share the room."""
    return max(slice_size // inputs, min(slice_size, 1 << 16))


def lead_in_for_mates(reads: Seekable, at: int, rules: DepthRules) -> int:
    """The bytes after which it no longer matters what reads were waiting for their mates."""
    mates = reads.outlook(at).mates
    return int(reads_to_settle(rules.overlaps) / mates) if mates else 0


def _digest(several: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(own).digest() for own in several)).digest()
