"""Every amino-acid change of a selection with its count and coverage, from the sample records."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mutstore.engine.progress import Progress
from mutstore.formats.table import Row, Table
from mutstore.genome.annotation import Protein, Proteome
from mutstore.genome.calls import NO_CALLS
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.notation import Region
from mutstore.genome.part import Part
from mutstore.genome.protein_notation import AminoAcid
from mutstore.query.cohort import named_samples
from mutstore.query.min_depth import has_call_depths_only, min_depth_notes
from mutstore.query.mutations import COLUMNS
from mutstore.query.proteins import SampleProteins
from mutstore.query.selection import ROUNDING, Selection
from mutstore.query.tally import Tally
from mutstore.store.snapshot import Snapshot


def protein_mutations(
    snapshot: Snapshot,
    selection: Selection,
    region: Region | None,
    protein: Protein | None,
    min_frequency: float,
    progress: Progress,
) -> Table:
    """Given a mature peptide, the names are in its numbering."""
    annotation, chosen = snapshot.annotation, named_samples(snapshot, selection)
    contigs = [contig for contig in annotation.contigs if not region or contig == region.contig]
    tallies = [_Tally(annotation.proteome(c), selection) for c in contigs if not protein or c == protein.gene.contig]
    assumed_read = call_depths_only = 0
    with progress.task("Counting") as advance:
        for done, record in enumerate(snapshot.records(chosen.names)):
            selection.check_stored_fraction(record.min_fraction)
            assumed_read += record.assumed_read
            call_depths_only += has_call_depths_only(record)
            sample = SampleProteins(snapshot, record, selection.min_depth)
            for tally in tallies:
                tally.add(sample.part(tally.proteome.contig))
            advance(done / len(chosen.names))
    rows: list[Row] = []
    for tally in tallies:
        inside = region and set(tally.proteome.places_of(region.start, region.stop))
        for mutation, count, covered in sorted(tally.counts()):
            if count / covered >= min_frequency and (inside is None or mutation.position in inside):
                whole = AminoAcid.at(annotation, mutation)
                if change := whole.in_protein(protein or whole.protein):
                    rows.append((change.name(annotation), change.key(annotation), count, covered, count / covered))
    notes = chosen.notes(assumed_read) + min_depth_notes(selection.min_depth, call_depths_only)
    return Table(COLUMNS, rows, notes, snapshot.version)


class _Tally:
    def __init__(self, proteome: Proteome, selection: Selection) -> None:
        self.proteome, self._selection = proteome, selection
        self._read, self._read_with_next = np.zeros((2, proteome.length + 1), np.int64)
        self._carried = Tally()
        self._carried_insertions: Counter[Mutation] = Counter()
        self._held_unread: Counter[Mutation] = Counter()

    def add(self, part: Part) -> None:
        read = np.ones(self.proteome.length + 2, bool)
        for start, stop in part.unread.tolist():
            read[start : stop + 1] = False
        with_next = read[:-1] & read[1:]
        self._read += read[:-1]
        self._read_with_next += with_next
        calls, selection = part.calls, self._selection
        places, fractions, inserted = calls.table["position"], calls.table["fraction"], calls.table["kind"] == Kind.INS
        carries = ((fractions > 0) & (fractions >= selection.min_fraction - ROUNDING)) | selection.include_mixed
        self._carried.add(calls.codes()[carries & ~inserted])
        self._carried_insertions.update(call.mutation for call in calls.where(carries & inserted).on(part.contig))
        unread = (carries | (fractions > 0)) & ~np.where(inserted, with_next[places], read[places])
        self._held_unread.update(call.mutation for call in calls.where(unread).on(part.contig))

    def counts(self) -> Iterator[tuple[Mutation, int, int]]:
        codes, counts = self._carried.counted()
        others = zip(
            (NO_CALLS.decoded(self.proteome.contig, code) for code in codes.tolist()), counts.tolist(), strict=True
        )
        for mutation, count in (*others, *self._carried_insertions.items()):
            if mutation.kind is not Kind.MUT or mutation.bases != chr(self.proteome.residues[mutation.position]):
                read = self._read_with_next if mutation.kind is Kind.INS else self._read
                yield mutation, count, int(read[mutation.position]) + self._held_unread[mutation]
