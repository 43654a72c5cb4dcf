"""The fraction and depth of mutations across a series of samples, read from each sample's record."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.progress import Progress
from mutstore.errors import UsageError, some_of
from mutstore.formats.table import Row, Table
from mutstore.genome import intervals
from mutstore.genome.calls import NO_DEPTH, Call, Calls
from mutstore.genome.compound_changes import CompoundChange, Replacement
from mutstore.genome.consequences import deletion_notes
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.intervals import Intervals
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.notation import NucleotideSite, Region, SiteState
from mutstore.genome.pieces import NOT_COUNTED
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.query.analyses.cell_tables import group_columns
from mutstore.query.chosen_samples import select_among, selected_records
from mutstore.query.classify import AlleleEvidence, CarrierRule, Presence, presence, reference_evidence
from mutstore.query.cohort import Cohort
from mutstore.query.counting import AlleleScope
from mutstore.query.language.gene_effects import GeneEffect, alleles_with, change_or_effect, effect_name
from mutstore.query.language.hgvs_terms import alleles_behind
from mutstore.query.notes import n_samples
from mutstore.query.ordering import natural_key, order_by_field, value_ranks
from mutstore.query.selection import Selection
from mutstore.query.sources.min_depth import apply_min_depth, read_stretches
from mutstore.query.sources.proteins import SampleProteins
from mutstore.query.sources.stored_depth import SampleDepth, has_stored_depth
from mutstore.query.sources.strands import STRAND_COLUMNS, UNKNOWN, ContigStrands
from mutstore.query.threshold import DepthThreshold, threshold_of
from mutstore.query.variants import residue_placements, stored_form, variant_name
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

CELL = np.dtype([("status", "u1"), ("fraction", "<f8"), ("depth", "<i4"), ("forward", "<i4"), ("reverse", "<i4")])


class ContigAxis(NamedTuple):
    """What positions count along: a contig's bases, or the codons of its proteome."""

    contig: str
    of_codons: bool

    def letter(self, snapshot: Snapshot, position: int) -> str:
        if self.of_codons:
            return chr(snapshot.annotation.proteome(self.contig).residues[position])
        return snapshot.reference.fetch(self.contig, position, position)

    def usual(self, snapshot: Snapshot, mutation: Mutation) -> Mutation:
        """The one spelling of a call under which it is asked for."""
        if not self.of_codons:
            return left_aligned(snapshot.reference, mutation)
        if mutation.kind is MutationKind.INS:
            return next(residue_placements(snapshot.annotation.proteome(self.contig), mutation))
        return mutation

    def of_sample(
        self, snapshot: Snapshot, record: SampleRecord, threshold: DepthThreshold | None
    ) -> tuple[Calls, Calls, Intervals]:
        """Its calls, those too shallow to count, and its unread stretches."""
        if self.of_codons:
            part, shallow = SampleProteins(snapshot, record, threshold).judged(self.contig)
            return part.calls, shallow, part.unread
        judged = list(apply_min_depth(snapshot, record, threshold, lambda contig, _: contig == self.contig))
        read = read_stretches(snapshot.reference, [part for part, _ in judged])
        unread = intervals.complement(read, 1, snapshot.reference.lengths[self.contig])
        return Calls.joined([part.calls for part, _ in judged]), Calls.joined([calls for _, calls in judged]), unread


class _SampleColumns:
    """Fills the column of a sample: a row for each subject."""

    def __init__(
        self, snapshot: Snapshot, variants: Sequence[QueriedVariant], threshold: DepthThreshold | None
    ) -> None:
        by_axis: defaultdict[ContigAxis, dict[int, Mutation | NucleotideSite]] = defaultdict(dict)
        for row, variant in enumerate(variants):
            target = stored_form(snapshot.annotation, variant)
            by_axis[ContigAxis(target.contig, isinstance(variant, AminoAcidChange))][row] = target
        self._axes = [
            (list(targets), _AxisCells(snapshot, axis, list(targets.values()))) for axis, targets in by_axis.items()
        ]
        self._length, self._threshold = len(variants), threshold

    def of(self, record: SampleRecord) -> NDArray[Any]:
        column = np.zeros(self._length, CELL)
        for rows, axis in self._axes:
            column[rows] = axis.cells(record, self._threshold)
        return column


