"""The options that the read tools share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mutstore.cli.base import FILE, debug_option, engine_option, options, workers_option

if TYPE_CHECKING:
    from mutstore.reads.tools.run import Run


def size_in_bytes(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    match = re.fullmatch(r"(\d{1,10})([KMG]?)B?", (text or "").upper())
    size = int(match[1]) << 10 * " KMG".index(match[2] or " ") if match else 0
    if text is not None and not 1 <= size <= 1 << 30:
        raise click.BadParameter("give from 1 byte to 1G, as in 500K or 8M")
    return size or None


inputs_argument = click.argument("inputs", metavar="INPUT...", type=FILE, nargs=-1, required=True)
reference_option = click.option("--reference", type=FILE, metavar="FASTA", help="The reference, which CRAM needs.")
reads_output_options = options(
    click.option(
        "-o", "--output", type=click.Path(path_type=Path), required=True, help="Ends in .bam, .sam, .cram or .adam."
    ),
    click.option(
        "--format",
        "form",
        type=click.Choice(("sam", "bam", "cram", "adam"), case_sensitive=False),
        help="[default: from the name given to -o]",
    ),
)
run_options = options(
    click.option(
        "--split-size",
        callback=size_in_bytes,
        default="16M",
        show_default=True,
        metavar="BYTES",
        help="Uncompressed reads in one task. It changes no result.",
    ),
    workers_option,
    engine_option,
    debug_option,
)


@contextmanager
def start_run(workers: int | None, split_size: int, engine: str | None) -> Iterator["Run"]:
    """A job with progress bars. Its notes are told once it has succeeded."""
    from mutstore.cli.terminal import TerminalProgress, tell
    from mutstore.reads.tools.run import new_run

    with new_run(workers, split_size, TerminalProgress(), engine) as run:
        yield run
    tell(run.notes)
