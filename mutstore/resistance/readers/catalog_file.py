"""Tells the kind of a catalogue file by its content, and hands it to its reader."""

import re
from pathlib import Path

from mutstore.errors import InputError, UsageError
from mutstore.formats.input_files import open_bytes, open_text
from mutstore.resistance.catalog import Catalog
from mutstore.resistance.readers.apobec import read_apobec
from mutstore.resistance.readers.asi import read_algorithm
from mutstore.resistance.readers.checks import naming_line
from mutstore.resistance.readers.columns import find_columns
from mutstore.resistance.readers.fitting import NUMBERINGS
from mutstore.resistance.readers.lists import read_list
from mutstore.resistance.readers.rows import read_rows
from mutstore.resistance.readers.tables import ListTable, json_table, sheet_table
from mutstore.resistance.readers.who import is_whos_catalog, read_who
from mutstore.resistance.terms import fitted
from mutstore.store.snapshot import Snapshot

LARGEST_DOCUMENT = 20_000_000  # bytes of XML or JSON, which are read whole

_XML = re.compile(rb"<[?!A-Za-z]")
_JSON = re.compile(rb'\[\s*[\[{\]"]|\{\s*["}]')


def read_catalog(
    path: Path,
    snapshot: Snapshot,
    *,
    apobec: Path | None = None,
    strain: str | None = None,
    numbering: str | None = None,
) -> tuple[Catalog, list[str]]:
    """The catalogue, checked against the store's reference and genes, and notes for the user."""
    if numbering is not None:
        numbering = {name.casefold(): name for name in NUMBERINGS}.get(numbering.casefold())
        if numbering is None:
            raise UsageError(f"`numbering=` must be {' or '.join(NUMBERINGS)}")
    if _XML.match(_opening(path)):
        _refuse_list_options("an ASI algorithm", strain, numbering)
        catalog, notes = read_algorithm(path, _whole(path), snapshot)
    else:
        table = _table(path)
        columns = find_columns(table)
        rows = read_rows(table, columns)
        if is_whos_catalog(table, columns, rows):
            _refuse_list_options("WHO's catalogue for tuberculosis", strain, numbering)
            catalog, notes = read_who(table, rows, snapshot)
        else:
            catalog, notes = read_list(table, columns, rows, snapshot, strain, numbering)
        notes = table.notes + notes
    if apobec is not None:
        catalog = catalog._replace(apobec=read_apobec(_table(apobec), snapshot))
    with naming_line(path, None):
        return catalog, notes + fitted(snapshot, catalog).notes


def _refuse_list_options(kind: str, strain: str | None, numbering: str | None) -> None:
    if strain is not None or numbering is not None:
        raise UsageError(f"`strain=` and `numbering=` are for lists, and this is {kind}")


def _table(path: Path) -> ListTable:
    if not _JSON.match(_opening(path)):
        return sheet_table(path)
    _whole(path)  # checks the size
    with open_text(path) as text:
        return json_table(path, text.read())


def _opening(path: Path) -> bytes:
    """The first characters that are not blank, also of UTF-16, which XML may be in."""
    if path.exists() and not path.is_file():
        raise InputError(path, "a catalogue must be a file, not a folder or a pipe")
    with open_bytes(path) as file:
        return file.stream.read(4096).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def _whole(path: Path) -> bytes:
    with open_bytes(path) as file:
        content = file.stream.read(LARGEST_DOCUMENT + 1)
    if len(content) > LARGEST_DOCUMENT:
        raise InputError(path, f"a catalogue in XML or JSON may have at most {LARGEST_DOCUMENT // 10**6} MB")
    return content
