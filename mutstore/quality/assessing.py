"""Gives samples their labels and quality fields, from their stored calls."""

import math
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mutstore.errors import StoreError
from mutstore.genome import intervals
from mutstore.genome.annotation import Annotation
from mutstore.genome.calls import Calls
from mutstore.genome.part import SamplePart
from mutstore.genome.reference import REGION_SIZE, Ploidy
from mutstore.quality import scores
from mutstore.quality._consensus import Consensus
from mutstore.quality.broken_genes import NO_BREAKS, BreakFinder
from mutstore.quality.dataset import Dataset
from mutstore.quality.placement import TreePlacer
from mutstore.quality.scores import Fault

QUALITY_FIELDS: dict[str, type] = {
    "share_covered": float,
    "depth": float,
    "mixed_sites": int,
    "frameshifts": int,
    "stops": int,
    "private_mutations": int,
    "qc_score": float,
    "qc_status": str,
    "qc_reasons": str,
}


class StoredSample(NamedTuple):
    parts: Sequence[SamplePart]
    proteins: Sequence[SamplePart]
    depth: float | None = None


def label_fields(datasets: Sequence[Dataset]) -> dict[str, dict[str, str]]:
    """By contig, the field of each of its tree's labels. After the first tree, the contig's name goes in front."""
    fields: dict[str, dict[str, str]] = {}
    taken = {name.casefold() for name in QUALITY_FIELDS}
    for dataset in datasets:
        if dataset.tree and dataset.tree.labels:
            prefix = f"{dataset.contig}_" if fields else ""
            fields[dataset.contig] = {}
            for label in dataset.tree.labels:
                field = prefix + label
                while field.casefold() in taken:
                    field = f"tree_{field}"
                taken.add(field.casefold())
                fields[dataset.contig][label] = field
    return fields


class Assessor:
    """`ploidy` is the store's. Without it, the size of the reference tells."""

    def __init__(self, annotation: Annotation, datasets: Sequence[Dataset], ploidy: Ploidy | None = None) -> None:
        self._annotation, self._reference = annotation, annotation.reference
        self._datasets = {dataset.contig: dataset for dataset in datasets}
        for dataset in datasets:
            if self._reference.lengths.get(dataset.contig) != dataset.length:
                raise StoreError(f"the data set {dataset.name} is not of the store's contig {dataset.contig}")
        self._is_haploid = (ploidy or Ploidy.assumed_for(self._reference)).is_haploid
        self._label_fields = label_fields(datasets)
        labels = [field for fields in self._label_fields.values() for field in fields.values()]
        self.fields: dict[str, type] = dict.fromkeys(labels, str) | QUALITY_FIELDS

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_placers", "_break_finders")}

    @cached_property
    def _placers(self) -> dict[str, TreePlacer]:
        return {
            contig: TreePlacer(dataset.tree, self._reference.fetch(contig), dataset.rules)
            for contig, dataset in self._datasets.items()
            if dataset.tree
        }

    @cached_property
    def _break_finders(self) -> dict[str, BreakFinder]:
        annotation = self._annotation
        return {contig: BreakFinder(annotation, contig, self._datasets.get(contig)) for contig in annotation.contigs}

    def assess(self, samples: Sequence[StoredSample]) -> dict[str, list[str]]:
        """Each field's value for each sample, or "" where it has none."""
        rows = list(map(self._values, samples))
        return {field: [row.get(field, "") for row in rows] for field in self.fields}

    def _values(self, sample: StoredSample) -> dict[str, str]:
        values: dict[str, str] = {}
        proteins = {part.contig: part.calls for part in sample.proteins}
        faults: dict[str, list[Fault]] = {}  # by the contig that has rules, and under "" for the rest
        without_rules = []
        private = []
        read = mixed = frameshifts = stops = 0
        has_depth = sample.depth is not None
        for contig, calls, consensus in self._contigs(sample.parts):
            read += consensus.length - consensus.unread
            mixed += consensus.mixed
            breaks, placement = NO_BREAKS, None
            if contig in proteins and (finder := self._break_finders.get(contig)):
                breaks = finder.find(proteins[contig], calls)
                frameshifts += breaks.frameshifts
                stops += breaks.stops
            if placer := self._placers.get(contig):
                placement = placer.place(consensus)
                private.append(placement.private_mutations)
                fields = self._label_fields.get(contig, {}).values()
                values.update(zip(fields, placer.labels(consensus, placement), strict=True))
            if (dataset := self._datasets.get(contig)) and (rules := dataset.rules):
                faults[contig] = scores.dataset_faults(rules, consensus, placement, breaks, has_depth, self._is_haploid)
            else:
                without_rules.append(consensus)

        length = self._reference.total_length
        too_little = scores.too_little_read(read, length, may_be_fragment=not has_depth)
        if without_rules:
            faults[""] = scores.default_faults(without_rules, length, self._is_haploid)
        has_genes = bool(self._annotation.genes)
        return values | {
            "share_covered": _share_text(read, length),
            "depth": "" if sample.depth is None else f"{sample.depth:.1f}".removesuffix(".0"),
            "mixed_sites": str(mixed),
            "frameshifts": str(frameshifts) if has_genes else "",
            "stops": str(stops) if has_genes else "",
            "private_mutations": str(sum(private)) if private else "",
            **self._verdict(faults, too_little),
        }

    def _verdict(self, faults: dict[str, list[Fault]], too_little: list[Fault]) -> dict[str, str]:
        """The worst segment decides."""
        score = max(map(scores.overall, [too_little, *faults.values()]))
        reasons = scores.reasons(too_little)
        if score >= scores.MEDIOCRE:
            for contig, found in faults.items():
                where = f"{contig}: " if contig and len(self._reference.lengths) > 1 else ""
                reasons += [where + reason for reason in scores.reasons(found)]
        return {
            "qc_score": scores.score_text(score),
            "qc_status": scores.status(score),
            "qc_reasons": "; ".join(reasons),
        }

    def _contigs(self, parts: Sequence[SamplePart]) -> list[tuple[str, Calls, Consensus]]:
        """Each contig of which something was read, with its parts joined."""
        by_contig: dict[str, list[SamplePart]] = {}
        for part in parts:
            by_contig.setdefault(part.contig, []).append(part)
        contigs = []
        for contig, its_parts in by_contig.items():
            length = self._reference.lengths[contig]
            calls, unread = its_parts[0].calls, its_parts[0].unread
            if length > REGION_SIZE:
                its_parts.sort(key=attrgetter("region"))
                absent = set(self._reference.regions(contig)) - {part.region for part in its_parts}
                bounds = [np.array([self._reference.bounds(contig, region)]) for region in absent]
                calls = Calls.joined([part.calls for part in its_parts])
                unread = intervals.joined([part.unread for part in its_parts] + bounds)
            consensus = Consensus(calls.table.tobytes(), unread.astype(np.int64, copy=False).tobytes(), length)
            if consensus.unread < length:
                contigs.append((contig, calls, consensus))
        return contigs


def _share_text(read: int, length: int) -> str:
    """To four significant digits, rounded down, so that only a whole genome has 1 and only an unread one 0."""
    if not read:
        return "0"
    decimals = 3 - math.floor(math.log10(read / length))
    return f"{read * 10**decimals // length / 10**decimals:.{decimals}f}".rstrip("0").rstrip(".")
