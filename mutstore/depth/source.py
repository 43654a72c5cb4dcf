"""The depth of some alignment files as one stream of runs, a track for each file."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from mutstore.depth.partial import ContigPart, partial_depth
from mutstore.depth.rules import FRAGMENT_REACH, DepthRules, Overlaps
from mutstore.depth.runs import Runs, side_by_side
from mutstore.depth.stitch import stitched
from mutstore.engine.pool import Engine
from mutstore.errors import InputError, UsageError
from mutstore.genome.intervals import Intervals
from mutstore.reads.batch import contig_and_position
from mutstore.reads.fasta_reference import fasta_reference
from mutstore.reads.files import AlignmentFile, Field

MOST_FILES, MOST_DECODERS = 500, 50  # each CRAM and SAM has a process of its own
SLICE_SIZE = 8 << 20  # bytes of uncompressed records


class DepthSource:
    """Made by `open_source`. Its files have the same contigs in the same order."""

    def __init__(self, files: list[AlignmentFile], reference: Path | None, scratch: Path, stack: ExitStack) -> None:
        self._files, self._reference, self._scratch, self._stack = files, reference, scratch, stack
        self.headers = [file.header for file in files]
        self.contigs = self.headers[0].contigs
        self.with_records: set[int] = set()  # the contigs met so far that have any record, counted or not
        for file in files[1:]:
            if file.header.contigs != self.contigs:
                cause = f"its contigs differ from those of {files[0].name}, in name, length or order"
                raise InputError(file.name, f"{cause}. Run such files one by one")

    def runs(
        self,
        rules: DepthRules,
        regions: Mapping[int, Intervals] | None,
        engine: Engine,
        slice_size: int,
        advance: Callable[[float], None],
    ) -> Iterator[Runs]:
        """The contigs that have a counted read. Given regions, depths outside them may be too low."""
        any_cram = any(file.is_cram for file in self._files)
        reference = self._stack.enter_context(fasta_reference(self._reference if any_cram else None, self._scratch))
        streams = []
        for file in self._files:
            ready = file.prepared(reference, regions, use_index=True)
            parts = self._stack.enter_context(closing(self._parts(ready, rules, engine, slice_size, advance)))
            streams.append(stitched(parts, rules.overlaps))
            advance = _ignore  # the files are read in step, so the first one speaks for all
        return side_by_side(streams)

    def _parts(
        self, file: AlignmentFile, rules: DepthRules, engine: Engine, slice_size: int, advance: Callable[[float], None]
    ) -> Generator[ContigPart, None, None]:
        skipping = Field.NAME if rules.overlaps is Overlaps.TWICE else Field.NONE
        skipping |= 0 if rules.min_base_quality else Field.BASES | Field.QUALITIES
        skipping |= 0 if rules.read_groups else Field.TAGS
        # Every file has slices in flight at once, so they share the room.
        slice_size = max(slice_size // len(self._files), min(slice_size, 1 << 16))
        last = 0
        with file.open(workers=engine.workers, slice_size=slice_size, skipping=skipping) as alignments:
            for parts, contigs, places, fault in alignments.map(partial(partial_depth, rules), engine):
                if places:
                    self._check(file, fault, *(places if fault == "order" else (last, places[0])))
                    last = places[1]
                self.with_records.update(contigs)
                for part in parts:
                    # Given no reference, a CRAM that decodes all the same holds its own bases.
                    if self._reference and (refusal := file.undecodable.get(self.contigs[part.contig][0])):
                        raise InputError(file.name, refusal)
                    yield part
                advance(alignments.share_read())

    def _check(self, file: AlignmentFile, fault: str | None, before: int, after: int) -> None:
        if after < before:
            earlier, later = (f"{self.contigs[c][0]}:{p + 1}" for c, p in map(contig_and_position, (before, after)))
            raise InputError(file.name, f"it is not sorted by position: {later} follows {earlier}. Run samtools sort")
        if fault:
            cause = f"a proper pair spans more than {FRAGMENT_REACH:,} bases, the limit of --fragment-mode"
            raise InputError(file.name, f"{cause}. Leave such pairs out with --max-frag-len")


def _ignore(share: float) -> None:
    pass


@contextmanager
def open_source(paths: Sequence[Path], reference: Path | None) -> Iterator[DepthSource]:
    if not 0 < len(paths) <= MOST_FILES:
        raise UsageError(f"name from 1 to {MOST_FILES} BAM, CRAM or SAM files")
    for path in paths:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise InputError(path, "this is a folder or a pipe. Name a BAM, CRAM or SAM file")
    with tempfile.TemporaryDirectory(prefix="mutstore-") as scratch, ExitStack() as stack:
        files = [AlignmentFile.at(path, Path(tempfile.mkdtemp(dir=scratch))) for path in paths]
        if sum(not file.sliced_in_place for file in files) > MOST_DECODERS:
            raise UsageError(f"one run takes at most {MOST_DECODERS} CRAM or SAM files. Split the list, or use BAM")
        yield DepthSource(files, reference, Path(scratch), stack)
