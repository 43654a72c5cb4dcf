"""Reads the genes of a reference from GFF3 or GenBank."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mutstore.errors import InputError, some_of
from mutstore.formats.coding import gene_of, peptide_on
from mutstore.formats.features import Contig, Feature, FeatureFile
from mutstore.formats.genbank import is_genbank, read_genbank
from mutstore.formats.gene_names import Labels, choose_aliases, choose_names, gene_labels, peptide_labels
from mutstore.formats.gff3 import read_gff3
from mutstore.genome.annotation import Annotation, Gene, Protein, base_numbers
from mutstore.genome.reference import Reference


class NoGenesError(InputError):
    """A sound file with nothing to translate."""


def read_annotation_file(path: Path, reference: Reference) -> tuple[Annotation, list[str]]:
    """The annotation, and notes for the user."""
    if not reference.lengths:
        raise InputError(path, "the store has no reference to annotate. Make one that has: mutstore init --reference")
    file = read_genbank(path) if is_genbank(path) else read_gff3(path)
    _place_on(reference, file)
    notes, taken = list[str](), set[str]()
    genes, families = _genes(file, reference, notes)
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
    return Annotation(reference, named.values(), cut), notes


def _genes(
    file: FeatureFile, reference: Reference, notes: list[str]
) -> tuple[dict[Gene, Labels], dict[str, list[Gene]]]:
    """The genes, as yet without names, and those that a peptide of each family may be cut from."""
    genes: dict[Gene, Labels] = {}
    families: defaultdict[str, list[Gene]] = defaultdict(list)
    stopped = []
    for feature in file.coding:
        if {"pseudo", "pseudogene"} & feature.tags.keys() and feature.tag("pseudo").lower() != "false":
            file.leave_out(feature, "marked as pseudogenes")
            continue
        try:
            gene, stop = gene_of(file, feature, reference)
        except InputError:
            if feature.tag("exception").lower() in ("", "ribosomal slippage"):
                raise
            file.leave_out(feature, "marked as exceptions that the reference does not spell")
            continue
        if stop and gene not in genes:
            stopped.append(f"{feature} (codon {stop})")
        genes[gene] = _merged(genes.get(gene), gene_labels(feature))
        for family in feature.family:
            families[family].append(gene)
    if stopped:
        notes.append(f"The reference has a stop inside {some_of(stopped)}. The codons after it are translated too.")
    return genes, families


def _peptides(file: FeatureFile, genes: dict[Gene, str], families: dict[str, list[Gene]]) -> dict[Protein, Labels]:
    """A peptide that is listed under several polyproteins goes to the longest."""
    orphaned = {family for features in file.left_out.values() for feature in features for family in feature.family}
    placed = []
    for feature in file.peptides:
        parents = [gene for family in sorted(feature.family) for gene in families.get(family, ())]
        if peptide := peptide_on(feature, parents) or peptide_on(feature, genes):
            placed.append((peptide, feature))
        elif not feature.family & orphaned:
            spans = (f"{genes[g]} ({min(g.segments)[0]}-{max(g.segments)[1]})" for g in parents)
            cause = f"is not whole codons of {some_of(list(spans)) or 'any CDS'}"
            raise file.error(feature, f"{cause}. A mature peptide must lie in a CDS, on its strand and in its frame")
    peptides: dict[Protein, Labels] = {}
    by_place: dict[bytes | str, Protein] = {}
    for peptide, feature in sorted(placed, key=lambda pair: -pair[0].gene.length):
        own = peptide.gene.positions()[3 * peptide.offset :][: 3 * peptide.length]
        first = by_place.setdefault(feature.contig.encode() + own.tobytes(), peptide)
        fallback = f"{genes[first.gene]}_{first.offset + 1}-{first.offset + first.length}"
        peptides[first] = _merged(peptides.get(first), peptide_labels(feature, fallback))
    return peptides


def _merged(first: Labels | None, again: Labels) -> Labels:
    return first._replace(aliases=[*first.aliases, *again.names, *again.aliases]) if first else again


def _place_on(reference: Reference, file: FeatureFile) -> None:
    """Gives the features the reference's contig names, and cuts them at the origin of a circle."""
    contigs: dict[str, str] = {}
    for features in (file.coding, file.peptides):
        for number, feature in enumerate(features):
            if feature.contig not in contigs:
                contigs[feature.contig] = _contig_of(reference, file, feature)
            length, segments = reference.lengths[contigs[feature.contig]], list[tuple[int, int]]()
            for start, stop in feature.segments:
                if stop > length and not (
                    file.contig(feature.contig).circular and stop < min(start, length + 1) + length
                ):
                    hint = "If the genome is a circle, its region row needs Is_circular=true" if feature.line else ""
                    cause = f"runs past the end of the contig, which has {length:,} bases. Is it of this reference?"
                    raise file.error(feature, f"{cause} {hint}".strip())
                halves = [(start, min(stop, length)), (max(start - length, 1), stop - length)]
                segments += [half for half in (halves[::-1] if feature.reverse else halves) if half[0] <= half[1]]
            features[number] = feature._replace(contig=contigs[feature.contig], segments=tuple(segments))


def _contig_of(reference: Reference, file: FeatureFile, feature: Feature) -> str:
    name, stated = feature.contig, file.contig(feature.contig)
    bases = stated.bases.upper().replace("U", "T")
    contig = next(filter(None, map(reference.resolve, (name, *stated.other_names))), None)
    if contig is None and name == ".":
        if len(reference.lengths) > 1:
            raise file.error(feature, f"must name its contig in column 1: {some_of(list(reference.lengths))}")
        (contig,) = reference.lengths
    if contig is None:
        same = [
            own for own, length in reference.lengths.items() if length == len(bases) and reference.fetch(own) == bases
        ]
        if len(same) != 1:
            cause = f"{reference.unknown_contig(name)} (for init, it is the option --alias)"
            raise InputError(file.path, cause, feature.line)
        (contig,) = same
    _compare(reference, contig, file.path, stated, bases)
    return contig


def _compare(reference: Reference, contig: str, path: Path, stated: Contig, bases: str) -> None:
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
