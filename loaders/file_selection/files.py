"""Finds the files of a load, and looks at the start of each for its kind, its samples and its contigs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

from mutstore.errors import InputError
from mutstore.formats.control_marks import kind_by_name
from mutstore.formats.input_files import open_bytes
from mutstore.formats.vcf.header import peek_header
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.coverage.layout import CoverageLayout, layout_of
from mutstore.loaders.fastq.file_names import has_fastq_name
from mutstore.loaders.file_selection import path_words
from mutstore.loaders.kinds import BAM, CONSENSUS, FASTQ, NEXTCLADE, VCF, InputKind, is_index, kind_of

_LONGEST_HEADER = 1 << 28
EMPTY_OR_UNREADABLE = "empty or unreadable"
_IRMA_VCF_REASON = "IRMA's VCF lists only minorities, against the sample's own consensus"
_MASKING_TOOLS = re.compile(r"^Consensus_.*_threshold_|[/_]ARTIC[/_]")  # iVar and ARTIC always mark dropouts with N
_BY_IRMA = re.compile(rb"##source=.*(vcfGenerator\.pl|\bIRMA\b)")


class _IrmaVcf(Exception):
    """The VCF was called against the sample's own consensus, so it cannot be loaded."""


@dataclass(eq=False)
class InputFile:
    """A file that a load could use. Each step of file selection fills in more of it."""

    path: Path
    folder: Path | None = None  # the argument that it was found in; None if the user named the file itself
    kind: InputKind | None = None  # None for a coverage file, or one that cannot be loaded
    layout: CoverageLayout | None = None  # of a coverage file
    labels: list[str] = field(default_factory=list)  # what it calls its samples; of a long FASTA, only the first few
    fits_reference: bool = True  # its header does not contradict the reference
    is_merged: bool = False  # a VCF of samples that were called apart
    has_one_sample: bool = False
    # For a file of one sample, `file_samples.py` sets these five.
    sample: str = ""
    name_in_path: str = ""  # the sample's name by the file's path alone
    bare_name: str = ""  # the file's name without a pipeline's words
    is_in_sheet: bool = False  # the metadata sheet has its sample
    is_named_inside: bool = False  # its content or the user names the sample, not just its path
    passed_over: str = ""  # why it is not used; empty if it is

    @property
    def has_depths(self) -> bool:
        """Whether it is a coverage file that was measured from a sample's own reads."""
        return bool(self.layout and self.layout.is_measured)

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """The names of its folders, from the nearest up to the argument. A file given directly gets the nearest two."""
        if self.folder:
            return (*reversed(self.path.relative_to(self.folder).parent.parts), self.folder.resolve().name)
        return self.path.absolute().parent.parts[:0:-1][:2]  # without the root

    @cached_property
    def words(self) -> frozenset[str]:
        """The words of its path, without its sample's name, which may contain any word."""
        parts = [path_words.stem_of(self.path), *(self.folders[:-1] if self.folder else ())]
        text = " ".join(part.replace(self.name_in_path, " ") if self.name_in_path else part for part in parts)
        return path_words.words_of(text)

    @property
    def unknown_words(self) -> frozenset[str]:
        """The words of its name that are neither a known step's nor the sample's. They may name another sample."""
        return path_words.words_of(self.bare_name) - path_words.KNOWN - path_words.words_of(self.name_in_path)

    @property
    def display_path(self) -> str:
        return str(self.path.relative_to(self.folder)) if self.folder else self.path.name


def files_in(folder: Path, options: LoadOptions, reference: Reference, unusable: list[Path]) -> Iterator[InputFile]:
    """The usable files in a folder, at every depth. The others are added to `unusable`."""
    # Alignments that an earlier load saved there are its output.
    for path in _walk(folder, {options.save_bam.resolve()} if options.save_bam else set()):
        if is_index(path) or path.name == "_SUCCESS" or options.is_option_file(path):
            continue
        if file := _file_in_folder(path, folder, reference):
            yield file
        else:
            unusable.append(path)


