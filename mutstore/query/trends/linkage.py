"""Gathers mutations that travel together."""

import numpy as np
from numpy.typing import NDArray

from mutstore.query.evidence import Carriage

Bits = NDArray[np.uint64]

_AGREEMENT = 0.8
_MOST_BYTES = 256 * 2**20


class Groups:
    """Offered the strongest first, a mutation joins the first group whose leader it agrees with, or leads a new one.

    Holding each to the leader keeps a chain of nested lineages from merging into one.
    """

    def __init__(self, samples: int, mutations: int) -> None:
        words = -(-samples // 64)
        self.room = min(mutations, _MOST_BYTES // (16 * words))  # later leaders are not kept, so they stay alone
        self.count = 0
        self._carries, self._covered = np.zeros((2, self.room, words), np.uint64)

    def place(self, carriage: Carriage) -> int:
        """The number of its group, from 1."""
        carries, covered = _packed(carriage.carries), _packed(carriage.covered)
        # Samples are nearly in order of date, so the carriers fill few words, and those rule most leaders out.
        words = np.flatnonzero(carries)
        both, own = (_ones(bits[: self.count, words] & carries[words]) for bits in (self._carries, self._covered))
        for leader in np.flatnonzero((both > 0) & (both >= _AGREEMENT * own)).tolist():
            theirs, shared = self._carries[leader], self._covered[leader] & covered
            differ, neither = _ones((theirs ^ carries) & shared), _ones(~(theirs | carries) & shared)
            # Two common mutations share most carriers by chance, so those who lack them must agree as well.
            alike = min(both[leader], neither)
            if alike >= _AGREEMENT * (alike + differ) and 2 * both[leader] >= min(_ones(theirs), _ones(carries)):
                return int(leader) + 1
        if self.count < self.room:
            self._carries[self.count], self._covered[self.count] = carries, covered
        self.count += 1
        return self.count


def _packed(members: NDArray[np.bool_]) -> Bits:
    return np.packbits(np.append(members, np.zeros(-len(members) % 64, bool))).view(np.uint64)


def _ones(bits: Bits) -> NDArray[np.int64]:
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int64))
