"""What a sample's insertions and deletions do to its proteins: frameshifts, and residues lost, gained or changed.

`indel_effects` is the way in. Places and slots are the coordinates of `Proteome`. The helpers are cached, since the
samples of one load mostly have the same indels.
"""

from functools import lru_cache
from itertools import compress, groupby, pairwise, product
from operator import itemgetter
from typing import NamedTuple

from mutstore.genome._translate import indel_rows
from mutstore.genome.annotation import Proteome, complement, residue_of
from mutstore.genome.calls import NO_DEPTH, ROUNDING, Call
from mutstore.genome.codons import MAJORITY, ContigSample
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import placements
from mutstore.genome.reference import Reference

# Aligners often write a cluster of substitutions as an insertion and a deletion that cancel out. Indels that restore
# the frame within this many bases are therefore not reported as a frameshift.
COMPENSATING_INDEL_WINDOW = 24

_CACHE_SIZE = 8192
_INSERTION = MutationKind.INS.value


class CodingIndel(NamedTuple):
    """An indel within one gene: `inserted` replaces the slots from `first` up to, but not including, `end`."""

    gene: int  # its number in the proteome
    first: int
    end: int
    inserted: tuple[str, ...]  # several of one length, if the consensus had IUPAC codes there
    fraction: float
    depth: int
    is_compensated: bool = False  # nearby indels restore the frame; they may lie outside the gene

    @property
    def shift(self) -> int:
        """By how many bases it shifts the reading frame: 0, 1 or 2."""
        return (len(self.inserted[0]) - (self.end - self.first)) % 3


class IndelEffects(NamedTuple):
    """What all of a sample's indels on one contig do. Every position here is a place of the proteome."""

    calls: list[Call]
    unread: list[tuple[int, int]]  # such as the codons after a frameshift
    indel_fractions: dict[int, float]  # by place, the fraction of molecules whose codon an indel has changed
    obscured: set[int]  # where most molecules have an indel, and the codon of the others cannot be told


