"""The commands for keeping catalogues of resistance."""

from pathlib import Path

import click

from mutstore.cli.common_options import FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_notes, print_table
from mutstore.options import AS_OF


@click.group()
def catalog() -> None:
    """Keep catalogues of drug resistance in the store.

    \b
    Example:
      mutstore catalog add sdrms.csv
    """


@catalog.command()
@click.argument("sheet", metavar="FILE", type=FILE)
@click.option("--name", metavar="NAME", help="[default: the file's name without its extension]")
@click.option("--replace", is_flag=True, help="Replace another catalogue of this name.")
@click.option("--apobec", type=FILE, help="A sheet of the residues that are a sign of hypermutation.")
@click.option("--strain", metavar="NAME", help="Take only this strain's rows.  [default: the one that fits]")
@click.option(
    "--numbering",
    type=click.Choice(["N2", "reference"], case_sensitive=False),
    metavar="N2|reference",
    help="How the list numbers influenza's NA.  [default: the one that fits]",
)
@store_options
def add(
    sheet: Path, name: str | None, replace: bool, apobec: Path | None, strain: str | None, numbering: str | None
) -> None:
    """Add a list of mutations, WHO's catalogue or an ASI algorithm.

    The FILE's content tells its kind. A list, as text, a workbook or JSON, has a column drug or drug_class, and either
    mutation (RT:K103N, RT:M41L+T215Y, katG:LoF) or gene, position and aa. In aa, letters are alternatives, - is a
    deletion and _ an insertion. With a column of grades, only the rows that mean resistance count.

    \b
    Example:
      mutstore catalog add mutations.xlsx --name ours
      mutstore catalog add HIVDB_10.2.xml --apobec apobecs.csv
    """
    store = open_store()
    print_notes(store.add_catalog(sheet, name=name, replace=replace, apobec=apobec, strain=strain, numbering=numbering))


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
