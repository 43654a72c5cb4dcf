"""Groups FASTQ files into samples, lanes and mates by their names. Names that could be read in two ways are refused."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import open_bytes
from mutstore.loaders.fastq.file_names import FastqName, parse_fastq_name
from mutstore.loaders.sample_names.controls import controls_by_run

USE_A_SHEET = "Rename the files, or list them in a `metadata=` sheet with the columns sample, fastq_1 and fastq_2"

_SRA_RUN = re.compile(r"[SED]RR\d+")
_LANE_LIKE = re.compile(r"[._-](L|lane)_?\d+(?![a-z\d])", re.IGNORECASE)
_RUN_AND_BARCODE = re.compile(rb" runid=(\w+) (?:\S+ ){0,20}barcode=(barcode\d+)")
_SHORTEST_UNIQUE_READ_NAME = 10  # characters; shorter names, such as read1, recur in unrelated files
_LONGEST_LINE = 1 << 16


class Lane(NamedTuple):
    """Files whose reads are paired with each other."""

    firsts: tuple[Path, ...] = ()  # read 1
    seconds: tuple[Path, ...] = ()  # read 2
    others: tuple[Path, ...] = ()  # single or interleaved reads

    def paths(self) -> list[Path]:
        return [*self.firsts, *self.seconds, *self.others]


class RawSample(NamedTuple):
    """The files of one sample's unaligned reads."""

    name: str
    lanes: list[Lane]

    def paths(self) -> list[Path]:
        return [path for lane in self.lanes for path in lane.paths()]


class _FirstRead(NamedTuple):
    name: bytes = b""  # without a mate's number
    bases: bytes = b""
    run_and_barcode: tuple[bytes, ...] = ()  # if its header is Nanopore's, and has both


def group_by_file_names(paths: Iterable[Path]) -> list[RawSample]:
    samples = defaultdict(list)
    named = list(_with_bare_numbers_resolved([parse_fastq_name(path) for path in sorted(paths)]))
    controls = controls_by_run({file.path: file.sample for file in named})
    for file in named:
        samples[controls.get(file.path, file.sample)].append(file)
    grouped = [RawSample(name, _lanes(files)) for name, files in samples.items()]
    _check_samples_are_distinct(grouped)
    return grouped


def check_for_copies(sample: RawSample) -> None:
    """Refuse two lanes that begin with the same read. Lanes are paired one by one, so a copy would double the depth."""
    first_paths: dict[tuple[bytes, bytes], Path] = {}
    for lane in sample.lanes:
        for path in (*lane.firsts, *lane.others)[:1]:
            name, bases, _ = _first_read(path)
            other = first_paths.setdefault((name, bases), path)
            if (name or bases) and other != path:
                cause = f"it begins with the same read as {other}, of the same sample"
                raise InputError(path, f"{cause}. Leave the copy out")


def _check_samples_are_distinct(samples: Sequence[RawSample]) -> None:
    """Refuse samples that look like the lanes or mates of one, in files whose names follow no known scheme."""
    by_name_without_lane: dict[str, RawSample] = {}
    by_first_read: dict[bytes, tuple[Path, bytes]] = {}
    by_barcode: dict[tuple[bytes, ...], Path] = {}
    for sample in samples:
        path = sample.paths()[0]
        alike = by_name_without_lane.setdefault(_LANE_LIKE.sub("", sample.name), sample)
        if alike is not sample:
            cause = f"it and {alike.paths()[0]} may be lanes of one sample, or two samples"
            raise InputError(path, f"{cause}. {USE_A_SHEET}")
        read = _FirstRead() if sample.lanes[0].seconds else _first_read(path)
        other = by_barcode.setdefault(read.run_and_barcode, path)
        if read.run_and_barcode and other != path:
            cause = f"its reads have the run and barcode of those in {other}, but the names are of two samples"
            raise InputError(path, f"{cause}. {USE_A_SHEET}")
        other, other_bases = by_first_read.setdefault(read.name, (path, read.bases))
        if len(read.name) >= _SHORTEST_UNIQUE_READ_NAME and read.bases != other_bases:
            cause = f"its first read has the name of that of {other}, as if they were mates"
            raise InputError(path, f"{cause}, but the files' names differ. {USE_A_SHEET}")


