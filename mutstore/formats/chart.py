"""Turns any chart into a picture, a file, or Vega-Lite for a browser. mutstore/charts/ says what each one shows."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.errors import UsageError
from mutstore.formats.output_files import atomic_file, check_folder

if TYPE_CHECKING:
    import altair

CHART_SUFFIXES = (".png", ".svg", ".pdf", ".html")

# A control character makes vl-convert abort the whole process. These are drawn as their escapes.
_UNDRAWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
# Vega looks labels up in JavaScript objects, which all have these members. A space after one tells it apart.
_RESERVED = re.compile(
    r"(__proto__|__(define|lookup)[GS]etter__|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
    r"|to(Locale)?String|valueOf) *"
)
_ALTAIR_SETTINGS = threading.Lock()


class Chart:
    """A question's chart. A notebook shows it inline, as a picture that needs no script and no network."""

    def __init__(self, chart: "altair.TopLevelMixin") -> None:
        self._chart = chart

    def save(self, path: str | PathLike[str]) -> None:
        """Writes it as .png, .svg, .pdf or .html."""
        save_chart(self._chart, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """Its Vega-Lite, with its data."""
        with without_validation():
            return spec_of(self._chart)

    def _repr_svg_(self) -> str:
        return render_chart(self._chart, "svg").decode()


def check_chart_path(path: Path) -> None:
    if path.suffix.lower() not in CHART_SUFFIXES:
        raise UsageError(f"`plot=` needs a file name that ends in one of {', '.join(CHART_SUFFIXES)}")
    check_folder(path)


def save_chart(chart: "altair.TopLevelMixin", path: Path) -> None:
    check_chart_path(path)
    form = path.suffix.lower()[1:]
    # A page gets the drawing and no script, so it opens offline and no name in it can run.
    if form == "html":
        content = b'<!doctype html><meta charset="utf-8"><title>mutstore</title>' + render_chart(chart, "svg")
    else:
        content = render_chart(chart, form)
    with atomic_file(path) as draft:
        draft.write_bytes(content)


def render_chart(chart: "altair.TopLevelMixin", form: str) -> bytes:
    """As svg, png or pdf. Every chart is drawn here, so that any text is safe in it."""
    import altair as alt

    with alt.data_transformers.disable_max_rows():
        return render_spec(_drawable(chart.to_dict()), form)


def render_spec(spec: dict[str, Any], form: str) -> bytes:
    import altair as alt
    import vl_convert

    version = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
    if form == "png":
        return vl_convert.vegalite_to_png(spec, version, scale=2)
    if form == "pdf":
        return vl_convert.vegalite_to_pdf(spec, version)
    return vl_convert.vegalite_to_svg(spec, version).encode()


def _drawable(value: Any, key: str = "") -> Any:
    """Vega-Lite with each text made safe to draw."""
    if isinstance(value, dict):
        return {name: _drawable(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_drawable(item) for item in value]
    if not isinstance(value, str):
        return value
    text = _UNDRAWABLE.sub(lambda letter: ascii(letter[0])[1:-1], value)
    if key == "title":  # Vega-Lite pastes an axis's title into an expression, which would undo the escapes
        text = text.replace("\\", "\\\\")
    return f"{text} " if _RESERVED.fullmatch(text) else text


@contextmanager
def without_validation() -> Iterator[None]:
    """Turns off altair's slow checks. That holds for the whole process, so one thread at a time builds a chart."""
    import altair as alt
    from altair.utils.schemapi import debug_mode

    with _ALTAIR_SETTINGS, debug_mode(False), alt.data_transformers.disable_max_rows():
        yield


def spec_of(chart: "altair.TopLevelMixin") -> dict[str, Any]:
    """Without altair's slow checks against the schema."""
    spec: dict[str, Any] = _drawable(chart.to_dict(validate=False))
    return spec
