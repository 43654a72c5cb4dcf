"""Finds the samples that a store already holds under a whole header, a placeholder or their file's name."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mutstore.formats.fasta import isolate_in_title
from mutstore.genome.pieces import Layer
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.sample_names.labels import sample_name_in
from mutstore.loaders.steps.spool import Spool
from mutstore.store.records import SampleRecord
from mutstore.store.snapshot import Snapshot, in_record_batches
from mutstore.store.withdrawals import listed_withdrawals


class OtherName(NamedTuple):
    """What an earlier load may have called a sample."""

    sample: str
    label: str
    path: Path


def records_named(newest: Snapshot, names: Collection[str]) -> Iterator[SampleRecord]:
    """Withdrawn ones too."""
    for group in in_record_batches(list(names)) if newest.version else ():
        yield from newest.find(group, with_withdrawn=True).values()


def stored_names(
    others: Iterable[OtherName], newest: Snapshot, spool: Spool, options: LoadOptions, notes: list[str]
) -> dict[str, list[str]]:
    """By sample, the other names that it has in the store. Under a new one it would count twice."""
    by_label: defaultdict[str, list[OtherName]] = defaultdict(list)
    for other in others if newest.version else ():
        if other.label and other.label != other.sample:
            by_label[other.label].append(other)
    names: defaultdict[str, list[str]] = defaultdict(list)
    is_spelled = partial(_is_spelled, newest.reference, options.name_pattern)
    # These were withdrawn from stored files, and never loaded.
    listed = by_label.keys() & listed_withdrawals(newest) if by_label else ()
    withdrawn = [other for label in listed for other in by_label[label] if is_spelled(other)]
    for stored in records_named(newest, by_label):
        # A withdrawal does not say what was withdrawn.
        held = newest.history([stored.name])[-2:][0] if stored.withdrawn else stored
        same = next(
            (other for other in by_label[stored.name] if is_spelled(other) or _came_from(other, held, spool)), None
        )
        if same and stored.withdrawn:
            withdrawn.append(same)
        elif same:
            names[same.sample].append(stored.name)
        elif not stored.withdrawn and (alike := [o.path for o in by_label[stored.name] if _has_file(stored, o.path)]):
            cause = f"The store has a sample called {stored.name}, from a file that was called {alike[0].name} too"
            notes.append(f"{cause}. If this load holds it under its true name, withdraw the old one.")
    # It stays withdrawn under its new name as well, until --replace brings it back as that.
    loaded_since = {record.name for record in records_named(newest, {other.sample for other in withdrawn})}
    for other in () if options.replace else withdrawn:
        if other.sample not in loaded_since:
            names[other.sample].append(other.label)
    return names


def _is_spelled(reference: Reference, pattern: str | None, other: OtherName) -> bool:
    """A label that does not spell the sample's name, such as Sample1, may have been any sample's."""
    name = sample_name_in(other.label, reference, pattern) or isolate_in_title(other.label)
    return name == other.sample or bool(name and _spells(other.label, other.sample))


def _came_from(other: OtherName, stored: SampleRecord, spool: Spool) -> bool:
    if not _has_file(stored, other.path):
        return False
    if _spells(other.path.name, other.sample):
        return True
    layer = Layer.SEQUENCE if any(piece.layer is Layer.SEQUENCE for piece in stored.pieces) else Layer.CALLS
    digests = {piece[:4] for piece in stored.pieces if piece.layer is layer}
    return bool(digests) and digests <= {piece[:4] for piece in spool.pieces(other.sample)}


def _has_file(stored: SampleRecord, path: Path) -> bool:
    return any(source.file == path.name for source in stored.sources)


def _spells(text: str, name: str) -> bool:
    """All the name's fields are among the text's words."""
    return all(
        any(not (text[at - 1 : at].isalnum() or text[at + len(field) :][:1].isalnum()) for at in _starts(text, field))
        for field in name.split("|")
    )


def _starts(text: str, part: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)
