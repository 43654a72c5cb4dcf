"""Names the sample of each unaligned file, and joins the files that show they are lanes or parts of one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mutstore.engine.pool import Engine
from mutstore.errors import InputError, some_of
from mutstore.genome.reference import Reference
from mutstore.loaders.fastq.file_names import parse_fastq_name
from mutstore.loaders.fastq.grouping import Lane, RawSample
from mutstore.loaders.unaligned_bam.read_groups import Label, Owner, Owners
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.tools import _fastq
from mutstore.scratch import working_folder

_ASIDE = {
    "failed reads": re.compile(r"(^|/)bam_fail/|\.(fail_reads|scraps)\.[^/]*$"),
    "reads of no barcode": re.compile(r"([/._]unclassified|[/.]unassigned|\.unbarcoded|/nomatch_rawlib)\.[^/]*$"),
}
_ENDING = re.compile(
    r"(\.(unaligned|unmapped|basecaller|hifi_reads|ccs|u?bam|cram|sam|b?gz|bz2|xz|zst))+$", re.IGNORECASE
)
_PEEK = 1 << 16
_APART = "Load them one by one with `sample=`, or if they are one sample, join them with samtools merge"


class _File(NamedTuple):
    path: Path
    sample: str
    owner: Owner | None  # None if it has no reads
    run: str  # the Nanopore run that its name shows it to be a part of
    group: tuple[str, str]  # the ID and PU of its first read
    aside: str


class _Seen(Exception):
    """Leaves a file before its end."""


def samples_of(paths: Sequence[Path], notes: list[str], *, are_alone: bool) -> list[RawSample]:
    """`are_alone` if the load has no other raw reads."""
    files = [_described(path) for path in sorted(paths)]
    if not are_alone or not all(file.aside for file in files):
        for why in _ASIDE:
            if names := [file.path.name for file in files if file.aside == why]:
                notes.append(f"Passed over as {why}: {some_of(names, 3)}.")
        files = [file for file in files if not file.aside]
    samples = defaultdict(list)
    for file in files:
        samples[file.sample].append(file)
    return [RawSample(name, _lanes(parts)) for name, parts in samples.items()]


def _lanes(files: Sequence[_File]) -> list[Lane]:
    filled = [file for file in files if file.owner]
    first, groups = (filled or files)[0], set()
    for file in filled:
        is_part = bool(file.run) and file.run == first.run
        # Lanes say so themselves: one sample in different read groups.
        is_lane = bool(file.owner and file.owner.sample) and file.group not in groups
        if file is not first and not (file.owner == first.owner and (is_part or is_lane)):
            cause = f"it and {first.path} are both named for the sample {file.sample}, but not as its lanes or parts"
            raise InputError(file.path, f"{cause}. {_APART}")
        groups.add(file.group)
    runs = defaultdict(list)
    for file in files:
        runs[file.run or str(file.path)].append(file.path)
    return [Lane(others=tuple(paths)) for paths in runs.values()]


def _described(path: Path) -> _File:
    owners, label = _beginning(path)
    stem, place = _ENDING.sub("", path.name) or path.name, "/".join(path.absolute().parts[-3:])
    as_fastq = parse_fastq_name(path.with_name(f"{stem}.fastq"))
    is_part = as_fastq.chunk == stem
    owner = owners.owner_of(label) if label else None
    stated = owner or owners.by_header()
    # MinKNOW's name gives a barcode or an alias, or else only the flow cell that it begins with.
    if is_part and not (stated.sample and stem.startswith(f"{as_fastq.sample}_")):
        sample = as_fastq.sample
    elif stated.sample:
        sample = stated.sample
    else:  # a file that was renamed says more than its barcode does
        sample = stated.barcode if stated.barcode and stated.barcode in stem else stem
    aside = next((why for why, pattern in _ASIDE.items() if pattern.search(f"/{place}")), "")
    aside = aside or (as_fastq.aside if is_part else "")
    group = owners.group_of(label) if label else {}
    return _File(path, sample, owner, as_fastq.origin * is_part, (group.get("ID", ""), group.get("PU", "")), aside)


def _beginning(path: Path) -> tuple[Owners, Label | None]:
    """A header may list samples that were split off, so the first read says whose the file is."""
    with working_folder() as scratch:
        file = AlignmentFile.at(path, scratch).prepared(Reference.from_sequences({}))
        try:
            with file.open(slice_size=_PEEK) as reads:
                owners = Owners(reads.header)
                for labels in reads.map(lambda batch: _fastq.labels(batch.data, batch.records), Engine(1)):
                    if labels:
                        raise _Seen
        except _Seen:
            return owners, next(iter(labels))
    return owners, None
