from typing import Any

import numpy as np
from numpy.typing import NDArray

TAGS_APART: tuple[str, ...]

class RowError(Exception): ...

def tag_texts(
    data: NDArray[np.uint8], rows: NDArray[Any]
) -> list[tuple[NDArray[np.uint8], NDArray[np.int64], bytes]]: ...
def measures(data: NDArray[np.uint8], rows: NDArray[Any]) -> NDArray[np.int64]: ...
