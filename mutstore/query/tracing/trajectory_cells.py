"""One sample's fraction and depth at each of many mutations, by the rules that `frequency` counts with."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import NO_DEPTH, Call, Calls, reaches
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import NucleotideSite, SiteState
from mutstore.genome.pieces import NOT_COUNTED
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.query.depth import SampleDepth, has_stored_depth
from mutstore.query.evidence import residue_placements, target_of
from mutstore.query.min_depth import judged_parts, read_stretches
from mutstore.query.proteins import SampleProteins
from mutstore.query.strands import UNKNOWN, ContigStrands
from mutstore.query.threshold import Threshold
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

CELL = np.dtype([("status", "u1"), ("fraction", "<f8"), ("depth", "<i4"), ("forward", "<i4"), ("reverse", "<i4")])


class Status(IntEnum):
    UNREAD = 0
    ABSENT = 1
    PRESENT = 2
    AMBIGUOUS = 3  # an IUPAC code allows it


class Line(NamedTuple):
    """A contig's bases, or the codons of its proteome."""

    contig: str
    of_codons: bool

    def letter(self, snapshot: Snapshot, position: int) -> str:
        if self.of_codons:
            return chr(snapshot.annotation.proteome(self.contig).residues[position])
        return snapshot.reference.fetch(self.contig, position, position)

    def usual(self, snapshot: Snapshot, mutation: Mutation) -> Mutation:
        """The one spelling of a call under which it is asked for."""
        if not self.of_codons:
            return left_aligned(snapshot.reference, mutation)
        if mutation.kind is MutationKind.INS:
            return next(residue_placements(snapshot.annotation.proteome(self.contig), mutation))
        return mutation

    def of_sample(
        self, snapshot: Snapshot, record: SampleRecord, threshold: Threshold | None
    ) -> tuple[Calls, Calls, Intervals]:
        """Its calls, those too shallow to count, and its unread stretches."""
        if self.of_codons:
            part, shallow = SampleProteins(snapshot, record, threshold).judged(self.contig)
            return part.calls, shallow, part.unread
        judged = list(judged_parts(snapshot, record, threshold, lambda contig, _: contig == self.contig))
        read = read_stretches(snapshot.reference, [part for part, _ in judged])
        unread = intervals.complement(read, 1, snapshot.reference.lengths[self.contig])
        return Calls.joined([part.calls for part, _ in judged]), Calls.joined([calls for _, calls in judged]), unread


class Cells:
    """Fills the column of a sample: a row for each subject."""

    def __init__(self, snapshot: Snapshot, subjects: Sequence[QueriedVariant], threshold: Threshold | None) -> None:
        on_lines: defaultdict[Line, dict[int, Mutation | NucleotideSite]] = defaultdict(dict)
        for row, subject in enumerate(subjects):
            target = target_of(snapshot.annotation, subject)
            on_lines[Line(target.contig, isinstance(subject, AminoAcidChange))][row] = target
        self._lines = [(list(own), _OnLine(snapshot, line, list(own.values()))) for line, own in on_lines.items()]
        self._length, self._threshold = len(subjects), threshold

    def of(self, record: SampleRecord) -> NDArray[Any]:
        column = np.zeros(self._length, CELL)
        for rows, line in self._lines:
            column[rows] = line.cells(record, self._threshold)
        return column


