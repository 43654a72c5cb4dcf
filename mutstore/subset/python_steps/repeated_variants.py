"""A step that refuses to concatenate two files of the same samples if both have a record of the same variant."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

from pysam import VariantFile

from mutstore.errors import MutstoreError

_PLACEHOLDER_ALTS = {"*", "<*>", "<NON_REF>"}

_Variant = tuple[str, str, int]  # REF, ALT and the record's end, which tells symbolic alleles apart


def refuse_repeats(_source: BinaryIO, _sink: BinaryIO, labels: Mapping[str, str], trimmed: bool) -> None:
    """`labels` maps each indexed BCF in the job's folder to what a message calls it.

    `trimmed` says that the pipe has taken unused ALT alleles out of the records.
    """
    files_by_contig = defaultdict(list)
    for name, label in labels.items():
        file = VariantFile(name, drop_samples=True)
        for contig in map(str, file.header.contigs):
            if next(file.fetch(contig), None):
                files_by_contig[contig].append((file, label))
    for contig, files in files_by_contig.items():
        if len(files) == 1:
            continue
        variants = heapq.merge(*(_variants(file, contig, label, trimmed) for file, label in files), key=itemgetter(0))
        for position, at_position in groupby(variants, itemgetter(0)):
            first_file: dict[_Variant, str] = {}
            for _, variant, label in at_position:
                if first_file.setdefault(variant, label) != label:
                    ref, alt, _end = variant
                    raise MutstoreError(
                        f"the variant {contig}:{position} {ref}>{alt} is repeated: {first_file[variant]} and "
                        f"{label} both hold it, for the same samples or for none. "
                        "Remove one with: mutstore files rm NAME"
                    )


def _variants(file: VariantFile, contig: str, label: str, trimmed: bool) -> Iterator[tuple[int, _Variant, str]]:
    for record in file.fetch(contig):
        alts = [alt.upper() for alt in record.alts or () if alt not in _PLACEHOLDER_ALTS]
        # A record with no ALT can be repeated too. But those that were trimmed of every ALT only look alike.
        if not alts and not trimmed:
            alts = ["."]
        for alt in alts:
            yield record.pos, ((record.ref or "").upper(), alt, record.stop), label
