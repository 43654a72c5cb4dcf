"""Finds the coverage files that go with each list of variants. docs/inputs-coverage.md states the rules.

A sample's coverage is the first of these that it has: a file of `coverage=` that is named for it, a path in its row of
the metadata sheet, depths in the loaded folder, depths beside its file, and its consensus.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.sheets.id_column import find_id_column, id_spellings, sheet_of_samples
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import EVERY_SAMPLE, CoverageFile, LoadOptions
from mutstore.loaders.file_selection import path_words
from mutstore.loaders.file_selection.best_files import BETTER_FILE
from mutstore.loaders.file_selection.files import InputFile, as_coverage, headers_of, masked_fastas
from mutstore.loaders.kinds import CONSENSUS, NEXTCLADE
from mutstore.loaders.sample_names.labels import sample_name_in

CoverageBySample = dict[str, tuple[CoverageFile, ...]]

_COVERAGE_COLUMN = re.compile(r"(?:coverage|depths?|callable|mask)(?:bed|table)?(?:file|filename|path)?")


def assign_coverage(
    files: Sequence[InputFile],
    option_files: Sequence[InputFile],
    options: LoadOptions,
    reference: Reference,
    notes: list[str],
) -> dict[InputFile, CoverageBySample]:
    """The coverage for each list of variants among `files`. `option_files` are those of `coverage=`.

    The coverage files among `files` that no sample uses are marked as passed over.
    """
    variant_files = [file for file in files if file.kind and "coverage" in file.kind.options and not file.passed_over]
    samples_by_file = {file: _samples_in(file, options, reference) for file in variant_files}
    samples = {name for names in samples_by_file.values() for name in names}
    depth_files = [file for file in files if file.has_depths and not file.passed_over]
    from_option = _best_by_sample(option_files, options, reference)
    from_inputs = _best_by_sample(depth_files, options, reference)
    if options.sample:  # the coverage is still named as the file of variants is
        for file in variant_files:
            for by_sample in (from_option, from_inputs):
                if file.name_in_path in by_sample:
                    by_sample[options.sample] = by_sample.pop(file.name_in_path)
    from_sheet = _listed_in_sheet(options, samples)
    shared = _for_every_sample(option_files, from_option, variant_files, samples, notes) if variant_files else ()
    # Shared target regions leave room for each sample's own depths. Depths that were given for all do not.
    only_shared = shared and any(file.layout is None or file.layout.is_measured for file in option_files)
    with_means = {file.path for file in depth_files if file.layout and file.layout.has_means}
    from_consensus = cache(lambda: _consensus_by_sample(files, options, reference))
    files_by_name = cache(_files_by_name)

    def coverage_of(name: str, file: InputFile) -> tuple[CoverageFile, ...]:
        coverage = next((source[name] for source in (from_option, from_sheet, from_inputs) if name in source), ())
        if not coverage and file.has_one_sample and not file.folder and not shared:
            coverage = _coverage_beside(file, files_by_name(file.path.parent), options, reference)
        # A mean over a window hides a dropout that the consensus shows.
        if not coverage or with_means.issuperset(path for path, _ in coverage):
            coverage = (*coverage, *from_consensus().get(name, ()))
        return coverage

    assigned: dict[InputFile, CoverageBySample] = {}
    for file in variant_files:
        assigned[file] = {EVERY_SAMPLE: shared} if shared else {}
        if only_shared:
            continue
        # A Nextclade table says itself what was read, so it gets only the coverage that the user asked for.
        for name in from_option.keys() | from_sheet.keys() if file.kind is NEXTCLADE else samples_by_file[file]:
            if coverage := coverage_of(name, file):
                assigned[file][name] = (*coverage, *shared)

    used = {path for by_sample in assigned.values() for coverage in by_sample.values() for path, _ in coverage}
    for file in files:
        if not file.kind and file.path not in used and not file.passed_over:
            file.passed_over = BETTER_FILE if file.has_depths else "it has no depths"
    return assigned


def _samples_in(file: InputFile, options: LoadOptions, reference: Reference) -> list[str]:
    """The file's samples. If two labels would give one name, the labels are kept whole."""
    if file.has_one_sample:
        return [file.sample]
    names = [sample_name_in(label, reference, options.name_pattern) for label in file.labels]
    return names if len(set(names) - {""}) == len(names) else file.labels


