"""Reads phase: which haplotypes of a sample have an allele, from GT and PS, or from GATK's PGT and PID.

Phase tells whether two changes in a codon share a molecule (codons.py), and joins the split records of one variant.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.pieces import digest_of
from mutstore.loaders.vcf.sample_fields import SampleFields

# `copies` is a bit mask of the haplotypes with the allele, and 0 without phase. `uncalled` has a bit for each . in GT.
# Bits can be compared only within one `phase_set` and `ploidy`.
PHASE = np.dtype([("phase_set", "u8"), ("ploidy", "u1"), ("copies", "u8"), ("uncalled", "u8")])
_MOST_COPIES = 64
_BOTH_HAPLOTYPES = 0b11
_FIRST_ALT = 3  # the column of `_haplotypes` at which the ALTs' masks begin


def phases_of(fields: SampleFields, cells: NDArray[np.intp], alt_indices: NDArray[np.intp]) -> NDArray[Any]:
    """A row of PHASE for each call. `cells` are the calls' rows in `fields`."""
    phases = np.zeros(len(cells), PHASE)
    if "GT" not in fields or not len(cells):
        return phases
    table, codes = fields.parsed("GT", partial(_haplotypes, alt_count=len(fields.sites[0].alts)))
    codes = codes[cells]
    is_phased, ploidy, uncalled = table[:, :_FIRST_ALT].take(codes, axis=0).T
    # PSL names a set for each allele. Where two lists are the same, so is the order of the haplotypes.
    named = _phase_set_ids(fields, "PS", cells) ^ _phase_set_ids(fields, "PSL", cells)  # an absent tag gives 0
    phases["phase_set"], phases["ploidy"], phases["uncalled"] = named, ploidy, uncalled
    phases["copies"] = table[codes, _FIRST_ALT + alt_indices] * is_phased

    if "PGT" in fields and "PID" in fields:
        groups = _phase_set_ids(fields, "PID", cells)
        physical = (groups > 0) & ((named == 0) | (is_phased == 0))
        sides, side_codes = fields.parsed("PGT", lambda text: np.uint64({"1|0": 1, "0|1": 2}.get(text, 0)))
        # PGT places the site's one ALT, not counting *. It reads 0|1 even beside 1/1 or 1/2.
        is_real_alt = np.array([[alt != "*" for alt in site.alts] for site in fields.sites])[cells // fields.width]
        alt_copies = np.bitwise_or.reduce(table[codes, _FIRST_ALT:] * is_real_alt, axis=1)
        is_on_one_copy = (ploidy == 2) & (uncalled == 0) & (alt_copies != _BOTH_HAPLOTYPES)
        phases["phase_set"][physical] = groups[physical]
        phases["copies"][physical] = (sides[side_codes[cells]] * is_on_one_copy)[physical]
    return phases


def _haplotypes(text: str, alt_count: int) -> NDArray[np.uint64]:
    """Whether a valid genotype is wholly phased, its ploidy, its uncalled copies, and those with each ALT."""
    alleles = (text.strip().lstrip("/|") or ".").replace("/", "|").split("|")
    if len(alleles) > _MOST_COPIES:
        return np.zeros(_FIRST_ALT + alt_count, np.uint64)
    copies = [0] * (alt_count + 2)
    for copy, allele in enumerate(alleles):
        copies[-1 if allele == "." or int(allele) > alt_count else int(allele)] |= 1 << copy
    # A haploid GT never counts as phased, since its reads may be a mixture.
    return np.array([len(alleles) > 1 and "/" not in text, len(alleles), copies[-1], *copies[1:-1]], np.uint64)


def _phase_set_ids(fields: SampleFields, key: str, cells: NDArray[np.intp]) -> NDArray[np.uint64]:
    """The phase set that a tag names, as a number that is the same in every block and process. 0 for none."""
    if key not in fields:
        return np.zeros(len(cells), np.uint64)
    texts, codes = fields.distinct(key)
    numbers = [int(digest_of(f"{key}={text.strip()}".encode())[:16], 16) if text.strip("., ") else 0 for text in texts]
    return np.array(numbers, np.uint64)[codes[cells]]
