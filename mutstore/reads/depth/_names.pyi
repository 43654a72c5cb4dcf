from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

class Role(IntEnum):
    TAKES = 0
    TAKES_OR_WAITS = 1
    WAITS = 2

class WaitingNames:
    def __init__(self, remembered: int) -> None: ...
    def waiting(self, contig: int, position: int) -> NDArray[np.void]: ...
    @property
    def seen(self) -> int: ...
    def pair(
        self,
        contig: int,
        names: NDArray[np.uint64],
        roles: NDArray[np.uint8],
        starts: NDArray[np.int32],
        stops: NDArray[np.int32],
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
