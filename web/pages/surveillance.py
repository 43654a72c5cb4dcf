"""The pages Overview, Frequency, Rising and Compare."""

from typing import Any

from flask import Blueprint, render_template, request

from mutstore import options
from mutstore.web.pages.given import given_period, given_scope, given_values
from mutstore.web.pages.mutation_box import mutation_box
from mutstore.web.pages.shell import page_snapshot

_SIDES = options.side_options("a") | options.side_options("b")
_RISING_ONLY = [name for name in options.RISING if name not in options.SELECTION | options.SCOPE]

pages = Blueprint("surveillance", __name__)


@pages.get("/")
def overview() -> str:
    return render_template("overview.html", by=given_period(), scope=given_scope())


@pages.get("/frequency")
def frequency() -> str:
    by = None if request.args.get("by") == "all" else given_period()
    box = mutation_box(page_snapshot())
    asked = {"mutation": box.names, "by": by, "group_by": request.args.get("group_by") or None}
    return render_template("frequency.html", asked=asked, box=box, scope=given_scope())


@pages.get("/rising")
def rising() -> str:
    own = _passed_on(*_RISING_ONLY)
    return render_template("rising.html", declared=options.RISING, asked=given_scope() | own)


@pages.get("/compare")
def compare() -> str:
    sides = _passed_on(*_SIDES)
    return render_template(
        "compare.html",
        declared=options.COMPARE,
        asked=given_scope() | sides | _passed_on("min_count"),
        has_sides=bool(sides),
    )


def _passed_on(*names: str) -> dict[str, Any]:
    return {name: values for name in names if (values := given_values(name))}
