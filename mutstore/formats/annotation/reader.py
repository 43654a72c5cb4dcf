"""Reads the genes of a reference from GFF3 or GenBank."""

from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

import numpy as np

from mutstore.errors import InputError, some_of
from mutstore.formats.annotation.features import (
    CodingFeature,
    DeclaredContig,
    FeatureFault,
    FeatureFile,
    Segments,
    UnusableFeatureError,
)
from mutstore.formats.annotation.genbank import is_genbank, read_genbank
from mutstore.formats.annotation.gene_names import (
    NameCandidates,
    choose_aliases,
    choose_names,
    gene_name_candidates,
    peptide_name_candidates,
)
from mutstore.formats.annotation.gff3 import read_gff3
from mutstore.formats.annotation.translation import gene_of, peptide_on
from mutstore.genome.annotation import Annotation, Gene, Protein, base_numbers
from mutstore.genome.reference import Reference

# Genomes have a few broken genes that their files do not mark. More than this, and the file is of another reference.
_MOST_BROKEN_SHARE = 0.05
_MOST_BROKEN_IN_A_ROW = 4


class NoGenesError(InputError):
    """A sound file with nothing to translate."""


def read_annotation_file(path: Path, reference: Reference) -> tuple[Annotation, list[str]]:
    """The annotation, and notes for the user."""
    if not reference.lengths:
        raise InputError(path, "the store has no reference to annotate. Make one that has: `mutstore.init(reference=)`")
    file = read_genbank(path) if is_genbank(path) else read_gff3(path)
    notes, taken = list[str](), set[str]()
    verified = _place_on(reference, file, notes)
    genes, families = _genes(file, reference, verified, notes)
    if not genes and file.unfit:
        raise file.unfit[0]
    if not genes:
        found = "".join(f" ({len(features):,} {reason})" for reason, features in file.left_out.items())
        raise NoGenesError(path, f"the file has no CDS to translate{found}. Use an annotation with CDS features")
    names = choose_names(file, list(genes.values()), taken, notes)
    name_of = dict(zip(genes, names, strict=True))
    peptides = _peptides(file, name_of, families)
    names += choose_names(file, list(peptides.values()), taken, notes)
    aliases = choose_aliases([*genes.values(), *peptides.values()], names, [*reference.lengths, *reference.aliases])
    labels = zip(names, aliases, strict=True)
    named = {gene: gene._replace(name=name, aliases=own) for gene, (name, own) in zip(genes, labels, strict=False)}
    cut = [
        peptide._replace(name=name, gene=named[peptide.gene], aliases=own)
        for peptide, (name, own) in zip(peptides, labels, strict=True)
    ]
    cut.sort(key=lambda peptide: (peptide.gene.contig, peptide.spans(), peptide.name))
    notes += [f"Left out, {reason}: {some_of(list(map(str, own)), 3)}." for reason, own in file.left_out.items()]
    for fault in FeatureFault:
        if unfit := [error for error in file.unfit if error.fault is fault]:
            features = some_of([str(error.feature) for error in unfit], 5)
            notes.append(
                f"Left out, {fault.value}: {features}. {'The first' if unfit[1:] else 'It'} {unfit[0].detail}."
            )
    return Annotation(reference, named.values(), cut), notes


def _genes(
    file: FeatureFile, reference: Reference, verified: set[str], notes: list[str]
) -> tuple[dict[Gene, NameCandidates], dict[str, list[Gene]]]:
    """The genes, as yet without names, and those that a peptide of each family may be cut from."""
    genes: dict[Gene, NameCandidates] = {}
    families: defaultdict[str, list[Gene]] = defaultdict(list)
    stopped = []
    for feature, gene, stop in _translated(file, reference, verified):
        if stop and gene not in genes:
            stopped.append(f"{feature} (codon {stop})")
        genes[gene] = _merged(genes.get(gene), gene_name_candidates(feature))
        for family in feature.family:
            families[family].append(gene)
    if stopped:
        notes.append(f"The reference has a stop inside {some_of(stopped)}. The codons after it are translated too.")
    return genes, families


