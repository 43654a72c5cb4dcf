"""What the grades of a catalogue's rows mean, and the levels that those of resistance become."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from mutstore.formats.sheets.sheet import column_key
from mutstore.resistance.catalog import TWO_LEVELS, Level, Meaning

# WHO's provisional cut-off. The neuraminidase inhibitors have cut-offs by type of virus, which NI, RI and HRI apply.
BALOXAVIR_FOLD = 3


class Grade(NamedTuple):
    name: str  # of its level: the file's words, without a fold change or footnote
    meaning: Meaning
    rank: int = 0  # among the grades of resistance; a higher one is stronger or surer

    @property
    def counts(self) -> bool:
        return self.meaning is Meaning.RESISTANCE


UNGRADED = Grade("", Meaning.RESISTANCE)


def _keyed(meaning: Meaning, rank: int, spellings: str) -> dict[str, tuple[Meaning, int]]:
    return {column_key(spelling): (meaning, rank) for spelling in spellings.split(",")}


INTERIM = Grade("Assoc w R - Interim", Meaning.RESISTANCE, 2)
_WHO = (
    _keyed(Meaning.RESISTANCE, 5, "assoc w R")
    | _keyed(Meaning.RESISTANCE, INTERIM.rank, INTERIM.name)
    | _keyed(Meaning.UNCERTAIN, 0, "uncertain significance")
    | _keyed(Meaning.NO_RESISTANCE, 0, "not assoc w R, not assoc w R interim")
)
_WORDS = (
    _WHO
    | _keyed(Meaning.RESISTANCE, 1, "low-level resistance, low-level, low resistance, possible resistance")
    | _keyed(Meaning.RESISTANCE, 2, "likely resistant, probably resistant")
    | _keyed(Meaning.RESISTANCE, 3, "I, intermediate, intermediate resistance, moderate resistance")
    | _keyed(Meaning.RESISTANCE, 3, "RI, reduced inhibition, reduced susceptibility")
    | _keyed(Meaning.RESISTANCE, 5, "R, resistant, resistance, assoc")
    | _keyed(Meaning.RESISTANCE, 7, "HRI, highly reduced inhibition, highly resistant")
    | _keyed(Meaning.RESISTANCE, 7, "high-level resistance, high-level, high resistance")
    | _keyed(Meaning.UNCERTAIN, 0, "U, uncertain, unknown, unknown significance, VUS, indeterminate, not tested, ND")
    | _keyed(Meaning.NO_RESISTANCE, 0, "S, susceptible, sensitive, not resistant, no resistance, not assoc")
    | _keyed(Meaning.NO_RESISTANCE, 0, "NI, normal inhibition, neutral, benign, potential low-level resistance")
)
# These say nothing by themselves: high susceptibility is the opposite of high resistance.
_OF_CONFIDENCE = (
    _keyed(Meaning.RESISTANCE, 1, "minimal")
    | _keyed(Meaning.RESISTANCE, 3, "moderate, medium")
    | _keyed(Meaning.RESISTANCE, 7, "high")
)
_OF_RESISTANCE = (
    _OF_CONFIDENCE
    | _keyed(Meaning.RESISTANCE, 1, "low")
    | _keyed(Meaning.RESISTANCE, 5, "yes, true")
    | _keyed(Meaning.NO_RESISTANCE, 0, "no, false, none")
)
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
_FOLDS = re.compile(rf"(?P<bound>[<>≥]?) ?(?P<one>{_NUMBER})(?: ?- ?(?P<other>{_NUMBER}))?(?: ?-?(?:fold|x))?")
_MEASURED = re.compile(r" ?\([^A-Za-z]*\)[a-z]?$|(?<=\?)[a-z]$")  # RI (17-18), perhaps with a footnote's letter
_ORDINAL = re.compile(r"^(?:group )?[1-5] ?[).:] ?(?=[a-z])")


def _key(words: str) -> str:
    words = re.sub(r"\bassociat(?:ed|ion)\b", "assoc", _ORDINAL.sub("", words.casefold().replace("_", " ")))
    return column_key(re.sub(r"\bw(?:ith|/)? r(?:esistance)?\b", "w r", words))


@lru_cache(maxsize=1024)
def is_whos(text: str) -> bool:
    """Whether this is one of the five grades of WHO's catalogue for tuberculosis."""
    return _key(text) in _WHO


@lru_cache(maxsize=1024)
def find_grade(text: str, column: str = "", drug: str = "") -> Grade | None:
    name, heading = _MEASURED.sub("", text), column_key(column)
    if name == "?":
        return Grade(name, Meaning.UNCERTAIN)
    if "baloxavir" in drug.casefold() and (folds := _FOLDS.fullmatch(name)):
        return _of_fold_change(folds)
    known = _WORDS
    if "confidence" in heading:
        known = known | _OF_CONFIDENCE
    elif re.search("resistan|^level$", heading):
        known = known | _OF_RESISTANCE
    if _key(name) in known:
        return None if "?" in name else Grade(name, *known[_key(name)])
    # NI/RI: the studies disagree.
    parts = [known.get(_key(part)) for part in name.split("/")]
    found = [part for part in parts if part]
    if len(found) < len(parts):
        return None
    meanings = {meaning for meaning, _ in found}
    name = re.sub(" ?/ ?", "/", name)
    if len(meanings) > 1:
        return Grade(name, Meaning.UNCERTAIN)
    return Grade(name, meanings.pop(), sum(rank for _, rank in found) // len(found))


def require_grade(text: str, column: str, drug: str) -> Grade:
    if grade := find_grade(text, column, drug):
        return grade
    cause = f"cannot tell whether '{text}' means resistance" if text else "the row has no grade"
    raise ValueError(f"{cause}. In the column {column}, write a grade such as R, S or U, or take the column out")


def _of_fold_change(folds: re.Match[str]) -> Grade:
    low, high = sorted([float(folds["one"]), float(folds["other"] or folds["one"])])
    if folds["bound"] != "<" and low >= BALOXAVIR_FOLD:
        return Grade(f"{BALOXAVIR_FOLD}-fold or more", Meaning.RESISTANCE, 3)
    is_below = high <= BALOXAVIR_FOLD if folds["bound"] == "<" else high < BALOXAVIR_FOLD and not folds["bound"]
    return Grade(folds[0], Meaning.NO_RESISTANCE if is_below else Meaning.UNCERTAIN)


class GradeLevels:
    """A level for each grade that counts, named as the file first spells it."""

    def __init__(self, grades: Iterable[Grade]) -> None:
        names: dict[tuple[int, str], str] = {}
        for grade in dict.fromkeys(grades):
            if grade.counts:
                names.setdefault((grade.rank, _key(grade.name)), grade.name)
        self._by_key = {key: Level(number, names[key], True) for number, key in enumerate(sorted(names), 2)}
        self.levels = (TWO_LEVELS[0], *self._by_key.values())

    def number_of(self, grade: Grade) -> int:
        return self._by_key[grade.rank, _key(grade.name)].number
