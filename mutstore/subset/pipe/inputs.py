"""What a pipe reads: each stored file, and the VCF that is built for samples that no file holds."""

import io
from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import BinaryIO, NamedTuple

from mutstore.files.dimensions import read_dimensions
from mutstore.files.fetching import fetch_vcf
from mutstore.store.protocol import Store
from mutstore.store.settings import StoreSettings
from mutstore.store.snapshot import Snapshot
from mutstore.subset.plan import Choice, Region

BUILT = "the samples built from stored calls"


class Input(NamedTuple):
    name: str
    columns: list[str]
    samples: list[str]  # those of the columns that are not withdrawn
    selected: list[str]
    contigs: list[str]
    write: Callable[[Sequence[Region] | None, BinaryIO], object]


def inputs_of(store: Store, settings: StoreSettings, choice: Choice, withdrawn: Set[str]) -> list[Input]:
    dimensions = read_dimensions(store, [source.file for source in choice.sources])
    inputs = [
        Input(file.name, own.samples, staying, staying if choice.every_sample else selected, own.contigs, write)
        for (file, selected), own in zip(choice.sources, dimensions, strict=True)
        for staying in [[name for name in own.samples if name not in withdrawn]]
        for write in [partial(fetch_vcf, store, file)]
    ]
    if choice.built:
        build = partial(_write_built, Snapshot(store, settings, choice.version), choice.built)
        inputs.append(Input(BUILT, choice.built, choice.built, choice.built, list(settings.reference.lengths), build))
    return inputs


def _write_built(snapshot: Snapshot, names: list[str], regions: Sequence[Region] | None, out: BinaryIO) -> None:
    from mutstore.subset.built import write_built_vcf  # it brings in the query layer, which files alone do not need

    with io.TextIOWrapper(out, encoding="utf-8") as text:
        write_built_vcf(snapshot, names, regions, text)
