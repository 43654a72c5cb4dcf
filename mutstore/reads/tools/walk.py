"""Runs a user's walker over reads, giving it each read with the reference bases and the features under it.

A walker without `merge` sees all reads in one process. One with `merge` is copied for each split, and the copies are
merged back in order.
"""

import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from mutstore.errors import InputError, UsageError, some_of
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.cram_reference import indexed_fasta
from mutstore.reads.tools.filter_and_count import BatchFilter, removal_note, well_formed
from mutstore.reads.tools.read import Read, contig_names
from mutstore.reads.tools.stage import ReadStage
from mutstore.reads.tools.user_functions import apply_to_reads
from mutstore.reads.tools.walk_features import Feature, FeatureIndex

# The walkers that have run, by id. A walker is a user's object, which need not hash and should gain no attribute.
_walked_before: WeakValueDictionary[int, Any] = WeakValueDictionary()


class ReadWalker:
    """Define `apply` and `on_done`. One that also has `merge(other)` runs on many splits at once."""

    well_formed = True  # whether only well-formed reads are visited

    def on_start(self) -> None:
        """Called once, before the first read."""

    @abstractmethod
    def apply(self, read: Read, reference: str, features: Sequence[Feature]) -> None:
        """Called for each read in order, with the bases from its start to its end and the records that overlap it."""

    def on_done(self) -> Any:
        """Called once, after the last read. It returns the result."""


class _WalkContext(NamedTuple):
    """What a walker needs beside the reads. It pickles."""

    contigs: tuple[str, ...]
    read_filter: BatchFilter | None
    reference: Path | None  # as it was named
    fasta: Path | None
    features: FeatureIndex | None


def walk(
    stage: ReadStage,
    walker: Any,
    reference: Path | None = None,
    features: Sequence[Path] = (),
    only_well_formed: bool | None = None,
) -> Any:
    """Returns what the walker's `on_done` does. A copy for a split starts as `on_start` left the walker."""
    for method in ("apply", "on_done"):
        if not callable(getattr(walker, method, None)) or getattr(type(walker), method, None) is ReadWalker.apply:
            raise UsageError(f"the walker {type(walker).__name__} has no method {method}")
    if only_well_formed is None:
        only_well_formed = getattr(walker, "well_formed", True)
    contigs = contig_names(stage.header)
    context = _WalkContext(
        contigs,
        well_formed(stage.header) if only_well_formed else None,
        reference,
        _checked_fasta(stage, reference) if reference else None,
        FeatureIndex.of(stage.run, features, contigs) if features else None,
    )
    can_merge = callable(getattr(walker, "merge", None))
    if can_merge:
        _check_fresh(walker)
        _copy_class_containers(walker)
    getattr(walker, "on_start", lambda: None)()
    visited = removed = 0
    walk_splits = _walk_in_parallel if can_merge else _walk_serially
    for visited_in_split, removed_in_split in walk_splits(stage, context, walker):
        visited += visited_in_split
        removed += removed_in_split
    if only_well_formed:
        stage.run.notes.append(removal_note(removed, visited))
    return walker.on_done()


def _checked_fasta(stage: ReadStage, reference: Path) -> Path:
    import pysam

    fasta = indexed_fasta(reference, stage.run.folder())
    with pysam.FastaFile(str(fasta)) as file:
        lengths = dict(zip(file.references, file.lengths, strict=True))
    for name, length in stage.header.contigs:
        if lengths.get(name, length) != length:
            cause = f"its contig {name} has {lengths[name]:,} bases, but {length:,} in the reads' header"
            raise InputError(reference, f"{cause}. Give the FASTA that the reads were aligned to")
    return fasta


def _check_fresh(walker: Any) -> None:
    if id(walker) in _walked_before:
        cause = f"this {type(walker).__name__} has walked before, so each split's copy would repeat its totals"
        raise UsageError(f"{cause}. Make a new one")
    with suppress(TypeError):  # a walker with __slots__ takes no weak reference
        _walked_before[id(walker)] = walker


def _copy_class_containers(walker: Any) -> None:
    """A list or a dict in the class's body would be shared by the copies, and merging would count it many times."""
    for kind in type(walker).__mro__:
        for name, value in vars(kind).items():
            is_container = hasattr(value, "__setitem__") or isinstance(value, set)
            if is_container and not name.startswith("__") and getattr(walker, name) is value:
                setattr(walker, name, deepcopy(value))


def _walk_serially(stage: ReadStage, context: _WalkContext, walker: Any) -> Iterator[tuple[int, int]]:
    with _visiting(context, walker) as visit:
        yield from map(visit, stage.batches())


def _walk_in_parallel(stage: ReadStage, context: _WalkContext, walker: Any) -> Iterator[tuple[int, int]]:
    import cloudpickle

    try:
        pickled_walker = cloudpickle.dumps(walker)
    except (TypeError, pickle.PicklingError) as error:
        cause = f"a walker with merge is copied for each split, and {type(walker).__name__} cannot be ({error})"
        raise UsageError(f"{cause}. Open files in on_done, or remove merge") from error
    for copy, counts in stage.map(partial(_walk_split, context, pickled_walker), releases_gil=False):
        merged = walker.merge(copy) if counts[0] else None
        if isinstance(merged, type(walker)) and merged is not walker:
            raise UsageError(
                f"{type(walker).__name__}.merge must add to self. The walker that it returned would be lost"
            )
        yield counts


def _walk_split(context: _WalkContext, pickled_walker: bytes, batch: ReadBatch) -> tuple[Any, tuple[int, int]]:
    walker = pickle.loads(pickled_walker)
    with _visiting(context, walker) as visit:
        return walker, visit(batch)


@contextmanager
def _visiting(context: _WalkContext, walker: Any) -> Iterator[Callable[[ReadBatch], tuple[int, int]]]:
    """Yields a function that walks a batch, and says how many reads it visited and how many it left out."""
    import pysam

    with ExitStack() as stack:
        fasta = stack.enter_context(pysam.FastaFile(str(context.fasta))) if context.fasta else None
        features = stack.enter_context(context.features.opened()) if context.features else None

        def apply(read: Read) -> None:
            bases, under = "", []
            if (fasta is not None or features) and not read.is_unmapped:
                contig, start, end = read.contig, read.start, read.end
                if contig and start and end:
                    bases = "" if fasta is None else _reference_bases(context, fasta, contig, start, end)
                    under = features(contig, start, end) if features else []
            walker.apply(read, bases, under)

        def visit(batch: ReadBatch) -> tuple[int, int]:
            visited = sum(
                1
                for _ in apply_to_reads(
                    apply, context.contigs, context.read_filter(batch) if context.read_filter else batch
                )
            )
            return visited, len(batch.records) - visited

        yield visit


def _reference_bases(context: _WalkContext, fasta: Any, contig: str, start: int, end: int) -> str:
    """With an N for each position by which a read hangs over the contig's end."""
    try:
        return str(fasta.fetch(contig, start - 1, end)).upper().ljust(end - start + 1, "N")
    except KeyError:
        cause = f"it has no contig {contig}, only {some_of(list(fasta.references))}"
        raise InputError(str(context.reference), f"{cause}. Give the FASTA that the reads were aligned to") from None
