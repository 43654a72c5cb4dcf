"""What happens around every command: its output is checked before it, and its errors become messages."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import FILE, OUTPUT_FILE
from mutstore.cli.terminal import printable
from mutstore.engine.memory import is_out_of_memory, out_of_memory_message
from mutstore.errors import MutstoreError, UsageError, is_disk_full
from mutstore.wording import flag, reworded, spelling_with


class Group(click.Group):
    """Lists its commands by job, and turns the errors that a user can put right into a message and a status."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sections: dict[str, tuple[click.Command, ...]] = {}

    def add_section(self, title: str, *commands: click.Command) -> None:
        self._sections[title] = commands
        for command in commands:
            _guard(command)
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in self._sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(90)) for each in commands])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with spelling_with(flag):
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
            failure = click.ClickException(reworded(_message(error)))
            failure.exit_code = 2 if isinstance(error, UsageError) else 1  # type: ignore[misc]
            raise failure from error


def _guard(command: click.Command) -> None:
    command.callback = command.callback and _with_output_checks(command.callback)
    if isinstance(command, click.Group) and not isinstance(command, Group):  # a `Group` guards its own commands
        for subcommand in command.commands.values():
            _guard(subcommand)


def _with_output_checks(callback: Callable[..., Any]) -> Callable[..., Any]:
    """Refuses, before any work, an output file that would destroy something or be of another kind than its name."""

    def checked(**values: Any) -> Any:
        from mutstore.formats.output_files import check_may_replace
        from mutstore.scratch import clear_abandoned

        clear_abandoned()
        paths: dict[object, list[Path]] = {FILE: [], OUTPUT_FILE: []}
        for option in click.get_current_context().command.params:
            value = values.get(option.name or "")
            for item in filter(None, value if isinstance(value, tuple) else [value]):
                if option.type in paths:
                    paths[option.type].append(item)
                elif isinstance(item, str):
                    item.encode()  # a filter with bytes that the locale cannot read would match nothing
        for output in paths[OUTPUT_FILE]:
            if output.suffix.lower() in (".xlsx", ".xls"):
                raise UsageError(f"cannot write the workbook {output}. Name it .csv, which spreadsheets open")
            if output.is_file():
                check_may_replace(output, paths[FILE])
        return callback(**values)

    return checked


def _message(error: Exception) -> str:

    if isinstance(error, MutstoreError):
        return printable(str(error))
    if is_out_of_memory(error):
        return out_of_memory_message()
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        return f"{error.object[max(error.start - 20, 0) : error.end + 20]!a} is not UTF-8 text. Rename or retype it"
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif is_disk_full(error):
        cause = str(error)
    else:
        return f"mutstore met a fault of its own ({type(error).__name__}: {error}). --debug shows where"
    if not is_disk_full(error):
        return cause
    # A failed write does not say which file it was to.
    return (
        f"a disk is full ({cause}). Make room for the output and for the working files in "
        f"{os.environ.get('TMPDIR') or '/tmp'}, which TMPDIR moves, then run the same command again"
    )