class _AxisCells:
    def __init__(self, snapshot: Snapshot, axis: ContigAxis, targets: list[Mutation | NucleotideSite]) -> None:
        self._snapshot, self._axis = snapshot, axis
        self._usual = cache(partial(axis.usual, snapshot))
        # Two numberings may name one allele.
        self._rows: defaultdict[Mutation, list[int]] = defaultdict(list)
        for row, target in enumerate(targets):
            if isinstance(target, Mutation):
                self._rows[self._usual(target)].append(row)
        self._sites = [(row, target) for row, target in enumerate(targets) if isinstance(target, NucleotideSite)]
        self._spans = np.array([(t.position, t.stop if isinstance(t, Mutation) else t.position) for t in targets])
        stretches = [(row, *stretch) for row, span in enumerate(self._spans.tolist()) for stretch in self._bases(*span)]
        self._stretches = np.array(stretches).T

    def _bases(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """The stretches of the contig that a site consists of."""
        contig = self._axis.contig
        if self._axis.of_codons:
            positions = self._snapshot.annotation.proteome(contig).positions[first : last + 1]
            yield from ((position, position) for position in positions[positions > 0].tolist())
        else:
            yield max(first, 1), min(last, self._snapshot.reference.lengths[contig])

    def cells(self, record: SampleRecord, threshold: DepthThreshold | None) -> NDArray[Any]:
        calls, shallow, unread = self._axis.of_sample(self._snapshot, record, threshold)
        read = ~intervals.overlaps(unread, *self._spans.T)
        fractions, allowed = np.zeros(len(read)), np.zeros(len(read), bool)
        depths = np.full(len(read), NO_DEPTH)
        behind: defaultdict[int, list[Call]] = defaultdict(list)
        for mutation, _, depth in shallow.on(self._axis.contig):
            for row in self._rows.get(self._usual(mutation), ()):
                depths[row] = max(depths[row], depth)
                read[row] = False
        for call in calls.on(self._axis.contig):
            for row in self._rows.get(self._usual(call.mutation), ()):
                depths[row] = max(depths[row], call.depth)
                fractions[row] += call.fraction
                allowed[row] |= not call.fraction
                behind[row].append(call)
        for row, site in self._sites:
            (fractions[row], allowed[row], read[row]), depths[row] = self._at(site, calls, read[row], record)
        cells = np.zeros(len(read), CELL)
        cells["status"] = presence(AlleleEvidence(fractions, allowed, read))
        cells["fraction"] = np.minimum(fractions, 1)
        cells["depth"] = np.where(depths == NO_DEPTH, self._site_depths(record, calls), depths)
        cells["forward"], cells["reverse"] = self._strands(record, behind).T
        return cells

    def _strands(self, record: SampleRecord, behind: dict[int, list[Call]]) -> NDArray[np.int64]:
        """For each row that one call is behind."""
        rows = np.full((len(self._spans), 2), NOT_COUNTED)
        strands = ContigStrands(self._snapshot, record, self._axis.contig)
        for row, (call, *others) in behind.items():
            reads = strands.of_residue(call) if self._axis.of_codons else strands.of_call(call.mutation)
            if not others and reads != UNKNOWN:
                rows[row] = reads
        return rows

    def _at(self, site: NucleotideSite, calls: Calls, read: bool, record: SampleRecord) -> tuple[AlleleEvidence, int]:
        """The evidence for a site's state, and the depth of the calls there."""
        table, usual_letter = calls.table, self._axis.letter(self._snapshot, site.position)
        kinds = [MutationKind.DEL] if site.state is SiteState.DELETED else [MutationKind.DEL, MutationKind.MUT]
        over = (table["position"] <= site.position) & (calls.stops() >= site.position) & np.isin(table["kind"], kinds)
        here = list(calls.where(over).on(site.contig))
        changes = [call.fraction for call in here if call.mutation.bases != usual_letter]
        depth = max((call.depth for call in here), default=NO_DEPTH)
        any_change = AlleleEvidence(np.array(sum(changes), np.float64), np.array(0 in changes), np.array(read))
        if site.state is not SiteState.REFERENCE:
            return any_change, depth
        return reference_evidence(any_change, np.array(len(changes) < len(here)), record.min_fraction), depth

    def _site_depths(self, record: SampleRecord, calls: Calls) -> NDArray[np.int64]:
        """The least stored depth over each site; without reads, that of another substitution at the same place."""
        starts, stops = self._spans.T
        if not has_stored_depth(record, self._axis.contig):
            others = calls.table[calls.table["kind"] == MutationKind.MUT]
            if not len(others):
                return np.full(len(starts), NO_DEPTH)
            at = np.minimum(others["position"].searchsorted(starts), len(others) - 1)
            return np.where((others["position"][at] == starts) & (starts == stops), others["depth"][at], NO_DEPTH)
        rows, firsts, lasts = self._stretches
        least = np.full(len(starts), np.iinfo(np.int32).max)
        stored = SampleDepth(self._snapshot, record, self._axis.contig)
        for _, edges, (depths,), _ in stored.runs(int(firsts.min()), int(lasts.max())):
            inside = (firsts <= edges[-1]) & (lasts > edges[0])
            low = np.maximum(edges.searchsorted(firsts[inside]) - 1, 0)
            high = np.minimum(edges.searchsorted(lasts[inside]), len(depths))
            # reduceat takes the least from each index up to the next, so every other result is a stretch's.
            lowest = np.minimum.reduceat(np.append(depths, 0), np.column_stack([low, high]).ravel())[::2]
            np.minimum.at(least, rows[inside], lowest)
        return least


MOST_SAMPLES, MOST_ROWS = 10_000, 5_000_000

_COLUMNS = {
    "mutation": str,
    "sample": str,
    "date": str,
    "fraction": float,
    "depth": int,
    "status": str,
} | STRAND_COLUMNS


class TrajectorySample(NamedTuple):
    sample: str
    date: SampleDate
    value: str | None = None  # of the field that orders the series


class Trajectory(Table):
    """A row for each mutation and sample. `cells` has the same as a matrix, to draw from."""

    def __init__(
        self,
        mutations: list[str],
        points: list[TrajectorySample],
        field: str | None,
        cells: Any,
        notes: list[str],
        version: int,
    ) -> None:
        self.mutations, self.points, self.field, self.cells = mutations, points, field, cells
        columns = list(_COLUMNS.items())
        if field:
            columns.insert(3, (group_columns([field], _COLUMNS)[0], str))
        super().__init__(dict(columns), self._each_row, notes, version)

    def _each_row(self) -> Iterator[Row]:
        labels = [(name, str(day) or None, value)[: 3 if self.field else 2] for name, day, value in self.points]
        words = {status: status.name.lower() for status in Presence}
        for mutation, cells in zip(self.mutations, self.cells, strict=True):
            for label, (status, fraction, depth, *reads) in zip(labels, cells.tolist(), strict=True):
                known = fraction if status in (Presence.PRESENT, Presence.ABSENT) else None
                strands = UNKNOWN if NOT_COUNTED in reads else reads
                yield mutation, *label, known, None if depth == NO_DEPTH else depth, words[status], *strands


@dataclass(frozen=True)
class TrajectoryQuestion:
    texts: list[str]  # none means those that occur
    names: list[str]  # none means all
    selection: Selection
    scope: AlleleScope
    order_by: str | None
    any_fraction: bool  # follow whatever was stored; the selection's fraction is then only for its `where`

    def answer(self, snapshot: Snapshot, progress: Progress) -> Trajectory:
        named, notes = self._named(snapshot)
        chosen = select_among(snapshot, self.selection, self.names)
        if len(chosen.names) > MOST_SAMPLES:
            raise UsageError(
                f"a trajectory follows up to {MOST_SAMPLES:,} samples, and {len(chosen.names):,} are chosen. "
                """Choose one patient's or site's with `where=`, or use: `db.frequency(by="month")`"""
            )
        fields, points = [], []
        records = selected_records(
            snapshot, chosen, self.selection, notes, progress, "Ordering samples", any_fraction=self.any_fraction
        )
        for record in records:
            points.append(TrajectorySample(record.name, record.date))
            fields.append(dict(record.metadata))
        points, field, of_order = _ordered(points, fields, self.order_by)
        notes += of_order + deletion_notes(snapshot.annotation, named)
        names = [point.sample for point in points]
        _check_size(len(named), len(names))
        variants = named if self.texts else self._occurring(snapshot, names, progress)
        if names and not variants and not self.texts:
            notes.append("No mutation occurs there in these samples.")
        cells, columns = (
            np.zeros((len(variants), len(names)), CELL),
            _SampleColumns(snapshot, variants, threshold_of(snapshot, self.selection)),
        )
        with progress.task("Reading samples") as advance:
            for done, record in enumerate(snapshot.records(names)):
                cells[:, done] = columns.of(record)
                advance(done / len(names))
        mutations = [variant_name(snapshot, variant) for variant in variants]
        return Trajectory(mutations, points, field, cells, notes, snapshot.version)

    def _named(self, snapshot: Snapshot) -> tuple[list[QueriedVariant], list[str]]:
        """The variants, and notes."""
        if sum(map(bool, (self.texts, self.scope.region, self.scope.protein))) > 1:
            raise UsageError("give only one of mutations by name, `region=` and `gene=`")
        variants: dict[QueriedVariant, str] = {}
        notes = []
        for text in self.texts:
            change = change_or_effect(snapshot, text)
            if not isinstance(change, CompoundChange | GeneEffect):
                variants[change] = text
                continue
            alleles = self._alleles_behind(snapshot, change)
            variants |= dict.fromkeys(alleles, text)
            listed = some_of([variant_name(snapshot, allele) for allele in alleles])
            name = effect_name(snapshot.annotation, change) if isinstance(change, GeneEffect) else change.name
            notes.append(f"{name} is followed as {listed}." if alleles else f"No stored allele is {name}.")
        for variant, text in variants.items():
            if self.scope.amino_acids and not isinstance(variant, AminoAcidChange):
                raise UsageError(f"{text} is not an amino-acid change. For those it gives: mutstore explain {text}")
        return list(variants), notes

    def _alleles_behind(self, snapshot: Snapshot, change: CompoundChange | GeneEffect) -> Sequence[QueriedVariant]:
        samples = Cohort(snapshot, self.selection).as_stored()
        if isinstance(change, GeneEffect):
            causes = alleles_with(samples, change)
            return [each for each in causes if isinstance(each, AminoAcidChange) or not self.scope.amino_acids]
        alleles = alleles_behind(samples, change)
        if isinstance(change, Replacement):
            return alleles or change.parts
        if self.scope.amino_acids:
            return [allele for allele in alleles if isinstance(allele, AminoAcidChange)]
        # A stored frameshift would repeat its indel, and add other indels of that codon.
        return [allele for allele in alleles if allele.kind is not MutationKind.FS]

    def _occurring(self, snapshot: Snapshot, names: Sequence[str], progress: Progress) -> list[QueriedVariant]:
        """What some sample carries, in the order of the genome."""
        selection, (_, region, protein) = self.selection, self.scope
        threshold = threshold_of(snapshot, selection)
        rule = CarrierRule(0, selection.include_mixed) if self.any_fraction else selection.carrier_rule
        regions = (
            [Region(protein.gene.contig, *span) for span in protein.spans()] if protein else [r for r in [region] if r]
        )
        contigs = snapshot.annotation.contigs if self.scope.amino_acids else snapshot.reference.lengths
        axes = [
            ContigAxis(contig, self.scope.amino_acids)
            for contig in contigs
            if not regions or contig == regions[0].contig
        ]
        by_axis: dict[ContigAxis, dict[Mutation, QueriedVariant | None]] = {axis: {} for axis in axes}
        count = 0
        with progress.task("Finding mutations") as advance:
            for done, record in enumerate(snapshot.records(names)):
                for axis, known in by_axis.items():
                    fractions: dict[Mutation, float] = {}
                    for call, fraction, _ in axis.of_sample(snapshot, record, threshold)[0].on(axis.contig):
                        mutation = axis.usual(snapshot, call)
                        fractions[mutation] = fractions.get(mutation, 0) + fraction
                    for mutation, fraction in fractions.items():
                        if mutation not in known and rule.counts(fraction):
                            known[mutation] = self._wanted(snapshot, axis, mutation, regions)
                            count += known[mutation] is not None
                    _check_size(count, len(names))
                advance(done / len(names))
        return [variant for known in by_axis.values() for mutation in sorted(known) if (variant := known[mutation])]

    def _wanted(
        self, snapshot: Snapshot, axis: ContigAxis, mutation: Mutation, regions: list[Region]
    ) -> QueriedVariant | None:
        if mutation.kind is MutationKind.MUT and mutation.bases == axis.letter(snapshot, mutation.position):
            return None
        if not axis.of_codons:
            last = max(mutation.position + mutation.deleted - 1, mutation.position, 1)
            inside = any(mutation.position <= stop and last >= start for _, start, stop in regions)
            return mutation if inside or not regions else None
        change = AminoAcidChange.at(snapshot.annotation, mutation)
        if self.scope.protein:
            return change.in_protein(self.scope.protein)
        positions = snapshot.annotation.proteome(axis.contig).positions[mutation.position].tolist()
        inside = any(start <= position <= stop for _, start, stop in regions for position in positions)
        return change if inside or not regions else None


def _check_size(mutations: int, sample_count: int) -> None:
    if mutations * sample_count > MOST_ROWS:
        raise UsageError(
            f"{mutations:,} mutations or more in {n_samples(sample_count)} make over {MOST_ROWS:,} rows. "
            "Choose fewer samples, name mutations, or narrow them with `gene=`, `region=` or `min_fraction=`"
        )


def _ordered(
    points: list[TrajectorySample], fields: list[dict[str, str]], order_by: str | None
) -> tuple[list[TrajectorySample], str | None, list[str]]:
    """By the field, then by date, then by name; those without a value last. Also the field's own name, and notes."""
    known = {name for metadata in fields for name in metadata} | {"date", "sample"}
    field = order_by_field(order_by, known) if order_by is not None and points else "date"
    rank: dict[str, int] = {}
    if field == "date":
        notes = []
        if lacking := sum(point.date == UNDATED for point in points):
            notes.append(f"Placed last, by name, for having no date: {n_samples(lacking)}. See `order_by=`.")
    else:
        values = [
            metadata.get(field, p.sample if field == "sample" else None)
            for p, metadata in zip(points, fields, strict=True)
        ]
        points = [point._replace(value=value) for point, value in zip(points, values, strict=True)]
        rank, kind = value_ranks(field, values)
        notes = [f"In order of {field}, read as {kind}."]
        if lacking := sum(value not in rank for value in values):
            notes.append(f"Placed last for having no {field}: {n_samples(lacking)}.")

    def key(point: TrajectorySample) -> tuple[Any, ...]:
        return (
            rank.get(point.value or "", len(points)),
            point.date == UNDATED,
            point.date.first,
            natural_key(point.sample),
        )

    return sorted(points, key=key), None if field == "date" else field, notes
