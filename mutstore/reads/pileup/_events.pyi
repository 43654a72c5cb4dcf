from typing import Any

import numpy as np
from numpy.typing import NDArray

EVENT: np.dtype[Any]

def summed(events: NDArray[Any]) -> NDArray[Any]: ...
def spanning(spans: NDArray[Any], sites: NDArray[Any]) -> NDArray[np.int64]: ...
