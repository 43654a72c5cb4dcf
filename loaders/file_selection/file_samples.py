"""Names the sample of each file that holds just one. docs/inputs-folders.md states the rules."""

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
from mutstore.loaders.kinds import BAM, CONSENSUS, FASTQ, KINDS, UNALIGNED_BAM, InputKind, evidence_rank
from mutstore.loaders.sample_names.labels import name_by_pattern, sample_name_in

_NUMBERED_SAMPLE = re.compile(r"sample_?(\d+)", re.IGNORECASE)  # VarScan calls its first sample Sample1
_BEFORE_WORDS = re.compile(r"\.(?=[^\W\d])|[_-](?=\D+$)|_(?=S\d+(?:_L\d{3})?$)")
_SEGMENT_NUMBER = re.compile(r"(.+)[._|-]\d{1,2}")
# ARTIC works on each pool of primers apart, in P7.1.vcf or P7_rg_1/, and then merges them.
_POOL = re.compile(r"(.+?)(?:\.primertrimmed)?(?:\.(?:\d|nCoV-2019_\d|pool_?\d)|_rg_\d)")
_LANE = re.compile(r"(.+)_L\d{3}")
_OF_NO_BARCODE = re.compile(r"Undetermined(?:_S0)?|unclassified")


def name_samples(files: Sequence[InputFile], options: LoadOptions, reference: Reference) -> list[str]:
    """Sets `sample` and `in_path` of those that are lone. Raw reads have their `sample` already. Returns notes."""
    inside = _names_inside([file for file in files if file.is_lone], options, reference)
    lone = [file for file in files if file.is_lone]
    listed = _listed(lone, inside, options)
    paths = _Paths(lone, inside, listed, reference)
    for file in lone:
        file.in_path, file.in_name = paths.name_of(file), paths.own[file]
    named = [file for file in lone if file.kind not in (FASTQ, UNALIGNED_BAM)]
    inside |= dict.fromkeys(paths.with_placeholders(named), "")
    renamed = []
    for file in named:
        inner = inside[file]
        as_written = [*file.labels[:1], inner] if inner or len(file.labels) == 1 else []
        in_sheet = next((name for name in (*as_written, file.in_path) if name in listed), "")
        chosen = (file.kind and options.sample) or _by_pattern(file, options.name_pattern)
        file.sample, file.is_named_inside = chosen or in_sheet or inner or file.in_path, bool(chosen or inner)
        inside[file] = chosen or in_sheet or inner
        if inner and not chosen and file.sample not in as_written:
            renamed.append(f"{file.sample} for {inner}")
    if not options.sample and not options.name_pattern:
        runs = _runs(lone)
        renamed += _join_by_paths(lone, inside, listed, runs)
        _check_runs(named, runs)
    for file in named:
        file.is_listed = file.sample in listed
        if file.folder and not file.is_listed and _OF_NO_BARCODE.fullmatch(file.sample):
            file.passed_over = "of no barcode"
        elif file.folder and file.kind and paths.is_a_part(file):
            file.passed_over = "of one lane, or one pool of primers"
    if not renamed:
        return []
    return [f"Samples named as their files or their other files are: {some_of(list(dict.fromkeys(renamed)), 3)}."]


def _names_inside(files: list[InputFile], options: LoadOptions, reference: Reference) -> dict[InputFile, str]:
    """Empty for a placeholder. A FASTA turns out not to be lone if its headers name several samples."""
    inside = {}
    for file in files:
        if file.kind in (FASTQ, UNALIGNED_BAM):
            inside[file] = file.sample
            continue
        names = {sample_name_in(label, reference, options.name_pattern) for label in file.labels}
        names = {_without_segment_number(name, file, reference) for name in names}
        file.is_lone = len(names) <= 1 or bool(options.sample and len(reference.lengths) > 1)
        inside[file] = min(names, default="")
    numbers = {number[1] for name in inside.values() if (number := _NUMBERED_SAMPLE.fullmatch(name))}
    for file, name in inside.items():
        if (
            numbers == {"1"}
            and _NUMBERED_SAMPLE.fullmatch(name)
            and (file.folder or _own_name(stem_of(file.path), reference))
        ):
            inside[file] = name if file.kind in (FASTQ, UNALIGNED_BAM) else ""
    return inside


def _without_segment_number(name: str, file: InputFile, reference: Reference) -> str:
    """As in IRMA's P7/amended_consensus/P7_4.fa."""
    numbered = _SEGMENT_NUMBER.fullmatch(name)
    return numbered[1] if numbered and len(reference.lengths) > 1 and "amended" in file.path.parent.name else name


def _own_name(stem: str, reference: Reference) -> str:
    """Empty if it has only a pipeline's words, or names only a contig."""
    plain = spellings(stem)[-1]
    return plain if re.fullmatch(r"[A-Z]?\d+", plain) else sample_name_in(plain, reference)


def _prefixes(name: str) -> list[str]:
    """What is left of it if its last words are an unknown tool's, the longest first."""
    return [name[: mark.start()] for mark in _BEFORE_WORDS.finditer(name) if mark.start()][::-1]


