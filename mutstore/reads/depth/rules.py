"""Which reads count towards depth, and which of their positions."""

from dataclasses import dataclass
from enum import Enum, auto

from mutstore.errors import UsageError

DEFAULT_MASK = 1796  # UNMAP, SECONDARY, QCFAIL and DUP, which samtools and mosdepth leave out

_FLAG_NAMES = "PAIRED PROPER_PAIR UNMAP MUNMAP REVERSE MREVERSE READ1 READ2 SECONDARY QCFAIL DUP SUPPLEMENTARY"
_FLAGS = {name: 1 << bit for bit, name in enumerate(_FLAG_NAMES.split())}

# The longest fragment that is counted whole. A fragment is counted when its read 1 is met, which may be its right
# end, so the depth is not final until the reads are this far past a position.
FRAGMENT_REACH = 1 << 22


class ReadExtent(Enum):
    """Which positions a read adds to."""

    ALIGNED = auto()  # M, = and X
    WITH_DELETIONS = auto()
    SPAN = auto()  # from the read's start to its end
    FRAGMENT = auto()  # a proper pair and the gap between its reads


class MateOverlap(Enum):
    """How a position counts that both reads of a pair cover."""

    TWICE = auto()
    CLIPPED = auto()  # samtools depth -s: the second mate counts only beyond the first one's end
    ONCE = auto()  # mosdepth: once wherever both reads of a proper pair have an aligned base


@dataclass(frozen=True)
class DepthRules:
    without_flags: int = DEFAULT_MASK
    any_flags: int = 0
    all_flags: int = 0
    min_mapping_quality: int = 0
    min_base_quality: int = 0
    min_length: int = 0
    fragment_lengths: tuple[int, int] | None = None
    read_groups: tuple[str, ...] = ()
    extent: ReadExtent = ReadExtent.ALIGNED
    overlaps: MateOverlap = MateOverlap.TWICE
    region: tuple[int, int, int] | None = None  # contig, start and stop; other reads take no part


def parse_flags(flags: int | str) -> int:
    """A number as samtools reads it (1796, 0x704, 03404), or names with commas between."""
    text = str(flags).strip().upper()
    try:
        if text[:1].isdigit():
            value = int(text, 16 if text.startswith("0X") else 8 if text.startswith("0") else 10)
        else:
            value = sum({_FLAGS[name.strip()] for name in text.split(",")})
    except (KeyError, ValueError):
        value = -1
    if not 0 <= value < 1 << 16:
        raise UsageError(f"cannot read the flags '{flags}'. Give a number, or some of {','.join(_FLAGS)}")
    return value
