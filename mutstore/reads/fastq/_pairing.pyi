import numpy as np
from numpy.typing import NDArray

from mutstore.reads.fastq.pairing import PairingRules

Described = tuple[bytes, int, int, int]  # id, number of the file, line, read number

class Mismatch(Exception): ...

def reads_at(reads: bytes, offsets: NDArray[np.int64]) -> list[Described]: ...
def by_range(
    reads: bytes, chunk: int, ids: bytes, edges: NDArray[np.int64], chunks: NDArray[np.int64]
) -> dict[int, bytes]: ...
def by_hash(text: bytes, parts: int) -> dict[int, bytes]: ...
def pair(
    parcels: list[bytes], rules: PairingRules
) -> tuple[bytes, tuple[int, int, int, int, int], list[Described]]: ...
