"""Picks the files that each sample is read from, and notes in each of the others why it is passed over.

The best kind of evidence wins: reads, then calls, then a consensus. Among files of one kind, the one from the latest
step of the pipeline wins. docs/inputs.md states the rules.
"""

import filecmp
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from mutstore.errors import InputError
from mutstore.formats.control_marks import kind_by_name
from mutstore.formats.fasta import ACCESSION
from mutstore.formats.input_files import open_bytes
from mutstore.genome.reference import Reference
from mutstore.loaders.batches import group_by
from mutstore.loaders.fastq.file_names import parse_fastq_name
from mutstore.loaders.file_selection import path_words
from mutstore.loaders.file_selection.file_samples import ambiguity_error
from mutstore.loaders.file_selection.files import InputFile, headers_of, masked_fastas
from mutstore.loaders.kinds import BAM, CONSENSUS, FASTQ, NEXTCLADE, RAW_READ_KINDS, UNALIGNED_BAM, VCF, evidence_rank
from mutstore.loaders.sample_names.labels import sample_name_in

BETTER_FILE = "the sample has a better file"
_OTHER_REFERENCE = "made against another reference"
_IN_OTHER_FILES = "its samples are in other files too"
_LEFT_OVER = "left over from a pipeline's step"
_NO_CONSENSUS = "no sample's consensus, by its name or content"
_ASSEMBLED = re.compile(r"NODE_\d+_length_|k\d+_\d+ flag=")  # by SPAdes and MEGAHIT
_MOST_COMPARED = 8  # files that another is compared with, to see if it is a copy
_SUBSTITUTIONS, _INDELS = frozenset({False}), frozenset({True})  # as `_variant_types` gives them


def pass_over_raw_reads(files: Sequence[InputFile]) -> None:
    """Pass over the raw reads in a folder that should not be aligned.

    Those are the reads of a sample that has a primer-trimmed BAM, since that knows its primers, and the reads that
    some step of the pipeline wrote, such as P7.unmapped.fastq.
    """
    files = [file for file in files if file.folder and file.kind]
    raw_names = {file: parse_fastq_name(file.path).sample for file in files if file.kind is FASTQ}
    raw_names |= {file: path_words.stem_of(file.path) for file in files if file.kind is UNALIGNED_BAM}
    if not raw_names:
        return
    samples = {name for name in raw_names.values() if len(path_words.spellings(name)) == 1}
    with_trimmed_bam: set[str] = set()
    for file in files:
        if file.kind is BAM and file.has_one_sample and file.fits_reference:
            stem = path_words.stem_of(file.path)
            name = path_words.spellings(stem)[-1]
            names = [name or file.folders[0], *file.labels]
            samples.update(names)
            if path_words.PRIMER_TRIMMED & (path_words.words_of(stem) - path_words.words_of(name)):
                with_trimmed_bam.update(names)

    for file, name in raw_names.items():
        spellings = path_words.spellings(name)
        first_word = name.partition(".")[0]
        possible_samples = [*spellings, first_word, *file.folders[:-1]]
        is_left_over = path_words.words_of(name) & (path_words.LEFT_OVER - {"unclassified", "fail"})
        is_from_a_step = file.kind is FASTQ and (len(spellings) > 1 or (is_left_over and first_word != name))
        if sample := next((sample for sample in possible_samples if sample in with_trimmed_bam), ""):
            file.passed_over = BETTER_FILE
            file.sample = sample
        elif is_from_a_step:
            if sample := next((sample for sample in possible_samples if sample != name and sample in samples), ""):
                file.passed_over = _LEFT_OVER
                file.sample = sample
            elif is_left_over and len(raw_names) < len(files):
                file.passed_over = _LEFT_OVER


