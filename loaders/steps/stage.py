"""The second half of a load: workers write the spool's samples to the store, a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import some_of
from mutstore.files.versions import read_files
from mutstore.genome.dates import SampleDate
from mutstore.genome.pieces import Layer
from mutstore.genome.sample import SampleSource
from mutstore.loaders.batches import staged_by_workers
from mutstore.loaders.cluster import with_cassandra_login
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.file_selection.plan import PlannedInput
from mutstore.loaders.kinds import BAM, VCF, evidence_rank
from mutstore.loaders.report import FirstFew, LoadReport, Rejection
from mutstore.loaders.steps.assemble import Input, assemble, left_out
from mutstore.loaders.steps.spool import read_batch
from mutstore.loaders.vcf.archive import ReplacedContigs, SampleChanges
from mutstore.store.settings import StoreSettings
from mutstore.store.withdrawals import listed_withdrawals
from mutstore.store.writing import SampleRevision, WriteHandle


def inputs_of(files: list[PlannedInput], options: LoadOptions, settings: StoreSettings) -> list[Input]:
    inputs, release = [], version("mutstore")
    # A file in which nothing was read can be about only one contig if there is no other.
    contigs = tuple(settings.reference.lengths) if len(settings.reference.lengths) == 1 else ()
    for own in files:
        values = {name: getattr(options, name) for name in own.kind.options}
        values |= {flag: values.get(flag) or None for flag in ("mark_duplicates", "raw_counts", "assume_covered")}
        if "coverage" in values:
            names = dict.fromkeys(each.path.name for each in chain.from_iterable(own.coverage.values()))
            values["coverage"] = some_of(list(names), 8) or None
        if "min_fraction" in values:
            values["min_fraction"] = (
                options.fraction_in_reads if own.kind.name == BAM.name else options.fraction_in_calls
            )
        used = {
            name: value.name if isinstance(value, Path) else value
            for name, value in values.items()
            if value is not None
        }
        file = some_of([path.name for path in own.paths()], 8)
        inputs.append(
            Input(
                str(own.path),
                SampleSource(file, own.kind.name, contigs, 0.0, False, used, release),
                evidence_rank(own.kind),
            )
        )
    return inputs


class _Staged(NamedTuple):
    added: int
    replaced: int
    unchanged: int
    rejected: list[Rejection]
    extended: list[str]
    returned: list[str]
    outcome: SampleChanges


@dataclass(frozen=True)
class Staging:
    """It compares with the version that the write builds on, so a batch that is staged again gives the same answer."""

    handle: WriteHandle
    spool: Path
    inputs: list[Input]
    replace: bool
    date: SampleDate

    def __call__(self, batch: range) -> _Staged:
        base, samples = self.handle.base, list(read_batch(self.spool, batch))
        stored = base.find([sample.name for sample in samples], with_withdrawn=True)
        withdrawals = {name: version for name, version in listed_withdrawals(base).items() if name not in stored}
        withdrawals |= {name: base.version_of(stored.pop(name)) for name in list(stored) if stored[name].withdrawn}
        verdicts = [
            left_out(sample, self.inputs, withdrawals[sample.name])
            if sample.name in withdrawals and not self.replace
            else assemble(sample, self.inputs, stored.get(sample.name), self.replace, self.date)
            for sample in samples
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
        outcome = SampleChanges(added, {r.sample.name: recalled for r in older if (recalled := _recalled(r)).changed})
        return _Staged(len(revisions) - replaced, replaced, unchanged, rejected, extended, returned, outcome)


def _recalled(revision: SampleRevision) -> ReplacedContigs:
    sample, previous, kept = revision
    given = {contig for source in sample.sources for contig in source.contigs} - {piece.contig for piece in kept}
    if previous is None:
        return ReplacedContigs(frozenset(given), frozenset(given))
    before = {piece[:4] for piece in previous.pieces if piece.layer is Layer.CALLS and piece.contig in given}
    after = {piece[:4] for piece in sample.pieces if piece.layer is Layer.CALLS}
    return ReplacedContigs(frozenset(given), frozenset(contig for _, contig, _, _ in before ^ after))


def stage(
    staging: Staging, batches: list[range], engine: Engine, has_vcfs: bool, progress: Progress, report: LoadReport
) -> SampleChanges:
    work: Callable[[range], _Staged] = (
        staging if engine.shares_environment else with_cassandra_login(staging, staging.spool / "login")
    )
    # Only stored files need to be told which samples were replaced.
    has_files = cache(lambda: has_vcfs or bool(read_files(staging.handle.base.store)))
    alike: dict[ReplacedContigs, ReplacedContigs] = {}
    extended, outcome = FirstFew(), SampleChanges()
    with staged_by_workers(work, batches, engine, progress, "Storing") as results:
        for staged in results:
            report.added += staged.added
            report.replaced += staged.replaced
            report.unchanged += staged.unchanged
            report.rejected += staged.rejected
            report.brought_back += staged.returned
            extended.extend(staged.extended)
            outcome.added |= staged.outcome.added
            if staged.outcome.recalled and has_files():
                outcome.recalled |= {n: alike.setdefault(own, own) for n, own in staged.outcome.recalled.items()}
    if extended.count:
        report.notes.append(f"These count as replaced, and keep what was stored on other contigs: {extended}.")
    return outcome
