"""Gives the CRAM decoder and encoder the reference that the user chose, and no other.

A CRAM stores only how its reads differ from a reference. Left alone, htslib looks for that reference wherever the
header says it once was, even on the network, and may decode wrong bases without a word. So the needed contigs are
written to the scratch folder, from a store's reference or from a FASTA file (`fasta_reference`).
"""

import hashlib
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.genome.reference import REGION_SIZE, Reference
from mutstore.reads.bam.cram_containers import SEVERAL_CONTIGS, CramContainer
from mutstore.reads.bam.header import SamHeader, header_lines
from mutstore.reads.bam.htslib import sequences_folder

CRAM_MAGIC = b"CRAM"
_BYTES_SAMPLED = 1 << 18
_PAST_ANY_FASTA = 1 << 40  # an offset


class CramReference(NamedTuple):
    """The FASTA that was written for decoding one CRAM, and what was learned of its fit."""

    fasta: Path
    refusals: dict[str, str]  # contigs whose bases would come out wrong, and why
    unproven: set[str]  # contigs in use that the header's checksum does not vouch for
    mismatched: dict[int, str]  # the unproven contigs for which the header states another checksum, by number

    def explain(self, log: str) -> str | None:
        """Why decoding failed, if the reference is to blame."""
        blamed = re.search(r"(?:MD5 checksum reference mismatch at|Unable to fetch reference) (\S+):\d+-\d+", log)
        if blamed:
            return self.refusals.get(blamed[1]) or _other_sequence(blamed[1])
        # Of a slice of several contigs, htslib does not say which one ended early.
        return next(iter(self.refusals.values()), None) if "beyond slice reference extents" in log else None


