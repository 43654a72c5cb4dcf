"""The routes that list, follow and cancel VCF subset jobs, download their results, and list the stored files."""

from itertools import chain, islice
from urllib.parse import quote

from apiflask import APIBlueprint, Schema, fields, validators
from flask import Response, jsonify
from werkzeug.exceptions import Conflict, NotFound

from mutstore.files.versions import FileVersion, listed_versions
from mutstore.formats.table import Table
from mutstore.jobs.queue import FAILURE, QUEUING, STARTED, SUCCESS, JobEntry
from mutstore.jobs.status import job_status, result_file
from mutstore.store.blobs import read_blob
from mutstore.web.access.guard import for_submitters
from mutstore.web.api import replies
from mutstore.web.api.parameters import Arguments, ParameterFields, boolean, command_line, text, whole_number
from mutstore.web.api.routes import QuestionRoute
from mutstore.web.connection import ServedDatabase, database
from mutstore.web.error_replies import reraising_as

USUAL_JOBS = 100
MOST_JOBS = 100_000
SHOWN_LOG = 100_000  # bytes, from its end
_LONGEST_WARNING = 400  # characters in a header; the job has all of them

_JOBS: ParameterFields = {
    "user": text("Only the jobs of this user or token."),
    "newest": whole_number(f"Only this many of the newest jobs. By default {USUAL_JOBS}.", 1, MOST_JOBS),
}
_FILES: ParameterFields = {
    "prefix": text("Only names that begin with this."),
    "include_results_files": boolean("The results and logs of jobs too."),
}
_DIMENSIONS: ParameterFields = {"filename": text("Only this stored file.")}


def _jobs(store: ServedDatabase, arguments: Arguments) -> Table:
    newest = arguments.get("newest", USUAL_JOBS)
    table = store.tasks(user=arguments.get("user"), limit=newest + 1)
    rows = list(table.rows())
    notes = [f"Only the newest {newest:,} are listed."] if len(rows) > newest else []
    return Table(table.columns, rows[:newest], notes)


def _history_command(_: Table, arguments: Arguments) -> str:
    subcommand = "user" if "user" in arguments else "project"
    limit = {"limit": arguments.get("newest", USUAL_JOBS)}
    return command_line(f"task-history {subcommand}", {"limit": _JOBS["newest"]}, arguments | limit, ["user"])


QUESTIONS = [
    QuestionRoute("jobs", "The VCF subset jobs, newest first.", _JOBS, _jobs, command=_history_command),
    QuestionRoute(
        "files",
        "The newest version of each stored file.",
        _FILES,
        lambda store, arguments: store.files(
            arguments.get("prefix"), results=arguments.get("include_results_files", False)
        ),
        command=lambda _, arguments: command_line("files ls -l", _FILES, arguments, ["prefix"]),
    ),
    QuestionRoute(
        "dimensions",
        "The samples and contigs of each source VCF.",
        _DIMENSIONS,
        lambda store, arguments: store.dimensions(arguments.get("filename")),
        command=lambda _, arguments: command_line("dimensions show", _DIMENSIONS, arguments),
    ),
]


class Job(Schema):
    id = fields.Integer(required=True)
    user = fields.String(required=True)
    state = fields.String(required=True, validate=validators.OneOf([QUEUING, STARTED, SUCCESS, FAILURE]))
    created = fields.String(required=True)
    started = fields.String(required=True, allow_none=True)
    runtime = fields.Float(required=True, allow_none=True, metadata={"description": "In seconds."})
    result = fields.String(required=True, allow_none=True, metadata={"description": "The stored file's name."})
    error = fields.String(required=True, allow_none=True)
    command = fields.String(required=True, metadata={"description": "Its pipe."})
    warnings = fields.String(required=True, allow_none=True, metadata={"description": "About its result."})
    log = fields.String(required=True, allow_none=True, metadata={"description": f"Its last {SHOWN_LOG:,} bytes."})
    cut_short = fields.Boolean(required=True, metadata={"description": "The log is longer."})


def add_routes(api: APIBlueprint) -> None:
    path = "/jobs/<int:task_id>"
    job_response = {200: replies.described_json("The job.", Job)}

    @api.get(path)
    @api.doc(
        summary="One job, with its log once it has ended.",
        operation_id="job",
        responses=job_response | replies.described_errors(),
    )
    def job(task_id: int) -> Response:
        return _job_reply(task_id)

    @api.post(f"{path}/cancel")
    @for_submitters
    @api.doc(
        summary="Ends a queued or running job as a FAILURE.",
        operation_id="cancel_job",
        responses=job_response | replies.described_errors({409: "The job has already ended."}),
    )
    def cancel_job(task_id: int) -> Response:
        _find_job(task_id)  # an unknown job is a 404, and no conflict
        with reraising_as(Conflict):
            database().cancel(task_id)
        return _job_reply(task_id)

    @api.get(f"{path}/result")
    @api.doc(
        summary="Downloads a job's result.",
        operation_id="job_result",
        responses={
            200: replies.described_file(
                "A bgzipped VCF. The header Mutstore-Warning has the job's warnings.", "application/gzip"
            )
        }
        | replies.described_errors({409: "The job has not ended, or has failed."}),
    )
    def job_result(task_id: int) -> Response:
        task = _find_job(task_id)
        if task.state != SUCCESS:
            outcome = f"failed: {task.error}" if task.has_ended else f"is still {task.state}"
            raise Conflict(f"job {task_id} {outcome}")
        with reraising_as(NotFound):
            result = result_file(database().store, task)
        (row,) = database().tasks(task_id)
        reply = _download(result, "application/gzip")
        if row["warnings"]:
            reply.headers["Mutstore-Warning"] = quote(row["warnings"][:_LONGEST_WARNING], safe=" ,:;")
        return reply

    @api.get(f"{path}/log")
    @api.doc(
        summary="Downloads a job's log.",
        operation_id="job_log",
        responses={200: replies.described_file("The log.", "text/plain")} | replies.described_errors(),
    )
    def job_log(task_id: int) -> Response:
        log = _log_file(_find_job(task_id))
        if not log:
            raise NotFound(f"job {task_id} has not ended, or its log was removed")
        return _download(log, "text/plain")


def _find_job(task_id: int) -> JobEntry:
    with reraising_as(NotFound):
        return job_status(database().store, task_id)


def _log_file(task: JobEntry) -> FileVersion | None:
    versions = listed_versions(database().store, [task.log_name]).get(task.log_name)
    return versions[-1] if versions else None


def _job_reply(task_id: int) -> Response:
    task = _find_job(task_id)
    (row,) = database().tasks(task_id)
    log = _log_file(task)
    if not log:
        return jsonify(row | {"log": None, "cut_short": False})
    end = b"".join(read_blob(database().store, log.content, log.content.chunks[-2:]))[-SHOWN_LOG:]
    return jsonify(row | {"log": end.decode(errors="replace"), "cut_short": len(end) < log.content.size})


def _download(file: FileVersion, media_type: str) -> Response:
    """Streams a stored file. A fault at its start gives an error reply; a later one ends it short of its length."""
    chunks = read_blob(database().store, file.content)
    reply = Response(chain(list(islice(chunks, 1)), chunks), mimetype=media_type)
    reply.content_length = file.content.size
    reply.headers.set("Content-Disposition", "attachment", filename=file.name)
    return reply
