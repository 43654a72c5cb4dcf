"""The parameters that questions share, and how a query string is read. None of them names a file."""

from itertools import islice
from typing import Any

from apiflask import Schema, fields, validators
from flask import request
from marshmallow import ValidationError, pre_load

from mutstore.errors import UsageError
from mutstore.formats.table import Table
from mutstore.query.selection import PERIODS
from mutstore.web.api.question import Asked, Parameters
from mutstore.web.explorer.paging import MOST_ROWS

LARGEST_PAGE, USUAL_PAGE = 10_000, 100
LONGEST_NAME, LONGEST_QUERY, MOST_REPEATS = 2_000, 60_000, 1_000
_LARGEST_NUMBER = 2**31 - 1
_MOST_CAUSES = 20


def text(description: str, longest: int = LONGEST_NAME, **more: Any) -> fields.String:
    return fields.String(validate=validators.Length(max=longest), metadata={"description": description}, **more)


def texts(description: str, most: int = MOST_REPEATS, **more: Any) -> fields.List[str]:
    each = fields.String(validate=validators.Length(max=LONGEST_NAME))
    described = {"description": f"{description} May be repeated."}
    return fields.List(each, validate=validators.Length(max=most), metadata=described, **more)


def whole(description: str, least: int = 0, most: int = _LARGEST_NUMBER, **more: Any) -> fields.Integer:
    return fields.Integer(validate=validators.Range(least, most), metadata={"description": description}, **more)


def share(description: str) -> fields.Float:
    return fields.Float(validate=validators.Range(0, 1), metadata={"description": description})


def flag(description: str) -> fields.Boolean:
    return fields.Boolean(metadata={"description": description})


def choice(description: str, *choices: str) -> fields.String:
    return fields.String(validate=validators.OneOf(choices), metadata={"description": description})


AS_OF: Parameters = {"as_of": whole("Answer as this version of the store did.", 1)}
SELECTION: Parameters = {
    "date_from": text("The first day, month or year, such as 2021-03.", data_key="from"),
    "date_to": text("The last day, month or year.", data_key="to"),
    "where": text("Only samples that match, as in `country=Kenya & S:501Y`.", LONGEST_QUERY),
    "one_per": text("Only the earliest sample of each value of this field, in each period."),
    "min_fraction": share("A sample carries an allele from this fraction on. By default 0.5."),
    "include_mixed": flag("Count lower fractions and IUPAC codes as carriers too."),
    "min_depth": whole("A site is read from this depth on. By default the store's, raised for a fraction under 0.5."),
    **AS_OF,
}
BY: Parameters = {"by": choice("A row per period.", *PERIODS)}
GROUP_BY: Parameters = {"group_by": texts("A row per value of this metadata field.", 10)}
SCOPE: Parameters = {
    "region": text("START-STOP, CONTIG or CONTIG:START-STOP."),
    "gene": text("Only this gene or mature peptide, in its own numbering."),
    "amino_acids": flag("Amino-acid changes, not those of bases."),
}
MIN_FREQUENCY: Parameters = {"min_frequency": share("Leave out rarer mutations. By default 0.05.")}
SAMPLES: Parameters = {"samples": texts("Only this sample.", data_key="sample")}
PAGING: Parameters = {
    "limit": whole(f"The most rows in a JSON reply. By default {USUAL_PAGE}.", 0, LARGEST_PAGE),
    "offset": whole("The number of rows to skip in a JSON reply."),
    "sort": text("A column, with `-` in front for descending order. Empty cells come last."),
}
TABLE_FORMAT: Parameters = {
    "format": choice(f"csv and tsv download every row, up to {MOST_ROWS:,}.", "json", "csv", "tsv")
}
CHART_FORMAT: Parameters = {"format": choice("json has the Vega-Lite; the others download.", "json", "svg", "png")}


def mutations(description: str, **more: Any) -> Parameters:
    return {"mutations": texts(description, data_key="mutation", **more)}


def selection_in(asked: Asked) -> Any:
    """The keywords for `ServedDatabase.asked`."""
    return {key: asked[key] for key in SELECTION if key in asked}


def without(asked: Asked, *keys: str) -> Asked:
    return {key: value for key, value in asked.items() if key not in keys}


def noting_unused(table: Table, asked: Asked, unused: Parameters) -> Table:
    """The explorer's filter bar sends its parameters with every question."""
    if names := [field.data_key or key for key, field in unused.items() if key in asked]:
        table.notes.append(f"Not used here: {', '.join(names)}.")
    return table


class Strict(Schema):
    """Every mistake is a `UsageError`."""

    def handle_error(self, error: ValidationError, data: Any, *, many: bool, **_: Any) -> None:
        causes = islice(error.messages_dict.items(), _MOST_CAUSES)
        raise UsageError(" ".join(f"{name[:100]}: {_first(own)}" for name, own in causes))


class QueryString(Strict):
    """An empty value is the same as none."""

    @pre_load
    def _given(self, _: object, **__: object) -> dict[str, Any]:
        known = {field.data_key or key: field for key, field in self.fields.items()}
        given: dict[str, Any] = {}
        for name, every in request.args.lists():
            if not (values := [value for value in every if value.strip()]):
                continue
            if name not in known:
                raise UsageError(f"{request.path} has no parameter '{name[:100]}'. It takes: {', '.join(known)}")
            if any("\0" in value for value in values):
                raise UsageError(f"{name} holds a NUL character")
            repeats = isinstance(known[name], fields.List)
            if not repeats and len(set(values)) > 1:
                raise UsageError(f"{name} takes one value, and has {len(values)}")
            given[name] = values if repeats else values[0]
        return given


def _first(causes: Any) -> str:
    """A repeated parameter has causes for each of its values."""
    return str(causes[0]) if isinstance(causes, list) else _first(next(iter(causes.values())))


def query_string(parameters: Parameters) -> Schema:
    schema: Any = QueryString.from_dict(dict(parameters))
    instance: Schema = schema()
    return instance
