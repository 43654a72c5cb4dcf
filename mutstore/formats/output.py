"""Writes answers to a file or to standard output."""

import csv
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from mutstore.errors import UsageError
from mutstore.formats.finished import finished_file
from mutstore.formats.table import Table, arrow_batches

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_FORMAT_OF_SUFFIX = {".fa": "fasta", ".fas": "fasta", ".fna": "fasta", ".txt": "tsv"}
_FORMULA = re.compile(r"(?![+-]?[0-9.]*$)\s*[=+@-]|[\t\r]")


def format_of(path: Path | None, known: tuple[str, ...]) -> str | None:
    """The format that a file's name asks for."""
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in _COMPRESSED] if path else []
    named = _FORMAT_OF_SUFFIX.get(suffixes[-1], suffixes[-1][1:]) if suffixes else None
    return named if named in known else None


@contextmanager
def text_output(path: Path | None) -> Iterator[TextIO]:
    """Standard output, or a file that is compressed if its name says so."""
    if path is None:
        yield sys.stdout
        sys.stdout.flush()
        return
    from xopen import xopen

    with finished_file(path) as draft, xopen(draft, "wt", threads=0, encoding="utf-8", newline="") as text:
        yield text


def write_table(table: Table, form: str, path: Path | None) -> None:
    if form == "parquet":
        _write_parquet(table, path)
        return
    with text_output(path) as text:
        if form == "json":
            text.write("[")
            for index, row in enumerate(table):
                text.write(f"{',' if index else ''}\n{json.dumps(row, ensure_ascii=False)}")
            text.write("\n]\n")
            return
        writer = csv.writer(text, delimiter="\t" if form == "tsv" else ",", lineterminator="\n")
        cell = _spreadsheet_cell if form == "csv" else _cell
        writer.writerow(map(cell, table.columns))
        plain = form == "tsv" and bool not in table.columns.values()
        writer.writerows(table.rows() if plain else (map(cell, row) for row in table.rows()))


def _cell(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _spreadsheet_cell(value: Any) -> Any:
    """CSV opens in a spreadsheet, which would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else _cell(value)


def _write_parquet(table: Table, path: Path | None) -> None:
    from pyarrow.parquet import ParquetWriter

    if path is None:
        raise UsageError("Parquet is written to a file. Name one with -o")
    batches = arrow_batches(table)
    with finished_file(path) as draft, ParquetWriter(draft, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
