"""Opens a VCF or BCF file as a header and blocks of whole text lines, and refuses one that was cut short."""

import codecs
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.input_files import ByteRange, open_bytes
from mutstore.formats.vcf.header import RECORD_BEFORE_COLUMNS, read_columns
from mutstore.loaders.batches import count_in_spans, numbered_spans, read_span, spans_of
from mutstore.loaders.contract import LoaderJob
from mutstore.reads.bam import bgzf

BLOCK_BYTES = 1 << 21

_CONTIG = re.compile(r"##contig=<(?=(?:.*,)? ?ID=([^,>]+))(?=(?:.*,)? ?length=(\d+))", re.ASCII)
_PER_ALLELE = re.compile(r"##(INFO|FORMAT)=<ID=([^,]+), ?Number=R,")
_SAMPLES_CHOSEN = re.compile(r"##bcftools_viewCommand=.* (-[aIpPuUxX]*[sS]|--samples)")
MERGED = re.compile(r"##(bcftools_mergeCommand=|GATKCommandLine(\.|=<ID=)CombineVariants|source.*=vcf-merge)")
_MERGED_GVCFS = re.compile(r"##bcftools_mergeCommand=.* (-g|--gvcf)")
_MERGED_AS_REFERENCE = re.compile(
    r"##bcftools_mergeCommand=.* (-0|--missing-to-ref)|##source.*=vcf-merge.* (-R|--ref-)"
)
_CONTIG_NAME = re.compile(r"##contig=<(?:.*,)? ?ID=([^,>]+)")
_DAMAGED = "the file is truncated or damaged ({}). Copy or download it again"


@dataclass(frozen=True)
class VcfTraits:
    path: Path
    is_binary: bool
    samples: list[str]
    column_count: int
    lengths: dict[str, int]  # of the contigs that state one
    declares_blocks: bool
    has_sample_blocks: bool  # each sample has its own, as in VCF 4.5, and is left empty within them
    per_allele: frozenset[str]  # the keys with a value for REF as well; those of INFO as INFO/AC
    is_mutect: bool  # Mutect2 writes 0/1 at any fraction: its genotypes state no ploidy
    is_cut_out: bool  # its samples were chosen from a larger file, whose INFO it keeps
    contigs: list[str]  # those that it declares
    is_merged: bool  # from files called apart, so a sample's cell is empty where its own file had no record
    was_called_apart: bool  # also where it was merged as gVCFs are
    fills_with_reference: bool  # the merge wrote 0/0 in such cells

    def place(self, number: int) -> str:
        return f"record {number}" if self.is_binary else f"line {number}"

    def fault(self, number: int, cause: str) -> InputError:
        if self.is_binary:
            return InputError(self.path, f"{self.place(number)}: {cause}")
        return InputError(self.path, cause, number)


class TextBlock(NamedTuple):
    first: int  # the number of its first line, or in BCF record
    text: bytes
    share_read: float


class BlockInFile(NamedTuple):
    """One that the worker reads for itself."""

    path: Path
    span: ByteRange
    header_lines: int
    share_read: float

    def read(self) -> TextBlock:
        text = b"".join(text for text, _ in _text_lines(self.path, self.span))
        skipped = max(self.header_lines - self.span.before, 0)
        return TextBlock(self.span.before + skipped + 1, text.split(b"\n", skipped)[-1], self.share_read)


_Lines = Iterator[tuple[bytes, float]]  # whole lines, and the share of the file read with them


@contextmanager
def open_vcf(job: LoaderJob) -> Iterator[tuple[VcfTraits, Iterable[TextBlock | BlockInFile]]]:
    with open_bytes(job.path) as file:
        is_binary = file.stream.read(3) == b"BCF"
    is_bgzf = _is_whole_bgzf(job.path)
    if is_binary:
        source = _binary_lines(job.path, job.path if is_bgzf else _decompressed(job))
    else:
        source = _text_lines(job.path)
    with closing(source):  # type: ignore[type-var]
        meta: list[bytes] = []
        for text, share in source:
            if not (names := re.search(rb"^#CHROM.*\n", text, re.MULTILINE | re.IGNORECASE)):
                meta += _meta_lines(job.path, text, len(meta))
                continue
            meta += _meta_lines(job.path, text[: names.start()], len(meta))
            header = _header(job.path, is_binary, meta, names.group())
            blocks = _numbered(chain([(text[names.end() :], share)], source), 1 if is_binary else len(meta) + 2)
            yield header, blocks if is_binary else _left_in_file(job, len(meta) + 1) or blocks
            return
    raise InputError(job.path, _DAMAGED.format("it has no #CHROM line"))


