"""Reads an algorithm in ASI XML, as HIVdb, Rega and ANRS are published. Its comments are not kept."""

import math
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

from mutstore.errors import InputError
from mutstore.query.language.syntax_tree import Node, Not
from mutstore.resistance.catalog import (
    Catalog,
    CatalogKind,
    Drug,
    Level,
    LevelRule,
    Listed,
    ScoreRange,
    ScoreRule,
    terms_in,
)
from mutstore.resistance.readers.asi_conditions import ConditionError, ScoreGroups, parse_condition, parse_ranges
from mutstore.resistance.readers.checks import MOST_MUTATIONS, TOO_MANY, check_terms, naming_line
from mutstore.resistance.readers.conditions import any_of
from mutstore.resistance.readers.gene_names import GeneNames
from mutstore.resistance.readers.xml_elements import Element, read_xml
from mutstore.store.snapshot import Snapshot


def read_algorithm(path: Path, content: bytes, snapshot: Snapshot) -> tuple[Catalog, list[str]]:
    root = read_xml(path, content)
    if root.tag != "ALGORITHM":
        cause = f"this XML is not an ASI algorithm: it opens with <{root.tag[:40]}> and not <ALGORITHM>"
        raise InputError(path, f"{cause}. If it was downloaded, take the raw file", root.line)
    names = GeneNames(snapshot.annotation)
    reader = _AlgorithmReader(path, root, names)
    drugs = reader.drugs()
    listed = tuple(Listed(drug.name, term) for drug in drugs for term in drug.terms())
    if not listed:
        raise InputError(path, "the algorithm has no <DRUG> with a rule that gives a level", root.line)
    name, version = root.text_of("ALGNAME"), root.text_of("ALGVERSION")
    edition = name if version in name else f"{name} {version}".strip()
    catalog = Catalog(CatalogKind.ALGORITHM, drugs, listed, reader.levels, edition=edition)
    check_terms(path, snapshot, reader.conditions)
    return catalog, names.notes()