def _best_by_sample(files: Sequence[InputFile], options: LoadOptions, reference: Reference) -> CoverageBySample:
    """Each sample's most exact coverage files, and the most exact of those made after primer trimming."""
    labels_by_sample: defaultdict[str, dict[InputFile, str]] = defaultdict(dict)
    for file in files:
        if file.kind is CONSENSUS and not file.has_one_sample:
            file.labels = list(dict.fromkeys(sample_name_in(header, reference) for header in headers_of(file.path)))
        for name, label in zip(_samples_in(file, options, reference), file.labels or [""], strict=False):
            labels_by_sample[name][file] = "" if file.has_one_sample else label
    chosen = {}
    for name, label_by_file in labels_by_sample.items():
        rivals = [file for file in label_by_file if not file.words & path_words.LEFT_OVER] or list(label_by_file)
        trimmed = [file for file in rivals if file.words & path_words.PRIMER_TRIMMED]
        # Where several tell of a site, it is read only if all say so. So a doubtful one is better added than left out.
        kept = dict.fromkeys([*_most_exact(rivals), *_most_exact(trimmed)])
        chosen[name] = tuple(CoverageFile(file.path, label_by_file[file]) for file in kept)
    return chosen


def _most_exact(files: list[InputFile]) -> list[InputFile]:
    best = min(map(_rank, files), default=0)
    return [file for file in files if _rank(file) == best]


def _rank(file: InputFile) -> float:
    """A consensus has no layout, and comes last."""
    return file.layout.rank if file.layout else float("inf")


def _consensus_by_sample(files: Sequence[InputFile], options: LoadOptions, reference: Reference) -> CoverageBySample:
    fastas = [file for file in files if file.kind is CONSENSUS and file.passed_over in ("", BETTER_FILE)]
    return _best_by_sample(masked_fastas(fastas, reference), options, reference)


def _for_every_sample(
    option_files: Sequence[InputFile],
    from_option: CoverageBySample,
    variant_files: list[InputFile],
    samples: set[str],
    notes: list[str],
) -> tuple[CoverageFile, ...]:
    """The files of `coverage=` apply to every sample if none of them is named for one.

    That is refused where they seem to be one sample's depths, which say nothing of another sample.
    """
    single_samples = {file.sample for file in variant_files if file.has_one_sample}
    named = [file for file in option_files if file.has_one_sample and not file.folder]
    if not samples.isdisjoint(from_option) or not named or (len(named) > 1 and not samples):
        if strays := [name for name in from_option if samples and name not in samples]:
            notes.append(f"Coverage that is named for no sample of this load: {some_of(strays, 3)}.")
        return ()
    # Beside P1, P10 is another sample's name, while genome or depth7 is not.
    shapes = {re.sub(r"\d+", "0", name) for name in single_samples}
    is_of_another = any(re.sub(r"\d+", "0", file.sample) in shapes for file in named if not file.kind or file.labels)
    is_of_one_sample = len(named) > 1 or named[0].has_depths or named[0].kind
    if is_of_another or (len(single_samples) > 1 and is_of_one_sample):
        raise UsageError(
            f'`coverage="{some_of([file.path.name for file in named], 3)}"` is named for none of the samples '
            f"({some_of(sorted(single_samples), 3)}), and what one sample read says nothing of another. Name each "
            "file for its sample, or list the files in a column `coverage` of the sheet. For regions that all were "
            "read in, give one BED of three columns"
        )
    return tuple(CoverageFile(file.path) for file in named)


