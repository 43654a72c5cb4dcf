"""What insertions and deletions do to proteins."""

from functools import lru_cache
from itertools import groupby, pairwise, product
from operator import itemgetter
from typing import NamedTuple

from mutstore.genome._translate import indel_rows
from mutstore.genome.annotation import Proteome, complement, residue_of
from mutstore.genome.calls import NO_DEPTH, ROUNDING, Call
from mutstore.genome.codons import MAJORITY, ContigSample
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.reference import Reference

# Read aligners write crowded substitutions as gaps that undo each other. Within so many bases those are no frameshift.
COMPENSATING_INDEL_WINDOW = 24

_CACHE_SIZE = 8192  # samples share their indels
_INSERTION = MutationKind.INS.value


class CodingIndel(NamedTuple):
    """An indel as one gene reads it: the slots from `first` up to `end` give way to `inserted`."""

    gene: int
    first: int
    end: int
    inserted: tuple[str, ...]  # several of one length, if the consensus had IUPAC codes there
    fraction: float
    depth: int
    is_undone: bool = False  # by the gaps beside it, which may lie outside the gene

    @property
    def shift(self) -> int:
        return (len(self.inserted[0]) - (self.end - self.first)) % 3


class IndelEffects(NamedTuple):
    """In the places of a proteome."""

    calls: list[Call]
    unread: list[tuple[int, int]]
    taken: dict[int, float]  # the fraction of molecules whose codon there the indels decide
    hidden: set[int]  # where most molecules have an indel, and the codon of the others cannot be told


