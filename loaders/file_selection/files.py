"""Finds the files of a load, and looks at the head of each for its kind and its samples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.formats.vcf.header import peek_header
from mutstore.genome.reference import Reference
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.coverage.layout import CoverageLayout, layout_of
from mutstore.loaders.fastq.file_names import has_fastq_name
from mutstore.loaders.file_selection import path_words
from mutstore.loaders.kinds import BAM, CONSENSUS, FASTQ, NEXTCLADE, VCF, InputKind, is_index, kind_of

_LONGEST_HEADER = 1 << 28
_OF_IRMA = "IRMA's VCF lists only minorities, against the sample's own consensus"
_MASKS = re.compile(r"^Consensus_.*_threshold_|[/_]ARTIC[/_]")  # the headers of tools that always do
_BY_IRMA = re.compile(rb"##source=.*(vcfGenerator\.pl|\bIRMA\b)")


class _AgainstOwnConsensus(Exception):
    pass


@dataclass(eq=False)
class InputFile:
    path: Path
    folder: Path | None = None  # the argument that it was found in; None if it was named itself
    kind: InputKind | None = None  # None for coverage
    layout: CoverageLayout | None = None
    labels: list[str] = field(default_factory=list)  # what it calls its samples; of a long FASTA, only the first
    fits: bool = True  # its header does not contradict the reference
    is_merged: bool = False  # a VCF of samples that were called apart
    is_lone: bool = False  # it holds one sample
    sample: str = ""
    in_path: str = ""  # the name that its path gives
    in_name: str = ""  # its own name, less the words that are known
    is_listed: bool = False  # the sheet has its sample
    is_named_inside: bool = False
    passed_over: str = ""  # why

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """From the nearest up to the argument."""
        if self.folder:
            return (*reversed(self.path.relative_to(self.folder).parent.parts), self.folder.resolve().name)
        return self.path.absolute().parent.parts[:0:-1][:2]

    @cached_property
    def words(self) -> frozenset[str]:
        """Those of its path, less its sample's name, which may hold any word."""
        parts = [path_words.stem_of(self.path), *(self.folders[:-1] if self.folder else ())]
        text = " ".join(part.replace(self.in_path, " ") if self.in_path else part for part in parts)
        return path_words.words_of(text)

    @property
    def unknown_words(self) -> frozenset[str]:
        """Those of its own name, which may be a tool's or another sample's."""
        return path_words.words_of(self.in_name) - path_words.KNOWN - path_words.words_of(self.in_path)

    @property
    def shown(self) -> str:
        return str(self.path.relative_to(self.folder)) if self.folder else self.path.name


def files_in(folder: Path, options: LoadOptions, reference: Reference, others: list[Path]) -> Iterator[InputFile]:
    """At every depth. Adds to `others` the files that no load can use."""
    # Alignments that an earlier load saved there are its output.
    for path in _walked(folder, {options.save_bam.resolve()} if options.save_bam else set()):
        if is_index(path) or path.name == "_SUCCESS" or options.names_file(path):
            continue
        if file := _found(path, folder, reference):
            yield file
        else:
            others.append(path)


def _found(path: Path, folder: Path, reference: Reference) -> InputFile | None:
    if has_fastq_name(path.name):
        return InputFile(path, folder, FASTQ)
    if path_words.VCFS.search(path.name) and path.with_name("amended_consensus").is_dir():
        return InputFile(path, folder, VCF, is_lone=True, passed_over=_OF_IRMA)
    is_evidence = path_words.ALIGNMENTS.search(path.name) or path_words.VCFS.search(path.name)
    if not (is_evidence or path_words.SEQUENCES.search(path.name) or path_words.TABLES.search(path.name)):
        return None
    try:
        kind = kind_of(path)  # raw reads are grouped by their names, so they need usual ones
        return None if kind is FASTQ else looked_at(InputFile(path, folder, kind), reference)
    except InputError as error:
        if is_evidence and error.cause != "the file is empty":
            raise
    if is_evidence or path_words.SEQUENCES.search(path.name):  # as a pipeline leaves them for a sample that failed
        return InputFile(path, folder, is_lone=True, passed_over="empty or unreadable")
    return as_coverage(path, folder)


