"""Works out what each column of a list is for, from its name or else from its cells."""

import re
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.resistance.catalog import Meaning
from mutstore.resistance.readers.grades import find_grade
from mutstore.resistance.readers.tables import ListTable

MUTATION_HEADINGS = (
    *("mutation", "mutations", "substitution", "substitutions", "aa change", "amino acid change"),
    *("amino acid substitution", "variant", "hgvs"),
)
# The names that the column of each role may have.
_ROLES = {
    "drug": ("drug", "drugs", "drug name", "antiviral", "antibiotic", "inhibitor"),
    "class": ("drug class", "class"),
    "mutation": MUTATION_HEADINGS,
    "gene": ("gene", "protein"),
    "position": ("position", "pos", "codon"),
    "residues": ("aa", "aas", "amino acid", "amino acids", "residue", "residues", "alt", "mutant"),
    "wild_type": ("ref", "ref aa", "reference aa", "wild type", "wt"),
    "strain": ("strain", "subtype", "type/subtype", "virus"),
    "numbering": ("numbering", "numbering scheme"),
    "n2": ("N2", "N2 numbering", "N2 position", "position N2"),
    "original": ("original mutation",),
}
_GRADE_HEADING = re.compile(
    "(?:who|final|drug|predicted|clinical)*(?:confidence(?:level)?|(?:confidence)?grad(?:e|ing)|interpretation"
    "|phenotype|prediction|susceptibility|significance|resistan(?:t|ce)(?:level)?|levelofresistance|level|sir)"
)
_DRUG_HEADING = re.compile(r"(?P<drug>.+?)[ _-]+\(?(?:resistance(?:[ _]level)?|fold[ _-]change)\)?", re.IGNORECASE)
_SAYS_N2 = re.compile(r"[ _(,]+(?:in )?N2(?:[ _]numbering)?\)?$|^N2[ _]", re.IGNORECASE)
_WITH_GENE = re.compile(r"(?:mutation|substitution)s?[ _](\w+)|(\w+)[ _](?:mutation|substitution)s?", re.IGNORECASE)
_ROWS_LOOKED_AT = 1000


class Columns(NamedTuple):
    roles: dict[str, int]
    grades: list[int]  # these grade the row, for the drugs that it names
    drugs: dict[int, str]  # or else each of these grades the row for one drug
    gene: str  # as in the heading mutation_NA
    in_n2: bool  # as in the heading "mutation (N2 numbering)"

    def unused(self, table: ListTable) -> list[str]:
        used = {*self.roles.values(), *self.grades, *self.drugs}
        return [name for index, name in enumerate(table.columns) if index not in used]


def find_columns(table: ListTable, *, need_drugs: bool = True) -> Columns:
    headings = [_SAYS_N2.sub("", name) for name in table.columns]
    roles = {}
    for role, names in _ROLES.items():
        index = _find(table, table.columns, names)
        if index is None and role in ("mutation", "position"):
            index = _find(table, headings, names)
        if index is not None:
            roles[role] = index
    gene = ""
    if "mutation" not in roles and not roles.keys() >= {"position", "residues"}:
        of_genes = {index: match for index, name in enumerate(headings) if (match := _WITH_GENE.fullmatch(name))}
        if len(of_genes) == 1:
            roles["mutation"], match = of_genes.popitem()
            gene = match[1] or match[2]
    if "mutation" in roles:
        roles = {role: index for role, index in roles.items() if role not in ("position", "residues", "wild_type")}
    place = roles.get("mutation", roles.get("position"))
    if roles.get("n2") == place:
        roles.pop("n2", None)

    others = [index for index in range(len(headings)) if index not in roles.values()]
    has_drugs = bool(roles.keys() & {"drug", "class"})
    grades = _grade_columns(table, others) if has_drugs else []
    drugs = {} if has_drugs else _drug_columns(table, others)
    has_mutations = "mutation" in roles or roles.keys() >= {"gene", "position", "residues"}
    if place is not None and has_mutations and (has_drugs or drugs or not need_drugs):
        return Columns(roles, grades, drugs, gene, headings[place] != table.columns[place])
    needs = "a catalogue needs a column drug or drug_class, and" if need_drugs else "the list needs a column:"
    cause = f"{needs} either mutation or all of gene, position and aa. The columns are {some_of(table.columns, 20)}"
    if has_mutations and not others:
        cause += ". If these are APOBEC's signature residues, give the file as `apobec=` when you add the algorithm"
    raise InputError(table.path, cause, table.header_line)


def _find(table: ListTable, headings: list[str], names: tuple[str, ...]) -> int | None:
    """The column with the first of these names that the table has, in any case and punctuation."""
    keys = list(map(column_key, headings))
    for name in names:
        alike = [index for index, key in enumerate(keys) if key == column_key(name)]
        if len(alike) > 1 and headings.count(name) != 1:
            places = " and ".join(str(index + 1) for index in alike)
            raise InputError(table.path, f"columns {places} are both named {name}. Rename one", table.header_line)
        if alike:
            return alike[0] if len(alike) == 1 else headings.index(name)
    return None


def _grade_columns(table: ListTable, others: list[int]) -> list[int]:
    keys = {index: column_key(table.columns[index]) for index in others}
    named = [index for index in others if _GRADE_HEADING.fullmatch(keys[index])]
    if final := [index for index in named if "final" in keys[index]]:
        return final
    # Whatever its name, a column that calls rows susceptible must not be passed over.
    return named or [index for index in others if _holds_grades(table, index, Meaning.NO_RESISTANCE, Meaning.UNCERTAIN)]


def _drug_columns(table: ListTable, others: list[int]) -> dict[int, str]:
    drugs = {}
    for index in others:
        name = table.columns[index]
        if _GRADE_HEADING.fullmatch(column_key(name)):
            continue
        if match := _DRUG_HEADING.fullmatch(name):
            drugs[index] = match["drug"]
        elif _holds_grades(table, index, *Meaning):
            drugs[index] = name
    return drugs


def _holds_grades(table: ListTable, index: int, *meanings: Meaning) -> bool:
    """Whether most cells are grades, and one has such a meaning. Lone letters may be residues, and prove nothing."""
    cells = [cells[index] for _, cells in table.rows[:_ROWS_LOOKED_AT] if cells[index]]
    grades = [grade for cell in cells if (grade := find_grade(cell[:200]))]
    telling = [grade for grade in grades if grade.meaning in meanings and grade.name.casefold() != "unknown"]
    is_sir = {grade.name for grade in grades} >= {"R", "S"} and len(grades) == len(cells)
    return 2 * len(grades) > len(cells) and (is_sir or any(len(grade.name) > 1 for grade in telling))
