"""Reads a pipe of `bcftools view` commands, and refuses any that is not plainly a filter."""

import re
import shlex
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.subset.regions import ContigNames, RegionItem, parse_regions

# JOINED: The options of `bcftools view` that a pipe may use, and the reading of one segment's words into them.


DEEPEST_NESTING = 50
SAMPLE_NAMES = "sample names"

Check = Callable[[str], object]  # raises ValueError with the reason


class ViewOption(NamedTuple):
    name: str
    letter: str = ""
    check: Check | None = None  # of its value, if it takes one
    narrows: bool = True
    refusal: str = ""


class Refusal(NamedTuple):
    word: str
    reason: str


def _matching(pattern: str, wanted: str) -> Check:
    def check(value: str) -> None:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"takes {wanted}")

    return check


def _expression(value: str) -> None:
    if not value.strip():
        raise ValueError("needs an expression, such as 'QUAL>30'")
    if "@" in value:
        raise ValueError("@ reads a file, so no expression may hold one")
    if re.search(r"perl[:.]", value, re.IGNORECASE):
        raise ValueError("perl: and perl. run a script")
    if max(accumulate((letter == "(") - (letter == ")") for letter in value)) > DEEPEST_NESTING:
        raise ValueError(f"brackets may be nested {DEEPEST_NESTING} deep at most")


_TYPE = "(snps|indels|mnps|ref|bnd|other)"
_ALLELES, _ALLELES_SAID = (
    "(:(nref|alt1|minor|major|nonmajor))?",
    "then perhaps :nref, :alt1, :minor, :major or :nonmajor",
)
_types = _matching(f"{_TYPE}(,{_TYPE})*", "a list of snps, indels, mnps, ref, bnd and other")
_whole = _matching(r"\d{1,9}", "a whole number")
_count = _matching(rf"\d{{1,9}}{_ALLELES}", f"a whole number, {_ALLELES_SAID}")
_share = _matching(
    rf"(0(\.\d*)?|1(\.0*)?|\.\d+|\d(\.\d*)?[eE]-0?[1-9]\d?){_ALLELES}", f"a frequency from 0 to 1, {_ALLELES_SAID}"
)
_overlap = _matching("[012]", "0, 1 or 2")
_OUTPUT = "the result is always one compressed VCF, which the job writes"
_READS_FILE = "reads a file"

OPTIONS = [
    ViewOption("regions", "r", parse_regions),
    ViewOption("targets", "t", lambda value: parse_regions(value.removeprefix("^"))),
    ViewOption("include", "i", _expression),
    ViewOption("exclude", "e", _expression),
    ViewOption("types", "v", _types),
    ViewOption("exclude-types", "V", _types),
    ViewOption("genotype", "g", _matching(r"(?i)\^?(hom|het|miss)", "hom, het or miss, perhaps after ^")),
    ViewOption("min-alleles", "m", _whole),
    ViewOption("max-alleles", "M", _whole),
    ViewOption("min-ac", "c", _count),
    ViewOption("max-ac", "C", _count),
    ViewOption("min-af", "q", _share),
    ViewOption("max-af", "Q", _share),
    ViewOption("known", "k"),
    ViewOption("novel", "n"),
    ViewOption("phased", "p"),
    ViewOption("exclude-phased", "P"),
    ViewOption("uncalled", "u"),
    ViewOption("exclude-uncalled", "U"),
    ViewOption("private", "x"),
    ViewOption("exclude-private", "X"),
    ViewOption("drop-genotypes", "G"),
    ViewOption("trim-alt-alleles", "a"),
    ViewOption("trim-unseen-allele", "A"),
    ViewOption("samples", "s", narrows=False),
    ViewOption("no-update", "I", narrows=False),
    ViewOption("regions-overlap", "", _overlap, narrows=False),
    ViewOption("targets-overlap", "", _overlap, narrows=False),
    ViewOption("force-samples", narrows=False),
    ViewOption("no-version", narrows=False),
    ViewOption("with-header", narrows=False),
    ViewOption("output", "o", str, refusal=_OUTPUT),
    ViewOption("output-file", "", str, refusal=_OUTPUT),
    ViewOption("output-type", "O", str, refusal=_OUTPUT),
    ViewOption("compression-level", "l", str, refusal=_OUTPUT),
    ViewOption("write-index", "W", refusal=_OUTPUT),
    ViewOption("threads", "", str, refusal=_OUTPUT),
    ViewOption("verbosity", "", str, refusal=_OUTPUT),
    ViewOption("no-header", "H", refusal=_OUTPUT),
    ViewOption("regions-file", "R", str, refusal=f"{_READS_FILE}. List the regions after -r"),
    ViewOption("targets-file", "T", str, refusal=f"{_READS_FILE}. List the targets after -t"),
    ViewOption("samples-file", "S", str, refusal=f"{_READS_FILE}. Use `samples_file=`, outside the command"),
    ViewOption("header-only", "h", refusal="to see a header, use: mutstore files stream NAME"),
    ViewOption("apply-filters", "f", str, refusal="use an expression, such as -i 'FILTER=\"PASS\"'"),
]
BY_NAME = {option.name: option for option in OPTIONS}
_BY_LETTER = {option.letter: option for option in OPTIONS}
_RIVALS = [("i", "e"), ("v", "V"), ("x", "X"), ("u", "U"), ("p", "P")]


