"""Tells controls from samples, by their names and by the cells of a sheet. docs/runs.md states the rules.

A patient who is taken for a control drops out of every count, so each rule leans towards the patient.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import starmap

from mutstore.errors import some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.sample import NEGATIVE, POSITIVE, UNSPECIFIED

_CONTROL_COLUMNS = {"control", "controls", "ctrl", "controltype", "iscontrol", "controlsample"}
_TYPE_COLUMNS = {"type", "sampletype", "specimentype", "librarytype", "samplekind", "samplerole", "role", "welltype"}
_FLAG_COLUMNS = {
    **dict.fromkeys(["ntc", "isntc", "negativecontrol", "isnegativecontrol", "negcontrol"], NEGATIVE),
    **dict.fromkeys(["positivecontrol", "ispositivecontrol", "poscontrol"], POSITIVE),
}
_RUN_COLUMNS = {"run", "runid", "runname", "sequencingrun", "flowcell", "flowcellid"}
_TELLING_COLUMNS = _CONTROL_COLUMNS | _TYPE_COLUMNS | _FLAG_COLUMNS.keys() | _RUN_COLUMNS

_YES = {"yes", "y", "true", "1", "x"}
_NO = {"no", "n", "false", "0", "none", "notacontrol"}
_MATERIALS = {"sample", "clinical", "specimen", "test", "environmental", "wastewater"}
_NO_CONTROL = _MATERIALS | {"patient", "case"}
_STUDY_ARMS = {"case", "cases", "affected", "treated", "treatment", "tumor", "tumour", "disease", "infected", "proband"}
_RESULTS = {"inconclusive", "indeterminate", "equivocal", "invalid", "detected", "notdetected", "pending"}
_MOST_IN_ANY_LOAD = 3  # more controls than this are believed only if they are a small part of the load
_BARE = {
    **dict.fromkeys(["negative", "neg", "nc"], NEGATIVE),
    **dict.fromkeys(["positive", "pos", "pc"], POSITIVE),
    **dict.fromkeys(["control", "ctrl"], UNSPECIFIED),
}

_CONTROL = r"(?:controls?|ctrl|cntrl|ctl)"
_GAP = r"[\W_]*"
_SIDES = {
    NEGATIVE: rf"(?:neg(?:ative)?|no{_GAP}template|non{_GAP}template|blank|ntc)",
    POSITIVE: r"pos(?:itive)?",
}
# These mean a control wherever they stand in a name.
_PHRASES = {
    kind: re.compile(rf"(?<![a-z])(?:{side}(?:{_GAP}{_CONTROL}|con)|{_CONTROL}{_GAP}{side})(?![a-z])")
    for kind, side in _SIDES.items()
}
_SAMPLING_BLANK = re.compile(rf"(?<![a-z])(?:field|trip|method|process|equipment){_GAP}blank(?![a-z])")
_WATER_CONTROL = re.compile(rf"(?:water|h2o){_GAP}{_CONTROL}|{_CONTROL}{_GAP}(?:water|h2o)")
# These do only beside numbers, single letters and a laboratory's words: NTC_plate2_S96, but not USA/NTC-12/2021.
_KEY_WORDS = {"ntc", "blank", "water", "neg", "negative"}
_LAB_WORDS = {"run", "plate", "pool", "batch", "rep", "well", "lane", "barcode", "bc", "pcr", "rt", "ext", "extraction"}
_LAB_WORDS |= {"library", "lib", "reagent", "nuclease", "free", "consensus"}
# A date or a specimen's number, unlike the number of a run or a well.
_LONG_NUMBER = re.compile(r"(?:^|([a-z]+))[\W_]*(?:\d{3,}|\d+[\W_]+\d+[\W_]+\d+)")
_MAY_BE_CONTROL = re.compile(r"ntc|blank|water|h2o|neg|pos|template", re.IGNORECASE)


@lru_cache(1024)
def _key(text: str) -> str:
    return column_key(text)


def telling_cells(metadata: Mapping[str, str]) -> dict[str, str]:
    """The cells that may mark a control or name its run, by their column's key."""
    return {_key(field): value for field, value in metadata.items() if _key(field) in _TELLING_COLUMNS and value}


