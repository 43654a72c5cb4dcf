"""The commands that check and copy stores."""

from pathlib import Path

import click

from mutstore.cli.base import FILE_OR_TEXT, debug_option, open_store, output_options, store_options
from mutstore.errors import UsageError


@click.command()
@click.option("--repair", is_flag=True, help="Mend what can be derived from the records, and clear leftovers.")
@click.option(
    "--salvage",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="With --repair: move the bytes of stored files that have lost their entries to here.",
)
@click.option("--reseal", is_flag=True, help="With --repair: take an embedded store as it is, and renew its checksums.")
@output_options()
@store_options
def verify(repair: bool, salvage: Path | None, reseal: bool, form: str | None, output: Path | None) -> None:
    """Check the tables, the index and the files against the sample records.

    Prints a row for each kind and place of fault, and then exits with status 1.

    \b
    Example:
      mutstore verify
      mutstore verify --repair
    """
    from mutstore.cli.terminal import emit, tell

    faults = open_store().verify(repair, salvage=salvage, reseal=reseal)
    has_faults = any(faults.rows())
    if has_faults or form or output:
        emit(faults, form, output)
    else:
        tell(faults.notes)
    if has_faults:
        click.get_current_context().exit(1)


@click.command()
@click.argument("source", type=FILE_OR_TEXT)
@click.argument("target", type=FILE_OR_TEXT)
@click.option("--replication", type=click.IntRange(1), help="Copies of each row in a new keyspace.  [default: up to 3]")
@debug_option
def copy(source: str, target: str, replication: int | None) -> None:
    """Copy a store with its history, as a move or a backup.

    Each is a file, or cassandra://host[:port]/keyspace. Run it again to resume, or to bring the copy up to date.

    \b
    Example:
      mutstore copy mutstore.db cassandra://db1,db2/covid
      mutstore copy cassandra://db1,db2/covid /backups/covid.db
    """
    from mutstore.admin.copy.ends import copy_store
    from mutstore.cli.terminal import TerminalProgress, tell
    from mutstore.store.address import parse_address

    if click.get_current_context().meta.keys() & {"store", "project"}:
        raise UsageError("copy takes its two stores as SOURCE and TARGET, not from --store or --project")
    tell(copy_store(parse_address(source), parse_address(target), replication, TerminalProgress()))
