"""The part of `Database` for VCF subsets: the tables that choose their samples, and the jobs that cut them."""

from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Unpack

from mutstore.api.arguments import FilePath, Names, name_list, path_of
from mutstore.api.files import StoredFiles
from mutstore.errors import MutstoreError, ReadOnlyStoreError, UsageError
from mutstore.formats.output_files import check_folder
from mutstore.formats.table import Row, Table
from mutstore.jobs.completion import abort_job, close_job
from mutstore.jobs.queue import SUCCESS, JobEntry, each_job, read_queue, timestamp
from mutstore.jobs.roster import ensure_worker
from mutstore.jobs.status import job_status, require_job, result_file, wait_for_job
from mutstore.options import QueryOptions
from mutstore.query.selection import Selection
from mutstore.subset.plan import SubsetPlan
from mutstore.wording import for_reader

_CANCELLED = "cancelled"
_JOB_COLUMNS = {
    "id": int, "user": str, "state": str, "created": str, "started": str,
    "runtime": float, "result": str, "error": str, "command": str, "warnings": str,
}  # fmt: skip


class Subsets(StoredFiles):
    def query_tsv(self, tsv_filter: str, *, metadata_tsv_name: str | None = None) -> Table:
        """A row for each sample that passes the filter and each VCF that holds it. `file` is None if none does."""
        from mutstore.subset.selection import select_samples

        choice = select_samples(self._snapshot(), tsv_filter=tsv_filter, metadata_tsv_name=metadata_tsv_name)
        rows: list[Row] = [(name, file.name) for file, selected in choice.sources for name in selected]
        rows += [(name, None) for name in choice.built]
        return Table({"sample": str, "file": str}, sorted(rows, key=lambda row: row[0]), choice.warnings)

    def metadata_template(self) -> Table:
        """The id of every sample that is not withdrawn, under the heading that a table of metadata begins with."""
        from mutstore.subset.project import ProjectSamples
        from mutstore.subset.sample_table import ID_COLUMN

        project = ProjectSamples(self._snapshot())
        if not (names := project.names - project.withdrawn):
            raise MutstoreError("the store holds no sample. Add a VCF with: mutstore files upload FILE")
        return Table({f"#{ID_COLUMN}": str}, [(name,) for name in sorted(names)])

    def validate_metadata(self, path: FilePath) -> Table:
        """A row for each error in a local table, and none if it can be queried. The notes are its warnings."""
        from mutstore.subset.project import ProjectSamples
        from mutstore.subset.sample_table import read_table

        table = read_table(ProjectSamples(self._snapshot()), Path(path), str(path))
        return Table({"line": int, "error": str}, [(error.line, error.cause) for error in table.errors], table.warnings)

    def query_vcf(
        self,
        command: str = "view -s",
        *,
        tsv_filter: str | None = None,
        samples: Names = None,
        samples_file: FilePath | None = None,
        all_samples: bool = False,
        metadata_tsv_name: str | None = None,
        combine_first: bool = False,
        include_withdrawn: bool = False,
        user: str | None = None,
        **options: Unpack[QueryOptions],
    ) -> int:
        """Queues a job that passes the selected samples' VCFs through a pipe of `bcftools view`. Returns its id."""
        from mutstore.subset.selection import select_samples
        from mutstore.subset.submission import check_plan, current_user, submit_plan, with_filter_warnings

        snapshot, selection = self._asked(**options)
        choice = select_samples(
            snapshot,
            tsv_filter=tsv_filter,
            samples=None if samples is None else name_list(samples),
            samples_file=path_of(samples_file),
            all_samples=all_samples,
            where=_if_it_picks_samples(selection),
            metadata_tsv_name=metadata_tsv_name,
            include_withdrawn=include_withdrawn,
        )
        plan = with_filter_warnings(SubsetPlan(choice, command, combine_first))
        self._warn(plan.choice.warnings)
        check_plan(snapshot, plan, "`where=`" if tsv_filter is None else f"the filter '{tsv_filter}'")
        task_id = submit_plan(snapshot, plan, current_user() if user is None else user)
        ensure_worker(self._store)
        return task_id

    def tasks(self, task_id: int | None = None, *, user: str | None = None, limit: int = 10) -> Table:
        """One job, or the newest ones. `runtime` is in seconds, and `warnings` are about the result."""
        from mutstore.jobs.expiry import expire_old_jobs

        if limit < 1:
            raise UsageError("`limit=` must be at least 1")
        with suppress(ReadOnlyStoreError):  # a backup's jobs can be listed too
            expire_old_jobs(self._store)
            if read_queue(self._store).open:
                ensure_worker(self._store)
        queue = read_queue(self._store)
        if task_id is not None:
            return self._job_table([job_status(self._store, task_id)])
        newest_first = range(queue.last, queue.first - 1, -1)
        jobs = each_job(self._store, newest_first, limit if user is None else queue.last + 1)
        of_user = islice((job for job in jobs if user in (None, job.user)), min(limit, queue.last))
        up_to_date = [close_job(self._store, job) for job in of_user]
        return self._job_table([job for job in up_to_date if job])

    def _job_table(self, tasks: list[JobEntry]) -> Table:
        warnings = self._file_warnings().of_jobs(tasks)
        rows = [(*_job_row(task), " ".join(notes) or None) for task, notes in zip(tasks, warnings, strict=True)]
        return Table(_JOB_COLUMNS, rows)

    def cancel(self, task_id: int) -> None:
        """Ends a queued or running job as a FAILURE, with the error "cancelled"."""
        task = require_job(abort_job(self._store, task_id, _CANCELLED), task_id)
        if task.error != _CANCELLED:
            raise MutstoreError(f"job {task_id} cannot be cancelled: it has already ended as {task.state}")

    def vcf_result(self, task_id: int, output: FilePath | None = None, *, max_wait_mins: float = 120) -> Path:
        """Waits for a job, and writes its result to a file or into a folder, by default the current one."""
        from mutstore.files.download import save_file

        path = Path(output or ".")
        check_folder(path)
        with self._progress.task(f"Waiting for job {task_id}"):
            task = wait_for_job(self._store, task_id, max_wait_mins)
        result = result_file(self._store, task)
        path = path / result.name if path.is_dir() else path
        save_file(self._store, result, path)
        self._warn(self._file_warnings().of_jobs([task])[0])
        return path

    def expire_jobs(self, days: float | None = None) -> int:
        """Deletes the jobs, results and logs that are due, and says how many jobs. `days` sets the store's period."""
        from mutstore.jobs.expiry import expire_jobs_and_files, retention_days, set_retention_days
        from mutstore.subset.job_kind import SUBSET_JOBS

        if days is not None:
            set_retention_days(self._store, days)
        self._progress.say(f"Jobs, results and logs are kept for {retention_days(self._store):g} days.")
        return expire_jobs_and_files(self._store, SUBSET_JOBS)


def _if_it_picks_samples(selection: Selection) -> Selection | None:
    if not selection.takes_every_sample:
        return selection
    if selection != Selection(index=selection.index, as_of=selection.as_of):
        raise UsageError(
            "`min_fraction=`, `include_mixed=True` and `min_depth=` only tell `where=` who carries a mutation"
        )
    return None


def _job_row(task: JobEntry) -> Row:
    runtime = None
    if task.started:
        took = datetime.fromisoformat(task.ended or timestamp()) - datetime.fromisoformat(task.started)
        runtime = max(took.total_seconds(), 0.0)  # two machines' clocks may differ
    result = task.result_name if task.state == SUCCESS else None
    created, started = (f"{time[:19]}Z" if time else None for time in (task.created, task.started))
    error = for_reader(task.error) or None
    return task.id, task.user, task.state, created, started, runtime, result, error, task.command
