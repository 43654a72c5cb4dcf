"""Where each variant caller writes its depths, counts of reads and fractions. docs/inputs-vcf.md lists them.

A row is one sample at one record.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.loaders.vcf.blocks import VcfTraits
from mutstore.loaders.vcf.sample_fields import Numbers, SampleFields

# Callers that divide an indel's reads by the depth at its anchor can exceed 1. Far beyond that it is a percentage.
_HIGHEST_FRACTION = 2
_BASES = ("A", "C", "G", "T")


class Depths(NamedTuple):
    stated: Numbers  # from a depth tag such as DP, not summed from the allele depths
    best: Numbers  # from the most trusted tag that the row has
    by_allele: list[Numbers]  # the reads of REF and of each ALT, once for each tag that gives them, best first


class Measurement(NamedTuple):
    fractions: Numbers  # of each ALT
    counts: Numbers | None = None  # the reads of REF and of each ALT, if the fractions are their shares


def ignores_ploidy(header: VcfTraits, fields: SampleFields) -> bool:
    """Mutect2, DRAGEN's somatic caller and VarDict write 0/1 at any fraction, in any organism."""
    return header.is_mutect or ("AF" in fields and ("SQ" in fields or "VD" in fields))


def depths_of(header: VcfTraits, fields: SampleFields) -> Depths:
    """The depth of each row. A tag fills only the rows that the tags before it left without one."""
    alts = fields.alts
    # minos's DP is that of the called allele alone.
    in_sample = _first_depth(fields, *(() if _is_minos(fields) else ("MIN_DP", "INFO/MIN_DP", "INFO/MinDP", "DP")))
    in_info = _first_depth(fields, "INFO/DP", "INFO/TotalReads")
    counts = list(_allele_depths(header, fields))
    depth = in_sample
    for source in counts:
        depth = _filled(depth, _total(source))
    if "GT" in fields and "INFO/DP4" in fields:  # bcftools' DP is from before its filters of quality
        depth = _filled(depth, _total(fields.numbers("INFO/DP4", 4)))
    depth = _filled(depth, in_info)
    if "REF_DP" in fields:
        depth = _filled(depth, fields.numbers("REF_DP", 1)[:, 0] + _total(fields.numbers("ALT_DP", alts)))
    if "NR" in fields and "NV" in fields:  # Platypus
        depth = _filled(depth, fields.numbers("NR", 1, ragged=True)[:, 0])
    for source in (*_info_depths(header, fields), *_strand_depths(fields)):
        depth = _filled(depth, _total(source))
    return Depths(_filled(in_sample, in_info) if "INFO/DP" in fields else in_sample, depth, counts)


def measurements(
    header: VcfTraits, fields: SampleFields, depths: Depths, is_in_genotype: NDArray[np.bool_], min_fraction: float
) -> Iterator[Measurement]:
    """Each way the records give fractions, best first."""
    alts = fields.alts

    def from_fraction_tags(*keys: str) -> Iterator[Measurement]:
        for key in filter(fields.__contains__, keys):
            ref_columns = int(key in header.tags_with_ref)
            yield Measurement(fields.numbers(key, alts + ref_columns, most=_HIGHEST_FRACTION)[:, ref_columns:])

    if header.is_mutect:
        # Its AF is an estimate with a prior, which gives an allele on no read about 1 / (depth + 2).
        unseen = fields.numbers("AD", alts + 1)[:, 1:] == 0
        yield from (Measurement(np.where(unseen, 0, estimate)) for estimate, _ in from_fraction_tags("AF"))
    # VarDict and VarScan list one ALT's reads, and only their own fractions allow for those of the others.
    if "VD" in fields:
        yield from from_fraction_tags("AF")
    if "FREQ" in fields and "RD" in fields:
        yield Measurement(_varscan_fractions(fields, is_in_genotype, min_fraction))
    yield from map(_counted, depths.by_allele)
    if "ALT_FREQ" in fields:  # never a percentage, however far iVar's depth at an anchor falls short
        yield Measurement(fields.numbers("ALT_FREQ", alts))
    yield from from_fraction_tags("AF", "VAF", "VF")
    if "ALT_DP" in fields:
        yield Measurement(_share(fields.numbers("ALT_DP", alts), depths.best))
    if "NR" in fields and "NV" in fields:  # Platypus
        covering = fields.numbers("NR", alts)
        yield Measurement(fields.numbers("NV", alts) / np.where(covering > 0, covering, np.nan))
    if "MAP_HF" in fields and "GT" in fields:
        yield Measurement(_haplotype_fractions(fields))
    if all(f"{base}U" in fields for base in _BASES):
        yield Measurement(_base_shares(fields, np.hstack([_first_tier(fields, f"{base}U") for base in _BASES])))
    if "INFO/BC" in fields:
        yield Measurement(_base_shares(fields, fields.numbers("INFO/BC", 4, optional=True)))
    yield from map(_counted, _info_depths(header, fields))
    yield from from_fraction_tags("INFO/AF", "INFO/VAF", "INFO/SupportFraction")
    if alts == 1:
        for strands in _strand_depths(fields):
            yield Measurement(_share(strands[:, 2:].sum(axis=1, keepdims=True), strands.sum(axis=1)))


def _is_minos(fields: SampleFields) -> bool:
    return "COV" in fields and "GT_CONF" in fields


