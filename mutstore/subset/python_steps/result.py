"""The last step of a subset job: adds header lines that mark the VCF as a result, and compresses it."""

from typing import BinaryIO

from mutstore.errors import MutstoreError
from mutstore.formats.bgzf_writer import END_BLOCK, bgzf_compress


def write_result(source: BinaryIO, _sink: BinaryIO, file_name: str, added_lines: list[str]) -> None:
    header = []
    while (line := source.readline()).startswith(b"##"):
        header.append(line)
    if not line.startswith(b"#CHROM"):
        raise MutstoreError("bcftools wrote no header")
    header += [f"{added}\n".encode() for added in added_lines]
    with open(file_name, "wb") as out:
        out.write(bgzf_compress(b"".join([*header, line])))
        while text := source.read(1 << 20):
            out.write(bgzf_compress(text))
        out.write(END_BLOCK)
