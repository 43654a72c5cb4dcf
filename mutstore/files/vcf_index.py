"""What each source VCF holds and where, kept in a blob beside it: a line of JSON, then two tables of numbers."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.files.versions import FileVersion, listed_versions
from mutstore.store.blobs import read_blob, read_first_chunks
from mutstore.store.protocol import Store

# A run of records of one contig: its first and last POS, the last position reached, and its inflated bytes.
SPAN = np.dtype([(name, "<i8") for name in ("contig", "first", "last", "reach", "begin", "end")])
# Where a run of whole BGZF blocks begins, as stored and as inflated. The last row is the file's end.
PAGE = np.dtype([("stored", "<i8"), ("inflated", "<i8")])


class VcfRegion(NamedTuple):
    contig: str
    start: int = 1
    stop: int | None = None  # none for the contig's end


class Dimensions(NamedTuple):
    """What a source VCF holds."""

    samples: list[str]  # in column order, as the store names them
    contigs: list[str]  # those with a record, in the file's order
    records: int


class VcfSummary(NamedTuple):
    samples: list[str]
    contigs: list[str]
    records: int
    lengths: dict[str, int]  # of those contigs, where the header states one
    renamed: dict[str, str]  # header columns whose sample has another name in the store
    declarations: list[str]  # the header lines that the file lacks
    header_size: int
    span_count: int


class VcfIndex(NamedTuple):
    description: VcfSummary
    spans: NDArray[np.void]
    pages: NDArray[np.void]  # none if the file is not compressed

    def encoded(self) -> bytes:
        return json.dumps(self.description).encode() + b"\n" + self.spans.tobytes() + self.pages.tobytes()


def read_vcf_index(store: Store, file: FileVersion) -> VcfIndex:
    assert file.dimensions, f"{file.name} is not a source VCF"
    line, _, tables = b"".join(read_blob(store, file.dimensions)).partition(b"\n")
    description = VcfSummary(*json.loads(line))
    spans = np.frombuffer(tables, SPAN, description.span_count)
    return VcfIndex(description, spans, np.frombuffer(tables[spans.nbytes :], PAGE))


def read_summaries(store: Store, files: Sequence[FileVersion]) -> list[VcfSummary]:
    blobs = [file.dimensions for file in files if file.dimensions]
    found = []
    for file, start in zip(files, read_first_chunks(store, blobs), strict=True):
        line, is_whole, _ = start.partition(b"\n")
        found.append(VcfSummary(*json.loads(line)) if is_whole else read_vcf_index(store, file).description)
    return found


def read_dimensions(store: Store, files: Sequence[FileVersion]) -> list[Dimensions]:
    return [Dimensions(found.samples, found.contigs, found.records) for found in read_summaries(store, files)]


def source_files(store: Store) -> list[FileVersion]:
    return [versions[-1] for versions in listed_versions(store).values() if versions[-1].dimensions]


def source_vcfs(store: Store) -> list[tuple[FileVersion, Dimensions]]:
    """The newest listed version of each source VCF, by name."""
    files = source_files(store)
    return list(zip(files, read_dimensions(store, files), strict=True))
