"""Cuts a CRAM between containers, so that workers on other machines can decode it themselves."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mutstore.reads.bam import bgzf
from mutstore.reads.bam.containers import Container, copy_containers
from mutstore.reads.bam.header import read_header
from mutstore.reads.bam.htslib import samtools

_USUAL_RECORD = 300  # bytes, once decoded


class CramSlice(NamedTuple):
    path: Path
    containers: list[Container]  # with the file's header and end marker
    command: Sequence[str]  # of samtools, to uncompressed BAM
    scratch: Path

    def inflated(self) -> bgzf.Bytes:
        with tempfile.NamedTemporaryFile(dir=self.scratch) as own:
            copy_containers(self.path, self.containers, Path(own.name))
            with samtools(self.command, Path(own.name), self.scratch) as output:
                first_bytes = read_header(output.stream)[1]
                return np.concatenate([np.frombuffer(first_bytes, np.uint8), bgzf.inflate(output.stream.read())])


def grouped(containers: Sequence[Container], content_size: int) -> Iterator[list[Container]]:
    header, *rest, end = containers
    some, records = [], 0
    for container in rest:
        some.append(container)
        records += container.records
        if records * _USUAL_RECORD >= content_size or container is rest[-1]:
            yield [header, *some, end]
            some, records = [], 0
