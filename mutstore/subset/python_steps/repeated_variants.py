"""Finds a variant that two files with the same samples both hold. It runs as a step, in the job's folder."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

from pysam import VariantFile

from mutstore.errors import MutstoreError

_STAND_INS = {"*", "<*>", "<NON_REF>"}

Variant = tuple[str, str, int]  # REF, ALT and the end, which tells symbolic alleles apart


def refuse_repeats(_source: BinaryIO, _sink: BinaryIO, labels: Mapping[str, str], trimmed: bool) -> None:
    holders = defaultdict(list)
    for name, label in labels.items():
        file = VariantFile(name, drop_samples=True)
        for contig in map(str, file.header.contigs):
            if next(file.fetch(contig), None):
                holders[contig].append((file, label))
    for contig, own in holders.items():
        if len(own) == 1:
            continue
        variants = heapq.merge(*(_variants(file, contig, label, trimmed) for file, label in own), key=itemgetter(0))
        for position, here in groupby(variants, itemgetter(0)):
            first: dict[Variant, str] = {}
            for _, variant, label in here:
                if first.setdefault(variant, label) != label:
                    raise MutstoreError(
                        f"the variant {contig}:{position} {variant[0]}>{variant[1]} is repeated: {first[variant]} and "
                        f"{label} both hold it, for the same samples or for none. "
                        "Remove one with: mutstore files rm NAME"
                    )


def _variants(file: VariantFile, contig: str, label: str, trimmed: bool) -> Iterator[tuple[int, Variant, str]]:
    for record in file.fetch(contig):
        alts = [alt.upper() for alt in record.alts or () if alt not in _STAND_INS]
        # Records that were trimmed of every ALT look alike, though they were different variants.
        for alt in alts or ([] if trimmed else ["."]):
            yield record.pos, ((record.ref or "").upper(), alt, record.stop), label
