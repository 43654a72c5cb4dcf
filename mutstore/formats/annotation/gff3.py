"""Reads the genes of GFF3, and of the looser GFF and GTF that gene maps are written in."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mutstore.errors import InputError
from mutstore.formats.annotation.features import CodingFeature, FeatureFault, FeatureFile, UnusableFeatureError
from mutstore.formats.input_files import lines_of, open_text
from mutstore.formats.sheets.delimited import unquoted
from mutstore.genome.annotation import GENE_NAME

MOST_ROWS = 10_000_000

_CDS = ("cds", "so:0000316")
_PEPTIDES = ("mature_protein_region_of_cds", "mature_protein_region", "mature_peptide", "mat_peptide", "so:0002249")
_TRANSCRIPTS = ("mrna", "transcript")
_RNA = re.compile(r"(r|t|tm|nc|lnc_?|linc|sn|sno|sca|sc|s|mi|srp_|rnase_p_|rnase_mrp_|antisense_)rna", re.IGNORECASE)
_WHOLE_CONTIG = ("region", "chromosome", "contig", "scaffold", "source", "remark", "databank_entry")
_HEADER = "##gff-version"
_NAME_KEYS = ("name", "gene", "gene_name", "product", "protein_id")
_ATTRIBUTE = re.compile(r'(?:^|;)\s*([^\s=;"]+)(\s*=|\s)\s*(?:"([^"]*)"\s*(?=;|$)|([^;]*))')
_SEQUENCE_REGION = re.compile(r"##sequence-region\s+(\S+)\s+1\s+([0-9]{1,15})\b", re.IGNORECASE)
# A coding type and a number, or two numbers before a score and a strand: a row, even if faulty, and no title.
_MEANT_AS_ROW = re.compile(r"[\s,;\"](cds|gene)[\s,;\"]+(\S+\s+)?\S*\d|\d[\s,;]+\d+[\s,;]+\S+[\s,;]+[.+-]", re.I)
_POSITION = re.compile(r"[0-9]{1,15}")


class _Row(NamedTuple):
    contig: str
    kind: str
    start: int
    stop: int
    strand: str
    phase: str
    tags: dict[str, str]
    parents: tuple[str, ...]
    line: int
    section: int = 0  # which of several joined files it is from


def read_gff3(path: Path) -> FeatureFile:
    """Several files may have been joined, so an ID holds only on its contig and up to the next ##gff-version."""
    file = FeatureFile(path)
    scopes: defaultdict[tuple[int, str], list[_Row]] = defaultdict(list)
    first_contigs: dict[tuple[int, str], str] = {}
    for row in _rows(file):
        contig = row.contig
        if "id" in row.tags and ("part" in row.tags or "trans-splicing" in row.tags.get("exception", "")):
            contig = first_contigs.setdefault((row.section, row.tags["id"]), contig)
        scopes[row.section, contig].append(row)
    for rows in scopes.values():
        _add_features(file, rows)
    return file


def _add_features(file: FeatureFile, rows: list[_Row]) -> None:
    """Where there are no CDS rows, the gene rows are the coding sequences."""
    by_id = {row.tags["id"]: row for row in rows if "id" in row.tags and row.kind not in (*_CDS, *_PEPTIDES, "exon")}
    coding = [row for row in rows if row.kind in _CDS]
    parents = {parent for row in rows if row.kind not in (*_PEPTIDES, "exon") for parent in row.parents}
    bare_genes = [row for row in rows if row.kind == "gene" and row.tags.get("id") not in parents and _may_code(row)]
    peptides = [row for row in rows if row.kind in _PEPTIDES]
    for kept, feature_rows in ((file.coding, coding or bare_genes), (file.peptides, peptides)):
        for parts in _rows_by_feature(feature_rows, by_id):
            feature = _feature(file, parts, _gene_of(parts[0], by_id))
            if len({(row.contig, row.strand) for row in parts}) > 1:
                file.leave_out(feature, "on several strands or contigs")
            elif unusable := _position_fault(file, feature, parts):
                file.unusable.append(unusable)
            else:
                kept.append(feature)
    if coding:
        _leave_out_genes_without_cds(file, rows, by_id, bare_genes)
    file.rnas += _rnas(rows, by_id)


