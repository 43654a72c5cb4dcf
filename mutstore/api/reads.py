"""`mutstore.open_reads` and `mutstore.coverage`, which work on alignment files and need no store.

A `Reads` is its inputs and a list of steps. Nothing is read until it is counted, written, walked or iterated.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mutstore.api.arguments import FilePath, Files, path_list
from mutstore.errors import UsageError
from mutstore.formats.output_files import check_may_replace
from mutstore.genome.intervals import Intervals, joined, merged
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.bam.splitting import SLICE_SIZE
from mutstore.reads.depth.rules import parse_flags
from mutstore.reads.tools import filter_and_count, group_by_key, user_functions
from mutstore.reads.tools.inputs import header_of_inputs, open_stage
from mutstore.reads.tools.read import Read, contig_names, reads_of
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import ReadStage, ToolRun, empty_stage, new_run

if TYPE_CHECKING:
    from mutstore.formats.table import Table


def open_reads(
    *paths: Files,
    reference: FilePath | None = None,
    intervals: Files | None = None,
    workers: int | None = None,
    engine: str | None = None,
    split_size: int = SLICE_SIZE,
) -> "Reads":
    """The reads of SAM, BAM or CRAM files or ADAM Parquet. `intervals` holds regions and names of BED files."""
    if workers is not None and workers < 1:
        raise UsageError("`workers=` must be at least 1")
    inputs = [Path(path) for path in path_list(*paths)]
    regions = None if intervals is None else path_list(intervals)
    return Reads(_ReadsInput(inputs, Path(reference) if reference else None, regions, workers, engine, split_size), ())


def coverage(*files: "Files | Reads", **options: Any) -> "Table":
    """The rows of `mutstore coverage`, computed as they are consumed. docs/depth.md lists the options."""
    from mutstore.charts.depth import profile_chart
    from mutstore.formats.table import with_chart
    from mutstore.reads.depth.coverage_query import CoverageQuery
    from mutstore.reads.depth.source import ToolChain

    inputs: list[Path | ToolChain] = []
    for argument in files:
        if isinstance(argument, Reads):
            inputs.append(ToolChain(Path(f"reads{len(inputs) + 1}"), argument._stage))
        else:
            inputs += map(Path, path_list(argument))
    query = CoverageQuery(inputs, **options)
    return with_chart(query.table(), lambda _: profile_chart(query.profile(), query.tracks))


class _ReadsInput(NamedTuple):
    paths: list[Path]
    reference: Path | None
    intervals: list[FilePath] | None
    workers: int | None
    engine: str | None
    split_size: int


class _Step(NamedTuple):
    """One tool of a chain. Marking duplicates may also write a file of metrics, which asking for a header must not."""

    apply: Callable[[ReadStage], ReadStage]
    without_metrics: Callable[[ReadStage], ReadStage] | None = None
    metrics: Path | None = None


class Reads:
    """Made by `open_reads`. Each method gives new reads and reads nothing, or runs the whole chain as one job."""

    def __init__(self, source: _ReadsInput, steps: tuple[_Step, ...]) -> None:
        self._source, self._steps = source, steps
        self.notes: list[str] = []  # of the last job

    def filter(
        self,
        keep: Callable[[Read], object] | None = None,
        *,
        require_flags: int | str = 0,
        excl_flags: int | str = 0,
        min_mapping_quality: int = 0,
        well_formed: bool = False,
    ) -> "Reads":
        """The reads that meet every condition. The named ones are compiled, and much faster than a function."""
        compiled = partial(
            filter_and_count.by_flags, parse_flags(require_flags), parse_flags(excl_flags), min_mapping_quality
        )

        def step(stage: ReadStage) -> ReadStage:
            stage = stage.then(compiled)
            stage = stage.then(filter_and_count.well_formed(stage.header)) if well_formed else stage
            return stage if keep is None else user_functions.filtered(stage, keep)

        return self._then(step)

    def map(self, function: Callable[[Read], Read | Iterable[Read] | None], *, reorders: bool = False) -> "Reads":
        """What the function returns for each read. Say `reorders` if it changes what the reads are sorted by."""
        return self._then(partial(user_functions.mapped, function=function, reorders=reorders))

    def sort(self, by: str | Callable[[Read], Any] = "position") -> "Reads":
        """By "position", by "name" or by a function's key. Ties keep their order."""
        if callable(by):
            return self._then(partial(group_by_key.sorted_by, key=by))
        if by not in ("position", "name"):
            raise UsageError(f"cannot sort by {by!r}. Give 'position', 'name' or a function")
        by_name = partial(group_by_key.sorted_by, key=attrgetter("name"), order="queryname")
        return self._then(by_name if by == "name" else sort_by_position)

    def group_by(self, key: Callable[[Read], Any]) -> "Groups":
        return Groups(self, key)

    def mark_duplicates(self, metrics: FilePath | None = None, **rules: Any) -> "Reads":
        """As `mutstore mark-duplicates`, whose options are the rules."""
        from mutstore.reads.tools.duplicates.marking import DuplicateRules, mark_duplicates

        marked = partial(mark_duplicates, rules=DuplicateRules(**rules))
        path = self._output(metrics) if metrics else None
        return Reads(self._source, (*self._steps, _Step(partial(marked, metrics=path), marked, path)))

    @property
    def header(self) -> SamHeader:
        with new_run(1) as run:
            stage = empty_stage(run, header_of_inputs(run, self._source.paths))
            for step in self._steps:
                stage = (step.without_metrics or step.apply)(stage)
            return stage.header

    def count(self) -> int:
        with self._job(in_any_order=not self._steps) as stage:
            return filter_and_count.count(stage)

    def __iter__(self) -> Iterator[Read]:
        with self._job() as stage:
            contigs = contig_names(stage.header)
            for batch in stage.batches():
                yield from reads_of(contigs, batch)

    def write(self, path: FilePath, format: str | None = None) -> None:
        """As sam, bam, cram or adam; by default as the name ends."""
        from mutstore.reads.tools.convert import checked_output_format, write_reads

        output = self._output(path)
        checked_output_format(
            output, format, self._source.reference, self._source.paths, [step.metrics for step in self._steps]
        )
        with self._job() as stage:
            write_reads(stage, output, format, self._source.reference)

    def coverage(self, **options: Any) -> "Table":
        """As `mutstore.coverage`."""
        return coverage(self, **{"workers": self._source.workers, "engine": self._source.engine} | options)

    def walk(self, walker: Any, features: Files = (), well_formed: bool | None = None) -> Any:
        """The result of a walker, or of a new one of a class. `features` names VCF or BED files."""
        from mutstore.reads.tools.walk import walk

        walker = walker() if isinstance(walker, type) else walker
        with self._job() as stage:
            return walk(
                stage, walker, self._source.reference, [Path(file) for file in path_list(features)], well_formed
            )

    def __repr__(self) -> str:
        return f"<Reads of {', '.join(map(str, self._source.paths))}>"

    def _then(self, apply: Callable[[ReadStage], ReadStage]) -> "Reads":
        return Reads(self._source, (*self._steps, _Step(apply)))

    def _stage(self, run: ToolRun, in_any_order: bool = False) -> ReadStage:
        paths, reference, intervals, *_ = self._source
        regions_of = None if intervals is None else partial(_regions, intervals, run.notes)
        stage = open_stage(run, paths, reference, regions_of, in_any_order=in_any_order)
        for step in self._steps:
            stage = step.apply(stage)
        return stage

    @contextmanager
    def _job(self, in_any_order: bool = False) -> Iterator[ReadStage]:
        with new_run(self._source.workers, self._source.split_size, engine=self._source.engine) as run:
            self.notes = run.notes
            yield self._stage(run, in_any_order)

    def _output(self, name: FilePath) -> Path:
        paths, reference, intervals, *_ = self._source
        check_may_replace(Path(name), (Path(file) for file in [*paths, reference, *(intervals or ())] if file))
        return Path(name)


