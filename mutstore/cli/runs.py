"""The command that reviews a sequencing run."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.common_options import FILE, open_store, output_options, store_options
from mutstore.cli.question_flags import flags, plot_option
from mutstore.cli.terminal import is_for_people, print_table
from mutstore.options import QC

_ON_TERMINAL = ("sample", "control", "status", "clade", "share_covered", "depth", "mixed_sites", "dropouts", "reasons")


@click.command()
@click.argument("samples", metavar="[SAMPLE]...", nargs=-1)
@flags({keyword: option for keyword, option in QC.items() if keyword != "samples"})
@click.option("--primers", type=FILE, help="A BED of the amplicons' primers.  [default: the load's]")
@plot_option
@output_options()
@store_options
def qc(samples: tuple[str, ...], amplicons: bool, form: str | None, output: Path | None, **options: Any) -> None:
    """Review a run: bad samples, mixtures, controls and dropouts.

    It takes the latest load, unless samples are named or chosen. A terminal shows the main columns, and --format
    tsv has them all.

    \b
    Example:
      mutstore qc --plot run.png
      mutstore qc --where run=R42 --amplicons
    """
    from mutstore.formats.table import Table

    table = open_store().qc(samples, amplicons=amplicons, **options)
    if is_for_people(form, output) and not amplicons:
        columns = {name: table.columns[name] for name in _ON_TERMINAL if name in table.columns}
        table = Table(columns, [[row[name] for name in columns] for row in table], table.notes)
    print_table(table, form, output)