def choose_best_files(
    files: Sequence[InputFile], has_sheet: bool, reference: Reference
) -> dict[InputFile, tuple[InputFile, ...]]:
    """Pass over all but the best files. Returns, for each VCF of substitutions, the VCF of indels to read with it."""
    files = [file for file in files if file.kind and not file.passed_over]
    _pass_over_non_samples(files, has_sheet, reference)
    extra_vcfs: dict[InputFile, tuple[InputFile, ...]] = {}
    of_one_sample = (file for file in files if file.has_one_sample and not file.passed_over)
    for group in group_by(of_one_sample, lambda file: file.sample):
        if len(group) > 1:
            extra_vcfs |= _choose_among(group, reference)

    def samples_and_name(file: InputFile) -> tuple[tuple[str, ...], str]:
        return tuple(file.labels), path_words.spellings(path_words.stem_of(file.path))[-1]

    cohorts = (file for file in files if _is_cohort_vcf(file) and not file.passed_over)
    for group in group_by(cohorts, samples_and_name):
        if len(group) == 2 and (pair := _snp_and_indel_pair(group)):
            extra_vcfs[pair[0]] = pair[1:]
    _pass_over_summaries([file for file in files if file.folder and not file.passed_over], reference)
    return extra_vcfs


def _is_cohort_vcf(file: InputFile) -> bool:
    return file.kind is VCF and not file.has_one_sample and bool(file.labels)


def _pass_over(files: Iterable[InputFile], why: str = BETTER_FILE) -> None:
    for file in files:
        file.passed_over = why


def _pass_over_non_samples(files: list[InputFile], has_sheet: bool, reference: Reference) -> None:
    """A folder also holds references, assemblies and a tool's leftovers. Files that the user named are not judged."""
    in_folders = [file for file in files if file.folder]
    for file in in_folders:
        is_sites_only = file.kind is VCF and not file.labels and not file.is_in_sheet
        if is_sites_only and path_words.words_of(path_words.stem_of(file.path)) & path_words.KNOWN_SITES:
            file.passed_over = "a list of sites"
    _pass_over_other_fastas(files, has_sheet, reference)

    # If a sample has nothing but a file for another reference, that file stays, and its loader says what is wrong.
    with_usable_file = {file.sample for file in files if file.fits_reference and not file.passed_over} - {""}
    for file in in_folders:
        if not file.fits_reference and file.sample in with_usable_file:
            file.passed_over = _OTHER_REFERENCE
    with_whole_file = {file.sample for file in files if not file.words & path_words.LEFT_OVER and not file.passed_over}
    with_whole_file.discard("")
    for file in in_folders:
        if file.kind in (BAM, VCF) and file.words & path_words.LEFT_OVER and file.sample in with_whole_file:
            file.passed_over = _LEFT_OVER


def _pass_over_other_fastas(files: list[InputFile], has_sheet: bool, reference: Reference) -> None:
    """Pass over the FASTA files in folders that are no sample's consensus."""
    from mutstore.loaders.consensus.record import LONGEST_REFERENCE

    fastas = [file for file in files if file.folder and file.kind is CONSENSUS]
    reads_and_calls = [file for file in files if file.kind not in (CONSENSUS, NEXTCLADE)]
    called = {file.sample for file in reads_and_calls}
    for file in fastas:
        last_word = "" if file.is_in_sheet else re.split(r"[._-]", path_words.stem_of(file.path))[-1].lower()
        is_named_otherwise = (file.words | {last_word}) & path_words.NO_CONSENSUS
        is_assembly = any(map(_ASSEMBLED.match, file.labels))
        has_calls = file.bare_name and file.sample in called
        if is_named_otherwise or is_assembly or (not has_calls and _is_reference(file, has_sheet, reference)):
            file.passed_over = _NO_CONSENSUS
        elif reference.total_length > LONGEST_REFERENCE:
            file.passed_over = "the reference is too long for consensus sequences"

    # In a folder of only FASTA files, all count. In a pipeline's, each must show that it is a sample's.
    fastas = [file for file in fastas if not file.passed_over]
    named_consensus = {file.sample for file in fastas if file.words & path_words.CONSENSUS}
    if named_consensus or any(file.folder for file in reads_and_calls):
        samples = called | named_consensus
        for file in fastas:
            is_of_a_sample = file.is_in_sheet or (file.has_one_sample and file.sample in samples)
            is_of_a_sample |= file.has_one_sample and bool(kind_by_name(file.sample))
            if not file.words & path_words.CONSENSUS and not is_of_a_sample:
                file.passed_over = _NO_CONSENSUS


