"""A load: reads all the files, then stores their samples as one new version."""

from collections.abc import Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.engine.choice import open_engine
from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import StoreError, UsageError, some_of
from mutstore.loaders.cluster import copied_reference
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.file_selection.plan import LoadPlan, PlannedInput, plan_load
from mutstore.loaders.kinds import CONSENSUS, NEXTCLADE, VCF
from mutstore.loaders.report import LoadError, LoadReport
from mutstore.loaders.sample_names.final_names import settle_names
from mutstore.loaders.steps.add_metadata import describe
from mutstore.loaders.steps.parse import Reading, gather
from mutstore.loaders.steps.save_bam import bam_drafts
from mutstore.loaders.steps.spool import Spool
from mutstore.loaders.steps.stage import Staging, inputs_of, stage
from mutstore.loaders.vcf.archive import IndexedInputs, IndexedVcf, LoadedVcf, SampleChanges, VcfArchive
from mutstore.loaders.vcf.sample_names import column_sample_names
from mutstore.scratch import working_folder
from mutstore.store.protocol import Store
from mutstore.store.settings import StoreSettings, read_ploidy
from mutstore.store.snapshot import Snapshot
from mutstore.store.writing import StoreWrite, begin_write

if TYPE_CHECKING:
    from mutstore.reads.depth.source import ToolChain

# An option that no file of a load can use is a mistake, and ignoring it would give numbers the user did not ask for.
_NEEDS_A_FILE = {"aligned": "FASTA", "coverage": "VCF, iVar or Nextclade"}
_NEEDS_A_FILE |= dict.fromkeys(
    ["primers", "min_base_quality", "min_mapping_quality", "raw_counts", "mark_duplicates"], "BAM, CRAM, SAM or FASTQ"
)
_NEEDS_A_FILE |= dict.fromkeys(["preset", "min_bases_per_read"], "FASTQ, Qseq, prq or unaligned BAM")
_NEEDS_A_FILE["quality_encoding"] = "FASTQ, Qseq or prq"


def load(
    store: Store,
    settings: StoreSettings,
    inputs: Sequence["Path | ToolChain"],
    options: LoadOptions,
    workers: int | None,
    engine: str | None,
    progress: Progress,
) -> LoadReport:
    options.check_files()
    sources = plan_load(inputs, options, settings.reference)
    _check(sources.given, options)
    if options.dry_run:
        return _dry_run(Snapshot(store, settings), sources, options, workers, progress)
    rejected: set[str] = set()
    with (
        bam_drafts(options.save_bam, sources.given, settings.reference, rejected) as bams,
        working_folder() as scratch,  # it outlasts the workers
        open_engine(workers, engine, progress) as opened,
    ):
        report = _load(store, settings, sources, bams, options, scratch, opened, progress)
        rejected.update(rejection.sample for rejection in report.rejected)
    return report


def _load(
    store: Store,
    settings: StoreSettings,
    sources: LoadPlan,
    bams: dict[str, Path],
    options: LoadOptions,
    scratch: Path,
    engine: Engine,
    progress: Progress,
) -> LoadReport:
    files, date = sources.given, options.parsed_date()
    with closing(Spool(scratch / "spool")) as spool:
        reading = _reading(Snapshot(store, settings), files, options, scratch, spool, engine)
        report = gather(files, bams, reading, spool, engine, progress)
        report.notes[:0] = sources.notes
        _excuse_sequences(files, report)
        settle_names(spool, files, sources.files, Snapshot(store, settings), options, report)
        describe(spool, [own.path for own in files], options, report, sources.listing, engine)
        batches = spool.batches()
        vcfs = spool.names_by_file(
            {number for number, own in enumerate(files) if own.kind == VCF and options.keep_vcfs}
        )
    if options.sample and sum(map(len, batches)) > 1:
        raise UsageError("`sample=` names one sample, and these files hold several")
    if refusal := _refusal(report, options, usable=bool(batches)):
        report.version = Snapshot(store, settings).version
        raise LoadError(refusal, report)
    loaded = [LoadedVcf(files[n].path, files[n].more, names) for n, names in vcfs.items()]
    naming = partial(column_sample_names, reference=reading.reference, pattern=options.name_pattern)
    prepared = IndexedInputs(loaded, naming, scratch, engine, progress)
    # An embedded store takes one writer at a time, and executors may not see its file.
    writing = engine.on_this_machine() if isinstance(store.address, Path) else nullcontext(engine)
    with writing as writers, begin_write(store, settings, progress) as write:
        report.version = write.handle.base.version
        staging = Staging(write.handle, spool.folder, inputs_of(files, options, settings), options.replace, date)
        outcome = stage(staging, batches, writers, bool(vcfs), progress, report)
        refusal = _refusal(report, options, usable=bool(report.added or report.replaced or report.unchanged))
        if not refusal:
            summary = f"load {some_of([own.label for own in files])}"
            _commit(write, summary, prepared.accepted(report), outcome, scratch, report)
    if refusal:
        report.added, report.replaced, report.brought_back = 0, 0, []
        raise LoadError(refusal, report)
    return report


