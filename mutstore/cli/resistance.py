"""The command for drug resistance."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.common_options import OUTPUT_FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import is_for_people, print_table
from mutstore.errors import UsageError, some_of
from mutstore.options import RESISTANCE

if TYPE_CHECKING:
    from mutstore.formats.table import Table

_MOST_ON_TERMINAL = 4  # mutations in a cell


@click.command()
@flags(RESISTANCE)
@click.option("--report", type=OUTPUT_FILE, help="Also write a self-contained .html report.")
@output_options()
@store_options
def resistance(form: str | None, output: Path | None, **options: Any) -> None:
    """Count resistant, mixed, wild-type and unread samples by drug.

    This is a research summary, not a clinical interpretation. A sample is resistant if its mutations meet a rule of the
    catalogue, and mixed if only a minority would. Otherwise it is wild type, or unread if a site that could make it
    resistant was not read. The frequency is among the samples read at all of a drug's sites.

    \b
    Example:
      mutstore resistance --by year --group-by country --report resistance.html
      mutstore resistance --per-sample --min-fraction 0.05
    """
    if output and output.suffix.lower() in (".html", ".htm"):
        raise UsageError(f"-o writes the table. For a page, use --report {output}")
    table = open_store().resistance(**options)
    print_table(_abridged(table) if is_for_people(form, output) else table, form, output)


def _abridged(table: "Table") -> "Table":
    """A drug may have hundreds of mutations, and its longest cell would make every line wrap."""
    from mutstore.formats.table import Table

    lists = [number for number, name in enumerate(table.columns) if name in ("mutations", "in_mixtures", "uncertain")]

    def shortened(cell: Any) -> Any:
        return some_of(cell.split(", "), _MOST_ON_TERMINAL) if isinstance(cell, str) else cell

    def rows() -> Iterator[tuple[Any, ...]]:
        return (tuple(shortened(cell) if n in lists else cell for n, cell in enumerate(row)) for row in table.rows())

    return Table(table.columns, rows, table.notes, table.version)
