"""Keeps withdrawn samples out of a subset, also those that were withdrawn while its job waited."""

from collections.abc import Collection, Set
from typing import TextIO

from mutstore.errors import MutstoreError, some_of
from mutstore.files.versions import FileVersion
from mutstore.store.protocol import Store
from mutstore.store.registers import OWNERS
from mutstore.subset.plan import NOTE, Choice, Source

LEFT_OUT = "Left out, since they are withdrawn: "
_LEFT_OUT_LATE = f"{NOTE}left out, since they were withdrawn after the job was submitted: "
_NAMED = 20


def left_out(names: list[str]) -> str:
    return f"{LEFT_OUT}{some_of(names, _NAMED)}."


def is_about_withdrawal(note: str) -> bool:
    """Whether it says that a subset lacks samples that were asked for, or that a file may hold withdrawn ones."""
    return note.startswith((LEFT_OUT, _LEFT_OUT_LATE)) or (note.startswith("Warning: ") and " withdrawn " in note)


def owned_by(store: Store, files: Collection[FileVersion], samples: Set[str]) -> set[FileVersion]:
    """Those of the files with no sample column that were loaded as one of these samples."""
    owners = store.read_entries(OWNERS, [file.content.id for file in files]) if files and samples else {}
    return {file for file in files if owners.get(file.content.id) in samples}


def without_withdrawn(store: Store, choice: Choice, withdrawn: Set[str], log: TextIO) -> Choice:
    late = withdrawn & set(choice.built).union(*(source.selected for source in choice.sources))
    sites_only = {source.file for source in choice.sources if not source.selected}
    sites_only -= owned_by(store, sites_only, withdrawn)
    sources = [Source(file, [name for name in selected if name not in late]) for file, selected in choice.sources]
    choice = choice._replace(
        sources=[source for source in sources if source.selected or source.file in sites_only],
        built=[name for name in choice.built if name not in late],
    )
    names = some_of(sorted(late), _NAMED)
    if not (choice.sources or choice.built):
        raise MutstoreError(f"all of its samples were withdrawn after it was submitted: {names}")
    if late:
        print(f"{_LEFT_OUT_LATE}{names}.", file=log)
    return choice
