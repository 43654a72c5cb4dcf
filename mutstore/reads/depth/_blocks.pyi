from typing import Any

import numpy as np
from numpy.typing import NDArray

def blocks_of(
    data: NDArray[np.uint8], rows: NDArray[Any], min_quality: int, deletions: bool
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]: ...
def aligned_lengths(data: NDArray[np.uint8], rows: NDArray[Any]) -> NDArray[np.int64]: ...
def steps_between(
    starts: NDArray[np.int32], stops: NDArray[np.int32]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
def added_steps(
    these: NDArray[np.int64],
    these_changes: NDArray[np.int32],
    those: NDArray[np.int64],
    those_changes: NDArray[np.int32],
) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
