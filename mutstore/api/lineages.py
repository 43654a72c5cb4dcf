"""The part of `Database` for lineage files."""

from pathlib import Path

from mutstore.api.arguments import FilePath
from mutstore.api.base import OpenStore
from mutstore.errors import UsageError
from mutstore.formats.lineages import LONGEST_NAME, read_lineages
from mutstore.formats.table import Table
from mutstore.query.cohort import Cohort
from mutstore.store import lineages as stored


class LineageFiles(OpenStore):
    def add_lineages(self, file: FilePath, *, field: str | None = None) -> list[str]:
        """Keeps aliases or parents for one field, or for all, in place of any earlier ones. Returns the notes."""
        path = Path(file)
        if field is not None and not (0 < len(field) <= LONGEST_NAME and field.isprintable()):
            raise UsageError(f"`field=` needs 1 to {LONGEST_NAME} printable characters")
        lineages, notes = read_lineages(path)
        if field is not None:
            try:
                field = Cohort(*self._asked()).field_named(field)
            except UsageError as error:
                notes.append(f"It has no effect yet, since {error}")
        earlier = stored.write_lineages(self._store, field, path.name, lineages)
        sizes = f"{len(lineages.parents):,} lineages and {len(lineages.aliases) + len(lineages.prefixes):,} aliases"
        instead = f", in place of those from {earlier.file}" if earlier else ""
        return [f"Added {sizes} for {stored.scope_of(field)}{instead}.", *notes]

    def lineages(self) -> Table:
        """The lineage files. One with no `field` serves every field that has none of its own."""
        rows = []
        for kept in stored.lineage_files(self._store).values():
            parents, aliases, prefixes = stored.read_lineage_file(self._store, kept)
            rows.append((kept.field, len(parents), len(aliases) + len(prefixes), kept.file, kept.added))
        return Table({"field": str, "lineages": int, "aliases": int, "file": str, "added": str}, rows)

    def remove_lineages(self, *, field: str | None = None) -> None:
        """Forgets a lineage file. The samples are left as they are."""
        stored.remove_lineages(self._store, field)
