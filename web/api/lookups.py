"""The routes whose reply is one object, not a table: info, sample, explain, fields and search."""

from collections.abc import Mapping
from typing import Any

from apiflask import APIBlueprint, Schema, fields
from flask import Response
from werkzeug.exceptions import NotFound

from mutstore.errors import MutstoreError, StoreError, UsageError
from mutstore.query.analyses import samples
from mutstore.query.cohort import Cohort
from mutstore.query.field_types import FieldType
from mutstore.query.language.fields import field_of
from mutstore.query.sources.indexed_samples import BUILT_IN_FIELDS
from mutstore.web.api.parameters import (
    AS_OF,
    SELECTION,
    Arguments,
    ParameterFields,
    choice,
    command_line,
    text,
    whole_number,
    without,
)
from mutstore.web.api.questions import check_sample_count
from mutstore.web.api.replies import VersionedReply, json_reply
from mutstore.web.api.routes import add_route
from mutstore.web.connection import database
from mutstore.web.queries.completion import KINDS, commonest_values, completions
from mutstore.web.queries.paging import MOST_RECORDS
from mutstore.web.wording import reworded_notes

_MOST_MATCHES = 100
_MOST_VALUES = 1_000


def _info(arguments: Arguments) -> Response:
    snapshot = database().snapshot(arguments.get("as_of"))
    facts = without(samples.info(snapshot, indexed=True), "store")  # its address is the server's own business
    return json_reply(facts | {"command": command_line("info", AS_OF, arguments)})


def _sample(arguments: Arguments) -> Response:
    snapshot = database().snapshot(arguments.get("as_of"))
    try:
        facts = samples.show(snapshot, arguments["name"])
    except (StoreError, UsageError):
        raise
    except MutstoreError as error:
        raise NotFound(str(error)) from None
    versions = {"version": snapshot.version, "revised_in": facts["history"][-1]["version"]}
    return json_reply(facts | versions | {"command": command_line("show", AS_OF, arguments, ["name"])})


def _explain(arguments: Arguments) -> Response:
    check_sample_count(database(), arguments, "explain")
    answer = database().explain(**arguments)
    command = command_line("explain", SELECTION, arguments, ["mutation"])
    return json_reply(answer | {"notes": reworded_notes(answer["notes"]), "command": command})


def _fields(arguments: Arguments) -> Response:
    everyone = Cohort(*database().snapshot_and_selection(as_of=arguments.get("as_of")))
    described: list[dict[str, Any]] = []
    quick = set(everyone.quick_fields())
    for name in everyone.fields[len(BUILT_IN_FIELDS) :]:
        if name not in quick:  # every page asks for this list, and must not wait for the samples to be assessed
            is_text = everyone.assessed_kinds[everyone.assessed_names[name]] is str
            kind = FieldType.TEXT if is_text else FieldType.NUMBER
            described.append({"name": name, "type": kind, "distinct": None, "values": []})
            continue
        values, distinct = commonest_values(everyone, name, arguments.get("limit", 20))
        if distinct:
            commonest = [{"value": value, "samples": count} for value, count in values]
            described.append(
                {"name": name, "type": field_of(everyone, name).type, "distinct": distinct, "values": commonest}
            )
    return json_reply({"version": everyone.snapshot.version, "fields": described})


def _search(arguments: Arguments) -> Response:
    snapshot = database().snapshot(arguments.get("as_of"))
    kinds = [arguments["kind"]] if "kind" in arguments else KINDS
    matches = completions(snapshot, arguments.get("q", ""), kinds, arguments.get("limit", 20))
    return json_reply({"version": snapshot.version, "rows": [match._asdict() for match in matches]})


# The schemas below only describe the replies for OpenAPI.


def _schema(name: str, base: type[Schema] = VersionedReply, /, **members: Any) -> type[Schema]:
    return type(name, (base,), members)


