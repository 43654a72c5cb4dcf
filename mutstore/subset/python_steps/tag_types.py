"""Gives a tag one Number and Type in all the files to be combined.

bcftools would read one file's bytes as another's type, and past the end of a list that is shorter than it expects.
A value that does not fit the common declaration moves to a tag of its own, such as AD_1_Integer.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mutstore.formats.vcf.header import VcfHeader

_WIDENING = ["Flag", "Integer", "Float", "Character", "String"]
_BY_ALLELE = ["R", "G", "A"]
_DECLARATION = re.compile(rb"##(INFO|FORMAT)=<(?:[^\"]*?,)?ID=([^,>]+)")
_TYPE = re.compile(rb"(?<=[<,]Type=)\w+")
_NUMBER = re.compile(rb"(?<=[<,]Number=)[^,>]+")
_ROUNDED = re.compile(rb"[0-9]{7}")  # bcftools prints six digits of a Float
_ALT, _INFO, _FORMAT = 4, 7, 8


class TagType(NamedTuple):
    number: str
    type: str


TagTypes = dict[str, TagType]  # by tag, as in FORMAT/DP


def tag_types_in(header: VcfHeader) -> TagTypes:
    shapes = {}
    for line in header.meta:
        if (tag := _tag(line)) and tag != "FORMAT/GT" and (shape := _shape(line)) and shape.type in _WIDENING:
            shapes[tag] = shape
    return shapes


def redeclarations(files: Sequence[TagTypes]) -> list[TagTypes]:
    """For each file, the common shape of the tags that it declares otherwise."""
    declared: defaultdict[str, set[TagType]] = defaultdict(set)
    for shapes in files:
        for tag, shape in shapes.items():
            declared[tag].add(shape)
    common = {tag: _common(shapes) for tag, shapes in declared.items()}
    return [{tag: common[tag] for tag, shape in shapes.items() if shape != common[tag]} for shapes in files]


def _common(shapes: set[TagType]) -> TagType:
    """The Number that says most of the values, with the widest type of those that may fit it."""

    def rank(shape: TagType) -> tuple[bool, int, bool, str]:
        place = [*_BY_ALLELE, shape.number].index(shape.number)
        return shape.type == "Flag", place, shape.number == ".", shape.number

    best = min(shapes, key=rank)
    types = [shape.type for shape in shapes if shape == best or _may_fit(shape, best)]
    return TagType(best.number, max(types, key=_WIDENING.index))


def _may_fit(shape: TagType, common: TagType) -> bool:
    is_alike = shape.number in (common.number, ".") or (shape.number, common.number) == ("1", "A")
    return is_alike and shape.type != "Flag"


class _Change(NamedTuple):
    old: TagType
    new: TagType
    spare_name: bytes

    def fits(self, value: bytes, alleles: int) -> bool:
        old, new = self.old, self.new
        if not _may_fit(old, new) or ((old.type, new.type) == ("Integer", "Float") and _ROUNDED.search(value)):
            return False
        if old.number == new.number or value == b".":
            return True
        counts = {"R": [alleles], "A": [alleles - 1], "G": [alleles, alleles * (alleles + 1) // 2]}
        return str(value.count(b",") + 1) in map(str, counts.get(new.number, [new.number]))


def redeclare_tags(source: BinaryIO, sink: BinaryIO, shapes: dict[str, Sequence[str]], moves_file: str) -> None:
    """A step that copies VCF text with these shapes. It lists in `moves_file` the tags whose values had to move."""
    changes: dict[bytes, dict[bytes, _Change]] = {b"INFO": {}, b"FORMAT": {}}
    while (line := source.readline()).startswith(b"##"):
        if (tag := _tag(line)) in shapes and (old := _shape(line)):
            column, _, name = tag.encode().partition(b"/")
            new, spare_name = TagType(*shapes[tag]), name + f"_{old.number.replace('.', 'any')}_{old.type}".encode()
            changes[column][name] = _Change(old, new, spare_name)
            sink.write(line.replace(b"ID=" + name, b"ID=" + spare_name, 1))
            if not _may_fit(old, new):
                continue
            line = _NUMBER.sub(new.number.encode(), _TYPE.sub(new.type.encode(), line, 1), 1)
        sink.write(line)
    sink.write(line)
    moves: dict[bytes, None] = {}

    def name_for(column: bytes, name: bytes, values: list[bytes], alleles: int) -> bytes:
        change = changes[column][name]
        if all(change.fits(value, alleles) for value in values):
            return name
        moves[b"%s/%s to %s" % (column, name, change.spare_name)] = None
        return change.spare_name

    for line in source:
        cells = line.rstrip(b"\n").split(b"\t")
        alleles = 1 if cells[_ALT] == b"." else cells[_ALT].count(b",") + 2
        fields = (field.partition(b"=") for field in cells[_INFO].split(b";"))
        cells[_INFO] = b";".join(
            (name_for(b"INFO", name, [value], alleles) if name in changes[b"INFO"] else name) + sign + value
            for name, sign, value in fields
        )
        if changes[b"FORMAT"] and len(cells) > _FORMAT:
            names, calls = cells[_FORMAT].split(b":"), [cell.split(b":") for cell in cells[_FORMAT + 1 :]]
            for place, name in enumerate(names):
                if name in changes[b"FORMAT"]:
                    values = [call[place] if place < len(call) else b"." for call in calls]
                    names[place] = name_for(b"FORMAT", name, values, alleles)
            cells[_FORMAT] = b":".join(names)
        sink.write(b"\t".join(cells) + b"\n")
    Path(moves_file).write_bytes(b", ".join(moves))


def _shape(line: bytes) -> TagType | None:
    number, kind = _NUMBER.search(line), _TYPE.search(line)
    return TagType(number[0].decode(errors="replace"), kind[0].decode()) if number and kind else None


def _tag(line: bytes) -> str:
    found = _DECLARATION.match(line)
    return b"/".join(found.groups()).decode(errors="replace") if found else ""
