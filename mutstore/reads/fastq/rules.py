"""How raw reads are decoded, paired and filtered, and the counts of what became of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

ENCODINGS = ("illumina", "sanger")


@dataclass(frozen=True)
class PairingRules:
    min_bases: int = 30
    drop_failed_filter: bool = True
    warn_if_unpaired: bool = False
    encoding: str | None = None  # one of ENCODINGS, or by the format
    traditional_ids: bool = False
    num_reads: int = 2
    # Any FASTQ header is taken, and its first word is the id. Reads without a mate are kept. Bases must be letters.
    for_alignment: bool = False

    def encoding_of(self, form: str) -> str:
        if form == "prq":
            return "sanger"
        return self.encoding or ("illumina" if form == "qseq" else "sanger")


class Counters(NamedTuple):
    """Each counts reads, not pairs."""

    failed_filter: int = 0
    not_enough_bases: int = 0
    unpaired: int = 0  # for alignment these are kept, and include single-end reads
    dropped: int = 0
    reads: int = 0  # all that came in

    @classmethod
    def total(cls, counters: Iterable["Counters"]) -> "Counters":
        return cls(*map(sum, zip(*counters, strict=True)))
