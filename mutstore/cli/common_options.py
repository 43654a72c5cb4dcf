"""The options that commands share, and the store that they name."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from mutstore.cli.terminal import TABLE_FORMATS, TerminalProgress

if TYPE_CHECKING:
    from mutstore.api.database import Database
    from mutstore.store.address import Address

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
FILE_OR_TEXT = click.Path(readable=False)  # stays text, as an address or a pattern must, yet a shell offers files


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value and option.name:
        ctx.meta[option.name] = value


def _shared(*names: str, **settings: Any) -> Callable[[Any], Any]:
    """An option that may stand before or after the command."""
    return click.option(*names, expose_value=False, callback=_remember, **settings)


debug_option = _shared("--debug", is_flag=True, help="Show the traceback of an error.")
store_options = stacked(
    _shared(
        "--store",
        type=FILE_OR_TEXT,
        metavar="STORE",
        help="A file, or cassandra://host[:port]/keyspace.  [default: $MUTSTORE_STORE, else mutstore.db]",
    ),
    _shared("--project", metavar="NAME", help="A store named with `mutstore project add`."),
    debug_option,
)
workers_option = click.option("--workers", type=click.IntRange(1, 1024), help="[default: the usable cores]")
engine_option = click.option(
    "--engine", metavar="MASTER", help="Run on Spark, as in spark://host:7077.  [default: local, this machine's cores]"
)


def output_options(formats: tuple[str, ...] = TABLE_FORMATS) -> Callable[[Command], Command]:
    return stacked(
        click.option(
            "--format",
            "form",
            type=click.Choice(formats, case_sensitive=False),
            help="[default: from the name given to -o; else a table on a terminal and tsv in a pipe]",
        ),
        click.option("-o", "--output", type=OUTPUT_FILE, help="Write to this file."),
    )


def chosen_store() -> "Address":
    from mutstore.store.config import choose_store

    meta = click.get_current_context().meta
    return choose_store(meta.get("store"), meta.get("project"))


def open_store(address: "Address | None" = None) -> "Database":
    """The store that the options name, with progress bars. It is closed when the command ends."""
    from mutstore.api.database import Database

    class WithProgress(Database):
        _progress = TerminalProgress()

    return click.get_current_context().with_resource(WithProgress(str(address or chosen_store())))