def _translated(
    file: FeatureFile, reference: Reference, verified: set[str]
) -> list[tuple[CodingFeature, Gene, int | None]]:
    """The CDS features that can be used, each with its gene and the codon of a lone stop."""
    translated = []
    for feature in file.coding:
        if _is_pseudogene(feature):
            file.leave_out(feature, "marked as pseudogenes")
            continue
        try:
            translated.append((feature, *gene_of(file, feature, reference)))
        except InputError as error:
            if feature.tag("exception").lower() not in ("", "ribosomal slippage"):
                file.leave_out(feature, "marked as exceptions that the reference does not spell")
            elif isinstance(error, UnusableFeatureError):
                file.unfit.append(error)
            else:
                raise
    _refuse_wrong_reference(file, [feature for feature, _, _ in translated], verified)
    # Ensembl names no code for mitochondria. The few genes there that the standard one opens would be misread.
    genes_on = Counter(feature.contig for feature in file.coding)
    in_need = Counter(error.feature.contig for error in file.unfit if error.fault is FeatureFault.OTHER_CODE)
    usable = []
    for feature, gene, stop in translated:
        if in_need[feature.contig] > max(1, genes_on[feature.contig] / 3) and not feature.tag("transl_table"):
            file.leave_out(feature, "on a contig that needs a transl_table")
        else:
            usable.append((feature, gene, stop))
    return usable


def _is_pseudogene(feature: CodingFeature) -> bool:
    return feature.tag("pseudo", "pseudogene", "is_pseudogene").lower() not in ("", "false", "no")


def _refuse_wrong_reference(file: FeatureFile, sound: list[CodingFeature], verified: set[str]) -> None:
    """`verified` are the contigs whose bases the file holds too, so that a fault there is the feature's own."""
    broken = [
        error
        for error in file.unfit
        if error.fault in (FeatureFault.STOPS, FeatureFault.OTHER_CODE, FeatureFault.TRANSLATION)
    ]
    suspect = [error for error in broken if error.feature.contig not in verified]
    if mistranslated := [error for error in suspect if error.fault is FeatureFault.TRANSLATION]:
        raise mistranslated[0]
    if len(broken) > len(sound) or len(suspect) > _MOST_BROKEN_SHARE * (len(sound) + len(broken)):
        raise (suspect or broken)[0]
    # Beyond an indel between two strains every gene is out of frame. A gene's transcripts count once.
    judged: list[tuple[CodingFeature, UnusableFeatureError | None]] = [(feature, None) for feature in sound]
    judged += [(error.feature, error) for error in suspect if error.fault is FeatureFault.STOPS]
    judged.sort(key=lambda pair: (pair[0].contig, pair[0].span))
    for _, neighbours in groupby(judged, lambda pair: (pair[0].contig, pair[1] is None)):
        errors = [error for _, error in neighbours if error]
        genes = {e.feature.gene_tags.get("id") or e.feature.tag("gene_id") or e.feature.span for e in errors}
        if len(genes) > _MOST_BROKEN_IN_A_ROW:
            raise errors[0]


def _peptides(
    file: FeatureFile, genes: dict[Gene, str], families: dict[str, list[Gene]]
) -> dict[Protein, NameCandidates]:
    """A peptide that is listed under several polyproteins goes to the longest."""
    lost = [*(feature for features in file.left_out.values() for feature in features), *(e.feature for e in file.unfit)]
    orphaned = {family for feature in lost for family in feature.family}
    placed = []
    for feature in file.peptides:
        parents = [gene for family in sorted(feature.family) for gene in families.get(family, ())]
        if peptide := peptide_on(feature, parents) or peptide_on(feature, genes):
            placed.append((peptide, feature))
        elif not feature.family & orphaned:
            spans = (f"{genes[g]} ({min(g.segments)[0]}-{max(g.segments)[1]})" for g in parents)
            cause = f"is not whole codons of {some_of(list(spans)) or 'any CDS'}"
            cure = "A mature peptide must lie in a CDS, on its strand and in its frame"
            file.unfit.append(file.fault(feature, FeatureFault.OFF_FRAME, f"{cause}. {cure}"))
    peptides: dict[Protein, NameCandidates] = {}
    by_place: dict[bytes | str, Protein] = {}
    for peptide, feature in sorted(placed, key=lambda pair: -pair[0].gene.length):
        own = peptide.gene.positions()[3 * peptide.offset :][: 3 * peptide.length]
        first = by_place.setdefault(feature.contig.encode() + own.tobytes(), peptide)
        fallback = f"{genes[first.gene]}_{first.offset + 1}-{first.offset + first.length}"
        peptides[first] = _merged(peptides.get(first), peptide_name_candidates(feature, fallback))
    return peptides


