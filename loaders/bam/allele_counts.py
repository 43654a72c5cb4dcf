"""Tells from a sample's calls that it is far from the reference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.fastq.consensus import differs_overall
from mutstore.reads.pileup.variant_calling import RegionCalls


class DivergentSample(NamedTuple):
    sample: str
    share: float  # of the positions read, in a contig that showed it
    are_amplicons: bool


def majority_changes(called: RegionCalls) -> NDArray[np.int64]:
    """Their positions, in order."""
    table = called.calls.table
    return np.sort(table["position"][table["fraction"] >= 0.5]).astype(np.int64)


def far_share(called: RegionCalls, min_depth: int) -> float:
    """The share of the positions read at which most reads differ, or 0 if that is not far."""
    changes, read = len(majority_changes(called)), int(np.count_nonzero(called.depth >= max(min_depth, 1)))
    return changes / max(read, 1) if differs_overall(changes, read) else 0
