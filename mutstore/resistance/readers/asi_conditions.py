"""Parses the conditions and score ranges of ASI, the rule language of HIVdb, Rega and ANRS."""

import re
from functools import cache
from itertools import accumulate, groupby

from lark import Lark, Token, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError
from lark.visitors import Transformer_NonRecursive

from mutstore.genome.protein_notation import RESIDUES
from mutstore.query.language.syntax_tree import DEEPEST_NESTING, And, MutationTerm, Node, NOf, Not, Or
from mutstore.resistance.catalog import ScoreItem, ScoreRange
from mutstore.resistance.readers.conditions import all_of, any_of

LONGEST_CONDITION = 100_000  # characters

ScoreGroups = list[tuple[ScoreItem, ...]]

_LETTERS = RESIDUES.replace("*", "Zid")  # Z is a stop, i an insertion and d a deletion
_GRAMMAR = rf"""
?start: chain | "SCORE" "FROM" "(" group ("," group)* ")" -> score
group: chain "=>" POINTS -> item
    | "MAX" "(" group ("," group)* ")"
chain: one (LOGIC one)*
?one: residue
    | "EXCLUDE" residue -> negation
    | "(" chain ")"
    | "SELECT" "EXACTLY" COUNT choices -> exactly
    | "SELECT" "ATLEAST" COUNT choices -> at_least
    | "SELECT" "NOTMORETHAN" COUNT choices -> at_most
    | "SELECT" "ATLEAST" COUNT LOGIC "NOTMORETHAN" COUNT choices -> between
choices: "FROM" "(" one ("," one)* ")"
?residue: letters | "NOT" letters -> negation
letters: RESIDUE -> plain | INVERTED -> inverted

LOGIC: "AND" | "OR"
RESIDUE: /[A-Z]?[0-9]{{1,9}}[{_LETTERS}]+\b/
INVERTED: /[A-Z]?[0-9]{{1,9}}\s*\(\s*NOT\s+[{_LETTERS}]+\s*\)/
COUNT: /[0-9]{{1,9}}/
POINTS: /-?\s*[0-9]{{1,9}}(\.[0-9]{{1,9}})?/
%ignore /\s+/
"""
_BOUND = r"(-?INF|-?[0-9]{1,9}(?:\.[0-9]{1,9})?)"
_RANGE = re.compile(rf"\s*{_BOUND}\s+TO\s+{_BOUND}\s*=>\s*([0-9]{{1,9}})\s*")
_TOO_DEEP = f"a condition may nest at most {DEEPEST_NESTING} levels deep"


class ConditionError(ValueError):
    def __init__(self, cause: str, lines_down: int) -> None:
        super().__init__(cause)
        self.lines_down = lines_down  # from the condition's first line


def parse_condition(text: str, gene: str) -> Node | ScoreGroups:
    if len(text) > LONGEST_CONDITION:
        raise ValueError(f"a condition may have at most {LONGEST_CONDITION:,} characters")
    depths = accumulate(1 if mark == "(" else -1 for mark in re.findall("[()]", text))
    if max(depths, default=0) > DEEPEST_NESTING:
        raise ValueError(_TOO_DEEP)
    try:
        return _TreeBuilder(gene).transform(_parser().parse(text))
    except VisitError as error:
        raise error.orig_exc from None
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise ConditionError("the condition ends too early", text.rstrip().count("\n")) from None
        rest = text[error.pos_in_stream :].split("\n")[0][:40].strip()
        raise ConditionError(f"cannot read the condition at '{rest}'", error.line - 1) from None


def parse_ranges(text: str) -> tuple[ScoreRange, ...]:
    """(-INF TO 9 => 1, 10 TO INF => 2), in rising order."""
    ranges = []
    for part in text.strip().removeprefix("(").removesuffix(")").split(","):
        match = _RANGE.fullmatch(part)
        if not match or float(match[1]) > float(match[2]):
            raise ValueError(f"cannot read the score range '{part.strip()[:40]}'. Write it like 10 TO 14 => 2")
        ranges.append(ScoreRange(float(match[1]), float(match[2]), int(match[3])))
    return tuple(sorted(ranges))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


@v_args(inline=True)
class _TreeBuilder(Transformer_NonRecursive[Token, Node | ScoreGroups]):
    """Lark calls the method that is named like each rule of the grammar."""

    def __init__(self, gene: str) -> None:
        super().__init__()
        self._gene = gene

    def score(self, *groups: tuple[ScoreItem, ...]) -> ScoreGroups:
        return list(groups)

    def item(self, condition: Node, points: Token) -> tuple[ScoreItem, ...]:
        return (ScoreItem(condition, float("".join(points.split()))),)

    def group(self, *groups: tuple[ScoreItem, ...]) -> tuple[ScoreItem, ...]:
        return tuple(item for group in groups for item in group)

    def chain(self, condition: Node, *rest: Node | Token) -> Node:
        """AND and OR bind equally, from left to right."""
        if len(list(groupby(rest[::2]))) > DEEPEST_NESTING:  # each turn from one to the other nests a level deeper
            raise ValueError(_TOO_DEEP)
        for logic, part in zip(rest[::2], rest[1::2], strict=True):
            assert not isinstance(part, Token)
            condition = _joined(str(logic), condition, part)
        if _depth(condition) > DEEPEST_NESTING:
            raise ValueError(_TOO_DEEP)
        return condition

    def negation(self, part: Node) -> Node:
        return Not(part)

    def choices(self, *parts: Node) -> tuple[Node, ...]:
        return parts

    def exactly(self, count: Token, parts: tuple[Node, ...]) -> Node:
        return NOf(int(count), parts, exactly=True) if int(count) <= len(parts) else Or(())

    def at_least(self, count: Token, parts: tuple[Node, ...]) -> Node:
        if not int(count):  # Rega's way to say "always"
            return And(())
        return NOf(int(count), parts) if int(count) <= len(parts) else Or(())

    def at_most(self, count: Token, parts: tuple[Node, ...]) -> Node:
        return Not(NOf(int(count) + 1, parts)) if int(count) < len(parts) else And(())

    def between(self, fewest: Token, logic: Token, most: Token, parts: tuple[Node, ...]) -> Node:
        return _joined(logic, self.at_least(fewest, parts), self.at_most(most, parts))

    def plain(self, token: Token) -> Node:
        """A letter before the position is the algorithm's own consensus, which need not be the reference's."""
        _, codon, letters = re.split("([0-9]+)", token)
        return self._any_residue(int(codon), letters)

    def inverted(self, token: Token) -> Node:
        _, codon, rest = re.split("([0-9]+)", token)
        excluded = rest.partition("NOT")[2]
        return self._any_residue(int(codon), "".join(letter for letter in _LETTERS if letter not in excluded))

    def _any_residue(self, codon: int, letters: str) -> Node:
        site = f"{self._gene}:{codon}"
        special = {"i": f"ins_{site}", "d": f"{site}-", "Z": f"{site}*"}
        return any_of(MutationTerm(special.get(letter, site + letter)) for letter in dict.fromkeys(letters))


def _joined(logic: str, left: Node, right: Node) -> Node:
    return all_of([left, right]) if logic == "AND" else any_of([left, right])


def _depth(node: Node) -> int:
    if isinstance(node, Not):
        return 1 + _depth(node.part)
    return 1 + max(map(_depth, node.parts), default=0) if isinstance(node, And | Or | NOf) else 0
