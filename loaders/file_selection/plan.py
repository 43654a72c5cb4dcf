"""Turns the arguments of a load into a plan: the inputs to read, each with its sample's name and its coverage."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mutstore.errors import InputError, UsageError, some_of
from mutstore.genome.reference import Reference
from mutstore.loaders.batches import group_by
from mutstore.loaders.contract import CoverageFile, LoadOptions
from mutstore.loaders.fastq.file_names import parse_fastq_name
from mutstore.loaders.fastq.grouping import USE_A_SHEET, RawSample, check_for_copies, group_by_file_names
from mutstore.loaders.fastq.sample_sheet import FastqSheet, group_by_sheet
from mutstore.loaders.file_selection.best_files import choose_best_files, pass_over_raw_reads
from mutstore.loaders.file_selection.coverage_files import assign_coverage
from mutstore.loaders.file_selection.file_samples import name_samples
from mutstore.loaders.file_selection.files import (
    EMPTY_OR_UNREADABLE,
    InputFile,
    files_in,
    files_of_coverage_option,
    is_adam_folder,
    named_file,
)
from mutstore.loaders.kinds import (
    BAM,
    CONSENSUS,
    EMPTY_FILE,
    FASTQ,
    IVAR,
    NEXTCLADE,
    RAW_READ_KINDS,
    UNALIGNED_BAM,
    VCF,
    InputKind,
    kind_of,
)

if TYPE_CHECKING:
    from mutstore.reads.depth.source import ToolChain

_PLURALS = {
    BAM: "alignment files",
    VCF: "VCFs",
    IVAR: "iVar tables",
    CONSENSUS: "FASTA files",
    NEXTCLADE: "Nextclade tables",
    EMPTY_FILE: "empty files of controls",
    None: "files of coverage",
}


class PlannedInput(NamedTuple):
    """What one call of a loader reads: a file, the files of one sample's raw reads, or a dataset of `open_reads`."""

    path: Path  # the first, if there are several
    kind: InputKind
    raw_sample: RawSample | None = None
    chain: "ToolChain | None" = None
    # These three go into the `LoaderJob`.
    sample_name: str = ""
    coverage: Mapping[str, tuple[CoverageFile, ...]] = {}
    extra_vcfs: tuple[Path, ...] = ()

    @property
    def label(self) -> str:
        """What notes call it."""
        return self.raw_sample.name if self.raw_sample else self.path.name

    def paths(self) -> list[Path]:
        return self.raw_sample.paths() if self.raw_sample else [self.path, *self.extra_vcfs]

    def size(self) -> int:
        """Its bytes, for sharing out work and showing progress. At least 1, since a chain's size is not known."""
        return 1 if self.chain else max(sum(path.stat().st_size for path in self.paths()), 1)


@dataclass
class LoadPlan:
    inputs: list[PlannedInput] = field(default_factory=list)
    fastq_sheet: FastqSheet | None = None  # if the metadata sheet lists FASTQ files
    notes: list[str] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)  # all that were found, except raw reads that load


def plan_load(arguments: Sequence["Path | ToolChain"], options: LoadOptions, reference: Reference) -> LoadPlan:
    plan = LoadPlan()
    unusable: list[Path] = []
    all_files = _find_files([path for path in arguments if isinstance(path, Path)], options, reference, unusable)
    pass_over_raw_reads(all_files)
    raw_files = [file for file in all_files if file.kind in RAW_READ_KINDS and not file.passed_over]
    plan.files = [file for file in all_files if file.kind not in RAW_READ_KINDS or file.passed_over]
    raw_inputs = _raw_read_inputs(raw_files, bool(arguments), plan, options)

    # From here on one file stands for each sample of raw reads, so that the sample's other files give way to it.
    folders = {file.path: file.folder for file in raw_files}
    candidates = plan.files + [
        InputFile(raw.path, folders.get(raw.path), raw.kind, has_one_sample=True, sample=raw.label)
        for raw in raw_inputs
    ]
    coverage_files = list(files_of_coverage_option(options, reference))
    plan.notes += name_samples([*candidates, *coverage_files], options, reference)
    extra_vcfs = choose_best_files(candidates, bool(options.metadata), reference)
    coverage = assign_coverage(plan.files, coverage_files, options, reference, plan.notes)

    _take_empty_controls(candidates, options)

    chains = [argument for argument in dict.fromkeys(arguments) if not isinstance(argument, Path)]
    plan.inputs += [PlannedInput(chain.name, BAM, chain=chain) for chain in chains]
    read_with_another = {vcf for vcfs in extra_vcfs.values() for vcf in vcfs}
    for file in plan.files:
        if file.kind and not file.passed_over and file not in read_with_another:
            planned = PlannedInput(
                file.path,
                file.kind,
                sample_name=file.sample,
                coverage=coverage.get(file, {}),
                extra_vcfs=tuple(vcf.path for vcf in extra_vcfs.get(file, ())),
            )
            plan.inputs.append(planned)
    plan.inputs += raw_inputs

    plan.notes[:0] = _notes_on_files(plan.files, len(raw_files), unusable)
    if not plan.inputs and (folder := next((file.folder for file in plan.files if file.folder), None)):
        raise InputError(folder, f"nothing in this folder can be loaded. {' '.join(plan.notes)}")
    return plan


