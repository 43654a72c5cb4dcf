"""mosdepth's summary and distribution files, made from counts of the bases at each depth."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

_DEEPEST, _DEEPEST_WINDOW = 400_000, 999
_ALWAYS_LISTED, _LEAST_FRACTION = 300, 8e-5


class Histogram(Counter[int]):
    def add(self, depths: NDArray[Any], bases: NDArray[Any] | None = None) -> None:
        lowest = int(depths.min(initial=np.iinfo(np.int32).max))
        counts = np.bincount(depths - lowest, bases).astype(np.int64)
        present = np.flatnonzero(counts)
        self.update(dict(zip((present + lowest).tolist(), counts[present].tolist(), strict=True)))

    def add_means(self, means: NDArray[Any]) -> None:
        self.add(np.minimum(np.floor(means + 0.5), _DEEPEST_WINDOW).astype(np.int64))


class Counts(NamedTuple):
    bases: Histogram
    in_targets: Histogram
    window_means: Histogram

    @staticmethod
    def none() -> "Counts":
        return Counts(Histogram(), Histogram(), Histogram())

    def add(self, others: "Counts") -> None:
        for own, other in zip(self, others, strict=True):
            own.update(other)


class Summary:
    def __init__(self, texts: Mapping[str, TextIO], by_window: bool, precision: int) -> None:
        self._texts, self._by_window, self._precision = texts, by_window, precision
        self.totals = Counts.none()

    def add(self, contig: str, counts: Counts) -> None:
        self._write(contig, *counts)
        self.totals.add(counts)

    def finish(self) -> None:
        self._write("total", *self.totals)

    def _write(self, name: str, bases: Histogram, in_targets: Histogram, window_means: Histogram) -> None:
        texts, window = self._texts, self._by_window
        _write_summary(texts["summary"], name, bases, self._precision)
        _write_distribution(texts["global.dist"], name, bases, self._precision)
        if "region.dist" in texts:
            _write_summary(texts["summary"], f"{name}_region", bases if window else in_targets, self._precision)
            _write_distribution(texts["region.dist"], name, window_means if window else in_targets, self._precision)


def _write_summary(file: TextIO, name: str, histogram: Histogram, precision: int) -> None:
    length, bases = histogram.total(), sum(depth * count for depth, count in histogram.items())
    mean, depths = bases / max(length, 1), histogram or [0]
    print(name, length, bases, f"{mean:.{precision}f}", min(depths), max(depths), sep="\t", file=file)


def _write_distribution(file: TextIO, name: str, histogram: Histogram, precision: int) -> None:
    capped: Counter[int] = Counter()
    for depth, count in histogram.items():
        capped[depth if depth <= _DEEPEST else _DEEPEST - 10] += count
    total, fraction = capped.total(), 0.0
    for depth in sorted({*capped, *range(min(max(capped, default=-1), _ALWAYS_LISTED) + 1)}, reverse=True):
        fraction += capped[depth] / total  # summed in this order, as mosdepth does, for the same last digit
        if fraction >= _LEAST_FRACTION:
            file.write(f"{name}\t{depth}\t{fraction:.{precision}f}\n")
