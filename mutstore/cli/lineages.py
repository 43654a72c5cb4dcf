"""The commands for lineage files."""

from pathlib import Path

import click

from mutstore.cli.common_options import FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_notes, print_table
from mutstore.options import AS_OF

field_option = click.option("--field", metavar="FIELD", help="Only for this metadata field.  [default: for all]")


@click.group()
def lineages() -> None:
    """Tell the store which lineages descend from which.

    A query such as 'lineage=JN.1*' follows dotted names by itself. It needs a file to know that KP.2 is under JN.1.

    \b
    Example:
      mutstore lineages add alias_key.json
    """


@lineages.command()
@click.argument("file", type=FILE)
@field_option
@store_options
def add(file: Path, field: str | None) -> None:
    """Add aliases or parents, in place of any earlier ones, as a new version.

    The FILE is Pango's alias_key.json, a LAPIS lineage definition (.yaml), or a sheet with the columns lineage and
    parent.

    \b
    Example:
      mutstore lineages add clades.csv --field clade
    """
    print_notes(open_store().add_lineages(file, field=field))


@lineages.command("list")
@flags(AS_OF)
@output_options()
@store_options
def list_files(as_of: int | None, form: str | None, output: Path | None) -> None:
    """List the lineage files.

    \b
    Example:
      mutstore lineages list
    """
    print_table(open_store().lineages(as_of=as_of), form, output)


@lineages.command()
@field_option
@store_options
def remove(field: str | None) -> None:
    """Remove a lineage file, as a new version. Earlier versions keep it.

    \b
    Example:
      mutstore lineages remove --field clade
    """
    open_store().remove_lineages(field=field)
    print_notes([f"Removed the lineage file for {field or 'all fields'}."])
