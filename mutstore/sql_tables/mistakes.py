"""Statements that DuckDB would run with a misleading result, or refuse in words that do not help."""

from collections.abc import Iterable
from pathlib import Path

import duckdb

from mutstore.engine.memory import lack_of_memory
from mutstore.errors import MutstoreError, UsageError
from mutstore.formats.output_files import check_may_replace
from mutstore.formats.table_output import format_of
from mutstore.sql_tables.text import Export

BED_HINT = (
    r"BED is 0-based, so write COPY (SELECT contigName, start - 1, end FROM ...) TO 'FILE' (DELIMITER '\t', HEADER 0)"
)

_MISTAKES = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)
_NOT_CSV = {"tsv": r"Add (DELIMITER '\t')", "orc": "For ORC, end with a SELECT and use -o", "bed": BED_HINT}
_HINTS = {
    "Macro coverage()": "Write coverage('TABLE', 'SAMPLE'), then any type and window size",
    "Macro bdg_coverage()": "Write bdg_coverage('TABLE', 'SAMPLE'), then any type and window size",
    'Table function "query_table"': "coverage() takes constants, not columns. Join several calls with UNION ALL",
    'from expression "coverage"': "Give the call an alias, as in SELECT c.start FROM coverage(...) c",
    "capable of reading the file": "For BAM, CRAM or SAM, declare a table with `reads=FILES`",
}


def check_export(export: Export, inputs: Iterable[Path]) -> None:
    path = Path(export.path).expanduser()
    if path.is_file():
        check_may_replace(path, inputs)
    form = format_of(path, tuple(_NOT_CSV))
    if form and not export.has_format and path.suffix.lower() != ".txt":
        raise UsageError(f"COPY would write CSV into {path}. {_NOT_CSV[form]}")


def explained(error: Exception) -> MutstoreError:
    if isinstance(error, duckdb.OutOfMemoryException):
        return MutstoreError(lack_of_memory())
    message = " ".join(" ".join(str(error).split("\n\n")[0].splitlines()[:3]).split())
    hints = [hint for words, hint in _HINTS.items() if words in message]
    return (UsageError if isinstance(error, _MISTAKES) else MutstoreError)("\n".join([message, *hints]))
