"""Writes reads as SAM, BAM, CRAM or ADAM Parquet.

Workers compress a BAM themselves, a split at a time. SAM and CRAM are encoded by htslib, and ADAM by adam/.
"""

import io
import tempfile
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mutstore.engine.output_parts import OutputPart, PartSaver
from mutstore.errors import MutstoreError, UsageError, some_of
from mutstore.formats.bgzf_writer import END_BLOCK
from mutstore.formats.output_files import atomic_file, check_folder
from mutstore.reads.bam._bgzf import deflate
from mutstore.reads.bam.batch import ReadBatch
from mutstore.reads.bam.cram_containers import read_containers
from mutstore.reads.bam.cram_reference import fasta_reference, prepare_encoding
from mutstore.reads.bam.htslib import HtslibError, samtools_into
from mutstore.reads.tools.stage import ReadStage

OUTPUT_FORMATS = ("sam", "bam", "cram", "adam")
_ENDINGS = {".sam": "sam", ".sam.gz": "sam", ".bam": "bam", ".cram": "cram", ".adam": "adam", ".parquet": "adam"}
_BAM_LEVEL = 3  # libdeflate's quickest that keeps a BAM within 15% of the size at zlib's usual level
# Version 3.0 is the one that every reader knows. htslib would drop MD and NM, to compute them again on reading.
_CRAM_OPTIONS = "cram,version=3.0,store_md=1,store_nm=1"


def checked_output_format(
    path: Path,
    form: str | None = None,
    reference: Path | None = None,
    inputs: Iterable[Path] = (),
    metrics: Iterable[Path | None] = (),
) -> str:
    """The format to write. Call it before any work, to refuse an output that cannot or must not be written."""
    if str(path) == "-":
        raise UsageError("to write reads to standard output, give -o /dev/stdout and a `format=`")
    named = next((name for ending, name in _ENDINGS.items() if path.name.lower().endswith(ending)), None)
    form = form.lower() if form else named
    if form not in OUTPUT_FORMATS:
        raise UsageError(f"cannot tell which format to write to {path}. End its name in .sam, .bam, .cram or .adam")
    if named not in (None, form):
        raise UsageError(f"{path} is named as {named}, but the format asked for is {form}")
    if form == "cram" and reference is None:
        raise UsageError("CRAM cannot be written without `reference=`, the FASTA that the reads were aligned to")
    check_folder(path)
    for source in [*inputs, *filter(None, [reference])]:
        if source.resolve().is_relative_to(path.resolve()) or path.resolve().is_relative_to(source.resolve()):
            raise UsageError(f"writing {path} would change the input {source}. Choose another name")
    if any(file and file.resolve().is_relative_to(path.resolve()) for file in metrics):
        raise UsageError(f"the metrics and the reads would both write to {path}. Choose another name")
    if form == "adam":
        from mutstore.reads.tools.adam.dataset import check_replaceable  # Arrow is slow to import

        check_replaceable(path)
    elif path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    return form


def write_reads(stage: ReadStage, path: Path, form: str | None = None, reference: Path | None = None) -> None:
    """The format is by default the one that the name ends in. A failure leaves no file behind."""
    form = checked_output_format(path, form, reference)
    if form == "adam":
        from mutstore.reads.tools.adam.dataset import write_adam

        write_adam(stage, path)
    elif form == "bam":
        with atomic_file(path) as draft, draft.open("wb") as file:
            file.write(deflate(stage.header.to_bytes(), _BAM_LEVEL))
            for part in stage.map(partial(_compress_split, stage.run.engine.part_saver(stage.run.scratch))):
                part.append_to(file)
            file.write(END_BLOCK)
    elif form == "sam":
        _write_by_htslib(stage, path, "sam.gz" if path.suffix.lower() == ".gz" else "sam", stage.run.folder())
    else:
        assert reference
        _write_cram(stage, path, reference)


def _compress_split(save: PartSaver, batch: ReadBatch) -> OutputPart:
    return save(deflate(batch.to_bytes(), _BAM_LEVEL))


def _write_cram(stage: ReadStage, path: Path, fasta: Path) -> None:
    scratch = stage.run.folder()
    with fasta_reference(fasta, scratch) as reference:
        target = prepare_encoding(stage.header, reference, fasta, scratch)
    _write_by_htslib(
        stage.then(partial(_check_encodable, path, target.reaches), target.header), path, _CRAM_OPTIONS, scratch
    )
    if target.stale:
        stage.run.notes.append(
            f"{fasta} differs from the header in the length or checksum of {some_of(target.stale)}. "
            f"{path} was compressed against that file, and can be read only with it."
        )


def _check_encodable(path: Path, reaches: Mapping[int, tuple[int, str]], batch: ReadBatch) -> ReadBatch:
    """Refuses reads that end beyond what the reference allows. `reaches` has that limit and why, by contig."""
    contigs, stops = batch.records["contig"], batch.records["stop"]
    for contig in reaches.keys() & np.unique(contigs).tolist():
        reach, cause = reaches[contig]
        if np.maximum(stops[contigs == contig], 0).max() > reach:
            raise MutstoreError(f"cannot write {path}: {cause}")
    return batch


def _write_by_htslib(stage: ReadStage, path: Path, form: str, scratch: Path) -> None:
    try:
        with atomic_file(path) as draft, draft.open("wb") as file:
            _encode(stage, file, form, scratch)
    except HtslibError as error:
        raise MutstoreError(f"cannot write {path}: {error}") from error


def _encode(stage: ReadStage, output: BinaryIO, form: str, scratch: Path) -> None:
    """`form` is as for samtools' -O. One samtools encodes everything, except on a cluster, where each worker does."""
    engine = stage.run.engine
    header = stage.header.to_bytes()
    if not engine.sending_is_costly:
        command = ["view", "-h", "-O", form, "-@", str(engine.workers - 1)]
        samtools_into(output, command, chain([header], stage.map(ReadBatch.to_bytes)), scratch)
        return
    # A file without reads supplies the header and the end marker, and the splits' records go between them.
    empty = _samtools_view(["-h", "-O", form], header, scratch)
    end = _span_of_records(form, empty, scratch)[1]
    output.write(empty[:end])
    for part in stage.map(partial(_encode_split, engine.part_saver(scratch), form, header, scratch)):
        part.append_to(output)
    output.write(empty[end:])


def _encode_split(save: PartSaver, form: str, header: bytes, scratch: Path, batch: ReadBatch) -> OutputPart:
    """One split's encoded records, without the end marker or the header that a CRAM always gets."""
    data = _samtools_view(["-O", form], header + batch.to_bytes(), scratch)
    start, stop = _span_of_records(form, data, scratch)
    return save(data[start:stop])


def _samtools_view(options: list[str], uncompressed_bam: bytes, scratch: Path) -> bytes:
    encoded = io.BytesIO()
    samtools_into(encoded, ["view", *options], [uncompressed_bam], scratch)
    return encoded.getvalue()


def _span_of_records(form: str, data: bytes, scratch: Path) -> tuple[int, int]:
    """Where a CRAM's header ends, and where the end marker of any format begins."""
    if form == "sam":
        return 0, len(data)
    if form == "sam.gz":
        return 0, len(data) - len(END_BLOCK)
    with tempfile.NamedTemporaryFile(dir=scratch) as file:
        Path(file.name).write_bytes(data)
        containers = read_containers(Path(file.name))
    return containers[1].offset, containers[-1].offset
