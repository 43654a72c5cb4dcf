"""Words the options in notes and errors: as parameters for a program, and as the labels of controls for a visitor."""

from collections.abc import Iterable
from contextlib import ExitStack

from flask import Flask, g, request

from mutstore.options import EVERY_OPTION, SELECTION
from mutstore.wording import flag, for_reader, spelling_with, with_value

PAGE_HEADER = "Mutstore-Page"  # the explorer's own scripts send it with what they ask of /api/

_PARAMETERS = {keyword: option.name or keyword for keyword, option in SELECTION.items()}
_LABELS = {keyword: option.label for keyword, option in EVERY_OPTION.items()} | {
    "tsv_filter": "By metadata",
    "metadata_tsv_name": "Metadata table",
    "samples": "Sample names",
    "samples_file": "A text file of sample names",
    "all_samples": "All samples",
    "combine_first": "Combine the files first",
}


def as_parameter(keyword: str, value: str) -> str:
    """An option that no request can give stays a flag, for whoever runs the server."""
    if keyword not in _LABELS:
        return flag(keyword, value)
    name = "sample_list" if keyword == "samples_file" else _PARAMETERS.get(keyword, keyword)
    text = value.lower() if value in ("True", "False") else value.strip('"')
    return f"`{name}={text}`" if text else f"`{name}`"


def as_label(keyword: str, value: str) -> str:
    label = _LABELS.get(keyword)
    return with_value(f"“{label}”", value) if label else as_parameter(keyword, value)


def is_for_programs() -> bool:
    return request.path.startswith(("/api/", "/lapis/"))


def reworded_notes(notes: Iterable[str]) -> list[str]:
    return [for_reader(note) for note in notes]


def register(app: Flask) -> None:
    @app.before_request
    def choose_words() -> None:
        is_for_visitor = PAGE_HEADER in request.headers or not is_for_programs()
        g.wording = ExitStack()
        g.wording.enter_context(spelling_with(as_label if is_for_visitor else as_parameter))

    @app.teardown_request
    def forget_words(_: BaseException | None) -> None:
        g.pop("wording", ExitStack()).close()
