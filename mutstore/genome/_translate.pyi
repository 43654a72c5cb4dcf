from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mutstore.genome.annotation import Proteome

class PlainCodons:
    def __init__(self, proteome: Proteome) -> None: ...
    def translate(
        self, calls: bytes, unread_stretches: list[list[int]], special_places: Iterable[int]
    ) -> tuple[NDArray[Any], list[int], NDArray[np.bool_]]: ...
