"""What duplicate marking counts, and the metrics file, which has the format of Picard's DuplicationMetrics."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mutstore.errors import MutstoreError
from mutstore.reads.bam.header import SamHeader, header_lines

_UNKNOWN_LIBRARY = "Unknown Library"
_MOST_LIBRARIES = 65_535
_COLUMNS = (
    "LIBRARY",
    "UNPAIRED_READS_EXAMINED",
    "READ_PAIRS_EXAMINED",
    "SECONDARY_OR_SUPPLEMENTARY_RDS",
    "UNMAPPED_READS",
    "UNPAIRED_READ_DUPLICATES",
    "READ_PAIR_DUPLICATES",
    "READ_PAIR_OPTICAL_DUPLICATES",
    "PERCENT_DUPLICATION",
    "ESTIMATED_LIBRARY_SIZE",
)


class RecordKind(IntEnum):
    FRAGMENT = 0
    PAIRED = 1
    NOT_PRIMARY = 2
    UNMAPPED = 3


class Libraries(NamedTuple):
    """The libraries of a header's read groups. Only reads of one library can be duplicates of each other."""

    names: list[str]  # sorted; a library's number is its index here
    group_ids: list[bytes]  # sorted
    of_group: NDArray[np.uint16]  # each group's library, and last that of a read without a group

    @staticmethod
    def of(header: SamHeader) -> "Libraries":
        groups = (line for line in header_lines(header.text, "@RG") if "ID" in line)
        by_id = {line["ID"].encode(): line.get("LB") or _UNKNOWN_LIBRARY for line in groups}
        numbers = {name: number for number, name in enumerate(sorted({*by_id.values(), _UNKNOWN_LIBRARY}))}
        if len(numbers) > _MOST_LIBRARIES + 1:
            raise MutstoreError(f"the header names more than {_MOST_LIBRARIES:,} libraries. Mark them in several runs")
        ids = sorted(by_id)
        of_group = [*(numbers[by_id[group_id]] for group_id in ids), numbers[_UNKNOWN_LIBRARY]]
        return Libraries(list(numbers), ids, np.array(of_group, np.uint16))


class DuplicateCounts(NamedTuple):
    records: Counter[tuple[int, int]]  # by library and kind
    marked: Counter[tuple[int, int]]
    orphans: int  # paired reads whose mate is not in the input
    reused_names: int  # names that more than one read or pair has


class SetSizes(NamedTuple):
    """Histograms of the sizes of the sets of pairs, named as Picard's columns are, and the optical duplicates."""

    all_sets: Counter[int]
    optical_sets: Counter[int]
    non_optical_sets: Counter[int]
    optical_by_library: Counter[int]


def set_sizes(sizes: NDArray[np.int64], optical: NDArray[np.int64]) -> SetSizes:
    def counted(values: NDArray[np.int64]) -> Counter[int]:
        distinct, counts = np.unique(values, return_counts=True)
        return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))

    return SetSizes(counted(sizes), counted(optical[optical > 0] + 1), counted(sizes - optical), Counter())


def library_size(pairs: int, distinct: int) -> int | None:
    """The Lander-Waterman estimate of a library's molecules, given that `pairs` held `distinct` different ones."""
    if not 0 < distinct < pairs:
        return None

    def excess(ratio: float) -> float:
        return distinct / (ratio * distinct) - 1 + math.exp(-pairs / (ratio * distinct))

    # Picard's own bisection, step for step, so that the estimate agrees to the last digit.
    low, high = 1.0, 100.0
    while excess(high) > 0:
        high *= 10
    for _ in range(40):
        middle = (low + high) / 2
        if excess(middle) == 0:
            break
        low, high = (middle, high) if excess(middle) > 0 else (low, middle)
    return int(distinct * (low + high) / 2)


def metrics_lines(
    command: str, libraries: Libraries, tallies: Sequence[DuplicateCounts], sets: Sequence[SetSizes]
) -> Iterator[str]:
    records = sum((tally.records for tally in tallies), Counter[tuple[int, int]]())
    marked = sum((tally.marked for tally in tallies), Counter[tuple[int, int]]())
    *histograms, optical = (sum(column, Counter[int]()) for column in zip(*sets, strict=True))
    yield from ("## htsjdk.samtools.metrics.StringHeader", f"# {command}", "")
    yield from ("## METRICS CLASS\tpicard.sam.DuplicationMetrics", "\t".join(_COLUMNS))
    shown = sorted({*libraries.of_group[:-1].tolist(), *(library for library, _ in records)})
    columns: dict[str, dict[int, float]] = {}
    for library in shown:
        fragments, paired, others, unmapped = (records[library, kind] for kind in RecordKind)
        pairs = paired // 2
        duplicate_fragments = marked[library, RecordKind.FRAGMENT]
        duplicate_pairs = marked[library, RecordKind.PAIRED] // 2
        share = (duplicate_fragments + 2 * duplicate_pairs) / max(fragments + 2 * pairs, 1)
        size = library_size(pairs - optical[library], pairs - duplicate_pairs)
        counts = (fragments, pairs, others, unmapped, duplicate_fragments, duplicate_pairs, optical[library])
        yield "\t".join([libraries.names[library], *map(str, counts), _decimal(share), str(size or "")])
        if size and len(shown) == 1:
            # Picard's return on investment: how many times the distinct pairs would grow with so many times the reads.
            expected = {times: size * (1 - math.exp(-(times * pairs) / size)) for times in range(1, 101)}
            columns["CoverageMult"] = {
                times: distinct / (pairs - duplicate_pairs) for times, distinct in expected.items()
            }
    yield ""
    columns |= {
        name: dict(histogram) for name, histogram in zip(SetSizes._fields, histograms, strict=False) if histogram
    }
    if columns:
        yield "## HISTOGRAM\tjava.lang.Double"
        yield "\t".join(["BIN" if "CoverageMult" in columns else "set_size", *columns])
        for key in sorted(set().union(*columns.values())):
            yield "\t".join([f"{key}.0", *(_decimal(column.get(key, 0)) for column in columns.values())])
    yield ""


def _decimal(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
