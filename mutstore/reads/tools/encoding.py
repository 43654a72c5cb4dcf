"""Has htslib encode a stage as SAM or CRAM: as one stream, or on a cluster a split at a time."""

import io
import tempfile
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from mutstore.engine.parts import Keeper, Part
from mutstore.formats.bgzf_writer import END_BLOCK
from mutstore.reads.bam.batch import Batch
from mutstore.reads.bam.containers import containers_of
from mutstore.reads.bam.htslib import samtools_into
from mutstore.reads.tools.stage import Stage


def encode(stage: Stage, output: BinaryIO, form: str, scratch: Path) -> None:
    """`form` is as for samtools' -O."""
    engine, header = stage.run.engine, stage.header.to_bytes()
    if not engine.is_cluster:
        command = ["view", "-h", "-O", form, "-@", str(engine.workers - 1)]
        samtools_into(output, command, chain([header], stage.map(Batch.to_bytes)), scratch)
        return
    empty = _encoded(["-h", "-O", form], header, scratch)
    end = _span(form, empty, scratch)[1]
    output.write(empty[:end])
    for part in stage.map(partial(_part, engine.keeper(scratch), form, header, scratch)):
        part.append_to(output)
    output.write(empty[end:])


def _part(keep: Keeper, form: str, header: bytes, scratch: Path, batch: Batch) -> Part:
    """The records alone. Only a CRAM comes with a header unasked."""
    data = _encoded(["-O", form], header + batch.to_bytes(), scratch)
    start, stop = _span(form, data, scratch)
    return keep(data[start:stop])


def _encoded(options: list[str], uncompressed_bam: bytes, scratch: Path) -> bytes:
    samtools_into(encoded := io.BytesIO(), ["view", *options], [uncompressed_bam], scratch)
    return encoded.getvalue()


def _span(form: str, data: bytes, scratch: Path) -> tuple[int, int]:
    """Where a CRAM's header ends, and where the end marker of any format begins."""
    if not form.startswith("cram"):
        return 0, len(data) - len(END_BLOCK) * (form == "sam.gz")
    with tempfile.NamedTemporaryFile(dir=scratch) as file:
        Path(file.name).write_bytes(data)
        containers = containers_of(Path(file.name))
    return containers[1].offset, containers[-1].offset
