"""Reads the residues that are a sign of APOBEC hypermutation, as in Stanford's apobecs.csv."""

from mutstore.errors import InputError
from mutstore.query.language.syntax_tree import MutationTerm
from mutstore.resistance.readers.checks import check_terms, naming_line
from mutstore.resistance.readers.columns import find_columns
from mutstore.resistance.readers.gene_names import GeneNames
from mutstore.resistance.readers.notation import read_mutations
from mutstore.resistance.readers.rows import cells_by_role
from mutstore.resistance.readers.tables import ListTable
from mutstore.store.snapshot import Snapshot


def read_apobec(table: ListTable, snapshot: Snapshot) -> tuple[str, ...]:
    columns, names = find_columns(table, need_drugs=False), GeneNames(snapshot.annotation)
    if columns.roles.keys() & {"drug", "class"}:
        cause = "this lists mutations by drug, and `apobec=` takes the signature residues, as in apobecs.csv"
        raise InputError(table.path, cause, table.header_line)
    lines: dict[str, int] = {}
    for line, cells in table.rows:
        with naming_line(table.path, line):
            for mutation in read_mutations(cells_by_role(columns, cells)):
                if not isinstance(mutation, MutationTerm):
                    raise ValueError("a sign of hypermutation is one residue, and not a combination")
                lines.setdefault(names.in_term(mutation.text), line)
    if not lines:
        raise InputError(table.path, "the sheet has no rows below its header")
    if not check_terms(table.path, snapshot, ((line, MutationTerm(term)) for term, line in lines.items())):
        raise InputError(table.path, "the reference has none of its genes")
    return tuple(lines)
