"""What the sample columns of VCF records say: who was read, and at what fraction each holds each allele."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mutstore.loaders.vcf.fields import Fields, Numbers
from mutstore.loaders.vcf.sites import PASSING
from mutstore.loaders.vcf.text import Header

# Callers that divide an indel's reads by the depth at its anchor can pass 1. Far beyond that it is a percentage.
_HIGHEST_FRACTION = 2


@dataclass(frozen=True)
class Genotypes:
    """Arrays of records by samples, some with a last axis of alleles."""

    read: NDArray[np.bool_]
    filtered: NDArray[np.bool_]  # unread only for failing a filter
    untold: NDArray[np.bool_]  # unread for having neither a GT field nor a fraction
    measured: NDArray[np.bool_]  # the fraction can be lower than the lowest kept
    fractions: Numbers  # of each ALT; 0 where unread
    depth: Numbers
    stated_depth: Numbers  # where it is not just the sum of the allele depths
    counts: Numbers | None  # the reads of REF and of each ALT, where they set the fractions
    block_lengths: Numbers | None  # FORMAT/LEN


def genotypes_of(header: Header, fields: Fields, min_depth: int, min_fraction: float) -> Genotypes:
    """For records with the same FORMAT and the same number of ALT alleles."""
    sites = fields.sites
    alts = len(sites[0].alts)
    has_variants = np.repeat([site.has_variants for site in sites], fields.width)
    stated_depth, depth, counts = _depths(fields, alts)

    if "GT" in fields:
        table, codes = fields.parsed("GT", partial(_genotype, alts=alts))
        fractions, called = table[:, 2:].take(codes, axis=0), (table[:, 1] > 0).take(codes)
        to_measure = called & ((table[:, 0] <= 1) | header.is_mutect).take(codes)
        is_fine = (table[:, 0] * min_fraction > 1).take(codes)
    else:
        fractions, to_measure = np.zeros((fields.size, alts)), np.ones(fields.size, bool)
        called = ~has_variants & (~np.isnan(depth) | (not header.samples))
        is_fine = np.zeros(fields.size, bool)

    measured, used_counts = np.zeros(fields.size, bool), None
    if alts and to_measure.any():
        used_counts = np.full((fields.size, alts + 1), np.nan)
        for offered, source_counts in _measurements(fields, alts, depth, counts, header.is_mutect):
            # A list that leaves out the allele which the genotype names must not turn a carrier into the reference.
            omits_call = np.isnan(offered if source_counts is None else source_counts[:, 1:]) & (fractions > 0)
            taken = to_measure & ~measured & ~np.isnan(offered).all(axis=1) & ~omits_call.any(axis=1)
            fractions[taken] = np.minimum(np.nan_to_num(offered[taken]), 1)
            if source_counts is not None:
                used_counts[taken] = np.nan_to_num(source_counts[taken])
            measured |= taken
            if (measured == to_measure).all():
                break
    for key, misfits in fields.misfits.items():
        if (unclear := misfits & to_measure & ~measured & has_variants).any():
            cause = f"{key} has the wrong number of values for the record's alleles, so their fractions are unknown"
            raise fields.fault(int(unclear.argmax()), f"{cause}. Correct the field or remove it")
    called |= measured
    too_shallow = depth < max(min_depth, 1)
    untold = ~called & ~too_shallow & has_variants & ("GT" not in fields)
    if not header.samples and untold.any():
        raise fields.fault(
            int(untold.argmax()),
            "there is no sample column, and INFO gives no fraction of reads (AF without AN, AD, AO or DP4). "
            "A list of sites or of population frequencies is not a sample: load the VCF that has the genotypes",
        )

    passed = np.repeat([site.passed for site in sites], fields.width)
    if "FT" in fields:
        verdicts, codes = fields.parsed("FT", lambda text: text.upper() in PASSING)
        passed &= verdicts.take(codes)
    filtered = called & ~too_shallow & ~passed
    if filtered.any():
        # An allele too rare to be kept casts no doubt on its site, whatever the filter thought of it.
        filtered &= ~(measured & has_variants & (fractions < min_fraction).all(axis=1))
    read = called & ~too_shallow & ~filtered
    fractions[~(read & passed)] = 0

    shape = len(sites), fields.width
    return Genotypes(
        read.reshape(shape),
        filtered.reshape(shape),
        untold.reshape(shape),
        (measured | is_fine).reshape(shape),
        fractions.reshape(*shape, alts),
        depth.reshape(shape),
        stated_depth.reshape(shape),
        None if used_counts is None else used_counts.reshape(*shape, alts + 1),
        fields.numbers("LEN", 1).reshape(shape) if "LEN" in fields else None,
    )


def _genotype(text: str, alts: int) -> list[float]:
    """The ploidy, whether the genotype is called, and the share of each ALT."""
    alleles = re.split(r"[/|]", text.strip().lstrip("/|") or ".")
    if not all(allele == "." or (allele.isdecimal() and int(allele) <= alts) for allele in alleles):
        raise ValueError(f"a genotype of a record with {alts} ALT allele{'' if alts == 1 else 's'}")
    known = [int(allele) for allele in alleles if allele != "."]
    # ./1 is a carrier whatever the other allele is; ./0 may or may not be.
    is_called = len(known) == len(alleles) or any(known)
    return [len(alleles), is_called, *(known.count(index) / len(alleles) for index in range(1, alts + 1))]


def _depths(fields: Fields, alts: int) -> tuple[Numbers, Numbers, list[Numbers]]:
    """The stated depth, the best known depth, and the sample's allele depths in each form that is given."""
    own = _first_given(fields, "MIN_DP", "INFO/MIN_DP", "INFO/MinDP", "DP")
    in_info = _first_given(fields, "INFO/DP", "INFO/TotalReads")
    counts = list(_allele_depths(fields, alts, ""))
    depth = own
    for source in counts:
        depth = _filled(depth, _total(source))
    depth = _filled(depth, in_info)
    if "REF_DP" in fields:
        depth = _filled(depth, fields.numbers("REF_DP", 1)[:, 0] + _total(fields.numbers("ALT_DP", alts)))
    for source in _allele_depths(fields, alts, "INFO/"):
        depth = _filled(depth, _total(source))
    for strands in _strand_depths(fields):
        depth = _filled(depth, _total(strands))
    return _filled(own, in_info) if "INFO/DP" in fields else own, depth, counts


