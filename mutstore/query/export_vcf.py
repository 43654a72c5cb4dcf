"""Stored calls as one VCF with a column for each sample."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from mutstore.genome.calls import NO_DEPTH
from mutstore.genome.mutation import Kind, Mutation
from mutstore.genome.normalise import left_aligned
from mutstore.genome.pieces import Layer
from mutstore.genome.reference import Reference, region_of
from mutstore.query.cohort import named_samples
from mutstore.query.min_depth import has_call_depths_only, judged_parts, min_depth_notes, read_stretches
from mutstore.query.samples import changes_in
from mutstore.query.selection import ROUNDING, Selection
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

_FORMAT = """\
##FORMAT=<ID=GT,Number=1,Type=String,Description="1 for a carrier, 0 for a sample read here that is not, . if unread">
##FORMAT=<ID=AF,Number=A,Type=Float,Description="Fraction of the sample that has the allele">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Calling depth">
"""


def export_vcf(snapshot: Snapshot, selection: Selection, out: TextIO) -> list[str]:
    """Writes one haploid record for each allele, a region at a time, and returns the notes."""
    reference, chosen = snapshot.reference, named_samples(snapshot, selection)
    records = list(snapshot.records(chosen.names))
    selection.check_stored_fraction(max((record.min_fraction for record in records), default=0))
    out.write("##fileformat=VCFv4.2\n##source=mutstore\n" + _FORMAT)
    out.writelines(f"##contig=<ID={contig},length={length}>\n" for contig, length in reference.lengths.items())
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", *(["FORMAT"] if records else [])]
    out.write("\t".join([*columns, *(name.replace("\t", " ") for name in chosen.names)]) + "\n")
    present = {(p.contig, p.region) for record in records for p in record.pieces if p.layer is Layer.CALLS}
    for contig in reference.lengths:
        for region in reference.regions(contig):
            if (contig, region) in present:
                out.writelines(_lines(snapshot, selection, records, contig, region))
    notes = min_depth_notes(selection.min_depth, sum(map(has_call_depths_only, records)))
    return chosen.notes(sum(record.assumed_read for record in records)) + notes


def _lines(
    snapshot: Snapshot, selection: Selection, records: list[SampleRecord], contig: str, region: int
) -> Iterator[str]:
    reference = snapshot.reference
    holders: defaultdict[Mutation, dict[int, tuple[float, int]]] = defaultdict(dict)  # fraction and depth by sample
    too_shallow: defaultdict[Mutation, list[int]] = defaultdict(list)
    barrier = reference.bounds(contig, region)[0] - 1  # keeps the records of neighbouring regions in order
    for index, record in enumerate(records):
        for part, shallow in judged_parts(snapshot, record, selection.min_depth, lambda *at: at == (contig, region)):
            for call in shallow.on(contig):
                too_shallow[left_aligned(reference, call.mutation, barrier)].append(index)
            for mutation, fraction, depth in changes_in(reference, part):
                if fraction or (selection.include_mixed and set(mutation.bases) <= set("ACGT")):
                    own = holders[left_aligned(reference, mutation, barrier)]
                    own[index] = min(own.get(index, (0.0,))[0] + fraction, 1.0), depth
    reach = range(region, region_of(max((mutation.stop for mutation in holders), default=0)) + 1)
    needed, read = {(contig, number) for number in reach}, []
    for record in records:
        judged = judged_parts(snapshot, record, selection.min_depth, lambda *at: at in needed)
        read.append(read_stretches(reference, [part for part, _ in judged]))
    owners = np.repeat(np.arange(len(records)), [len(stretches) for stretches in read])
    starts, stops = np.concatenate(read).T
    for (position, ref, alt), mutation in sorted((_alleles(reference, mutation), mutation) for mutation in holders):
        cells = np.full(len(records), ".", object)
        span = max(mutation.position, 1), min(mutation.stop, reference.lengths[contig])
        cells[owners[(starts <= span[0]) & (stops >= span[1])]] = "0"
        cells[too_shallow.get(mutation, [])] = "."
        for index, (fraction, depth) in holders[mutation].items():
            carries = selection.include_mixed or fraction >= selection.min_fraction - ROUNDING
            cells[index] = (
                f"{carries:d}:{format(fraction, '.6g') if fraction else '.'}:{'.' if depth == NO_DEPTH else depth}"
            )
        yield "\t".join([contig, str(position), ".", ref, alt, ".", "PASS", ".", "GT:AF:DP", *cells]) + "\n"


def _alleles(reference: Reference, mutation: Mutation) -> tuple[int, str, str]:
    """POS, REF and ALT. An indel includes the base before it, or at the contig's start the base after."""
    contig, position, kind, bases, deleted = mutation
    if kind is Kind.MUT:
        return position, reference.fetch(contig, position, position), bases
    before = position - 1 if deleted else position
    if before:
        ref = reference.fetch(contig, before, before + deleted)
        return before, ref, ref[0] + bases
    ref = reference.fetch(contig, 1, deleted + 1)
    return 1, ref, bases + ref[-1]
