"""The stored files, as `Database` offers them."""

from pathlib import Path

from mutstore.api.open_store import FilePath, OpenStore
from mutstore.formats.table import Table


class Files(OpenStore):
    def upload(self, *paths: FilePath) -> Table:
        """Stores each file as the newest version of its base name. A VCF or BCF is put in order and indexed."""
        from mutstore.subset.uploading import upload

        versions, notes = upload(self._store, list(map(Path, paths)), self._progress)
        return Table({"name": str, "version": int}, [version[:2] for version in versions], notes)
