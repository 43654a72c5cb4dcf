"""Stored calls as one VCF with a column for each sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from mutstore.formats.vcf.header import columns_line
from mutstore.genome.calls import NO_DEPTH, reaches
from mutstore.genome.mutation import Mutation, MutationKind
from mutstore.genome.normalise import left_aligned
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import Layer
from mutstore.genome.reference import Reference, region_of
from mutstore.query.cohort import named_samples
from mutstore.query.min_depth import judged_parts, read_stretches
from mutstore.query.samples import changes_in
from mutstore.query.selection import Selection
from mutstore.query.threshold import Inputs, threshold_notes, threshold_of
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

# VCF allows only ACGTN. Its own advice, A for R, would give R100A the same REF and ALT, and bcftools refuses it.
_IUPAC_AS_N = str.maketrans(dict.fromkeys("RYSWKMBDHV", "N"))
_GENOTYPE = """\
##FORMAT=<ID=GT,Number=1,Type=String,Description="1 for a carrier, 0 for a sample read here that is not, . if unread">
"""
_EVIDENCE = """\
##FORMAT=<ID=AF,Number=A,Type=Float,Description="Fraction of the sample that has the allele">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Calling depth">
"""


def export_vcf(snapshot: Snapshot, selection: Selection, out: TextIO) -> list[str]:
    """Writes one haploid record for each allele, a region at a time, and returns the notes."""
    reference, chosen = snapshot.reference, named_samples(snapshot, selection)
    records = list(snapshot.records(chosen.names))
    selection.check_stored_fraction(max((record.min_fraction for record in records), default=0))
    write_header(reference, chosen.names, _GENOTYPE, out)
    for contig, region in regions_read(reference, records):
        out.writelines(_lines(snapshot, selection, records, contig, region))
    notes = threshold_notes(threshold_of(snapshot, selection), reduce(Inputs.adding, records, Inputs()))
    return chosen.notes(sum(record.assumed_read for record in records), notes)


def write_header(reference: Reference, names: Sequence[str], declarations: str, out: TextIO) -> None:
    """`declarations` are those of GT and of any INFO."""
    out.write("##fileformat=VCFv4.2\n##source=mutstore\n" + declarations + _EVIDENCE)
    out.writelines(f"##contig=<ID={contig},length={length}>\n" for contig, length in reference.lengths.items())
    out.write(columns_line([name.replace("\t", " ") for name in names]) + "\n")


def regions_read(reference: Reference, records: Sequence[SampleRecord]) -> list[tuple[str, int]]:
    """The contigs and regions in which any of the samples was read, in order."""
    present = {(p.contig, p.region) for record in records for p in record.pieces if p.layer is Layer.CALLS}
    return [(contig, n) for contig in reference.lengths for n in reference.regions(contig) if (contig, n) in present]


class Stretches:
    """Where each of some samples was read, on one contig."""

    def __init__(self, reference: Reference, parts_of_each: Iterable[list[SamplePart]]) -> None:
        read = [read_stretches(reference, parts) for parts in parts_of_each]
        self._lengths = reference.lengths
        self._owners = np.repeat(np.arange(len(read)), [len(stretches) for stretches in read])
        self._starts, self._stops = np.concatenate(read).T.copy()

    def covering(self, *alleles: Mutation) -> NDArray[np.intp]:
        """The samples that were read wherever it takes to tell whether they have these alleles."""
        start = max(min(allele.position for allele in alleles), 1)
        stop = min(max(allele.stop for allele in alleles), self._lengths[alleles[0].contig])
        return self._owners.compress((self._starts <= start) & (self._stops >= stop))


def sample_cell(genotype: str, fractions: Iterable[float | None], depth: int) -> str:
    shown = ",".join("." if fraction is None else format(fraction, ".6g") for fraction in fractions)
    return f"{genotype}:{shown}:{'.' if depth == NO_DEPTH else depth}"


def record_line(contig: str, position: int, ref: str, alt: str, info: str, cells: NDArray[np.object_]) -> str:
    ref, alt = ref.translate(_IUPAC_AS_N), alt.translate(_IUPAC_AS_N)
    return "\t".join([contig, str(position), ".", ref, alt, ".", "PASS", info, "GT:AF:DP", *cells.tolist()]) + "\n"


def _lines(
    snapshot: Snapshot, selection: Selection, records: list[SampleRecord], contig: str, region: int
) -> Iterator[str]:
    reference, threshold = snapshot.reference, threshold_of(snapshot, selection)
    holders: defaultdict[Mutation, dict[int, tuple[float, int]]] = defaultdict(dict)  # fraction and depth by sample
    too_shallow: defaultdict[Mutation, list[int]] = defaultdict(list)
    barrier = reference.bounds(contig, region)[0] - 1  # keeps the records of neighbouring regions in order
    for index, record in enumerate(records):
        for part, shallow in judged_parts(snapshot, record, threshold, lambda *at: at == (contig, region)):
            for call in shallow.on(contig):
                too_shallow[left_aligned(reference, call.mutation, barrier)].append(index)
            for mutation, fraction, depth in changes_in(reference, part):
                if fraction or (selection.include_mixed and set(mutation.bases) <= set("ACGT")):
                    own = holders[left_aligned(reference, mutation, barrier)]
                    own[index] = min(own.get(index, (0.0,))[0] + fraction, 1.0), depth
    reach = range(region, region_of(max((mutation.stop for mutation in holders), default=0)) + 1)
    needed = {(contig, number) for number in reach}
    judged = (judged_parts(snapshot, record, threshold, lambda *at: at in needed) for record in records)
    read = Stretches(reference, ([part for part, _ in parts] for parts in judged))
    for (position, ref, alt), mutation in sorted((vcf_alleles(reference, mutation), mutation) for mutation in holders):
        cells = np.full(len(records), ".", object)
        cells[read.covering(mutation)] = "0"
        cells[too_shallow.get(mutation, [])] = "."
        for index, (fraction, depth) in holders[mutation].items():
            carries = selection.include_mixed or reaches(fraction, selection.min_fraction)
            cells[index] = sample_cell(f"{carries:d}", [fraction or None], depth)
        yield record_line(contig, position, ref, alt, ".", cells)


def vcf_alleles(reference: Reference, mutation: Mutation) -> tuple[int, str, str]:
    """POS, REF and ALT. An indel includes the base before it, or at the contig's start the base after."""
    contig, position, kind, bases, deleted = mutation
    if kind is MutationKind.MUT:
        return position, reference.fetch(contig, position, position), bases
    before = position - 1 if deleted else position
    if before:
        ref = reference.fetch(contig, before, before + deleted)
        return before, ref, ref[0] + bases
    ref = reference.fetch(contig, 1, deleted + 1)
    return 1, ref, bases + ref[-1]
