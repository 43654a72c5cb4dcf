"""The commands for comparisons and growth."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.asking import flags, plot_option
from mutstore.cli.base import open_store, output_options, store_options
from mutstore.options import COMPARE, RISING


@click.command()
@flags(COMPARE)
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
@flags(RISING)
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
