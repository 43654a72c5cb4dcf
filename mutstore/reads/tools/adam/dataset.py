"""Reads and writes an ADAM dataset: a folder of Parquet files, called parts, with the header in Avro files."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mutstore.engine.output_parts import OutputPart, PartSaver, part_in_memory
from mutstore.errors import InputError, MutstoreError, UsageError, some_of
from mutstore.formats.output_files import atomic_folder
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.tools.adam._spelling import RowError
from mutstore.reads.tools.adam.header import NAMESPACE, REFERENCE_FILES, SIDECAR_FILES, read_sidecars, write_sidecars
from mutstore.reads.tools.adam.rows import DERIVED, OLDER_NAMES, REQUIRED, SCHEMA, HeaderNames, from_rows, to_rows
from mutstore.reads.tools.headers import with_order
from mutstore.reads.tools.stage import ReadStage, ToolRun

_PARQUET_COMPRESSION = 5  # a typical ratio, to guess the size of the records
_USUAL_RECORD = 250  # bytes: a row group states only its encoded size, which repeated values make small
_MOST_SPLITS_IN_GROUP = 8  # a split must also decode the rows of its group that precede it
_BYTES_AT_ONCE = 4 << 20
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata", "_partitionMap.avro")  # what Spark and ADAM also leave
_AVRO_TYPES = {pa.string(): "string", pa.int64(): "long", pa.int32(): "int", pa.bool_(): "boolean"}
_DICTIONARY_COLUMNS = [
    "referenceName",
    "mateReferenceName",
    "readGroupId",
    "readGroupSampleId",
    "cigar",
    "mappingQuality",
]


def is_adam(path: Path) -> bool:
    """Whether the folder is meant as a dataset, even an incomplete one. Just any Parquet file does not make it one."""
    return path.is_dir() and (
        any((path / name).is_file() for name in REFERENCE_FILES) or any(path.glob("part-*.parquet"))
    )


class _ParquetSplit(NamedTuple):
    part: Path
    metadata: pq.FileMetaData
    group: int
    rows: range  # of the group
    rows_before_group: int
    rows_at_once: int


def adam_stage(run: ToolRun, path: Path) -> ReadStage:
    """The path is a dataset's folder, or one of its parts."""
    folder = path if path.is_dir() else path.parent
    header, written_sizes = read_sidecars(folder)
    parts = _part_files(folder) if path.is_dir() else [path]
    if not parts:
        raise InputError(path, "this folder has no Parquet parts. Copy or make it again")
    sizes = {str(part.relative_to(folder)): part.stat().st_size for part in parts}
    if written_sizes and path.is_dir() and sizes.keys() < written_sizes.keys():
        lost = some_of([name for name in written_sizes if name not in sizes])
        raise InputError(path, f"it lacks {lost}. Copy or make it again, or name the parts that you want")
    if written_sizes and not sizes.items() <= written_sizes.items():  # another program has rewritten the rows
        header = with_order(header, "unsorted")

    def items() -> Iterator[_ParquetSplit]:
        with run.progress.task(f"Reading {path.name}") as advance:
            for done, part in enumerate(parts, 1):
                yield from _splits_of_part(part, run.split_size)
                advance(done / len(parts))

    return ReadStage(
        run, header, items, partial(_read_split, HeaderNames.of(header)), sum(sizes.values()) * _PARQUET_COMPRESSION
    )


def _part_files(folder: Path) -> list[Path]:
    """In the order of their numbers. As in Spark, names that begin with a dot or an underscore are not data."""
    parts = [
        path
        for path in folder.rglob("*")
        if (path.suffix.lower() == ".parquet" or path.name.startswith("part-"))
        and not any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        and not path.is_dir()
    ]
    return sorted(parts, key=lambda path: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), str(path)))


