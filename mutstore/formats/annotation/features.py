"""What an annotation file says, whatever its format, before it is checked against a reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError

Segments = tuple[tuple[int, int], ...]  # 1-based and closed, in the order they are read


class CodingFeature(NamedTuple):
    """A CDS or a mature peptide. A non-coding RNA has this form too."""

    contig: str
    reverse: bool
    segments: Segments
    tags: Mapping[str, str]  # attributes or qualifiers, by lower-case key
    family: frozenset[str]  # ids that link a peptide to the CDS that the file puts it under
    line: int | None = None
    phase: int = 0  # bases before the first whole codon
    partial: tuple[bool, bool] = (False, False)  # whether its 5' end, and its 3' end, are missing
    gene_tags: Mapping[str, str] = {}  # of the gene feature that it belongs to
    fills_gene: bool = False  # it has the same span as that gene feature

    @property
    def span(self) -> tuple[int, int]:
        return min(start for start, _ in self.segments), max(stop for _, stop in self.segments)

    @property
    def length(self) -> int:
        return sum(stop - start + 1 for start, stop in self.segments)

    def tag(self, *keys: str) -> str:
        """The value of the first of these keys that the feature has. Empty if it has none."""
        return next(filter(None, map(self.tags.get, keys)), "")

    def __str__(self) -> str:
        start, stop = self.span
        name = self.tag("name", "label", "gene_name", "product", "gene", "locus_tag", "id")[:60]
        gene = self.gene_tags.get("name", name)[:60]
        if gene != name:
            name = f"{name or 'a CDS'} of {gene}"
        return f"{name or 'the feature'} at {self.contig}:{start}-{stop}"


class FeatureFault(Enum):
    """Why a feature cannot be used. Annotation tools do write such features, so one is no reason to refuse a file."""

    PLACE = "with no usable place or strand"
    INCOMPLETE = "not whole codons"
    STOPS = "with stops inside"
    OTHER_CODE = "in need of a transl_table"
    TRANSLATION = "at odds with their translation"
    OFF_FRAME = "peptides that are not whole codons of a CDS"


class UnusableFeatureError(InputError):
    """One feature is faulty. It is left out with a note, unless so many are that the reference must be wrong."""

    def __init__(self, path: Path, feature: CodingFeature, fault: FeatureFault, cause: str) -> None:
        super().__init__(path, f"{feature} {cause}", feature.line)
        self.feature = feature
        self.fault = fault
        self.detail = cause


@dataclass
class DeclaredContig:
    """What the file says of a contig."""

    length: int | None = None
    line: int | None = None  # that states the length
    bases: str = ""
    circular: bool = False
    other_names: tuple[str, ...] = ()
    extent: int | None = None  # the end of a row that seems to describe the whole contig

    @property
    def likely_length(self) -> int | None:
        return self.length or len(self.bases) or self.extent


@dataclass
class FeatureFile:
    """All that was read from one annotation file."""

    path: Path
    coding: list[CodingFeature] = field(default_factory=list)
    peptides: list[CodingFeature] = field(default_factory=list)
    rnas: list[CodingFeature] = field(default_factory=list)  # non-coding; the tag `kind` says which
    contigs: dict[str, DeclaredContig] = field(default_factory=dict)
    left_out: dict[str, list[CodingFeature]] = field(default_factory=dict)  # by the reason
    unusable: list[UnusableFeatureError] = field(default_factory=list)

    def contig(self, name: str) -> DeclaredContig:
        return self.contigs.setdefault(name, DeclaredContig())

    def leave_out(self, feature: CodingFeature, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(feature)

    def fault(self, feature: CodingFeature, fault: FeatureFault, cause: str) -> UnusableFeatureError:
        """The error for a fault that costs only this feature."""
        return UnusableFeatureError(self.path, feature, fault, cause)

    def error(self, feature: CodingFeature, cause: str) -> InputError:
        """The error for a fault that refuses the whole file."""
        return InputError(self.path, f"{feature} {cause}", feature.line)