def _is_reference(file: InputFile, has_sheet: bool, reference: Reference) -> bool:
    """Whether a FASTA is a copy of the reference.

    A sample may equal the reference too. But it is then in the sheet, or has a name of its own, or is called a
    consensus.
    """
    from mutstore.formats.fasta import read_fasta

    if file.is_in_sheet or file.words & path_words.CONSENSUS or len(file.labels) != len(reference.lengths):
        return False
    accession = "".join(file.labels[0].split()[:1])
    is_refseq = accession.startswith("NC_") and file.bare_name in ("", accession)
    if not (has_sheet or is_refseq or reference.resolve(accession)):
        return False
    sequences = {reference.fetch(contig).encode() for contig in reference.lengths}
    if not all(record.letters.upper() in sequences for record in read_fasta(file.path)):
        return False
    if file.bare_name not in ("", "genome") and not (has_sheet or is_refseq or ACCESSION.fullmatch(file.bare_name)):
        cause = "this may be the reference, or a sample that equals it"
        raise InputError(file.path, f"{cause}. Name the files to load, or list the samples in a sheet")
    return True


def _choose_among(files: list[InputFile], reference: Reference) -> dict[InputFile, tuple[InputFile, ...]]:
    """Choose among one sample's files. Returns the same as `choose_best_files`."""
    best_rank = min(evidence_rank(file.kind) for file in files)
    has_one_contig = len(reference.lengths) == 1
    # A consensus stays beside better evidence, for its sequence. So do named files, which may lie on other contigs.
    for file in files:
        if evidence_rank(file.kind) > best_rank and file.kind is not CONSENSUS and (file.folder or has_one_contig):
            file.passed_over = BETTER_FILE

    extra_vcfs: dict[InputFile, tuple[InputFile, ...]] = {}
    for rivals in group_by((file for file in files if not file.passed_over), lambda file: file.kind):
        kind = rivals[0].kind
        if len(rivals) == 1 or kind in RAW_READ_KINDS:
            continue
        if kind is VCF and (pair := _snp_and_indel_pair(rivals)):
            _pass_over(file for file in rivals if file not in pair)
            extra_vcfs[pair[0]] = pair[1:]
            continue
        is_best_kind = evidence_rank(kind) == best_rank
        for alike in group_by(rivals, lambda file: (file.name_in_path, _contigs_in_name(file, reference))):
            # Where the calls come from a consensus, one that marks dropouts goes before any that does not.
            prefers_masked = kind is CONSENSUS and is_best_kind and has_one_contig
            masked = masked_fastas(alike, reference) if prefers_masked else []
            kept = _latest(masked or alike)
            if kind is CONSENSUS and not has_one_contig:  # there may be a file for each segment
                kept = [file for file in _latest(alike, by_steps=False) if file.path.parent == kept[0].path.parent]
            elif kind is CONSENSUS and not is_best_kind:  # only its sequence is stored, so any will do
                kept = kept[:1]
            else:
                _check_same_sample(kept, alike)
            _pass_over(file for file in alike if file not in kept)
    return extra_vcfs


def _contigs_in_name(file: InputFile, reference: Reference) -> frozenset[str]:
    """The contigs in a file's name, as in P7.chr2.vcf. Files for different contigs are no rivals."""
    if file.kind is CONSENSUS or len(reference.lengths) == 1:
        return frozenset()
    stem = path_words.stem_of(file.path).replace(file.name_in_path, " ")
    return frozenset(filter(None, map(reference.resolve, [stem, *stem.replace("_", ".").replace("-", ".").split(".")])))


def _latest(files: list[InputFile], by_steps: bool = True) -> list[InputFile]:
    """The files from the latest step of the pipeline, by the words in their paths, and without copies.

    With `by_steps`, a file also loses to one that has all its words and more, as P7.vcf does to P7.snpeff.vcf.
    """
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
    """Whether they are one file in two formats, or in two folders."""
    if path_words.stem_of(one.path) != path_words.stem_of(other.path):
        return False
    return one.path.parent == other.path.parent or (one.kind is not VCF and filecmp.cmp(one.path, other.path, False))