def indel_effects(reference: Reference, sample: ContigSample) -> IndelEffects:
    """After a frameshift that most molecules have, a gene is unread until another indel restores the frame."""
    proteome = sample.proteome
    effects = IndelEffects([], [], {}, set())
    for gene, indels in groupby(sorted(_coding_indels(reference, sample)), key=itemgetter(0)):
        first_place, last_place = proteome.whole[gene].tolist()
        total_shift = shifted_from = 0
        for indel in indels:
            shift = indel.shift
            if indel.first == 3 * first_place or indel.end == 3 * last_place + 3:
                _apply_end_deletion(sample, indel, effects)
            elif not shift:
                _apply_in_frame(sample, indel, effects)
            elif indel.fraction < MAJORITY:
                effects.calls.append(_frameshift(proteome, indel))
            else:
                if not total_shift:
                    shifted_from = indel.first // 3
                    if not indel.is_compensated:
                        effects.calls.append(_frameshift(proteome, indel))
                total_shift = (total_shift + shift) % 3
                if not total_shift:
                    effects.unread.append((shifted_from, max((indel.end - 1) // 3, shifted_from)))
        if total_shift:
            effects.unread.append((shifted_from, last_place))
    return effects


def _coding_indels(reference: Reference, sample: ContigSample) -> list[CodingIndel]:
    """Each of the sample's indels, once for every gene that it lies in."""
    proteome, insertions = sample.proteome, sample.calls.insertions
    indels: list[CodingIndel] = []
    # An insertion with IUPAC codes is stored as a call of fraction 0 for each sequence that it could be.
    # These are gathered by (position, length) as (bases deleted, depth, sequences).
    uncertain: dict[tuple[int, int], tuple[int, int, list[str]]] = {}
    rows = indel_rows(sample.call_bytes)
    compensated = _compensated_positions(rows, insertions) if len(rows) > 1 else ()
    for position, kind, allele, fraction, depth in rows:
        deleted, bases = (0, insertions[allele]) if kind == _INSERTION else (allele, "")
        if fraction:
            in_genes = _in_genes(reference, proteome, position, deleted, (bases,), fraction, depth)
            if position in compensated:
                in_genes = [indel._replace(is_compensated=True) for indel in in_genes]
            indels += in_genes
        elif "N" not in bases or len(bases) % 3 == 0:  # the length of a run of N is too unsure to show a frameshift
            uncertain.setdefault((position, len(bases)), (deleted, depth, []))[2].append(bases)
    for (position, _), (deleted, depth, spellings) in uncertain.items():
        indels += _in_genes(reference, proteome, position, deleted, tuple(spellings), 1.0, depth)
    return indels


def _compensated_positions(rows: list[tuple[int, int, int, float, int]], insertions: tuple[str, ...]) -> set[int]:
    """The positions of indels that most reads have, and that together keep the frame within a few bases."""
    gaps = sorted(
        (position, len(insertions[allele]) if kind == _INSERTION else -allele)
        for position, kind, allele, fraction, depth in rows
        if depth != NO_DEPTH and fraction >= MAJORITY
    )
    compensated: set[int] = set()
    run: list[tuple[int, int]] = []
    for gap in gaps:
        run = [other for other in run if gap[0] - other[0] <= COMPENSATING_INDEL_WINDOW] + [gap]
        if not sum(growth for _, growth in run) % 3:
            compensated.update(position for position, _ in run)
            run = []
    return compensated


@lru_cache(maxsize=_CACHE_SIZE)
def _in_genes(
    reference: Reference,
    proteome: Proteome,
    position: int,
    deleted: int,
    spellings: tuple[str, ...],
    fraction: float,
    depth: int,
) -> list[CodingIndel]:
    """The indel in each gene that it changes, with the inserted bases on that gene's strand."""
    mutation = Mutation(
        proteome.contig, position, MutationKind.DEL if deleted else MutationKind.INS, spellings[0], deleted
    )
    on_reverse_strand = tuple(complement(bases)[::-1] for bases in spellings)
    return [
        CodingIndel(gene, first, end, on_reverse_strand if proteome.genes[gene].reverse else spellings, fraction, depth)
        for gene, first, end in _slots_changed(reference, proteome, mutation)
    ]


@lru_cache(maxsize=_CACHE_SIZE)
def _slots_changed(reference: Reference, proteome: Proteome, mutation: Mutation) -> list[tuple[int, int, int]]:
    """The gene, first slot and end slot. An indel in a repeat that could also lie outside a gene spares it."""
    spans = _slots_by_gene(proteome, mutation)
    equivalents = list(placements(reference, mutation)) if spans else [mutation]
    at_extremes = [_slots_by_gene(proteome, other) for other in {equivalents[0], equivalents[-1]} - {mutation}]
    return [(gene, *span) for gene, span in spans.items() if all(gene in genes for genes in at_extremes)]


def _slots_by_gene(proteome: Proteome, mutation: Mutation) -> dict[int, tuple[int, int]]:
    """An insertion is within a gene only if the gene reads the bases on both sides of it, one after the other."""
    spans = {}
    all_slots = proteome.layout.slots_of(mutation.position, mutation.stop)
    for gene, gene_slots in groupby(all_slots, lambda slot: proteome.gene_numbers.item(slot // 3)):
        slots = list(gene_slots)
        if mutation.deleted:
            spans[gene] = slots[0], slots[0] + len(slots)
        elif following := [after for before, after in pairwise(slots) if after == before + 1]:
            spans[gene] = following[0], following[0]
    return spans


@lru_cache(maxsize=_CACHE_SIZE)
def _frameshift(proteome: Proteome, indel: CodingIndel) -> Call:
    return _call(proteome, indel, indel.first // 3, MutationKind.FS, "X")


def _call(proteome: Proteome, indel: CodingIndel, place: int, kind: MutationKind, residues: str = "") -> Call:
    mutation = Mutation(proteome.contig, place, kind, residues, int(kind is MutationKind.DEL))
    return Call(mutation, indel.fraction, indel.depth)


def _add_indel_fraction(effects: IndelEffects, indel: CodingIndel, places: range) -> None:
    for place in places:
        effects.indel_fractions[place] = effects.indel_fractions.get(place, 0) + indel.fraction


def _apply_end_deletion(sample: ContigSample, indel: CodingIndel, effects: IndelEffects) -> None:
    """A deletion over a gene's start or end shifts no frame within it."""
    whole_codons = range(-(-indel.first // 3), indel.end // 3)
    effects.calls.extend(_call(sample.proteome, indel, place, MutationKind.DEL) for place in whole_codons)
    _add_indel_fraction(effects, indel, whole_codons)
    if indel.fraction >= MAJORITY:
        effects.unread.extend((slot // 3, slot // 3) for slot in (indel.first, indel.end) if slot % 3)


def _apply_in_frame(sample: ContigSample, indel: CodingIndel, effects: IndelEffects) -> None:
    place, frame = divmod(indel.first, 3)
    touched = range(place, -(-indel.end // 3))  # empty for an insertion between codons
    # If the indel begins inside a codon, these are the possible bases that remain before it and after it.
    heads: tuple[str, ...] = ("",)
    tails = heads
    if frame:
        first, last = touched[0], touched[-1]
        heads, first_in_doubt = sample.beside_indel(first, range(frame), indel.fraction)
        tails, last_in_doubt = sample.beside_indel(last, range(frame, 3), indel.fraction)
        for doubted in compress((first, last), (first_in_doubt, last_in_doubt)):
            if indel.fraction > MAJORITY:
                effects.obscured.add(doubted)
            else:
                effects.unread.append((doubted, doubted))
        if (
            max(effects.indel_fractions.get(first, 0), effects.indel_fractions.get(last, 0)) + indel.fraction
            > 1 + ROUNDING
        ):
            heads = ("N" * frame,)  # another indel of the same molecules has changed these bases
    _add_indel_fraction(effects, indel, touched)
    calls, unread = _retranslate(sample.proteome, indel, heads, tails)
    effects.calls.extend(calls)
    effects.unread.extend(unread)


@lru_cache(maxsize=_CACHE_SIZE)
def _retranslate(
    proteome: Proteome, indel: CodingIndel, heads: tuple[str, ...], tails: tuple[str, ...]
) -> tuple[list[Call], list[tuple[int, int]]]:
    """The calls and unread places that an in-frame indel gives, between these remains of its first and last codon."""
    place, frame = divmod(indel.first, 3)
    touched = range(place, -(-indel.end // 3))
    spellings = list(map("".join, product(heads, indel.inserted, tails)))
    residues = _translate_spellings(spellings, proteome.genes[indel.gene].code)
    if frame:  # the first codon may be the gene's start
        residues = _translate_spellings([bases[:3] for bases in spellings], proteome.code_at(place)) + residues[1:]
    calls, unread = [], []
    goes_first = False
    if frame:
        # The remains form one codon, which is numbered as the first or the last codon touched: as the one whose
        # residue it keeps, or else as the one that gave two of its bases.
        first, last = (chr(proteome.residues[other]) for other in (touched[0], touched[-1]))
        goes_first = residues[0] == first or (residues[-1] != last and frame == 2)
        kept, residue = (touched[0], residues[0]) if goes_first else (touched[-1], residues[-1])
        if residue == "X":
            if indel.fraction >= MAJORITY:
                unread.append((kept, kept))
        elif residue != chr(proteome.residues[kept]):
            calls.append(_call(proteome, indel, kept, MutationKind.MUT, residue))
        residues, touched = (residues[1:], touched[1:]) if goes_first else (residues[:-1], touched[:-1])
    calls += [_call(proteome, indel, other, MutationKind.DEL) for other in touched]
    if residues:
        calls.append(_call(proteome, indel, place if goes_first else place - 1, MutationKind.INS, residues))
    return calls, unread


def _translate_spellings(spellings: list[str], code: str) -> str:
    """The residues that all of these sequences give, with X where they disagree."""
    options = ({residue_of(bases[at : at + 3], code) for bases in spellings} for at in range(0, len(spellings[0]), 3))
    return "".join(residues.pop() if len(residues) == 1 else "X" for residues in options)
