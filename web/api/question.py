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
Arguments = dict[str, Any]
ParameterFields = Mapping[str, Field[Any]]


@dataclass(frozen=True)
class QuestionRoute:
    """`/api/NAME` and, if it has a `chart`, `/api/NAME/chart`."""

    name: str
    summary: str
    parameters: ParameterFields
    answer: Callable[[ServedDatabase, Arguments], Table]
    chart: Callable[[Any, Arguments], "altair.TopLevelMixin"] | None = None  # of the answer
    drawn: Callable[[ServedDatabase, Arguments], Table] | None = (
        None  # what the chart is of, where that is not the answer
    )
    arguments: Sequence[str] = ()  # the keys that the command takes without an option
    command: Callable[[Any, Arguments], str | None] | None = None  # of the answer, where `mutstore NAME` does not fit
    cql: Callable[[ServedDatabase, Arguments], list[str] | None] | None = None
    has_plot: bool = False  # the command draws the chart with --plot

    def command_for(self, table: Table, asked: Arguments) -> str | None:
        if self.command:
            return self.command(table, asked)
        return command_line(self.name, self.parameters, asked, self.arguments)


def command_line(name: str, parameters: ParameterFields, asked: Arguments, arguments: Sequence[str] = ()) -> str:
    """Each of `parameters` that was asked is the option of its name. The store is left to the user's settings."""
    options: list[str] = []
    for key, field in parameters.items():
        if key in asked and key not in arguments and asked[key] is not False:
            option = "--" + (field.data_key or key).replace("_", "-")
            for text in _texts(asked[key]):
                words = [f"{option}={text}"] if text.startswith("-") else [option, text]
                options += [option] if asked[key] is True else words
    given = positional_words(asked, arguments)
    words = [*options, "--", *given] if any(text.startswith("-") for text in given) else [*given, *options]
    return shlex.join(["mutstore", *name.split(), *words])


def positional_words(asked: Arguments, keys: Sequence[str]) -> list[str]:
    return [text for key in keys for text in _texts(asked.get(key, []))]


def _texts(value: Any) -> list[str]:
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
