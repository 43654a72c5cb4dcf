"""Decodes and encodes the bases, CIGAR and tags of a BAM record, as the SAM specification lays them out."""

import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

Operations = list[tuple[int, str]]

_CIGAR_LETTERS = "MIDNSHP=X"
# A base takes four bits, which is one hexadecimal digit. So `bytes.hex` and `str.translate` do the decoding.
_BASE_LETTERS, _NIBBLES = "=ACMGRSVTWYHKDBN", "0123456789abcdef"
_TO_BASES = str.maketrans(_NIBBLES, _BASE_LETTERS)
_TO_NIBBLES = str.maketrans(_BASE_LETTERS, _NIBBLES)
# BAM's numeric types, as the type codes of `struct` and `array`.
_NUMBERS = {"C": "B", "c": "b", "S": "H", "s": "h", "I": "I", "i": "i", "f": "f", "d": "d"}
_ARRAYS = {python: bam for bam, python in _NUMBERS.items() if bam != "d"}


def bases_from(packed: bytes, count: int) -> str:
    return packed.hex().translate(_TO_BASES)[:count]


def packed_bases(bases: str) -> bytes:
    if strays := set(bases.upper()) - set(_BASE_LETTERS):
        raise ValueError(f"{min(strays)!r} is not a base")
    return bytes.fromhex(bases.upper().translate(_TO_NIBBLES) + "0" * (len(bases) % 2))


def operations_from(words: Sequence[int]) -> Operations:
    return [(word >> 4, _CIGAR_LETTERS[word & 15]) for word in words]


def cigar_words(cigar: str) -> "array[int]":
    """Each operation as BAM stores it: its length, and then four bits for its letter."""
    if not re.fullmatch(r"(\d{1,9}[MIDNSHP=X])*", cigar):
        raise ValueError(f"{cigar!r} is not a CIGAR")
    return array("I", [int(size) << 4 | _CIGAR_LETTERS.index(kind) for size, kind in re.findall(r"(\d+)(\D)", cigar)])


def tags_from(record: bytes, at: int) -> Iterator[tuple[str, Any, bytes]]:
    """The name, value and bytes of each tag."""
    while at < len(record):
        name = record[at : at + 2].decode("latin-1")
        kind = record[at + 2 : at + 3].decode("latin-1")
        start = at + 3
        value: Any
        if kind in ("Z", "H", "A"):
            end = start + 1 if kind == "A" else record.index(0, start) + 1
            value = record[start:end].removesuffix(b"\0").decode(errors="surrogateescape")
        elif kind == "B":
            value = array(_NUMBERS[chr(record[start])])
            end = start + 5 + value.itemsize * struct.unpack_from("<I", record, start + 1)[0]
            value.frombytes(record[start + 5 : end])
        else:
            (value,) = struct.unpack_from("<" + _NUMBERS[kind], record, start)
            end = start + struct.calcsize(_NUMBERS[kind])
        if end > len(record):
            raise ValueError("the tag ends after its record")
        yield name, value, record[at:end]
        at = end


def packed_tag(name: str, value: Any) -> bytes:
    """A tag's bytes. Its type follows from the Python value."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]", name):
        raise ValueError(f"{name!r} is not the name of a tag")
    if isinstance(value, str):
        if re.search(r"[\0-\x1f]", value):
            raise ValueError(f"the tag {name} holds a tab or another control character")
        return f"{name}Z{value}\0".encode(errors="surrogateescape")
    if isinstance(value, list | tuple):
        value = array("f" if any(isinstance(number, float) for number in value) else "i", value)
    if isinstance(value, array) and value.typecode in _ARRAYS:
        return f"{name}B{_ARRAYS[value.typecode]}".encode() + struct.pack("<I", len(value)) + value.tobytes()
    if hasattr(value, "__index__"):
        unsigned = "C" if value < 256 else "I"
        kind = "i" if value < 0 else unsigned
    elif hasattr(value, "__float__"):
        kind = "f"
    else:
        raise ValueError(f"the tag {name} must be text, a number or a list of numbers")
    return f"{name}{kind}".encode() + struct.pack("<" + _NUMBERS[kind], value)


def bin_of(start: int, stop: int) -> int:
    """The smallest bin of a BAI index that holds a 0-based, half-open span."""
    for shift, first in ((14, 4681), (17, 585), (20, 73), (23, 9), (26, 1)):
        if start >> shift == (stop - 1) >> shift:
            return (first + (start >> shift)) & 0xFFFF
    return 0
