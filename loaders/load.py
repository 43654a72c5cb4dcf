"""A load: reads all the files, then stores their samples as one new version."""

import tempfile
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import InputError, StoreError, UsageError, some_of
from mutstore.formats.date_spellings import parse_date
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.pieces import Layer
from mutstore.genome.sample import Source
from mutstore.loaders.assemble import Input, assemble, left_out
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.gather import Reading, describe, gather
from mutstore.loaders.keeping import Keeping, Outcome, Recalled
from mutstore.loaders.keeping_inputs import Prepared, Ready
from mutstore.loaders.kinds import NEXTCLADE, RAW, VCF
from mutstore.loaders.report import LoadError, LoadReport, Rejection
from mutstore.loaders.saving import bam_drafts
from mutstore.loaders.sources import Given, Sources, sources_of
from mutstore.loaders.spool import Spool, read_batch
from mutstore.store.protocol import Store
from mutstore.store.settings import Settings
from mutstore.store.snapshot import Snapshot
from mutstore.store.writing import Handle, Revision, Write, begin

if TYPE_CHECKING:
    from mutstore.depth.source import Chain
    from mutstore.raw.aligning import Genome

# An option that no file of a load can use is a mistake, and ignoring it would give numbers the user did not ask for.
_NEEDS_A_FILE = {"aligned": "FASTA", "coverage": "VCF, iVar or Nextclade"}
_NEEDS_A_FILE |= dict.fromkeys(
    ["primers", "min_base_quality", "min_mapping_quality", "mark_duplicates"], "BAM, CRAM, SAM or FASTQ"
)
_NEEDS_A_FILE |= dict.fromkeys(["preset", "quality_encoding", "min_bases_per_read"], "FASTQ, Qseq or prq")


def load(
    store: Store,
    settings: Settings,
    inputs: Sequence["Path | Chain"],
    options: LoadOptions,
    engine: Engine,
    progress: Progress,
) -> LoadReport:
    for path in (options.metadata, options.primers, options.coverage):
        if path and not path.is_file():
            raise InputError(path, "no such file")
    sources = sources_of(inputs, options)
    _check(sources.given, options)
    rejected: set[str] = set()
    with bam_drafts(options.save_bam, sources.given, rejected) as bams:
        report = _load(store, settings, sources, bams, options, engine, progress)
        rejected.update(rejection.sample for rejection in report.rejected)
    return report


def _load(
    store: Store,
    settings: Settings,
    sources: Sources,
    bams: dict[str, Path],
    options: LoadOptions,
    engine: Engine,
    progress: Progress,
) -> LoadReport:
    files, date = sources.given, option_date(options)
    with tempfile.TemporaryDirectory(prefix="mutstore-") as scratch, closing(Spool(Path(scratch, "spool"))) as spool:
        annotation, genome = Snapshot(store, settings).annotation, _genome(files, settings, Path(scratch))
        reading = Reading(settings.reference, settings.min_depth, options, Path(scratch), annotation, genome, bams)
        report = gather(files, reading, spool, engine, progress)
        report.notes[:0] = sources.notes
        describe(spool, [own.path for own in files], options, report, sources.listing)
        batches = list(spool.batches())
        if options.sample and sum(map(len, batches)) > 1:
            raise UsageError("--sample names one sample, and these files hold several")
        if refusal := _refusal(report, options, usable=bool(batches)):
            report.version = Snapshot(store, settings).version
            raise LoadError(refusal, report)
        vcfs = spool.names_by_file({number for number, own in enumerate(files) if own.kind is VCF})
        prepared = Prepared({files[n].path: names for n, names in vcfs.items()}, Path(scratch), engine, progress)
        with begin(store, settings, progress) as write:
            report.version = write.handle.base.version
            staging = _Staging(write.handle, spool.path, _inputs(files, options, settings), options.replace, date)
            outcome = _stage(staging, batches, engine, progress, report)
            refusal = _refusal(report, options, usable=bool(report.added or report.replaced or report.unchanged))
            if not refusal:
                summary = f"load {some_of([own.label for own in files])}"
                _commit(write, summary, prepared.accepted(report), outcome, Path(scratch), report)
    if refusal:
        report.added, report.replaced, report.brought_back = 0, 0, []
        raise LoadError(refusal, report)
    return report


def _genome(files: list[Given], settings: Settings, scratch: Path) -> "Genome | None":
    if not any(own.raw for own in files):
        return None
    from mutstore.raw.aligning import Genome

    return Genome.written(settings.reference, scratch / "reference.fa")


def _commit(write: Write, summary: str, kept: list[Ready], outcome: Outcome, scratch: Path, report: LoadReport) -> None:
    has_changed = bool(report.added or report.replaced)
    if back := report.brought_back:
        report.notes.append(f"Withdrawn samples that --replace brought back: {len(back):,} ({some_of(back)}).")
    keeping = Keeping(write.handle, outcome, has_changed, scratch) if kept or outcome.recalled else None
    if keeping:
        report.notes += keeping.stage(kept)
    if has_changed:
        report.version = write.commit(summary, report.added, report.replaced)
    if keeping and outcome.recalled:
        with suppress(StoreError):  # the load has committed, and the next one tidies up as well
            keeping.finish()