def _check_same_sample(kept: list[InputFile], rivals: list[InputFile]) -> None:
    """Refuse the load unless the files that were not kept are plainly earlier files of the same sample.

    Files that the user named may tie. The load then treats them as duplicates.
    """
    best = kept[0]
    if len(kept) > 1 and best.folder and kept[1].folder:
        raise ambiguity_error(best, kept[1])
    for other in (file for file in rivals if file not in kept):
        is_one_sample = best.is_named_inside and other.is_named_inside
        # An unknown word may mark a part of the reads or calls, or another sample.
        if best.unknown_words - other.unknown_words or (other.unknown_words - best.unknown_words and not is_one_sample):
            raise ambiguity_error(best, other)
        best_words, other_words = (path_words.words_of(file.path.name.partition(".")[0]) for file in (best, other))
        may_be_names = (
            len((best_words ^ other_words) & path_words.AMBIGUOUS) > 1
            or (best_words ^ other_words) & path_words.ALSO_IN_NAMES
        )
        if may_be_names and best.bare_name and other.bare_name and not is_one_sample:
            raise ambiguity_error(best, other)


def _snp_and_indel_pair(files: list[InputFile]) -> tuple[InputFile, ...]:
    """The latest VCF of only substitutions and the latest of only indels. Empty if a VCF of both is as late."""
    types = {file: _variant_types(file) for file in files}
    substitutions, indels = ([file for file in files if types[file] == only] for only in (_SUBSTITUTIONS, _INDELS))
    if not substitutions or not indels:
        return ()
    pair = *_latest(substitutions), *_latest(indels)
    # A VCF of all calls may happen to hold one kind. But it is then of an earlier or a later step than the other.
    steps = {path_words.lateness(file.words) for file in pair}
    is_outdone = any(path_words.lateness(file.words) >= min(steps) for file in files if len(types[file]) > 1)
    return pair if len(pair) == 2 and len(steps) == 1 and not is_outdone else ()


def _variant_types(file: InputFile) -> frozenset[bool]:
    """A set with True if the VCF has indels, and False if it has substitutions.

    The file's name counts too, since a VCF of indels may have no record.
    """
    by_name = {word.startswith("indel") for word in file.words if word.rstrip("s") in ("snp", "snv", "indel")}
    if by_name == {True}:
        return _INDELS
    by_alleles: set[bool] = set()
    with open_bytes(file.path) as opened:
        is_text = opened.stream.read(3) != b"BCF"
        for line in islice(opened.stream, 1, None) if is_text else ():
            if line[:1] != b"#" and len(cells := line.split(b"\t", 5)) > 5:
                by_alleles.update(len(alt) != len(cells[3]) for alt in cells[4].split(b",") if alt.isalpha())
                if len(by_alleles) > 1:
                    break
    return frozenset(by_alleles or by_name)


def _pass_over_summaries(files: list[InputFile], reference: Reference) -> None:
    """Pass over the files that only repeat a folder's samples: one VCF or FASTA of them all, and Nextclade's table."""
    if any(file.kind is not NEXTCLADE for file in files):
        _pass_over((file for file in files if file.kind is NEXTCLADE), "the folder has what it was made from")

    def are_all_among(labels: list[str], names: set[str]) -> bool:
        return all(label in names or sample_name_in(label, reference) in names for label in labels)

    called = {file.sample for file in files if file.has_one_sample and file.kind is not CONSENSUS}
    _pass_over((file for file in files if _is_cohort_vcf(file) and are_all_among(file.labels, called)), _IN_OTHER_FILES)

    fastas = [file for file in files if file.kind is CONSENSUS]
    with_consensus = {name for file in fastas if file.has_one_sample for name in (file.sample, *file.labels)}
    for file in fastas:
        if not file.has_one_sample and len(fastas) > 1:
            headers = list(headers_of(file.path))
            if are_all_among(headers, with_consensus):
                file.passed_over = _IN_OTHER_FILES
            with_consensus.update(headers)
