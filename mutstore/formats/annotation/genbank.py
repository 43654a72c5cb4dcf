"""Reads the sequences, coding features and non-coding RNAs of GenBank flat files."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mutstore.errors import InputError
from mutstore.formats.annotation.features import CodingFeature, DeclaredContig, FeatureFile
from mutstore.formats.fasta import FastaRecord
from mutstore.formats.input_files import open_bytes, open_text

_LOCUS = re.compile(rb"(?:^|[\r\n]|\xef\xbb\xbf)LOCUS {2,}\S")
_RNAS = ("rRNA", "tRNA", "ncRNA", "tmRNA")
_HEAD = 4096  # bytes in which the first LOCUS line must be


def is_genbank(path: Path) -> bool:
    with open_bytes(path) as file:
        return bool(_LOCUS.search(file.stream.read(_HEAD)))


def read_genbank_sequences(path: Path) -> Iterator[FastaRecord]:
    """The records' sequences, for a GenBank file that serves as the reference too."""
    for record in _records(path):
        if not record.seq.defined:
            cause = f"record {_name(record)} has no sequence. Download it as 'GenBank (full)', or give `reference=`"
            raise InputError(path, cause)
        yield FastaRecord(_name(record), bytes(record.seq), 60)


def read_genbank(path: Path) -> FeatureFile:
    file = FeatureFile(path)
    with open_text(path) as text:
        if any("##gff-version" in line for line in text):  # Biopython would pass over it
            raise InputError(path, "the file joins GenBank and GFF3. Give all the genes in one of the two formats")
    for record in _records(path):
        name = _name(record)
        circular = record.annotations.get("topology") == "circular"
        bases = str(record.seq) if record.seq.defined else ""
        if name in file.contigs and (file.contigs[name].length, file.contigs[name].bases) != (len(record), bases):
            raise InputError(path, f"two records with different sequences are named {name}")
        file.contigs[name] = DeclaredContig(len(record), None, bases, circular, (name.rpartition(".")[0], record.name))
        for entry in record.features:
            if entry.type in ("CDS", "mat_peptide"):
                feature = _feature(file, name, entry)
                if entry.location.strand is None or any(part.ref for part in entry.location.parts):
                    file.leave_out(feature, "on several strands or contigs")
                else:
                    (file.coding if entry.type == "CDS" else file.peptides).append(feature)
            elif entry.type in _RNAS and _is_on_one_strand(entry):
                feature = _feature(file, name, entry)
                file.rnas.append(feature._replace(tags={**feature.tags, "kind": entry.type}))
    return file


def _is_on_one_strand(entry: Any) -> bool:
    location = entry.location
    return bool(location and location.strand and all(len(part) and not part.ref for part in location.parts))


def _name(record: Any) -> str:
    """The accession with its version, as in the FASTA of the same record. Sequence editors write none."""
    return str(record.id if re.match(r"\w", record.id) and record.id != "unknown" else record.name)


def _records(path: Path) -> Iterator[Any]:
    """Biopython's records, with each fault that it raises or only warns of as an InputError."""
    from Bio import BiopythonParserWarning, SeqIO

    with open_text(path) as text:
        text.reconfigure(newline=None)  # type: ignore[attr-defined]
        records = SeqIO.parse(text, "genbank")  # type: ignore[no-untyped-call]
        number = 1
        while True:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", BiopythonParserWarning)
                # Biopython reads on after these, with less than the file was meant to hold.
                warnings.filterwarnings("error", "Premature end|Expected sequence length", BiopythonParserWarning)
                try:
                    record = next(records, None)
                except UnicodeDecodeError:
                    raise
                except (ValueError, AssertionError, IndexError, BiopythonParserWarning) as error:
                    detail = " ".join(str(error).split())[:200]
                    cause = f"GenBank record {number} is truncated or malformed ({detail}). Download or export it again"
                    raise InputError(path, cause) from error
            if record is None:
                return
            if record.annotations.get("molecule_type") == "protein":
                raise InputError(path, f"record {record.id} is a protein. Use the genome's nucleotide record")
            yield record
            number += 1


def _feature(file: FeatureFile, contig: str, entry: Any) -> CodingFeature:
    from Bio.SeqFeature import AfterPosition, BeforePosition

    tags = {key.lower(): "; ".join(values) or "true" for key, values in entry.qualifiers.items()}
    family = frozenset(filter(None, [tags.get("locus_tag") or tags.get("gene")]))
    try:
        parts = entry.location.parts
        segments = tuple((int(part.start) + 1, int(part.end)) for part in parts)
    except (AttributeError, TypeError):  # Biopython gives None for a location that it cannot read
        segments = ()
    if not segments or any(not 0 < start <= stop for start, stop in segments):
        label = tags.get("gene") or tags.get("product") or tags.get("locus_tag") or "without a name"
        cause = "has a location that cannot be read. Write it like 10..99, complement(10..99) or join(10..50,60..99)"
        raise InputError(file.path, f"the {entry.type} {label} of {contig} {cause}")
    reverse = entry.location.strand == -1
    ends = (parts[0].end, parts[-1].start) if reverse else (parts[0].start, parts[-1].end)
    open_start, open_end = (isinstance(end, BeforePosition | AfterPosition) for end in ends)
    feature = CodingFeature(contig, reverse, segments, tags, family, partial=(open_start, open_end))
    if (codon_start := tags.get("codon_start", "1")) not in ("1", "2", "3"):
        raise file.error(feature, f"has /codon_start={codon_start[:20]}, which must be 1, 2 or 3")
    return feature._replace(phase=int(codon_start) - 1)
