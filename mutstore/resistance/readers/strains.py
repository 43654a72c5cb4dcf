"""Chooses the rows of one strain from a list that covers several, as WHO's tables for influenza do."""

import re
from collections.abc import Iterable, Mapping

from mutstore.errors import UsageError, some_of
from mutstore.formats.sheets.sheet import column_key
from mutstore.resistance.readers.fitting import Fit

# Below this share of agreeing sites a strain is ruled out. Drift changes a few of them within a strain.
_LEAST_AGREEMENT = 0.8


def are_of_influenza(strains: Iterable[str]) -> bool:
    """In other lists, such a column says where a mutation was seen, and not where it counts."""
    return any(
        re.search(r"H[0-9]+N[0-9]|^(?:A\()?N[1-9]\b|pdm|(?:type|influenza) [AB]\b", name, re.I) for name in strains
    )


def strain_named(name: str, strains: list[str]) -> str:
    """A(H3N2) may be given as H3N2, and Type B as B."""
    for spelling in (str.casefold, _key):
        if len(alike := [strain for strain in strains if spelling(strain) == spelling(name)]) == 1:
            return alike[0]
    raise UsageError(f"`strain=` must be one of the list's strains: {some_of(strains, 20)}")


def strain_that_fits(fits: Mapping[str, Fit]) -> str:
    """The only strain that the reference may be. Strains often agree in all the listed sites, and then we must ask."""
    possible = [strain for strain, fit in fits.items() if fit.possible >= _LEAST_AGREEMENT * fit.sites]
    if len(possible) == 1:
        fit = fits[possible[0]]
        if fit.possible == fit.sites and fit.wild_type == max(each.wild_type for each in fits.values()) > 0:
            return possible[0]
    strains = some_of(list(fits), 20)
    raise UsageError(f"the list has rows for {strains}, and its residues do not show which is yours. Give `strain=`")


def _key(strain: str) -> str:
    return re.sub("^(?:influenza|type)*(?:a(?=h[0-9]))?", "", column_key(strain))
