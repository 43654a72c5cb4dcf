"""What a loader is given and what it yields.

A loader is a module with `read(job: Job) -> Iterator[Finding]`. It never touches the store. It raises InputError for
a file that is damaged or does not fit the reference, and yields `RejectedRecord` for a single record that it cannot use.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.pool import Engine
from mutstore.errors import InputError, UsageError
from mutstore.formats.dates import parse_date
from mutstore.formats.generic_names import is_generic
from mutstore.genome.annotation import Annotation
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import PackedPiece, pack_part
from mutstore.genome.reference import Ploidy, Reference
from mutstore.loaders.sample_names.labels import name_by_pattern

_EXTENSIONS = frozenset({".gz", ".bgz", ".bz2", ".xz", ".zst", ".g", ".gvcf", ".vcf", ".bcf", ".bam", ".cram", ".sam"})
_EXTENSIONS |= {".tsv", ".csv", ".txt", ".xlsx", ".fasta", ".fa", ".fas", ".fna", ".adam", ".alignments", ".parquet"}
_EXTENSIONS |= {".pass", ".sorted", ".trimmed", ".primertrimmed", ".rg"}  # as in ARTIC's P7.pass.vcf.gz


def name_without_extensions(path: Path) -> str:
    name = Path(path.name)
    while name.suffix.lower() in _EXTENSIONS:
        name = name.with_suffix("")
    return name.name


@dataclass(frozen=True)
class LoadOptions:
    """The options of `mutstore load`; docs/inputs.md explains each."""

    metadata: Path | None = None
    id_column: str | None = None
    date_column: str | None = None
    date_format: str | None = None
    sample: str | None = None
    name_pattern: str | None = None
    date: str | None = None
    aligned: bool = False
    primers: Path | None = None
    min_base_quality: int = 13
    min_mapping_quality: int = 0
    min_fraction: float | None = None
    raw_counts: bool = False
    mark_duplicates: bool = False
    preset: str | None = None
    quality_encoding: str | None = None
    min_bases_per_read: int = 30
    save_bam: Path | None = None
    coverage: tuple[Path, ...] = ()
    assume_covered: bool = False
    keep_vcfs: bool = True
    replace: bool = False
    strict: bool = False
    dry_run: bool = False

    @property
    def fraction_in_reads(self) -> float:
        """Errors are told from alleles there. At depth 500, one true 5% in a hundred shows in under 3% of the reads."""
        return 0.02 if self.min_fraction is None else self.min_fraction

    @property
    def fraction_in_calls(self) -> float:
        return 0.03 if self.min_fraction is None else self.min_fraction

    def __post_init__(self) -> None:
        name_by_pattern("", self.name_pattern)  # a bad one is refused before any work

    def parsed_date(self) -> SampleDate:
        try:
            return UNDATED if self.date is None else parse_date(self.date, self.date_format)
        except ValueError as error:
            raise UsageError(f'`date="{self.date}"`: {error}') from error

    def _files(self) -> list[Path]:
        return [path for path in (self.metadata, self.primers, *self.coverage) if path]

    def check_files(self) -> None:
        for path in self._files():
            if not (path.is_file() or (path.is_dir() and path in self.coverage)):
                raise InputError(path, "no such file")

    def names_file(self, path: Path) -> bool:
        return path.is_file() and any(map(path.samefile, self._files()))

    def check_columns(self) -> None:
        if (self.id_column or self.date_column) and not self.metadata:
            raise UsageError("`id_column=` and `date_column=` name columns of a sheet. Give it with `metadata=`")


class CoverageFile(NamedTuple):
    """Where it is written what a sample read."""

    path: Path
    part: str = ""  # in a file of several samples, this one's name there


EVERY_SAMPLE = ""  # in place of a name, for the coverage of those that have none of their own


@dataclass(frozen=True)
class LoaderJob:
    """One file to read."""

    path: Path
    reference: Reference
    min_depth: int  # the store's: below it a site is unread and its calls are dropped
    options: LoadOptions
    engine: Engine
    scratch: Path  # an empty folder of this job's own, removed afterwards
    progress: Callable[[float], None]  # takes the share of the file now done
    annotation: Annotation  # for a loader that sees whole codons; it may have no genes
    # For a worker to call on what it finds. What that gives is light to hand back, and yields the findings again.
    write_to_spool: "SpoolWriter" = list
    name: str = ""  # of the file's only sample, if the load's plan has settled it
    coverage: Mapping[str, tuple[CoverageFile, ...]] = field(default_factory=dict)  # by sample; several files add up
    extra_vcfs: tuple[Path, ...] = ()  # further VCFs of the file's only sample, with other kinds of variant
    ploidy: Ploidy = Ploidy(2)  # noqa: RUF009  # the store's

    def coverage_of(self, name: str) -> tuple[CoverageFile, ...]:
        return self.coverage.get(name) or self.coverage.get(EVERY_SAMPLE, ())

    def lone_name(self, name_in_file: str = "") -> str:
        """The name of a file's only sample: `--sample`, else what the file says, else the file's own name."""
        if given := self.options.sample or self.name:
            return given
        return name_without_extensions(self.path) if is_generic(name_in_file) else name_in_file


@dataclass(frozen=True, slots=True)
class ParsedSample:
    """A sample, or some regions of one: a loader may yield the same name and place again with further pieces."""

    name: str
    place: str  # where in the file, such as "record 12" or "line 3"; empty if the file is the sample
    pieces: list[PackedPiece]
    min_fraction: float = 0.0  # calls below this were dropped; 0 where fractions are not measured
    assumed_read: bool = False  # the input does not say where the sample was unread
    date: SampleDate = UNDATED
    metadata: Mapping[str, str] = field(default_factory=dict)
    label: str = ""  # the record's header, where that is not its name


class SpoolEntry(NamedTuple):
    """A `ParsedSample` whose content waits in a part of the spool."""

    name: str
    place: str
    date: str
    part: str
    offset: int
    size: int  # of the pieces
    contig: str  # of the first piece
    label: str


class RejectedRecord(NamedTuple):
    """A record left out. If it is a whole sample, whatever was found under its name and place is dropped too."""

    name: str
    place: str
    reason: str


class UnusableRecord(Exception):
    """Raised inside a loader, with the reason for a `RejectedRecord`."""


class FileNote(NamedTuple):
    """Something the user should know about a file that loaded, such as an assumption made."""

    text: str


LoaderOutput = ParsedSample | SpoolEntry | RejectedRecord | FileNote
SpoolWriter = Callable[[Iterable[LoaderOutput]], Iterable[LoaderOutput]]


def pack_parts(parts: Iterable[SamplePart]) -> list[PackedPiece]:
    return [piece for part in parts for piece in pack_part(part)]
