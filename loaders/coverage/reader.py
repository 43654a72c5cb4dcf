"""Reads one coverage file, of whatever form, for the samples that use it."""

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
    read_record,
    write_numbered_fasta,
)
from mutstore.loaders.contract import LoaderJob, UnusableRecord
from mutstore.loaders.coverage.columns import CoverageContent, columns_of
from mutstore.loaders.coverage.depths import read_depths, samples_in
from mutstore.loaders.coverage.intervals import CoveredByContig, read_bed_coverage
from mutstore.loaders.kinds import is_fasta
from mutstore.loaders.sample_names.labels import sample_name_in

MEAN_DEPTHS_NOTE = (
    "the coverage gives mean depths, which hide any dropout that does not fill a window. Depths per base are better"
)


class CoverageRequest(NamedTuple):
    sample: str
    label: str  # as in `CoverageFile`


class FileCoverage(NamedTuple):
    covered: dict[CoverageRequest, CoveredByContig]  # samples that share a column share one value
    is_measured: bool = True  # as in `CoverageLayout`


def read_coverage(job: LoaderJob, path: Path, requests: Collection[CoverageRequest], notes: list[str]) -> FileCoverage:
    """Adds to `notes` what the user should know of the file."""
    if is_fasta(path):
        by_label = _read_consensus(job, path, {request.label for request in requests}, notes)
        return FileCoverage({request: by_label[request.label] for request in requests})
    columns = columns_of(path)
    min_depth = max(job.min_depth, 1)
    if not columns.depths:
        covered = read_bed_coverage(path, columns, job.reference, min_depth)
        return FileCoverage(dict.fromkeys(requests, covered), columns.is_measured)
    labels = _labels_in_table(job, path, samples_in(path, columns) or ("",), requests)
    if columns.content is CoverageContent.MEANS:
        notes.append(MEAN_DEPTHS_NOTE)
    by_label = read_depths(path, columns, set(labels.values()), job.reference, min_depth)
    return FileCoverage({request: by_label[label] for request, label in labels.items()})


def _labels_in_table(
    job: LoaderJob, path: Path, labels: tuple[str, ...], requests: Collection[CoverageRequest]
) -> dict[CoverageRequest, str]:
    """What a table of depths calls each sample, such as out/P7.bam for P7. A table of one sample serves any name."""
    if len(labels) == 1:
        return dict.fromkeys(requests, labels[0])
    by_name = {sample_name_in(label, job.reference, job.options.name_pattern): label for label in labels}
    if len(by_name) < len(labels):  # two labels give one name, so only whole labels can be trusted
        by_name = {}
    by_name |= {label: label for label in labels}
    names = {request: request.label or request.sample for request in requests}
    if missing := sorted(name or "every row" for name in names.values() if name not in by_name):
        raise InputError(path, f"it has the depths of {some_of(list(labels))}, and none for {some_of(missing)}")
    return {request: by_name[name] for request, name in names.items()}


def _read_consensus(
    job: LoaderJob, path: Path, samples: Collection[str], notes: list[str]
) -> dict[str, CoveredByContig]:
    """Take consensus sequences as coverage: a site is read if it would be so had the consensus been loaded.

    A sample that is asked for as "" gets every record of the file.
    """
    reference = job.reference
    if reference.total_length > LONGEST_REFERENCE:
        raise InputError(path, f"a consensus can be coverage on a reference of at most {LONGEST_REFERENCE:,} bases")
    target = ConsensusReference(write_numbered_fasta(reference, job.scratch), tuple(reference.lengths))
    covered: dict[str, CoveredByContig] = {}
    for number, (header, letters, width) in enumerate(read_fasta(path), 1):
        names = {"", sample_name_in(header, reference), sample_name_in(header, reference, job.options.name_pattern)}
        for name in (name for name in names if name in samples):
            try:
                contigs = _covered_by_record(
                    ConsensusRecord(header or "?", number, ConsensusSequence(letters, width)), target
                )
            except UnusableRecord as reason:  # as a sample or a segment that failed leaves
                notes.append(f"record {number} of {path.name} shows nothing as read, since {reason}")
                contigs = {}
            if repeated := covered.setdefault(name, {}).keys() & contigs.keys():
                cause = f"several records lie on {min(repeated)}, so it is not one sample's consensus"
                raise InputError(path, f"{cause}. Give each sample its own")
            covered[name] |= contigs
    if missing := sorted(set(samples) - set(covered)):
        raise InputError(path, f"it has no record of {missing[0] or 'any sample'}")
    return covered


def _covered_by_record(record: ConsensusRecord, target: ConsensusReference) -> CoveredByContig:
    pieces = read_record(record, target, None)[0].pieces
    covered = defaultdict(list)
    for part in (unpack_part(piece) for piece in pieces if piece.layer is Layer.CALLS):
        covered[part.contig].append(
            intervals.complement(part.unread, *target.reference.bounds(part.contig, part.region))
        )
    return {contig: intervals.joined(regions) for contig, regions in covered.items()}
