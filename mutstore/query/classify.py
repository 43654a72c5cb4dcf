"""The central rule: is a sample a carrier of an allele, mixed, covered or unread?

`classify` decides it from `AlleleEvidence`, and every count, filter, export and chart goes by it. The kernel in
sources/index/_tally.pyx restates it to count many alleles at once, and a property test holds the two equal.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.calls import reaches


class CarrierRule(NamedTuple):
    """How much of an allele a sample needs to count as carrying it."""

    min_fraction: float
    include_mixed: bool = False

    def is_reached_by(self, fraction: Any) -> Any:
        """For one fraction, or for an array of them."""
        return reaches(fraction, self.min_fraction)

    def counts(self, fraction: Any) -> Any:
        """Whether a sample is a carrier, given that it has calls of the allele, and that they add up to `fraction`."""
        return self.is_reached_by(fraction) | self.include_mixed


class AlleleEvidence(NamedTuple):
    """What some samples show of one allele, or one sample of some alleles."""

    fraction: NDArray[np.float64]
    allowed: NDArray[np.bool_]  # an IUPAC code leaves it possible
    read: NDArray[np.bool_]  # the whole site was read well enough to have shown it


class CarrierStatus(NamedTuple):
    """The samples behind the columns `count`, `covered` and `mixed`. One that is not covered is unread."""

    carries: NDArray[np.bool_]
    covered: NDArray[np.bool_]
    mixed: NDArray[np.bool_]


def classify(evidence: AlleleEvidence, rule: CarrierRule) -> CarrierStatus:
    """A sample that shows the allele is covered, even where the rest of the site was not read."""
    fraction, allowed, read = evidence
    shows = fraction > 0
    has_call = shows | allowed
    carries = has_call & rule.counts(fraction)
    return CarrierStatus(carries, covered=read | shows | carries, mixed=has_call & ~rule.is_reached_by(fraction))


def reference_evidence(changes: AlleleEvidence, allowed: NDArray[np.bool_], lowest_stored: Any) -> AlleleEvidence:
    """The evidence for a site's reference allele, which is never stored, from that for all its changes together.

    The reference has what the changes leave, unless that is too little to have been stored as an allele.
    """
    rest = 1 - changes.fraction
    is_present = changes.read & reaches(rest, lowest_stored)
    return AlleleEvidence(np.where(is_present, rest, 0), allowed, changes.read | (changes.fraction > 0))


class Presence(IntEnum):
    """The evidence in one word, before any threshold on the fraction."""

    UNREAD = 0
    ABSENT = 1
    PRESENT = 2
    AMBIGUOUS = 3  # an IUPAC code allows it


def presence(evidence: AlleleEvidence) -> NDArray[np.intp]:
    cases = [evidence.fraction > 0, evidence.allowed, evidence.read]
    return np.select(cases, [Presence.PRESENT, Presence.AMBIGUOUS, Presence.ABSENT], Presence.UNREAD)
