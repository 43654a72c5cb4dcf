"""The reads behind one stored sample's calls, by strand."""

from functools import lru_cache

import numpy as np

from mutstore.genome.annotation import Annotation, complement
from mutstore.genome.calls import NO_CALLS, Call, Calls
from mutstore.genome.consequences import CodonSite, consequences
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.notation import NucleotideSite
from mutstore.genome.pieces import NOT_COUNTED, Layer, unpack_strands
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.variants import stored_form
from mutstore.store.pieces import read_parts, read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

STRAND_COLUMNS = {"forward_reads": int, "reverse_reads": int}

Reads = tuple[int, int] | tuple[None, None]
UNKNOWN: Reads = None, None

_FURTHEST_MOVE = 60  # in bases, between an indel's leftmost place and that of its residues


class ContigStrands:
    def __init__(self, snapshot: Snapshot, record: SampleRecord, contig: str, region: int | None = None) -> None:
        self._annotation, self._contig = snapshot.annotation, contig
        pieces = {
            piece.region: piece
            for piece in record.pieces
            if piece[:2] == (Layer.STRANDS, contig) and region in (None, piece.region)
        }
        self._calls = NO_CALLS
        self._reads: dict[Mutation, Reads] = {}
        if pieces:
            parts = list(read_parts(snapshot.store, record, lambda name, number: name == contig and number in pieces))
            self._calls = Calls.joined([part.calls for part in parts])
            for part in parts:
                rows = unpack_strands(read_piece(snapshot.store, record, pieces[part.region])).tolist()
                for call, (forward, reverse) in zip(part.calls.on(contig), rows, strict=True):
                    if forward != NOT_COUNTED:
                        self._reads[call.mutation] = forward, reverse
            self._starts, self._stops = self._calls.table["position"].astype(np.int64), self._calls.stops()

    def of_call(self, mutation: Mutation) -> Reads:
        """As it is stored, which for an indel may not be its leftmost placement."""
        return self._reads.get(mutation, UNKNOWN)

    def of_residue(self, change: Call) -> Reads:
        """Those of the one base call that alone gives a change, which is in the places of the proteome."""
        if not self._reads:
            return UNKNOWN
        causes = self._substitutions_giving(change.mutation) or self._indels_giving(change)
        return self.of_call(causes[0]) if len(causes) == 1 else UNKNOWN

    def _substitutions_giving(self, change: Mutation) -> list[Mutation]:
        """Empty if the codon has a call elsewhere, which some of the same reads may have too."""
        if change.kind is not MutationKind.MUT:
            return []
        site = CodonSite.at(self._annotation, self._contig, change.position)
        positions = np.array(site.positions)[:, None]
        touching = np.flatnonzero(((self._starts <= positions) & (self._stops >= positions)).any(axis=0))
        calls = [call.mutation for call in self._calls.where(touching).on(self._contig)]
        if len({call.position for call in calls}) != 1 or any(call.kind is not MutationKind.MUT for call in calls):
            return []
        index = site.positions.index(calls[0].position)

        def residue(call: Mutation) -> str:
            base = complement(call.bases) if site.protein.gene.reverse else call.bases
            return site.residue(site.bases[:index] + base + site.bases[index + 1 :])

        return [call for call in calls if residue(call) == change.bases]

    def _indels_giving(self, change: Call) -> list[Mutation]:
        """A change that one indel gives has its fraction."""
        table, annotation = self._calls.table, self._annotation
        first = annotation.proteome(self._contig).positions[change.mutation.position, 0]
        near = (self._starts <= first + _FURTHEST_MOVE) & (self._stops >= first - _FURTHEST_MOVE)
        near[near] = (table["kind"][near] != MutationKind.MUT) & np.isclose(table["fraction"][near], change.fraction)
        alike = self._calls.where(near)
        target = stored_form(annotation, AminoAcidChange.at(annotation, change.mutation))
        return [call.mutation for call in alike.on(self._contig) if target in _changes_by(annotation, call.mutation)]


@lru_cache(maxsize=1024)  # samples share their indels
def _changes_by(annotation: Annotation, indel: Mutation) -> set[Mutation | NucleotideSite]:
    return {stored_form(annotation, change) for each in consequences(annotation, [indel]) for change in each.changes}
