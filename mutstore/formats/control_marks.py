"""Tells controls from samples, by their names and by the cells of a sheet. docs/runs.md states the rules.

A patient who is taken for a control drops out of every count, so each rule leans towards the patient.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache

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
_NO_CONTROL = {"sample", "patient", "clinical", "specimen", "test", "case", "environmental", "wastewater"}
_STUDY_ARMS = {"case", "affected", "treated", "treatment", "tumor", "tumour", "disease", "infected", "proband"}
_BARE = {
    **dict.fromkeys(["negative", "neg", "nc"], NEGATIVE),
    **dict.fromkeys(["positive", "pos", "pc"], POSITIVE),
    **dict.fromkeys(["control", "ctrl"], UNSPECIFIED),
}

_CONTROL = r"(?:controls?|ctrl|cntrl|ctl)"
_GAP = r"[\W_]*"
_SIDES = {
    NEGATIVE: rf"(?:neg(?:ative)?|no{_GAP}template|non{_GAP}template|water|h2o|blank|ntc)",
    POSITIVE: r"pos(?:itive)?",
}
# These mean a control wherever they stand in a name.
_PHRASES = {
    kind: re.compile(rf"(?<![a-z])(?:{side}{_GAP}{_CONTROL}|{_CONTROL}{_GAP}{side})(?![a-z])")
    for kind, side in _SIDES.items()
}
# These do only beside numbers, single letters and a laboratory's words: NTC_plate2_S96, but not USA/NTC-12/2021.
_KEY_WORDS = {"ntc", "blank", "water", "neg", "negative"}
_LAB_WORDS = {"run", "plate", "pool", "batch", "rep", "well", "lane", "barcode", "bc", "pcr", "rt", "ext", "extraction"}
_LAB_WORDS |= {"library", "lib", "reagent", "nuclease", "free", "consensus"}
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
    kinds = [kind for kind, phrase in _PHRASES.items() if phrase.search(text.casefold())]
    return kinds[0] if len(kinds) == 1 else ""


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


def _kinds_in_column(column: str, values: Mapping[str, str], count: int) -> dict[str, str]:
    keys = {name: _key(value) for name, value in values.items()}
    if column in _FLAG_COLUMNS:
        return {name: _FLAG_COLUMNS[column] for name, key in keys.items() if key in _YES}
    is_own = column in _CONTROL_COLUMNS
    bare = {name: _BARE[key] for name, key in keys.items() if key in _BARE}
    if is_own:
        bare |= {name: UNSPECIFIED for name, key in keys.items() if key in _YES}
    elif _holds_results(list(bare.values()), count):
        bare = {name: kind for name, kind in bare.items() if kind == UNSPECIFIED}
    # In a study of cases and controls, a control is a person.
    unspecified = [name for name, kind in bare.items() if kind == UNSPECIFIED]
    if not _STUDY_ARMS.isdisjoint(keys.values()) or (len(unspecified) > 1 and 2 * len(unspecified) >= count):
        bare = {name: kind for name, kind in bare.items() if kind != UNSPECIFIED or kind_by_name(name)}

    # Water is also a type of specimen.
    of_value = {v: kind_by_name(v) for v in set(values.values()) if is_own or _key(v) not in ("water", "h2o")}
    spelled = {
        name: kind for name, value in values.items() if keys[name] not in _BARE and (kind := of_value.get(value))
    }
    if is_own and len(spelled) > 2 and 2 * len(spelled) > count:  # it names the control that goes with each sample
        spelled = {name: kind for name, kind in spelled.items() if kind_by_name(name)}
    denied = {name: "" for name, key in keys.items() if key in _NO_CONTROL or (is_own and key in _NO)}
    return denied | bare | spelled


def _holds_results(kinds: list[str], count: int) -> bool:
    """Whether a column of types says positive or negative of so many samples that it must mean their tests."""
    positives, negatives = kinds.count(POSITIVE), kinds.count(NEGATIVE)
    return 2 * positives >= count or (positives + negatives > 2 and 2 * (positives + negatives) > count)