def _find_files(paths: list[Path], options: LoadOptions, reference: Reference, unusable: list[Path]) -> list[InputFile]:
    """The files among the arguments and in their folders. A folder's other files are added to `unusable`."""
    files: dict[Path, InputFile] = {}  # a file may be both named and in a folder
    for path in dict.fromkeys(paths):
        in_folder = (
            list(files_in(path, options, reference, unusable)) if path.is_dir() and not is_adam_folder(path) else []
        )
        if not in_folder and (file := named_file(path, options, reference)):
            files[path.absolute()] = file
        for file in in_folder:
            files.setdefault(file.path.absolute(), file)
    return list(files.values())


def _take_empty_controls(files: Sequence[InputFile], options: LoadOptions) -> None:
    """Gives a kind to one file of each control that has only files of no bytes."""
    loaded = {file.sample for file in files if file.kind and not file.passed_over}
    loaded.update(label for file in files if file.kind for label in file.labels)
    empty = {
        file.sample: file
        for file in files
        if file.passed_over == EMPTY_OR_UNREADABLE and file.sample not in loaded and not file.path.stat().st_size
    }
    if empty:
        from mutstore.loaders.metadata import controls_among

        for name in controls_among(empty.keys() - {""}, len(loaded), options):
            empty[name].kind, empty[name].passed_over = EMPTY_FILE, ""


def _notes_on_files(files: Sequence[InputFile], raw_file_count: int, unusable: Sequence[Path]) -> Iterator[str]:
    """What was taken from folders, what was passed over and why, and which samples have nothing to load."""
    counts = Counter(_PLURALS[file.kind] for file in files if file.folder and not file.passed_over)
    if counts:
        folders = some_of(list(dict.fromkeys(str(file.folder) for file in files if file.folder)), 3)
        counts = Counter({"files of raw reads": raw_file_count}) + counts
        listed = ", ".join(f"{kind} ({count:,})" for kind, count in counts.items())
        yield f"Taken from {folders}: {listed}."

    names_by_reason = defaultdict(list)
    for file in files:
        if file.passed_over:
            names_by_reason[file.passed_over].append(file.path.name)
    for path in unusable:
        names_by_reason["no input of a load"].append(path.name)
    yield from (f"Passed over ({why}): {some_of(names, 3)}." for why, names in names_by_reason.items())

    all_samples_are_known = all(file.has_one_sample or file.passed_over or not file.kind for file in files)
    if all_samples_are_known and not raw_file_count:
        loaded = {file.sample for file in files if file.kind and not file.passed_over}
        # Depths or empty files are often all that a pipeline leaves of a sample that failed.
        with_leftovers = {file.sample for file in files if file.has_depths or not (file.kind or file.layout)}
        if failed := sorted(with_leftovers - loaded - {""}):
            yield f"Not loaded, since they have no reads, calls or consensus that can be used: {some_of(failed)}."


# Raw reads, whose samples consist of several files


def _raw_read_inputs(
    files: list[InputFile], has_arguments: bool, plan: LoadPlan, options: LoadOptions
) -> list[PlannedInput]:
    """One input for each sample. A load without arguments takes all the FASTQ files that its sheet lists."""
    paths = [file.path for file in files if file.kind is FASTQ]
    by_real_path = {path.resolve(): path for path in paths}  # so that a link and its file do not count twice
    links = [f"{path} (as {kept})" for path in paths if (kept := by_real_path[path.resolve()]).name != path.name]
    if links:
        plan.notes.append(f"Files that are here under two names were read once: {some_of(links, 3)}.")
    paths = list(by_real_path.values())
    if options.metadata and (paths or not has_arguments):
        plan.fastq_sheet = group_by_sheet(options.metadata, options.id_column, paths if has_arguments else None)
    inputs = [PlannedInput(sample.paths()[0], FASTQ, sample) for sample in _fastq_samples(paths, plan, options)]

    # Reversed, so that a file with several names keeps its first.
    bams = {file.path.resolve(): file.path for file in reversed(files) if file.kind is UNALIGNED_BAM}
    if bams:
        inputs += _unaligned_bam_inputs(list(reversed(bams.values())), inputs, plan, options)
    return inputs


