"""Makes a local file ready to be stored, which for a VCF or BCF means building its index (see vcf_index.py).

The file is stored byte for byte unless an index could not work on it: if it is compressed other than as BGZF, or its
records are out of order. This module also rebuilds an index that has been damaged in the store.
"""

import heapq
import os
import pickle
import re
import secrets
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import IO

import numpy as np
import zstandard

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, StoreError, some_of
from mutstore.files.download import local_copy
from mutstore.files.names import RESULT_PREFIX, uploaded_name
from mutstore.files.vcf_index import PAGE, SPAN, VcfIndex, VcfSummary, read_summaries, source_files
from mutstore.files.versions import FileVersion, NewFile, replace_index
from mutstore.formats.input_files import open_bytes
from mutstore.formats.vcf.header import MalformedVcfError, looks_like_vcf
from mutstore.formats.vcf.records import RawRecord, RecordScanner, text_of
from mutstore.formats.vcf.streams import CHUNK_BYTES, SNIFFED_BYTES, damaged_file, open_vcf, write_vcf_bytes
from mutstore.reads.bam.bgzf import Damage, check_end_marker, is_bgzf, next_block
from mutstore.store.blobs import Blob, DamagedBlobError, blob_is_intact
from mutstore.store.protocol import Store

SPAN_BYTES = 1 << 19  # of records, in each span of an index
PAGE_BYTES = 1 << 18  # of uncompressed text, in each page
RUN_BYTES = 1 << 26  # of records that are sorted in memory at once

_SORT_BATCH_BYTES = 1 << 16
_RECORD_OVERHEAD = 200  # bytes of Python objects for each record being sorted
_NEWLINE_ADDED = (
    "had no line end after its last record, and got one. If the file was cut short there, upload it again whole"
)
_VCF_NAME = re.compile(r"\.(g?vcf|bcf)(\.(b?gz|bz2|xz|zst))?$", re.IGNORECASE)
_OTHER_COMPRESSION = re.compile(r"\.(bz2|xz|zst)$", re.IGNORECASE)
_LAST, _REACH, _BEGIN, _END = 2, 3, 4, 5  # columns of a SPAN

_SortItem = tuple[tuple[int, int], bytes]  # a record's contig rank and POS, and its bytes


class _NeedsRewriting(Exception):
    """The records are out of order, or have a blank line among them, or the last has no line end."""


def prepare_file(path: Path, name: str, scratch: Path, renamed: Mapping[str, str] | None = None) -> NewFile:
    """`renamed` maps a VCF's columns to the store's sample names. The result may have another name than `name`."""
    name = uploaded_name(name)
    if name.startswith(RESULT_PREFIX):
        return NewFile(name, path, is_result=True)
    if not _is_vcf(path, name):
        return NewFile(name, path)
    try:
        return _prepare_vcf(path, name, scratch, renamed or {})
    except MalformedVcfError as fault:
        raise InputError(path, fault.cause, fault.line) from None
    except Damage as damage:
        raise damaged_file(path, damage) from None


def _is_vcf(path: Path, name: str) -> bool:
    """Refuses a file that is named as a VCF and is not one, since queries would pass over it in silence."""
    try:
        with open_bytes(path) as file:
            if looks_like_vcf(file.stream.read(SNIFFED_BYTES)):
                return True
        raise InputError(path, "it does not begin as a VCF or BCF file does. Put its header back, or rename it")
    except InputError:
        if _VCF_NAME.search(name):
            raise
        return False


def _prepare_vcf(path: Path, name: str, scratch: Path, renamed: Mapping[str, str]) -> NewFile:
    with open_vcf(path) as (header, _):
        if header.is_subset_result:
            return NewFile(name, path, is_result=True)
    with path.open("rb") as file:
        start = file.read(SNIFFED_BYTES)
    is_plain = looks_like_vcf(start)
    index_path = scratch / secrets.token_hex(8)
    content = path
    change = ""
    if is_bgzf(start):
        check_end_marker(path)
    elif not is_plain:
        name = _OTHER_COMPRESSION.sub(".gz", name)
        content = index_path.with_suffix(".blocked")
        with open_bytes(path) as original:
            write_vcf_bytes(content, iter(partial(original.stream.read, CHUNK_BYTES), b""), is_plain)
        change = "was compressed again, as BGZF"
    try:
        index = _build_index(content, is_plain, renamed)
    except _NeedsRewriting:
        content = index_path.with_suffix(".sorted")
        with open_vcf(path) as (header, stream):
            scanner = RecordScanner(header)
            records = sorted_records(scanner.read(stream), header.declared(b"contig"), scratch)
            write_vcf_bytes(content, chain([header.raw], records), is_plain)
        change = _NEWLINE_ADDED if scanner.lacks_final_newline else "was put in order"
        index = _build_index(content, is_plain, renamed)
    index_path.write_bytes(index.encoded())
    return NewFile(name, content, index_path, change=change)


