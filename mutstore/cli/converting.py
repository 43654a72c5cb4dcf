"""Convert among the formats of aligned reads."""

from pathlib import Path

import click

from mutstore.cli.read_options import inputs_argument, reads_output_options, reference_option, run_options, start_run


@click.command()
@inputs_argument
@reads_output_options
@click.option("--sort", is_flag=True, help="Sort by position. Reads at one position keep their order.")
@reference_option
@run_options
def convert(
    inputs: tuple[Path, ...],
    output: Path,
    form: str | None,
    sort: bool,
    reference: Path | None,
    workers: int | None,
    engine: str | None,
    split_size: int,
) -> None:
    """Convert reads among SAM, BAM, CRAM and ADAM Parquet.

    Several inputs become one output. If all are sorted by position they are merged.

    \b
    Example:
      mutstore convert sample.bam -o sample.adam
      mutstore convert lane1.sam lane2.sam --sort -o sample.cram --reference reference.fasta
    """
    from mutstore.reads.tools.opening import open_stage
    from mutstore.reads.tools.sorting import by_position
    from mutstore.reads.tools.writing import checked_form, write_reads

    form = checked_form(output, form, reference, inputs)
    with start_run(workers, split_size, engine) as run:
        stage = open_stage(run, inputs, reference, in_any_order=sort)
        write_reads(by_position(stage) if sort else stage, output, form, reference)
