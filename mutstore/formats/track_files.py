"""Writes rows along contigs as text. Workers format and compress them; one thread only puts the bytes in order."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from xopen import xopen

from mutstore.formats.bgzf_writer import END_BLOCK, BedIndex, Block, blocks_of, compressed
from mutstore.formats.finished import finished_file
from mutstore.formats.track_rows import TrackRows


@dataclass
class TrackFile:
    _stream: BinaryIO
    _form: str
    _float_format: str
    _bgzip: bool
    _index: BedIndex | None
    _offset: int = 0

    def write_header(self, line: str) -> None:
        self._offset += self._stream.write(compressed(line.encode()) if self._bgzip else line.encode())

    def encoded(self, rows: TrackRows) -> Callable[[], object]:
        """Does the work, on any thread. Returns what writes its result, to be called in order."""
        text, line_ends = rows.text(self._form, self._float_format)
        if not self._bgzip:
            return lambda: self._stream.write(text.data)
        blocks = blocks_of(text, line_ends, rows.starts, rows.stops)
        contig = rows.contig
        return lambda: self._write(contig, blocks)

    def _write(self, contig: str, blocks: list[Block]) -> None:
        for block in blocks:
            if self._index:
                self._index.add(contig, block, self._offset)
            self._offset += len(block.data)
        self._stream.write(b"".join([block.data for block in blocks]))


@contextmanager
def track_file(
    path: Path | None, form: str, *, float_format: str = ".10g", indexed: bool = False
) -> Iterator[TrackFile]:
    """Standard output, or a file that appears once it is whole. A name that ends in .gz is bgzipped."""
    bgzip = path is not None and path.suffix.lower() in (".gz", ".bgz")
    index = BedIndex() if indexed else None
    with ExitStack() as stack:
        index_draft = stack.enter_context(finished_file(Path(f"{path}.csi"))) if index else None
        stream = sys.stdout.buffer
        if path:
            draft = stack.enter_context(finished_file(path))
            other = path.suffix in (".bz2", ".xz", ".zst")
            stream = stack.enter_context(xopen(draft, "wb", threads=0) if other else draft.open("wb"))
        yield TrackFile(stream, form, float_format, bgzip, index)
        stream.write(END_BLOCK if bgzip else b"")
        stream.flush()
        if index and index_draft:
            index_draft.write_bytes(index.to_bytes())
