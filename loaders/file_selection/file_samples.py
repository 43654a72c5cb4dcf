"""Names the sample of each file that holds just one. docs/inputs.md states the rules.

A file has a name inside (a header, a VCF's column, a read group) and a name in its path. A name that the metadata sheet
lists goes first, then the name inside, then the path's. Files with one name in their paths then get one sample.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from mutstore.errors import InputError, some_of
from mutstore.formats.sheets.id_column import is_named_as_id, sheet_of_samples
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import LoadOptions, name_without_extensions
from mutstore.loaders.file_selection.files import InputFile
from mutstore.loaders.file_selection.path_words import NO_CONSENSUS, spellings, stem_of, words_of
from mutstore.loaders.kinds import BAM, CONSENSUS, KINDS, RAW_READ_KINDS, InputKind, evidence_rank
from mutstore.loaders.sample_names.controls import controls_by_run
from mutstore.loaders.sample_names.labels import name_by_pattern, sample_name_in

_NUMBERED_SAMPLE = re.compile(r"sample_?(\d+)", re.IGNORECASE)  # VarScan calls its first sample Sample1
_BEFORE_WORDS = re.compile(r"\.(?=[^\W\d])|[_-](?=\D+$)|_(?=S\d+(?:_L\d{3})?$)")  # where a tool's suffix may begin
_SEGMENT_NUMBER = re.compile(r"(.+)[._|-]\d{1,2}")
# ARTIC works on each pool of primers apart, in P7.1.vcf or P7_rg_1/, and then merges them.
_POOL = re.compile(r"(.+?)(?:\.primertrimmed)?(?:\.(?:\d|nCoV-2019_\d|pool_?\d)|_rg_\d)")
_LANE = re.compile(r"(.+)_L\d{3}")
_OF_NO_BARCODE = re.compile(r"Undetermined(?:_S0)?|unclassified")


def name_samples(files: Sequence[InputFile], options: LoadOptions, reference: Reference) -> list[str]:
    """Set the names of each file of one sample, and return notes. Raw reads have their `sample` already."""
    names_inside = _names_inside([file for file in files if file.has_one_sample], options, reference)
    files = [file for file in files if file.has_one_sample]  # the names may have shown a FASTA to hold several
    sheet_ids = _ids_in_sheet(files, names_inside, options)
    path_names = _PathNames(files, names_inside, sheet_ids, reference)
    for file in files:
        file.name_in_path = path_names.name_of(file)
        file.bare_name = path_names.bare_names[file]

    to_name = [file for file in files if file.kind not in RAW_READ_KINDS]
    names_inside |= dict.fromkeys(path_names.with_placeholders(to_name), "")
    renamed = []
    for file in to_name:
        inside = names_inside[file]
        as_written = [*file.labels[:1], inside] if inside or len(file.labels) == 1 else []
        in_sheet = next((name for name in (*as_written, file.name_in_path) if name in sheet_ids), "")
        by_user = (file.kind and options.sample) or _name_by_pattern(file, options.name_pattern)
        names_inside[file] = by_user or in_sheet or inside
        file.sample = names_inside[file] or file.name_in_path
        file.is_named_inside = bool(by_user or inside)
        if inside and not by_user and file.sample not in as_written:
            renamed.append(f"{file.sample} for {inside}")
    if not options.sample and not options.name_pattern:
        runs = _run_folders(files)
        renamed += _join_by_paths(files, names_inside, sheet_ids, runs)
        controls = controls_by_run({file.path: file.sample for file in files})
        for file in to_name:
            file.sample = controls.get(file.path, file.sample)
        _check_runs(to_name, runs)

    for file in to_name:
        file.is_in_sheet = file.sample in sheet_ids
        if file.folder and not file.is_in_sheet and _OF_NO_BARCODE.fullmatch(file.sample):
            file.passed_over = "of no barcode"
        elif file.folder and file.kind and path_names.is_lane_or_pool(file):
            file.passed_over = "of one lane, or one pool of primers"
    if not renamed:
        return []
    return [f"Samples named as their files or their other files are: {some_of(list(dict.fromkeys(renamed)), 3)}."]


def _names_inside(files: list[InputFile], options: LoadOptions, reference: Reference) -> dict[InputFile, str]:
    """The name in each file's labels; empty for a placeholder. Clears `has_one_sample` if they name several."""
    names_inside = {}
    for file in files:
        if file.kind in RAW_READ_KINDS:
            names_inside[file] = file.sample
            continue
        names = {sample_name_in(label, reference, options.name_pattern) for label in file.labels}
        names = {_without_segment_number(name, file, reference) for name in names}
        file.has_one_sample = len(names) <= 1 or bool(options.sample and len(reference.lengths) > 1)
        names_inside[file] = min(names, default="")
    # Sample1 is a placeholder if the load has no Sample2, and the path offers something better.
    numbers = {file: match[1] for file, name in names_inside.items() if (match := _NUMBERED_SAMPLE.fullmatch(name))}
    if set(numbers.values()) == {"1"}:
        for file in numbers:
            if file.kind not in RAW_READ_KINDS and (file.folder or _bare_name(stem_of(file.path), reference)):
                names_inside[file] = ""
    return names_inside


