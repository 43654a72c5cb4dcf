"""Count, covered and mixed for named mutations in each cell of a cohort."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.genome.calls import Call, Calls
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.query.cohort import Cohort
from mutstore.query.evidence import Carriage, carriage_of, stored_as, target_of
from mutstore.query.sources.index.building import Space

MOST_COUNTS = 20_000_000


class Counts(NamedTuple):
    """Each has a row for each mutation and a column for each cell."""

    carriers: NDArray[np.int32]
    covered: NDArray[np.int32]
    mixed: NDArray[np.int32]


def counts_of(cohort: Cohort, subjects: Sequence[QueriedVariant]) -> Counts:
    """Plain alleles are counted many at a time, and the rest sample by sample."""
    check_size(len(subjects), len(cohort.cells))
    out = np.zeros((3, len(subjects), len(cohort.cells)), np.int32)
    by_space: defaultdict[Space, list[tuple[Mutation, int]]] = defaultdict(list)
    for row, subject in enumerate(subjects):
        target = target_of(cohort.snapshot.annotation, subject)
        of_codons = isinstance(subject, AminoAcidChange)
        if isinstance(target, Mutation) and _stands_alone(cohort, target, of_codons):
            by_space[cohort.space_at(target.contig, target.position, of_codons)].append((target, row))
        else:
            out[:, row] = in_cells(carriage_of(cohort, subject), cohort.cell_numbers, len(cohort.cells))
    for space, own in by_space.items():
        (shard,) = cohort.shards([space])
        alleles, rows = zip(*sorted(own), strict=True)
        calls = Calls.of(map(Call, alleles))
        read = shard.read_counts(calls.table["position"].astype(np.int64), calls.stops(), cohort.in_cells)
        out[:, rows] = shard.counts(calls, read, cohort.in_cells, cohort.selection)
    return Counts(*out)


def in_cells(carriage: Carriage, cell_numbers: NDArray[np.intp], cells: int) -> NDArray[np.int32]:
    return np.array([np.bincount(cell_numbers[chosen], minlength=cells) for chosen in carriage], np.int32)


def _stands_alone(cohort: Cohort, allele: Mutation, of_codons: bool) -> bool:
    """Whether one row of one shard has all of an allele's calls, and that shard all of its site."""
    if allele.kind is MutationKind.MUT:
        return True
    every = stored_as(cohort.snapshot, allele, of_codons)
    first, last = (cohort.space_at(allele.contig, end, of_codons) for end in (every[0].position, every[-1].stop))
    return first == last and allele == every[0] and not cohort.shards([first])[0].has_any(every[1:])


def check_size(mutations: int, cells: int) -> None:
    if mutations * cells > MOST_COUNTS:
        raise UsageError(
            f"{mutations:,} mutations in {cells:,} periods and groups make over {MOST_COUNTS:,} counts. "
            "Ask for fewer mutations, longer periods or a shorter window"
        )