def _check(files: list[Given], options: LoadOptions) -> None:
    """Refuses what can be refused before any long work."""
    if not files:
        raise UsageError("name at least one file to load. Index files are passed over")
    present = {own.kind for own in files}
    if options.save_bam and RAW not in present:
        raise UsageError("--save-bam applies to FASTQ, Qseq or prq files, and this load has none")
    if options.preset or options.quality_encoding:
        from mutstore.loaders.raw_reads import check_choices

        check_choices(options)
    if not 0 <= options.min_fraction <= 1:
        raise UsageError("--min-fraction must lie between 0 and 1, such as 0.03 for 3%")
    for option, kinds in _NEEDS_A_FILE.items():
        is_set = getattr(options, option) != getattr(LoadOptions, option)
        if is_set and not any(option in kind.options for kind in present):
            raise UsageError(f"--{option.replace('_', '-')} applies to {kinds} files, and this load has none")
    if (options.id_column or options.date_column) and not options.metadata and NEXTCLADE not in present:
        raise UsageError("--id-column and --date-column name columns of a sheet. Give it with --metadata")


def option_date(options: LoadOptions) -> SampleDate:
    try:
        return UNDATED if options.date is None else parse_date(options.date, options.date_format)
    except ValueError as error:
        raise UsageError(f"--date {options.date}: {error}") from error


def _refusal(report: LoadReport, options: LoadOptions, usable: bool) -> str | None:
    if not usable:
        return "nothing was loaded, since every record was rejected"
    if options.strict and report.rejected:
        return "nothing was loaded, since --strict allows no rejected record"
    return None


def _inputs(files: list[Given], options: LoadOptions, settings: Settings) -> list[Input]:
    inputs, release = [], version("mutstore")
    # A file in which nothing was read can be about only one contig if there is no other.
    contigs = tuple(settings.reference.lengths) if len(settings.reference.lengths) == 1 else ()
    for own in files:
        values = {name: getattr(options, name) for name in own.kind.options}
        values["mark_duplicates"] = values.get("mark_duplicates") or None
        used = {
            name: value.name if isinstance(value, Path) else value
            for name, value in values.items()
            if value is not None
        }
        file = some_of([path.name for path in own.paths()], 8)
        inputs.append(Input(str(own.path), Source(file, own.kind.name, contigs, 0.0, False, used, release)))
    return inputs


class _Staged(NamedTuple):
    added: int
    replaced: int
    unchanged: int
    rejected: list[Rejection]
    extended: list[str]
    returned: list[str]
    outcome: Outcome


@dataclass(frozen=True)
class _Staging:
    handle: Handle
    spool: Path
    inputs: list[Input]
    replace: bool
    date: SampleDate

    def __call__(self, names: list[str]) -> _Staged:
        base = self.handle.base
        stored = base.find(names, with_withdrawn=True)
        withdrawals = {name: base.version_of(stored.pop(name)) for name in list(stored) if stored[name].withdrawn}
        verdicts = [
            left_out(sample, self.inputs, withdrawals[sample.name])
            if sample.name in withdrawals and not self.replace
            else assemble(sample, self.inputs, stored.get(sample.name), self.replace, self.date)
            for sample in read_batch(self.spool, names)
        ]
        revisions = [verdict.revision for verdict in verdicts if verdict.revision]
        self.handle.stage(revisions)
        replaced = sum(revision.previous is not None for revision in revisions)
        rejected = [rejection for verdict in verdicts for rejection in verdict.rejected]
        extended = [revision.sample.name for revision in revisions if revision.kept]
        returned = [revision.sample.name for revision in revisions if revision.sample.name in withdrawals]
        unchanged = sum(verdict.unchanged for verdict in verdicts)
        added = {
            r.sample.name for r in revisions if any(s.kind == VCF.name for s in r.sample.sources) and not r.previous
        }
        older = (r for r in revisions if r.previous or r.sample.name in withdrawals)
        outcome = Outcome(added, {r.sample.name: recalled for r in older if (recalled := _recalled(r)).changed})
        return _Staged(len(revisions) - replaced, replaced, unchanged, rejected, extended, returned, outcome)


def _recalled(revision: Revision) -> Recalled:
    sample, previous, kept = revision
    given = {contig for source in sample.sources for contig in source.contigs} - {piece.contig for piece in kept}
    if previous is None:
        return Recalled(frozenset(given), frozenset(given))
    before = {piece[:4] for piece in previous.pieces if piece.layer is Layer.CALLS and piece.contig in given}
    after = {piece[:4] for piece in sample.pieces if piece.layer is Layer.CALLS}
    return Recalled(frozenset(given), frozenset(contig for _, contig, _, _ in before ^ after))


def _stage(
    staging: _Staging, batches: list[list[str]], engine: Engine, progress: Progress, report: LoadReport
) -> Outcome:
    extended: list[str] = []
    outcome = Outcome()
    try:
        with progress.task("Storing") as advance:
            for done, staged in enumerate(engine.map(staging, batches), 1):
                report.added += staged.added
                report.replaced += staged.replaced
                report.unchanged += staged.unchanged
                report.rejected += staged.rejected
                extended += staged.extended
                report.brought_back += staged.returned
                outcome.added |= staged.outcome.added
                outcome.recalled |= staged.outcome.recalled
                advance(done / len(batches))
    finally:
        engine.stop()  # no worker may still be writing when the lease passes on
    if extended:
        report.notes.append(f"These count as replaced, and keep what was stored on other contigs: {some_of(extended)}.")
    return outcome
