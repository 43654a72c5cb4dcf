"""The connection that every part of `Database` shares, and how their arguments are read."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import DamagedStoreError, StoreError, UsageError
from mutstore.formats.date_spellings import parse_date
from mutstore.genome.dates import FIRST_YEAR, LAST_YEAR, UNDATED, SampleDate
from mutstore.genome.notation import parse_region
from mutstore.query.scanning import Scope
from mutstore.query.selection import Selection
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import Settings, read_settings
from mutstore.store.snapshot import Snapshot

if TYPE_CHECKING:
    from mutstore.query.language import Node

FilePath = str | PathLike[str]
Day = str | date | None
Names = str | Iterable[str] | None


class QueryOptions(TypedDict, total=False):
    """The keywords that every question takes."""

    date_from: Day
    date_to: Day
    where: "str | Node | None"
    one_per: str | None
    as_of: int | None
    min_fraction: float
    include_mixed: bool
    min_depth: int | None
    index: bool


class OpenStore:
    _progress: Progress = SILENT
    _last: Snapshot | None = None

    def __init__(self, store: FilePath | None = None, *, project: str | None = None) -> None:
        self._store = connect(choose_store(store, project))
        try:
            with suppress(DamagedStoreError):  # `verify` needs it open, and any other use meets the error again
                self._settings = read_settings(self._store)
        except StoreError:
            self.close()
            raise

    @cached_property
    def _settings(self) -> Settings:
        return read_settings(self._store)

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _snapshot(self, as_of: int | None = None) -> Snapshot:
        snapshot = self._last = Snapshot(self._store, self._settings, as_of, self._last, self._progress)
        return snapshot

    def _annotated(self, as_of: int | None = None) -> Snapshot:
        return annotated(self._snapshot(as_of))

    def _asked(
        self,
        *,
        date_from: Day = None,
        date_to: Day = None,
        where: "str | Node | None" = None,
        one_per: str | None = None,
        as_of: int | None = None,
        min_fraction: float = 0.5,
        include_mixed: bool = False,
        min_depth: int | None = None,
        index: bool = True,
    ) -> tuple[Snapshot, Selection]:
        """Reads the `QueryOptions`."""
        first = date_span("--from", date_from).first if date_from is not None else None
        last = date_span("--to", date_to).last if date_to is not None else None
        if isinstance(where, str) and not where.strip():
            raise UsageError("--where is empty. Leave it out to take every sample")
        self._check_depth(min_depth)
        selection = Selection(first, last, min_fraction, include_mixed, min_depth, where, one_per, index, as_of)
        return self._snapshot(as_of), selection

    def _scope(self, snapshot: Snapshot, region: str | None, gene: str | None, amino_acids: bool) -> Scope:
        span = parse_region(self._with_reference().reference, region) if region is not None else None
        if span and gene is not None:
            raise UsageError("give either --region or --gene, not both")
        if amino_acids or gene is not None:
            annotated(snapshot)
        return Scope(amino_acids, span, None if gene is None else snapshot.annotation.require(gene))

    def _check_depth(self, min_depth: int | None) -> None:
        own = self._settings.min_depth
        if min_depth is not None and min_depth < own:
            raise UsageError(
                f"--min-depth {min_depth} is below the store's own, {own}, under which no call was kept. "
                "Raise it, or load the files into a store made with a lower mutstore init --min-depth"
            )

    def _with_reference(self) -> Settings:
        if not self._settings.reference.lengths:
            raise StoreError(
                f"{self._store.address} has no reference. Create a store with: mutstore init --reference FASTA"
            )
        return self._settings


def path_of(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def annotated(snapshot: Snapshot) -> Snapshot:
    if not snapshot.annotation.genes:
        whose = "the store" if snapshot.is_newest else f"version {snapshot.version}"
        raise UsageError(f"{whose} has no annotation. Add one with: mutstore annotate GFF3")
    return snapshot


def listed(*several: Names) -> list[str]:
    return [name for some in several for name in ([some] if isinstance(some, str) else some or ())]


def date_span(option: str, day: str | date) -> SampleDate:
    with suppress(ValueError):
        if (span := parse_date(str(day))) != UNDATED:
            return span
    raise UsageError(
        f"{option} '{day}' is not clearly a date. Write it like 2021-03-15, 2021-03 or 2021, "
        f"in a year from {FIRST_YEAR} to {LAST_YEAR}"
    )
