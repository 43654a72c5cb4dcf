"""What `mutstore.open` returns. Each command of the command line is one call here."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from mutstore.api.base import FilePath, Names, annotated, name_list, path_of
from mutstore.api.files import Files
from mutstore.api.history import History
from mutstore.api.lineages import LineageFiles
from mutstore.api.questions import Tracing, Trends
from mutstore.api.resistance import Resistance
from mutstore.api.subsets import Jobs, SampleTables
from mutstore.api.upkeep import Upkeep
from mutstore.charts.frequency import frequency_chart
from mutstore.engine.pool import Engine
from mutstore.engine.progress import SILENT
from mutstore.errors import UsageError
from mutstore.formats.chart import check_chart_path, save_chart
from mutstore.formats.table import Table
from mutstore.formats.table_output import text_output
from mutstore.genome.notation import parse_region
from mutstore.options import MUTATIONS, QueryOptions
from mutstore.query.analyses import export, samples
from mutstore.query.analyses.export import export_vcf
from mutstore.query.analyses.frequency import frequency
from mutstore.query.analyses.mutations import mutations
from mutstore.query.cohort import Cohort
from mutstore.query.counting import AlleleScope
from mutstore.store.config import choose_store
from mutstore.store.settings import add_aliases, read_settings

if TYPE_CHECKING:
    from mutstore.api.reads import Reads
    from mutstore.loaders.report import LoadReport
    from mutstore.query.analyses.depth import TrackTable
    from mutstore.reads.depth.source import ToolChain


def open(store: FilePath | None = None, *, project: str | None = None) -> "Database":
    """Opens a path or a cassandra:// address; by default the store that the command line would use."""
    return Database(store, project=project)


def init(
    store: FilePath | None = None,
    *,
    project: str | None = None,
    reference: FilePath | None = None,
    annotation: FilePath | None = None,
    aliases: Mapping[str, str] | None = None,
    min_depth: int = 10,
    ploidy: int | None = None,
    replication: int | None = None,
) -> "Database":
    """Creates a store and opens it. `aliases` maps other names to the reference's contigs.

    Without `ploidy`, a reference of under 20 Mb is haploid. With `ploidy` alone, it states that of an existing store.
    """
    from mutstore.admin.create import create_store

    address = choose_store(store, project)
    create_store(
        address, path_of(reference), path_of(annotation), aliases or {}, min_depth, replication, SILENT, ploidy
    )
    return Database(store, project=project)


def _inputs(some: "FilePath | Iterable[FilePath] | Reads") -> Iterator["Path | ToolChain"]:
    if isinstance(some, str | PathLike):
        yield Path(some)
    elif isinstance(some, list | tuple):
        yield from chain.from_iterable(map(_inputs, some))
    else:
        from mutstore.api.reads import Reads
        from mutstore.reads.depth.source import ToolChain

        yield from [ToolChain(some._source.paths[0], some._stage)] if isinstance(some, Reads) else _inputs(list(some))


