"""The commands for versions, and changes to stored samples."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import FILE, open_store, output_options, store_options, workers_option
from mutstore.cli.loading import sheet_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_notes, print_table
from mutstore.errors import MutstoreError
from mutstore.options import (
    DIFF,
    WHERE,
)


def _values(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    values = {field: value for field, equals, value in (pair.partition("=") for pair in pairs) if equals}
    if len(values) < len(pairs):
        raise click.BadParameter("write each field once, as FIELD=VALUE, such as country=Kenya")
    return values


@click.command()
@output_options()
@store_options
def versions(form: str | None, output: Path | None) -> None:
    """List the versions: when each was made, by what, and why.

    Any question takes --as-of VERSION.

    \b
    Example:
      mutstore versions
    """
    print_table(open_store().versions(), form, output)


@click.command()
@click.argument("before", metavar="V1", type=int)
@click.argument("after", metavar="V2", type=int)
@click.argument("mutations", metavar="[MUTATION]...", nargs=-1)
@flags(DIFF)
@output_options()
@store_options
def diff(
    before: int, after: int, mutations: tuple[str, ...], form: str | None, output: Path | None, **options: Any
) -> None:
    """What changed between two versions, or which samples moved a figure.

    Across a new edition of a catalogue, it lists the samples whose resistance that changes.

    \b
    Example:
      mutstore diff 3 5
      mutstore diff 3 5 S:N501Y --by month --where country=Kenya
      mutstore diff 3 5 --catalog who-2023 --old-catalog who-2021
    """
    print_table(open_store().diff(before, after, mutations, **options), form, output)


diff.params = [option for option in diff.params if option.name != "as_of"]


@click.command()
@click.argument("samples", metavar="[SAMPLE]...", nargs=-1)
@flags(WHERE)
@click.option("--set", multiple=True, callback=_values, metavar="FIELD=VALUE", help="May be repeated.")
@click.option("--unset", multiple=True, metavar="FIELD", help="Remove a field, or the date. May be repeated.")
@click.option("--date", metavar="DATE", help="The new collection date.")
@click.option("--control", type=click.Choice(["negative", "positive", "no"]), help="Mark or unmark them as controls.")
@click.option("--metadata", type=FILE, metavar="SHEET", help="New values, as for load. Empty cells change nothing.")
@sheet_options
@click.option("--reason", default="", metavar="TEXT", help="Why, for the history.")
@workers_option
@store_options
def revise(samples: tuple[str, ...], **options: Any) -> None:
    """Correct dates and metadata, as a new version.

    To change a sample's calls, use: mutstore load --replace

    \b
    Example:
      mutstore revise MT969658 --date 2020-03-04 --set country=Kenya
      mutstore revise --metadata corrections.xlsx
    """
    print_notes(open_store().revise(*samples, **options))


@click.command()
@click.argument("samples", metavar="[SAMPLE]...", nargs=-1)
@flags(WHERE)
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")
@store_options
def withdraw(samples: tuple[str, ...], where: str | None, reason: str) -> None:
    """Take samples out from a new version on. Earlier versions keep them.

    New subsets leave them out. A later load rejects them, unless it has --replace. A sample that was only uploaded
    can be withdrawn by name, and comes back with `mutstore reinstate`.

    \b
    Example:
      mutstore withdraw --where run=R42 --reason 'contaminated negative control'
    """
    print_notes(open_store().withdraw(*samples, where=where, reason=reason))


@click.command()
@click.argument("samples", metavar="SAMPLE...", nargs=-1, required=True)
@click.option("--reason", default="", metavar="TEXT", help="Why, for the history.")
@store_options
def reinstate(samples: tuple[str, ...], reason: str) -> None:
    """Bring back withdrawn samples that were only uploaded.

    For a sample that was loaded, use: mutstore load --replace

    \b
    Example:
      mutstore reinstate P007 --reason 'the repeat run agrees'
    """
    print_notes(open_store().reinstate(*samples, reason=reason))


@click.command()
@click.argument("samples", metavar="SAMPLE...", nargs=-1, required=True)
@click.option("--reason", default="", metavar="TEXT", help="Why. It stays in the history, so name nobody.")
@click.option("--dry-run", is_flag=True, help="Say what would be erased, and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@store_options
def purge(samples: tuple[str, ...], reason: str, dry_run: bool, yes: bool) -> None:
    """Erase samples from every version, for good, as when consent is withdrawn.

    Write each name in full. Earlier answers that counted them can then no longer be reproduced.

    \b
    Example:
      mutstore purge MT969658
    """
    store = open_store()
    if not (yes or dry_run):
        print_notes(store.purge(samples, reason=reason, dry_run=True))
        try:
            click.confirm("Purge?", abort=True, err=True)
        except click.Abort:
            raise MutstoreError("nothing was purged. Answer y, or give --yes") from None
    print_notes(store.purge(samples, reason=reason, dry_run=dry_run))