class _Use(NamedTuple):
    word: str
    option: ViewOption
    value: str | None


def read_options(words: Sequence[str]) -> tuple[list[tuple[str, str | None]], list[Refusal]]:
    """The long name and value of each allowed option, and all that is wrong with the rest."""
    pairs: list[tuple[str, str | None]] = []
    offences, seen = [], set[str]()
    for use in _uses(deque(words)):
        if isinstance(use, Refusal):
            offences.append(use)
        elif reason := _fault(use, seen):
            offences.append(Refusal(use.word, reason))
        else:
            pairs.append((use.option.name, use.value))
            seen.add(use.option.name)
    for one, other in _RIVALS:
        if {_BY_LETTER[one].name, _BY_LETTER[other].name} <= seen:
            offences.append(Refusal(f"-{other}", f"cannot share a segment with -{one}"))
    return pairs, offences


def _fault(use: _Use, seen: set[str]) -> str:
    _, option, value = use
    if option.refusal:
        return option.refusal
    if option.check is None:
        return "" if value is None else SAMPLE_NAMES if option.name == "samples" else "takes no value"
    if value is None:
        return "needs a value"
    if option.name in seen:  # bcftools would keep the last and say nothing
        return "may be given once in a segment. Join the values, or start another segment with ;"
    try:
        option.check(value)
    except ValueError as error:
        return str(error)
    return ""


def _uses(words: deque[str]) -> Iterator[_Use | Refusal]:
    while words:
        word = words.popleft()
        if word == "-":
            yield Refusal(word, "reads standard input. The files are found from the samples")
        elif word == "--":
            yield Refusal(word, "would make file names of the words after it")
        elif not word.startswith("-"):
            yield Refusal(word, "would be read as a file name. The files are found from the samples")
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if name in BY_NAME:
                yield _use(word, BY_NAME[name], value if equals else None, words)
            else:
                yield Refusal(word, "is not an allowed option. Long names must be written in full")
        else:
            yield from _bundle(word, words)


def _bundle(word: str, words: deque[str]) -> Iterator[_Use | Refusal]:
    for after, letter in enumerate(word[1:], 2):
        option = _BY_LETTER.get(letter)
        if option is None:
            yield Refusal(word, f"-{letter} is not an allowed option")
            return
        if option.check or letter in "sW":
            yield _use(word, option, word[after:] or None, words)
            return
        yield _Use(word, option, None)


def _use(word: str, option: ViewOption, attached: str | None, words: deque[str]) -> _Use:
    wants_word = attached is None and (option.check or option.name == "samples")
    if wants_word and words and not (option.name in ("regions", "samples") and words[0].startswith("-")):
        return _Use(f"{word} {words[0]}", option, words.popleft())
    return _Use(word, option, attached)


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

    def regions(self, name: str) -> list[RegionItem]:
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
    late = Refusal("-s", f"-G in segment {dropped} has left no samples to take")
    _refuse([(segment.number, late) for segment in pipe.segments[dropped:] if segment.has("samples")])
    return pipe


def check_contigs(pipe: Pipe, contigs: Collection[str]) -> None:
    """Refuses a -r that names none of these contigs."""
    known = ContigNames(contigs)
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


def _refuse(offences: list[tuple[int, Refusal]]) -> None:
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
