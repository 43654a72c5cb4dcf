"""The command for drug resistance."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import OUTPUT_FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import print_table
from mutstore.errors import UsageError
from mutstore.options import RESISTANCE


@click.command()
@flags(RESISTANCE)
@click.option("--report", type=OUTPUT_FILE, help="Also write a self-contained .html report.")
@output_options()
@store_options
def resistance(form: str | None, output: Path | None, **options: Any) -> None:
    """Count resistant, mixed, wild-type and unread samples by drug.

    This is a research summary, not a clinical interpretation. A sample is resistant if it carries a listed mutation,
    mixed if it holds one only in a mixture, wild type if it has none and all of the drug's sites were read, and
    otherwise unread. The frequency is among the samples read at all of those sites.

    \b
    Example:
      mutstore resistance --by year --group-by country --report resistance.html
      mutstore resistance --per-sample --min-fraction 0.05
    """
    if output and output.suffix.lower() in (".html", ".htm"):
        raise UsageError(f"-o writes the table. For a page, use --report {output}")
    print_table(open_store().resistance(**options), form, output)