def _left_in_file(job: LoaderJob, header_lines: int) -> list[BlockInFile]:
    spans = spans_of(job, BLOCK_BYTES)
    spans = numbered_spans(spans, count_in_spans(job, _count_lines, spans))
    return [BlockInFile(job.path, span, header_lines, span.stop / spans[-1].stop) for span in spans]


def _count_lines(path: Path, span: ByteRange) -> int:
    return read_span(path, span).count(b"\n")


def _numbered(lines: Iterable[tuple[bytes, float]], first: int) -> Iterator[TextBlock]:
    for text, share in lines:
        if text:
            yield TextBlock(first, text, share)
            first += text.count(b"\n")


def _meta_lines(path: Path, text: bytes, lines_before: int) -> list[bytes]:
    lines = text.split(b"\n")[:-1]
    for number, line in enumerate(lines, lines_before + 1):
        if line.count(b"\t") >= 4 and line.strip() and not line.startswith(b"#"):
            raise InputError(path, RECORD_BEFORE_COLUMNS, number)
    return lines


def _header(path: Path, is_binary: bool, meta: list[bytes], names: bytes) -> VcfTraits:
    line = None if is_binary else len(meta) + 1
    columns = read_columns(names, lambda cause: InputError(path, cause, line))
    samples = columns[9:]
    lines = [line.decode(errors="replace").strip() for line in meta]
    return VcfTraits(
        path,
        is_binary,
        samples,
        len(columns),
        lengths={contig[1]: int(contig[2]) for contig in map(_CONTIG.match, lines) if contig},
        declares_blocks=any(line.startswith("##GVCFBlock") for line in lines),
        has_sample_blocks=any(line.startswith(("##FORMAT=<ID=LEN,", "##fileformat=VCFv4.5")) for line in lines),
        per_allele=frozenset("INFO/" * (key[1] == "INFO") + key[2] for key in map(_PER_ALLELE.match, lines) if key),
        is_mutect="##source=Mutect2" in lines,
        is_cut_out=bool(samples) and any(map(_SAMPLES_CHOSEN.match, lines)),
        contigs=[contig[1] for contig in map(_CONTIG_NAME.match, lines) if contig],
        is_merged=any(MERGED.match(line) and not _MERGED_GVCFS.match(line) for line in lines),
        was_called_apart=any(map(MERGED.match, lines)),
        fills_with_reference=any(map(_MERGED_AS_REFERENCE.match, lines)),
    )


def _is_whole_bgzf(path: Path) -> bool:
    """False for another format. BGZF cut between two blocks is valid gzip: only its last block tells."""
    with path.open("rb") as file:
        if not bgzf.is_bgzf(file.read(16)):
            return False
    try:
        bgzf.check_end_marker(path)
    except bgzf.Damage:
        raise InputError(path, _DAMAGED.format("its BGZF end-of-file block is missing")) from None
    return True


def _text_lines(path: Path, span: ByteRange | None = None) -> _Lines:
    with open_bytes(path, span) as file:
        text = b"" if span else file.stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while text := text + file.stream.read(BLOCK_BYTES) + file.stream.readline():
            whole, newline, rest = text.rpartition(b"\n")
            if rest.strip():
                cause = "the last line has no line end, so the file seems truncated"
                raise InputError(path, f"{cause}. Copy it again or, if it is whole, end it with a newline")
            yield whole + newline, file.share_read()
            text = b""


def _decompressed(job: LoaderJob) -> Path:
    copy = job.scratch / "plain.bcf"
    with open_bytes(job.path) as file, copy.open("wb") as plain:
        shutil.copyfileobj(file.stream, plain)
    return copy


def _binary_lines(path: Path, readable: Path) -> _Lines:
    import pysam

    size = readable.stat().st_size
    verbosity = pysam.set_verbosity(0)
    try:
        with pysam.VariantFile(str(readable.absolute())) as file:
            yield str(file.header).encode(), 0.0
            shift = 16 if file.compression == "BGZF" else 0  # a BGZF offset also counts within the block
            text = bytearray()
            for record in file:
                text += str(record).encode()
                if len(text) >= BLOCK_BYTES:
                    yield bytes(text), min((file.tell() >> shift) / size, 1.0)
                    text.clear()
            yield bytes(text), 1.0
    except (OSError, ValueError) as error:
        raise InputError(path, _DAMAGED.format("it cannot be read as BCF 2.2")) from error
    finally:
        pysam.set_verbosity(verbosity)
