"""Reads stored files back: whole, or only the chunks that hold some regions of a source VCF."""

import hashlib
import io
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from mutstore.files.vcf_index import VcfIndex, VcfRegion, read_vcf_index
from mutstore.files.versions import FileVersion
from mutstore.formats.output_files import atomic_file
from mutstore.formats.vcf.header import read_header
from mutstore.formats.vcf.records import LAST_POSITION, RecordScanner
from mutstore.reads.bam.bgzf import inflate
from mutstore.scratch import working_folder
from mutstore.store.blobs import BLOB_CHUNK, Blob, DamagedBlobError, read_blob
from mutstore.store.protocol import Store

_Range = tuple[int, int]  # of bytes, without the end


def download_blob(store: Store, blob: Blob, out: BinaryIO) -> None:
    digest = hashlib.sha256()
    for chunk in read_blob(store, blob):
        digest.update(chunk)
        out.write(chunk)
    if digest.hexdigest() != blob.sha256:
        raise DamagedBlobError(f"a file in {store.address} fails its checksum. Upload the file again")


def save_file(store: Store, version: FileVersion, path: Path) -> None:
    """The file appears at `path` only once its checksum has passed."""
    with atomic_file(path) as draft, draft.open("wb") as out:
        download_blob(store, version.content, out)


@contextmanager
def local_copy(store: Store, version: FileVersion) -> Iterator[Path]:
    """A temporary copy. Its folder may be used as scratch space, and is removed afterwards."""
    with working_folder() as folder:
        path = folder / "stored"
        with path.open("wb") as out:
            download_blob(store, version.content, out)
        yield path


def fetch_vcf(store: Store, file: FileVersion, regions: Sequence[VcfRegion] | None, out: BinaryIO) -> int:
    """Writes a full header and at least the records that overlap the regions, or all records, uncompressed.

    Returns how many stored chunks it read.
    """
    index = read_vcf_index(store, file)
    summary = index.summary
    region_set = _RegionSet(summary.contigs, regions)
    spans = []
    byte_ranges = [(0, summary.header_size)]
    for contig, first, last, reach, begin, end in index.spans.tolist():
        if region_set.overlaps(contig, first, reach):
            spans.append((contig, first, last))
            byte_ranges.append((begin, end))
    chunk_count, texts = _read_uncompressed(store, file.content, index, byte_ranges)

    header = read_header(io.BytesIO(next(texts)))
    out.write(header.rewritten(summary.declarations, summary.samples))
    scanner = RecordScanner(header)
    for (contig, first, last), text in zip(spans, texts, strict=True):
        if not region_set.contains(contig, first, last):
            records = scanner.read(io.BytesIO(text))
            text = b"".join(data for _, start, reach, data in records if region_set.overlaps(contig, start, reach))
        out.write(text)
    return chunk_count + (len(file.dimensions.chunks) if file.dimensions else 0)


class _RegionSet:
    """Regions, merged and sorted, by contig number. Each is a base wider than asked, for insertions and telomeres."""

    def __init__(self, contigs: Sequence[str], regions: Sequence[VcfRegion] | None) -> None:
        if regions is None:
            regions = [VcfRegion(contig) for contig in contigs]
        contig_numbers = {name: number for number, name in enumerate(contigs)}
        self._starts: defaultdict[int, list[int]] = defaultdict(list)
        self._stops: defaultdict[int, list[int]] = defaultdict(list)
        for contig, start, stop in sorted(regions, key=lambda region: region.start):
            if contig not in contig_numbers:
                continue
            starts = self._starts[contig_numbers[contig]]
            stops = self._stops[contig_numbers[contig]]
            last = LAST_POSITION if stop is None else max(start, stop) + 1
            if stops and start <= stops[-1]:
                stops[-1] = max(stops[-1], last)
            else:
                starts.append(start - 1)
                stops.append(last)

    def overlaps(self, contig: int, first: int, last: int) -> bool:
        return bisect_left(self._stops[contig], first) < bisect_right(self._starts[contig], last)

    def contains(self, contig: int, first: int, last: int) -> bool:
        return bisect_left(self._stops[contig], last) < bisect_right(self._starts[contig], first)


def _read_uncompressed(
    store: Store, blob: Blob, index: VcfIndex, ranges: Sequence[_Range]
) -> tuple[int, Iterator[bytes]]:
    """How many chunks these ranges of the uncompressed file need, and the bytes of each range."""
    if not len(index.pages):
        return _read_stored(store, blob, ranges)
    stored_offsets = index.pages["stored"].tolist()
    inflated_offsets = index.pages["inflated"].tolist()
    pages = _pieces_covering(inflated_offsets, ranges)
    page_ranges = [(stored_offsets[page], stored_offsets[page + 1]) for page in pages]
    chunk_count, compressed = _read_stored(store, blob, page_ranges)
    pieces = ((inflated_offsets[page], inflate(data).data) for page, data in zip(pages, compressed, strict=True))
    return chunk_count, _cut_ranges(pieces, ranges)


def _read_stored(store: Store, blob: Blob, ranges: Sequence[_Range]) -> tuple[int, Iterator[bytes]]:
    """The same, for ranges of the file as it is stored."""
    numbers = _pieces_covering(range(0, blob.size, BLOB_CHUNK), ranges)
    chunks = zip(numbers, read_blob(store, blob, numbers), strict=True)
    pieces = ((number * BLOB_CHUNK, memoryview(chunk)) for number, chunk in chunks)
    return len(numbers), _cut_ranges(pieces, ranges)


def _pieces_covering(offsets: Sequence[int], ranges: Iterable[_Range]) -> list[int]:
    """Of the pieces that begin at these offsets, the numbers of those that hold a part of a range."""
    numbers: set[int] = set()
    for begin, end in ranges:
        numbers.update(range(bisect_right(offsets, begin) - 1, bisect_left(offsets, end)))
    return sorted(numbers)


def _cut_ranges(pieces: Iterator[tuple[int, memoryview]], ranges: Iterable[_Range]) -> Iterator[bytes]:
    """The bytes of ascending ranges, cut from the pieces that cover them. Each piece comes with its offset."""
    offset, piece = 0, memoryview(b"")
    for begin, end in ranges:
        parts = []
        while begin < end:
            if begin >= offset + len(piece):
                offset, piece = next(pieces)
            parts.append(piece[begin - offset : end - offset])
            begin += len(parts[-1])
        yield b"".join(parts)
