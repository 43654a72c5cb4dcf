"""Marks duplicate reads by Picard's rules.

The reads are gone through twice. In between only their signatures move: by name to join mates, by key to choose among
duplicates, back by name to reach every record of a template, and back to the split that each came from.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mutstore.engine.shuffle import Bucket, SentParcels, ShuffleBuckets
from mutstore.errors import UsageError
from mutstore.formats.output_files import atomic_file
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.duplicates import _reads
from mutstore.reads.tools.duplicates.duplicate_sets import choose_among_duplicates
from mutstore.reads.tools.duplicates.metrics import DuplicateCounts, Libraries, SetSizes, metrics_lines
from mutstore.reads.tools.duplicates.parcels import deliver_verdicts
from mutstore.reads.tools.duplicates.templates import name_shares, send_by_key, send_by_name, send_verdicts_by_split
from mutstore.reads.tools.headers import order_of, with_program
from mutstore.reads.tools.stage import ReadStage, ToolRun

Item = TypeVar("Item")
Summary = TypeVar("Summary")

_SCOPES = ("primary", "template")
_TAGGING_POLICIES = ("DontTag", "OpticalOnly", "All")
_WIDEST_TILE = 1 << 32
_SPLITS_IN_BUCKET, _SMALLEST_BUCKET, _LARGEST_BUCKET = 4, 1 << 14, 64 << 20  # the last two in bytes of records
_MOST_BUCKETS = 2048  # each split sends a parcel to each


@dataclass(frozen=True)
class DuplicateRules:
    scope: str | None = None  # by default primary if the header says coordinate order, and otherwise template
    remove_duplicates: bool = False
    tagging_policy: str = "DontTag"
    optical_distance: int = 100

    def __post_init__(self) -> None:
        if self.scope not in (None, *_SCOPES):
            raise UsageError(f"the scope must be {' or '.join(_SCOPES)}, not {self.scope!r}")
        if self.tagging_policy not in _TAGGING_POLICIES:
            choices = ", ".join(_TAGGING_POLICIES)
            raise UsageError(f"the tagging policy must be one of {choices}, not {self.tagging_policy!r}")
        if not isinstance(self.optical_distance, int | np.integer) or self.optical_distance < 0:
            raise UsageError(f"the optical distance must be a whole number from 0 up, not {self.optical_distance!r}")

    def command(self) -> str:
        options = (
            f"--scope {self.scope} --tagging-policy {self.tagging_policy} --optical-distance {self.optical_distance}"
        )
        return f"mutstore mark-duplicates {options}" + " --remove-duplicates" * bool(self.remove_duplicates)


_PICARDS = DuplicateRules()


def mark_duplicates(stage: ReadStage, rules: DuplicateRules = _PICARDS, metrics: Path | None = None) -> ReadStage:
    """Decides now, and flags the reads as they are read again. The metrics file appears when the run has succeeded."""
    run, libraries = stage.run, Libraries.of(stage.header)
    rules = replace(rules, scope=rules.scope or ("primary" if order_of(stage.header) == "coordinate" else "template"))
    draft = metrics and run.stack.enter_context(atomic_file(metrics))
    stage = stage.kept()
    verdicts, sets = _decided(stage, rules, libraries)
    run.notes.extend(_notes(verdicts.summaries))
    if draft:
        lines = metrics_lines(rules.command(), libraries, verdicts.summaries, sets)
        draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return replace(
        stage,
        header=with_program(stage.header, rules.command()),
        items=lambda: verdicts.beside(stage.items()),
        batch=partial(_marked, stage.batch, rules, len(stage.header.contigs)),
        quick_scan=None,
    )


def _decided(
    stage: ReadStage, rules: DuplicateRules, libraries: Libraries
) -> tuple[ShuffleBuckets[DuplicateCounts], list[SetSizes]]:
    """The verdicts on the duplicates of each split."""
    run = stage.run
    bucket_size = min(max(_SPLITS_IN_BUCKET * run.split_size, _SMALLEST_BUCKET), _LARGEST_BUCKET)
    buckets = min(stage.size // bucket_size + 1, _MOST_BUCKETS)
    names = stage.shuffle(partial(send_by_name, libraries, buckets), buckets)
    parts = name_shares(names, buckets)
    count, has_fragments = len(parts), any(seen.has_fragments for seen in names.summaries)

    keys = _step(run, "Joining mates", partial(send_by_key, count, has_fragments), parts, 2 * count)
    halves = list(keys)
    compare = partial(choose_among_duplicates, min(int(rules.optical_distance), _WIDEST_TILE))
    kept = _step(run, "Finding duplicates", compare, list(zip(halves[:count], halves[count:], strict=True)), count)
    keys.close()
    spread = partial(send_verdicts_by_split, rules.scope == "template")
    verdicts = _step(run, "Counting duplicates", spread, list(kept.beside(parts)), len(names.summaries))
    names.close()
    kept.close()
    return verdicts, kept.summaries


def _step(
    run: ToolRun, title: str, send: Callable[[int, Item], SentParcels[Summary]], items: Sequence[Item], buckets: int
) -> ShuffleBuckets[Summary]:
    def shown() -> Iterable[Item]:
        for done, item in enumerate(items):
            advance(done / len(items))
            yield item

    with run.progress.task(title) as advance:
        return run.engine.shuffle(send, shown(), buckets, run.scratch, releases_gil=True)


def _notes(tallies: Sequence[DuplicateCounts]) -> Iterable[str]:
    if orphans := sum(tally.orphans for tally in tallies):
        yield f"Reads whose mapped mate is not in the input: {orphans:,}. They are never marked as duplicates."
    if reused := sum(tally.reused_names for tally in tallies):
        yield (
            f"Names that belong to more than one read or pair of a read group: {reused:,}. "
            "Their duplicate flags may be wrong. Check that no reads were given twice."
        )


def _marked(
    batch_of: Callable[[Any], ReadBatch], rules: DuplicateRules, contigs: int, item: tuple[Any, Bucket]
) -> ReadBatch:
    batch = batch_of(item[0])
    verdicts = np.zeros(len(batch.records), np.uint8)
    deliver_verdicts(item[1], verdicts)
    tags = rules.tagging_policy != "DontTag", rules.tagging_policy == "All"
    data = _reads.marked(batch.data, batch.records, verdicts, rules.remove_duplicates, *tags)
    return ReadBatch.parse(data, contigs)[0]
