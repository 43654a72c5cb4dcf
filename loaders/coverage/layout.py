"""Tells how a file says where samples were read."""

from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError


class CoverageLayout(NamedTuple):
    rank: int  # the lower, the more exactly it tells what was read
    is_measured: bool  # it tells of a sample's own reads, as plain intervals need not
    samples: tuple[str, ...] = ()  # as the file calls them, if it does
    has_means: bool = False  # which can hide a dropout, so even the N's of a consensus are better


def layout_of(path: Path) -> CoverageLayout | None:
    """From the file's name, first lines and any column of samples. None if it is no coverage that a load can read."""
    from mutstore.loaders.coverage.columns import CoverageContent, columns_of
    from mutstore.loaders.coverage.depths import samples_in

    try:
        columns = columns_of(path)
        rank = list(CoverageContent).index(columns.content)
        return CoverageLayout(
            rank, columns.is_measured, samples_in(path, columns), columns.content is CoverageContent.MEANS
        )
    except InputError:
        return None
