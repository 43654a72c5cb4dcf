"""Carries out a plan: reads what the pipe needs of each source, filters it, combines it and writes the result."""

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
from mutstore.subset.bcftools import BcftoolsRunner, JobLimits, PipeStep, bcftools_step, with_output
from mutstore.subset.combine import Pipeline, combined
from mutstore.subset.pipe_parser import Pipe, Segment, parse_pipe
from mutstore.subset.plan import NOTE_PREFIX, SAMPLES_PREFIX, SubsetPlan, SubsetSamples
from mutstore.subset.python_steps.result import write_result
from mutstore.subset.python_steps.sample_columns import arrange_columns
from mutstore.subset.regions import ContigNames, format_regions
from mutstore.subset.withdrawn import without_withdrawn

# JOINED: What a pipe reads: each stored file, and the VCF that is built for samples that no file holds.


BUILT = "the samples built from stored calls"


class PipeInput(NamedTuple):
    name: str
    columns: list[str]
    samples: list[str]  # those of the columns that are not withdrawn
    selected: list[str]
    contigs: list[str]
    write: Callable[[Sequence[VcfRegion] | None, BinaryIO], object]


def inputs_of(store: Store, settings: StoreSettings, choice: SubsetSamples, withdrawn: Set[str]) -> list[PipeInput]:
    dimensions = read_dimensions(store, [source.file for source in choice.sources])
    inputs = [
        PipeInput(file.name, own.samples, staying, staying if choice.every_sample else selected, own.contigs, write)
        for (file, selected), own in zip(choice.sources, dimensions, strict=True)
        for staying in [[name for name in own.samples if name not in withdrawn]]
        for write in [partial(fetch_vcf, store, file)]
    ]
    if choice.built:
        build = partial(_write_built, Snapshot(store, settings, choice.version), choice.built)
        inputs.append(
            PipeInput(BUILT, choice.built, choice.built, choice.built, list(settings.reference.lengths), build)
        )
    return inputs


def _write_built(snapshot: Snapshot, names: list[str], regions: Sequence[VcfRegion] | None, out: BinaryIO) -> None:
    from mutstore.subset.built_vcf import write_built_vcf  # it brings in the query layer, which files alone do not need

    with io.TextIOWrapper(out, encoding="utf-8") as text:
        write_built_vcf(snapshot, names, regions, text)


# JOINED: Turns a pipe into bcftools steps, whose arguments are built afresh, and finds what it needs of a file.


_SPELLED_HERE = ("regions", "regions-overlap", "targets", "targets-overlap", "samples", "no-version", "with-header")


def view_steps(pipe: Pipe, contigs: ContigNames, samples_file: str, label: str) -> list[PipeStep]:
    """The input is a stream with no index, so -r becomes a -t with the overlap rule of -r."""
    steps = []
    for segment in pipe.segments:
        doing = f"in segment {segment.number} on {label}"
        arguments = [
            f"--{name}" if value is None else f"--{name}={value}"
            for name, value in segment.without(*_SPELLED_HERE).options
        ]
        if segment.has("samples"):
            arguments.append(f"--samples-file={samples_file}")
        if segment.has("regions") and segment.has("targets"):
            steps.append(bcftools_step("view", [*_targets(segment, "regions", contigs), "-"], doing))
        if name := next((name for name in ("targets", "regions") if segment.has(name)), None):
            arguments += _targets(segment, name, contigs)
        steps.append(bcftools_step("view", [*arguments, "-"], doing))
    return steps


def _targets(segment: Segment, name: str, contigs: ContigNames) -> list[str]:
    overlap = segment.value(f"{name}-overlap") or ("1" if name == "regions" else "0")
    sign = "^" if name == "targets" and segment.value(name).startswith("^") else ""
    return [f"--targets={sign}{format_regions(contigs.regions(segment.regions(name)))}", f"--targets-overlap={overlap}"]


def overlapping(regions: Sequence[VcfRegion] | None, label: str) -> PipeStep:
    """Keeps the records that overlap the regions, or all."""
    targets = [f"--targets={format_regions(regions)}", "--targets-overlap=1"] if regions else []
    return bcftools_step("view", [*targets, "-"], f"on {label}")


