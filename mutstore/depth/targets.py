"""The regions that a user asks about, by the numbers of the files' contigs."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mutstore.depth.runs import END, Positions
from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.bed import read_bed
from mutstore.genome import intervals
from mutstore.genome.intervals import Intervals
from mutstore.genome.notation import parse_region
from mutstore.genome.reference import Reference

Contigs = Sequence[tuple[str, int]]


class Targets(NamedTuple):
    """One contig's rows of a BED file, in order of start."""

    starts: Positions
    stops: Positions
    names: list[str]

    def merged(self) -> Intervals:
        return intervals.merged(np.column_stack([self.starts + 1, self.stops]))


def region_in(contigs: Contigs, text: str) -> tuple[int, int, int]:
    """The contig, start and stop of a region as samtools reads it: `chr1:100` runs to the end."""
    if not contigs:
        raise UsageError("the file's header lists no contig")
    # Reads may hang over a contig's end, so a region is not cut there.
    endless = Reference(dict.fromkeys((name for name, _ in contigs), END), lambda name, region: "")
    contig, start, stop = parse_region(endless, text, open_ended=True)
    return [name for name, _ in contigs].index(contig), start - 1, stop


def read_targets(contigs: Contigs, path: Path) -> tuple[dict[int, Targets], list[str]]:
    """The targets on known contigs, and a note if there are others."""
    numbers = {name: number for number, (name, _) in enumerate(contigs)}
    rows: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)
    for row in read_bed(path):
        rows[row.contig].append((min(row.start, END - 1), min(row.end, END - 1), "".join(row.extra[:1])))
    unknown = [name for name in rows if name not in numbers]
    if unknown and len(unknown) == len(rows):
        raise InputError(path, f"it names {some_of(unknown)}, but the reads' contigs are {some_of(list(numbers))}")
    if not rows:
        raise InputError(path, "the file lists no interval")
    targets = {}
    for name in rows.keys() - unknown:
        starts, stops, names = zip(*sorted(rows[name], key=lambda row: row[0]), strict=True)
        targets[numbers[name]] = Targets(np.array(starts), np.array(stops), list(names))
    note = f"{path}: left out the targets on {some_of(unknown)}, which the reads' header does not list."
    return targets, [note] * bool(unknown)
