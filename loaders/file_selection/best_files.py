"""Chooses the files that each sample is read from. docs/inputs-folders.md states the rules."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice

from mutstore.errors import InputError
from mutstore.formats.fasta import ACCESSION
from mutstore.formats.input_files import open_bytes
from mutstore.genome.reference import Reference
from mutstore.loaders.fastq.file_names import parse_fastq_name
from mutstore.loaders.file_selection import path_words
from mutstore.loaders.file_selection.file_samples import ambiguity
from mutstore.loaders.file_selection.files import InputFile, headers_of, masked
from mutstore.loaders.kinds import BAM, CONSENSUS, FASTQ, NEXTCLADE, UNALIGNED_BAM, VCF, evidence_rank
from mutstore.loaders.sample_names.labels import sample_name_in

BETTER_FILE = "the sample has a better file"
_OTHER_REFERENCE = "made against another reference"
_IN_OTHER_FILES = "its samples are in other files too"
_LEFT_OVER = "left over from a pipeline's step"
_NO_CONSENSUS = "no sample's consensus, by its name or content"
_ASSEMBLED = re.compile(r"NODE_\d+_length_|k\d+_\d+ flag=")  # by SPAdes and MEGAHIT
_MOST_COMPARED = 8
_SUBSTITUTIONS, _INDELS = frozenset({False}), frozenset({True})


def pass_over_raw_reads(files: Sequence[InputFile]) -> None:
    """A folder's raw reads give way to its trimmed alignment, which knows its primers. So do the reads that a step
    wrote to any other file of their sample."""
    files = [file for file in files if file.folder and file.kind]
    raw = {file: parse_fastq_name(file.path).sample for file in files if file.kind is FASTQ}
    raw |= {file: path_words.stem_of(file.path) for file in files if file.kind is UNALIGNED_BAM}
    trimmed: set[str] = set()
    samples = {name for name in raw.values() if len(path_words.spellings(name)) == 1}
    for file in (file for file in files if raw and file not in raw and file.is_lone and file.fits):
        stem = path_words.stem_of(file.path)
        name = path_words.spellings(stem)[-1]
        names = [name or file.folders[0], *file.labels]
        samples.update(names if file.kind is BAM else ())
        if file.kind is BAM and path_words.PRIMER_TRIMMED & (path_words.words_of(stem) - path_words.words_of(name)):
            trimmed.update(names)
    for file, name in raw.items():
        forms = [*path_words.spellings(name), name.partition(".")[0]]
        is_left_over = file.kind is FASTQ and path_words.words_of(name) & path_words.LEFT_OVER - {
            "unclassified",
            "fail",
        }
        if sample := next((form for form in (*forms, *file.folders[:-1]) if form in trimmed), ""):
            file.passed_over, file.sample = BETTER_FILE, sample
        elif file.kind is FASTQ and (len(forms) > 2 or (is_left_over and forms[-1] != name)):
            if sample := next(
                (form for form in (*forms[1:], *file.folders[:-1]) if form != name and form in samples), ""
            ):
                file.passed_over, file.sample = _LEFT_OVER, sample
            elif is_left_over and len(raw) < len(files):
                file.passed_over = _LEFT_OVER


def choose(files: Sequence[InputFile], has_sheet: bool, reference: Reference) -> dict[InputFile, tuple[InputFile, ...]]:
    """Says why each of the others is passed over. Returns the VCFs that another of the same sample completes."""
    files = [file for file in files if file.kind and not file.passed_over]
    _pass_over_strangers(files, has_sheet, reference)
    joined: dict[InputFile, tuple[InputFile, ...]] = {}
    for group in _grouped((file for file in files if file.is_lone and not file.passed_over), lambda file: file.sample):
        if len(group) > 1:
            joined |= _choose_among(group, reference)
    cohorts = (file for file in files if file.kind is VCF and not file.is_lone and file.labels and not file.passed_over)
    for group in _grouped(
        cohorts, lambda file: (tuple(file.labels), path_words.spellings(path_words.stem_of(file.path))[-1])
    ):
        if len(group) == 2 and (pair := _complementary(group)):
            joined[pair[0]] = pair[1:]
    _pass_over_collections([file for file in files if file.folder and not file.passed_over], reference)
    return joined


def _grouped(files: Iterable[InputFile], key: Callable[[InputFile], Hashable]) -> list[list[InputFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())


def _pass_over(files: Iterable[InputFile], why: str = BETTER_FILE) -> None:
    for file in files:
        file.passed_over = why


def _pass_over_strangers(files: list[InputFile], has_sheet: bool, reference: Reference) -> None:
    """A folder also holds references, assemblies and a tool's steps. Nothing that was named itself is judged so."""
    from mutstore.loaders.consensus.record import LONGEST_REFERENCE

    found = [file for file in files if file.folder]
    for file in (file for file in found if file.kind is VCF and not file.labels and not file.is_listed):
        if path_words.words_of(path_words.stem_of(file.path)) & path_words.KNOWN_SITES:
            file.passed_over = "a list of sites"
    fastas = [file for file in found if file.kind is CONSENSUS]
    called = {file.sample for file in files if file.kind is not CONSENSUS and file.kind is not NEXTCLADE}
    for file in fastas:
        last_word = "" if file.is_listed else re.split(r"[._-]", path_words.stem_of(file.path))[-1].lower()
        is_assembly = any(map(_ASSEMBLED.match, file.labels))
        is_other = (file.words | {last_word}) & path_words.NO_CONSENSUS or is_assembly
        has_calls = file.in_name and file.sample in called
        if is_other or (not has_calls and _is_reference(file, has_sheet, reference)):
            file.passed_over = _NO_CONSENSUS
        elif reference.total_length > LONGEST_REFERENCE:
            file.passed_over = "the reference is too long for consensus sequences"
    fastas = [file for file in fastas if not file.passed_over]
    marked = {file.sample for file in fastas if file.words & path_words.CONSENSUS}
    samples = called | marked
    for file in fastas if any(f.kind not in (CONSENSUS, NEXTCLADE) for f in found) or marked else ():
        if not file.words & path_words.CONSENSUS and not (file.is_listed or (file.is_lone and file.sample in samples)):
            file.passed_over = _NO_CONSENSUS
    # Where nothing else is left, its loader says what is wrong, such as a missing alias.
    usable = {file.sample for file in files if file.fits and not file.passed_over} - {""}
    _pass_over((file for file in found if not file.fits and file.sample in usable), _OTHER_REFERENCE)
    whole = {file.sample for file in files if not file.words & path_words.LEFT_OVER and not file.passed_over} - {""}
    _pass_over(
        (
            file
            for file in found
            if file.words & path_words.LEFT_OVER and file.sample in whole and file.kind in (BAM, VCF)
        ),
        _LEFT_OVER,
    )


