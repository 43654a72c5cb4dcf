"""Reads one file of coverage, of whatever kind, for the samples that have it."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.fasta import read_fasta
from mutstore.genome import intervals
from mutstore.genome.pieces import ConsensusSequence, Layer, unpack_part
from mutstore.loaders.consensus.record import (
    LONGEST_REFERENCE,
    ConsensusRecord,
    ConsensusReference,
    numbered_reference,
    read_record,
)
from mutstore.loaders.contract import LoaderJob, UnusableRecord
from mutstore.loaders.coverage.columns import CoverageContent, columns_of
from mutstore.loaders.coverage.depths import read_depths, samples_in
from mutstore.loaders.coverage.intervals import CoveredByContig, read_listed
from mutstore.loaders.kinds import is_fasta
from mutstore.loaders.sample_names.labels import sample_name_in

# JOINED: Takes a sample's consensus for its coverage: read wherever it would be if the consensus itself were loaded.


def read_consensus(
    job: LoaderJob, path: Path, samples: Collection[str], notes: list[str]
) -> dict[str, CoveredByContig]:
    """Every record is the sample's that is given as ""."""
    reference = job.reference
    if reference.total_length > LONGEST_REFERENCE:
        raise InputError(path, f"a consensus can be coverage on a reference of at most {LONGEST_REFERENCE:,} bases")
    target = ConsensusReference(numbered_reference(reference, job.scratch), tuple(reference.lengths))
    read: dict[str, CoveredByContig] = {}
    for number, (header, letters, width) in enumerate(read_fasta(path), 1):
        names = {"", sample_name_in(header, reference), sample_name_in(header, reference, job.options.name_pattern)}
        for name in (name for name in names if name in samples):
            try:
                contigs = _read_in(ConsensusRecord(header or "?", number, ConsensusSequence(letters, width)), target)
            except UnusableRecord as reason:  # as a sample or a segment that failed leaves
                notes.append(f"record {number} of {path.name} shows nothing as read, since {reason}")
                contigs = {}
            if twice := read.setdefault(name, {}).keys() & contigs.keys():
                cause = f"several records lie on {min(twice)}, so it is not one sample's consensus"
                raise InputError(path, f"{cause}. Give each sample its own")
            read[name] |= contigs
    if missing := sorted(set(samples) - set(read)):
        raise InputError(path, f"it has no record of {missing[0] or 'any sample'}")
    return read


def _read_in(record: ConsensusRecord, target: ConsensusReference) -> CoveredByContig:
    pieces = read_record(record, target, None)[0].pieces
    read = defaultdict(list)
    for part in (unpack_part(piece) for piece in pieces if piece.layer is Layer.CALLS):
        read[part.contig].append(intervals.complement(part.unread, *target.reference.bounds(part.contig, part.region)))
    return {contig: intervals.joined(regions) for contig, regions in read.items()}


MEAN_DEPTHS_NOTE = (
    "the coverage gives mean depths, which hide any dropout that does not fill a window. Depths per base are better"
)


class Asked(NamedTuple):
    sample: str
    part: str  # as in `Coverage`


class Told(NamedTuple):
    read: dict[Asked, CoveredByContig]  # the same value for those that share a column
    is_measured: bool = True


def read_in(job: LoaderJob, path: Path, asked: Collection[Asked], notes: list[str]) -> Told:
    if is_fasta(path):
        by_part = read_consensus(job, path, {part for _, part in asked}, notes)
        return Told({each: by_part[each.part] for each in asked})
    columns, least = columns_of(path), max(job.min_depth, 1)
    if not columns.depths:
        return Told(dict.fromkeys(asked, read_listed(path, columns, job.reference, least)), columns.is_measured)
    labels = samples_in(path, columns) or ("",)
    named = {sample_name_in(label, job.reference, job.options.name_pattern): label for label in labels}
    known = (named if len(named) == len(labels) else {}) | {label: label for label in labels}
    chosen = {each: labels[0] if len(labels) == 1 else known.get(each.part or each.sample) for each in asked}
    if missing := sorted(each.part or each.sample or "every row" for each, label in chosen.items() if label is None):
        raise InputError(path, f"it has the depths of {some_of(list(labels))}, and none for {some_of(missing)}")
    if columns.content is CoverageContent.MEANS:
        notes.append(MEAN_DEPTHS_NOTE)
    by_label = read_depths(path, columns, {label or "" for label in chosen.values()}, job.reference, least)
    return Told({each: by_label[label or ""] for each, label in chosen.items()})
