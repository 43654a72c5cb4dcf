"""What the user sees: results on standard output, and progress and notes on standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mutstore.engine.progress import Progress
from mutstore.wording import reworded

if TYPE_CHECKING:
    from mutstore.formats.table import Table

TABLE_FORMATS = ("tsv", "csv", "json", "parquet")
_ROWS_ON_TERMINAL = 2000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A name from a file must not be able to steer the terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def print_notes(lines: Iterable[str]) -> None:
    """To standard error, with each option that they name written as a flag."""
    for line in lines:
        click.echo(printable(reworded(line)), err=True)


class TerminalProgress(Progress):
    """Draws progress bars, if standard error is a terminal."""

    @contextmanager
    def task(self, description: str) -> Iterator[Callable[[float], None]]:
        if not sys.stderr.isatty():
            yield lambda share: None
            return
        from rich import progress
        from rich.console import Console

        columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
            bar = bars.add_task(description, total=1)
            yield lambda share: bars.update(bar, completed=share)

    def say(self, message: str) -> None:
        print_notes([message])


def is_for_people(form: str | None, output: Path | None) -> bool:
    return not form and not output and sys.stdout.isatty()


def print_table(table: "Table", form: str | None = None, output: Path | None = None) -> None:
    """Writes the rows, then the notes. Without a format or a file, a terminal gets aligned columns."""
    from mutstore.formats.table_output import format_of, write_table

    if is_for_people(form, output):
        _print_aligned(table)
    else:
        write_table(table, form or format_of(output, TABLE_FORMATS) or "tsv", output)
    print_notes(table.notes)


def _print_aligned(table: "Table") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as Grid
    from rich.text import Text

    from mutstore.formats.table import readable

    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, kind in table.columns.items():
        grid.add_column(Text(printable(name)), justify="right" if kind in (int, float) else "left", no_wrap=True)
    rows = table.rows()
    for row in islice(rows, _ROWS_ON_TERMINAL):
        grid.add_row(*(Text(printable(readable(value))) for value in row))
    # As wide as it needs: a wrapped line can still be read, and a number cut short cannot.
    Console(width=10_000).print(grid, crop=False)
    if next(rows, None) is not None:
        print_notes([f"Only the first {_ROWS_ON_TERMINAL:,} rows are shown. For all, use -o FILE or --format tsv."])
