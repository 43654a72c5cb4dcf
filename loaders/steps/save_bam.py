"""Where --save-bam puts alignments. They take their names only when their samples are in the store."""

from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from mutstore.errors import MutstoreError, UsageError
from mutstore.formats.output_files import atomic_file, check_folder
from mutstore.genome.reference import Reference
from mutstore.loaders.file_selection.plan import PlannedInput

_LONGEST_FOR_BAI = 1 << 29


class _Unwanted(Exception):
    pass


@contextmanager
def bam_drafts(
    target: Path | None, given: Sequence[PlannedInput], reference: Reference, rejected: Container[str]
) -> Iterator[dict[str, Path]]:
    """The file to write for each sample of raw reads. Those in `rejected` when the block ends are not kept."""
    if target is None:
        yield {}
        return
    names = [own.raw.name for own in given if own.raw]
    is_folder = target.is_dir() or target.suffix.lower() != ".bam"
    if not is_folder and len(names) > 1:
        raise UsageError(f"`save_bam=` names one file, and this load aligns {len(names):,} samples. Name a folder")
    if is_folder and not target.is_dir() and (target.exists() or target.suffix.lower() in (".sam", ".cram")):
        raise UsageError(f"`save_bam=` takes a name that ends in .bam, or a folder, and {target} is neither")
    paths = {name: target / f"{quote(name, safe=' +,=@#()')}.bam" if is_folder else target for name in names}
    inputs = {path.resolve() for own in given for path in own.paths()}
    if clashing := [path for path in paths.values() if path.resolve() in inputs]:
        raise UsageError(f"`save_bam=` would write over {clashing[0]}, an input of this load")
    check_folder(target)
    index = "bai" if max(reference.lengths.values()) <= _LONGEST_FOR_BAI else "csi"
    with ExitStack() as stack:
        if is_folder and not target.exists():
            target.mkdir()
            stack.callback(_remove_if_empty, target)
        yield {name: stack.enter_context(_draft(path, index, name, rejected)) for name, path in paths.items()}


@contextmanager
def _draft(path: Path, index: str, name: str, rejected: Container[str]) -> Iterator[Path]:
    with (
        suppress(_Unwanted),
        atomic_file(Path(f"{path}.{index}")) as index_draft,
        atomic_file(path) as draft,
    ):
        yield draft
        # A file of a rejected sample's name may hold the reads of the stored one. A pipe has no index.
        if name in rejected or not draft.is_file():
            raise _Unwanted
        _write_index(draft, index, index_draft, path)


def _write_index(bam: Path, form: str, index: Path, name: Path) -> None:
    import pysam.samtools
    from pysam.utils import SamtoolsError

    try:
        pysam.samtools.index(f"--{form}", str(bam), str(index))
    except SamtoolsError as error:
        raise MutstoreError(f"the samples are loaded, but {name} cannot be indexed: {error.value}") from error
    # Tools would take an index of the file that this one replaces for its own.
    for ending in (".bai", ".csi"):
        Path(f"{name}{ending}").unlink(missing_ok=True)
        name.with_suffix(ending).unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
