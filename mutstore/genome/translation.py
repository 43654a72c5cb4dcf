"""Translates a sample's nucleotide calls into amino-acid changes. docs/proteins.md states the rules.

`translated` does it in four steps:
1. coding_indels.py works out what the indels do.
2. The kernel (`Residues`) translates the codons that were counted whole or vary at one base, which are nearly all.
3. codons.py settles the others.
4. In-frame indels are moved towards the protein's start, so that each has one name.

The result is a `SamplePart` like those of nucleotides, whose positions are the places of a `Proteome`.
"""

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
    """Joins a sample's parts on one contig. A region that has no part is unread."""
    reference = annotation.reference
    present = {part.region for part in parts}
    absent = [
        np.array([reference.bounds(contig, region)]) for region in reference.regions(contig) if region not in present
    ]
    unread = intervals.joined([*(part.unread for part in parts), *absent])
    return ContigSample(annotation.proteome(contig), Calls.joined([part.calls for part in parts]), unread, counted)


def protein_pieces(annotation: Annotation, pieces: Iterable[PackedPiece], min_fraction: float) -> Iterator[PackedPiece]:
    """Translates a sample's pieces. It gives a piece of amino-acid calls for each of their contigs that has genes."""
    if not annotation.genes:
        return
    by_contig: defaultdict[str, list[PackedPiece]] = defaultdict(list)
    for piece in pieces:
        if piece.layer in (Layer.CALLS, Layer.CODONS):
            by_contig[piece.contig].append(piece)
    for contig in annotation.contigs:
        if contig not in by_contig:
            continue
        parts = [unpack_part(piece) for piece in by_contig[contig] if piece.layer is Layer.CALLS]
        parts.sort(key=attrgetter("region"))
        counted = unpack_codons([piece for piece in by_contig[contig] if piece.layer is Layer.CODONS])
        (packed,) = pack_part(translated(annotation, contig_sample(annotation, contig, parts, counted), min_fraction))
        yield packed._replace(layer=Layer.PROTEINS)


def translated(annotation: Annotation, sample: ContigSample, min_fraction: float) -> SamplePart:
    """The sample's amino-acid calls and unread codons. Residues rarer than `min_fraction` are left out."""
    proteome = sample.proteome
    effects = indel_effects(annotation.reference, sample)
    residues = Residues(proteome.layout, sample.call_bytes, sample.unread_bytes, sample.counted_bytes, min_fraction)
    calls = _remaining_codons(sample, residues, effects, min_fraction)
    indel_calls = effects.calls
    if effects.unread:
        for first, last in effects.unread:
            residues.blank(first, last)
        calls = _outside_unread(calls, effects.unread)
        indel_calls = _outside_unread(indel_calls, effects.unread)
    if indel_calls:
        calls += _left_align(proteome, indel_calls, residues, {call.mutation.position for call in calls})
    rows, insertions, read_places = _merged_rows(tuple(calls))
    for place in read_places:
        residues.set_unread(place, False)
    table, unread = residues.finished(rows)
    return SamplePart(proteome.contig, 0, Calls(table, insertions), unread)


def _remaining_codons(
    sample: ContigSample, residues: Residues, effects: IndelEffects, min_fraction: float
) -> list[Call]:
    """The substitutions at the codons that the kernel left undecided, and at those that an indel touches."""
    proteome = sample.proteome
    calls = []
    for place in {*residues.undecided, *effects.indel_fractions}:
        residues.forget(place)
        without_indel = 1 - effects.indel_fractions.get(place, 0)
        if place in effects.obscured:
            continue
        if without_indel <= 1 - FIXED and not (without_indel > ROUNDING and sample.counted.at(place)):
            continue  # nearly all molecules have the indel, and the codon of the rest was not counted
        if residues.is_untouched(place):
            continue
        fractions, depth = residue_fractions(sample, place)
        residues.set_unread(place, not any(fractions.values()))
        reference_residue = chr(proteome.residues[place])
        for residue, fraction in fractions.items():
            capped = min(fraction, without_indel)
            if not fraction or (residue != reference_residue and capped >= min_fraction):
                calls.append(Call(Mutation.substitution(proteome.contig, place, residue), capped, depth))
    return calls


def _outside_unread(calls: list[Call], stretches: list[tuple[int, int]]) -> list[Call]:
    """The calls that lie outside these stretches. A frameshift is kept, though its codon is unread."""
    unread = intervals.merged(stretches).tolist() if len(stretches) > 1 else stretches
    edges = [edge for first, last in unread for edge in (first, last + 1)]
    return [
        call
        for call in calls
        if not bisect_right(edges, call.mutation.position) % 2 or call.mutation.kind is MutationKind.FS
    ]


def residue_fractions(sample: ContigSample, place: int) -> tuple[dict[str, float], int]:
    """The fraction of each residue at a place, and the depth. The kernel is the fast twin of this function."""
    if sample.proteome.unknown[place]:
        return {}, NO_DEPTH
    codons, depth = sample.spelled(place)
    code = sample.proteome.code_at(place)
    residues: dict[str, float] = {}
    for codon, fraction in codons.items():
        residue = residue_of(codon, code)
        residues[residue] = min(round(residues[residue] + fraction, DECIMALS), 1.0) if residue in residues else fraction
    if len(residues) == 1 and not any(residues.values()):  # IUPAC codes that leave no doubt of the residue
        residues = dict.fromkeys(residues, 1.0)
    return residues, depth


def _left_align(proteome: Proteome, calls: list[Call], residues: Residues, changed: set[int]) -> list[Call]:
    """Moves in-frame indels towards the protein's start over unchanged residues, so that one change has one name."""
    if not _may_move(proteome, tuple(calls)):
        return calls
    occupied = changed | {call.mutation.position for call in calls if call.mutation.kind is not MutationKind.INS}
    return _move_left(proteome, calls, lambda place: place in occupied or residues.is_held(place))


@lru_cache(maxsize=1024)  # samples share their indels
def _may_move(proteome: Proteome, calls: tuple[Call, ...]) -> bool:
    """Whether any indel would move in a sample that has no other change."""
    return _move_left(proteome, list(calls), lambda place: False) != list(calls)


def _move_left(proteome: Proteome, calls: list[Call], is_blocked: Callable[[int], bool]) -> list[Call]:
    def may_pass(place: int, residue: int) -> bool:
        return (
            proteome.residues.item(place) == residue and proteome.positions.item(place, 0) > 0 and not is_blocked(place)
        )

    moved: list[Call] = []
    for run in _indel_events(calls):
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


def _indel_events(calls: list[Call]) -> Iterator[list[Call]]:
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
def _merged_rows(calls: tuple[Call, ...]) -> tuple[list[_Row], tuple[str, ...], list[int]]:
    """The table rows and insertions of these calls, with equal calls added up, and the places that they prove read."""
    by_mutation: dict[Mutation, Call] = {}
    for call in calls:
        other = by_mutation.get(call.mutation)
        if other and call.mutation.kind is MutationKind.FS:  # different indels in one codon do not add up
            call = max(call, other, key=attrgetter("fraction"))
        elif other:
            call = call._replace(fraction=min(call.fraction + other.fraction, 1.0))
        by_mutation[call.mutation] = call
    summed = Calls.of(by_mutation.values()).renumbered()
    rows = summed.table.tolist()
    kinds = (MutationKind.MUT, MutationKind.DEL)
    read_places = [place for place, kind, _, fraction, _ in rows if fraction and kind in kinds]
    return rows, summed.insertions, read_places
