"""What `init` takes from the data sets that it is given: names for their contigs, their place in a store, and genes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError, some_of
from mutstore.formats.annotation.reader import NoGenesError, read_annotation_file
from mutstore.genome.annotation import Annotation
from mutstore.genome.reference import Reference
from mutstore.quality.dataset import Dataset
from mutstore.quality.dataset_files import read_dataset
from mutstore.scratch import working_folder

_SEGMENT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,15}")
_SEQUENCE_REGION = re.compile(r"(?i)^(##sequence-region\s+)\S+")


class GivenDataset(NamedTuple):
    path: Path
    dataset: Dataset
    reference_name: str
    bases: str
    genes: str | None  # as GFF3
    notes: list[str]


def read_datasets(paths: Iterable[Path]) -> list[GivenDataset]:
    by_bases: dict[str, GivenDataset] = {}
    for path in paths:
        files = read_dataset(path)
        name, bases = files.reference
        if bases in by_bases:
            raise InputError(path, f"it has the same reference as {by_bases[bases].path}. A contig takes one data set")
        by_bases[bases] = GivenDataset(path, files.dataset, name, bases, files.annotation, files.notes)
    return list(by_bases.values())


def contig_names(given: Sequence[GivenDataset]) -> list[str]:
    """For a new store. Segments are named by the word in which their data sets' names differ, such as HA and NA."""
    words = [own.dataset.name.split() for own in given]
    shared = set.intersection(*map(set, words))
    segments = [" ".join(word for word in own if word not in shared) for own in words]
    if all(map(_SEGMENT_NAME.fullmatch, segments)) and len(set(segments)) == len(given):
        return segments
    names = [own.reference_name for own in given]
    return names if len(set(names)) == len(names) else [f"{name}_{number}" for number, name in enumerate(names, 1)]


def by_contig(
    given: Sequence[GivenDataset], lengths: Mapping[str, int], bases_of: Callable[[str], str]
) -> dict[str, GivenDataset]:
    """Finds the contig that has each data set's bases, whatever its name."""
    placed = {}
    for own in given:
        as_long = [contig for contig, length in lengths.items() if length == len(own.bases)]
        if not (equal := [contig for contig in as_long if bases_of(contig) == own.bases]):
            raise InputError(own.path, f"{_difference(own, as_long, lengths, bases_of)}. Nothing was changed")
        placed[own.reference_name if own.reference_name in equal else equal[0]] = own
    return placed


def other_names(placed: Mapping[str, GivenDataset], taken: Iterable[str]) -> dict[str, str]:
    """The names that the data sets have for the contigs, as aliases, where they are free."""
    names = [*taken, *(own.reference_name for own in placed.values())]
    return {own.reference_name: contig for contig, own in placed.items() if names.count(own.reference_name) == 1}


def genes_of(placed: Mapping[str, GivenDataset], reference: Reference) -> tuple[Annotation, list[str]]:
    """The genes of all the data sets as one annotation, and notes for the user."""
    rows = [(own, row) for contig, own in placed.items() if own.genes for row in _rows_on(contig, own.genes)]
    if not rows:
        return Annotation(reference, ()), []
    with working_folder() as folder:
        path = folder / "genome_annotation.gff3"
        path.write_text("".join(f"{row}\n" for _, row in rows), encoding="utf-8")
        try:
            return read_annotation_file(path, reference)
        except NoGenesError:
            return Annotation(reference, ()), []
        except InputError as error:
            own = rows[min(error.line or 1, len(rows)) - 1][0]
            raise InputError(own.path, f"in its annotation, {error.cause}") from error


def _rows_on(contig: str, gff: str) -> Iterator[str]:
    """Nextclade pays no heed to the first column, so it may hold any name, or a dot."""
    yield "##gff-version 3"
    for line in gff.partition("##FASTA")[0].splitlines():
        if line.startswith("#") or "\t" not in line:
            yield _SEQUENCE_REGION.sub(lambda match: match[1] + contig, line)
        else:
            yield contig.replace("%", "%25") + line[line.index("\t") :]


def _difference(
    own: GivenDataset, as_long: list[str], lengths: Mapping[str, int], bases_of: Callable[[str], str]
) -> str:
    start = f"it is a data set for another reference: {own.reference_name}"
    if as_long:
        differing = sum(ours != theirs for ours, theirs in zip(bases_of(as_long[0]), own.bases, strict=True))
        return f"{start} differs from {as_long[0]} at {differing:,} of its bases"
    contigs = (
        some_of([f"{contig} has {length:,}" for contig, length in lengths.items()]) or "the store has no reference"
    )
    return f"{start} has {len(own.bases):,} bases, and {contigs}"
