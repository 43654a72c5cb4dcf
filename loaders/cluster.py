"""What differs when workers are on other machines: they need the reference as a file, and the way into Cassandra."""

import json
import os
import pickle
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zstandard

from mutstore.genome.reference import Reference
from mutstore.store.config import cassandra_option, read_config

_OPTION = "MUTSTORE_CASSANDRA_"


def copied_reference(reference: Reference, path: Path) -> Reference:
    """One that opens no store when it is unpickled. Another machine must not so much as read an embedded one."""
    places = {}
    with path.open("wb") as file:
        for contig in reference.lengths:
            for region in reference.regions(contig):
                bases = reference.fetch(contig, *reference.bounds(contig, region)).encode()
                places[contig, region] = file.tell(), file.write(zstandard.compress(bases, 1))
    return Reference(reference.lengths, _Regions(path, places), reference.aliases)


@dataclass(frozen=True)
class _Regions:
    path: Path
    places: dict[tuple[str, int], tuple[int, int]]

    def __call__(self, contig: str, region: int) -> str:
        offset, size = self.places[contig, region]
        with self.path.open("rb") as file:
            return zstandard.decompress(os.pread(file.fileno(), size, offset)).decode()


def with_cassandra_login(function: Callable[[Any], Any], path: Path) -> Callable[[Any], Any]:
    """The function, which holds a store, made to connect with this process's Cassandra options wherever it runs.

    Spark may send a task in the clear and keep it on disk, and a killed load leaves its scratch folder. So the options
    are split by a one-time pad: `path` gets one half and the task the other, and neither tells anything alone.
    """
    names = {name.removeprefix(_OPTION).lower() for name in os.environ if name.startswith(_OPTION)}
    names |= read_config().get("cassandra", {}).keys()
    options = json.dumps({_OPTION + name.upper(): cassandra_option(name) for name in names}).encode()
    pad = secrets.token_bytes(len(options))
    path.touch(mode=0o600)
    path.write_bytes(_padded(options, pad))
    return _LoggedIn(pickle.dumps(function), path, pad)


@dataclass(frozen=True)
class _LoggedIn:
    pickled: bytes = field(repr=False)  # a store connects as it is unpickled
    path: Path
    pad: bytes = field(repr=False)

    def __call__(self, item: Any) -> Any:
        with _environment(json.loads(_padded(self.path.read_bytes(), self.pad))):
            function = pickle.loads(self.pickled)
        return function(item)


def _padded(data: bytes, pad: bytes) -> bytes:
    return bytes(one ^ other for one, other in zip(data, pad, strict=True))


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
