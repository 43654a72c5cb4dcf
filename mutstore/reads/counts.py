"""What some fragments say of one contig, in a form that can be added up in any order. Positions are 0-based."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads._events import EVENT, summed

Events = NDArray[Any]


class Steps(NamedTuple):
    """Where depth changes, in order, and by how much. Their running sum is the depth."""

    positions: NDArray[np.int64]
    changes: NDArray[np.int32]

    @staticmethod
    def of(changes: NDArray[np.int32], origin: int) -> "Steps":
        positions = np.flatnonzero(changes != 0)
        return Steps(positions + origin, changes.take(positions))

    def split(self, position: int) -> tuple["Steps", "Steps"]:
        cut = self.positions.searchsorted(position)
        return Steps(self.positions[:cut], self.changes[:cut]), Steps(self.positions[cut:], self.changes[cut:])


def laid_out(several: Sequence[Steps], start: int, stop: int) -> NDArray[np.int32]:
    """The summed change at each position from start up to stop, between which all the steps lie."""
    changes = np.zeros(stop - start, np.int32)
    for steps in several:
        np.add.at(changes, steps.positions - start, steps.changes)
    return changes


class Counts(NamedTuple):
    """Events are rows of (left, right, allele, shift, count), where `count` is a number of fragments."""

    steps: list[Steps]
    substitutions: Events  # the letter `allele` at `left`
    # `left` and `right` are the bases on either side of all of an indel's equivalent placements. It was aligned
    # `shift` bases to the right of the first, or the shift is DISPUTED: the fragment's other read did not have it.
    indels: Events
    spans: Events  # read without a break from `left` to `right`; where mates overlap, the count is negative
    long_insertions: dict[tuple[int, int], str]  # by left and allele

    @staticmethod
    def joined(several: Sequence["Counts"]) -> "Counts":
        if len(several) == 1:
            return several[0]
        return Counts(
            [steps for counts in several for steps in counts.steps],
            end_to_end([counts.substitutions for counts in several]),
            end_to_end([counts.indels for counts in several]),
            end_to_end([counts.spans for counts in several]),
            {key: bases for counts in several for key, bases in counts.long_insertions.items()},
        )

    @property
    def size(self) -> int:
        events = len(self.substitutions) + len(self.indels) + len(self.spans)
        return events + sum(len(steps.positions) for steps in self.steps)

    def compacted(self) -> "Counts":
        """The same counts, in a size that depends on the stretch they cover and not on its depth."""
        steps = [steps for steps in self.steps if len(steps.positions)]
        if len(steps) > 1:
            start, last = min(int(s.positions[0]) for s in steps), max(int(s.positions[-1]) for s in steps)
            steps = [Steps.of(laid_out(steps, start, last + 1), start)]
        return Counts(steps, summed(self.substitutions), summed(self.indels), summed(self.spans), self.long_insertions)

    def split(self, position: int) -> tuple["Counts", "Counts"]:
        """What bears on the sites that begin before a position, and what on the others. A span may bear on both."""
        halves = [steps.split(position) for steps in self.steps]
        substituted, begun = self.substitutions["left"] < position, self.indels["left"] < position
        return (
            Counts(
                [before for before, _ in halves],
                self.substitutions.compress(substituted),
                self.indels.compress(begun),
                self.spans,
                self.long_insertions,
            ),
            Counts(
                [after for _, after in halves if len(after.positions)],
                self.substitutions.compress(~substituted),
                self.indels.compress(~begun),
                self.spans.compress(self.spans["right"] > position),
                {key: bases for key, bases in self.long_insertions.items() if key[0] >= position},
            ),
        )


def end_to_end(tables: Sequence[Events]) -> Events:
    # numpy joins tables field by field, several times more slowly.
    return np.frombuffer(b"".join([table.view(np.uint8).data for table in tables]), EVENT)