def named_file(path: Path, options: LoadOptions, reference: Reference) -> InputFile | None:
    """None for what a shell's `*` brings along. A Nextclade table may be both an input and the sheet."""
    try:
        return None if is_index(path) else looked_at(InputFile(path, None, kind_of(path)), reference)
    except InputError:
        if options.names_file(path):
            return None
        if path.is_file() and (file := as_coverage(path, None)) and file.layout and file.layout.is_measured:
            return file
        raise


def is_data_set(folder: Path) -> bool:
    """ADAM Parquet."""
    if not next(folder.glob("*.parquet"), None):
        return False
    from mutstore.reads.tools.adam.dataset import is_adam

    return is_adam(folder)


def given_as_coverage(options: LoadOptions, reference: Reference) -> Iterator[InputFile]:
    """One that was named itself is left for its reader to refuse."""
    for argument in dict.fromkeys(options.coverage):
        folder, count = argument if argument.is_dir() else None, 0
        for path in _walked(argument, set()) if folder else [argument]:
            if path_words.SEQUENCES.search(path.name):
                file: InputFile | None = looked_at(InputFile(path, folder, CONSENSUS), reference)
            elif folder:
                file = as_coverage(path, folder) if path_words.TABLES.search(path.name) else None
            else:
                file = as_coverage(path, None) or InputFile(path, is_lone=True)
            if file:
                count += 1
                yield file
        if not count:
            raise InputError(argument, "this folder has no depths, BED files or consensus sequences")


def as_coverage(path: Path, folder: Path | None) -> InputFile | None:
    if not (layout := layout_of(path)):
        return None
    return InputFile(path, folder, None, layout, list(layout.samples), is_lone=len(layout.samples) <= 1)


def looked_at(file: InputFile, reference: Reference) -> InputFile:
    """A damaged head is left for the file's loader to explain."""
    contigs: list[tuple[str, int | None]] = []
    try:
        if file.kind is CONSENSUS:
            file.labels = list(islice(headers_of(file.path), len(reference.lengths) + 1))
            file.is_lone = len(file.labels) <= len(reference.lengths)
            return file
        if file.kind is BAM and file.path.is_file():
            file.labels, contigs = _alignment_header(file.path)
        elif file.kind is VCF:
            file.labels, contigs = _vcf_header(file)
    except InputError:
        return file
    except _AgainstOwnConsensus:
        if not file.folder:
            raise InputError(file.path, f"{_OF_IRMA}. Load the consensus, or the reads") from None
        file.is_lone, file.passed_over = True, _OF_IRMA
        return file
    file.is_lone = len(file.labels) <= 1 and file.path.is_file() and file.kind is not NEXTCLADE
    known = [(contig, length) for name, length in contigs if (contig := reference.resolve(name))]
    file.fits = bool(known or not contigs) and all(length in (None, reference.lengths[name]) for name, length in known)
    return file


def masked(fastas: list[InputFile], reference: Reference) -> list[InputFile]:
    """Those of a step that marks what was not read. Many a consensus is only the reference with the variants put in."""
    from mutstore.formats.fasta import read_fasta

    unknown = sum(reference.fetch(contig).count("N") for contig in reference.lengths) if fastas else 0
    masking: set[frozenset[str]] = set()
    for file in fastas:
        for header, letters, _ in () if file.words in masking else read_fasta(file.path):
            if _MASKS.search(header) or sum(map(letters.count, b"Nn-.")) > unknown:
                masking.add(file.words)
                break
    return [file for file in fastas if file.words in masking]


def headers_of(path: Path) -> Iterator[str]:
    from mutstore.formats.fasta import read_fasta

    return (record.header for record in read_fasta(path))


def _alignment_header(path: Path) -> tuple[list[str], list[tuple[str, int | None]]]:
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
        raise _AgainstOwnConsensus
    if not header.column_count:
        raise InputError(vcf.path, "it has no #CHROM line")
    return header.samples, header.contigs()


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.readline(_LONGEST_HEADER), b"")


def _walked(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links, and unlike `rglob` fails at a folder that it cannot read."""
    seen.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(folder, f"cannot read this folder: {error.strerror}") from error
    for path in paths:
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from _walked(path, seen)
