"""Parses a user's pipe of `bcftools view` commands, such as `view -r chr1 -s; view -i 'QUAL>30'`.

The commands, called segments, are separated by semicolons. They will run on a server, so only the options in `OPTIONS`
are allowed, and none that reads or writes a file. All that is wrong with the options is reported at once.
"""

import re
import shlex
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from mutstore.errors import UsageError, some_of
from mutstore.subset.regions import ContigNames, RegionItem, parse_regions

LONGEST_PIPE = 100_000  # characters
MOST_SEGMENTS = 20
DEEPEST_NESTING = 50  # of brackets in an expression

# Up to the next semicolon that is neither quoted nor escaped.
_SEGMENT = re.compile(r"""(?:[^;'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*+")*+""", re.DOTALL)
_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+"|\\.""", re.DOTALL)
_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff]")
_HINT = "To take the samples and filter nothing, write: view -s"
_SAMPLE_NAMES = "sample names"  # a reason for refusal that gets a message of its own

_ValueCheck = Callable[[str], object]  # raises ValueError with the reason


class ViewOption(NamedTuple):
    name: str
    letter: str = ""
    check: _ValueCheck | None = None  # of its value, if it takes one
    narrows: bool = True  # it can make the result smaller than the files
    refusal: str = ""  # why it is not allowed, if it is not


class Refusal(NamedTuple):
    """A word of the command that is not allowed, and why."""

    word: str
    reason: str


def _pattern_check(pattern: str, description: str) -> _ValueCheck:
    def check(value: str) -> None:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"takes {description}")

    return check


def _check_expression(value: str) -> None:
    if not value.strip():
        raise ValueError("needs an expression, such as 'QUAL>30'")
    if "@" in value:
        raise ValueError("@ reads a file, so no expression may hold one")
    if re.search(r"perl[:.]", value, re.IGNORECASE):
        raise ValueError("perl: and perl. run a script")
    if max(accumulate((letter == "(") - (letter == ")") for letter in value)) > DEEPEST_NESTING:
        raise ValueError(f"brackets may be nested {DEEPEST_NESTING} deep at most")


_TYPE = "(snps|indels|mnps|ref|bnd|other)"
_ALLELE_SUFFIX = "(:(nref|alt1|minor|major|nonmajor))?"
_ALLELE_SUFFIX_HELP = "then perhaps :nref, :alt1, :minor, :major or :nonmajor"
_check_types = _pattern_check(f"{_TYPE}(,{_TYPE})*", "a list of snps, indels, mnps, ref, bnd and other")
_check_whole_number = _pattern_check(r"\d{1,9}", "a whole number")
_check_count = _pattern_check(rf"\d{{1,9}}{_ALLELE_SUFFIX}", f"a whole number, {_ALLELE_SUFFIX_HELP}")
_check_frequency = _pattern_check(
    rf"(0(\.\d*)?|1(\.0*)?|\.\d+|\d(\.\d*)?[eE]-0?[1-9]\d?){_ALLELE_SUFFIX}",
    f"a frequency from 0 to 1, {_ALLELE_SUFFIX_HELP}",
)
_check_overlap = _pattern_check("[012]", "0, 1 or 2")
_FIXED_OUTPUT = "the result is always one compressed VCF, which the job writes"
_READS_FILE = "reads a file"

OPTIONS = [
    ViewOption("regions", "r", parse_regions),
    ViewOption("targets", "t", lambda value: parse_regions(value.removeprefix("^"))),
    ViewOption("include", "i", _check_expression),
    ViewOption("exclude", "e", _check_expression),
    ViewOption("types", "v", _check_types),
    ViewOption("exclude-types", "V", _check_types),
    ViewOption("genotype", "g", _pattern_check(r"(?i)\^?(hom|het|miss)", "hom, het or miss, perhaps after ^")),
    ViewOption("min-alleles", "m", _check_whole_number),
    ViewOption("max-alleles", "M", _check_whole_number),
    ViewOption("min-ac", "c", _check_count),
    ViewOption("max-ac", "C", _check_count),
    ViewOption("min-af", "q", _check_frequency),
    ViewOption("max-af", "Q", _check_frequency),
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
    ViewOption("regions-overlap", "", _check_overlap, narrows=False),
    ViewOption("targets-overlap", "", _check_overlap, narrows=False),
    ViewOption("force-samples", narrows=False),
    ViewOption("no-version", narrows=False),
    ViewOption("with-header", narrows=False),
    ViewOption("output", "o", str, refusal=_FIXED_OUTPUT),
    ViewOption("output-file", "", str, refusal=_FIXED_OUTPUT),
    ViewOption("output-type", "O", str, refusal=_FIXED_OUTPUT),
    ViewOption("compression-level", "l", str, refusal=_FIXED_OUTPUT),
    ViewOption("write-index", "W", refusal=_FIXED_OUTPUT),
    ViewOption("threads", "", str, refusal=_FIXED_OUTPUT),
    ViewOption("verbosity", "", str, refusal=_FIXED_OUTPUT),
    ViewOption("no-header", "H", refusal=_FIXED_OUTPUT),
    ViewOption("regions-file", "R", str, refusal=f"{_READS_FILE}. List the regions after -r"),
    ViewOption("targets-file", "T", str, refusal=f"{_READS_FILE}. List the targets after -t"),
    ViewOption("samples-file", "S", str, refusal=f"{_READS_FILE}. Use `samples_file=`, outside the command"),
    ViewOption("header-only", "h", refusal="to see a header, use: mutstore files stream NAME"),
    ViewOption("apply-filters", "f", str, refusal="use an expression, such as -i 'FILTER=\"PASS\"'"),
]
_BY_NAME = {option.name: option for option in OPTIONS}
_BY_LETTER = {option.letter: option for option in OPTIONS}
_EXCLUSIVE_PAIRS = [("i", "e"), ("v", "V"), ("x", "X"), ("u", "U"), ("p", "P")]


