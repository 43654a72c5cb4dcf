"""The first half of a load: reads every file into the spool."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mutstore.engine.pool import Engine
from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.genome.annotation import Annotation
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.loaders.contract import Finding, Found, Job, LoadOptions, Rejected
from mutstore.loaders.raw_sheet import Listing
from mutstore.loaders.report import LoadReport, Rejection
from mutstore.loaders.sources import Given
from mutstore.loaders.spool import Spool

if TYPE_CHECKING:
    from mutstore.raw.aligning import Genome

# Files up to this size go to the workers whole when there are several; a larger one has all the workers to itself.
_SMALL_FILE_BYTES = 4 << 20
_FILES_WORTH_A_POOL = 4


@dataclass(frozen=True)
class Reading:
    """What is the same for every file of a load."""

    reference: Reference
    min_depth: int
    options: LoadOptions
    scratch: Path
    annotation: Annotation
    genome: "Genome | None"  # to align raw reads to, if there are any
    bams: dict[str, Path]  # where their alignments are to be saved, by sample

    def findings(self, given: Given, engine: Engine, advance: Callable[[float], None]) -> Iterator[Finding]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as own:
            job = Job(
                given.path, self.reference, self.min_depth, self.options, engine, Path(own), advance, self.annotation
            )
            read = given.kind.reader()
            if given.raw:
                yield from read(job, given.raw, self.genome, self.bams.get(given.raw.name))
            else:
                yield from read(job, chain=given.chain) if given.chain else read(job)

    def small_file(self, given: Given) -> list[Finding]:
        return list(self.findings(given, Engine(1), lambda share: None))

    def is_small(self, given: Given) -> bool:
        # A worker would build an index of its own, and the size of a data set is not known.
        if given.chain or given.path.is_dir() or (given.raw and self.reference.total_length > REGION_SIZE):
            return False
        return given.size() <= _SMALL_FILE_BYTES


def gather(files: list[Given], reading: Reading, spool: Spool, engine: Engine, progress: Progress) -> LoadReport:
    report = LoadReport()
    noted: defaultdict[str, list[str]] = defaultdict(list)

    def take(number: int, findings: Iterable[Finding]) -> None:
        path, nothing = files[number].path, True
        rejected = []
        for finding in findings:
            if isinstance(finding, Found):
                spool.add(number, finding)
                nothing = False
            elif isinstance(finding, Rejected):
                rejected.append(finding)
            else:
                noted[finding.text].append(files[number].label)
        for name, place, reason in rejected:
            spool.drop(name, number, place)
            report.rejected.append(Rejection(str(path), place, name, reason))
        if nothing and not rejected:
            raise InputError(path, "the file holds no sample")

    sizes = [given.size() for given in files]
    small = [number for number, given in enumerate(files) if reading.is_small(given)]
    small = small if len(small) >= _FILES_WORTH_A_POOL else []
    total, done = sum(sizes), 0
    with progress.task("Reading") as advance:
        for number, found in zip(small, engine.map(reading.small_file, [files[n] for n in small]), strict=True):
            take(number, found)
            done += sizes[number]
            advance(done / total)
        for number in sorted(set(range(len(files))).difference(small)):
            within = partial(_advance_within, advance, done / total, sizes[number] / total)
            take(number, reading.findings(files[number], engine, within))
            done += sizes[number]
    report.notes += [f"{some_of(names, 3)}: {text}" for text, names in noted.items()]
    return report


def _advance_within(advance: Callable[[float], None], before: float, weight: float, share: float) -> None:
    advance(before + weight * share)


def describe(
    spool: Spool, paths: list[Path], options: LoadOptions, report: LoadReport, listing: Listing | None
) -> None:
    """Gives each sample the date and metadata that the sheet has for it."""
    if options.metadata is None or not (names := spool.names()):
        return
    from mutstore.loaders.metadata import match_sheet

    if listing:
        options = replace(options, id_column=listing.id_column)
    matched = match_sheet(options, names, listing.file_columns if listing else ())
    for name in names:
        if reason := matched.rejected.get(name):
            for file, place in spool.places(name):
                spool.drop(name, file, place)
                report.rejected.append(Rejection(str(paths[file]), place, name, reason))
        elif row := matched.get(name):
            spool.describe(name, row[0] if matched.has_dates else None, row[1])
    report.notes += matched.notes
    report.without_metadata = matched.unmatched_names
    # A sample that was rejected is reported as that, not once more as an id without a sample.
    rejected = {word for record in report.rejected for word in (record.sample, *record.sample.split()[:1])}
    report.without_sample = [id for id in matched.unmatched_ids if id not in rejected]
    if names := report.without_metadata:
        report.notes.append(f"Samples with no row in the sheet: {len(names):,} ({some_of(names)}).")
    if ids := report.without_sample:
        count = matched.unmatched_id_count - len(matched.unmatched_ids) + len(ids)
        report.notes.append(
            f"Ids in the sheet that match no sample: {count:,} ({', '.join(ids[:5])}{', ...' * (count > 5)})."
        )
