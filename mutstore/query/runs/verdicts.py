"""Judges each sample and control of a review, by its own quality and by the rest of its run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import some_of
from mutstore.genome.pieces import Layer
from mutstore.genome.sample import NEGATIVE, POSITIVE
from mutstore.query.runs.dropouts import AmpliconScheme, Unread
from mutstore.query.runs.membership import LARGEST_RUN, RunKey, RunMembers
from mutstore.query.runs.mixtures import Genotype, Mixture, RunGenotypes, mixture_in
from mutstore.store.pieces import read_parts
from mutstore.store.snapshot import Snapshot

STATUSES = BAD, MEDIOCRE, GOOD = "bad", "mediocre", "good"

_MOST_COVERED_IN_NEGATIVE = 0.01  # this, or half of an amplicon, is ncov-tools' limit
_LEAST_COVERED_IN_POSITIVE = 0.9
FAILED_BELOW = 0.5  # of the genome
_MOST_SOURCES = 3


@dataclass(slots=True)
class ReviewedSample:
    name: str
    control: str
    run: RunKey
    quality: Mapping[str, Any]  # its assessed fields
    assumed_read: bool
    substitutions: int
    unread: Unread
    mixture: Mixture | None = None
    status: str = GOOD
    reasons: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    scheme: AmpliconScheme | None = None

    @property
    def share_covered(self) -> float:
        return float(self.quality["share_covered"])

    def amplicons_read(self) -> NDArray[np.bool_]:
        return self.scheme.shares_read(self.unread) > 0.5 if self.scheme else np.zeros(0, bool)

    def amplicon_names(self, are_read: bool) -> list[str]:
        amplicons = self.scheme.amplicons if self.scheme else []
        return [amplicons[number].name for number in np.flatnonzero(self.amplicons_read() == are_read).tolist()]

    def fault(self, status: str, reason: str) -> None:
        self.status = min(self.status, status, key=STATUSES.index)
        self.reasons.insert(0, reason)


def judge(snapshot: Snapshot, samples: Sequence[ReviewedSample], members: RunMembers, compare: bool) -> list[str]:
    """Sets each one's status, reasons and sources, and returns notes. Without `compare`, no source is sought."""
    runs = defaultdict(list)
    for sample in samples:
        runs[sample.run].append(sample)
        if sample.control == NEGATIVE:
            _judge_negative(sample)
        elif sample.control in ("", POSITIVE):
            sample.status = sample.quality["qc_status"]
            sample.reasons = [reasons] if (reasons := sample.quality["qc_reasons"]) else []
        else:
            sample.fault(MEDIOCRE, "not checked, since it is not marked as negative or positive")
    notes = []
    for key, run in runs.items():
        _judge_coverage(run)
        if compare:
            notes += _judge_mixing(snapshot, run, members, key)
    return list(dict.fromkeys(notes))


def _judge_negative(control: ReviewedSample) -> None:
    share = 0 if control.assumed_read else control.share_covered
    amplicons = control.amplicon_names(True) if share and control.scheme and not control.scheme.is_inferred else []
    found = [f"{_percent(share)} of the genome covered"] if share else []
    found += [f"{_counted(len(amplicons), 'amplicon')} read ({some_of(amplicons, 3)})"] if amplicons else []
    found += [_counted(control.substitutions, "substitution")] if control.substitutions else []
    if share > _MOST_COVERED_IN_NEGATIVE or amplicons or (control.assumed_read and control.substitutions):
        control.fault(BAD, f"contaminated negative control: {', '.join(found)}")
    elif found:
        control.fault(MEDIOCRE if control.substitutions else GOOD, f"traces in a negative control: {', '.join(found)}")


def _judge_coverage(run: Sequence[ReviewedSample]) -> None:
    """A sample's own score forgives unread ends, since it may be a fragment. In a run of whole genomes it is none."""
    shares = [sample.share_covered for sample in run if not sample.control]
    is_whole = 0 < len(shares) <= LARGEST_RUN and median(shares) >= _LEAST_COVERED_IN_POSITIVE
    for sample in run:
        covered = f"only {_percent(sample.share_covered)} of the genome covered"
        if not sample.control and sample.share_covered < FAILED_BELOW and is_whole:
            sample.fault(BAD, f"failed: {covered}")
        # Where only one gene is sequenced, the samples show how much there is to cover.
        if sample.control == POSITIVE:
            expected = median(shares) if shares and not is_whole else 1
            if sample.share_covered < _LEAST_COVERED_IN_POSITIVE * expected or not sample.share_covered:
                sample.fault(BAD, f"failed positive control: {covered}")


def _judge_mixing(snapshot: Snapshot, run: Sequence[ReviewedSample], members: RunMembers, key: RunKey) -> list[str]:
    mixed = [sample for sample in run if sample.mixture and sample.control != NEGATIVE]
    dirty = [sample for sample in run if sample.control == NEGATIVE and sample.substitutions]
    if not (mixed or dirty):
        return []
    notes = []
    records = members.records(key)
    if records is None:
        notes.append(
            f"No source of a leak is sought among more than {LARGEST_RUN:,} samples. A field named run divides them."
        )
    genotypes = {
        record.name: Genotype(snapshot.reference, read_parts(snapshot.store, record))
        for record in records or ()
        if any(piece.layer is Layer.CALLS for piece in record.pieces)
    }
    others = [record.name for record in records or () if record.name in genotypes and record.control != NEGATIVE]
    pure = {name: genotypes[name] for name in others if not mixture_in(genotypes[name])}
    if len(others) > 3 and 2 * len(pure) < len(others):
        notes.append(
            "Most samples of a run are mixed, as in wastewater or HIV, so none is called a mixture. Their own scores "
            "still count mixed sites and private mutations, so read the reasons before you withdraw any."
        )
        mixed, pure = [], {name: genotypes[name] for name in others}
    candidates = RunGenotypes(pure)
    for sample in mixed:
        assert sample.mixture
        genotype = genotypes.get(sample.name)
        if sample.mixture.share is None and not (genotype and candidates.separates(genotype, sample.mixture)):
            sample.mixture = None  # any poor sequence has ambiguous bases
        else:
            sources = candidates.sources_of(genotype, sample.mixture) if genotype else []
            sample.sources = sources if len(sources) <= _MOST_SOURCES else []
            sample.fault(BAD if sources or sample.control else MEDIOCRE, _about_mixture(sample.mixture, sources))
    for control in dirty if genotypes else ():
        if owners := candidates.owners_of(genotypes[control.name]):
            control.sources = owners if len(owners) <= _MOST_SOURCES else []
            whose = some_of(owners) if control.sources else f"{len(owners):,} samples of the run"
            control.reasons.append(f"it holds alleles of {whose}")
        else:
            control.reasons.append("its alleles fit no one sample of the run")
    return notes


def _about_mixture(mixture: Mixture, sources: list[str]) -> str:
    sites = _counted(len(mixture.sites), "site")
    if mixture.share is None:
        reason = f"likely a mixture, by ambiguous bases at {sites}"
    else:
        lesser = round(100 * mixture.share)
        reason = f"likely a mixture of about {100 - lesser}:{lesser}, by {sites}"
    if not sources:
        return reason
    part = "the lesser part" if mixture.is_phased else "one part"
    whose = " or ".join(sources) if len(sources) <= _MOST_SOURCES else f"{len(sources):,} samples of the run alike"
    return f"{reason}; {part} fits {whose}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.1 <= share < 0.99 or share in (0, 1) else f"{share:.1%}"


def _counted(count: int, what: str) -> str:
    return f"{count:,} {what}{'' if count == 1 else 's'}"
