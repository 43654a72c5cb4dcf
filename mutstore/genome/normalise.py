"""The one normaliser: every loader and every query names an indel through it."""

from collections.abc import Iterator

import numpy as np

from mutstore.genome.calls import ROUNDING, Call, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.reference import Reference

# A substitution below this fraction may be noise or another strain, so it does not hold an indel in place.
_MAJORITY = 0.5


def left_aligned(reference: Reference, mutation: Mutation, barrier: int = 0) -> Mutation:
    """The leftmost way to write an indel that leaves positions up to `barrier` as they are."""
    contig, position, kind, bases, deleted = mutation
    fetch = reference.fetch
    if kind is MutationKind.DEL:
        while position - 1 > barrier and fetch(contig, position - 1, position - 1) == fetch(
            contig, position + deleted - 1, position + deleted - 1
        ):
            position -= 1
    elif kind is MutationKind.INS:
        turns = 0
        while position > barrier and fetch(contig, position, position) == bases[-1 - turns]:
            position, turns = position - 1, (turns + 1) % len(bases)
        bases = bases[len(bases) - turns :] + bases[: len(bases) - turns]
    return Mutation(contig, position, kind, bases, deleted)


def placements(reference: Reference, mutation: Mutation) -> Iterator[Mutation]:
    """Every way to write a mutation, from left to right. Only an indel in a repeat has several."""
    contig, position, kind, bases, deleted = left_aligned(reference, mutation)
    while True:
        yield Mutation(contig, position, kind, bases, deleted)
        if kind is MutationKind.DEL:
            leaving, entering = reference.fetch(contig, position, position), position + deleted
        else:
            leaving, entering = bases[0], position + 1
            bases = bases[1:] + leaving
        if kind is MutationKind.MUT or reference.fetch(contig, entering, entering) != leaving:
            return
        position += 1


def normalised(reference: Reference, contig: str, calls: Calls, unread: Intervals) -> Calls:
    """One sample's calls with each indel as far left as the sample allows, and in canonical order.

    An indel stops at an unread base, at a majority substitution, and at any call that must share a molecule with it
    (their fractions add up to more than 1). Indels that arrive at one place are one allele: their fractions add.
    """
    is_indel = calls.table["kind"] != MutationKind.MUT
    if not is_indel.any():
        return calls.canonical()
    indels = _whole_events(sorted(calls.where(is_indel).on(contig), key=_first_changed))
    leftmost = [left_aligned(reference, call.mutation) for call in indels]
    if len({*leftmost}) == len(leftmost) and leftmost == [call.mutation for call in indels]:
        unchanged = len(indels) == np.count_nonzero(is_indel)
        return (calls if unchanged else Calls.joined([calls.where(~is_indel), Calls.of(indels)])).canonical()

    substitutions = calls.where(~is_indel).canonical()
    placed: dict[Mutation, Call] = {}
    in_order: list[Call] = []
    for call, mutation in zip(indels, leftmost, strict=True):
        if mutation != call.mutation:
            barrier = max(
                _last_unread(unread, _first_changed(call) - 1),
                _last_substitution(substitutions, call, mutation.position),
                _last_indel(in_order, call, mutation.position),
            )
            mutation = left_aligned(reference, call.mutation, barrier)
        if same := placed.get(mutation):
            call = Call(mutation, min(same.fraction + call.fraction, 1.0), max(same.depth, call.depth))
        placed[mutation] = call._replace(mutation=mutation)
        in_order.append(placed[mutation])
    return Calls.joined([substitutions, Calls.of(placed.values())]).canonical()


def _first_changed(call: Call) -> int:
    return call.mutation.position + (call.mutation.kind is MutationKind.INS)


def _whole_events(indels: list[Call]) -> list[Call]:
    """Joins deletions that touch and that every molecule has: some tools list a deletion base by base."""
    events: list[Call] = []
    for call in indels:
        last = events[-1] if events else call
        both_fixed = (
            last.fraction == call.fraction == 1 and last.mutation.kind is call.mutation.kind is MutationKind.DEL
        )
        if both_fixed and last.mutation.stop + 1 == call.mutation.position:
            whole = last.mutation._replace(deleted=last.mutation.deleted + call.mutation.deleted)
            events[-1] = Call(whole, 1.0, min(last.depth, call.depth))
        else:
            events.append(call)
    return events


def _last_unread(unread: Intervals, position: int) -> int:
    index = int(unread[:, 0].searchsorted(position, "right"))
    return min(int(unread[index - 1, 1]), position) if index else 0


def _last_substitution(substitutions: Calls, indel: Call, leftmost: int) -> int:
    table = substitutions.table
    first, last = table["position"].searchsorted(np.array([leftmost, _first_changed(indel)], np.uint32))
    passed = table[first:last]
    holding = passed[(passed["fraction"] >= _MAJORITY) | (passed["fraction"] + indel.fraction > 1)]
    return int(holding["position"][-1]) if len(holding) else 0


def _last_indel(placed: list[Call], indel: Call, leftmost: int) -> int:
    for other in reversed(placed):
        # One base stays between the two, or they would read as a single event.
        barrier = other.mutation.stop + (other.mutation.kind is MutationKind.DEL)
        if barrier < leftmost:
            break
        if other.fraction + indel.fraction > 1 + ROUNDING:
            return barrier
    return 0
