"""Stored calls as a table, and stored sequences as FASTA."""

from collections.abc import Iterator
from typing import TextIO

from mutstore.errors import MutstoreError
from mutstore.formats.table import Row, Table
from mutstore.genome.pieces import Layer, unpack_sequence
from mutstore.query.cohort import named_samples
from mutstore.query.samples import CALL_COLUMNS, RESIDUE_COLUMNS, call_rows, residue_rows
from mutstore.query.selection import Selection, samples
from mutstore.query.threshold import explicit_threshold
from mutstore.store.pieces import read_piece
from mutstore.store.snapshot import Snapshot


def export_calls(snapshot: Snapshot, selection: Selection) -> Table:
    chosen, threshold = named_samples(snapshot, selection), explicit_threshold(snapshot, selection)

    def rows() -> Iterator[Row]:
        for record in snapshot.records(chosen.names):
            sample = record.name, str(record.date) or None
            yield from ((*sample, *call) for call in call_rows(snapshot, record, threshold))

    return Table({"sample": str, "date": str, **CALL_COLUMNS}, rows, chosen.notes(), snapshot.version)


def export_residues(snapshot: Snapshot, selection: Selection) -> Table:
    chosen, threshold = named_samples(snapshot, selection), explicit_threshold(snapshot, selection)

    def rows() -> Iterator[Row]:
        for record in snapshot.records(chosen.names):
            sample = record.name, str(record.date) or None
            yield from ((*sample, *change) for change in residue_rows(snapshot, record, threshold))

    return Table({"sample": str, "date": str, **RESIDUE_COLUMNS}, rows, chosen.notes(), snapshot.version)


def export_fasta(snapshot: Snapshot, selection: Selection, out: TextIO) -> list[str]:
    """Writes each sequence as it was given, and returns the notes."""
    chosen, without = named_samples(snapshot, selection), 0
    for record in snapshot.records(chosen.names):
        sequences = [piece for piece in record.pieces if piece.layer is Layer.SEQUENCE]
        without += not sequences
        for stored in sequences:
            letters, width = unpack_sequence(snapshot.reference, read_piece(snapshot.store, record, stored))
            width = width or len(letters)
            lines = b"\n".join([letters[start : start + width] for start in range(0, len(letters), width)])
            out.write(f">{record.name}\n{lines.decode()}\n")
    if without and without == len(chosen.names):
        raise MutstoreError("only samples loaded from FASTA have a sequence, and none of these was. Export a VCF")
    return chosen.notes() + [f"Left out {samples(without)} that did not come from FASTA."] * bool(without)
