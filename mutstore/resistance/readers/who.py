"""Compiles WHO's catalogue of mutations in tuberculosis, with the rules that its report adds to the rows."""

import re
from collections import defaultdict

from mutstore.errors import InputError
from mutstore.formats.sheets.sheet import column_key
from mutstore.genome.annotation import Annotation
from mutstore.query.language.syntax_tree import And, MutationTerm, Node, Not, Or
from mutstore.resistance.catalog import CandidateGene, Catalog, CatalogKind, Drug, Listed, ResistanceClass
from mutstore.resistance.readers.checks import check_terms, naming_line
from mutstore.resistance.readers.columns import Columns
from mutstore.resistance.readers.gene_names import GeneNames, spellings_of
from mutstore.resistance.readers.graded_rules import Graded, notes_on_idle_drugs, rules_by_drug
from mutstore.resistance.readers.grades import INTERIM, Grade, GradeLevels, is_whos
from mutstore.resistance.readers.notation import gene_effect, named_in_gene
from mutstore.resistance.readers.rows import Row
from mutstore.resistance.readers.tables import ListTable
from mutstore.store.snapshot import Snapshot

_ABBREVIATED = {
    "rifampicin": "rif rmp rifampin", "isoniazid": "inh", "levofloxacin": "lev lfx lvx", "moxifloxacin": "mxf mfx mox",
    "bedaquiline": "bdq", "linezolid": "lzd", "clofazimine": "cfz", "amikacin": "ami amk am", "kanamycin": "kan km",
}  # fmt: skip
_RIFAMPICIN = ("rifampicin",)
_FLUOROQUINOLONES = ("levofloxacin", "moxifloxacin")
_CLASSES = {
    "MDR": (_RIFAMPICIN, ("isoniazid",)),
    "pre-XDR": (_RIFAMPICIN, _FLUOROQUINOLONES),
    "XDR": (_RIFAMPICIN, _FLUOROQUINOLONES, ("bedaquiline", "linezolid")),
}
_RRDR = (426, 452)  # the codons of rpoB that determine resistance to rifampicin
# For these drugs, the first gene's mutations count only while the second gene works. WHO's comments say so of each.
_EPISTASIS = {
    "bedaquiline": ("Rv0678", "mmpL5"),
    "clofazimine": ("Rv0678", "mmpL5"),
    "amikacin": ("eis", "eis"),
    "kanamycin": ("eis", "eis"),
}
# A frameshift in the stop codon only lengthens the protein.
_LOSES_FUNCTION = re.compile(r"p\.(?!Ter)[A-Za-z]{3}(?:[0-9]+(?:fs|\*)|1\?)|deletion|frameshift|start_lost|stop_gained")
_MOST_ROWS_BY_HAND = 1000


def is_whos_catalog(table: ListTable, columns: Columns, rows: list[Row]) -> bool:
    """It has WHO's grades and names, and either a column of WHO's or tbdb's, or more rows than a lab would list."""
    if len(columns.grades) != 1 or "mutation" not in columns.roles:
        return False
    has_column = "original" in columns.roles or column_key(table.columns[columns.grades[0]]) == "finalconfidencegrading"
    if not has_column and len(rows) <= _MOST_ROWS_BY_HAND:
        return False
    return 2 * sum(is_whos(row.grades[0][1]) and _gene_and_name(row) is not None for row in rows) > len(rows)


