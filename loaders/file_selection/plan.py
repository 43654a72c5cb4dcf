"""Turns the arguments of a load into the things to read: files, data sets, and samples of raw reads."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mutstore.errors import InputError, UsageError, some_of
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import CoverageFile, LoadOptions
from mutstore.loaders.fastq.file_names import parse_fastq_name
from mutstore.loaders.fastq.grouping import USE_A_SHEET, RawSample, check_for_copies, group_by_file_names
from mutstore.loaders.fastq.sample_sheet import FastqSheet, group_by_sheet
from mutstore.loaders.file_selection.best_files import choose, pass_over_raw_reads
from mutstore.loaders.file_selection.coverage_files import coverage_for
from mutstore.loaders.file_selection.file_samples import name_samples
from mutstore.loaders.file_selection.files import InputFile, files_in, given_as_coverage, is_data_set, named_file
from mutstore.loaders.kinds import BAM, CONSENSUS, FASTQ, IVAR, NEXTCLADE, UNALIGNED_BAM, VCF, InputKind, kind_of

if TYPE_CHECKING:
    from mutstore.reads.depth.source import ToolChain


# JOINED: What a load says of the files that it took and passed over.


_PLURALS = {
    BAM: "alignment files",
    VCF: "VCFs",
    IVAR: "iVar tables",
    CONSENSUS: "FASTA files",
    NEXTCLADE: "Nextclade tables",
    None: "files of coverage",
}


def remarks(files: Sequence[InputFile], raw_files: int, others: Sequence[Path]) -> Iterator[str]:
    counts = Counter(_PLURALS[file.kind] for file in files if file.folder and not file.passed_over)
    if counts:
        folders = some_of(list(dict.fromkeys(str(file.folder) for file in files if file.folder)), 3)
        kinds = Counter({"files of raw reads": raw_files}) + counts
        listed = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.items())
        yield f"Taken from {folders}: {listed}."
    passed_over = defaultdict(list)
    for file in files:
        passed_over[file.passed_over].append(file.path.name)
    passed_over["no input of a load"] += [path.name for path in others]
    yield from (f"Passed over ({why}): {some_of(names, 3)}." for why, names in passed_over.items() if why and names)
    loaded = {file.sample for file in files if file.kind and not file.passed_over}
    if not raw_files and all(file.is_lone or file.passed_over or not file.kind for file in files):
        # Its depths are often all that a pipeline leaves of a sample that failed.
        failed = (
            file.sample for file in files if (file.layout and file.layout.is_measured) or not (file.kind or file.layout)
        )
        if names := sorted(set(failed) - loaded - {""}):
            yield f"Not loaded, since they have no reads, calls or consensus that can be used: {some_of(names)}."


class PlannedInput(NamedTuple):
    path: Path  # the first, if there are several
    kind: InputKind
    raw: RawSample | None = None
    chain: "ToolChain | None" = None
    name: str = ""  # these three are the `Job`'s
    coverage: Mapping[str, tuple[CoverageFile, ...]] = {}
    more: tuple[Path, ...] = ()

    @property
    def label(self) -> str:
        return self.raw.name if self.raw else self.path.name

    def paths(self) -> list[Path]:
        return self.raw.paths() if self.raw else [self.path, *self.more]

    def size(self) -> int:
        return 1 if self.chain else max(sum(path.stat().st_size for path in self.paths()), 1)


@dataclass
class LoadPlan:
    given: list[PlannedInput] = field(default_factory=list)
    listing: FastqSheet | None = None
    notes: list[str] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)  # all that were looked at, but raw reads that are used


def plan_load(arguments: Sequence["Path | ToolChain"], options: LoadOptions, reference: Reference) -> LoadPlan:
    sources, others = LoadPlan(), list[Path]()
    files = _files([path for path in arguments if isinstance(path, Path)], options, reference, others)
    pass_over_raw_reads(files)
    raw = [file for file in files if file.kind in (FASTQ, UNALIGNED_BAM) and not file.passed_over]
    raw_samples = _raw_samples(raw, bool(arguments), sources, options)
    sources.files = files = [file for file in files if file.kind not in (FASTQ, UNALIGNED_BAM) or file.passed_over]
    folders = {file.path: file.folder for file in raw}
    with_raw = files + [
        InputFile(given.path, folders.get(given.path), given.kind, is_lone=True, sample=given.label)
        for given in raw_samples
    ]
    coverage_files = list(given_as_coverage(options, reference))
    sources.notes += name_samples([*with_raw, *coverage_files], options, reference)
    joined = choose(with_raw, bool(options.metadata), reference)
    coverage = coverage_for(files, coverage_files, options, reference, sources.notes)
    sources.given += [
        PlannedInput(chain.name, BAM, chain=chain) for chain in dict.fromkeys(arguments) if not isinstance(chain, Path)
    ]
    completing = {other for several in joined.values() for other in several}
    for file in files:
        if file.kind and not file.passed_over and file not in completing:
            more = tuple(other.path for other in joined.get(file, ()))
            sources.given.append(
                PlannedInput(file.path, file.kind, None, None, file.sample, coverage.get(file, {}), more)
            )
    sources.given += raw_samples
    sources.notes[:0] = remarks(files, len(raw), others)
    if not sources.given and (folder := next((file.folder for file in files if file.folder), None)):
        raise InputError(folder, f"nothing in this folder can be loaded. {' '.join(sources.notes)}")
    return sources


def _files(paths: list[Path], options: LoadOptions, reference: Reference, others: list[Path]) -> list[InputFile]:
    files: dict[Path, InputFile] = {}  # a file may be both named and in a folder
    for path in dict.fromkeys(paths):
        found = list(files_in(path, options, reference, others)) if path.is_dir() and not is_data_set(path) else []
        if not found and (file := named_file(path, options, reference)):
            files[path.absolute()] = file
        for file in found:
            files.setdefault(file.path.absolute(), file)
    return list(files.values())


def _raw_samples(
    files: list[InputFile], has_arguments: bool, sources: LoadPlan, options: LoadOptions
) -> list[PlannedInput]:
    found = [file.path for file in files if file.kind is FASTQ]
    raw = {path.resolve(): path for path in found}  # by where they really are, so that none counts twice
    if links := [f"{path} (as {kept})" for path in found if (kept := raw[path.resolve()]).name != path.name]:
        sources.notes.append(f"Files that are here under two names were read once: {some_of(links, 3)}.")
    if options.metadata and (raw or not has_arguments):
        sources.listing = group_by_sheet(
            options.metadata, options.id_column, list(raw.values()) if has_arguments else None
        )
    given = [
        PlannedInput(sample.paths()[0], FASTQ, sample) for sample in _samples(list(raw.values()), sources, options)
    ]
    if unaligned := {file.path.resolve(): file.path for file in reversed(files) if file.kind is UNALIGNED_BAM}:
        given += _unaligned(list(unaligned.values())[::-1], given, sources, options)
    return given


def _unaligned(
    paths: list[Path], fastq: list[PlannedInput], sources: LoadPlan, options: LoadOptions
) -> list[PlannedInput]:
    from mutstore.loaders.unaligned_bam.grouping import samples_of

    others = {given.label: given.path for given in fastq}
    samples = samples_of(paths, sources.notes, are_alone=not others)
    if options.sample and len(others) + len(samples) > 1:
        several = some_of([*(path.name for path in others.values()), *(sample.name for sample in samples)])
        raise UsageError(f"`sample=` names one sample, and these files hold {several}. Load them one by one")
    for sample in samples:
        if sample.name in others:
            cause = f"it and {others[sample.name]} both hold raw reads of {sample.name}, perhaps the same"
            raise InputError(sample.paths()[0], f"{cause}. Leave one out")
    samples = [sample._replace(name=options.sample or sample.name) for sample in samples]
    sources.notes += _remarks(samples, set())
    return [PlannedInput(sample.paths()[0], UNALIGNED_BAM, sample) for sample in samples]


def _samples(paths: list[Path], sources: LoadPlan, options: LoadOptions) -> list[RawSample]:
    listed = sources.listing.samples if sources.listing else []
    taken = {path for sample in listed for path in sample.paths()}
    unlisted = [parse_fastq_name(path) for path in paths if path not in taken]
    # A shell's `*` brings these along. Given alone, they are wanted.
    if listed or not all(file.aside for file in unlisted):
        aside = defaultdict(list)
        for file in unlisted:
            aside[file.aside].append(file.path.name)
        sources.notes += [f"Passed over as {why}: {some_of(names, 3)}." for why, names in aside.items() if why]
        unlisted = [file for file in unlisted if not file.aside]
    places = {(file.sample, file.origin): file.path for file in map(parse_fastq_name, sorted(taken))}
    for file in unlisted:
        if alike := places.get((file.sample, file.origin)):
            cause = f"it is named as a lane, part or mate of {alike}, but the sheet does not list it"
            raise InputError(file.path, f"{cause}. Add it to the sheet, or leave it out")
    others = group_by_file_names(file.path for file in unlisted)
    names = {sample.name for sample in listed}
    for sample in others:
        if sample.name in names:
            cause = f"it is named for the sample {sample.name}, but the sheet lists other files for that"
            raise InputError(sample.paths()[0], f"{cause}. Add it to the sheet, or leave it out")
    if sources.listing and others:
        files = some_of([file.path.name for file in unlisted], 3)
        sources.notes.append(f"Files that the sheet does not list were grouped by their names: {files}.")
    samples = [*listed, *others]
    for sample in samples:
        if stray := next((path for path in sample.paths() if kind_of(path) is not FASTQ), None):
            raise InputError(stray, "this is not FASTQ, Qseq or prq")
        check_for_copies(sample)
    if options.sample and len(samples) > 1:
        several = some_of([sample.name for sample in samples])
        raise UsageError(f"`sample=` names one sample, and these files are named for {several}. {USE_A_SHEET}")
    samples = [sample._replace(name=options.sample or sample.name) for sample in samples]
    sources.notes += _remarks(samples, {file.path for file in unlisted if file.mate == 1 and not file.unmarked})
    return samples


def _remarks(samples: list[RawSample], named_first: set[Path]) -> Iterator[str]:
    """What is usual, but is also how a wrong name or an unfinished copy would look."""
    if joined := [f"{sample.name} ({len(sample.paths())} files)" for sample in samples if _is_joined(sample)]:
        yield f"Samples joined from several lanes or parts: {some_of(joined)}."
    if lone := [own.name for own in samples if any(named_first.intersection(lane.others) for lane in own.lanes)]:
        yield f"Samples with a file of read 1 and none of read 2: {some_of(lone)}."
    if empty := [path.name for sample in samples for path in sample.paths() if not path.stat().st_size]:
        yield f"Empty files: {some_of(empty)}."


def _is_joined(sample: RawSample) -> bool:
    return sum(len(lane.firsts) + len(lane.others) for lane in sample.lanes) > 1
