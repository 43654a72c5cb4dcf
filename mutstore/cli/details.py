"""Prints the nested answers of `show`, `info` and `explain`: whole as JSON, or flat as fields and values."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mutstore.cli.terminal import print_table
from mutstore.formats.table import Table
from mutstore.formats.table_output import format_of, text_output


def print_details(details: dict[str, Any], form: str | None, output: Path | None) -> None:
    if (form or format_of(output, ("json",))) == "json":
        with text_output(output) as out:
            print(json.dumps(details, indent=2, ensure_ascii=False), file=out)
    else:
        print_table(Table({"field": str, "value": str}, list(_flat(details))), form, output)


def _flat(details: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for field, value in details.items():
        if field in ("mutations", "amino_acids"):
            yield from ((field[:-1], f"{call.pop('mutation')} ({_pairs(call)})") for call in value)
        elif field == "sources":
            yield from (
                ("source", f"{source.pop('file')} ({_pairs(source.pop('options') | source)})") for source in value
            )
        elif field == "history":
            yield from (
                (field, f"version {event.pop('version')}: {event.pop('change')} ({_pairs(event)})") for event in value
            )
        elif field in ("unread", "unread_codons"):
            yield from ((field, f"{contig}:{start}-{stop}") for contig, own in value.items() for start, stop in own)
        elif isinstance(value, dict):
            yield from ((f"{field}.{key}", _text(item)) for key, item in value.items())
        else:
            yield field, _text(value)


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {_text(value)}" for name, value in values.items() if value is not None)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return " ".join(value)
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
