"""Groups FASTQ files into samples by a sheet that lists them with a row for each lane, as nf-core's sheets do."""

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
    file_columns: list[str]  # these differ between the rows of one sample, and are not metadata


class _ListedLane(NamedTuple):
    line: int
    sample: str
    column: int  # of a file of single reads; -1 for the columns of read 1 and read 2
    cells: list[str]  # read 1 and perhaps read 2, or else one file or folder of single reads


def group_by_sheet(path: Path, id_column: str | None, inputs: Sequence[Path] | None) -> FastqSheet | None:
    """The sheet's samples whose files are among `inputs`, or all of them if that is None.

    Returns None if the sheet lists no files.
    """
    sheet = first_sheet(path, _file_columns)
    mate_by_column = _file_columns(sheet)
    if not mate_by_column:
        return None
    id_index = sheet.require(id_column) if id_column else sheet.find(*_ID_COLUMNS)
    if id_index is None:
        raise InputError(path, "no column is named sample. Name the one that holds samples with `id_column=`")

    finder = _FileFinder(path, inputs)
    lanes = defaultdict(list)
    singles: defaultdict[tuple[str, int], list[Path]] = defaultdict(list)  # by sample and column
    line_of_file: dict[Path, int] = {}
    absent: dict[str, tuple[int, str]] = {}  # by sample, the line and cell of a file that is not in the load
    for line, sample, column, cells in _listed_lanes(sheet, id_index, mate_by_column):
        listed = [(cell, file) for cell in cells for file in finder.find(cell, line, len(cells) == 1)]
        files = []
        for cell, file in listed:
            if file is None:
                absent.setdefault(sample, (line, cell))
            elif file in line_of_file:
                raise InputError(path, f"{cell} is listed on line {line_of_file[file]} too. Keep one", line)
            else:
                line_of_file[file] = line
                files.append(file)
        if len(files) == len(cells) == 2:
            lanes[sample].append(Lane((files[0],), (files[1],)))
        elif files:
            singles[sample, column] += files
    # A column's single files are paired as one lane, in case the sheet has given each mate a row of its own.
    for (sample, _), files in singles.items():
        lanes[sample].append(Lane(others=tuple(sorted(files))))
    for sample, (line, cell) in absent.items():
        if sample in lanes:
            raise InputError(path, f"{cell} is not in this load, though other files of {sample} are. Add it", line)

    not_metadata = [*mate_by_column, *(index for index, key in enumerate(sheet.keys) if key == "lane")]
    samples = [RawSample(name, sorted(sample_lanes)) for name, sample_lanes in lanes.items()]
    return FastqSheet(samples, sheet.columns[id_index], [sheet.columns[index] for index in not_metadata])


def _as_path(cell: str) -> PurePosixPath:
    """The sheet may have been written on Windows."""
    return PurePosixPath(cell.replace("\\", "/"))


def _names_reads(cell: str) -> bool:
    return has_fastq_name(cell) or is_barcode_folder(_as_path(cell).name)


def _file_columns(sheet: Sheet) -> dict[int, int]:
    """The columns that list FASTQ files, each with its mate, or 0 if its name gives none."""
    mate_by_column = {}
    for index, key in enumerate(sheet.keys):
        if match := _FILE_COLUMN.fullmatch(key):
            mate_by_word = {"forward": 1, "fwd": 1, "reverse": 2, "rev": 2}.get(match["word"], 0)
            mate_by_column[index] = int(match["digit"] or mate_by_word)
    rows = sheet.rows(keep_overlong=True) if mate_by_column else ()
    if not any(_names_reads(row.cells[index]) for row in rows for index in mate_by_column):
        return {}
    for mate in (1, 2):
        columns = [sheet.columns[index] for index in mate_by_column if mate_by_column[index] == mate]
        if len(columns) > 1:
            cause = f"the columns {some_of(columns)} each seem to list the files of read {mate}. Rename all but one"
            raise InputError(sheet.path, cause, sheet.header_line)
    return mate_by_column


def _listed_lanes(sheet: Sheet, id_index: int, mate_by_column: dict[int, int]) -> Iterator[_ListedLane]:
    for line, cells, _ in sheet.rows():
        files = [
            (index, mate, cells[index]) for index, mate in mate_by_column.items() if cells[index] not in ("", "NA", "-")
        ]
        # A column such as `path` may hold anything, and `fastq` beside `fastq_2` holds read 1.
        singles = [(index, cell) for index, mate, cell in files if not mate and _names_reads(cell)]
        pair = {mate: cell for _, mate, cell in files if mate}
        if 2 in pair and 1 not in mate_by_column.values() and len(singles) == 1:
            pair[1] = singles.pop()[1]
        if (pair or singles) and not cells[id_index]:
            raise InputError(sheet.path, f"the row lists files, but its {sheet.columns[id_index]} is empty", line)
        if pair.keys() == {2}:
            raise InputError(sheet.path, "the row has a file for read 2, and none for read 1", line)
        if pair:
            yield _ListedLane(line, cells[id_index], -1, [pair[mate] for mate in sorted(pair)])
        yield from (_ListedLane(line, cells[id_index], index, [cell]) for index, cell in singles)


class _FileFinder:
    """Finds the file that a cell names.

    A sheet is often written on another machine, so the end of a path is enough if it fits just one input.
    """

    def __init__(self, sheet: Path, inputs: Sequence[Path] | None) -> None:
        self._sheet = sheet
        self._inputs = None if inputs is None else {path.resolve(): path for path in inputs}
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)  # the inputs, and their folders
        for path in inputs or ():
            self._by_name[path.name].append(path)
        usable = (path for path in inputs or () if not parse_fastq_name(path).passed_over)
        for folder in dict.fromkeys(path.absolute().parent for path in usable):
            self._by_name[folder.name].append(folder)

    def find(self, cell: str, line: int, is_only_cell: bool) -> list[Path | None]:
        """The file, or the files of a barcode's folder. None stands for a file that is not in the load."""
        is_folder = is_only_cell and is_barcode_folder(_as_path(cell).name)
        location = self._locate(cell, line, Path.is_dir if is_folder else Path.is_file)
        files = [location] if location else []
        if location and is_folder:
            files = sorted(path for path in location.iterdir() if has_fastq_name(path.name) and path.name[0] != ".")
            if not files and self._inputs is None:
                raise InputError(self._sheet, f"the folder {cell} has no FASTQ files", line)
        return [path.resolve() if self._inputs is None else self._inputs.get(path.resolve()) for path in files] or [
            None
        ]

    def _locate(self, cell: str, line: int, exists: Callable[[Path], bool]) -> Path | None:
        written = _as_path(cell)
        if nearby := next(filter(exists, (self._sheet.parent / written, Path(written))), None):
            return nearby
        if self._inputs is None:
            cause = f"there is no file {cell}, beside the sheet or here. Name the folder that holds the reads"
            raise InputError(self._sheet, cause, line)
        fitting = list(filter(exists, self._by_name[written.name]))
        for count in range(2, len(written.parts) + 1):
            fitting = [path for path in fitting if path.absolute().parts[-count:] == written.parts[-count:]] or fitting
        if len(fitting) > 1:
            cause = f"{cell} could be {fitting[0]} or {fitting[1]}. Write its path from the sheet's folder"
            raise InputError(self._sheet, cause, line)
        return fitting[0] if fitting else None
