"""Makes a gene of a CDS, and a protein of a mature peptide, checking each against the reference's bases."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, product

import numpy as np

from mutstore.errors import some_of
from mutstore.formats.annotation.features import CodingFeature, FeatureFault, FeatureFile, Segments
from mutstore.genome.annotation import BASES, STANDARD_CODE, Gene, Protein, base_numbers
from mutstore.genome.reference import Reference

_EXCEPTED = re.compile(r"pos:\D*(\d{1,15})")


@cache
def genetic_codes() -> dict[str, str]:
    """NCBI's genetic codes by their number, each as the residues of the 64 codons."""
    from Bio.Data.CodonTable import unambiguous_dna_by_id

    codons = ["".join(bases) for bases in product(BASES, repeat=3)]
    return {
        str(number): "".join(table.forward_table.get(codon, "*") for codon in codons)
        for number, table in unambiguous_dna_by_id.items()
    }


def residues_of(gene: Gene, reference: Reference) -> str:
    """The gene's translation in the reference, with X for a codon that has an uncertain base."""
    numbers = base_numbers(gene.bases(reference).encode())
    codons = numbers[: len(numbers) // 3 * 3].reshape(-1, 3)
    residues = np.frombuffer(gene.code.encode(), np.uint8)[codons @ (16, 4, 1) % 64]
    residues[codons.min(axis=1) < 0] = ord("X")
    return str(residues.tobytes().decode())


def gene_of(file: FeatureFile, feature: CodingFeature, reference: Reference) -> tuple[Gene, int | None]:
    """The gene, still without a name, and the codon of its one inner stop if it has one. Raises if it is unusable."""
    table = feature.tag("transl_table") or "1"
    code = STANDARD_CODE if table == "1" else genetic_codes().get(table)
    if code is None:
        raise file.error(feature, f"has transl_table={table[:20]}. The tables are {', '.join(genetic_codes())}")
    coding = feature.length - feature.phase
    if coding < 3:
        raise file.fault(feature, FeatureFault.INCOMPLETE, "is shorter than a codon")
    spare = coding % 3
    segments = _trimmed(feature.segments, feature.phase, feature.reverse)
    segments = _trimmed(segments[::-1], spare, not feature.reverse)[::-1]  # the same, at the 3' end
    gene = Gene("", feature.contig, feature.reverse, segments, code)
    residues = residues_of(gene, reference)
    excepted = _excepted_codons(feature, gene)
    stops = [stop.end() for stop in re.finditer(r"\*", residues[:-1]) if stop.end() not in excepted]
    fault = FeatureFault.INCOMPLETE
    if len(stops) > 1:
        fault = FeatureFault.OTHER_CODE if _codes_without_inner_stop(gene, reference) else FeatureFault.STOPS
    last = feature.segments[-1][not feature.reverse]
    ends_with_contig = last == (1 if feature.reverse else reference.lengths[feature.contig])
    if spare and not (feature.partial[1] or ends_with_contig or "TERM" in feature.tag("transl_except")):
        step = -1 if feature.reverse else 1
        after = f" after a phase of {feature.phase}" if feature.phase else ""
        raise file.fault(
            feature,
            fault,
            f"has {coding:,} bases{after}, which is not a multiple of three. Whole codons would end at "
            f"{last - step * spare} or {last + step * (3 - spare)}. Positions count from 1 and include both ends; "
            "an incomplete CDS must be marked as partial",
        )
    _compare_translation(file, feature, residues, excepted)
    starts, ends = zip(*sorted(gene.segments), strict=True)
    is_in_order = list(gene.segments) == sorted(gene.segments, reverse=gene.reverse)
    if stops and len(starts) > 1 and is_in_order and (starts[0], ends[-1]) == (1, reference.lengths[gene.contig]):
        cause = f"has a stop inside it, at codon {stops[0]}, and a part at each end of the contig"
        cure = "If it crosses the origin, the region row needs Is_circular=true"
        raise file.fault(feature, FeatureFault.PLACE, f"{cause}. {cure}")
    if len(stops) > 1:
        cause = f"has {len(stops):,} stop codons inside it, at codons {some_of(list(map(str, stops)), 3)}"
        raise file.fault(feature, fault, f"{cause}. {next(_cures(gene, reference))}")
    joins = set(accumulate(stop - start + 1 for start, stop in gene.segments))
    if stops and 3 * stops[0] in joins and residues[stops[0]] == "M":
        raise file.error(feature, "joins two whole genes, as a part ends in a stop. Give each its own ID and name")
    return gene, stops[0] if stops else None


def _trimmed(segments: Segments, bases: int, from_top: bool) -> Segments:
    """The segments less their first `bases` bases. Those are the highest positions if `from_top`."""
    start, stop = segments[0]
    rest = segments[1:]
    if bases > stop - start:
        return _trimmed(rest, bases - (stop - start + 1), from_top)
    return ((start, stop - bases) if from_top else (start + bases, stop), *rest)


def _excepted_codons(feature: CodingFeature, gene: Gene) -> set[int]:
    """The codons that transl_except says are read otherwise, as selenocysteine is."""
    positions = [int(position) for position in _EXCEPTED.findall(feature.tag("transl_except"))]
    return set((np.flatnonzero(np.isin(gene.positions(), positions)) // 3 + 1).tolist()) if positions else set()


def _compare_translation(file: FeatureFile, feature: CodingFeature, residues: str, excepted: set[int]) -> None:
    """Raises if the file states a translation that the reference does not spell."""
    stated = "".join(feature.tag("translation").upper().split()).removesuffix("*")
    translated = residues.removesuffix("*")
    if not stated or stated[1:] == translated[1:]:  # any start codon is stated as M
        return
    for codon, (in_file, in_reference) in enumerate(zip(stated, translated, strict=False), 1):
        if in_file != in_reference and codon > 1 and codon not in excepted and "X" not in (in_file, in_reference):
            cause = f"has {in_file} at codon {codon} of its translation, but the reference spells {in_reference}"
            cure = "Check its location and transl_table, and that it is of this reference"
            raise file.fault(feature, FeatureFault.TRANSLATION, f"{cause}. {cure}")
    if abs(len(stated) - len(translated)) > 1:  # a last codon may be incomplete, or a stop by exception
        cause = f"has a translation of {len(stated):,} residues, but its bases spell {len(translated):,}"
        raise file.fault(feature, FeatureFault.TRANSLATION, cause)


def _has_no_inner_stop(gene: Gene, reference: Reference) -> bool:
    return "*" not in residues_of(gene, reference)[:-1]


def _codes_without_inner_stop(gene: Gene, reference: Reference) -> list[str]:
    """The genetic codes under which the gene has no stop inside, and still ends in one if it did."""
    ends_in_stop = residues_of(gene, reference)[-1] == "*"
    translations = (
        (number, residues_of(gene._replace(code=code), reference)) for number, code in genetic_codes().items()
    )
    return [
        number
        for number, residues in translations
        # A code with fewer stops than the standard one opens many a wrong frame by chance.
        if "*" not in residues[:-1]
        and (residues[-1] == "*" or (not ends_in_stop and genetic_codes()[number].count("*") >= 3))
    ]


def _cures(gene: Gene, reference: Reference) -> Iterator[str]:
    """Changes that would rid the gene of its inner stops, the likeliest first."""
    if tables := _codes_without_inner_stop(gene, reference):
        yield f"It has none with transl_table={some_of(tables, 4)}"
    if _has_no_inner_stop(gene._replace(reverse=not gene.reverse, segments=gene.segments[::-1]), reference):
        yield f"It has none on the {'+' if gene.reverse else '-'} strand"
    for shift in (1, -1):
        shifted = tuple((start + shift, stop + shift) for start, stop in gene.segments)
        if _has_no_inner_stop(gene._replace(segments=shifted), reference):
            yield f"It has none if {shift:+} is added to its positions"
    yield "Check its positions, phase and transl_table, and that the annotation is of this reference"


def peptide_on(feature: CodingFeature, genes: Iterable[Gene]) -> Protein | None:
    """The peptide, still without a name, on the longest of these genes that reads it in frame."""
    fitting = []
    for gene in genes:
        if (gene.contig, gene.reverse) == (feature.contig, feature.reverse) and (codons := _codons_in(gene, feature)):
            fitting.append(Protein("", gene, codons.start, len(codons)))
    return max(fitting, key=lambda peptide: (3 * peptide.length == feature.length, peptide.gene.length), default=None)


def _codons_in(gene: Gene, peptide: CodingFeature) -> range:
    """The gene's codons that make the peptide, counted from 0. Empty if the peptide is not in its frame.

    An incomplete peptide has only its whole codons.
    """
    low, high = peptide.span
    open_start, open_end = peptide.partial
    if not any(start <= high and low <= stop for start, stop in gene.segments):
        return range(0)
    positions = gene.positions()
    step = -1 if gene.reverse else 1
    first = peptide.segments[0][gene.reverse]
    last = peptide.segments[-1][not gene.reverse]
    firsts = np.flatnonzero(np.isin(positions[0::3], first + step * np.arange(3 if open_start else 1)))
    lasts = np.flatnonzero(np.isin(positions[2::3], last - step * np.arange(3 if open_end else 1)))
    return range(int(firsts[0]), int(lasts[-1]) + 1) if len(firsts) and len(lasts) else range(0)
