"""Concatenates the files that have the same samples, and merges those that do not."""

import gzip
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import BinaryIO, NamedTuple, cast

from mutstore.errors import some_of
from mutstore.formats.vcf.header import read_header
from mutstore.subset.bcftools import BcftoolsRunner, Feed, PipeStep, bcftools_step, with_output
from mutstore.subset.python_steps.tag_types import redeclarations, redeclare_tags, tag_types_in

_MOST_OPEN = 500  # files that one bcftools reads
_MOST_HEADER_BYTES = 6_000_000  # of those together: a parsed header is many times the size of its text


class Pipeline(NamedTuple):
    """Steps that are yet to run, of which the last is a bcftools command."""

    steps: list[PipeStep]
    feed: Feed | None
    files: list[str]  # that its records come from
    columns: list[str]  # the sample in each. After a merge, one may be in several
    spent: Sequence[str] = ()  # the parts that it reads


class _Part(NamedTuple):
    """An indexed BCF in the job's folder."""

    name: str
    files: list[str]
    columns: list[str]


def combined(
    bcftools: BcftoolsRunner, groups: Sequence[Sequence[Pipeline]], *, trimmed: bool, sites_only: bool
) -> Pipeline:
    """Each group has one list of samples. `trimmed` says that alleles were taken out of the records."""
    concatenated = [
        _reduced(bcftools, flows, partial(_concatenated, bcftools, trimmed, sites_only and not flows[0].columns))
        for flows in groups
    ]
    return _reduced(bcftools, concatenated, _merged)


def _reduced(
    bcftools: BcftoolsRunner, flows: Sequence[Pipeline], join: Callable[[Sequence[_Part]], Pipeline]
) -> Pipeline:
    """In rounds, if there are too many to open at once."""
    while len(flows) > 1:
        saved = list(_of_one_shape(bcftools, [_saved(bcftools, flow) for flow in flows]))
        flows = [join(parts) for parts in _batches(bcftools, saved)]
    return flows[0]


def _saved(bcftools: BcftoolsRunner, flow: Pipeline) -> _Part:
    name = bcftools.new_name(".bcf")
    bcftools.run(with_output(flow.steps, "b1", name), flow.feed)
    # With the usual small bins, an index reaches only as far as the longest contig that the header gives a length.
    bcftools.run([PipeStep("index", ["--min-shift=30", name], f"to index {some_of(flow.files)}")])
    for spent in flow.spent:
        (bcftools.folder / spent).unlink()
        (bcftools.folder / f"{spent}.csi").unlink()
    return _Part(name, flow.files, flow.columns)


def _of_one_shape(bcftools: BcftoolsRunner, parts: Sequence[_Part]) -> Iterator[_Part]:
    declared = []
    for part in parts:
        with gzip.open(bcftools.folder / part.name) as file:
            declared.append(tag_types_in(read_header(cast(BinaryIO, file))))
    for part, shapes in zip(parts, redeclarations(declared), strict=True):
        if shapes:
            doing = f"to redeclare {some_of(list(shapes))} in {some_of(part.files)}"
            as_text, moves_file = (
                with_output([bcftools_step("view", [part.name], doing)], "v"),
                bcftools.new_name(".txt"),
            )
            steps = [
                *as_text,
                PipeStep.calling(redeclare_tags, shapes, moves_file),
                bcftools_step("view", ["-"], doing),
            ]
            yield _saved(bcftools, Pipeline(steps, None, part.files, part.columns, [part.name]))
            if moves := (bcftools.folder / moves_file).read_text(errors="replace"):
                bcftools.note(f"values that do not fit another file's Number or Type were moved from {moves}.")
        else:
            yield part


def _batches(bcftools: BcftoolsRunner, parts: Sequence[_Part]) -> Iterator[Sequence[_Part]]:
    """In order, and none of one part alone."""
    start = size = 0
    for stop, part in enumerate(parts, 1):
        with gzip.open(bcftools.folder / part.name) as file:
            size += int.from_bytes(file.read(9)[5:], "little")
        is_full = stop - start >= _MOST_OPEN or (size > _MOST_HEADER_BYTES and stop - start > 1)
        if stop == len(parts) or (is_full and stop + 1 < len(parts)):
            yield parts[start:stop]
            start, size = stop, 0


def _concatenated(bcftools: BcftoolsRunner, trimmed: bool, may_repeat: bool, parts: Sequence[_Part]) -> Pipeline:
    if not may_repeat:
        labels = {part.name: some_of(part.files, 2) for part in parts}
        bcftools.run([PipeStep("mutstore.subset.python_steps.repeated_variants:refuse_repeats", [labels, trimmed])])
    options = ["--allow-overlaps", *(["--rm-dups=exact"] if may_repeat else [])]
    return _flow("concat", options, parts, parts[0].columns)


def _merged(parts: Sequence[_Part]) -> Pipeline:
    return _flow("merge", ["--force-samples"], parts, [column for part in parts for column in part.columns])


def _flow(name: str, options: list[str], parts: Sequence[_Part], columns: list[str]) -> Pipeline:
    files, names = [file for part in parts for file in part.files], [part.name for part in parts]
    return Pipeline(
        [bcftools_step(name, [*options, *names], f"to {name} {some_of(files)}")], None, files, columns, names
    )
