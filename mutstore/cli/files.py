"""`mutstore files`, which keeps files in the store, and `mutstore dimensions`, which shows what its VCFs hold."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from mutstore.cli.common_options import FILE, OUTPUT_FILE, open_store, output_options, stacked, store_options
from mutstore.cli.terminal import print_notes, print_table, printable
from mutstore.errors import InputError, UsageError

_file_list = click.option("--file-list", type=FILE, help="Also the files named in this file, one on a line.")
_name_arguments = stacked(click.argument("names", metavar="NAME...", nargs=-1), _file_list)
_download_dir = click.option(
    "--download-dir", type=click.Path(file_okay=False, path_type=Path), default=".", help="[default: this folder]"
)


@click.group()
def files() -> None:
    """Keep VCFs, tables and other files in the store.

    \b
    Example:
      mutstore files upload cohort.vcf.gz sample_metadata.tsv
    """


@files.command()
@click.argument("paths", metavar="FILE...", nargs=-1, type=FILE)
@_file_list
@click.option("--upload-dir", type=click.Path(file_okay=False, path_type=Path), help="Also every file in this folder.")
@store_options
def upload(paths: tuple[Path, ...], file_list: Path | None, upload_dir: Path | None) -> None:
    """Store files. A name that is already there gets a new version.

    A VCF or BCF file is put in order and indexed. If one file is refused, none is stored.

    \b
    Example:
      mutstore files upload chr*.vcf.gz sample_metadata.tsv
    """
    in_folder = upload_dir.iterdir() if upload_dir else ()
    inside = sorted(path for path in in_folder if path.is_file() and not path.name.startswith("."))
    stored = open_store().upload(*paths, *_with_list((), file_list), *inside)
    print_notes([*(f"Stored {file['name']} as version {file['version']}." for file in stored), *stored.notes])


@files.command()
@click.argument("prefix", required=False)
@click.option("-l", "--detailed", is_flag=True, help="Add the version, size in bytes, date and checksum.")
@click.option("-r", "--include-results-files", is_flag=True, help="Also the results and logs of jobs.")
@click.option("--versions", is_flag=True, help="Every version, not only the newest. Implies -l.")
@click.option("--removed", is_flag=True, help="The files that can be restored, instead.")
@output_options()
@store_options
def ls(
    prefix: str | None,
    detailed: bool,
    include_results_files: bool,
    versions: bool,
    removed: bool,
    form: str | None,
    output: Path | None,
) -> None:
    """List the files, or those whose name begins with PREFIX.

    \b
    Example:
      mutstore files ls -l chr
    """
    table = open_store().files(prefix, results=include_results_files, removed=removed, versions=versions)
    if detailed or versions or form or output:
        print_table(table, form, output)
    else:
        for file in table:
            click.echo(printable(file["name"]))


@files.command()
@_name_arguments
@_download_dir
@store_options
def download(names: tuple[str, ...], file_list: Path | None, download_dir: Path) -> None:
    """Write files to a folder, over any of the same name.

    NAME is the newest version, and NAME:VERSION an earlier one.

    \b
    Example:
      mutstore files download cohort.vcf.gz sample_metadata.tsv:1 --download-dir copies
    """
    _print_written(open_store().download(*_with_list(names, file_list), folder=download_dir))


@files.command("download-all")
@_download_dir
@store_options
def download_all(download_dir: Path) -> None:
    """Download the newest version of every file but the results of jobs.

    \b
    Example:
      mutstore files download-all --download-dir copies
    """
    database = open_store()
    names = [file["name"] for file in database.files()]
    _print_written(database.download(*names, folder=download_dir) if names else [])


@files.command()
@click.argument("name")
@store_options
def stream(name: str) -> None:
    """Write the bytes of NAME or NAME:VERSION to standard output.

    \b
    Example:
      mutstore files stream cohort.vcf.gz | bcftools view -h
    """
    open_store().stream(name, sys.stdout.buffer)


@files.command()
@_name_arguments
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@store_options
def rm(names: tuple[str, ...], file_list: Path | None, dry_run: bool) -> None:
    """Hide files from listings and new queries. They can be restored for 30 days.

    Samples that were loaded from a file stay loaded: `mutstore withdraw` takes those out.

    \b
    Example:
      mutstore files rm old.vcf.gz --dry-run
    """
    removed = open_store().remove_files(*_with_list(names, file_list), dry_run=dry_run)
    print_notes(f"{'Would remove' if dry_run else 'Removed'} {file['name']}." for file in removed)


@files.command()
@_name_arguments
@store_options
def restore(names: tuple[str, ...], file_list: Path | None) -> None:
    """Bring back removed files, with all their versions.

    \b
    Example:
      mutstore files restore old.vcf.gz
    """
    print_notes(f"Restored {file['name']}." for file in open_store().restore_files(*_with_list(names, file_list)))


def _with_list(names: Sequence[str], path: Path | None) -> list[str]:
    from mutstore.formats.lists import read_list

    return [*names, *(read_list(path).values() if path else ())]


def _print_written(paths: Sequence[Path]) -> None:

    print_notes([f"Wrote {path}." for path in paths] or ["The store holds no file."])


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
    print_table(open_store().update_dimensions(), form, output)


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
    print_table(table, form or ("tsv" if sample_names_stdout else None), output or sample_names_output)


@dimensions.command("create-metadata-template")
@output_options(("tsv", "csv"))
@store_options
def create_metadata_template(form: str | None, output: Path | None) -> None:
    """Write a table of the sample ids, to add columns to.

    \b
    Example:
      mutstore dimensions create-metadata-template -o sample_metadata.tsv
    """
    if output and output.is_file() and output.stat().st_size:
        raise UsageError(f"{output} exists, and may be filled in. Delete it or choose another name")
    print_table(open_store().metadata_template(), form or (None if output else "tsv"), output)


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
    table = open_store().validate_metadata(path)
    errors = [f"Error: {InputError(path, cause, line)}" for line, cause in table.rows()]
    counts = f"Errors: {len(errors):,}. Warnings: {len(table.notes):,}."
    verdict = f"{path} {'cannot be queried' if errors else 'is valid'}. {counts}"
    for line in [*errors, *(f"Warning: {note}" for note in table.notes), verdict]:
        click.echo(printable(line))
    if errors:
        raise click.exceptions.Exit(1)
