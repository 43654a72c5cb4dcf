from typing import Any

def aligned(
    aligner: Any, lines: bytes, contigs: dict[str, int], group: bytes, joins_mates: bool
) -> tuple[bytearray, int, int, int]: ...
