"""The QC rules of a data set, from its pathogen.json. A rule that is turned off is None."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from mutstore.quality.json_values import number_at, object_at, objects_at, text_at

_LABELLED = re.compile(r"[A-Z]?([0-9]{1,9})([ACGT])")
_GENE_WEIGHT = 75  # Nextclade's, where the data set gives none


class Limit(NamedTuple):
    """A count scores 0 up to `allowed`, and 100 at `excess` more."""

    allowed: float
    excess: float

    def score(self, count: float) -> float:
        return 100 * (count - self.allowed) / self.excess if count > self.allowed else 0.0


class Weights(NamedTuple):
    """Of each kind of private substitution. A deleted stretch weighs 1."""

    reversion: float = 1
    labelled: float = 1
    other: float = 1


class Clusters(NamedTuple):
    """More than `most` private substitutions within `window` bases are a cluster."""

    window: int
    most: int
    weight: float


class Rules(NamedTuple):
    """Codons count from 0 here, as in pathogen.json."""

    missing: Limit | None
    mixed: Limit | None
    private: Limit | None
    weights: Weights
    labelled: list[tuple[int, str]]  # substitutions that are typical of some clade: the position and the new base
    clusters: Clusters | None
    frameshift_weight: float
    known_frameshifts: list[tuple[str, int, int]]  # the gene, the first shifted codon, and the one after the last
    stop_weight: float
    known_stops: list[tuple[str, int]]

    def encoded(self) -> dict[str, Any]:
        return self._asdict()

    @staticmethod
    def decoded(document: dict[str, Any]) -> "Rules":
        kinds: dict[str, Callable[..., Any]] = dict.fromkeys(("missing", "mixed", "private"), Limit)
        kinds |= {"weights": Weights, "clusters": Clusters}
        values = document | {key: kind(*document[key]) for key, kind in kinds.items() if document[key]}
        for key in ("labelled", "known_frameshifts", "known_stops"):
            values[key] = list(map(tuple, document[key]))
        return Rules(**values)


def rules_of(pathogen: dict[str, Any]) -> Rules | None:
    """None if it has no rules. A fault in them is a ValueError."""
    qc = object_at(pathogen, "qc")
    if not qc:
        return None

    def rule(name: str, is_on: bool = False) -> dict[str, Any]:
        settings = {"enabled": is_on} | object_at(qc, name)
        return settings if settings["enabled"] else {}

    missing, mixed, private, clusters = map(rule, ("missingData", "mixedSites", "privateMutations", "snpClusters"))
    frameshifts, stops = rule("frameShifts", is_on=True), rule("stopCodons", is_on=True)
    kinds = ("Reversion", "Labeled", "Unlabeled")
    labelled = map(_LABELLED.fullmatch, object_at(pathogen, "mutLabels", "nucMutLabelMap"))
    return Rules(
        missing=_limit(missing, "scoreBias", "missingDataThreshold"),
        mixed=_limit(mixed, "", "mixedSitesThreshold"),
        private=_limit(private, "typical", "cutoff"),
        weights=Weights(*(number_at(private, f"weight{kind}Substitutions", 1) for kind in kinds)),
        labelled=sorted({(int(found[1]), found[2]) for found in labelled if found}),
        clusters=_clusters(clusters) if clusters else None,
        frameshift_weight=number_at(frameshifts, "scoreWeight", _GENE_WEIGHT) if frameshifts else 0,
        known_frameshifts=list(map(_known_frameshift, objects_at(frameshifts, "ignoredFrameShifts"))),
        stop_weight=number_at(stops, "scoreWeight", _GENE_WEIGHT) if stops else 0,
        known_stops=[(_gene(stop), int(number_at(stop, "codon"))) for stop in objects_at(stops, "ignoredStopCodons")],
    )


def _limit(rule: dict[str, Any], allowed: str, excess: str) -> Limit | None:
    if not rule:
        return None
    if not number_at(rule, excess):
        raise ValueError(f"{excess} must be above 0")
    return Limit(number_at(rule, allowed, 0), number_at(rule, excess))


def _clusters(rule: dict[str, Any]) -> Clusters:
    window, most, weight = (number_at(rule, key) for key in ("windowSize", "clusterCutOff", "scoreWeight"))
    return Clusters(int(window), int(most), weight)


def _known_frameshift(entry: dict[str, Any]) -> tuple[str, int, int]:
    codons = object_at(entry, "codonRange")
    return _gene(entry), int(number_at(codons, "begin")), int(number_at(codons, "end"))


def _gene(entry: dict[str, Any]) -> str:
    return text_at(entry, "cdsName") or text_at(entry, "geneName")
