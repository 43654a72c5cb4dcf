"""Opens BAM, CRAM and SAM files, told apart by their content, as slices of BAM records."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mutstore.errors import InputError
from mutstore.formats.files import open_bytes
from mutstore.genome.reference import Reference
from mutstore.reads import bgzf
from mutstore.reads.bgzf import Damage, FileSlice
from mutstore.reads.cram import CRAM_MAGIC, CramReference, write_reference
from mutstore.reads.header import BAM_MAGIC, read_header
from mutstore.reads.htslib import HtslibError, samtools
from mutstore.reads.slices import SLICE_SIZE, Alignments

_SORT_MEMORY = "256M"


@dataclass(frozen=True)
class AlignmentFile:
    """A file made ready to be opened, more than once if need be."""

    name: Path  # as the user gave it
    path: Path
    scratch: Path
    sliced_in_place: bool
    cram: CramReference | None

    @staticmethod
    def at(path: Path, reference: Reference, scratch: Path) -> "AlignmentFile":
        with _naming(path):
            readable = path
            head, content = _beginning(path)
            if not head.startswith(content) and not (bgzf.is_bgzf(head) and content == BAM_MAGIC):
                if bgzf.is_bgzf(head):
                    bgzf.check_end_marker(path)
                readable = _unpacked(path, scratch)
                head, content = _beginning(readable)
            if not content:
                raise InputError(path, "the file is empty")
            if bgzf.is_bgzf(head):
                bgzf.check_end_marker(readable)
            cram = write_reference(readable, reference, scratch) if content == CRAM_MAGIC else None
            return AlignmentFile(path, readable, scratch, bgzf.is_bgzf(head) and content == BAM_MAGIC, cram)

    @property
    def undecodable(self) -> Mapping[str, str]:
        """The contigs whose bases would come out wrong, and why."""
        return self.cram.refusals if self.cram else {}

    @contextmanager
    def open(self, *, sort: bool = False, workers: int = 1, slice_size: int = SLICE_SIZE) -> Iterator[Alignments]:
        """Read all the records inside the block. Damage met on the way is raised as an InputError."""
        opening = self._in_place(slice_size) if self.sliced_in_place and not sort else None
        with _naming(self.name, self.cram), opening or self._piped(sort, workers, slice_size) as alignments:
            yield alignments

    @contextmanager
    def _in_place(self, slice_size: int) -> Iterator[Alignments]:
        with self.path.open("rb") as file:
            header, first_bytes = read_header(file)
            reached = file.tell()

        def slices() -> Iterator[FileSlice]:
            nonlocal reached
            for piece in bgzf.file_slices(self.path, reached, slice_size):
                reached = piece.offset
                yield piece

        size = self.path.stat().st_size
        yield Alignments(header, first_bytes, slices(), lambda: reached / size)

    @contextmanager
    def _piped(self, sort: bool, workers: int, slice_size: int) -> Iterator[Alignments]:
        command = ["sort", "-m", _SORT_MEMORY, "-T", str(self.scratch / "sorting")] if sort else ["view"]
        if self.cram:
            command += ["--reference", str(self.cram.fasta), "--input-fmt-option", "decode_md=0"]
            command += [] if sort else ["-@", str(workers - 1)]
        with samtools([*command, "-u", "-O", "bam"], self.path, self.scratch) as output:
            header, first_bytes = read_header(output.stream)
            if self.cram:  # htslib replaces each length by that of the sequence it was given
                header = header._replace(contigs=tuple(self.cram.lengths.items()))
            yield Alignments(header, first_bytes, bgzf.stream_slices(output.stream, slice_size), output.share_read)


def _beginning(path: Path) -> tuple[bytes, bytes]:
    """The first bytes of a file as it is, and decompressed."""
    with open_bytes(path) as file, path.open("rb") as raw:
        return raw.read(18), file.stream.read(4)


def _unpacked(path: Path, scratch: Path) -> Path:
    with open_bytes(path) as file, (scratch / "unpacked").open("wb") as copy:
        shutil.copyfileobj(file.stream, copy)
    return scratch / "unpacked"


@contextmanager
def _naming(path: Path, cram: CramReference | None = None) -> Iterator[None]:
    try:
        yield
    except Damage as damage:
        log = damage.log if isinstance(damage, HtslibError) else ""
        if "no SQ lines" in log:
            raise InputError(path, "the file has no @SQ header lines. Write it with samtools view -h") from damage
        cause = cram and cram.explain(log)
        raise InputError(
            path, cause or f"the file is truncated or damaged ({damage}). Copy or make it again"
        ) from damage
