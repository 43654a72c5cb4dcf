"""The header of a BAM, CRAM or SAM file: its contigs and its text."""

from typing import BinaryIO, NamedTuple

from mutstore.reads.bam import bgzf
from mutstore.reads.bam.bgzf import Damage

BAM_MAGIC = b"BAM\1"
_LARGEST_HEADER = 1 << 29


class SamHeader(NamedTuple):
    contigs: tuple[tuple[str, int], ...]  # name and length, in the order by which records number them
    text: str

    def samples(self) -> dict[str, str]:
        """The SM of each read group, empty where it has none."""
        return {group["ID"]: group.get("SM", "") for group in header_lines(self.text, "@RG") if "ID" in group}

    def to_bytes(self) -> bytes:
        """The header as it is stored in a BAM, before compression."""
        contigs = (_with_length(name.encode() + b"\0") + length.to_bytes(4, "little") for name, length in self.contigs)
        return b"".join(
            [BAM_MAGIC, _with_length(self.text.encode()), len(self.contigs).to_bytes(4, "little"), *contigs]
        )


def _with_length(content: bytes) -> bytes:
    return len(content).to_bytes(4, "little") + content


def header_lines(text: str, kind: str) -> list[dict[str, str]]:
    """The fields of each header line of one kind, such as `@SQ`."""
    lines = []
    for line in text.split("\n"):
        line_kind, *fields = line.split("\t")
        if line_kind == kind:
            lines.append({field[:2]: field[3:].strip() for field in fields})
    return lines


def read_header(stream: BinaryIO) -> tuple[SamHeader, bytes]:
    """Reads the blocks that hold a BAM's header. Returns the header, and any bytes of records in its last block."""
    content = bytearray()
    taken = 0

    def take(size: int) -> bytearray:
        nonlocal taken
        if taken + size > _LARGEST_HEADER:
            raise Damage("its header has an impossible size, or one above 512 MB")
        while len(content) < taken + size:
            if not (block := bgzf.next_block(stream)):
                raise Damage("it ends inside its header")
            content.extend(bgzf.inflate(block).data)
        taken += size
        return content[taken - size : taken]

    def number() -> int:
        return int.from_bytes(take(4), "little")

    def string() -> str:
        return take(number()).rstrip(b"\0").decode(errors="replace")

    if take(4) != BAM_MAGIC:
        raise Damage("it does not begin as a BAM file does")
    text = string()
    contigs = tuple((string(), number()) for _ in range(number()))
    return SamHeader(contigs, text), bytes(content[taken:])