def _first_given(fields: Fields, *keys: str) -> Numbers:
    depth = np.broadcast_to(np.nan, fields.size)
    for key in keys:
        if key in fields:
            depth = _filled(depth, fields.numbers(key, 1)[:, 0])
    return depth


def _filled(numbers: Numbers, fallback: Numbers) -> Numbers:
    return np.where(np.isnan(numbers), fallback, numbers)


def _total(counts: Numbers) -> Numbers:
    return np.where(np.isnan(counts).all(axis=1), np.nan, np.nansum(counts, axis=1))


def _allele_depths(fields: Fields, alts: int, prefix: str) -> Iterator[Numbers]:
    if f"{prefix}AD" in fields:
        yield fields.numbers(f"{prefix}AD", alts + 1)
    if f"{prefix}RO" in fields and f"{prefix}AO" in fields:
        counts = np.hstack([fields.numbers(f"{prefix}RO", 1), fields.numbers(f"{prefix}AO", alts)])
        counts[fields.misfits.get(f"{prefix}AO", False)] = np.nan
        yield counts
    if f"{prefix}LAD" in fields:
        local = fields.numbers("LAD", alts + 1, ragged=True)
        alleles = fields.numbers("LAA", alts, ragged=True)
        counts = np.full_like(local, np.nan)
        counts[:, 0] = local[:, 0]
        rows, columns = np.nonzero((alleles >= 1) & (alleles <= alts))
        counts[rows, alleles[rows, columns].astype(int)] = local[rows, columns + 1]
        yield counts


def _strand_depths(fields: Fields) -> Iterator[Numbers]:
    return (fields.numbers(key, 4) for key in ("DP4", "INFO/DP4") if key in fields)


def _measurements(
    fields: Fields, alts: int, depth: Numbers, own_counts: list[Numbers], is_mutect: bool
) -> Iterator[tuple[Numbers, Numbers | None]]:
    """Each way the records give fractions, best first, with the allele depths behind it if there are any."""

    def stated(*keys: str) -> Iterator[tuple[Numbers, None]]:
        return ((fields.numbers(key, alts, most=_HIGHEST_FRACTION), None) for key in keys if key in fields)

    def share(reads: Numbers, total: Numbers) -> Numbers:
        return reads / np.where(total > 0, total, np.nan)[:, None]

    def counted(counts: Numbers) -> tuple[Numbers, Numbers]:
        return share(np.nan_to_num(counts[:, 1:]), counts[:, 0] + np.nansum(counts[:, 1:], axis=1)), counts

    if is_mutect:
        # Its AF is an estimate with a prior, which gives an allele on no read about 1 / (depth + 2).
        unseen = fields.numbers("AD", alts + 1)[:, 1:] == 0
        yield from ((np.where(unseen, 0, estimate), None) for estimate, _ in stated("AF"))
    yield from map(counted, own_counts)
    yield from stated("ALT_FREQ", "AF", "VAF")
    if "ALT_DP" in fields:
        yield share(fields.numbers("ALT_DP", alts), depth), None
    yield from map(counted, _allele_depths(fields, alts, "INFO/"))
    yield from stated("INFO/AF", "INFO/VAF", "INFO/SupportFraction")
    if alts == 1:
        for strands in _strand_depths(fields):
            yield share(strands[:, 2:].sum(axis=1, keepdims=True), strands.sum(axis=1)), None
