"""The rules of docs/inputs-reads.md, restated one fragment and one position at a time."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pysam

from mutstore.genome import intervals
from mutstore.genome.calls import Call, Calls
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned, normalised, placements


class Seen(NamedTuple):
    letters: dict  # position -> (base or "-", quality)
    spans: list  # (first, last) counted base between skips
    indels: dict  # leftmost placement -> as aligned

    def covers(self, left, right):
        return any(first <= left and right <= last for first, last in self.spans)


def seen_by(read, reference, contig, min_quality):
    genome, bases = reference.fetch(contig), read.query_sequence
    qualities = [*(read.query_qualities or [255] * len(bases)), 255]
    letters, exons, indels, position, at = {}, [[]], {}, read.reference_start + 1, 0
    for code, length in read.cigartuples:
        kind = "MIDNSHP=X"[code]
        for step in range(length if kind in "M=XD" else 0):
            base, quality = ("-", qualities[at]) if kind == "D" else (bases[at + step], qualities[at + step])
            if quality >= min_quality and base in "ACGT=-":
                letters[position + step] = (genome[position + step - 1] if base == "=" else base, quality)
                exons[-1] += [position + step] if base != "-" else []
        indel = None
        if kind == "D":
            indel = Mutation.deletion(contig, position, position + length - 1)
        elif kind == "I" and set(bases[at : at + length]) <= set("ACGT"):
            indel = Mutation.insertion(contig, position - 1, bases[at : at + length])
        elif kind == "N":
            exons.append([])
        if indel:
            indels.setdefault(left_aligned(reference, indel), indel)
        position += length if kind in "M=XDN" else 0
        at += length if kind in "M=XIS" else 0
    return Seen(letters, [(exon[0], exon[-1]) for exon in exons if exon], indels)


def letter_of(observed):
    """What one or two (letter, quality) observations of a fragment amount to."""
    letters = {letter for letter, _ in observed}
    if "-" in letters:
        return "-"
    if len(letters) == 2 and observed[0][1] == observed[1][1]:
        return None
    return max(observed, key=lambda pair: pair[1])[0]


def site_of(reference, indel):
    every = list(placements(reference, indel))
    return (
        (every[0].position - 1, every[-1].stop + 1)
        if indel.kind is MutationKind.DEL
        else (indel.position, every[-1].stop)
    )


def naive_count(path, reference, contig, min_base_quality=13, min_mapping_quality=0, min_fraction=0.03, min_depth=1):
    """The depths, and key -> (fraction, depth)."""
    fragments = defaultdict(list)
    with pysam.AlignmentFile(path) as file:
        for number, read in enumerate(file):
            if not read.flag & 1796 and read.mapping_quality >= min_mapping_quality:
                has_mate = read.is_paired and not read.is_supplementary and not read.mate_is_unmapped
                fragments[read.query_name if has_mate else number] += [
                    seen_by(read, reference, contig, min_base_quality)
                ]

    depth, letters, near = np.zeros(reference.lengths[contig], np.uint32), Counter(), defaultdict(list)
    for reads in fragments.values():
        for position in {position for read in reads for position in read.letters}:
            if letter := letter_of([read.letters[position] for read in reads if position in read.letters]):
                depth[position - 1] += 1
                letters[position, letter] += 1
        for window in {p // 100 for read in reads for first, last in read.spans for p in range(first, last + 1)}:
            near[window].append(reads)

    genome = reference.fetch(contig)
    calls = [
        Call(Mutation.substitution(contig, position, letter), count / depth[position - 1], depth[position - 1])
        for (position, letter), count in letters.items()
        if letter not in ("-", genome[position - 1])
    ]
    for indel in {indel for reads in fragments.values() for read in reads for indel in read.indels}:
        left, right = site_of(reference, indel)
        against, placed = 0, Counter()
        for reads in near[left // 100]:
            said = [read.indels.get(indel) for read in reads if read.covers(left, right)]
            if said and all(said):
                placed[min(said)] += 1
            against += bool(said) and not any(said)
        if placed:
            usual = min(placed, key=lambda mutation: (-placed[mutation], mutation))
            calls.append(Call(usual, placed.total() / (placed.total() + against), placed.total() + against))
    kept = Calls.of(call for call in calls if call.fraction >= min_fraction and call.depth >= min_depth)
    final = normalised(reference, contig, kept, intervals.from_mask(depth < min_depth))
    return depth, {call.mutation.key(reference): (call.fraction, call.depth) for call in final.on(contig)}