@contextmanager
def _reporting_damage(part: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(part, error.strerror or str(error)) from error
        raise InputError(part, f"the file is damaged or not ADAM Parquet ({error}). Copy or make it again") from error


def _splits_of_part(part: Path, split_size: int) -> Iterator[_ParquetSplit]:
    """Each row group is a split, or several if it is large."""
    with _reporting_damage(part), pq.ParquetFile(part) as file:
        metadata, columns = file.metadata, _current_column_names(file)
    if lacking := [name for name in REQUIRED if name not in columns.values()]:
        raise InputError(part, f"these are not whole ADAM alignments: they lack the columns {', '.join(lacking)}")
    before = 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if rows := group.num_rows:
            size = max(group.total_byte_size, rows * _USUAL_RECORD)
            count = min(size // (2 * split_size) + 1, _MOST_SPLITS_IN_GROUP, rows)
            for first, stop in pairwise(rows * n // count for n in range(count + 1)):
                yield _ParquetSplit(
                    part, metadata, number, range(first, stop), before, rows * _BYTES_AT_ONCE // size + 1
                )
        before += rows


def _current_column_names(file: pq.ParquetFile) -> dict[str, str]:
    """For each of the file's columns that records are made from, its name in ADAM's current schema."""
    present = file.schema_arrow.names
    current = {name: name for name in present} | {old: new for old, new in OLDER_NAMES.items() if new not in present}
    return {name: current[name] for name in present if current[name] in SCHEMA.names and current[name] not in DERIVED}


def _read_split(names: HeaderNames, split: _ParquetSplit) -> ReadBatch:
    records = []
    at = 0  # the row of the group that the next batch begins with
    with (
        _reporting_damage(split.part),
        pq.ParquetFile(
            split.part, metadata=split.metadata, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file,
    ):
        columns = _current_column_names(file)
        for rows in file.iter_batches(split.rows_at_once, [split.group], list(columns), use_threads=False):
            first = max(at, split.rows.start)
            in_split = rows[first - at : split.rows.stop - at]
            if len(in_split):
                current_names = [columns[name] for name in in_split.schema.names]
                try:
                    records.append(from_rows(names, in_split.rename_columns(current_names)))
                except RowError as error:
                    number = split.rows_before_group + first + error.args[0] + 1
                    raise InputError(split.part, f"record {number:,}: {error.args[1]}") from error
            at += len(rows)
            if at >= split.rows.stop:
                return ReadBatch.of(b"".join(records), len(names.contigs))
    raise InputError(split.part, "the file has fewer rows than it states. Copy or make it again")


def check_replaceable(path: Path) -> None:
    """Refuses a path that holds anything but an earlier dataset."""
    if path.exists() and not path.is_dir():
        raise UsageError(f"cannot write {path}: ADAM Parquet is a folder, and a file has that name")
    inside = sorted(path.iterdir()) if path.is_dir() else []
    is_dataset = any(entry.name in REFERENCE_FILES for entry in inside)
    if others := [
        entry.name for entry in inside if not (is_dataset and entry.is_file() and _is_dataset_file(entry.name))
    ]:
        raise UsageError(f"cannot replace {path}: it holds {some_of(others)}. Choose another name")


def _is_dataset_file(name: str) -> bool:
    name = name[1:].removesuffix(".crc") if name.startswith(".") else name  # Hadoop's checksums
    return name in SIDECAR_FILES or name in _MARKERS or (name.startswith("part-") and name.endswith(".parquet"))


def write_adam(stage: ReadStage, path: Path) -> None:
    """Writes a part for each split that has reads. Call `check_replaceable` on the path first."""
    names = HeaderNames.of(stage.header)
    records = 0
    sizes: dict[str, int] = {}
    with atomic_folder(path) as draft:

        def add(part: OutputPart) -> None:
            name = f"part-r-{len(sizes):05}.zstd.parquet"
            sizes[name] = part.size
            with (draft / name).open("wb") as file:
                part.append_to(file)

        try:
            for count, part in stage.map(partial(_encode_split, stage.run.engine.part_saver(stage.run.scratch), names)):
                records += count
                if count:
                    add(part)
        except RowError as error:
            number = records + error.args[0] + 1
            raise MutstoreError(f"cannot write record {number:,} to {path}: {error.args[1]}") from error
        if not sizes:  # a dataset without reads still needs a part
            add(part_in_memory(_parquet_bytes(SCHEMA.empty_table())))
        write_sidecars(draft, stage.header, sizes)
        (draft / "_SUCCESS").touch()


def _encode_split(save: PartSaver, names: HeaderNames, batch: ReadBatch) -> tuple[int, OutputPart]:
    return len(batch.records), save(_parquet_bytes(to_rows(names, batch)) if len(batch.records) else b"")


def _parquet_bytes(rows: pa.Table) -> bytes:
    fields = [{"name": column.name, "type": ["null", _AVRO_TYPES[column.type]], "default": None} for column in SCHEMA]
    avro = {"type": "record", "name": "Alignment", "namespace": NAMESPACE, "fields": fields}
    sink = pa.BufferOutputStream()
    pq.write_table(
        rows.replace_schema_metadata({"parquet.avro.schema": json.dumps(avro)}),  # ADAM picks its Java class by this
        sink,
        compression="zstd",
        use_dictionary=_DICTIONARY_COLUMNS,
        write_statistics=[
            column.name for column in SCHEMA if column.type != pa.string() or column.name in _DICTIONARY_COLUMNS
        ],
        write_page_checksum=True,
    )
    return bytes(sink.getvalue())