def _build_index(path: Path, is_plain: bool, renamed: Mapping[str, str]) -> VcfIndex:
    with open_vcf(path) as (header, stream):
        scanner = RecordScanner(header)
        contigs, spans, record_count = _find_spans(scanner.read(stream), len(header.raw))
    if scanner.lacks_final_newline:
        raise _NeedsRewriting
    samples = [renamed.get(column, column) for column in header.samples]
    if repeated := [sample for sample, count in Counter(samples).items() if count > 1]:
        raise MalformedVcfError(f"several columns would be named {some_of(repeated)}")
    declared = header.declared(b"contig")
    lengths = {text_of(contig): declared.get(contig, {}).get(b"length", b"") for contig in contigs}
    summary = VcfSummary(
        samples=samples,
        contigs=list(lengths),
        records=record_count,
        lengths={contig: int(length) for contig, length in lengths.items() if length.isdigit() and len(length) < 19},
        renamed={column: sample for column, sample in zip(header.samples, samples, strict=True) if column != sample},
        declarations=scanner.missing_declarations(contigs),
        header_size=len(header.raw),
        span_count=len(spans),
    )
    pages = [] if is_plain else _find_pages(path)
    return VcfIndex(summary, np.array(list(map(tuple, spans)), SPAN), np.array(pages, PAGE))


def _find_spans(records: Iterable[RawRecord], offset: int) -> tuple[list[bytes], list[list[int]], int]:
    """The contigs, the rows of SPAN and the number of records. `offset` is where the first record begins."""
    contigs: dict[bytes, None] = {}
    spans: list[list[int]] = []
    span = [0, 0, 0, 0, 0, 0]
    current_contig = None
    record_count = 0
    for contig, position, reach, data in records:
        if contig:
            is_out_of_order = position < span[_LAST] if contig == current_contig else contig in contigs
            # A gap since the last record is a blank line, at which bcftools would stop.
            if is_out_of_order or (spans and offset != span[_END]):
                raise _NeedsRewriting
            if contig != current_contig or offset - span[_BEGIN] >= SPAN_BYTES:
                current_contig = contig
                contigs[contig] = None
                span = [len(contigs) - 1, position, position, reach, offset, offset]
                spans.append(span)
            span[_LAST] = position
            span[_REACH] = max(reach, span[_REACH])
            span[_END] = offset + len(data)
            record_count += 1
        offset += len(data)
    return list(contigs), spans, record_count


def _find_pages(path: Path) -> list[tuple[int, int]]:
    pages = [(0, 0)]
    stored = inflated = 0
    with path.open("rb") as file:
        while block := next_block(file):
            if inflated - pages[-1][1] >= PAGE_BYTES:
                pages.append((stored, inflated))
            stored += len(block)
            inflated += int.from_bytes(block[-4:], "little")  # a gzip block ends with its uncompressed size
    return [*pages, (stored, inflated)]


def sorted_records(records: Iterable[RawRecord], contigs: Iterable[bytes], scratch: Path) -> Iterator[bytes]:
    """Sorts by contig and position in bounded memory. Records at one position keep their order.

    Contigs come in the order given, and then any others in the order in which they were met.
    """
    ranks = {name: rank for rank, name in enumerate(contigs)}
    items = (((ranks.setdefault(contig, len(ranks)), start), data) for contig, start, _, data in records if contig)
    with tempfile.TemporaryFile(dir=scratch) as spill:  # it has no name, so even kill -9 leaves nothing
        runs = [_sort_and_spill(run, spill) for run in _batches(items, RUN_BYTES)]
        yield from (data for _, data in heapq.merge(*runs, key=itemgetter(0)))


def _batches(items: Iterable[_SortItem], most_bytes: int) -> Iterator[list[_SortItem]]:
    """To save memory, one list is filled again for each batch."""
    batch: list[_SortItem] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item[1]) + _RECORD_OVERHEAD
        if size >= most_bytes:
            yield batch
            batch.clear()
            size = 0
    yield batch


def _sort_and_spill(run: list[_SortItem], spill: IO[bytes]) -> Iterator[_SortItem]:
    """Writes the sorted run at once, and returns an iterator that reads it back a batch at a time."""
    run.sort(key=itemgetter(0))
    places = []
    for batch in _batches(run, _SORT_BATCH_BYTES):
        packed = zstandard.compress(pickle.dumps(batch), 1)
        places.append((len(packed), spill.tell()))
        spill.write(packed)
    spill.flush()
    batches = (pickle.loads(zstandard.decompress(os.pread(spill.fileno(), size, offset))) for size, offset in places)
    return chain.from_iterable(batches)


def check_indexes(store: Store, progress: Progress) -> list[tuple[FileVersion, bool]]:
    """Each source VCF, and whether its index was rebuilt. Files beyond repair raise, once the others are mended."""
    files = source_files(store)
    checked = []
    beyond_repair = []
    with progress.task("Checking") as advance:
        for done, file in enumerate(files, 1):
            try:
                checked.append((file, mend_index(store, file)))
            except DamagedBlobError:
                beyond_repair.append(file.name)
            advance(done / len(files))
    if beyond_repair:
        names = ", ".join(beyond_repair)
        raise StoreError(f"damaged in {store.address}: {names}. Upload or load each again, or remove it")
    return checked


def mend_index(store: Store, file: FileVersion) -> bool:
    """Rebuilds a source VCF's index if it is damaged, and says whether it was. Raises if that cannot mend the file."""
    assert file.dimensions
    if blob_is_intact(store, file.dimensions) and blob_is_intact(store, file.content):
        return False
    renamed = {}
    with suppress(DamagedBlobError):
        renamed = read_summaries(store, [file])[0].renamed
    with local_copy(store, file) as path:
        index = prepare_file(path, file.name, path.parent, renamed).dimensions
        # Only the index knew what a load had named the samples. If those names are lost, the new index is a wrong one.
        if not index or Blob.for_file(index).sha256 != file.dimensions.sha256:
            raise DamagedBlobError(file.name)
        replace_index(store, file, index)
    return True