def indel_effects(reference: Reference, sample: ContigSample) -> IndelEffects:
    effects, proteome = IndelEffects([], [], {}, set()), sample.proteome
    for gene, own in groupby(sorted(_coding_indels(reference, sample)), key=itemgetter(0)):
        first_place, last_place = proteome.whole[gene].tolist()
        shift = since = 0
        for indel in own:
            if indel.first == 3 * first_place or indel.end == 3 * last_place + 3:
                _cut_off_end(sample, indel, effects)
            elif not (own_shift := indel.shift):
                _in_frame(sample, indel, effects)
            elif indel.fraction < MAJORITY:
                effects.calls.append(_frameshift(proteome, indel))
            else:
                if not shift:
                    since = indel.first // 3
                    effects.calls.extend([] if indel.is_undone else [_frameshift(proteome, indel)])
                if not (shift := (shift + own_shift) % 3):
                    effects.unread.append((since, max((indel.end - 1) // 3, since)))
        if shift:
            effects.unread.append((since, last_place))
    return effects


def _coding_indels(reference: Reference, sample: ContigSample) -> list[CodingIndel]:
    proteome, insertions, found = sample.proteome, sample.calls.insertions, []
    uncertain: dict[tuple[int, int], tuple[int, int, list[str]]] = {}
    rows = indel_rows(sample.call_bytes)
    undone = _undone(rows, insertions) if len(rows) > 1 else ()
    for position, kind, allele, fraction, depth in rows:
        deleted, bases = (0, insertions[allele]) if kind == _INSERTION else (allele, "")
        if fraction:
            read = _as_read(reference, proteome, position, deleted, (bases,), fraction, depth)
            found += [indel._replace(is_undone=True) for indel in read] if position in undone else read
        elif "N" not in bases or len(bases) % 3 == 0:  # a run of N has no sure length
            uncertain.setdefault((position, len(bases)), (deleted, depth, []))[2].append(bases)
    for (position, _), (deleted, depth, spellings) in uncertain.items():
        found += _as_read(reference, proteome, position, deleted, tuple(spellings), 1.0, depth)
    return found


def _undone(rows: list[tuple[int, int, int, float, int]], insertions: tuple[str, ...]) -> set[int]:
    """The positions of the gaps that most reads have, and that keep the frame together with those soon after them."""
    gaps = sorted(
        (position, len(insertions[allele]) if kind == _INSERTION else -allele)
        for position, kind, allele, fraction, depth in rows
        if depth != NO_DEPTH and fraction >= MAJORITY
    )
    undone: set[int] = set()
    run: list[tuple[int, int]] = []
    for gap in gaps:
        run = [other for other in run if gap[0] - other[0] <= COMPENSATING_INDEL_WINDOW] + [gap]
        if not sum(growth for _, growth in run) % 3:
            undone.update(position for position, _ in run)
            run = []
    return undone


@lru_cache(maxsize=_CACHE_SIZE)
def _as_read(
    reference: Reference,
    proteome: Proteome,
    position: int,
    deleted: int,
    spellings: tuple[str, ...],
    fraction: float,
    depth: int,
) -> list[CodingIndel]:
    mutation = Mutation(
        proteome.contig, position, MutationKind.DEL if deleted else MutationKind.INS, spellings[0], deleted
    )
    backwards = tuple(complement(bases)[::-1] for bases in spellings)
    return [
        CodingIndel(gene, first, end, backwards if proteome.genes[gene].reverse else spellings, fraction, depth)
        for gene, first, end in _slots_changed(reference, proteome, mutation)
    ]


@lru_cache(maxsize=_CACHE_SIZE)
def _slots_changed(reference: Reference, proteome: Proteome, mutation: Mutation) -> list[tuple[int, int, int]]:
    """An indel in a repeat that could as well lie outside a gene leaves that gene alone."""
    spans = _by_gene(proteome, mutation)
    every = list(placements(reference, mutation)) if spans else [mutation]
    ends = [_by_gene(proteome, other) for other in {every[0], every[-1]} - {mutation}]
    return [(gene, *span) for gene, span in spans.items() if all(gene in end for end in ends)]


def _by_gene(proteome: Proteome, mutation: Mutation) -> dict[int, tuple[int, int]]:
    spans, every = {}, proteome.layout.slots_of(mutation.position, mutation.stop)
    for gene, own in groupby(every, lambda slot: proteome.gene_numbers.item(slot // 3)):
        slots = list(own)
        if mutation.deleted:
            spans[gene] = slots[0], slots[0] + len(slots)
        elif between := [b for a, b in pairwise(slots) if b == a + 1]:
            spans[gene] = between[0], between[0]
    return spans


@lru_cache(maxsize=_CACHE_SIZE)
def _frameshift(proteome: Proteome, indel: CodingIndel) -> Call:
    return _call(proteome, indel, indel.first // 3, MutationKind.FS, "X")


def _call(proteome: Proteome, indel: CodingIndel, place: int, kind: MutationKind, residues: str = "") -> Call:
    mutation = Mutation(proteome.contig, place, kind, residues, int(kind is MutationKind.DEL))
    return Call(mutation, indel.fraction, indel.depth)


def _take(effects: IndelEffects, indel: CodingIndel, places: range) -> None:
    for place in places:
        effects.taken[place] = effects.taken.get(place, 0) + indel.fraction


def _cut_off_end(sample: ContigSample, indel: CodingIndel, effects: IndelEffects) -> None:
    """A deletion over a gene's start or end shifts no frame within it."""
    whole = range(-(-indel.first // 3), indel.end // 3)
    effects.calls.extend(_call(sample.proteome, indel, place, MutationKind.DEL) for place in whole)
    _take(effects, indel, whole)
    if indel.fraction >= MAJORITY:
        effects.unread.extend((slot // 3, slot // 3) for slot in (indel.first, indel.end) if slot % 3)


def _in_frame(sample: ContigSample, indel: CodingIndel, effects: IndelEffects) -> None:
    place, frame = divmod(indel.first, 3)
    touched = range(place, -(-indel.end // 3))  # empty for an insertion between codons
    heads: tuple[str, ...] = ("",)
    tails = heads
    if frame:
        first, last = touched[0], touched[-1]
        heads, first_in_doubt = sample.beside_indel(first, range(frame), indel.fraction)
        tails, last_in_doubt = sample.beside_indel(last, range(frame, 3), indel.fraction)
        for doubted in [first] * first_in_doubt + [last] * last_in_doubt:
            if indel.fraction > MAJORITY:
                effects.hidden.add(doubted)
            else:
                effects.unread.append((doubted, doubted))
        if max(effects.taken.get(first, 0), effects.taken.get(last, 0)) + indel.fraction > 1 + ROUNDING:
            heads = ("N" * frame,)  # another indel of the same molecules has changed these bases
    _take(effects, indel, touched)
    calls, unread = _spelled_anew(sample.proteome, indel, heads, tails)
    effects.calls.extend(calls)
    effects.unread.extend(unread)


@lru_cache(maxsize=_CACHE_SIZE)
def _spelled_anew(
    proteome: Proteome, indel: CodingIndel, heads: tuple[str, ...], tails: tuple[str, ...]
) -> tuple[list[Call], list[tuple[int, int]]]:
    """The calls and unread places that an in-frame indel gives, between these remains of its first and last codon."""
    place, frame = divmod(indel.first, 3)
    touched = range(place, -(-indel.end // 3))
    residues = _translated(list(map("".join, product(heads, indel.inserted, tails))), proteome.genes[indel.gene].code)
    calls, unread, goes_first = [], [], False
    if frame:
        # The codon made of what is left goes where it changes nothing, else to the side that gave two of its bases.
        first, last = (chr(proteome.residues[other]) for other in (touched[0], touched[-1]))
        goes_first = residues[0] == first or (residues[-1] != last and frame == 2)
        kept, residue = (touched[0], residues[0]) if goes_first else (touched[-1], residues[-1])
        if residue == "X":
            unread = [(kept, kept)] * (indel.fraction >= MAJORITY)
        elif residue != chr(proteome.residues[kept]):
            calls.append(_call(proteome, indel, kept, MutationKind.MUT, residue))
        residues, touched = (residues[1:], touched[1:]) if goes_first else (residues[:-1], touched[:-1])
    calls += [_call(proteome, indel, other, MutationKind.DEL) for other in touched]
    if residues:
        calls.append(_call(proteome, indel, place if goes_first else place - 1, MutationKind.INS, residues))
    return calls, unread


def _translated(spellings: list[str], code: str) -> str:
    """X where the spellings differ in residue."""
    options = ({residue_of(bases[at : at + 3], code) for bases in spellings} for at in range(0, len(spellings[0]), 3))
    return "".join(residues.pop() if len(residues) == 1 else "X" for residues in options)
