"""Finds each sample's coverage for the files that list only variants. docs/inputs-coverage.md states the rules."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.sheets.id_column import find_id_column, id_spellings, sheet_of_samples
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import EVERY_SAMPLE, CoverageFile, LoadOptions
from mutstore.loaders.file_selection import path_words
from mutstore.loaders.file_selection.best_files import BETTER_FILE
from mutstore.loaders.file_selection.files import InputFile, as_coverage, headers_of, masked
from mutstore.loaders.kinds import CONSENSUS, NEXTCLADE
from mutstore.loaders.sample_names.labels import sample_name_in

BySample = dict[str, tuple[CoverageFile, ...]]

_COLUMN = re.compile(r"(?:coverage|depths?|callable|mask)(?:bed|table)?(?:file|filename|path)?")


def coverage_for(
    files: Sequence[InputFile], given: Sequence[InputFile], options: LoadOptions, reference: Reference, notes: list[str]
) -> dict[InputFile, BySample]:
    """`given` are the files of `--coverage`. Those of `files` that are coverage, and are not used, are passed over."""
    lists = [file for file in files if file.kind and "coverage" in file.kind.options and not file.passed_over]
    names = {file: _samples_in(file, options, reference) for file in lists}
    samples = {name for of_file in names.values() for name in of_file}
    found = [file for file in files if file.layout and file.layout.is_measured and not file.passed_over]
    named, in_folders = _by_sample(given, options, reference), _by_sample(found, options, reference)
    for file in lists if options.sample else ():
        for by_sample in (named, in_folders):
            if file.in_path in by_sample:
                by_sample[options.sample or ""] = by_sample.pop(file.in_path)
    sources = [named, _in_sheet(options, samples), in_folders]
    shared = _for_every_sample(given, named, lists, samples, notes) if lists else ()
    # Regions that all were read in leave room for each sample's own depths.
    is_own = shared and any(file.layout is None or file.layout.is_measured for file in given)
    consensus = cache(lambda: _consensus_by_sample(files, options, reference))
    means = {file.path for file in found if file.layout and file.layout.has_means}
    beside = cache(_by_name_in)
    assigned: dict[InputFile, BySample] = {}
    for file in lists:
        assigned[file] = {EVERY_SAMPLE: shared} if shared else {}
        # A Nextclade table says itself what was read, unless it is told otherwise.
        wanted = sources[0].keys() | sources[1].keys() if file.kind is NEXTCLADE else names[file]
        for name in () if is_own else wanted:
            coverage = next((source[name] for source in sources if name in source), ())
            if not coverage and file.is_lone and not file.folder and not shared:
                coverage = _beside(file, beside(file.path.parent), options, reference)
            # A mean over a window hides a dropout that the consensus shows.
            if not coverage or means.issuperset(each.path for each in coverage):
                coverage = (*coverage, *consensus().get(name, ()))
            if coverage:
                assigned[file][name] = (*coverage, *shared)
    used = {each.path for by_sample in assigned.values() for several in by_sample.values() for each in several}
    for file in files:
        if not file.kind and file.path not in used and not file.passed_over:
            file.passed_over = BETTER_FILE if file.layout and file.layout.is_measured else "it has no depths"
    return assigned


def _samples_in(file: InputFile, options: LoadOptions, reference: Reference) -> list[str]:
    if file.is_lone:
        return [file.sample]
    names = [sample_name_in(label, reference, options.name_pattern) for label in file.labels]
    return names if len(set(names) - {""}) == len(names) else file.labels


def _by_sample(files: Sequence[InputFile], options: LoadOptions, reference: Reference) -> BySample:
    """Each sample's most exact files."""
    parts: defaultdict[str, dict[InputFile, str]] = defaultdict(dict)
    for file in files:
        if file.kind is CONSENSUS and not file.is_lone:
            file.labels = list(dict.fromkeys(sample_name_in(header, reference) for header in headers_of(file.path)))
        for name, label in zip(_samples_in(file, options, reference), file.labels or [""], strict=False):
            parts[name][file] = "" if file.is_lone else label
    chosen = {}
    for name, of_files in parts.items():
        rivals = [file for file in of_files if not file.words & path_words.LEFT_OVER] or list(of_files)
        trimmed = [file for file in rivals if file.words & path_words.PRIMER_TRIMMED]
        # Where several tell of a site, it is read only if all say so. So a doubtful one is better added than left out.
        kept = dict.fromkeys([*_most_exact(rivals), *_most_exact(trimmed)])
        chosen[name] = tuple(CoverageFile(file.path, of_files[file]) for file in kept)
    return chosen


def _most_exact(files: list[InputFile]) -> list[InputFile]:
    best = min(map(_rank, files), default=0)
    return [file for file in files if _rank(file) == best]


def _rank(file: InputFile) -> float:
    return file.layout.rank if file.layout else float("inf")


def _consensus_by_sample(files: Sequence[InputFile], options: LoadOptions, reference: Reference) -> BySample:
    fastas = [file for file in files if file.kind is CONSENSUS and file.passed_over in ("", BETTER_FILE)]
    return _by_sample(masked(fastas, reference), options, reference)


