"""Rewrites the log of versions as it would read had some samples never been loaded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from mutstore.store.protocol import Version
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot, in_groups

ERASED = "[purged]"

SHORTEST_WITHIN_WORDS = 5


class Redaction:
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
        return re.sub("|".join(map(as_a_whole, words)), ERASED, text, flags=re.IGNORECASE) if words else text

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
        for some in in_groups(others):
            for record in self._snapshot.revisions([(name, version.ticket) for name in some], checked=False):
                files.difference_update(_files_of(record))
            if not files:
                break
        return files


def _files_of(record: SampleRecord) -> list[str]:
    return [source.file for source in record.sources]


def as_a_whole(word: str) -> str:
    """S1 is in S1_L001.bam, but not in S10 or NS1."""

    def apart(edge: str) -> str:
        is_short = len(word) < SHORTEST_WITHIN_WORDS
        return r"\d" if edge.isdigit() else r"[^\W\d_]" if edge.isalpha() and is_short else "(?!)"

    return f"(?<!{apart(word[0])}){re.escape(word)}(?!{apart(word[-1])})"
