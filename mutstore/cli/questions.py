"""The commands that ask a store something."""

from pathlib import Path
from typing import Any

import click

from mutstore.cli.asking import flags, plot_option
from mutstore.cli.base import TABLE_FORMATS, open_store, output_options, store_options
from mutstore.errors import UsageError
from mutstore.options import (
    AS_OF,
    BY_PERIOD_AND_GROUP,
    MUTATIONS,
    SELECTION,
)


@click.command()
@click.argument("mutations", metavar="MUTATION...", nargs=-1, required=True)
@flags(BY_PERIOD_AND_GROUP)
@plot_option
@output_options()
@store_options
def frequency(mutations: tuple[str, ...], form: str | None, output: Path | None, **asked: Any) -> None:
    """How often mutations occur among the samples read at their sites.

    Write a MUTATION as A23403G, del_21765-21770, ins_22204:GAG, a key such as 23403-MUT-G, 23403 (any change),
    23403. (the reference) or 21765- (deleted), with CONTIG: in front where there are several. Amino acids are
    written S:N501Y, S:69-, ORF8:Q27*, ins_S:214:EPE, ORF8:27fs, S:501 and S:501. in the same way. A combination such as
    'S:N501Y & S:E484K' is counted among the samples read at all of its sites.

    \b
    Example:
      mutstore frequency A23403G del_21765-21770 --by month --from 2021 --plot trend.png
      mutstore frequency S:N501Y --where 'lineage=B.1*' --group-by country
    """
    from mutstore.cli.terminal import emit

    emit(open_store().frequency(mutations, **asked), form, output)


@click.command()
@flags(MUTATIONS)
@plot_option
@output_options()
@store_options
def mutations(form: str | None, output: Path | None, **asked: Any) -> None:
    """List the mutations with their counts and frequencies.

    --plot draws them along the genome, over all groups, with its genes and the share of samples read.

    \b
    Example:
      mutstore mutations --region 21563-25384 --from 2021-03 --to 2021-03
      mutstore mutations --amino-acids --gene S --plot spike.png
    """
    from mutstore.cli.terminal import emit

    emit(open_store().mutations(**asked), form, output)


@click.command()
@flags(BY_PERIOD_AND_GROUP)
@output_options()
@store_options
def samples(form: str | None, output: Path | None, **asked: Any) -> None:
    """List the samples with their dates and metadata.

    With --by or --group-by it counts them instead.

    \b
    Example:
      mutstore samples --from 2021 --where 'S:501Y & age>=18' -o samples.csv
      mutstore samples --by month --group-by country
    """
    from mutstore.cli.terminal import emit

    emit(open_store().samples(**asked), form, output)


@click.command()
@click.argument("sample")
@flags(AS_OF)
@output_options()
@store_options
def show(sample: str, as_of: int | None, form: str | None, output: Path | None) -> None:
    """One sample in full: metadata, provenance, unread stretches and mutations.

    \b
    Example:
      mutstore show MT969658
    """
    from mutstore.cli.details import emit_details

    emit_details(open_store().show(sample, as_of=as_of), form, output)


@click.command()
@flags(AS_OF)
@output_options()
@store_options
def info(as_of: int | None, form: str | None, output: Path | None) -> None:
    """The store's reference, counts, span of dates and version.

    \b
    Example:
      mutstore info --format json
    """
    from mutstore.cli.details import emit_details

    emit_details(open_store().info(as_of=as_of), form, output)


@click.command()
@flags(SELECTION)
@click.option("--amino-acids", is_flag=True, help="A table of amino-acid changes instead.")
@output_options((*TABLE_FORMATS, "vcf", "fasta"))
@store_options
def export(form: str | None, output: Path | None, amino_acids: bool, **asked: Any) -> None:
    """Write every stored call as a table or VCF, or the sequences as FASTA.

    --min-fraction and --include-mixed set the genotypes of a VCF. A table lists every call that reaches
    --min-depth, with its fraction.

    \b
    Example:
      mutstore export --from 2021 -o calls.parquet
    """
    from mutstore.cli.terminal import emit, tell
    from mutstore.formats.output import format_of

    store, kind = open_store(), form or format_of(output, ("vcf", "fasta"))
    if amino_acids and kind in ("vcf", "fasta"):
        raise UsageError("--amino-acids gives a table: tsv, csv, json or parquet")
    if kind == "fasta":
        tell(store.export_fasta(output, **asked))
    elif kind == "vcf":
        tell(store.export_vcf(output, **asked))
    else:
        emit(store.export(amino_acids=amino_acids, **asked), form, output)
