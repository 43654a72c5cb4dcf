"""Opens BAM, CRAM and SAM files, told apart by their content, as slices of BAM records."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property
from pathlib import Path

from mutstore.engine.pool import Engine
from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import open_bytes
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.reads.bam import bgzf, cram_containers
from mutstore.reads.bam.bgzf import Damage, FileSlice, OffsetRange
from mutstore.reads.bam.cram_reference import CRAM_MAGIC, CramReference, name_prefix, write_reference
from mutstore.reads.bam.header import BAM_MAGIC, SamHeader, header_lines, read_header
from mutstore.reads.bam.htslib import HtslibError, samtools
from mutstore.reads.bam.index import BamIndex, index_beside
from mutstore.reads.bam.splitting import (
    SLICE_SIZE,
    AlignmentReader,
    CramSlice,
    FileSplit,
    bam_splits,
    cram_splits,
    group_containers,
)
from mutstore.scratch import working_folder

_SORT_MEMORY = "256M"
_EVERY_CRAM_FIELD = 0x1FFF


class CramField(IntFlag):
    """Parts of a record that the CRAM decoder can be told to skip, by htslib's numbers."""

    NONE = 0
    NAME = 0x1
    BASES = 0x200
    QUALITIES = 0x400
    TAGS = 0x1800


