import numpy as np
from numpy.typing import NDArray

def add_runs(
    edges: NDArray[np.int64],
    depths: NDArray[np.int32],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    thresholds: NDArray[np.int64],
    sums: NDArray[np.int64],
    reaching: NDArray[np.int64],
    shares: NDArray[np.float64] | None,
) -> None: ...
