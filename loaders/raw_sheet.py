"""Sorts files of raw reads into samples by a sheet that has a row for each lane, as nf-core's do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.sheet import Sheet
from mutstore.loaders.raw_grouping import Lane, RawSample
from mutstore.loaders.raw_names import has_raw_name

_FILE_COLUMN = re.compile(
    r"(?:fastq|fq|file(?:name)?|path|short|long|reads?|r(?=[12])|(?P<word>forward|fwd|reverse|rev)|absolute)+"
    r"(?P<digit>[12])?(?:fastq|file(?:name)?|path)*"
)
_ID_COLUMNS = ("sample", "sample id", "sample name", "id", "name", "strain", "isolate", "specimen")


class Listing(NamedTuple):
    samples: list[RawSample]
    id_column: str
    file_columns: list[str]  # they differ between the rows of a sample, and are no metadata


class _Listed(NamedTuple):
    line: int
    sample: str
    column: int  # of a file of single reads
    cells: list[str]  # read 1 and perhaps read 2, or a file of single reads


def by_sheet(path: Path, id_column: str | None, given: Sequence[Path] | None) -> Listing | None:
    """The samples whose files are among those given, or with None all of them. None if the sheet lists no files."""
    first = Sheet(path)
    sheets = (Sheet(path, number) if number else first for number in range(first.worksheet_count))
    sheet, mates = next(((sheet, mates) for sheet in sheets if (mates := _file_columns(sheet))), (first, {}))
    if not mates:
        return None
    ids = sheet.require(id_column) if id_column else sheet.find(*_ID_COLUMNS)
    if ids is None:
        raise InputError(path, "no column is named sample. Name the one that holds samples with --id-column")
    finder, lanes = _Finder(path, given), defaultdict(list)
    singles = defaultdict(list)
    owners: dict[Path, int] = {}
    absent: dict[str, tuple[int, str]] = {}
    for line, sample, column, cells in _listed(sheet, ids, mates):
        found = [finder.find(cell, line) for cell in cells]
        for cell, file in zip(cells, found, strict=True):
            if file is None:
                absent.setdefault(sample, (line, cell))
            elif file in owners:
                raise InputError(path, f"{cell} is listed on line {owners[file]} too. Keep one", line)
            else:
                owners[file] = line
        if len(files := [file for file in found if file]) == 2:
            lanes[sample].append(Lane((files[0],), (files[1],)))
        elif files:
            singles[sample, column].append(files[0])
    # Paired as one lane, in case a sheet with one column has given each mate a row.
    for (sample, _), files in singles.items():
        lanes[sample].append(Lane(others=tuple(sorted(files))))
    for sample, (line, cell) in absent.items():
        if sample in lanes:
            raise InputError(path, f"{cell} is not in this load, though other files of {sample} are. Add it", line)
    dropped = [*mates, *(index for index, key in enumerate(sheet.keys) if key == "lane")]
    samples = [RawSample(name, sorted(own)) for name, own in lanes.items()]
    return Listing(samples, sheet.columns[ids], [sheet.columns[index] for index in dropped])


def _file_columns(sheet: Sheet) -> dict[int, int]:
    """The mate that each holds, or 0."""
    mates = {}
    for index, key in enumerate(sheet.keys):
        if found := _FILE_COLUMN.fullmatch(key):
            mates[index] = int(found["digit"] or {"f": 1, "r": 2}.get((found["word"] or " ")[0], 0))
    rows = sheet.rows(keep_overlong=True) if mates else ()
    if not any(has_raw_name(row.cells[index]) for row in rows for index in mates):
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
        singles = [(index, cell) for index, mate, cell in files if not mate and has_raw_name(cell)]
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
        self._by_name = defaultdict(list)
        for path in given or ():
            self._by_name[path.name].append(path)

    def find(self, cell: str, line: int) -> Path | None:
        written = PurePosixPath(cell.replace("\\", "/"))
        here = next((path for path in (self._sheet.parent / written, Path(written)) if path.is_file()), None)
        if self._given is None:
            if here is None:
                cause = f"there is no file {cell}, beside the sheet or here. Name the folder that holds the reads"
                raise InputError(self._sheet, cause, line)
            return here.resolve()
        if here:
            return self._given.get(here.resolve())
        fitting = self._by_name[written.name]
        for count in range(2, len(written.parts) + 1):
            fitting = [path for path in fitting if path.absolute().parts[-count:] == written.parts[-count:]] or fitting
        if len(fitting) > 1:
            cause = f"{cell} could be {fitting[0]} or {fitting[1]}. Write its path from the sheet's folder"
            raise InputError(self._sheet, cause, line)
        return fitting[0] if fitting else None
