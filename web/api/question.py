"""How a question is declared. `routes.py` makes its table, its chart and their description from that alone."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from marshmallow.fields import Field

from mutstore.formats.table import Table
from mutstore.web.connection import ServedDatabase

if TYPE_CHECKING:
    import altair

# The parameters that were given, under the keys of the declaration: usually the keywords of the Python call.
Asked = dict[str, Any]
Parameters = Mapping[str, Field[Any]]


@dataclass(frozen=True)
class Question:
    """`/api/NAME` and, if it has a `chart`, `/api/NAME/chart`."""

    name: str
    summary: str
    parameters: Parameters
    answer: Callable[[ServedDatabase, Asked], Table]
    chart: Callable[[Any, Asked], "altair.TopLevelMixin"] | None = None  # of the answer
    drawn: Callable[[ServedDatabase, Asked], Table] | None = None  # what the chart is of, where that is not the answer
    arguments: Sequence[str] = ()  # the keys that the command takes without an option
    command: Callable[[Any, Asked], str | None] | None = None  # of the answer, where `mutstore NAME` does not fit
    cql: Callable[[ServedDatabase, Asked], list[str] | None] | None = None
    has_plot: bool = False  # the command draws the chart with --plot

    def command_for(self, table: Table, asked: Asked) -> str | None:
        if self.command:
            return self.command(table, asked)
        return command_line(self.name, self.parameters, asked, self.arguments)


def command_line(name: str, parameters: Parameters, asked: Asked, arguments: Sequence[str] = ()) -> str:
    """Each of `parameters` that was asked is the option of its name. The store is left to the user's settings."""
    options: list[str] = []
    for key, field in parameters.items():
        if key in asked and key not in arguments and asked[key] is not False:
            option = "--" + (field.data_key or key).replace("_", "-")
            for text in _texts(asked[key]):
                words = [f"{option}={text}"] if text.startswith("-") else [option, text]
                options += [option] if asked[key] is True else words
    given = arguments_in(asked, arguments)
    words = [*options, "--", *given] if any(text.startswith("-") for text in given) else [*given, *options]
    return shlex.join(["mutstore", *name.split(), *words])


def arguments_in(asked: Asked, keys: Sequence[str]) -> list[str]:
    return [text for key in keys for text in _texts(asked.get(key, []))]


def _texts(value: Any) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
