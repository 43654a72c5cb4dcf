"""What `mutstore.open` returns. Each command of the command line is one call here."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT, Progress
from mutstore.errors import StoreError, UsageError
from mutstore.formats.date_spellings import parse_date
from mutstore.formats.output import text_output
from mutstore.formats.table import Table
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.notation import parse_region
from mutstore.query import charts, export, samples
from mutstore.query.export_vcf import export_vcf
from mutstore.query.frequency import frequency
from mutstore.query.mutations import mutations
from mutstore.query.selection import Selection
from mutstore.store.config import choose_store
from mutstore.store.connect import connect
from mutstore.store.settings import Settings, add_aliases, read_settings
from mutstore.store.snapshot import Snapshot, from_slices

if TYPE_CHECKING:
    from mutstore.loaders.report import LoadReport
    from mutstore.query.tracks import TrackTable

FilePath = str | PathLike[str]
Day = str | date | None


def open(store: FilePath | None = None, *, project: str | None = None) -> "Database":
    """Opens a path or a cassandra:// address; by default the store that the command line would use."""
    return Database(store, project=project)


def init(
    store: FilePath | None = None,
    *,
    reference: FilePath | None = None,
    aliases: Mapping[str, str] | None = None,
    min_depth: int = 10,
    replication: int | None = None,
) -> "Database":
    """Creates a store and opens it. `aliases` maps other names to the reference's contigs."""
    from mutstore.api.create import create_store

    create_store(choose_store(store), _path(reference), aliases or {}, min_depth, replication, SILENT)
    return Database(store)


class Database:
    """An open store. Each call answers from the newest version. Close it, or use it in a `with` block."""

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

    def alias(self, name: str, contig: str) -> None:
        """Declares `name` to be another name for a contig of the reference."""
        add_aliases(self._store, {name: contig})
        self._settings = read_settings(self._store)

    def load(self, *files: FilePath | Iterable[FilePath], workers: int | None = None, **options: Any) -> "LoadReport":
        """Stores the samples of the files as one new version. The options are those of `mutstore load`."""
        from mutstore.loaders.contract import LoadOptions
        from mutstore.loaders.load import load

        paths = [Path(path) for some in files for path in ([some] if isinstance(some, str | PathLike) else some)]
        options |= {name: _path(options.get(name)) for name in ("metadata", "primers", "coverage")}
        options["date"] = options.get("date") and str(options["date"])
        with Engine(workers) as engine:
            return load(self._store, self._with_reference(), paths, LoadOptions(**options), engine, self._progress)

    def frequency(
        self,
        *mutations: str | Iterable[str],
        by: str | None = None,
        date_from: Day = None,
        date_to: Day = None,
        min_fraction: float = 0.5,
        include_mixed: bool = False,
        min_depth: int | None = None,
        plot: FilePath | None = None,
    ) -> Table:
        """Carriers among covered samples, for each mutation and each day, week, month or year that has samples."""
        texts = [text for some in mutations for text in ([some] if isinstance(some, str) else some)]
        selection = _selection(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
        if plot:
            charts.check_chart_path(Path(plot))
        table = from_slices(
            self._store, self._with_reference(), lambda version: frequency(version, texts, selection, by)
        )
        if plot:
            charts.save_chart(charts.frequency_chart(table, by), Path(plot))
        return table

    def mutations(
        self,
        *,
        region: str | None = None,
        min_frequency: float = 0.05,
        date_from: Day = None,
        date_to: Day = None,
        min_fraction: float = 0.5,
        include_mixed: bool = False,
        min_depth: int | None = None,
    ) -> Table:
        """Every mutation that reaches `min_frequency`, in the order of the genome."""
        span = parse_region(self._with_reference().reference, region) if region is not None else None
        selection = _selection(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
        return mutations(self._newest(), selection, span, min_frequency, self._progress)

    def depth(
        self,
        region: str,
        *,
        samples: str | Iterable[str] = (),
        type: str | None = None,
        window: int | None = None,
        thresholds: Iterable[int] | None = None,
        by: str | None = None,
        date_from: Day = None,
        date_to: Day = None,
        min_depth: int | None = None,
        plot: FilePath | None = None,
    ) -> "TrackTable":
        """Each sample's stored depth or, `by` a period or "all", how many samples were read at each site."""
        from mutstore.query.depth_question import DepthQuestion

        question = DepthQuestion(
            parse_region(self._with_reference().reference, region),
            [samples] if isinstance(samples, str) else list(samples),
            _selection(date_from, date_to, min_depth=self._raised(min_depth)),
            type,
            window,
            None if thresholds is None else list(thresholds),
            by,
        )
        return question.answer(self._newest(), _path(plot), self._progress)

    def samples(self, *, date_from: Day = None, date_to: Day = None) -> Table:
        """The samples with their dates and metadata."""
        return samples.samples(self._newest(), _selection(date_from, date_to))

    def show(self, sample: str) -> dict[str, Any]:
        """One sample in full."""
        return samples.show(self._newest(), sample)

    def info(self) -> dict[str, Any]:
        """The store's reference, counts, span of dates and version."""
        return samples.info(self._newest())

    def export(self, *, date_from: Day = None, date_to: Day = None, min_depth: int | None = None) -> Table:
        """Every stored call."""
        return export.export_calls(self._newest(), _selection(date_from, date_to, min_depth=self._raised(min_depth)))

    def export_fasta(
        self, path: FilePath | None, *, date_from: Day = None, date_to: Day = None, min_depth: int | None = None
    ) -> list[str]:
        """Writes the consensus sequences as they came, to standard output if `path` is None. Returns the notes."""
        selection = _selection(date_from, date_to, min_depth=self._raised(min_depth))
        with text_output(_path(path)) as out:
            return export.export_fasta(self._newest(), selection, out)

    def export_vcf(
        self,
        path: FilePath | None,
        *,
        date_from: Day = None,
        date_to: Day = None,
        min_fraction: float = 0.5,
        include_mixed: bool = False,
        min_depth: int | None = None,
    ) -> list[str]:
        """Writes the calls as a VCF of many samples, to standard output if `path` is None. Returns the notes."""
        selection = _selection(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
        with text_output(_path(path)) as out:
            return export_vcf(self._newest(), selection, out)

    def cql(self, statement: str) -> Table:
        """Runs one CQL statement in the store's keyspace."""
        client = getattr(self._store, "client", None)
        if client is None:
            raise UsageError(f"CQL needs a store on Cassandra, and {self._store.address} is an embedded one")
        from mutstore.store.cassandra_shell import run_cql

        return run_cql(client, statement)

    def _newest(self) -> Snapshot:
        return Snapshot(self._store, self._settings)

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


def _path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def _selection(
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
