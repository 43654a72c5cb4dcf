"""The promised interfaces as text. After a change that is meant, rewrite them with: python -m tests.pins"""

import copy
import dis
import inspect
import typing
from collections import Counter
from importlib import import_module
from pathlib import Path

import click

from mutstore.cli.commands import mutstore as command_line

ROOT = Path(__file__).parents[1]
CLI_REFERENCE, PUBLIC_NAMES = ROOT / "docs/cli.md", ROOT / "tests/public_names.txt"
STALE = "This interface has changed. If you meant that, run: .venv/bin/python -m tests.pins"

_OPENING = """\
# The command line

This page is generated from `--help`, by `python -m tests.pins`.

Results go to standard output, and progress and notes to standard error. The exit status is 0 for success, 2 for an
option or a query that cannot be followed, and 1 for any other failure.

## Shell completion

Tab completes commands, options, their choices and file names, once your shell's start-up file has its line:

| File | Line |
| --- | --- |
| `~/.bashrc` (bash 4.4 or later) | `eval "$(_MUTSTORE_COMPLETE=bash_source mutstore)"` |
| `~/.zshrc`, after `compinit` | `eval "$(_MUTSTORE_COMPLETE=zsh_source mutstore)"` |
| `~/.config/fish/config.fish` | `_MUTSTORE_COMPLETE=fish_source mutstore \\| source` |

`mutstore` must be on your `PATH` by then.
"""
_SHARED_FROM = 5  # commands

# Public, since public calls return them, though no one imports them.
_RETURNED = ["api.reads:Groups", "loaders.report:Rejection", "query.analyses.depth:TrackTable"]
# Where each **options that is not a TypedDict ends up.
_PASSED_TO = {
    "Database.load": "loaders.contract:LoadOptions",
    "Reads.coverage": "reads.depth.coverage_query:CoverageQuery",
    "Reads.mark_duplicates": "reads.tools.duplicates.marking:DuplicateRules",
    "coverage": "reads.depth.coverage_query:CoverageQuery",
    "sql": "sql_tables.duckdb_session:Session",
}


def every_command(command=command_line, path="mutstore"):
    yield path, command
    for name, item in getattr(command, "commands", {}).items():
        yield from every_command(item, f"{path} {name}")


def cli_reference():
    """Options that many commands have word for word are described once."""
    commands = dict(every_command())
    counts = Counter(_record(option) for command in commands.values() for option in command.params)
    shared = {}
    for record, count in counts.most_common():
        if record and count >= _SHARED_FROM:
            shared.setdefault(_name(record), record)
    table = click.HelpFormatter(width=110)
    table.write_dl(sorted(shared.values(), key=_name))
    parts = [_OPENING, f"## Commands\n\n{_block(_help('mutstore', commands.pop('mutstore')))}"]
    parts.append(f"## Shared options\n\nEach command below names those that it takes.\n\n{_block(table.getvalue())}")
    for path, command in commands.items():
        item = copy.copy(command)
        item.params = [option for option in command.params if _record(option) not in shared.values()]
        item.add_help_option = False
        others = [f"`{_name(_record(option))}`" for option in command.params if option not in item.params]
        also = f"\nShared: {', '.join(others)}.\n" if others else ""
        parts.append(f"{'#' * len(path.split())} {path.partition(' ')[2]}\n\n{_block(_help(path, item))}{also}")
    return "\n".join(parts)


def _record(option):
    return option.get_help_record(click.Context(command_line)) if isinstance(option, click.Option) else None


def _name(record):
    return record[0].split()[0].removesuffix(",")


def _help(path, command):
    return command.get_help(click.Context(command, info_name=path, terminal_width=110, **command.context_settings))


def _block(text):
    return f"```text\n{text.rstrip()}\n```\n"


def public_names():
    lines = []
    for prefix, module in [("", import_module("mutstore")), ("spark.", import_module("mutstore.spark"))]:
        for name in module.__all__:
            lines += _described(prefix + name, getattr(module, name))
    for place in _RETURNED:
        lines += _described(place.partition(":")[2], _found(place))
    return "".join(f"{line}\n" for line in lines)


def _found(place):
    module, _, name = place.partition(":")
    return getattr(import_module(f"mutstore.{module}"), name)


def _described(name, thing):
    if not isinstance(thing, type):
        yield f"{name}({', '.join(_arguments(name, thing))})"
        return
    bases = [base for base in thing.__mro__ if base.__module__.startswith("mutstore")]
    yield f"class {name}({thing.__base__.__name__})" if issubclass(thing, Exception) else f"class {name}"
    for member in sorted({member for base in bases for member in _members(base)}):
        if not member.startswith("_"):
            value = getattr(thing, member, None)
            yield from _described(f"{name}.{member}", value) if inspect.isroutine(value) else [f"{name}.{member}"]


def _members(kind):
    """With the attributes that its __init__ sets."""
    steps = dis.get_instructions(kind.__init__) if "__init__" in vars(kind) else []
    return [
        *vars(kind),
        *inspect.get_annotations(kind),
        *(item.argval for item in steps if item.opname == "STORE_ATTR"),
    ]


def _arguments(name, function):
    """With their defaults, and with the keywords that ** stands for."""
    parameters = [item for item in inspect.signature(function).parameters.values() if item.name != "self"]
    if any(item.kind is item.KEYWORD_ONLY for item in parameters) and all(
        o.kind != o.VAR_POSITIONAL for o in parameters
    ):
        parameters.insert(next(at for at, item in enumerate(parameters) if item.kind is item.KEYWORD_ONLY), "*")
    for item in parameters:
        if item == "*":
            yield item
        elif typing.get_origin(item.annotation) is typing.Unpack:
            yield f"**[{', '.join(typing.get_args(item.annotation)[0].__annotations__)}]"
        elif item.kind is item.VAR_KEYWORD and name in _PASSED_TO:
            keywords = (keyword for keyword in _arguments("", _found(_PASSED_TO[name])) if "=" in keyword)
            yield f"**[{', '.join(keywords)}]"
        else:
            yield str(item.replace(annotation=item.empty))


if __name__ == "__main__":
    CLI_REFERENCE.write_text(cli_reference())
    PUBLIC_NAMES.write_text(public_names())