def _dry_run(
    newest: Snapshot, sources: LoadPlan, options: LoadOptions, workers: int | None, progress: Progress
) -> LoadReport:
    """Reads all but the reads, since only a loader knows a file's samples, and whether it says what was read."""
    from mutstore.loaders.steps.dry_run import plan_of, without_reads

    files = [without_reads(given, sources) for given in sources.given]
    with working_folder() as scratch, Engine(workers) as engine, closing(Spool(scratch / "spool")) as spool:
        reading = _reading(newest, files, replace(options, assume_covered=True), scratch, spool, engine)
        report = gather(files, {}, reading, spool, engine, progress)
        report.notes = [*sources.notes]
        _excuse_sequences(files, report)
        settle_names(spool, files, sources.files, newest, options, report)
        describe(spool, [given.path for given in files], options, report, sources.listing, engine)
        report.version = newest.version
        report.plan = plan_of(spool, sources, options, len(newest.reference.lengths), report)
    return report


def _excuse_sequences(files: list[PlannedInput], report: LoadReport) -> None:
    """A sample whose consensus cannot be used, such as one of only N, still loads from its reads or calls."""
    called = {given.name or given.label for given in files if given.kind is not CONSENSUS}
    extra = {str(given.path) for given in files if given.kind is CONSENSUS and given.name in called}
    if unused := [str(rejection) for rejection in report.rejected if rejection.file in extra]:
        report.notes.append(f"Loaded without their consensus as a sequence: {some_of(unused, 3)}.")
        report.rejected = [rejection for rejection in report.rejected if rejection.file not in extra]


def _reading(
    newest: Snapshot, files: list[PlannedInput], options: LoadOptions, scratch: Path, spool: Spool, engine: Engine
) -> Reading:
    reference = newest.reference
    if not engine.shares_environment:
        reference = copied_reference(reference, scratch / "reference")
    genome = None
    if any(own.raw for own in files):
        from mutstore.reads.fastq.alignment import AlignerGenome

        genome = AlignerGenome.written(reference, scratch / "reference.fa")
    annotation = newest.annotation.on(reference)
    ploidy = read_ploidy(newest.store, reference)
    return Reading(reference, newest.settings.min_depth, options, scratch, spool.folder, annotation, genome, ploidy)


def _commit(
    write: StoreWrite, summary: str, kept: list[IndexedVcf], outcome: SampleChanges, scratch: Path, report: LoadReport
) -> None:
    has_changed = bool(report.added or report.replaced)
    if back := report.brought_back:
        report.notes.append(f"Withdrawn samples that `replace=True` brought back: {len(back):,} ({some_of(back)}).")
    keeping = VcfArchive(write.handle, outcome, has_changed, scratch) if kept or outcome.recalled else None
    if keeping:
        report.notes += keeping.stage(kept)
    if has_changed:
        report.version = write.commit(summary, report.added, report.replaced)
    if keeping and outcome.recalled:
        with suppress(StoreError):  # the load has committed, and the next one tidies up as well
            keeping.finish()


def _check(files: list[PlannedInput], options: LoadOptions) -> None:
    """Refuses what can be refused before any long work."""
    if not files:
        raise UsageError("name at least one file to load. Index files are passed over")
    present = {own.kind for own in files}
    options.parsed_date()
    if options.save_bam and not any(own.raw for own in files):
        raise UsageError("`save_bam=` applies to FASTQ, Qseq, prq or unaligned BAM files, and this load has none")
    if not options.keep_vcfs and VCF not in present:
        raise UsageError("`keep_vcfs=False` applies to VCF or BCF files, and this load has none")
    if options.preset or options.quality_encoding:
        from mutstore.loaders.fastq.loader import check_choices

        check_choices(options)
    if not 0 <= options.fraction_in_reads <= 1:
        raise UsageError("`min_fraction=` must lie between 0 and 1, such as 0.03 for 3%")
    for option, kinds in _NEEDS_A_FILE.items():
        is_set = getattr(options, option) != getattr(LoadOptions, option)
        if is_set and not any(option in kind.options for kind in present):
            raise UsageError(f"`{option}=` applies to {kinds} files, and this load has none")
    if NEXTCLADE not in present:  # such a table is its own sheet
        options.check_columns()


def _refusal(report: LoadReport, options: LoadOptions, usable: bool) -> str | None:
    if not usable:
        return "nothing was loaded, since every record was rejected"
    if options.strict and report.rejected:
        return "nothing was loaded, since `strict=True` allows no rejected record"
    return None
