"""One stored sample's residues."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mutstore.genome import intervals
from mutstore.genome.annotation import Protein
from mutstore.genome.calls import NO_DEPTH, reaches
from mutstore.genome.codons import ContigSample, unpack_codons
from mutstore.genome.mutation import Kind
from mutstore.genome.part import Part
from mutstore.genome.pieces import Layer, unpack_part
from mutstore.genome.protein_notation import AminoAcid
from mutstore.genome.translation import contig_sample, translated
from mutstore.query.min_depth import judged_parts, too_shallow
from mutstore.store.contents import read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot


class Codon(NamedTuple):
    """What a sample has at one codon."""

    read: bool
    residues: dict[str, float]  # the reference's too, and "-" for a deletion; 0 for those that IUPAC codes allow
    insertions: dict[str, float]  # after it
    frameshift: float  # that begins in it
    depth: int  # of its calls; NO_DEPTH if it has none, or they have none


class SampleProteins:
    """Under a raised `min_depth` the sample is translated again from the calls that reach it."""

    def __init__(self, snapshot: Snapshot, record: SampleRecord, min_depth: int | None = None) -> None:
        self._snapshot, self._record, self._min_depth = snapshot, record, min_depth
        self._annotation = snapshot.annotation
        self._parts: dict[str, Part] = {}

    def nucleotides(self, contig: str) -> ContigSample:
        snapshot, record = self._snapshot, self._record
        parts = [part for part, _ in judged_parts(snapshot, record, self._min_depth, lambda name, _: name == contig)]
        stored = (piece for piece in record.pieces if piece[:2] == (Layer.CODONS, contig))
        counted = unpack_codons(read_piece(snapshot.store, record, piece) for piece in stored)
        return contig_sample(self._annotation, contig, parts, counted[~too_shallow(counted["depth"], self._min_depth)])

    def part(self, contig: str) -> Part:
        """In the places of the contig's proteome."""
        if contig not in self._parts:
            stored = next((piece for piece in self._record.pieces if piece[:2] == (Layer.PROTEINS, contig)), None)
            if stored and self._min_depth is None:
                self._parts[contig] = unpack_part(read_piece(self._snapshot.store, self._record, stored))
            else:
                self._parts[contig] = translated(self._annotation, self.nucleotides(contig), self._record.min_fraction)
        return self._parts[contig]

    def changes(self) -> Iterator[tuple[AminoAcid, float, int]]:
        """Each change from the reference, with its fraction and depth."""
        for contig in self._annotation.contigs:
            residues = self._annotation.proteome(contig).residues
            for mutation, fraction, depth in self.part(contig).calls.on(contig):
                if mutation.kind is not Kind.MUT or mutation.bases != chr(residues[mutation.position]):
                    yield AminoAcid.at(self._annotation, mutation), fraction, depth

    def at(self, protein: Protein, codon: int) -> Codon:
        """Codon 0, and the one past a gene's last, count as read: they are an insertion's neighbours."""
        contig, place = protein.gene.contig, self._annotation.place(protein, codon)
        part = self.part(contig)
        here = slice(*part.calls.table["position"].searchsorted(np.array([place, place + 1], np.uint32)))
        calls = list(part.calls.where(here).on(contig))
        residues = {c.mutation.bases or "-": c.fraction for c in calls if c.mutation.kind in (Kind.MUT, Kind.DEL)}
        read, rest = not intervals.overlaps(part.unread, place, place), 1 - sum(residues.values())
        is_codon = 1 <= protein.offset + codon <= protein.gene.length
        if read and is_codon and reaches(rest, self._record.min_fraction):
            residues[self._annotation.residue(protein, codon)] = rest
        return Codon(
            read,
            residues,
            {call.mutation.bases: call.fraction for call in calls if call.mutation.kind is Kind.INS},
            sum(call.fraction for call in calls if call.mutation.kind is Kind.FS),
            max((call.depth for call in calls), default=NO_DEPTH),
        )
