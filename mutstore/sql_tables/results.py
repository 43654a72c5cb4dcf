"""Narrows DuckDB's many types to the four that a Table holds."""

import duckdb

_SQL_TYPES = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR"}
_KINDS: dict[str, type] = {"boolean": bool, "float": float, "double": float, "decimal": float}
_KINDS |= dict.fromkeys(
    ["tinyint", "smallint", "integer", "bigint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint"], int
)


def columns_of(relation: duckdb.DuckDBPyRelation) -> dict[str, type]:
    """A name that is taken gets an underscore."""
    columns: dict[str, type] = {}
    for name, kind in zip(relation.columns, relation.types, strict=True):
        while name in columns:
            name += "_"
        columns[name] = _KINDS.get(kind.id, str)
    return columns


def narrowed(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """With the types of `columns_of`, but not its names."""
    return relation.project(", ".join(f"#{n}::{_cast_of(kind.id)} AS c{n}" for n, kind in enumerate(relation.types, 1)))


def _cast_of(kind: str) -> str:
    """A 32-bit 0.1 goes by way of text, or it would come out as 0.10000000149."""
    return "VARCHAR::DOUBLE" if kind == "float" else _SQL_TYPES[_KINDS.get(kind, str)]
