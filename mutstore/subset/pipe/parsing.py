"""Reads a pipe of `bcftools view` commands, and refuses any that is not plainly a filter."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.subset.pipe.regions import Contigs, Written, parse_regions
from mutstore.subset.pipe.view_options import BY_NAME, SAMPLE_NAMES, Offence, read_options

LONGEST_PIPE = 100_000  # characters
MOST_SEGMENTS = 20

_SEGMENT = re.compile(r"""(?:[^;'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*+")*+""", re.DOTALL)
_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+"|\\.""", re.DOTALL)
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff]")
_HINT = "To take the samples and filter nothing, write: view -s"


class Segment(NamedTuple):
    number: int
    options: list[tuple[str, str | None]]  # by long name

    def has(self, name: str) -> bool:
        return any(own == name for own, _ in self.options)

    def value(self, name: str) -> str:
        return dict(self.options).get(name) or ""

    def regions(self, name: str) -> list[Written]:
        return parse_regions(self.value(name).removeprefix("^" if name == "targets" else "")) if self.has(name) else []

    def without(self, *names: str) -> "Segment":
        return Segment(self.number, [pair for pair in self.options if pair[0] not in names])


class Pipe(NamedTuple):
    """A segment has the option `samples` just where the selected samples are to be taken."""

    segments: list[Segment]

    def has(self, name: str) -> bool:
        return any(segment.has(name) for segment in self.segments)

    def without(self, name: str) -> "Pipe":
        return Pipe([segment.without(name) for segment in self.segments])


def parse_pipe(command: str, every_sample: bool) -> Pipe:
    if len(command) > LONGEST_PIPE:
        raise UsageError(f"the command has {len(command):,} characters, and the limit is {LONGEST_PIPE:,}")
    if odd := _NOT_TEXT.search(command):
        raise UsageError(f"the command holds the character {odd[0]!a}, which is not text. Type it again")
    worded = list(_split(command))
    read = [read_options(words[1:]) for words in worded]
    _refuse([(number, offence) for number, (_, offences) in enumerate(read, 1) for offence in offences])
    _refuse_duplicates(worded)
    pipe = Pipe([Segment(number, options) for number, (options, _) in enumerate(read, 1)])
    if every_sample:
        if not any(BY_NAME[name].narrows for segment in pipe.segments for name, _ in segment.options):
            raise UsageError(
                "`all_samples=True` needs an option that narrows the result, such as -r, -t, -i, -e, -v, -g or -q. "
                "To get every file whole, use: mutstore files download-all"
            )
        return pipe.without("samples")
    if not pipe.has("samples"):
        pipe.segments[0].options.append(("samples", None))
    dropped = next((segment.number for segment in pipe.segments if segment.has("drop-genotypes")), len(worded))
    late = Offence("-s", f"-G in segment {dropped} has left no samples to take")
    _refuse([(segment.number, late) for segment in pipe.segments[dropped:] if segment.has("samples")])
    return pipe


def check_contigs(pipe: Pipe, contigs: Collection[str]) -> None:
    """Refuses a -r that names none of these contigs."""
    known = Contigs(contigs)
    for segment in pipe.segments:
        named = list(dict.fromkeys(region.contig for region in known.regions(segment.regions("regions"))))
        if named and not any(contig in known for contig in named):
            raise UsageError(
                f"no file with the selected samples has a contig that -r names in segment {segment.number}: "
                f"{some_of(named)}. List the contigs with: `db.file_contigs()`"
            )


def _split(command: str) -> Iterator[list[str]]:
    start = 0
    for number in range(1, MOST_SEGMENTS + 1):
        text = next(_SEGMENT.finditer(command, start))[0]
        start += len(text) + 1
        if command[start - 1 : start] not in ("", ";"):
            raise UsageError(f"segment {number} of the command has an unbalanced quote, or ends in a backslash")
        words = shlex.split(_QUOTED_OR_ESCAPED.sub(_as_shlex_needs, text))
        if not words:
            raise UsageError(f"segment {number} of the command is empty. {_HINT}")
        if words[0] != "view":
            raise UsageError(
                f"Unsupported bcftools command {_shown(words[0])} in segment {number}. Each segment starts with view"
            )
        if len(words) == 1:
            raise UsageError(f"segment {number} of the command is view with no option. {_HINT}")
        yield words
        if start > len(command):
            return
    raise UsageError(f"the command has more than {MOST_SEGMENTS} segments. One segment can hold several options")


def _as_shlex_needs(found: re.Match[str]) -> str:
    """shlex lacks two of the shell's rules: a continued line, and \\$ or \\` between double quotes."""
    if found[0].startswith("'"):
        return found[0]
    return re.sub(r"\\(?:\n|([$`]))|(\\.)", r"\1\2", found[0])


def _refuse(offences: list[tuple[int, Offence]]) -> None:
    options, names = [], []
    for number, (word, reason) in offences:
        place = f"segment {number}, {_shown(word)}"
        if reason == SAMPLE_NAMES:
            names.append(place)
        else:
            options.append(f"  {place}: {reason}")
    lines = ["Unsupported bcftools view option(s):", *dict.fromkeys(options)] if options else []
    if names:
        lines.append(
            f"Do not provide sample names after -s ({'; '.join(names)}). "
            "Give them with `samples=`, `samples_file=` or `tsv_filter=`, and leave -s bare"
        )
    if lines:
        raise UsageError("\n".join(lines))


def _refuse_duplicates(worded: list[list[str]]) -> None:
    places = defaultdict(list)
    for number, words in enumerate(worded, 1):
        places[shlex.join(words)].append(str(number))
    repeats = [f"{_shown(text)} is segments {' and '.join(own)}" for text, own in places.items() if len(own) > 1]
    if repeats:
        raise UsageError(f"Duplicate bcftools command segment(s): {'; '.join(repeats)}. Keep one of each")


def _shown(word: str) -> str:
    return f"`{word}`" if len(word) <= 80 else f"`{word[:77]}...`"
