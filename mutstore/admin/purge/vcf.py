"""Copies a VCF or BCF file without the purged samples' columns or names. formats/vcf/ does the cutting."""

import re
import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from mutstore.admin.purge.redaction import SampleMentions
from mutstore.formats.vcf.sample_removal import AlleleKey, copy_without_samples

_DEFINITIONS = ("##fileformat", "##INFO", "##FORMAT", "##FILTER", "##ALT", "##contig")


class PrivateAlleles:
    """The alleles that only the purged samples carried. They are kept on disk, since a human genome has millions."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE alleles (allele BLOB PRIMARY KEY) WITHOUT ROWID")

    def close(self) -> None:
        self._db.close()

    def add(self, allele: AlleleKey) -> None:
        self._db.execute("INSERT OR IGNORE INTO alleles VALUES (?)", [b"\t".join(allele)])

    def holds(self, allele: AlleleKey) -> bool:
        return bool(self._db.execute("SELECT 1 FROM alleles WHERE allele = ?", [b"\t".join(allele)]).fetchone())


def blanked_header(meta: Sequence[bytes], mentions: SampleMentions) -> list[bytes]:
    """Drops the lines that are about the samples, such as ##SAMPLE and ##PEDIGREE, and blanks their names in others."""
    lines = []
    distinctive = mentions.unmistakable()
    for line in meta:
        key, equals, value = line.decode(errors="surrogateescape").partition("=")
        if key in _DEFINITIONS:  # only their quoted descriptions may change
            value = re.sub(r'"(?:[^"\\]|\\.)*"', lambda quoted: distinctive.blanked(quoted[0]), value)
        elif value.startswith("<") and mentions.ids.intersection(re.findall(r'="?([^,>"]+)', value)):
            continue
        elif equals:
            value = mentions.blanked(value)
        else:
            key = mentions.blanked(key)
        lines.append((key + equals + value).encode(errors="surrogateescape"))
    return lines


def _blanked_record(line: bytes, mentions: SampleMentions) -> bytes:
    """Blanks names in the ID and INFO columns, where tools that merge files list the carriers."""
    if not mentions.names:
        return line
    cells = line.split(b"\t", 8)
    for column in (2, 7):
        text = cells[column].decode(errors="surrogateescape")
        cells[column] = mentions.blanked(text).encode(errors="surrogateescape")
    return b"\t".join(cells)


def purge_vcf(
    source: Path,
    target: Path,
    columns: Collection[str],
    mentions: SampleMentions,
    is_suspect: Callable[[AlleleKey], bool] = lambda _: False,
    on_removed: Callable[[AlleleKey], None] = lambda _: None,
) -> bool:
    """Copies a file without these sample columns or any mention of their names. Returns whether anything changed."""
    edit_header = partial(blanked_header, mentions=mentions)
    edit_record = partial(_blanked_record, mentions=mentions.unmistakable())
    return copy_without_samples(source, target, columns, edit_header, edit_record, is_suspect, on_removed)
