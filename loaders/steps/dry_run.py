"""The plan that a dry run prints."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mutstore.errors import some_of
from mutstore.formats.table import Table
from mutstore.genome.dates import UNDATED
from mutstore.loaders.contract import LoaderJob, LoaderOutput, LoadOptions, ParsedSample
from mutstore.loaders.file_selection.plan import LoadPlan, PlannedInput
from mutstore.loaders.kinds import BAM, CONSENSUS, VCF, InputKind, evidence_rank
from mutstore.loaders.report import LoadReport
from mutstore.loaders.steps.spool import Spool, SpooledSample, read_batch

MISSING = "missing"

_NAMES_ONLY = InputKind(BAM.name, __name__, ())
_COLUMNS = ("sample", "date", "evidence", "files", "coverage", "passed_over")


def without_reads(given: PlannedInput, sources: LoadPlan) -> PlannedInput:
    """Counting reads takes long, and tells nothing that the plan needs."""
    if given.kind.name != BAM.name:
        return given
    names = [given.label if given.raw else given.name]
    if not names[0]:
        names = next((file.labels for file in sources.files if file.path == given.path), [])
    return PlannedInput(given.path, _NAMES_ONLY, name="\n".join(names))


def read(job: LoaderJob) -> Iterator[LoaderOutput]:
    return (ParsedSample(name, "", []) for name in job.lone_name().split("\n"))


def plan_of(spool: Spool, sources: LoadPlan, options: LoadOptions, contigs: int, report: LoadReport) -> Table:
    shown = {file.path: file.shown for file in sources.files}
    unused = defaultdict(list)
    for file in sources.files:
        if file.passed_over:
            unused[file.sample].append(file.shown)
    joint = {file.path for file in sources.files if file.kind is VCF and not file.is_lone and not file.is_merged}
    rows, doubled = [], []
    for sample in (sample for batch in spool.batches() for sample in read_batch(spool.folder, batch)):
        rows.append((*_row(sample, sources, options, shown, joint), ", ".join(unused[sample.name])))
        ranks = [evidence_rank(sources.given[record.file].kind) for record in sample.records]
        doubled += [sample.name] if ranks.count(min(ranks)) > contigs else []
    rows.sort()
    notes = [f"This was a dry run, and nothing was stored. Samples: {len(rows):,}."]
    if doubled:
        notes.append(f"These are in the load twice, and would be rejected unless both are equal: {some_of(doubled)}.")
    if missing := [row[0] for row in rows if row[4] == MISSING]:
        notes.append(f"Without `coverage=` or `assume_covered=True`, the load would stop at {some_of(missing)}.")
    return Table(
        dict.fromkeys(_COLUMNS, str), [tuple(cell or None for cell in row) for row in rows], notes, report.version
    )


def _row(
    sample: SpooledSample, sources: LoadPlan, options: LoadOptions, shown: dict[Path, str], joint: set[Path]
) -> tuple[str, ...]:
    records = sorted(sample.records, key=lambda record: evidence_rank(sources.given[record.file].kind))
    files = [sources.given[file] for file in dict.fromkeys(record.file for record in records)]
    best = files[0]
    dates = [sample.date, *(record.found.date for record in records), options.parsed_date()]
    date = next((date for date in dates if date and date != UNDATED), UNDATED)
    if coverage := best.coverage.get(sample.name) or best.coverage.get("", ()):
        covered = ", ".join(shown.get(each.path, each.path.name) for each in coverage)
    elif not records[0].found.assumed_read:
        covered = "its reads" if best.kind.name == BAM.name else "its N's" if best.kind is CONSENSUS else "its file"
    elif options.assume_covered:
        covered = "assumed"
    else:
        covered = "first to last record" if best.path in joint else MISSING
    paths = ", ".join(shown.get(path, path.name) for given in files for path in given.paths())
    return sample.name, str(date), best.kind.name, paths, covered