class _OptionUse(NamedTuple):
    """An option as the user wrote it."""

    word: str
    option: ViewOption
    value: str | None


def read_options(words: Sequence[str]) -> tuple[list[tuple[str, str | None]], list[Refusal]]:
    """The long name and value of each allowed option, and all that is wrong with the rest."""
    pairs: list[tuple[str, str | None]] = []
    refusals = []
    seen: set[str] = set()
    for use in _option_uses(deque(words)):
        if isinstance(use, Refusal):
            refusals.append(use)
        elif reason := _refusal_reason(use, seen):
            refusals.append(Refusal(use.word, reason))
        else:
            pairs.append((use.option.name, use.value))
            seen.add(use.option.name)
    for one, other in _EXCLUSIVE_PAIRS:
        if {_BY_LETTER[one].name, _BY_LETTER[other].name} <= seen:
            refusals.append(Refusal(f"-{other}", f"cannot share a segment with -{one}"))
    return pairs, refusals


def _refusal_reason(use: _OptionUse, seen: set[str]) -> str:
    """Empty if the use is allowed. `seen` are the options that the segment has already had."""
    _, option, value = use
    if option.refusal:
        return option.refusal
    if option.check is None:
        if value is None:
            return ""
        return _SAMPLE_NAMES if option.name == "samples" else "takes no value"
    if value is None:
        return "needs a value"
    if option.name in seen:  # bcftools would keep the last and say nothing
        return "may be given once in a segment. Join the values, or start another segment with ;"
    try:
        option.check(value)
    except ValueError as error:
        return str(error)
    return ""


def _option_uses(words: deque[str]) -> Iterator[_OptionUse | Refusal]:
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
            if name in _BY_NAME:
                yield _use_with_value(word, _BY_NAME[name], value if equals else None, words)
            else:
                yield Refusal(word, "is not an allowed option. Long names must be written in full")
        else:
            yield from _short_options(word, words)


def _short_options(word: str, words: deque[str]) -> Iterator[_OptionUse | Refusal]:
    """The options in a word such as -aG or -rchr1. The first that takes a value takes the rest of the word."""
    for after, letter in enumerate(word[1:], 2):
        option = _BY_LETTER.get(letter)
        if option is None:
            yield Refusal(word, f"-{letter} is not an allowed option")
            return
        if option.check or letter in "sW":  # in bcftools these two take a value as well
            yield _use_with_value(word, option, word[after:] or None, words)
            return
        yield _OptionUse(word, option, None)


def _use_with_value(word: str, option: ViewOption, attached: str | None, words: deque[str]) -> _OptionUse:
    """Takes the next word as the value, if none is attached. A name after -s is taken too, so as to be refused."""
    wants_value = attached is None and (option.check or option.name == "samples")
    if not (wants_value and words):
        return _OptionUse(word, option, attached)
    if option.name in ("regions", "samples") and words[0].startswith("-"):  # that is the next option
        return _OptionUse(word, option, None)
    value = words.popleft()
    return _OptionUse(f"{word} {value}", option, value)


class Segment(NamedTuple):
    """One `view` command of a pipe."""

    number: int  # from 1
    options: list[tuple[str, str | None]]  # each a long name and its value

    def has(self, name: str) -> bool:
        return any(option == name for option, _ in self.options)

    def value(self, name: str) -> str:
        return dict(self.options).get(name) or ""

    def excludes(self, name: str) -> bool:
        """Whether this option lists the regions to leave out, as `-t ^chr1` does."""
        return name == "targets" and self.value(name).startswith("^")

    def regions(self, name: str) -> list[RegionItem]:
        """The list after `regions` or `targets`."""
        if not self.has(name):
            return []
        return parse_regions(self.value(name)[1:] if self.excludes(name) else self.value(name))

    def without(self, *names: str) -> "Segment":
        return Segment(self.number, [(name, value) for name, value in self.options if name not in names])


