"""The steps of duplicate marking that see all the records of a template, that is of one name and read group, together.

marking.py explains the steps and their words.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets
from mutstore.errors import MutstoreError
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.tools.duplicates import _reads, _sets
from mutstore.reads.tools.duplicates.metrics import DuplicateCounts, Libraries, RecordKind
from mutstore.reads.tools.duplicates.parcels import (
    DUPLICATE,
    RecordArray,
    concatenate_rows,
    deliver_verdicts,
    parcels,
    read_bucket,
    select_rows,
    verdict_parcels,
)

READS_IN_SHARE = 600_000
MAX_RECORDS_WITH_ONE_NAME = 1_000_000
_NOT_PRIMARY = Flag.SECONDARY | Flag.SUPPLEMENTARY


class SplitSummary(NamedTuple):
    reads: int
    has_fragments: bool


class NameShare(NamedTuple):
    """Some of a bucket's names. A bucket has several shares only if the input had more reads than expected."""

    bucket: Bucket
    share: int
    shares: int

    def reads(self) -> RecordArray:
        """Their signatures, in the order of the input."""
        tables = []
        for table in read_bucket(self.bucket, _reads.SIGNATURE, 2 * READS_IN_SHARE):
            tables.append(table if self.shares == 1 else select_rows(table, table["name"] % self.shares == self.share))
            if sum(map(len, tables)) > 2 * READS_IN_SHARE + MAX_RECORDS_WITH_ONE_NAME:
                raise MutstoreError(
                    f"a few read names are shared by more than {MAX_RECORDS_WITH_ONE_NAME:,} records, "
                    "so mates cannot be told apart. Give each read or pair a name of its own"
                )
        return concatenate_rows(tables)


def name_shares(names: ShuffleBuckets[SplitSummary], buckets: int) -> list[NameShare]:
    shares = math.ceil(sum(summary.reads for summary in names.summaries) / buckets / READS_IN_SHARE) or 1
    return [NameShare(bucket, share, shares) for bucket in names for share in range(shares)]


def send_by_name(libraries: Libraries, buckets: int, split: int, batch: ReadBatch) -> SentParcels[SplitSummary]:
    """Sends each record's signature to the bucket that the hash of its name falls in."""
    groups = _records.read_groups(batch.data, batch.records, libraries.group_ids)
    reads = _reads.signatures(batch.data, batch.records, groups, libraries.of_group[groups], split)
    summary = SplitSummary(len(reads), bool(_are_fragments(reads, _record_kinds(reads["flag"])).any()))
    return SentParcels(summary, parcels(reads, (reads["name"] >> 32) * buckets >> 32))


def send_by_key(buckets: int, has_fragments: bool, number: int, share: NameShare) -> SentParcels[None]:
    """Joins mates into candidates, and sends these to the first `buckets` buckets.

    A fragment is a duplicate of any paired read with the same end. So if there are fragments, the ends of paired reads
    go to as many buckets more.
    """
    reads = share.reads()
    sent = parcels(*_sets.candidates(reads, _sets.templates(reads)[1], number, buckets))
    if has_fragments:
        ends, numbers = _sets.paired_ends(reads, buckets)
        sent |= parcels(ends, numbers + buckets)
    return SentParcels(None, sent)


def send_verdicts_by_split(
    whole_templates: bool, _: int, item: tuple[NameShare, Bucket]
) -> SentParcels[DuplicateCounts]:
    """Passes the verdict on each candidate to its records, and counts them."""
    share, spared = item
    reads = share.reads()
    firsts, mates = _sets.templates(reads)
    kinds = _record_kinds(reads["flag"])
    later_mates = np.flatnonzero((mates >= 0) & (mates < np.arange(len(reads))))
    are_fragments = _are_fragments(reads, kinds)
    # A candidate's verdict is at its only or its later record. Each is a duplicate unless the last step spared it.
    verdicts = np.where(are_fragments, DUPLICATE, 0).astype(np.uint8)
    verdicts[later_mates] = DUPLICATE
    deliver_verdicts(spared, verdicts)
    verdicts[mates[later_mates]] = verdicts[later_mates]
    if whole_templates:
        of_template = np.zeros_like(verdicts)
        np.maximum.at(of_template, firsts, verdicts)
        verdicts = of_template[firsts]
    marked = np.flatnonzero(verdicts)

    classes = reads["library"].astype(np.int64) * len(RecordKind) + kinds
    # A primary record counts 1 if it is paired and 2 if not, so a name that adds up to more than 2 was used twice.
    weights = np.where(reads["flag"] & Flag.PAIRED, 1, 2) * (kinds <= RecordKind.PAIRED)
    counts = DuplicateCounts(
        _count_classes(classes),
        _count_classes(classes[marked]),
        orphans=int(((kinds == RecordKind.PAIRED) & ~are_fragments).sum()) - 2 * len(later_mates),
        reused_names=int((np.bincount(firsts, weights) > 2).sum()),
    )
    places = reads["index"][marked]  # the split in the upper half, and the row in the lower
    return SentParcels(counts, verdict_parcels(places >> 32, places & 0xFFFFFFFF, verdicts[marked]))


def _are_fragments(reads: RecordArray, kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return (kinds <= RecordKind.PAIRED) & ~_sets.with_mates(reads)


def _record_kinds(flags: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """For the metrics, which go by flags alone: a fragment whose mate has no contig counts as paired there."""
    flags = np.ascontiguousarray(flags)
    kinds = np.full(len(flags), RecordKind.FRAGMENT, np.uint8)
    kinds[flags & np.uint16(Flag.PAIRED | Flag.MATE_UNMAPPED) == np.uint16(Flag.PAIRED)] = RecordKind.PAIRED
    kinds[flags & np.uint16(_NOT_PRIMARY) != 0] = RecordKind.NOT_PRIMARY
    kinds[flags & np.uint16(Flag.UNMAPPED) != 0] = RecordKind.UNMAPPED
    return kinds


def _count_classes(classes: NDArray[np.int64]) -> Counter[tuple[int, int]]:
    """How many records there are of each (library, kind), which `classes` holds as one number."""
    counts = np.bincount(classes)
    return Counter({divmod(number, len(RecordKind)): int(counts[number]) for number in np.flatnonzero(counts).tolist()})
