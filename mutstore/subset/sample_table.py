"""The table of sample metadata that a subset's `tsv_filter` is applied to.

It is a sheet that was uploaded, such as sample_metadata.tsv, or else the metadata that was loaded with the samples.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mutstore.errors import InputError, MutstoreError, some_of
from mutstore.files.download import local_copy
from mutstore.files.names import DEFAULT_TABLE
from mutstore.files.versions import listed_versions
from mutstore.formats.sheets.id_column import find_id_column, id_spellings, sheet_of_samples
from mutstore.formats.sheets.sheet import Sheet, SheetRow, is_id_heading
from mutstore.query.notes import n_samples
from mutstore.subset.project import ProjectSamples
from mutstore.subset.sample_table_cells import Cell, SampleTableColumn, parse_cell, text_cell

ID_COLUMN = "Sample_ID"
LARGEST_TABLE = 200_000_000  # bytes

_ERRORS_SHOWN = 10


@dataclass
class SampleTable:
    title: str  # what messages call it
    names: list[list[str]] = field(default_factory=list)  # the samples that each row's id stands for
    columns: dict[str, SampleTableColumn] = field(default_factory=dict)
    errors: list[InputError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def fault(self, cause: str, line: int | None = None) -> None:
        self.errors.append(InputError(self.title, cause, line))

    def warn(self, cause: str) -> None:
        self.warnings.append(f"{self.title}: {cause}.")

    def warn_of_absent(self, project: ProjectSamples) -> None:
        if absent := sorted(project.names.difference(project.withdrawn, *self.names)):
            self.warn(f"no row for {n_samples(len(absent))} of the project, which no filter selects: {some_of(absent)}")


def project_table(project: ProjectSamples, name: str | None) -> SampleTable:
    """The stored table of this name, else the default one, else the metadata of the loaded samples."""
    store = project.snapshot.store
    file_name = DEFAULT_TABLE if name is None else name
    versions = listed_versions(store, [file_name]).get(file_name) if file_name else None
    if not versions:
        if name is None and project.loaded:
            return _loaded_table(project)
        raise MutstoreError(
            f"the project has no table named '{file_name}'. Add it with: mutstore files upload, "
            "or pick one of `mutstore files ls` with `metadata_tsv_name=`"
        )
    if versions[-1].dimensions or versions[-1].content.size > LARGEST_TABLE:
        raise InputError(file_name, f"a table of samples is a sheet of at most {LARGEST_TABLE // 10**6} MB, and no VCF")
    with local_copy(store, versions[-1]) as path:
        table = read_table(project, path, file_name)
    if unshown := table.errors[_ERRORS_SHOWN:]:
        rest = f"and {len(unshown):,} more errors. See all with: mutstore dimensions validate-metadata-file"
        table.errors[_ERRORS_SHOWN:] = [InputError(file_name, rest)]
    if table.errors:
        raise MutstoreError("\n".join(map(str, table.errors)))
    return table


def read_table(project: ProjectSamples, path: Path, title: str) -> SampleTable:
    """What is wrong with the sheet is listed in the table's `errors`, and not raised."""
    table = SampleTable(title)
    try:
        _read_sheet(project, sheet_of_samples(path, id_spellings(project.names)), table)
    except InputError as error:
        table.fault(error.cause, error.line)
    table.errors.sort(key=lambda error: error.line or 0)
    return table


def _read_sheet(project: ProjectSamples, sheet: Sheet, table: SampleTable) -> None:
    for cause in _header_faults(sheet):
        table.fault(cause, sheet.header_line)
    rows = list(sheet.rows(keep_overlong=True))
    if not rows:
        raise InputError(sheet.path, "the table is empty: it has no rows below its header", sheet.header_line)
    for row in rows:
        if row.written_cells != len(sheet.columns):
            counts = f"the row has {row.written_cells} cells and the header has {len(sheet.columns)}"
            table.fault(sheet.overlong(row) or f"{counts}. Keep empty cells in place", row.line)
    if padded := sheet.padded_lines():
        table.warn(f"spaces around cells were trimmed, on line {some_of(list(map(str, padded)))}")
    if sheet.worksheet_count > 1:
        table.warn(sheet.notes[0])
    id_column = _find_id_column(project, sheet, table)
    for index, name in enumerate(sheet.columns):
        if index == id_column:
            _match_ids(project, table, [(row.line, row.cells[index]) for row in rows], name)
            table.columns[name] = SampleTableColumn([text_cell(row.cells[index]) for row in rows])
            table.columns.setdefault(ID_COLUMN, table.columns[name])
        elif sheet.header[index]:
            table.columns[name] = _parse_column(table, name, rows, index)


