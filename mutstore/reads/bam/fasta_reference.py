"""A FASTA file as the reference of a CRAM, for commands that have no store."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.genome.reference import REGION_SIZE, Reference


class _FastaReference(Reference):
    def __init__(self, path: Path | None, lengths: Mapping[str, int], file: Any) -> None:
        super().__init__(lengths, lambda name, n: str(file.fetch(name, n * REGION_SIZE, (n + 1) * REGION_SIZE)).upper())
        self._path = path

    def unknown_contig(self, name: str, length: int | None = None) -> str:
        lack = f"{self._path} has no contig {name}" if self._path else "a CRAM cannot be read without its reference"
        return f"{lack}. Give `reference=` the FASTA that the reads were aligned to"


@contextmanager
def fasta_reference(path: Path | None, scratch: Path) -> Iterator[Reference]:
    """A reference of no contigs if there is no file. Nothing is written beside the file."""
    if path is None:
        yield _FastaReference(None, {}, None)
        return
    import pysam

    with pysam.FastaFile(str(indexed_fasta(path, scratch))) as file:
        yield _FastaReference(path, dict(zip(file.references, file.lengths, strict=True)), file)


def indexed_fasta(path: Path, scratch: Path) -> Path:
    """A link to the file or a plain copy of it, with an index."""
    import pysam

    own, index = scratch / "given.fa", Path(f"{path}.fai")
    with open_bytes(path) as content, path.open("rb") as raw:
        if raw.read(1) == b">":
            own.symlink_to(path.resolve())
            if index.is_file() and index.stat().st_mtime >= path.stat().st_mtime:
                shutil.copyfile(index, f"{own}.fai")
        else:
            with own.open("wb") as copy:
                shutil.copyfileobj(content.stream, copy)
    verbosity = pysam.set_verbosity(0)
    try:
        pysam.FastaFile(str(own)).close()
    except (OSError, ValueError) as error:
        raise InputError(path, "this is not FASTA with lines of even length, which the reference must be") from error
    finally:
        pysam.set_verbosity(verbosity)
    return own
