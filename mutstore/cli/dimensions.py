"""Show the samples and contigs of the stored VCFs."""

from pathlib import Path

import click

from mutstore.cli.base import FILE, OUTPUT_FILE, open_store, output_options, store_options
from mutstore.errors import InputError, UsageError


@click.group()
def dimensions() -> None:
    """Show the samples and contigs of the stored VCFs.

    \b
    Example:
      mutstore dimensions show --unique-samples
    """


@dimensions.command()
@output_options()
@store_options
def update(form: str | None, output: Path | None) -> None:
    """Check every stored VCF and its index, and rebuild an index that is damaged.

    Files are indexed as they are stored, so no query needs this first.

    \b
    Example:
      mutstore dimensions update
    """
    from mutstore.cli.terminal import emit

    emit(open_store().update_dimensions(), form, output)


@dimensions.command()
@click.option("--filename", metavar="NAME", help="Only this file, or NAME:VERSION.")
@click.option("--unique-samples", is_flag=True, help="Every sample, once.")
@click.option("--unique-scaffolds", is_flag=True, help="Every contig that has a record, once.")
@click.option("--cached-vcf-files", is_flag=True, help="Only the name and version of each file.")
@click.option(
    "--sample-names-limit", type=click.IntRange(0), default=20, show_default=True, help="Names shown for each file."
)
@click.option("--sample-names-output", type=OUTPUT_FILE, help="Write every file's samples to this file, one on a row.")
@click.option("--sample-names-stdout", is_flag=True, help="The same, to standard output.")
@output_options()
@store_options
def show(
    filename: str | None,
    unique_samples: bool,
    unique_scaffolds: bool,
    cached_vcf_files: bool,
    sample_names_limit: int,
    sample_names_output: Path | None,
    sample_names_stdout: bool,
    form: str | None,
    output: Path | None,
) -> None:
    """The version, variant count, contigs and samples of each stored VCF.

    \b
    Example:
      mutstore dimensions show --filename cohort.vcf.gz --sample-names-stdout
    """
    from mutstore.cli.terminal import emit
    from mutstore.formats.table import Table

    if sum(map(bool, [sample_names_output, sample_names_stdout, output])) > 1:
        raise UsageError("Use only one of --sample-names-output, --sample-names-stdout and -o")
    all_names = bool(sample_names_output or sample_names_stdout)
    if (unique_samples or all_names) + unique_scaffolds + cached_vcf_files > 1:
        raise UsageError("Use only one of --unique-scaffolds, --cached-vcf-files and the options that list samples")
    database = open_store()
    if unique_samples:
        table = Table({"sample": str}, sorted({(row[1],) for row in database.file_samples(filename).rows()}))
    elif unique_scaffolds:
        table = Table({"contig": str}, list(dict.fromkeys(row[1:] for row in database.file_contigs(filename).rows())))
    elif cached_vcf_files:
        table = Table({"name": str, "version": int}, [row[:2] for row in database.dimensions(filename).rows()])
    elif all_names:
        table = database.file_samples(filename)
    else:
        table = database.dimensions(filename, names_limit=sample_names_limit)
    emit(table, form or ("tsv" if sample_names_stdout else None), output or sample_names_output)


@dimensions.command("create-metadata-template")
@output_options(("tsv", "csv"))
@store_options
def create_metadata_template(form: str | None, output: Path | None) -> None:
    """Write a table of the sample ids, to add columns to.

    \b
    Example:
      mutstore dimensions create-metadata-template -o sample_metadata.tsv
    """
    from mutstore.cli.terminal import emit

    if output and output.is_file() and output.stat().st_size:
        raise UsageError(f"{output} exists, and may be filled in. Delete it or choose another name")
    emit(open_store().metadata_template(), form or (None if output else "tsv"), output)


@dimensions.command("validate-metadata-file")
@click.argument("path", type=FILE)
@store_options
def validate_metadata_file(path: Path) -> None:
    """List every error and warning of a table before you upload it.

    Exits with 1 if it has an error.

    \b
    Example:
      mutstore dimensions validate-metadata-file sample_metadata.tsv
    """
    from mutstore.cli.terminal import printable

    table = open_store().validate_metadata(path)
    errors = [f"Error: {InputError(path, cause, line)}" for line, cause in table.rows()]
    counts = f"Errors: {len(errors):,}. Warnings: {len(table.notes):,}."
    verdict = f"{path} {'cannot be queried' if errors else 'is valid'}. {counts}"
    for line in [*errors, *(f"Warning: {note}" for note in table.notes), verdict]:
        click.echo(printable(line))
    if errors:
        raise click.exceptions.Exit(1)
