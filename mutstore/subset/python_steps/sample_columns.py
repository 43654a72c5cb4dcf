"""Gives each sample one column, in order: joins those that a merge gave several, and fills in those with none.

It runs as a step, on VCF text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import BinaryIO

from mutstore.errors import MutstoreError

_INFO, _FORMAT, _FIRST_SAMPLE = 7, 8, 9
_GT = b'##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
_SUMMED = (b"DP", b"DP4")  # by bcftools merge


def arrange_columns(
    source: BinaryIO, sink: BinaryIO, columns: list[str], wanted: list[str], selected: list[str]
) -> None:
    """`columns` names the input's samples. Two different calls are an error for the `selected` only."""
    places = defaultdict(list)
    for place, name in enumerate(columns, _FIRST_SAMPLE):
        places[name].append(place)
    picks = [*range(_FIRST_SAMPLE), *(places[name][0] if name in places else -1 for name in wanted)]
    shared, judged = {name: own for name, own in places.items() if len(own) > 1}, set(selected)
    declares_gt = False
    for line in source:
        if line.startswith(b"#CHROM"):
            titles = [*line.rstrip(b"\n").split(b"\t")[:_FORMAT], b"FORMAT", *(name.encode() for name in wanted)]
            sink.write((b"" if declares_gt else _GT) + b"\t".join(titles) + b"\n")
            break
        declares_gt |= line.startswith(b"##FORMAT=<ID=GT,")
        sink.write(line)
    for line in source:
        cells = line.rstrip(b"\n").split(b"\t")
        if cells[_FORMAT : _FORMAT + 1] in ([], [b"."]):
            cells[_FORMAT:] = [b"GT", *[b"./."] * len(columns)]
        keys = cells[_FORMAT].split(b":")
        has_gt = keys[0] == b"GT"
        called_twice = [_join(cells, own, has_gt, name, name in judged) for name, own in shared.items()]
        cells.append(b":".join([b"./." if has_gt else b".", *[b"."] * (len(keys) - 1)]))
        cells = [cells[pick] for pick in picks]
        if any(called_twice):
            cells[_INFO] = _recounted(cells, has_gt)
        sink.write(b"\t".join(cells) + b"\n")


def _join(cells: list[bytes], places: Sequence[int], has_gt: bool, name: str, is_judged: bool) -> bool:
    """Puts the fullest call in the sample's first column, and says whether it had several."""
    filled = [cells[place] for place in places if cells[place].strip(b"./|:,")]
    calls = [cell for cell in filled if _called(cell)] if has_gt else filled
    if len(calls) < 2:
        cells[places[0]] = (calls or filled or [cells[places[0]]])[0]
        return False
    best = cells[places[0]] = max(calls, key=lambda cell: len(_called(cell))) if has_gt else calls[0]
    for other in calls if is_judged else ():
        if other != best and not (has_gt and _agree(best, other)):
            contig, position, _, ref, alt = (cell.decode(errors="replace") for cell in cells[:5])
            raise MutstoreError(
                f"sample {name} has two different calls at {contig}:{position} {ref}>{alt}: {best.decode()} in one "
                f"file and {other.decode()} in another. Leave the sample out, or remove a file with: mutstore files rm"
            )
    return True


def _agree(fullest: bytes, other: bytes) -> bool:
    """Phase aside: it is relative to a block, which each file draws for itself."""
    return len(_alleles(_gt(fullest))) == len(_alleles(_gt(other))) and not (
        Counter(_called(other)) - Counter(_called(fullest))
    )


def _gt(cell: bytes) -> bytes:
    return cell.partition(b":")[0]


@lru_cache(1 << 12)
def _alleles(genotype: bytes) -> list[bytes]:
    return re.findall(rb"\d+|\.", genotype)


def _called(cell: bytes) -> list[bytes]:
    return [allele for allele in _alleles(_gt(cell)) if allele != b"."]


def _recounted(cells: list[bytes], has_gt: bool) -> bytes:
    """INFO with each sample counted once. A sum that may hold one twice cannot be put right, so it is left out."""
    counts: Counter[int] = Counter()
    for genotype, times in Counter(map(_gt, cells[_FIRST_SAMPLE:] if has_gt else ())).items():
        for allele in _called(genotype):
            counts[int(allele)] += times
    alts = range(1, cells[4].count(b",") + 2)
    fresh = {b"AC": b"AC=" + b",".join(b"%d" % counts[alt] for alt in alts), b"AN": b"AN=%d" % counts.total()}
    fields = [(field.partition(b"=")[0], field) for field in cells[_INFO].split(b";")]
    return b";".join(fresh.get(key, field) if has_gt else field for key, field in fields if key not in _SUMMED) or b"."