def _fastq_samples(paths: list[Path], plan: LoadPlan, options: LoadOptions) -> list[RawSample]:
    """The samples that the sheet lists, and then those that the other files' names give."""
    listed = plan.fastq_sheet.samples if plan.fastq_sheet else []
    listed_paths = {path for sample in listed for path in sample.paths()}
    unlisted = [parse_fastq_name(path) for path in paths if path not in listed_paths]
    # A shell's `*` brings along index reads and reads of no barcode. If the load has nothing else, they were meant.
    if listed or not all(file.passed_over for file in unlisted):
        for group in group_by((file for file in unlisted if file.passed_over), lambda file: file.passed_over):
            file_names = some_of([file.path.name for file in group], 3)
            plan.notes.append(f"Passed over as {group[0].passed_over}: {file_names}.")
        unlisted = [file for file in unlisted if not file.passed_over]

    listed_by_name = {(file.sample, file.origin): file.path for file in map(parse_fastq_name, sorted(listed_paths))}
    for file in unlisted:
        if sibling := listed_by_name.get((file.sample, file.origin)):
            cause = f"it is named as a lane, part or mate of {sibling}, but the sheet does not list it"
            raise InputError(file.path, f"{cause}. Add it to the sheet, or leave it out")
    by_file_names = group_by_file_names(file.path for file in unlisted)
    listed_names = {sample.name for sample in listed}
    for sample in by_file_names:
        if sample.name in listed_names:
            cause = f"it is named for the sample {sample.name}, but the sheet lists other files for that"
            raise InputError(sample.paths()[0], f"{cause}. Add it to the sheet, or leave it out")
    if plan.fastq_sheet and by_file_names:
        file_names = some_of([file.path.name for file in unlisted], 3)
        plan.notes.append(f"Files that the sheet does not list were grouped by their names: {file_names}.")

    samples = [*listed, *by_file_names]
    for sample in samples:
        for path in sample.paths():
            if kind_of(path) is not FASTQ:
                raise InputError(path, "this is not FASTQ, Qseq or prq")
        check_for_copies(sample)
    if options.sample and len(samples) > 1:
        several = some_of([sample.name for sample in samples])
        raise UsageError(f"`sample=` names one sample, and these files are named for {several}. {USE_A_SHEET}")
    samples = [sample._replace(name=options.sample or sample.name) for sample in samples]
    marked_r1 = {file.path for file in unlisted if file.mate == 1 and not file.name_with_number}
    plan.notes += _notes_on_raw_samples(samples, marked_r1)
    return samples


def _unaligned_bam_inputs(
    paths: list[Path], fastq_inputs: list[PlannedInput], plan: LoadPlan, options: LoadOptions
) -> list[PlannedInput]:
    from mutstore.loaders.unaligned_bam.grouping import group_unaligned_files

    fastq_paths = {planned.label: planned.path for planned in fastq_inputs}
    samples = group_unaligned_files(paths, plan.notes, is_only_raw_input=not fastq_paths)
    if options.sample and len(fastq_paths) + len(samples) > 1:
        several = some_of([*(path.name for path in fastq_paths.values()), *(sample.name for sample in samples)])
        raise UsageError(f"`sample=` names one sample, and these files hold {several}. Load them one by one")
    for sample in samples:
        if sample.name in fastq_paths:
            cause = f"it and {fastq_paths[sample.name]} both hold raw reads of {sample.name}, perhaps the same"
            raise InputError(sample.paths()[0], f"{cause}. Leave one out")
    samples = [sample._replace(name=options.sample or sample.name) for sample in samples]
    plan.notes += _notes_on_raw_samples(samples, set())
    return [PlannedInput(sample.paths()[0], UNALIGNED_BAM, sample) for sample in samples]


def _notes_on_raw_samples(samples: list[RawSample], marked_r1: set[Path]) -> Iterator[str]:
    """Things that are usual, but that a wrong file name or an unfinished copy would also cause."""
    if joined := [f"{sample.name} ({len(sample.paths())} files)" for sample in samples if _is_joined(sample)]:
        yield f"Samples joined from several lanes or parts: {some_of(joined)}."
    if without_r2 := [
        sample.name for sample in samples if any(marked_r1.intersection(lane.others) for lane in sample.lanes)
    ]:
        yield f"Samples with a file of read 1 and none of read 2: {some_of(without_r2)}."
    if empty := [path.name for sample in samples for path in sample.paths() if not path.stat().st_size]:
        yield f"Empty files: {some_of(empty)}."


def _is_joined(sample: RawSample) -> bool:
    return sum(len(lane.firsts) + len(lane.others) for lane in sample.lanes) > 1
