"""The routes that preview and submit a VCF subset. A request holds text, and never names a file of the server."""

import re
from functools import partial

from apiflask import APIBlueprint, Schema, fields
from flask import Response, jsonify, request, url_for
from marshmallow import ValidationError, validates_schema
from werkzeug.exceptions import TooManyRequests

from mutstore.errors import UsageError
from mutstore.jobs.queue import QueueFullError
from mutstore.options import LONGEST_QUERY
from mutstore.scratch import working_folder
from mutstore.store.snapshot import Snapshot
from mutstore.subset.pipe_parser import parse_pipe
from mutstore.subset.plan import SubsetPlan, SubsetSamples
from mutstore.subset.selection import select_samples
from mutstore.subset.submission import check_plan, current_user, submit_plan, with_filter_warnings
from mutstore.web.access.guard import for_submitters
from mutstore.web.access.limits import BODY_BYTES
from mutstore.web.access.tokens import current_token
from mutstore.web.api import replies
from mutstore.web.api.parameters import SELECTION, Arguments, StrictSchema, boolean, command_line, text, without
from mutstore.web.connection import database
from mutstore.web.error_replies import FieldError, reraising_as
from mutstore.web.wording import reworded_notes

MOST_SHOWN = 200  # samples, and files, in a preview
_MODES = ("tsv_filter", "samples", "sample_list", "where", "all_samples")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PIPE = "One or more `view OPTIONS` of bcftools, joined by `;`."


class Subset(StrictSchema):
    tsv_filter = text("Samples whose metadata passes, as in `Site:icu;Ct:18-30`.", LONGEST_QUERY)
    metadata_tsv_name = text("The stored table to filter. By default sample_metadata.tsv.")
    samples = fields.List(fields.String(), metadata={"description": "These samples."})
    sample_list = text("The text of a samples file, with one name on a line.", BODY_BYTES)
    where = SELECTION["where"]
    all_samples = boolean("Every sample. The pipe must then narrow the records.")
    command = text(_PIPE, BODY_BYTES)
    combine_first = boolean("Combine the files before the pipe, so that filters see all selected samples.")

    @validates_schema
    def _only_text(self, arguments: Arguments, **_: object) -> None:
        for name, value in arguments.items():
            if _NOT_TEXT.search("".join(value) if isinstance(value, list) else str(value)):
                raise ValidationError("This is not UTF-8 text, or holds a NUL character.", name)


class NewJob(Subset):
    command = text(_PIPE, BODY_BYTES, required=True)


class MatchedFile(Schema):
    name = fields.String(required=True)
    version = fields.Integer(required=True)
    samples = fields.Integer(required=True, metadata={"description": "How many of its samples are selected."})


class Preview(replies.VersionedReply):
    samples = fields.List(fields.String(), required=True, metadata={"description": f"The first {MOST_SHOWN}."})
    total_samples = fields.Integer(required=True)
    files = fields.List(fields.Nested(MatchedFile), required=True, metadata={"description": f"The first {MOST_SHOWN}."})
    total_files = fields.Integer(required=True)
    built = fields.Integer(required=True, metadata={"description": "The samples that are built from stored calls."})
    notes = fields.List(fields.String(), required=True)
    command = fields.String(required=True, allow_none=True, metadata={"description": "Submits the same job."})


class Submitted(Schema):
    id = fields.Integer(required=True)
    notes = fields.List(fields.String(), required=True, metadata={"description": "Warnings about the selection."})


