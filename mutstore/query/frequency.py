"""How often a mutation occurs among the samples that were read at its site, from range slices."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.formats.table import Row, Table
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.normalise import placements
from mutstore.genome.notation import Site, State, name_of, parse_mutation
from mutstore.query.cohort import Cohort
from mutstore.query.selection import PERIODS, ROUNDING, Selection
from mutstore.query.statistics import proportion
from mutstore.store.protocol import MUTATIONS, UNREAD, Listed
from mutstore.store.snapshot import Snapshot

COLUMNS = {
    "mutation": str, "period": str, "count": int, "covered": int, "total": int, "mixed": int,
    "frequency": float, "ci_low": float, "ci_high": float,
}  # fmt: skip

MOST_MUTATIONS = 10_000


class Evidence(NamedTuple):
    """What each sample of a cohort shows of one allele."""

    fraction: NDArray[np.float64]
    allowed: NDArray[np.bool_]  # by an IUPAC code
    read: NDArray[np.bool_]  # over the whole site


def frequency(snapshot: Snapshot, texts: Sequence[str], selection: Selection, by: str | None) -> Table:
    if by is not None and by not in PERIODS:
        raise UsageError(f"--by must be one of {', '.join(PERIODS)}")
    if not 0 < len(texts) <= MOST_MUTATIONS:
        raise UsageError(f"name from 1 to {MOST_MUTATIONS:,} mutations. For all of them, use: mutstore mutations")
    reference = snapshot.reference
    subjects = dict.fromkeys(parse_mutation(reference, text, partial(_long_insertion, snapshot)) for text in texts)
    cohort = Cohort(snapshot, selection, by)
    totals = cohort.by_period(np.ones(len(cohort), bool))
    rows: list[Row] = []
    for subject in subjects:
        fraction, allowed, read = (
            _of_site(cohort, subject) if isinstance(subject, Site) else _of_allele(cohort, subject)
        )
        held = fraction > 0
        carries = held & (fraction >= selection.min_fraction - ROUNDING)
        mixed = (held | allowed) & ~carries
        if selection.include_mixed:
            carries |= mixed
        columns = map(cohort.by_period, (carries, read | held | carries, mixed))
        name = name_of(reference, subject)
        for period, total, count, covered, in_mixture in zip(cohort.periods, totals, *columns, strict=True):
            rows.append((name, period, count, covered, total, in_mixture, *proportion(count, covered)))
    return Table(COLUMNS, rows, cohort.notes, snapshot.version)


def _of_allele(cohort: Cohort, mutation: Mutation) -> Evidence:
    """A sample may hold an indel further right, where a substitution or an unread base stopped it. That counts too."""
    reference = cohort.snapshot.reference
    contig = mutation.contig
    keys = {mutation.key(reference)}
    if mutation.kind is not Kind.MUT:
        others = list(placements(reference, mutation))
        stored = {listed.key for listed in _listed(cohort.snapshot, contig, mutation.position, others[-1].position)}
        keys = stored.intersection(other.key(reference) for other in others)
    return Evidence(*_held(cohort, contig, keys), _read(cohort, contig, mutation.position, mutation.stop))


def _of_site(cohort: Cohort, site: Site) -> Evidence:
    contig, position, state = site
    reference = cohort.snapshot.reference
    unchanged = Mutation.substitution(contig, position, reference.fetch(contig, position, position)).key(reference)
    kinds = ["DEL"] if state is State.DELETED else ["DEL", "MUT"]
    keys = {row.key for row in _listed(cohort.snapshot, contig, position, position) if row.key.split("-")[1] in kinds}
    changed, allowed = _held(cohort, contig, keys - {unchanged})
    read = _read(cohort, contig, position, position)
    if state is not State.REFERENCE:
        return Evidence(changed, allowed, read)
    # What is left after the changes is the reference, unless it is too little to have been stored as an allele.
    rest = 1 - changed
    present = read & (rest > ROUNDING) & (rest >= cohort.rows["min_fraction"] - ROUNDING)
    return Evidence(np.where(present, rest, 0), _held(cohort, contig, {unchanged})[1], read | (changed > 0))


def _held(cohort: Cohort, contig: str, keys: set[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    members, rows = cohort.read(MUTATIONS, [(contig, key) for key in sorted(keys)])
    allowed = np.zeros(len(cohort), bool)
    allowed[members[rows["fraction"] == 0]] = True
    return np.bincount(members, rows["fraction"], len(cohort)).astype(np.float64), allowed


def _read(cohort: Cohort, contig: str, start: int, stop: int) -> NDArray[np.bool_]:
    bins = cohort.snapshot.settings.bins(start, stop)
    members, _ = cohort.read(UNREAD, [(contig, bin) for bin in bins], (start, stop))
    read = np.ones(len(cohort), bool)
    read[members] = False
    return read


def _listed(snapshot: Snapshot, contig: str, start: int, stop: int) -> list[Listed]:
    bins = snapshot.settings.bins(start, stop)
    return [listed for bin in bins for listed in snapshot.store.read_listing(contig, bin, start, stop)]


def _long_insertion(snapshot: Snapshot, contig: str, position: int, key: str) -> str | None:
    return next((listed.bases for listed in _listed(snapshot, contig, position, position) if listed.key == key), None)
