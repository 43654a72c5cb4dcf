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


ENCODINGS = ("illumina", "sanger")

_SAMPLES_IN_RANGE = 32  # sampled ids
_LARGEST_CHUNK = 16 << 20


@dataclass(frozen=True)
class PairingRules:
    """How raw reads are decoded, paired and filtered."""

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
    """What became of the reads. Each number counts reads, not pairs."""

    failed_filter: int = 0
    not_enough_bases: int = 0
    unpaired: int = 0  # for alignment these are kept, and include single-end reads
    dropped: int = 0
    reads: int = 0  # all that came in

    @classmethod
    def total(cls, counters: Iterable["PairingCounts"]) -> "PairingCounts":
        return cls(*map(sum, zip(*counters, strict=True)))


PrqLines = Callable[[Bucket], tuple[bytes, PairingCounts]]  # turns a range of reads into prq text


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
        """The error for one, two or three reads of an id that are not a pair."""
        first, *others = reads
        if not others:
            return self._error(first, "has no mate. Give its mate's file, --warn-if-unpaired, or --num-reads 1")
        places = " and ".join(f"{self.files[file].path}, line {line}" for _, file, line, _ in others)
        if len(others) > 1:
            advice = "Leave out index reads and copies of files"
            return self._error(first, f"is one of more than two with that id: others are at {places}. {advice}")
        read_number, other_number = first[3], others[0][3]
        if read_number and read_number == other_number:
            reason = f"also as read {read_number}"
        else:
            reason = "and nothing shows it is a mate"
        return self._error(first, f"comes again at {places}, {reason}. Leave out copies of files and of reads")

    def _error(self, read: "Described", cause: str) -> InputError:
        name, file, line, _ = read
        return InputError(self.files[file].path, f"the read {name.decode(errors='replace')} {cause}", line)


class PairedReads(NamedTuple):
    """Reads in ranges of ids. Workers are given `lines` and one of the `items`, and pair that range themselves."""

    ranges: ShuffleBuckets[None]
    lines: PrqLines
    size: int  # a rough count of the bytes of all lines
    item_count: int
    encoding_doubts: list[str]  # one for each file that looks like Phred+64, if no encoding was named

    def items(self) -> Iterable[Bucket]:
        """The ranges in order of id, the same on every pass. A range may give no lines."""
        return self.ranges


class _ChunkSummary(NamedTuple):
    size: int  # of its parsed reads
    sampled: list["Described"]
    file_number: int
    lowest_quality: int  # as the bytes are written
    highest_quality: int


_ChunkParser = Callable[[int, TextChunk], SentParcels[_ChunkSummary]]


