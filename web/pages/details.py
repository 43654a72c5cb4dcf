"""The pages Genome, Resistance, Samples, Sample, Trajectory and Versions."""

from flask import Blueprint, redirect, render_template, request
from flask.typing import ResponseReturnValue

from mutstore.charts.trajectory import MOST_SAMPLES_DRAWN
from mutstore.errors import MutstoreError, StoreError, UsageError
from mutstore.genome.notation import Region
from mutstore.query.analyses.genome_view import regions_of
from mutstore.query.sample_lookup import latest_record
from mutstore.query.sources.stored_depth import has_stored_depth
from mutstore.store.catalogs import find_catalogs
from mutstore.web.api.samples import AMONG, COLUMN_WORDS
from mutstore.web.connection import database
from mutstore.web.pages.filter_bar import filters, here, link
from mutstore.web.pages.given import given_period, given_scope, given_values
from mutstore.web.pages.mutation_box import mutation_box
from mutstore.web.pages.shell import page_snapshot, store_info
from mutstore.web.queries.sample_parts import share_read
from mutstore.wording import for_reader

_SHORTEST_ZOOM = 30
_MOST_CONTIG_LINKS = 30
_CHANGES_SHOWN_UNASKED = 2000

pages = Blueprint("details", __name__)


@pages.get("/genome")
def genome() -> str:
    scope, contigs = given_scope(), list(store_info()["contigs"])
    in_view = _in_view(scope["region"], scope["gene"])
    return render_template(
        "genome.html",
        scope=scope,
        by=given_period(),
        in_view=in_view,
        moves=_moves(in_view) if in_view else {},
        contigs=contigs[:_MOST_CONTIG_LINKS] if len(contigs) > 1 else [],
    )


@pages.get("/resistance")
def resistance() -> str:
    names = {catalog.name: catalog.name for catalog in find_catalogs(database().store)}
    return render_template("resistance.html", catalogs=names, by=given_period())


@pages.get("/samples")
def samples() -> str:
    among = {name: value for name in AMONG if (value := request.args.get(name))}
    return render_template(
        "samples.html",
        among=among,
        column_words=COLUMN_WORDS,
        groups=given_values("group"),
        box=mutation_box(page_snapshot(), single=True),
    )


@pages.get("/sample")
def sample() -> ResponseReturnValue:
    if not (name := request.args.get("name", "")).strip():
        return redirect(link("/samples"))
    as_of = request.args.get("as_of", type=int)
    snapshot = page_snapshot() if as_of is None else page_snapshot().at(as_of)  # which refuses one that is not there
    try:
        record = latest_record(snapshot, name)
    except StoreError:
        raise
    except MutstoreError as error:
        return render_template("no_sample.html", message=for_reader(str(error)).partition(" List them")[0]), 404
    contigs = list(snapshot.reference.lengths)
    region = request.args.get("region") or next(iter(contigs), "")
    in_view = _in_view(region, None)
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
    names = given_values("sample")
    narrowed = bool(names or filters().keys() & {"where", "from", "to"})
    return render_template(
        "trajectory.html",
        names=names,
        box=mutation_box(page_snapshot(), combinations=False),
        scope=given_scope(),
        chosen=narrowed or store_info()["samples"] <= MOST_SAMPLES_DRAWN,
    )


@pages.get("/versions")
def versions() -> str:
    """The last change is shown unasked, if it is small enough to read at once."""
    log = page_snapshot().log
    later = request.args.get("v2", len(log), type=int)
    earlier = request.args.get("v1", max(later - 1, 1), type=int)
    small = log[-1].added + log[-1].replaced + log[-1].withdrawn <= _CHANGES_SHOWN_UNASKED if log else False
    asked = any(map(request.args.get, ("v1", "v2", "mutation")))
    box = mutation_box(page_snapshot().at(len(log)) if log else page_snapshot(), single=True)
    return render_template("versions.html", box=box, newest=len(log), v1=earlier, v2=later, compared=asked or small)


def _in_view(region: str | None, gene: str | None) -> Region | None:
    """None for several contigs, and for a mistake, which the panels report."""
    store, snapshot = database(), page_snapshot()
    try:
        regions = regions_of(snapshot, store.scope(snapshot, region, gene, amino_acids=False))
    except UsageError:
        return None
    return regions[0] if len(regions) == 1 else None


def _moves(region: Region) -> dict[str, str]:
    """Links that zoom and pan, for those who use no mouse."""
    contig, start, stop = region
    length, size = store_info()["contigs"][contig], stop - start + 1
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
            prefix = f"{contig}:" * (len(store_info()["contigs"]) > 1)
            moves[words] = here(region=f"{prefix}{first}-{first + width - 1}", gene=None)
    return moves
