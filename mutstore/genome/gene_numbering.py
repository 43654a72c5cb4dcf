"""HGVS's numbering of the bases in and around one gene: 12, -15 upstream, *10 downstream and 88+1 in an intron."""

import re
from functools import lru_cache
from itertools import accumulate, pairwise

from mutstore.errors import UsageError
from mutstore.genome.annotation import Annotation, Extent, complement, residue_of

POSITION = r"[-*]?[0-9]{1,12}(?:[-+][0-9]{1,12})?"

_PARTS = re.compile(r"([-*]?)([0-9]+)([-+][0-9]+)?")


class GeneNumbering:
    """Base 1 is the first of the coding sequence or the RNA. Up- and downstream count along the contig."""

    def __init__(self, extent: Extent, contig_length: int, is_circular: bool) -> None:
        self.extent = extent
        self.step = -1 if extent.reverse else 1
        self.prefix = "c" if extent.coding else "n"
        self._exons = [segment[:: self.step] for segment in extent.segments]  # the 5' end, then the 3' end
        *self._bases_before, self.length = accumulate((stop - start + 1 for start, stop in extent.segments), initial=0)
        self._first, self._last = self._exons[0][0], self._exons[-1][1]
        self._contig_length = contig_length
        self._is_circular = is_circular or (self._last - self._first) * self.step < 0

    @staticmethod
    def of(annotation: Annotation, gene: str) -> "GeneNumbering":
        extent = _with_stop_codon(annotation, annotation.extent(gene))
        return _numbering(extent, annotation.reference.lengths[extent.contig], extent.contig in annotation.circular)

    def on_strand(self, bases: str) -> str:
        """The contig's bases as the gene reads them, or the other way round."""
        return complement(bases)[::-1] if self.extent.reverse else bases

    def position(self, label: str) -> int:
        """The position that a label stands for. It may lie off a linear contig."""
        match = _PARTS.fullmatch(label)
        assert match
        side, number, offset = match[1], int(match[2]), int(match[3] or 0)
        if not number or (side and offset):
            raise UsageError(f"{self.extent.name} has no base {label}")
        if side:
            position = self._first - self.step * number if side == "-" else self._last + self.step * number
            is_wrapped = self._is_circular and number < self._contig_length
            return (position - 1) % self._contig_length + 1 if is_wrapped else position
        if number > self.length:
            raise UsageError(f"{self.extent.name} has bases 1-{self.length}. Those after it are *1, *2 and so on")
        exon = sum(before < number for before in self._bases_before) - 1
        position = self._exons[exon][0] + self.step * (number - self._bases_before[exon] - 1)
        if offset and not self._is_in_intron(exon, position, offset):
            raise UsageError(f"{label} is in no intron of {self.extent.name}")
        return position + self.step * offset

    def number(self, position: int) -> int | None:
        """Of a base in an exon. One that is read twice has the lower of its numbers."""
        for (first, last), before in zip(self._exons, self._bases_before, strict=True):
            if first <= position <= last or last <= position <= first:
                return before + abs(position - first) + 1
        return None

    def label(self, position: int) -> str:
        if number := self.number(position):
            return str(number)
        for ((_, left), (right, _)), before in zip(pairwise(self._exons), self._bases_before[1:], strict=True):
            after_exon, before_exon = (position - left) * self.step, (right - position) * self.step
            if after_exon > 0 and before_exon > 0:
                return f"{before}+{after_exon}" if after_exon <= before_exon else f"{before + 1}-{before_exon}"
        upstream, downstream = (self._first - position) * self.step, (position - self._last) * self.step
        if self._is_circular:
            upstream, downstream = upstream % self._contig_length, downstream % self._contig_length
            return f"-{upstream}" if upstream <= downstream else f"*{downstream}"
        return f"-{upstream}" if upstream > 0 else f"*{downstream}"

    def _is_in_intron(self, exon: int, position: int, offset: int) -> bool:
        is_after = offset > 0
        neighbour = exon + 1 if is_after else exon - 1
        if position != self._exons[exon][is_after] or not 0 <= neighbour < len(self._exons):
            return False
        room = (self._exons[neighbour][not is_after] - position) * self.step
        return 0 < offset < room or room < offset < 0


_numbering = lru_cache(maxsize=4096)(GeneNumbering)


def _with_stop_codon(annotation: Annotation, extent: Extent) -> Extent:
    """HGVS counts the stop codon as part of the coding sequence, and GTF does not."""
    protein = annotation.find(extent.name)
    if protein is None or protein.length < protein.gene.length or annotation.residue(protein, protein.length) == "*":
        return extent
    start, stop = extent.segments[-1]
    following = annotation.reference.fetch(
        extent.contig, *((start - 3, start - 1) if extent.reverse else (stop + 1, stop + 3))
    )
    if (
        len(following) < 3
        or residue_of(complement(following)[::-1] if extent.reverse else following, protein.gene.code) != "*"
    ):
        return extent
    return extent._replace(segments=(*extent.segments[:-1], (start - 3, stop) if extent.reverse else (start, stop + 3)))
