import numpy as np
from numpy.typing import NDArray

def lines(
    first_cell: bytes, columns: NDArray[np.int64], labels: list[list[bytes] | None], separator: int
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]: ...