class _AlgorithmReader:
    def __init__(self, path: Path, root: Element, names: GeneNames) -> None:
        self._path, self._root, self._names = path, root, names
        self._definitions = self._only(root, "DEFINITIONS")
        self._term_count = 0
        self.levels = self._read_levels()
        self.conditions: list[tuple[int, Node]] = []  # with their lines

    def drugs(self) -> tuple[Drug, ...]:
        drugs: dict[str, Drug] = {}
        for element in self._root.all("DRUG"):
            name = element.text_of("NAME")
            if not name or name in drugs:
                raise InputError(self._path, f"each <DRUG> needs a <NAME> of its own, and not '{name}'", element.line)
            gene = self._gene_of(name, element.line)
            rules = [rule for each in element.all("RULE") for rule in self._read_rule(each, name, gene)]
            drugs[name] = Drug(name, (*rules, *self._default_rule(rules)))
        return tuple(drug for drug in drugs.values() if drug.rules)

    def _read_levels(self) -> tuple[Level, ...]:
        levels: dict[int, Level] = {}
        for element in self._definitions.all("LEVEL_DEFINITION"):
            order, sir = element.text_of("ORDER"), element.text_of("SIR").upper()
            if not (order.isdecimal() and len(order) < 10) or int(order) in levels or sir not in ("S", "I", "R"):
                cause = "each level needs a number of its own as <ORDER>, and S, I or R as <SIR>"
                raise InputError(self._path, cause, element.line)
            levels[int(order)] = Level(int(order), element.text_of("ORIGINAL") or sir, sir != "S")
        rising = tuple(sorted(levels.values()))
        resistant = [level.resistant for level in rising]
        if len(set(resistant)) < 2 or resistant != sorted(resistant):
            cause = "the levels must rise from susceptible ones (S) to resistant ones (I or R)"
            raise InputError(self._path, cause, self._definitions.line)
        return rising

    def _gene_of(self, drug: str, line: int) -> str:
        def having(tag: str, list_tag: str, members: set[str]) -> set[str]:
            return {
                element.text_of("NAME")
                for element in self._definitions.all(tag)
                if members & {name.strip() for name in element.text_of(list_tag).split(",")}
            }

        genes = having("GENE_DEFINITION", "DRUGCLASSLIST", having("DRUGCLASS", "DRUGLIST", {drug})) - {""}
        if len(genes) != 1:
            cause = f"{drug} must be in the <DRUGLIST> of a class that exactly one <GENE_DEFINITION> names"
            raise InputError(self._path, cause, line)
        return self._names.found(genes.pop())

    def _read_rule(self, element: Element, drug: str, gene: str) -> list[LevelRule | ScoreRule]:
        """None for a rule whose only action is a comment."""
        source, actions = self._only(element, "CONDITION"), self._only(element, "ACTIONS")
        try:
            condition = parse_condition(source.text, gene)
        except ValueError as error:
            lines_down = error.lines_down if isinstance(error, ConditionError) else 0
            raise InputError(self._path, f"{drug}: {error}", source.line + lines_down) from error
        rules: list[LevelRule | ScoreRule] = []
        for action in actions.children:
            if action.tag == "SCORERANGE" and isinstance(condition, list):
                rules.append(ScoreRule(tuple(condition), self._read_ranges(action, condition)))
            elif action.tag == "LEVEL" and not isinstance(condition, list):
                rules.append(LevelRule(condition, self._level(action.text, action.line)))
            elif action.tag != "COMMENT":
                cause = f"{drug}: a SCORE takes a <SCORERANGE> and any other condition a <LEVEL>, not <{action.tag}>"
                raise InputError(self._path, cause, action.line)
        for each in Drug(drug, tuple(rules)).conditions():
            self.conditions.append((source.line, each))
            self._term_count += sum(1 for _ in terms_in(each))
        if self._term_count > MOST_MUTATIONS:
            raise InputError(self._path, TOO_MANY, source.line)
        return rules

    def _default_rule(self, rules: list[LevelRule | ScoreRule]) -> list[LevelRule]:
        """The default level is for when no rule gives one. A score always does, and the lowest needs no rule."""
        for element in self._definitions.all("DEFAULT_LEVEL"):
            level = self._level(element.text, element.line)
            conditions = [rule.condition for rule in rules if isinstance(rule, LevelRule)]
            if level != self.levels[0].number and 0 < len(conditions) == len(rules):
                return [LevelRule(Not(any_of(conditions)), level)]
        return []

    def _read_ranges(self, action: Element, groups: ScoreGroups) -> tuple[ScoreRange, ...]:
        source = self._only(self._definitions, "GLOBALRANGE") if action.all("USE_GLOBALRANGE") else action
        with naming_line(self._path, source.line):
            ranges = parse_ranges(source.text)
            _check_cover(ranges, groups)
        for each in ranges:
            self._level(str(each.level), source.line)
        return ranges

    def _level(self, text: str, line: int) -> int:
        for level in self.levels:
            if str(level.number) == text.strip():
                return level.number
        raise InputError(self._path, f"no <LEVEL_DEFINITION> has the level '{text.strip()[:40]}'", line)

    def _only(self, parent: Element, tag: str) -> Element:
        found = parent.all(tag)
        if len(found) != 1:
            raise InputError(self._path, f"<{parent.tag}> needs one <{tag}>, and has {len(found)}", parent.line)
        return found[0]


def _check_cover(ranges: tuple[ScoreRange, ...], groups: ScoreGroups) -> None:
    """Each score must have one level. Ranges may leave gaps that no sum falls into, as from 0.99 to 1."""
    if any(lower.high >= upper.low for lower, upper in pairwise(ranges)):
        raise ValueError("the score ranges overlap")
    points = [[Fraction(0), *(Fraction(str(item.points)) for item in group)] for group in groups]
    scale = math.lcm(*(each.denominator for group in points for each in group))
    step = Fraction(math.gcd(*(int(each * scale) for group in points for each in group)) or 1, scale)
    score, highest = sum(map(min, points), Fraction(0)), sum(map(max, points))  # every sum is a multiple of the step
    for each in ranges:
        if each.low <= float(score) <= each.high:
            score = (highest if each.high == math.inf else Fraction(str(each.high))) // step * step + step
    if score <= highest:
        raise ValueError(f"no score range has the score {float(score):g}")
