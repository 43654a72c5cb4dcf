"""Sets of samples, as arrays of their member numbers, and the samples that hold one mutation."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Members = NDArray[np.intp]
NOBODY: Members = np.empty(0, np.intp)


class MutationHolders(NamedTuple):
    """The samples that hold one mutation."""

    name: str
    members: Members
    fractions: NDArray[np.float64]  # 0 where an IUPAC code allows it
    carried: NDArray[np.bool_]  # else it is only in a mixture
    allele: object

    def among(self, chosen: NDArray[np.bool_]) -> "MutationHolders":
        """`chosen` has an element for each holder."""
        return self._replace(
            members=self.members[chosen], fractions=self.fractions[chosen], carried=self.carried[chosen]
        )


def joined(members: Iterable[Members]) -> Members:
    return np.concatenate([NOBODY, *members])


def merged(first: MutationHolders, second: MutationHolders) -> MutationHolders:
    """The holders in either, each once, and carried if either says so."""
    members, fractions, carried = (np.concatenate(pair) for pair in zip(first[1:4], second[1:4], strict=True))
    order = np.argsort(~carried, kind="stable")
    kept = order[np.unique(members[order], return_index=True)[1]]
    return MutationHolders(first.name, members[kept], fractions[kept], carried[kept], first.allele)
