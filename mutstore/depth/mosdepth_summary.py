"""mosdepth's summary and distribution files, made from counts of the bases at each depth."""

from collections import Counter
from typing import Any, TextIO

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


def write_summary(file: TextIO, name: str, histogram: Histogram, precision: int) -> None:
    length, bases = histogram.total(), sum(depth * count for depth, count in histogram.items())
    cells = [
        name,
        length,
        bases,
        f"{bases / max(length, 1):.{precision}f}",
        min(histogram or [0]),
        max(histogram or [0]),
    ]
    print(*cells, sep="\t", file=file)


def write_distribution(file: TextIO, name: str, histogram: Histogram, precision: int) -> None:
    capped: Counter[int] = Counter()
    for depth, count in histogram.items():
        capped[depth if depth <= _DEEPEST else _DEEPEST - 10] += count
    total, fraction = capped.total(), 0.0
    for depth in sorted({*capped, *range(min(max(capped, default=-1), _ALWAYS_LISTED) + 1)}, reverse=True):
        fraction += capped[depth] / total  # summed in this order, as mosdepth does, for the same last digit
        if fraction >= _LEAST_FRACTION:
            file.write(f"{name}\t{depth}\t{fraction:.{precision}f}\n")
