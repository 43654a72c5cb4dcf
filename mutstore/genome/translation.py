"""From a sample's nucleotide calls to its amino-acid changes. docs/proteins.md states the rules."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation, Proteome, base_numbers, residue_of
from mutstore.genome.calls import NO_DEPTH, Call, Calls
from mutstore.genome.coding_indels import Effects, effects_of
from mutstore.genome.codons import FIXED, NO_CODONS, ContigSample, unpack_codons
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.part import Part
from mutstore.genome.pieces import Layer, Piece, pack_part, unpack_part

_WEIGHTS = np.array([16, 4, 1], np.int16)


def contig_sample(
    annotation: Annotation, contig: str, parts: list[Part], counted: NDArray[Any] = NO_CODONS
) -> ContigSample:
    reference = annotation.reference
    present = {part.region for part in parts}
    absent = [np.array([reference.bounds(contig, n)]) for n in reference.regions(contig) if n not in present]
    unread = intervals.joined([*(part.unread for part in parts), *absent])
    return ContigSample(annotation.proteome(contig), Calls.joined([part.calls for part in parts]), unread, counted)


def protein_pieces(annotation: Annotation, pieces: Iterable[Piece], min_fraction: float) -> Iterator[Piece]:
    """One for each contig that has genes, and calls among these pieces."""
    needed: defaultdict[str, list[Piece]] = defaultdict(list)
    for piece in pieces if annotation.genes else ():
        if piece.layer in (Layer.CALLS, Layer.CODONS):
            needed[piece.contig].append(piece)
    for contig in (contig for contig in annotation.contigs if contig in needed):
        parts = sorted((unpack_part(p) for p in needed[contig] if p.layer is Layer.CALLS), key=lambda part: part.region)
        counted = unpack_codons(piece for piece in needed[contig] if piece.layer is Layer.CODONS)
        (packed,) = pack_part(translated(annotation, contig_sample(annotation, contig, parts, counted), min_fraction))
        yield packed._replace(layer=Layer.PROTEINS)


def translated(annotation: Annotation, sample: ContigSample, min_fraction: float) -> Part:
    """The calls and unread stretches in the places of the contig's proteome. Rarer residues are left out."""
    proteome = sample.proteome
    unread = proteome.unknown.copy()
    for low, high in proteome.slot_positions.searchsorted(sample.unread + np.array([0, 1])).tolist():
        unread[proteome.slots[low:high] // 3] = True
    has_indels = len(sample.substitutions) < len(sample.calls)
    effects = effects_of(annotation.reference, sample) if has_indels else Effects([], [], {})
    plain, others = _plain_changes(sample, [*effects.taken, *sample.counted])
    calls = []
    for place in others:
        residues, depth = _residues(sample, place)
        room = 1 - effects.taken.get(place, 0)
        # A codon that is deleted was read, even if the bases that are gone were not.
        unread[place] = not any(residues.values()) and (room > 1 - FIXED or unread[place])
        own = chr(proteome.residues[place])
        for residue, fraction in residues.items() if room > 1 - FIXED else ():
            if not fraction or (residue != own and min(fraction, room) >= min_fraction):
                calls.append(Call(Mutation.substitution(proteome.contig, place, residue), min(fraction, room), depth))
    plain = plain.where(~unread[plain.table["position"]])
    shifted = np.zeros_like(unread)
    for first, last in effects.unread:
        shifted[first : last + 1] = True
    if effects.unread:
        plain = plain.where(~shifted[plain.table["position"]])
        calls = [call for call in calls if not shifted[call.mutation.position]]
    changed = (
        {*plain.table["position"].tolist(), *(call.mutation.position for call in calls)} if effects.calls else set()
    )
    calls += _leftmost(proteome, effects, shifted, lambda place: place in changed or unread[place])
    for mutation, fraction, _ in calls:
        if fraction and mutation.kind in (Kind.MUT, Kind.DEL):
            unread[mutation.position] = False
    every = Calls.joined([plain, Calls.of(_summed(calls))]).canonical() if calls else plain
    return Part(proteome.contig, 0, every, intervals.from_mask(unread | shifted, 0))


def _plain_changes(sample: ContigSample, special: list[int]) -> tuple[Calls, list[int]]:
    """The changes of codons in which every molecule is alike, all at once; and the places that need a closer look."""
    proteome, rows = sample.proteome, sample.substitutions
    lows, highs = (proteome.slot_positions.searchsorted(rows["position"], side) for side in ("left", "right"))
    owners = np.repeat(np.arange(len(rows)), highs - lows)
    slots = proteome.slots[np.arange(len(owners)) + (highs - np.cumsum(highs - lows))[owners]]
    order = slots.argsort()
    rows, (places, frames) = rows.take(owners[order]), np.divmod(slots[order], 3)
    others = {*special, *places[rows["fraction"] != 1].tolist()}
    if others:
        simple = np.fromiter((place not in others for place in places.tolist()), bool, len(places))
        rows, places, frames = rows[simple], places[simple], frames[simple]
    if not len(places):
        return Calls(rows), sorted(others)
    genes, numbers = proteome.gene_numbers[places], base_numbers(rows["allele"])
    steps = (np.where(proteome.reverse[genes], 3 - numbers, numbers) - proteome.numbers[places, frames]) * _WEIGHTS[
        frames
    ]
    firsts = np.flatnonzero(np.append(True, places[1:] != places[:-1]))
    places = places[firsts]
    residues = proteome.codes[genes[firsts], (proteome.triplets[places] + np.add.reduceat(steps, firsts)) % 64]
    differs = residues != proteome.residues[places]
    depths = np.minimum.reduceat(rows["depth"], firsts)
    return Calls.substitutions(places[differs], residues[differs], 1.0, depths[differs]), sorted(others)


def _residues(sample: ContigSample, place: int) -> tuple[dict[str, float], int]:
    if sample.proteome.unknown[place]:
        return {}, NO_DEPTH
    codons, depth = sample.spelled(place)
    code = sample.proteome.gene_and_codon(place)[0].code
    residues: dict[str, float] = {}
    for codon, fraction in codons.items():
        residue = residue_of(codon, code)
        residues[residue] = min(residues.get(residue, 0) + fraction, 1.0)
    if len(residues) == 1 and not any(residues.values()):  # IUPAC codes that leave no doubt of the residue
        residues = dict.fromkeys(residues, 1.0)
    return residues, depth


def _leftmost(
    proteome: Proteome, effects: Effects, shifted: NDArray[np.bool_], is_held: Callable[[int], bool]
) -> list[Call]:
    """Moves in-frame indels towards the protein's start over unchanged residues, so that one change has one name."""
    calls = [call for call in effects.calls if call.mutation.kind is Kind.FS or not shifted[call.mutation.position]]
    busy = {call.mutation.position for call in calls if call.mutation.kind is not Kind.INS}

    def may_pass(place: int, residue: int) -> bool:
        is_codon = proteome.positions[place, 0] > 0
        return bool(is_codon and proteome.residues[place] == residue and not (place in busy or is_held(place)))

    moved: list[Call] = []
    for run in _events(calls):
        _, first, kind, residues, _ = run[0].mutation
        last = first + len(run) - 1
        while kind is Kind.DEL and may_pass(first - 1, proteome.residues[last]):
            first, last = first - 1, last - 1
        while kind is Kind.INS and may_pass(first, ord(residues[-1])):
            first, residues = first - 1, residues[-1] + residues[:-1]
        for place, call in enumerate(run, first):
            moved.append(call._replace(mutation=call.mutation._replace(position=place, bases=residues)))
    return moved


def _events(calls: list[Call]) -> Iterator[list[Call]]:
    """The residues of one deletion together, and every other call alone."""
    run: list[Call] = []
    for call in calls:
        follows = run and call == run[-1]._replace(
            mutation=run[-1].mutation._replace(position=run[-1].mutation.position + 1)
        )
        if run and not (follows and call.mutation.kind is Kind.DEL):
            yield run
            run = []
        run.append(call)
    if run:
        yield run


def _summed(calls: list[Call]) -> Iterable[Call]:
    found: dict[Mutation, Call] = {}
    for call in calls:
        other = found.get(call.mutation)
        found[call.mutation] = call._replace(fraction=min(call.fraction + other.fraction, 1.0)) if other else call
    return found.values()
