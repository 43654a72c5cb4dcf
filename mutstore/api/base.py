"""The connection that every part of `Database` shares, and how their arguments are read."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self, Unpack

from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import DamagedStoreError, StoreError, UsageError
from mutstore.genome.notation import parse_region
from mutstore.options import QueryOptions
from mutstore.query.counting import AlleleScope
from mutstore.query.selection import Selection
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import StoreSettings, read_settings
from mutstore.store.snapshot import Snapshot

FilePath = str | PathLike[str]
Names = str | Iterable[str] | None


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
    def _settings(self) -> StoreSettings:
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

    def _asked(self, **options: Unpack[QueryOptions]) -> tuple[Snapshot, Selection]:
        selection = Selection.from_options(options)
        self._check_depth(selection.min_depth)
        return self._snapshot(selection.as_of), selection

    def _scope(self, snapshot: Snapshot, region: str | None, gene: str | None, amino_acids: bool) -> AlleleScope:
        span = parse_region(self._with_reference().reference, region) if region is not None else None
        if span and gene is not None:
            raise UsageError("give either `region=` or `gene=`, not both")
        if amino_acids or gene is not None:
            annotated(snapshot)
        return AlleleScope(amino_acids, span, None if gene is None else snapshot.annotation.require(gene))

    def _check_depth(self, min_depth: int | None) -> None:
        own = self._settings.min_depth
        if min_depth is not None and min_depth < own:
            raise UsageError(
                f"`min_depth={min_depth}` is below the store's own, {own}, under which no call was kept. "
                "Raise it, or load the files into a store made with a lower `mutstore.init(min_depth=)`"
            )

    def _with_reference(self) -> StoreSettings:
        if not self._settings.reference.lengths:
            raise StoreError(
                f"{self._store.address} has no reference. Create a store with: `mutstore.init(reference=FASTA)`"
            )
        return self._settings


def path_of(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def annotated(snapshot: Snapshot) -> Snapshot:
    if not snapshot.annotation.genes:
        whose = "the store" if snapshot.is_newest else f"version {snapshot.version}"
        raise UsageError(f"{whose} has no annotation. Add one with: mutstore annotate GFF3")
    return snapshot


def name_list(*several: Names) -> list[str]:
    return [name for some in several for name in ([some] if isinstance(some, str) else some or ())]
