"""The section on codons of docs/inputs-reads.md, restated one fragment and one codon at a time."""

from collections import Counter, defaultdict

import pysam
from Bio.Seq import Seq

from mutstore.genome.reference import region_of
from tests.reads.naive import letter_of, seen_by


def codons_of(gene):
    order = -1 if gene.reverse else 1
    positions = [position for start, stop in gene.segments for position in range(start, stop + 1)[::order]]
    return [tuple(positions[at : at + 3]) for at in range(0, len(positions), 3)]


def _insertions(read):
    """The pairs of positions that have inserted bases between them."""
    position, aligned, found = read.reference_start + 1, set(), set()
    for code, length in read.cigartuples:
        kind = "MIDNSHP=X"[code]
        aligned.update(range(position, position + length) if kind in "M=XD" else ())
        found.update([(position - 1, position)] if kind == "I" else [])
        position += length if kind in "M=XDN" else 0
    return {pair for pair in found if aligned.issuperset(pair)}


def _fragments(path, reference, min_base_quality):
    """Each one's letters by position, and its insertions."""
    named = defaultdict(list)
    with pysam.AlignmentFile(path) as file:
        for number, read in enumerate(file):
            if not read.flag & 1796:
                has_mate = read.is_paired and not read.is_supplementary and not read.mate_is_unmapped
                named[read.query_name if has_mate else number].append(read)
    for mates in named.values():
        overlap = max(read.reference_start for read in mates) < min(read.reference_end for read in mates)
        for reads in [mates] if overlap else [[read] for read in mates]:
            seen = [seen_by(read, reference, "c", min_base_quality).letters for read in reads]
            letters = {p: letter_of([own[p] for own in seen if p in own]) for p in set().union(*seen)}
            yield letters, set().union(*map(_insertions, reads))


def naive_codons(path, reference, genes, substituted, min_base_quality=13, min_fraction=0.03, min_depth=1):
    """(positions, codon) -> (fraction, depth), and (gene, codon number, new residue) -> (fraction, depth)."""
    fragments, genome = list(_fragments(path, reference, min_base_quality)), reference.fetch("c")
    stored, changes = {}, {}
    for gene in genes:

        def spelled(bases, gene=gene):
            return str(Seq("".join(bases)).complement()) if gene.reverse else "".join(bases)

        for number, positions in enumerate(codons_of(gene), 1):
            own, codons, depth = spelled(genome[p - 1] for p in positions), Counter(), 0
            for letters, insertions in fragments:
                if all(bases := [letters.get(p) for p in positions]):
                    depth += 1
                    if "-" not in bases and not any(set(pair) <= set(positions) for pair in insertions):
                        codons[spelled(bases)] += 1
            if depth < min_depth or not set(own) <= set("ACGT"):
                continue
            residue_of, residues = {codon: str(Seq(codon).translate()) for codon in [own, *codons]}, Counter()
            for codon, count in codons.items():
                residues[residue_of[codon]] += count
            common = {residue for residue, count in residues.items() if count / depth >= min_fraction}
            new = common - {residue_of[own]}
            changes |= {(gene.name, number, residue): (residues[residue] / depth, depth) for residue in new}
            if new or substituted & set(positions) or len(set(map(region_of, positions))) > 1:
                kept = common or {residue for residue, count in residues.items() if count == max(residues.values())}
                stored |= {(positions, c): (n / depth, depth) for c, n in codons.items() if residue_of[c] in kept}
    return stored, changes