def needed_regions(pipe: Pipe, contigs: ContigNames, names: Sequence[str]) -> list[VcfRegion] | None:
    """Every record that passes these options overlaps one of the regions. None if it could be anywhere.

    Two lists are not intersected, since one long record can overlap both where they do not meet.
    """
    lists = [
        contigs.regions(segment.regions(name))
        for segment in pipe.segments
        for name in names
        if segment.has(name) and not (name == "targets" and segment.value(name).startswith("^"))
    ]
    if not lists:
        return None
    shared = set.intersection(*({region.contig for region in regions} for regions in lists))
    return min(([region for region in regions if region.contig in shared] for regions in lists), key=_length)


def _length(regions: list[VcfRegion]) -> int:
    return sum((1 << 40 if stop is None else stop) - start + 1 for _, start, stop in regions)


LIMITS = JobLimits()
_RESULT = "result.vcf.gz"
_ALL = "the combined files"
_MIXED_NOTE = (
    '##mutstore_note="Samples built from stored calls are missing at a site that only a file lists, even if they '
    'were read there, and AN leaves them out"'
)


def run_plan(
    store: Store,
    settings: StoreSettings,
    plan: SubsetPlan,
    folder: Path,
    log: TextIO,
    stopped: Callable[[], bool],
    limits: JobLimits = LIMITS,
) -> Path:
    """Makes the finished .vcf.gz in the job's empty folder."""
    pipe = parse_pipe(plan.command, plan.choice.every_sample)
    withdrawn = frozenset() if plan.choice.include_withdrawn else withdrawn_now(Snapshot(store, settings))
    plan = plan._replace(choice=without_withdrawn(store, plan.choice, withdrawn, log))
    try:
        with BcftoolsRunner(folder, log, stopped, limits) as bcftools:
            inputs = inputs_of(store, settings, plan.choice, withdrawn)
            contigs = ContigNames((contig for own in inputs for contig in own.contigs), settings.reference.resolve)
            job = _Job(bcftools, pipe, inputs, contigs, log)
            steps, flow = job.combine_then_filter() if plan.combine_first else job.filter_then_combine()
            bcftools.run([*steps, PipeStep.calling(write_result, _RESULT, _marks(plan, pipe))], flow.feed)
    except OSError as error:  # its own text would name a path on the server
        raise MutstoreError(f"the worker could not run the job: {error.strerror}") from error
    with gzip.open(folder / _RESULT) as lines:
        if all(line.startswith(b"#") for line in lines):
            print(f"{NOTE_PREFIX}no record passed, so the result is only a header.", file=log)
    return folder / _RESULT


def _marks(plan: SubsetPlan, pipe: Pipe) -> list[str]:
    marks = [f'##mutstore_created="A subset made by a query; Date={now()}"']
    if not pipe.has("no-version"):
        marks.append(f"##mutstore_command={json.dumps(plan.command)}")
    if plan.choice.built and plan.choice.sources:
        marks.append(_MIXED_NOTE)
    return marks


