"""Tables of sample metadata, as `Database` offers them."""

from pathlib import Path

from mutstore.api.open_store import FilePath, OpenStore
from mutstore.errors import MutstoreError
from mutstore.formats.table import Row, Table


class SampleTables(OpenStore):
    def query_tsv(self, tsv_filter: str, *, metadata_tsv_name: str | None = None) -> Table:
        """A row for each sample that passes the filter and each VCF that holds it. `file` is None if none does."""
        from mutstore.subset.choosing import choose

        choice = choose(self._snapshot(), tsv_filter=tsv_filter, metadata_tsv_name=metadata_tsv_name)
        rows: list[Row] = [(name, file.name) for file, selected in choice.sources for name in selected]
        rows += [(name, None) for name in choice.built]
        return Table({"sample": str, "file": str}, sorted(rows, key=lambda row: row[0]), choice.warnings)

    def metadata_template(self) -> Table:
        """The id of every sample that is not withdrawn, under the heading that a table of metadata begins with."""
        from mutstore.subset.choosing_project import Project
        from mutstore.subset.sample_table import ID_COLUMN

        project = Project(self._snapshot())
        if not (names := project.names - project.withdrawn):
            raise MutstoreError("the store holds no sample. Add a VCF with: mutstore files upload FILE")
        return Table({f"#{ID_COLUMN}": str}, [(name,) for name in sorted(names)])

    def validate_metadata(self, path: FilePath) -> Table:
        """A row for each error in a local table, and none if it can be queried. The notes are its warnings."""
        from mutstore.subset.choosing_project import Project
        from mutstore.subset.sample_table import read_table

        table = read_table(Project(self._snapshot()), Path(path), str(path))
        return Table({"line": int, "error": str}, [(error.line, error.cause) for error in table.errors], table.warnings)
