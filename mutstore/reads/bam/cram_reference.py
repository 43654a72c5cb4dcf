"""Gives the CRAM decoder and encoder the chosen reference, and no other."""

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
_SAMPLED = 1 << 18  # bytes
_NOWHERE = 1 << 40  # an offset past the end of any FASTA


class CramReference(NamedTuple):
    fasta: Path
    refusals: dict[str, str]  # contigs whose bases would come out wrong, and why
    unproven: set[str]  # contigs in use that the header's checksum does not vouch for
    mismatched: dict[int, str]  # those of them for which it states another, by number

    def explain(self, log: str) -> str | None:
        """Why decoding failed, if the reference is to blame."""
        blamed = re.search(r"(?:MD5 checksum reference mismatch at|Unable to fetch reference) (\S+):\d+-\d+", log)
        if blamed:
            return self.refusals.get(blamed[1]) or _other_sequence(blamed[1])
        # Of a slice of several contigs, htslib does not say which one ended early.
        return next(iter(self.refusals.values()), None) if "beyond slice reference extents" in log else None


def name_prefix(path: Path) -> str:
    """For the reads of a CRAM that was stored without names, which htslib numbers from 1 in every file.

    It comes from the content, so it tells files of one name apart, and is the same in every run.
    """
    size = path.stat().st_size
    digest = hashlib.sha256(b"%d" % size)
    with path.open("rb") as file:
        for place in (0, size // 2, max(size - _SAMPLED, 0)):
            file.seek(place)
            digest.update(file.read(_SAMPLED))
    return digest.hexdigest()[:12]


def write_reference(
    header: SamHeader,
    containers: Iterable[CramContainer],
    reference: Reference,
    wanted: Collection[int] | None,
    scratch: Path,
) -> CramReference:
    """Writes the contigs that a CRAM needs (of those wanted, if not all are), under its own names.

    Any other is written as a single N, or htslib would look for it where the header says it once was.
    """
    used = {container.contig for container in containers if container.records}
    # htslib checks a slice of one contig against the slice's own checksum. For the others there is only the
    # header's, which is not asked otherwise because it is sometimes stale.
    mixed = SEVERAL_CONTIGS in used
    lines, lengths = header_lines(header.text, "@SQ"), dict(header.contigs)
    written = CramReference(scratch / "reference.fa", {}, set(), {})
    with written.fasta.open("wb") as fasta, (scratch / "reference.fa.fai").open("w", encoding="utf-8") as index:
        for number, line in enumerate(lines):
            name, contig = line["SN"], reference.resolve(line["SN"])
            fasta.write(f">{name}\n".encode())
            offset, checksum = fasta.tell(), ""
            if contig is None:
                written.refusals[name] = reference.unknown_contig(name, lengths.get(name))
            elif number in used or (mixed and (wanted is None or number in wanted)):
                checksum = _write_contig(fasta, reference, contig)
                if mixed and line.get("M5", checksum).lower() != checksum:
                    written.refusals[name] = _other_sequence(name)
            if number in used and line.get("M5", "?").lower() != checksum:
                written.unproven.add(name)
                if checksum and "M5" in line:
                    written.mismatched[number] = name
            length = fasta.tell() - offset or fasta.write(b"N")
            fasta.write(b"\n")
            if contig is None and number in used:
                # htslib cuts a contig to the length given here, even if the CRAM holds its bases, and decodes the
                # rest as N. So the length is the header's, at a place where nothing can be read.
                length, offset = header.contigs[number][1], _NOWHERE
            index.write(f"{name}\t{length}\t{offset}\t{length}\t{length + 1}\n")
    return written


class CramEncoding(NamedTuple):
    header: SamHeader
    reaches: dict[
        int, tuple[int, str]
    ]  # contigs that the reference lacks or ends early: how far it goes, and the cause
    stale: list[str]  # contigs whose length or checksum in the header is not that of the reference


def prepare_encoding(header: SamHeader, reference: Reference, fasta: Path, scratch: Path) -> CramEncoding:
    """Files each contig under its checksum, and writes that and the FASTA's path into the header.

    htslib follows a contig's UR, perhaps to the network, only if it finds no file of its M5. So each contig is left
    with such a file or with no UR.
    """
    folder = sequences_folder(scratch)
    folder.mkdir()
    given = {line.get("SN"): line for line in header_lines(header.text, "@SQ")}
    reaches, stale, described = {}, [], []
    for number, (name, length) in enumerate(header.contigs):
        fields = {"SN": name} | given.get(name, {}) | {"LN": str(length)}
        stated = fields.get("M5", "").lower()
        if (held := reference.lengths.get(name, -1)) < length:
            reaches[number] = held, _unlike(name, length, reference)
        if held > 0:
            with (folder / "draft").open("wb") as file:
                checksum = _write_contig(file, reference, name)
            (folder / "draft").replace(folder / checksum)
            stale += [name] * (stated not in ("", checksum) or held != length)
            fields |= {"M5": checksum, "UR": re.sub(r"[\0-\x1f]", " ", str(fasta.absolute()))}
        elif not re.fullmatch("[0-9a-f]{32}", fields.get("M5", "")):
            fields = {key: value for key, value in fields.items() if key not in ("M5", "UR")}
        elif not (folder / stated).exists():
            (folder / stated).write_text("N")
        described.append("\t".join(["@SQ", *(f"{key}:{value}" for key, value in fields.items())]))
    others = [line for line in header.text.split("\n") if line and not line.startswith("@SQ\t")]
    first = int(header.text.startswith("@HD"))
    text = "\n".join([*others[:first], *described, *others[first:], ""])
    return CramEncoding(header._replace(text=text), reaches, stale)


def _unlike(name: str, length: int, reference: Reference) -> str:
    if name not in reference.lengths:
        return reference.unknown_contig(name)
    return (
        f"contig {name} has {length:,} bases in the header and {reference.lengths[name]:,} in the reference. "
        "Use the reference that the reads were aligned to"
    )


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


# JOINED: A FASTA file as the reference of a CRAM, for commands that have no store.


class _FastaReference(Reference):
    def __init__(self, path: Path | None, lengths: Mapping[str, int], file: Any) -> None:
        super().__init__(lengths, lambda name, n: str(file.fetch(name, n * REGION_SIZE, (n + 1) * REGION_SIZE)).upper())
        self._path = path

    def unknown_contig(self, name: str, length: int | None = None) -> str:
        lack = f"{self._path} has no contig {name}" if self._path else "a CRAM cannot be read without its reference"
        return f"{lack}. Give `reference=` the FASTA that the reads were aligned to"


@contextmanager
def fasta_reference(path: Path | None, scratch: Path) -> Iterator[Reference]:
    """A reference of no contigs if there is no file. Nothing is written beside the file."""
    if path is None:
        yield _FastaReference(None, {}, None)
        return
    import pysam

    with pysam.FastaFile(str(indexed_fasta(path, scratch))) as file:
        yield _FastaReference(path, dict(zip(file.references, file.lengths, strict=True)), file)


def indexed_fasta(path: Path, scratch: Path) -> Path:
    """A link to the file or a plain copy of it, with an index."""
    import pysam

    own, index = scratch / "given.fa", Path(f"{path}.fai")
    with open_bytes(path) as content, path.open("rb") as raw:
        if raw.read(1) == b">":
            own.symlink_to(path.resolve())
            if index.is_file() and index.stat().st_mtime >= path.stat().st_mtime:
                shutil.copyfile(index, f"{own}.fai")
        else:
            with own.open("wb") as copy:
                shutil.copyfileobj(content.stream, copy)
    verbosity = pysam.set_verbosity(0)
    try:
        pysam.FastaFile(str(own)).close()
    except (OSError, ValueError) as error:
        raise InputError(path, "this is not FASTA with lines of even length, which the reference must be") from error
    finally:
        pysam.set_verbosity(verbosity)
    return own
