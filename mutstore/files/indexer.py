"""Makes a local file ready to be stored. A VCF or BCF is indexed, and rewritten only if it must be."""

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
from mutstore.formats.vcf.streams import open_vcf, write_vcf_bytes
from mutstore.reads.bam.bgzf import Damage, check_end_marker, is_bgzf, next_block
from mutstore.store.blobs import Blob, DamagedBlobError, blob_is_intact
from mutstore.store.protocol import Store

# JOINED: Sorts records by contig and position in bounded memory. Those at one position keep their order.


RUN_BYTES = 1 << 26
_BATCH_BYTES = 1 << 16
_OVERHEAD = 200  # bytes of Python objects for each record

_Keyed = tuple[tuple[int, int], bytes]
_key = itemgetter(0)


def sorted_records(records: Iterable[RawRecord], declared: Iterable[bytes], scratch: Path) -> Iterator[bytes]:
    """Contigs follow the header, and those that it lacks come last, as first met."""
    ranks = {name: rank for rank, name in enumerate(declared)}
    keyed = (((ranks.setdefault(contig, len(ranks)), start), data) for contig, start, _, data in records if contig)
    with tempfile.TemporaryFile(dir=scratch) as spill:  # has no name, so even kill -9 leaves nothing
        runs = [_spilled(run, spill) for run in _batches(keyed, RUN_BYTES)]
        yield from (data for _, data in heapq.merge(*runs, key=_key))


def _batches(records: Iterable[_Keyed], most: int) -> Iterator[list[_Keyed]]:
    batch: list[_Keyed] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record[1]) + _OVERHEAD
        if size >= most:
            yield batch
            batch.clear()
            size = 0
    yield batch


def _spilled(run: list[_Keyed], spill: IO[bytes]) -> Iterator[_Keyed]:
    """Writes the run now, and reads it back a batch at a time."""
    run.sort(key=_key)
    places = []
    for batch in _batches(run, _BATCH_BYTES):
        packed = zstandard.compress(pickle.dumps(batch), 1)
        places.append((len(packed), spill.tell()))
        spill.write(packed)
    spill.flush()
    batches = (pickle.loads(zstandard.decompress(os.pread(spill.fileno(), *place))) for place in places)
    return (record for batch in batches for record in batch)


SPAN_BYTES = 1 << 19
PAGE_BYTES = 1 << 18

_UNENDED = "had no line end after its last record, and got one. If the file was cut short there, upload it again whole"
_SNIFFED = 1 << 16
_WRITTEN_AT_ONCE = 1 << 22
_VCF_NAME = re.compile(r"\.(g?vcf|bcf)(\.(b?gz|bz2|xz|zst))?$", re.IGNORECASE)
_OTHER_COMPRESSION = re.compile(r"\.(bz2|xz|zst)$", re.IGNORECASE)


class _OutOfOrder(Exception):
    """Or it has a blank line among its records, or no end to its last line."""


def prepare_file(path: Path, name: str, scratch: Path, renamed: Mapping[str, str] | None = None) -> NewFile:
    """`renamed` maps header columns to the store's sample names. The file may get another name than `name`."""
    name = uploaded_name(name)
    if name.startswith(RESULT_PREFIX):
        return NewFile(name, path, is_result=True)
    if not _is_vcf(path, name):
        return NewFile(name, path)
    try:
        return _indexed(path, name, scratch, renamed or {})
    except MalformedVcfError as fault:
        raise InputError(path, fault.cause, fault.line) from None
    except Damage as damage:
        raise InputError(path, f"the file is truncated or damaged ({damage}). Copy or download it again") from None


def _is_vcf(path: Path, name: str) -> bool:
    """A file that is named as one must be one, or queries would pass over it in silence."""
    try:
        with open_bytes(path) as file:
            if looks_like_vcf(file.stream.read(_SNIFFED)):
                return True
        raise InputError(path, "it does not begin as a VCF or BCF file does. Put its header back, or rename it")
    except InputError:
        if _VCF_NAME.search(name):
            raise
        return False


def _is_result(path: Path) -> bool:
    with open_vcf(path) as (header, _):
        return header.is_subset_result


