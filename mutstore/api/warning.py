"""How `Database` tells of withdrawn samples in files and results."""

import warnings
from typing import TYPE_CHECKING

from mutstore.api.open_store import OpenStore
from mutstore.engine.progress import SILENT

if TYPE_CHECKING:
    from mutstore.files.holding import FileWarnings


class WarningStore(OpenStore):
    _last_warnings: "FileWarnings | None" = None

    def _file_warnings(self) -> "FileWarnings":
        from mutstore.files.holding import FileWarnings

        snapshot, last = self._snapshot(), self._last_warnings
        if not (last and last.is_for(snapshot)):
            last = self._last_warnings = FileWarnings(snapshot)
        return last

    def _tell(self, notes: list[str]) -> None:
        """These methods return no notes, so a Python caller gets a warning of what it must not miss."""
        from mutstore.subset.leaving_out import is_about_withdrawal

        for note in notes:
            if self._progress is SILENT and is_about_withdrawal(note):
                warnings.warn(note.removeprefix("Warning: "), stacklevel=3)
            self._progress.say(note)
