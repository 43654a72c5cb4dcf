"""Gives each INFO and FORMAT tag one Number and one Type in all the files that are to be combined.

Otherwise bcftools would read one file's bytes as another file's type, or read past the end of a list that is shorter
than it expects. A value that does not fit the common declaration moves to a tag of its own, such as AD_1_Integer.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mutstore.formats.vcf.header import VcfHeader, parse_declaration

_NARROW_TO_WIDE = ["Flag", "Integer", "Float", "Character", "String"]
_NUMBERS_BY_ALLELE = ["R", "G", "A"]  # in order of preference
_TYPE_VALUE = re.compile(rb"(?<=[<,]Type=)\w+")
_NUMBER_VALUE = re.compile(rb"(?<=[<,]Number=)[^,>]+")
_TOO_LONG_FOR_FLOAT = re.compile(rb"[0-9]{7}")  # bcftools prints six digits of a Float
_ALT, _INFO, _FORMAT = 4, 7, 8


class TagType(NamedTuple):
    number: str
    type: str


TagTypes = dict[str, TagType]  # by tag, written as FORMAT/DP


def tag_types_in(header: VcfHeader) -> TagTypes:
    declared = filter(None, map(_declared_tag, header.meta))
    return {tag: tag_type for tag, tag_type in declared if tag != "FORMAT/GT" and tag_type.type in _NARROW_TO_WIDE}


def redeclarations(files: Sequence[TagTypes]) -> list[TagTypes]:
    """For each file, the common type of each tag that the file declares differently."""
    declared: defaultdict[str, set[TagType]] = defaultdict(set)
    for file in files:
        for tag, tag_type in file.items():
            declared[tag].add(tag_type)
    common = {tag: _common_type(tag_types) for tag, tag_types in declared.items()}
    return [{tag: common[tag] for tag, tag_type in file.items() if tag_type != common[tag]} for file in files]


def _common_type(tag_types: set[TagType]) -> TagType:
    """The most informative Number, with the widest Type among the declarations that may fit that Number."""

    def rank(tag_type: TagType) -> tuple[bool, int, bool, str]:
        preference = [*_NUMBERS_BY_ALLELE, tag_type.number].index(tag_type.number)
        return tag_type.type == "Flag", preference, tag_type.number == ".", tag_type.number

    best = min(tag_types, key=rank)
    types = [tag_type.type for tag_type in tag_types if tag_type == best or _may_fit(tag_type, best)]
    return TagType(best.number, max(types, key=_NARROW_TO_WIDE.index))


def _may_fit(old: TagType, new: TagType) -> bool:
    """Whether any values that were declared as `old` could be declared as `new`."""
    number_may_fit = old.number in (new.number, ".") or (old.number, new.number) == ("1", "A")
    return number_may_fit and old.type != "Flag"


class _Redeclaration(NamedTuple):
    old: TagType
    new: TagType
    spare_name: bytes  # of the tag that keeps the old declaration, for the values that do not fit

    def fits(self, value: bytes, allele_count: int) -> bool:
        old, new, _ = self
        if not _may_fit(old, new):
            return False
        if (old.type, new.type) == ("Integer", "Float") and _TOO_LONG_FOR_FLOAT.search(value):
            return False
        if old.number == new.number or value == b".":
            return True
        diploid_genotypes = allele_count * (allele_count + 1) // 2
        lengths = {"R": [allele_count], "A": [allele_count - 1], "G": [allele_count, diploid_genotypes]}
        return str(value.count(b",") + 1) in map(str, lengths.get(new.number, [new.number]))


def redeclare_tags(source: BinaryIO, sink: BinaryIO, new_types: dict[str, Sequence[str]], moves_file: str) -> None:
    """A step that copies VCF text with these types. It lists in `moves_file` the tags whose values had to move."""
    changes = _copy_header(source, sink, new_types)
    moves: dict[bytes, None] = {}

    def name_for(column: bytes, name: bytes, values: list[bytes], allele_count: int) -> bytes:
        change = changes[column][name]
        if all(change.fits(value, allele_count) for value in values):
            return name
        moves[b"%s/%s to %s" % (column, name, change.spare_name)] = None
        return change.spare_name

    for line in source:
        cells = line.rstrip(b"\n").split(b"\t")
        allele_count = 1 if cells[_ALT] == b"." else cells[_ALT].count(b",") + 2
        items = (item.partition(b"=") for item in cells[_INFO].split(b";"))
        cells[_INFO] = b";".join(
            (name_for(b"INFO", name, [value], allele_count) if name in changes[b"INFO"] else name) + equals + value
            for name, equals, value in items
        )
        if changes[b"FORMAT"] and len(cells) > _FORMAT:
            names = cells[_FORMAT].split(b":")
            calls = [cell.split(b":") for cell in cells[_FORMAT + 1 :]]
            for index, name in enumerate(names):
                if name in changes[b"FORMAT"]:
                    values = [call[index] if index < len(call) else b"." for call in calls]
                    names[index] = name_for(b"FORMAT", name, values, allele_count)
            cells[_FORMAT] = b":".join(names)
        sink.write(b"\t".join(cells) + b"\n")
    Path(moves_file).write_bytes(b", ".join(moves))


def _copy_header(
    source: BinaryIO, sink: BinaryIO, new_types: dict[str, Sequence[str]]
) -> dict[bytes, dict[bytes, _Redeclaration]]:
    """Declares each changed tag twice: as it was, under a spare name, and with its new type. Returns the changes."""
    changes: dict[bytes, dict[bytes, _Redeclaration]] = {b"INFO": {}, b"FORMAT": {}}
    while (line := source.readline()).startswith(b"##"):
        declared = _declared_tag(line)
        if not declared or declared[0] not in new_types:
            sink.write(line)
            continue
        tag, old = declared
        new = TagType(*new_types[tag])
        column, _, name = tag.encode().partition(b"/")
        spare_name = name + f"_{old.number.replace('.', 'any')}_{old.type}".encode()
        changes[column][name] = _Redeclaration(old, new, spare_name)
        sink.write(line.replace(b"ID=" + name, b"ID=" + spare_name, 1))
        if _may_fit(old, new):
            sink.write(_NUMBER_VALUE.sub(new.number.encode(), _TYPE_VALUE.sub(new.type.encode(), line, 1), 1))
    sink.write(line)
    return changes


def _declared_tag(line: bytes) -> tuple[str, TagType] | None:
    declaration = parse_declaration(line) if line.startswith((b"##INFO", b"##FORMAT")) else None
    if not declaration or not declaration.fields.get(b"Number") or not declaration.fields.get(b"Type"):
        return None
    tag = b"/".join([declaration.kind, declaration.id]).decode(errors="replace")
    number, type_name = (declaration.fields[key].decode(errors="replace") for key in (b"Number", b"Type"))
    return tag, TagType(number, type_name.strip())
