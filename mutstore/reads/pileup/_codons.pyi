from typing import Any

import numpy as np
from numpy.typing import NDArray

WITH_INDEL: int

class CodonCounter:
    def __init__(self, positions: NDArray[np.uint32], reference: bytes, origin: int) -> None: ...
    def counted(self) -> tuple[NDArray[np.int32], NDArray[Any]]: ...
