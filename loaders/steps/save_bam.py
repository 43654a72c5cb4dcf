"""Saves the alignments of raw reads, for `save_bam=`.

Each BAM is written as a draft, and gets its name and its index only once its sample is in the store.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from mutstore.errors import MutstoreError, UsageError
from mutstore.formats.output_files import atomic_file, check_folder
from mutstore.genome.reference import Reference
from mutstore.loaders.file_selection.plan import PlannedInput

_LONGEST_FOR_BAI = 1 << 29  # bases in a contig; a longer one needs a CSI index


class _DiscardDraft(Exception):
    """Leaves `atomic_file` without keeping the file."""


@contextmanager
def bam_drafts(
    target: Path | None, inputs: Sequence[PlannedInput], reference: Reference, rejected: Container[str]
) -> Iterator[dict[str, Path]]:
    """Give the file to write for each sample of raw reads.

    When the block ends, the drafts are kept, except those of the samples that are then in `rejected`.
    """
    if target is None:
        yield {}
        return
    names = [planned.raw_sample.name for planned in inputs if planned.raw_sample]
    is_folder = target.is_dir() or target.suffix.lower() != ".bam"
    if not is_folder and len(names) > 1:
        raise UsageError(f"`save_bam=` names one file, and this load aligns {len(names):,} samples. Name a folder")
    if is_folder and not target.is_dir() and (target.exists() or target.suffix.lower() in (".sam", ".cram")):
        raise UsageError(f"`save_bam=` takes a name that ends in .bam, or a folder, and {target} is neither")
    paths = {name: target / f"{quote(name, safe=' +,=@#()')}.bam" if is_folder else target for name in names}
    input_paths = {path.resolve() for planned in inputs for path in planned.paths()}
    if clashing := [path for path in paths.values() if path.resolve() in input_paths]:
        raise UsageError(f"`save_bam=` would write over {clashing[0]}, an input of this load")
    check_folder(target)
    index_format = "bai" if max(reference.lengths.values()) <= _LONGEST_FOR_BAI else "csi"
    with ExitStack() as stack:
        if is_folder and not target.exists():
            target.mkdir()
            stack.callback(_remove_if_empty, target)
        yield {name: stack.enter_context(_draft(path, index_format, name, rejected)) for name, path in paths.items()}


@contextmanager
def _draft(path: Path, index_format: str, name: str, rejected: Container[str]) -> Iterator[Path]:
    with (
        suppress(_DiscardDraft),
        atomic_file(Path(f"{path}.{index_format}")) as index_draft,
        atomic_file(path) as draft,
    ):
        yield draft
        # A rejected sample must not overwrite the BAM of the stored sample with its name. A pipe gets no index.
        if name in rejected or not draft.is_file():
            raise _DiscardDraft
        _write_index(draft, index_format, index_draft, path)


def _write_index(bam: Path, index_format: str, index: Path, final_path: Path) -> None:
    import pysam.samtools
    from pysam.utils import SamtoolsError

    try:
        pysam.samtools.index(f"--{index_format}", str(bam), str(index))
    except SamtoolsError as error:
        raise MutstoreError(f"the samples are loaded, but {final_path} cannot be indexed: {error.value}") from error
    # Remove any index of an earlier file with this name, which tools would use for the new file.
    for ending in (".bai", ".csi"):
        Path(f"{final_path}{ending}").unlink(missing_ok=True)
        final_path.with_suffix(ending).unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