def _rna_kind(row: _Row) -> str:
    """Such as rRNA, for the row of a non-coding RNA or of its gene. Otherwise empty."""
    stated = [row.kind.removesuffix("_gene")]
    if row.kind in ("gene", "transcript"):
        stated = [row.tags.get(key, "") for key in ("transcript_biotype", "gene_biotype", "biotype", "gene_type")]
    kind = next(filter(None, stated), "")
    return f"{kind[:-3]}RNA" if _RNA.fullmatch(kind) else ""


def _rnas(rows: list[_Row], by_id: dict[str, _Row]) -> Iterator[CodingFeature]:
    """Each non-coding transcript with its exons, and each non-coding gene that has no transcript."""
    exons: defaultdict[str, set[tuple[int, int]]] = defaultdict(set)
    for row in rows:
        if row.kind == "exon":
            for parent in _transcripts_of(row):
                exons[parent].add((row.start, row.stop))
    rnas = [row for row in rows if _rna_kind(row) and row.strand in ("+", "-") and 0 < row.start <= row.stop]
    genes = [
        row.parents[0] if row.parents else row.tags.get("gene_id") for row in rnas if not row.kind.endswith("gene")
    ]
    transcripts_in = Counter(filter(None, genes))
    for row in rnas:
        own_id = row.tags.get("id") or row.tags.get("transcript_id", "")
        if row.kind.endswith("gene") and transcripts_in[own_id or row.tags.get("gene_id", "")]:
            continue
        segments = tuple(sorted(exons.get(own_id) or [(row.start, row.stop)], reverse=row.strand == "-"))
        gene = by_id.get(row.parents[0]) if row.parents else None
        # A gene with several transcripts has no one numbering, so its name goes to none of them.
        gene_tags = gene.tags if gene and transcripts_in[row.parents[0]] == 1 else {}
        tags = row.tags | {"kind": _rna_kind(row)}
        yield CodingFeature(row.contig, row.strand == "-", segments, tags, frozenset(), row.line, gene_tags=gene_tags)


def _transcripts_of(exon: _Row) -> tuple[str, ...]:
    return exon.parents or (exon.tags.get("transcript_id", "-"),)


def _leave_out_genes_without_cds(
    file: FeatureFile, rows: list[_Row], by_id: dict[str, _Row], bare_genes: list[_Row]
) -> None:
    """Where other genes have a CDS, one that has none is reported. It may have no child at all, or only an mRNA."""
    coding = [row for row in rows if row.kind in _CDS]
    cds_ends = {(row.contig, end) for row in coding for end in (row.start, row.stop)}
    with_cds = {parent for row in coding for parent in row.parents}
    with_cds.update([parent for name in with_cds if name in by_id for parent in by_id[name].parents])
    only_mrna = {parent for row in rows if row.kind == "mrna" for parent in row.parents} - with_cds
    for row in [*bare_genes, *(by_id[name] for name in sorted(only_mrna) if name in by_id)]:
        # A gene may be linked to its CDS in other ways: by GTF's gene_id, or just by sharing an end.
        if "gene_id" not in row.tags and not {(row.contig, row.start), (row.contig, row.stop)} & cds_ends:
            feature = CodingFeature(row.contig, False, ((row.start, row.stop),), row.tags, frozenset())
            file.leave_out(feature, "without a CDS")


def _may_code(gene: _Row) -> bool:
    return all(
        gene.tags.get(key, "protein_coding") == "protein_coding" for key in ("gene_biotype", "biotype", "gene_type")
    )


def _position_fault(file: FeatureFile, feature: CodingFeature, rows: list[_Row]) -> UnusableFeatureError | None:
    for row in rows:
        if row.strand == "?":
            return file.fault(feature, FeatureFault.PLACE, "has ? for its strand")
        if not row.start:
            return file.fault(feature, FeatureFault.PLACE, "starts at 0, but positions count from 1")
        if row.start > row.stop:
            cause = f"has its start {row.start} after its end {row.stop}. On either strand the lower is first"
            return file.fault(feature, FeatureFault.PLACE, cause)
    return None