def run_in(cells: Mapping[str, str]) -> str:
    return next((cells[key] for key in sorted(_RUN_COLUMNS & cells.keys())), "")


def kind_by_name(name: str) -> str:
    """The kind of control that the name plainly spells, or an empty text."""
    kind = _kind_suggested_by(name)
    return "" if kind and _may_be_a_specimen(name) else kind


def _may_be_a_specimen(name: str) -> bool:
    """As NEG-2021-07, Blank_1957 and Water_Well_3 may."""
    text = name.partition("~")[0].casefold().replace("h2o", "water")
    if _kind_by_phrase(text) or "ntc" in text:
        return False
    is_place = "water" in text and re.search(r"well|pool", text) is not None
    return is_place or any(word in _KEY_WORDS for word in _LONG_NUMBER.findall(text))


def _kind_suggested_by(name: str) -> str:
    if not _MAY_BE_CONTROL.search(name):
        return ""
    name = name.partition("~")[0]  # what follows tells one run's control from another's
    if kind := _kind_by_phrase(name):
        return kind
    text = name.casefold().replace("h2o", "water")
    if text in ("pos", "positive"):
        return POSITIVE
    words = re.findall(r"[^\W\d_]+", text)
    if _KEY_WORDS.isdisjoint(words):
        return ""
    others = [word for word in words if word not in _KEY_WORDS and word not in _LAB_WORDS]
    if "ntc" in words:
        return NEGATIVE if all(len(word) == 1 for word in others) else ""
    # The rest are also surnames, specimens and results, as in Blank_J and P12_neg. Only S96_L001 may follow.
    opens = words[0] not in others and not text[0].isdigit()
    is_plain = all(re.search(rf"(?<![a-z]){word}\d", text) and word in ("s", "l", "r") for word in others)
    return NEGATIVE if opens and is_plain else ""


def _kind_by_phrase(text: str) -> str:
    text = text.casefold()
    kinds = {kind for kind, phrase in _PHRASES.items() if phrase.search(text)}
    rest, waters = _WATER_CONTROL.subn(" ", text)  # but not Water_Control_Plant_1
    is_water = waters and all(len(word) == 1 or word in _LAB_WORDS for word in re.findall(r"[^\W\d_]+", rest))
    if is_water or _SAMPLING_BLANK.search(text):
        kinds.add(NEGATIVE)
    return kinds.pop() if len(kinds) == 1 else ""


def is_unmistakable(name: str) -> bool:
    """Whether it is a control's name whatever the other samples are called."""
    return bool(_kind_by_phrase(name)) or _key(name.partition("~")[0]) == "ntc"


def kinds_by_name(names: Collection[str], count: int) -> tuple[dict[str, str], list[str]]:
    """The controls among the names of a load of `count` samples, and those that are too many to be believed.

    Where most samples are called Water-1, Water-2 and so on, that is a series of specimens.
    """
    kinds = {name: kind for name in names if (kind := kind_by_name(name))}
    serial = [name for name in kinds if not is_unmistakable(name)]
    if len(serial) < 4 or 2 * len(serial) <= count:
        return kinds, []
    return {name: kinds[name] for name in sorted(kinds.keys() - serial)}, serial


def kinds_by_sheet(cells: Mapping[str, Mapping[str, str]], count: int) -> dict[str, str]:
    """By sample, the kind of control that its `telling_cells` state. An empty text states that it is none."""
    columns: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name, row in cells.items():
        for column, value in row.items():
            columns[column][name] = value
    kinds: dict[str, str] = {}
    for column in sorted(columns.keys() - _RUN_COLUMNS, key=lambda key: (key in _CONTROL_COLUMNS, key)):
        for name, kind in _kinds_in_column(column, columns[column], count).items():
            if kind == UNSPECIFIED:
                kind = kinds.get(name) or kind_by_name(name) or _BARE.get(_key(name).rstrip("0123456789"), kind)
            if kind or name not in kinds or column in _CONTROL_COLUMNS:
                kinds[name] = kind
    return kinds


