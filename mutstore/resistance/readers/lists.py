"""Compiles a list of mutations by drug, with or without grades, into a catalogue."""

import re
from contextlib import suppress
from pathlib import Path

from mutstore.errors import InputError, UsageError, some_of
from mutstore.genome.annotation import Annotation
from mutstore.genome.protein_notation import fitting_genes
from mutstore.query.language.syntax_tree import MutationTerm, Node
from mutstore.resistance.catalog import Catalog, CatalogKind, Drug, Listed, Meaning, terms_in
from mutstore.resistance.readers.checks import MOST_MUTATIONS, TOO_MANY, check_terms, naming_line
from mutstore.resistance.readers.columns import Columns
from mutstore.resistance.readers.conditions import with_terms, written
from mutstore.resistance.readers.fitting import N2, REFERENCE, Fit, Fitter, Written
from mutstore.resistance.readers.gene_names import GeneNames
from mutstore.resistance.readers.graded_rules import Graded, notes_on_idle_drugs, rules_by_drug
from mutstore.resistance.readers.grades import GradeLevels
from mutstore.resistance.readers.notation import read_mutations, split_list
from mutstore.resistance.readers.rows import Row
from mutstore.resistance.readers.strains import are_of_influenza, strain_named, strain_that_fits
from mutstore.resistance.readers.tables import ListTable
from mutstore.resistance.terms import gene_named
from mutstore.store.snapshot import Snapshot

_FOOTNOTE = re.compile(r"(?:(?<=[0-9][A-Z])|(?<=-[0-9]{3}))[a-z]\b")  # E23Gc, Del 245-248f


def read_list(
    table: ListTable, columns: Columns, rows: list[Row], snapshot: Snapshot, strain: str | None, numbering: str | None
) -> tuple[Catalog, list[str]]:
    reader = _ListReader(table.path, columns, rows, snapshot.annotation)
    with naming_line(table.path, None):
        reader.choose_strain(strain, numbering)
        reader.read(numbering)
    counting = reader.counting
    if not counting:
        raise InputError(table.path, "no row has a grade that means resistance")
    _check_bases_are_meant(table.path, snapshot.annotation, counting)
    levels = GradeLevels(each.grade for each in counting)
    rules = rules_by_drug(counting, levels)
    drugs = tuple(Drug(name, own) for name, own in rules.items())
    catalog = Catalog(CatalogKind.LIST, drugs, tuple(reader.listed.values()), levels.levels, edition=reader.strain)

    notes = []
    if not (columns.grades or columns.drugs) and (unused := columns.unused(table)):
        notes.append(f"Every row counts as resistance, whatever these columns say: {some_of(unused, 10)}.")
    if any(len(split_list(row.cells.get("mutation", ""))) > 1 for row in reader.rows):
        notes.append("Where a cell lists several mutations, each counts by itself.")
    notes += [*reader.notes, *notes_on_idle_drugs(catalog.listed, rules)]
    check_terms(table.path, snapshot, ((each.line, each.condition) for each in counting))
    return catalog, notes


