"""Mark duplicate reads."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.base import OUTPUT_FILE
from mutstore.cli.read_options import inputs_argument, reference_option, run_options


@click.command("mark-duplicates")
@inputs_argument
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, help="Ends in .bam, .sam, .cram or .adam."
)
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
    metrics: Path | None,
    reference: Path | None,
    workers: int | None,
    engine: str | None,
    split_size: int,
    **rules: Any,
) -> None:
    """Flag PCR and optical duplicates, by Picard's rules.

    INPUT is SAM, BAM, CRAM or ADAM Parquet, in any order of reads. Several inputs are marked as one.

    \b
    Example:
      mutstore mark-duplicates sample.bam -o marked.bam --metrics sample.metrics.txt
    """
    from mutstore.cli.terminal import TerminalProgress, tell
    from mutstore.stages.duplicates import marking as duplicates
    from mutstore.stages.opening import open_stage
    from mutstore.stages.run import new_run
    from mutstore.stages.writing import checked_form, write_reads

    form = checked_form(output, None, reference, inputs, [metrics])
    with new_run(workers, split_size, TerminalProgress(), engine) as run:
        reads = open_stage(run, inputs, reference)
        write_reads(
            duplicates.mark_duplicates(reads, duplicates.DuplicateRules(**rules), metrics), output, form, reference
        )
    tell(run.notes)


COMMANDS: list[click.Command] = [mark_duplicates]
