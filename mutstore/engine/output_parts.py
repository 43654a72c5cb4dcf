"""Stretches of an output file that workers make, and that the caller only puts in order."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple


class OutputPart(NamedTuple):
    size: int
    content: bytes | Path

    def append_to(self, output: BinaryIO) -> None:
        """Only once: a part on disk is removed, so that the output does not need its room twice."""
        if isinstance(self.content, Path):
            with self.content.open("rb") as file:
                shutil.copyfileobj(file, output, 1 << 20)
            self.content.unlink()
        else:
            output.write(self.content)


PartSaver = Callable[[bytes], OutputPart]


def part_in_memory(data: bytes) -> OutputPart:
    return OutputPart(len(data), data)


def part_on_disk(folder: Path, data: bytes) -> OutputPart:
    """Each attempt at a task has a file of its own, so one that is repeated or cut short spoils nothing."""
    if not len(data):
        return part_in_memory(b"")
    with tempfile.NamedTemporaryFile(dir=folder, prefix="part-", delete=False) as file:
        file.write(data)
    return OutputPart(len(data), Path(file.name))
