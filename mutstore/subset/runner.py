"""Carries out a subset's plan.

It reads from each input only the regions that the pipe needs, runs the pipe on each, combines the outputs, and writes
one compressed VCF. With `combine_first` it combines the inputs and then runs the pipe once.
"""

import gzip
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, TextIO

from mutstore.errors import MutstoreError, some_of
from mutstore.files.download import fetch_vcf
from mutstore.files.vcf_index import VcfRegion, read_dimensions
from mutstore.files.versions import now
from mutstore.store.protocol import Store
from mutstore.store.settings import StoreSettings
from mutstore.store.snapshot import Snapshot
from mutstore.store.withdrawals import withdrawn_now
from mutstore.subset.bcftools import BcftoolsRunner, Feed, JobLimits, PipeStep, bcftools_step, with_output
from mutstore.subset.combine import Pipeline, combined
from mutstore.subset.pipe_parser import Pipe, Segment, parse_pipe
from mutstore.subset.plan import NOTE_PREFIX, SAMPLES_PREFIX, SubsetPlan, SubsetSamples
from mutstore.subset.python_steps.result import write_result
from mutstore.subset.python_steps.sample_columns import arrange_columns
from mutstore.subset.regions import FARTHEST_POSITION, ContigNames, format_regions
from mutstore.subset.withdrawn import without_withdrawn

LIMITS = JobLimits()

_RESULT = "result.vcf.gz"
_BUILT_LABEL = "the samples built from stored calls"
_COMBINED_LABEL = "the combined files"
_MIXED_INPUTS_NOTE = (
    '##mutstore_note="Samples built from stored calls are missing at a site that only a file lists, even if they '
    'were read there, and AN leaves them out"'
)
# The options that are not passed on as the user wrote them.
_REWRITTEN = ("regions", "regions-overlap", "targets", "targets-overlap", "samples", "no-version", "with-header")


class PipeInput(NamedTuple):
    """A stored file, or the VCF that is built for the samples that no file holds."""

    name: str
    columns: list[str]  # all its samples
    samples: list[str]  # those that are not withdrawn
    selected: list[str]
    contigs: list[str]
    write: Callable[[Sequence[VcfRegion] | None, BinaryIO], object]  # at least the records in these regions, or all


def run_plan(
    store: Store,
    settings: StoreSettings,
    plan: SubsetPlan,
    folder: Path,
    log: TextIO,
    is_stopped: Callable[[], bool],
    limits: JobLimits = LIMITS,
) -> Path:
    """Makes the finished .vcf.gz in the job's empty folder."""
    pipe = parse_pipe(plan.command, plan.choice.every_sample)
    withdrawn = frozenset() if plan.choice.include_withdrawn else withdrawn_now(Snapshot(store, settings))
    plan = plan._replace(choice=without_withdrawn(store, plan.choice, withdrawn, log))
    try:
        with BcftoolsRunner(folder, log, is_stopped, limits) as bcftools:
            inputs = inputs_of(store, settings, plan.choice, withdrawn)
            contigs = ContigNames((name for source in inputs for name in source.contigs), settings.reference.resolve)
            builder = _StepBuilder(bcftools, pipe, inputs, contigs)
            builder.describe(log)
            steps, feed = builder.combine_then_filter() if plan.combine_first else builder.filter_then_combine()
            bcftools.run([*steps, PipeStep.calling(write_result, _RESULT, _result_header_lines(plan, pipe))], feed)
    except OSError as error:  # its own text would name a path on the server
        raise MutstoreError(f"the worker could not run the job: {error.strerror}") from error
    with gzip.open(folder / _RESULT) as lines:
        if all(line.startswith(b"#") for line in lines):
            print(f"{NOTE_PREFIX}no record passed, so the result is only a header.", file=log)
    return folder / _RESULT


def inputs_of(store: Store, settings: StoreSettings, choice: SubsetSamples, withdrawn: Set[str]) -> list[PipeInput]:
    inputs = []
    all_dimensions = read_dimensions(store, [source.file for source in choice.sources])
    if choice.every_sample and choice.version:  # a file still has a sample that was marked as a control later
        changes = Snapshot(store, settings, choice.version).latest_changes()
        withdrawn = withdrawn | {name for name, change in changes.items() if change.id.control}
    for source, dimensions in zip(choice.sources, all_dimensions, strict=True):
        staying = [name for name in dimensions.samples if name not in withdrawn]
        selected = staying if choice.every_sample else source.selected
        write = partial(fetch_vcf, store, source.file)
        inputs.append(PipeInput(source.file.name, dimensions.samples, staying, selected, dimensions.contigs, write))
    if built := choice.built:
        write_built = partial(_write_built, Snapshot(store, settings, choice.version), built)
        inputs.append(PipeInput(_BUILT_LABEL, built, built, built, list(settings.reference.lengths), write_built))
    return inputs


