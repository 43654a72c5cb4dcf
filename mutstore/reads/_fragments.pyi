from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.reads._codons import CodonCounter

DISPUTED: int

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
) -> tuple[NDArray[np.int32], NDArray[Any], NDArray[Any], NDArray[Any], dict[tuple[int, int], str]]: ...