def _header_faults(sheet: Sheet) -> Iterator[str]:
    """A column with neither a name nor a value is what spreadsheets leave behind, and is no fault."""
    if unnamed := [index for index, name in enumerate(sheet.header) if not name]:
        below = [cells for line, cells in sheet.records() if line > sheet.header_line]
        for index in unnamed:
            if any(index < len(cells) and cells[index] for cells in below):
                yield f"column {index + 1} has an empty name. Name it or delete it"
    for name, count in Counter([sheet.header[0].lstrip("# "), *sheet.header[1:]]).items():
        if name and count > 1:
            yield f"the column name {name} is repeated. Rename one"


def _find_id_column(project: ProjectSamples, sheet: Sheet, table: SampleTable) -> int | None:
    if is_id_heading(sheet.header[0]):
        return 0
    try:
        return find_id_column(sheet, project.names, id_spellings(project.names), "Put one first, as #Sample_ID")
    except InputError as error:
        if (named := sheet.find(ID_COLUMN)) is None:
            table.fault(f"there is no id column, such as #{ID_COLUMN}: {error.cause}", sheet.header_line)
        return named


def _match_ids(project: ProjectSamples, table: SampleTable, ids: list[tuple[int, str]], column: str) -> None:
    """Finds the samples of each row. Each id comes with its line."""
    lines: dict[str, int] = {}
    for line, cell in ids:
        if not cell:
            table.fault(f"column {column}: the id is empty", line)
        elif cell in lines:
            table.fault(f"column {column}: the id {cell} is repeated from line {lines[cell]}. Keep one row", line)
        elif cell.startswith("[") and not project.readable_matches(cell):
            table.fault(f"column {column}: the id {cell} is a list. Give each sample a row of its own", line)
        else:
            lines[cell] = line
    # An id may be the first word of several names, but does not stand for a sample that has a row of its own.
    for _, cell in ids:
        table.names.append([name for name in project.readable_matches(cell) if name == cell or name not in lines])
    unmatched = [cell for cell in lines if not project.readable_matches(cell)]
    if unknown := [cell for cell in unmatched if not project.meant_by(cell)]:
        table.fault(f"column {column}: ids {project.unknown(unknown)}", lines[unknown[0]])
    if withdrawn := list(filter(project.meant_by, unmatched)):
        table.warn(f"the rows of withdrawn samples select nobody: {some_of(withdrawn)}")
    if ambiguous := [cell for (_, cell), names in zip(ids, table.names, strict=True) if len(names) > 1]:
        table.warn(f"ids that begin several names stand for all of them: {some_of(ambiguous)}")
    table.warn_of_absent(project)


def _parse_column(table: SampleTable, name: str, rows: list[SheetRow], index: int) -> SampleTableColumn:
    parse = cache(parse_cell)
    cells: list[Cell] = []
    delimited_lines = []
    for row in rows:
        text = row.cells[index]
        try:
            cells.append(parse(text))
        except ValueError as error:
            cells.append(())
            table.fault(f"column {name}: {error}", row.line)
        if ("," in text or ";" in text) and not text.startswith("["):
            delimited_lines.append(str(row.line))
    column = SampleTableColumn(cells)
    if column.is_mixed and not column.has_only_numerals:
        table.warn(f"column {name} mixes numbers and text, such as '{column.first_text}', so all of it is text")
    if delimited_lines:
        table.warn(
            f"column {name} has a comma or semicolon on line {some_of(delimited_lines)}, and each such cell is one "
            "value. Write a list like [4, 6] and a decimal like 4.6"
        )
    return column


def _loaded_table(project: ProjectSamples) -> SampleTable:
    names = sorted(project.loaded)
    dates = []
    metadata = []
    for record in project.snapshot.records(names):
        dates.append(text_cell(str(record.date)))
        metadata.append(record.metadata)
    table = SampleTable("The metadata of the loaded samples", [[name] for name in names])
    table.columns = {ID_COLUMN: SampleTableColumn(list(map(text_cell, names))), "date": SampleTableColumn(dates)}
    parse = cache(_loaded_cell)
    for key in sorted({key for fields in metadata for key in fields}):
        name = f"metadata_{key}" if key in table.columns else key
        table.columns[name] = SampleTableColumn([parse(fields.get(key, "")) for fields in metadata])
    table.warn_of_absent(project)
    if unseen := sorted(project.withdrawn & project.ever_loaded - project.loaded):
        table.warn(f"withdrawn samples have none, so no filter selects them: {some_of(unseen)}")
    return table


def _loaded_cell(text: str) -> Cell:
    """A load takes any text, so here a bad list is no error."""
    try:
        return parse_cell(text)
    except ValueError:
        return text_cell(text)
