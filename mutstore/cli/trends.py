"""The commands for comparisons and growth."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from mutstore.cli.asking import PERIODS, plot_option, query_options, scope_options
from mutstore.cli.base import Command, open_store, options, output_options, store_options


def _side_options(side: str) -> Callable[[Command], Command]:
    name = side.upper()
    return options(
        click.option(f"--{side}", metavar="QUERY", help=f"The samples of side {name}, written as for --where."),
        click.option(f"--{side}-from", metavar="DATE", help=f"The first day, month or year of side {name}."),
        click.option(f"--{side}-to", metavar="DATE", help="Its last."),
    )


@click.command()
@_side_options("a")
@_side_options("b")
@scope_options
@click.option("--min-count", default=3, show_default=True, help="Test mutations with this many carriers in all.")
@query_options
@plot_option
@output_options()
@store_options
def compare(form: str | None, output: Path | None, **asked: Any) -> None:
    """Compare each mutation's frequency in two selections or periods.

    A side is a query, a period or both, and one that is left out is the rest. The difference and the odds ratio
    are of A against B. The test is Fisher's exact one, and p_adjusted allows for the number of mutations tested.

    \b
    Example:
      mutstore compare --a country=Kenya --b country=Peru --amino-acids --gene S
      mutstore compare --a-from 2021-06 --a-to 2021-08 --b-from 2021-03 --b-to 2021-05 --plot change.png
    """
    from mutstore.cli.terminal import emit

    emit(open_store().compare(**asked), form, output)


@click.command()
@click.option("--weeks", type=int, metavar="N", help="Only the N weeks up to the latest sample.  [default: all dates]")
@click.option(
    "--by",
    type=click.Choice(PERIODS, case_sensitive=False),
    help="The periods in which samples are counted.  [default: to suit the dates]",
)
@scope_options
@click.option("--min-count", default=10, show_default=True, help="Test mutations that this many carry, and lack.")
@click.option("--fdr", default=0.05, show_default=True, help="The false discovery rate. 1 lists all that grow.")
@click.option("--falling", is_flag=True, help="List falling mutations too.")
@click.option(
    "--check-field", metavar="FIELD", multiple=True, help="Warn if one value supplies most carriers. May be repeated."
)
@query_options
@plot_option
@output_options()
@store_options
def rising(form: str | None, output: Path | None, **asked: Any) -> None:
    """Find the mutations whose frequency is growing.

    Growth is in log odds a week: at 0.1 the odds double in 7 weeks, and at 0.7 in one. Mutations with largely the
    same carriers share a group.

    \b
    Example:
      mutstore rising --weeks 12 --check-field lab --plot rising.png
      mutstore rising --amino-acids --gene F --from 2015 --by year
    """
    from mutstore.cli.terminal import emit

    emit(open_store().rising(**asked), form, output)
