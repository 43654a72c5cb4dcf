"""Opens the inputs of a read tool as one stage."""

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

# JOINED: A BAM, CRAM or SAM file as a stage.


_BAM_SHRINKS, _CRAM_SHRINKS = 4, 10


def file_stage(run: ToolRun, file: AlignmentFile) -> ReadStage:
    """The file must be `prepared`."""
    opened = partial(file.open, run.engine, slice_size=run.split_size)
    known: list[SliceSplit] = []  # a pipe's cuts hold their records, so those are not remembered

    def cuts() -> Iterator[SliceSplit]:
        found = []
        with opened(with_md=True) as alignments, run.progress.task(f"Reading {file.name.name}") as advance:
            for cut in alignments.splits(run.engine):
                if not alignments.is_piped:
                    found.append(cut)
                yield cut
                advance(alignments.share_read())
        known[:] = found

    def again() -> Iterator[SliceSplit]:
        with run.progress.task(f"Reading {file.name.name} again") as advance:
            for done, cut in enumerate(known, 1):
                yield cut
                advance(done / len(known))

    def items() -> Iterator[SliceSplit]:
        found = again() if known else cuts()
        run.stack.callback(found.close)  # type: ignore[attr-defined]
        return found

    def scan(function: Callable[[ReadBatch], Any]) -> Iterator[Any]:
        with opened() as alignments, run.progress.task(f"Reading {file.name.name}") as advance:
            for result in alignments.map(function, run.engine):
                yield result
                advance(alignments.share_read())

    shrinks = _CRAM_SHRINKS if file.is_cram else _BAM_SHRINKS if file.sliced_in_place else 1
    size = file.path.stat().st_size * shrinks
    return ReadStage(run, file.header, items, partial(_batch, file.name), size, quick_scan=scan)


def _batch(name: Path, cut: SliceSplit) -> ReadBatch:
    with reporting_damage(name):
        return cut.batch()


MOST_INPUTS = 5000


def open_stage(
    run: ToolRun,
    paths: Sequence[Path],
    reference: Path | None = None,
    regions_of: Callable[[SamHeader], Regions] | None = None,
    *,
    in_any_order: bool = False,
) -> ReadStage:
    """Inputs that are all sorted by position are merged, unless any order will do. Others follow one another."""
    inputs = _inputs(run, paths)
    joined = MergedInputs(paths, [own.header for own in inputs])
    run.notes += joined.notes
    regions = regions_of(joined.header) if regions_of else None
    genome = cache(lambda: run.stack.enter_context(fasta_reference(reference, run.folder())))
    stage = joined.stage(
        [
            own if isinstance(own, ReadStage) else _of_file(run, own, genome, _renumbered(regions, numbers))
            for own, numbers in zip(inputs, joined.contig_numbers, strict=True)
        ]
    )
    stage = stage if regions is None else stage.then(overlapping(regions))
    return sort_by_position(stage) if _are_merged(inputs) and not in_any_order else stage


def header_of_inputs(run: ToolRun, paths: Sequence[Path]) -> SamHeader:
    """The header that `open_stage` gives, found without reading a record."""
    inputs = _inputs(run, paths)
    header = MergedInputs(paths, [own.header for own in inputs]).header
    return with_order(header, "coordinate") if _are_merged(inputs) else header


def _are_merged(inputs: Sequence[AlignmentFile | ReadStage]) -> bool:
    return len(inputs) > 1 and all(order_of(own.header) == "coordinate" for own in inputs)


def _inputs(run: ToolRun, paths: Sequence[Path]) -> list[AlignmentFile | ReadStage]:
    if not 0 < len(paths) <= MOST_INPUTS:
        raise UsageError(f"name from 1 to {MOST_INPUTS:,} inputs: SAM, BAM, CRAM or ADAM Parquet")
    seen = set()
    for path in paths:
        if str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
            raise InputError(path, "this is a pipe. Name a SAM, BAM or CRAM file, or a folder of ADAM Parquet")
        if path.resolve() in seen:
            raise UsageError(f"{path} is named twice, so its reads would count twice")
        seen.add(path.resolve())
    return [_input(run, path) for path in paths]


def _input(run: ToolRun, path: Path) -> AlignmentFile | ReadStage:
    if path.is_dir() or (path.is_file() and _is_parquet(path)):
        from mutstore.reads.tools.adam.dataset import adam_stage, is_adam  # Arrow is slow to import

        if path.is_dir() and not is_adam(path):
            raise InputError(path, "this folder is not ADAM Parquet. Name the SAM, BAM or CRAM files in it")
        return adam_stage(run, path)
    return AlignmentFile.at(path, run.folder())


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _renumbered(regions: Regions | None, numbers: Sequence[int]) -> Regions | None:
    return None if regions is None else {own: regions[n] for own, n in enumerate(numbers) if n in regions}


def _of_file(run: ToolRun, file: AlignmentFile, genome: Callable[[], Reference], regions: Regions | None) -> ReadStage:
    reference = genome() if file.is_cram else Reference.from_sequences({})
    ready = file.prepared(reference, regions, use_index=regions is not None)
    stage = file_stage(run, ready)
    run.notes += ready.doubts
    # Given no reference, a CRAM that passes htslib's own checks holds its own bases.
    if not ready.undecodable or not (reference.lengths or decodes_unchecked(ready.path)):
        return stage
    causes = {
        n: ready.undecodable[name] for n, (name, _) in enumerate(file.header.contigs) if name in ready.undecodable
    }
    wanted = {n: cause for n, cause in causes.items() if regions is None or n in regions}
    return stage.then(partial(_decodable, file.name, wanted))


def _decodable(name: Path, causes: Mapping[int, str], batch: ReadBatch) -> ReadBatch:
    for contig in np.unique(batch.records["contig"][~batch.has(Flag.UNMAPPED)]).tolist():
        if contig in causes:
            raise InputError(name, causes[contig])
    return batch
