"""`mutstore prq`, which stands in for Seal's PairReadsQSeq: its settings, its inputs and its folder of output parts.

Settings come from Seal's properties. From weakest to strongest: the config file's [DEFAULT], its [Prq], -D, and flags.
"""

import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from mutstore.engine.output_parts import OutputPart, PartSaver
from mutstore.engine.shuffle import Bucket
from mutstore.errors import InputError, UsageError
from mutstore.formats.input_files import open_text
from mutstore.formats.output_files import atomic_folder
from mutstore.reads.fastq._pairing import by_hash
from mutstore.reads.fastq.files import RawFile
from mutstore.reads.fastq.pairing import ENCODINGS, Pairer, PairingCounts, PairingRules, pair_reads
from mutstore.reads.tools.stage import ToolRun


def input_files(inputs: Iterable[str]) -> list[Path]:
    """The files that names, folders and patterns stand for."""
    by_real_path: dict[Path, Path] = {}
    for pattern in inputs:
        matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))
        files = []
        for match in map(Path, matches):
            if match == Path(pattern) or _is_shown(match):
                files += _files_in(match)
        if not files:
            raise InputError(pattern, "it holds no file to read" if matches else "no file matches")
        for file in files:
            if file.resolve() in by_real_path:
                raise UsageError(f"{file} is given twice, and its reads would count twice")
            by_real_path[file.resolve()] = file
    return list(by_real_path.values())


def _is_shown(path: Path) -> bool:
    """As in Hadoop, whose folders hold files such as _SUCCESS and .part-r-00000.crc."""
    return not path.name.startswith(("_", "."))


def _files_in(path: Path) -> list[Path]:
    files = sorted(filter(_is_shown, path.iterdir())) if path.is_dir() else [path]
    for folder in filter(Path.is_dir, files):
        raise InputError(folder, f"a folder inside an input folder is not read. To read it too, give '{path}/*'")
    return files


def write_prq(
    run: ToolRun, files: Sequence[RawFile], rules: PairingRules, output: Path, parts: int = 1
) -> PairingCounts:
    """Writes the folder whole or not at all. A hash of a pair's id chooses its part."""
    range_counts: list[PairingCounts] = []
    orphans: list[str] = []
    _check_new(output)
    with atomic_folder(output) as draft:
        paths = [draft / f"part-r-{part:05}" for part in range(parts)]
        for path in paths:
            path.touch()
        reads = pair_reads(run, files, rules)
        pair_range = partial(_pair_into_parts, run.engine.part_saver(run.scratch), Pairer(tuple(files), rules), parts)
        results = run.engine.map(pair_range, reads.items(), releases_gil=True)
        with run.progress.task("Pairing") as report:
            for texts, counts, new_orphans in results:
                for part, text in texts.items():
                    with paths[part].open("ab") as file:
                        text.append_to(file)
                range_counts.append(counts)
                orphans += new_orphans[: _ORPHANS_NAMED - len(orphans)]
                report(len(range_counts) / reads.item_count)
        _check_new(output)  # one made meanwhile would be replaced
    total = PairingCounts.total(range_counts)
    if total.unpaired > len(orphans):
        orphans.append(f"{total.unpaired - len(orphans):,} more reads have no mate, and are dropped")
    run.notes += [f"Warning: {doubt}" for doubt in reads.encoding_doubts + orphans]
    return total


def _pair_into_parts(
    save_part: PartSaver, pairer: Pairer, parts: int, item: Bucket
) -> tuple[dict[int, OutputPart], PairingCounts, list[str]]:
    text, counts, orphans = pairer.with_orphans(item)
    texts = by_hash(text, parts) if parts > 1 else {0: text}
    return {part: save_part(part_text) for part, part_text in texts.items()}, counts, orphans


def _check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already. The last argument names a new folder for the output")


_ORPHANS_NAMED = 10  # in warnings


class _ValueType(NamedTuple):
    expected: str  # for the error message
    parse: Callable[[str], Any]  # gives None for a bad value


def _one_of(*values: object) -> _ValueType:
    by_text = {str(value).lower(): value for value in values}
    return _ValueType(" or ".join(by_text), lambda text: by_text.get(text.lower()))


_BOOLEAN = _one_of(True, False)
_COUNT = _ValueType("a whole number from 0", lambda text: int(text) if re.fullmatch("[0-9]{1,18}", text) else None)
_ENCODING = "seal.input.base-quality-encoding"
# The setting that each property gives, and its type.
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
    "bl.prq.min-bases-per-read": "seal.prq.min-bases-per-read",
    "bl.prq.drop-failed-filter": "seal.prq.drop-failed-filter",
    "bl.prq.warning-only-if-unpaired": "seal.prq.warning-only-if-unpaired",
    _ENCODING_OF["qseq"]: _ENCODING,
    _ENCODING_OF["fastq"]: _ENCODING,
}


class PrqSettings(NamedTuple):
    input_format: str
    rules: PairingRules
    warnings: list[str]


def prq_settings(flags: Mapping[str, Any], definitions: Iterable[str], config: Path | None) -> PrqSettings:
    """`flags` has `input_format` and fields of the rules, with None for those not given."""
    default_config = Path.home() / ".sealrc"
    if not config and default_config.exists():
        config = default_config
    levels = [*(_read_config(config) if config else []), ("-D", dict(map(_parse_definition, definitions)))]
    from_flags = {name: value for name, value in flags.items() if value is not None}
    form = (_property_values(levels, {}) | from_flags).get("input_format", "qseq")
    # Each format has its own alias for the encoding, and a config file may well set both.
    aliases = {old: new for old, new in _ALIASES.items() if new != _ENCODING or old == _ENCODING_OF[form]}
    values = _property_values(levels, aliases) | from_flags
    values.pop("input_format", None)
    warnings = []
    for name in dict.fromkeys(name for _, level in levels for name in level):
        if name in _ALIASES:
            unused = "" if name in aliases else f", and does not apply to {form}"
            warnings.append(f"{name} is deprecated{unused}. Use {_ALIASES[name]}")
        elif name.startswith(("seal.prq.", "bl.prq.")) and name not in _PROPERTIES:
            warnings.append(f"{name} is not a known property, and is ignored")
    return PrqSettings(form, PairingRules(**values), warnings)


def _property_values(levels: list[tuple[str, dict[str, str]]], aliases: Mapping[str, str]) -> dict[str, Any]:
    """Later levels win. Within a level, a property's current name wins over its alias."""
    values = {}
    for source, level in levels:
        for name in (*aliases, *_PROPERTIES):
            if name in level:
                field, kind = _PROPERTIES[aliases.get(name, name)]
                values[field] = kind.parse(level[name])
                if values[field] is None:
                    raise UsageError(f"{source}: {name} must be {kind.expected}, not {level[name]!r}")
    return values


def _parse_definition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise UsageError(f"-D takes NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _read_config(path: Path) -> list[tuple[str, dict[str, str]]]:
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
    return [(f"{path}, [{name}]", properties) for name, properties in sections.items()]
