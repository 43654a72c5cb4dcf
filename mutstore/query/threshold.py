"""What a question needs of a site before it counts as read. docs/data-model.md states the rules."""

import math
from typing import TYPE_CHECKING, NamedTuple

from mutstore.genome.calls import ROUNDING
from mutstore.genome.pieces import Layer
from mutstore.query.notes import n_samples
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

if TYPE_CHECKING:
    from mutstore.query.selection import Selection

_USUAL_FRACTION = 0.5  # the one that a store's own depth is enough for
_DEEPEST = 2**31 - 1


class DepthThreshold(NamedTuple):
    """Wherever it may be None, that stands for the samples as they are stored."""

    depth: int  # 0 unless it is above the store's own
    is_explicit: bool  # only a depth that was asked for also binds the calls of VCF and iVar samples
    doubts_from: float = 0  # the fraction from which a doubt matters; 0 if none does

    def binds(self, record: SampleRecord, contig: str) -> bool:
        return self.is_explicit or has_reads(record, contig)


def threshold_of(snapshot: Snapshot, selection: "Selection") -> DepthThreshold | None:
    """For a question that judges samples."""
    explicit, fraction = explicit_threshold(snapshot, selection), float(selection.min_fraction)
    if fraction >= _USUAL_FRACTION:
        return explicit
    if explicit:
        return explicit._replace(doubts_from=fraction)
    return DepthThreshold(0 if selection.min_depth else depth_needed(snapshot, selection), False, fraction)


def explicit_threshold(snapshot: Snapshot, selection: "Selection") -> DepthThreshold | None:
    """For a listing of calls, which loses none to a fraction."""
    depth = int(selection.min_depth or 0)
    return DepthThreshold(depth, True) if depth > snapshot.settings.min_depth else None


def depth_needed(snapshot: Snapshot, selection: "Selection") -> int:
    """Unless one is given, that at which the fraction has as many reads as a majority has at the store's own."""
    scaled = snapshot.settings.min_depth * max(_USUAL_FRACTION / selection.min_fraction, 1)
    return selection.min_depth or math.ceil(min(scaled, _DEEPEST) - ROUNDING)


def has_reads(record: SampleRecord, contig: str | None = None) -> bool:
    return any(piece.layer is Layer.DEPTH and contig in (None, piece.contig) for piece in record.pieces)


def has_call_depths_only(record: SampleRecord) -> bool:
    return any(source.kind in ("vcf", "ivar") for source in record.sources)


class InputCounts(NamedTuple):
    """How many of an answer's samples lack stored depths."""

    call_depths_only: int = 0
    not_only_reads: int = 0

    def adding(self, record: SampleRecord) -> "InputCounts":
        from_calls = has_call_depths_only(record)
        return InputCounts(
            self.call_depths_only + from_calls, self.not_only_reads + (from_calls or not has_reads(record))
        )


def threshold_notes(threshold: DepthThreshold | None, inputs: InputCounts) -> list[str]:
    if threshold is None:
        return []
    depth, is_explicit, fraction = threshold
    notes = []
    if is_explicit and inputs.call_depths_only:
        notes.append(
            f"For {n_samples(inputs.call_depths_only)} from VCF or iVar, only calls could be held to depth {depth:,}. "
            "Their other sites stay read as they were loaded, which can lower a frequency."
        )
    if depth and not is_explicit:
        notes.append(
            f"For `min_fraction={fraction:g}`, a site is read from depth {depth:,}. `min_depth=` sets another."
        )
        if inputs.not_only_reads:
            notes.append(
                f"{n_samples(inputs.not_only_reads)} from VCF, iVar or a consensus could not be held to that depth, "
                "and may have missed so rare an allele."
            )
    return notes
