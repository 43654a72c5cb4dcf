"""Sorts files of raw reads into samples by a sheet that has a row for each lane, as nf-core's do."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.sheets.sheet import Sheet, first_sheet
from mutstore.loaders.fastq.file_names import has_fastq_name, is_barcode_folder, parse_fastq_name
from mutstore.loaders.fastq.grouping import Lane, RawSample

_FILE_COLUMN = re.compile(
    r"(?:fastq|fq|file(?:name)?|path|short|long|reads?|r(?=[12])|(?P<word>forward|fwd|reverse|rev)|absolute)+"
    r"(?P<digit>[12])?(?:fastq|file(?:name)?|path|dir(?:ectory)?|folder)*"
)
_ID_COLUMNS = ("sample", "sample id", "sample name", "id", "name", "strain", "isolate", "specimen")


class FastqSheet(NamedTuple):
    samples: list[RawSample]
    id_column: str
    file_columns: list[str]  # they differ between the rows of a sample, and are no metadata


class _Listed(NamedTuple):
    line: int
    sample: str
    column: int  # of a file of single reads
    cells: list[str]  # read 1 and perhaps read 2, or a file of single reads


def group_by_sheet(path: Path, id_column: str | None, given: Sequence[Path] | None) -> FastqSheet | None:
    """The samples whose files are among those given, or with None all of them. None if the sheet lists no files."""
    sheet = first_sheet(path, _file_columns)
    if not (mates := _file_columns(sheet)):
        return None
    ids = sheet.require(id_column) if id_column else sheet.find(*_ID_COLUMNS)
    if ids is None:
        raise InputError(path, "no column is named sample. Name the one that holds samples with `id_column=`")
    finder, lanes = _Finder(path, given), defaultdict(list)
    singles: defaultdict[tuple[str, int], list[Path]] = defaultdict(list)
    owners: dict[Path, int] = {}
    absent: dict[str, tuple[int, str]] = {}
    for line, sample, column, cells in _listed(sheet, ids, mates):
        found = [(cell, file) for cell in cells for file in finder.find(cell, line, len(cells) == 1)]
        for cell, file in found:
            if file is None:
                absent.setdefault(sample, (line, cell))
            elif file in owners:
                raise InputError(path, f"{cell} is listed on line {owners[file]} too. Keep one", line)
            else:
                owners[file] = line
        if len(files := [file for _, file in found if file]) == len(cells) == 2:
            lanes[sample].append(Lane((files[0],), (files[1],)))
        elif files:
            singles[sample, column] += files
    # Paired as one lane, in case a sheet with one column has given each mate a row.
    for (sample, _), files in singles.items():
        lanes[sample].append(Lane(others=tuple(sorted(files))))
    for sample, (line, cell) in absent.items():
        if sample in lanes:
            raise InputError(path, f"{cell} is not in this load, though other files of {sample} are. Add it", line)
    dropped = [*mates, *(index for index, key in enumerate(sheet.keys) if key == "lane")]
    samples = [RawSample(name, sorted(own)) for name, own in lanes.items()]
    return FastqSheet(samples, sheet.columns[ids], [sheet.columns[index] for index in dropped])


def _written(cell: str) -> PurePosixPath:
    return PurePosixPath(cell.replace("\\", "/"))


def _names_reads(cell: str) -> bool:
    return has_fastq_name(cell) or is_barcode_folder(_written(cell).name)


def _file_columns(sheet: Sheet) -> dict[int, int]:
    """The mate that each holds, or 0."""
    mates = {}
    for index, key in enumerate(sheet.keys):
        if found := _FILE_COLUMN.fullmatch(key):
            mates[index] = int(found["digit"] or {"f": 1, "r": 2}.get((found["word"] or " ")[0], 0))
    rows = sheet.rows(keep_overlong=True) if mates else ()
    if not any(_names_reads(row.cells[index]) for row in rows for index in mates):
        return {}
    for mate in (1, 2):
        if len(alike := [sheet.columns[index] for index in mates if mates[index] == mate]) > 1:
            cause = f"the columns {some_of(alike)} each seem to list the files of read {mate}. Rename all but one"
            raise InputError(sheet.path, cause, sheet.header_line)
    return mates


def _listed(sheet: Sheet, ids: int, mates: dict[int, int]) -> Iterator[_Listed]:
    for line, cells, _ in sheet.rows():
        files = [(index, mate, cells[index]) for index, mate in mates.items() if cells[index] not in ("", "NA", "-")]
        # A column such as `path` may hold anything, and `fastq` beside `fastq_2` holds read 1.
        singles = [(index, cell) for index, mate, cell in files if not mate and _names_reads(cell)]
        pair = {mate: cell for _, mate, cell in files if mate}
        if 2 in pair and 1 not in mates.values() and len(singles) == 1:
            pair[1] = singles.pop()[1]
        if (pair or singles) and not cells[ids]:
            raise InputError(sheet.path, f"the row lists files, but its {sheet.columns[ids]} is empty", line)
        if pair.keys() == {2}:
            raise InputError(sheet.path, "the row has a file for read 2, and none for read 1", line)
        if pair:
            yield _Listed(line, cells[ids], -1, [pair[mate] for mate in sorted(pair)])
        yield from (_Listed(line, cells[ids], index, [cell]) for index, cell in singles)


class _Finder:
    """A sheet is often written on another machine, so the end of a path is enough if it fits one file."""

    def __init__(self, sheet: Path, given: Sequence[Path] | None) -> None:
        self._sheet = sheet
        self._given = None if given is None else {path.resolve(): path for path in given}
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        for path in given or ():
            self._by_name[path.name].append(path)
        for folder in dict.fromkeys(path.absolute().parent for path in given or () if not parse_fastq_name(path).aside):
            self._by_name[folder.name].append(folder)

    def find(self, cell: str, line: int, is_alone: bool) -> list[Path | None]:
        """The file, or those of a barcode's folder. None stands for one that is not in the load."""
        is_folder = is_alone and is_barcode_folder(_written(cell).name)
        place = self._place(cell, line, Path.is_dir if is_folder else Path.is_file)
        files = [place] if place else []
        if place and is_folder:
            files = sorted(path for path in place.iterdir() if has_fastq_name(path.name) and path.name[0] != ".")
            if not files and self._given is None:
                raise InputError(self._sheet, f"the folder {cell} has no FASTQ files", line)
        return [path.resolve() if self._given is None else self._given.get(path.resolve()) for path in files] or [None]

    def _place(self, cell: str, line: int, exists: Callable[[Path], bool]) -> Path | None:
        written = _written(cell)
        if here := next(filter(exists, (self._sheet.parent / written, Path(written))), None):
            return here
        if self._given is None:
            cause = f"there is no file {cell}, beside the sheet or here. Name the folder that holds the reads"
            raise InputError(self._sheet, cause, line)
        fitting = list(filter(exists, self._by_name[written.name]))
        for count in range(2, len(written.parts) + 1):
            fitting = [path for path in fitting if path.absolute().parts[-count:] == written.parts[-count:]] or fitting
        if len(fitting) > 1:
            cause = f"{cell} could be {fitting[0]} or {fitting[1]}. Write its path from the sheet's folder"
            raise InputError(self._sheet, cause, line)
        return fitting[0] if fitting else None
