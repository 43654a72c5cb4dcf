"""Copies a VCF or BCF file without some of its samples, a record at a time."""

import io
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from mutstore.admin.purge.redaction import SampleMentions
from mutstore.errors import InputError
from mutstore.files.indexer import write_vcf_bytes
from mutstore.formats.input_files import open_bytes
from mutstore.formats.vcf.header import MalformedVcfError, VcfHeader, looks_like_vcf, read_header
from mutstore.formats.vcf.sample_removal import AlleleKey, _Record, _TagNumbers

_NOBODY = SampleMentions(())
_DEFINITIONS = ("##fileformat", "##INFO", "##FORMAT", "##FILTER", "##ALT", "##contig")


class PrivateAlleles:
    """Those that went with the samples. They are kept on disk, since a human genome has millions."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE alleles (allele BLOB PRIMARY KEY) WITHOUT ROWID")

    def close(self) -> None:
        self._db.close()

    def add(self, allele: AlleleKey) -> None:
        self._db.execute("INSERT OR IGNORE INTO alleles VALUES (?)", [b"\t".join(allele)])

    def holds(self, allele: AlleleKey) -> bool:
        return bool(self._db.execute("SELECT 1 FROM alleles WHERE allele = ?", [b"\t".join(allele)]).fetchone())


def read_file_header(path: Path) -> VcfHeader:
    with open_bytes(path) as file, io.BufferedReader(file.stream) as stream:  # type: ignore[type-var]
        try:
            return read_header(stream)
        except MalformedVcfError as fault:
            raise InputError(path, fault.cause, fault.line) from None


def blanked_header(meta: Sequence[bytes], mentions: SampleMentions) -> list[bytes]:
    """Without the lines that are about the samples, such as ##SAMPLE and ##PEDIGREE, or their names in any other."""
    lines, clear = [], mentions.unmistakable()
    for line in meta:
        key, equals, value = line.decode(errors="surrogateescape").partition("=")
        if key in _DEFINITIONS:
            value = re.sub(r'"(?:[^"\\]|\\.)*"', lambda quoted: clear.blanked(quoted[0]), value)
        elif value.startswith("<") and mentions.ids.intersection(re.findall(r'="?([^,>"]+)', value)):
            continue
        elif equals:
            value = mentions.blanked(value)
        else:
            key = mentions.blanked(key)
        lines.append((key + equals + value).encode(errors="surrogateescape"))
    return lines


def copy_without_samples(
    source: Path,
    target: Path,
    columns: Collection[str],
    mentions: SampleMentions = _NOBODY,
    is_suspect: Callable[[AlleleKey], bool] = lambda _: False,
    went: Callable[[AlleleKey], None] = lambda _: None,
) -> bool:
    """Keeps the format, and says whether anything changed. At least one sample must stay, if there is any.

    An ALT goes if no sample that stays carries it, and either one that goes did or it is suspect.
    """
    header = read_file_header(source)
    gone = [number for number, name in enumerate(header.samples) if name in columns]
    numbers, meta, clear = (
        _TagNumbers.declared_in(header.meta),
        blanked_header(header.meta, mentions),
        mentions.unmistakable(),
    )
    has_changed = bool(gone) or meta != header.meta

    def lines() -> Iterator[bytes]:
        nonlocal has_changed
        staying = [name for name in header.samples if name not in columns]
        yield VcfHeader(b"", meta, staying).written([], staying)
        with closing(_records(source, header)) as records:  # type: ignore[type-var]
            for line in records:
                if line.count(b"\t") < 7:
                    raise InputError(source, "a record has fewer than 8 columns")
                site = _Record(line, gone)
                private = site.private(is_suspect)
                for number in private:
                    went(site.allele(number))
                left = site.without(private, numbers) if gone or private else line
                left = left and _blanked_record(left, clear)
                has_changed |= left != line
                if left:
                    yield left + b"\n"

    with source.open("rb") as file:
        is_plain = looks_like_vcf(file.read(1 << 16))
    if header.is_binary:
        write_vcf_bytes(text := target.with_name(f"{target.name}.text"), lines(), is_plain=False)
        _write_binary(text, target)
        text.unlink()
    else:
        write_vcf_bytes(target, lines(), is_plain)
    return has_changed


def _blanked_record(line: bytes, mentions: SampleMentions) -> bytes:
    """Tools that merge files list the carriers in ID or INFO."""
    if not mentions.names:
        return line
    cells = line.split(b"\t", 8)
    for column in (2, 7):
        cells[column] = mentions.blanked(cells[column].decode(errors="surrogateescape")).encode(
            errors="surrogateescape"
        )
    return b"\t".join(cells)


def _records(path: Path, header: VcfHeader) -> Iterator[bytes]:
    if not header.is_binary:
        with open_bytes(path) as file:
            stream = io.BufferedReader(file.stream, 1 << 18)  # type: ignore[type-var]
            stream.read(len(header.raw))
            yield from (line.rstrip() for line in stream if line.strip() and not line.startswith(b"#"))
        return
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        with pysam.VariantFile(str(path.absolute())) as records:
            yield from (str(record).encode().rstrip() for record in records)
    except (OSError, ValueError) as error:
        raise InputError(path, "it cannot be read as BCF 2.2") from error
    finally:
        pysam.set_verbosity(verbosity)


def _write_binary(text: Path, target: Path) -> None:
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        with (
            pysam.VariantFile(str(text.absolute())) as records,
            pysam.VariantFile(str(target.absolute()), "wb", header=records.header) as out,
        ):
            for record in records:
                out.write(record)
    finally:
        pysam.set_verbosity(verbosity)