class Groups:
    """The reads of each key, in the order of the keys."""

    def __init__(self, reads: Reads, key: Callable[[Read], Any]) -> None:
        self._reads, self._key = reads, key

    def count(self) -> dict[Any, int]:
        with self._reads._job() as stage:
            return group_by_key.counts_by(stage, self._key)

    def map(self, function: Callable[[Any, list[Read]], Read | Iterable[Read] | None]) -> Reads:
        """What the function returns for each key and its reads."""
        return self._reads._then(partial(group_by_key.mapped_groups, key=self._key, function=function))

    def __iter__(self) -> Iterator[group_by_key.Group]:
        with self._reads._job() as stage:
            yield from group_by_key.groups(stage, self._key)


def _regions(intervals: list[FilePath], notes: list[str], header: SamHeader) -> filter_and_count.Regions:
    """Reads regions and BED files. The name of a contig is taken for that contig, even if a file has it too."""
    from mutstore.reads.depth.regions import parse_region, read_targets

    by_contig: dict[int, list[Intervals]] = {}
    for interval in intervals:
        is_contig = interval in contig_names(header)
        if isinstance(interval, str) and (is_contig or not (Path(interval).is_file() or ".bed" in interval.lower())):
            contig, start, stop = parse_region(header.contigs, interval)
            by_contig.setdefault(contig, []).append(merged([(start + 1, stop)]))
            continue
        if ".interval_list" in Path(interval).name.lower():
            raise UsageError(f"{interval}: an interval list counts from 1, and would be misread. Convert it to BED")
        targets, bed_notes = read_targets(header.contigs, Path(interval))
        notes += bed_notes
        for contig, target in targets.items():
            by_contig.setdefault(contig, []).append(target.merged())
    return {contig: joined(spans) for contig, spans in by_contig.items()}
