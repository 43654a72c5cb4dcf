"""Cut a subset from the stored VCFs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.asking import flags
from mutstore.cli.base import FILE, OUTPUT_FILE, open_store, options, output_options, store_options
from mutstore.errors import UsageError
from mutstore.options import (
    SELECTION,
)

if TYPE_CHECKING:
    from mutstore.api.database import Database

_INTERRUPTED = 130

task_argument = click.argument("task_id", metavar="ID", type=int)
_table_option = click.option(
    "--metadata-tsv-name", metavar="NAME", help="The stored table to filter.  [default: sample_metadata.tsv]"
)
_fetching_options = options(
    click.option("-o", "--output", type=OUTPUT_FILE, help="Write the result, a bgzipped VCF, to this file."),
    click.option(
        "--download-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Write it here, as result_of_job_ID.vcf.gz.  [default: this folder]",
    ),
    click.option(
        "--max-wait-mins", type=click.IntRange(1, 600), default=120, show_default=True, help="Then stop waiting."
    ),
)


@click.group()
def query() -> None:
    """Cut a subset from the stored VCFs.

    First store the VCFs and a table of their samples, with `mutstore files upload`.

    \b
    Example:
      mutstore query vcf --tsv-filter 'Site:icu' --command 'view -s; view -v snps' -o icu.vcf.gz
    """


@query.command()
@click.argument("tsv_filter", metavar="FILTER")
@_table_option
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


@query.command()
@click.option(
    "--command",
    default="view -s",
    metavar="PIPE",
    help="One or more `view OPTIONS` of bcftools, joined by ';'.  [default: view -s, which filters no record]",
)
@click.option("--tsv-filter", metavar="FILTER", help="Samples whose metadata passes, as in 'Site:icu;Ct:18-30'.")
@_table_option
@click.option("--samples", metavar="A,B", multiple=True, help="These samples.")
@click.option("--samples-file", type=FILE, help="The samples in this file, one on a line.")
@click.option("--all-samples", is_flag=True, help="Every sample. The pipe must then narrow the records.")
@flags(SELECTION)
@click.option("--combine-first", is_flag=True, help="Combine the files before the pipe, so filters see all samples.")
@click.option("--include-withdrawn", is_flag=True, help="Keep withdrawn samples that a stored VCF or --as-of has.")
@click.option("--wait", is_flag=True, help="Wait for the job and download its result. -o and --download-dir imply it.")
@_fetching_options
@store_options
def vcf(
    samples: tuple[str, ...],
    wait: bool,
    output: Path | None,
    download_dir: Path | None,
    max_wait_mins: int,
    **asked: Any,
) -> None:
    """Queue a job that makes one VCF of the selected samples.

    Select them in one way: --tsv-filter, --samples, --samples-file, --all-samples, or --where (with or without
    --from, --to and --one-per).

    \b
    Example:
      mutstore query vcf --tsv-filter 'Site:icu' -o icu.vcf.gz
      mutstore query vcf --samples S1,S2 --command 'view -r chr1:1-50000 -v snps' -o two.vcf.gz
    """
    from mutstore.cli.terminal import tell
    from mutstore.jobs.waiting import how_to_fetch

    _check_target(output, download_dir)
    database = open_store()
    task_id = database.query_vcf(samples=samples or None, **asked)
    is_streamed = bool(output and output.exists() and not output.is_file())  # such as /dev/stdout
    click.echo(f"Job submitted successfully with task id: {task_id}", err=is_streamed)
    if wait or output or download_dir:
        _fetch(database, task_id, output, download_dir, max_wait_mins)
    else:
        tell([how_to_fetch(task_id)])


@query.command("get-vcf-results")
@task_argument
@_fetching_options
@store_options
def get_vcf_results(task_id: int, output: Path | None, download_dir: Path | None, max_wait_mins: int) -> None:
    """Wait for a job, then download its result.

    Exits with 0 when it is downloaded, 1 if the job failed or is still not done, and 2 if there is no such job.

    \b
    Example:
      mutstore query get-vcf-results 12 --download-dir results
    """
    _check_target(output, download_dir)
    _fetch(open_store(), task_id, output, download_dir, max_wait_mins)


@query.command()
@task_argument
@store_options
def cancel(task_id: int) -> None:
    """End a queued or running job, with no result.

    \b
    Example:
      mutstore query cancel 12
    """
    from mutstore.cli.terminal import tell

    open_store().cancel(task_id)
    tell([f"Job {task_id} is cancelled."])


@query.command()
@click.option("--days", type=float, help="From now on, this store keeps them this long.  [at first: 30]")
@store_options
def expire(days: float | None) -> None:
    """Delete old jobs, results and logs now. Workers do so hourly.

    \b
    Example:
      mutstore query expire --days 90
    """
    from mutstore.cli.terminal import tell

    tell([f"Jobs deleted: {open_store().expire_jobs(days):,}."])


def _check_target(output: Path | None, folder: Path | None) -> None:
    from mutstore.formats.finished import check_folder

    if output and folder:
        raise UsageError("give either -o or --download-dir, not both")
    if output:
        check_folder(output)
        if output.suffix.lower() in (".vcf", ".bcf"):
            raise UsageError(f"the result is a bgzipped VCF. Name it {output.with_suffix('.vcf.gz')}")


def _fetch(database: "Database", task_id: int, output: Path | None, folder: Path | None, minutes: int) -> None:
    from mutstore.cli.terminal import tell
    from mutstore.jobs.waiting import how_to_fetch

    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        tell([f"Wrote {database.vcf_result(task_id, output or folder, max_wait_mins=minutes)}."])
    except KeyboardInterrupt:
        tell([f"\nJob {task_id} goes on. {how_to_fetch(task_id)}"])
        raise click.exceptions.Exit(_INTERRUPTED) from None