def _listed(files: list[InputFile], inside: dict[InputFile, str], options: LoadOptions) -> set[str]:
    """Those of the names that the files could have which are ids in the sheet."""
    wanted: set[str] = set()
    for file in files if options.metadata else ():
        forms = spellings(stem_of(file.path))
        wanted.update(
            file.labels, [inside[file], name_without_extensions(file.path)], forms, _prefixes(forms[-1]), file.folders
        )
    if not (options.metadata and (wanted := wanted - {""})):
        return set()
    sheet, cells = sheet_of_samples(options.metadata, dict(zip(wanted, wanted, strict=True))), defaultdict(set)
    for row in sheet.rows(keep_overlong=True):
        if not wanted.isdisjoint(row.cells):
            for column, cell in enumerate(row.cells):
                if cell in wanted:
                    cells[column].add(cell)
    if options.id_column:
        return cells[sheet.require(options.id_column)]
    # A column of runs or sites may hold a folder's name.
    folders = {folder for file in files for folder in file.folders}
    ids = (names if not column or is_named_as_id(sheet, column) else names - folders for column, names in cells.items())
    return max(ids, key=len, default=set())


class _Paths:
    """What the paths of a load's files say of their samples."""

    def __init__(
        self, files: list[InputFile], inside: dict[InputFile, str], listed: set[str], reference: Reference
    ) -> None:
        self._inside, self._listed, self._reference = inside, listed, reference
        self._stems = {
            file: file.sample if file.kind in (FASTQ, UNALIGNED_BAM) else stem_of(file.path) for file in files
        }
        self.own = {
            file: _without_segment_number(_own_name(stem, reference), file, reference)
            for file, stem in self._stems.items()
        }
        self._known = listed | {*inside.values(), *self.own.values()}
        self._of_reads = {name for file, name in self.own.items() if file.kind and file.kind.name == BAM.name}
        self._of_raw_reads = {file.sample for file in files if file.kind in (FASTQ, UNALIGNED_BAM)}
        self._sample_folders = listed | {name for file, name in self.own.items() if name in file.folders}
        merged = (file for file, stem in self._stems.items() if words_of(stem) & {"merged", "primertrimmed"})
        self._merged = {self.own[file] for file in merged}
        self._claims: defaultdict[tuple[InputKind | None, str], set[str]] = defaultdict(set)  # by a name, or its start
        self._places: defaultdict[str, set[Path]] = defaultdict(set)  # of each file name
        self._names_under: defaultdict[tuple[InputKind | None, str], set[str]] = defaultdict(set)
        self._first_words: Counter[tuple[InputKind | None, str]] = Counter()
        for file, name in self.own.items():
            self._places[file.path.name].add(file.path.absolute().parent)
            self._first_words[file.kind, name.partition(".")[0]] += bool(file.folder)
            for start in (name, *_prefixes(name)):
                self._claims[file.kind, start].add(name)
            for folder in file.folders if name else ():
                self._names_under[file.kind, folder] |= {name} - {folder}
            if file.folder and file.kind and not name and not words_of(" ".join(file.folders[:-1])) & NO_CONSENSUS:
                self._sample_folders.add(self._nearest_named(file))

    def name_of(self, file: InputFile) -> str:
        name, is_repeated = self.own[file], len(self._places[file.path.name]) > 1
        forms = [name_without_extensions(file.path), *spellings(self._stems[file]), name]
        if known := next((form for form in forms if form in self._listed), "") or self._whole_of(file):
            return known
        folders = [folder for folder in file.folders if folder in self._listed]
        if folders := folders or [folder for folder in file.folders if folder in self._sample_folders]:
            is_alone = self._names_under[file.kind, folders[0]] == {name} and not self._inside[file]
            if not name or is_alone or self._is_in_each(file) or (file.folder and folders[0] in self._of_raw_reads):
                return folders[0]
        if not name:
            return (self._nearest_named(file) if file.folder or is_repeated else "") or name_without_extensions(
                file.path
            )
        if name == self._inside[file]:
            return name
        starts = sorted(_prefixes(name), key=lambda start: self._first_words[file.kind, start] < 2)
        return next((start for start in starts if self._belongs_to(file, start)), name)

    def _is_in_each(self, file: InputFile) -> bool:
        """Whether its name is in several folders, each of which is plainly one sample's."""
        places = self._places[file.path.name]
        folder = next((folder for folder in file.folders if folder in self._sample_folders), "")
        has_one_name = self._names_under[file.kind, folder] == {self.own[file]}
        return len(places) > 1 and (has_one_name or folder in self._listed)

    def _belongs_to(self, file: InputFile, start: str) -> bool:
        """Whether the unknown words after this start of its name are a tool's. They may be another sample's."""
        name = self.own[file]
        kinds = [file.kind] if file.kind else [kind for kind in KINDS if name in self._claims.get((kind, start), ())]
        if name[len(start)] == "." and file.folder and kinds:
            # Two such files of one kind are then refused, since one sample could count twice.
            is_shared = self._first_words[kinds[0], start] > 1
            return start in self._known or is_shared
        is_only = bool(kinds) and self._claims[kinds[0], start] == {name}
        is_made_from_reads = file.folder and start in self._of_reads and name not in self._of_reads
        return is_only and bool(start in self._listed or is_made_from_reads or (start in self._known and "_S" in name))

    def _whole_of(self, file: InputFile) -> str:
        if (lane := _LANE.fullmatch(self.own[file])) and lane[1] in self._of_reads and file.folder:
            return lane[1]
        pools = map(_POOL.fullmatch, (self.own[file], *file.folders[:1]))
        return next((pool[1] for pool in pools if pool and pool[1] in self._merged), "")

    def is_a_part(self, file: InputFile) -> bool:
        return self._whole_of(file) == file.sample

    def with_placeholders(self, files: list[InputFile]) -> Iterator[InputFile]:
        """Those whose folder names the sample, while they call it as they are called, or as all such FASTA files do."""
        files = [file for file in files if file.in_path in file.folders and self._inside[file] != file.in_path]
        samples = defaultdict(set)
        for file in files:
            samples[file.path.name, self._inside[file]].add(file.in_path)
        for file in files:
            is_in_all = file.kind is CONSENSUS and len(samples[file.path.name, self._inside[file]]) > 1
            if is_in_all or self._inside[file] == self.own[file]:
                yield file

    def _nearest_named(self, file: InputFile) -> str:
        return next(filter(None, (_own_name(folder, self._reference) for folder in file.folders)), "")


