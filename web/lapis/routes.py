"""Every path under /lapis/, and the routes that describe the store."""

from collections.abc import Callable
from functools import partial

from apiflask import APIBlueprint
from flask import Response

from mutstore.errors import UsageError
from mutstore.query.language.lineage_tree import lineage_definition
from mutstore.web.lapis.filters import StoreView
from mutstore.web.lapis.notation import segments
from mutstore.web.lapis.over_time import mutations_over_time, queries_over_time
from mutstore.web.lapis.parameters import RequestParameters
from mutstore.web.lapis.replies import bare_reply, error_reply, info
from mutstore.web.lapis.sample_sequences import reference_residues
from mutstore.web.lapis.sequences import MOST_LETTERS_IN_ONE, sequences
from mutstore.web.lapis.tables import aggregated, details, insertions, mutations
from mutstore.web.lapis.typed_fields import type_name

routes = APIBlueprint("lapis", __name__, enable_openapi=False)


def _add(path: str, answer: Callable[..., Response], methods: tuple[str, ...] = ("GET", "POST")) -> None:
    """Adds a route. `answer` is given the parameters and the route's name, such as details."""

    def view(**parts: str) -> Response:
        return answer(RequestParameters.of_request(), path.split("/")[2], **parts)

    routes.add_url_rule(path, path, view, methods=methods)


_add("/sample/aggregated", aggregated)
_add("/sample/details", details)
_add("/component/queriesOverTime", queries_over_time, ("POST",))
for _kind, _of_codons in (("nucleotide", False), ("aminoAcid", True)):
    _add(f"/sample/{_kind}Mutations", partial(mutations, of_codons=_of_codons))
    _add(f"/sample/{_kind}Insertions", partial(insertions, of_codons=_of_codons))
    _add(f"/component/{_kind}MutationsOverTime", partial(mutations_over_time, of_codons=_of_codons), ("POST",))
for _kind in ("alignedNucleotide", "unalignedNucleotide", "alignedAminoAcid"):
    _add(f"/sample/{_kind}Sequences", sequences)
    _add(f"/sample/{_kind}Sequences/<path:only>", sequences)


@routes.get("/sample/info")
def store_info() -> Response:
    snapshot = StoreView().snapshot
    return bare_reply(snapshot, info(snapshot))


@routes.get("/sample/referenceGenome")
def reference_genome() -> Response:
    snapshot = StoreView().snapshot
    reference = snapshot.reference
    annotation = snapshot.annotation
    if reference.total_length > MOST_LETTERS_IN_ONE:
        raise UsageError(f"the reference has over {MOST_LETTERS_IN_ONE:,} bases, which is more than this route sends")
    contigs = [{"name": name, "sequence": reference.fetch(contig)} for name, contig in segments(reference).items()]
    proteins = annotation.proteins[: len(annotation.genes)]  # without the mature peptides
    genes = [{"name": protein.name, "sequence": reference_residues(annotation, protein)} for protein in proteins]
    return bare_reply(snapshot, {"nucleotideSequences": contigs, "genes": genes})


@routes.get("/sample/lineageDefinition/<path:field>")
def lineages(field: str) -> Response:
    store_view = StoreView()
    return bare_reply(store_view.snapshot, lineage_definition(store_view.everyone, store_view.field_named(field)))


@routes.get("/sample/databaseConfig")
def database_config() -> Response:
    store_view = StoreView()
    schema = {
        "instanceName": "mutstore",
        "opennessLevel": "OPEN",
        "metadata": [
            {"name": field, "type": type_name(store_view.everyone, field)} for field in store_view.everyone.fields
        ],
        "primaryKey": "sample",
        "features": [{"name": "generalizedAdvancedQuery"}],
    }
    return bare_reply(store_view.snapshot, {"schema": schema})


@routes.route("/sample/mostRecentCommonAncestor", methods=["GET", "POST"])
@routes.route("/sample/phyloSubtree", methods=["GET", "POST"])
@routes.route("/query/parse", methods=["GET", "POST"])
def out_of_scope() -> Response:
    return error_reply(404, "mutstore does not have the phylogeny routes of LAPIS, nor /query/parse")
