"""Every mutation of a selection with its count and coverage."""

import numpy as np

from mutstore.formats.table import Table
from mutstore.query.cohort import Cohort
from mutstore.query.counting import counts_of
from mutstore.query.grouping import cell_table
from mutstore.query.scanning import Scope, carried
from mutstore.query.statistics import shares
from mutstore.query.subjects import subject_key, subject_name

COLUMNS = {"mutation": str, "key": str, "count": int, "covered": int, "frequency": float}


def mutations(cohort: Cohort, scope: Scope, min_frequency: float) -> Table:
    """With groups, a mutation that reaches the frequency in any has a row in each, so that they can be compared."""
    snapshot = cohort.snapshot
    if not cohort.group_fields:
        rows = [
            (subject_name(snapshot, allele), subject_key(snapshot, allele), count, covered, count / covered)
            for allele, count, covered in carried(cohort, scope, min_frequency)
        ]
        return Table(COLUMNS, rows, cohort.notes, snapshot.version)
    alleles = [row.allele for row in carried(cohort, scope)]
    carriers, covered, _ = counts_of(cohort, alleles)
    frequencies = shares(carriers, covered)
    kept = np.flatnonzero(((carriers > 0) & (frequencies >= min_frequency)).any(axis=1))
    alleles = [alleles[row] for row in kept.tolist()]
    labels = {
        "mutation": [subject_name(snapshot, allele) for allele in alleles],
        "key": [subject_key(snapshot, allele) for allele in alleles],
    }
    numbers = {"count": carriers[kept], "covered": covered[kept]} | {"frequency": frequencies[kept]}
    cells = [cell[1:] for cell in cohort.cells]
    return cell_table(labels, [], cohort.group_fields, cells, numbers, cohort.notes, snapshot.version)