def name_prefix(path: Path) -> str:
    """A prefix for the reads of a CRAM that was stored without names, which htslib numbers from 1 in every file.

    The prefix is a hash of the content, so it differs between files of one name and is the same in every run.
    """
    size = path.stat().st_size
    digest = hashlib.sha256(b"%d" % size)
    with path.open("rb") as file:
        for place in (0, size // 2, max(size - _BYTES_SAMPLED, 0)):
            file.seek(place)
            digest.update(file.read(_BYTES_SAMPLED))
    return digest.hexdigest()[:12]


def write_reference(
    header: SamHeader,
    containers: Iterable[CramContainer],
    reference: Reference,
    to_read: Collection[int] | None,
    scratch: Path,
) -> CramReference:
    """Writes the contigs that a CRAM needs (of those `to_read`, if given) as an indexed FASTA, under the CRAM's names.

    Any other contig is written as a single N, or htslib would look for it where the header says it once was.
    """
    used = {container.contig for container in containers if container.records}
    # htslib checks a slice of one contig against the slice's own checksum. A slice that mixes contigs has none, so the
    # header's checksum is enforced then. Otherwise it is not, because it is sometimes out of date.
    has_mixed_slices = SEVERAL_CONTIGS in used
    lengths = dict(header.contigs)
    written = CramReference(scratch / "reference.fa", {}, set(), {})
    with written.fasta.open("wb") as fasta, (scratch / "reference.fa.fai").open("w", encoding="utf-8") as index:
        for number, line in enumerate(header_lines(header.text, "@SQ")):
            name = line["SN"]
            contig = reference.resolve(name)
            fasta.write(f">{name}\n".encode())
            offset = fasta.tell()
            checksum = ""
            if contig is None:
                written.refusals[name] = reference.unknown_contig(name, lengths.get(name))
            elif number in used or (has_mixed_slices and (to_read is None or number in to_read)):
                checksum = _write_contig(fasta, reference, contig)
                if has_mixed_slices and line.get("M5", checksum).lower() != checksum:
                    written.refusals[name] = _other_sequence(name)
            if number in used and line.get("M5", "?").lower() != checksum:
                written.unproven.add(name)
                if checksum and "M5" in line:
                    written.mismatched[number] = name
            if fasta.tell() == offset:
                fasta.write(b"N")
            length = fasta.tell() - offset
            fasta.write(b"\n")
            if contig is None and number in used:
                # htslib cuts a contig to the length given here, even if the CRAM holds its bases, and decodes the
                # rest as N. So the length is the header's, at a place where nothing can be read.
                length = header.contigs[number][1]
                offset = _PAST_ANY_FASTA
            index.write(f"{name}\t{length}\t{offset}\t{length}\t{length + 1}\n")
    return written


class CramEncoding(NamedTuple):
    """What writing a CRAM needs to know of the reference."""

    header: SamHeader
    # For each contig that the reference lacks or ends early: its length there (-1 if none), and the message to give.
    reaches: dict[int, tuple[int, str]]
    stale: list[str]  # contigs whose length or checksum in the header is not that of the reference


def prepare_encoding(header: SamHeader, reference: Reference, fasta: Path, scratch: Path) -> CramEncoding:
    """Saves each contig in a file named by its checksum, and writes that (M5) and the FASTA's path (UR) in the header.

    htslib follows a contig's UR, perhaps to the network, only if it finds no file of its M5. So each contig is left
    with such a file or with no UR.
    """
    folder = sequences_folder(scratch)
    folder.mkdir()
    old_lines = {line.get("SN"): line for line in header_lines(header.text, "@SQ")}
    reaches = {}
    stale = []
    contig_lines = []
    for number, (name, length) in enumerate(header.contigs):
        fields = {"SN": name} | old_lines.get(name, {}) | {"LN": str(length)}
        stated_checksum = fields.get("M5", "").lower()
        reference_length = reference.lengths.get(name, -1)
        if reference_length < length:
            reaches[number] = reference_length, _other_length(name, length, reference)
        if reference_length > 0:
            with (folder / "draft").open("wb") as file:
                checksum = _write_contig(file, reference, name)
            (folder / "draft").replace(folder / checksum)
            if stated_checksum not in ("", checksum) or reference_length != length:
                stale.append(name)
            fields |= {"M5": checksum, "UR": re.sub(r"[\0-\x1f]", " ", str(fasta.absolute()))}
        elif not re.fullmatch("[0-9a-f]{32}", fields.get("M5", "")):
            fields = {key: value for key, value in fields.items() if key not in ("M5", "UR")}
        elif not (folder / stated_checksum).exists():
            (folder / stated_checksum).write_text("N")
        contig_lines.append("\t".join(["@SQ", *(f"{key}:{value}" for key, value in fields.items())]))
    other_lines = [line for line in header.text.split("\n") if line and not line.startswith("@SQ\t")]
    after_hd = 1 if header.text.startswith("@HD") else 0
    text = "\n".join([*other_lines[:after_hd], *contig_lines, *other_lines[after_hd:], ""])
    return CramEncoding(header._replace(text=text), reaches, stale)


def _other_length(name: str, length: int, reference: Reference) -> str:
    if name not in reference.lengths:
        return reference.unknown_contig(name)
    return (
        f"contig {name} has {length:,} bases in the header and {reference.lengths[name]:,} in the reference. "
        "Use the reference that the reads were aligned to"
    )


def _write_contig(fasta: BinaryIO, reference: Reference, contig: str) -> str:
    """Returns the MD5 checksum of the bases."""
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


class _FastaReference(Reference):
    def __init__(self, path: Path | None, lengths: Mapping[str, int], file: Any) -> None:
        def fetch_region(contig: str, region: int) -> str:
            return str(file.fetch(contig, region * REGION_SIZE, (region + 1) * REGION_SIZE)).upper()

        super().__init__(lengths, fetch_region)
        self._path = path

    def unknown_contig(self, name: str, length: int | None = None) -> str:
        lack = f"{self._path} has no contig {name}" if self._path else "a CRAM cannot be read without its reference"
        return f"{lack}. Give `reference=` the FASTA that the reads were aligned to"


@contextmanager
def fasta_reference(path: Path | None, scratch: Path) -> Iterator[Reference]:
    """A FASTA file as a reference, for commands that have no store. With no file, it has no contigs."""
    if path is None:
        yield _FastaReference(None, {}, None)
        return
    import pysam

    with pysam.FastaFile(str(indexed_fasta(path, scratch))) as file:
        yield _FastaReference(path, dict(zip(file.references, file.lengths, strict=True)), file)


def indexed_fasta(path: Path, scratch: Path) -> Path:
    """A link to the file, or an uncompressed copy, with an index. Nothing is written beside the user's file."""
    import pysam

    linked = scratch / "given.fa"
    index = Path(f"{path}.fai")
    with open_bytes(path) as content, path.open("rb") as raw:
        if raw.read(1) == b">":
            linked.symlink_to(path.resolve())
            if index.is_file() and index.stat().st_mtime >= path.stat().st_mtime:
                shutil.copyfile(index, f"{linked}.fai")
        else:
            with linked.open("wb") as copy:
                shutil.copyfileobj(content.stream, copy)
    verbosity = pysam.set_verbosity(0)
    try:
        pysam.FastaFile(str(linked)).close()
    except (OSError, ValueError) as error:
        raise InputError(path, "this is not FASTA with lines of even length, which the reference must be") from error
    finally:
        pysam.set_verbosity(verbosity)
    return linked