def _merged(first: NameCandidates | None, again: NameCandidates) -> NameCandidates:
    return first._replace(aliases=[*first.aliases, *again.names, *again.aliases]) if first else again


def _place_on(reference: Reference, file: FeatureFile, notes: list[str]) -> set[str]:
    """Gives the features the reference's contig names. Returns the contigs whose bases the file holds too."""
    contigs: dict[str, str] = {}
    for features in (file.coding, file.peptides):
        placed = []
        for feature in features:
            if feature.contig not in contigs:
                contigs[feature.contig] = _contig_of(reference, file, feature, notes)
            contig = contigs[feature.contig]
            try:
                placed.append(feature._replace(contig=contig, segments=_cut(file, feature, reference.lengths[contig])))
            except UnusableFeatureError as error:
                file.unfit.append(error)
        features[:] = placed
    return {contig for name, contig in contigs.items() if file.contig(name).bases}


def _cut(file: FeatureFile, feature: CodingFeature, length: int) -> Segments:
    """Its segments, cut at the origin of a circle."""
    stated, segments = file.contig(feature.contig), list[tuple[int, int]]()
    for start, stop in feature.segments:
        if stop > length and not (stated.circular and stop < min(start, length + 1) + length):
            hint = ". If the genome is a circle, its region row needs Is_circular=true" if feature.line else ""
            cause = f"runs past the end of the contig, which has {length:,} bases"
            if (stated.length or stated.bases) and feature.span[0] <= length:  # the lengths were seen to agree
                raise file.fault(feature, FeatureFault.PLACE, cause + hint)
            raise file.error(feature, f"{cause}. Check that it is of this reference{hint}")
        halves = [(start, min(stop, length)), (max(start - length, 1), stop - length)]
        segments += [half for half in (halves[::-1] if feature.reverse else halves) if half[0] <= half[1]]
    return tuple(segments)


def _contig_of(reference: Reference, file: FeatureFile, feature: CodingFeature, notes: list[str]) -> str:
    name, stated = feature.contig, file.contig(feature.contig)
    bases = stated.bases.upper().replace("U", "T")
    contig = next(filter(None, map(reference.resolve, (name, *stated.other_names))), None)
    if contig is None and name == ".":
        if len(reference.lengths) > 1:
            raise file.error(feature, f"must name its contig in column 1: {some_of(list(reference.lengths))}")
        (contig,) = reference.lengths
    if contig is None:
        as_long = [own for own, length in reference.lengths.items() if length == stated.likely_length]
        same = [own for own in as_long if bases and reference.fetch(own) == bases]
        is_alone = sum(other.likely_length == stated.likely_length for other in file.contigs.values()) == 1
        fitting = same or [own for own in as_long if is_alone and own not in map(reference.resolve, file.contigs)]
        if len(fitting) != 1:
            cause = f"{reference.unknown_contig(name)} (for init, it is the option `aliases=`)"
            raise InputError(file.path, cause, feature.line)
        (contig,) = fitting
        if not same:
            notes.append(f"The annotation's {name} is taken for {contig}, as both have {stated.likely_length:,} bases.")
    _compare(reference, contig, file.path, stated, bases)
    return contig


def _compare(reference: Reference, contig: str, path: Path, stated: DeclaredContig, bases: str) -> None:
    cure = "Use the annotation of this very reference"
    for length, line in ((stated.length, stated.line), (len(bases), None)):
        if length and length != reference.lengths[contig]:
            cause = f"{contig} has {length:,} bases here, but {reference.lengths[contig]:,} in the reference"
            raise InputError(path, f"{cause}. {cure}", line)
    if bases:
        own = reference.fetch(contig)
        said, found = base_numbers(bases.encode("ascii", "replace")), base_numbers(own.encode())
        if len(differing := np.flatnonzero((said != found) & (said >= 0) & (found >= 0))):
            at = differing[0]
            cause = f"{contig} has {bases[at]} at {at + 1} here, but {own[at]} in the reference"
            raise InputError(path, f"{cause} (differing bases: {len(differing):,}). {cure}")