def _without_segment_number(name: str, file: InputFile, reference: Reference) -> str:
    """IRMA writes a file for each segment, such as P7/amended_consensus/P7_4.fa."""
    numbered = _SEGMENT_NUMBER.fullmatch(name)
    return numbered[1] if numbered and len(reference.lengths) > 1 and "amended" in file.path.parent.name else name


def _bare_name(stem: str, reference: Reference) -> str:
    """A file's or folder's name without a pipeline's words. Empty if nothing is left, or only a contig's name."""
    plain = spellings(stem)[-1]
    return plain if re.fullmatch(r"[A-Z]?\d+", plain) else sample_name_in(plain, reference)


def _prefixes(name: str) -> list[str]:
    """What would be left of the name if its last words were an unknown tool's, the longest first."""
    return [name[: mark.start()] for mark in _BEFORE_WORDS.finditer(name) if mark.start()][::-1]


def _ids_in_sheet(files: list[InputFile], names_inside: dict[InputFile, str], options: LoadOptions) -> set[str]:
    """Of all the names that the files could have, those that are ids in the metadata sheet."""
    if not options.metadata:
        return set()
    possible: set[str] = set()
    for file in files:
        forms = spellings(stem_of(file.path))
        possible.update(file.labels, forms, _prefixes(forms[-1]), file.folders)
        possible.update([names_inside[file], name_without_extensions(file.path)])
    possible.discard("")
    if not possible:
        return set()
    sheet = sheet_of_samples(options.metadata, {name: name for name in possible})
    names_by_column = defaultdict(set)
    for row in sheet.rows(keep_overlong=True):
        if not possible.isdisjoint(row.cells):
            for column, cell in enumerate(row.cells):
                if cell in possible:
                    names_by_column[column].add(cell)
    if options.id_column:
        return names_by_column[sheet.require(options.id_column)]
    # The ids are in the column with most matches. But a column of runs or sites may also hold the names of folders.
    folders = {folder for file in files for folder in file.folders}
    candidates = (
        names if column == 0 or is_named_as_id(sheet, column) else names - folders
        for column, names in names_by_column.items()
    )
    return max(candidates, key=len, default=set())


_KindAndName = tuple[InputKind | None, str]


