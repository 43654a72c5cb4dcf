"""Gives the CRAM decoder the store's reference, and no other."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from mutstore.genome.reference import Reference
from mutstore.reads.header import lines_of
from mutstore.reads.htslib import samtools

CRAM_MAGIC = b"CRAM"


class CramReference(NamedTuple):
    fasta: Path
    lengths: dict[str, int]  # as the header gives them
    refusals: dict[str, str]  # contigs that cannot be decoded, and why

    def explain(self, log: str) -> str | None:
        """Why decoding failed, if the reference is to blame."""
        mismatch = re.search(r"MD5 checksum reference mismatch at (\S+):\d+-\d+", log)
        if not mismatch:
            return None
        return self.refusals.get(mismatch[1]) or _other_sequence(mismatch[1])


def write_reference(path: Path, reference: Reference, scratch: Path) -> CramReference:
    """Writes the header's contigs under its own names.

    One that the store lacks is written as a single N, or htslib would look for it where the header says it once was.
    """
    with samtools(["view", "-H"], path, scratch) as output:
        contigs = lines_of(output.stream.read().decode(errors="replace"), "@SQ")
    written = CramReference(scratch / "reference.fa", {}, {})
    with written.fasta.open("wb") as fasta, (scratch / "reference.fa.fai").open("w", encoding="utf-8") as index:
        for line in contigs:
            name = line["SN"]
            written.lengths[name] = int(line["LN"])
            contig = reference.resolve(name)
            fasta.write(f">{name}\n".encode())
            offset = fasta.tell()
            if contig is None:
                written.refusals[name] = reference.unknown_contig(name)
                fasta.write(b"N")
            else:
                checksum = hashlib.md5(usedforsecurity=False)
                for region in reference.regions(contig):
                    bases = reference.fetch(contig, *reference.bounds(contig, region)).encode()
                    checksum.update(bases)
                    fasta.write(bases)
                if line.get("M5", checksum.hexdigest()).lower() != checksum.hexdigest():
                    written.refusals[name] = _other_sequence(name)
            length = fasta.tell() - offset
            fasta.write(b"\n")
            index.write(f"{name}\t{length}\t{offset}\t{length}\t{length + 1}\n")
    return written


def _other_sequence(name: str) -> str:
    return (
        f"contig {name} was compressed against another sequence than the reference's (their MD5 checksums differ). "
        "Use the reference that the reads were aligned to"
    )
