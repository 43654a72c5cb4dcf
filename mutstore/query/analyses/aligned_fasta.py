"""Any sample's sequence in the reference's coordinates, built from its stored calls, for tree and distance tools."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from mutstore.engine.progress import Progress
from mutstore.errors import InputError, some_of
from mutstore.formats.bed import read_bed
from mutstore.genome.calls import ROUNDING
from mutstore.genome.mutation import IUPAC, MutationKind
from mutstore.genome.notation import Region
from mutstore.genome.reference import Reference
from mutstore.query.chosen_samples import select_names, selected_records
from mutstore.query.classify import CarrierRule
from mutstore.query.selection import Selection
from mutstore.query.sources.min_depth import FilteredPart, apply_min_depth
from mutstore.query.threshold import threshold_of
from mutstore.store.snapshot import Snapshot

_UNREAD, _DELETED = ord("N"), ord("-")
_CODE_OF = {bases: code for code, bases in IUPAC.items()} | {base: base for base in "ACGT"}

Letters = NDArray[np.uint8]


def export_aligned(
    snapshot: Snapshot, selection: Selection, region: Region | None, mask: Path | None, out: TextIO, progress: Progress
) -> list[str]:
    """Writes one record for each sample, with its contigs end to end, and returns the notes."""
    reference, threshold = snapshot.reference, threshold_of(snapshot, selection)
    spans = [region] if region else [Region(contig, 1, length) for contig, length in reference.lengths.items()]
    masked = _read_mask(mask, reference) if mask else {}
    notes: list[str] = []
    for record in selected_records(snapshot, select_names(snapshot, selection), selection, notes, progress, "Writing"):
        out.write(f">{record.name}\n")
        for contig, start, stop in spans:
            parts = apply_min_depth(snapshot, record, threshold, partial(_is_on, contig))
            letters = _consensus(reference, contig, parts, selection.carrier_rule)
            for first, last in masked.get(contig, ()):
                letters[first : last + 1] = _UNREAD
            out.write(letters[start : stop + 1].tobytes().decode())
        out.write("\n")
    if len(spans) > 1:
        order = some_of([span.contig for span in spans], 10)
        notes.append(f"Each sequence has {order} end to end. For one of them, give `region=`.")
    return notes


def _is_on(wanted: str, contig: str, region: int) -> bool:
    return contig == wanted


def _consensus(reference: Reference, contig: str, parts: Iterable[FilteredPart], rule: CarrierRule) -> Letters:
    """The contig's letters, from index 1."""
    letters = np.full(reference.lengths[contig] + 1, _UNREAD, np.uint8)
    tables = []
    for part, _ in parts:
        first, last = reference.bounds(contig, part.region)
        letters[first : last + 1] = np.frombuffer(reference.fetch(contig, first, last).encode(), np.uint8)
        for start, stop in part.unread.tolist():
            letters[start : stop + 1] = _UNREAD
        tables.append(part.calls.table)
    if not tables:
        return letters
    calls = np.concatenate(tables)
    is_substitution, is_whole = calls["kind"] == MutationKind.MUT, calls["fraction"] == 1
    plain = calls[is_substitution & is_whole]
    letters[plain["position"]] = plain["allele"]
    shares: defaultdict[int, dict[str, float]] = defaultdict(dict)
    for position, _, base, fraction, _ in calls[is_substitution & ~is_whole].tolist():
        shares[position][chr(base)] = fraction
    for position, _, length, fraction, _ in calls[calls["kind"] == MutationKind.DEL].tolist():
        if fraction == 1:
            letters[position : position + length] = _DELETED
        for deleted in range(position, position + length) if 0 < fraction < 1 else ():
            shares[deleted]["-"] = shares[deleted].get("-", 0) + fraction
    for position, found in shares.items():
        letters[position] = ord(_letter(found, chr(letters[position]), rule))
    return letters


def _letter(found: dict[str, float], usual: str, rule: CarrierRule) -> str:
    """For a site with several alleles. `usual` is what the molecules without any of them have."""
    if not any(found.values()):  # the bases of an IUPAC code
        return _CODE_OF.get("".join(sorted(found)), "N")
    rest = 1 - sum(found.values())
    found = found | {usual: found.get(usual, 0) + rest} if rest > ROUNDING else found
    carried = [allele for allele, fraction in found.items() if rule.counts(fraction)] or list(found)
    return "-" if carried == ["-"] else _CODE_OF.get("".join(sorted(carried)), "N")


def _read_mask(path: Path, reference: Reference) -> dict[str, list[tuple[int, int]]]:
    masked = defaultdict(list)
    for row in read_bed(path):
        contig = reference.resolve(row.contig)
        if contig is None:
            raise InputError(path, reference.unknown_contig(row.contig), row.line)
        if row.end > reference.lengths[contig]:
            raise InputError(path, f"{contig} has only {reference.lengths[contig]:,} bases, not {row.end:,}", row.line)
        masked[contig].append((row.start + 1, row.end))
    return dict(masked)
