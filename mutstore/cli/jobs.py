"""The commands that run and list jobs."""

from pathlib import Path

import click

from mutstore.cli.base import chosen_store, open_store, options, output_options, store_options
from mutstore.cli.subsets import task_argument

_shown = options(output_options(), click.option("--tsv", is_flag=True, help="The same as --format tsv."), store_options)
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
@_shown
def one_task(task_id: int, form: str | None, output: Path | None, tsv: bool) -> None:
    """One job.

    \b
    Example:
      mutstore task-history id 12
    """
    from mutstore.cli.terminal import emit

    emit(open_store().tasks(task_id), "tsv" if tsv else form, output)


@task_history.command()
@click.argument("name", required=False)
@_limit_option
@_shown
def user(name: str | None, limit: int, form: str | None, output: Path | None, tsv: bool) -> None:
    """Your jobs, or those of the user NAME, newest first.

    \b
    Example:
      mutstore task-history user
    """
    from mutstore.cli.terminal import emit
    from mutstore.subset.submitting import own_user

    emit(open_store().tasks(user=name or own_user(), limit=limit), "tsv" if tsv else form, output)


@task_history.command()
@click.argument("name", required=False)
@_limit_option
@_shown
def project(name: str | None, limit: int, form: str | None, output: Path | None, tsv: bool) -> None:
    """Everyone's jobs in the store, or in the project NAME, newest first.

    \b
    Example:
      mutstore task-history project --limit 50
    """
    from mutstore.cli.terminal import emit

    if name:
        click.get_current_context().meta["project"] = name
    emit(open_store().tasks(limit=limit), "tsv" if tsv else form, output)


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

    from mutstore.cli.terminal import TerminalProgress
    from mutstore.jobs.worker import Worker, keep_working
    from mutstore.store.connect import connect
    from mutstore.store.settings import read_settings

    address, stop, progress = chosen_store(), threading.Event(), TerminalProgress()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On a thread, since a handler may interrupt the very code that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    if until_idle or isinstance(address, Path):  # Cassandra may come up later, but a missing file is a mistake
        with closing(connect(address)) as store:
            read_settings(store)
            if until_idle:
                Worker(store, stop, progress, is_stand_in=True).run()
                return
    progress.say(f"Working on the jobs of {address}. Ctrl-C stops it.")
    keep_working(address, stop, progress)
