"""Decides which codons may start each gene. Under some genetic codes GTG and others do, and are then read as M."""

from collections.abc import Sequence
from functools import cache

from mutstore.formats.annotation.features import CodingFeature
from mutstore.genome.annotation import Gene
from mutstore.genome.reference import Reference

STANDARD, BACTERIAL = "1", "11"

# A file that names no table is bacterial if nearly all of its genes have a start, and enough of those are GTG or TTG.
_FEWEST_OTHER_STARTS = 3
_LEAST_OTHER_SHARE = 0.05
_LEAST_STARTED_SHARE = 0.9


@cache
def _start_codons(table: str) -> tuple[str, ...]:
    from Bio.Data.CodonTable import unambiguous_dna_by_id

    return tuple(sorted(unambiguous_dna_by_id[int(table)].start_codons))


def table_by_starts(genes: Sequence[tuple[CodingFeature, Gene]], reference: Reference, notes: list[str]) -> str:
    """The table of the genes that name none. Tables 1 and 11 differ only in their start codons."""
    firsts = [
        gene.bases(reference)[:3] for feature, gene in genes if not feature.tag("transl_table") and _is_whole(feature)
    ]
    others = firsts.count("GTG") + firsts.count("TTG")
    if others < max(_FEWEST_OTHER_STARTS, _LEAST_OTHER_SHARE * len(firsts)):
        return STANDARD
    if others + firsts.count("ATG") < _LEAST_STARTED_SHARE * len(firsts):
        return STANDARD
    notes.append(
        f"{others:,} of {len(firsts):,} genes with no transl_table begin with GTG or TTG, so they are read by the "
        "bacterial table 11."
    )
    return BACTERIAL


def with_starts(feature: CodingFeature, gene: Gene, usual_table: str, reference: Reference) -> Gene:
    """NCBI lets CTG and TTG start under table 1 too, but they do it so weakly that ATG to CTG is a lost start."""
    table = feature.tag("transl_table") or usual_table
    if table == STANDARD or not _is_whole(feature):
        return gene
    starts = _start_codons(table)
    return gene._replace(starts=starts) if len(starts) > 1 and gene.bases(reference)[:3] in starts else gene


def _is_whole(feature: CodingFeature) -> bool:
    """Whether the feature has its 5' end."""
    return not (feature.partial[0] or feature.phase)
