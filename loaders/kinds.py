"""Tells what kind of input a file is from its content, whatever its name."""

import re
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.loaders.contract import Finding
from mutstore.loaders.raw.names import has_raw_name
from mutstore.loaders.unaligned.telling import is_unaligned


class InputKind(NamedTuple):
    name: str
    module: str
    options: tuple[str, ...]  # those that shape its samples, and so belong in their provenance

    def reader(self) -> Callable[..., Iterator[Finding]]:
        read: Callable[..., Iterator[Finding]] = import_module(f"mutstore.loaders.{self.module}").read
        return read


CONSENSUS = InputKind("consensus", "consensus.loader", ("aligned",))
_COUNTING = ("primers", "min_base_quality", "min_mapping_quality", "min_fraction", "raw_counts", "mark_duplicates")
READS = InputKind("reads", "alignments", _COUNTING)
RAW = InputKind(READS.name, "raw.loader", (*_COUNTING, "preset", "quality_encoding", "min_bases_per_read"))
UNALIGNED = InputKind(READS.name, "unaligned.loader", (*_COUNTING, "preset", "min_bases_per_read"))
VCF = InputKind("vcf", "vcf.loader", ("coverage", "assume_covered", "min_fraction"))
IVAR = InputKind("ivar", "ivar", ("coverage", "assume_covered", "min_fraction"))
NEXTCLADE = InputKind("nextclade", "nextclade.loader", ("coverage", "assume_covered"))

KINDS = (RAW, UNALIGNED, READS, IVAR, VCF, CONSENSUS, NEXTCLADE)  # the best evidence first
_INDEX_SUFFIXES = (".bai", ".crai", ".csi", ".tbi", ".fai", ".gzi", ".pbi")
_SIGNATURES = [
    (re.compile(rb"BAM\x01|CRAM[\x01-\x04]|@(HD|SQ|RG|PG|CO)\t"), READS),
    (re.compile(rb"[^\t\n]+\t\d+\t[^\t\n]+\t\d+\t\d+\t(\*|(\d+[MIDNSHP=X])+)\t"), READS),
    (re.compile(rb"BCF\x02|##fileformat=VCF|(##.*\n)*#CHROM\s", re.IGNORECASE), VCF),
    (re.compile(rb"([;#].*\n\s*)*>"), CONSENSUS),
    (re.compile(rb"([^>@\t\n]*\n){1,10}>.*\n[A-Za-z?.~ -]+\r?(\n|$)"), CONSENSUS),  # under a title
]


def rank_of(kind: InputKind | None) -> int:
    """The lower, the better evidence of a sample: reads before calls, and calls with fractions before a consensus."""
    return KINDS.index(kind) if kind else len(KINDS)


def is_index(path: Path) -> bool:
    """A shell's `*` brings these along with the files they index."""
    return path.suffix.lower() in _INDEX_SUFFIXES


def is_fasta(path: Path) -> bool:
    head = _head(path)
    return any(signature.match(head) for signature, kind in _SIGNATURES if kind is CONSENSUS)


def _head(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.stream.read(65_536).removeprefix(b"\xef\xbb\xbf").lstrip()


def kind_of(path: Path) -> InputKind:
    if path.is_dir():
        from mutstore.reads.tools.adam.dataset import is_adam

        if is_adam(path):
            return READS
        raise InputError(path, "this folder has no reads, VCFs, consensus sequences or tables of variants")
    if path.exists() and not path.is_file():
        raise InputError(path, "a pipe cannot be loaded, since inputs are read more than once. Save it to a file")
    head = _head(path)
    if not head and has_raw_name(path.name):  # as a sequencer writes for a blank
        return RAW
    if not head:
        raise InputError(path, "the file is empty")
    if kind := next((kind for signature, kind in _SIGNATURES if signature.match(head)), None):
        return UNALIGNED if kind is READS and is_unaligned(path) else kind
    from mutstore.reads.fastq.files import raw_format

    return RAW if raw_format(path) else _kind_of_table(path)


def _kind_of_table(path: Path) -> InputKind:
    from mutstore.formats.sheets.sheet import sheet_columns
    from mutstore.loaders import ivar
    from mutstore.loaders.nextclade import loader as nextclade

    columns = sheet_columns(path)
    for kind, recognises in ((NEXTCLADE, nextclade.recognises), (IVAR, ivar.recognises)):
        if recognises(columns):
            return kind
    raise InputError(
        path,
        "this is not FASTA, FASTQ, Qseq, prq, BAM, CRAM, SAM, VCF, BCF, or a table from Nextclade or iVar. "
        "If it is a sheet of dates and metadata, give it with `metadata=`",
    )
