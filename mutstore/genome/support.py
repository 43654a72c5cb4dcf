"""What reads say of a region besides its calls: the strands behind each call, and the alleles left in doubt."""

import numpy as np
import zstandard
from numpy.typing import NDArray

from mutstore.genome import intervals
from mutstore.genome.calls import Calls
from mutstore.genome.part import Part
from mutstore.genome.pieces import Layer, Piece, content_of, digest_of, pack_part, unpack_part

# A row for each call: its supporting reads on the forward and the reverse strand.
Strands = NDArray[np.int32]
NOT_COUNTED = -1


def pack_support(part: Part, strands: Strands, doubts: Calls) -> list[Piece]:
    """`strands` follows the order of the part's calls. A piece with nothing to say is left out."""
    pieces = []
    if len(strands):
        content = strands.astype("<i4").tobytes()
        pieces.append(
            Piece(Layer.STRANDS, part.contig, part.region, digest_of(content), zstandard.compress(content, 1))
        )
    if len(doubts):
        (packed,) = pack_part(Part(part.contig, part.region, doubts.canonical(), intervals.NONE))
        pieces.append(packed._replace(layer=Layer.DOUBTS))
    return pieces


def unpack_strands(piece: Piece) -> Strands:
    return np.frombuffer(content_of(piece), "<i4").reshape(-1, 2)


def unpack_doubts(piece: Piece) -> Calls:
    """Each with the fraction and depth that it would have had as a call. Indels are at their leftmost."""
    return unpack_part(piece).calls
