"""Keep files in the store."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from mutstore.cli.base import FILE, open_store, options, output_options, store_options

_file_list = click.option("--file-list", type=FILE, help="Also the files named in this file, one on a line.")
_named = options(click.argument("names", metavar="NAME...", nargs=-1), _file_list)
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
    from mutstore.cli.terminal import tell

    inside = sorted(own for own in upload_dir.iterdir() if own.is_file() and own.name[0] != ".") if upload_dir else []
    stored = open_store().upload(*paths, *_with_list((), file_list), *inside)
    tell([*(f"Stored {file['name']} as version {file['version']}." for file in stored), *stored.notes])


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
    from mutstore.cli.terminal import emit, printable

    table = open_store().files(prefix, results=include_results_files, removed=removed, versions=versions)
    if detailed or versions or form or output:
        emit(table, form, output)
    else:
        for file in table:
            click.echo(printable(file["name"]))


@files.command()
@_named
@_download_dir
@store_options
def download(names: tuple[str, ...], file_list: Path | None, download_dir: Path) -> None:
    """Write files to a folder, over any of the same name.

    NAME is the newest version, and NAME:VERSION an earlier one.

    \b
    Example:
      mutstore files download cohort.vcf.gz sample_metadata.tsv:1 --download-dir copies
    """
    _tell_written(open_store().download(*_with_list(names, file_list), folder=download_dir))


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
    _tell_written(database.download(*names, folder=download_dir) if names else [])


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
@_named
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@store_options
def rm(names: tuple[str, ...], file_list: Path | None, dry_run: bool) -> None:
    """Hide files from listings and new queries. They can be restored for 30 days.

    Samples that were loaded from a file stay loaded: `mutstore withdraw` takes those out.

    \b
    Example:
      mutstore files rm old.vcf.gz --dry-run
    """
    from mutstore.cli.terminal import tell

    removed = open_store().remove_files(*_with_list(names, file_list), dry_run=dry_run)
    tell(f"{'Would remove' if dry_run else 'Removed'} {file['name']}." for file in removed)


@files.command()
@_named
@store_options
def restore(names: tuple[str, ...], file_list: Path | None) -> None:
    """Bring back removed files, with all their versions.

    \b
    Example:
      mutstore files restore old.vcf.gz
    """
    from mutstore.cli.terminal import tell

    tell(f"Restored {file['name']}." for file in open_store().restore_files(*_with_list(names, file_list)))


def _with_list(names: Sequence[str], path: Path | None) -> list[str]:
    from mutstore.formats.lists import read_list

    return [*names, *(read_list(path).values() if path else ())]


def _tell_written(paths: Sequence[Path]) -> None:
    from mutstore.cli.terminal import tell

    tell([f"Wrote {path}." for path in paths] or ["The store holds no file."])
