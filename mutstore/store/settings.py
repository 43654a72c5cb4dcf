"""What is fixed when a store is created: its reference, its depth threshold and its format."""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import zstandard

from mutstore.errors import DamagedStoreError, StoreError, UsageError, some_of
from mutstore.genome.annotation import Annotation
from mutstore.genome.pieces import DECOMPRESSION_ERRORS, digest_of
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.schema import FORMAT_VERSION
from mutstore.store.annotations import write_annotation
from mutstore.store.protocol import Store
from mutstore.store.records import ChunkKey

_SMALLEST_BIN, _BINS_WANTED = 1024, 32
_FIXED = ("min_depth", "bin_size", "annotation", "reference_sha256")


class NewerFormatError(StoreError):
    pass


@dataclass(frozen=True)
class Settings:
    store_id: str
    min_depth: int
    bin_size: int
    reference: Reference
    first_annotation: str  # the digest of the one that init was given

    def bin_of(self, position: int) -> int:
        return max(position - 1, 0) // self.bin_size

    def bins(self, start: int, stop: int) -> range:
        return range(self.bin_of(start), self.bin_of(stop) + 1)


def read_settings(store: Store, checked: bool = True) -> Settings:
    """`verify` reads them unchecked, to report their damage beside any other."""
    values = store.read_settings("store")
    found = values.get("format_version")
    if found is None:
        _refuse_unfinished_copy(store, values)
        raise StoreError(f"{store.address} was not finished. Run mutstore init on it again")
    if found.isdecimal() and int(found) > FORMAT_VERSION:
        raise NewerFormatError(
            f"{store.address} has format version {found}, and this mutstore knows only {FORMAT_VERSION}. "
            "Upgrade mutstore to open it"
        )
    if found not in map(str, range(1, FORMAT_VERSION + 1)):
        raise StoreError(f"{store.address} is damaged: no mutstore writes format '{found}'. Restore it from a backup")
    if checked and values.get("checksum") != _checksum(values):
        raise DamagedStoreError(store.address, "its settings fail their checksum")
    contigs = {name: json.loads(value) for name, value in store.read_settings("contigs").items()}
    in_order = sorted(contigs, key=lambda name: contigs[name]["order"])
    # Rows of an init that broke off and was rerun with another reference are not part of this one.
    lengths = {name: contigs[name]["length"] for name in in_order if contigs[name]["store_id"] == values["store_id"]}
    reference = Reference(lengths, partial(_read_region, store), store.read_settings("aliases"))
    return Settings(
        values["store_id"], int(values["min_depth"]), int(values["bin_size"]), reference, values.get("annotation", "")
    )


def write_settings(
    store: Store,
    contigs: Iterable[tuple[str, bytes]],
    aliases: Mapping[str, str],
    min_depth: int,
    annotation_of: Callable[[Reference], Annotation],
) -> bool:
    """Makes a store of empty tables. Returns False, having changed no data, if it already is that store."""
    existing = store.read_settings("store")
    fresh = "format_version" not in existing
    attempt = int(existing.get("init_attempt", 0)) + 1
    if fresh:
        _refuse_unfinished_copy(store, existing)
        store.write_settings("store", {"init_attempt": str(attempt)})
    store_id, digest = uuid.uuid4().hex, hashlib.sha256()
    lengths: dict[str, int] = {}
    compressor = zstandard.ZstdCompressor(1, write_checksum=True)

    def regions() -> Iterator[tuple[ChunkKey, bytes]]:
        for name, bases in contigs:
            lengths[name] = len(bases)
            digest.update(f">{name}\n".encode())
            digest.update(bases)
            for number, at in enumerate(range(0, len(bases), REGION_SIZE) if fresh else ()):
                yield region_key(name, number), compressor.compress(bases[at : at + REGION_SIZE])

    store.write_chunks(attempt, regions())
    if fresh:
        _check_aliases(Reference(lengths, partial(_read_region, store)), aliases)
        annotation = annotation_of(Reference(lengths, partial(_read_region, store), aliases))
        if annotation.genes:
            write_annotation(store, 0, annotation)
        described = {
            name: json.dumps({"length": length, "order": order, "store_id": store_id})
            for order, (name, length) in enumerate(lengths.items())
        }
        store.write_settings("contigs", described)
        store.write_settings("aliases", aliases)
        bin_size = min(max(1 << (sum(lengths.values()) // _BINS_WANTED).bit_length(), _SMALLEST_BIN), REGION_SIZE)
        values = {
            "store_id": store_id,
            "min_depth": str(min_depth),
            "bin_size": str(bin_size),
            "annotation": annotation.digest,
            "reference_sha256": digest.hexdigest(),
        }
        store.write_settings("store", values | {"checksum": _checksum(values)})
        store.write_settings("store", {"format_version": str(FORMAT_VERSION)})  # last: it marks the store as whole
        return True
    if read_settings(store).min_depth != min_depth or existing["reference_sha256"] != digest.hexdigest():
        raise StoreError(
            f"{store.address} already exists, with another reference or `min_depth=`. Choose another `store=`"
        )
    add_aliases(store, aliases)
    if annotation_of(read_settings(store).reference).digest not in ("", existing["annotation"]):
        raise StoreError(f"{store.address} already exists. To give it this annotation, use: mutstore annotate")
    return False


def settings_are_sound(store: Store) -> bool:
    values = store.read_settings("store")
    return values.get("checksum") == _checksum(values)


def _checksum(values: Mapping[str, str]) -> str:
    return digest_of(json.dumps([values.get(name) for name in _FIXED]).encode())


def _refuse_unfinished_copy(store: Store, values: Mapping[str, str]) -> None:
    if "origin" in values:
        raise StoreError(f"{store.address} is a copy that is not finished. Run the same mutstore copy again")


def add_aliases(store: Store, aliases: Mapping[str, str]) -> None:
    _check_aliases(read_settings(store).reference, aliases)
    store.write_settings("aliases", aliases)


def _check_aliases(reference: Reference, aliases: Mapping[str, str]) -> None:
    for alias, contig in aliases.items():
        if contig not in reference.lengths:
            raise UsageError(
                f"in the alias {alias}={contig}, the name after = must be a contig of the reference: "
                f"{some_of(list(reference.lengths)) or 'it has none'}"
            )
        if reference.resolve(alias) not in (None, contig):
            raise UsageError(f"{alias} already names the contig {reference.resolve(alias)}")


def region_key(contig: str, region: int) -> ChunkKey:
    return ChunkKey(f"reference:{contig}", 0, region)


def _read_region(store: Store, contig: str, region: int) -> str:
    (data,) = store.read_chunks([region_key(contig, region)])
    try:
        return zstandard.decompress(data or b"").decode()
    except (*DECOMPRESSION_ERRORS, UnicodeDecodeError) as error:
        raise DamagedStoreError(store.address, f"part of the reference contig {contig} is lost or changed") from error
