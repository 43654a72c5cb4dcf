"""Mark duplicate reads."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.base import OUTPUT_FILE
from mutstore.cli.read_options import inputs_argument, reads_output_options, reference_option, run_options, start_run


@click.command("mark-duplicates")
@inputs_argument
@reads_output_options
@click.option("--metrics", type=OUTPUT_FILE, help="Write Picard's metrics to this file.")
@click.option(
    "--scope",
    type=click.Choice(["primary", "template"], case_sensitive=False),
    help="Flag primary records alone, or every record of a duplicate's name.  "
    "[default: primary if sorted by coordinate, else template]",
)
@click.option("--remove-duplicates", is_flag=True, help="Leave out the flagged records.")
@click.option(
    "--tagging-policy",
    type=click.Choice(["DontTag", "OpticalOnly", "All"], case_sensitive=False),
    metavar="[DontTag|OpticalOnly|All]",
    default="DontTag",
    help="Which duplicates get a DT tag: SQ if optical, else LB.  [default: DontTag]",
)
@click.option(
    "--optical-distance",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    metavar="PIXELS",
    help="The farthest, in x and in y, that optical duplicates lie apart.",
)
@reference_option
@run_options
def mark_duplicates(
    inputs: tuple[Path, ...],
    output: Path,
    form: str | None,
    metrics: Path | None,
    reference: Path | None,
    workers: int | None,
    engine: str | None,
    split_size: int,
    **rules: Any,
) -> None:
    """Flag PCR and optical duplicates, by Picard's rules.

    INPUT is SAM, BAM, CRAM or ADAM Parquet, in any order of reads. Several inputs are marked as one.
    Do not mark amplicon reads: they share their ends, so nearly all would be flagged.

    \b
    Example:
      mutstore mark-duplicates sample.bam -o marked.bam --metrics sample.metrics.txt
    """
    from mutstore.reads.tools.duplicates import marking
    from mutstore.reads.tools.opening import open_stage
    from mutstore.reads.tools.writing import checked_form, write_reads

    form = checked_form(output, form, reference, inputs, [metrics])
    with start_run(workers, split_size, engine) as run:
        reads = open_stage(run, inputs, reference)
        write_reads(marking.mark_duplicates(reads, marking.DuplicateRules(**rules), metrics), output, form, reference)