class Database(Files, History, Jobs, LineageFiles, Resistance, SampleTables, Tracing, Trends, Upkeep):
    """An open store. A question is answered from the newest version, unless it has `as_of`.

    Close it, or use it in a `with` block.
    """

    def alias(self, aliases: Mapping[str, str]) -> None:
        """Declares other names for the reference's contigs, as in {"chr1": "1"}."""
        add_aliases(self._store, aliases)
        self._settings = read_settings(self._store)

    def annotate(self, annotation: FilePath, *, workers: int | None = None) -> list[str]:
        """Adds or replaces the genes, from GFF3 or GenBank, as a new version. Returns the notes."""
        from mutstore.admin.annotate import annotate

        with Engine(workers) as engine:
            return annotate(self._store, self._with_reference(), Path(annotation), engine, self._progress)

    def load(
        self,
        *files: "FilePath | Iterable[FilePath] | Reads",
        workers: int | None = None,
        engine: str | None = None,
        **options: Any,
    ) -> "LoadReport":
        """Stores the samples of files, folders or `mutstore.open_reads` as one new version, as `mutstore load` does."""
        from mutstore.loaders.contract import LoadOptions
        from mutstore.loaders.steps.load import load

        paths = [own for some in files for own in _inputs(some)]
        options |= {name: path_of(options.get(name)) for name in ("metadata", "primers", "save_bam")}
        options["coverage"] = tuple(_inputs(options.get("coverage") or ()))
        options["date"] = options.get("date") and str(options["date"])
        return load(self._store, self._with_reference(), paths, LoadOptions(**options), workers, engine, self._progress)

    def frequency(
        self,
        *mutations: Names,
        by: str | None = None,
        group_by: Names = None,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> Table:
        """Carriers among covered samples, for each mutation or combination, in each period and group that has any."""
        self._with_reference()
        snapshot, selection = self._asked(**options)
        if plot:
            check_chart_path(Path(plot))
        table = frequency(snapshot, name_list(*mutations), selection, by, name_list(group_by))
        if plot:
            save_chart(frequency_chart(table, by), Path(plot))
        return table

    def mutations(
        self,
        *,
        region: str | None = None,
        gene: str | None = None,
        amino_acids: bool = False,
        min_frequency: float = MUTATIONS["min_frequency"].default,
        group_by: Names = None,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> Table:
        """Every mutation that reaches `min_frequency`, in the order of the genome."""
        cohort, scope = self._scanned(region, gene, amino_acids, min_frequency, group_by, **options)
        if plot:
            from mutstore.charts.genome import genome_chart
            from mutstore.query.analyses.genome_view import genome_view

            check_chart_path(Path(plot))
            save_chart(genome_chart(genome_view(cohort, scope, min_frequency)), Path(plot))
        return mutations(cohort, scope, min_frequency)

    def _scanned(
        self,
        region: str | None = None,
        gene: str | None = None,
        amino_acids: bool = False,
        min_frequency: float = MUTATIONS["min_frequency"].default,
        group_by: Names = None,
        **options: Unpack[QueryOptions],
    ) -> tuple[Cohort, AlleleScope]:
        self._with_reference()
        snapshot, selection = self._asked(**options)
        scope = self._scope(snapshot, region, gene, amino_acids)
        if not 0 <= min_frequency <= 1:
            raise UsageError("`min_frequency=` must lie between 0 and 1, such as 0.05 for 5%")
        return Cohort(snapshot, selection, None, name_list(group_by)), scope

    def depth(
        self,
        region: str,
        *,
        samples: Names = None,
        type: str | None = None,
        window: int | None = None,
        thresholds: Iterable[int] | None = None,
        by: str | None = None,
        plot: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> "TrackTable":
        """Each sample's stored depth or, `by` a period or "all", how many samples were read at each site."""
        from mutstore.query.analyses.depth_question import DepthQuestion

        span = parse_region(self._with_reference().reference, region)
        snapshot, selection = self._asked(**options)
        depths = None if thresholds is None else list(thresholds)
        question = DepthQuestion(span, name_list(samples), selection, type, window, depths, by)
        return question.answer(snapshot, path_of(plot), self._progress)

    def samples(self, *, by: str | None = None, group_by: Names = None, **options: Unpack[QueryOptions]) -> Table:
        """The samples with their dates and metadata; or, by period or group, how many there are."""
        snapshot, selection = self._asked(**options)
        if by or name_list(group_by):
            return samples.sample_counts(Cohort(snapshot, selection, by, name_list(group_by)))
        return samples.samples(snapshot, selection)

    def show(self, sample: str, *, as_of: int | None = None) -> dict[str, Any]:
        """One sample in full."""
        return samples.show(self._snapshot(as_of), sample)

    def info(self, *, as_of: int | None = None) -> dict[str, Any]:
        """The store's reference, counts, span of dates and version."""
        return samples.info(self._snapshot(as_of))

    def export(self, *, amino_acids: bool = False, **options: Unpack[QueryOptions]) -> Table:
        """Every stored call, or every amino-acid change."""
        snapshot, selection = self._asked(**options)
        if amino_acids:
            return export.export_residues(annotated(snapshot), selection)
        return export.export_calls(snapshot, selection)

    def export_fasta(self, output: FilePath | None, **options: Unpack[QueryOptions]) -> list[str]:
        """Writes the consensus sequences as they came, to standard output if `output` is None. Returns the notes."""
        snapshot, selection = self._asked(**options)
        with text_output(path_of(output)) as out:
            return export.export_fasta(snapshot, selection, out)

    def export_vcf(self, output: FilePath | None, **options: Unpack[QueryOptions]) -> list[str]:
        """Writes the calls as a VCF of many samples, to standard output if `output` is None. Returns the notes."""
        snapshot, selection = self._asked(**options)
        with text_output(path_of(output)) as out:
            return export_vcf(snapshot, selection, out)

    def cql(self, statement: str) -> Table:
        """Runs one CQL statement in the store's keyspace."""
        client = getattr(self._store, "client", None)
        if client is None:
            raise UsageError(f"CQL needs a store on Cassandra, and {self._store.address} is an embedded one")
        from mutstore.store.cassandra.user_cql import run_cql

        return run_cql(client, statement)