def add_routes(api: APIBlueprint) -> None:
    blueprint = APIBlueprint("subsets", __name__, tag=api.name.title())
    blueprint.before_request(_require_json)

    @blueprint.post("/jobs/preview")
    @blueprint.input(Subset, arg_name="arguments")
    @blueprint.doc(
        summary="The samples and files that a subset selects. It checks the pipe, if given, and queues nothing.",
        operation_id="preview_job",
        responses=replies.described_answer(Preview),
    )
    def preview(arguments: Arguments) -> Response:
        snapshot, choice = _select_samples(arguments)
        if "command" in arguments:
            choice = _checked_plan(snapshot, choice, arguments).choice
        return replies.json_reply(_preview_of(choice) | {"command": _command_line(arguments)})

    @blueprint.post("/jobs")
    @for_submitters
    @blueprint.input(NewJob, arg_name="arguments")
    @blueprint.doc(
        summary="Queues a job that makes one VCF of the selected samples.",
        operation_id="submit_job",
        responses={202: replies.described_json("The job is queued.", Submitted)} | replies.described_errors(),
    )
    def submit_job(arguments: Arguments) -> tuple[Response, int, dict[str, str]]:
        snapshot, choice = _select_samples(arguments)
        plan = _checked_plan(snapshot, choice, arguments)
        if not (choice.sources or choice.built):
            raise FieldError(
                _selection_mode(arguments), " ".join(["No sample matches, so no job was queued.", *choice.warnings])
            )
        token = current_token()
        try:
            task_id = submit_plan(snapshot, plan, token.name if token else current_user())
        except QueueFullError as error:
            raise TooManyRequests(str(error), retry_after=60) from None
        return (
            jsonify(id=task_id, notes=reworded_notes(plan.choice.warnings)),
            202,
            {"Location": url_for("api.job", task_id=task_id)},
        )

    api.register_blueprint(blueprint)


def _require_json() -> None:
    try:
        is_object = request.method != "POST" or isinstance(request.get_json(silent=True), dict)
    except RecursionError:
        is_object = False
    if not is_object:
        raise UsageError("The body must be a JSON object, sent with Content-Type: application/json.")


def _selection_mode(arguments: Arguments) -> str:
    """The one parameter by which the request selects its samples."""
    modes = [mode for mode in _MODES if arguments.get(mode, False) is not False]
    if len(modes) != 1:
        cause = "Use only one of" if modes else "Sample selection is required. Give one of"
        raise UsageError(f"{cause} {', '.join(_MODES)}")
    return modes[0]


def _select_samples(arguments: Arguments) -> tuple[Snapshot, SubsetSamples]:
    mode = _selection_mode(arguments)
    with reraising_as(partial(FieldError, mode)):
        snapshot, selection = database().snapshot_and_selection(where=arguments.get("where"))
        if mode == "sample_list":
            return snapshot, _select_listed(snapshot, arguments["sample_list"])
        selecting = without(arguments, "where", "command", "combine_first")
        return snapshot, select_samples(snapshot, where=selection if mode == "where" else None, **selecting)


def _select_listed(snapshot: Snapshot, sample_list: str) -> SubsetSamples:
    """Reads the text as a samples file. Messages call it "The list", so that they do not give away a server's path."""
    with working_folder() as folder:
        path = folder / "samples"
        path.write_bytes(sample_list.encode())
        with reraising_as(lambda message: UsageError(message.replace(str(path), "The list"))):
            choice = select_samples(snapshot, samples_file=path)
    return choice._replace(warnings=[warning.replace(str(path), "The list") for warning in choice.warnings])


def _checked_plan(snapshot: Snapshot, choice: SubsetSamples, arguments: Arguments) -> SubsetPlan:
    """Raises what is wrong with the pipe as a mistake in `command`. An empty selection is not the pipe's fault."""
    plan = SubsetPlan(choice, arguments["command"], arguments.get("combine_first", False))
    with reraising_as(partial(FieldError, "command")):
        if plan.choice.sources or plan.choice.built:
            check_plan(snapshot, plan, "the selection")
        else:
            parse_pipe(plan.command, plan.choice.every_sample)
    return with_filter_warnings(plan)


def _preview_of(choice: SubsetSamples) -> dict[str, object]:
    names = sorted({name for source in choice.sources for name in source.selected}.union(choice.built))
    files = [
        {"name": file.name, "version": file.version, "samples": len(selected)} for file, selected in choice.sources
    ]
    return {
        "version": choice.version,
        "samples": names[:MOST_SHOWN],
        "total_samples": len(names),
        "files": files[:MOST_SHOWN],
        "total_files": len(files),
        "built": len(choice.built),
        "notes": reworded_notes(choice.warnings),
    }


def _command_line(arguments: Arguments) -> str | None:
    """The command that submits the same job. There is none for a list, since only the visitor has its file."""
    if "command" not in arguments or "sample_list" in arguments:
        return None
    joined = {"samples": ",".join(arguments["samples"])} if "samples" in arguments else {}
    return command_line("query vcf", Subset().fields, arguments | joined)
