import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mutstore.genome import intervals
from mutstore.genome.calls import Call, Calls
from mutstore.genome.mutation import Mutation
from mutstore.genome.normalise import left_aligned, normalised, placements
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import pack_part, unpack_depth, unpack_part
from mutstore.genome.reference import Reference

REPEAT = Reference.from_sequences({"c": "GCAAAAAAAAAATG"})


def applied(bases, mutation):
    start = mutation.position - bool(mutation.deleted)
    return bases[:start] + mutation.bases + bases[start + mutation.deleted :]


@given(st.text("AC", min_size=5, max_size=14), st.data())
def test_placements_are_all_the_indels_that_give_the_same_sequence(bases, data):
    reference = Reference.from_sequences({"c": bases})
    every = [Mutation.deletion("c", p, p + n - 1) for n in (1, 2, 3) for p in range(1, len(bases) - n + 2)]
    every += [Mutation.insertion("c", p, s) for p in range(len(bases) + 1) for s in ("A", "C", "AC", "CA", "AA", "CC")]
    mutation = data.draw(st.sampled_from(every))
    same = sorted(other for other in every if applied(bases, other) == applied(bases, mutation))
    assert list(placements(reference, mutation)) == same
    assert left_aligned(reference, mutation) == same[0]


def keys(*calls, unread=()):
    result = normalised(REPEAT, "c", Calls.of(calls), intervals.merged(unread))
    return {call.mutation.key(REPEAT): call.fraction for call in result.on("c")}


def test_an_indel_stops_at_a_substitution_an_unread_base_or_another_indel():
    deletion, insertion = Call(Mutation.deletion("c", 11, 11)), Call(Mutation.insertion("c", 11, "A"))
    substitution = Call(Mutation.substitution("c", 6, "G"))
    assert keys(deletion) == {"3-DEL-A": 1}
    assert keys(deletion, substitution) == {"6-MUT-G": 1, "7-DEL-A": 1}
    assert keys(insertion, substitution) == {"6-MUT-G": 1, "6-INS-A": 1}
    assert keys(deletion, unread=[(1, 1), (5, 6), (13, 14)]) == {"7-DEL-A": 1}
    assert keys(deletion, Call(Mutation.deletion("c", 7, 8))) == {"3-DEL-AA": 1, "6-DEL-A": 1}


def test_alleles_of_different_molecules_pass_each_other_and_equal_ones_add_up():
    one, other = Call(Mutation.deletion("c", 11, 11), 0.25), Call(Mutation.deletion("c", 8, 8), 0.25)
    longer, noise = Call(Mutation.deletion("c", 9, 10), 0.5), Call(Mutation.substitution("c", 5, "T"), 0.04)
    assert keys(one, other, longer, noise) == {"3-DEL-A": 0.5, "3-DEL-AA": 0.5, "5-MUT-T": 0.04}


def test_a_deletion_listed_base_by_base_is_one_event():
    assert keys(*(Call(Mutation.deletion("c", p, p)) for p in (11, 12, 13))) == {"11-DEL-AAT": 1}


PAIRS = st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), max_size=6)


def positions(pairs):
    return {position for start, stop in pairs for position in range(start, stop + 1)}


@given(PAIRS, PAIRS, st.integers(1, 15), st.integers(15, 30))
def test_intervals_act_as_sets(pairs, other_pairs, start, stop):
    one, other, span = intervals.merged(pairs), intervals.merged(np.array(other_pairs)), set(range(start, stop + 1))
    assert one.tolist() == intervals.merged(np.array(pairs)).tolist()
    assert one.tolist() == intervals.from_mask(np.isin(np.arange(1, 31), list(positions(pairs)))).tolist()
    assert positions(intervals.clipped(one, start, stop)) == positions(pairs) & span
    assert positions(intervals.complement(one, start, stop)) == span - positions(pairs)
    assert positions(intervals.without(one, other)) == positions(pairs) - positions(other_pairs)
    assert intervals.overlaps(one, [start], [stop])[0] == bool(positions(pairs) & span)


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=40), PAIRS)
def test_a_part_survives_packing(depths, unread):
    calls = [Call(Mutation.insertion("c", 0, "GT"), 0.1, 70_000), Call(Mutation.deletion("c", 2, 900))]
    part = SamplePart("c", 0, Calls.of(calls), intervals.merged(unread), np.array(depths, np.uint32))
    packed_calls, packed_depth = pack_part(part)
    assert list(unpack_part(packed_calls).calls.on("c")) == calls
    assert unpack_part(packed_calls).unread.tolist() == part.unread.tolist()
    assert unpack_depth(packed_depth).tolist() == depths
