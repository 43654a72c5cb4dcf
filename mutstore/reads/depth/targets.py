"""The regions that a user asks about, by the numbers of the files' contigs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.bed import read_bed
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.reads.depth.runs import END, Positions

Contigs = Sequence[tuple[str, int]]

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?(?:[KMG]|E[0-9])?"
_SPAN = re.compile(f"({_NUMBER})?(?:-({_NUMBER})?)?", re.IGNORECASE)


class Targets(NamedTuple):
    """One contig's rows of a BED file, in order of start."""

    starts: Positions
    stops: Positions
    names: list[str]

    def merged(self) -> Intervals:
        return intervals.merged(np.column_stack([self.starts + 1, self.stops]))

    def starting_in(self, start: int, stop: int) -> "Targets":
        chosen = slice(*self.starts.searchsorted([start, stop]))
        return Targets(self.starts[chosen], self.stops[chosen], self.names[chosen])

    def gap_before(self, position: int) -> int:
        """The last position up to this one that no target lies on both sides of."""
        count = int(self.starts.searchsorted(position))
        candidates, reach = np.append(self.starts[:count], position), np.maximum.accumulate(self.stops[:count])
        return int(candidates[candidates >= np.append(0, reach)][-1])


def region_in(contigs: Contigs, text: str) -> tuple[int, int, int]:
    """The contig, start and stop of a region as samtools reads it. Like a read, it may hang over the end."""
    names = [name for name, _ in contigs]
    if text in names:
        return names.index(text), 0, END
    is_bare_span = len(names) == 1 and "-" in text and _SPAN.fullmatch(text.replace(",", ""))  # 21 is a chromosome
    name, _, span = (names[0], "", text) if is_bare_span else text.rpartition(":")
    name = (name or text) if name in names else (name or text).removeprefix("{").removesuffix("}")
    if name not in names:
        raise UsageError(f"{text}: {name} is not a contig. There are {_nearest_first(names, [name]) or 'none'}")
    if not (match := _SPAN.fullmatch(span.replace(",", "") * (text != f"{{{name}}}"))):
        raise UsageError(f"cannot read the region '{text}'. Write CONTIG, CONTIG:START or CONTIG:START-STOP")
    start, stop = max(_number(match[1] or "1"), 1), _number(match[2]) if match[2] else END
    if stop < start:
        raise UsageError(f"the region {text} ends before it starts")
    return names.index(name), start - 1, stop


def _nearest_first(names: list[str], unknown: list[str]) -> str:
    """Among a human genome's many contigs, the 17 that is meant by chr17 would otherwise go unlisted."""
    bare = {name.lower().removeprefix("chr") for name in unknown}
    return some_of(sorted(names, key=lambda name: name.lower().removeprefix("chr") not in bare))


def _number(text: str) -> int:
    digits = text.upper().rstrip("KMG")
    return min(round(float(digits) * 1000 ** " KMG".index(text.upper()[len(digits) :] or " ")), END)


def read_targets(contigs: Contigs, path: Path) -> tuple[dict[int, Targets], list[str]]:
    """The targets on known contigs, and a note if there are others."""
    numbers = {name: number for number, (name, _) in enumerate(contigs)}
    rows: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for row in read_bed(path, positions=True):
        rows[row.contig].append((min(row.start, END - 1), min(row.end, END - 1), "".join(row.extra[:1])))
    unknown = [name for name in rows if name not in numbers]
    if unknown and len(unknown) == len(rows):
        known = _nearest_first(list(numbers), unknown)
        raise InputError(path, f"it names {some_of(unknown)}, but the reads' contigs are {known}")
    if not rows:
        raise InputError(path, "the file lists no interval")
    targets = {}
    for name in rows.keys() - unknown:
        starts, stops, names = zip(*sorted(rows[name], key=lambda row: row[0]), strict=True)
        targets[numbers[name]] = Targets(np.array(starts), np.array(stops), list(names))
    note = f"{path}: left out the targets on {some_of(unknown)}, which the reads' header does not list."
    return targets, [note] * bool(unknown)
