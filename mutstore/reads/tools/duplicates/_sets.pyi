from typing import Any

import numpy as np
from numpy.typing import NDArray

CANDIDATE: np.dtype[Any]
PAIRED_END: np.dtype[Any]
NO_END: int

def with_mates(reads: NDArray[Any]) -> NDArray[np.bool_]: ...
def templates(reads: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
def candidates(
    reads: NDArray[Any], mates: NDArray[np.int32], part: int, buckets: int
) -> tuple[NDArray[Any], NDArray[np.uint32]]: ...
def paired_ends(reads: NDArray[Any], buckets: int) -> tuple[NDArray[Any], NDArray[np.uint32]]: ...

class Sets:
    best: NDArray[np.int32]
    def __init__(self, rows: NDArray[Any]) -> None: ...
    def fragments_at(self, ends: NDArray[Any]) -> NDArray[np.int32]: ...

def clusters(
    areas: NDArray[np.int32], xs: NDArray[np.int32], ys: NDArray[np.int32], distance: int
) -> NDArray[np.int32]: ...
