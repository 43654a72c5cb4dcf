"""Reads the amplicons of a primer scheme from its BED file."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.bed import BedRow, read_bed
from mutstore.genome.reference import Reference

_SIDE_WORD = re.compile(r"(?<![a-z])(?:(left|forward|fwd|fw)|right|reverse|rev|rv)(?![a-z])", re.IGNORECASE)
_SIDE_LETTER = re.compile(r"(?<![a-z])(?:(f)|r)\d*(?:[_.-]?(?:alt|v)?\d*)$", re.IGNORECASE)


class Amplicon(NamedTuple):
    """What lies between a pair of primers, 1-based and inclusive."""

    name: str
    contig: str
    start: int
    stop: int


def is_left_primer(path: Path, row: BedRow) -> bool:
    """By a word such as LEFT in the name, or else by the strand, or else by a final F or R in the name."""
    name = row.extra[0] if row.extra else ""
    if words := _SIDE_WORD.findall(name):
        return bool(words[-1])
    if strands := [field for field in row.extra if field in ("+", "-")]:
        return strands[0] == "+"
    if letter := _SIDE_LETTER.search(name):
        return bool(letter[1])
    cause = "cannot tell which way this primer points. End its name in _LEFT or _RIGHT, or put + or - in column 6"
    raise InputError(path, cause, row.line)


def read_amplicons(path: Path, reference: Reference) -> list[Amplicon]:
    """Primers pair by their names up to the side, or else in order. Of alternatives, the inner ones count."""
    primers: defaultdict[str, list[tuple[str, bool, BedRow]]] = defaultdict(list)
    for row in read_bed(path):
        if (contig := reference.resolve(row.contig)) is None:
            raise InputError(path, reference.unknown_contig(row.contig), row.line)
        if row.end > (length := reference.lengths[contig]):
            raise InputError(path, f"the primer ends at {row.end}, but {contig} has {length} bases", row.line)
        primers[contig].append((_pair_name(row), is_left_primer(path, row), row))
    amplicons = [one for contig, rows in primers.items() for one in _by_name(contig, rows) or _by_order(contig, rows)]
    if not amplicons:
        raise InputError(path, "no two primers make a pair. Name them alike, such as 12_LEFT and 12_RIGHT")
    return amplicons


def _pair_name(row: BedRow) -> str:
    name = row.extra[0] if row.extra else ""
    side = [*_SIDE_WORD.finditer(name)][-1:] or [*_SIDE_LETTER.finditer(name)]
    return (name[: side[0].start()].rstrip("_.- ") or name[side[0].end() :].lstrip("_.- ")) if side else name


def _by_name(contig: str, primers: list[tuple[str, bool, BedRow]]) -> list[Amplicon]:
    starts: dict[str, int] = {}
    stops: dict[str, int] = {}
    for name, is_left, row in primers:
        if is_left:
            starts[name] = max(starts.get(name, 0), row.end + 1)
        else:
            stops[name] = min(stops.get(name, row.start), row.start)
    pairs = [Amplicon(name, contig, starts[name], stops[name]) for name in starts.keys() & stops.keys()]
    return sorted((pair for pair in pairs if pair.start <= pair.stop), key=lambda pair: (pair.start, pair.name))


def _by_order(contig: str, primers: list[tuple[str, bool, BedRow]]) -> list[Amplicon]:
    starts = sorted(row.end + 1 for _, is_left, row in primers if is_left)
    stops = sorted(row.start for _, is_left, row in primers if not is_left)
    pairs = zip(starts, stops, strict=True) if len(starts) == len(stops) else ()
    return [Amplicon(f"{contig}:{start}-{stop}", contig, start, stop) for start, stop in pairs if start <= stop]
