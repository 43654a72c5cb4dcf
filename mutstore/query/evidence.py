"""What the samples of a cohort show of one allele, be it a base or a residue."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.query.cohort import Cohort
from mutstore.query.min_depth import too_shallow
from mutstore.query.selection import ROUNDING
from mutstore.store.protocol import SlicedTable


class Evidence(NamedTuple):
    fraction: NDArray[np.float64]
    allowed: NDArray[np.bool_]  # by an IUPAC code
    read: NDArray[np.bool_]  # over the whole site


def held_in(
    cohort: Cohort, table: SlicedTable, sequence: str, keys: set[str]
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
    """Each sample's summed fraction, whether an IUPAC code allows an allele, and whether a call is too shallow."""
    members, rows = cohort.read(table, [(sequence, key) for key in sorted(keys)])
    failing = too_shallow(rows["depth"], cohort.selection.min_depth)
    allowed, shallow = np.zeros((2, len(cohort)), bool)
    allowed[members[rows["fraction"] == 0]] = True
    shallow[members[failing]] = True
    return np.bincount(members, rows["fraction"] * ~failing, len(cohort)).astype(np.float64), allowed, shallow


def of_reference(cohort: Cohort, changed: Evidence, allowed: NDArray[np.bool_]) -> Evidence:
    """What is left after the changes is the reference, unless it is too little to have been stored as an allele."""
    rest = 1 - changed.fraction
    present = changed.read & (rest > ROUNDING) & (rest >= cohort.rows["min_fraction"] - ROUNDING)
    return Evidence(np.where(present, rest, 0), allowed, changed.read | (changed.fraction > 0))
