"""The API's parameters: their kinds, how a query string is read, and the command that asks the same.

No parameter names a file of the server.
"""

import shlex
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from apiflask import Schema, fields, validators
from flask import request
from marshmallow import ValidationError, pre_load
from marshmallow.fields import Field

from mutstore import options
from mutstore.errors import UsageError
from mutstore.formats.table import Table
from mutstore.options import LARGEST_NUMBER, LONGEST_NAME, MOST_REPEATS
from mutstore.web.queries.paging import MOST_ROWS
from mutstore.web.wording import LABELS, as_label, as_parameter, is_for_visitor
from mutstore.wording import reworded

# A request's values, by the keys of its route's parameters. The keys are usually the keywords of the Python call.
Arguments = dict[str, Any]
ParameterFields = Mapping[str, Field[Any]]

LARGEST_PAGE = 10_000
USUAL_PAGE = 100
_MOST_CAUSES = 20


def text(description: str, longest: int = LONGEST_NAME, **more: Any) -> fields.String:
    return fields.String(validate=validators.Length(max=longest), metadata={"description": description}, **more)


def texts(description: str, most: int = MOST_REPEATS, **more: Any) -> fields.List[str]:
    each = fields.String(validate=validators.Length(max=LONGEST_NAME))
    described = {"description": f"{description} May be repeated."}
    return fields.List(each, validate=validators.Length(max=most), metadata=described, **more)


def whole_number(description: str, least: int = 0, most: int = LARGEST_NUMBER, **more: Any) -> fields.Integer:
    return fields.Integer(validate=validators.Range(least, most), metadata={"description": description}, **more)


def fraction(description: str, **more: Any) -> fields.Float:
    return fields.Float(validate=validators.Range(0, 1), metadata={"description": description}, **more)


def boolean(description: str, **more: Any) -> fields.Boolean:
    return fields.Boolean(metadata={"description": description}, **more)


def choice(description: str, *choices: str, **more: Any) -> fields.String:
    return fields.String(validate=validators.OneOf(choices), metadata={"description": description}, **more)


def parameters_of(declared: options.Options, **more: Any) -> ParameterFields:
    """The parameters for options that mutstore/options.py declares. `more` goes to each marshmallow field."""
    return {keyword: _parameter(option, **more) for keyword, option in declared.items() if option.is_served}


def _parameter(option: options.Option, **more: Any) -> Field[Any]:
    default = option.default_in_words or option.default
    about = reworded(f"{option.help} By default {default}." if default else option.help, as_parameter)
    more["data_key"] = option.name or None
    if option.repeats:
        return texts(about, option.repeats, **more)
    if option.choices:
        return choice(about, *option.choices, **more)
    if option.kind is int:
        return whole_number(about, option.least, option.most, **more)
    if option.kind is str:
        return text(about, option.longest, **more)
    if option.kind is float and option.most != LARGEST_NUMBER:
        return fields.Float(validate=validators.Range(0, option.most), metadata={"description": about}, **more)
    return fraction(about, **more) if option.kind is float else boolean(about, **more)


AS_OF = parameters_of(options.AS_OF)
SELECTION = parameters_of(options.SELECTION)
BY = parameters_of(options.BY)
GROUP_BY = parameters_of(options.GROUP_BY)
PAGING: ParameterFields = {
    "limit": whole_number(f"The most rows in a JSON reply. By default {USUAL_PAGE}.", 0, LARGEST_PAGE),
    "offset": whole_number("The number of rows to skip in a JSON reply."),
    "sort": text("A column, with `-` in front for descending order. Empty cells come last."),
}
TABLE_FORMAT: ParameterFields = {
    "format": choice(f"csv and tsv download every row, up to {MOST_ROWS:,}.", "json", "csv", "tsv")
}
CHART_FORMAT: ParameterFields = {"format": choice("json has the Vega-Lite; the others download.", "json", "svg", "png")}


