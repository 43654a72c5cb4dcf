"""Finds the names of purged samples in other people's text."""

import re
from collections.abc import Collection, Iterable
from typing import BinaryIO

from mutstore.store.redaction import ERASED, SHORTEST_WITHIN_WORDS, as_a_whole

_BLOCK_BYTES, _OVERLAP = 1 << 20, 4096
_SMALL_NUMBER = re.compile(r"\d{1,2}")  # in text it is far more often a chromosome, a version or a count


class Mentions:
    """`others` are the samples that stay. S1_rerun is no mention of S1 if it is one of them.

    `files` are names that may be the patient's, and count as mentions too.
    """

    def __init__(self, names: Collection[str], others: Iterable[str] = (), files: Iterable[str] = ()) -> None:
        self.names = frozenset(names)
        firsts = {word for name in names for word in name.split()[:1]}
        alike = _pattern({*names, *firsts})
        self._spared = {other for other in others if other not in self.names and alike.search(other)}
        # A sheet may give a sample by the first word of its name, unless another has that too.
        self.ids = self.names | (firsts - {other.split()[0] for other in self._spared})
        self.numbers = set(filter(_SMALL_NUMBER.fullmatch, self.ids))
        self._words = (self.ids - self.numbers).union(files)
        self._any = _pattern(self._words | self._spared)

    def blanked(self, text: str, stand_in: str = ERASED) -> str:
        return self._any.sub(lambda found: found[0] if found[0] in self._spared else stand_in, text)

    def are_in(self, text: str) -> bool:
        return any(found[0] not in self._spared for found in self._any.finditer(text))

    def are_in_stream(self, stream: BinaryIO) -> bool:
        words, tail = [word.encode().lower() for word in self._words], b""
        while block := stream.read(_BLOCK_BYTES) + stream.readline(_OVERLAP):
            lowered = (text := tail + block).lower()
            if any(word in lowered for word in words) and self.are_in(text.decode(errors="replace")):
                return True
            tail = b"" if block.endswith(b"\n") else block[-_OVERLAP:]
        return False

    def unmistakable(self) -> "Mentions":
        """Without names such as 7 or F, which in data are far more often values."""
        clear = [name for name in self.names if len(name) >= SHORTEST_WITHIN_WORDS and re.search(r"[^\W\d_]", name)]
        return Mentions(clear, self._spared)


def _pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Stricter about short names than the log of versions is: sample 1 is not in chr1.vcf."""
    options = [
        as_a_whole(word) if len(word) >= SHORTEST_WITHIN_WORDS else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        for word in sorted(filter(None, words), key=len, reverse=True)
    ]
    return re.compile("|".join(options) or "(?!)", re.IGNORECASE)
