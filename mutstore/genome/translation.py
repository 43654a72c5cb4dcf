"""From a sample's nucleotide calls to its amino-acid changes. docs/proteins.md states the rules."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome._translate import DECIMALS, Residues
from mutstore.genome.annotation import Annotation, Proteome, residue_of
from mutstore.genome.calls import NO_DEPTH, ROUNDING, Call, Calls
from mutstore.genome.coding_indels import IndelEffects, indel_effects
from mutstore.genome.codons import FIXED, NO_CODONS, ContigSample, unpack_codons
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import Layer, PackedPiece, pack_part, unpack_part

_Row = tuple[int, int, int, float, int]  # of a table of calls


def contig_sample(
    annotation: Annotation, contig: str, parts: list[SamplePart], counted: NDArray[Any] = NO_CODONS
) -> ContigSample:
    reference = annotation.reference
    present = {part.region for part in parts}
    absent = [np.array([reference.bounds(contig, n)]) for n in reference.regions(contig) if n not in present]
    unread = intervals.joined([*(part.unread for part in parts), *absent])
    return ContigSample(annotation.proteome(contig), Calls.joined([part.calls for part in parts]), unread, counted)


def protein_pieces(annotation: Annotation, pieces: Iterable[PackedPiece], min_fraction: float) -> Iterator[PackedPiece]:
    """One for each contig that has genes, and calls among these pieces."""
    needed: defaultdict[str, list[PackedPiece]] = defaultdict(list)
    for piece in pieces if annotation.genes else ():
        if piece.layer in (Layer.CALLS, Layer.CODONS):
            needed[piece.contig].append(piece)
    for contig in (contig for contig in annotation.contigs if contig in needed):
        parts = sorted((unpack_part(p) for p in needed[contig] if p.layer is Layer.CALLS), key=lambda part: part.region)
        counted = unpack_codons([piece for piece in needed[contig] if piece.layer is Layer.CODONS])
        (packed,) = pack_part(translated(annotation, contig_sample(annotation, contig, parts, counted), min_fraction))
        yield packed._replace(layer=Layer.PROTEINS)


def translated(annotation: Annotation, sample: ContigSample, min_fraction: float) -> SamplePart:
    """The calls and unread stretches in the places of the contig's proteome. Rarer residues are left out."""
    proteome, effects = sample.proteome, indel_effects(annotation.reference, sample)
    residues = Residues(proteome.layout, sample.call_bytes, sample.unread_bytes, sample.counted_bytes, min_fraction)
    calls = _remaining_codons(sample, residues, effects, min_fraction)
    of_indels = effects.calls
    if effects.unread:
        for first, last in effects.unread:
            residues.blank(first, last)
        calls, of_indels = (_outside(some, effects.unread) for some in (calls, of_indels))
    if of_indels:
        calls += _leftmost(proteome, of_indels, residues, {call.mutation.position for call in calls})
    rows, insertions, read = _tabulated(tuple(calls))
    for place in read:
        residues.set_unread(place, False)
    table, unread = residues.finished(rows)
    return SamplePart(proteome.contig, 0, Calls(table, insertions), unread)


def _remaining_codons(
    sample: ContigSample, residues: Residues, effects: IndelEffects, min_fraction: float
) -> list[Call]:
    """The substitutions where the kernel could not tell them, or an indel has some of the molecules."""
    calls, proteome = [], sample.proteome
    for place in {*residues.undecided, *effects.taken}:
        residues.forget(place)
        room = 1 - effects.taken.get(place, 0)
        if place in effects.hidden or (room <= 1 - FIXED and not (room > ROUNDING and sample.counted.at(place))):
            continue  # an indel has decided it
        if residues.is_untouched(place):
            continue
        found, depth = _residues(sample, place)
        residues.set_unread(place, not any(found.values()))
        own = chr(proteome.residues[place])
        for residue, fraction in found.items():
            if not fraction or (residue != own and min(fraction, room) >= min_fraction):
                calls.append(Call(Mutation.substitution(proteome.contig, place, residue), min(fraction, room), depth))
    return calls


