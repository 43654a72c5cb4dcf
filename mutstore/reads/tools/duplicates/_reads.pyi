from typing import Any

import numpy as np
from numpy.typing import NDArray

SIGNATURE: np.dtype[Any]

def signatures(
    data: NDArray[np.uint8], rows: NDArray[Any], groups: NDArray[np.int32], libraries: NDArray[np.uint16], split: int
) -> NDArray[Any]: ...
def marked(
    data: NDArray[np.uint8],
    rows: NDArray[Any],
    verdicts: NDArray[np.uint8],
    remove: bool,
    tag_optical: bool,
    tag_others: bool,
) -> NDArray[np.uint8]: ...
