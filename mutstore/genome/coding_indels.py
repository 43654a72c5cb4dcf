"""What insertions and deletions do to proteins."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mutstore.genome.annotation import Proteome, complement, residue_of
from mutstore.genome.calls import Call
from mutstore.genome.codons import ContigSample
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.normalise import placements
from mutstore.genome.reference import Reference

MAJORITY = 0.5


class CodingIndel(NamedTuple):
    """An indel as one gene reads it: the slots from `first` up to `end` give way to `inserted`."""

    gene: int
    first: int
    end: int
    inserted: tuple[str, ...]  # several of one length, if the consensus had IUPAC codes there
    fraction: float
    depth: int

    @property
    def shift(self) -> int:
        return (len(self.inserted[0]) - (self.end - self.first)) % 3


class Effects(NamedTuple):
    """In the places of a proteome."""

    calls: list[Call]
    unread: list[tuple[int, int]]
    taken: dict[int, float]  # the fraction of molecules whose codon there the indels decide


def effects_of(reference: Reference, sample: ContigSample) -> Effects:
    effects = Effects([], [], {})
    for gene, own in groupby(sorted(_coding_indels(reference, sample)), key=lambda indel: indel.gene):
        first_place, last_place = sample.proteome.whole[gene].tolist()
        shift = since = 0
        for indel in own:
            place, reach = indel.first // 3, (indel.end - 1) // 3
            if indel.first == 3 * first_place or indel.end == 3 * last_place + 3:
                _cut_off_end(sample, indel, effects)
            elif not indel.shift:
                _in_frame(sample, indel, effects)
            elif indel.fraction < MAJORITY:
                effects.calls.append(_call(sample.proteome, indel, place, Kind.FS, "X"))
            else:
                if not shift:
                    since = place
                    effects.calls.append(_call(sample.proteome, indel, place, Kind.FS, "X"))
                if not (shift := (shift + indel.shift) % 3):
                    effects.unread.append((since, max(reach, since)))
        if shift:
            effects.unread.append((since, last_place))
    return effects


def _coding_indels(reference: Reference, sample: ContigSample) -> Iterator[CodingIndel]:
    # Kind.MUT is 0.
    calls = sample.calls.where(np.flatnonzero(sample.calls.table["kind"])).on(sample.proteome.contig)
    uncertain: dict[tuple[int, int], list[Call]] = {}
    groups = []
    for call in calls:
        if call.fraction:
            groups.append([call])
        elif "N" not in call.mutation.bases or len(call.mutation.bases) % 3 == 0:  # a run of N has no sure length
            uncertain.setdefault((call.mutation.position, len(call.mutation.bases)), []).append(call)
    for group in (*groups, *uncertain.values()):
        mutation, fraction, depth = group[0]
        for gene, first, end in _slots_changed(reference, sample.proteome, mutation):
            spellings = (call.mutation.bases for call in group)
            inserted = tuple(complement(bases)[::-1] if sample.proteome.reverse[gene] else bases for bases in spellings)
            yield CodingIndel(gene, first, end, inserted, fraction or 1.0, depth)


@lru_cache(maxsize=4096)  # samples share their indels
def _slots_changed(reference: Reference, proteome: Proteome, mutation: Mutation) -> list[tuple[int, int, int]]:
    """An indel in a repeat that could as well lie outside a gene leaves that gene alone."""
    every = list(placements(reference, mutation))
    leftmost, rightmost = (_by_gene(proteome, other) for other in (every[0], every[-1]))
    return [
        (gene, *span) for gene, span in _by_gene(proteome, mutation).items() if gene in leftmost and gene in rightmost
    ]


def _by_gene(proteome: Proteome, mutation: Mutation) -> dict[int, tuple[int, int]]:
    low, high = proteome.slot_positions.searchsorted([mutation.position, mutation.stop + 1])
    spans = {}
    for gene, own in groupby(
        sorted(proteome.slots[low:high].tolist()), lambda slot: int(proteome.gene_numbers[slot // 3])
    ):
        slots = list(own)
        if mutation.kind is Kind.DEL:
            spans[gene] = slots[0], slots[0] + len(slots)
        elif between := [b for a, b in zip(slots, slots[1:], strict=False) if b == a + 1]:  # noqa: RUF007
            spans[gene] = between[0], between[0]
    return spans


def _call(proteome: Proteome, indel: CodingIndel, place: int, kind: Kind, residues: str = "") -> Call:
    mutation = Mutation(proteome.contig, place, kind, residues, int(kind is Kind.DEL))
    return Call(mutation, indel.fraction, indel.depth)


def _take(effects: Effects, indel: CodingIndel, places: range) -> None:
    for place in places:
        effects.taken[place] = effects.taken.get(place, 0) + indel.fraction


def _cut_off_end(sample: ContigSample, indel: CodingIndel, effects: Effects) -> None:
    """A deletion over a gene's start or end shifts no frame within it."""
    whole = range(-(-indel.first // 3), indel.end // 3)
    effects.calls.extend(_call(sample.proteome, indel, place, Kind.DEL) for place in whole)
    _take(effects, indel, whole)
    if indel.fraction >= MAJORITY:
        effects.unread.extend((slot // 3, slot // 3) for slot in (indel.first, indel.end) if slot % 3)


def _in_frame(sample: ContigSample, indel: CodingIndel, effects: Effects) -> None:
    place, frame = divmod(indel.first, 3)
    touched = range(place, -(-indel.end // 3))  # empty for an insertion between codons
    head = tail = ""
    if frame:
        head, tail = sample.likeliest(touched[0])[:frame], sample.likeliest(touched[-1])[frame:]
        if any(effects.taken.get(other, 0) + indel.fraction > 1 + 1e-9 for other in (touched[0], touched[-1])):
            head = "N" * frame  # another indel of the same molecules has changed these bases
    _take(effects, indel, touched)
    calls, unread = _spelled_anew(sample.proteome, indel, head, tail)
    effects.calls.extend(calls)
    effects.unread.extend(unread)


@lru_cache(maxsize=4096)
def _spelled_anew(
    proteome: Proteome, indel: CodingIndel, head: str, tail: str
) -> tuple[list[Call], list[tuple[int, int]]]:
    """The calls and unread places that an in-frame indel gives, between these remains of its first and last codon."""
    place, frame = divmod(indel.first, 3)
    touched = range(place, -(-indel.end // 3))
    residues = _translated([head + bases + tail for bases in indel.inserted], proteome.genes[indel.gene].code)
    calls, unread, goes_first = [], [], False
    if frame:
        # The codon made of what is left goes where it changes nothing, else to the side that gave two of its bases.
        first, last = (chr(proteome.residues[other]) for other in (touched[0], touched[-1]))
        goes_first = residues[0] == first or (residues[-1] != last and frame == 2)
        kept, residue = (touched[0], residues[0]) if goes_first else (touched[-1], residues[-1])
        if residue == "X":
            unread = [(kept, kept)] * (indel.fraction >= MAJORITY)
        elif residue != chr(proteome.residues[kept]):
            calls.append(_call(proteome, indel, kept, Kind.MUT, residue))
        residues, touched = (residues[1:], touched[1:]) if goes_first else (residues[:-1], touched[:-1])
    calls += [_call(proteome, indel, other, Kind.DEL) for other in touched]
    if residues:
        calls.append(_call(proteome, indel, place if goes_first else place - 1, Kind.INS, residues))
    return calls, unread


def _translated(spellings: list[str], code: str) -> str:
    """X where the spellings differ in residue."""
    options = ({residue_of(bases[at : at + 3], code) for bases in spellings} for at in range(0, len(spellings[0]), 3))
    return "".join(residues.pop() if len(residues) == 1 else "X" for residues in options)
