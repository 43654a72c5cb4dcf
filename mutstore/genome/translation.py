"""From a sample's nucleotide calls to its amino-acid changes. docs/proteins.md states the rules."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation, Proteome, residue_of
from mutstore.genome.calls import NO_DEPTH, Call, Calls
from mutstore.genome.coding_indels import effects_of
from mutstore.genome.codons import FIXED, NO_CODONS, ContigSample, Counted, unpack_codons
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.part import Part
from mutstore.genome.pieces import Layer, Piece, pack_part, unpack_part

_DECIMALS = 14  # of a sum of codons, so that 10% and 70% reach a threshold of 80%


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
        counted = unpack_codons([piece for piece in needed[contig] if piece.layer is Layer.CODONS])
        (packed,) = pack_part(translated(annotation, contig_sample(annotation, contig, parts, counted), min_fraction))
        yield packed._replace(layer=Layer.PROTEINS)


def translated(annotation: Annotation, sample: ContigSample, min_fraction: float) -> Part:
    """The calls and unread stretches in the places of the contig's proteome. Rarer residues are left out."""
    proteome, effects = sample.proteome, effects_of(annotation.reference, sample)
    special = [*effects.taken, *sample.counted.places.tolist()]
    plain, others, unread = proteome.plain_codons.translate(
        sample.calls.table.tobytes(), sample.unread.tolist(), special
    )
    if len(sample.counted.places):
        apart = unread.copy()
        apart[[*effects.taken, *sample.counted.places[sample.counted.rows["fraction"] == 0].tolist()]] = True
        of_counted = _counted_changes(proteome, sample.counted, apart, min_fraction)
        plain = Calls.joined([Calls(plain), of_counted]).canonical().table
        left = np.array(others)
        others = left[apart[left] | ~np.isin(left, sample.counted.places, kind="table")].tolist()
    calls = []
    for place in others:
        room = 1 - effects.taken.get(place, 0)
        if room <= 1 - FIXED and not (room > 1e-9 and sample.counted.at(place)):
            continue  # an indel has decided it
        residues, depth = _residues(sample, place)
        unread[place], own = not any(residues.values()), chr(proteome.residues[place])
        for residue, fraction in residues.items():
            if not fraction or (residue != own and min(fraction, room) >= min_fraction):
                calls.append(Call(Mutation.substitution(proteome.contig, place, residue), min(fraction, room), depth))
    of_indels = effects.calls
    if effects.unread:
        shifted = np.zeros_like(unread)
        for first, last in effects.unread:
            shifted[first : last + 1] = True
        plain, unread = plain.compress(~shifted[plain["position"]]), unread | shifted
        calls = [call for call in calls if not shifted[call.mutation.position]]
        of_indels = [c for c in of_indels if c.mutation.kind is Kind.FS or not shifted[c.mutation.position]]
    if of_indels:
        changed = {*plain["position"].tolist(), *(call.mutation.position for call in calls)}
        calls += _leftmost(proteome, of_indels, lambda place: place in changed or unread[place])
    for mutation, fraction, _ in calls:
        if fraction and mutation.kind in (Kind.MUT, Kind.DEL):
            unread[mutation.position] = False
    every = Calls.joined([Calls(plain), Calls.of(_summed(calls))]).canonical() if calls else Calls(plain)
    # The first and the last place are spare, so stretches begin and end inside.
    stretches = np.flatnonzero(unread[1:] != unread[:-1]).reshape(-1, 2)
    stretches[:, 0] += 1
    return Part(proteome.contig, 0, every, stretches)


def _counted_changes(proteome: Proteome, counted: Counted, apart: NDArray[np.bool_], min_fraction: float) -> Calls:
    """What `_residues` gives, at once for all counted codons but those set apart. Shallow reads leave very many."""
    places, rows = counted
    residues = proteome.codes[proteome.gene_numbers[places], rows["triplet"]]
    changed = np.flatnonzero((residues != proteome.residues[places]) & ~apart[places])
    _, firsts, groups = np.unique(places[changed] << 8 | residues[changed], return_index=True, return_inverse=True)
    sums = np.bincount(groups, rows["fraction"][changed])
    fractions = np.minimum(np.where(np.bincount(groups) > 1, np.round(sums, _DECIMALS), sums), 1.0)
    kept = changed[firsts[fractions >= min_fraction]]
    return Calls.substitutions(places[kept], residues[kept], fractions[fractions >= min_fraction], rows["depth"][kept])


def _residues(sample: ContigSample, place: int) -> tuple[dict[str, float], int]:
    if sample.proteome.unknown[place]:
        return {}, NO_DEPTH
    codons, depth = sample.spelled(place)
    code = sample.proteome.gene_and_codon(place)[0].code
    residues: dict[str, float] = {}
    for codon, fraction in codons.items():
        residue = residue_of(codon, code)
        residues[residue] = (
            min(round(residues[residue] + fraction, _DECIMALS), 1.0) if residue in residues else fraction
        )
    if len(residues) == 1 and not any(residues.values()):  # IUPAC codes that leave no doubt of the residue
        residues = dict.fromkeys(residues, 1.0)
    return residues, depth


def _leftmost(proteome: Proteome, calls: list[Call], is_held: Callable[[int], bool]) -> list[Call]:
    """Moves in-frame indels towards the protein's start over unchanged residues, so that one change has one name."""
    busy = {call.mutation.position for call in calls if call.mutation.kind is not Kind.INS}

    def may_pass(place: int, residue: int) -> bool:
        if proteome.residues[place] != residue:
            return False
        return bool(proteome.positions[place, 0]) and not (place in busy or is_held(place))

    moved: list[Call] = []
    for run in _events(calls):
        contig, first, kind, residues, deleted = run[0].mutation
        last = first + len(run) - 1
        while kind is Kind.DEL and may_pass(first - 1, proteome.residues[last]):
            first, last = first - 1, last - 1
        while kind is Kind.INS and may_pass(first, ord(residues[-1])):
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


def _summed(calls: list[Call]) -> Iterable[Call]:
    found: dict[Mutation, Call] = {}
    for call in calls:
        other = found.get(call.mutation)
        found[call.mutation] = call._replace(fraction=min(call.fraction + other.fraction, 1.0)) if other else call
    return found.values()
