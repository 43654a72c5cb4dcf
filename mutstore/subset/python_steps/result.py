"""The last step of a job: marks VCF text as a result, and compresses it."""

from typing import BinaryIO

from mutstore.errors import MutstoreError
from mutstore.formats.bgzf_writer import END_BLOCK, bgzf_compress


def write_result(source: BinaryIO, _sink: BinaryIO, name: str, marks: list[str]) -> None:
    header = []
    while (line := source.readline()).startswith(b"##"):
        header.append(line)
    if not line.startswith(b"#CHROM"):
        raise MutstoreError("bcftools wrote no header")
    with open(name, "wb") as out:
        out.write(bgzf_compress(b"".join([*header, *(f"{mark}\n".encode() for mark in marks), line])))
        while text := source.read(1 << 20):
            out.write(bgzf_compress(text))
        out.write(END_BLOCK)