def _is_reference(file: InputFile, has_sheet: bool, reference: Reference) -> bool:
    """A sample may equal it too, but is then in the sheet, or has a name of its own, or is called a consensus."""
    from mutstore.formats.fasta import read_fasta

    if file.is_listed or file.words & path_words.CONSENSUS or len(file.labels) != len(reference.lengths):
        return False
    accession = "".join(file.labels[0].split()[:1])
    is_refseq = accession.startswith("NC_") and file.in_name in ("", accession)
    if not (has_sheet or is_refseq or reference.resolve(accession)):
        return False
    sequences = {reference.fetch(contig).encode() for contig in reference.lengths}
    if not all(record.letters.upper() in sequences for record in read_fasta(file.path)):
        return False
    if file.in_name not in ("", "genome") and not (has_sheet or is_refseq or ACCESSION.fullmatch(file.in_name)):
        cause = "this may be the reference, or a sample that equals it"
        raise InputError(file.path, f"{cause}. Name the files to load, or list the samples in a sheet")
    return True


def _choose_among(files: list[InputFile], reference: Reference) -> dict[InputFile, tuple[InputFile, ...]]:
    """Of one sample. Files that were named, and may lie on different contigs, are all left to the load."""
    best, has_one_contig = min(evidence_rank(file.kind) for file in files), len(reference.lengths) == 1
    _pass_over(
        f for f in files if evidence_rank(f.kind) > best and f.kind is not CONSENSUS and (f.folder or has_one_contig)
    )
    joined: dict[InputFile, tuple[InputFile, ...]] = {}
    for rivals in _grouped((file for file in files if not file.passed_over), lambda file: file.kind):
        kind = rivals[0].kind
        if len(rivals) == 1 or kind in (FASTQ, UNALIGNED_BAM):
            continue
        if kind is VCF and (pair := _complementary(rivals)):
            _pass_over(file for file in rivals if file not in pair)
            joined[pair[0]] = pair[1:]
            continue
        for alike in _grouped(rivals, lambda file: (file.in_path, _contigs_in(file, reference))):
            # Where the calls come from a consensus, one that marks dropouts goes before any that does not.
            is_called_from = kind is CONSENSUS and evidence_rank(kind) == best and has_one_contig
            kept = latest((masked(alike, reference) if is_called_from else []) or alike)
            if kind is CONSENSUS and not has_one_contig:  # a file for each segment
                kept = [file for file in latest(alike, False) if file.path.parent == kept[0].path.parent]
            elif kind is CONSENSUS and evidence_rank(kind) > best:  # only its letters are kept
                kept = kept[:1]
            else:
                _check_apart(kept, alike)
            _pass_over(file for file in alike if file not in kept)
    return joined


def _contigs_in(file: InputFile, reference: Reference) -> frozenset[str]:
    """Those that its name has, as in P7.chr2.vcf."""
    if file.kind is CONSENSUS or len(reference.lengths) == 1:
        return frozenset()
    stem = path_words.stem_of(file.path).replace(file.in_path, " ")
    return frozenset(filter(None, map(reference.resolve, [stem, *stem.replace("_", ".").replace("-", ".").split(".")])))