def _indexed(path: Path, name: str, scratch: Path, renamed: Mapping[str, str]) -> NewFile:
    if _is_result(path):
        return NewFile(name, path, is_result=True)
    with path.open("rb") as file:
        start = file.read(_SNIFFED)
    is_plain, content, stem = looks_like_vcf(start), path, scratch / secrets.token_hex(8)
    change = ""
    if is_bgzf(start):
        check_end_marker(path)
    elif not is_plain:
        change = "was compressed again, as BGZF"
        name, content = _OTHER_COMPRESSION.sub(".gz", name), stem.with_suffix(".blocked")
        with open_bytes(path) as packed:
            write_vcf_bytes(content, iter(partial(packed.stream.read, _WRITTEN_AT_ONCE), b""), is_plain)
    try:
        layout = _layout(content, is_plain, renamed)
    except _OutOfOrder:
        content = stem.with_suffix(".sorted")
        with open_vcf(path) as (header, stream):
            records = RecordScanner(header)
            ordered = sorted_records(records.read(stream), header.declared(b"contig"), scratch)
            write_vcf_bytes(content, chain([header.raw], ordered), is_plain)
        change = _UNENDED if records.lacks_final_newline else "was put in order"
        layout = _layout(content, is_plain, renamed)
    stem.write_bytes(layout.encoded())
    return NewFile(name, content, stem, change=change)


def _layout(path: Path, is_plain: bool, renamed: Mapping[str, str]) -> VcfIndex:
    contigs: dict[bytes, None] = {}
    spans: list[list[int]] = []
    count, current, span = 0, None, [0] * 6
    with open_vcf(path) as (header, stream):
        records, at = RecordScanner(header), len(header.raw)
        for contig, position, reach, data in records.read(stream):
            if contig:
                # A blank line between records would stop bcftools, so it is taken out as well.
                if (position < span[2] if contig == current else contig in contigs) or (spans and at != span[5]):
                    raise _OutOfOrder
                if contig != current or at - span[4] >= SPAN_BYTES:
                    contigs[current := contig] = None
                    spans.append(span := [len(contigs) - 1, position, position, reach, at, at])
                span[2], span[3], span[5] = position, max(reach, span[3]), at + len(data)
                count += 1
            at += len(data)
    if records.lacks_final_newline:
        raise _OutOfOrder
    samples = [renamed.get(column, column) for column in header.samples]
    if repeated := [sample for sample, times in Counter(samples).items() if times > 1]:
        raise MalformedVcfError(f"several columns would be named {some_of(repeated)}")
    declared = header.declared(b"contig")
    lengths = {text_of(contig): declared.get(contig, {}).get(b"length", b"") for contig in contigs}
    description = VcfSummary(
        samples,
        list(lengths),
        count,
        {contig: int(length) for contig, length in lengths.items() if length.isdigit() and len(length) < 19},
        {column: sample for column, sample in zip(header.samples, samples, strict=True) if column != sample},
        records.missing_declarations(list(contigs)),
        len(header.raw),
        len(spans),
    )
    return VcfIndex(
        description, np.array(list(map(tuple, spans)), SPAN), np.array([] if is_plain else _pages(path), PAGE)
    )


def _pages(path: Path) -> list[tuple[int, int]]:
    pages, stored, inflated = [(0, 0)], 0, 0
    with path.open("rb") as file:
        while block := next_block(file):
            if inflated - pages[-1][1] >= PAGE_BYTES:
                pages.append((stored, inflated))
            stored, inflated = stored + len(block), inflated + int.from_bytes(block[-4:], "little")
    return [*pages, (stored, inflated)]


# JOINED: Checks each source VCF and its index against their checksums, and builds a damaged index again.


def check_indexes(store: Store, progress: Progress) -> list[tuple[FileVersion, bool]]:
    """Each source, and whether its index was rebuilt. Raises for those beyond repair, once the others are mended."""
    files, checked, lost = source_files(store), [], []
    with progress.task("Checking") as advance:
        for done, file in enumerate(files, 1):
            try:
                checked.append((file, mend_index(store, file)))
            except DamagedBlobError:
                lost.append(file.name)
            advance(done / len(files))
    if lost:
        raise StoreError(f"damaged in {store.address}: {', '.join(lost)}. Upload or load each again, or remove it")
    return checked


def mend_index(store: Store, file: FileVersion) -> bool:
    assert file.dimensions
    if blob_is_intact(store, file.dimensions) and blob_is_intact(store, file.content):
        return False
    renamed = {}
    with suppress(DamagedBlobError):
        renamed = read_summaries(store, [file])[0].renamed
    with local_copy(store, file) as path:
        index = prepare_file(path, file.name, path.parent, renamed).dimensions
        # Only the index knew what a load had named the samples. An index with other names would be a wrong one.
        if not index or Blob.for_file(index).sha256 != file.dimensions.sha256:
            raise DamagedBlobError(file.name)
        replace_index(store, file, index)
    return True
