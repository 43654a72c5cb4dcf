"""The command for the weekly report."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import OUTPUT_FILE, open_store, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_notes
from mutstore.options import REPORT


@click.command()
@flags(REPORT)
@click.option("-o", "--output", type=OUTPUT_FILE, default="report.html", show_default=True, help="The page to write.")
@store_options
def report(output: Path, **options: Any) -> None:
    """Write the week as one offline page.

    It has what came in and its quality, the shares of clades, what is rising, resistance, and the command that
    reproduces it.

    \b
    Example:
      mutstore report -o week.html
      mutstore report --field Nextclade_pango --where 'qc_status!=bad'
    """
    print_notes(open_store().report(output, **options))
