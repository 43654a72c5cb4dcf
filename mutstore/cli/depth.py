"""The command that gives a store's depth back."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.asking import flags, plot_option
from mutstore.cli.base import TABLE_FORMATS, open_store, output_options, store_options
from mutstore.options import (
    DEPTH,
)


@click.command()
@click.argument("region")
@flags(DEPTH)
@plot_option
@output_options((*TABLE_FORMATS, "orc", "bed"))
@store_options
def depth(region: str, thresholds: str | None, form: str | None, output: Path | None, **asked: Any) -> None:
    """Stored depth in a region, or how many samples were read there.

    REGION is START-STOP, CONTIG or CONTIG:START-STOP. Only samples loaded from reads have depths. --by counts samples
    of every kind, and so tells an amplicon that dropped out from a mutation that went away.

    \b
    Example:
      mutstore depth 21563-25384 --thresholds 10,100
      mutstore depth 21563-25384 --sample p07 --type blocks -o p07.bed
      mutstore depth 21563-25384 --by month --window 100 --plot dropouts.png
    """
    from mutstore.cli.terminal import emit, is_for_people, tell
    from mutstore.reads.depth.totals import parse_thresholds

    table = open_store().depth(region, thresholds=None if thresholds is None else parse_thresholds(thresholds), **asked)
    if is_for_people(form, output):
        emit(table)
    else:
        table.write(form, output)
        tell(table.notes)