@dataclass(frozen=True)
class AlignmentFile:
    """A BAM, CRAM or SAM file. Make one with `at`, call `prepared`, and then `open` it as often as needed."""

    name: Path  # as the user gave it
    path: Path  # what is read, which may be a copy in the scratch folder
    scratch: Path
    sliced_in_place: bool  # true of a BAM, which workers read directly; anything else is decoded by samtools
    is_cram: bool
    cram: CramReference | None = None
    cram_header: SamHeader | None = None
    name_prefix: str = ""  # for the reads of a CRAM that was stored without names
    ranges: list[OffsetRange] | None = None  # of a BAM that is not read whole

    @staticmethod
    def at(path: Path, scratch: Path) -> "AlignmentFile":
        """A file that is compressed in another way than BAM's is first unpacked into the scratch folder."""
        with reporting_damage(path):
            readable = path
            head, magic = _first_bytes(path)
            is_compressed = not head.startswith(magic)
            if is_compressed and not _is_bam(head, magic):
                if bgzf.is_bgzf(head):
                    bgzf.check_end_marker(path)
                readable = _unpack(path, scratch)
                head, magic = _first_bytes(readable)
            if not magic:
                raise InputError(path, "the file is empty")
            if bgzf.is_bgzf(head):
                bgzf.check_end_marker(readable)
            return AlignmentFile(path, readable, scratch, _is_bam(head, magic), magic == CRAM_MAGIC)

    @cached_property
    def header(self) -> SamHeader:
        with reporting_damage(self.name):
            if self.sliced_in_place:
                with self.path.open("rb") as file:
                    return read_header(file)[0]
            with samtools(["view", "-H"], self.path, self.scratch) as output:
                text = output.stream.read().decode(errors="replace")
        return SamHeader(tuple((line["SN"], int(line["LN"])) for line in header_lines(text, "@SQ")), text)

    def restricted_to(self, split: FileSplit) -> "AlignmentFile":
        """One of `file_splits`, as a file. It must then be `prepared` without its index."""
        if self.path.stat().st_size != split.file_size:
            raise InputError(self.name, "the file has changed since it was first read. Register it again")
        if split.offsets:
            return replace(self, ranges=[split.offsets])
        copy = self.scratch / "split.cram"
        cram_containers.copy_containers(self.path, split.containers, copy)
        return replace(self, path=copy)

    def prepared(
        self, reference: Reference, regions: Mapping[int, Intervals] | None = None, *, use_index: bool = False
    ) -> "AlignmentFile":
        """The file with its CRAM reference, cut down to the regions where that is quick. Other records may remain.

        With `use_index`, an index beside the file must be its own, whether or not it is needed.
        """
        index = self._index_beside() if use_index else None
        with reporting_damage(self.name):
            if self.is_cram:
                return self._prepared_cram(reference, regions, index)
            if not index:
                return self
            bam_index = BamIndex(self.path, index)
            return self if regions is None else replace(self, ranges=bam_index.ranges(regions))

    def _index_beside(self) -> Path | None:
        if self.path != self.name:
            return None
        if self.is_cram:
            return index_beside(self.name, ".crai")
        return index_beside(self.name, ".csi", ".bai") if self.sliced_in_place else None

    def _prepared_cram(
        self, reference: Reference, regions: Mapping[int, Intervals] | None, index: Path | None
    ) -> "AlignmentFile":
        containers = cram_containers.read_containers(self.path)
        if index:
            cram_containers.check_index(self.name, index, containers)
        needed = containers if regions is None else cram_containers.containers_touching(containers, regions)
        path = self.path
        if len(needed) < len(containers):
            path = self.scratch / "regions.cram"
            cram_containers.copy_containers(self.path, needed, path)
        cram = write_reference(self.header, needed, reference, regions, self.scratch)
        return replace(self, path=path, cram=cram, cram_header=self.header, name_prefix=name_prefix(self.path))

    @property
    def undecodable(self) -> Mapping[str, str]:
        """The contigs whose bases would come out wrong, and why."""
        return self.cram.refusals if self.cram else {}

    @property
    def doubts(self) -> list[str]:
        """A note if a CRAM seems to have been aligned to another reference.

        A CRAM that holds its own bases decodes with any reference, so only its header's checksums can show that.
        """
        if not (self.cram and self.cram.mismatched):
            return []
        with reporting_damage(self.name):
            # On the other contigs htslib checks each slice, and a header that disagrees is merely out of date.
            unchecked = cram_containers.self_contained_contigs(self.path)
        names = [name for number, name in self.cram.mismatched.items() if number in unchecked]
        if not names:
            return []
        cause = f"its header gives contig {some_of(names)} another MD5 checksum than the reference has"
        return [f"{self.name}: {cause}. Check that the reads were aligned to this reference."]

    @contextmanager
    def open(
        self,
        engine: Engine | None = None,
        *,
        sort: bool = False,
        slice_size: int = SLICE_SIZE,
        skipping: CramField = CramField.NONE,
        with_md: bool = False,
    ) -> Iterator[AlignmentReader]:
        """Read all the records inside the `with` block. Damage met on the way is raised as an InputError.

        The engine that will read the slices decides how a CRAM is decoded: by one samtools with a thread for each
        worker or, if sending records is costly, by each worker for its own slice. `with_md` computes the MD and NM
        tags that a CRAM leaves out, as samtools does.
        """
        opening: AbstractContextManager[AlignmentReader]
        if self.sliced_in_place and not sort:
            opening = self._read_in_place(slice_size)
        elif self.is_cram and engine and engine.sending_is_costly and not sort:
            opening = self._read_by_container(self._command(False, 1, skipping, with_md), slice_size)
        else:
            threads = engine.workers if engine else 1
            opening = self._read_from_pipe(self._command(sort, threads, skipping, with_md), slice_size)
        with reporting_damage(self.name, self.cram), opening as reader:
            yield reader

    @contextmanager
    def _read_in_place(self, slice_size: int) -> Iterator[AlignmentReader]:
        with self.path.open("rb") as file:
            header, first_bytes = read_header(file)
            after_header = (file.tell() << 16, self.path.stat().st_size << 16)
        ranges = [after_header] if self.ranges is None else self.ranges
        total_size = sum(map(bgzf.compressed_size, ranges))
        size_read = 0

        def slices() -> Iterator[FileSlice]:
            nonlocal size_read
            for begin, end in ranges:
                for file_slice in bgzf.file_slices(self.path, begin, end, slice_size):
                    yield file_slice
                    size_read += file_slice.size

        def share_read() -> float:
            return min(size_read / (total_size + 1), 1)

        is_whole = self.ranges is None
        yield AlignmentReader(header, first_bytes if is_whole else b"", slices(), share_read, is_whole)

    def _read_by_container(self, command: list[str], slice_size: int) -> AbstractContextManager[AlignmentReader]:
        containers = cram_containers.read_containers(self.path)
        offset_reached = 0

        def slices() -> Iterator[CramSlice]:
            nonlocal offset_reached
            for group in group_containers(containers, slice_size):
                yield CramSlice(self.path, group, command, self.scratch)
                offset_reached = group[-2].offset

        def share_read() -> float:
            return offset_reached / containers[-1].offset

        header = self.cram_header or self.header
        return nullcontext(AlignmentReader(header, b"", slices(), share_read, reads_every_record=False))

    @contextmanager
    def _read_from_pipe(self, command: list[str], slice_size: int) -> Iterator[AlignmentReader]:
        with samtools(command, self.path, self.scratch) as output:
            header, first_bytes = read_header(output.stream)
            if self.cram_header:  # htslib replaces each length by that of the sequence it was given
                header = header._replace(contigs=self.cram_header.contigs)
            slices = bgzf.stream_slices(output.stream, slice_size)
            is_in_file_order = command[0] == "view" and not self.is_cram
            yield AlignmentReader(header, first_bytes, slices, output.share_read, is_in_file_order, is_piped=True)

    def _command(self, sort: bool, threads: int, skipping: CramField, with_md: bool) -> list[str]:
        """The samtools arguments that turn this file into uncompressed BAM."""
        command = ["sort", "-m", _SORT_MEMORY, "-T", str(self.scratch / "sorting")] if sort else ["view"]
        if self.cram:
            # htslib checks the reference only as it decodes bases, so they stay unless it is known to be right.
            if self.cram.unproven:
                skipping &= ~CramField.BASES
            command += ["--reference", str(self.cram.fasta), "--input-fmt-option", f"decode_md={int(with_md)}"]
            command += ["--input-fmt-option", f"name_prefix={self.name_prefix}"]
            if skipping:
                command += ["--input-fmt-option", f"required_fields={_EVERY_CRAM_FIELD - skipping}"]
            if not sort:
                command += ["-@", str(threads - 1)]
        return [*command, "-u", "-O", "bam"]


