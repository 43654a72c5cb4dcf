"""A view for each of the explorer's pages. It reads the URL, and renders the template of the same name."""

from pathlib import Path
from typing import Any

from flask import Blueprint, redirect, render_template, request
from flask.typing import ResponseReturnValue

from mutstore import options
from mutstore.charts.trajectory import MOST_SAMPLES_DRAWN
from mutstore.errors import MutstoreError, StoreError, UsageError
from mutstore.files.names import DEFAULT_TABLE
from mutstore.files.versions import listed_versions
from mutstore.genome.notation import Region
from mutstore.query.analyses.genome_view import regions_of
from mutstore.query.analyses.share_values import lineage_field
from mutstore.query.runs.membership import is_load
from mutstore.query.sample_lookup import latest_record
from mutstore.query.sources.stored_depth import has_stored_depth
from mutstore.store.catalogs import find_catalogs
from mutstore.store.editions import CATALOG, DATASET, is_of_catalog
from mutstore.web.access.guard import may_submit
from mutstore.web.api.samples import COLUMN_WORDS, SHARE, SIDE_OR_DRUG
from mutstore.web.connection import database
from mutstore.web.pages.context import page_snapshot, store_info, url_period, url_scope, url_values
from mutstore.web.pages.filter_bar import filters, here, link
from mutstore.web.pages.mutation_box import mutation_box
from mutstore.web.queries.sample_parts import share_read
from mutstore.web.queries.typed_names import hgvs_of
from mutstore.wording import for_reader

_SIDES = options.side_options("a") | options.side_options("b")
_RISING_ONLY = [name for name in options.RISING if name not in options.SELECTION | options.SCOPE]
_SHARES_ONLY = [name for name in options.SHARES if name not in options.SELECTION]

pages = Blueprint("pages", __name__)


@pages.get("/")
def overview() -> str:
    return render_template("overview.html", by=url_period(), scope=url_scope())


@pages.get("/frequency")
def frequency() -> str:
    by = None if request.args.get("by") == "all" else url_period()
    box = mutation_box(page_snapshot())
    arguments = {"mutation": box.names, "by": by, "group_by": request.args.get("group_by") or None}
    hgvs = {name: names for name in box.names if (names := hgvs_of(page_snapshot(), name))}
    return render_template("frequency.html", arguments=arguments, box=box, hgvs=hgvs, scope=url_scope())


@pages.get("/shares")
def shares() -> str:
    snapshot = page_snapshot()
    field = request.args.get("field") or lineage_field(snapshot)
    by = (
        None
        if request.args.get("by") == "all"
        else request.args.get("by") or ("week" if url_values("weeks") else url_period())
    )
    lineages = [name.strip() for typed in url_values("lineage") for name in typed.split(",") if name.strip()]
    arguments = _url_arguments(*_SHARES_ONLY) | {"field": field, "by": by, "lineage": lineages}
    return render_template("shares.html", declared=options.SHARES, arguments=arguments)


@pages.get("/rising")
def rising() -> str:
    arguments = _url_arguments(*_RISING_ONLY)
    return render_template("rising.html", declared=options.RISING, arguments=url_scope() | arguments)


@pages.get("/compare")
def compare() -> str:
    sides = _url_arguments(*_SIDES)
    return render_template(
        "compare.html",
        declared=options.COMPARE,
        arguments=url_scope() | sides | _url_arguments("min_count"),
        has_sides=bool(sides),
    )


def _url_arguments(*names: str) -> dict[str, Any]:
    """Those of these parameters that the URL has, for a panel to send to the API."""
    return {name: values for name in names if (values := url_values(name))}


_SHORTEST_ZOOM = 30
_MOST_CONTIG_LINKS = 30
_CHANGES_SHOWN_UNASKED = 2000


@pages.get("/genome")
def genome() -> str:
    scope = url_scope()
    contigs = list(store_info()["contigs"])
    in_view = _region_in_view(scope["region"], scope["gene"])
    return render_template(
        "genome.html",
        scope=scope,
        by=url_period(),
        in_view=in_view,
        moves=_zoom_links(in_view) if in_view else {},
        contigs=contigs[:_MOST_CONTIG_LINKS] if len(contigs) > 1 else [],
    )


@pages.get("/resistance")
def resistance() -> str:
    snapshot = page_snapshot()
    names = {catalog.name: catalog.name for catalog in find_catalogs(snapshot)}
    earlier_version = snapshot.version if any(map(is_of_catalog, snapshot.log[snapshot.version :])) else None
    return render_template("resistance.html", catalogs=names, earlier_version=earlier_version, by=url_period())


_MOST_LOADS = 200


@pages.get("/quality")
def quality() -> str:
    loads = list(filter(is_load, reversed(page_snapshot().versions)))[:_MOST_LOADS]
    choices = {str(load.number): f"{load.number}: {load.committed.date()}, {load.summary[5:60]}" for load in loads}
    return render_template("quality.html", loads=choices, load=request.args.get("load") or None)


