"""Finds the codon of any influenza neuraminidase that a position in N2 numbering stands for.

Subtypes differ in the length of the stalk and of some loops, but share the residues around the active site. Those are
the landmarks. Between two that lie as far apart as in N2, every position is known.
"""

import re

# Patterns that hold in types A and B, each with the N2 position of its first residue.
_CENTRE = ("[LM]RTQ[ED]S.C", 223)
_LANDMARKS = (
    ("[VIT]R.P[FY]", 117),
    ("N[GDE][TIS]..[DEGNA][RK]", 146),
    ("WS...C[HFY]DG", 178),
    _CENTRE,
    ("[TI]DG", 242),
    ("[ED]EC[ST]C", 276),
    ("C.C[RK]D[NS]", 289),
    ("[RK]P.[VILM]", 300),
    ("[CA][ST]....D..R", 318),
    ("G[VI]KG", 348),
    ("[GS]RT", 363),
    ("[RK].G[FYM][EG]", 371),
    ("[GS]Y[ST][GF][SIT]F", 405),
    ("[PRE]C[FI]..E[LM]", 420),
    ("W[TWH][SA]", 438),
    ("W.DG|WDT", 458),
)
_HEAD_START = 83  # the stalk before it has no common numbering
_FURTHEST_SHIFT = 12  # of a landmark, from where the centre would put it


class N2Numbering:
    def __init__(self, residues: str) -> None:
        self._residues = residues
        self._landmarks: list[tuple[int, int, int]] = []  # the first and last N2 position, and what to add to them
        centre = re.search(_CENTRE[0], residues)
        if not centre:
            return
        for pattern, position in _LANDMARKS:
            expected = centre.start() + position - _CENTRE[1]
            matches = re.finditer(pattern, residues)
            near = [match for match in matches if abs(match.start() - expected) <= _FURTHEST_SHIFT]
            if len(near) == 1:
                self._landmarks.append((position, position + len(near[0][0]) - 1, near[0].start() + 1 - position))

    @property
    def is_neuraminidase(self) -> bool:
        return 2 * len(self._landmarks) > len(_LANDMARKS)

    def codon(self, position: int, residue: str = "") -> int | None:
        """None in the stalk and past a missing landmark. In a loop of another length, `residue` must settle it."""
        first, last = self._landmarks[0][0], self._landmarks[-1][1]
        if position < (_HEAD_START if first == _LANDMARKS[0][1] else first):
            return None
        if position > last and last < _LANDMARKS[-1][1]:
            return None
        before = [shift for start, _, shift in self._landmarks if start <= position][-1:]
        after = [shift for _, stop, shift in self._landmarks if stop >= position][:1]
        shifts = before + after
        codons = range(position + min(shifts), position + max(shifts) + 1)
        possible = [codon for codon in codons if 1 <= codon <= len(self._residues)]
        if len(codons) > 1:
            possible = [codon for codon in possible if self._residues[codon - 1] == residue]
        return possible[0] if len(possible) == 1 else None