def _write_built(snapshot: Snapshot, names: list[str], regions: Sequence[VcfRegion] | None, out: BinaryIO) -> None:
    from mutstore.subset.built_vcf import write_built_vcf  # it brings in the query layer, which files alone do not need

    with io.TextIOWrapper(out, encoding="utf-8") as text:
        write_built_vcf(snapshot, names, regions, text)


def _result_header_lines(plan: SubsetPlan, pipe: Pipe) -> list[str]:
    lines = [f'##mutstore_created="A subset made by a query; Date={now()}"']
    if not pipe.has("no-version"):
        lines.append(f"##mutstore_command={json.dumps(plan.command)}")
    if plan.choice.built and plan.choice.sources:
        lines.append(_MIXED_INPUTS_NOTE)
    return lines


class _StepBuilder:
    """Works out a job's last steps, which write the result as VCF text. Combining runs the earlier ones on the way."""

    def __init__(self, bcftools: BcftoolsRunner, pipe: Pipe, inputs: list[PipeInput], contigs: ContigNames) -> None:
        self._bcftools = bcftools
        self._pipe = pipe
        self._inputs = inputs
        self._contigs = contigs
        self._selected = _distinct(name for source in inputs for name in source.selected)
        self._regions = _needed_regions(pipe, contigs, ["regions"])
        self._inputs_read = inputs
        if self._regions is not None:
            needed = {region.contig for region in self._regions}
            self._inputs_read = [source for source in inputs if needed & set(map(contigs.spelling, source.contigs))]
        self._groups: defaultdict[tuple[str, ...], list[PipeInput]] = defaultdict(list)  # by their samples
        for source in self._inputs_read or inputs[:1]:  # a result with no record still needs a header
            self._groups[tuple(source.columns)].append(source)

    def describe(self, log: TextIO) -> None:
        if self._pipe.has("drop-genotypes"):
            print(SAMPLES_PREFIX + "\t".join(self._selected), file=log)
        names = [source.name for source in self._inputs_read]
        print(f"Reading {len(names):,} of {len(self._inputs):,} sources: {some_of(names, 50)}", file=log)
        for option, flag in (("regions", "-r"), ("targets", "-t")):
            regions = self._contigs.regions([item for part in self._pipe.segments for item in part.regions(option)])
            if absent := _distinct(region.contig for region in regions if region.contig not in self._contigs):
                print(f"{NOTE_PREFIX}no source has a record on {some_of(absent)}, which {flag} names.", file=log)
        if with_withdrawn := [source.name for source in self._inputs_read if source.samples != source.columns]:
            print(
                f"Withdrawn samples are taken out of {some_of(with_withdrawn, 50)} before the pipe, and INFO/AC and AN "
                "are counted without them. INFO/AF and other tags keep the file's values.",
                file=log,
            )

    def filter_then_combine(self) -> tuple[list[PipeStep], Feed | None]:
        # A merge needs the genotypes, to count AC and AN over all the files. So -G then waits until after it.
        drops_after_merge = self._pipe.has("drop-genotypes") and len(self._groups) > 1
        pipe = self._pipe.without("drop-genotypes") if drops_after_merge else self._pipe
        regions = _needed_regions(pipe, self._contigs, ["regions", "targets"])

        def filtered(source: PipeInput) -> Pipeline:
            steps = _view_steps(pipe, self._contigs, self._samples_file(source.selected), source.name)
            return self._reading(source, regions, steps, source.selected)

        pipeline = self._combine(filtered, trimmed=pipe.has("trim-alt-alleles"))
        if drops_after_merge:
            drop = bcftools_step("view", ["--drop-genotypes", "-"], f"on {_COMBINED_LABEL}")
            return self._with_columns(pipeline, _distinct(pipeline.columns), [drop]), pipeline.feed
        if pipe.has("drop-genotypes"):
            return with_output(pipeline.steps, "v"), pipeline.feed
        return self._with_columns(pipeline, self._selected, []), pipeline.feed

    def combine_then_filter(self) -> tuple[list[PipeStep], Feed | None]:
        targets = [f"--targets={format_regions(self._regions)}", "--targets-overlap=1"] if self._regions else []

        def unfiltered(source: PipeInput) -> Pipeline:
            step = bcftools_step("view", [*targets, "-"], f"on {source.name}")
            return self._reading(source, self._regions, [step], source.samples)

        pipeline = self._combine(unfiltered, trimmed=False)
        steps = _view_steps(self._pipe, self._contigs, self._samples_file(self._selected), _COMBINED_LABEL)
        every_sample = _distinct(name for source in self._inputs for name in source.samples)
        return self._with_columns(pipeline, every_sample, steps), pipeline.feed

    def _samples_file(self, names: list[str]) -> str:
        return self._bcftools.list_file(names) if self._pipe.has("samples") else ""

    def _reading(
        self, source: PipeInput, regions: Sequence[VcfRegion] | None, steps: list[PipeStep], columns: list[str]
    ) -> Pipeline:
        """Feeds an input to these steps, without its withdrawn samples and with its contigs named as in the result."""
        names_in_file = {self._contigs.spelling(contig): contig for contig in source.contigs}
        for contig in source.contigs:
            other = names_in_file[self._contigs.spelling(contig)]
            if other != contig:
                raise MutstoreError(
                    f"{source.name} has records on {contig} and {other}, which are one contig. Use one name"
                )
        if renames := [f"{old} {new}" for new, old in names_in_file.items() if new != old]:
            arguments = [f"--rename-chrs={self._bcftools.list_file(renames)}", "-"]
            steps = [bcftools_step("annotate", arguments, f"to rename the contigs of {source.name}"), *steps]
        if source.samples != source.columns:  # this goes first, so that no filter sees them and no count holds them
            arguments = [f"--samples-file={self._bcftools.list_file(source.samples)}", "-"]
            steps = [bcftools_step("view", arguments, f"to take withdrawn samples out of {source.name}"), *steps]
        if regions is not None:
            regions = [
                VcfRegion(names_in_file[contig], max(start, 1), stop)
                for contig, start, stop in regions
                if contig in names_in_file
            ]
        return Pipeline(steps, partial(source.write, regions), [source.name], columns)

    def _combine(self, pipeline_of: Callable[[PipeInput], Pipeline], trimmed: bool) -> Pipeline:
        groups = [[pipeline_of(source) for source in group] for group in self._groups.values()]
        return combined(self._bcftools, groups, trimmed=trimmed, sites_only=self._pipe.has("drop-genotypes"))

    def _with_columns(self, pipeline: Pipeline, columns: list[str], later_steps: list[PipeStep]) -> list[PipeStep]:
        """The pipeline's steps, then one that gives it these sample columns if it has others, then the later steps."""
        if pipeline.columns == columns:
            return with_output([*pipeline.steps, *later_steps], "v")
        steps = with_output(pipeline.steps, "v")
        steps.append(PipeStep.calling(arrange_columns, pipeline.columns, columns, self._selected))
        return steps + with_output(later_steps, "v") if later_steps else steps


