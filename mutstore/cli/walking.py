"""Count reads, and run a user's walker over them."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.base import FILE, FILE_OR_TEXT, OUTPUT_FILE
from mutstore.cli.read_options import inputs_argument, reference_option, run_options, start_run
from mutstore.errors import InputError, MutstoreError, UsageError, some_of

if TYPE_CHECKING:
    from mutstore.api.reads import Reads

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
    from mutstore.reads.tools.filters import count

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
    from mutstore.reads.tools import walking

    file, _, name = walker.rpartition(":")
    if not file or not name.isidentifier():
        raise UsageError(f"name the walker as FILE.py:Class, not as {walker}")
    if output and output.resolve() == Path(file).resolve():
        raise UsageError(f"{output} is the walker, and would be overwritten. Choose another name")
    dataset = _dataset(inputs, reference, intervals, output)
    with start_run(workers, split_size, engine) as run, _blaming(Path(file), name):
        own = _class_in(Path(file), name)()
        text = "".join(_lines(walking.walk(dataset._stage(run), own, reference, features, wellformed)))
    if output:
        _write(text, output)
    else:
        click.echo(text, nl=False)


@contextmanager
def _blaming(file: Path, name: str) -> Iterator[None]:
    """An error in a walker is its author's to put right, so it is not reported as a fault of ours."""
    from mutstore.reads.tools.functions import users_line

    try:
        yield
    except (MutstoreError, BrokenPipeError):
        raise
    except Exception as error:
        place = " ".join(getattr(error, "__notes__", [])) or users_line(error, file).removeprefix(", ")
        where = f" {place}" if place else ""
        raise MutstoreError(f"{name} failed{where}: {type(error).__name__}: {error}") from error


def _dataset(inputs: tuple[Path, ...], reference: Path | None, intervals: tuple[str, ...], out: Path | None) -> "Reads":
    from mutstore.api.reads import open_reads
    from mutstore.formats.finished import check_folder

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
    classes = {key: own for key, own in names.items() if isinstance(own, type)}
    if name not in classes:
        walkers = [key for key, own in classes.items() if hasattr(own, "apply") and key != "ReadWalker"]
        raise InputError(path, f"it defines no class {name}. Its walkers are: {some_of(walkers) or 'none'}")
    return classes[name]


def _lines(result: Any) -> Iterator[str]:
    """A mapping, list or iterator has a line for each item, and a tuple is one line of columns."""
    if isinstance(result, Mapping):
        rows = [(*_cells(key), *_cells(value)) for key, value in result.items()]
    else:
        rows = [] if result is None else result if isinstance(result, list | Iterator) else [result]  # type: ignore[assignment]
    return ("\t".join(map(str, _cells(row))).removesuffix("\n") + "\n" for row in rows)


def _cells(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _write(text: str, output: Path) -> None:
    from mutstore.formats.finished import finished_file

    with finished_file(output) as draft:
        draft.write_text(text, encoding="utf-8")
