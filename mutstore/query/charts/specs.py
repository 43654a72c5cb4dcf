"""A chart as Vega-Lite for a browser to draw, made without altair's slow checks against the schema."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from mutstore.query.charts.frequency import drawable

if TYPE_CHECKING:
    import altair

_switching = threading.Lock()


@contextmanager
def unchecked() -> Iterator[None]:
    """altair's switches hold for the whole process, so one thread at a time builds a chart."""
    import altair as alt
    from altair.utils.schemapi import debug_mode

    with _switching, debug_mode(False), alt.data_transformers.disable_max_rows():
        yield


def spec_of(chart: "altair.TopLevelMixin") -> dict[str, Any]:
    spec: dict[str, Any] = drawable(chart.to_dict(validate=False))
    return spec
