"""Mutations of either kind, bases or residues, to and from their names in one store."""

from functools import partial

from mutstore.genome.mutation import Mutation
from mutstore.genome.protein_notation import AminoAcidChange, QueriedVariant, parse_variant, printed_name
from mutstore.store.protocol import ListedMutation
from mutstore.store.snapshot import Snapshot


def subject_named(snapshot: Snapshot, text: str) -> QueriedVariant:
    return parse_variant(snapshot.annotation, text, partial(_long_insertion, snapshot))


def subject_name(snapshot: Snapshot, subject: QueriedVariant) -> str:
    return printed_name(snapshot.annotation, subject)


def subject_key(snapshot: Snapshot, allele: Mutation | AminoAcidChange) -> str:
    return allele.key(snapshot.annotation) if isinstance(allele, AminoAcidChange) else allele.key(snapshot.reference)


def listed_in(snapshot: Snapshot, contig: str, start: int, stop: int) -> list[ListedMutation]:
    """The keys that touch a stretch, and have had a carrier in any version."""
    bins = snapshot.settings.bins(start, stop)
    found = [listed for bin in bins for listed in snapshot.store.read_listing(contig, bin, start, stop)]
    snapshot.check_not_purged()
    return found


def _long_insertion(snapshot: Snapshot, contig: str, position: int, key: str) -> str | None:
    return next((listed.bases for listed in listed_in(snapshot, contig, position, position) if listed.key == key), None)
