"""Reads what users of Python pass: a name or any sequence of names, paths, and a DataFrame in place of a sheet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mutstore.errors import InputError, UsageError
from mutstore.scratch import working_folder

if TYPE_CHECKING:
    import pandas

FilePath = str | PathLike[str]
Files = FilePath | Iterable[FilePath]
Names = str | Iterable[str] | None

_DATAFRAME = "DataFrame"  # what messages call it, in place of a file's name


def path_of(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def path_list(*arguments: Files) -> list[FilePath]:
    paths: list[FilePath] = []
    for argument in arguments:
        paths += [argument] if isinstance(argument, str | PathLike) else list(argument)
    return paths


def name_list(*arguments: Names) -> list[str]:
    """Each argument is None, a name, or a list, set, array or pandas Series of names."""
    names: list[str] = []
    for argument in arguments:
        if hasattr(argument, "columns"):  # iterating over a DataFrame would give the names of its columns
            raise UsageError('give one column of a table as names, such as frame["sample"], and not the whole table')
        if isinstance(argument, Iterable) and not isinstance(argument, str | bytes):
            names += map(_name, argument)
        elif argument is not None:
            names.append(_name(argument))
    return names


def _name(value: object) -> str:
    """pandas reads a column of names such as 1041 as whole numbers."""
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise UsageError(f"a name must be text, and {value!r:.100} is not")
    return str(value)


@contextmanager
def sheet_file(metadata: "FilePath | pandas.DataFrame | None") -> Iterator[Path | None]:
    """The path of a sheet. A DataFrame is written to a working file, so that all the rules for sheets hold for it."""
    if metadata is None or isinstance(metadata, str | PathLike):
        yield path_of(metadata)
        return
    if not hasattr(metadata, "convert_dtypes") or not hasattr(metadata, "columns"):
        raise UsageError(
            f"`metadata=` takes the path of a sheet or a pandas DataFrame, not a {type(metadata).__name__}"
        )
    with working_folder() as folder:
        path = folder / _DATAFRAME
        _as_sheet(metadata).to_csv(path, sep="\t", index=False, lineterminator="\r\n")
        try:
            yield path
        except InputError as error:
            if error.path != path:
                raise
            # The header is line 1, and pandas counts rows from 0.
            place = _DATAFRAME if (error.line or 0) < 2 else f"{_DATAFRAME}.iloc[{error.line - 2}]"  # type: ignore[operator]
            raise InputError(place, error.cause) from None


def _as_sheet(frame: "pandas.DataFrame") -> Any:
    if frame.columns.nlevels > 1:
        raise UsageError("`metadata=` needs a DataFrame with one row of column names")
    # An index of plain row numbers is no column. Any other may hold the samples' names or dates.
    if frame.index.names != [None] or frame.index.dtype.kind != "i":
        is_a_column_too = all(name in frame.columns for name in frame.index.names)
        if frame.index.names == [None]:
            frame = frame.rename_axis("index" if "sample" in frame.columns else "sample")
        frame = frame.reset_index(drop=is_a_column_too, allow_duplicates=True)
    # One missing value turns a column of whole numbers into floats, and 34 would be stored as 34.0.
    categories = {name: object for name, kind in frame.dtypes.items() if kind == "category"}
    return frame.astype(categories).convert_dtypes()
