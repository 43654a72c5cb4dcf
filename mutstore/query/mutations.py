"""Every mutation of a selection with its count and coverage, from the sample records."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from typing import Any

import numpy as np

from mutstore.engine.progress import Progress
from mutstore.formats.table import Row, Table
from mutstore.genome import intervals
from mutstore.genome.calls import NO_CALLS, Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import Region, name_of
from mutstore.genome.reference import Reference
from mutstore.query.cohort import named_samples
from mutstore.query.min_depth import Judged, has_call_depths_only, judged_parts, min_depth_notes, read_stretches
from mutstore.query.selection import ROUNDING, Selection
from mutstore.query.tally import Tally
from mutstore.store.snapshot import Snapshot

COLUMNS = {"mutation": str, "key": str, "count": int, "covered": int, "frequency": float}


def mutations(
    snapshot: Snapshot, selection: Selection, region: Region | None, min_frequency: float, progress: Progress
) -> Table:
    reference, chosen = snapshot.reference, named_samples(snapshot, selection)
    tallies: dict[str, _ContigTally] = {}
    assumed_read = call_depths_only = 0
    with progress.task("Counting") as advance:
        for done, record in enumerate(snapshot.records(chosen.names)):
            selection.check_stored_fraction(record.min_fraction)
            assumed_read += record.assumed_read
            call_depths_only += has_call_depths_only(record)
            parts = judged_parts(
                snapshot, record, selection.min_depth, lambda contig, _: region is None or contig == region.contig
            )
            for contig, own in groupby(parts, key=lambda judged: judged.part.contig):
                if contig not in tallies:
                    tallies[contig] = _ContigTally(reference, contig, selection)
                tallies[contig].add(list(own))
            advance(done / len(chosen.names))
    rows: list[Row] = [
        (name_of(reference, mutation), mutation.key(reference), count, covered, count / covered)
        for contig in reference.lengths
        if contig in tallies
        for mutation, count, covered in sorted(tallies[contig].counts(region, min_frequency))
    ]
    notes = chosen.notes(assumed_read) + min_depth_notes(selection.min_depth, call_depths_only)
    return Table(COLUMNS, rows, notes, snapshot.version)


class _ContigTally:
    """A sample is covered at a span that lies within one of its read stretches, and at each allele it holds.

    It is not covered at an allele whose call is too shallow.
    """

    def __init__(self, reference: Reference, contig: str, selection: Selection) -> None:
        self._reference, self._contig, self._selection = reference, contig, selection
        self._carried, self._held_unread, self._shallow_read = Tally(), Tally(), Tally()
        self._starts, self._stops, self._stretches = Tally(), Tally(), Tally()
        self._leftmost = cache(partial(left_aligned, reference))
        self._indels: defaultdict[Mutation, list[int]] = defaultdict(lambda: [0, 0])  # carried, correction to covered

    def add(self, judged: list[Judged]) -> None:
        parts = [part for part, _ in judged]
        read = read_stretches(self._reference, parts)
        self._starts.add(read[:, 0])
        self._stops.add(read[:, 1])
        self._stretches.add(read[:, 0].astype(np.uint64) << 32 | read[:, 1].astype(np.uint64))
        calls = Calls.joined([part.calls for part in parts])
        is_substitution = calls.table["kind"] == Kind.MUT
        self._add_substitutions(calls.where(is_substitution), read)
        shallow = Calls.joined([shallow for _, shallow in judged])
        if len(shallow):
            positions, substituted = shallow.table["position"], shallow.table["kind"] == Kind.MUT
            self._shallow_read.add(shallow.codes()[substituted & intervals.overlaps(read, positions, positions)])
            shallow = shallow.where(~substituted)
        self._add_indels(calls.where(~is_substitution), shallow, read)

    def _add_substitutions(self, calls: Calls, read: Intervals) -> None:
        fractions, positions, codes = calls.table["fraction"], calls.table["position"], calls.codes()
        carries = self._carries(fractions)
        self._carried.add(codes[carries])
        self._held_unread.add(codes[(carries | (fractions > 0)) & ~intervals.overlaps(read, positions, positions)])

    def _add_indels(self, calls: Calls, shallow: Calls, read: Intervals) -> None:
        fractions: defaultdict[Mutation, float] = defaultdict(float)
        for mutation, fraction, _ in calls.on(self._contig):
            fractions[self._leftmost(mutation)] += fraction
        for mutation, fraction in fractions.items():
            tally = self._indels[mutation]
            tally[0] += bool(self._carries(fraction))
            tally[1] += not self._is_read(mutation, read)
        for mutation in {self._leftmost(call.mutation) for call in shallow.on(self._contig)}.difference(fractions):
            self._indels[mutation][1] -= self._is_read(mutation, read)

    def _is_read(self, mutation: Mutation, read: Intervals) -> bool:
        start, stop = self._span(mutation)
        stretch = read[:, 0].searchsorted(start, "right") - 1
        return bool(stretch >= 0 and read[stretch, 1] >= stop)

    def _carries(self, fraction: Any) -> Any:
        enough = (fraction > 0) & (fraction >= self._selection.min_fraction - ROUNDING)
        return enough | self._selection.include_mixed

    def _span(self, mutation: Mutation) -> tuple[int, int]:
        return max(mutation.position, 1), min(mutation.stop, self._reference.lengths[self._contig])

    def counts(self, region: Region | None, min_frequency: float) -> Iterator[tuple[Mutation, int, int]]:
        _, first, last = region or Region(self._contig, 1, self._reference.lengths[self._contig])
        for mutation, count, covered in self._substitution_counts(first, last, min_frequency):
            if mutation.bases != self._reference.fetch(self._contig, mutation.position, mutation.position):
                yield mutation, count, covered
        yield from self._indel_counts(first, last, min_frequency)

    def _substitution_counts(self, first: int, last: int, min_frequency: float) -> Iterator[tuple[Mutation, int, int]]:
        codes, counts = self._carried.counted()
        positions = Calls.positions_of(codes)
        covered = self._starts.below(positions + 1) - self._stops.below(positions)
        covered += self._held_unread.below(codes + 1) - self._held_unread.below(codes)
        covered -= self._shallow_read.below(codes + 1) - self._shallow_read.below(codes)
        wanted = (positions >= first) & (positions <= last) & (counts / covered >= min_frequency)
        for code, count, among in zip(*(column[wanted].tolist() for column in (codes, counts, covered)), strict=True):
            yield NO_CALLS.decoded(self._contig, code), count, among

    def _indel_counts(self, first: int, last: int, min_frequency: float) -> Iterator[tuple[Mutation, int, int]]:
        carried = [
            indel
            for indel, (count, _) in self._indels.items()
            if count and indel.position <= last and max(indel.position, 1, indel.position + indel.deleted - 1) >= first
        ]
        starts, stops = np.array([self._span(mutation) for mutation in carried], np.int64).reshape(-1, 2).T
        # Stretches that begin by a span's start, less those that end before its stop. That also subtracts any
        # stretch wholly inside the span, which was never added, so those are put back.
        spanning = self._starts.below(starts + 1) - self._stops.below(stops)
        stretches, weights = self._stretches.counted()
        stretch_starts, stretch_stops = (stretches >> 32).astype(np.int64), (stretches & 0xFFFFFFFF).astype(np.int64)
        for mutation, start, stop, covered in zip(carried, starts, stops, spanning.tolist(), strict=True):
            inside = slice(*stretch_starts.searchsorted([start + 1, stop]))
            count, correction = self._indels[mutation]
            covered += int(weights[inside][stretch_stops[inside] < stop].sum()) + correction
            if count / covered >= min_frequency:
                yield mutation, count, covered
