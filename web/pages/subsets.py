"""The page VCF subsets."""

from pathlib import Path

from flask import Blueprint, render_template

from mutstore.files.names import DEFAULT_TABLE
from mutstore.files.versions import listed_versions
from mutstore.web.access.guard import may_submit
from mutstore.web.connection import database

_SHEETS = (".tsv", ".csv", ".txt", ".tab", ".xlsx")
_MOST_TABLES = 500

pages = Blueprint("subsets", __name__)


@pages.get("/subsets")
def subsets() -> str:
    files = [versions[-1] for versions in listed_versions(database().store).values()]
    tables = [
        file.name for file in files if not file.is_result and set(_SHEETS) & set(Path(file.name.lower()).suffixes)
    ]
    others = [name for name in tables if name != DEFAULT_TABLE]
    return render_template(
        "subsets.html",
        has_files=bool(files),
        usual_table=DEFAULT_TABLE if DEFAULT_TABLE in tables else None,
        tables=others[:_MOST_TABLES],
        tables_left_out=len(others[_MOST_TABLES:]),
        may_submit=may_submit(),
    )
