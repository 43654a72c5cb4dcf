"""One stored sample's sequences as text. Each is None where the sample has nothing on the contig."""

from collections import defaultdict
from collections.abc import Iterable

from mutstore.genome.annotation import Annotation, Protein
from mutstore.genome.mutation import IUPAC, MutationKind
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import Layer, unpack_sequence
from mutstore.query.selection import Selection
from mutstore.query.sources.proteins import SampleProteins
from mutstore.store.pieces import read_parts, read_piece
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

_BASE_CODES = {"": "N", **{bases: code for code, bases in IUPAC.items()}}
_RESIDUE_CODES = {"": "X", "DN": "B", "EQ": "Z", "IL": "J"}


def reference_residues(annotation: Annotation, protein: Protein) -> str:
    first = annotation.place(protein, 1)
    return str(annotation.proteome(protein.gene.contig).residues[first : first + protein.length].tobytes().decode())


class SampleSequences:
    def __init__(self, snapshot: Snapshot, selection: Selection, record: SampleRecord) -> None:
        self._snapshot, self._record, self._rule = snapshot, record, selection.carrier_rule
        self._proteins = SampleProteins(snapshot, record)
        self._translated: dict[str, str] = {}

    def given(self, contig: str) -> str | None:
        """The letters that were loaded from FASTA, without gaps."""
        for stored in self._record.pieces:
            if stored[:2] == (Layer.SEQUENCE, contig):
                piece = read_piece(self._snapshot.store, self._record, stored)
                return unpack_sequence(self._snapshot.reference, piece)[0].replace(b"-", b"").decode()
        return None

    def aligned(self, contig: str) -> str | None:
        reference = self._snapshot.reference
        parts = list(read_parts(self._snapshot.store, self._record, lambda name, _: name == contig))
        if not parts:
            return None
        letters = bytearray(b"N" * (reference.lengths[contig] + 1))
        for part in parts:
            first, last = reference.bounds(contig, part.region)
            letters[first : last + 1] = reference.fetch(contig, first, last).encode()
        return self._written_over(letters, parts, _BASE_CODES)[1:]

    def protein(self, protein: Protein) -> str | None:
        annotation, contig = self._snapshot.annotation, protein.gene.contig
        if not any(piece[:2] == (Layer.CALLS, contig) for piece in self._record.pieces):
            return None
        if contig not in self._translated:
            letters = bytearray(annotation.proteome(contig).residues.tobytes())
            self._translated[contig] = self._written_over(letters, [self._proteins.part(contig)], _RESIDUE_CODES)
        first = annotation.place(protein, 1)
        return self._translated[contig][first : first + protein.length]

    def _written_over(self, letters: bytearray, parts: Iterable[SamplePart], codes: dict[str, str]) -> str:
        """Each position shows what the sample counts as carrying, and a code where that is several letters."""
        by_position: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        for part in parts:
            for start, stop in part.unread.tolist():
                letters[start : stop + 1] = codes[""].encode() * (stop - start + 1)
            for position, kind, allele, fraction, _ in part.calls.table.tolist():
                if kind == MutationKind.MUT:
                    by_position[position][chr(allele)] += fraction
                elif kind == MutationKind.DEL:
                    for deleted in range(position, position + allele):
                        by_position[deleted]["-"] += fraction
        for position, fractions in by_position.items():
            shown = [letter for letter, fraction in fractions.items() if self._rule.is_reached_by(fraction)]
            if shown := shown or [letter for letter, fraction in fractions.items() if not fraction]:
                letters[position] = ord(shown[0] if len(shown) == 1 else codes.get("".join(sorted(shown)), codes[""]))
        return letters.decode()
