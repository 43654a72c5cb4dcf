"""Makes one VCF of several: concatenates the files that have the same samples, and merges those that do not.

bcftools needs indexed files for both, so each input is first saved as a BCF in the job's folder.
"""

import gzip
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import BinaryIO, NamedTuple, cast

from mutstore.errors import some_of
from mutstore.formats.vcf.header import read_header
from mutstore.subset.bcftools import BcftoolsRunner, Feed, PipeStep, bcftools_step, with_output
from mutstore.subset.python_steps.tag_types import TagTypes, redeclarations, redeclare_tags, tag_types_in

MOST_OPEN_FILES = 500  # that one bcftools command reads
_MOST_HEADER_BYTES = 6_000_000  # of those files together: a parsed header is many times the size of its text

# By name, since importing it would load pysam into the worker.
_REFUSE_REPEATS = "mutstore.subset.python_steps.repeated_variants:refuse_repeats"


class Pipeline(NamedTuple):
    """Steps that are yet to run, of which the last is a bcftools command, and what they will write."""

    steps: list[PipeStep]
    feed: Feed | None
    files: list[str]  # the stored files that its records come from, for messages
    columns: list[str]  # the sample of each column. After a merge, a sample may have several
    parts_read: Sequence[str] = ()  # files in the job's folder, which can be deleted once it has run


class _Part(NamedTuple):
    """A pipeline's output, saved as an indexed BCF in the job's folder."""

    name: str
    files: list[str]
    columns: list[str]


def combined(
    bcftools: BcftoolsRunner, groups: Sequence[Sequence[Pipeline]], *, trimmed: bool, sites_only: bool
) -> Pipeline:
    """The pipelines of each group have the same samples.

    `trimmed` says that unused ALT alleles were taken out of the records, and `sites_only` that genotypes are dropped.
    """
    concatenated = []
    for group in groups:
        may_repeat = sites_only and not group[0].columns
        concatenated.append(_join_all(bcftools, group, partial(_concatenate, bcftools, trimmed, may_repeat)))
    return _join_all(bcftools, concatenated, _merge)


def _join_all(
    bcftools: BcftoolsRunner, pipelines: Sequence[Pipeline], join: Callable[[Sequence[_Part]], Pipeline]
) -> Pipeline:
    """It takes several rounds if there are too many to open at once."""
    while len(pipelines) > 1:
        parts = _with_common_tag_types(bcftools, [_save(bcftools, pipeline) for pipeline in pipelines])
        pipelines = [join(batch) for batch in _batches(bcftools, parts)]
    return pipelines[0]


def _save(bcftools: BcftoolsRunner, pipeline: Pipeline) -> _Part:
    name = bcftools.new_name(".bcf")
    bcftools.run(with_output(pipeline.steps, "b1", name), pipeline.feed)
    # With the usual small bins, an index reaches only as far as the longest contig length that the header states.
    bcftools.run([PipeStep("index", ["--min-shift=30", name], f"to index {some_of(pipeline.files)}")])
    for used_up in pipeline.parts_read:
        (bcftools.folder / used_up).unlink()
        (bcftools.folder / f"{used_up}.csi").unlink()
    return _Part(name, pipeline.files, pipeline.columns)


def _with_common_tag_types(bcftools: BcftoolsRunner, parts: Sequence[_Part]) -> list[_Part]:
    declared = []
    for part in parts:
        with gzip.open(bcftools.folder / part.name) as file:
            declared.append(tag_types_in(read_header(cast(BinaryIO, file))))
    return [
        _redeclare(bcftools, part, new_types) if new_types else part
        for part, new_types in zip(parts, redeclarations(declared), strict=True)
    ]


def _redeclare(bcftools: BcftoolsRunner, part: _Part, new_types: TagTypes) -> _Part:
    purpose = f"to redeclare {some_of(list(new_types))} in {some_of(part.files)}"
    moves_file = bcftools.new_name(".txt")
    steps = [
        *with_output([bcftools_step("view", [part.name], purpose)], "v"),
        PipeStep.calling(redeclare_tags, new_types, moves_file),
        bcftools_step("view", ["-"], purpose),
    ]
    redeclared = _save(bcftools, Pipeline(steps, None, part.files, part.columns, [part.name]))
    if moves := (bcftools.folder / moves_file).read_text(errors="replace"):
        bcftools.note(f"values that do not fit another file's Number or Type were moved from {moves}.")
    return redeclared


def _batches(bcftools: BcftoolsRunner, parts: Sequence[_Part]) -> Iterator[Sequence[_Part]]:
    """Runs of parts that one command can open. Each has at least two."""
    start = header_bytes = 0
    for stop, part in enumerate(parts, 1):
        with gzip.open(bcftools.folder / part.name) as file:
            header_bytes += int.from_bytes(file.read(9)[5:], "little")  # the size follows BCF's five magic bytes
        count = stop - start
        is_full = count >= MOST_OPEN_FILES or (header_bytes > _MOST_HEADER_BYTES and count > 1)
        parts_left = len(parts) - stop
        if not parts_left or (is_full and parts_left > 1):
            yield parts[start:stop]
            start = stop
            header_bytes = 0


def _concatenate(bcftools: BcftoolsRunner, trimmed: bool, may_repeat: bool, parts: Sequence[_Part]) -> Pipeline:
    options = ["--allow-overlaps"]
    if may_repeat:
        options.append("--rm-dups=exact")
    else:
        labels = {part.name: some_of(part.files, 2) for part in parts}
        bcftools.run([PipeStep(_REFUSE_REPEATS, [labels, trimmed])])
    return _joining_pipeline("concat", options, parts, parts[0].columns)


def _merge(parts: Sequence[_Part]) -> Pipeline:
    columns = [column for part in parts for column in part.columns]
    return _joining_pipeline("merge", ["--force-samples"], parts, columns)


def _joining_pipeline(command: str, options: list[str], parts: Sequence[_Part], columns: list[str]) -> Pipeline:
    files = [file for part in parts for file in part.files]
    names = [part.name for part in parts]
    step = bcftools_step(command, [*options, *names], f"to {command} {some_of(files)}")
    return Pipeline([step], None, files, columns, names)