def mutations(description: str, **more: Any) -> ParameterFields:
    """The parameter `mutation`, which may be repeated."""
    return {"mutations": texts(description, data_key="mutation", **more)}


def selection_in(arguments: Arguments) -> Any:
    """The arguments that select samples, as keywords for `ServedDatabase.snapshot_and_selection`."""
    return {key: arguments[key] for key in SELECTION if key in arguments}


def without(arguments: Arguments, *keys: str) -> Arguments:
    return {key: value for key, value in arguments.items() if key not in keys}


def noting_unused(table: Table, arguments: Arguments, unused: ParameterFields) -> Table:
    """Notes which of the `unused` parameters were given. They are no error, since the filter bar always sends them."""
    if names := [field.data_key or key for key, field in unused.items() if key in arguments]:
        table.notes.append(f"Not used here: {', '.join(names)}.")
    return table


class StrictSchema(Schema):
    """Raises every mistake in a request as a `UsageError`."""

    def handle_error(self, error: ValidationError, data: Any, *, many: bool, **_: Any) -> None:
        causes = islice(error.messages_dict.items(), _MOST_CAUSES)
        raise UsageError(" ".join(f"{self._worded(name)}: {_first_message(messages)}" for name, messages in causes))

    def _worded(self, name: str) -> str:
        """A visitor knows a parameter by the label of its control."""
        for keyword, field in self.fields.items():
            if name == (field.data_key or keyword) and LABELS.get(keyword) and is_for_visitor():
                return as_label(keyword, "")
        return name[:100]


class QueryString(StrictSchema):
    """Reads the current request's query string. An empty value is the same as none."""

    @pre_load
    def _read_query_string(self, _: object, **__: object) -> dict[str, Any]:
        known = {field.data_key or key: field for key, field in self.fields.items()}
        values_by_name: dict[str, Any] = {}
        for name, raw_values in request.args.lists():
            if not (values := [value for value in raw_values if value.strip()]):
                continue
            if name not in known:
                raise UsageError(f"{request.path} has no parameter '{name[:100]}'. It takes: {', '.join(known)}")
            if any("\0" in value for value in values):
                raise UsageError(f"{name} holds a NUL character")
            repeats = isinstance(known[name], fields.List)
            if not repeats and len(set(values)) > 1:
                raise UsageError(f"{name} takes one value, and has {len(values)}")
            values_by_name[name] = values if repeats else values[0]
        return values_by_name


def _first_message(causes: Any) -> str:
    """The first of marshmallow's messages. A repeated parameter has them for each of its values."""
    return str(causes[0]) if isinstance(causes, list) else _first_message(next(iter(causes.values())))


def query_string(parameters: ParameterFields) -> Schema:
    schema: Any = QueryString.from_dict(dict(parameters))
    instance: Schema = schema()
    return instance


def command_line(name: str, parameters: ParameterFields, arguments: Arguments, positional: Sequence[str] = ()) -> str:
    """The shell command that gives the same answer as a request. The store is left to the user's settings.

    Each of `parameters` that the request gave becomes the flag of the same name, unless it is `positional`.
    """
    flag_words: list[str] = []
    for key, field in parameters.items():
        if key not in arguments or key in positional or arguments[key] is False:
            continue
        flag = "--" + (field.data_key or key).replace("_", "-")
        if arguments[key] is True:
            flag_words.append(flag)
            continue
        for word in _words(arguments[key]):
            flag_words += [f"{flag}={word}"] if word.startswith("-") else [flag, word]
    words = positional_words(arguments, positional)
    if any(word.startswith("-") for word in words):  # it would be taken for a flag
        return shlex.join(["mutstore", *name.split(), *flag_words, "--", *words])
    return shlex.join(["mutstore", *name.split(), *words, *flag_words])


def positional_words(arguments: Arguments, keys: Sequence[str]) -> list[str]:
    return [word for key in keys for word in _words(arguments.get(key, []))]


def _words(value: Any) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
