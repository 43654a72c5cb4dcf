"""Prints the nested answers of `show`, `info` and `explain`: whole as JSON, or flat as fields and values."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mutstore.cli.terminal import print_notes, print_table
from mutstore.errors import some_of
from mutstore.formats.table import Table
from mutstore.formats.table_output import format_of, text_output
from mutstore.wording import reworded

_NAMES_IN_A_LINE = 12

Line = tuple[str, str]  # a field and its value


def print_details(details: dict[str, Any], form: str | None, output: Path | None) -> None:
    """For `show` and `info`."""
    _print(details, _detail_lines(details), form, output)


def print_explanation(answer: dict[str, Any], form: str | None, output: Path | None) -> None:
    answer["notes"] = [reworded(note) for note in answer["notes"]]
    _print(answer, _explanation_lines(answer), form, output)
    print_notes(answer["notes"])


def _print(nested: dict[str, Any], lines: Iterator[Line], form: str | None, output: Path | None) -> None:
    if (form or format_of(output, ("json",))) == "json":
        with text_output(output) as out:
            print(json.dumps(nested, indent=2, ensure_ascii=False), file=out)
    else:
        print_table(Table({"field": str, "value": str}, list(lines)), form, output)


def _detail_lines(details: dict[str, Any]) -> Iterator[Line]:
    for field, value in details.items():
        if field in ("mutations", "amino_acids"):
            for call in value:
                yield field.removesuffix("s"), f"{call.pop('mutation')} ({_pairs(call)})"
        elif field == "sources":
            for source in value:
                file, load_options = source.pop("file"), source.pop("options")
                yield "source", f"{file} ({_pairs(load_options | source)})"
        elif field == "history":
            for event in value:
                yield field, f"version {event.pop('version')}: {event.pop('change')} ({_pairs(event)})"
        elif field in ("unread", "unread_codons"):
            for contig, spans in value.items():
                yield from ((field, f"{contig}:{start}-{stop}") for start, stop in spans)
        elif isinstance(value, dict):
            yield from ((f"{field}.{key}", _text(item)) for key, item in value.items())
        else:
            yield field, _text(value)


def _explanation_lines(answer: dict[str, Any]) -> Iterator[Line]:
    yield "mutation", answer["mutation"]
    if answer["key"]:
        yield "key", answer["key"]
    for name in answer["other_names"]:
        yield "other_name", name
    for name in answer["hgvs"]:
        yield "hgvs", name
    if answer["parts"]:
        yield "parts", some_of(answer["parts"], _NAMES_IN_A_LINE)
    for effect in answer["effects"]:
        yield "effect", _effect_text(effect, answer["mutation"])
    for spelling in answer["spellings"]:
        text = f"{spelling['bases']} by {' + '.join(spelling['nucleotides'])}"
        if spelling["also"]:
            text += f" (gives {some_of(spelling['also'], _NAMES_IN_A_LINE)})"
        yield "spelling", text
    for codon in answer["codons"]:
        yield from _codon_lines(codon)


def _effect_text(effect: dict[str, Any], mutation: str) -> str:
    kind = effect["effect"]
    if effect["unread_codons"]:
        spans = (f"{first}-{last}" if first < last else str(first) for first, last in effect["unread_codons"])
        kind += f"; unread codons {', '.join(spans)}"
    text = f"{some_of(effect['changes'], _NAMES_IN_A_LINE) or effect['protein']} ({kind})"
    return text if effect["mutation"] == mutation else f"{effect['mutation']} gives {text}"


def _codon_lines(codon: dict[str, Any]) -> Iterator[Line]:
    site = codon["site"]
    names = " = ".join([site, *codon["other_names"]])
    place = f"{codon['contig']}:{','.join(map(str, codon['positions']))}"
    if codon["strand"] == "-":
        place += ", reverse strand"
    yield "codon", f"{names} is {codon['reference']} ({codon['residue']}) at {place}"
    yield "samples", f"{site}: " + ", ".join(f"{count} {state}" for state, count in codon["samples"].items())
    for seen in codon["seen"]:
        triplet = f"{seen['codon']} ({seen['residue']})" if seen["residue"] else "remade by an indel"
        if seen["nucleotides"]:
            triplet += f" by {' + '.join(seen['nucleotides'])}"
        yield "seen", f"{site} {triplet}: count {seen['count']}, mixed {seen['mixed']}"
    for indel in codon["indels"]:
        yield "seen_indel", f"{site} {indel['mutation']}: count {indel['count']}, mixed {indel['mixed']}"


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {_text(value)}" for name, value in values.items() if value is not None)


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return " ".join(value)
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
