"""Carries out a plan: reads what the pipe needs of each source, filters it, combines it and writes the result."""

import gzip
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TextIO

from mutstore.errors import MutstoreError, some_of
from mutstore.files.versions import now
from mutstore.store.protocol import Store
from mutstore.store.settings import StoreSettings
from mutstore.store.snapshot import Snapshot
from mutstore.store.withdrawals import withdrawn_now
from mutstore.subset.bcftools import Bcftools, Limits, Step, command, writing
from mutstore.subset.combining.columns import arrange
from mutstore.subset.combining.combine import Flow, combined
from mutstore.subset.leaving_out import without_withdrawn
from mutstore.subset.pipe.inputs import Input, inputs_of
from mutstore.subset.pipe.parsing import Pipe, parse_pipe
from mutstore.subset.pipe.regions import Contigs
from mutstore.subset.pipe.result import write_result
from mutstore.subset.pipe.steps import needed_regions, overlapping, view_steps
from mutstore.subset.plan import COUNTED, NOTE, Plan, Region

LIMITS = Limits()
_RESULT = "result.vcf.gz"
_ALL = "the combined files"
_MIXED_NOTE = (
    '##mutstore_note="Samples built from stored calls are missing at a site that only a file lists, even if they '
    'were read there, and AN leaves them out"'
)


def run_plan(
    store: Store,
    settings: StoreSettings,
    plan: Plan,
    folder: Path,
    log: TextIO,
    stopped: Callable[[], bool],
    limits: Limits = LIMITS,
) -> Path:
    """Makes the finished .vcf.gz in the job's empty folder."""
    pipe = parse_pipe(plan.command, plan.choice.every_sample)
    withdrawn = frozenset() if plan.choice.include_withdrawn else withdrawn_now(Snapshot(store, settings))
    plan = plan._replace(choice=without_withdrawn(store, plan.choice, withdrawn, log))
    try:
        with Bcftools(folder, log, stopped, limits) as bcftools:
            inputs = inputs_of(store, settings, plan.choice, withdrawn)
            contigs = Contigs((contig for own in inputs for contig in own.contigs), settings.reference.resolve)
            job = _Job(bcftools, pipe, inputs, contigs, log)
            steps, flow = job.combine_then_filter() if plan.combine_first else job.filter_then_combine()
            bcftools.run([*steps, Step.calling(write_result, _RESULT, _marks(plan, pipe))], flow.feed)
    except OSError as error:  # its own text would name a path on the server
        raise MutstoreError(f"the worker could not run the job: {error.strerror}") from error
    with gzip.open(folder / _RESULT) as lines:
        if all(line.startswith(b"#") for line in lines):
            print(f"{NOTE}no record passed, so the result is only a header.", file=log)
    return folder / _RESULT


def _marks(plan: Plan, pipe: Pipe) -> list[str]:
    marks = [f'##mutstore_created="A subset made by a query; Date={now()}"']
    if not pipe.has("no-version"):
        marks.append(f"##mutstore_command={json.dumps(plan.command)}")
    if plan.choice.built and plan.choice.sources:
        marks.append(_MIXED_NOTE)
    return marks


