"""The part of `Database` for catalogues and drug resistance."""

from functools import partial
from pathlib import Path
from typing import Unpack

from mutstore.api.arguments import FilePath, Names, name_list
from mutstore.api.base import OpenStore
from mutstore.errors import InputError, UsageError, some_of
from mutstore.formats.catalog import read_catalog
from mutstore.formats.output_files import check_folder
from mutstore.formats.table import Table, with_chart
from mutstore.genome.resistance_catalog import changes_by_drug
from mutstore.options import RESISTANCE, QueryOptions
from mutstore.store import catalogs

_LONGEST_NAME = 200


class Resistance(OpenStore):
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
        is_new = catalogs.write_catalog(self._store, name, path.name, entries, replace)
        drugs = some_of(list(dict.fromkeys(entry.drug for entry in entries)), 15)
        done = f"{'Added' if is_new else 'The store already has'} the catalogue {name}"
        noun = "mutations" if len(entries) > 1 else "mutation"
        return [f"{done}: {len(entries):,} {noun} for {drugs}.", *sheet_notes, *notes]

    def catalogs(self, name: str | None = None) -> Table:
        """The catalogues, or the entries of the one named."""
        if name is not None:
            annotation = self._snapshot().annotation
            entries = catalogs.read_catalog_entries(self._store, *catalogs.find_catalogs(self._store, [name]))
            rows = [
                (entry.drug, entry.printed_name(annotation), annotation.find(entry.gene) is not None)
                for entry in entries
            ]
            return Table({"drug": str, "mutation": str, "in_reference": bool}, rows)
        summaries = []
        for catalog in catalogs.find_catalogs(self._store):
            entries = catalogs.read_catalog_entries(self._store, catalog)
            drugs = {entry.drug for entry in entries}
            summaries.append((catalog.name, len(drugs), len(entries), catalog.file, catalog.added))
        return Table({"catalog": str, "drugs": int, "mutations": int, "file": str, "added": str}, summaries)

    def remove_catalog(self, name: str) -> None:
        """Forgets a catalogue. The samples are left as they are."""
        catalogs.remove_catalog(self._store, name)

    def resistance(
        self,
        *,
        catalog: Names = None,
        by: str | None = None,
        group_by: Names = None,
        per_sample: bool = False,
        indel_window: int = RESISTANCE["indel_window"].default,
        report: FilePath | None = None,
        **options: Unpack[QueryOptions],
    ) -> Table:
        """Resistant, mixed, wild-type and unread samples by drug. A research summary, not a clinical interpretation."""
        from mutstore.charts.resistance import resistance_overview
        from mutstore.charts.resistance_report import write_report
        from mutstore.query.analyses.resistance import ResistanceAnswer, ResistanceQuestion

        self._with_reference()
        snapshot, selection = self._asked(**options)
        question = ResistanceQuestion(name_list(catalog), selection, by, name_list(group_by), indel_window)
        if report:
            if Path(report).suffix.lower() not in (".html", ".htm"):
                raise UsageError("`report=` needs a file name that ends in .html")
            check_folder(Path(report))
        answer = ResistanceAnswer(snapshot, question)
        if report:
            write_report(answer, Path(report))
        if per_sample:
            return answer.per_sample()
        return with_chart(answer.summary(), partial(resistance_overview, by=by))