def _allele_depths(header: VcfTraits, fields: SampleFields) -> Iterator[Numbers]:
    alts = fields.alts
    if "COV" in fields and (_is_minos(fields) or "COV" in header.tags_with_ref):
        yield fields.numbers("COV", alts + 1)
    yield from _paired(fields, "FRO", "FAO")  # Ion Torrent calls from these, which its flow model has corrected
    if "AD" in fields:
        yield fields.numbers("AD", alts + 1)
    if "VD" not in fields:
        yield from _paired(fields, "RD", "AD")
    yield from _paired(fields, "RO", "AO")
    if "ADF" in fields and "ADR" in fields and "AD" not in fields:
        yield fields.numbers("ADF", alts + 1) + fields.numbers("ADR", alts + 1)
    if "TAR" in fields and "TIR" in fields and alts == 1:
        yield np.hstack([_first_tier(fields, "TAR"), _first_tier(fields, "TIR")])
    if "LAD" in fields:  # the local alleles of VCF 4.5
        local = fields.numbers("LAD", alts + 1, ragged=True)
        alleles = fields.numbers("LAA", alts, ragged=True)
        counts = np.full_like(local, np.nan)
        counts[:, 0] = local[:, 0]
        rows, columns = np.nonzero((alleles >= 1) & (alleles <= alts))
        counts[rows, alleles[rows, columns].astype(int)] = local[rows, columns + 1]
        yield counts


def _info_depths(header: VcfTraits, fields: SampleFields) -> Iterator[Numbers]:
    alts = fields.alts
    yield from _paired(fields, "INFO/FRO", "INFO/FAO")
    if "INFO/AD" in fields:
        yield fields.numbers("INFO/AD", alts + 1)
    yield from _paired(fields, "INFO/RO", "INFO/AO")
    # Longshot's AC counts reads. That of other callers counts chromosomes.
    if "INFO/AC" in fields and ("INFO/AM" in fields or "INFO/AC" in header.tags_with_ref):
        yield fields.numbers("INFO/AC", alts + 1, optional=True)
    if "INFO/SR" in fields and "INFO/DPSP" in fields:  # medaka, by strand
        yield fields.numbers("INFO/SR", 2 * (alts + 1)).reshape(fields.size, -1, 2).sum(axis=2)


def _paired(fields: SampleFields, ref: str, alt: str) -> Iterator[Numbers]:
    """Allele depths from one tag for REF and another for the ALTs, such as freebayes's RO and AO."""
    if ref in fields and alt in fields:
        alt_reads, fits = fields.fitting(alt, fields.alts)
        yield np.where(fits[:, None], np.hstack([fields.numbers(ref, 1, optional=True), alt_reads]), np.nan)


def _strand_depths(fields: SampleFields) -> Iterator[Numbers]:
    return (fields.numbers(key, 4) for key in ("DP4", "INFO/DP4") if key in fields)


def _first_tier(fields: SampleFields, key: str) -> Numbers:
    """Strelka gives each count twice, the second with looser filters."""
    return fields.numbers(key, 2)[:, :1]


def _varscan_fractions(fields: SampleFields, named: NDArray[np.bool_], min_fraction: float) -> Numbers:
    """FREQ is of one allele. Of several, that is the one in the genotype."""
    values, codes = fields.parsed("FREQ", _percentage)
    share: Numbers = values.take(codes)[:, None]
    if fields.alts == 1:
        return share
    is_clear = (named.sum(axis=1, keepdims=True) == 1) | (share < min_fraction)
    return np.where(is_clear, share * named, np.nan)


def _percentage(text: str) -> float:
    # Java writes the decimal mark of the machine's language.
    number = re.fullmatch(r"(\d+(?:[.,]\d+)?)%", text.strip())
    return float(number[1].replace(",", ".")) / 100 if number else math.nan


def _haplotype_fractions(fields: SampleFields) -> Numbers:
    """Octopus gives the share of each haplotype of the genotype."""
    texts, codes = fields.distinct("GT")
    genotypes = [re.split(r"[/|]", text) for text in texts]
    shares = fields.numbers("MAP_HF", max(map(len, genotypes)), ragged=True)
    fractions = np.full((fields.size, fields.alts), np.nan)
    for code, alleles in enumerate(genotypes):
        holds = np.array([[allele == str(alt + 1) for alt in range(fields.alts)] for allele in alleles], float)
        fractions[codes == code] = shares[codes == code, : len(alleles)] @ holds
    return fractions


def _base_shares(fields: SampleFields, reads: Numbers) -> Numbers:
    """From the reads of A, C, G and T, for the records that only exchange one base."""
    columns = [
        [_BASES.index(alt) if alt in _BASES and len(site.ref) == 1 else -1 for alt in site.alts]
        for site in fields.sites
    ]
    column = np.repeat(columns, fields.width, axis=0)
    shares = _share(np.take_along_axis(reads, column, axis=1), reads.sum(axis=1))
    return np.where((column >= 0).all(axis=1, keepdims=True), shares, np.nan)


def _first_depth(fields: SampleFields, *keys: str) -> Numbers:
    depth = np.broadcast_to(np.nan, fields.size)
    for key in keys:
        if key in fields:
            depth = _filled(depth, fields.numbers(key, 1)[:, 0])
    return depth


def _filled(numbers: Numbers, fallback: Numbers) -> Numbers:
    return np.where(np.isnan(numbers), fallback, numbers)


def _total(counts: Numbers) -> Numbers:
    return np.where(np.isnan(counts).all(axis=1), np.nan, np.nansum(counts, axis=1))


def _share(reads: Numbers, total: Numbers) -> Numbers:
    return reads / np.where(total > 0, total, np.nan)[:, None]


def _counted(counts: Numbers) -> Measurement:
    return Measurement(_share(np.nan_to_num(counts[:, 1:]), counts[:, 0] + np.nansum(counts[:, 1:], axis=1)), counts)
