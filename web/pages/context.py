"""What all pages share: the helpers of views and templates, the redirects before a page, and the Vega script."""

import gzip
from functools import cache
from typing import Any

from apiflask import APIFlask
from flask import Blueprint, Response, g, redirect, render_template, request
from flask.typing import ResponseReturnValue

from mutstore.errors import UsageError
from mutstore.genome.dates import SampleDate
from mutstore.query.analyses import samples
from mutstore.store.snapshot import Snapshot
from mutstore.web.connection import database
from mutstore.web.pages import filter_bar
from mutstore.web.wording import LABELS

NAVIGATION = {
    "/": "Overview",
    "/frequency": "Frequency",
    "/shares": "Shares",
    "/rising": "Rising",
    "/compare": "Compare",
    "/genome": "Genome",
    "/resistance": "Resistance",
    "/quality": "Quality",
    "/samples": "Samples",
    "/trajectory": "Trajectory",
    "/subsets": "VCF subsets",
    "/versions": "Versions",
}
_PAGES = {*NAVIGATION, "/sample"}


def register(app: APIFlask) -> None:
    app.jinja_env.globals |= {
        "navigation": NAVIGATION,
        "label_of": LABELS,
        "store_info": store_info,
        "page_snapshot": page_snapshot,
        "gene_choices": lambda: {"": "Whole genome"} | {name: name for name in store_info()["genes"]},
        "choices_of": lambda option: {choice: choice.capitalize() for choice in option.choices},
        "is_page": lambda: request.path in _PAGES,
        "filter_names": list(filter_bar.FILTERS),
        "filter_options": filter_bar.FILTERS,
        **{call.__name__: call for call in (filter_bar.filters, filter_bar.link, filter_bar.here, filter_bar.chips)},
    }
    app.before_request(_read_filters)
    app.before_request(_without_a_reference)
    app.before_request(_keep_version)
    assets = Blueprint("assets", __name__)
    assets.get("/static/vega.js")(_vega)
    app.register_blueprint(assets)


def page_snapshot() -> Snapshot:
    """The one version of the store that the whole page shows.

    If the URL asks for a version that does not exist, this is the newest, and the panels report the mistake.
    """
    if "page_snapshot" not in g:
        try:
            g.page_snapshot = database().snapshot(request.args.get("as_of", type=int))
        except UsageError:
            g.page_snapshot = database().snapshot()
    snapshot: Snapshot = g.page_snapshot
    return snapshot


def store_info() -> dict[str, Any]:
    if "store_info" not in g:
        g.store_info = samples.info(page_snapshot(), indexed=True)
    info: dict[str, Any] = g.store_info
    return info


def _keep_version() -> ResponseReturnValue | None:
    """Keeps a link from a count or a chart on the version in which the visitor saw that number.

    Such a link names the version as `seen`. If the store has moved on since, `seen` becomes the filter `as_of`.
    """
    seen = request.args.get("seen", type=int)
    if request.path not in _PAGES or seen is None or "as_of" in filter_bar.filters() or seen == page_snapshot().version:
        return None
    return redirect(filter_bar.here(as_of=seen))


def _read_filters() -> ResponseReturnValue | None:
    """Moves a metadata value that was picked in the filter bar into `where`, by redirecting."""
    if request.path not in _PAGES:
        return None
    filter_bar.refuse_repeats()
    if "pick_value" not in request.args:
        return None
    field, value = (request.args.get(name, "") for name in ("pick_field", "pick_value"))
    where = filter_bar.filters().get("where", "")
    if value and not field:
        raise UsageError(f"Choose the metadata field that has the value '{value}'.")
    if value:
        where = filter_bar.with_field_value(where, field, value)
    return redirect(filter_bar.here(where=where, pick_field=None, pick_value=None))


def _without_a_reference() -> ResponseReturnValue | None:
    """A store with no reference serves only subsets, so its other pages say so."""
    if request.path not in _PAGES - {"/subsets"} or database().has_reference:
        return None
    return redirect(filter_bar.link("/subsets")) if request.path == "/" else render_template("no_reference.html")


def _vega() -> Response:
    accepts_gzip = request.accept_encodings.quality("gzip") > 0
    response = Response(_bundle() if accepts_gzip else gzip.decompress(_bundle()), mimetype="text/javascript")
    if accepts_gzip:
        response.content_encoding = "gzip"
    response.vary.add("Accept-Encoding")
    response.cache_control.max_age = 3600
    response.add_etag()
    response.make_conditional(request)
    return response


@cache
def _bundle() -> bytes:
    """Vega, in the version that draws `--plot`. vl-convert holds its source, so nothing is fetched."""
    import altair as alt
    import vl_convert

    version = ".".join(alt.SCHEMA_VERSION.split(".")[:2])
    return gzip.compress(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", version).encode(), mtime=0)


def url_values(name: str) -> list[str]:
    """The distinct values of a parameter in the page's URL, without blank ones."""
    return list(dict.fromkeys(value for value in request.args.getlist(name) if value.strip()))


def url_scope() -> dict[str, Any]:
    """The gene, region and kind of change in the URL. The kind is amino acids by default, if there are genes."""
    residues = request.args.get("amino_acids") or "true"
    place = {name: request.args.get(name) or None for name in ("gene", "region")}
    return place | {"amino_acids": residues if store_info()["genes"] else None}


def url_period() -> str:
    """The period in the URL, or else one that gives the store's dates a readable number of columns."""
    if by := request.args.get("by"):
        return by
    first, last = (store_info()[end] for end in ("first_date", "last_date"))
    days = (SampleDate.from_iso(last).last - SampleDate.from_iso(first).first).days if first else 0
    only_years = first and len(first) == len(last) == len("2021")
    if days > 6 * 365 or only_years:
        return "year"
    return "month" if days > 180 else "week"
