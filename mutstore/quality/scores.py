"""Scores what is wrong with a sample, by a data set's rules or by the defaults. docs/quality.md has the formulas."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mutstore.errors import some_of
from mutstore.genome.reference import HAPLOID_BELOW_LENGTH
from mutstore.quality._consensus import Consensus
from mutstore.quality.broken_genes import Breaks
from mutstore.quality.placement import Placement
from mutstore.quality.rules import Limit, Rules

MEDIOCRE, BAD = 30, 100

_FEWEST_BASES = 100
_LEAST_SHARE = 0.05
_LEAST_SHARE_OF_FRAGMENT = 0.01
_UNREAD_SHARE = Limit(0.05, 0.2)
_MIXED_SITES = 10
_WORTH_TELLING = 30  # a rule's own score from which Nextclade marks it


class Fault(NamedTuple):
    score: float  # 100 makes a sample bad by itself
    reason: str


def overall(faults: Sequence[Fault]) -> float:
    return sum(fault.score**2 for fault in faults) / 100


def status(score: float) -> str:
    return "good" if score < MEDIOCRE else "mediocre" if score < BAD else "bad"


def reasons(faults: Sequence[Fault]) -> list[str]:
    """What keeps a sample from being good, the worst first. Small faults are told if only their sum does."""
    if overall(faults) < MEDIOCRE:
        return []
    worst_first = sorted(faults, reverse=True)
    large = [fault for fault in worst_first if fault.score >= _WORTH_TELLING]
    return [fault.reason for fault in (large if overall(large) >= MEDIOCRE else worst_first)]


def too_little_read(bases: int, length: int, may_be_fragment: bool) -> list[Fault]:
    """Whatever the rules say, a sample that covers almost nothing is bad."""
    share = _LEAST_SHARE_OF_FRAGMENT if may_be_fragment else _LEAST_SHARE
    # Large genomes are mostly sequenced by panel or exome, so there a share tells nothing.
    least = max(share * length if length < HAPLOID_BELOW_LENGTH else 0, min(_FEWEST_BASES, length / 2))
    if bases >= least:
        return []
    return [Fault(BAD, f"only {bases:,} of {length:,} bases read" if bases else "nothing read")]


def default_faults(contigs: Sequence[Consensus], length: int, is_haploid: bool) -> list[Fault]:
    """For the contigs that no data set has rules for, together. `length` is the whole reference's."""
    faults = _gaps(contigs) if length < HAPLOID_BELOW_LENGTH else []
    if is_haploid and (mixed := sum(contig.mixed for contig in contigs)):
        # A varied virus has more of both, whereas a mixture turns substitutions into mixed sites.
        limit = max(_MIXED_SITES, sum(contig.substitutions for contig in contigs))
        faults.append(Fault(100 * mixed / limit, _counted(mixed, "mixed site")))
    return faults


def _gaps(contigs: Sequence[Consensus]) -> list[Fault]:
    """The ends do not count, since a fragment may be all that was meant to be read."""
    span = sum(contig.length - contig.unread_ends for contig in contigs)
    missing = sum(contig.unread - contig.unread_ends - contig.ambiguous for contig in contigs)
    score = _UNREAD_SHARE.score(missing / span) if span else 0
    return [Fault(score, _unread(missing, span))] if score else []


def dataset_faults(
    rules: Rules, sample: Consensus, placement: Placement | None, breaks: Breaks, has_depth: bool, is_haploid: bool
) -> list[Fault]:
    faults = []
    if rules.missing:
        missing = sample.unread - sample.ambiguous
        if score := rules.missing.score(missing):
            faults.append(Fault(score, _unread(missing, sample.length)))
    elif has_depth:  # data sets turn the rule off for the sake of published fragments, not of failed runs
        faults += _gaps([sample])
    if rules.mixed and sample.mixed and is_haploid:
        faults.append(Fault(rules.mixed.score(sample.mixed), _counted(sample.mixed, "mixed site")))
    if placement:
        faults += _private_faults(rules, placement)
    for weight, names, what in (
        (rules.frameshift_weight, breaks.new_frameshifts, "frameshift"),
        (rules.stop_weight, breaks.new_stops, "premature stop"),
    ):
        if weight and names:
            faults.append(Fault(weight * len(names), f"{_counted(len(names), what)} ({some_of(list(names), 3)})"))
    return faults


def _private_faults(rules: Rules, placement: Placement) -> list[Fault]:
    faults = []
    reversion, labelled, other = rules.weights
    weighted = reversion * placement.reversions + labelled * placement.labelled + other * placement.other_substitutions
    if rules.private and (score := rules.private.score(weighted + placement.deletions)):
        kinds = [_counted(placement.reversions, "reversion")] if placement.reversions else []
        kinds += [f"{placement.labelled:,} typical of other clades"] if placement.labelled else []
        among = f" ({', '.join(kinds)})" if kinds else ""
        faults.append(Fault(score, _counted(placement.private_mutations, "private mutation") + among))
    if rules.clusters and (score := rules.clusters.weight * placement.clusters):
        faults.append(Fault(score, f"{_counted(placement.clusters, 'cluster')} of private mutations"))
    return faults


def _unread(missing: int, length: int) -> str:
    return f"{missing:,} of {length:,} bases unread"


def _counted(count: int, what: str) -> str:
    return f"{count:,} {what}{'' if count == 1 else 's'}"


def score_text(score: float) -> str:
    """Rounded down, so that it never seems to have reached the next status."""
    return f"{math.floor(score * 10) / 10:.1f}".removesuffix(".0")
