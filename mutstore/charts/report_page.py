"""Writes a report as one page, with no script and nothing to fetch. Its templates are in templates/."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.formats.chart import render_chart
from mutstore.formats.output_files import atomic_file

if TYPE_CHECKING:
    import altair

MOST_ROWS = 5000  # in one table
_MOST_NAMED = 8  # mutations in a cell; the rest are folded away


def write_page(template: str, path: Path, **values: Any) -> None:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
    templates.globals.update(most=MOST_ROWS, most_named=_MOST_NAMED)
    page = templates.get_template(template).render(values)
    with atomic_file(path) as draft:
        draft.write_text(page.lstrip(), encoding="utf-8")


def as_svg(chart: "altair.TopLevelMixin") -> str:
    """Vega escapes the text that it draws."""
    return render_chart(chart, "svg").decode()