def pair_reads(
    run: ToolRun, files: Sequence[RawFile], rules: PairingRules, item_size: int | None = None
) -> PairedReads:
    """Reads and checks all files now. A range has about `item_size` bytes: by default, the run's split size."""
    pairer = Pairer(tuple(files), rules)
    bytes_per_sample = max((item_size or run.split_size) // _SAMPLES_IN_RANGE, 1)
    parsed = _parse_files(run, files, partial(_parse_chunk, rules, bytes_per_sample))
    borders = _range_borders(pairer, parsed.summaries)
    ids = b"".join(read_id for read_id, _ in borders)
    id_edges = np.cumsum([0, *(len(read_id) for read_id, _ in borders)], dtype=np.int64)
    send = partial(_send_to_ranges, ids, id_edges, np.array([chunk for _, chunk in borders], np.int64))
    ranges = run.engine.shuffle(send, parsed, len(borders) + 1, run.scratch, releases_gil=True)
    parsed.close()
    size = sum(summary.size for summary in parsed.summaries)
    return PairedReads(ranges, pairer, size, len(borders) + 1, list(_encoding_doubts(files, rules, parsed.summaries)))


def _parse_files(run: ToolRun, files: Sequence[RawFile], parse_chunk: _ChunkParser) -> ShuffleBuckets[_ChunkSummary]:
    """The parsed reads, in a bucket for each chunk. If the text is costly to send, each worker reads a whole file."""
    size = min(run.split_size, _LARGEST_CHUNK)
    if not run.engine.sending_is_costly:
        chunks = read_chunks(files, size, run.progress)
        return run.engine.shuffle(parse_chunk, chunks, None, run.scratch, releases_gil=True)
    buckets = ShuffleBuckets[_ChunkSummary](run.scratch)
    summaries = []
    paths = []
    for parsed in run.engine.map(partial(_parse_file, parse_chunk, size, buckets.folder), enumerate(files)):
        for summary, path in parsed:
            summaries.append(summary)
            paths.append(path)
    return buckets.fill_from_files(summaries, dict(enumerate(paths)), len(paths))


def _parse_file(
    parse_chunk: _ChunkParser, size: int, folder: Path, numbered: tuple[int, RawFile]
) -> list[tuple[_ChunkSummary, Path]]:
    number, file = numbered
    parsed = starmap(parse_chunk, enumerate(read_chunks([file], size, SILENT, number)))
    return [(summary, write_bucket_file(folder, parcels.values())) for summary, parcels in parsed]


def _parse_chunk(
    rules: PairingRules, bytes_per_sample: int, number: int, chunk: TextChunk
) -> SentParcels[_ChunkSummary]:
    reads, lowest, highest = parse(chunk, rules)
    # Ids are sampled at random, since even steps could fall in with a pattern in the file.
    random = np.random.default_rng([chunk.file_number, number])
    offsets = np.sort(random.integers(max(len(reads), 1), size=random.poisson(len(reads) / bytes_per_sample)))
    summary = _ChunkSummary(len(reads), reads_at(reads, offsets), chunk.file_number, lowest, highest)
    return SentParcels(summary, {number: reads})


def _range_borders(pairer: Pairer, summaries: list[_ChunkSummary]) -> list[tuple[bytes, int]]:
    """Each border is an id and the number of a chunk.

    Any number of single reads may share an id, so for those the chunk lets a border fall inside one id.
    """
    sampled = sorted((read[0], chunk, read) for chunk, summary in enumerate(summaries) for read in summary.sampled)
    borders = sampled[_SAMPLES_IN_RANGE::_SAMPLES_IN_RANGE]
    if pairer.rules.num_reads == 1:
        return sorted({(read_id, chunk) for read_id, chunk, _ in borders})
    for _, group in groupby(sampled, itemgetter(0)):
        with_one_id = sorted({read for _, _, read in group})
        if len(with_one_id) > 2:  # refused now, before its range can fill the memory
            raise pairer.refusal(with_one_id[:3])
    return sorted({(read_id, 0) for read_id, _, _ in borders})


def _send_to_ranges(
    ids: bytes, id_edges: NDArray[np.int64], border_chunks: NDArray[np.int64], number: int, parsed: Bucket
) -> SentParcels[None]:
    return SentParcels(None, by_range(b"".join(parsed.parcels()), number, ids, id_edges, border_chunks))


def _encoding_doubts(files: Sequence[RawFile], rules: PairingRules, summaries: list[_ChunkSummary]) -> Iterable[str]:
    """Phred+64 is also valid as Phred+33, where every base would pass a test of quality."""
    for number, group in groupby(summaries, lambda summary: summary.file_number):
        chunks = list(group)
        lowest = min(chunk.lowest_quality for chunk in chunks)
        highest = max(chunk.highest_quality for chunk in chunks)
        looks_like_phred_64 = lowest >= ord(";") and ord("^") <= highest <= ord("j")  # Solexa's scale goes down to -5
        if files[number].form == "fastq" and not rules.encoding and looks_like_phred_64:
            yield (
                f"{files[number].path}: all qualities are from {lowest - 33} to {highest - 33}, as when Phred+64 is "
                'read as Phred+33. If it is Phred+64, give `quality_encoding="illumina"`'
            )
