"""Tells a file that was never aligned from one in which no read happened to map: its header has no contigs."""

import re
from pathlib import Path

from mutstore.formats.input_files import open_bytes

_MAPPED_RECORD = re.compile(rb"[^\t]*\t\d+\t(?!\*\t)")
_LONGEST_LINE = 1 << 20


def is_unaligned(path: Path) -> bool:
    """Of a BAM, CRAM or SAM file."""
    with open_bytes(path) as file:
        magic = file.stream.read(4)
        if magic == b"BAM\1":
            file.stream.read(min(int.from_bytes(file.stream.read(4), "little"), 1 << 29))
            return file.stream.read(4) == bytes(4)
        if magic != b"CRAM":
            line = (magic + file.stream.readline(_LONGEST_LINE)).removeprefix(b"\xef\xbb\xbf")
            while line.startswith(b"@") and not line.startswith(b"@SQ\t"):
                line = file.stream.readline()
            # A mapped record means that the header was lost.
            return not line.startswith(b"@SQ\t") and not _MAPPED_RECORD.match(line)
    return _is_unaligned_cram(path)


def _is_unaligned_cram(path: Path) -> bool:
    from mutstore.reads.bam.containers import containers_of
    from mutstore.reads.bam.files import AlignmentFile, naming
    from mutstore.scratch import working_folder

    with working_folder() as scratch, naming(path):
        file = AlignmentFile.at(path, scratch)
        # Decoding the header costs a process, and most files show sooner that they have contigs.
        if any(container.records and container.contig < 1 << 31 for container in containers_of(file.path)):
            return False
        return not file.header.contigs
