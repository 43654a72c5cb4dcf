"""One record of a built VCF: all substitutions at a position, or all indels there.

With a record for each allele, the carriers of one would be written as the reference in the record of the other.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import ROUNDING
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.query.export_vcf import record_line, sample_cell

DECLARATIONS = """\
##INFO=<ID=AC,Number=A,Type=Integer,Description="Allele count in genotypes">
##INFO=<ID=AN,Number=1,Type=Integer,Description="Total number of alleles in called genotypes">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
"""

Holders = dict[int, tuple[float, int]]  # fraction and depth, by sample
_Evidence = tuple[tuple[Mutation | None, float, int], ...]  # one sample's calls; none stands for a spanning deletion

_HALF = 0.5 - ROUNDING
_DELETED, _MISSING = "*", "./."


class Site(NamedTuple):
    contig: str
    position: int
    ref: str
    alleles: dict[Mutation, Holders]
    spanning: list[Holders]  # of the deletions in other records that take out this position


def site_line(site: Site, read: NDArray[np.intp], sample_count: int) -> str:
    groups = [(samples, *_called(site, held)) for held, samples in _alike(site).items()]
    carried = Counter[str]()
    for samples, _, called, _ in groups:
        carried.update(dict.fromkeys(called, len(samples)))
    listed = {alt for _, fractions, _, _ in groups for alt in fractions if alt != _DELETED or carried[alt]}
    alts = sorted(listed, key=lambda alt: (alt == _DELETED, -carried[alt], alt))

    cells, is_reference = np.full(sample_count, _MISSING, object), np.zeros(sample_count, bool)
    cells[read], is_reference[read] = "0", True
    for samples, fractions, called, depth in groups:
        is_reference[samples] = not called and 1 - sum(fractions.values()) >= _HALF
        genotype = "/".join(map(str, sorted(alts.index(alt) + 1 for alt in called)))
        genotype = genotype or ("0" if is_reference[samples[0]] else _MISSING)
        cells[samples] = sample_cell(genotype, [fractions.get(alt, 0) for alt in alts], depth)
    info = f"AC={','.join(str(carried[alt]) for alt in alts)};AN={carried.total() + is_reference.sum()}"
    return record_line(site.contig, site.position, site.ref, ",".join(alts), info, cells)


def _alike(site: Site) -> dict[_Evidence, list[int]]:
    """The samples that have any call here, by what they have. Consensus genomes fall into very few groups."""
    evidence: defaultdict[int, _Evidence] = defaultdict(tuple)
    for allele, holders in [*site.alleles.items(), *((None, holders) for holders in site.spanning)]:
        for sample, (fraction, depth) in holders.items():
            evidence[sample] += ((allele, fraction, depth),)
    groups = defaultdict(list)
    for sample, own in evidence.items():
        groups[own].append(sample)
    return groups


def _called(site: Site, evidence: _Evidence) -> tuple[dict[str, float], list[str], int]:
    """A sample's fraction of each ALT, those in its genotype, and its depth."""
    fractions: defaultdict[str, float] = defaultdict(float)
    major = {allele: fraction for allele, fraction, _ in evidence if allele and fraction >= _HALF}
    # An insertion and a deletion that add up to more than the whole sample lie on one molecule.
    is_one_allele = sum(major.values()) > 1 + ROUNDING and len({(a.position, a.kind) for a in major}) == len(major)
    if is_one_allele:
        fractions[_alt(site, major)] = min(major.values())
    for allele, fraction, _ in evidence:
        if not (is_one_allele and allele in major):
            alt = _alt(site, [allele]) if allele else _DELETED
            fractions[alt] = min(fractions[alt] + fraction, 1.0)
    called = [alt for alt, fraction in fractions.items() if fraction >= _HALF]
    return fractions, [alt for alt in called if alt != _DELETED] or called, evidence[0][2]


def _alt(site: Site, alleles: Iterable[Mutation]) -> str:
    """REF with these changes."""
    bases = site.ref
    for _, position, kind, new, deleted in sorted(alleles, reverse=True):
        start = position - site.position + (kind is MutationKind.INS)
        bases = bases[:start] + new + bases[start + (1 if kind is MutationKind.MUT else deleted) :]
    return bases or _DELETED
