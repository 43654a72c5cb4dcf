"""Finds which column of a Nextclade table is which, and which contig the table is about, and checks each row."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import ByteRange
from mutstore.formats.sheets.date_column import SheetDates
from mutstore.formats.sheets.sheet import Sheet, SheetRow
from mutstore.genome.dates import SampleDate
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import EmptyRecord, LoadOptions, RejectedRecord, UnusableRecord
from mutstore.loaders.nextclade.mutation_lists import EMPTY, MutationLists, substitutions_in

LONGEST_CONTIG = 50_000_000

_ROWS_INSPECTED = 1000  # to tell the table's contig, and whether alignmentStart counts from 0

_NAME_COLUMNS = ("seqName", "strain", "sample", "sample_id", "sample_name", "name", "id", "accession")
_CONTIG_COLUMNS = ("contig", "segment", "chrom")
# Nextclade fills these for every sequence that it analysed, and for no other. The second line has Nextstrain's names.
_RESULT_COLUMNS = (
    *("totalSubstitutions", "totalMissing", "alignmentScore", "qc.overallStatus", "qc.overallScore"),
    *("divergence", "missing_data", "clade_nextstrain", "Nextclade_pango"),
)
_NO_RESULT = EMPTY | {"?"}
# The keys of Nextclade's lists and working figures, which are not kept as metadata.
_NOT_METADATA = re.compile(
    r"index|errors|warnings|failed(genes|cdses)|isreversecomplement|cdscoverage|glycosylation"
    r"|alignment(score|start|end)|missing|nonacgtns|unknownaaranges"
    r"|(total)?((aa|aminoacid)?(substitutions|deletions|insertions)|frameshifts|pcrprimerchanges)"
    r"|total(missing|nonacgtns|unknownaa)|(private(nuc|aa)mutations|foundermuts|relativemutations).*"
)


class AnalysedRow(NamedTuple):
    """A row for which Nextclade has a result."""

    name: str
    line: int
    lists: MutationLists
    date: SampleDate
    metadata: Mapping[str, str]


class NextcladeTable:
    """The layout of one table."""

    def __init__(self, sheet: Sheet, reference: Reference, options: LoadOptions) -> None:
        self._sheet = sheet
        self._reference = reference
        # If the load has a metadata sheet, `id_column=` and `date_column=` name columns of that sheet.
        id_column = None if options.metadata else options.id_column
        date_column = None if options.metadata else options.date_column
        name_column = sheet.require(id_column) if id_column else sheet.find(*_NAME_COLUMNS)
        if name_column is None:
            cause = f"no column of sample names was found among {some_of(sheet.columns)}. Name it with `id_column=`"
            raise InputError(sheet.path, cause, sheet.header_line)
        self._name_column = name_column
        self._dates = SheetDates(sheet, date_column, options.date_format)
        self._substitutions = sheet.require("substitutions")
        self._list_columns = {name: index for name in MutationLists._fields if (index := sheet.find(name)) is not None}
        self._last_needed = max(self._list_columns.values())

        # A row is empty in all of these if Nextclade failed on its sequence.
        if "alignmentEnd" in self._list_columns:
            self._result_columns = [self._list_columns["alignmentEnd"]]
        else:
            self._result_columns = [index for index in map(sheet.find, _RESULT_COLUMNS) if index is not None]
            self._result_columns += [index for name, index in self._list_columns.items() if name != "alignmentStart"]
        self._errors_column = sheet.find("errors")
        self._metadata_columns = [
            (column, index)
            for index, (column, key) in enumerate(zip(sheet.columns, sheet.keys, strict=True))
            if index != name_column and index not in self._dates.columns and _is_metadata(column, key)
        ]

        self.says_what_is_unread = {"missing", "alignmentStart", "alignmentEnd"} <= self._list_columns.keys()
        self.first_is_zero = "alignmentStart" in self._list_columns and self._counts_from_zero()
        self._contig_column = sheet.find(*_CONTIG_COLUMNS) if len(reference.lengths) > 1 else None
        self.contig = self._find_contig()
        length = reference.lengths[self.contig]
        if length > LONGEST_CONTIG:
            raise InputError(sheet.path, f"a Nextclade table may describe at most {LONGEST_CONTIG:,} bases")
        self._defaults = MutationLists("", "", "", "", "", "1", str(length))  # for the columns that the table lacks

    def notes(self) -> Iterator[str]:
        yield from self._sheet.notes
        if self._dates.columns:
            yield self._dates.note()
        if len(self._reference.lengths) > 1:
            yield f"the table was read as contig {self.contig}"
        for column in ("deletions", "insertions"):
            if column not in self._list_columns:
                yield f"the table has no column of {column}, so its samples count as having none"
        if self.says_what_is_unread and "nonACGTNs" not in self._list_columns:
            yield "the table has no column nonACGTNs, so its samples' mixed bases count as the reference's"

    def parse_span(self, span: ByteRange) -> Iterator[AnalysedRow | RejectedRecord]:
        return map(self.parse_row, self._sheet.rows(keep_overlong=True, span=span))

    def parse_row(self, row: SheetRow) -> AnalysedRow | RejectedRecord:
        cells = row.cells
        name = cells[self._name_column]
        try:
            self._check(row)
            date = self._dates.of(row)
        except (ValueError, EmptyRecord) as error:
            return RejectedRecord(name, f"line {row.line}", str(error), isinstance(error, EmptyRecord))
        lists = self._defaults._replace(**{column: cells[index] for column, index in self._list_columns.items()})
        metadata = {column: cells[index] for column, index in self._metadata_columns if cells[index]}
        return AnalysedRow(name, row.line, lists, date, metadata)

    def _check(self, row: SheetRow) -> None:
        """Raise ValueError or EmptyRecord to reject the row, or InputError to refuse the whole table."""
        cells = row.cells
        if overlong := self._sheet.overlong(row):
            raise ValueError(overlong)
        if row.written_cells < len(cells) and row.written_cells <= self._last_needed + 1:
            raise ValueError(f"the row has only {row.written_cells} of the {len(cells)} cells. Was the file cut short?")
        if not cells[self._name_column]:
            raise ValueError(f"the row has no name in column {self._sheet.columns[self._name_column]}")
        if all(cells[index] in _NO_RESULT for index in self._result_columns):
            error = (
                ""
                if self._errors_column is None or cells[self._errors_column] in EMPTY
                else f": {cells[self._errors_column][:200]}"
            )
            raise EmptyRecord(f"the row has no Nextclade result{error}")
        if (row_contig := self._named_contig(row)) not in (None, self.contig):
            cause = (
                f"this row is of {row_contig} and the first are of {self.contig}. Split the table, one contig to a file"
            )
            raise InputError(self._sheet.path, cause, row.line)

    def _counts_from_zero(self) -> bool:
        """Whether alignmentStart counts from 0. Until Nextclade 2.12 it did, alone among the positions."""
        keys = set(self._sheet.keys)
        if keys & {"failedcdses", "unknownaaranges", "totalunknownaa"}:  # columns of 2.12 or later
            return False
        lists = [
            self._list_columns[column]
            for column in ("substitutions", "missing", "nonACGTNs")
            if column in self._list_columns
        ]
        for row in islice(self._sheet.rows(keep_overlong=True), _ROWS_INSPECTED):
            start = row.cells[self._list_columns["alignmentStart"]].removesuffix(".0")
            if start == "0":
                return True
            # Counted from 0, the start would name the base before the alignment, of which nothing can be said.
            if any((first := re.search("[0-9]+", row.cells[index])) and first[0] == start for index in lists):
                return False
        return "failedgenes" in keys or ("alignmentscore" in keys and "index" not in keys)

    def _named_contig(self, row: SheetRow) -> str | None:
        return None if self._contig_column is None else self._reference.resolve(row.cells[self._contig_column])

    def _find_contig(self) -> str:
        """Nextclade does not say what it aligned to, but the reference letters of its substitutions do."""
        reference = self._reference
        fitting = list(reference.lengths)
        if len(fitting) == 1:
            return fitting[0]
        for row in islice(self._sheet.rows(keep_overlong=True), _ROWS_INSPECTED):
            if contig_in_row := self._named_contig(row):
                return contig_in_row
            try:
                positions, letters, _ = substitutions_in(row.cells[self._substitutions])
            except UnusableRecord:
                continue
            for position, letter in zip(positions.tolist(), letters.decode(), strict=True):
                fitting = [contig for contig in fitting if reference.fetch(contig, position, position) == letter]
            if not fitting:
                cause = "the substitutions up to this row fit no one contig of the reference"
                hint = "Give one table for each contig, made with the store's own reference"
                raise InputError(self._sheet.path, f"{cause}. {hint}", row.line)
        if len(fitting) > 1:
            cause = f"the substitutions fit several contigs ({some_of(fitting)}). Name one in a column called contig"
            raise InputError(self._sheet.path, cause)
        return fitting[0]


def _is_metadata(column: str, key: str) -> bool:
    is_qc_detail = column.lower().startswith("qc.") and not key.startswith("qcoverall")
    return not is_qc_detail and not _NOT_METADATA.fullmatch(key)
