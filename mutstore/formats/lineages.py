"""Reads Pango's alias key, a LAPIS lineage definition, or a sheet of lineages and their parents."""

import json
import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any
from unicodedata import normalize

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import open_text
from mutstore.formats.sheets.delimited import is_code_fence
from mutstore.formats.sheets.sheet import Sheet, first_sheet
from mutstore.genome.lineages import Lineages

LARGEST_FILE = 5_000_000  # characters of JSON or YAML
MOST_NAMES = 500_000  # counting each mention
LONGEST_NAME = 200

# The names that a sheet's columns of lineages, parents and aliases may have.
_COLUMNS = (
    ("lineage", "pango lineage", "child", "clade", "name"),
    ("parent", "parents", "parent lineage", "parent clade"),
    ("alias", "aliases"),
)
_NOTHING = {"", "~", "-", "null", "none", "na", "n/a", "#n/a", "nan"}
_FORMS = 'either aliases, as in {"BA": "B.1.1.529"}, or each lineage with its parents: and aliases:'


def read_lineages(path: Path) -> tuple[Lineages, list[str]]:
    """The lineages, and notes for the user."""
    reader = _Reader(path)
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".json", ".yaml", ".yml"}:
        reader.add_document(_document(path, ".json" in suffixes))
    else:
        reader.add_sheet(first_sheet(path, lambda sheet: sheet.find(*_COLUMNS[1]) is not None))
    return reader.finished(), reader.notes


