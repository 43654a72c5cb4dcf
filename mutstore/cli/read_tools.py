"""The commands that work on reads and need no store: count-reads, walk, mark-duplicates, convert and prq."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.common_options import (
    FILE,
    FILE_OR_TEXT,
    OUTPUT_FILE,
    debug_option,
    engine_option,
    stacked,
    workers_option,
)
from mutstore.cli.terminal import TerminalProgress, print_notes
from mutstore.errors import InputError, MutstoreError, UsageError, some_of

if TYPE_CHECKING:
    from mutstore.reads.tools.stage import ToolRun
if TYPE_CHECKING:
    from mutstore.api.reads import Reads


def size_in_bytes(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    match = re.fullmatch(r"(\d{1,10})([KMG]?)B?", (text or "").upper())
    size = int(match[1]) << 10 * " KMG".index(match[2] or " ") if match else 0
    if text is not None and not 1 <= size <= 1 << 30:
        raise click.BadParameter("give from 1 byte to 1G, as in 500K or 8M")
    return size or None


inputs_argument = click.argument("inputs", metavar="INPUT...", type=FILE, nargs=-1, required=True)
reference_option = click.option("--reference", type=FILE, metavar="FASTA", help="The reference, which CRAM needs.")
reads_output_options = stacked(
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
run_options = stacked(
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
def start_run(workers: int | None, split_size: int, engine: str | None) -> Iterator["ToolRun"]:
    """A job with progress bars. Its notes are printed once it has succeeded."""
    from mutstore.reads.tools.stage import new_run

    with new_run(workers, split_size, TerminalProgress(), engine) as run:
        yield run
    print_notes(run.notes)


_intervals_option = click.option(
    "-L",
    "--intervals",
    type=FILE_OR_TEXT,
    metavar="REGION|BED",
    multiple=True,
    help="Only reads that overlap these. May be repeated.",
)


@click.command("count-reads")
@inputs_argument
@_intervals_option
@click.option("--wellformed", is_flag=True, help="Only unspliced reads with a read group, bases and qualities.")
@click.option("-o", "--output", type=OUTPUT_FILE, help="Also write the number to this file.")
@reference_option
@run_options
def count_reads(
    inputs: tuple[Path, ...],
    intervals: tuple[str, ...],
    wellformed: bool,
    output: Path | None,
    reference: Path | None,
    workers: int | None,
    engine: str | None,
    split_size: int,
) -> None:
    """Count the records of SAM, BAM, CRAM or ADAM Parquet.

    Unmapped, secondary, supplementary and duplicate records count too, as in samtools view -c.

    \b
    Example:
      mutstore count-reads sample.bam
      mutstore count-reads lane1.bam lane2.bam -L chr7:55,019,017-55,211,628 --wellformed
    """
    from mutstore.reads.tools.filter_and_count import count

    dataset = _dataset(inputs, reference, intervals, output)
    with start_run(workers, split_size, engine) as run:
        text = f"{count(dataset._stage(run, in_any_order=True), wellformed)}\n"
    if output:
        _write(text, output)
    click.echo(text, nl=False)


@click.command()
@click.argument("walker", metavar="FILE.py:CLASS", type=FILE_OR_TEXT)
@inputs_argument
@_intervals_option
@click.option("--features", type=FILE, metavar="VCF|BED", multiple=True, help="Records for apply. May be repeated.")
@click.option(
    "--wellformed/--no-wellformed",
    default=None,
    help="Skip those reads.  [default: on, unless the class sets well_formed]",
)
@click.option("-o", "--output", type=OUTPUT_FILE, help="Write the result to this file.")
@click.option("--reference", type=FILE, metavar="FASTA", help="The bases for apply, and the reference of a CRAM.")
@run_options
def walk(
    walker: str,
    inputs: tuple[Path, ...],
    intervals: tuple[str, ...],
    features: tuple[Path, ...],
    wellformed: bool | None,
    output: Path | None,
    reference: Path | None,
    workers: int | None,
    engine: str | None,
    split_size: int,
) -> None:
    """Run your own Python class over each read.

    It needs the methods apply(read, reference, features) and on_done(), whose result is printed. With
    merge(other) it runs on every core. A read has name, flags, contig, start, end, mapq, cigar, sequence, qualities,
    tags and more; reference is the text under it, and features the records that overlap it.

    Reads that lack a read group, bases or qualities, and spliced ones, are skipped unless you give --no-wellformed.

    \b
    Example:
      mutstore walk mismatches.py:Mismatches sample.bam --reference reference.fasta
    """
    from mutstore.reads.tools import walk as walking

    file, _, name = walker.rpartition(":")
    if not file or not name.isidentifier():
        raise UsageError(f"name the walker as FILE.py:Class, not as {walker}")
    if output and output.resolve() == Path(file).resolve():
        raise UsageError(f"{output} is the walker, and would be overwritten. Choose another name")
    dataset = _dataset(inputs, reference, intervals, output)
    with start_run(workers, split_size, engine) as run, _reporting_walker_errors(Path(file), name):
        instance = _class_in(Path(file), name)()
        text = "".join(_result_lines(walking.walk(dataset._stage(run), instance, reference, features, wellformed)))
    if output:
        _write(text, output)
    else:
        click.echo(text, nl=False)


@contextmanager
def _reporting_walker_errors(file: Path, name: str) -> Iterator[None]:
    """An error in a walker is its author's to put right, so it is not reported as a fault of ours."""
    from mutstore.reads.tools.user_functions import user_code_location

    try:
        yield
    except (MutstoreError, BrokenPipeError):
        raise
    except Exception as error:
        place = " ".join(getattr(error, "__notes__", [])) or user_code_location(error, file).removeprefix(", ")
        where = f" {place}" if place else ""
        raise MutstoreError(f"{name} failed{where}: {type(error).__name__}: {error}") from error