def file_splits(path: Path, size: int, regions: Mapping[int, Intervals] | None = None) -> Sequence[FileSplit | None]:
    """Splits of about `size` bytes that hold every record that touches the regions. None stands for the whole file."""
    head, magic = _first_bytes(path)
    is_bam = _is_bam(head, magic)
    if path.stat().st_size <= size or not (is_bam or head.startswith(CRAM_MAGIC)):
        return [None]
    with working_folder() as scratch, reporting_damage(path):
        file = AlignmentFile.at(path, scratch)
        if not is_bam:
            return list(cram_splits(path, regions, size))
        ranges = file.prepared(Reference.from_sequences({}), regions, use_index=True).ranges
        return list(bam_splits(path, len(file.header.contigs), ranges, size))


def _first_bytes(path: Path) -> tuple[bytes, bytes]:
    """The first bytes of a file as it is stored, and the first four once it is decompressed."""
    with open_bytes(path) as file, path.open("rb") as raw:
        return raw.read(bgzf.BLOCK_HEADER_SIZE), file.stream.read(4)


def _is_bam(head: bytes, magic: bytes) -> bool:
    return bgzf.is_bgzf(head) and magic == BAM_MAGIC


def _unpack(path: Path, scratch: Path) -> Path:
    with open_bytes(path) as file, (scratch / "unpacked").open("wb") as copy:
        shutil.copyfileobj(file.stream, copy)
    return scratch / "unpacked"


@contextmanager
def reporting_damage(path: Path, cram: CramReference | None = None) -> Iterator[None]:
    """Turns `Damage` into an InputError that names the file and says what to do."""
    try:
        yield
    except Damage as damage:
        log = damage.log if isinstance(damage, HtslibError) else ""
        if "no SQ lines" in log:
            raise InputError(path, "the file has no @SQ header lines. Write it with samtools view -h") from damage
        if "Positional data is too large" in log:
            raise InputError(path, "a position lies above 2,147,483,647. Split the longest contigs") from damage
        cause = cram.explain(log) if cram else None
        cause = cause or f"the file is truncated or damaged ({damage}). Copy or make it again"
        raise InputError(path, cause) from damage