class _Reader:
    """Gathers lineages from a document or a sheet, and checks them."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lineages = Lineages({}, {}, {})
        self._mentions = 0
        self._line: int | None = None
        self.notes: list[str] = []

    def add_document(self, document: Any) -> None:
        """Takes Pango's alias key or a LAPIS definition. The type of each entry says which it is."""
        if not isinstance(document, dict):
            raise self._error(f"expected {_FORMS}")
        for key, entry in document.items():
            name = self._name(key)
            if isinstance(entry, dict):
                if unknown := sorted(entry.keys() - {"parents", "parent", "aliases"}):
                    raise self._error(f"{name} has {some_of(unknown)}. Expected {_FORMS}")
                parents = self._names(entry.get("parents")) + self._names(entry.get("parent"))
                self._add(name, parents, self._names(entry.get("aliases")))
            elif isinstance(entry, list):  # a recombinant. One of a lineage with itself gets that parent twice
                parents = [parent.removesuffix("*") for parent in self._names(entry)]
                self._lineages.parents[name] = parents * 2 if len(parents) == 1 else parents
            elif not (full := self._names(entry)):
                self._add(name, [], [])
            elif "." in name:
                raise self._error(f"{name} has a dot, so it is not one of Pango's aliases. Expected {_FORMS}")
            else:
                self._lineages.prefixes[name] = full[0]

    def add_sheet(self, sheet: Sheet) -> None:
        lineage_column, parent_column, alias_column = (sheet.find(*names) for names in _COLUMNS)
        if lineage_column is None or parent_column is None:
            self._line = sheet.header_line
            raise self._error(
                f"a sheet needs the columns lineage and parent, and this has {some_of(sheet.columns, 10)}. "
                "Another kind of file needs a name that ends in .json or .yaml"
            )
        for line, cells, _ in sheet.rows():
            self._line = line
            parents = self._names(re.split("[,;]", cells[parent_column]))
            aliases = [] if alias_column is None else self._names(re.split("[,;]", cells[alias_column]))
            if cells[lineage_column] or parents:
                self._add(self._name(cells[lineage_column]), parents, aliases)
        self._line = None
        self.notes += [f"{self._path}: {note}" for note in sheet.notes]

    def finished(self) -> Lineages:
        """Spells Pango's aliases out in full, and refuses contradictions and cycles."""
        lineages = self._lineages
        parents, aliases, prefixes = lineages
        if not (parents or prefixes):
            raise self._error("the file names no lineage")
        if both := sorted(aliases.keys() & parents.keys()):
            raise self._error(f"{both[0]} is both a lineage and an alias of {aliases[both[0]]}. Remove one")
        for prefix in self._in_order({prefix: [full.partition(".")[0]] for prefix, full in prefixes.items()}):
            if prefix in prefixes:
                prefixes[prefix] = self._name(lineages.full_name(prefixes[prefix]))
        if prefixes and (renamed := [name for name in parents if lineages.full_name(name) != name]):
            raise self._error(f"{renamed[0]} has both parents and one of Pango's aliases. Keep one")
        self._in_order(lineages.ancestry(parents))
        spellings: dict[str, str] = {}
        for name in sorted(lineages.names()):
            other = spellings.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)
            if other != name:
                self.notes.append(f"Names must match exactly, so {other} and {name} count as two lineages.")
                break
        if recombinants := [name for name, its_parents in parents.items() if len(its_parents) > 1]:
            self.notes.append(f"A recombinant counts under none of its parents: {some_of(recombinants)}.")
        return lineages

    def _add(self, name: str, parents: list[str], aliases: list[str]) -> None:
        known = self._lineages.parents.setdefault(name, [])
        known[:] = dict.fromkeys(known + parents)
        if len(known) > LONGEST_NAME:
            raise self._error(f"{name} has over {LONGEST_NAME} parents. Are the columns the right way round?")
        for alias in aliases:
            if alias != name and self._lineages.aliases.setdefault(alias, name) != name:
                raise self._error(f"{alias} is an alias of both {self._lineages.aliases[alias]} and {name}")

    def _names(self, entry: Any) -> list[str]:
        """The names in an entry that may be a list, one name or a word for nothing."""
        items = entry if isinstance(entry, list) else [entry or ""]
        return [self._name(item) for item in items if not isinstance(item, str) or item.strip().lower() not in _NOTHING]

    def _name(self, name: Any) -> str:
        self._mentions += 1
        if self._mentions > MOST_NAMES:
            raise self._error(f"a lineage file may have at most {MOST_NAMES:,} names")
        if not isinstance(name, str):
            raise self._error(f"a lineage's name must be text. Expected {_FORMS}")
        name = " ".join(name.split())
        if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
            raise self._error(f"a lineage's name needs 1 to {LONGEST_NAME} printable characters, unlike '{name[:40]}'")
        return str(name)

    def _in_order(self, parents: dict[str, list[str]]) -> list[str]:
        """The names with parents before their children. Raises for a cycle."""
        try:
            return list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            raise self._error(f"these lineages descend from themselves: {some_of(error.args[1], 10)}") from None

    def _error(self, cause: str) -> InputError:
        return InputError(self._path, cause, self._line)


def _document(path: Path, is_json: bool) -> Any:
    """Parses JSON or YAML. Every scalar stays text, so that lineage 4.10 is not read as 4.1."""
    import yaml

    def mapping(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
        if not all(isinstance(key, str) for key, _ in pairs):
            raise InputError(path, f"expected {_FORMS}")
        if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise InputError(path, f"{twice[0]} is listed twice. Keep one")
        return dict(pairs)

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return mapping(self.construct_pairs(node, deep))

    with open_text(path) as file:
        text = file.read(LARGEST_FILE + 1)
    if len(text) > LARGEST_FILE:
        raise InputError(path, f"a lineage file may have at most {LARGEST_FILE:,} characters")
    text = "".join("\n" if is_code_fence(line) else line.strip("\x1a") for line in text.splitlines(keepends=True))
    try:
        if is_json:
            return json.loads(text, object_pairs_hook=mapping, parse_int=str, parse_float=str)
        return yaml.load(text, Loader)
    except json.JSONDecodeError as error:
        raise InputError(path, f"this is not JSON ({error.msg})", error.lineno) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(path, f"this is not YAML ({error.problem})", line) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(path, f"expected {_FORMS}") from None