class _PathNames:
    """Finds the sample in each file's path, by comparing it with the paths of all the others."""

    def __init__(
        self, files: list[InputFile], names_inside: dict[InputFile, str], sheet_ids: set[str], reference: Reference
    ) -> None:
        self._names_inside = names_inside
        self._sheet_ids = sheet_ids
        self._reference = reference
        self._stems = {file: file.sample if file.kind in RAW_READ_KINDS else stem_of(file.path) for file in files}
        self.bare_names = {
            file: _without_segment_number(_bare_name(stem, reference), file, reference)
            for file, stem in self._stems.items()
        }
        self._known_names = sheet_ids | {*names_inside.values(), *self.bare_names.values()}
        self._names_of_reads = {
            name for file, name in self.bare_names.items() if file.kind and file.kind.name == BAM.name
        }
        self._names_of_raw_reads = {file.sample for file in files if file.kind in RAW_READ_KINDS}
        self._names_of_merged = {
            self.bare_names[file] for file, stem in self._stems.items() if words_of(stem) & {"merged", "primertrimmed"}
        }
        # Folders that are named for a sample
        self._sample_folders = sheet_ids | {name for file, name in self.bare_names.items() if name in file.folders}
        # For each kind of file: the bare names that begin with a prefix, those below a folder, and how many files in
        # folders have the same text before their first dot
        self._names_by_prefix: defaultdict[_KindAndName, set[str]] = defaultdict(set)
        self._names_under: defaultdict[_KindAndName, set[str]] = defaultdict(set)
        self._first_words: Counter[_KindAndName] = Counter()
        self._folders_by_file_name: defaultdict[str, set[Path]] = defaultdict(set)
        for file, name in self.bare_names.items():
            self._folders_by_file_name[file.path.name].add(file.path.absolute().parent)
            if file.folder:
                self._first_words[file.kind, name.partition(".")[0]] += 1
            for prefix in (name, *_prefixes(name)):
                self._names_by_prefix[file.kind, prefix].add(name)
            if name:
                for folder in file.folders:
                    self._names_under[file.kind, folder] |= {name} - {folder}
            elif file.folder and file.kind and not words_of(" ".join(file.folders[:-1])) & NO_CONSENSUS:
                self._sample_folders.add(self._nearest_named_folder(file))

    def name_of(self, file: InputFile) -> str:
        """An id of the sheet if there is one. Else a sample's folder, or else the file's name or the start of that."""
        name = self.bare_names[file]
        forms = [name_without_extensions(file.path), *spellings(self._stems[file]), name]
        in_sheet = next((form for form in forms if form in self._sheet_ids), "")
        if sample := in_sheet or self._sample_of_lane_or_pool(file):
            return sample

        folders = [folder for folder in file.folders if folder in self._sheet_ids]
        folders = folders or [folder for folder in file.folders if folder in self._sample_folders]
        if folders:
            folder = folders[0]
            is_only_name_there = self._names_under[file.kind, folder] == {name} and not self._names_inside[file]
            is_folder_of_raw_reads = file.folder and folder in self._names_of_raw_reads
            if not name or is_only_name_there or self._is_in_each_sample_folder(file) or is_folder_of_raw_reads:
                return folder
        if not name:
            is_repeated = len(self._folders_by_file_name[file.path.name]) > 1
            by_folder = self._nearest_named_folder(file) if file.folder or is_repeated else ""
            return by_folder or name_without_extensions(file.path)
        if name == self._names_inside[file]:
            return name
        prefixes = sorted(_prefixes(name), key=lambda prefix: self._first_words[file.kind, prefix] < 2)
        return next((prefix for prefix in prefixes if self._is_sample_prefix(file, prefix)), name)

    def _is_in_each_sample_folder(self, file: InputFile) -> bool:
        """Whether the same file name is in several folders, each of which is plainly one sample's."""
        places = self._folders_by_file_name[file.path.name]
        folder = next((folder for folder in file.folders if folder in self._sample_folders), "")
        has_one_name = self._names_under[file.kind, folder] == {self.bare_names[file]}
        return len(places) > 1 and (has_one_name or folder in self._sheet_ids)

    def _is_sample_prefix(self, file: InputFile, prefix: str) -> bool:
        """Whether the unknown words after this prefix are a tool's, as in P7.mycaller. They may name another sample."""
        name = self.bare_names[file]
        kinds = (
            [file.kind]
            if file.kind
            else [kind for kind in KINDS if name in self._names_by_prefix.get((kind, prefix), ())]
        )
        if name[len(prefix)] == "." and file.folder and kinds:
            # Two such files of one kind are then refused, since one sample could count twice.
            is_shared = self._first_words[kinds[0], prefix] > 1
            return prefix in self._known_names or is_shared
        is_only = bool(kinds) and self._names_by_prefix[kinds[0], prefix] == {name}
        is_made_from_reads = file.folder and prefix in self._names_of_reads and name not in self._names_of_reads
        return is_only and bool(
            prefix in self._sheet_ids or is_made_from_reads or (prefix in self._known_names and "_S" in name)
        )

    def _sample_of_lane_or_pool(self, file: InputFile) -> str:
        """P7 for P7_L001 or P7.pool_1, if the load also has the whole of P7. Otherwise empty."""
        if (lane := _LANE.fullmatch(self.bare_names[file])) and lane[1] in self._names_of_reads and file.folder:
            return lane[1]
        pools = map(_POOL.fullmatch, (self.bare_names[file], *file.folders[:1]))
        return next((pool[1] for pool in pools if pool and pool[1] in self._names_of_merged), "")

    def is_lane_or_pool(self, file: InputFile) -> bool:
        return self._sample_of_lane_or_pool(file) == file.sample

    def with_placeholders(self, files: list[InputFile]) -> Iterator[InputFile]:
        """The files in a sample's folder whose name inside means nothing.

        That is so if it only repeats the file's own name, or if the same FASTA in other samples' folders has it too.
        """
        files = [
            file
            for file in files
            if file.name_in_path in file.folders and self._names_inside[file] != file.name_in_path
        ]
        samples = defaultdict(set)
        for file in files:
            samples[file.path.name, self._names_inside[file]].add(file.name_in_path)
        for file in files:
            is_in_all = file.kind is CONSENSUS and len(samples[file.path.name, self._names_inside[file]]) > 1
            if is_in_all or self._names_inside[file] == self.bare_names[file]:
                yield file

    def _nearest_named_folder(self, file: InputFile) -> str:
        return next(filter(None, (_bare_name(folder, self._reference) for folder in file.folders)), "")


