"""Gives the CRAM decoder the store's reference, and no other."""

import hashlib
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mutstore.genome.reference import Reference
from mutstore.reads.containers import SEVERAL_CONTIGS, Container
from mutstore.reads.header import Header, lines_of

CRAM_MAGIC = b"CRAM"


class CramReference(NamedTuple):
    fasta: Path
    refusals: dict[str, str]  # contigs whose bases would come out wrong, and why
    unproven: set[str]  # contigs in use that the header's checksum does not vouch for

    def explain(self, log: str) -> str | None:
        """Why decoding failed, if the reference is to blame."""
        blamed = re.search(r"(?:MD5 checksum reference mismatch at|Unable to fetch reference) (\S+):\d+-\d+", log)
        return (self.refusals.get(blamed[1]) or _other_sequence(blamed[1])) if blamed else None


def write_reference(
    header: Header, containers: Iterable[Container], reference: Reference, wanted: Collection[int] | None, scratch: Path
) -> CramReference:
    """Writes the contigs that a CRAM needs (of those wanted, if not all are), under its own names.

    Any other is written as a single N, or htslib would look for it where the header says it once was.
    """
    used = {container.contig for container in containers if container.records}
    # htslib checks a slice of one contig against the slice's own checksum. For the others there is only the
    # header's, which is not asked otherwise because it is sometimes stale.
    mixed = SEVERAL_CONTIGS in used
    lines = lines_of(header.text, "@SQ")
    written = CramReference(scratch / "reference.fa", {}, set())
    with written.fasta.open("wb") as fasta, (scratch / "reference.fa.fai").open("w", encoding="utf-8") as index:
        for number, line in enumerate(lines):
            name, contig = line["SN"], reference.resolve(line["SN"])
            fasta.write(f">{name}\n".encode())
            offset, checksum = fasta.tell(), ""
            if contig is None:
                written.refusals[name] = reference.unknown_contig(name)
            elif number in used or (mixed and (wanted is None or number in wanted)):
                checksum = _write_contig(fasta, reference, contig)
                if mixed and line.get("M5", checksum).lower() != checksum:
                    written.refusals[name] = _other_sequence(name)
            if number in used and line.get("M5", "?").lower() != checksum:
                written.unproven.add(name)
            length = fasta.tell() - offset or fasta.write(b"N")
            fasta.write(b"\n")
            index.write(f"{name}\t{length}\t{offset}\t{length}\t{length + 1}\n")
    return written


def _write_contig(fasta: BinaryIO, reference: Reference, contig: str) -> str:
    checksum = hashlib.md5(usedforsecurity=False)
    for region in reference.regions(contig):
        bases = reference.fetch(contig, *reference.bounds(contig, region)).encode()
        checksum.update(bases)
        fasta.write(bases)
    return checksum.hexdigest()


def _other_sequence(name: str) -> str:
    return (
        f"contig {name} was compressed against another sequence than the reference's (their MD5 checksums differ). "
        "Use the reference that the reads were aligned to"
    )
