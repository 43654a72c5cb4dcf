from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.reads.pileup._codons import CodonCounter

NO_LETTER: int
ON_FORWARD: int
ON_REVERSE: int
STRAND_BITS: int
DISPUTED: int
UNSPANNED: int
LEFT_END: int
RIGHT_END: int
LEFT_CLIP: int
RIGHT_CLIP: int
TRIMMED: int
SHORTEST_CLIP: int
CLASS_BITS: int
QUALITY_CLASSES: tuple[int, ...]

def inserted_bases(allele: int) -> str | None: ...
def count_fragments(
    data: NDArray[np.uint8],
    rows: NDArray[Any],
    bounds: NDArray[np.int64],
    fragments: NDArray[np.int64],
    reference: bytes,
    origin: int,
    min_quality: int,
    codons: CodonCounter | None = None,
) -> tuple[
    NDArray[np.int32],
    NDArray[np.uint64],
    NDArray[Any],
    NDArray[Any],
    NDArray[Any],
    NDArray[Any],
    dict[tuple[int, int], str],
]: ...
