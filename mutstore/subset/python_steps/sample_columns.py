"""A step that gives each sample exactly one column of a VCF, in the order asked for.

`bcftools merge` gives a sample a column for each file that has it, and these are joined. A sample whose files were not
read, because they have no record in the regions, gets a column of missing calls.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import BinaryIO

from mutstore.errors import MutstoreError

_ALT, _INFO, _FORMAT, _FIRST_SAMPLE = 4, 7, 8, 9
_GT_DECLARATION = b'##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
_SUMMED_BY_MERGE = (b"DP", b"DP4")  # INFO tags


def arrange_columns(
    source: BinaryIO, sink: BinaryIO, input_samples: list[str], output_samples: list[str], selected: list[str]
) -> None:
    """Two files that disagree about a sample's call are an error only if that sample is `selected`."""
    columns_of = defaultdict(list)
    for column, name in enumerate(input_samples, _FIRST_SAMPLE):
        columns_of[name].append(column)
    repeated = {name: columns for name, columns in columns_of.items() if len(columns) > 1}
    must_agree = set(selected)
    # -1 picks the missing call that is put at the end of each record.
    picks = [*range(_FIRST_SAMPLE), *(columns_of[name][0] if name in columns_of else -1 for name in output_samples)]

    _copy_header(source, sink, output_samples)
    for line in source:
        cells = line.rstrip(b"\n").split(b"\t")
        if len(cells) <= _FORMAT or cells[_FORMAT] == b".":
            cells[_FORMAT:] = [b"GT", *[b"./."] * len(input_samples)]
        keys = cells[_FORMAT].split(b":")
        has_gt = keys[0] == b"GT"
        was_called_twice = False
        for name, columns in repeated.items():
            was_called_twice |= _join_calls(cells, columns, has_gt, name, name in must_agree)
        cells.append(b":".join([b"./." if has_gt else b".", *[b"."] * (len(keys) - 1)]))
        cells = [cells[pick] for pick in picks]
        if was_called_twice:
            cells[_INFO] = _recounted_info(cells, has_gt)
        sink.write(b"\t".join(cells) + b"\n")


def _copy_header(source: BinaryIO, sink: BinaryIO, samples: list[str]) -> None:
    declares_gt = False
    for line in source:
        if line.startswith(b"#CHROM"):
            if not declares_gt:
                sink.write(_GT_DECLARATION)
            titles = [*line.rstrip(b"\n").split(b"\t")[:_FORMAT], b"FORMAT", *(name.encode() for name in samples)]
            sink.write(b"\t".join(titles) + b"\n")
            return
        declares_gt |= line.startswith(b"##FORMAT=<ID=GT,")
        sink.write(line)


def _join_calls(cells: list[bytes], columns: Sequence[int], has_gt: bool, name: str, must_agree: bool) -> bool:
    """Puts a sample's fullest call in the first of its columns. Returns whether it had several calls."""
    filled = [cells[column] for column in columns if cells[column].strip(b"./|:,")]
    calls = [cell for cell in filled if _called_alleles(cell)] if has_gt else filled
    if len(calls) < 2:
        if filled:
            cells[columns[0]] = (calls or filled)[0]
        return False
    fullest = max(calls, key=lambda cell: len(_called_alleles(cell))) if has_gt else calls[0]
    cells[columns[0]] = fullest
    for other in calls:
        if must_agree and other != fullest and not (has_gt and _genotypes_agree(fullest, other)):
            contig, position, _, ref, alt = (cell.decode(errors="replace") for cell in cells[:5])
            raise MutstoreError(
                f"sample {name} has two different calls at {contig}:{position} {ref}>{alt}: {fullest.decode()} in one "
                f"file and {other.decode()} in another. Leave the sample out, or remove a file with: mutstore files rm"
            )
    return True


def _genotypes_agree(fullest: bytes, other: bytes) -> bool:
    """Phase is ignored: it holds only within a block, and each file draws its own blocks."""
    if len(_alleles(_genotype(fullest))) != len(_alleles(_genotype(other))):
        return False
    return Counter(_called_alleles(other)) <= Counter(_called_alleles(fullest))


def _genotype(cell: bytes) -> bytes:
    return cell.partition(b":")[0]


@lru_cache(1 << 12)
def _alleles(genotype: bytes) -> list[bytes]:
    return re.findall(rb"\d+|\.", genotype)


def _called_alleles(cell: bytes) -> list[bytes]:
    return [allele for allele in _alleles(_genotype(cell)) if allele != b"."]


def _recounted_info(cells: list[bytes], has_gt: bool) -> bytes:
    """INFO with each sample counted once in AC and AN. A depth that may count one twice cannot be mended, and goes."""
    recounted = {}
    if has_gt:
        copies: Counter[int] = Counter()
        for genotype, sample_count in Counter(map(_genotype, cells[_FIRST_SAMPLE:])).items():
            for allele in _called_alleles(genotype):
                copies[int(allele)] += sample_count
        alts = range(1, cells[_ALT].count(b",") + 2)
        recounted[b"AC"] = b"AC=" + b",".join(b"%d" % copies[alt] for alt in alts)
        recounted[b"AN"] = b"AN=%d" % copies.total()
    items = [(item.partition(b"=")[0], item) for item in cells[_INFO].split(b";")]
    return b";".join(recounted.get(tag, item) for tag, item in items if tag not in _SUMMED_BY_MERGE) or b"."
