"""Names the sample of each unaligned BAM, and joins the files that show themselves to be lanes or parts of one."""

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
from mutstore.loaders.unaligned_bam.read_groups import ReadGroups, ReadOwner, ReadTags
from mutstore.reads.bam.alignment_file import AlignmentFile
from mutstore.reads.tools import _fastq
from mutstore.scratch import working_folder

_PASSED_OVER_PATHS = {
    "failed reads": re.compile(r"(^|/)bam_fail/|\.(fail_reads|scraps)\.[^/]*$"),
    "reads of no barcode": re.compile(r"([/._]unclassified|[/.]unassigned|\.unbarcoded|/nomatch_rawlib)\.[^/]*$"),
}
_ENDING = re.compile(
    r"(\.(unaligned|unmapped|basecaller|hifi_reads|ccs|u?bam|cram|sam|b?gz|bz2|xz|zst))+$", re.IGNORECASE
)
_FIRST_SLICE_BYTES = 1 << 16
_LOAD_APART = "Load them one by one with `sample=`, or if they are one sample, join them with samtools merge"


class _UnalignedFile(NamedTuple):
    path: Path
    sample: str
    owner: ReadOwner | None  # of its first read; None if it has no reads
    run: str  # the Nanopore run, if its name shows it to be one part of that
    group: tuple[str, str]  # the ID and PU of its first read's group
    passed_over: str  # why these are no sample's reads


class _StopReading(Exception):
    """Leaves a file before its end."""


def group_unaligned_files(paths: Sequence[Path], notes: list[str], *, is_only_raw_input: bool) -> list[RawSample]:
    """Group the files into samples. Failed and unassigned reads are passed over, unless the load has nothing else."""
    files = [_inspect(path) for path in sorted(paths)]
    if not is_only_raw_input or not all(file.passed_over for file in files):
        for why in _PASSED_OVER_PATHS:
            if names := [file.path.name for file in files if file.passed_over == why]:
                notes.append(f"Passed over as {why}: {some_of(names, 3)}.")
        files = [file for file in files if not file.passed_over]
    samples = defaultdict(list)
    for file in files:
        samples[file.sample].append(file)
    return [RawSample(name, _lanes(parts)) for name, parts in samples.items()]


def _lanes(files: Sequence[_UnalignedFile]) -> list[Lane]:
    """Arrange one sample's files. Files that merely share a name are refused, since they may be two samples."""
    with_reads = [file for file in files if file.owner]
    first, groups = (with_reads or files)[0], set()
    for file in with_reads:
        is_part = bool(file.run) and file.run == first.run
        # Lanes say so themselves: one sample in different read groups.
        is_lane = bool(file.owner and file.owner.sample) and file.group not in groups
        if file is not first and not (file.owner == first.owner and (is_part or is_lane)):
            cause = f"it and {first.path} are both named for the sample {file.sample}, but not as its lanes or parts"
            raise InputError(file.path, f"{cause}. {_LOAD_APART}")
        groups.add(file.group)
    runs = defaultdict(list)
    for file in files:
        runs[file.run or str(file.path)].append(file.path)
    return [Lane(others=tuple(paths)) for paths in runs.values()]


def _inspect(path: Path) -> _UnalignedFile:
    read_groups, tags = _header_and_first_read(path)
    stem = _ENDING.sub("", path.name) or path.name
    as_fastq = parse_fastq_name(path.with_name(f"{stem}.fastq"))
    is_part_of_run = as_fastq.chunk == stem
    owner = read_groups.owner_of(tags) if tags else None
    stated = owner or read_groups.only_owner()
    # MinKNOW's name gives a barcode or an alias, or else only the flow cell that it begins with.
    if is_part_of_run and not (stated.sample and stem.startswith(f"{as_fastq.sample}_")):
        sample = as_fastq.sample
    elif stated.sample:
        sample = stated.sample
    else:  # a file that was renamed says more than its barcode does
        sample = stated.barcode if stated.barcode and stated.barcode in stem else stem

    path_end = "/" + "/".join(path.absolute().parts[-3:])
    passed_over = next((why for why, pattern in _PASSED_OVER_PATHS.items() if pattern.search(path_end)), "")
    run = ""
    if is_part_of_run:
        run = as_fastq.origin
        passed_over = passed_over or as_fastq.passed_over
    group = read_groups.group_of(tags) if tags else {}
    return _UnalignedFile(path, sample, owner, run, (group.get("ID", ""), group.get("PU", "")), passed_over)


def _header_and_first_read(path: Path) -> tuple[ReadGroups, ReadTags | None]:
    """A header may still list samples that were split off, so the first read's tags say whose the file is."""
    with working_folder() as scratch:
        file = AlignmentFile.at(path, scratch).prepared(Reference.from_sequences({}))
        try:
            with file.open(slice_size=_FIRST_SLICE_BYTES) as reads:
                read_groups = ReadGroups(reads.header)
                for tag_counts in reads.map(lambda batch: _fastq.labels(batch.data, batch.records), Engine(1)):
                    if tag_counts:
                        raise _StopReading
        except _StopReading:
            return read_groups, next(iter(tag_counts))
    return read_groups, None
