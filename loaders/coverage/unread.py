"""Tells a loader of variants what each sample left unread: from its coverage files, or else by assumption."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable

from mutstore.errors import InputError, some_of
from mutstore.formats.control_marks import is_unmistakable
from mutstore.genome import intervals
from mutstore.genome.intervals import NONE, Intervals
from mutstore.loaders.contract import FileNote, LoaderJob
from mutstore.loaders.coverage.intervals import CoveredByContig

UnreadByContig = dict[str, Intervals]  # by contig; one that is left out is wholly unread

ASSUMED_READ = "coverage is assumed: every site with no variant counts as read, and as the reference"
ONLY_VARIANTS = "the file lists only variants"


def unread_by_sample(job: LoaderJob, names: Iterable[str]) -> Generator[FileNote, None, dict[str, UnreadByContig]]:
    """Read the coverage files of those samples that have any. Call it as `unread = yield from unread_by_sample(...)`.

    It yields notes about the files. Samples with the same coverage share one value, to save memory.
    """
    files_by_sample = {name: files for name in names if (files := job.coverage_of(name))}
    if not files_by_sample:
        return {}
    from mutstore.loaders.coverage.reader import CoverageRequest, read_coverage  # imports pyarrow

    requests_by_path = defaultdict(list)
    for name, files in files_by_sample.items():
        for path, label in files:
            requests_by_path[path].append(CoverageRequest(name, label))
    notes: list[str] = []
    by_path = {path: read_coverage(job, path, requests, notes) for path, requests in requests_by_path.items()}
    yield from map(FileNote, dict.fromkeys(notes))

    unread = {}
    distinct = {}
    for name, files in files_by_sample.items():
        coverages = [
            (by_path[path].covered[CoverageRequest(name, label)], by_path[path].is_measured) for path, label in files
        ]
        key = tuple(id(covered) for covered, _ in coverages)
        if key not in distinct:
            distinct[key] = _combined(job, coverages)
        unread[name] = distinct[key]
    return unread


def _combined(job: LoaderJob, files: list[tuple[CoveredByContig, bool]]) -> UnreadByContig:
    """A site is unread if any of the sample's files says so. Each file comes with whether it is measured.

    A file that has nothing read on a contig may be another segment's, and so has no say there. But target regions,
    which all samples share, cannot stand in for a segment that the sample's own depths lack.
    """
    gaps = defaultdict(list)
    for file, _ in files:
        for contig, read in file.items():
            if len(read):
                gaps[contig].append(intervals.complement(read, 1, job.reference.lengths[contig]))
    measured = [file for file, is_measured in files if is_measured]
    return {
        contig: intervals.joined(of_each_file)
        for contig, of_each_file in gaps.items()
        if not measured or any(len(file.get(contig, NONE)) for file in measured)
    }


def require_assume_covered(job: LoaderJob, cause: str, names: list[str]) -> None:
    """Stop the load, unless the user lets these samples without coverage count as read everywhere."""
    if not job.options.assume_covered and not _are_controls(job, names):
        raise InputError(
            job.path,
            f"{cause}, and no coverage was found for {some_of(names)}. So a site with no variant may be wild type, "
            "or may have dropped out. Give depths or a BED with `coverage=`, or take every such site for wild type "
            "with `assume_covered=True`",
        )


def _are_controls(job: LoaderJob, names: list[str]) -> bool:
    """No count rests on a control's coverage, and a pipeline often writes no depths for a clean one."""
    from mutstore.loaders.metadata import controls_among

    return all(map(is_unmistakable, names)) and controls_among(names, 0, job.options) == set(names)


def assumed_read(
    job: LoaderJob, declared: Collection[str], with_variants: Collection[str]
) -> tuple[UnreadByContig, str]:
    """Take the contigs that a file declares, or all if it declares none, as wholly read. Also returns a note."""
    mentioned = {*with_variants, *map(job.reference.resolve, declared)}
    contigs = [contig for contig in job.reference.lengths if contig in mentioned or not declared]
    without_variants = [contig for contig in contigs if contig not in with_variants]
    remark = (
        f". That includes all of {some_of(without_variants)}, where the file has no variant" if without_variants else ""
    )
    return dict.fromkeys(contigs, NONE), ASSUMED_READ + remark