class Pipe(NamedTuple):
    """The segments with the option `samples` are those at which the selected samples are taken."""

    segments: list[Segment]

    def has(self, name: str) -> bool:
        return any(segment.has(name) for segment in self.segments)

    def without(self, name: str) -> "Pipe":
        return Pipe([segment.without(name) for segment in self.segments])


def parse_pipe(command: str, every_sample: bool) -> Pipe:
    """With `every_sample` no segment takes samples. Otherwise the first does, unless the user put -s elsewhere."""
    if len(command) > LONGEST_PIPE:
        raise UsageError(f"the command has {len(command):,} characters, and the limit is {LONGEST_PIPE:,}")
    if match := _NOT_TEXT.search(command):
        raise UsageError(f"the command holds the character {match[0]!a}, which is not text. Type it again")
    segment_words = list(_split_segments(command))
    parsed = [read_options(words[1:]) for words in segment_words]
    _refuse([(number, refusal) for number, (_, refusals) in enumerate(parsed, 1) for refusal in refusals])
    _refuse_duplicates(segment_words)
    pipe = Pipe([Segment(number, options) for number, (options, _) in enumerate(parsed, 1)])
    if every_sample:
        if not any(_BY_NAME[name].narrows for segment in pipe.segments for name, _ in segment.options):
            raise UsageError(
                "`all_samples=True` needs an option that narrows the result, such as -r, -t, -i, -e, -v, -g or -q. "
                "To get every file whole, use: mutstore files download-all"
            )
        return pipe.without("samples")
    if not pipe.has("samples"):
        pipe.segments[0].options.append(("samples", None))
    dropping_segment = next(
        (segment.number for segment in pipe.segments if segment.has("drop-genotypes")), len(segment_words)
    )
    too_late = Refusal("-s", f"-G in segment {dropping_segment} has left no samples to take")
    _refuse([(segment.number, too_late) for segment in pipe.segments[dropping_segment:] if segment.has("samples")])
    return pipe


def check_contigs(pipe: Pipe, contigs: Collection[str]) -> None:
    """Refuses a -r that names none of these contigs."""
    names = ContigNames(contigs)
    for segment in pipe.segments:
        named = list(dict.fromkeys(region.contig for region in names.regions(segment.regions("regions"))))
        if named and not any(contig in names for contig in named):
            raise UsageError(
                f"no file with the selected samples has a contig that -r names in segment {segment.number}: "
                f"{some_of(named)}. List the contigs with: `db.file_contigs()`"
            )


def _split_segments(command: str) -> Iterator[list[str]]:
    """The words of each segment, as a shell would split them."""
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
                f"Unsupported bcftools command {_quoted(words[0])} in segment {number}. Each segment starts with view"
            )
        if len(words) == 1:
            raise UsageError(f"segment {number} of the command is view with no option. {_HINT}")
        yield words
        if start > len(command):
            return
    raise UsageError(f"the command has more than {MOST_SEGMENTS} segments. One segment can hold several options")


def _as_shlex_needs(match: re.Match[str]) -> str:
    """shlex lacks two of the shell's rules: a continued line, and \\$ or \\` between double quotes."""
    if match[0].startswith("'"):
        return match[0]
    return re.sub(r"\\(?:\n|([$`]))|(\\.)", r"\1\2", match[0])


def _refuse(refusals: list[tuple[int, Refusal]]) -> None:
    """Raises one error for them all, if there are any. Each comes with the number of its segment."""
    options = []
    names = []
    for number, (word, reason) in refusals:
        place = f"segment {number}, {_quoted(word)}"
        if reason == _SAMPLE_NAMES:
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


def _refuse_duplicates(segment_words: list[list[str]]) -> None:
    numbers_by_text = defaultdict(list)
    for number, words in enumerate(segment_words, 1):
        numbers_by_text[shlex.join(words)].append(str(number))
    repeats = [
        f"{_quoted(text)} is segments {' and '.join(numbers)}"
        for text, numbers in numbers_by_text.items()
        if len(numbers) > 1
    ]
    if repeats:
        raise UsageError(f"Duplicate bcftools command segment(s): {'; '.join(repeats)}. Keep one of each")


def _quoted(word: str) -> str:
    return f"`{word}`" if len(word) <= 80 else f"`{word[:77]}...`"