def read_who(table: ListTable, rows: list[Row], snapshot: Snapshot) -> tuple[Catalog, list[str]]:
    names = GeneNames(snapshot.annotation)
    listed: dict[Listed, None] = {}
    upstream: dict[str, dict[str, int]] = defaultdict(dict)
    counting: dict[tuple[str, str, str], tuple[int, Grade]] = {}  # by drug, gene and name: the line and highest grade
    for row in rows:
        with naming_line(table.path, row.line):
            grade, words = row.grade()
            gene, name = _gene_and_name(row) or (row.cells.get("gene", ""), "")
            if grade.counts and not (gene and name):
                example = "a gene with a name such as p.Ser450Leu, c.-15C>T or LoF"
                raise ValueError(f"cannot read the mutation '{row.cells['mutation']}'. WHO's rows have {example}")
        gene, name = names.found(gene) if gene else "", name or row.cells["mutation"]
        listed[Listed(row.drug, f"{gene}:{name}".lstrip(":"), words, grade.meaning)] = None
        if gene:
            # Only substitutions show how long WHO takes a promoter to be, since a deletion may reach far past it.
            start = re.match(r"[cn]\.-([0-9]{1,9})[ACGT]>", name)
            upstream[row.drug][gene] = max(upstream[row.drug].get(gene, 0), int(start[1]) if start else 0)
        if grade.counts and name == "p.Met1?" and _lacks_start(snapshot.annotation, gene):
            cause = (
                f"{gene} does not begin with Met in the store. For genes that begin with GTG, run: mutstore annotate"
            )
            raise InputError(table.path, cause, row.line)
        key = (row.drug, gene, name)
        if grade.counts and (key not in counting or grade.rank > counting[key][1].rank):
            counting[key] = (row.line, grade)
    if not counting:
        raise InputError(table.path, "no row has a grade that means resistance")

    graded, added = _with_additional_rules(counting, snapshot.annotation, names)
    # The rows that a pooled LoF stands for are checked too, since a wrong residue betrays another reference.
    counted = [(line, MutationTerm(f"{gene}:{name}")) for (_, gene, name), (line, _) in counting.items()]
    check_terms(table.path, snapshot, [*counted, *((each.line, each.condition) for each in graded)])
    levels = GradeLevels([*(grade for _, grade in counting.values()), *(each.grade for each in graded)])
    rules = rules_by_drug(graded, levels)
    drugs = tuple(
        Drug(name, own, tuple(CandidateGene(*each) for each in upstream[name].items())) for name, own in rules.items()
    )
    catalog = Catalog(CatalogKind.WHO, drugs, tuple(listed), levels.levels, _classes(list(rules)))
    notes = [f"WHO's additional rules apply: {'; '.join(added)}."] if added else []
    return catalog, [*names.notes(), *notes_on_idle_drugs(listed, rules), *notes]


def _usual_name(drug: str) -> str:
    """The additional rules go by the drug, which a sheet may call RIF or Rifampicin (RIF)."""
    word = re.split("[ (]", drug.casefold())[0]
    return next((name for name, others in _ABBREVIATED.items() if word in others.split()), word)


def _lacks_start(annotation: Annotation, gene: str) -> bool:
    """As in a store whose genes were read by a release that knew neither other start codons nor rRNA."""
    protein = annotation.find(gene)
    return protein is not None and annotation.residue(protein, 1) != "M"


def _gene_and_name(row: Row) -> tuple[str, str] | None:
    """tbdb spreads WHO's one row for LoF over a row for each effect, and keeps WHO's name beside them."""
    named = named_in_gene(row.cells["mutation"], row.cells.get("gene", ""))
    if named and "." not in named[1]:
        return named[0], gene_effect(row.cells.get("original", "")) or named[1]
    return named


def _with_additional_rules(
    counting: dict[tuple[str, str, str], tuple[int, Grade]], annotation: Annotation, names: GeneNames
) -> tuple[list[Graded], list[str]]:
    """The conditions of all the rules, and a few words on each rule that was added."""
    graded: list[Graded] = []
    added: dict[str, None] = {}
    dependent: dict[tuple[str, str, Grade], list[Node]] = {}
    for (drug, gene, name), (line, grade) in counting.items():
        pooled = counting.get((drug, gene, "LoF"))
        target, needed = _EPISTASIS.get(_usual_name(drug), ("", ""))
        if pooled and pooled[1].rank >= grade.rank and _LOSES_FUNCTION.fullmatch(name):
            continue
        term = MutationTerm(f"{gene}:{name}")
        if target and column_key(gene) in spellings_of(target):
            dependent.setdefault((drug, names.found(needed), grade), []).append(term)
            added[f"{needed}:LoF cancels the mutations of {target}"] = None
        else:
            graded.append(Graded(line, drug, term, grade))
    first_line = min(line for line, _ in counting.values())
    for (drug, needed, grade), terms in dependent.items():
        graded.append(Graded(first_line, drug, And((Or(tuple(terms)), Not(MutationTerm(f"{needed}:LoF")))), grade))
    rpob = annotation.find("rpoB")
    for drug in dict.fromkeys(drug for drug, gene, _ in counting if gene.casefold() == "rpob"):
        if _usual_name(drug) in _RIFAMPICIN and rpob and rpob.length >= _RRDR[1]:
            region = "rpoB:{}-{}".format(*_RRDR)
            graded.append(Graded(first_line, drug, MutationTerm(region), INTERIM))
            added[f"an ungraded change in {region} that is not silent is interim resistance to {drug}"] = None
    order = {drug: number for number, drug in enumerate(dict.fromkeys(drug for drug, _, _ in counting))}
    return sorted(graded, key=lambda each: order[each.drug]), list(added)


def _classes(drugs: list[str]) -> tuple[ResistanceClass, ...]:
    """Those for which the catalogue has a drug of each group."""
    classes = [
        ResistanceClass(name, tuple(tuple(drug for drug in drugs if _usual_name(drug) in group) for group in groups))
        for name, groups in _CLASSES.items()
    ]
    return tuple(each for each in classes if all(each.groups))
