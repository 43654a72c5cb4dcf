"""Reads stored files back: whole, or only the chunks that hold some regions of a VCF."""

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
    """The file appears once its checksum has passed."""
    with atomic_file(path) as draft, draft.open("wb") as out:
        download_blob(store, version.content, out)


@contextmanager
def local_copy(store: Store, version: FileVersion) -> Iterator[Path]:
    """Alone in a folder that is removed afterwards."""
    with working_folder() as folder:
        with (path := folder / "stored").open("wb") as out:
            download_blob(store, version.content, out)
        yield path


def fetch_vcf(store: Store, file: FileVersion, regions: Sequence[VcfRegion] | None, out: BinaryIO) -> int:
    """Writes, uncompressed, a full header and at least the records that overlap the regions. Counts the chunks read."""
    layout = read_vcf_index(store, file)
    description = layout.description
    wanted = _Wanted(description.contigs, regions)
    spans = [span for span in layout.spans.tolist() if wanted.touches(span[0], span[1], span[3])]
    chunks, texts = _inflated(store, file.content, layout, [(0, description.header_size), *(s[4:] for s in spans)])
    header = read_header(io.BytesIO(next(texts)))
    out.write(header.rewritten(description.declarations, description.samples))
    records = RecordScanner(header)
    for (contig, first, last, *_), text in zip(spans, texts, strict=True):
        if not wanted.holds(contig, first, last):
            found = records.read(io.BytesIO(text))
            text = b"".join(data for _, start, reach, data in found if wanted.touches(contig, start, reach))
        out.write(text)
    return chunks + (len(file.dimensions.chunks) if file.dimensions else 0)


class _Wanted:
    """The regions of each contig, by its number, merged. They are a base wider, for insertions and telomeres."""

    def __init__(self, contigs: Sequence[str], regions: Sequence[VcfRegion] | None) -> None:
        numbers = {name: number for number, name in enumerate(contigs)}
        self._starts: defaultdict[int, list[int]] = defaultdict(list)
        self._stops: defaultdict[int, list[int]] = defaultdict(list)
        for contig, start, stop in sorted(
            map(VcfRegion, contigs) if regions is None else regions, key=lambda r: r.start
        ):
            if contig in numbers:
                starts, stops = self._starts[numbers[contig]], self._stops[numbers[contig]]
                last = LAST_POSITION if stop is None else max(start, stop) + 1
                if stops and start <= stops[-1]:
                    stops[-1] = max(stops[-1], last)
                else:
                    starts.append(start - 1)
                    stops.append(last)

    def touches(self, contig: int, first: int, last: int) -> bool:
        return bisect_left(self._stops[contig], first) < bisect_right(self._starts[contig], last)

    def holds(self, contig: int, first: int, last: int) -> bool:
        return bisect_left(self._stops[contig], last) < bisect_right(self._starts[contig], first)


def _inflated(store: Store, blob: Blob, layout: VcfIndex, ranges: Sequence[_Range]) -> tuple[int, Iterator[bytes]]:
    """How many chunks the ranges of the inflated file need, and each range's bytes."""
    if not len(layout.pages):
        return _stored(store, blob, ranges)
    stored, inflated = layout.pages["stored"].tolist(), layout.pages["inflated"].tolist()
    pages = _covering(inflated, ranges)
    chunks, packed = _stored(store, blob, [(stored[page], stored[page + 1]) for page in pages])
    return chunks, _cut(zip((inflated[page] for page in pages), (inflate(p).data for p in packed), strict=True), ranges)


def _stored(store: Store, blob: Blob, ranges: Sequence[_Range]) -> tuple[int, Iterator[bytes]]:
    numbers = _covering(range(0, blob.size, BLOB_CHUNK), ranges)
    chunks = (memoryview(chunk) for chunk in read_blob(store, blob, numbers))
    return len(numbers), _cut(zip((number * BLOB_CHUNK for number in numbers), chunks, strict=True), ranges)


def _covering(offsets: Sequence[int], ranges: Iterable[_Range]) -> list[int]:
    """Which of the pieces that begin at these offsets hold a part of the ranges."""
    return sorted(
        {n for begin, end in ranges for n in range(bisect_right(offsets, begin) - 1, bisect_left(offsets, end))}
    )


def _cut(pieces: Iterator[tuple[int, memoryview]], ranges: Iterable[_Range]) -> Iterator[bytes]:
    """Ascending ranges, from the pieces that cover them, each with its offset."""
    offset, piece = 0, memoryview(b"")
    for begin, end in ranges:
        parts = []
        while begin < end:
            if begin >= offset + len(piece):
                offset, piece = next(pieces)
            parts.append(piece[begin - offset : end - offset])
            begin += len(parts[-1])
        yield b"".join(parts)
