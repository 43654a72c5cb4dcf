"""`mutstore query`, which cuts a subset from the stored VCFs as a job, and the commands that list and run jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mutstore.cli.common_options import (
    FILE,
    OUTPUT_FILE,
    chosen_store,
    open_store,
    output_options,
    stacked,
    store_options,
)
from mutstore.cli.question_flags import flags
from mutstore.cli.terminal import TerminalProgress, print_notes, print_table, printable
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
_fetching_options = stacked(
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
    table = open_store().query_tsv(tsv_filter, metadata_tsv_name=metadata_tsv_name)
    print_notes(table.notes)
    table.notes.clear()
    if form or output:
        print_table(table, form, output)
        return
    samples, files = (sorted({row[column] for row in table} - {None}) for column in table.columns)
    if not samples:
        click.echo("No samples match the filter.")
        return
    if show_sample_results:
        print_table(table)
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
    **options: Any,
) -> None:
    """Queue a job that makes one VCF of the selected samples.

    Select them in one way: --tsv-filter, --samples, --samples-file, --all-samples, or --where (with or without
    --from, --to and --one-per).

    \b
    Example:
      mutstore query vcf --tsv-filter 'Site:icu' -o icu.vcf.gz
      mutstore query vcf --samples S1,S2 --command 'view -r chr1:1-50000 -v snps' -o two.vcf.gz
    """
    from mutstore.jobs.status import how_to_fetch

    _check_target(output, download_dir)
    database = open_store()
    task_id = database.query_vcf(samples=samples or None, **options)
    is_streamed = bool(output and output.exists() and not output.is_file())  # such as /dev/stdout
    click.echo(f"Job submitted successfully with task id: {task_id}", err=is_streamed)
    if wait or output or download_dir:
        _fetch(database, task_id, output, download_dir, max_wait_mins)
    else:
        print_notes([how_to_fetch(task_id)])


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
    open_store().cancel(task_id)
    print_notes([f"Job {task_id} is cancelled."])


@query.command()
@click.option("--days", type=float, help="From now on, this store keeps them this long.  [at first: 30]")
@store_options
def expire(days: float | None) -> None:
    """Delete old jobs, results and logs now. Workers do so hourly.

    \b
    Example:
      mutstore query expire --days 90
    """
    print_notes([f"Jobs deleted: {open_store().expire_jobs(days):,}."])


def _check_target(output: Path | None, folder: Path | None) -> None:
    from mutstore.formats.output_files import check_folder

    if output and folder:
        raise UsageError("give either -o or --download-dir, not both")
    if output:
        check_folder(output)
        if output.suffix.lower() in (".vcf", ".bcf"):
            raise UsageError(f"the result is a bgzipped VCF. Name it {output.with_suffix('.vcf.gz')}")


def _fetch(database: "Database", task_id: int, output: Path | None, folder: Path | None, minutes: int) -> None:
    from mutstore.jobs.status import how_to_fetch

    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    try:
        print_notes([f"Wrote {database.vcf_result(task_id, output or folder, max_wait_mins=minutes)}."])
    except KeyboardInterrupt:
        print_notes([f"\nJob {task_id} goes on. {how_to_fetch(task_id)}"])
        raise click.exceptions.Exit(_INTERRUPTED) from None


_listing_options = stacked(
    output_options(), click.option("--tsv", is_flag=True, help="The same as --format tsv."), store_options
)
_limit_option = click.option("--limit", type=click.IntRange(1), default=10, show_default=True, help="The most jobs.")


@click.group("task-history")
def task_history() -> None:
    """List jobs, and how they ended.

    \b
    Example:
      mutstore task-history user --limit 20
    """


@task_history.command("id")
@task_argument
@_listing_options
def one_task(task_id: int, form: str | None, output: Path | None, tsv: bool) -> None:
    """One job.

    \b
    Example:
      mutstore task-history id 12
    """
    print_table(open_store().tasks(task_id), "tsv" if tsv else form, output)


@task_history.command()
@click.argument("name", required=False)
@_limit_option
@_listing_options
def user(name: str | None, limit: int, form: str | None, output: Path | None, tsv: bool) -> None:
    """Your jobs, or those of the user NAME, newest first.

    \b
    Example:
      mutstore task-history user
    """
    from mutstore.subset.submission import current_user

    print_table(open_store().tasks(user=name or current_user(), limit=limit), "tsv" if tsv else form, output)


@task_history.command()
@click.argument("name", required=False)
@_limit_option
@_listing_options
def project(name: str | None, limit: int, form: str | None, output: Path | None, tsv: bool) -> None:
    """Everyone's jobs in the store, or in the project NAME, newest first.

    \b
    Example:
      mutstore task-history project --limit 50
    """
    if name:
        click.get_current_context().meta["project"] = name
    print_table(open_store().tasks(limit=limit), "tsv" if tsv else form, output)


@click.command()
@click.option("--until-idle", is_flag=True, help="Stand in while no other worker is alive, and end when idle.")
@store_options
def worker(until_idle: bool) -> None:
    """Run queued jobs, one at a time.

    Start as many as you like, on any machine that reaches the store. Ctrl-C or SIGTERM hands the job at hand back to
    the queue.

    \b
    Example:
      mutstore worker --store cassandra://db1/outbreak
    """
    import signal
    import threading
    from contextlib import closing

    from mutstore.jobs.worker import Worker, run_worker
    from mutstore.store.connect import connect
    from mutstore.store.settings import read_settings
    from mutstore.subset.job_kind import SUBSET_JOBS

    address, stop, progress = chosen_store(), threading.Event(), TerminalProgress()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On a thread, since a handler may interrupt the very code that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    if until_idle or isinstance(address, Path):  # Cassandra may come up later, but a missing file is a mistake
        with closing(connect(address)) as store:
            read_settings(store)
            if until_idle:
                Worker(store, SUBSET_JOBS, stop, progress, is_stand_in=True).run()
                return
    progress.say(f"Working on the jobs of {address}. Ctrl-C stops it.")
    run_worker(address, SUBSET_JOBS, stop, progress)
