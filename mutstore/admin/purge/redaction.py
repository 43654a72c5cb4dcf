"""Finds the names of purged samples in text, and takes them out.

`SampleMentions` serves stored files and jobs, where a name must not be confused with another sample's or with data.
`LogRedaction` rewrites the log of versions.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import BinaryIO

from mutstore.store.protocol import ERASED, Version
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot, in_record_batches

_SHORTEST_WITHIN_WORDS = 5  # a name this long counts as a mention even with letters beside it
_BLOCK_BYTES = 1 << 20
_OVERLAP = 4096  # bytes that are searched twice, so that a name across two blocks is found
_SMALL_NUMBER = re.compile(r"\d{1,2}")  # in text it is far more often a chromosome, a version or a count


class SampleMentions:
    """Recognises the purged samples' `names` in text, in any letter case.

    `others` are the samples that stay: S1_rerun is no mention of S1 if it is one of them. `files` are names of files
    that may be named after the patient, and count as mentions too.
    """

    def __init__(self, names: Collection[str], others: Iterable[str] = (), files: Iterable[str] = ()) -> None:
        self.names = frozenset(names)
        first_words = {word for name in names for word in name.split()[:1]}
        alike = _regex_for({*names, *first_words})
        self._lookalikes = {other for other in others if other not in self.names and alike.search(other)}
        # A sheet may give a sample by the first word of its name, unless another has that too.
        self.ids = self.names | (first_words - {other.split()[0] for other in self._lookalikes})
        self.numbers = set(filter(_SMALL_NUMBER.fullmatch, self.ids))
        self._words = (self.ids - self.numbers).union(files)
        self._regex = _regex_for(self._words | self._lookalikes)

    def blanked(self, text: str, stand_in: str = ERASED) -> str:
        """The text with each mention replaced."""
        return self._regex.sub(lambda match: match[0] if match[0] in self._lookalikes else stand_in, text)

    def are_in(self, text: str) -> bool:
        return any(match[0] not in self._lookalikes for match in self._regex.finditer(text))

    def are_in_stream(self, stream: BinaryIO) -> bool:
        words = [word.encode().lower() for word in self._words]
        tail = b""
        while block := stream.read(_BLOCK_BYTES) + stream.readline(_OVERLAP):
            text = tail + block
            lowered = text.lower()  # for a plain search first, which is far quicker than the regex
            if any(word in lowered for word in words) and self.are_in(text.decode(errors="replace")):
                return True
            tail = b"" if block.endswith(b"\n") else block[-_OVERLAP:]
        return False

    def unmistakable(self) -> "SampleMentions":
        """The same, without short or numeric names such as 7 or F, which in data are far more often values."""
        distinctive = [
            name for name in self.names if len(name) >= _SHORTEST_WITHIN_WORDS and re.search(r"[^\W\d_]", name)
        ]
        return SampleMentions(distinctive, self._lookalikes)


def _regex_for(words: Iterable[str]) -> re.Pattern[str]:
    """Matches any of the words. A short one must stand alone, so sample 1 is not in chr1.vcf."""
    options = [
        _whole_word_pattern(word) if len(word) >= _SHORTEST_WITHIN_WORDS else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        for word in sorted(filter(None, words), key=len, reverse=True)
    ]
    return re.compile("|".join(options) or "(?!)", re.IGNORECASE)


class LogRedaction:
    """Rewrites the log of versions as it would read had some samples never been loaded.

    `history` is every record of the samples, oldest first. A sample that is only in stored files has none.
    """

    def __init__(self, snapshot: Snapshot, names: Iterable[str], history: Sequence[SampleRecord]) -> None:
        self._snapshot = snapshot
        self._names = set(names)
        # People refer to a sample by the first word of its name.
        self._words = {word for name in self._names for word in (name, name.split()[0])}
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._files: defaultdict[int, set[str]] = defaultdict(set)
        present: set[str] = set()
        for record in history:
            if record.withdrawn:
                kind = "withdrawn"
                present.discard(record.name)
            else:
                kind = "replaced" if record.name in present else "added"
                present.add(record.name)
            self._counts[record.ticket][kind] += 1
            self._files[record.ticket].update(_files_of(record))

    def rewritten(self) -> list[Version]:
        """The versions that change, as they are to read."""
        return [new for old in self._snapshot.log if (new := self._redacted_version(old)) != old]

    def redact(self, text: str, files: Iterable[str] = ()) -> str:
        """The text without the samples' names, or the names of these files."""
        lowered = text.lower()
        words = sorted((word for word in (*self._words, *files) if word.lower() in lowered), key=len, reverse=True)
        return re.sub("|".join(map(_whole_word_pattern, words)), ERASED, text, flags=re.IGNORECASE) if words else text

    def _redacted_version(self, version: Version) -> Version:
        counts = self._counts.get(version.ticket, Counter())
        version = version._replace(
            added=version.added - counts["added"],
            replaced=version.replaced - counts["replaced"],
            withdrawn=version.withdrawn - counts["withdrawn"],
        )
        command, space, rest = version.summary.partition(" ")
        if counts and not (version.added or version.replaced or version.withdrawn) and command != "annotate":
            # The version had no other sample, so all of its text was about these, in whatever words.
            return version._replace(summary=f"{command} {ERASED}", reason=version.reason and ERASED)
        if counts["withdrawn"] and rest.startswith("where "):
            # The query that chose them may quote their metadata, such as a patient's number.
            rest = f"where {ERASED}"
        files = self._private_files(version)
        return version._replace(
            summary=command + space + self.redact(rest, files), reason=self.redact(version.reason, files)
        )

    def _private_files(self, version: Version) -> set[str]:
        """The files that the version names and that gave no other sample. They may be named after the patient."""
        files = {file for file in self._files.get(version.ticket, ()) if file in version.summary + version.reason}
        others = (
            [change.name for change in self._snapshot.changes(version) if change.name not in self._names]
            if files
            else []
        )
        for batch in in_record_batches(others):
            for record in self._snapshot.revisions([(name, version.ticket) for name in batch], checked=False):
                files.difference_update(_files_of(record))
            if not files:
                break
        return files


def _files_of(record: SampleRecord) -> list[str]:
    return [source.file for source in record.sources]


def _whole_word_pattern(word: str) -> str:
    """A regex that finds S1 in S1_L001.bam, but not in S10 or NS1."""

    def forbidden_beside(edge: str) -> str:
        if edge.isdigit():
            return r"\d"
        if edge.isalpha() and len(word) < _SHORTEST_WITHIN_WORDS:
            return r"[^\W\d_]"  # a letter
        return "(?!)"  # nothing

    return f"(?<!{forbidden_beside(word[0])}){re.escape(word)}(?!{forbidden_beside(word[-1])})"