class _ListReader:
    def __init__(self, path: Path, columns: Columns, rows: list[Row], annotation: Annotation) -> None:
        self._path, self._columns = path, columns
        self._names, self._fitter = GeneNames(annotation), Fitter(annotation)
        self._strains = list(dict.fromkeys(filter(None, (row.cells.get("strain") for row in rows))))
        self._of_influenza = are_of_influenza(self._strains)
        self._disputed: dict[str, None] = {}
        self.rows = rows
        self.strain = ""
        self.counting: list[Graded] = []
        self.listed: dict[tuple[str, str], Listed] = {}
        self.notes: list[str] = []

    def choose_strain(self, name: str | None, numbering: str | None) -> None:
        """Keeps its rows, and those that name no strain."""
        if name is not None:
            if not self._strains:
                raise UsageError("`strain=` is for a list with a column strain or subtype, and this has none")
            self.strain, reason = strain_named(name, self._strains), ""
        elif self._of_influenza and len(self._strains) > 1:
            self.strain = strain_that_fits({strain: self._fit_of(strain, numbering) for strain in self._strains})
            reason = ", the only strain whose residues fit the reference"
        else:
            if len(self._strains) > 1:
                strains = some_of(self._strains)
                self.notes.append(f"Rows count whatever their strain ({strains}). To take one only, give `strain=`.")
            return
        self.rows = [row for row in self.rows if row.cells["strain"] in ("", self.strain)]
        self.notes.append(f"Took the rows for {self.strain}{reason}.")

    def read(self, numbering: str | None) -> None:
        parsed = []
        term_count = 0
        for row in self.rows:
            with naming_line(self._path, row.line):
                grade, words = row.grade()
                mutations = self._mutations(row) if grade.counts else self._readable_mutations(row)
                term_count += sum(1 for each in mutations for _ in terms_in(each.condition))
                if term_count > MOST_MUTATIONS:
                    raise ValueError(TOO_MANY)
            parsed.append((row, grade, words, mutations))
        everything = [each for *_, mutations in parsed for each in mutations]
        if numbering == N2 and not self._fitter.has_neuraminidase(everything):
            raise UsageError(
                "N2 `numbering=` is for influenza's neuraminidase, and no listed gene is one in the reference"
            )
        numbering = numbering or self._fitter.choose_numbering(everything)
        for row, grade, words, mutations in parsed:
            if not mutations:
                self._list(row, Listed(row.drug, _as_written(row), words, grade.meaning))
            for each in mutations:
                condition = self._fitted(row, each, numbering, grade.counts)
                text = f"{written(each.condition)} (not placed)" if condition is None else written(condition)
                self._list(row, Listed(row.drug, text, words, grade.meaning))
                if condition is not None and grade.counts:
                    self.counting.append(Graded(row.line, row.drug, condition, grade))
        self.notes += [*self._names.notes(), *self._fitter.notes()]
        if self._disputed:
            self.notes.append(f"Rows disagree on {some_of(list(self._disputed))}. The grade of resistance holds.")

    def _fit_of(self, strain: str, numbering: str | None) -> Fit:
        rows = [row for row in self.rows if row.cells["strain"] == strain]
        mutations = [each for row in rows for each in self._readable_mutations(row)]
        return max(self._fitter.fit(mutations, each) for each in ([numbering] if numbering else [REFERENCE, N2]))

    def _mutations(self, row: Row) -> list[Written]:
        cells = row.cells
        if self._of_influenza and "mutation" in cells:
            cells = cells | {"mutation": _FOOTNOTE.sub("", cells["mutation"])}
        stated = cells.get("numbering") or (N2 if self._columns.in_n2 else "")
        numbering = N2 if re.search(r"\bN2\b", stated, re.IGNORECASE) else stated and REFERENCE
        # With a column of N2 positions, a row that lacks them must not be taken to be in N2 numbering itself.
        n2_cell = cells["n2"] or "?" if "n2" in cells else ""
        return [Written(self._renamed(each), numbering, n2_cell) for each in read_mutations(cells)]

    def _readable_mutations(self, row: Row) -> list[Written]:
        """A row that does not count is no reason to refuse the list."""
        with suppress(ValueError, UsageError):
            return self._mutations(row)
        return []

    def _renamed(self, condition: Node) -> Node:
        return with_terms(condition, lambda term: MutationTerm(self._names.in_term(term)))

    def _fitted(self, row: Row, mutation: Written, numbering: str, counts: bool) -> Node | None:
        try:
            return self._fitter.fitted(mutation, numbering, counts)
        except ValueError as error:
            if counts:
                raise InputError(self._path, str(error), row.line) from error
            return None

    def _list(self, row: Row, new: Listed) -> None:
        """Each mutation once for each drug. In a class, it may well count for one drug and not for another."""
        gene = gene_named(new.mutation)
        key = (new.drug, new.mutation.replace(gene, gene.casefold(), 1))
        old = self.listed.setdefault(key, new)
        if {old.meaning, new.meaning} == {Meaning.RESISTANCE, Meaning.NO_RESISTANCE} and not row.is_class:
            self._disputed[f"{new.mutation} for {new.drug}"] = None
        if new.meaning is Meaning.RESISTANCE and old.meaning is not Meaning.RESISTANCE:
            self.listed[key] = new


def _as_written(row: Row) -> str:
    gene, cells = row.cells.get("gene", ""), row.cells
    name = cells["mutation"] if "mutation" in cells else cells["position"] + cells["residues"]
    return name if name.startswith(gene) else f"{gene}:{name}"


def _check_bases_are_meant(path: Path, annotation: Annotation, counting: list[Graded]) -> None:
    """A62T without a gene is a change of bases, unless all such names of the list would also fit a protein."""
    bare = [
        (each.line, term)
        for each in counting
        for term in terms_in(each.condition)
        if re.fullmatch("[A-Z]?[0-9]+[A-Z-]", term, re.IGNORECASE)
    ]
    longest = max(protein.length for protein in annotation.proteins)

    def may_be_a_residue(term: str) -> bool:
        return int(term[:-1]) <= longest if term[0].isdigit() else bool(fitting_genes(annotation, term))

    if bare and all(may_be_a_residue(term) for _, term in bare):
        line, term = bare[0]
        example = next(iter(fitting_genes(annotation, term)), f"GENE:{term}")
        cause = f"the row names no gene, so {term} may be a base or a residue. Write nt:{term} or {example}"
        raise InputError(path, cause, line)
