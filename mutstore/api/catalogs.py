"""The part of `Database` for keeping catalogues of resistance."""

from pathlib import Path

from mutstore.api.arguments import FilePath
from mutstore.api.base import OpenStore
from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.catalog import read_catalog
from mutstore.formats.table import Table
from mutstore.genome.resistance_catalog import CatalogEntry, changes_by_drug
from mutstore.store import catalogs
from mutstore.store.catalogs import StoredCatalog

_LONGEST_NAME = 200


class Catalogs(OpenStore):
    def add_catalog(self, sheet: FilePath, *, name: str | None = None, replace: bool = False) -> list[str]:
        """Keeps a sheet of mutations by drug or class, by default under its file's name. Returns the notes."""
        path, annotation = Path(sheet), self._annotated().annotation
        name = (Path(path.name.removesuffix(".gz")).stem if name is None else name).strip()
        if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
            raise UsageError(f"a catalogue's `name=` needs 1 to {_LONGEST_NAME} printable characters")
        entries, sheet_notes = read_catalog(path)
        for entry in entries:
            try:
                entry.change(annotation)
            except UsageError as error:
                raise InputError(path, str(error), entry.line) from error
        try:
            _, notes = changes_by_drug(annotation, entries)
        except UsageError as error:
            raise InputError(path, str(error)) from error
        is_new = catalogs.write_catalog(
            self._store, name, path.name, [entry._replace(line=0) for entry in entries], replace, self._progress
        )
        drugs = some_of(list(dict.fromkeys(entry.drug for entry in entries)), 15)
        done = f"{'Added' if is_new else 'The store already has'} the catalogue {name}"
        noun = "mutations" if len(entries) > 1 else "mutation"
        return [f"{done}: {len(entries):,} {noun} for {drugs}.", *sheet_notes, *notes]

    def catalogs(self, name: str | None = None, *, as_of: int | None = None) -> Table:
        """The catalogues, or the entries of the one named."""
        snapshot = self._snapshot(as_of)
        if name is not None:
            annotation = snapshot.annotation
            entries = self._entries(*catalogs.find_catalogs(snapshot, [name]))
            rows = [
                (entry.drug, entry.printed_name(annotation), annotation.find(entry.gene) is not None)
                for entry in entries
            ]
            return Table({"drug": str, "mutation": str, "in_reference": bool}, rows)
        summaries = []
        for catalog in catalogs.find_catalogs(snapshot):
            entries = self._entries(catalog)
            drugs = {entry.drug for entry in entries}
            summaries.append((catalog.name, len(drugs), len(entries), catalog.file, catalog.added, catalog.version))
        columns = {"catalog": str, "drugs": int, "mutations": int, "file": str, "added": str, "version": int}
        return Table(columns, summaries)

    def remove_catalog(self, name: str) -> None:
        """Takes a catalogue out, from a new version on. The samples are left as they are."""
        catalogs.remove_catalog(self._store, name, self._progress)

    def _entries(self, catalog: StoredCatalog) -> list[CatalogEntry]:
        return [CatalogEntry(*fields) for fields in catalogs.read_catalog_document(self._store, catalog)]
