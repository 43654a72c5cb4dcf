"""The fraction and depth of mutations across a series of samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mutstore.engine.progress import Progress
from mutstore.errors import UsageError
from mutstore.formats.table import Row, Table
from mutstore.genome.calls import NO_DEPTH, reaches
from mutstore.genome.consequences import deletion_notes
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.notation import Region
from mutstore.genome.pieces import NOT_COUNTED
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant
from mutstore.query.chosen_records import chosen_among, chosen_records
from mutstore.query.grouping import group_columns
from mutstore.query.ordering import natural_key, order_by_field, value_ranks
from mutstore.query.scanning import Scope
from mutstore.query.selection import Selection, samples
from mutstore.query.strands import STRAND_COLUMNS, UNKNOWN
from mutstore.query.subjects import subject_name, subject_named
from mutstore.query.threshold import threshold_of
from mutstore.query.tracing.trajectory_cells import CELL, Cells, Line, Status
from mutstore.store.snapshot import Snapshot

MOST_SAMPLES, MOST_ROWS = 10_000, 5_000_000

_COLUMNS = {
    "mutation": str,
    "sample": str,
    "date": str,
    "fraction": float,
    "depth": int,
    "status": str,
} | STRAND_COLUMNS


class Point(NamedTuple):
    sample: str
    date: SampleDate
    value: str | None = None  # of the field that orders the series


class Trajectory(Table):
    """A row for each mutation and sample. `cells` has the same as a matrix, to draw from."""

    def __init__(
        self, mutations: list[str], points: list[Point], field: str | None, cells: Any, notes: list[str], version: int
    ) -> None:
        self.mutations, self.points, self.field, self.cells = mutations, points, field, cells
        columns = list(_COLUMNS.items())
        if field:
            columns.insert(3, (group_columns([field], _COLUMNS)[0], str))
        super().__init__(dict(columns), self._each_row, notes, version)

    def _each_row(self) -> Iterator[Row]:
        labels = [(name, str(day) or None, value)[: 3 if self.field else 2] for name, day, value in self.points]
        words = {status: status.name.lower() for status in Status}
        for mutation, cells in zip(self.mutations, self.cells, strict=True):
            for label, (status, fraction, depth, *reads) in zip(labels, cells.tolist(), strict=True):
                known = fraction if status in (Status.PRESENT, Status.ABSENT) else None
                strands = UNKNOWN if NOT_COUNTED in reads else reads
                yield mutation, *label, known, None if depth == NO_DEPTH else depth, words[status], *strands


@dataclass(frozen=True)
class TrajectoryQuestion:
    texts: list[str]  # none means those that occur
    names: list[str]  # none means all
    selection: Selection
    scope: Scope
    order_by: str | None
    any_fraction: bool  # follow whatever was stored; the selection's fraction is then only for its `where`

    def answer(self, snapshot: Snapshot, progress: Progress) -> Trajectory:
        named = self._named(snapshot)
        chosen = chosen_among(snapshot, self.selection, self.names)
        if len(chosen.names) > MOST_SAMPLES:
            raise UsageError(
                f"a trajectory follows up to {MOST_SAMPLES:,} samples, and {len(chosen.names):,} are chosen. "
                """Choose one patient's or site's with `where=`, or use: `db.frequency(by="month")`"""
            )
        fields, points = [], []
        notes: list[str] = []
        records = chosen_records(
            snapshot, chosen, self.selection, notes, progress, "Ordering samples", any_fraction=self.any_fraction
        )
        for record in records:
            points.append(Point(record.name, record.date))
            fields.append(dict(record.metadata))
        points, field, of_order = _ordered(points, fields, self.order_by)
        notes += of_order + deletion_notes(snapshot.annotation, named)
        names = [point.sample for point in points]
        _check_size(len(named), len(names))
        subjects = named or self._occurring(snapshot, names, progress)
        if names and not subjects:
            notes.append("No mutation occurs there in these samples.")
        cells, columns = (
            np.zeros((len(subjects), len(names)), CELL),
            Cells(snapshot, subjects, threshold_of(snapshot, self.selection)),
        )
        with progress.task("Reading samples") as advance:
            for done, record in enumerate(snapshot.records(names)):
                cells[:, done] = columns.of(record)
                advance(done / len(names))
        mutations = [subject_name(snapshot, subject) for subject in subjects]
        return Trajectory(mutations, points, field, cells, notes, snapshot.version)

    def _named(self, snapshot: Snapshot) -> list[QueriedVariant]:
        if sum(map(bool, (self.texts, self.scope.region, self.scope.protein))) > 1:
            raise UsageError("give only one of mutations by name, `region=` and `gene=`")
        subjects = {subject_named(snapshot, text): text for text in self.texts}
        for subject, text in subjects.items():
            if self.scope.amino_acids and not isinstance(subject, AminoAcidChange):
                raise UsageError(f"{text} is not an amino-acid change. For those it gives: mutstore explain {text}")
        return list(subjects)

    def _occurring(self, snapshot: Snapshot, names: Sequence[str], progress: Progress) -> list[QueriedVariant]:
        """What some sample carries, in the order of the genome."""
        selection, (_, region, protein) = self.selection, self.scope
        threshold, least = threshold_of(snapshot, selection), 0 if self.any_fraction else selection.min_fraction
        regions = (
            [Region(protein.gene.contig, *span) for span in protein.spans()] if protein else [r for r in [region] if r]
        )
        contigs = snapshot.annotation.contigs if self.scope.amino_acids else snapshot.reference.lengths
        lines = [
            Line(contig, self.scope.amino_acids) for contig in contigs if not regions or contig == regions[0].contig
        ]
        found: dict[Line, dict[Mutation, QueriedVariant | None]] = {line: {} for line in lines}
        count = 0
        with progress.task("Finding mutations") as advance:
            for done, record in enumerate(snapshot.records(names)):
                for line, known in found.items():
                    fractions: dict[Mutation, float] = {}
                    for call, fraction, _ in line.of_sample(snapshot, record, threshold)[0].on(line.contig):
                        mutation = line.usual(snapshot, call)
                        fractions[mutation] = fractions.get(mutation, 0) + fraction
                    for mutation, fraction in fractions.items():
                        carried = reaches(fraction, least)
                        if mutation not in known and (carried or selection.include_mixed):
                            known[mutation] = self._wanted(snapshot, line, mutation, regions)
                            count += known[mutation] is not None
                    _check_size(count, len(names))
                advance(done / len(names))
        return [subject for known in found.values() for mutation in sorted(known) if (subject := known[mutation])]

    def _wanted(
        self, snapshot: Snapshot, line: Line, mutation: Mutation, regions: list[Region]
    ) -> QueriedVariant | None:
        if mutation.kind is MutationKind.MUT and mutation.bases == line.letter(snapshot, mutation.position):
            return None
        if not line.of_codons:
            last = max(mutation.position + mutation.deleted - 1, mutation.position, 1)
            inside = any(mutation.position <= stop and last >= start for _, start, stop in regions)
            return mutation if inside or not regions else None
        change = AminoAcidChange.at(snapshot.annotation, mutation)
        if self.scope.protein:
            return change.in_protein(self.scope.protein)
        positions = snapshot.annotation.proteome(line.contig).positions[mutation.position].tolist()
        inside = any(start <= position <= stop for _, start, stop in regions for position in positions)
        return change if inside or not regions else None


def _check_size(mutations: int, sample_count: int) -> None:
    if mutations * sample_count > MOST_ROWS:
        raise UsageError(
            f"{mutations:,} mutations or more in {samples(sample_count)} make over {MOST_ROWS:,} rows. "
            "Choose fewer samples, name mutations, or narrow them with `gene=`, `region=` or `min_fraction=`"
        )


def _ordered(
    points: list[Point], fields: list[dict[str, str]], order_by: str | None
) -> tuple[list[Point], str | None, list[str]]:
    """By the field, then by date, then by name; those without a value last. Also the field's own name, and notes."""
    known = {name for own in fields for name in own} | {"date", "sample"}
    field = order_by_field(order_by, known) if order_by is not None and points else "date"
    rank: dict[str, int] = {}
    if field == "date":
        lacking = sum(point.date == UNDATED for point in points)
        notes = [f"Placed last, by name, for having no date: {samples(lacking)}. See `order_by=`."] * bool(lacking)
    else:
        values = [
            own.get(field, p.sample if field == "sample" else None) for p, own in zip(points, fields, strict=True)
        ]
        points = [point._replace(value=value) for point, value in zip(points, values, strict=True)]
        rank, kind = value_ranks(field, values)
        notes = [f"In order of {field}, read as {kind}."]
        if lacking := sum(value not in rank for value in values):
            notes.append(f"Placed last for having no {field}: {samples(lacking)}.")

    def key(point: Point) -> tuple[Any, ...]:
        return (
            rank.get(point.value or "", len(points)),
            point.date == UNDATED,
            point.date.first,
            natural_key(point.sample),
        )

    return sorted(points, key=key), None if field == "date" else field, notes
