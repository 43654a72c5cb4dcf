"""Where a far sample's reads may be gone for good, since the unmapped ones were removed from its file."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.loaders.far.survey import Survey
from mutstore.loaders.far.telling import majority_changes
from mutstore.reads.pileup.calling import Draft
from mutstore.reads.pileup.judging import Called

_SHARE_LOST, _FEWEST_LOST = 0.02, 1
_MANY_LOST = 0.1  # of all depth; then many pairs are gone whole
_WINDOW = 150
_SOME_LOST, _PAIRS_LOST = 6, 12  # changes in it; where both mates are lost, neither shows the other
_LENGTHS = 20  # of fragments, which stand for all


def lost_mates(reference: Reference, survey: Survey) -> dict[str, NDArray[np.float64]]:
    """The depth that the unmapped mates of mapped reads would have given, by the lengths of the other fragments."""
    depths = {contig: np.zeros(length + 1) for contig, length in reference.lengths.items()}
    for length in _quantiles(survey.fragment_lengths):
        size = min(survey.longest, length)
        for (contig, way, end), count in survey.widowed.items():
            first = end + length - size if way > 0 else end - length
            # A mate that lies mostly past a contig's end says nothing of the sample.
            if first + size // 4 >= 0 and first + size - size // 4 <= reference.lengths[contig]:
                depths[contig][max(first, 0)] += count / _LENGTHS
                depths[contig][min(first + size, reference.lengths[contig])] -= count / _LENGTHS
    return {contig: np.cumsum(steps)[:-1] for contig, steps in depths.items()}


def without_unsafe_sites(lost: Mapping[str, NDArray[np.float64]] | None, loses_pairs: bool, draft: Draft) -> Draft:
    """By the `lost` mates, or if the file does not show those, by how far the sample is."""
    called = draft.called
    if lost is None:
        unsafe = _crowded(called, _SOME_LOST)
    else:
        is_lost = lost[draft.contig] >= np.maximum(_SHARE_LOST * called.depth, _FEWEST_LOST)
        changes = _SOME_LOST if lost[draft.contig].sum() >= _MANY_LOST * called.depth.sum() else _PAIRS_LOST
        crowded = _crowded(called, changes) if loses_pairs else intervals.NONE
        unsafe = intervals.joined([intervals.from_mask(is_lost, 1), crowded])
    return draft._replace(called=called._replace(unsure=intervals.joined([called.unsure, unsafe])))


def _crowded(called: Called, changes: int) -> Intervals:
    changed = majority_changes(called)
    firsts, lasts = changed[: 1 - changes], changed[changes - 1 :]
    return intervals.merged(np.column_stack([firsts, lasts])[lasts - firsts < _WINDOW])


def _quantiles(counts: Counter[int]) -> list[int]:
    values, times = np.array(sorted(counts.items())).T
    ranks = (np.arange(_LENGTHS) + 0.5) / _LENGTHS * times.sum()
    return [int(value) for value in values[np.cumsum(times).searchsorted(ranks)]]
