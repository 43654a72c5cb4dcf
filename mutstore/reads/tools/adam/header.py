"""Converts between a SAM header and the three Avro *sidecar* files that hold the header of an ADAM dataset.

The sidecars hold less than a SAM header does. So mutstore also puts the header's whole text into the metadata of the
first, and uses that on reading unless another program has changed the sidecars since.
"""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import fastavro

from mutstore.errors import InputError
from mutstore.reads.bam.header import SamHeader, header_lines

NAMESPACE = "org.bdgenomics.formats.avro"
_METADATA_KEY = "mutstore"
_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_NUMBERS = {"length": "long", "index": "int", "runDateEpoch": "long", "predictedMedianInsertSize": "int"}

Rows = list[dict[str, Any]]


class _Sidecar(NamedTuple):
    files: tuple[str, ...]  # today's name, and that of older releases
    record: str  # the name of its Avro record
    line: str  # the kind of header line that a record stands for
    tags: Mapping[str, str]  # the SAM tag of each field, empty if it has none. The first is required
    older: Mapping[str, tuple[str, ...]]  # the names that a field had in older releases


_REFERENCES = _Sidecar(
    ("_references.avro", "_seqdict.avro"), "Reference", "@SQ",
    {"name": "SN", "length": "LN", "md5": "M5", "sourceUri": "UR", "assembly": "AS", "sourceAccessions": "",
     "species": "SP", "index": ""},
    {"name": ("contigName",), "length": ("contigLength",), "md5": ("contigMD5",), "sourceUri": ("referenceURL",),
     "index": ("referenceIndex",)},
)  # fmt: skip
_GROUPS = _Sidecar(
    ("_readGroups.avro", "_rgdict.avro"), "ReadGroup", "@RG",
    {"id": "ID", "sampleId": "SM", "sequencingCenter": "CN", "description": "DS", "runDateEpoch": "DT",
     "flowOrder": "FO", "keySequence": "KS", "library": "LB", "predictedMedianInsertSize": "PI", "platform": "PL",
     "platformModel": "PM", "platformUnit": "PU", "processingSteps": ""},
    {"id": ("name",), "sampleId": ("sample",)},
)  # fmt: skip
_STEPS = _Sidecar(
    ("_processingSteps.avro",), "ProcessingStep", "@PG",
    {"id": "ID", "programName": "PN", "commandLine": "CL", "previousId": "PP", "description": "DS", "version": "VN"},
    {},
)  # fmt: skip
_SIDECARS = (_REFERENCES, _GROUPS, _STEPS)
REFERENCE_FILES = _REFERENCES.files
SIDECAR_FILES = tuple(name for sidecar in _SIDECARS for name in sidecar.files)


def write_sidecars(folder: Path, header: SamHeader, parts: Mapping[str, int]) -> None:
    """`parts` has the size of each Parquet file, so that a reader can tell whether they have changed."""
    metadata = {_METADATA_KEY: json.dumps({"header": header.text, "parts": parts})}
    for sidecar, rows in zip(_SIDECARS, _rows_of(header), strict=True):
        with (folder / sidecar.files[0]).open("wb") as file:
            fastavro.writer(file, _schema(sidecar), rows, metadata=metadata if sidecar is _REFERENCES else None)


def _schema(sidecar: _Sidecar) -> dict[str, Any]:
    def field(name: str) -> dict[str, Any]:
        if name in ("sourceAccessions", "processingSteps"):
            items = _schema(_STEPS) if name == "processingSteps" else "string"
            return {"name": name, "type": {"type": "array", "items": items}, "default": []}
        return {"name": name, "type": ["null", _NUMBERS.get(name, "string")], "default": None}

    return {"type": "record", "name": sidecar.record, "namespace": NAMESPACE, "fields": list(map(field, sidecar.tags))}


