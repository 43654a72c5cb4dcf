"""Turns aligned records back into the fragments that the machine read."""

from collections import defaultdict
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.shuffle import Bucket, Sent
from mutstore.reads.bam import _records
from mutstore.reads.bam.batch import Batch, Flag
from mutstore.reads.fastq.pairing import Paired
from mutstore.reads.fastq.rules import Counters
from mutstore.reads.tools import _fastq
from mutstore.reads.tools.stage import Stage, batch_in, parcel_of

_LEAST_TASK, _TASKS_FOR_WORKER = 1 << 18, 4
_NO_READ = b"\t"


class Library(NamedTuple):
    ids: list[bytes]  # of all the file's read groups, sorted
    is_member: NDArray[np.bool_]  # for each of those, and last for the reads of none

    def groups(self, batch: Batch) -> NDArray[np.int32]:
        return _records.read_groups(batch.data, batch.records, self.ids)

    def reads(self, batch: Batch) -> Batch:
        """One record for each of its reads, mapped or not."""
        batch = batch.where(~batch.has(Flag.SECONDARY | Flag.SUPPLEMENTARY | Flag.FAILED))
        return batch.where(self.is_member[self.groups(batch)] & (batch.records["bases"] > 0))


def fragments_of(stage: Stage, library: Library, size: int, with_duplicates: bool) -> Paired:
    """`size` is that of the library's records."""
    run = stage.run
    task_size = min(max(size // (_TASKS_FOR_WORKER * run.engine.workers), _LEAST_TASK), run.split_size)
    count = size // task_size + 1
    shuffled = stage.shuffle(partial(_by_name, library, count), count)
    lines = partial(_lines, library, len(stage.header.contigs), with_duplicates)
    return Paired(shuffled, lines, size, count, [])


def _by_name(library: Library, count: int, _: int, batch: Batch) -> Sent[None]:
    """Into ranges of hashes, so that the fragments come in one order whatever the number of buckets."""
    batch = library.reads(batch)
    buckets = (_records.name_hashes(batch.data, batch.records) & np.uint64(0xFFFFFFFF)) * np.uint64(count) >> 32
    return Sent(None, {n: parcel_of(batch.where(buckets == n).to_bytes()) for n in np.unique(buckets).tolist()})


def _lines(library: Library, contigs: int, with_duplicates: bool, bucket: Bucket) -> tuple[bytes, Counters]:
    """As prq. Unlike in raw reads, a name may come any number of times."""
    batch = batch_in(contigs, bucket)
    hashes = _records.name_hashes(batch.data, batch.records) & np.uint64(0xFFFFFFFF)
    batch = batch._replace(records=batch.records[np.argsort(hashes, kind="stable")])
    text = _fastq.fastq(batch.data, batch.records, 0)[0].tobytes().split(b"\n")
    rows = zip(text[::4], text[1::4], text[3::4], batch.records["flag"].tolist(), library.groups(batch), strict=False)
    by_name: defaultdict[bytes, tuple[list[bytes], ...]] = defaultdict(lambda: ([], [], []))
    duplicates = set()
    for title, bases, qualities, flag, group in rows:
        name = b"%s/%d" % (title[1:].partition(b" ")[0], group)
        by_name[name][bool(flag & Flag.SECOND) if flag & Flag.PAIRED else 2].append(b"%s\t%s" % (bases, qualities))
        if flag & Flag.DUPLICATE and not with_duplicates:
            duplicates.add(name)  # an unmapped mate may lack the flag
    lines = []
    for name, (firsts, seconds, singles) in by_name.items():
        if name not in duplicates:
            fragments = [*zip_longest(firsts, seconds, fillvalue=_NO_READ), *((read, _NO_READ) for read in singles)]
            lines += [b"%s/%d\t%s\t%s\n" % (name, number, *reads) for number, reads in enumerate(fragments)]
    return b"".join(lines), Counters()
