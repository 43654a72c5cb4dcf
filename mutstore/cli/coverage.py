"""`mutstore coverage`, which has the options of `samtools depth` or, with a preset, those of mosdepth."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from mutstore.cli.common_options import (
    FILE,
    FILE_OR_TEXT,
    OUTPUT_FILE,
    debug_option,
    engine_option,
    stacked,
    workers_option,
)
from mutstore.cli.read_tools import size_in_bytes
from mutstore.cli.terminal import TABLE_FORMATS, TerminalProgress, print_notes
from mutstore.errors import UsageError

if TYPE_CHECKING:
    from mutstore.reads.depth.profile import DepthProfile

_COUNT = click.IntRange(0, 2**31 - 1)


class _CoverageOption(click.Option):
    """Its class says under which heading the help lists it, and with which mode it may be used."""

    section = "For both"


class _SamtoolsOption(_CoverageOption):
    section = "Without a preset, as in samtools depth"


class _MosdepthOption(_CoverageOption):
    section = "With --preset mosdepth"


class _SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        for kind in (_CoverageOption, _SamtoolsOption, _MosdepthOption):
            in_section = [
                option for option in options if getattr(option, "section", _CoverageOption.section) == kind.section
            ]
            with formatter.section(kind.section):
                formatter.write_dl([record for option in in_section if (record := option.get_help_record(ctx))])


def _sam_flags(*names: str, help: str) -> Any:
    return click.option(*names, cls=_SamtoolsOption, metavar="FLAGS", multiple=True, help=help)


def _minimum(*names: str, help: str) -> Any:
    return click.option(*names, cls=_SamtoolsOption, type=_COUNT, metavar="N", help=help)


def _one_of(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


_samtools_options = stacked(
    click.option("--type", cls=_SamtoolsOption, type=_one_of("bases", "blocks", "windows"), help="[default: bases]"),
    click.option("--window", cls=_SamtoolsOption, type=int, metavar="SIZE", help="The size of each window."),
    click.option(
        "--format",
        "form",
        cls=_SamtoolsOption,
        type=_one_of(*TABLE_FORMATS, "orc", "bed"),
        help="[default: from the name given to -o, else tsv]",
    ),
    click.option("-H", "--header", cls=_SamtoolsOption, is_flag=True, help="Begin text with a header line."),
    click.option(
        "-a", "all_positions", cls=_SamtoolsOption, count=True, help="Zeros too; twice, also on contigs without reads."
    ),
    click.option("-r", "--region", cls=_SamtoolsOption, metavar="REGION", help="Only CONTIG or CONTIG:START-STOP."),
    click.option("-b", "--bed", cls=_SamtoolsOption, type=FILE, metavar="BED", help="Only these targets."),
    click.option("-f", "--file-list", cls=_SamtoolsOption, type=FILE, help="A file that names an input on each line."),
    _minimum("-q", "--min-base-quality", "--min-BQ", help="Least base quality."),
    _minimum("-Q", "--min-mapping-quality", "--min-MQ", help="Least MAPQ."),
    _minimum("-l", "min_length", help="Least number of unclipped bases in a read."),
    _sam_flags("-g", "allow_flags", help="Do not skip reads for these flags, of UNMAP,SECONDARY,QCFAIL,DUP."),
    _sam_flags("-G", "--excl-flags", help="Also skip reads with any of these flags."),
    _sam_flags("--incl-flags", help="Only reads with any of these flags."),
    _sam_flags("--require-flags", help="Only reads with all of these flags."),
    click.option("-J", "count_deletions", cls=_SamtoolsOption, is_flag=True, help="Count deleted positions."),
    click.option("-s", "overlaps_once", cls=_SamtoolsOption, is_flag=True, help="Count overlapping mates once."),
    click.option("-d", "-m", "depth_cap", type=int, hidden=True, expose_value=False),
)
_mosdepth_options = stacked(
    click.option(
        "--by", cls=_MosdepthOption, type=FILE_OR_TEXT, metavar="SIZE|BED", help="The mean of each window or region."
    ),
    click.option("--use-median", cls=_MosdepthOption, is_flag=True, help="The median instead."),
    click.option(
        "--thresholds", cls=_MosdepthOption, metavar="1,20", help="Each region's bases at or above these depths."
    ),
    click.option("--quantize", cls=_MosdepthOption, metavar="0:1:20:", help="Join neighbours in these bins of depth."),
    click.option("--no-per-base", cls=_MosdepthOption, is_flag=True, help="Leave out the per-base file."),
    click.option("--fast-mode", cls=_MosdepthOption, is_flag=True, help="Count each read from its start to its end."),
    click.option("--fragment-mode", cls=_MosdepthOption, is_flag=True, help="Count each proper pair from end to end."),
    click.option("--chrom", cls=_MosdepthOption, metavar="CONTIG", help="Only this contig."),
    click.option(
        "--flag", cls=_MosdepthOption, metavar="FLAGS", help="Skip reads with any of these flags.  [default: 1796]"
    ),
    click.option("--include-flag", cls=_MosdepthOption, metavar="FLAGS", help="Only reads with any of these flags."),
    click.option("--mapq", cls=_MosdepthOption, type=_COUNT, metavar="N", help="Least MAPQ."),
    click.option("--read-groups", cls=_MosdepthOption, metavar="A,B", help="Only these read groups."),
    click.option("--min-frag-len", cls=_MosdepthOption, type=_COUNT, metavar="N", help="Least absolute TLEN."),
    click.option("--max-frag-len", cls=_MosdepthOption, type=_COUNT, metavar="N", help="Greatest absolute TLEN."),
)


@click.command(cls=_SectionedCommand)
@click.argument("files", metavar="FILE...", type=FILE, nargs=-1)
@click.option(
    "-o", "--output", type=OUTPUT_FILE, help="Write to this file; with the preset, to files with this prefix."
)
@click.option("--preset", type=_one_of("mosdepth"), help="Follow mosdepth's rules and write its files.")
@click.option("--reference", "--fasta", "reference", type=FILE, metavar="FASTA", help="The reference of a CRAM.")
@click.option("--mark-duplicates", is_flag=True, help="Mark them first, as mark-duplicates does, so they are skipped.")
@click.option("--plot", type=OUTPUT_FILE, help="Also draw it, as .png, .svg, .pdf or .html.")
@click.option(
    "--split-size",
    callback=size_in_bytes,
    metavar="BYTES",
    help="Uncompressed reads in one task. It changes no result.  [default: 8M]",
)
@workers_option
@engine_option
@debug_option
@_samtools_options
@_mosdepth_options
def coverage(
    files: tuple[Path, ...],
    output: Path | None,
    preset: str | None,
    plot: Path | None,
    **values: Any,
) -> None:
    """Depth of sorted BAM, CRAM or SAM files, or of ADAM Parquet, with no store.

    With no options it prints what samtools depth prints, a column for each file. For a summary, use --preset mosdepth:
    PREFIX.mosdepth.summary.txt then has the mean, least and greatest depth of each contig and of all.

    \b
    Example:
      mutstore coverage sample.bam --preset mosdepth --no-per-base -o sample
      mutstore coverage sample.bam --type blocks -o sample.bed.gz
      mutstore coverage sample.bam --window 500 -a --plot depth.png -o windows.parquet
      mutstore coverage sample.bam --preset mosdepth --by targets.bed --thresholds 1,20 -o sample
    """
    from mutstore.engine.progress import SILENT

    ctx = click.get_current_context()
    # Only what the user typed is passed on, since each mode has defaults of its own.
    chosen = {
        name: value for name, value in values.items() if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    for option in ctx.command.params:
        if option.name in chosen and isinstance(option, _SamtoolsOption if preset else _MosdepthOption):
            other = (
                "does not go with --preset mosdepth, which has its own options" if preset else "needs --preset mosdepth"
            )
            raise UsageError(f"{option.opts[0]} {other}")
    progress = SILENT if output is None and sys.stdout.isatty() else TerminalProgress()  # a bar would break up the rows
    if preset:
        from mutstore.reads.depth.mosdepth_preset import MosdepthPreset

        if len(files) != 1 or output is None:
            raise UsageError("--preset mosdepth takes one file, and -o PREFIX for the files it writes")
        print_notes(MosdepthPreset(files[0], **chosen).write(output, _plotter(plot, files), progress))
        return
    from mutstore.formats.lists import read_list
    from mutstore.reads.depth.coverage_query import CoverageQuery

    file_list, form, header = chosen.pop("file_list", None), chosen.pop("form", None), chosen.pop("header", False)
    paths = [*files, *map(Path, read_list(file_list).values() if file_list else ())]
    chosen |= {name: _combined_flags(value) for name, value in chosen.items() if name.endswith("_flags")}
    print_notes(CoverageQuery(paths, **chosen).write(form, output, header, _plotter(plot, paths), progress))


def _plotter(path: Path | None, files: Sequence[Path]) -> "Callable[[DepthProfile], None] | None":
    """What draws the chart. Its path is checked now, before any read is counted."""
    if path is None:
        return None
    from mutstore.charts.depth import profile_chart
    from mutstore.formats.chart import check_chart_path, save_chart

    check_chart_path(path)
    return lambda profile: save_chart(profile_chart(profile, [str(file) for file in files]), path)


def _combined_flags(flag_texts: tuple[str, ...]) -> int:
    from mutstore.reads.depth.rules import parse_flags

    combined = 0
    for flags in flag_texts:
        combined |= parse_flags(flags)
    return combined