def _by_pattern(file: InputFile, pattern: str | None) -> str:
    """The path comes first, since the pattern is how a user overrules what files say of themselves."""
    in_path, inside = name_by_pattern(file.path.as_posix(), pattern), name_by_pattern("".join(file.labels[:1]), pattern)
    return inside or in_path if len(file.labels) > 1 else in_path or inside  # but a pattern for segments is of headers


def _runs(files: list[InputFile]) -> dict[InputFile, tuple[str, ...]]:
    """Each file's folders that differ from a neighbour only by a number, as those of runs and weeks do."""
    above = {
        file: [file.path.parents[level] for level in range(len(file.folders) - 1)] for file in files if file.folder
    }
    alike = defaultdict(set)
    for folder in {folder for folders in above.values() for folder in folders}:
        alike[folder.parent, re.sub(r"\d+", "0", folder.name)].add(folder)
    numbered = {folder for folders in alike.values() if len(folders) > 1 for folder in folders}
    return {
        file: tuple(
            folder.name for folder in above.get(file, ()) if folder in numbered and file.in_path not in folder.name
        )
        for file in files
    }


def _check_runs(files: list[InputFile], runs: dict[InputFile, tuple[str, ...]]) -> None:
    """Each run has its own barcode01."""
    first: dict[str, InputFile] = {}
    for file in (file for file in files if runs[file] and not file.passed_over):
        other = first.setdefault(file.sample, file)
        if runs[other] != runs[file] and not (file.is_named_inside and other.is_named_inside):
            raise ambiguity(other, file)


def ambiguity(one: InputFile, other: InputFile) -> InputError:
    cause = f"it and {one.path} may both hold {one.sample}, or two samples"
    remedy = "Name the files to load, list the samples in the sheet, or tell them apart with `name_pattern=`"
    return InputError(other.path, f"{cause}. {remedy}")


def _join_by_paths(
    files: list[InputFile], inside: dict[InputFile, str], listed: set[str], runs: dict[InputFile, tuple[str, ...]]
) -> Iterator[str]:
    """Gives files of one path's name the sample of the best of them, and yields each name that goes."""
    owners: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        owners[inside[file]].add(file.in_path)
        owners[file.in_path].add(file.in_path)
    for group in _alike(files, inside, runs.__getitem__):
        named = sorted(
            (file for file in group if inside[file]), key=lambda f: (f.sample not in listed, evidence_rank(f.kind))
        )
        for file in group if named else ():
            name, old = named[0].sample, inside[file]
            if file.kind in (FASTQ, UNALIGNED_BAM) or old == name or old in listed:
                continue
            # A name that other paths have too may be a swap, and a file that was named itself says what it holds.
            if not old or (file.folder and len(owners[old]) == 1):
                file.sample = name
                yield from [f"{name} for {old}"] if old else []


def _alike(
    files: Iterable[InputFile], inside: dict[InputFile, str], place: Callable[[InputFile], Hashable]
) -> Iterator[list[InputFile]]:
    """Groups with one name in their paths, in which no two files of one kind name different samples."""
    groups = defaultdict(list)
    for file in files:
        groups[file.in_path, place(file)].append(file)
    for group in groups.values():
        claims = {(file.kind, inside[file]) for file in group if inside[file] and file.kind}
        if len(claims) == len({kind for kind, _ in claims}):
            yield group
        elif place is not _folder_of:
            yield from _alike(group, inside, _folder_of)


def _folder_of(file: InputFile) -> Path:
    return file.path.parent
