"""Opens BAM, CRAM and SAM files, told apart by their content, as slices of BAM records."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property
from pathlib import Path

from mutstore.errors import InputError, some_of
from mutstore.formats.input_files import open_bytes
from mutstore.genome.intervals import Intervals
from mutstore.genome.reference import Reference
from mutstore.reads.bam import bgzf, cram_containers
from mutstore.reads.bam.bgzf import Damage, FileSlice
from mutstore.reads.bam.cram_reference import CRAM_MAGIC, CramReference, name_prefix, write_reference
from mutstore.reads.bam.header import BAM_MAGIC, SamHeader, header_lines, read_header
from mutstore.reads.bam.htslib import HtslibError, samtools
from mutstore.reads.bam.index import BamIndex, index_beside
from mutstore.reads.bam.splitting import SLICE_SIZE, AlignmentReader, CramSlice, group_containers

_SORT_MEMORY = "256M"
_EVERY_FIELD = 0x1FFF


class CramField(IntFlag):
    """What a CRAM need not decode, by htslib's numbers."""

    NONE = 0
    NAME = 0x1
    BASES = 0x200
    QUALITIES = 0x400
    TAGS = 0x1800


@dataclass(frozen=True)
class AlignmentFile:
    """A file made ready to be opened, more than once if need be: by `at`, and then `prepared`."""

    name: Path  # as the user gave it
    path: Path
    scratch: Path
    sliced_in_place: bool
    is_cram: bool
    cram: CramReference | None = None
    cram_header: SamHeader | None = None
    name_prefix: str = ""  # of a CRAM's nameless reads
    ranges: list[tuple[int, int]] | None = None  # the virtual offsets to read, if not all

    @staticmethod
    def at(path: Path, scratch: Path) -> "AlignmentFile":
        with reporting_damage(path):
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
            return AlignmentFile(
                path, readable, scratch, bgzf.is_bgzf(head) and content == BAM_MAGIC, content == CRAM_MAGIC
            )

    @cached_property
    def header(self) -> SamHeader:
        with reporting_damage(self.name):
            if self.sliced_in_place:
                with self.path.open("rb") as file:
                    return read_header(file)[0]
            with samtools(["view", "-H"], self.path, self.scratch) as output:
                text = output.stream.read().decode(errors="replace")
        return SamHeader(tuple((line["SN"], int(line["LN"])) for line in header_lines(text, "@SQ")), text)

    def prepared(
        self, reference: Reference, regions: Mapping[int, Intervals] | None = None, *, use_index: bool = False
    ) -> "AlignmentFile":
        """With its CRAM reference, and cut down as far as is quick to the records that touch the regions.

        With `use_index`, an index beside the file must be its own, whether or not it is needed.
        """
        suffixes = (".crai",) if self.is_cram else (".csi", ".bai") if self.sliced_in_place else ()
        index = index_beside(self.name, *suffixes) if use_index and self.path == self.name else None
        with reporting_damage(self.name):
            if not self.is_cram:
                found = index and BamIndex(self.path, index)
                return replace(self, ranges=found.ranges(regions)) if found and regions is not None else self
            path, every = self.path, cram_containers.read_containers(self.path)
            if index:
                cram_containers.check_index(self.name, index, every)
            needed = every if regions is None else cram_containers.containers_touching(every, regions)
            if len(needed) < len(every):
                cram_containers.copy_containers(self.path, needed, path := self.scratch / "regions.cram")
            cram = write_reference(self.header, needed, reference, regions, self.scratch)
            return replace(self, path=path, cram=cram, cram_header=self.header, name_prefix=name_prefix(self.path))

    @property
    def undecodable(self) -> Mapping[str, str]:
        """The contigs whose bases would come out wrong, and why."""
        return self.cram.refusals if self.cram else {}

    @property
    def doubts(self) -> list[str]:
        """A CRAM that holds its own bases decodes with any reference, so only its header can show a wrong one."""
        if not (self.cram and self.cram.unlike):
            return []
        with reporting_damage(self.name):
            unchecked = cram_containers.self_contained_contigs(
                self.path
            )  # elsewhere the slices show whether the header is stale
        names = [name for number, name in self.cram.unlike.items() if number in unchecked]
        cause = f"its header gives contig {some_of(names)} another MD5 checksum than the reference has"
        return [f"{self.name}: {cause}. Check that the reads were aligned to this reference."] if names else []

    @contextmanager
    def open(
        self,
        *,
        sort: bool = False,
        workers: int = 1,
        slice_size: int = SLICE_SIZE,
        skipping: CramField = CramField.NONE,
        with_md: bool = False,
        apart: bool = False,
    ) -> Iterator[AlignmentReader]:
        """Read all the records inside the block. Damage met on the way is raised as an InputError.

        `with_md` computes the MD and NM tags that a CRAM leaves out, as samtools does. With `apart`, whoever takes
        a slice of a CRAM decodes it: that costs a process for each, and keeps the records away from the caller.
        """
        opening: AbstractContextManager[AlignmentReader]
        if self.sliced_in_place and not sort:
            opening = self._in_place(slice_size)
        elif self.is_cram and apart and not sort:
            opening = nullcontext(self._by_container(slice_size, self._command(False, 1, skipping, with_md)))
        else:
            opening = self._piped(self._command(sort, workers, skipping, with_md), slice_size)
        with reporting_damage(self.name, self.cram), opening as alignments:
            yield alignments

    @contextmanager
    def _in_place(self, slice_size: int) -> Iterator[AlignmentReader]:
        with self.path.open("rb") as file:
            header, first_bytes = read_header(file)
            ranges = [(file.tell() << 16, self.path.stat().st_size << 16)] if self.ranges is None else self.ranges
        done, size = 0, sum((end >> 16) - (begin >> 16) for begin, end in ranges)

        def slices() -> Iterator[FileSlice]:
            nonlocal done
            for begin, end in ranges:
                for piece in bgzf.file_slices(self.path, begin, end, slice_size):
                    yield piece
                    done += piece.size

        whole = self.ranges is None
        yield AlignmentReader(header, first_bytes if whole else b"", slices(), lambda: min(done / (size + 1), 1), whole)

    def _by_container(self, slice_size: int, command: list[str]) -> AlignmentReader:
        every, done = cram_containers.read_containers(self.path), 0

        def slices() -> Iterator[CramSlice]:
            nonlocal done
            for some in group_containers(every, slice_size):
                yield CramSlice(self.path, some, command, self.scratch)
                done = some[-2].offset

        return AlignmentReader(self.cram_header or self.header, b"", slices(), lambda: done / every[-1].offset, False)

    def _command(self, sort: bool, workers: int, skipping: CramField, with_md: bool) -> list[str]:
        command = ["sort", "-m", _SORT_MEMORY, "-T", str(self.scratch / "sorting")] if sort else ["view"]
        if self.cram:
            # htslib checks the reference only as it decodes bases, so they stay unless it is known to be right.
            skipping &= ~(CramField.BASES if self.cram.unproven else CramField.NONE)
            command += ["--reference", str(self.cram.fasta), "--input-fmt-option", f"decode_md={int(with_md)}"]
            command += ["--input-fmt-option", f"name_prefix={self.name_prefix}"]
            command += ["--input-fmt-option", f"required_fields={_EVERY_FIELD - skipping}"] if skipping else []
            command += [] if sort else ["-@", str(workers - 1)]
        return [*command, "-u", "-O", "bam"]

    @contextmanager
    def _piped(self, command: list[str], slice_size: int) -> Iterator[AlignmentReader]:
        with samtools(command, self.path, self.scratch) as output:
            header, first_bytes = read_header(output.stream)
            if self.cram_header:  # htslib replaces each length by that of the sequence it was given
                header = header._replace(contigs=self.cram_header.contigs)
            slices = bgzf.stream_slices(output.stream, slice_size)
            yield AlignmentReader(
                header, first_bytes, slices, output.share_read, command[0] == "view" and not self.is_cram
            )


def _beginning(path: Path) -> tuple[bytes, bytes]:
    """The first bytes of a file as it is, and decompressed."""
    with open_bytes(path) as file, path.open("rb") as raw:
        return raw.read(18), file.stream.read(4)


def _unpacked(path: Path, scratch: Path) -> Path:
    with open_bytes(path) as file, (scratch / "unpacked").open("wb") as copy:
        shutil.copyfileobj(file.stream, copy)
    return scratch / "unpacked"


@contextmanager
def reporting_damage(path: Path, cram: CramReference | None = None) -> Iterator[None]:
    try:
        yield
    except Damage as damage:
        log = damage.log if isinstance(damage, HtslibError) else ""
        if "no SQ lines" in log:
            raise InputError(path, "the file has no @SQ header lines. Write it with samtools view -h") from damage
        if "Positional data is too large" in log:
            raise InputError(path, "a position lies above 2,147,483,647. Split the longest contigs") from damage
        cause = cram and cram.explain(log)
        raise InputError(
            path, cause or f"the file is truncated or damaged ({damage}). Copy or make it again"
        ) from damage