def latest(files: list[InputFile], by_steps: bool = True) -> list[InputFile]:
    """By the words in their paths. Each step adds one, so P7.vcf is earlier than P7.snpeff.vcf."""
    most = max(path_words.lateness(file.words) for file in files)
    files = [file for file in files if path_words.lateness(file.words) == most]
    if by_steps:
        steps = {file: file.words & path_words.KNOWN & path_words.words_of(file.path.name) for file in files}
        files = [file for file in files if not any(steps[file] < steps[other] for other in files)]
    kept: list[InputFile] = []
    for file in files:
        if not (file.folder and any(_are_copies(file, other) for other in kept[:_MOST_COMPARED])):
            kept.append(file)
    return kept


def _are_copies(one: InputFile, other: InputFile) -> bool:
    """In two formats, or in two folders."""
    if path_words.stem_of(one.path) != path_words.stem_of(other.path):
        return False
    return one.path.parent == other.path.parent or (one.kind is not VCF and filecmp.cmp(one.path, other.path, False))


def _check_apart(kept: list[InputFile], rivals: list[InputFile]) -> None:
    """Refuses unless the others are plainly earlier files of the same sample. Named ones may tie, as duplicates."""
    best = kept[0]
    if len(kept) > 1 and best.folder and kept[1].folder:
        raise ambiguity(best, kept[1])
    for other in (file for file in rivals if file not in kept):
        is_one_sample = best.is_named_inside and other.is_named_inside
        # An unknown word may mark a part of the reads or calls, or another sample.
        if best.unknown_words - other.unknown_words or (other.unknown_words - best.unknown_words and not is_one_sample):
            raise ambiguity(best, other)
        one, two = (path_words.words_of(file.path.name.partition(".")[0]) for file in (best, other))
        may_be_names = len((one ^ two) & path_words.AMBIGUOUS) > 1 or (one ^ two) & path_words.ALSO_IN_NAMES
        if may_be_names and best.in_name and other.in_name and not is_one_sample:
            raise ambiguity(best, other)


def _complementary(files: list[InputFile]) -> tuple[InputFile, ...]:
    """The latest VCF of substitutions and that of indels, unless one with both is as late."""
    changes = {file: _changes_in(file) for file in files}
    substitutions, indels = ([file for file in files if changes[file] == kinds] for kinds in (_SUBSTITUTIONS, _INDELS))
    if not substitutions or not indels:
        return ()
    pair = *latest(substitutions), *latest(indels)
    # A VCF of all calls may happen to hold one kind. But it is then of an earlier or a later step than the other.
    steps = {path_words.lateness(file.words) for file in pair}
    is_outdone = any(path_words.lateness(file.words) >= min(steps) for file in files if len(changes[file]) > 1)
    return pair if len(pair) == 2 and len(steps) == 1 and not is_outdone else ()


def _changes_in(file: InputFile) -> frozenset[bool]:
    """Whether each of a VCF's alleles is an indel. Its name decides where it says so, as it may have no record."""
    says = {word.startswith("indel") for word in file.words if word.rstrip("s") in ("snp", "snv", "indel")}
    if says == {True}:
        return _INDELS
    changes: set[bool] = set()
    with open_bytes(file.path) as opened:
        is_text = opened.stream.read(3) != b"BCF"
        for line in islice(opened.stream, 1, None) if is_text else ():
            if line[:1] != b"#" and len(cells := line.split(b"\t", 5)) > 5:
                changes.update(len(alt) != len(cells[3]) for alt in cells[4].split(b",") if alt.isalpha())
                if len(changes) > 1:
                    break
    return frozenset(changes or says)


def _pass_over_collections(files: list[InputFile], reference: Reference) -> None:
    """A folder's summaries repeat its samples: one VCF or FASTA of them all, and Nextclade's table."""
    if any(file.kind is not NEXTCLADE for file in files):
        _pass_over((file for file in files if file.kind is NEXTCLADE), "the folder has what it was made from")
    called = {file.sample for file in files if file.is_lone and file.kind is not CONSENSUS}
    for file in (file for file in files if file.kind is VCF and not file.is_lone and file.labels):
        if all(label in called or sample_name_in(label, reference) in called for label in file.labels):
            file.passed_over = _IN_OTHER_FILES
    fastas = [file for file in files if file.kind is CONSENSUS]
    have_one = {name for file in fastas if file.is_lone for name in (file.sample, *file.labels)}
    for file in (file for file in fastas if not file.is_lone and len(fastas) > 1):
        headers = list(headers_of(file.path))
        if all(header in have_one or sample_name_in(header, reference) in have_one for header in headers):
            file.passed_over = _IN_OTHER_FILES
        have_one.update(headers)
