"""Counts reads, and filters them by flags, region or being well formed. These filters take a whole batch at once."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.tools.stage import ReadStage

BatchFilter = Callable[[ReadBatch], ReadBatch]
Regions = Mapping[int, Intervals]  # 1-based and inclusive, by the number of their contig

_NO_QUALITIES = 0xFF
_LAST_POSITION = 1 << 31


def by_flags(required: int, excluded: int, min_mapping_quality: int, batch: ReadBatch) -> ReadBatch:
    """As samtools view's -f, -F and -q."""
    has_all = batch.records["flag"] & np.uint16(required) == required
    return batch.where(has_all & ~batch.has(excluded) & (batch.records["mapping_quality"] >= min_mapping_quality))


def overlapping(regions: Regions) -> BatchFilter:
    """As in samtools, a read that covers nothing, such as an unmapped one beside its mate, lies on its start."""
    # With the contig's number in the upper half of each position, one search serves all contigs.
    places = [intervals.clipped(regions[contig], 1, _LAST_POSITION) + (contig << 32) for contig in sorted(regions)]
    return partial(_overlapping, np.concatenate([intervals.NONE, *places]))


def _overlapping(places: Intervals, batch: ReadBatch) -> ReadBatch:
    firsts = batch.places() + 1
    lasts = np.where(batch.has(Flag.UNMAPPED), firsts, np.maximum(firsts, batch.places("stop")))
    return batch.where(intervals.overlaps(places, firsts, lasts))


def well_formed(header: SamHeader) -> BatchFilter:
    """Keeps reads that have bases, qualities and a read group, are not spliced, and if mapped lie on their contig."""
    return partial(_well_formed, np.array([*(length for _, length in header.contigs), 0], np.int64))


def _well_formed(lengths: NDArray[np.int64], batch: ReadBatch) -> ReadBatch:
    """A mapped read whose CIGAR and sequence differ in length is refused earlier as damage, as htslib does."""
    batch = batch.where(batch.records["bases"] > 0)
    data, rows = batch
    has_qualities = data[rows["offset"] + rows["bases_at"] + (rows["bases"] + 1) // 2] != _NO_QUALITIES
    is_placed = (rows["start"] >= 0) & (rows["start"] < lengths[rows["contig"]]) & (rows["operations"] > 0)
    has_group = _records.text_tags(data, rows, b"RG") >= 0
    return batch.where(
        has_group & has_qualities & ~_records.spliced(data, rows) & (is_placed | batch.has(Flag.UNMAPPED))
    )


def removal_note(removed: int, kept: int) -> str:
    note = f"The well-formed filter removed {removed:,} of {removed + kept:,} reads."
    if removed and not kept:
        note += " Do they lack a read group (an RG tag)? A walk takes them with `well_formed=False`."
    return note


def count(stage: ReadStage, only_well_formed: bool = False) -> int:
    read_filter = well_formed(stage.header) if only_well_formed else None
    kept = removed = 0
    for kept_in_split, removed_in_split in stage.scan(partial(_kept_and_removed, read_filter)):
        kept += kept_in_split
        removed += removed_in_split
    if only_well_formed:
        stage.run.notes.append(removal_note(removed, kept))
    return kept


def _kept_and_removed(read_filter: BatchFilter | None, batch: ReadBatch) -> tuple[int, int]:
    kept = len((read_filter(batch) if read_filter else batch).records)
    return kept, len(batch.records) - kept
