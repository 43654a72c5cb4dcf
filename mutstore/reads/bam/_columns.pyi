from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Text(IntEnum):
    NAME = 0
    CIGAR = 1
    BASES = 2
    QUALITIES = 3

def texts(data: NDArray[np.uint8], rows: NDArray[Any], field: Text) -> tuple[NDArray[np.int64], NDArray[np.uint8]]: ...
