"""Describes a version's catalogues and their entries."""

from mutstore.errors import some_of
from mutstore.formats.table import Table
from mutstore.genome.annotation import Annotation
from mutstore.genome.protein_notation import residue_prefix
from mutstore.resistance.catalog import Catalog, Listed, Meaning
from mutstore.resistance.readers.conditions import terms_listed
from mutstore.resistance.readers.notation import CodonTerm
from mutstore.resistance.terms import gene_named
from mutstore.store.catalogs import StoredCatalog, find_catalogs, read_catalog_document
from mutstore.store.snapshot import Snapshot


def _stored_rules(snapshot: Snapshot, stored: StoredCatalog) -> Catalog:
    return Catalog.decoded(read_catalog_document(snapshot.store, stored))


def catalogs_table(snapshot: Snapshot) -> Table:
    rows = []
    for stored in find_catalogs(snapshot):
        catalog = _stored_rules(snapshot, stored)
        sizes = (stored.name, len(catalog.drugs), len(catalog.listed))
        rows.append((*sizes, stored.file, stored.added, stored.version, catalog.kind.value, catalog.edition or None))
    columns = {"catalog": str, "drugs": int, "mutations": int, "file": str, "added": str, "version": int}
    return Table(columns | {"kind": str, "edition": str}, rows)


def entries_table(snapshot: Snapshot, name: str) -> Table:
    rows = [
        _entry(snapshot.annotation, row) for row in _stored_rules(snapshot, *find_catalogs(snapshot, [name])).listed
    ]
    return Table({"drug": str, "mutation": str, "in_reference": bool, "grade": str, "counts": bool}, rows)


def in_words(catalog: Catalog) -> str:
    count, drugs = len(catalog.listed), some_of([drug.name for drug in catalog.drugs], 15)
    summary = f"{count:,} {'mutations' if count > 1 else 'mutation'} for {drugs}"
    counting = sum(row.meaning is Meaning.RESISTANCE for row in catalog.listed)
    if counting < count:
        summary += f". By their grades, {counting:,} of them {'count' if counting > 1 else 'counts'} as resistance"
    if catalog.apobec:
        summary += f". Hypermutation is flagged by a list of {len(catalog.apobec):,}"
    return summary


def _entry(annotation: Annotation, row: Listed) -> tuple[str, str, bool, str | None, bool]:
    genes = set(map(gene_named, terms_listed(row.mutation))) - {""}
    in_reference = all(annotation.has_gene(gene) or annotation.reference.resolve(gene) for gene in genes)
    term = CodonTerm.of(row.mutation)
    prefix = residue_prefix(annotation, term.gene) if term and annotation.find(term.gene) else ""
    return row.drug, prefix + row.mutation, in_reference, row.grade or None, row.meaning is Meaning.RESISTANCE
