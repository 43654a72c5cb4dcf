"""Make, check and filter a table of sample metadata."""

from pathlib import Path

import click

from mutstore.cli.base import FILE, open_store, output_options, store_options
from mutstore.errors import InputError, UsageError


@click.command()
@click.argument("tsv_filter", metavar="FILTER")
@click.option("--metadata-tsv-name", metavar="NAME", help="The stored table to filter.  [default: sample_metadata.tsv]")
@click.option("--show-sample-results", is_flag=True, help="Also a line for each sample and file that holds it.")
@output_options()
@store_options
def tsv(
    tsv_filter: str, metadata_tsv_name: str | None, show_sample_results: bool, form: str | None, output: Path | None
) -> None:
    """Show which samples and files a filter selects, and queue no job.

    All clauses (;) must pass, and any term (,) of each. ! excludes. With --format or -o, the result is a table of
    sample and file.

    \b
    Example:
      mutstore query tsv 'Site:icu,er;Ct:18-30,!25'
    """
    from mutstore.cli.terminal import emit, printable, tell

    table = open_store().query_tsv(tsv_filter, metadata_tsv_name=metadata_tsv_name)
    tell(table.notes)
    table.notes.clear()
    if form or output:
        emit(table, form, output)
        return
    samples, files = (sorted({row[column] for row in table} - {None}) for column in table.columns)
    if not samples:
        click.echo("No samples match the filter.")
        return
    if show_sample_results:
        emit(table)
    click.echo(printable(f"Unique sample ids ({len(samples):,}): {', '.join(samples)}"))
    click.echo(printable(f"Unique VCF files ({len(files):,}): {', '.join(files) or 'none, all are built from calls'}"))


@click.command("create-metadata-template")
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


@click.command("validate-metadata-file")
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


DIMENSIONS_COMMANDS = (create_metadata_template, validate_metadata_file)
