"""Finds the amplicons that a sample did not read, and those that drop out across a run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.amplicons import Amplicon
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference

Unread = Mapping[str, Intervals]  # of one sample, by contig

_SHORTEST_STRETCH = 50
_LEAST_SHARE = 0.05  # of the samples, for a stretch to recur


class AmpliconScheme:
    """An amplicon is judged by the part that it alone covers, since its neighbours read its ends."""

    def __init__(self, amplicons: Sequence[Amplicon], is_inferred: bool = False) -> None:
        self.amplicons, self.is_inferred = list(amplicons), is_inferred
        rows = defaultdict(list)
        for number, amplicon in enumerate(amplicons):
            rows[amplicon.contig].append((amplicon.start, amplicon.stop, number))
        self._spans = {contig: _own_parts(np.array(sorted(spans))) for contig, spans in rows.items()}

    def shares_read(self, unread: Unread) -> NDArray[np.float64]:
        """Of each amplicon."""
        shares = np.ones(len(self.amplicons))
        for contig, (starts, stops, numbers) in self._spans.items():
            if len(gaps := unread[contig]):
                missing = _unread_up_to(gaps, stops) - _unread_up_to(gaps, starts - 1)
                shares[numbers] = 1 - missing / (stops - starts + 1)
        return shares


def _own_parts(rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], ...]:
    starts, stops, numbers = rows.T
    own_starts = np.maximum(starts, np.append(0, np.maximum.accumulate(stops)[:-1] + 1))
    own_stops = np.minimum(stops, np.append(starts[1:] - 1, stops[-1]))
    has_own = own_stops - own_starts >= 10
    return np.where(has_own, own_starts, starts), np.where(has_own, own_stops, stops), numbers


def _unread_up_to(gaps: Intervals, positions: NDArray[np.int64]) -> NDArray[np.int64]:
    totals = np.append(0, np.cumsum(gaps[:, 1] - gaps[:, 0] + 1))
    begun = gaps[:, 0].searchsorted(positions, "right")
    return np.asarray(totals[begun] - np.where(begun, np.maximum(gaps[begun - 1, 1] - positions, 0), 0))


def recurring_stretches(reference: Reference, samples: Sequence[Unread]) -> AmpliconScheme:
    """Stands in for a scheme: where two or more samples, and a twentieth of all, are unread. Ends do not count."""
    least = max(2, _LEAST_SHARE * len(samples))
    stretches = []
    for contig, length in reference.lengths.items():
        gaps = np.concatenate([intervals.NONE, *(unread[contig] for unread in samples)])
        gaps = gaps[(gaps[:, 0] > 1) & (gaps[:, 1] < length) & (gaps[:, 1] - gaps[:, 0] + 1 >= _SHORTEST_STRETCH)]
        edges, places = np.unique(np.concatenate([gaps[:, 0], gaps[:, 1] + 1]), return_inverse=True)
        counts = np.cumsum(np.bincount(places, np.repeat([1, -1], len(gaps)), len(edges)))
        common = np.flatnonzero(counts >= least)
        prefix = f"{contig}:" if len(reference.lengths) > 1 else ""
        for start, stop in intervals.merged(np.column_stack([edges[common], edges[common + 1] - 1])).tolist():
            if stop - start + 1 >= _SHORTEST_STRETCH:
                stretches.append(Amplicon(f"{prefix}{start}-{stop}", contig, start, stop))
    return AmpliconScheme(stretches, is_inferred=True)