def notes_on_doubts(
    names: Iterable[str], cells: Mapping[str, Mapping[str, str]], kinds: Mapping[str, str]
) -> Iterator[str]:
    """Names the samples that are counted although they look like controls. `kinds` has those that are settled."""
    doubted = {name for name in names if _kind_suggested_by(name)}
    doubted.update(name for name, row in cells.items() if any(starmap(_cell_suggests_a_control, row.items())))
    if listed := sorted(doubted - kinds.keys()):
        yield (
            f"Counted as samples, though their names or cells may mean controls: {some_of(listed)}. "
            'If they are controls, mark them with: mutstore revise NAME... `control="negative"`'
        )


def _cell_suggests_a_control(column: str, value: str) -> bool:
    if column in _RUN_COLUMNS:
        return False
    return _key(value) in _BARE or (column not in _TYPE_COLUMNS and _key(value) in _YES)


def _kinds_in_column(column: str, values: Mapping[str, str], count: int) -> dict[str, str]:
    keys = {name: _key(value) for name, value in values.items()}
    is_numbered = any(key.isdigit() and key not in ("0", "1") for key in keys.values())
    flagged = [] if is_numbered else [name for name, key in keys.items() if key in _YES]
    if column in _FLAG_COLUMNS:
        return _unless_most(dict.fromkeys(flagged, _FLAG_COLUMNS[column]), count)
    is_own = column in _CONTROL_COLUMNS
    bare = {name: _BARE[key] for name, key in keys.items() if key in _BARE}
    if is_own:
        bare = _unless_most(bare | dict.fromkeys(flagged, UNSPECIFIED), count)
    elif _holds_results(list(bare.values()), count) or not _RESULTS.isdisjoint(keys.values()):
        bare = {name: kind for name, kind in bare.items() if kind == UNSPECIFIED}
    # In a study of cases and controls, a control is a person.
    unspecified = list(bare.values()).count(UNSPECIFIED)
    are_many = (unspecified > 1 and 2 * unspecified >= count) or unspecified > max(_MOST_IN_ANY_LOAD, count / 10)
    if are_many or not _STUDY_ARMS.isdisjoint(keys.values()):
        bare = {name: kind for name, kind in bare.items() if kind != UNSPECIFIED or kind_by_name(name)}

    # Water is also a type of specimen.
    of_value = {v: kind_by_name(v) for v in set(values.values()) if is_own or _key(v) not in ("water", "h2o")}
    spelled = {
        name: kind for name, value in values.items() if keys[name] not in _BARE and (kind := of_value.get(value))
    }
    if is_own and len(spelled) > 2 and 2 * len(spelled) > count:  # it names the control that goes with each sample
        spelled = {name: kind for name, kind in spelled.items() if kind_by_name(name)}
    denied = {name: "" for name, key in keys.items() if key in _NO_CONTROL or (is_own and key in _NO)}
    if not is_own:  # a material is often filled in down the whole sheet
        denied = {name: "" for name in denied if keys[name] not in _MATERIALS or not is_unmistakable(name)}
    return denied | bare | spelled


def _unless_most(kinds: dict[str, str], count: int) -> dict[str, str]:
    """A column that marks most of a load tells how each sample's controls came out."""
    if len(kinds) > _MOST_IN_ANY_LOAD and 2 * len(kinds) > count:
        return {name: kind for name, kind in kinds.items() if kind_by_name(name)}
    return kinds


def _holds_results(kinds: list[str], count: int) -> bool:
    """Whether a column of types says positive or negative of so many samples that it must mean their tests."""
    positives, negatives = kinds.count(POSITIVE), kinds.count(NEGATIVE)
    return 2 * positives >= count or (positives + negatives > min(2, count - 1) and 2 * (positives + negatives) > count)
