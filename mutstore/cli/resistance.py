"""The commands for catalogues and drug resistance."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import FILE, OUTPUT_FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_notes, print_table
from mutstore.errors import UsageError
from mutstore.options import (
    RESISTANCE,
)


@click.group()
def catalog() -> None:
    """Keep your lists of resistance mutations in the store.

    \b
    Example:
      mutstore catalog add sdrms.csv
    """


@catalog.command()
@click.argument("sheet", type=FILE)
@click.option("--name", metavar="NAME", help="[default: the file's name without its extension]")
@click.option("--replace", is_flag=True, help="Replace another catalogue of this name.")
@store_options
def add(sheet: Path, name: str | None, replace: bool) -> None:
    """Add a sheet of mutations by drug or class.

    The SHEET, as text or a workbook, has a column drug or drug_class, and either mutation (RT:K103N) or gene, position
    and aa. In aa, letters are alternatives, - is a deletion and _ an insertion.

    \b
    Example:
      mutstore catalog add mutations.xlsx --name ours
    """
    print_notes(open_store().add_catalog(sheet, name=name, replace=replace))


@catalog.command("list")
@click.argument("name", required=False)
@output_options()
@store_options
def list_catalogs(name: str | None, form: str | None, output: Path | None) -> None:
    """List the catalogues, or the entries of one.

    \b
    Example:
      mutstore catalog list ours
    """
    print_table(open_store().catalogs(name), form, output)


@catalog.command()
@click.argument("name")
@store_options
def remove(name: str) -> None:
    """Remove a catalogue. The samples are left as they are.

    \b
    Example:
      mutstore catalog remove ours
    """
    open_store().remove_catalog(name)
    print_notes([f"Removed the catalogue {name}."])


@click.command()
@flags(RESISTANCE)
@click.option("--report", type=OUTPUT_FILE, help="Also write a self-contained .html report.")
@output_options()
@store_options
def resistance(form: str | None, output: Path | None, **options: Any) -> None:
    """Count resistant, mixed, wild-type and unread samples by drug.

    This is a research summary, not a clinical interpretation. A sample is resistant if it carries a listed mutation,
    mixed if it holds one only in a mixture, wild type if it has none and all of the drug's sites were read, and
    otherwise unread. The frequency is among the samples read at all of those sites.

    \b
    Example:
      mutstore resistance --by year --group-by country --report resistance.html
      mutstore resistance --per-sample --min-fraction 0.05
    """
    if output and output.suffix.lower() in (".html", ".htm"):
        raise UsageError(f"-o writes the table. For a page, use --report {output}")
    print_table(open_store().resistance(**options), form, output)