def _for_every_sample(
    given: Sequence[InputFile], named: BySample, lists: list[InputFile], samples: set[str], notes: list[str]
) -> tuple[CoverageFile, ...]:
    """The files of `--coverage`, if none is named for a sample. One sample's depths say nothing of another."""
    lone = {file.sample for file in lists if file.is_lone}
    loose = [file for file in given if file.is_lone and not file.folder]
    if not samples.isdisjoint(named) or not loose or (len(loose) > 1 and not samples):
        if strays := [name for name in named if samples and name not in samples]:
            notes.append(f"Coverage that is named for no sample of this load: {some_of(strays, 3)}.")
        return ()
    # P10 beside P1 is another sample's name, as genome or depth7 is not.
    shapes = {re.sub(r"\d+", "0", name) for name in lone}
    is_of_another = any(re.sub(r"\d+", "0", file.sample) in shapes for file in loose if not file.kind or file.labels)
    if is_of_another or (
        len(lone) > 1 and (len(loose) > 1 or (loose[0].layout and loose[0].layout.is_measured) or loose[0].kind)
    ):
        raise UsageError(
            f'`coverage="{some_of([file.path.name for file in loose], 3)}"` is named for none of the samples '
            f"({some_of(sorted(lone), 3)}), and what one sample read says nothing of another. Name each file for its "
            "sample, or list the files in a column `coverage` of the sheet. For regions that all were read in, "
            "give one BED of three columns"
        )
    return tuple(CoverageFile(file.path) for file in loose)


def _in_sheet(options: LoadOptions, samples: Collection[str]) -> BySample:
    """From a column of paths, which start from the sheet's folder or else the current one."""
    if not options.metadata or not samples:
        return {}
    wanted = id_spellings(samples)
    sheet = sheet_of_samples(options.metadata, wanted)
    columns = [column for column, key in enumerate(sheet.keys) if key and _COLUMN.fullmatch(key)]
    rows = [row for row in sheet.rows(keep_overlong=True) if not wanted.keys().isdisjoint(row.cells)] if columns else []
    columns = [column for column in columns if any(_is_path(row.cells[column]) for row in rows)]
    if not columns:
        return {}
    remedy = "Name one with `id_column=`"
    ids = sheet.require(options.id_column) if options.id_column else find_id_column(sheet, samples, wanted, remedy)
    listed: defaultdict[str, dict[CoverageFile, None]] = defaultdict(dict)
    for row in (row for row in rows if row.cells[ids] in wanted):
        for cell in filter(_is_path, (row.cells[column] for column in columns)):
            paths = (folder / cell.replace("\\", "/") for folder in (options.metadata.parent, Path()))
            if not (path := next(filter(Path.is_file, paths), None)):
                raise InputError(
                    options.metadata, f"there is no file {cell}, from here or the sheet's folder", row.line
                )
            file, name = as_coverage(path, None), wanted[row.cells[ids]]
            listed[name][CoverageFile(path, name if file and not file.is_lone else "")] = None
    return {name: tuple(files) for name, files in listed.items()}


def _is_path(cell: str) -> bool:
    """A column of that name often has a mean depth instead."""
    return bool(
        path_words.TABLES.search(cell) or path_words.SEQUENCES.search(cell) or cell.lower().endswith((".gz", ".xlsx"))
    )


def _by_name_in(folder: Path) -> dict[str, list[Path]]:
    """Its tables, sequences and VCFs, by the name in each."""
    paths = defaultdict(list)
    for path in _listing(folder):
        if any(ending.search(path.name) for ending in (path_words.TABLES, path_words.SEQUENCES, path_words.VCFS)):
            for name in set(path_words.spellings(path_words.stem_of(path))):
                paths[name].append(path)
    return paths


def _listing(folder: Path) -> Iterator[Path]:
    try:
        yield from sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:  # a file may be readable in a folder that is not
        return


def _beside(
    file: InputFile, by_name: dict[str, list[Path]], options: LoadOptions, reference: Reference
) -> tuple[CoverageFile, ...]:
    """For a file that was named itself. Where its name is only a pipeline's word, it must be alone in its folder."""
    in_path = path_words.spellings(path_words.stem_of(file.path))[-1]
    is_alone = (
        in_path or len({path for paths in by_name.values() for path in paths if path_words.VCFS.search(path.name)}) < 2
    )
    names = [file.sample, in_path] if is_alone else [file.sample]
    paths = dict.fromkeys(
        path for name in names for path in by_name.get(name, ()) if not path_words.VCFS.search(path.name)
    )
    near = []
    for path in (path for path in paths if path != file.path and not options.names_file(path)):
        if path_words.SEQUENCES.search(path.name):
            is_consensus = InputFile(path).words & {*path_words.CONSENSUS, "aligned"}
            near += masked([InputFile(path, None, CONSENSUS)], reference) if is_consensus else []
        elif (other := as_coverage(path, None)) and other.layout and other.layout.is_measured and other.is_lone:
            near.append(other)
    for other in near:
        other.is_lone, other.sample, other.in_path = True, file.sample, file.in_path
    return _by_sample(near, options, reference).get(file.sample, ())
