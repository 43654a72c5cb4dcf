"""The options that questions share."""

from collections.abc import Callable
from typing import Any

import click

from mutstore.cli.base import OUTPUT_FILE, Command, options

PERIODS = ("day", "week", "month", "year")

as_of_option = click.option("--as-of", type=int, metavar="VERSION", help="Answer as this version of the store did.")
where_option = click.option("--where", metavar="QUERY", help="Only samples that match, as in 'country=Kenya & S:501Y'.")


def selection_options(min_fraction: Callable[[Any], Any] | None = None) -> Callable[[Command], Command]:
    return options(
        click.option("--from", "date_from", metavar="DATE", help="The first day, month or year, such as 2021-03."),
        click.option("--to", "date_to", metavar="DATE", help="The last day, month or year."),
        where_option,
        click.option("--one-per", metavar="FIELD", help="Only the earliest sample of each value, in each period."),
        min_fraction
        or click.option(
            "--min-fraction", default=0.5, show_default=True, help="A sample carries an allele from this fraction on."
        ),
        click.option("--include-mixed", is_flag=True, help="Count lower fractions and IUPAC codes as carriers too."),
        click.option(
            "--min-depth",
            type=int,
            metavar="DEPTH",
            help="A site is read from this depth on.  [default: the store's, raised for a fraction under 0.5]",
        ),
        as_of_option,
        click.option(
            "--no-index", "index", flag_value=False, default=True, help="Neither use nor write the cached index."
        ),
    )


query_options = selection_options()
by_option = click.option("--by", type=click.Choice(PERIODS, case_sensitive=False), help="A row per period.")
group_option = click.option(
    "--group-by", metavar="FIELD", multiple=True, help="A row per value of this metadata field. May be repeated."
)
scope_options = options(
    click.option("--region", metavar="REGION", help="START-STOP, CONTIG or CONTIG:START-STOP."),
    click.option("--gene", metavar="GENE", help="Only this gene or mature peptide, in its own numbering."),
    click.option("--amino-acids", is_flag=True, help="Amino-acid changes. Without it, even --gene gives bases."),
)
plot_option = click.option("--plot", type=OUTPUT_FILE, help="Also draw it, as .png, .svg, .pdf or .html.")