def _file_in_folder(path: Path, folder: Path, reference: Reference) -> InputFile | None:
    if has_fastq_name(path.name):
        return InputFile(path, folder, FASTQ)
    if path_words.VCFS.search(path.name) and path.with_name("amended_consensus").is_dir():  # IRMA's output
        return InputFile(path, folder, VCF, has_one_sample=True, passed_over=_IRMA_VCF_REASON)
    is_reads_or_calls = path_words.ALIGNMENTS.search(path.name) or path_words.VCFS.search(path.name)
    is_fasta = path_words.SEQUENCES.search(path.name)
    if not (is_reads_or_calls or is_fasta or path_words.TABLES.search(path.name)):
        return None
    try:
        kind = kind_of(path)
        # Raw reads are grouped by their file names, so under an unusual name they cannot be used.
        return None if kind is FASTQ else _with_header(InputFile(path, folder, kind), reference)
    except InputError as error:
        if is_reads_or_calls and error.cause != "the file is empty":
            raise
    if is_reads_or_calls or is_fasta:  # as a pipeline leaves them for a sample that failed
        return InputFile(path, folder, has_one_sample=True, passed_over=EMPTY_OR_UNREADABLE)
    return as_coverage(path, folder)


def named_file(path: Path, options: LoadOptions, reference: Reference) -> InputFile | None:
    """A file that the user named. None for an index or an option's file, which a shell's `*` brings along.

    An option's file is still an input if a loader reads it, since a Nextclade table may also be the metadata sheet.
    """
    try:
        return None if is_index(path) else _with_header(InputFile(path, None, kind_of(path)), reference)
    except InputError:
        if options.is_option_file(path):
            return None
        if path.is_file() and (file := as_coverage(path, None)) and file.layout and file.layout.is_measured:
            return file
        if path.is_file() and not path.stat().st_size and kind_by_name(path.name.partition(".")[0]):
            return InputFile(path, has_one_sample=True, passed_over=EMPTY_OR_UNREADABLE)
        raise


def is_adam_folder(folder: Path) -> bool:
    """Whether the folder is one input, an ADAM data set of Parquet files."""
    if not next(folder.glob("*.parquet"), None):
        return False
    from mutstore.reads.tools.adam.dataset import is_adam

    return is_adam(folder)


def files_of_coverage_option(options: LoadOptions, reference: Reference) -> Iterator[InputFile]:
    """The files of `coverage=`. A named file of an unknown layout is kept, so that its reader can say what is wrong."""
    for argument in dict.fromkeys(options.coverage):
        folder = argument if argument.is_dir() else None
        has_files = False
        for path in _walk(argument, set()) if folder else [argument]:
            file: InputFile | None
            if path_words.SEQUENCES.search(path.name):
                file = _with_header(InputFile(path, folder, CONSENSUS), reference)
            elif folder:
                file = as_coverage(path, folder) if path_words.TABLES.search(path.name) else None
            else:
                file = as_coverage(path, None) or InputFile(path, has_one_sample=True)
            if file:
                has_files = True
                yield file
        if not has_files:
            raise InputError(argument, "this folder has no depths, BED files or consensus sequences")


def as_coverage(path: Path, folder: Path | None) -> InputFile | None:
    """None unless the file is a coverage table."""
    layout = layout_of(path)
    if not layout:
        return None
    return InputFile(path, folder, None, layout, list(layout.samples), has_one_sample=len(layout.samples) <= 1)