def _rows(file: FeatureFile) -> Iterator[_Row]:
    """The rows that may matter to a CDS or an RNA. A title or column names above the first feature are passed over."""
    count = section = 0
    declared: list[str] = []  # the contigs of this section
    coding: set[str] = set()  # transcripts, whose exons are most of a large file and are not needed
    with open_text(file.path) as text:
        for number, line in _outside_sequences(file, _lines(lines_of(file.path, text))):
            if line.startswith(_HEADER):
                section = section + 1
                declared = []
            elif region := _SEQUENCE_REGION.match(line):
                declared.append(unquote(region[1]))
                contig = file.contig(declared[-1])
                if contig.length not in (None, int(region[2])):
                    cause = (
                        f"{declared[-1]} has {int(region[2]):,} bases here, but {contig.length:,} on line {contig.line}"
                    )
                    raise InputError(file.path, cause, number)
                contig.length, contig.line = int(region[2]), number
            elif line.strip('\t ,;"') and not line.lstrip('"').startswith("#"):
                if not count and not _MEANT_AS_ROW.search(line[:1000]):
                    continue
                row = _parse_row(file.path, line, number, section)
                count = count + 1
                if count > MOST_ROWS:
                    raise InputError(file.path, f"an annotation may have at most {MOST_ROWS:,} rows")
                if row.contig == "." and len(declared) == 1:
                    row = row._replace(contig=declared[0])
                _describe_contig(file, row)
                if row.kind in _TRANSCRIPTS and not _rna_kind(row):
                    coding.add(row.tags.get("id") or row.tags.get("transcript_id", ""))
                if not (coding.issuperset(_transcripts_of(row)) if row.kind == "exon" else row.kind.endswith("utr")):
                    yield row
    if not count:
        raise InputError(file.path, "no line is a feature. Is this a GFF3 or GenBank file?")


def _describe_contig(file: FeatureFile, row: _Row) -> None:
    if row.kind in _WHOLE_CONTIG and row.start == 1:
        contig = file.contig(row.contig)
        contig.extent = max(contig.extent or 0, row.stop)
    if row.tags.get("is_circular", "").lower() == "true":
        contig = file.contig(row.contig)
        contig.circular = True
        if row.start == 1 and not contig.length:
            contig.length, contig.line = row.stop, row.line


def _lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines, trimmed.

    Where files were joined, one may lack its last line end, and the next may begin with a byte-order mark.
    """
    for number, line in enumerate(lines, 1):
        before, header, version = line.replace("\ufeff", "").partition(_HEADER)
        yield number, before.strip()
        if header:
            yield number, header + version


def _outside_sequences(file: FeatureFile, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """The lines that are not FASTA. The sequences go to the file's contigs. One ends at a directive or a row."""
    sequences: dict[str, list[str]] = {}
    letters: list[str] | None = None
    for number, line in lines:
        if line.startswith(">"):
            letters = sequences["".join(line[1:].split()[:1])] = []
        elif letters is not None and not line.startswith("#") and not re.search("[0-9]", line):
            letters += line.split()
        else:
            letters = None
            yield number, line
    for name, parts in sequences.items():
        file.contig(name).bases = "".join(parts)


def _parse_row(path: Path, line: str, number: int, section: int) -> _Row:
    fields = line.split("\t", 8) if line.count("\t") >= 7 else line.split(None, 8)
    if len(fields) < 8:
        cause = f"expected the 9 columns of GFF3 with tabs between them, but found {len(fields)}"
        raise InputError(path, cause, number)
    contig, _, kind, start, stop, _, strand, phase, attributes = map(unquoted, [*fields, ""][:9])
    if not (_POSITION.fullmatch(start) and _POSITION.fullmatch(stop)):
        cause = f"columns 4 and 5 must be whole numbers from 1, but are '{start[:20]}' and '{stop[:20]}'"
        raise InputError(path, cause, number)
    tags: dict[str, str] = {}
    parents: tuple[str, ...] = ()
    pairs = _ATTRIBUTE.findall(attributes)
    has_equals = any("=" in sign for _, sign, _, _ in pairs)
    for key, sign, quoted, plain in pairs:
        if has_equals and "=" not in sign and not quoted:
            continue  # prose after a semicolon that was not escaped
        key = key.lower()
        value = (quoted or plain).strip()
        if key == "parent":
            parents += tuple(unquote(parent.strip()) for parent in value.split(","))
        elif value:
            tags[key] = f"{tags[key]},{unquote(value)}" if key == "transl_except" and key in tags else unquote(value)
    if re.fullmatch(GENE_NAME, attributes):
        tags["name"] = attributes
    if "locus" in tags:  # as Mycobrowser calls it
        tags.setdefault("locus_tag", tags["locus"])
    strand = "+" if strand == "." else strand  # as in Nextclade's data sets
    return _Row(unquote(contig), kind.lower(), int(start), int(stop), strand, phase, tags, parents, number, section)


