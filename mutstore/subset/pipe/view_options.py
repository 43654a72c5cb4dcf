"""The options of `bcftools view` that a pipe may use, and the reading of one segment's words into them."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from mutstore.subset.pipe.regions import parse_regions

DEEPEST_NESTING = 50
SAMPLE_NAMES = "sample names"

Check = Callable[[str], object]  # raises ValueError with the reason


class Option(NamedTuple):
    name: str
    letter: str = ""
    check: Check | None = None  # of its value, if it takes one
    narrows: bool = True
    refusal: str = ""


class Offence(NamedTuple):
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
    Option("regions", "r", parse_regions),
    Option("targets", "t", lambda value: parse_regions(value.removeprefix("^"))),
    Option("include", "i", _expression),
    Option("exclude", "e", _expression),
    Option("types", "v", _types),
    Option("exclude-types", "V", _types),
    Option("genotype", "g", _matching(r"(?i)\^?(hom|het|miss)", "hom, het or miss, perhaps after ^")),
    Option("min-alleles", "m", _whole),
    Option("max-alleles", "M", _whole),
    Option("min-ac", "c", _count),
    Option("max-ac", "C", _count),
    Option("min-af", "q", _share),
    Option("max-af", "Q", _share),
    Option("known", "k"),
    Option("novel", "n"),
    Option("phased", "p"),
    Option("exclude-phased", "P"),
    Option("uncalled", "u"),
    Option("exclude-uncalled", "U"),
    Option("private", "x"),
    Option("exclude-private", "X"),
    Option("drop-genotypes", "G"),
    Option("trim-alt-alleles", "a"),
    Option("trim-unseen-allele", "A"),
    Option("samples", "s", narrows=False),
    Option("no-update", "I", narrows=False),
    Option("regions-overlap", "", _overlap, narrows=False),
    Option("targets-overlap", "", _overlap, narrows=False),
    Option("force-samples", narrows=False),
    Option("no-version", narrows=False),
    Option("with-header", narrows=False),
    Option("output", "o", str, refusal=_OUTPUT),
    Option("output-file", "", str, refusal=_OUTPUT),
    Option("output-type", "O", str, refusal=_OUTPUT),
    Option("compression-level", "l", str, refusal=_OUTPUT),
    Option("write-index", "W", refusal=_OUTPUT),
    Option("threads", "", str, refusal=_OUTPUT),
    Option("verbosity", "", str, refusal=_OUTPUT),
    Option("no-header", "H", refusal=_OUTPUT),
    Option("regions-file", "R", str, refusal=f"{_READS_FILE}. List the regions after -r"),
    Option("targets-file", "T", str, refusal=f"{_READS_FILE}. List the targets after -t"),
    Option("samples-file", "S", str, refusal=f"{_READS_FILE}. Use `samples_file=`, outside the command"),
    Option("header-only", "h", refusal="to see a header, use: mutstore files stream NAME"),
    Option("apply-filters", "f", str, refusal="use an expression, such as -i 'FILTER=\"PASS\"'"),
]
BY_NAME = {option.name: option for option in OPTIONS}
_BY_LETTER = {option.letter: option for option in OPTIONS}
_RIVALS = [("i", "e"), ("v", "V"), ("x", "X"), ("u", "U"), ("p", "P")]


class _Use(NamedTuple):
    word: str
    option: Option
    value: str | None


def read_options(words: Sequence[str]) -> tuple[list[tuple[str, str | None]], list[Offence]]:
    """The long name and value of each allowed option, and all that is wrong with the rest."""
    pairs: list[tuple[str, str | None]] = []
    offences, seen = [], set[str]()
    for use in _uses(deque(words)):
        if isinstance(use, Offence):
            offences.append(use)
        elif reason := _fault(use, seen):
            offences.append(Offence(use.word, reason))
        else:
            pairs.append((use.option.name, use.value))
            seen.add(use.option.name)
    for one, other in _RIVALS:
        if {_BY_LETTER[one].name, _BY_LETTER[other].name} <= seen:
            offences.append(Offence(f"-{other}", f"cannot share a segment with -{one}"))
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


def _uses(words: deque[str]) -> Iterator[_Use | Offence]:
    while words:
        word = words.popleft()
        if word == "-":
            yield Offence(word, "reads standard input. The files are found from the samples")
        elif word == "--":
            yield Offence(word, "would make file names of the words after it")
        elif not word.startswith("-"):
            yield Offence(word, "would be read as a file name. The files are found from the samples")
        elif word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            if name in BY_NAME:
                yield _use(word, BY_NAME[name], value if equals else None, words)
            else:
                yield Offence(word, "is not an allowed option. Long names must be written in full")
        else:
            yield from _bundle(word, words)


def _bundle(word: str, words: deque[str]) -> Iterator[_Use | Offence]:
    for after, letter in enumerate(word[1:], 2):
        option = _BY_LETTER.get(letter)
        if option is None:
            yield Offence(word, f"-{letter} is not an allowed option")
            return
        if option.check or letter in "sW":
            yield _use(word, option, word[after:] or None, words)
            return
        yield _Use(word, option, None)


def _use(word: str, option: Option, attached: str | None, words: deque[str]) -> _Use:
    wants_word = attached is None and (option.check or option.name == "samples")
    if wants_word and words and not (option.name in ("regions", "samples") and words[0].startswith("-")):
        return _Use(f"{word} {words[0]}", option, words.popleft())
    return _Use(word, option, attached)
