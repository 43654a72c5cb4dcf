"""Words the options in notes and errors for the web, as mutstore/wording.py explains.

A program that calls the API is told the name of a parameter. A visitor of a page is told the label of a control.
"""

from collections.abc import Iterable
from contextlib import ExitStack

from flask import Flask, g, request

from mutstore.options import EVERY_OPTION, SELECTION
from mutstore.wording import flag, for_reader, spelling_with, with_value

PAGE_HEADER = "Mutstore-Page"  # the pages' own scripts send it with their requests to /api/

# The label of each option's control, by keyword. The templates read them here too, so messages and forms agree.
LABELS = {keyword: option.label for keyword, option in EVERY_OPTION.items()} | {
    "tsv_filter": "Metadata filter",
    "metadata_tsv_name": "Metadata table",
    "samples": "Sample names",
    "samples_file": "A text file of sample names",
    "all_samples": "All samples",
    "combine_first": "Combine the files first",
}
_PARAMETER_NAMES = {keyword: option.name for keyword, option in SELECTION.items() if option.name} | {
    "samples_file": "sample_list",
    "lineages": "lineage",
}


def register(app: Flask) -> None:
    @app.before_request
    def choose_wording() -> None:
        g.wording = ExitStack()
        g.wording.enter_context(spelling_with(as_label if is_for_visitor() else as_parameter))

    @app.teardown_request
    def forget_wording(_: BaseException | None) -> None:
        g.pop("wording", ExitStack()).close()


def is_api_request() -> bool:
    """Whether the request is for /api/ or /lapis/, and so not for a page."""
    return request.path.startswith(("/api/", "/lapis/"))


def is_for_visitor() -> bool:
    """Whether a person will read the reply on a page."""
    return PAGE_HEADER in request.headers or not is_api_request()


def as_parameter(keyword: str, value: str) -> str:
    """An option as a request gives it. One that no request can give stays a flag, for whoever runs the server."""
    if keyword not in LABELS:
        return flag(keyword, value)
    name = _PARAMETER_NAMES.get(keyword, keyword)
    text = value.lower() if value in ("True", "False") else value.strip('"')
    return f"`{name}={text}`" if text else f"`{name}`"


def as_label(keyword: str, value: str) -> str:
    """An option as the label of its control, if it has one."""
    label = LABELS.get(keyword)
    return with_value(f"“{label}”", value) if label else as_parameter(keyword, value)


def reworded_notes(notes: Iterable[str]) -> list[str]:
    return [for_reader(note) for note in notes]