class _OnLine:
    def __init__(self, snapshot: Snapshot, line: Line, targets: list[Mutation | NucleotideSite]) -> None:
        self._snapshot, self._line = snapshot, line
        self._usual = cache(partial(line.usual, snapshot))
        # Two numberings may name one allele.
        self._rows: defaultdict[Mutation, list[int]] = defaultdict(list)
        for row, target in enumerate(targets):
            if isinstance(target, Mutation):
                self._rows[self._usual(target)].append(row)
        self._sites = [(row, target) for row, target in enumerate(targets) if isinstance(target, NucleotideSite)]
        self._spans = np.array([(t.position, t.stop if isinstance(t, Mutation) else t.position) for t in targets])
        stretches = [(row, *stretch) for row, span in enumerate(self._spans.tolist()) for stretch in self._bases(*span)]
        self._stretches = np.array(stretches).T

    def _bases(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """The stretches of the contig that a site consists of."""
        contig = self._line.contig
        if self._line.of_codons:
            positions = self._snapshot.annotation.proteome(contig).positions[first : last + 1]
            yield from ((position, position) for position in positions[positions > 0].tolist())
        else:
            yield max(first, 1), min(last, self._snapshot.reference.lengths[contig])

    def cells(self, record: SampleRecord, threshold: Threshold | None) -> NDArray[Any]:
        calls, shallow, unread = self._line.of_sample(self._snapshot, record, threshold)
        read = ~intervals.overlaps(unread, *self._spans.T)
        fractions, allowed = np.zeros(len(read)), np.zeros(len(read), bool)
        depths = np.full(len(read), NO_DEPTH)
        behind: defaultdict[int, list[Call]] = defaultdict(list)
        for some in (shallow, calls):
            for call in some.on(self._line.contig):
                mutation, fraction, depth = call
                for row in self._rows.get(self._usual(mutation), ()):
                    depths[row] = max(depths[row], depth)
                    if some is shallow:
                        read[row] = False
                    else:
                        fractions[row] += fraction
                        allowed[row] |= not fraction
                        behind[row].append(call)
        for row, site in self._sites:
            fractions[row], allowed[row], read[row], depths[row] = self._at(site, calls, read[row], record.min_fraction)
        cells = np.zeros(len(read), CELL)
        cells["status"] = np.select([fractions > 0, allowed, read], [Status.PRESENT, Status.AMBIGUOUS, Status.ABSENT])
        cells["fraction"] = np.minimum(fractions, 1)
        cells["depth"] = np.where(depths == NO_DEPTH, self._site_depths(record, calls), depths)
        cells["forward"], cells["reverse"] = self._strands(record, behind).T
        return cells

    def _strands(self, record: SampleRecord, behind: dict[int, list[Call]]) -> NDArray[np.int64]:
        """For each row that one call is behind."""
        rows = np.full((len(self._spans), 2), NOT_COUNTED)
        strands = ContigStrands(self._snapshot, record, self._line.contig)
        for row, (call, *others) in behind.items():
            reads = strands.of_residue(call) if self._line.of_codons else strands.of_call(call.mutation)
            if not others and reads != UNKNOWN:
                rows[row] = reads
        return rows

    def _at(self, site: NucleotideSite, calls: Calls, read: bool, least: float) -> tuple[float, bool, bool, int]:
        """The fraction, whether IUPAC codes allow the state, whether it was read, and the calls' depth."""
        table, own = calls.table, self._line.letter(self._snapshot, site.position)
        kinds = [MutationKind.DEL] if site.state is SiteState.DELETED else [MutationKind.DEL, MutationKind.MUT]
        over = (table["position"] <= site.position) & (calls.stops() >= site.position) & np.isin(table["kind"], kinds)
        here = list(calls.where(over).on(site.contig))
        changes = [call.fraction for call in here if call.mutation.bases != own]
        depth = max((call.depth for call in here), default=NO_DEPTH)
        if site.state is not SiteState.REFERENCE:
            return sum(changes), 0 in changes, read, depth
        rest = 1 - sum(changes)
        present = read and reaches(rest, least)
        return rest * present, len(changes) < len(here), read or any(changes), depth

    def _site_depths(self, record: SampleRecord, calls: Calls) -> NDArray[np.int64]:
        """The least stored depth over each site; without reads, that of another substitution at the same place."""
        starts, stops = self._spans.T
        if not has_stored_depth(record, self._line.contig):
            others = calls.table[calls.table["kind"] == MutationKind.MUT]
            if not len(others):
                return np.full(len(starts), NO_DEPTH)
            at = np.minimum(others["position"].searchsorted(starts), len(others) - 1)
            return np.where((others["position"][at] == starts) & (starts == stops), others["depth"][at], NO_DEPTH)
        rows, firsts, lasts = self._stretches
        least = np.full(len(starts), np.iinfo(np.int32).max)
        stored = SampleDepth(self._snapshot, record, self._line.contig)
        for _, edges, (depths,), _ in stored.runs(int(firsts.min()), int(lasts.max())):
            inside = (firsts <= edges[-1]) & (lasts > edges[0])
            low = np.maximum(edges.searchsorted(firsts[inside]) - 1, 0)
            high = np.minimum(edges.searchsorted(lasts[inside]), len(depths))
            # reduceat takes the least from each index up to the next, so every other result is a stretch's.
            lowest = np.minimum.reduceat(np.append(depths, 0), np.column_stack([low, high]).ravel())[::2]
            np.minimum.at(least, rows[inside], lowest)
        return least
