from typing import Any

from mutstore.reads.fastq._lifting import Lift

def aligned(
    aligner: Any,
    lines: bytes,
    contigs: dict[str, int],
    group: bytes,
    joins_mates: bool,
    lifts: list[Lift] | None = None,
) -> tuple[bytearray, int, int, int]: ...
