"""The index of a source VCF: which samples and contigs the file has, and where each stretch of its records lies.

A source VCF is a stored file that subset jobs read. Its index is a blob beside it, made of a line of JSON
(`VcfSummary`), a table of spans and a table of pages. `indexer` builds it, and `download` reads regions by it.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.files.versions import FileVersion, listed_versions
from mutstore.store.blobs import read_blob, read_first_chunks
from mutstore.store.protocol import Store

# A run of records on one contig: the contig's number, the first and last POS, the last position that any of the records
# reaches, and the range of their bytes in the uncompressed file.
SPAN = np.dtype([(name, "<i8") for name in ("contig", "first", "last", "reach", "begin", "end")])
# A run of whole BGZF blocks: where it begins in the stored file and in the uncompressed one. A last row has the ends.
PAGE = np.dtype([("stored", "<i8"), ("inflated", "<i8")])


class VcfRegion(NamedTuple):
    """A region as bcftools takes it: counted from 1, with both ends included."""

    contig: str
    start: int = 1
    stop: int | None = None  # None for the contig's end


class Dimensions(NamedTuple):
    """What `mutstore dimensions` shows of a source VCF."""

    samples: list[str]  # in column order, as the store names them
    contigs: list[str]  # those with a record, in the file's order
    records: int


class VcfSummary(NamedTuple):
    """The first line of an index. It is stored as a list, so the order of the fields is fixed."""

    samples: list[str]
    contigs: list[str]
    records: int
    lengths: dict[str, int]  # of those contigs, where the header states one
    renamed: dict[str, str]  # for each column whose sample has another name in the store, that name
    declarations: list[str]  # header lines that the file lacks and bcftools needs
    header_size: int  # bytes
    span_count: int

    @staticmethod
    def from_json(line: bytes) -> "VcfSummary":
        return VcfSummary(*json.loads(line))


class VcfIndex(NamedTuple):
    summary: VcfSummary
    spans: NDArray[np.void]
    pages: NDArray[np.void]  # empty if the file is not compressed

    def encoded(self) -> bytes:
        return json.dumps(self.summary).encode() + b"\n" + self.spans.tobytes() + self.pages.tobytes()


def read_vcf_index(store: Store, file: FileVersion) -> VcfIndex:
    assert file.dimensions, f"{file.name} is not a source VCF"
    line, _, tables = b"".join(read_blob(store, file.dimensions)).partition(b"\n")
    summary = VcfSummary.from_json(line)
    spans = np.frombuffer(tables, SPAN, summary.span_count)
    return VcfIndex(summary, spans, np.frombuffer(tables[spans.nbytes :], PAGE))


def read_summaries(store: Store, files: Sequence[FileVersion]) -> list[VcfSummary]:
    """For source VCFs. Only the first chunk of each index is read, unless its summary is longer than that."""
    first_chunks = read_first_chunks(store, [file.dimensions for file in files if file.dimensions])
    summaries = []
    for file, chunk in zip(files, first_chunks, strict=True):
        line, newline, _ = chunk.partition(b"\n")
        summaries.append(VcfSummary.from_json(line) if newline else read_vcf_index(store, file).summary)
    return summaries


def read_dimensions(store: Store, files: Sequence[FileVersion]) -> list[Dimensions]:
    return [Dimensions(summary.samples, summary.contigs, summary.records) for summary in read_summaries(store, files)]


def source_files(store: Store) -> list[FileVersion]:
    """The newest listed version of each source VCF, in order of name."""
    return [versions[-1] for versions in listed_versions(store).values() if versions[-1].dimensions]


def source_vcfs(store: Store) -> list[tuple[FileVersion, Dimensions]]:
    """As `source_files`, each with its dimensions."""
    files = source_files(store)
    return list(zip(files, read_dimensions(store, files), strict=True))
