"""What `mutstore.open` returns. Each command of the command line is one call here."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.api.open_store import Day, FilePath, path_of, selection_of
from mutstore.api.resistance import Resistance
from mutstore.api.tracing import Tracing
from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT
from mutstore.errors import UsageError
from mutstore.formats.output import text_output
from mutstore.formats.table import Table
from mutstore.genome.notation import Region, parse_region
from mutstore.query import charts, export, samples
from mutstore.query.export_vcf import export_vcf
from mutstore.query.frequency import frequency
from mutstore.query.mutations import mutations
from mutstore.query.protein_mutations import protein_mutations
from mutstore.store.config import choose_store
from mutstore.store.settings import add_aliases, read_settings
from mutstore.store.snapshot import from_slices

if TYPE_CHECKING:
    from mutstore.loaders.report import LoadReport
    from mutstore.query.tracks import TrackTable


def open(store: FilePath | None = None, *, project: str | None = None) -> "Database":
    """Opens a path or a cassandra:// address; by default the store that the command line would use."""
    return Database(store, project=project)


def init(
    store: FilePath | None = None,
    *,
    reference: FilePath | None = None,
    annotation: FilePath | None = None,
    aliases: Mapping[str, str] | None = None,
    min_depth: int = 10,
    replication: int | None = None,
) -> "Database":
    """Creates a store and opens it. `aliases` maps other names to the reference's contigs."""
    from mutstore.api.create import create_store

    create_store(
        choose_store(store), path_of(reference), path_of(annotation), aliases or {}, min_depth, replication, SILENT
    )
    return Database(store)


class Database(Resistance, Tracing):
    """An open store. Each call answers from the newest version. Close it, or use it in a `with` block."""

    def alias(self, name: str, contig: str) -> None:
        """Declares `name` to be another name for a contig of the reference."""
        add_aliases(self._store, {name: contig})
        self._settings = read_settings(self._store)

    def annotate(self, annotation: FilePath, *, workers: int | None = None) -> list[str]:
        """Adds or replaces the genes, from GFF3 or GenBank, as a new version. Returns the notes."""
        from mutstore.api.annotate import annotate

        with Engine(workers) as engine:
            return annotate(self._store, self._with_reference(), Path(annotation), engine, self._progress)

    def load(self, *files: FilePath | Iterable[FilePath], workers: int | None = None, **options: Any) -> "LoadReport":
        """Stores the samples of the files as one new version. The options are those of `mutstore load`."""
        from mutstore.loaders.contract import LoadOptions
        from mutstore.loaders.load import load

        paths = [Path(path) for some in files for path in ([some] if isinstance(some, str | PathLike) else some)]
        options |= {name: path_of(options.get(name)) for name in ("metadata", "primers", "coverage")}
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
        selection = selection_of(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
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
        gene: str | None = None,
        amino_acids: bool = False,
        min_frequency: float = 0.05,
        date_from: Day = None,
        date_to: Day = None,
        min_fraction: float = 0.5,
        include_mixed: bool = False,
        min_depth: int | None = None,
    ) -> Table:
        """Every mutation that reaches `min_frequency`, in the order of the genome."""
        span = parse_region(self._with_reference().reference, region) if region is not None else None
        selection = selection_of(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
        if not 0 <= min_frequency <= 1:
            raise UsageError("--min-frequency must lie between 0 and 1, such as 0.05 for 5%")
        if span and gene is not None:
            raise UsageError("give either --region or --gene, not both")
        snapshot = self._annotated() if amino_acids or gene is not None else self._newest()
        protein = None if gene is None else snapshot.annotation.require(gene)
        if amino_acids:
            return protein_mutations(snapshot, selection, span, protein, min_frequency, self._progress)
        span = Region(protein.gene.contig, *protein.span()) if protein else span
        return mutations(snapshot, selection, span, min_frequency, self._progress)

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
            selection_of(date_from, date_to, min_depth=self._raised(min_depth)),
            type,
            window,
            None if thresholds is None else list(thresholds),
            by,
        )
        return question.answer(self._newest(), path_of(plot), self._progress)

    def samples(self, *, date_from: Day = None, date_to: Day = None) -> Table:
        """The samples with their dates and metadata."""
        return samples.samples(self._newest(), selection_of(date_from, date_to))

    def show(self, sample: str) -> dict[str, Any]:
        """One sample in full."""
        return samples.show(self._newest(), sample)

    def info(self) -> dict[str, Any]:
        """The store's reference, counts, span of dates and version."""
        return samples.info(self._newest())

    def export(
        self, *, amino_acids: bool = False, date_from: Day = None, date_to: Day = None, min_depth: int | None = None
    ) -> Table:
        """Every stored call, or every amino-acid change."""
        selection = selection_of(date_from, date_to, min_depth=self._raised(min_depth))
        if amino_acids:
            return export.export_residues(self._annotated(), selection)
        return export.export_calls(self._newest(), selection)

    def export_fasta(
        self, path: FilePath | None, *, date_from: Day = None, date_to: Day = None, min_depth: int | None = None
    ) -> list[str]:
        """Writes the consensus sequences as they came, to standard output if `path` is None. Returns the notes."""
        selection = selection_of(date_from, date_to, min_depth=self._raised(min_depth))
        with text_output(path_of(path)) as out:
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
        selection = selection_of(date_from, date_to, min_fraction, include_mixed, self._raised(min_depth))
        with text_output(path_of(path)) as out:
            return export_vcf(self._newest(), selection, out)

    def cql(self, statement: str) -> Table:
        """Runs one CQL statement in the store's keyspace."""
        client = getattr(self._store, "client", None)
        if client is None:
            raise UsageError(f"CQL needs a store on Cassandra, and {self._store.address} is an embedded one")
        from mutstore.store.cassandra_shell import run_cql

        return run_cql(client, statement)