def _listed_in_sheet(options: LoadOptions, samples: Collection[str]) -> CoverageBySample:
    """The files in the sheet's columns of coverage. A path starts from the sheet's folder, or else the current one."""
    if not options.metadata or not samples:
        return {}
    spellings = id_spellings(samples)
    sheet = sheet_of_samples(options.metadata, spellings)
    columns = [column for column, key in enumerate(sheet.keys) if key and _COVERAGE_COLUMN.fullmatch(key)]
    if not columns:
        return {}
    rows = [row for row in sheet.rows(keep_overlong=True) if not spellings.keys().isdisjoint(row.cells)]
    columns = [column for column in columns if any(_is_path(row.cells[column]) for row in rows)]
    if not columns:
        return {}
    if options.id_column:
        id_column = sheet.require(options.id_column)
    else:
        id_column = find_id_column(sheet, samples, spellings, "Name one with `id_column=`")

    listed: defaultdict[str, dict[CoverageFile, None]] = defaultdict(dict)  # an ordered set for each sample
    for row in rows:
        if row.cells[id_column] not in spellings:
            continue
        name = spellings[row.cells[id_column]]
        for cell in filter(_is_path, (row.cells[column] for column in columns)):
            paths = (folder / cell.replace("\\", "/") for folder in (options.metadata.parent, Path()))
            path = next(filter(Path.is_file, paths), None)
            if not path:
                cause = f"there is no file {cell}, from here or the sheet's folder"
                raise InputError(options.metadata, cause, row.line)
            file = as_coverage(path, None)
            listed[name][CoverageFile(path, name if file and not file.has_one_sample else "")] = None
    return {name: tuple(files) for name, files in listed.items()}


def _is_path(cell: str) -> bool:
    """A column called coverage often holds a mean depth instead of a path."""
    return bool(
        path_words.TABLES.search(cell) or path_words.SEQUENCES.search(cell) or cell.lower().endswith((".gz", ".xlsx"))
    )


def _files_by_name(folder: Path) -> dict[str, list[Path]]:
    """The tables, FASTA files and VCFs in a folder, by each sample name that their file names may give."""
    paths = defaultdict(list)
    for path in _visible_files(folder):
        if any(ending.search(path.name) for ending in (path_words.TABLES, path_words.SEQUENCES, path_words.VCFS)):
            for name in set(path_words.spellings(path_words.stem_of(path))):
                paths[name].append(path)
    return paths


def _visible_files(folder: Path) -> Iterator[Path]:
    try:
        yield from sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:  # a file may be readable in a folder that is not
        return


def _coverage_beside(
    file: InputFile, files_by_name: dict[str, list[Path]], options: LoadOptions, reference: Reference
) -> tuple[CoverageFile, ...]:
    """The depths or consensus with the same name as a file that the user named, in the same folder."""
    bare_name = path_words.spellings(path_words.stem_of(file.path))[-1]
    names = [file.sample]
    # A name of only a pipeline's words, such as variants.vcf, matches depths.txt if the folder has no other VCF.
    all_paths = chain.from_iterable(files_by_name.values())
    if bare_name or len({path for path in all_paths if path_words.VCFS.search(path.name)}) < 2:
        names.append(bare_name)

    neighbours = []
    for path in dict.fromkeys(path for name in names for path in files_by_name.get(name, ())):
        if path_words.VCFS.search(path.name) or path == file.path or options.is_option_file(path):
            continue
        if path_words.SEQUENCES.search(path.name):
            fasta = InputFile(path, None, CONSENSUS)
            if fasta.words & {*path_words.CONSENSUS, "aligned"}:
                neighbours += masked_fastas([fasta], reference)
        elif (table := as_coverage(path, None)) and table.has_depths and table.has_one_sample:
            neighbours.append(table)
    for neighbour in neighbours:
        neighbour.has_one_sample = True
        neighbour.sample = file.sample
        neighbour.name_in_path = file.name_in_path
    return _best_by_sample(neighbours, options, reference).get(file.sample, ())
