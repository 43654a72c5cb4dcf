"""Opens the inputs of a read tool, which are SAM, BAM or CRAM files or ADAM datasets, as one stage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mutstore.errors import InputError, UsageError
from mutstore.genome.reference import Reference
from mutstore.reads.bam.alignment_file import AlignmentFile, reporting_damage
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.cram_containers import decodes_unchecked
from mutstore.reads.bam.cram_reference import fasta_reference
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.bam.splitting import SliceSplit
from mutstore.reads.tools.filter_and_count import Regions, overlapping
from mutstore.reads.tools.headers import order_of, with_order
from mutstore.reads.tools.merged_inputs import MergedInputs
from mutstore.reads.tools.sort import sort_by_position
from mutstore.reads.tools.stage import ReadStage, ToolRun

MOST_INPUTS = 5000

# Typical compression ratios, to guess the size of a file's records from the size of the file.
_BAM_COMPRESSION = 4
_CRAM_COMPRESSION = 10


def open_stage(
    run: ToolRun,
    paths: Sequence[Path],
    reference: Path | None = None,
    regions_of: Callable[[SamHeader], Regions] | None = None,
    *,
    in_any_order: bool = False,
) -> ReadStage:
    """The reads of all the inputs. `regions_of` is given their common header, and says which regions to keep.

    If all inputs are sorted by position they are merged in that order, unless `in_any_order`. Otherwise the reads of
    one input follow those of another.
    """
    inputs = _open_inputs(run, paths)
    merged = MergedInputs(paths, [source.header for source in inputs])
    run.notes += merged.notes
    regions = regions_of(merged.header) if regions_of else None
    # Opened once, and only if an input is a CRAM.
    genome = cache(lambda: run.stack.enter_context(fasta_reference(reference, run.folder())))
    stage = merged.stage(
        [
            source
            if isinstance(source, ReadStage)
            else _checked_file_stage(run, source, genome, _regions_of_input(regions, numbers))
            for source, numbers in zip(inputs, merged.contig_numbers, strict=True)
        ]
    )
    if regions is not None:
        stage = stage.then(overlapping(regions))
    return sort_by_position(stage) if _are_merged(inputs) and not in_any_order else stage


def header_of_inputs(run: ToolRun, paths: Sequence[Path]) -> SamHeader:
    """The header that `open_stage` gives, found without reading a record."""
    inputs = _open_inputs(run, paths)
    header = MergedInputs(paths, [source.header for source in inputs]).header
    return with_order(header, "coordinate") if _are_merged(inputs) else header


def _are_merged(inputs: Sequence[AlignmentFile | ReadStage]) -> bool:
    return len(inputs) > 1 and all(order_of(source.header) == "coordinate" for source in inputs)


def _open_inputs(run: ToolRun, paths: Sequence[Path]) -> list[AlignmentFile | ReadStage]:
    if not 0 < len(paths) <= MOST_INPUTS:
        raise UsageError(f"name from 1 to {MOST_INPUTS:,} inputs: SAM, BAM, CRAM or ADAM Parquet")
    seen = set()
    for path in paths:
        if str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
            raise InputError(path, "this is a pipe. Name a SAM, BAM or CRAM file, or a folder of ADAM Parquet")
        if path.resolve() in seen:
            raise UsageError(f"{path} is named twice, so its reads would count twice")
        seen.add(path.resolve())
    return [_open_input(run, path) for path in paths]


def _open_input(run: ToolRun, path: Path) -> AlignmentFile | ReadStage:
    if path.is_dir() or (path.is_file() and _is_parquet(path)):
        from mutstore.reads.tools.adam.dataset import adam_stage, is_adam  # Arrow is slow to import

        if path.is_dir() and not is_adam(path):
            raise InputError(path, "this folder is not ADAM Parquet. Name the SAM, BAM or CRAM files in it")
        return adam_stage(run, path)
    return AlignmentFile.at(path, run.folder())


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _regions_of_input(regions: Regions | None, numbers: Sequence[int]) -> Regions | None:
    """The regions by one input's contig numbers. `numbers` gives the common header's number for each of those."""
    return (
        None
        if regions is None
        else {in_input: regions[in_common] for in_input, in_common in enumerate(numbers) if in_common in regions}
    )


def _checked_file_stage(
    run: ToolRun, file: AlignmentFile, genome: Callable[[], Reference], regions: Regions | None
) -> ReadStage:
    """As `file_stage`, but a read on a contig that the reference cannot decode is an error."""
    reference = genome() if file.is_cram else Reference.from_sequences({})
    ready = file.prepared(reference, regions, use_index=regions is not None)
    stage = file_stage(run, ready)
    run.notes += ready.doubts
    # Given no reference, a CRAM that passes htslib's own checks holds its own bases.
    if not ready.undecodable or not (reference.lengths or decodes_unchecked(ready.path)):
        return stage
    causes = {
        number: ready.undecodable[name]
        for number, (name, _) in enumerate(file.header.contigs)
        if name in ready.undecodable and (regions is None or number in regions)
    }
    return stage.then(partial(_check_decodable, file.name, causes))


def _check_decodable(name: Path, causes: Mapping[int, str], batch: ReadBatch) -> ReadBatch:
    for contig in np.unique(batch.records["contig"][~batch.has(Flag.UNMAPPED)]).tolist():
        if contig in causes:
            raise InputError(name, causes[contig])
    return batch


def file_stage(run: ToolRun, file: AlignmentFile) -> ReadStage:
    """The reads of one SAM, BAM or CRAM file, which must be `prepared`."""
    opened = partial(file.open, run.engine, slice_size=run.split_size)
    known_splits: list[SliceSplit] = []  # from the first pass; not a pipe's splits, which hold their records

    def first_pass() -> Iterator[SliceSplit]:
        seen = []
        with opened(with_md=True) as alignments, run.progress.task(f"Reading {file.name.name}") as advance:
            for split in alignments.splits(run.engine):
                if not alignments.is_piped:
                    seen.append(split)
                yield split
                advance(alignments.share_read())
        known_splits[:] = seen

    def later_pass() -> Iterator[SliceSplit]:
        with run.progress.task(f"Reading {file.name.name} again") as advance:
            for done, split in enumerate(known_splits, 1):
                yield split
                advance(done / len(known_splits))

    def items() -> Iterator[SliceSplit]:
        splits = later_pass() if known_splits else first_pass()
        run.stack.callback(splits.close)  # type: ignore[attr-defined]
        return splits

    def scan(function: Callable[[ReadBatch], Any]) -> Iterator[Any]:
        with opened() as alignments, run.progress.task(f"Reading {file.name.name}") as advance:
            for result in alignments.map(function, run.engine):
                yield result
                advance(alignments.share_read())

    size = file.path.stat().st_size
    if file.is_cram:
        size *= _CRAM_COMPRESSION
    elif file.sliced_in_place:
        size *= _BAM_COMPRESSION
    return ReadStage(run, file.header, items, partial(_read_split, file.name), size, quick_scan=scan)


def _read_split(name: Path, split: SliceSplit) -> ReadBatch:
    with reporting_damage(name):
        return split.batch()
