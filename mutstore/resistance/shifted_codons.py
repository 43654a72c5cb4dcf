"""Reads the codons behind a frameshift in the reference's frame, as the authors of scoring algorithms do.

A frameshift in a living virus's enzyme is nearly always an error of sequencing, and must not hide the mutations behind
it. The store leaves those codons unread, so they are translated here from the samples' bases.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import Protein, complement, residue_of
from mutstore.genome.calls import ROUNDING
from mutstore.genome.mutation import MutationKind
from mutstore.genome.protein_notation import AminoAcidChange
from mutstore.query.sources.indexed_samples import IndexedSamples

Bases = dict[str, float]  # the fraction of each at one position, or 0 for all that an IUPAC code allows


def residues_in_frame(
    samples: IndexedSamples, protein: Protein, codons: Iterable[int], shifted: NDArray[np.intp]
) -> dict[AminoAcidChange, dict[int, float]]:
    """The substitutions at these codons of a gene, each with its fraction in those of `shifted` that have it."""
    annotation, gene = samples.snapshot.annotation, protein.gene
    proteome = annotation.proteome(gene.contig)
    positions = {codon: proteome.positions[annotation.place(protein, codon)].tolist() for codon in codons}
    codon_at = {position: codon for codon, three in positions.items() for position in three}
    called, blocked = _bases_called(samples, gene.contig, set(codon_at), shifted)
    found: defaultdict[AminoAcidChange, dict[int, float]] = defaultdict(dict)
    for member, codon in {(member, codon_at[position]) for member, position in called}:
        if any((member, position) in blocked for position in positions[codon]):
            continue
        choices = [
            _with_reference(called.get((member, at), {}), annotation.reference.fetch(gene.contig, at, at))
            for at in positions[codon]
        ]
        if sum(len(bases) > 1 and any(bases.values()) for bases in choices) > 1:
            continue  # which of the minority bases share a molecule is not known
        for spelling in product(*(bases.items() for bases in choices)):
            letters = "".join(base for base, _ in spelling)
            residue = residue_of(complement(letters) if gene.reverse else letters, gene.code)
            if residue not in ("X", annotation.residue(protein, codon)):
                holders = found[AminoAcidChange(protein, codon, MutationKind.MUT, residue)]
                holders[member] = holders.get(member, 0) + prod(fraction for _, fraction in spelling)
    return dict(found)


def _bases_called(
    samples: IndexedSamples, contig: str, positions: set[int], members: NDArray[np.intp]
) -> tuple[dict[tuple[int, int], Bases], set[tuple[int, int]]]:
    """By member and position, the bases called; and where a base is unread, deleted or beside an insertion."""
    is_wanted = np.zeros(len(samples), bool)
    is_wanted[members] = True
    first, last = min(positions), max(positions)
    alleles = [
        allele
        for allele in samples.alleles_in(contig, first, last, False)
        if not positions.isdisjoint(range(allele.position, allele.stop + 1))
    ]
    called: defaultdict[tuple[int, int], Bases] = defaultdict(dict)
    blocked: set[tuple[int, int]] = set()
    for allele, (holders, fractions, unsure) in zip(alleles, samples.calls_of_each(alleles, False), strict=True):
        wanted = is_wanted[holders]
        doubted = unsure[is_wanted[unsure]].tolist()
        if allele.kind is MutationKind.MUT:
            for member, fraction in zip(holders[wanted].tolist(), fractions[wanted].tolist(), strict=True):
                called[member, allele.position][allele.bases] = fraction
        else:
            doubted += holders[wanted].tolist()
        blocked.update(product(doubted, range(allele.position, allele.stop + 1)))
    stretches = samples.unread_stretches(contig, first, last, False)
    for member, start, stop in zip(
        *(column[is_wanted[stretches.members]].tolist() for column in stretches), strict=True
    ):
        unread = positions.intersection(range(max(start, first), min(stop, last) + 1))
        blocked.update((member, position) for position in unread if (member, position) not in called)
    return dict(called), blocked


def _with_reference(called: Bases, reference_base: str) -> Bases:
    rest = 1 - sum(called.values())
    is_code = bool(called) and not any(called.values())
    return called if is_code or rest <= ROUNDING else called | {reference_base: rest}
