"""The tables of one version of a store, with a task for each group of samples."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, count

from mutstore.errors import StoreError, UsageError
from mutstore.genome.notation import Region, parse_region
from mutstore.query.samples import no_sample_named, sample_columns
from mutstore.sql_tables.scan import Batches, touching
from mutstore.sql_tables.spark.source import Task
from mutstore.sql_tables.store import STREAM_COLUMNS, StoreTables
from mutstore.store.address import Address
from mutstore.store.connect import connect
from mutstore.store.settings import read_settings
from mutstore.store.snapshot import PurgedMeanwhileError, Snapshot

_BASES_IN_TASK = 1 << 28  # of the reference, times the samples
_SAMPLES_IN_TASK = 50_000


class StoreVersion:
    """It pickles, and opens the same version wherever and whenever it is asked to, or fails."""

    def __init__(self, address: Address, as_of: int | None) -> None:
        with closing(connect(address)) as store:
            snapshot = Snapshot(store, read_settings(store), as_of)
            records = snapshot.records(sorted(snapshot.roster()))
            self.fields = sorted({field for record in records for field in record.metadata})
        self.number, self._address = snapshot.version, address
        self._marks, self._last_purge = self._marks_in(snapshot), snapshot.last_purge

    @contextmanager
    def opened(self) -> Iterator[Snapshot]:
        with closing(connect(self._address)) as store:
            newest = Snapshot(store, read_settings(store))
            if self._marks_in(newest) != self._marks:
                raise self._overtaken("was replaced")
            try:
                if newest.last_purge != self._last_purge:
                    raise PurgedMeanwhileError
                yield newest.at(self.number)
            except PurgedMeanwhileError:
                raise self._overtaken("had samples purged") from None

    def _marks_in(self, snapshot: Snapshot) -> list[str]:
        return [version.mark for version in snapshot.log[self.number - 1 : self.number]]

    def _overtaken(self, how: str) -> StoreError:
        return StoreError(f"{self._address} {how} after it was registered. Call mutstore.spark.register again")


class StoreTable:
    def __init__(self, version: StoreVersion, name: str, cores: int) -> None:
        self._version, self._name, self._cores = version, name, cores
        self._own = sample_columns(version.fields) if name == "samples" else STREAM_COLUMNS[name]
        self._names = _told_apart(list(self._own))
        self.columns = {name: self._own[own] for name, own in self._names.items()}

    def tasks(self, sample: str | None, region: str | None) -> list[Task]:
        if region is not None and self._name == "samples":
            raise UsageError("the table samples takes no region")
        if not self._version.number:
            return []
        with self._version.opened() as snapshot:
            if sample is not None and not snapshot.find([sample] * bool(sample)):
                raise no_sample_named(snapshot, sample)
            names = sorted(snapshot.roster()) if sample is None else [sample]
            span = None if region is None else parse_region(snapshot.reference, region)
            bases = 1 if self._name == "samples" else snapshot.reference.total_length + 1
        size = max(min(-(-len(names) // self._cores), _BASES_IN_TASK // bases, _SAMPLES_IN_TASK), 1)
        return [partial(self._rows, names[first : first + size], span) for first in range(0, len(names), size)]

    def _rows(self, names: Sequence[str], region: Region | None, columns: Sequence[str]) -> Batches:
        start = "position" if self._name == "mutations" else "start"
        condition = touching(region, "contig", start, "end") if region else None
        with self._version.opened() as snapshot:
            tables = StoreTables(snapshot, names)
            source = tables.samples_with(self._version.fields) if self._name == "samples" else tables.source(self._name)
            for batch in source.scan([self._names[column] for column in columns], condition):
                yield batch.rename_columns(list(columns))


def _told_apart(columns: list[str]) -> dict[str, str]:
    """Each under a name that differs from the others in more than letter case, as in DuckDB."""
    named: dict[str, str] = {}
    taken: set[str] = set()
    for column in columns:
        name = next(n for n in chain([column], (f"{column}_{n}" for n in count(1))) if n.lower() not in taken)
        named[name] = column
        taken.add(name.lower())
    return named