def _records(name: str, members: Mapping[str, type]) -> Any:
    kinds = {str: fields.String, int: fields.Integer, float: fields.Float}
    columns = {key: kinds[kind](allow_none=True) for key, kind in members.items()}
    return fields.List(fields.Nested(_schema(name, Schema, **columns)))


def _objects() -> Any:
    return fields.List(fields.Dict())


def _by_name(values: Any) -> Any:
    return fields.Dict(fields.String(), values)


def _stretches() -> Any:
    return _by_name(fields.List(fields.List(fields.Integer())))


_INFO = _schema(
    "Info",
    **{key: fields.Integer() for key in ("format_version", "samples", "undated", "partly_dated")},
    **{key: fields.Integer() for key in ("ploidy", "min_depth", "bin_size")},
    ploidy_assumed=fields.Boolean(),
    **{key: fields.String(allow_none=True) for key in ("first_date", "last_date")},
    **{key: _by_name(fields.Integer()) for key in ("contigs", "genes", "non_coding_genes")},
    datasets=_by_name(fields.String()),
    aliases=_by_name(fields.String()),
    command=fields.String(),
)
_SAMPLE = _schema(
    "Sample",
    sample=fields.String(required=True),
    revised_in=fields.Integer(metadata={"description": "The version that last changed it."}),
    withdrawn=fields.Dict(metadata={"description": "Only if it was, and then it has no date, metadata or calls."}),
    date=fields.String(allow_none=True),
    metadata=_by_name(fields.String()),
    quality=fields.Dict(metadata={"description": "Its clade, its other labels and the fields of quality."}),
    history=_objects(),
    sources=_objects(),
    assumed_read=fields.Boolean(),
    share_read=fields.Float(),
    unread=_stretches(),
    unread_codons=_stretches(),
    mutations=_records("Call", samples.CALL_COLUMNS),
    amino_acids=_records("Residue", samples.RESIDUE_COLUMNS),
    command=fields.String(),
)
_EXPLANATION = _schema(
    "Explanation",
    **{key: fields.String(allow_none=True) for key in ("mutation", "key", "command")},
    **{key: fields.List(fields.String()) for key in ("other_names", "hgvs", "parts", "notes")},
    **{key: _objects() for key in ("effects", "spellings", "codons")},
)
_FIELD = _schema(
    "MetadataField",
    Schema,
    name=fields.String(),
    type=fields.String(),
    distinct=fields.Integer(allow_none=True, metadata={"description": "Null until the samples have been assessed."}),
    values=_records("Value", {"value": str, "samples": int}),
)
_FIELDS = _schema("MetadataFields", fields=fields.List(fields.Nested(_FIELD)))
_MATCH = dict.fromkeys(["kind", "label", "value", "field", "query"], str) | {"samples": int}
_MATCHES = _schema("Matches", rows=_records("Match", _MATCH))


def add_routes(api: APIBlueprint) -> None:
    add_route(api, "info", "The store's reference, counts, span of dates and version.", AS_OF, _info, _INFO)
    sample_parameters = {"name": text("The sample's name.", required=True), **AS_OF}
    add_route(api, "sample", "One sample in full.", sample_parameters, _sample, _SAMPLE)
    summary = f"A mutation as bases and as residues, with the codons seen in up to {MOST_RECORDS:,} samples."
    explain_parameters = {"mutation": text("Of bases or of residues.", required=True), **SELECTION}
    add_route(api, "explain", summary, explain_parameters, _explain, _EXPLANATION)
    fields_parameters = {
        "limit": whole_number("The most values of each field. By default 20.", 0, _MOST_VALUES),
        **AS_OF,
    }
    add_route(api, "fields", "The metadata fields, with their commonest values.", fields_parameters, _fields, _FIELDS)
    search_parameters: ParameterFields = {
        "q": text("What has been typed, in any letter case."),
        "kind": choice("Only these.", *KINDS),
        "limit": whole_number("The most rows. By default 20.", 1, _MOST_MATCHES),
        **AS_OF,
    }
    add_route(
        api, "search", "Completes mutations, genes, metadata values and samples.", search_parameters, _search, _MATCHES
    )
