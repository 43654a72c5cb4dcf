"""The parameters that several pages read from their address."""

from typing import Any

from flask import request

from mutstore.genome.dates import SampleDate
from mutstore.web.pages.shell import store_info


def given_values(name: str) -> list[str]:
    return list(dict.fromkeys(value for value in request.args.getlist(name) if value.strip()))


def given_scope() -> dict[str, Any]:
    """Amino acids, unless bases are asked for or there are no genes."""
    residues = request.args.get("amino_acids") or "true"
    place = {name: request.args.get(name) or None for name in ("gene", "region")}
    return place | {"amino_acids": residues if store_info()["genes"] else None}


def given_period() -> str:
    """By default, one that gives the store's dates a readable number of columns."""
    first, last = (store_info()[end] for end in ("first_date", "last_date"))
    days = (SampleDate.from_iso(last).last - SampleDate.from_iso(first).first).days if first else 0
    only_years = first and len(first) == len(last) == len("2021")
    return request.args.get("by") or ("year" if days > 6 * 365 or only_years else "month" if days > 180 else "week")
