"""Sparse counts of what some fragments show on one contig. They add up in any order. Positions are 0-based."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.pileup._events import EVENT, summed

Events = NDArray[Any]  # rows of EVENT: (left, right, allele, shift, count), where `count` is a number of fragments


class DepthSteps(NamedTuple):
    """Where depth changes, in order, and by how much. Their running sum is the depth."""

    positions: NDArray[np.int64]
    changes: NDArray[Any]

    @staticmethod
    def of(changes: NDArray[Any], origin: int) -> "DepthSteps":
        """From the change at every position, starting at `origin`."""
        positions = np.flatnonzero(changes != 0)
        return DepthSteps(positions + origin, changes.take(positions))

    def split(self, position: int) -> tuple["DepthSteps", "DepthSteps"]:
        """The steps before a position, and the rest."""
        cut = self.positions.searchsorted(position)
        return DepthSteps(self.positions[:cut], self.changes[:cut]), DepthSteps(
            self.positions[cut:], self.changes[cut:]
        )


def dense_changes(several: Sequence[DepthSteps], start: int, stop: int, kind: type = np.int32) -> NDArray[Any]:
    """The summed change at each position from start up to stop. All the steps must lie in that range."""
    changes: NDArray[Any] = np.zeros(stop - start, kind)
    for steps in several:
        np.add.at(changes, steps.positions - start, steps.changes)
    return changes


class AlleleCounts(NamedTuple):
    """What `_fragments.count_fragments` finds. The constants named here are that kernel's."""

    steps: list[DepthSteps]
    # Not steps, but values at single positions: the bases of each lower class of quality, in CLASS_BITS bits each.
    poor: list[DepthSteps]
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
        """The same counts, in a size that depends on the positions that they cover and not on the depth."""
        substitutions, indels, spans, ends = map(summed, (self.substitutions, self.indels, self.spans, self.ends))
        return AlleleCounts(
            _summed_steps(self.steps),
            _summed_steps(self.poor),
            substitutions,
            indels,
            spans,
            ends,
            self.long_insertions,
        )

    def split(self, position: int) -> tuple["AlleleCounts", "AlleleCounts"]:
        """The counts for the sites that begin before a position, and for the others. A span may be in both."""
        steps_before, steps_after = _split_steps(self.steps, position)
        poor_before, poor_after = _split_steps(self.poor, position)
        substitutions_before, substitutions_after = _split_events(self.substitutions, position)
        indels_before, indels_after = _split_events(self.indels, position)
        ends_before, ends_after = _split_events(self.ends, position)
        spans_after = self.spans.compress(self.spans["right"] > position)
        insertions_after = {key: bases for key, bases in self.long_insertions.items() if key[0] >= position}
        before = AlleleCounts(
            steps_before,
            poor_before,
            substitutions_before,
            indels_before,
            self.spans,
            ends_before,
            self.long_insertions,
        )
        after = AlleleCounts(
            steps_after, poor_after, substitutions_after, indels_after, spans_after, ends_after, insertions_after
        )
        return before, after


def _split_steps(several: list[DepthSteps], position: int) -> tuple[list[DepthSteps], list[DepthSteps]]:
    halves = [steps.split(position) for steps in several]
    return _not_empty(before for before, _ in halves), _not_empty(after for _, after in halves)


def _split_events(events: Events, position: int) -> tuple[Events, Events]:
    is_before = events["left"] < position
    return events.compress(is_before), events.compress(~is_before)


def _not_empty(several: Iterable[DepthSteps]) -> list[DepthSteps]:
    return [steps for steps in several if len(steps.positions)]


def _summed_steps(several: list[DepthSteps]) -> list[DepthSteps]:
    several = _not_empty(several)
    if len(several) <= 1:
        return several
    start = min(int(steps.positions[0]) for steps in several)
    stop = max(int(steps.positions[-1]) for steps in several) + 1
    return [DepthSteps.of(dense_changes(several, start, stop, several[0].changes.dtype.type), start)]


def concatenate_events(tables: Sequence[Events]) -> Events:
    # np.concatenate copies such tables field by field, which is several times slower.
    return np.frombuffer(b"".join([table.view(np.uint8).data for table in tables]), EVENT)