class _Job:
    def __init__(self, bcftools: Bcftools, pipe: Pipe, inputs: list[Input], contigs: Contigs, log: TextIO) -> None:
        self._bcftools, self._pipe, self._inputs, self._contigs = bcftools, pipe, inputs, contigs
        self._selected = _once(name for own in inputs for name in own.selected)
        self._regions = needed_regions(pipe, contigs, ["regions"])
        named = {region.contig for region in self._regions or ()}
        read = [own for own in inputs if self._regions is None or named & set(map(contigs.spelling, own.contigs))]
        self._groups: defaultdict[tuple[str, ...], list[Input]] = defaultdict(list)
        for own in read or inputs[:1]:  # a result with no record still needs a header
            self._groups[tuple(own.columns)].append(own)
        if pipe.has("drop-genotypes"):
            print(COUNTED + "\t".join(self._selected), file=log)
        print(f"Reading {len(read):,} of {len(inputs):,} sources: {some_of([own.name for own in read], 50)}", file=log)
        for option, flag in (("regions", "-r"), ("targets", "-t")):
            asked = (region.contig for segment in pipe.segments for region in contigs.regions(segment.regions(option)))
            if absent := _once(contig for contig in asked if contig not in contigs):
                print(f"{NOTE}no source has a record on {some_of(absent)}, which {flag} names.", file=log)
        if cut := [own.name for own in read if own.samples != own.columns]:
            print(
                f"Withdrawn samples are taken out of {some_of(cut, 50)} before the pipe, and INFO/AC and AN are "
                "counted without them. INFO/AF and other tags keep the file's values.",
                file=log,
            )

    def filter_then_combine(self) -> tuple[list[Step], Flow]:
        """Steps that write the result as VCF text, and the flow that they begin with."""
        # A merge needs the genotypes, to count AC and AN over all the files.
        drops_late = self._pipe.has("drop-genotypes") and len(self._groups) > 1
        pipe = self._pipe.without("drop-genotypes") if drops_late else self._pipe
        regions = needed_regions(pipe, self._contigs, ["regions", "targets"])

        def filtered(own: Input) -> Flow:
            steps = view_steps(pipe, self._contigs, self._samples_file(own.selected), own.name)
            return self._flow(own, regions, steps, own.selected)

        flow = self._combined(filtered, trimmed=pipe.has("trim-alt-alleles"))
        if pipe.has("drop-genotypes"):
            return writing(flow.steps, "v"), flow
        late = [command("view", ["--drop-genotypes", "-"], f"on {_ALL}")] if drops_late else []
        return self._arranged(flow, _once(flow.columns) if drops_late else self._selected, late), flow

    def combine_then_filter(self) -> tuple[list[Step], Flow]:
        def whole(own: Input) -> Flow:
            return self._flow(own, self._regions, [overlapping(self._regions, own.name)], own.samples)

        flow = self._combined(whole, trimmed=False)
        steps = view_steps(self._pipe, self._contigs, self._samples_file(self._selected), _ALL)
        return self._arranged(flow, _once(name for own in self._inputs for name in own.samples), steps), flow

    def _samples_file(self, names: list[str]) -> str:
        return self._bcftools.list_file(names) if self._pipe.has("samples") else ""

    def _flow(self, own: Input, regions: Sequence[Region] | None, steps: list[Step], columns: list[str]) -> Flow:
        local = {self._contigs.spelling(contig): contig for contig in own.contigs}
        if len(local) < len(own.contigs):
            twice = next(contig for contig in own.contigs if local[self._contigs.spelling(contig)] != contig)
            other = local[self._contigs.spelling(twice)]
            raise MutstoreError(f"{own.name} has records on {twice} and {other}, which are one contig. Use one name")
        if renames := [f"{contig} {spelling}" for spelling, contig in local.items() if spelling != contig]:
            arguments = [f"--rename-chrs={self._bcftools.list_file(renames)}", "-"]
            steps = [command("annotate", arguments, f"to rename the contigs of {own.name}"), *steps]
        if own.samples != own.columns:  # first, so that no filter sees them and no count holds them
            arguments = [f"--samples-file={self._bcftools.list_file(own.samples)}", "-"]
            steps = [command("view", arguments, f"to take withdrawn samples out of {own.name}"), *steps]
        if regions is not None:
            regions = [Region(local[contig], max(start, 1), stop) for contig, start, stop in regions if contig in local]
        return Flow(steps, partial(own.write, regions), [own.name], columns)

    def _combined(self, flow_of: Callable[[Input], Flow], trimmed: bool) -> Flow:
        groups = [[flow_of(own) for own in group] for group in self._groups.values()]
        return combined(self._bcftools, groups, trimmed=trimmed, sites_only=self._pipe.has("drop-genotypes"))

    def _arranged(self, flow: Flow, wanted: list[str], then: list[Step]) -> list[Step]:
        if flow.columns == wanted:
            return writing([*flow.steps, *then], "v")
        arranging = Step.calling(arrange, flow.columns, wanted, self._selected)
        return [*writing(flow.steps, "v"), arranging, *(writing(then, "v") if then else [])]


def _once(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