def _dataset(inputs: tuple[Path, ...], reference: Path | None, intervals: tuple[str, ...], out: Path | None) -> "Reads":
    from mutstore.api.reads import open_reads
    from mutstore.formats.output_files import check_folder

    dataset = open_reads(inputs, reference=reference, intervals=intervals or None)
    if out:
        check_folder(dataset._output(out))
    return dataset


def _class_in(path: Path, name: str) -> type:
    """The file is run as a script is, but not under the name __main__."""
    import runpy

    if not path.is_file():
        raise InputError(path, "no such file")
    sys.path.insert(0, str(path.absolute().parent))
    names = runpy.run_path(str(path), run_name="<walker>")
    classes = {key: value for key, value in names.items() if isinstance(value, type)}
    if name not in classes:
        walkers = [key for key, kind in classes.items() if hasattr(kind, "apply") and key != "ReadWalker"]
        raise InputError(path, f"it defines no class {name}. Its walkers are: {some_of(walkers) or 'none'}")
    return classes[name]


def _result_lines(result: Any) -> Iterator[str]:
    """A mapping, list or iterator has a line for each item, and a tuple is one line of columns."""
    rows: Iterable[Any]
    if isinstance(result, Mapping):
        rows = [(*_cells(key), *_cells(value)) for key, value in result.items()]
    elif isinstance(result, list | Iterator):
        rows = result
    else:
        rows = [] if result is None else [result]
    return ("\t".join(map(str, _cells(row))).removesuffix("\n") + "\n" for row in rows)


def _cells(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _write(text: str, output: Path) -> None:
    from mutstore.formats.output_files import atomic_file

    with atomic_file(output) as draft:
        draft.write_text(text, encoding="utf-8")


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
    from mutstore.reads.tools.convert import checked_output_format, write_reads
    from mutstore.reads.tools.duplicates import marking
    from mutstore.reads.tools.inputs import open_stage

    form = checked_output_format(output, form, reference, inputs, [metrics])
    with start_run(workers, split_size, engine) as run:
        reads = open_stage(run, inputs, reference)
        write_reads(marking.mark_duplicates(reads, marking.DuplicateRules(**rules), metrics), output, form, reference)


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
    from mutstore.reads.tools.convert import checked_output_format, write_reads
    from mutstore.reads.tools.inputs import open_stage
    from mutstore.reads.tools.sort import sort_by_position

    form = checked_output_format(output, form, reference, inputs)
    with start_run(workers, split_size, engine) as run:
        stage = open_stage(run, inputs, reference, in_any_order=sort)
        write_reads(sort_by_position(stage) if sort else stage, output, form, reference)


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
    from mutstore.reads.fastq.files import RawFile
    from mutstore.reads.fastq.prq import input_files, prq_settings, write_prq

    form, rules, warnings = prq_settings(flags, definitions, seal_config)
    print_notes(f"Warning: {warning}" for warning in warnings)
    files = [RawFile(path, form) for path in input_files(inputs)]
    with start_run(workers, split_size, engine) as run:
        counters = write_prq(run, files, rules, output, parts)
    names = ("FailedFilter", "NotEnoughBases", "Unpaired", "Dropped")
    print_notes(f"{name}={count}" for name, count in zip(names, counters, strict=False))
