"""Mixtures of unknown fractions, such as 0/1 with no reads in a haploid. They are stored as an IUPAC code is."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import Calls
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import MutationKind
from mutstore.loaders.vcf.sites import VcfSite

# A base that a sample has. It `is_certain` if every allele of the mixture has it.
MIXED_BASE = np.dtype([("sample", "i4"), ("position", "i8"), ("base", "u1"), ("is_certain", "?")])
NO_MIXED_BASES = np.empty(0, MIXED_BASE)


def mixed_bases(sites: Sequence[VcfSite], mixed: NDArray[np.bool_]) -> NDArray[Any]:
    """The bases of each mixture, as rows of MIXED_BASE. `mixed` is records by samples by alleles, REF first."""
    tables = [NO_MIXED_BASES]
    for row in np.flatnonzero(mixed.any(axis=(1, 2))).tolist():
        samples = np.flatnonzero(mixed[row].any(axis=1))
        while len(samples):
            alleles = mixed[row, samples[0]]
            alike = (mixed[row, samples] == alleles).all(axis=1)
            bases = np.array(list(_bases(sites[row], np.flatnonzero(alleles).tolist())), MIXED_BASE)
            tables.append(np.tile(bases, int(alike.sum())))
            tables[-1]["sample"] = np.repeat(samples[alike], len(bases))
            samples = samples[~alike]
    return np.concatenate(tables)


def _bases(site: VcfSite, alleles: list[int]) -> Iterator[tuple[int, int, int, bool]]:
    changes = [
        {m.position: m.bases for m in site.alleles[number - 1].mutations if m.kind is MutationKind.MUT}
        if number
        else {}
        for number in alleles
    ]
    for position in sorted(set().union(*changes)):
        bases = {change.get(position, site.ref[position - site.position]) for change in changes}
        yield from ((0, position, ord(base), len(bases) == 1) for base in sorted(bases) if base in "ACGT")


def with_mixtures(calls: Calls, unread: Intervals, bases: NDArray[Any]) -> tuple[Calls, Intervals]:
    """Adds one sample's mixtures to its calls and gaps, except where another record measures a substitution."""
    bases = bases[~np.isin(bases["position"], calls.table["position"][calls.table["kind"] == MutationKind.MUT])]
    doubted = bases["position"][~bases["is_certain"]]
    bases = bases[np.unique(bases["position"] << 8 | bases["base"], return_index=True)[1]]
    mixtures = Calls.substitutions(bases["position"], bases["base"], ~np.isin(bases["position"], doubted))
    unread = intervals.merged(np.concatenate([unread, np.column_stack([doubted, doubted])]))
    return Calls.joined([calls, mixtures]).canonical(), unread