@pages.get("/samples")
def samples() -> str:
    among: dict[str, Any] = {name: value for name in SIDE_OR_DRUG if (value := request.args.get(name))}
    among |= _url_arguments(*(field.data_key or name for name, field in SHARE.items()))
    return render_template(
        "samples.html",
        among=among,
        column_words=COLUMN_WORDS,
        groups=url_values("group"),
        box=mutation_box(page_snapshot(), single=True),
    )


@pages.get("/sample")
def sample() -> ResponseReturnValue:
    name = request.args.get("name", "")
    if not name.strip():
        return redirect(link("/samples"))
    as_of = request.args.get("as_of", type=int)
    snapshot = page_snapshot() if as_of is None else page_snapshot().at(as_of)  # refuses a version that does not exist
    try:
        record = latest_record(snapshot, name)
    except StoreError:
        raise
    except MutstoreError as error:
        message = for_reader(str(error)).partition(" List them")[0]  # the page has a link in place of that command
        return render_template("no_sample.html", message=message), 404
    contigs = list(snapshot.reference.lengths)
    region = request.args.get("region") or next(iter(contigs), "")
    in_view = _region_in_view(region, None)
    return render_template(
        "sample.html",
        record=record,
        written=snapshot.version_of(record),
        share_read=None if record.withdrawn else share_read(snapshot, record),
        has_depth=has_stored_depth(record, in_view.contig if in_view else ""),
        region=region,
        contigs=contigs[:_MOST_CONTIG_LINKS] if len(contigs) > 1 else [],
    )


@pages.get("/trajectory")
def trajectory() -> str:
    names = url_values("sample")
    narrowed = bool(names or filters().keys() & {"where", "from", "to"})
    return render_template(
        "trajectory.html",
        names=names,
        box=mutation_box(page_snapshot(), combinations=False),
        scope=url_scope(),
        chosen=narrowed or store_info()["samples"] <= MOST_SAMPLES_DRAWN,
    )


@pages.get("/versions")
def versions() -> str:
    """The last change is shown without being asked for, if it is small enough to read at once."""
    log = page_snapshot().log
    later = request.args.get("v2", len(log), type=int)
    earlier = request.args.get("v1", max(later - 1, 1), type=int)
    # A new catalogue or data set may move any sample.
    touched = log if log and log[-1].summary.startswith((CATALOG, DATASET)) else log[-1:]
    is_small = bool(log) and sum(version.size for version in touched) <= _CHANGES_SHOWN_UNASKED
    is_asked_for = any(map(request.args.get, ("v1", "v2", "mutation")))
    box = mutation_box(page_snapshot().at(len(log)) if log else page_snapshot(), single=True)
    return render_template(
        "versions.html", box=box, newest=len(log), v1=earlier, v2=later, compared=is_asked_for or is_small
    )


def _region_in_view(region: str | None, gene: str | None) -> Region | None:
    """The stretch of one contig that the page shows.

    None for several contigs, or for a mistake, which panels report.
    """
    store, snapshot = database(), page_snapshot()
    try:
        regions = regions_of(snapshot, store.allele_scope(snapshot, region, gene, amino_acids=False))
    except UsageError:
        return None
    return regions[0] if len(regions) == 1 else None


def _zoom_links(region: Region) -> dict[str, str]:
    """The address of each link that zooms or pans, by its text. They are for those who use no mouse."""
    contig, start, stop = region
    lengths = store_info()["contigs"]
    length = lengths[contig]
    size = stop - start + 1
    prefix = f"{contig}:" if len(lengths) > 1 else ""
    views = {
        "Zoom in": (start + size // 4, max(size // 2, min(size, _SHORTEST_ZOOM))),
        "Zoom out": (start - size // 2, min(2 * size, length)),
        "Move left": (start - size // 2, size),
        "Move right": (start + size // 2, size),
    }
    moves = {}
    for words, (first, width) in views.items():
        first = min(max(first, 1), length - width + 1)
        if width != size or (first != start and words.startswith("Move")):
            moves[words] = here(region=f"{prefix}{first}-{first + width - 1}", gene=None)
    return moves


_SHEETS = (".tsv", ".csv", ".txt", ".tab", ".xlsx")
_MOST_TABLES = 500


@pages.get("/subsets")
def subsets() -> str:
    files = [versions[-1] for versions in listed_versions(database().store).values()]
    tables = [
        file.name for file in files if not file.is_result and set(_SHEETS) & set(Path(file.name.lower()).suffixes)
    ]
    others = [name for name in tables if name != DEFAULT_TABLE]
    return render_template(
        "subsets.html",
        has_files=bool(files),
        usual_table=DEFAULT_TABLE if DEFAULT_TABLE in tables else None,
        tables=others[:_MOST_TABLES],
        tables_left_out=len(others[_MOST_TABLES:]),
        may_submit=may_submit(),
    )
