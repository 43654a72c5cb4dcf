"""The steps of duplicate marking that see all the records of a name together."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, Sent, Shuffled
from mutstore.errors import MutstoreError
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Batch, Flag
from mutstore.reads.tools.duplicates import _reads, _sets
from mutstore.reads.tools.duplicates.metrics import Kind, Libraries, Tally
from mutstore.reads.tools.duplicates.parcels import (
    DUPLICATE,
    Table,
    chosen,
    deliver_verdicts,
    joined,
    parcels,
    tables,
    verdict_parcels,
)

READS_IN_PART = 600_000
MOST_NAMESAKES = 1_000_000
_NOT_PRIMARY = Flag.SECONDARY | Flag.SUPPLEMENTARY


class Seen(NamedTuple):
    reads: int
    has_fragments: bool


class Part(NamedTuple):
    """A share of the names in a bucket, which is several only if the input held more reads than its size promised."""

    bucket: Bucket
    share: int
    shares: int

    def reads(self) -> Table:
        """In the order of the input."""
        held = []
        for table in tables(self.bucket, _reads.SIGNATURE, 2 * READS_IN_PART):
            held.append(table if self.shares == 1 else chosen(table, table["name"] % self.shares == self.share))
            if sum(map(len, held)) > 2 * READS_IN_PART + MOST_NAMESAKES:
                raise MutstoreError(
                    f"a few read names are shared by more than {MOST_NAMESAKES:,} records, so mates cannot be told "
                    "apart. Give each read or pair a name of its own"
                )
        return joined(held)


def parts_of(names: Shuffled[Seen], buckets: int) -> list[Part]:
    shares = math.ceil(sum(seen.reads for seen in names.summaries) / buckets / READS_IN_PART) or 1
    return [Part(bucket, share, shares) for bucket in names for share in range(shares)]


def by_name(libraries: Libraries, buckets: int, split: int, batch: Batch) -> Sent[Seen]:
    groups = _records.read_groups(batch.data, batch.records, libraries.group_ids)
    reads = _reads.signatures(batch.data, batch.records, groups, libraries.of_group[groups], split)
    seen = Seen(len(reads), bool(_are_fragments(reads, _kinds(reads["flag"])).any()))
    return Sent(seen, parcels(reads, (reads["name"] >> 32) * buckets >> 32))


def by_key(buckets: int, has_fragments: bool, number: int, part: Part) -> Sent[None]:
    """Candidates go to the first so many buckets, and the ends of paired reads to as many more."""
    reads = part.reads()
    sent = parcels(*_sets.candidates(reads, _sets.templates(reads)[1], number, buckets))
    if has_fragments:
        ends, numbers = _sets.paired_ends(reads, buckets)
        sent |= parcels(ends, numbers + buckets)
    return Sent(None, sent)


def by_split(whole_templates: bool, _: int, item: tuple[Part, Bucket]) -> Sent[Tally]:
    """Passes the verdict on each candidate to its records, and counts them."""
    part, spared = item
    reads = part.reads()
    firsts, mates = _sets.templates(reads)
    kinds = _kinds(reads["flag"])
    later_mates = np.flatnonzero((mates >= 0) & (mates < np.arange(len(reads))))
    are_fragments = _are_fragments(reads, kinds)
    verdicts = np.where(are_fragments, DUPLICATE, 0).astype(np.uint8)
    verdicts[later_mates] = DUPLICATE
    deliver_verdicts(spared, verdicts)
    verdicts[mates[later_mates]] = verdicts[later_mates]
    if whole_templates:
        of_template = np.zeros_like(verdicts)
        np.maximum.at(of_template, firsts, verdicts)
        verdicts = of_template[firsts]
    marked = np.flatnonzero(verdicts)
    classes = reads["library"].astype(np.int64) * len(Kind) + kinds
    # A pair has two primary records and a single read one.
    shares = np.where(reads["flag"] & Flag.PAIRED, 1, 2) * (kinds <= Kind.PAIRED)
    tally = Tally(
        _counted(classes),
        _counted(classes[marked]),
        orphans=int(((kinds == Kind.PAIRED) & ~are_fragments).sum()) - 2 * len(later_mates),
        reused_names=int((np.bincount(firsts, shares) > 2).sum()),
    )
    places = reads["index"][marked]
    return Sent(tally, verdict_parcels(places >> 32, places & 0xFFFFFFFF, verdicts[marked]))


def _are_fragments(reads: Table, kinds: NDArray[np.uint8]) -> NDArray[np.bool_]:
    return (kinds <= Kind.PAIRED) & ~_sets.with_mates(reads)


def _kinds(flags: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """For the metrics, which go by flags alone: a fragment whose mate has no contig counts as paired there."""
    flags = np.ascontiguousarray(flags)
    kinds = np.full(len(flags), Kind.FRAGMENT, np.uint8)
    kinds[flags & np.uint16(Flag.PAIRED | Flag.MATE_UNMAPPED) == np.uint16(Flag.PAIRED)] = Kind.PAIRED
    kinds[flags & np.uint16(_NOT_PRIMARY) != 0] = Kind.NOT_PRIMARY
    kinds[flags & np.uint16(Flag.UNMAPPED) != 0] = Kind.UNMAPPED
    return kinds


def _counted(classes: NDArray[np.int64]) -> Counter[tuple[int, int]]:
    counts = np.bincount(classes)
    return Counter({divmod(own, len(Kind)): int(counts[own]) for own in np.flatnonzero(counts).tolist()})
