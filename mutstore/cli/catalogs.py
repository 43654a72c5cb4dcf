"""The commands for keeping catalogues of resistance."""

from pathlib import Path

import click

from mutstore.cli.common_options import FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_notes, print_table
from mutstore.options import AS_OF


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
@flags(AS_OF)
@output_options()
@store_options
def list_catalogs(name: str | None, as_of: int | None, form: str | None, output: Path | None) -> None:
    """List the catalogues, or the entries of one.

    \b
    Example:
      mutstore catalog list ours
    """
    print_table(open_store().catalogs(name, as_of=as_of), form, output)


@catalog.command()
@click.argument("name")
@store_options
def remove(name: str) -> None:
    """Remove a catalogue, as a new version. Earlier versions keep it.

    \b
    Example:
      mutstore catalog remove ours
    """
    open_store().remove_catalog(name)
    print_notes([f"Removed the catalogue {name}."])
