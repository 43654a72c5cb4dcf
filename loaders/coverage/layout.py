"""Sums up a coverage file for file selection: how exact it is, and whose it is."""

from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError


class CoverageLayout(NamedTuple):
    rank: int  # the lower, the more exactly the file tells what was read
    is_measured: bool  # it comes from a sample's own reads, which plain intervals need not
    samples: tuple[str, ...] = ()  # as the file calls them, if it does
    has_means: bool = False  # mean depths can hide a dropout, so even the N's of a consensus are better


def layout_of(path: Path) -> CoverageLayout | None:
    """Judge a file by its name, its first lines and any column of samples. None if it is not coverage."""
    # Every load imports this module, and only some need pyarrow.
    from mutstore.loaders.coverage.columns import CoverageContent, columns_of
    from mutstore.loaders.coverage.depths import samples_in

    try:
        columns = columns_of(path)
        samples = samples_in(path, columns)
    except InputError:
        return None
    rank = list(CoverageContent).index(columns.content)
    return CoverageLayout(rank, columns.is_measured, samples, columns.content is CoverageContent.MEANS)
