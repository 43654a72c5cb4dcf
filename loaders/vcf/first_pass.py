"""The first pass over a VCF: each block of text becomes compact evidence, filed by region."""

import pickle
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import zstandard
from numpy.typing import ArrayLike, NDArray

from mutstore.genome.calls import NO_DEPTH
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.reference import Reference, region_of
from mutstore.loaders.contract import RejectedRecord
from mutstore.loaders.vcf.blocks import TextBlock, VcfTraits
from mutstore.loaders.vcf.genotypes import NO_FRACTION, CallingRules, Genotypes, genotypes_of
from mutstore.loaders.vcf.mixtures import NO_MIXED_BASES, mixed_bases
from mutstore.loaders.vcf.phase import PHASE, phases_of
from mutstore.loaders.vcf.sample_fields import SampleFields
from mutstore.loaders.vcf.sites import VcfSite, sites_of, stands_for_any_allele

# A record's word that some samples were, or were not, read over a stretch. Where two disagree the shorter holds.
# That of an empty cell `yields` to any other.
READ_SPAN = np.dtype([("start", "i8"), ("stop", "i8"), ("read", "?"), ("yields", "?")])

# One sample's hold of one allele. The four counts of reads let records that were split from one be counted together.
ALLELE_CALL = np.dtype(
    [
        ("allele", "i4"), ("sample", "i4"), ("fraction", "f8"), ("depth", "i4"),
        ("reads", "i4"), ("ref_reads", "i4"), ("all_reads", "i4"), ("stated_depth", "i4"),
        *PHASE.descr,
    ]
)  # fmt: skip


