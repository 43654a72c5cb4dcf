"""The driver's share of coverage on a cluster: it cuts the genome into stretches, and proves each task's guess."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise

from mutstore.engine.pool import Engine
from mutstore.reads.bam.batch import contig_and_position
from mutstore.reads.depth.cluster.seeking import NOWHERE
from mutstore.reads.depth.cluster.stretches import Job, Outcome, Rendered, Result, Stretch, lead_in_for_mates
from mutstore.reads.depth.rules import FRAGMENT_REACH, Extent

_Cut = Callable[[int, int], int]
_Tried = tuple[Stretch, Outcome[Result]]

_SLICES_IN_TASK = 32  # counted in compressed bytes
_OVERLAPS_IN_TASK = 4  # a task is this many times as long as what two tasks both read
_TASKS_IN_ROUND = 32  # for each core


def rendered(
    job: Job[Result], cut: _Cut, engine: Engine, advance: Callable[[float], None]
) -> Iterator[Rendered[Result]]:
    """The sections of the whole genome, in order."""
    shares = _cuts(job, cut, engine.workers)
    for stretch, outcome in _proved(job, (Stretch(*places) for places in pairwise([0, *shares, job.end])), engine):
        yield from outcome.sections
        advance(shares.get(stretch.stop, 1))


def _cuts(job: Job[Result], cut: _Cut, workers: int) -> dict[int, float]:
    """Places that part the largest input evenly, each with the share of it that lies before."""
    reads, count = max((own.reads for own in job.inputs), key=lambda reads: reads.size), _task_count(job, workers)
    cuts, last = {}, 0
    for number in range(1, count):
        if (place := reads.mark(reads.size * number // count).place) == NOWHERE:
            continue
        contig, position = contig_and_position(place)
        if contig >= len(job.contigs):
            continue
        if job.rules.extent is Extent.FRAGMENT and place - max(last, contig << 32) < _OVERLAPS_IN_TASK * FRAGMENT_REACH:
            position = 0
        if (place := contig << 32 | cut(contig, max(min(position, job.contigs[contig][1] - 1), 0))) > last:
            cuts[last := place] = number / count
    return cuts


def _task_count(job: Job[Result], workers: int) -> int:
    total = sum(own.reads.size for own in job.inputs)
    overlap = job.slice_size * len(job.inputs) // 8 + 1
    overlap += sum(lead_in_for_mates(own.reads, own.reads.size // 2, job.rules) for own in job.inputs)
    wanted = max(math.ceil(total / (_SLICES_IN_TASK * job.slice_size) / workers), 2)
    rounds = min(wanted, total // (_OVERLAPS_IN_TASK * overlap) // workers)
    return rounds * workers or min(workers, total // overlap)


def _proved(job: Job[Result], stretches: Iterator[Stretch], engine: Engine) -> Iterator[_Tried[Result]]:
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
    job: Job[Result], done: Iterable[_Tried[Result]], left: bytes | None, engine: Engine
) -> Iterator[_Tried[Result]]:
    """The same outcomes, but with a longer lead-in for each that disagrees with the one before it."""
    tried: list[tuple[Stretch, Outcome[Result] | None]] = []
    for stretch, outcome in done:
        assert stretch.effort < 64, "a lead-in from the start of the input is no guess"
        is_doubted = left is not None and outcome.arrived != left
        tried.append((stretch._replace(effort=stretch.effort + 1), None) if is_doubted else (stretch, outcome))
        left = outcome.left
    redone = engine.map(job, [stretch for stretch, outcome in tried if outcome is None])
    return ((stretch, outcome or next(redone)) for stretch, outcome in tried)
