"""Reads phase: which haplotypes of a sample have an allele, from GT and PS, or from GATK's PGT and PID."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.pieces import digest_of
from mutstore.loaders.vcf.sample_fields import SampleFields

# `copies` has a bit for each haplotype with the allele, and none without phase. `uncalled` has one for each dot.
# Bits can be compared only within one `phase_set` and `ploidy`.
PHASE = np.dtype([("phase_set", "u8"), ("ploidy", "u1"), ("copies", "u8"), ("uncalled", "u8")])
_MOST_COPIES = 64


def phases_of(fields: SampleFields, cells: NDArray[np.intp], alts: NDArray[np.intp]) -> NDArray[Any]:
    """A row of PHASE for each call. `cells` are the calls' rows in `fields`, and `alts` the indices of their ALTs."""
    phases = np.zeros(len(cells), PHASE)
    if "GT" not in fields or not len(cells):
        return phases
    table, codes = fields.parsed("GT", partial(_haplotypes, alts=len(fields.sites[0].alts)))
    codes = codes[cells]
    is_phased, ploidy, uncalled = table[:, :3].take(codes, axis=0).T
    # PSL names a set for each allele. Where two lists are the same, so is the order of the haplotypes.
    named = _phase_set_ids(fields, "PS", cells) ^ _phase_set_ids(fields, "PSL", cells)
    phases["phase_set"], phases["ploidy"], phases["uncalled"] = named, ploidy, uncalled
    phases["copies"] = table[codes, 3 + alts] * is_phased

    if "PGT" in fields and "PID" in fields:
        groups = _phase_set_ids(fields, "PID", cells)
        physical = (groups > 0) & ((named == 0) | (is_phased == 0))
        sides, side_codes = fields.parsed("PGT", lambda text: np.uint64({"1|0": 1, "0|1": 2}.get(text, 0)))
        # PGT places the site's one ALT, not counting *. It reads 0|1 even beside 1/1 or 1/2.
        is_real_alt = np.array([[alt != "*" for alt in site.alts] for site in fields.sites])[cells // fields.width]
        alt_copies = np.bitwise_or.reduce(table[codes, 3:] * is_real_alt, axis=1)
        is_on_one_copy = (ploidy == 2) & (uncalled == 0) & (alt_copies != 3)
        phases["phase_set"][physical] = groups[physical]
        phases["copies"][physical] = (sides[side_codes[cells]] * is_on_one_copy)[physical]
    return phases


def _haplotypes(text: str, alts: int) -> NDArray[np.uint64]:
    """Whether a valid genotype is wholly phased, its ploidy, its uncalled copies, and those with each ALT."""
    alleles = (text.strip().lstrip("/|") or ".").replace("/", "|").split("|")
    if len(alleles) > _MOST_COPIES:
        return np.zeros(3 + alts, np.uint64)
    copies = [0] * (alts + 2)
    for copy, allele in enumerate(alleles):
        copies[-1 if allele == "." or int(allele) > alts else int(allele)] |= 1 << copy
    # A haploid genotype's fractions are of reads, which are not one haplotype.
    return np.array([len(alleles) > 1 and "/" not in text, len(alleles), copies[-1], *copies[1:-1]], np.uint64)


def _phase_set_ids(fields: SampleFields, key: str, cells: NDArray[np.intp]) -> NDArray[np.uint64]:
    """The phase set that a tag names, as a number that is the same in every block and process. 0 for none."""
    if key not in fields:
        return np.zeros(len(cells), np.uint64)
    texts, codes = fields.distinct(key)
    numbers = [int(digest_of(f"{key}={text.strip()}".encode())[:16], 16) if text.strip("., ") else 0 for text in texts]
    return np.array(numbers, np.uint64)[codes[cells]]
