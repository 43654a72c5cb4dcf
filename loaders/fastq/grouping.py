"""Sorts files of raw reads into samples and lanes by their names, and refuses what could be read in two ways."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import open_bytes
from mutstore.loaders.fastq.file_names import FastqName, parse_fastq_name

USE_A_SHEET = "Rename the files, or list them in a `metadata=` sheet with the columns sample, fastq_1 and fastq_2"

_ACCESSION = re.compile(r"[SED]RR\d+")
_LANE_LIKE = re.compile(r"[._-](L|lane)_?\d+(?![a-z\d])", re.IGNORECASE)
_RUN_AND_BARCODE = re.compile(rb" runid=(\w+) (?:\S+ ){0,20}barcode=(barcode\d+)")
_TELLING_NAME = 10  # characters. Shorter names, such as read1, recur by chance
_PEEK = 1 << 16


class Lane(NamedTuple):
    """Files whose reads are paired with each other."""

    firsts: tuple[Path, ...] = ()
    seconds: tuple[Path, ...] = ()
    others: tuple[Path, ...] = ()  # single or interleaved

    def paths(self) -> list[Path]:
        return [*self.firsts, *self.seconds, *self.others]


class RawSample(NamedTuple):
    name: str
    lanes: list[Lane]

    def paths(self) -> list[Path]:
        return [path for lane in self.lanes for path in lane.paths()]


def group_by_file_names(paths: Iterable[Path]) -> list[RawSample]:
    samples = defaultdict(list)
    for file in _with_numbers_judged([parse_fastq_name(path) for path in sorted(paths)]):
        samples[file.sample].append(file)
    grouped = [RawSample(name, _lanes(files)) for name, files in samples.items()]
    _check_apart(grouped)
    return grouped


def check_for_copies(sample: RawSample) -> None:
    """Lanes are paired one by one, so a copy of one would double the depth."""
    seen: dict[tuple[bytes, bytes], Path] = {}
    for path in (path for lane in sample.lanes for path in (*lane.firsts, *lane.others)[:1]):
        if any(read := _first_read(path)[:2]) and (other := seen.setdefault(read, path)) != path:
            raise InputError(path, f"it begins with the same read as {other}, of the same sample. Leave the copy out")


def _check_apart(samples: Sequence[RawSample]) -> None:
    """Refuses what look like the lanes or mates of one sample under names that are not known."""
    stems: dict[str, RawSample] = {}
    reads: dict[bytes, tuple[Path, bytes]] = {}
    barcodes: dict[tuple[bytes, ...], Path] = {}
    for sample in samples:
        path = sample.paths()[0]
        if (alike := stems.setdefault(_LANE_LIKE.sub("", sample.name), sample)) is not sample:
            cause = f"it and {alike.paths()[0]} may be lanes of one sample, or two samples"
            raise InputError(path, f"{cause}. {USE_A_SHEET}")
        name, bases, barcode = (b"", b"", ()) if sample.lanes[0].seconds else _first_read(path)
        if barcode and (other := barcodes.setdefault(barcode, path)) != path:
            cause = f"its reads have the run and barcode of those in {other}, but the names are of two samples"
            raise InputError(path, f"{cause}. {USE_A_SHEET}")
        other, other_bases = reads.setdefault(name, (path, bases))
        if len(name) >= _TELLING_NAME and bases != other_bases:
            cause = (
                f"its first read has the name of that of {other}, as if they were mates, but the files' names differ"
            )
            raise InputError(path, f"{cause}. {USE_A_SHEET}")


def _first_read(path: Path) -> tuple[bytes, bytes, tuple[bytes, ...]]:
    """The name without a mate's number, the line after it, and Nanopore's run and barcode if it has both."""
    with open_bytes(path) as file:
        header, bases = file.stream.readline(_PEEK), file.stream.readline(_PEEK)
    name = header.split()[0] if header.startswith(b"@") else header
    barcode = _RUN_AND_BARCODE.search(header)
    return re.sub(rb"/\d$", b"", name), bases, barcode.groups() if barcode else ()


def _with_numbers_judged(files: Sequence[FastqName]) -> Iterable[FastqName]:
    """In x_1 and x_2 the number is a mate's. In x_1 alone, or x_7, it is part of the name."""
    numbers: defaultdict[str, dict[int, FastqName]] = defaultdict(dict)
    for file in files:
        if file.unmarked:
            numbers[file.sample][file.mate] = file
    for file in files:
        others = numbers[file.sample]
        if not file.unmarked:
            yield file
        elif {1, 2} < others.keys():
            third = next(other for mate, other in others.items() if mate not in (1, 2))
            cause = f"beside {third.path.name}, it may be the mate of {others[1].path.name} or a sample of its own"
            raise InputError(others[2].path, f"{cause}. {USE_A_SHEET}")
        elif others.keys() == {1, 2} or file.lane or _ACCESSION.fullmatch(file.sample):
            yield file
        else:
            yield FastqName(file.path, file.unmarked)


def _lanes(files: Sequence[FastqName]) -> list[Lane]:
    first = files[0]
    slots: dict[tuple[str, str, int], FastqName] = {}
    for file in files:
        # The archives put reads that lost their mates in a third file.
        is_alike = bool(file.mate) == bool(first.mate) or bool(_ACCESSION.fullmatch(file.sample))
        is_alike = is_alike and (file.origin, bool(file.lane)) == (first.origin, bool(first.lane))
        rival = slots.setdefault((file.lane, file.chunk, file.mate), file)
        if rival is not file or not is_alike or bool(file.chunk) != bool(first.chunk):
            other = first if rival is file else rival
            cause = f"it and {other.path} are both named for the sample {file.sample}, but not as its mates or lanes"
            raise InputError(file.path, f"{cause}. {USE_A_SHEET}")
        if file.mate > 2:
            raise InputError(file.path, f"of more than two reads, the names do not say which are mates. {USE_A_SHEET}")
    parts = sorted({int(file.chunk) for file in files if file.mate and file.chunk})
    if len(parts) > 1 and (parts[0] > 1 or parts[-1] - parts[0] >= len(parts)):
        cause = f"the numbers {some_of([f'{part:03}' for part in parts])} in the names of {first.sample}'s files"
        raise InputError(first.path, f"{cause} have gaps: parts are missing, or they are samples. {USE_A_SHEET}")
    is_paired = any(file.mate == 2 for file in files)
    lanes: defaultdict[tuple[str, bool], tuple[list[Path], ...]] = defaultdict(lambda: ([], [], []))
    for (lane, chunk, mate), file in sorted(slots.items()):
        if is_paired and mate and (lane, chunk, 3 - mate) not in slots:
            raise InputError(file.path, f"the file of its mates (read {3 - mate}) is not in this load. Add it")
        lanes[lane, not mate][mate - 1 if is_paired else -1].append(file.path)
    return [Lane(*map(tuple, roles)) for roles in lanes.values()]
