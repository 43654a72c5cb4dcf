"""Finds the samples that hold two genomes, and which other sample of their run the second one fits.

Only substitutions are used, since each caller and machine has its own false indels.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import NamedTuple

from mutstore.genome import intervals
from mutstore.genome.calls import NO_DEPTH
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.genome.part import SamplePart
from mutstore.genome.reference import Reference

# ncov-tools' thresholds for a mixture: four sites, of depth 10, at which a tenth of the reads differ.
FEWEST_SITES = 4
_LEAST_DEPTH = 10
_LEAST_SHARE = 0.1
_FEWEST_READS = 3  # of the second base
_FAINT_SHARE = 0.04  # such a site does not make a mixture, but helps to measure one
_SPREAD = 2.0  # how many times above or below their median the shares of one mixture's sites may lie
_EVEN = 0.4  # from this share on, the second base of a site may be either genome's
_EXPECTED_READS = 6  # with fewer, an allele may be absent by chance

Site = tuple[str, int]
Allele = tuple[Site, str]


class Genotype:
    """One sample's bases. Sites that are not listed have the reference's, unless they are unread."""

    def __init__(self, reference: Reference, parts: Iterable[SamplePart]) -> None:
        self._reference = reference
        self._read: defaultdict[str, Intervals] = defaultdict(lambda: intervals.NONE)
        self.shares: defaultdict[Site, dict[str, float]] = defaultdict(dict)  # all 0 for an IUPAC code
        self.depths: dict[Site, int] = {}
        for part in parts:
            table = part.calls.table
            deleted = (table["kind"] == MutationKind.DEL) & (table["fraction"] >= _LEAST_SHARE)
            gaps = intervals.merged(
                zip(table["position"][deleted].tolist(), part.calls.stops()[deleted].tolist(), strict=True)
            )
            read = intervals.complement(part.unread, *reference.bounds(part.contig, part.region))
            self._read[part.contig] = intervals.joined([self._read[part.contig], intervals.without(read, gaps)])
            rows = table[table["kind"] == MutationKind.MUT]
            rows = rows[~intervals.overlaps(gaps, rows["position"], rows["position"])]
            for position, _, base, fraction, depth in rows.tolist():
                self.shares[part.contig, position][chr(base)] = fraction
                if depth != NO_DEPTH:
                    self.depths[part.contig, position] = depth
        for site, shares in self.shares.items():
            if 0 < (called := sum(shares.values())) < 1:
                shares[self._reference_base(site)] = 1 - called
        self.shares.default_factory = None
        self._leading = {site: max(of, key=of.__getitem__) for site, of in self.shares.items() if any(of.values())}
        self.variants: set[Allele] = {
            pair for pair in self._leading.items() if pair[1] != self._reference_base(pair[0])
        }

    def _reference_base(self, site: Site) -> str:
        return self._reference.fetch(site[0], site[1], site[1])

    def base_at(self, site: Site) -> str | None:
        """The leading base, or None if the site is unread or ambiguous."""
        if site in self.shares:
            return self._leading.get(site)
        read = self._read[site[0]]
        row = read[:, 1].searchsorted(site[1])
        return self._reference_base(site) if row < len(read) and read[row, 0] <= site[1] else None

    def lacks(self, site: Site, base: str, share: float) -> bool:
        """Whether the base is absent, though a genome of this share with it would have shown."""
        if site not in self.shares:
            return self.base_at(site) not in (None, base)
        shares = self.shares[site]
        if not any(shares.values()):
            return base not in shares
        return shares.get(base, 0) < share / 5 and self.depths.get(site, 1000) * share >= _EXPECTED_READS


class Mixture(NamedTuple):
    sites: dict[Site, tuple[str, ...]]  # the bases that the lesser genome may have at each mixed site
    share: float | None  # of the lesser genome; None if only IUPAC codes show it

    @property
    def is_phased(self) -> bool:
        return self.share is not None and self.share < _EVEN


def mixture_in(sample: Genotype) -> Mixture | None:
    """Two genomes give all their differences about one share. Variation within a host has many."""
    coded = {site: tuple(of) for site, of in sample.shares.items() if len(of) == 2 and not any(of.values())}
    seconds = {}
    for site, shares in sample.shares.items():
        if len(shares) > 1 and (depth := sample.depths.get(site, 1000)) >= _LEAST_DEPTH:
            first, second = sorted(shares, key=shares.__getitem__, reverse=True)[:2]
            if shares[second] >= _FAINT_SHARE and round(shares[second] * depth) >= _FEWEST_READS:
                seconds[site] = shares[second], (second, first)
    clear = [share for share, _ in seconds.values() if share >= _LEAST_SHARE]
    if len(clear) < FEWEST_SITES:
        return Mixture(coded, None) if len(coded) >= FEWEST_SITES else None
    middle = median(clear)
    alike = {site: pair for site, pair in seconds.items() if middle / _SPREAD <= pair[0] <= middle * _SPREAD}
    if len(alike) < FEWEST_SITES or 3 * sum(share >= _LEAST_SHARE for share, _ in alike.values()) < 2 * len(clear):
        return None
    share = median(share for share, _ in alike.values())
    sites = {site: bases[: 1 + (max(own, share) >= _EVEN)] for site, (own, bases) in alike.items()}
    return Mixture(sites, round(share, 3))


class RunGenotypes:
    """The samples that may have leaked into others."""

    def __init__(self, samples: Mapping[str, Genotype]) -> None:
        self._samples = samples
        self._carriers: defaultdict[Allele, list[str]] = defaultdict(list)
        for name, sample in samples.items():
            for allele in sample.variants:
                self._carriers[allele].append(name)

    def separates(self, sample: Genotype, mixture: Mixture) -> bool:
        """Whether its sites are mostly ones at which the run's samples differ, as noise would not be.

        In a varied virus nearly all sites are such, so the run must also have a close relative of the sample.
        """
        known = sum(any((site, base) in self._carriers for base in bases) for site, bases in mixture.sites.items())
        if known < max(FEWEST_SITES, len(mixture.sites) / 2):
            return False
        return any(_conflicts(sample, other, 0.5, known) <= known for other in self._samples.values())

    def sources_of(self, sample: Genotype, mixture: Mixture) -> list[str]:
        """The samples that fit its lesser genome best, and equally well.

        A relative of the true source fits at most sites. So a sample must fit at every one, unless an allele that only
        it has in the run speaks for it.
        """
        own_alleles = self._only_carriers((site, base) for site, bases in mixture.sites.items() for base in bases)
        fits = {}
        for name, other in self._samples.items():
            if other is sample or not (own_alleles[name] or mixture.is_phased):
                continue
            # A consensus hides the sites that fell under its caller's threshold.
            allowed = 0 if not own_alleles[name] else 1 if mixture.share else len(mixture.sites) // 2
            bases = {site: base for site in mixture.sites if (base := other.base_at(site))}
            explained = sum(base in mixture.sites[site] for site, base in bases.items())
            faults = len(bases) - explained
            if faults <= min(allowed, 1) and explained >= max(FEWEST_SITES, len(mixture.sites) / 2):
                faults += _conflicts(sample, other, mixture.share or 0.5, allowed)
                if faults <= allowed:
                    fits[name] = faults, -own_alleles[name]
        best = min(fits.values(), default=None)
        return sorted(name for name, fit in fits.items() if fit == best or not mixture.is_phased)

    def owners_of(self, control: Genotype) -> list[str]:
        """The samples whose own alleles a negative control holds, or else all that it could have come from."""
        held = {
            (site, base)
            for site, of in control.shares.items()
            for base in of
            if of[base] >= _LEAST_SHARE or not of[base]
        }
        own_alleles = self._only_carriers(held)
        fitting = [name for name, other in self._samples.items() if not _conflicts(control, other, 0.5, 0)]
        if by_own := [name for name in own_alleles if name in fitting or own_alleles[name] > 1]:
            return sorted(by_own)
        return sorted(name for name in fitting if control.variants and control.variants <= self._samples[name].variants)

    def _only_carriers(self, alleles: Iterable[Allele]) -> Counter[str]:
        """For each sample, how many of these alleles no other has. A mixture is no other, so it is not in the run."""
        return Counter(names[0] for allele in alleles if len(names := self._carriers.get(allele, [])) == 1)


def _conflicts(sample: Genotype, other: Genotype, share: float, most: int) -> int:
    """At how many sites the sample lacks the other's base. It stops counting above `most`."""
    count = 0
    for site, _ in sample.variants ^ other.variants:
        if (base := other.base_at(site)) and sample.lacks(site, base, share) and (count := count + 1) > most:
            break
    return count