def _rows_of(header: SamHeader) -> list[Rows]:
    """The records of each of the three sidecars."""

    def row(sidecar: _Sidecar, line: Mapping[str, str]) -> dict[str, Any]:
        return {
            name: _avro_value(name, line[tag]) if tag in line else None for name, tag in sidecar.tags.items() if tag
        }

    described = {line.get("SN"): line for line in header_lines(header.text, "@SQ")}
    references = [
        row(_REFERENCES, described.get(name, {})) | {"name": name, "length": length, "index": index}
        for index, (name, length) in enumerate(header.contigs)
    ]
    groups = [row(_GROUPS, line) for line in header_lines(header.text, _GROUPS.line)]
    steps = [row(_STEPS, line) for line in header_lines(header.text, _STEPS.line)]
    return [references, groups, steps]


def _avro_value(field: str, text: str) -> str | int | None:
    """A date without a time zone is taken as UTC. A malformed date or number is null, and stays only in the text."""
    if field == "runDateEpoch":
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND
    if field in _NUMBERS:
        return int(text) if re.fullmatch(r"-?[0-9]{1,9}", text) else None
    return text


def read_sidecars(folder: Path) -> tuple[SamHeader, Mapping[str, int] | None]:
    """The header, and the sizes that the parts had if mutstore wrote them."""
    if not any((folder / name).is_file() for name in REFERENCE_FILES):
        cause = f"there is no {REFERENCE_FILES[0]}, which holds the contigs of ADAM Parquet. Copy the whole folder"
        raise InputError(folder, cause)
    (references, metadata), (groups, _), (steps, _) = (_read_sidecar(folder, sidecar) for sidecar in _SIDECARS)
    if all(isinstance(row["index"], int) for row in references):
        references.sort(key=lambda row: row["index"])
    contigs = tuple((row["name"], row["length"]) for row in references)
    if len(dict(contigs)) < len(contigs) or not all(
        isinstance(length, int) and 0 <= length < 1 << 32 for _, length in contigs
    ):
        raise InputError(folder, "its references name a contig twice, or give one no possible length")
    sidecar_rows = [references, groups, steps]
    original = SamHeader(contigs, metadata.get("header", ""))
    if metadata and _header_text(_rows_of(original)) == _header_text(sidecar_rows):
        return original, metadata["parts"]
    return SamHeader(contigs, _header_text(sidecar_rows)), metadata.get("parts")


def _read_sidecar(folder: Path, sidecar: _Sidecar) -> tuple[Rows, dict[str, Any]]:
    """Its records, and whatever mutstore wrote into its metadata."""
    path = next((folder / name for name in sidecar.files if (folder / name).is_file()), None)
    if path is None:
        if sidecar is _GROUPS:  # without them, libraries and samples would be merged
            raise InputError(folder, f"there is no {sidecar.files[0]}, which holds the read groups. Copy it too")
        return [], {}
    with path.open("rb") as file:
        try:
            reader = fastavro.reader(file)
            rows = [_with_current_names(sidecar, row) for row in reader]
            metadata = json.loads(reader.metadata.get(_METADATA_KEY, "{}"))
        except Exception as error:  # fastavro raises whatever its decoder meets
            raise InputError(path, f"the file is damaged or not Avro ({error}). Copy or make it again") from error
    key = next(iter(sidecar.tags))
    if not all(isinstance(row[key], str) and row[key] and row[key].isprintable() for row in rows):
        raise InputError(path, f"a record has no {key}, or one with a control character")
    return rows, metadata


def _with_current_names(sidecar: _Sidecar, row: Any) -> dict[str, Any]:
    return {
        name: next((row[spelling] for spelling in (name, *sidecar.older.get(name, ())) if spelling in row), None)
        for name in sidecar.tags
    }


def _header_text(rows: Sequence[Rows]) -> str:
    lines = ["@HD\tVN:1.6\tSO:unsorted"]
    for sidecar, records in zip(_SIDECARS, rows, strict=True):
        for row in records:
            known = [(tag, row[name]) for name, tag in sidecar.tags.items() if tag and row[name] not in (None, "")]
            lines.append("\t".join([sidecar.line, *(f"{tag}:{_sam_value(tag, value)}" for tag, value in known)]))
    return "\n".join([*lines, ""])


def _sam_value(tag: str, value: Any) -> str:
    if tag == "DT" and isinstance(value, int) and abs(value) < 6e13:  # within the years that Python knows
        return (_EPOCH + value * _MILLISECOND).isoformat()
    return re.sub(r"[\0-\x1f]", " ", str(value))
