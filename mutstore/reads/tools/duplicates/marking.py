"""Marks duplicate reads by Picard's rules.

The input is read twice. The first pass reduces each record to a small *signature*: a hash of its name, its unclipped
5' end, its quality score and its place on the flow cell. Only signatures go through the four shuffles:

1. By name, so that mates meet (templates.py). Each pair, and each *fragment* (a read with no mapped mate), becomes a
   *candidate*.
2. By *key*, which is the library and the ends. The best candidate of each key is kept (duplicate_sets.py).
3. Back by name, so that the *verdict* on a candidate reaches all of its records (templates.py).
4. Back to the split that each record came from.

The second pass sets the flags. metrics.py writes Picard's metrics file, and parcels.py packs rows for the shuffles.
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
_MAX_OPTICAL_DISTANCE = 1 << 32
_SPLITS_IN_BUCKET = 4
_SMALLEST_BUCKET, _LARGEST_BUCKET = 1 << 14, 64 << 20  # bytes of records
_MOST_BUCKETS = 2048  # every split sends a parcel to every bucket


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
        """The command line that these rules stand for, as the @PG line and the metrics file record it."""
        options = (
            f"--scope {self.scope} --tagging-policy {self.tagging_policy} --optical-distance {self.optical_distance}"
        )
        if self.remove_duplicates:
            options += " --remove-duplicates"
        return f"mutstore mark-duplicates {options}"


_DEFAULT_RULES = DuplicateRules()


def mark_duplicates(stage: ReadStage, rules: DuplicateRules = _DEFAULT_RULES, metrics: Path | None = None) -> ReadStage:
    """Finds the duplicates now, and flags them when the stage is read. The metrics appear once the run succeeds."""
    run = stage.run
    libraries = Libraries.of(stage.header)
    if not rules.scope:
        rules = replace(rules, scope="primary" if order_of(stage.header) == "coordinate" else "template")
    draft = metrics and run.stack.enter_context(atomic_file(metrics))
    stage = stage.kept()
    verdicts, sets = _find_duplicates(stage, rules, libraries)
    run.notes.extend(_notes(verdicts.summaries))
    if draft:
        lines = metrics_lines(rules.command(), libraries, verdicts.summaries, sets)
        draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return replace(
        stage,
        header=with_program(stage.header, rules.command()),
        items=lambda: verdicts.beside(stage.items()),
        batch=partial(_mark_split, stage.batch, rules, len(stage.header.contigs)),
        quick_scan=None,
    )


def _find_duplicates(
    stage: ReadStage, rules: DuplicateRules, libraries: Libraries
) -> tuple[ShuffleBuckets[DuplicateCounts], list[SetSizes]]:
    """Runs the four shuffles. Gives a bucket of verdicts for each split, and the sizes of the duplicate sets."""
    run = stage.run
    bucket_size = min(max(_SPLITS_IN_BUCKET * run.split_size, _SMALLEST_BUCKET), _LARGEST_BUCKET)
    buckets = min(stage.size // bucket_size + 1, _MOST_BUCKETS)
    by_name = stage.shuffle(partial(send_by_name, libraries, buckets), buckets)
    shares = name_shares(by_name, buckets)
    count = len(shares)
    has_fragments = any(summary.has_fragments for summary in by_name.summaries)

    by_key = _shuffle_with_progress(run, "Joining mates", partial(send_by_key, count, has_fragments), shares, 2 * count)
    key_buckets = list(by_key)
    candidates_and_ends = list(zip(key_buckets[:count], key_buckets[count:], strict=True))
    compare = partial(choose_among_duplicates, min(int(rules.optical_distance), _MAX_OPTICAL_DISTANCE))
    kept = _shuffle_with_progress(run, "Finding duplicates", compare, candidates_and_ends, count)
    by_key.close()
    spread = partial(send_verdicts_by_split, rules.scope == "template")
    verdicts = _shuffle_with_progress(
        run, "Counting duplicates", spread, list(kept.beside(shares)), len(by_name.summaries)
    )
    by_name.close()
    kept.close()
    return verdicts, kept.summaries


def _shuffle_with_progress(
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


def _mark_split(
    batch_of: Callable[[Any], ReadBatch], rules: DuplicateRules, contigs: int, item: tuple[Any, Bucket]
) -> ReadBatch:
    split, verdict_bucket = item
    batch = batch_of(split)
    verdicts = np.zeros(len(batch.records), np.uint8)
    deliver_verdicts(verdict_bucket, verdicts)
    tag_optical = rules.tagging_policy != "DontTag"
    tag_others = rules.tagging_policy == "All"
    data = _reads.marked(batch.data, batch.records, verdicts, rules.remove_duplicates, tag_optical, tag_others)
    return ReadBatch.parse(data, contigs)[0]
