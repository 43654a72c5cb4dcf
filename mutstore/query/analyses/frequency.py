"""How often a mutation, or a combination of them, occurs among the samples that were read at its sites."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.formats.table import Table
from mutstore.genome.consequences import deletion_notes
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.genome.reference import region_of
from mutstore.query.analyses.cell_tables import cell_table
from mutstore.query.analyses.statistics import proportions
from mutstore.query.classify import carrier_status
from mutstore.query.cohort import Cohort
from mutstore.query.counting import check_size, count_in_cells, counts_of
from mutstore.query.language.queries import Combination, variant_or_combination
from mutstore.query.periods import check_period
from mutstore.query.planner import has_threshold
from mutstore.query.selection import Selection
from mutstore.query.sources.index.building import Space
from mutstore.query.sources.index.index import is_at_hand
from mutstore.query.sources.slices import SlicedSamples
from mutstore.query.variants import variant_name, variant_named
from mutstore.store.snapshot import Snapshot, ask_sliced_tables

MOST_MUTATIONS = 10_000


def frequency(
    snapshot: Snapshot, texts: Sequence[str], selection: Selection, by: str | None, group_by: Sequence[str] = ()
) -> Table:
    check_period(by)
    if not 0 < len(texts) <= MOST_MUTATIONS:
        raise UsageError(f"name from 1 to {MOST_MUTATIONS:,} mutations. For all of them, use: mutstore mutations")
    asked = list(dict.fromkeys(variant_or_combination(snapshot, text) for text in texts))
    plain = {row: subject for row, subject in enumerate(asked) if not isinstance(subject, Combination)}
    if len(plain) == len(asked) and not group_by and _slices_suit(snapshot, selection, list(plain.values())):
        if selection.as_of is None:
            return ask_sliced_tables(snapshot, lambda version: _from_slices(version, texts, selection, by))
        table = _from_slices(snapshot, texts, selection, by)
        if snapshot.slices_are_current():  # else only the index has this version
            return table
    cohort = Cohort(snapshot, selection, by, group_by)
    check_size(len(asked), len(cohort.cells))
    counts = np.zeros((3, len(asked), len(cohort.cells)), np.int32)
    counts[:, list(plain)] = counts_of(cohort, list(plain.values()))
    for row, subject in enumerate(asked):
        if isinstance(subject, Combination):
            counts[:, row] = count_in_cells(subject.carrier_status(cohort), cohort.cell_numbers, len(cohort.cells))
    names = [s.name if isinstance(s, Combination) else variant_name(snapshot, s) for s in asked]
    table = _table(cohort, cohort.group_fields, names, counts)
    table.notes += deletion_notes(snapshot.annotation, plain.values())
    return table


def _slices_suit(snapshot: Snapshot, selection: Selection, subjects: Sequence[QueriedVariant]) -> bool:
    """Slices hold the newest version, and know neither metadata nor where depth falls under a raised threshold."""
    if selection.where or selection.one_per is not None or not snapshot.is_newest or has_threshold(snapshot, selection):
        return False
    spaces = {
        Space(s.protein.gene.contig, 0, snapshot.annotation.digest, None)
        if isinstance(s, AminoAcidChange)
        else Space(s.contig, region_of(s.position), "", None)
        for s in subjects
    }
    return not selection.index or not is_at_hand(snapshot, spaces)


def _from_slices(snapshot: Snapshot, texts: Sequence[str], selection: Selection, by: str | None) -> Table:
    subjects = list(dict.fromkeys(variant_named(snapshot, text) for text in texts))
    cohort = SlicedSamples(snapshot, selection, by)
    check_size(len(subjects), len(cohort.cells))
    counts = [
        count_in_cells(carrier_status(cohort, subject), cohort.cell_numbers, len(cohort.cells)) for subject in subjects
    ]
    table = _table(cohort, [], [variant_name(snapshot, subject) for subject in subjects], np.stack(counts, axis=1))
    table.notes += deletion_notes(snapshot.annotation, subjects)
    return table


def _table(cohort: Cohort | SlicedSamples, fields: list[str], names: list[str], counts: NDArray[np.int32]) -> Table:
    carriers, covered, mixed = counts
    numbers = {"count": carriers, "covered": covered, "total": cohort.totals, "mixed": mixed}
    shares = dict(zip(("frequency", "ci_low", "ci_high"), proportions(carriers, covered), strict=True))
    version = cohort.snapshot.version
    return cell_table({"mutation": names}, ["period"], fields, cohort.cells, numbers | shares, cohort.notes, version)
