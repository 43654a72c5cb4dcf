"""The second pass over a VCF: the evidence filed for one region becomes each sample's part of it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import NO_CALLS, Call, Calls
from mutstore.genome.codons import pack_codons
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import normalised
from mutstore.genome.part import part_of
from mutstore.genome.pieces import PackedPiece, pack_part
from mutstore.genome.reference import Reference
from mutstore.loaders.vcf.codons import CodonSpeller, RegionCodons
from mutstore.loaders.vcf.first_pass import ALLELE_CALL, READ_SPAN, CalledAllele, RegionEvidence
from mutstore.loaders.vcf.mixtures import NO_MIXED_BASES, with_mixtures

_EXPLAINED = 0.75  # of the fraction of a *, by deletions; less than all, since each is counted on other reads


class RegionTask(NamedTuple):
    contig: str
    region: int
    samples: range  # starts at a multiple of 8
    filed: NDArray[np.int64]  # the contig's evidence in the spool: rows of first position, last, file, offset, size
    unlisted: list[Intervals]  # what is unread where no record says otherwise, for each coverage among the samples
    coverages: list[int]  # which of those is each sample's
    codons: RegionCodons | None


@dataclass(frozen=True)
class RegionAssembler:
    reference: Reference
    spool: Path  # the folder of the files, which are named by their numbers
    min_fraction: float

    def pieces(self, task: RegionTask) -> tuple[range, list[list[PackedPiece]]]:
        """The task's samples, and the pieces of each."""
        bounds = self.reference.bounds(task.contig, task.region)
        window = intervals.merged([bounds, *(task.codons.beyond(bounds[1]) if task.codons else ())])
        while True:
            # An indel can move over a border, so the window grows until it holds all that such indels depend on.
            evidence = self._gathered(task, window)
            at_border = (evidence.reaches[:, 0] < bounds[0]) | (evidence.reaches[:, 1] > bounds[1])
            edges = [edge for index in np.flatnonzero(at_border) for edge in evidence.alleles[index].edges]
            edges = [(max(start, 1), min(stop, self.reference.lengths[task.contig])) for start, stop in edges]
            wider = intervals.merged([*map(tuple, window.tolist()), *edges])
            if np.array_equal(wider, window):
                break
            window = wider

        unlisted = [intervals.clipped(gaps, int(window[0, 0]), int(window[-1, 1])) for gaps in task.unlisted]
        if not len(evidence.claims):
            without_calls = [self._packed(task, NO_CALLS, gaps) for gaps in unlisted]
            return task.samples, [without_calls[coverage] for coverage in task.coverages]
        alleles, holdings = evidence.alleles, _settled(evidence)
        speller = task.codons and CodonSpeller(self.reference, task.contig, task.codons, alleles, holdings)
        pieces = []
        starred = _unexplained_gaps(alleles, holdings, self.min_fraction)
        mixed = evidence.mixed_bases[np.argsort(evidence.mixed_bases["sample"], kind="stable")]
        cuts = mixed["sample"].searchsorted(np.arange(task.samples.start, task.samples.stop + 1)).tolist()
        for sample, written in enumerate(_calls_by_sample(alleles, holdings, task.samples, self.min_fraction)):
            own = evidence.claimants[:, sample // 8] & (1 << sample % 8) > 0
            unread = _unread(evidence.claims, own, unlisted[task.coverages[sample]])
            if task.samples[sample] in starred:
                unread = intervals.merged(np.concatenate([unread, starred[task.samples[sample]]]))
            calls = normalised(self.reference, task.contig, written, unread)
            bases = mixed[cuts[sample] : cuts[sample + 1]]
            packed = self._packed(task, *(with_mixtures(calls, unread, bases) if len(bases) else (calls, unread)))
            if packed and speller and (counted := speller.counted(task.samples[sample], calls)) is not None:
                packed += pack_codons(task.contig, task.region, counted)
            pieces.append(packed)
        return task.samples, pieces

    def _packed(self, task: RegionTask, calls: Calls, unread: Intervals) -> list[PackedPiece]:
        part = part_of(self.reference, task.contig, task.region, calls, unread)
        says_nothing = not len(part.calls) and not len(
            intervals.complement(part.unread, *self.reference.bounds(task.contig, task.region))
        )
        return [] if says_nothing else pack_part(part)

    def _gathered(self, task: RegionTask, window: Intervals) -> RegionEvidence:
        """The evidence on the task's samples that touches the window, with each allele listed once."""
        columns = slice(task.samples.start // 8, (task.samples.stop + 7) // 8)
        claims, holdings = [np.empty(0, READ_SPAN)], [np.empty(0, np.uint8)]
        claimants = [np.empty((0, columns.stop - columns.start), np.uint8)]
        alleles: dict[CalledAllele, int] = {}
        mixed = [NO_MIXED_BASES]
        touching = task.filed[intervals.overlaps(window, task.filed[:, 0], task.filed[:, 1])]
        for _, _, number, offset, size in touching.tolist():
            with (self.spool / str(number)).open("rb") as file:
                file.seek(offset)
                stored = RegionEvidence.unpacked(file.read(size))
            near = intervals.overlaps(window, stored.claims["start"], stored.claims["stop"])
            claims.append(stored.claims[near])
            claimants.append(stored.claimants[near, columns])
            mixed.append(stored.mixed_bases)
            numbers = np.full(len(stored.alleles), -1)
            for index in np.flatnonzero(intervals.overlaps(window, *stored.reaches.T)).tolist():
                numbers[index] = alleles.setdefault(stored.alleles[index], len(alleles))
            rows = stored.holdings
            rows["allele"] = numbers[rows["allele"]]
            chosen = (rows["sample"] >= task.samples.start) & (rows["sample"] < task.samples.stop)
            holdings.append(rows.compress(chosen & (rows["allele"] >= 0)).view(np.uint8))
        reaches = np.array([allele.reach for allele in alleles], np.int64).reshape(-1, 2)
        by_sample = np.asfortranarray(np.concatenate(claimants))
        # Joined as bytes, since numpy copies records a field at a time.
        held = np.concatenate(holdings).view(ALLELE_CALL)
        return RegionEvidence(np.concatenate(claims), by_sample, list(alleles), reaches, held, np.concatenate(mixed))


def _unread(claims: NDArray[Any], own: NDArray[np.bool_], unlisted: Intervals) -> Intervals:
    """Called records outweigh what is said of unlisted sites, and any longer record that has no call."""
    doubts = claims[own & ~claims["read"]]
    if not len(doubts) and not len(unlisted):
        return unlisted
    if doubts["yields"].any():
        unlisted = intervals.merged(np.concatenate([unlisted, _union(doubts[doubts["yields"]])]))
        doubts = doubts[~doubts["yields"]]
    called = claims[own & claims["read"]]
    read = _union(called)
    disputed = intervals.overlaps(read, doubts["start"], doubts["stop"]) & (doubts["stop"] > doubts["start"])
    unread = [intervals.without(unlisted, read), _union(doubts[~disputed])]
    doubts = doubts[disputed]
    called = called[intervals.overlaps(_union(doubts), called["start"], called["stop"])]
    spans = doubts["stop"] - doubts["start"]
    for span in set(spans.tolist()):
        shorter = _union(called[called["stop"] - called["start"] < span])
        unread.append(intervals.without(_union(doubts[spans == span]), shorter))
    return intervals.merged(np.concatenate(unread))


def _union(claims: NDArray[Any]) -> Intervals:
    return intervals.merged(np.column_stack([claims["start"], claims["stop"]]))


def _unexplained_gaps(
    alleles: list[CalledAllele], holdings: NDArray[Any], min_fraction: float
) -> dict[int, list[tuple[int, int]]]:
    """By sample, where it has the allele * and no deletion to account for it, as in a VCF cut down to SNPs."""
    stars = [number for number, allele in enumerate(alleles) if allele.alt == "*"]
    if not stars:
        return {}
    spans = [
        (number, allele.position, max(mutation.stop, allele.position + allele.ref_length - 1))
        for number, allele in enumerate(alleles)
        for mutation in allele.mutations
        if mutation.kind is MutationKind.DEL
    ]
    deletions, starts, stops = np.array(spans, np.int64).reshape(-1, 3).T
    order = np.argsort(holdings["allele"], kind="stable")
    samples, fractions = holdings["sample"][order], holdings["fraction"][order]
    cuts = holdings["allele"][order].searchsorted(np.arange(len(alleles) + 1)).tolist()
    gaps, width = defaultdict(list), samples.max(initial=0) + 1
    for star in stars:
        start, stop = alleles[star].position, alleles[star].position + alleles[star].ref_length - 1
        deleted = np.zeros(width)
        for number in deletions[(starts <= stop) & (stops >= start)].tolist():
            deleted[samples[cuts[number] : cuts[number + 1]]] += fractions[cuts[number] : cuts[number + 1]]
        carriers, shares = samples[cuts[star] : cuts[star + 1]], fractions[cuts[star] : cuts[star + 1]]
        for sample in carriers[(shares >= min_fraction) & (deleted[carriers] < _EXPLAINED * shares)].tolist():
            gaps[sample].append((start, stop))
    return gaps


def _settled(evidence: RegionEvidence) -> NDArray[Any]:
    """One holding for each sample and allele, with its final fraction."""
    rows = evidence.holdings
    if not len(rows):
        return rows
    best = _best_of_each([rows["sample"], rows["allele"]], rows["fraction"], rows["depth"], rows["reads"])
    if len(best) < len(rows):
        rows = _on_all_copies(rows, rows["allele"])
        best = _best_of_each([rows["sample"], rows["allele"]], rows["fraction"], rows["depth"], rows["reads"])
    rows = rows.take(best)
    if rows["reads"].any():
        positions, ref_lengths = np.array([allele[:2] for allele in evidence.alleles], np.int64)[rows["allele"]].T
        _rejoin_split_records(rows, positions, ref_lengths)
    return rows


def _calls_by_sample(
    alleles: list[CalledAllele], rows: NDArray[Any], samples: range, min_fraction: float
) -> list[Calls]:
    if not len(rows):
        return [NO_CALLS] * len(samples)
    positions = np.array([allele.position for allele in alleles], np.int64)[rows["allele"]]
    numbers: dict[Mutation, int] = {}
    listed = np.array([numbers.setdefault(m, len(numbers)) for allele in alleles for m in allele.mutations], np.int64)
    sizes = np.array([len(allele.mutations) for allele in alleles])
    repeats = sizes[rows["allele"]] * (rows["fraction"] > 0)
    if not repeats.any():
        return [NO_CALLS] * len(samples)
    source = np.repeat(np.arange(len(rows)), repeats)
    within = np.arange(len(source)) - (np.cumsum(repeats) - repeats)[source]
    mutation = listed[(np.cumsum(sizes) - sizes)[rows["allele"][source]] + within]
    sample, fraction, depth = (rows[name][source] for name in ("sample", "fraction", "depth"))

    # Alleles at one position are different molecules, so a mutation that they share adds up.
    order, starts = _groups([sample, mutation, positions[source]], fraction)
    shared = np.diff(starts, append=len(order)) > 1
    fraction, depth = np.add.reduceat(fraction[order], starts), np.maximum.reduceat(depth[order], starts)
    fraction[shared] = np.minimum(fraction[shared].round(12), 1)
    sample, mutation = sample[order[starts]], mutation[order[starts]]
    # Records at different positions that give the same mutation only repeat each other, unless on other haplotypes.
    kept = _best_of_each([sample, mutation], fraction, depth)
    if len(kept) < len(sample):
        joined = _on_all_copies(rows.take(source[order]), np.repeat(mutation, np.diff(starts, append=len(order))))
        fraction = np.maximum(fraction, np.maximum.reduceat(joined["fraction"], starts))
        kept = _best_of_each([sample, mutation], fraction, depth)
    kept = kept[fraction[kept] >= min_fraction]

    catalogue = Calls.of(map(Call, numbers))
    table = catalogue.table.take(mutation[kept])
    table["fraction"], table["depth"] = fraction[kept], depth[kept]
    cuts = sample[kept].searchsorted(np.arange(samples.start, samples.stop + 1))
    return [Calls(table[start:stop], catalogue.insertions) for start, stop in pairwise(cuts.tolist())]


def _on_all_copies(rows: NDArray[Any], what: NDArray[Any]) -> NDArray[Any]:
    """The holdings, each with every haplotype of its phase set on which the sample holds the same thing."""
    phased = np.flatnonzero(rows["copies"])
    # Mutect2's fractions are of reads, not of haplotypes.
    phased = phased[rows["fraction"][phased] == _share(rows["copies"][phased], rows["ploidy"][phased])]
    if not len(phased):
        return rows
    order, starts = _groups([what[phased], *(rows[name][phased] for name in ("sample", "phase_set", "ploidy"))])
    phased, joined = phased[order], rows.copy()
    copies = np.repeat(np.bitwise_or.reduceat(rows["copies"][phased], starts), np.diff(starts, append=len(order)))
    joined["copies"][phased], joined["fraction"][phased] = copies, _share(copies, rows["ploidy"][phased])
    return joined


def _share(copies: NDArray[np.uint64], ploidy: NDArray[np.uint8]) -> NDArray[np.float64]:
    share: NDArray[np.float64] = np.bitwise_count(copies) / ploidy
    return share


def _rejoin_split_records(rows: NDArray[Any], positions: NDArray[np.int64], ref_lengths: NDArray[np.int64]) -> None:
    """Splitting a record leaves each piece with the reads of REF and one ALT, which overstates that ALT's share."""
    counted = np.flatnonzero(rows["reads"])
    held = rows[counted]
    same_ref = np.where(held["stated_depth"] < 0, ref_lengths[counted], 0)
    order, starts = _groups([held["sample"], positions[counted], held["ref_reads"], held["stated_depth"], same_ref])
    held, counted, sizes = held[order], counted[order], np.diff(starts, append=len(order))
    together = np.add.reduceat(held["reads"].astype(np.int64), starts) + held["ref_reads"][starts]
    apart, stated = np.maximum.reduceat(held["all_reads"], starts), held["stated_depth"][starts]
    # A substitution and an indel at one position may be on the same reads. Then their sum overshoots the depth.
    were_one = (together > apart) & ((stated < 0) | (abs(together - stated) < abs(apart - stated)))
    changed, totals = np.repeat(were_one, sizes) & (held["fraction"] > 0), np.repeat(together, sizes)
    rows["fraction"][counted[changed]] = (held["reads"] / totals)[changed]
    summed = changed & (held["stated_depth"] < 0)
    rows["depth"][counted[summed]] = totals[summed]


def _groups(keys: list[NDArray[Any]], *ranks: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The order that sorts rows by their keys and then their ranks, and where in it each set of keys starts."""
    order = np.lexsort([*keys, *ranks][::-1])
    is_new = np.zeros(len(order), bool)
    is_new[0] = True
    for key in keys:
        is_new[1:] |= np.diff(key[order]) != 0
    return order, np.flatnonzero(is_new)


def _best_of_each(keys: list[NDArray[Any]], *ranks: NDArray[Any]) -> NDArray[np.intp]:
    order, starts = _groups(keys, *ranks)
    lasts: NDArray[np.intp] = np.append(starts[1:], len(order)) - 1
    return order[lasts]
