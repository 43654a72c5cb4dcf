"""Pair raw reads."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.base import FILE, FILE_OR_TEXT
from mutstore.cli.read_options import run_options, start_run


@click.command()
@click.argument("inputs", metavar="INPUT...", type=FILE_OR_TEXT, nargs=-1, required=True)
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--input-format", type=click.Choice(["qseq", "fastq"], case_sensitive=False), help="[default: qseq]")
@click.option(
    "--quality-encoding",
    "encoding",
    type=click.Choice(["illumina", "sanger"], case_sensitive=False),
    help="Phred+64 or Phred+33.  [default: illumina for qseq, sanger for fastq]",
)
@click.option(
    "--min-bases-per-read",
    "min_bases",
    type=click.IntRange(0),
    metavar="N",
    help="A read with fewer bases other than N is bad.  [default: 30]",
)
@click.option(
    "--drop-failed-filter/--keep-failed-filter",
    default=None,
    help="Whether a read that failed the machine's filter is bad.  [default: drop]",
)
@click.option(
    "--warn-if-unpaired/--fail-if-unpaired",
    default=None,
    help="Drop a read that has no mate, or stop.  [default: fail]",
)
@click.option("-t", "--traditional-ids/--no-traditional-ids", default=None, help="Write ids as machine_run:lane:...")
@click.option("--num-reads", type=click.IntRange(1, 2), help="Reads in a fragment.  [default: 2]")
@click.option(
    "-r", "--num-reducers", "parts", type=click.IntRange(1, 10_000), default=1, show_default=True, help="Output files."
)
@click.option("-D", "definitions", metavar="NAME=VALUE", multiple=True, help="Set one of Seal's properties.")
@click.option("--seal-config", type=FILE, metavar="FILE", help="A file of properties.  [default: ~/.sealrc]")
@run_options
def prq(
    inputs: tuple[str, ...],
    output: Path,
    parts: int,
    definitions: tuple[str, ...],
    seal_config: Path | None,
    split_size: int,
    workers: int | None,
    engine: str | None,
    **flags: Any,
) -> None:
    """Put both reads of each fragment on one line, from Qseq or FASTQ.

    An INPUT is a file, a folder or a pattern, and OUTPUT is a new folder. Mates may be in any file and any order.
    A pair is dropped when both of its reads are bad.

    \b
    Example:
      mutstore prq --input-format fastq sample_R1.fastq.gz sample_R2.fastq.gz paired
    """
    from mutstore.cli.terminal import tell
    from mutstore.reads.fastq.files import RawFile
    from mutstore.reads.fastq.properties import settings
    from mutstore.reads.fastq.prq import input_files, write_prq

    form, rules, warnings = settings(flags, definitions, seal_config)
    tell(f"Warning: {warning}" for warning in warnings)
    files = [RawFile(path, form) for path in input_files(inputs)]
    with start_run(workers, split_size, engine) as run:
        counters = write_prq(run, files, rules, output, parts)
    names = ("FailedFilter", "NotEnoughBases", "Unpaired", "Dropped")
    tell(f"{name}={count}" for name, count in zip(names, counters, strict=False))
