"""Parts of an output file that workers make, so that the caller has only to put them in order."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple


class OutputPart(NamedTuple):
    size: int
    content: bytes | Path

    def append_to(self, output: BinaryIO) -> None:
        """Call it only once. A part on disk is deleted here, so that the output never needs its room twice."""
        if isinstance(self.content, Path):
            with self.content.open("rb") as file:
                shutil.copyfileobj(file, output, 1 << 20)
            self.content.unlink()
        else:
            output.write(self.content)


PartSaver = Callable[[bytes], OutputPart]  # `Engine.part_saver` chooses one of the two below


def part_in_memory(data: bytes) -> OutputPart:
    return OutputPart(len(data), data)


def part_on_disk(folder: Path, data: bytes) -> OutputPart:
    """Each attempt at a task writes a new file, so an attempt that is repeated or cut short spoils nothing."""
    if not len(data):
        return part_in_memory(b"")
    with tempfile.NamedTemporaryFile(dir=folder, prefix="part-", delete=False) as file:
        file.write(data)
    return OutputPart(len(data), Path(file.name))
