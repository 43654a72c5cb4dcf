"""Turns a REF and ALT pair, as VCF writes them, into mutations, and checks REF against the reference."""

from itertools import accumulate
from operator import ne

from mutstore.genome.mutation import IUPAC, Mutation
from mutstore.genome.reference import Reference

_LONGEST_SHOWN = 40


def mutations_of(reference: Reference, contig: str, position: int, ref: str, alt: str) -> list[Mutation]:
    """The substitutions, and at most one indel, that turn `ref` at `position` into `alt`. Either may be empty.

    Indels are not yet left-aligned, since that depends on the sample's other calls. Letters of `alt` other than A, C,
    G and T are passed on for the caller to judge. Raises ValueError if `ref` is not what the reference has.
    """
    ref, alt = ref.upper(), alt.upper()
    check_ref(reference, contig, position, ref)
    if len(ref) == len(alt):
        return _substitutions(contig, position, ref, alt)

    # Trim the bases that both share. The first base is spared while the tail is trimmed, or an indel would move onto
    # the base that anchors it.
    tail = _common_prefix_length(ref[:0:-1], alt[:0:-1])
    ref, alt = ref[: len(ref) - tail], alt[: len(alt) - tail]
    head = _common_prefix_length(ref, alt)
    ref, alt = ref[head:], alt[head:]
    position += head

    deleted = max(len(ref) - len(alt), 0)
    inserted = max(len(alt) - len(ref), 0)
    gap = _best_gap(ref, alt)
    start = position + gap
    if deleted:
        indel = Mutation.deletion(contig, start, start + deleted - 1)
    else:
        indel = Mutation.insertion(contig, start - 1, alt[gap : gap + inserted])
    before = _substitutions(contig, position, ref[:gap], alt[:gap])
    after = _substitutions(contig, start + deleted, ref[gap + deleted :], alt[gap + inserted :])
    return [*before, indel, *after]


def check_ref(reference: Reference, contig: str, position: int, ref: str) -> None:
    """Raises ValueError unless the reference has the upper-case `ref` at `position`."""
    stop = position + len(ref) - 1
    if position < 1 or stop > reference.lengths[contig]:
        fault = f"lies outside the contig, which has {reference.lengths[contig]:,} bases"
    else:
        actual = reference.fetch(contig, position, stop)
        if actual == ref or all(map(_stands_for, ref, actual)):
            return
        fault = f"differs from the reference, which has {_abbreviated(actual)}"
    raise ValueError(
        f"REF {_abbreviated(ref)} at {contig}:{position} {fault}. Were the variants called against another reference?"
    )


def _stands_for(written: str, actual: str) -> bool:
    # VCF has no IUPAC codes, so where the reference has one a caller writes N or one of its bases.
    return written == actual or (actual in IUPAC and written in IUPAC[actual] + "N")


def _abbreviated(bases: str) -> str:
    return bases if len(bases) <= _LONGEST_SHOWN else f"{bases[:_LONGEST_SHOWN]}... ({len(bases):,} bases)"


def _substitutions(contig: str, position: int, ref: str, alt: str) -> list[Mutation]:
    pairs = enumerate(zip(ref, alt, strict=True), position)
    return [Mutation.substitution(contig, site, new) for site, (old, new) in pairs if old != new]


def _common_prefix_length(ref: str, alt: str) -> int:
    return [*map(ne, ref, alt), True].index(True)


def _best_gap(ref: str, alt: str) -> int:
    """The leftmost place for the gap that leaves the fewest substitutions."""
    before = accumulate(map(ne, ref, alt), initial=0)
    after = reversed([*accumulate(map(ne, reversed(ref), reversed(alt)), initial=0)])
    mismatches = [left + right for left, right in zip(before, after, strict=True)]
    return mismatches.index(min(mismatches))
