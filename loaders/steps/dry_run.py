"""The table that a dry run shows: for each sample, the files that a load would use and would pass over."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import some_of
from mutstore.formats.table import Table
from mutstore.loaders.contract import EVERY_SAMPLE, LoaderJob, LoaderOutput, LoadOptions, ParsedSample
from mutstore.loaders.file_selection.plan import LoadPlan, PlannedInput
from mutstore.loaders.kinds import BAM, CONSENSUS, VCF, InputKind, evidence_rank
from mutstore.loaders.report import LoadReport
from mutstore.loaders.steps.assemble import first_known_date
from mutstore.loaders.steps.spool import Spool, SpooledRecord, read_batch

_MISSING = "missing"

# Takes the place of reads in a dry run. Its loader is `read`, below.
_NAMES_ONLY = InputKind(BAM.name, __name__, ())


class _Row(NamedTuple):
    sample: str
    date: str
    evidence: str
    files: str
    coverage: str
    passed_over: str


def without_counting(planned: PlannedInput, plan: LoadPlan) -> PlannedInput:
    """Replace an input of reads with one that only names its samples. Counting is slow, and not needed here."""
    if planned.kind.name != BAM.name:
        return planned
    names = [planned.label if planned.raw_sample else planned.sample_name]
    if not names[0]:
        names = next((file.labels for file in plan.files if file.path == planned.path), [])
    return PlannedInput(planned.path, _NAMES_ONLY, sample_name="\n".join(names))


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    """Yield an empty sample for each name that `without_counting` listed."""
    return (ParsedSample(name, "", []) for name in job.lone_name().split("\n"))


def dry_run_table(spool: Spool, plan: LoadPlan, options: LoadOptions, contig_count: int, report: LoadReport) -> Table:
    display_paths = {file.path: file.display_path for file in plan.files}
    passed_over = defaultdict(list)
    for file in plan.files:
        if file.passed_over:
            passed_over[file.sample].append(file.display_path)
    joint_vcfs = {
        file.path for file in plan.files if file.kind is VCF and not file.has_one_sample and not file.is_merged
    }

    def listed(paths: Iterable[Path]) -> str:
        return ", ".join(display_paths.get(path, path.name) for path in paths)

    def rank(record: SpooledRecord) -> int:
        return evidence_rank(plan.inputs[record.file].kind)

    rows = []
    doubled = []
    for sample in (sample for batch in spool.batches() for sample in read_batch(spool.folder, batch)):
        records = sorted(sample.records, key=rank)
        inputs = [plan.inputs[number] for number in dict.fromkeys(record.file for record in records)]
        best = inputs[0]
        date = first_known_date([sample.date, *(record.parsed.date for record in records), options.parsed_date()])
        files = listed(path for planned in inputs for path in planned.paths())
        if coverage_files := best.coverage.get(sample.name) or best.coverage.get(EVERY_SAMPLE):
            coverage = listed(file.path for file in coverage_files)
        else:
            coverage = _coverage_without_files(best, records[0].parsed, options, is_joint_vcf=best.path in joint_vcfs)
        rows.append(_Row(sample.name, str(date), best.kind.name, files, coverage, ", ".join(passed_over[sample.name])))
        if sum(rank(record) == rank(records[0]) for record in records) > contig_count:
            doubled.append(sample.name)
    rows.sort()

    notes = [f"This was a dry run, and nothing was stored. Samples: {len(rows):,}."]
    if doubled:
        notes.append(f"These are in the load twice, and would be rejected unless both are equal: {some_of(doubled)}.")
    if missing := [row.sample for row in rows if row.coverage == _MISSING]:
        notes.append(f"Without `coverage=` or `assume_covered=True`, the load would stop at {some_of(missing)}.")
    cells = [tuple(cell or None for cell in row) for row in rows]
    return Table(dict.fromkeys(_Row._fields, str), cells, notes, report.version)


def _coverage_without_files(
    planned: PlannedInput, parsed: ParsedSample, options: LoadOptions, is_joint_vcf: bool
) -> str:
    """How the load would know where a sample without coverage files was read."""
    if not parsed.assumed_read:
        if planned.kind.name == BAM.name:
            return "its reads"
        return "its N's" if planned.kind is CONSENSUS else "its file"
    if options.assume_covered:
        return "assumed"
    return "first to last record" if is_joint_vcf else _MISSING
