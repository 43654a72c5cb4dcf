"""The commands that give stores names."""

from pathlib import Path

import click

from mutstore.cli.base import FILE_OR_TEXT, debug_option, output_options


@click.group()
def project() -> None:
    """Name stores, for use with --project.

    \b
    Example:
      mutstore project add flu cassandra://db1,db2/flu --default
    """


@project.command()
@click.argument("name")
@click.argument("store", type=FILE_OR_TEXT)
@click.option("--default", is_flag=True, help="Use it whenever no store is named.")
@debug_option
def add(name: str, store: str, default: bool) -> None:
    """Give a store a name.

    \b
    Example:
      mutstore project add rsv ~/rsv.db
    """
    from mutstore.cli.terminal import tell
    from mutstore.store.config import add_project

    add_project(name, store, default)
    tell([f"{name} is now the default project." if default else f"Added. Use it with: --project {name}"])


@project.command()
@click.argument("name")
@debug_option
def remove(name: str) -> None:
    """Forget a name. The store is left as it is.

    \b
    Example:
      mutstore project remove rsv
    """
    from mutstore.cli.terminal import tell
    from mutstore.store.config import remove_project

    remove_project(name)
    tell([f"Forgot the name {name}. Its store is as it was."])


@project.command("list")
@output_options()
@debug_option
def list_projects(form: str | None, output: Path | None) -> None:
    """List the names.

    \b
    Example:
      mutstore project list
    """
    from mutstore.cli.terminal import emit
    from mutstore.formats.table import Table
    from mutstore.store.config import read_config

    config = read_config()
    rows = [(name, store, name == config.get("default_project")) for name, store in config.get("projects", {}).items()]
    emit(Table({"project": str, "store": str, "default": bool}, rows), form, output)
