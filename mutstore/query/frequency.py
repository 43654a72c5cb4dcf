"""How often a mutation occurs among the samples that were read at its site, from range slices.

Only a raised depth threshold needs the samples' records as well.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import UsageError
from mutstore.formats.table import Row, Table
from mutstore.genome import intervals
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.normalise import placements
from mutstore.genome.notation import Site, State, name_of
from mutstore.genome.protein_notation import AminoAcid, parse_subject
from mutstore.genome.reference import region_of
from mutstore.query.cohort import Cohort
from mutstore.query.evidence import Evidence, held_in, of_reference
from mutstore.query.min_depth import has_call_depths_only, judged_parts, min_depth_notes
from mutstore.query.protein_evidence import protein_evidence
from mutstore.query.selection import PERIODS, ROUNDING, Selection
from mutstore.query.statistics import proportion
from mutstore.store.protocol import MUTATIONS, UNREAD, Listed
from mutstore.store.snapshot import Snapshot

COLUMNS = {
    "mutation": str, "period": str, "count": int, "covered": int, "total": int, "mixed": int,
    "frequency": float, "ci_low": float, "ci_high": float,
}  # fmt: skip

MOST_MUTATIONS = 10_000


class _Unread:
    """Who was unread at the sites of a question."""

    def __init__(self, cohort: Cohort, subjects: Iterable[Mutation | Site]) -> None:
        self._cohort = cohort
        self._raised: dict[str, NDArray[np.int64]] = {}  # rows of member, start and stop
        self.notes: list[str] = []
        if cohort.selection.min_depth is not None:
            self._judge(subjects, cohort.selection.min_depth)

    def read_over(self, contig: str, start: int, stop: int) -> NDArray[np.bool_]:
        bins = self._cohort.snapshot.settings.bins(start, stop)
        members, _ = self._cohort.read(UNREAD, [(contig, bin) for bin in bins], (start, stop))
        read = np.ones(len(self._cohort), bool)
        read[members] = False
        if contig in self._raised:
            members, starts, stops = self._raised[contig].T
            read[members[(starts <= stop) & (stops >= start)]] = False
        return read

    def _judge(self, subjects: Iterable[Mutation | Site], min_depth: int) -> None:
        """Reads each sample once, and keeps only the stretches that touch a site."""
        spans, found = defaultdict(list), defaultdict(list)
        for subject in subjects:
            stop = subject.position if isinstance(subject, Site) else subject.stop
            spans[subject.contig].append((subject.position, stop))
        sites = {contig: intervals.merged(own) for contig, own in spans.items()}
        needed = {
            (contig, region)
            for contig, own in spans.items()
            for start, stop in own
            for region in range(region_of(start), region_of(stop) + 1)
        }
        call_depths_only = 0
        for member, record in enumerate(self._cohort.records()):
            call_depths_only += has_call_depths_only(record)
            for part, _ in judged_parts(self._cohort.snapshot, record, min_depth, lambda *place: place in needed):
                if len(touching := part.unread[intervals.overlaps(sites[part.contig], *part.unread.T)]):
                    found[part.contig].append(np.insert(touching, 0, member, axis=1))
        self._raised = {contig: np.concatenate(rows) for contig, rows in found.items()}
        self.notes = min_depth_notes(min_depth, call_depths_only)


def frequency(snapshot: Snapshot, texts: Sequence[str], selection: Selection, by: str | None) -> Table:
    if by is not None and by not in PERIODS:
        raise UsageError(f"--by must be one of {', '.join(PERIODS)}")
    if not 0 < len(texts) <= MOST_MUTATIONS:
        raise UsageError(f"name from 1 to {MOST_MUTATIONS:,} mutations. For all of them, use: mutstore mutations")
    reference, annotation = snapshot.reference, snapshot.annotation
    subjects = dict.fromkeys(parse_subject(annotation, text, partial(_long_insertion, snapshot)) for text in texts)
    cohort = Cohort(snapshot, selection, by)
    unread = _Unread(cohort, [subject for subject in subjects if not isinstance(subject, AminoAcid)])
    of_proteins = protein_evidence(cohort, [subject for subject in subjects if isinstance(subject, AminoAcid)])
    totals = cohort.by_period(np.ones(len(cohort), bool))
    rows: list[Row] = []
    for subject in subjects:
        if isinstance(subject, AminoAcid):
            name, evidence = subject.name(annotation), next(of_proteins)
        elif isinstance(subject, Site):
            name, evidence = name_of(reference, subject), _of_site(cohort, unread, subject)
        else:
            name, evidence = name_of(reference, subject), _of_allele(cohort, unread, subject)
        fraction, allowed, read = evidence
        held = fraction > 0
        carries = held & (fraction >= selection.min_fraction - ROUNDING)
        mixed = (held | allowed) & ~carries
        if selection.include_mixed:
            carries |= mixed
        columns = map(cohort.by_period, (carries, read | held | carries, mixed))
        for period, total, count, covered, in_mixture in zip(cohort.periods, totals, *columns, strict=True):
            rows.append((name, period, count, covered, total, in_mixture, *proportion(count, covered)))
    return Table(COLUMNS, rows, cohort.notes + unread.notes, snapshot.version)


def _of_allele(cohort: Cohort, unread: _Unread, mutation: Mutation) -> Evidence:
    """A sample may hold an indel further right, where a substitution or an unread base stopped it. That counts too."""
    reference = cohort.snapshot.reference
    contig = mutation.contig
    keys = {mutation.key(reference)}
    if mutation.kind is not Kind.MUT:
        others = list(placements(reference, mutation))
        stored = {listed.key for listed in listed_in(cohort.snapshot, contig, mutation.position, others[-1].position)}
        keys = stored.intersection(other.key(reference) for other in others)
    fraction, allowed, shallow = held_in(cohort, MUTATIONS, contig, keys)
    return Evidence(fraction, allowed, unread.read_over(contig, mutation.position, mutation.stop) & ~shallow)


def _of_site(cohort: Cohort, unread: _Unread, site: Site) -> Evidence:
    contig, position, state = site
    reference = cohort.snapshot.reference
    unchanged = Mutation.substitution(contig, position, reference.fetch(contig, position, position)).key(reference)
    kinds = ["DEL"] if state is State.DELETED else ["DEL", "MUT"]
    keys = {row.key for row in listed_in(cohort.snapshot, contig, position, position) if row.key.split("-")[1] in kinds}
    changed, allowed, _ = held_in(cohort, MUTATIONS, contig, keys - {unchanged})
    read = unread.read_over(contig, position, position)
    if state is not State.REFERENCE:
        return Evidence(changed, allowed, read)
    return of_reference(cohort, Evidence(changed, allowed, read), held_in(cohort, MUTATIONS, contig, {unchanged})[1])


def listed_in(snapshot: Snapshot, contig: str, start: int, stop: int) -> list[Listed]:
    bins = snapshot.settings.bins(start, stop)
    return [listed for bin in bins for listed in snapshot.store.read_listing(contig, bin, start, stop)]


def _long_insertion(snapshot: Snapshot, contig: str, position: int, key: str) -> str | None:
    return next((listed.bases for listed in listed_in(snapshot, contig, position, position) if listed.key == key), None)
