"""The part of `Database` for keeping catalogues of resistance."""

import re
from pathlib import Path

from mutstore.api.arguments import FilePath
from mutstore.api.base import OpenStore
from mutstore.errors import UsageError, some_of
from mutstore.formats.table import Table
from mutstore.genome.annotation import Annotation
from mutstore.genome.protein_notation import residue_prefix
from mutstore.resistance.catalog import Catalog, Listed, Meaning
from mutstore.resistance.readers.catalog_file import read_catalog
from mutstore.resistance.readers.conditions import terms_listed
from mutstore.resistance.readers.notation import CodonTerm
from mutstore.resistance.terms import gene_named
from mutstore.store import catalogs
from mutstore.store.catalogs import StoredCatalog

_LONGEST_NAME = 200
_COMPRESSED = re.compile(r"\.(gz|bgz|bz2|xz|zst)$")


class Catalogs(OpenStore):
    def add_catalog(
        self,
        sheet: FilePath,
        *,
        name: str | None = None,
        replace: bool = False,
        apobec: FilePath | None = None,
        strain: str | None = None,
        numbering: str | None = None,
    ) -> list[str]:
        """Keeps a list of mutations, WHO's catalogue or an ASI algorithm, by default under its file's name.

        `apobec` is a sheet of the residues that are a sign of hypermutation. Of a list for influenza, `strain` chooses
        the rows, and `numbering` is "N2" or "reference". Returns the notes.
        """
        path = Path(sheet)
        name = (Path(_COMPRESSED.sub("", path.name)).stem if name is None else name).strip()
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise UsageError(f"a catalogue's `name=` needs 1 to {_LONGEST_NAME} printable characters")
        signs = None if apobec is None else Path(apobec)
        catalog, notes = read_catalog(path, self._annotated(), apobec=signs, strain=strain, numbering=numbering)
        is_new = catalogs.write_catalog(self._store, name, path.name, catalog.encoded(), replace, self._progress)
        done = f"{'Added' if is_new else 'The store already has'} the catalogue {name}"
        return [f"{done}{f' ({catalog.edition})' if catalog.edition else ''}: {_summary(catalog)}.", *notes]

    def catalogs(self, name: str | None = None, *, as_of: int | None = None) -> Table:
        """The catalogues, or the entries of the one named."""
        snapshot = self._snapshot(as_of)
        if name is not None:
            listed = self._catalog(*catalogs.find_catalogs(snapshot, [name])).listed
            rows = [_entry(snapshot.annotation, row) for row in listed]
            return Table({"drug": str, "mutation": str, "in_reference": bool, "grade": str, "counts": bool}, rows)
        summaries = []
        for stored in catalogs.find_catalogs(snapshot):
            catalog = self._catalog(stored)
            sizes = (stored.name, len(catalog.drugs), len(catalog.listed))
            origin = (stored.file, stored.added, stored.version, catalog.kind.value, catalog.edition or None)
            summaries.append((*sizes, *origin))
        columns = {"catalog": str, "drugs": int, "mutations": int, "file": str, "added": str, "version": int}
        return Table(columns | {"kind": str, "edition": str}, summaries)

    def remove_catalog(self, name: str) -> None:
        """Takes a catalogue out, from a new version on. The samples are left as they are."""
        catalogs.remove_catalog(self._store, name, self._progress)

    def _catalog(self, stored: StoredCatalog) -> Catalog:
        return Catalog.decoded(catalogs.read_catalog_document(self._store, stored))


def _summary(catalog: Catalog) -> str:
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