def _first_read(path: Path) -> _FirstRead:
    with open_bytes(path) as file:
        header = file.stream.readline(_LONGEST_LINE)
        bases = file.stream.readline(_LONGEST_LINE)
    name = header.split()[0] if header.startswith(b"@") else header
    barcode = _RUN_AND_BARCODE.search(header)
    return _FirstRead(re.sub(rb"/\d$", b"", name), bases, barcode.groups() if barcode else ())


def _with_bare_numbers_resolved(files: Sequence[FastqName]) -> Iterable[FastqName]:
    """Decide what a number without an R means: a mate in x_1 and x_2, but part of the name in x_1 alone, or x_7."""
    numbers: defaultdict[str, dict[int, FastqName]] = defaultdict(dict)
    for file in files:
        if file.name_with_number:
            numbers[file.sample][file.mate] = file
    for file in files:
        numbered = numbers[file.sample]
        if not file.name_with_number:
            yield file
        elif {1, 2} < numbered.keys():
            third = next(other for mate, other in numbered.items() if mate not in (1, 2))
            cause = f"beside {third.path.name}, it may be the mate of {numbered[1].path.name} or a sample of its own"
            raise InputError(numbered[2].path, f"{cause}. {USE_A_SHEET}")
        elif numbered.keys() == {1, 2} or file.lane or _SRA_RUN.fullmatch(file.sample):
            yield file
        else:
            yield FastqName(file.path, file.name_with_number)


def _lanes(files: Sequence[FastqName]) -> list[Lane]:
    """Arrange one sample's files. Each must have a lane, chunk and mate of its own, and each mate its partner."""
    first = files[0]
    slots: dict[tuple[str, str, int], FastqName] = {}
    for file in files:
        rival = slots.setdefault((file.lane, file.chunk, file.mate), file)
        if rival is not file or not _follow_one_scheme(file, first):
            other = first if rival is file else rival
            cause = f"it and {other.path} are both named for the sample {file.sample}, but not as its mates or lanes"
            raise InputError(file.path, f"{cause}. {USE_A_SHEET}")
        if file.mate > 2:
            raise InputError(file.path, f"of more than two reads, the names do not say which are mates. {USE_A_SHEET}")
    chunks = sorted({int(file.chunk) for file in files if file.mate and file.chunk})
    if len(chunks) > 1 and (chunks[0] > 1 or chunks[-1] - chunks[0] >= len(chunks)):
        cause = f"the numbers {some_of([f'{chunk:03}' for chunk in chunks])} in the names of {first.sample}'s files"
        raise InputError(first.path, f"{cause} have gaps: parts are missing, or they are samples. {USE_A_SHEET}")

    is_paired = any(file.mate == 2 for file in files)
    lanes: defaultdict[tuple[str, bool], tuple[list[Path], ...]] = defaultdict(lambda: ([], [], []))
    for (lane, chunk, mate), file in sorted(slots.items()):
        firsts, seconds, others = lanes[lane, not mate]
        if not (is_paired and mate):
            others.append(file.path)
        elif (lane, chunk, 3 - mate) in slots:
            (firsts if mate == 1 else seconds).append(file.path)
        else:
            raise InputError(file.path, f"the file of its mates (read {3 - mate}) is not in this load. Add it")
    return [Lane(*map(tuple, roles)) for roles in lanes.values()]


def _follow_one_scheme(one: FastqName, other: FastqName) -> bool:
    """Whether both names have the same parts. Only the archives add a file without a mate's number, for orphans."""
    return (
        one.origin == other.origin
        and bool(one.lane) == bool(other.lane)
        and bool(one.chunk) == bool(other.chunk)
        and (bool(one.mate) == bool(other.mate) or bool(_SRA_RUN.fullmatch(one.sample)))
    )