class _Job:
    def __init__(
        self, bcftools: BcftoolsRunner, pipe: Pipe, inputs: list[PipeInput], contigs: ContigNames, log: TextIO
    ) -> None:
        self._bcftools, self._pipe, self._inputs, self._contigs = bcftools, pipe, inputs, contigs
        self._selected = _once(name for own in inputs for name in own.selected)
        self._regions = needed_regions(pipe, contigs, ["regions"])
        named = {region.contig for region in self._regions or ()}
        read = [own for own in inputs if self._regions is None or named & set(map(contigs.spelling, own.contigs))]
        self._groups: defaultdict[tuple[str, ...], list[PipeInput]] = defaultdict(list)
        for own in read or inputs[:1]:  # a result with no record still needs a header
            self._groups[tuple(own.columns)].append(own)
        if pipe.has("drop-genotypes"):
            print(SAMPLES_PREFIX + "\t".join(self._selected), file=log)
        print(f"Reading {len(read):,} of {len(inputs):,} sources: {some_of([own.name for own in read], 50)}", file=log)
        for option, flag in (("regions", "-r"), ("targets", "-t")):
            asked = (region.contig for segment in pipe.segments for region in contigs.regions(segment.regions(option)))
            if absent := _once(contig for contig in asked if contig not in contigs):
                print(f"{NOTE_PREFIX}no source has a record on {some_of(absent)}, which {flag} names.", file=log)
        if cut := [own.name for own in read if own.samples != own.columns]:
            print(
                f"Withdrawn samples are taken out of {some_of(cut, 50)} before the pipe, and INFO/AC and AN are "
                "counted without them. INFO/AF and other tags keep the file's values.",
                file=log,
            )

    def filter_then_combine(self) -> tuple[list[PipeStep], Pipeline]:
        """Steps that write the result as VCF text, and the flow that they begin with."""
        # A merge needs the genotypes, to count AC and AN over all the files.
        drops_late = self._pipe.has("drop-genotypes") and len(self._groups) > 1
        pipe = self._pipe.without("drop-genotypes") if drops_late else self._pipe
        regions = needed_regions(pipe, self._contigs, ["regions", "targets"])

        def filtered(own: PipeInput) -> Pipeline:
            steps = view_steps(pipe, self._contigs, self._samples_file(own.selected), own.name)
            return self._flow(own, regions, steps, own.selected)

        flow = self._combined(filtered, trimmed=pipe.has("trim-alt-alleles"))
        if pipe.has("drop-genotypes"):
            return with_output(flow.steps, "v"), flow
        late = [bcftools_step("view", ["--drop-genotypes", "-"], f"on {_ALL}")] if drops_late else []
        return self._arranged(flow, _once(flow.columns) if drops_late else self._selected, late), flow

    def combine_then_filter(self) -> tuple[list[PipeStep], Pipeline]:
        def whole(own: PipeInput) -> Pipeline:
            return self._flow(own, self._regions, [overlapping(self._regions, own.name)], own.samples)

        flow = self._combined(whole, trimmed=False)
        steps = view_steps(self._pipe, self._contigs, self._samples_file(self._selected), _ALL)
        return self._arranged(flow, _once(name for own in self._inputs for name in own.samples), steps), flow

    def _samples_file(self, names: list[str]) -> str:
        return self._bcftools.list_file(names) if self._pipe.has("samples") else ""

    def _flow(
        self, own: PipeInput, regions: Sequence[VcfRegion] | None, steps: list[PipeStep], columns: list[str]
    ) -> Pipeline:
        local = {self._contigs.spelling(contig): contig for contig in own.contigs}
        if len(local) < len(own.contigs):
            twice = next(contig for contig in own.contigs if local[self._contigs.spelling(contig)] != contig)
            other = local[self._contigs.spelling(twice)]
            raise MutstoreError(f"{own.name} has records on {twice} and {other}, which are one contig. Use one name")
        if renames := [f"{contig} {spelling}" for spelling, contig in local.items() if spelling != contig]:
            arguments = [f"--rename-chrs={self._bcftools.list_file(renames)}", "-"]
            steps = [bcftools_step("annotate", arguments, f"to rename the contigs of {own.name}"), *steps]
        if own.samples != own.columns:  # first, so that no filter sees them and no count holds them
            arguments = [f"--samples-file={self._bcftools.list_file(own.samples)}", "-"]
            steps = [bcftools_step("view", arguments, f"to take withdrawn samples out of {own.name}"), *steps]
        if regions is not None:
            regions = [
                VcfRegion(local[contig], max(start, 1), stop) for contig, start, stop in regions if contig in local
            ]
        return Pipeline(steps, partial(own.write, regions), [own.name], columns)

    def _combined(self, flow_of: Callable[[PipeInput], Pipeline], trimmed: bool) -> Pipeline:
        groups = [[flow_of(own) for own in group] for group in self._groups.values()]
        return combined(self._bcftools, groups, trimmed=trimmed, sites_only=self._pipe.has("drop-genotypes"))

    def _arranged(self, flow: Pipeline, wanted: list[str], then: list[PipeStep]) -> list[PipeStep]:
        if flow.columns == wanted:
            return with_output([*flow.steps, *then], "v")
        arranging = PipeStep.calling(arrange_columns, flow.columns, wanted, self._selected)
        return [*with_output(flow.steps, "v"), arranging, *(with_output(then, "v") if then else [])]


def _once(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