class CalledAllele(NamedTuple):
    position: int  # of its record
    ref_length: int
    mutations: tuple[Mutation, ...]
    shift: int
    alt: str  # only where there are no mutations to tell it from another

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The stretches in which other calls can affect where its indel is placed."""
        return [
            stretch
            for indel in self.mutations
            if indel.kind is not MutationKind.MUT
            for stretch in (
                (min(indel.position - self.shift - 2, self.position), indel.position + 1),
                (indel.stop - self.shift - 1, indel.stop + 2),
            )
        ]

    @property
    def reach(self) -> tuple[int, int]:
        last = self.mutations[-1].stop if self.mutations else self.position
        return self.position - self.shift - 2, last + 2


class RegionEvidence(NamedTuple):
    claims: NDArray[Any]
    claimants: NDArray[np.uint8]  # for each claim, a bit for each sample
    alleles: list[CalledAllele]
    reaches: NDArray[np.int64]  # of each allele
    holdings: NDArray[Any]
    mixed_bases: NDArray[Any]

    def packed(self) -> bytes:
        return zstandard.compress(pickle.dumps(self), 1)

    @staticmethod
    def unpacked(data: bytes) -> "RegionEvidence":
        evidence: RegionEvidence = pickle.loads(zstandard.decompress(data))
        return evidence


class PackedEvidence(NamedTuple):
    contig: str
    first: int
    last: int
    data: bytes


@dataclass
class BlockSummary:
    """What a block held."""

    share_read: float
    measured: NDArray[np.bool_]  # by sample
    filed: list[PackedEvidence] = field(default_factory=list)
    rejected: list[RejectedRecord] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)
    signs: Counter[str] = field(default_factory=Counter)  # of the ploidy
    extents: list[tuple[str, int, int]] = field(default_factory=list)  # each a contig, and what some records span
    genotyped: list[tuple[str, NDArray[np.bool_]]] = field(
        default_factory=list
    )  # each a contig, and who is called there


@dataclass(frozen=True)
class BlockParser:
    header: VcfTraits
    reference: Reference
    rules: CallingRules

    def digest(self, block: TextBlock) -> BlockSummary:
        digest = BlockSummary(block.share_read, np.zeros(max(len(self.header.samples), 1), bool))
        alike = defaultdict(list)
        for site in sites_of(self.header, self.reference, block):
            alike[site.keys, len(site.alts)].append(site)
        lost: list[tuple[VcfSite, str]] = []  # with the reason
        without_fraction = []
        for sites in alike.values():
            fields = SampleFields(self.header, sites)
            genotypes = genotypes_of(self.header, fields, self.rules)
            digest.measured |= genotypes.measured.any(axis=0)
            digest.tally.update(
                records=len(sites),
                reference=sum(site.lists_reference for site in sites),
                blocks=sum(site.lists_reference and (bool(site.alts) or site.stop > site.position) for site in sites),
                filtered=int(genotypes.filtered.any(axis=1).sum()),
                untold=int(genotypes.untold.any(axis=1).sum()),
                mixed=int(genotypes.mixed is not None),
            )
            digest.signs.update(genotypes.signs)
            for cause, cells in genotypes.unusable.items():
                faulty = [sites[row] for row in np.flatnonzero(cells.any(axis=1)).tolist()]
                lost += [(site, f"{cause}. The site counts as unread") for site in faulty]
                without_fraction += [site.number for site in faulty if cause == NO_FRACTION]
            done = 0
            for (contig, _), run in groupby(sites, lambda site: (site.contig, region_of(site.position))):
                nearby = list(run)
                rows = slice(done, done + len(nearby))
                evidence = self._evidence(nearby, fields, genotypes, rows, lost)
                done += len(nearby)
                digest.extents.append((contig, *_extent(nearby)))
                digest.genotyped.append((contig, np.any(genotypes.called[rows], axis=0)))
                ends = np.concatenate([evidence.claims["start"], evidence.claims["stop"], evidence.reaches.ravel()])
                ends = np.append(ends, nearby[0].position)
                digest.filed.append(PackedEvidence(contig, int(ends.min()), int(ends.max()), evidence.packed()))
        if len(without_fraction) > digest.tally["records"] / 2:
            advice = "A list of sites or of population frequencies is not a sample: load the VCF that has the genotypes"
            raise self.header.fault(min(without_fraction), f"{NO_FRACTION}. {advice}")
        for site, reason in sorted(lost, key=lambda pair: (pair[0].number, pair[1])):
            digest.rejected.append(
                RejectedRecord(f"{site.contig}:{site.position}", self.header.place(site.number), reason)
            )
        return digest

    def _evidence(
        self,
        sites: list[VcfSite],
        fields: SampleFields,
        genotypes: Genotypes,
        rows: slice,
        lost: list[tuple[VcfSite, str]],
    ) -> RegionEvidence:
        claims = _record_claims(sites, genotypes, rows, _fillers(self.header, genotypes, rows))
        fractions = genotypes.fractions[rows]
        present = fractions > 0
        if genotypes.counts is not None:
            present |= genotypes.counts[rows, :, 1:] > 0
        record, sample, alt = np.nonzero(present)
        pairs, allele_of_holding = np.unique(record * fractions.shape[2] + alt, return_inverse=True)

        alleles = []
        for pair in pairs.tolist():
            row, index = divmod(pair, fractions.shape[2])
            site = sites[row]
            mutations, shift, unknown = site.alleles[index]
            text = site.alts[index]
            alleles.append(CalledAllele(site.position, len(site.ref), mutations, shift, "" if mutations else text))
            if unknown:
                # The reads given to "any other allele" are stray errors, unless they are most of the sample.
                least = 0.5 if stands_for_any_allele(text) else self.rules.min_fraction
                shares = fractions[row, :, index]
                if (carriers := (shares > 0) & (shares >= least)).any():
                    claims += [_claims([start], [stop], False, carriers[None]) for start, stop in unknown]
                    lost.append(
                        (site, f"the allele {text[:40]} cannot be stored as bases. Its carriers count as unread there")
                    )
            elif text.startswith("<"):
                deletion = mutations[0]
                claims.append(_claims([deletion.position], [deletion.stop], True, fractions[row, None, :, index] == 1))

        holdings = np.zeros(len(record), ALLELE_CALL)
        holdings[list(PHASE.names or ())] = phases_of(fields, (rows.start + record) * fields.width + sample, alt)
        holdings["allele"], holdings["sample"] = allele_of_holding, sample
        holdings["fraction"] = fractions[record, sample, alt]
        holdings["depth"] = np.nan_to_num(genotypes.depth[rows][record, sample], nan=NO_DEPTH)
        if genotypes.counts is not None:
            counts = np.nan_to_num(genotypes.counts[rows][record, sample])
            holdings["reads"], holdings["ref_reads"] = counts[np.arange(len(alt)), alt + 1], counts[:, 0]
            holdings["all_reads"] = np.minimum(counts.sum(axis=1), 2**31 - 1)
            holdings["stated_depth"] = np.nan_to_num(genotypes.stated_depth[rows][record, sample], nan=NO_DEPTH)
        tables, claimants = zip(*claims, strict=True)
        reaches = np.array([allele.reach for allele in alleles], np.int64).reshape(-1, 2)
        mixed = NO_MIXED_BASES if genotypes.mixed is None else mixed_bases(sites, genotypes.mixed[rows])
        return RegionEvidence(np.concatenate(tables), np.concatenate(claimants), alleles, reaches, holdings, mixed)


_Claims = tuple[NDArray[Any], NDArray[np.uint8]]


def _extent(sites: list[VcfSite]) -> tuple[int, int]:
    """With the bases on either side of an indel, wherever it can be placed."""
    first = min([sites[0].position, *(start - 1 for site in sites for start in site.indel_starts)])
    return max(first, 1), max(site.last + bool(site.indel_starts) for site in sites)


def _fillers(header: VcfTraits, genotypes: Genotypes, rows: slice) -> NDArray[np.bool_]:
    """The cells that a merge made up. They say no more than a site with no record does."""
    read = genotypes.read[rows]
    if not header.has_filler_cells:
        return np.zeros_like(read)
    is_bare = np.isnan(genotypes.depth[rows]) & ~genotypes.filtered[rows] & ~genotypes.fractions[rows].any(axis=2)
    fillers: NDArray[np.bool_] = is_bare & ~genotypes.measured[rows] & (read if header.fills_with_reference else ~read)
    for cells in genotypes.unusable.values():
        fillers &= ~cells[rows]
    return fillers if genotypes.mixed is None else fillers & ~genotypes.mixed[rows].any(axis=2)


def _record_claims(
    sites: list[VcfSite], genotypes: Genotypes, rows: slice, fillers: NDArray[np.bool_]
) -> list[_Claims]:
    read, unread = genotypes.read[rows] & ~fillers, ~genotypes.read[rows] & ~fillers
    starts, stops, lasts = np.array([(site.position, site.stop, site.last) for site in sites], np.int64).T
    claims = []
    if genotypes.empty is not None:
        # Each sample has blocks of its own, and an empty cell leaves an earlier block in force.
        claims.append(_claims(starts, lasts, False, genotypes.empty[rows] & unread, yields=True))
        unread &= ~genotypes.empty[rows]
    if genotypes.block_lengths is not None:
        lengths = genotypes.block_lengths[rows]
        for row, start in enumerate(starts.tolist()):
            distinct = np.unique(lengths[row][lengths[row] > 0])
            having = lengths[row] == distinct[:, None]
            for is_read, who in ((True, read[row]), (False, ~genotypes.read[rows][row])):
                claims.append(_claims(start, start + distinct - 1, is_read, having & who))
        read, unread = read & ~(lengths > 0), unread & ~(lengths > 0)
    # No record is shorter than one base, so an indel without a call can never come to be counted as the reference.
    owners = [row for row, site in enumerate(sites) for _ in site.indel_starts]
    pins = [start for site in sites for start in site.indel_starts]
    claims.append(_claims(pins, pins, False, unread[owners]))
    return [*claims, _claims(starts, stops, True, read), _claims(starts, lasts, False, unread)]


def _claims(starts: ArrayLike, stops: ArrayLike, read: bool, who: NDArray[np.bool_], yields: bool = False) -> _Claims:
    table = np.empty(len(who), READ_SPAN)
    table["start"], table["stop"], table["read"], table["yields"] = starts, stops, read, yields
    made = who.any(axis=1)
    return table[made], np.packbits(who[made], axis=1, bitorder="little")
