"""The connection that every part of `Database` shares, and how their arguments are read."""

from contextlib import suppress
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Self

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import StoreError, UsageError
from mutstore.formats.date_spellings import parse_date
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.query.selection import Selection
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import Settings, read_settings
from mutstore.store.snapshot import Snapshot

FilePath = str | PathLike[str]
Day = str | date | None


class OpenStore:
    _progress: Progress = SILENT

    def __init__(self, store: FilePath | None = None, *, project: str | None = None) -> None:
        self._store = connect(choose_store(store, project))
        try:
            self._settings = read_settings(self._store)
        except StoreError:
            self.close()
            raise

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _newest(self) -> Snapshot:
        return Snapshot(self._store, self._settings)

    def _annotated(self) -> Snapshot:
        snapshot = self._newest()
        if not snapshot.annotation.genes:
            raise UsageError("the store has no annotation. Add one with: mutstore annotate GFF3")
        return snapshot

    def _raised(self, min_depth: int | None) -> int | None:
        """None where the store's own threshold is meant."""
        own = self._settings.min_depth
        if min_depth is not None and min_depth < own:
            raise UsageError(
                f"--min-depth {min_depth} is below the store's own, {own}, under which no call was kept. "
                "Raise it, or load the files into a store made with a lower mutstore init --min-depth"
            )
        return None if min_depth == own else min_depth

    def _with_reference(self) -> Settings:
        if not self._settings.reference.lengths:
            raise StoreError(
                f"{self._store.address} has no reference. Create a store with: mutstore init --reference FASTA"
            )
        return self._settings


def path_of(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def selection_of(
    date_from: Day, date_to: Day, min_fraction: float = 0.5, include_mixed: bool = False, min_depth: int | None = None
) -> Selection:
    first = _span("--from", date_from).first if date_from is not None else None
    last = _span("--to", date_to).last if date_to is not None else None
    return Selection(first, last, min_fraction, include_mixed, min_depth)


def _span(option: str, day: str | date) -> SampleDate:
    with suppress(ValueError):
        if (span := parse_date(str(day))) != UNDATED:
            return span
    raise UsageError(f"{option} '{day}' is not clearly a date. Write it like 2021-03-15, 2021-03 or 2021")