def _outside(calls: list[Call], stretches: list[tuple[int, int]]) -> list[Call]:
    """A frameshift is kept, though its codon is unread."""
    unread = intervals.merged(stretches).tolist() if len(stretches) > 1 else stretches
    edges = [edge for first, last in unread for edge in (first, last + 1)]
    return [c for c in calls if not bisect_right(edges, c.mutation.position) % 2 or c.mutation.kind is MutationKind.FS]


def _residues(sample: ContigSample, place: int) -> tuple[dict[str, float], int]:
    if sample.proteome.unknown[place]:
        return {}, NO_DEPTH
    codons, depth = sample.spelled(place)
    code = sample.proteome.gene_and_codon(place)[0].code
    residues: dict[str, float] = {}
    for codon, fraction in codons.items():
        residue = residue_of(codon, code)
        residues[residue] = min(round(residues[residue] + fraction, DECIMALS), 1.0) if residue in residues else fraction
    if len(residues) == 1 and not any(residues.values()):  # IUPAC codes that leave no doubt of the residue
        residues = dict.fromkeys(residues, 1.0)
    return residues, depth


def _leftmost(proteome: Proteome, calls: list[Call], residues: Residues, changed: set[int]) -> list[Call]:
    """Moves in-frame indels towards the protein's start over unchanged residues, so that one change has one name."""
    if not _may_move(proteome, tuple(calls)):
        return calls
    busy = changed | {call.mutation.position for call in calls if call.mutation.kind is not MutationKind.INS}
    return _moved(proteome, calls, lambda place: place in busy or residues.is_held(place))


@lru_cache(maxsize=1024)  # samples share their indels
def _may_move(proteome: Proteome, calls: tuple[Call, ...]) -> bool:
    return _moved(proteome, list(calls), lambda place: False) != list(calls)


def _moved(proteome: Proteome, calls: list[Call], is_held: Callable[[int], bool]) -> list[Call]:
    def may_pass(place: int, residue: int) -> bool:
        return proteome.residues.item(place) == residue and proteome.positions.item(place, 0) > 0 and not is_held(place)

    moved: list[Call] = []
    for run in _events(calls):
        contig, first, kind, residues, deleted = run[0].mutation
        last = first + len(run) - 1
        while deleted and may_pass(first - 1, proteome.residues.item(last)):
            first, last = first - 1, last - 1
        while kind is MutationKind.INS and may_pass(first, ord(residues[-1])):
            first, residues = first - 1, residues[-1] + residues[:-1]
        if first != run[0].mutation.position:
            run = [Call(Mutation(contig, first + n, kind, residues, deleted), *run[0][1:]) for n in range(len(run))]
        moved += run
    return moved


def _events(calls: list[Call]) -> Iterator[list[Call]]:
    """The residues of one deletion together, and every other call alone."""
    run = calls[:1]
    for last, call in pairwise(calls):
        both_deleted = last.mutation.deleted and call.mutation.deleted and last[1:] == call[1:]
        if not (both_deleted and call.mutation.position == last.mutation.position + 1):
            yield run
            run = []
        run.append(call)
    yield run


@lru_cache(maxsize=1024)
def _tabulated(calls: tuple[Call, ...]) -> tuple[list[_Row], tuple[str, ...], list[int]]:
    """The rows and insertions of these calls, equal ones added up; and the places that they show to be read."""
    found: dict[Mutation, Call] = {}
    for call in calls:
        other = found.get(call.mutation)
        if other and call.mutation.kind is MutationKind.FS:  # a repeat's different indels are no one frameshift
            call = max(call, other, key=attrgetter("fraction"))
        elif other:
            call = call._replace(fraction=min(call.fraction + other.fraction, 1.0))
        found[call.mutation] = call
    summed = Calls.of(found.values()).renumbered()
    rows, kinds = summed.table.tolist(), (MutationKind.MUT, MutationKind.DEL)
    return rows, summed.insertions, [place for place, kind, _, fraction, _ in rows if fraction and kind in kinds]
