"""Turns graded mutations into each drug's rules, one for each grade that counts."""

from collections.abc import Iterable
from typing import NamedTuple

from mutstore.errors import some_of
from mutstore.query.language.syntax_tree import Node, Or
from mutstore.resistance.catalog import LevelRule, Listed
from mutstore.resistance.readers.grades import Grade, GradeLevels


class Graded(NamedTuple):
    line: int
    drug: str
    condition: Node
    grade: Grade


def rules_by_drug(counting: Iterable[Graded], levels: GradeLevels) -> dict[str, tuple[LevelRule, ...]]:
    parts: dict[str, dict[int, dict[Node, None]]] = {}
    for each in counting:
        parts.setdefault(each.drug, {}).setdefault(levels.number_of(each.grade), {})[each.condition] = None
    return {
        drug: tuple(LevelRule(Or(tuple(by_level[level])), level) for level in sorted(by_level))
        for drug, by_level in parts.items()
    }


def notes_on_idle_drugs(listed: Iterable[Listed], rules: dict[str, tuple[LevelRule, ...]]) -> list[str]:
    """Such a drug is left out, since every sample would be called wild type for it."""
    idle = list(dict.fromkeys(row.drug for row in listed if row.drug not in rules))
    return [f"No row means resistance to {some_of(idle, 15)}, so results leave that out."] if idle else []
