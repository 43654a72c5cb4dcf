"""Finds the samples of a load that the store already holds under another name.

An earlier load may have stored a sample under its whole header, a placeholder or its file's name. Stored again under a
better name, it would count twice. So it keeps the old one.
"""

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


class FormerName(NamedTuple):
    """What an earlier load may have called a sample."""

    sample: str  # its name in this load
    label: str
    path: Path


def records_named(newest: Snapshot, names: Collection[str]) -> Iterator[SampleRecord]:
    """The stored records with these names, including withdrawn ones."""
    for group in in_record_batches(list(names)) if newest.version else ():
        yield from newest.find(group, with_withdrawn=True).values()


def stored_names(
    candidates: Iterable[FormerName], newest: Snapshot, spool: Spool, options: LoadOptions, notes: list[str]
) -> dict[str, list[str]]:
    """By sample, those of its former names that it has in the store. Doubtful cases are added to `notes`."""
    if not newest.version:
        return {}
    by_label: defaultdict[str, list[FormerName]] = defaultdict(list)
    for former in candidates:
        if former.label and former.label != former.sample:
            by_label[former.label].append(former)
    if not by_label:
        return {}

    names: defaultdict[str, list[str]] = defaultdict(list)
    names_the_sample = partial(_label_names_sample, newest.reference, options.name_pattern)
    never_loaded = by_label.keys() & listed_withdrawals(newest)  # these were withdrawn from stored files only
    withdrawn = [former for label in never_loaded for former in by_label[label] if names_the_sample(former)]
    for stored in records_named(newest, by_label):
        # A withdrawal's record has no content, so the record before it is compared.
        content = newest.history([stored.name])[-2:][0] if stored.withdrawn else stored
        formers = by_label[stored.name]
        same = next(
            (former for former in formers if names_the_sample(former) or _came_from(former, content, spool)), None
        )
        if same and stored.withdrawn:
            withdrawn.append(same)
        elif same:
            names[same.sample].append(stored.name)
        elif not stored.withdrawn and (paths := [former.path for former in formers if _has_file(stored, former.path)]):
            cause = f"The store has a sample called {stored.name}, from a file that was called {paths[0].name} too"
            notes.append(f"{cause}. If this load holds it under its true name, withdraw the old one.")

    # A withdrawn sample must not come back under its new name, unless `replace=True` asks for that or already has.
    if not options.replace:
        brought_back = {record.name for record in records_named(newest, {former.sample for former in withdrawn})}
        for former in withdrawn:
            if former.sample not in brought_back:
                names[former.sample].append(former.label)
    return names


def _label_names_sample(reference: Reference, pattern: str | None, former: FormerName) -> bool:
    """A label that does not contain the sample's name, such as Sample1, may have been any sample's."""
    name = sample_name_in(former.label, reference, pattern) or isolate_in_title(former.label)
    return name == former.sample or bool(name and _contains_name(former.label, former.sample))


def _came_from(former: FormerName, stored: SampleRecord, spool: Spool) -> bool:
    """Whether the stored sample came from this file: one with its name, and named for it or with equal content."""
    if not _has_file(stored, former.path):
        return False
    if _contains_name(former.path.name, former.sample):
        return True
    layer = Layer.SEQUENCE if any(piece.layer is Layer.SEQUENCE for piece in stored.pieces) else Layer.CALLS
    piece_keys = {piece[:4] for piece in stored.pieces if piece.layer is layer}
    return bool(piece_keys) and piece_keys <= {piece[:4] for piece in spool.pieces(former.sample)}


def _has_file(stored: SampleRecord, path: Path) -> bool:
    return any(source.file == path.name for source in stored.sources)


def _contains_name(text: str, name: str) -> bool:
    """Whether each field of the name occurs in the text, with no letter or digit directly before or after it."""
    return all(_contains_word(text, field) for field in name.split("|"))


def _contains_word(text: str, word: str) -> bool:
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum():
            return True
        start = text.find(word, start + 1)
    return False
