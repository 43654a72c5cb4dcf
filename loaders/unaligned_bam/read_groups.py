"""Tells whose reads an unaligned BAM holds, by its read groups and barcodes, and refuses a file of several samples."""

import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.generic_names import is_generic
from mutstore.reads.bam.header import SamHeader, header_lines

ReadTags = tuple[bytes, bytes, bytes]  # a record's RG, BC and bc tags in BAM's encoding, as `_fastq.labels` gives them

_PLACEHOLDER = re.compile(r"none|nosm|unnamedsample|no_sample(_id)?", re.IGNORECASE)
_NAMED_BARCODE = re.compile(r"(?<![a-z])(barcode\d+|unclassified|Ion[A-Za-z]+_\d+)$")
_INDEX = re.compile(r"[ACGTN]+([-+][ACGTN]+)*")
_MISREAD_IN_INDEX = 2  # bases; demultiplexers forgive no more
_MOST_STRAY_INDEXES = 0.01  # the share of a read group's reads that may have another index
_SPLIT_IT = "Split it by sample first, as with dorado demux, lima --split or samtools split"


class ReadOwner(NamedTuple):
    """The sample that a read says it belongs to."""

    sample: str  # empty if the file does not say
    barcode: str

    def __str__(self) -> str:
        return " ".join(dict.fromkeys(filter(None, self))) or "reads of no sample"


class ReadGroups:
    """The @RG lines of a header."""

    def __init__(self, header: SamHeader) -> None:
        self.groups = {line["ID"]: line for line in header_lines(header.text, "@RG") if "ID" in line}
        platforms = {line.get("PL", "").upper() for line in self.groups.values()}
        programs = {line.get("PN", "").lower() for line in header_lines(header.text, "@PG")}
        self.is_nanopore = "ONT" in platforms or not programs.isdisjoint({"dorado", "minknow", "guppy"})

    def group_of(self, tags: ReadTags) -> Mapping[str, str]:
        group_id = _text(tags[0])
        return self.groups.get(group_id, {"ID": group_id})

    def only_owner(self) -> ReadOwner:
        """The owner that all read groups agree on, if any. It names a file without reads, such as a blank's."""
        owners = {self.owner_of((b"Z%s\0" % group.encode(), b"", b"")) for group in self.groups}
        return owners.pop() if len(owners) == 1 else ReadOwner("", "")

    def owner_of(self, tags: ReadTags) -> ReadOwner:
        _, barcode_tag, pacbio_tag = tags
        group = self.group_of(tags)
        sample = group.get("SM", "")
        if is_generic(sample) or _PLACEHOLDER.fullmatch(sample):
            sample = ""
        if pacbio_tag.startswith(b"BS\2\0\0\0"):  # an array of two numbers: the barcodes of the two ends
            return ReadOwner(sample, "bc {}--{}".format(*sorted(struct.unpack("<HH", pacbio_tag[6:]))))

        barcode = _text(barcode_tag)
        if _INDEX.fullmatch(barcode):  # an index's bases have errors, so `check_indexes` judges them instead
            barcode = ""
        kit_barcode = next(filter(None, map(_NAMED_BARCODE.search, (barcode, group["ID"], group.get("PU", "")))), None)
        alias = group.get("al") or ("" if kit_barcode else barcode)
        if kit_barcode:
            barcode = kit_barcode[1]
        if self.is_nanopore and (barcode or alias):  # there SM may name the whole run
            return ReadOwner("" if _NAMED_BARCODE.search(alias) else alias, barcode or alias)
        if not barcode and not sample:
            barcode = group.get("BC", "")
        return ReadOwner(sample, barcode)


def check_one_owner(path: Path, owners: Collection[ReadOwner]) -> None:
    if len(owners) > 1:
        names = some_of(sorted(map(str, owners)))
        raise InputError(path, f"it holds the reads of several samples: {names}. {_SPLIT_IT}")


def indexes_in(tag_counts: Mapping[ReadTags, int]) -> Iterator[tuple[str, str, int]]:
    """The read group, the index's bases and the number of reads, for the tags that have an index."""
    for tags, count in tag_counts.items():
        if _INDEX.fullmatch(index := _text(tags[1])):
            yield _text(tags[0]), index, count


def check_indexes(path: Path, indexes: Counter[str]) -> None:
    """Refuse a read group that was not demultiplexed."""
    ranked = [index for index, _ in indexes.most_common()]
    strays = [index for index in ranked if _are_different_indexes(index, ranked[0])]
    if sum(indexes[index] for index in strays) > _MOST_STRAY_INDEXES * indexes.total():
        cause = f"its reads have the indexes (BC) of several samples: {some_of([ranked[0], *strays], 3)}"
        raise InputError(path, f"{cause}. Demultiplex it first, or remove the tag if they are one sample's")


def _are_different_indexes(one: str, other: str) -> bool:
    """Whether either half of two indexes differs by more than misreading explains. N matches anything."""
    return any(
        sum("N" != base != other_base != "N" for base, other_base in zip(*parts, strict=False)) > _MISREAD_IN_INDEX
        for parts in zip(re.split("[-+]", one), re.split("[-+]", other), strict=False)
    )


def _text(tag: bytes) -> str:
    """The value of a tag that holds a string; empty for any other."""
    return tag[1:-1].decode(errors="replace") if tag.startswith(b"Z") else ""
