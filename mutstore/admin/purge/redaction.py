"""Finds the names of purged samples in other people's text."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import BinaryIO

from mutstore.store.protocol import ERASED, Version
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot, in_record_batches

# JOINED: Rewrites the log of versions as it would read had some samples never been loaded.


SHORTEST_WITHIN_WORDS = 5


class LogRedaction:
    """`history` is every record of the samples, oldest first. One that is only in stored files has none."""

    def __init__(self, snapshot: Snapshot, names: Iterable[str], history: Sequence[SampleRecord]) -> None:
        self._snapshot = snapshot
        self._names = set(names)
        # People refer to a sample by the first word of its name.
        self._words = {word for name in self._names for word in (name, name.split()[0])}
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._files: defaultdict[int, set[str]] = defaultdict(set)
        held: set[str] = set()
        for record in history:
            kind = "withdrawn" if record.withdrawn else "replaced" if record.name in held else "added"
            (held.discard if record.withdrawn else held.add)(record.name)
            self._counts[record.ticket][kind] += 1
            self._files[record.ticket].update(_files_of(record))

    def rewritten(self) -> list[Version]:
        """The versions that change."""
        return [new for old in self._snapshot.log if (new := self._version(old)) != old]

    def of(self, text: str, files: Iterable[str] = ()) -> str:
        lowered = text.lower()
        words = sorted((word for word in (*self._words, *files) if word.lower() in lowered), key=len, reverse=True)
        return re.sub("|".join(map(whole_word_pattern, words)), ERASED, text, flags=re.IGNORECASE) if words else text

    def _version(self, version: Version) -> Version:
        counts = self._counts.get(version.ticket, Counter())
        version = version._replace(
            added=version.added - counts["added"],
            replaced=version.replaced - counts["replaced"],
            withdrawn=version.withdrawn - counts["withdrawn"],
        )
        command, space, rest = version.summary.partition(" ")
        if counts and not (version.added or version.replaced or version.withdrawn) and command != "annotate":
            # All that it says was about these samples, in whatever words.
            return version._replace(summary=f"{command} {ERASED}", reason=version.reason and ERASED)
        if counts["withdrawn"] and rest.startswith("where "):
            # The query that chose them may quote their metadata, such as a patient's number.
            rest = f"where {ERASED}"
        files = self._own_files(version)
        return version._replace(summary=command + space + self.of(rest, files), reason=self.of(version.reason, files))

    def _own_files(self, version: Version) -> set[str]:
        """The files that it names and that gave no other sample: they may be named after the patient."""
        files = {file for file in self._files.get(version.ticket, ()) if file in version.summary + version.reason}
        others = [c.name for c in self._snapshot.changes(version) if c.name not in self._names] if files else []
        for some in in_record_batches(others):
            for record in self._snapshot.revisions([(name, version.ticket) for name in some], checked=False):
                files.difference_update(_files_of(record))
            if not files:
                break
        return files


def _files_of(record: SampleRecord) -> list[str]:
    return [source.file for source in record.sources]


def whole_word_pattern(word: str) -> str:
    """S1 is in S1_L001.bam, but not in S10 or NS1."""

    def apart(edge: str) -> str:
        is_short = len(word) < SHORTEST_WITHIN_WORDS
        return r"\d" if edge.isdigit() else r"[^\W\d_]" if edge.isalpha() and is_short else "(?!)"

    return f"(?<!{apart(word[0])}){re.escape(word)}(?!{apart(word[-1])})"


_BLOCK_BYTES, _OVERLAP = 1 << 20, 4096
_SMALL_NUMBER = re.compile(r"\d{1,2}")  # in text it is far more often a chromosome, a version or a count


class SampleMentions:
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

    def unmistakable(self) -> "SampleMentions":
        """Without names such as 7 or F, which in data are far more often values."""
        clear = [name for name in self.names if len(name) >= SHORTEST_WITHIN_WORDS and re.search(r"[^\W\d_]", name)]
        return SampleMentions(clear, self._spared)


def _pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Stricter about short names than the log of versions is: sample 1 is not in chr1.vcf."""
    options = [
        whole_word_pattern(word) if len(word) >= SHORTEST_WITHIN_WORDS else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        for word in sorted(filter(None, words), key=len, reverse=True)
    ]
    return re.compile("|".join(options) or "(?!)", re.IGNORECASE)
