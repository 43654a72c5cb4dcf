"""What an annotation file says, whatever its format, before it is checked against a reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError

Segments = tuple[tuple[int, int], ...]  # 1-based and closed, in the order they are read


class Feature(NamedTuple):
    """A CDS or a mature peptide."""

    contig: str
    reverse: bool
    segments: Segments
    tags: Mapping[str, str]  # attributes or qualifiers, by lower-case key
    family: frozenset[str]  # shared by a peptide and the CDS that the file puts it under
    line: int | None = None
    phase: int = 0  # bases before the first whole codon
    partial: tuple[bool, bool] = (False, False)  # at its start and at its end, as read
    gene_tags: Mapping[str, str] = {}  # of the gene feature that it belongs to
    fills_gene: bool = False

    @property
    def span(self) -> tuple[int, int]:
        return min(start for start, _ in self.segments), max(stop for _, stop in self.segments)

    @property
    def length(self) -> int:
        return sum(stop - start + 1 for start, stop in self.segments)

    def tag(self, *keys: str) -> str:
        """The first of these that it has."""
        return next(filter(None, map(self.tags.get, keys)), "")

    def __str__(self) -> str:
        start, stop = self.span
        name = self.tag("name", "label", "gene_name", "product", "gene", "locus_tag", "id")[:60]
        return f"{name or 'the feature'} at {self.contig}:{start}-{stop}"


@dataclass
class Contig:
    """What the file says of a sequence."""

    length: int | None = None
    line: int | None = None
    bases: str = ""
    circular: bool = False
    other_names: tuple[str, ...] = ()


@dataclass
class FeatureFile:
    path: Path
    coding: list[Feature] = field(default_factory=list)
    peptides: list[Feature] = field(default_factory=list)
    contigs: dict[str, Contig] = field(default_factory=dict)
    left_out: dict[str, list[Feature]] = field(default_factory=dict)  # by the reason

    def contig(self, name: str) -> Contig:
        return self.contigs.setdefault(name, Contig())

    def leave_out(self, feature: Feature, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(feature)

    def error(self, feature: Feature, cause: str) -> InputError:
        return InputError(self.path, f"{feature} {cause}", feature.line)