def _view_steps(pipe: Pipe, contigs: ContigNames, samples_file: str, input_name: str) -> list[PipeStep]:
    """The pipe as bcftools commands. Their arguments are built from the parsed options, never from the user's text."""
    steps = []
    for segment in pipe.segments:
        purpose = f"in segment {segment.number} on {input_name}"
        arguments = [
            f"--{name}" if value is None else f"--{name}={value}"
            for name, value in segment.without(*_REWRITTEN).options
        ]
        if segment.has("samples"):
            arguments.append(f"--samples-file={samples_file}")
        if segment.has("targets"):
            if segment.has("regions"):  # one command takes only one list of targets
                steps.append(bcftools_step("view", [*_as_targets(segment, "regions", contigs), "-"], purpose))
            arguments += _as_targets(segment, "targets", contigs)
        elif segment.has("regions"):
            arguments += _as_targets(segment, "regions", contigs)
        steps.append(bcftools_step("view", [*arguments, "-"], purpose))
    return steps


def _as_targets(segment: Segment, option: str, contigs: ContigNames) -> list[str]:
    """The input is a stream with no index, so -r becomes a -t that has the overlap rule of -r."""
    overlap = segment.value(f"{option}-overlap") or ("1" if option == "regions" else "0")
    sign = "^" if segment.excludes(option) else ""
    regions = format_regions(contigs.regions(segment.regions(option)))
    return [f"--targets={sign}{regions}", f"--targets-overlap={overlap}"]


def _needed_regions(pipe: Pipe, contigs: ContigNames, options: Sequence[str]) -> list[VcfRegion] | None:
    """Regions that every record which passes these options overlaps. None if such a record could be anywhere.

    Of several lists it takes the shortest. They cannot be intersected, since a long record can overlap two regions
    that do not meet.
    """
    lists = [
        contigs.regions(segment.regions(option))
        for segment in pipe.segments
        for option in options
        if segment.has(option) and not segment.excludes(option)
    ]
    if not lists:
        return None
    in_all_lists = set.intersection(*({region.contig for region in regions} for regions in lists))
    candidates = [[region for region in regions if region.contig in in_all_lists] for regions in lists]
    return min(candidates, key=_total_length)


def _total_length(regions: list[VcfRegion]) -> int:
    return sum((FARTHEST_POSITION if stop is None else stop) - start + 1 for _, start, stop in regions)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