def _with_header(file: InputFile, reference: Reference) -> InputFile:
    """Fill in what the file's header says. A damaged header is left for the file's loader to explain."""
    contigs: list[tuple[str, int | None]] = []
    try:
        if file.kind is CONSENSUS:
            file.labels = list(islice(headers_of(file.path), len(reference.lengths) + 1))
            file.has_one_sample = len(file.labels) <= len(reference.lengths)
            return file
        if file.kind is BAM and file.path.is_file():
            file.labels, contigs = _alignment_header(file.path)
        elif file.kind is VCF:
            file.labels, contigs = _vcf_header(file)
    except InputError:
        return file
    except _IrmaVcf:
        if not file.folder:
            raise InputError(file.path, f"{_IRMA_VCF_REASON}. Load the consensus, or the reads") from None
        file.has_one_sample, file.passed_over = True, _IRMA_VCF_REASON
        return file
    file.has_one_sample = len(file.labels) <= 1 and file.path.is_file() and file.kind is not NEXTCLADE
    known = [(contig, length) for name, length in contigs if (contig := reference.resolve(name))]
    file.fits_reference = bool(known or not contigs) and all(
        length in (None, reference.lengths[name]) for name, length in known
    )
    return file


def masked_fastas(fastas: list[InputFile], reference: Reference) -> list[InputFile]:
    """The FASTA files that mask unread sites with N.

    Many a consensus is only the reference with the variants put in. A step counts as masking if any of its files does,
    since a sample without dropouts has nothing to mark.
    """
    from mutstore.formats.fasta import read_fasta

    if not fastas:
        return []
    ns_in_reference = sum(reference.fetch(contig).count("N") for contig in reference.lengths)
    masking_steps: set[frozenset[str]] = set()  # each by the words in its files' paths
    for file in fastas:
        if file.words not in masking_steps and any(
            _MASKING_TOOLS.search(header) or sum(map(letters.count, b"Nn-.")) > ns_in_reference
            for header, letters, _ in read_fasta(file.path)
        ):
            masking_steps.add(file.words)
    return [file for file in fastas if file.words in masking_steps]


def headers_of(path: Path) -> Iterator[str]:
    from mutstore.formats.fasta import read_fasta

    return (record.header for record in read_fasta(path))


def _alignment_header(path: Path) -> tuple[list[str], list[tuple[str, int | None]]]:
    """The samples, and each contig with its length. Only the header's text is read, which is quick."""
    from mutstore.reads.bam.alignment_file import AlignmentFile
    from mutstore.reads.bam.header import SamHeader, header_lines
    from mutstore.scratch import working_folder

    with open_bytes(path) as file:
        magic = file.stream.read(4)
        if magic == b"BAM\1":
            text = file.stream.read(min(int.from_bytes(file.stream.read(4), "little"), _LONGEST_HEADER))
        elif magic[:1] != b"@":
            text = b""
        else:
            text = magic + file.stream.readline(_LONGEST_HEADER)
            lines: Iterator[bytes] = takewhile(lambda line: line.startswith(b"@"), _lines(file.stream))
            text += b"".join(lines)
    if magic == b"CRAM":
        with working_folder() as scratch:
            text = AlignmentFile.at(path, scratch).header.text.encode()
    header = SamHeader((), text.rstrip(b"\0").decode(errors="replace").replace("\r", ""))
    contigs = [(line.get("SN", ""), line.get("LN", "")) for line in header_lines(header.text, "@SQ")]
    samples = [name for name in dict.fromkeys(header.samples().values()) if name]
    return samples, [(name, int(length) if length.isdecimal() else None) for name, length in contigs]


def _vcf_header(vcf: InputFile) -> tuple[list[str], list[tuple[str, int | None]]]:
    with open_bytes(vcf.path) as file:
        header = peek_header(file.stream)
    vcf.is_merged |= bool(header.merge_commands())
    if any(map(_BY_IRMA.match, header.meta)):
        raise _IrmaVcf
    if not header.column_count:
        raise InputError(vcf.path, "it has no #CHROM line")
    return header.samples, header.contigs()


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.readline(_LONGEST_HEADER), b"")


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Every file below a folder. Unlike `rglob`, it follows links and fails at a folder that it cannot read."""
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(folder, f"cannot read this folder: {error.strerror}") from error
    for path in paths:
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walk(path, seen)