def _name_by_pattern(file: InputFile, pattern: str | None) -> str:
    in_path = name_by_pattern(file.path.as_posix(), pattern)
    in_label = name_by_pattern(file.labels[0] if file.labels else "", pattern)
    if len(file.labels) > 1:  # a pattern for segments is meant for their headers
        return in_label or in_path
    return in_path or in_label  # the pattern is how a user overrules what a file says of itself


def _run_folders(files: list[InputFile]) -> dict[InputFile, tuple[str, ...]]:
    """For each file, its folders that differ from a neighbour only by a number, as those of runs and weeks do."""
    above = {
        file: [file.path.parents[level] for level in range(len(file.folders) - 1)] for file in files if file.folder
    }
    by_shape = defaultdict(set)
    for folder in {folder for folders in above.values() for folder in folders}:
        by_shape[folder.parent, re.sub(r"\d+", "0", folder.name)].add(folder)
    numbered = {folder for folders in by_shape.values() if len(folders) > 1 for folder in folders}
    return {
        file: tuple(
            folder.name for folder in above.get(file, ()) if folder in numbered and file.name_in_path not in folder.name
        )
        for file in files
    }


def _check_runs(files: list[InputFile], runs: dict[InputFile, tuple[str, ...]]) -> None:
    """Refuse files of different runs that have one name only by their paths: each run has its own barcode01."""
    first: dict[str, InputFile] = {}
    for file in (file for file in files if runs[file] and not file.passed_over):
        other = first.setdefault(file.sample, file)
        if runs[other] != runs[file] and not (file.is_named_inside and other.is_named_inside):
            raise ambiguity_error(other, file)


def ambiguity_error(one: InputFile, other: InputFile) -> InputError:
    cause = f"it and {one.path} may both hold {one.sample}, or two samples"
    remedy = "Name the files to load, list the samples in the sheet, or tell them apart with `name_pattern=`"
    return InputError(other.path, f"{cause}. {remedy}")


def _join_by_paths(
    files: list[InputFile],
    names_inside: dict[InputFile, str],
    sheet_ids: set[str],
    runs: dict[InputFile, tuple[str, ...]],
) -> Iterator[str]:
    """Give the files with one name in their paths the sample of the best of them. Yields each change of a name."""
    paths_by_name: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        paths_by_name[names_inside[file]].add(file.name_in_path)
        paths_by_name[file.name_in_path].add(file.name_in_path)
    for group in _groups_by_path(files, names_inside, runs.__getitem__):
        named = [file for file in group if names_inside[file]]
        if not named:
            continue
        name = min(named, key=lambda file: (file.sample not in sheet_ids, evidence_rank(file.kind))).sample
        for file in group:
            old_name = names_inside[file]
            if file.kind in RAW_READ_KINDS or old_name == name or old_name in sheet_ids:
                continue
            if not old_name:
                file.sample = name
            # A name that other paths have too may be a swap, and a file that the user named is taken at its word.
            elif file.folder and len(paths_by_name[old_name]) == 1:
                file.sample = name
                yield f"{name} for {old_name}"


def _groups_by_path(
    files: Iterable[InputFile], names_inside: dict[InputFile, str], place: Callable[[InputFile], Hashable]
) -> Iterator[list[InputFile]]:
    """Group the files with one name in their paths and one `place`.

    If two files of one kind in a group name different samples inside, the group is split by folder, or else dropped.
    """
    groups = defaultdict(list)
    for file in files:
        groups[file.name_in_path, place(file)].append(file)
    for group in groups.values():
        claims = {(file.kind, names_inside[file]) for file in group if names_inside[file] and file.kind}
        if len(claims) == len({kind for kind, _ in claims}):
            yield group
        elif place is not _folder_of:
            yield from _groups_by_path(group, names_inside, _folder_of)


def _folder_of(file: InputFile) -> Path:
    return file.path.parent
