"""The tables on a sample's page. Each is one part of `mutstore show`, and reads no more than that part needs."""

from collections.abc import Callable, Iterator

from mutstore.errors import some_of
from mutstore.formats.table import Row, Table
from mutstore.query.analyses.history import sample_history
from mutstore.query.analyses.samples import CALL_COLUMNS, RESIDUE_COLUMNS, call_rows, residue_rows, unread_stretches
from mutstore.query.assessed import assessment_of
from mutstore.query.sample_lookup import find_sample, latest_record
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot

_SOURCE_COLUMNS = {
    "file": str,
    "kind": str,
    "contigs": str,
    "min_fraction": float,
    "options": str,
    "mutstore_version": str,
}


def _metadata(snapshot: Snapshot, record: SampleRecord) -> Iterator[Row]:
    yield from sorted(record.metadata.items())


def _quality(snapshot: Snapshot, record: SampleRecord) -> Iterator[Row]:
    return ((field, str(value)) for field, value in assessment_of(snapshot, record).items() if value is not None)


def _unread(snapshot: Snapshot, record: SampleRecord) -> Iterator[Row]:
    for contig, stretches in unread_stretches(snapshot, record).items():
        for start, stop in stretches.tolist():
            yield contig, start, stop, stop - start + 1


def _sources(_: Snapshot, record: SampleRecord) -> Iterator[Row]:
    for source in record.sources:
        options_set = (
            (name, value) for name, value in source.options.items() if value is not None and value is not False
        )
        options = ", ".join(name if value is True else f"{name} {value}" for name, value in options_set)
        contigs = some_of(list(source.contigs)) or None
        yield source.file, source.kind, contigs, source.min_fraction, options or None, source.mutstore_version


def _history(snapshot: Snapshot, record: SampleRecord) -> Iterator[Row]:
    return (tuple(event.values()) for event in sample_history(snapshot, record.name))


PARTS: dict[str, tuple[dict[str, type], Callable[[Snapshot, SampleRecord], Iterator[Row]]]] = {
    "metadata": ({"field": str, "value": str}, _metadata),
    "quality": ({"field": str, "value": str}, _quality),
    "mutations": (CALL_COLUMNS, call_rows),
    "amino_acids": (RESIDUE_COLUMNS, residue_rows),
    "unread": ({"contig": str, "start": int, "stop": int, "length": int}, _unread),
    "sources": (_SOURCE_COLUMNS, _sources),
    "history": ({"version": int} | dict.fromkeys(["time", "change", "what", "details", "reason"], str), _history),
}


def sample_table(snapshot: Snapshot, name: str, part: str) -> Table:
    """One of the `PARTS` of a sample. A withdrawn sample has only its history."""
    record = (latest_record if part == "history" else find_sample)(snapshot, name)
    columns, rows = PARTS[part]
    return Table(columns, lambda: rows(snapshot, record), (), snapshot.version)


def share_read(snapshot: Snapshot, record: SampleRecord) -> float:
    """The share of the reference at which the sample was read."""
    unread: int = sum(length for *_, length in _unread(snapshot, record))
    return 1 - unread / snapshot.reference.total_length
