"""What some fragments say of one contig, in a form that can be added up in any order. Positions are 0-based."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.pileup._events import EVENT, summed

Events = NDArray[Any]


class DepthSteps(NamedTuple):
    """Where depth changes, in order, and by how much. Their running sum is the depth."""

    positions: NDArray[np.int64]
    changes: NDArray[Any]

    @staticmethod
    def of(changes: NDArray[Any], origin: int) -> "DepthSteps":
        positions = np.flatnonzero(changes != 0)
        return DepthSteps(positions + origin, changes.take(positions))

    def split(self, position: int) -> tuple["DepthSteps", "DepthSteps"]:
        cut = self.positions.searchsorted(position)
        return DepthSteps(self.positions[:cut], self.changes[:cut]), DepthSteps(
            self.positions[cut:], self.changes[cut:]
        )


def dense_changes(several: Sequence[DepthSteps], start: int, stop: int, kind: type = np.int32) -> NDArray[Any]:
    """The summed change at each position from start up to stop, between which all the steps lie."""
    changes: NDArray[Any] = np.zeros(stop - start, kind)
    for steps in several:
        np.add.at(changes, steps.positions - start, steps.changes)
    return changes


class AlleleCounts(NamedTuple):
    """Events are rows of (left, right, allele, shift, count), where `count` is a number of fragments.

    The constants named here are those of `_fragments`.
    """

    steps: list[DepthSteps]
    poor: list[
        DepthSteps
    ]  # not summed along the contig: a position's bases of each poor class, in CLASS_BITS bits each
    # The letter `allele` at `left`, or NO_LETTER. `shift` holds its class of quality, then its strands.
    substitutions: Events
    # `left` and `right` are the bases on either side of all of an indel's equivalent placements. `shift` holds how far
    # to the right of the first it was aligned, then its strands. Or it is DISPUTED: the fragment's other read did not
    # have it. Or UNSPANNED: a read has it from `left` to `right`, and ends before its site does.
    indels: Events
    spans: Events  # read without a break from `left` to `right`; where mates overlap, the count is negative
    ends: Events  # reads whose outermost base is `left`; `allele` is the kind of end
    long_insertions: dict[tuple[int, int], str]  # by left and allele

    @staticmethod
    def joined(several: Sequence["AlleleCounts"]) -> "AlleleCounts":
        if len(several) == 1:
            return several[0]
        return AlleleCounts(
            [steps for counts in several for steps in counts.steps],
            [poor for counts in several for poor in counts.poor],
            concatenate_events([counts.substitutions for counts in several]),
            concatenate_events([counts.indels for counts in several]),
            concatenate_events([counts.spans for counts in several]),
            concatenate_events([counts.ends for counts in several]),
            {key: bases for counts in several for key, bases in counts.long_insertions.items()},
        )

    @property
    def size(self) -> int:
        events = len(self.substitutions) + len(self.indels) + len(self.spans) + len(self.ends)
        return events + sum(len(steps.positions) for steps in (*self.steps, *self.poor))

    def compacted(self) -> "AlleleCounts":
        """The same counts, in a size that depends on the stretch they cover and not on its depth."""
        substitutions, indels, spans, ends = map(summed, (self.substitutions, self.indels, self.spans, self.ends))
        return AlleleCounts(
            _added(self.steps), _added(self.poor), substitutions, indels, spans, ends, self.long_insertions
        )

    def split(self, position: int) -> tuple["AlleleCounts", "AlleleCounts"]:
        """What bears on the sites that begin before a position, and what on the others. A span may bear on both."""
        steps, poor = ([steps.split(position) for steps in several] for several in (self.steps, self.poor))
        substitutions, indels, ends = (_halves(of, position) for of in (self.substitutions, self.indels, self.ends))
        spans = self.spans, self.spans.compress(self.spans["right"] > position)
        later = {key: bases for key, bases in self.long_insertions.items() if key[0] >= position}
        before, after = (
            AlleleCounts(
                [halves[side] for halves in steps if len(halves[side].positions)],
                [halves[side] for halves in poor if len(halves[side].positions)],
                substitutions[side],
                indels[side],
                spans[side],
                ends[side],
                later if side else self.long_insertions,
            )
            for side in (0, 1)
        )
        return before, after


def _halves(events: Events, position: int) -> tuple[Events, Events]:
    before = events["left"] < position
    return events.compress(before), events.compress(~before)


def _added(several: list[DepthSteps]) -> list[DepthSteps]:
    several = [steps for steps in several if len(steps.positions)]
    if len(several) <= 1:
        return several
    start, last = min(int(s.positions[0]) for s in several), max(int(s.positions[-1]) for s in several)
    return [DepthSteps.of(dense_changes(several, start, last + 1, several[0].changes.dtype.type), start)]


def concatenate_events(tables: Sequence[Events]) -> Events:
    # numpy joins tables field by field, several times more slowly.
    return np.frombuffer(b"".join([table.view(np.uint8).data for table in tables]), EVENT)
