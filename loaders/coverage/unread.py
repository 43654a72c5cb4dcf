"""What is unread in a list of variants: what its samples' coverage says, or else what the user lets be assumed."""

from collections import defaultdict
from collections.abc import Collection, Generator, Iterable

from mutstore.errors import InputError, some_of
from mutstore.genome import intervals
from mutstore.genome.intervals import NONE, Intervals
from mutstore.loaders.contract import FileNote, LoaderJob
from mutstore.loaders.coverage.intervals import CoveredByContig

UnreadByContig = dict[str, Intervals]  # by contig; one that is left out is wholly unread

ASSUMED_READ = "coverage is assumed: every site with no variant counts as read, and as the reference"
ONLY_VARIANTS = "the file lists only variants"


def unread_by_sample(job: LoaderJob, names: Iterable[str]) -> Generator[FileNote, None, dict[str, UnreadByContig]]:
    """Of those samples that have coverage. Samples with the same coverage share one value."""
    coverage = {name: files for name in names if (files := job.coverage_of(name))}
    if not coverage:
        return {}
    from mutstore.loaders.coverage.reader import Asked, read_in

    asked = defaultdict(list)
    for name, files in coverage.items():
        for path, part in files:
            asked[path].append(Asked(name, part))
    notes: list[str] = []
    told = {path: read_in(job, path, samples, notes) for path, samples in asked.items()}
    yield from map(FileNote, dict.fromkeys(notes))
    unread, shared = {}, {}
    for name, files in coverage.items():
        said = [(told[path].read[Asked(name, part)], told[path].is_measured) for path, part in files]
        key = tuple(id(read) for read, _ in said)
        if key not in shared:
            shared[key] = _unread(job, said)
        unread[name] = shared[key]
    return unread


def _unread(job: LoaderJob, files: list[tuple[CoveredByContig, bool]]) -> UnreadByContig:
    """Each file comes with whether it is measured.

    One that has nothing read of a contig may be another segment's, and so has no say in it. But regions that all
    samples share cannot stand in for a segment that this one's own depths lack.
    """
    gaps = defaultdict(list)
    for file, _ in files:
        for contig, read in file.items():
            if len(read):
                gaps[contig].append(intervals.complement(read, 1, job.reference.lengths[contig]))
    measured = [file for file, is_measured in files if is_measured]
    return {
        contig: intervals.joined(several)
        for contig, several in gaps.items()
        if not measured or any(len(file.get(contig, NONE)) for file in measured)
    }


def require_assume_covered(job: LoaderJob, cause: str, names: list[str]) -> None:
    """Stops the load unless the user takes these samples, which have no coverage, to be read."""
    if not job.options.assume_covered:
        raise InputError(
            job.path,
            f"{cause}, and no coverage was found for {some_of(names)}. So a site with no variant may be wild type, "
            "or may have dropped out. Give depths or a BED with `coverage=`, or take every such site for wild type "
            "with `assume_covered=True`",
        )


def assumed_read(
    job: LoaderJob, declared: Collection[str], with_variants: Collection[str]
) -> tuple[UnreadByContig, str]:
    """Nothing is unread on the contigs that a file declares, or on any if it declares none. With a note to say so."""
    spoken_of = {*with_variants, *map(job.reference.resolve, declared)}
    contigs = [contig for contig in job.reference.lengths if contig in spoken_of or not declared]
    silent = [contig for contig in contigs if contig not in with_variants]
    remark = f". That includes all of {some_of(silent)}, where the file has no variant" if silent else ""
    return dict.fromkeys(contigs, NONE), ASSUMED_READ + remark
