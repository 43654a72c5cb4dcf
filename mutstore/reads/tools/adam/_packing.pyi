from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def packed(numbers: NDArray[np.int32], edges: NDArray[np.int64], letters: Sequence[NDArray[np.uint8]]) -> bytes: ...
