"""Counts one batch of records: the pure function that runs on every slice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Batch, Flag
from mutstore.reads.pileup import _fragments
from mutstore.reads.pileup._codons import CodonCounter
from mutstore.reads.pileup._events import summed
from mutstore.reads.pileup.codons import CodonCounts, CodonTable, CodonTables
from mutstore.reads.pileup.counts import Counts, Steps
from mutstore.reads.pileup.mates import Unmatched
from mutstore.reads.pileup.primers import Primers, unmasked

NO_SAMPLE = -1

_LEFT_OUT = Flag.SECONDARY | Flag.FAILED | Flag.DUPLICATE


@dataclass(frozen=True)
class Rules:
    """How to count the records of one file. Contigs and samples go by their numbers."""

    reference: Reference
    contigs: tuple[str | None, ...]  # the reference's name for each contig of the header, if it has one
    samples: Mapping[str, int] = field(default_factory=dict)  # by read group
    default_sample: int = 0  # of the records in no known read group
    primers: Mapping[int, Primers] = field(default_factory=dict)
    min_base_quality: int = 0
    min_mapping_quality: int = 0
    codons: CodonTables | None = None

    def codon_table(self, contig: int) -> CodonTable | None:
        return self.codons.get(str(self.contigs[contig])) if self.codons else None


class Address(NamedTuple):
    """Whose fragments, and the region in which they begin."""

    sample: int
    contig: int
    region: int


class Tally(NamedTuple):
    counts: list[tuple[Address, Counts, CodonCounts | None]]
    unmatched: Unmatched | None  # not yet counted, because their mates may be in other batches
    contigs: list[int]  # that have a mapped record
    places: tuple[int, int] | None  # of the first and the last mapped record
    is_sorted: bool
    without_bases: int
    without_sample: int


def count_batch(rules: Rules, batch: Batch, past: int = -1) -> Tally:
    """Counts the records, in whatever order they are. No mate is still to come for a read that ends by `past`."""
    batch = batch.where(~batch.has(Flag.UNMAPPED) & (batch.records["contig"] >= 0) & (batch.records["start"] >= 0))
    places, records = batch.places(), batch.records
    contigs = np.flatnonzero(np.bincount(records["contig"])).tolist()
    passing = ~batch.has(_LEFT_OUT) & (records["mapping_quality"] >= rules.min_mapping_quality)
    passing &= records["stop"] > records["start"]
    if not all(rules.contigs[contig] for contig in contigs):
        passing[:] = False  # the caller refuses the file
    has_bases = records["bases"] > 0
    batch = batch.where(passing & has_bases)
    groups, samples = _groups_and_samples(rules, batch)
    owned = samples != NO_SAMPLE
    batch, groups, samples = batch.where(owned), groups[owned], samples[owned]

    mates = _mates(batch, groups)
    waiting = (mates == _records.MATE_ELSEWHERE) & (batch.places("stop") > past)
    firsts = np.flatnonzero(~waiting & (mates < np.arange(len(mates))))
    return Tally(
        list(_count(rules, batch, np.column_stack([firsts, mates[firsts]]), samples[firsts])),
        Unmatched.of(batch.where(waiting)) if waiting.any() else None,
        contigs,
        (int(places[0]), int(places[-1])) if len(places) else None,
        bool((places[1:] >= places[:-1]).all()),
        without_bases=int(np.count_nonzero(passing & ~has_bases)),
        without_sample=int(np.count_nonzero(~owned)),
    )


def _groups_and_samples(rules: Rules, batch: Batch) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    ids = sorted(rules.samples, key=str.encode)
    if len(ids) > 1:
        groups = _records.read_groups(batch.data, batch.records, [group.encode() for group in ids])
    else:
        groups = np.full(len(batch.records), -1, np.int32)
    return groups, np.array([*(rules.samples[group] for group in ids), rules.default_sample])[groups]


def _mates(batch: Batch, groups: NDArray[np.int32]) -> NDArray[np.int64]:
    """`overlapping_mates`, where a read that can have no mate on its contig is MATE_APART."""
    mate_contigs = batch.records["mate_contig"]
    paired = batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED | Flag.SUPPLEMENTARY)
    paired &= (mate_contigs == batch.records["contig"]) | (mate_contigs < 0)
    rows = np.flatnonzero(paired)
    found = _records.overlapping_mates(batch.data, batch.where(paired).records, groups[rows])
    mates = np.full(len(paired), _records.MATE_APART, np.int64)
    mates[rows] = np.where(found < 0, found, rows[np.maximum(found, 0)])
    return mates


def _count(
    rules: Rules, batch: Batch, fragments: NDArray[np.int64], samples: NDArray[np.int64]
) -> Iterator[tuple[Address, Counts, CodonCounts | None]]:
    if not len(fragments):
        return
    records, bounds = batch.records, unmasked(batch, rules.primers)
    ones, others = fragments[:, 0], np.where(fragments[:, 1] < 0, fragments[:, 0], fragments[:, 1])
    starts = np.minimum(records["start"][ones], records["start"][others])
    stops = np.maximum(records["stop"][ones], records["stop"][others])
    addresses = np.stack([samples, records["contig"][ones], starts // REGION_SIZE])
    order = np.lexsort(addresses)
    for own in np.split(order, np.flatnonzero(np.diff(addresses.take(order, axis=1)).any(axis=0)) + 1):
        address, margin = Address(*addresses[:, own[0]].tolist()), _fragments.SHORTEST_CLIP  # clips are compared too
        origin = max(int(starts[own].min()) - margin, 0)
        bases = rules.reference.fetch(str(rules.contigs[address.contig]), origin + 1, int(stops[own].max()) + margin)
        if bases:  # or else these reads begin past the contig's end
            quality = min(max(rules.min_base_quality, 0), 255)
            letters, counter = bases.encode(), None
            if table := rules.codon_table(address.contig):
                near = table.beginning(origin, origin + len(letters))
                counter = CodonCounter(table.positions[near], letters, origin)
            changes, poor, substitutions, indels, spans, ends, long_insertions = _fragments.count_fragments(
                batch.data, records, bounds, fragments.take(own, axis=0), letters, origin, quality, counter
            )
            codons = CodonCounts.of(near.start, *counter.counted()) if counter else None
            along = [Steps.of(changes, origin)], [Steps.of(poor, origin)]
            yield (
                address,
                Counts(*along, summed(substitutions), summed(indels), spans, summed(ends), long_insertions),
                codons,
            )
