"""Seal's properties and config file, as `mutstore prq` takes them."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mutstore.errors import InputError, UsageError
from mutstore.formats.input_files import open_text
from mutstore.reads.fastq.rules import ENCODINGS, PairingRules


class _Kind(NamedTuple):
    expected: str
    value: Callable[[str], Any]  # None for a bad one


def _one_of(*values: object) -> _Kind:
    by_text = {str(value).lower(): value for value in values}
    return _Kind(" or ".join(by_text), lambda text: by_text.get(text.lower()))


_BOOLEAN = _one_of(True, False)
_COUNT = _Kind("a whole number from 0", lambda text: int(text) if re.fullmatch("[0-9]{1,18}", text) else None)
_ENCODING = "seal.input.base-quality-encoding"
_PROPERTIES = {
    "seal.prq.input-format": ("input_format", _one_of("qseq", "fastq")),
    "seal.prq.min-bases-per-read": ("min_bases", _COUNT),
    "seal.prq.drop-failed-filter": ("drop_failed_filter", _BOOLEAN),
    "seal.prq.warning-only-if-unpaired": ("warn_if_unpaired", _BOOLEAN),
    "seal.prq.traditional_id_style": ("traditional_ids", _BOOLEAN),
    "seal.prq.num-reads": ("num_reads", _one_of(1, 2)),
    _ENCODING: ("encoding", _one_of(*ENCODINGS)),
}
_ENCODING_OF = {form: f"hbam.{form}-input.base-quality-encoding" for form in ("qseq", "fastq")}
_ALIASES = {
    **{
        f"bl.prq.{name}": f"seal.prq.{name}"
        for name in ("min-bases-per-read", "drop-failed-filter", "warning-only-if-unpaired")
    },
    **dict.fromkeys(_ENCODING_OF.values(), _ENCODING),
}


class Settings(NamedTuple):
    input_format: str
    rules: PairingRules
    warnings: list[str]


def settings(flags: Mapping[str, Any], definitions: Iterable[str], config: Path | None) -> Settings:
    """`flags` has `input_format` and fields of the rules, with None for those not given."""
    usual = Path.home() / ".sealrc"
    config = config or (usual if usual.exists() else None)
    levels = [*(_sections(config) if config else []), ("-D", dict(map(_defined, definitions)))]
    given = {name: value for name, value in flags.items() if value is not None}
    form = (_values(levels, {}) | given).get("input_format", "qseq")
    # Each format has its own alias for the encoding, and a config file may well set both.
    aliases = {old: new for old, new in _ALIASES.items() if new != _ENCODING or old == _ENCODING_OF[form]}
    values = _values(levels, aliases) | given
    values.pop("input_format", None)
    warnings = []
    for name in dict.fromkeys(name for _, level in levels for name in level):
        if name in _ALIASES:
            unused = "" if name in aliases else f", and does not apply to {form}"
            warnings.append(f"{name} is deprecated{unused}. Use {_ALIASES[name]}")
        elif name.startswith(("seal.prq.", "bl.prq.")) and name not in _PROPERTIES:
            warnings.append(f"{name} is not a known property, and is ignored")
    return Settings(form, PairingRules(**values), warnings)


def _values(levels: list[tuple[str, dict[str, str]]], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Later levels win, and within one the new name wins."""
    values = {}
    for source, level in levels:
        for name in (*aliases, *_PROPERTIES):
            if name in level:
                field, kind = _PROPERTIES[aliases.get(name, name)]
                values[field] = kind.value(level[name])
                if values[field] is None:
                    raise UsageError(f"{source}: {name} must be {kind.expected}, not {level[name]!r}")
    return values


def _defined(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise UsageError(f"-D takes NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _sections(path: Path) -> list[tuple[str, dict[str, str]]]:
    """[DEFAULT], then [Prq]. `configparser` would join an indented line to the setting above it."""
    sections: dict[str, dict[str, str]] = {"DEFAULT": {}, "Prq": {}}
    section = sections["DEFAULT"]
    with open_text(path) as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if not line or line.startswith(("#", ";")):
                continue
            if title := re.fullmatch(r"\[([^]]+)]", line):
                section = sections.get(title[1].strip(), {})
            elif setting := re.fullmatch(r"([^=:]+)[=:](.*)", line):
                section[setting[1].strip()] = setting[2].strip()
            else:
                raise InputError(path, "expected NAME = VALUE, NAME: VALUE, a [section] or a comment", number)
    return [(f"{path}, [{name}]", own) for name, own in sections.items()]