def _rows_by_feature(rows: list[_Row], by_id: dict[str, _Row]) -> Iterator[list[_Row]]:
    """The rows of each feature: those with one ID, or else those of one transcript that have the same names."""
    uses = Counter(row.tags.get("id") for row in rows)
    groups: defaultdict[object, dict[object, _Row]] = defaultdict(dict)
    for row in rows:
        row_id = row.tags.get("id")
        for parent in row.parents or (row.tags.get("transcript_id", ""),):
            spliced = row.kind in _CDS and parent in by_id and by_id[parent].kind in _TRANSCRIPTS
            key: object = row.line
            if row_id and uses[row_id] > 1:
                key = row_id, parent
            elif parent and (spliced or not row_id):
                key = parent, *(value for value in map(row.tags.get, _NAME_KEYS) if value not in (row_id, None))
            place = row.contig, row.start, row.stop, row.strand  # a row that is repeated counts once
            groups[key].setdefault(place, row._replace(parents=(parent,) if parent else ()))
    return (list(group.values()) for group in groups.values())


def _gene_of(row: _Row, by_id: dict[str, _Row]) -> _Row | None:
    """The row of the gene that a row belongs to, directly or through a transcript."""
    parent = by_id.get(row.parents[0]) if row.parents else None
    return by_id.get(parent.parents[0], parent) if parent and parent.parents and parent.kind != "gene" else parent


def _feature(file: FeatureFile, rows: list[_Row], gene: _Row | None) -> CodingFeature:
    for row in rows:
        if row.strand not in ("+", "-", "?"):
            raise InputError(file.path, f"the strand in column 7 must be + or -, not '{row.strand[:20]}'", row.line)
        if row.phase not in ("0", "1", "2", ".", ""):
            raise InputError(file.path, f"the phase in column 8 must be 0, 1 or 2, not '{row.phase[:20]}'", row.line)
        if row.tags.get("id") == rows[0].tags.get("id") and row.tags.get("name") != rows[0].tags.get("name"):
            cause = f"this row has the ID of line {rows[0].line} but another Name. Give each gene its own ID"
            raise InputError(file.path, cause, row.line)
    line = rows[0].line
    reverse = rows[0].strand == "-"
    rows = _in_reading_order(file, rows)
    tags = {key: value for row in reversed(rows) for key, value in row.tags.items()}
    low, high = "start_range" in tags, "end_range" in tags
    if not (low or high):
        # Gene finders write partial=10, with a digit for each end. NCBI writes partial=true.
        low, high = (digit == "1" for digit in re.sub(r"^true$", "11", tags.get("partial", "").lower()).ljust(2)[:2])
    family = rows[0].parents if rows[0].kind in _PEPTIDES else (*rows[0].parents, tags.get("id", ""))
    feature = CodingFeature(
        rows[0].contig,
        reverse,
        tuple((row.start, row.stop) for row in rows),
        tags,
        frozenset(filter(None, family)),
        line,
        int(rows[0].phase.strip(".") or 0),
        (high, low) if reverse else (low, high),
    )
    return (
        feature._replace(gene_tags=gene.tags, fills_gene=feature.span == (gene.start, gene.stop)) if gene else feature
    )


def _in_reading_order(file: FeatureFile, rows: list[_Row]) -> list[_Row]:
    """A feature's rows in the order in which they are translated."""
    parts = [row.tags.get("part", "").partition("/")[0] for row in rows]
    if all(map(_POSITION.fullmatch, parts)):
        return [row for _, row in sorted(zip(map(int, parts), rows, strict=True), key=lambda pair: pair[0])]
    if "trans-splicing" in rows[0].tags.get("exception", ""):
        return rows
    ordered, contig = sorted(rows, key=lambda row: row.start), file.contig(rows[0].contig)
    if contig.circular and len(rows) > 1 and (ordered[0].start, ordered[-1].stop) == (1, contig.length):
        # Cut in two at the origin. The widest gap is then the rest of the circle, and no intron.
        gaps = [after.start - before.stop for before, after in pairwise(ordered)]
        first = gaps.index(max(gaps)) + 1
        ordered = ordered[first:] + ordered[:first]
    return ordered[::-1] if rows[0].strand == "-" else ordered
