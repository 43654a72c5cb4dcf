"""Whose reads a file holds, by its read groups and barcodes."""

import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.generic_names import is_generic
from mutstore.reads.bam.header import SamHeader, header_lines

Label = tuple[bytes, bytes, bytes]  # a record's RG, BC and bc, as `_fastq.labels` gives them

_PLACEHOLDER = re.compile(r"none|nosm|unnamedsample|no_sample(_id)?", re.IGNORECASE)
_NAMED_BARCODE = re.compile(r"(?<![a-z])(barcode\d+|unclassified|Ion[A-Za-z]+_\d+)$")
_INDEX = re.compile(r"[ACGTN]+([-+][ACGTN]+)*")
_MISREAD_IN_INDEX = 2  # the most that demultiplexers forgive
_MOST_STRAY_INDEXES = 0.01
_SPLIT_IT = "Split it by sample first, as with dorado demux, lima --split or samtools split"


class Owner(NamedTuple):
    sample: str  # empty if the file does not say
    barcode: str

    def __str__(self) -> str:
        return " ".join(dict.fromkeys(filter(None, self))) or "reads of no sample"


class Owners:
    def __init__(self, header: SamHeader) -> None:
        self.groups = {line["ID"]: line for line in header_lines(header.text, "@RG") if "ID" in line}
        platforms = {line.get("PL", "").upper() for line in self.groups.values()}
        programs = {line.get("PN", "").lower() for line in header_lines(header.text, "@PG")}
        self.is_nanopore = "ONT" in platforms or not programs.isdisjoint({"dorado", "minknow", "guppy"})

    def group_of(self, label: Label) -> Mapping[str, str]:
        return self.groups.get(_text(label[0]), {"ID": _text(label[0])})

    def by_header(self) -> Owner:
        """For a file without reads, such as a blank's."""
        owners = {self.owner_of((b"Z%s\0" % group.encode(), b"", b"")) for group in self.groups}
        return owners.pop() if len(owners) == 1 else Owner("", "")

    def owner_of(self, label: Label) -> Owner:
        group, stated = self.group_of(label), _text(label[1])
        sample = group.get("SM", "")
        sample = "" if is_generic(sample) or _PLACEHOLDER.fullmatch(sample) else sample
        if label[2].startswith(b"BS\2\0\0\0"):  # PacBio's, as the numbers of the two ends' barcodes
            return Owner(sample, "bc {}--{}".format(*sorted(struct.unpack("<HH", label[2][6:]))))
        # An index as it was read has errors, so it is judged apart.
        named = "" if _INDEX.fullmatch(stated) else stated
        known = next(filter(None, map(_NAMED_BARCODE.search, (named, group["ID"], group.get("PU", "")))), None)
        barcode = known[1] if known else named
        alias = group.get("al") or ("" if known else named)
        if self.is_nanopore and (barcode or alias):  # SM may be the whole run's
            return Owner("" if _NAMED_BARCODE.search(alias) else alias, barcode or alias)
        return Owner(sample, barcode or ("" if sample else group.get("BC", "")))


def check_one(path: Path, owners: Collection[Owner]) -> None:
    if len(owners) > 1:
        names = some_of(sorted(map(str, owners)))
        raise InputError(path, f"it holds the reads of several samples: {names}. {_SPLIT_IT}")


def indexes_in(labels: Mapping[Label, int]) -> Iterator[tuple[str, str, int]]:
    """The read group, index and number of reads."""
    for label, count in labels.items():
        if _INDEX.fullmatch(index := _text(label[1])):
            yield _text(label[0]), index, count


def check_indexes(path: Path, indexes: Counter[str]) -> None:
    """Refuses a read group that was not demultiplexed."""
    ranked = [index for index, _ in indexes.most_common()]
    strays = [index for index in ranked if _are_apart(index, ranked[0])]
    if sum(indexes[index] for index in strays) > _MOST_STRAY_INDEXES * indexes.total():
        cause = f"its reads have the indexes (BC) of several samples: {some_of([ranked[0], *strays], 3)}"
        raise InputError(path, f"{cause}. Demultiplex it first, or remove the tag if they are one sample's")


def _are_apart(one: str, other: str) -> bool:
    return any(
        sum("N" != a != b != "N" for a, b in zip(*parts, strict=False)) > _MISREAD_IN_INDEX
        for parts in zip(re.split("[-+]", one), re.split("[-+]", other), strict=False)
    )


def _text(tag: bytes) -> str:
    return tag[1:-1].decode(errors="replace") if tag.startswith(b"Z") else ""
