"""A VCF of loaded samples, built from their stored calls so that bcftools can filter it and merge it with files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TextIO

from mutstore.files.vcf_index import VcfRegion
from mutstore.genome import intervals
from mutstore.genome.calls import Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import normalised
from mutstore.genome.part import SamplePart
from mutstore.genome.reference import REGION_SIZE, Reference, region_of
from mutstore.query.export_vcf import Stretches, vcf_alleles, write_header
from mutstore.store.pieces import read_parts
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot
from mutstore.subset.built_sites import DECLARATIONS, Holders, Site, site_line

# An indel's POS is the base before it, and further left if unread bases held it in a repeat.
_LOOK_AHEAD = 10_000


def write_built_vcf(snapshot: Snapshot, names: Sequence[str], regions: Sequence[VcfRegion] | None, out: TextIO) -> None:
    """Writes, in order, the records that overlap the regions, or all."""
    records = list(snapshot.records(names))
    write_header(snapshot.reference, names, DECLARATIONS, out)
    present = {piece.contig for record in records for piece in record.pieces}
    for contig, spans in _spans(snapshot.reference, regions).items():
        if contig in present and len(spans):
            out.writelines(_Contig(snapshot, records, contig).lines(spans))


def _spans(reference: Reference, regions: Sequence[VcfRegion] | None) -> dict[str, Intervals]:
    asked: dict[str, list[tuple[int, int]]] = {contig: [] for contig in reference.lengths}
    for contig, start, stop in map(VcfRegion, asked) if regions is None else regions:
        if length := reference.lengths.get(contig):
            asked[contig].append((start, length if stop is None else min(stop, length)))
    return {contig: intervals.merged(spans) for contig, spans in asked.items()}


class _Contig:
    """Goes along a contig, and holds the calls of a few neighbouring regions at a time."""

    def __init__(self, snapshot: Snapshot, records: list[SampleRecord], contig: str) -> None:
        self._reference, self._count, self._contig = snapshot.reference, len(records), contig
        self._region = lru_cache(maxsize=3)(lambda number: _Calls(snapshot, records, contig, number))
        self._deletions: dict[Mutation, Holders] = {}  # those that may span sites yet to come

    def lines(self, spans: Intervals) -> Iterator[str]:
        for region in self._reference.regions(self._contig):
            # A deletion may reach from here into a span in the next region.
            start, stop = self._reference.bounds(self._contig, region)
            if intervals.overlaps(spans, start, stop + REGION_SIZE):
                yield from self._lines_in(region, spans)

    def _lines_in(self, region: int, spans: Intervals) -> Iterator[str]:
        reference, length = self._reference, self._reference.lengths[self._contig]
        last = min(reference.bounds(self._contig, region)[1], int(spans[-1, 1]))
        sites: defaultdict[tuple[int, bool], dict[Mutation, Holders]] = defaultdict(dict)
        for near in range(region, region_of(min(last + _LOOK_AHEAD, length)) + 1):
            for allele, holders in self._region(near).holders.items():
                if region_of(position := vcf_alleles(reference, allele)[0]) == region and position <= last:
                    alleles = sites[position, allele.kind is not MutationKind.MUT]
                    alleles[allele] = alleles[allele] | holders if allele in alleles else holders
        reach = max((allele.stop for alleles in sites.values() for allele in alleles), default=0)
        parts = [self._region(near).parts for near in range(region, max(region_of(min(reach, length)), region) + 1)]
        read = Stretches(reference, ([part for own in each for part in own] for each in zip(*parts, strict=True)))
        # At the contig's start a deletion takes its own POS, so it must be known before the first site.
        self._deletions |= {a: holders for a, holders in sites.get((1, True), {}).items() if a.deleted}
        for (position, _), alleles in sorted(sites.items()):
            self._deletions = {a: holders for a, holders in self._deletions.items() if a.stop >= position}
            ref = max((vcf_alleles(reference, allele)[1] for allele in alleles), key=len)
            if intervals.overlaps(spans, position, position + len(ref) - 1):
                spanning = [h for a, h in self._deletions.items() if a.position <= position and a not in alleles]
                site = Site(self._contig, position, ref, alleles, spanning)
                yield site_line(site, read.covering(*alleles), self._count)
            self._deletions |= {allele: holders for allele, holders in alleles.items() if allele.deleted}


class _Calls:
    """What the samples have in one region."""

    def __init__(self, snapshot: Snapshot, records: list[SampleRecord], contig: str, region: int) -> None:
        self._reference = snapshot.reference
        self.parts = [list(read_parts(snapshot.store, r, lambda *at: at == (contig, region))) for r in records]

    @cached_property
    def holders(self) -> dict[Mutation, Holders]:
        holders: defaultdict[Mutation, Holders] = defaultdict(dict)
        for sample, parts in enumerate(self.parts):
            for part in parts:
                for mutation, fraction, depth in self._aligned(part).on(part.contig):
                    holders[mutation][sample] = fraction, depth
        return holders

    def _aligned(self, part: SamplePart) -> Calls:
        """An indel that only unread bases held in place joins that of the other samples. IUPAC codes are unread."""
        calls = part.calls.where(part.calls.table["fraction"] > 0)
        return normalised(self._reference, part.contig, calls, intervals.NONE) if len(part.unread) else calls
