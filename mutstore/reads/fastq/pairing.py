"""Brings mates together, wherever they lie, by sorting reads into ranges of ids.

One pass parses the text, keeps the reads and samples their ids. The sample gives ranges of equal size, and a second
pass sends each read to its range. A range is then sorted and paired by itself.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, starmap
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.progress import SILENT
from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets, write_bucket_file
from mutstore.errors import InputError
from mutstore.reads.fastq._pairing import Mismatch, by_range, pair, reads_at
from mutstore.reads.fastq._parsing import parse
from mutstore.reads.fastq.files import RawFile, TextChunk, read_chunks
from mutstore.reads.tools.stage import ToolRun

if TYPE_CHECKING:
    from mutstore.reads.fastq._pairing import Described


# JOINED: How raw reads are decoded, paired and filtered, and the counts of what became of them.


ENCODINGS = ("illumina", "sanger")


@dataclass(frozen=True)
class PairingRules:
    min_bases: int = 30
    drop_failed_filter: bool = True
    warn_if_unpaired: bool = False
    encoding: str | None = None  # one of ENCODINGS, or by the format
    traditional_ids: bool = False
    num_reads: int = 2
    # Any FASTQ header is taken, and its first word is the id. Reads without a mate are kept. Bases must be letters.
    for_alignment: bool = False

    def encoding_of(self, form: str) -> str:
        if form == "prq":
            return "sanger"
        return self.encoding or ("illumina" if form == "qseq" else "sanger")


class PairingCounts(NamedTuple):
    """Each counts reads, not pairs."""

    failed_filter: int = 0
    not_enough_bases: int = 0
    unpaired: int = 0  # for alignment these are kept, and include single-end reads
    dropped: int = 0
    reads: int = 0  # all that came in

    @classmethod
    def total(cls, counters: Iterable["PairingCounts"]) -> "PairingCounts":
        return cls(*map(sum, zip(*counters, strict=True)))


_MARKS_IN_RANGE = 32
_LARGEST_CHUNK = 16 << 20

PrqLines = Callable[[Bucket], tuple[bytes, PairingCounts]]  # the prq text of some reads


@dataclass(frozen=True)
class Pairer:
    """Turns a range of reads into prq lines. It pickles, and works without the GIL."""

    files: Sequence[RawFile]
    rules: PairingRules

    def __call__(self, item: Bucket) -> tuple[bytes, PairingCounts]:
        """A single read has its last two fields empty. One read of a pair may have no bases."""
        return self.with_orphans(item)[:2]

    def with_orphans(self, item: Bucket) -> tuple[bytes, PairingCounts, list[str]]:
        """Also a warning for each of the first few reads dropped for want of a mate."""
        try:
            text, counts, orphans = pair(list(item.parcels()), self.rules)
        except Mismatch as mismatch:
            raise self.refusal(mismatch.args) from None
        return text, PairingCounts(*counts), [str(self._error(read, "has no mate, and is dropped")) for read in orphans]

    def refusal(self, reads: Sequence["Described"]) -> InputError:
        """For one, two or three reads of an id that are not a pair."""
        first, *others = reads
        places = " and ".join(f"{self.files[file].path}, line {line}" for _, file, line, _ in others)
        if not others:
            return self._error(first, "has no mate. Give its mate's file, --warn-if-unpaired, or --num-reads 1")
        if len(others) > 1:
            advice = "Leave out index reads and copies of files"
            return self._error(first, f"is one of more than two with that id: others are at {places}. {advice}")
        alike = (
            f"also as read {first[3]}" if first[3] and first[3] == others[0][3] else "and nothing shows it is a mate"
        )
        return self._error(first, f"comes again at {places}, {alike}. Leave out copies of files and of reads")

    def _error(self, read: "Described", cause: str) -> InputError:
        name, file, line, _ = read
        return InputError(self.files[file].path, f"the read {name.decode(errors='replace')} {cause}", line)


class PairedReads(NamedTuple):
    """It stays with the caller. Workers get `lines` and the items."""

    ranges: ShuffleBuckets[None]
    lines: PrqLines
    size: int  # a rough count of the bytes of all lines
    item_count: int
    encoding_doubts: list[str]  # one for each file that looks like Phred+64, if no encoding was named

    def items(self) -> Iterable[Bucket]:
        """In order of id, the same on every pass. An item may give no lines."""
        return self.ranges


class _Parsed(NamedTuple):
    size: int
    marks: list["Described"]
    file_number: int
    lowest: int  # of the bytes of the qualities
    highest: int


_Parser = Callable[[int, TextChunk], SentParcels[_Parsed]]


def pair_reads(
    run: ToolRun, files: Sequence[RawFile], rules: PairingRules, item_size: int | None = None
) -> PairedReads:
    """Reads and checks all files now. An item has about `item_size` bytes: by default, the run's split size."""
    pairer = Pairer(tuple(files), rules)
    step = max((item_size or run.split_size) // _MARKS_IN_RANGE, 1)
    kept = _kept(run, files, partial(_parsed, rules, step))
    bounds = _bounds(pairer, kept.summaries)
    ids = b"".join(name for name, _ in bounds)
    edges = np.cumsum([0, *(len(name) for name, _ in bounds)], dtype=np.int64)
    send = partial(_sent, ids, edges, np.array([chunk for _, chunk in bounds], np.int64))
    ranges = run.engine.shuffle(send, kept, len(bounds) + 1, run.scratch, releases_gil=True)
    kept.close()
    size = sum(summary.size for summary in kept.summaries)
    return PairedReads(ranges, pairer, size, len(bounds) + 1, list(_encoding_doubts(files, rules, kept.summaries)))


def _kept(run: ToolRun, files: Sequence[RawFile], parsed: _Parser) -> ShuffleBuckets[_Parsed]:
    """A bucket for each chunk. On a cluster executors read the files, so that no text passes through the driver."""
    size = min(run.split_size, _LARGEST_CHUNK)
    if not run.engine.sending_is_costly:
        return run.engine.shuffle(parsed, read_chunks(files, size, run.progress), None, run.scratch, releases_gil=True)
    kept = ShuffleBuckets[_Parsed](run.scratch)
    found = [
        own for some in run.engine.map(partial(_of_file, parsed, size, kept.folder), enumerate(files)) for own in some
    ]
    return kept.filled([summary for summary, _ in found], dict(enumerate(path for _, path in found)), len(found))


def _of_file(parsed: _Parser, size: int, folder: Path, numbered: tuple[int, RawFile]) -> list[tuple[_Parsed, Path]]:
    sent = starmap(parsed, enumerate(read_chunks([numbered[1]], size, SILENT, numbered[0])))
    return [(summary, write_bucket_file(folder, parcels.values())) for summary, parcels in sent]


def _parsed(rules: PairingRules, step: int, number: int, chunk: TextChunk) -> SentParcels[_Parsed]:
    reads, lowest, highest = parse(chunk, rules)
    # At random, since evenly spaced marks could fall in step with a pattern in the file.
    random = np.random.default_rng([chunk.file_number, number])
    offsets = np.sort(random.integers(max(len(reads), 1), size=random.poisson(len(reads) / step)))
    return SentParcels(
        _Parsed(len(reads), reads_at(reads, offsets), chunk.file_number, lowest, highest), {number: reads}
    )


def _bounds(pairer: Pairer, summaries: list[_Parsed]) -> list[tuple[bytes, int]]:
    """Each is an id and a chunk. Reads that stand alone may share an id in any number, so their piles are cut too."""
    marks = sorted((read[0], chunk, read) for chunk, summary in enumerate(summaries) for read in summary.marks)
    if pairer.rules.num_reads == 1:
        return sorted({(name, chunk) for name, chunk, _ in marks[_MARKS_IN_RANGE::_MARKS_IN_RANGE]})
    for _, own in groupby(marks, itemgetter(0)):
        if len(pile := sorted({read for _, _, read in own})) > 2:  # refused now, before it can fill the memory
            raise pairer.refusal(pile[:3])
    return sorted({(name, 0) for name, _, _ in marks[_MARKS_IN_RANGE::_MARKS_IN_RANGE]})


def _sent(
    ids: bytes, edges: NDArray[np.int64], of_chunks: NDArray[np.int64], number: int, kept: Bucket
) -> SentParcels[None]:
    return SentParcels(None, by_range(b"".join(kept.parcels()), number, ids, edges, of_chunks))


def _encoding_doubts(files: Sequence[RawFile], rules: PairingRules, summaries: list[_Parsed]) -> Iterable[str]:
    """Phred+64 is also valid as Phred+33, where every base would pass a test of quality."""
    for number, group in groupby(summaries, lambda summary: summary.file_number):
        own = list(group)
        lowest, highest = min(each.lowest for each in own), max(each.highest for each in own)
        if (
            files[number].form == "fastq"
            and not rules.encoding
            and lowest >= ord(";")  # Solexa's scale goes down to -5
            and ord("^") <= highest <= ord("j")
        ):
            yield (
                f"{files[number].path}: all qualities are from {lowest - 33} to {highest - 33}, as when Phred+64 is "
                'read as Phred+33. If it is Phred+64, give `quality_encoding="illumina"`'
            )
