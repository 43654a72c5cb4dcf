"""Turns BAM records into rows of ADAM's Alignment, and back. What cannot be turned raises a RowError."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mutstore.reads.bam._columns import Text
from mutstore.reads.bam.batch import Flag, ReadBatch
from mutstore.reads.bam.columns import bytes_column, text_column
from mutstore.reads.bam.header import SamHeader
from mutstore.reads.tools.adam._packing import packed
from mutstore.reads.tools.adam._spelling import TAGS_APART, RowError, measures, tag_texts

_TEXT, _LONG, _INT, _BOOL = pa.string(), pa.int64(), pa.int32(), pa.bool_()
SCHEMA = pa.schema(
    {
        "referenceName": _TEXT, "start": _LONG, "originalStart": _LONG, "end": _LONG, "mappingQuality": _INT,
        "readName": _TEXT, "sequence": _TEXT, "qualityScores": _TEXT, "cigar": _TEXT, "originalCigar": _TEXT,
        "basesTrimmedFromStart": _INT, "basesTrimmedFromEnd": _INT, "readPaired": _BOOL, "properPair": _BOOL,
        "readMapped": _BOOL, "mateMapped": _BOOL, "failedVendorQualityChecks": _BOOL, "duplicateRead": _BOOL,
        "readNegativeStrand": _BOOL, "mateNegativeStrand": _BOOL, "primaryAlignment": _BOOL,
        "secondaryAlignment": _BOOL, "supplementaryAlignment": _BOOL, "mismatchingPositions": _TEXT,
        "originalQualityScores": _TEXT, "readGroupId": _TEXT, "readGroupSampleId": _TEXT, "mateAlignmentStart": _LONG,
        "mateReferenceName": _TEXT, "insertSize": _LONG, "readInFragment": _INT, "attributes": _TEXT,
    }
)  # fmt: skip
OLDER_NAMES = {
    "contigName": "referenceName", "oldPosition": "originalStart", "mapq": "mappingQuality", "qual": "qualityScores",
    "oldCigar": "originalCigar", "origQual": "originalQualityScores", "recordGroupName": "readGroupId",
    "recordGroupSample": "readGroupSampleId", "mateContigName": "mateReferenceName", "inferredInsertSize": "insertSize",
}  # fmt: skip
# Were one of these taken as null, every read would quietly lose its name, its bases or its place.
REQUIRED = ("referenceName", "start", "cigar", "readName", "sequence", "readMapped", "primaryAlignment")
DERIVED = ("end", "basesTrimmedFromStart", "basesTrimmedFromEnd", "readGroupSampleId")

_FLAGS = {
    "readPaired": Flag.PAIRED, "properPair": Flag.PROPER_PAIR, "failedVendorQualityChecks": Flag.FAILED,
    "duplicateRead": Flag.DUPLICATE, "readNegativeStrand": Flag.REVERSE, "mateNegativeStrand": Flag.MATE_REVERSE,
    "secondaryAlignment": Flag.SECONDARY, "supplementaryAlignment": Flag.SUPPLEMENTARY,
}  # fmt: skip
_TAGS = {
    "MD": "mismatchingPositions", "OC": "originalCigar", "OQ": "originalQualityScores", "OP": "originalStart",
    "RG": "readGroupId",
}  # fmt: skip
_NO_MAPPING_QUALITY = 255
_HIGHEST = (1 << 31) - 1


class HeaderNames(NamedTuple):
    contigs: pa.Array
    groups: pa.Array
    samples: pa.Array  # of each group

    @classmethod
    def of(cls, header: SamHeader) -> Self:
        samples = header.samples()
        lists = [name for name, _ in header.contigs], list(samples), [own or None for own in samples.values()]
        return cls(*(pa.array(names, _TEXT) for names in lists))


def to_rows(names: HeaderNames, batch: ReadBatch) -> pa.Table:
    records = batch.records
    contig, mate_contig, mate_start = records["contig"], records["mate_contig"], records["mate_start"]
    start, quality, length = records["start"].astype(np.int64), records["mapping_quality"], records["template_length"]
    stated = _with_stated_cigars(batch)
    leading, trailing, span = measures(stated.data, stated.records)
    texts = {
        name: bytes_column(*parts)
        for name, parts in zip([*(_TAGS[tag] for tag in TAGS_APART), "attributes"], tag_texts(*batch), strict=True)
    } | {
        "readName": text_column(batch, Text.NAME).fill_null(b"*"),
        "sequence": text_column(batch, Text.BASES).fill_null(b"*"),
        "cigar": text_column(stated, Text.CIGAR).fill_null(b"*"),
        "qualityScores": text_column(batch, Text.QUALITIES),
    }
    columns = {name: _as_text(column) for name, column in texts.items()}
    columns |= {name: batch.has(flag) for name, flag in _FLAGS.items()} | {
        "referenceName": names.contigs.take(pa.array(contig, mask=contig < 0)),
        "start": pa.array(start, mask=contig < 0),
        "end": pa.array(start + span, mask=contig < 0),
        "originalStart": pc.subtract(columns["originalStart"].cast(_LONG), 1),
        "mappingQuality": pa.array(quality, mask=(contig < 0) | (quality == _NO_MAPPING_QUALITY)),
        "basesTrimmedFromStart": leading,
        "basesTrimmedFromEnd": trailing,
        "readMapped": ~batch.has(Flag.UNMAPPED),
        "mateMapped": batch.has(Flag.PAIRED) & ~batch.has(Flag.MATE_UNMAPPED),
        "primaryAlignment": ~batch.has(Flag.SECONDARY),
        "readGroupSampleId": names.samples.take(pc.index_in(columns["readGroupId"], names.groups)),
        "mateReferenceName": names.contigs.take(pa.array(mate_contig, mask=mate_contig < 0)),
        "mateAlignmentStart": pa.array(mate_start, mask=mate_start < 0),
        "insertSize": pa.array(length, mask=length == 0),
        "readInFragment": batch.has(Flag.SECOND).astype(np.int32),
    }
    return pa.table({name: columns[name] for name in SCHEMA.names}).cast(SCHEMA)


def _with_stated_cigars(batch: ReadBatch) -> ReadBatch:
    """The table hides the CIGAR of an unmapped read if it does not fit the sequence, but it must be kept."""
    records = batch.records.copy()
    hidden = (records["operations"] == 0) & (records["cigar_at"] < records["bases_at"])
    records["operations"][hidden] = (records["bases_at"][hidden] - records["cigar_at"][hidden]) // 4
    return batch._replace(records=records)


def _as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(_TEXT)
    except pa.ArrowInvalid:
        for number, value in enumerate(column.to_pylist()):
            if value and value.decode(errors="ignore").encode() != value:
                raise RowError(number, "its name or a tag is not UTF-8 text") from None
        raise


def from_rows(names: HeaderNames, rows: pa.RecordBatch) -> bytes:
    """Whole BAM records. The rows have today's names; a column that they lack is null."""

    def column(name: str) -> pa.Array:
        kind = SCHEMA.field(name).type
        kind = pa.large_string() if kind == _TEXT else _LONG if kind == _INT else kind
        return rows[name].cast(kind) if name in rows.schema.names else pa.nulls(len(rows), kind)

    def values(name: str, default: int) -> NDArray[Any]:
        return np.asarray(column(name).fill_null(default))

    def within(name: str, default: int, lowest: int, highest: int) -> NDArray[Any]:
        found = values(name, default)
        _refuse((found < lowest) | (found > highest), f"{name} is outside {lowest:,} to {highest:,}")
        return found

    def contig(name: str) -> NDArray[Any]:
        named = column(name)
        numbers = np.asarray(pc.index_in(named, names.contigs).fill_null(-1))
        unknown = (numbers < 0) & np.asarray(pc.not_equal(named, "*").fill_null(False))
        _refuse(unknown, f"{name} {named[int(unknown.argmax())]} is not among the dataset's references")
        return numbers

    paired, mapped, number = values("readPaired", False), values("readMapped", False), values("readInFragment", 0)
    bits = [(flag, values(name, False)) for name, flag in _FLAGS.items()]
    bits += [(Flag.UNMAPPED, ~mapped), (Flag.MATE_UNMAPPED, paired & ~values("mateMapped", False))]
    bits += [(Flag.SECONDARY, mapped & ~values("primaryAlignment", False)), (Flag.SECOND, number == 1)]
    bits += [(Flag.FIRST, paired & (number == 0))]
    flags = np.bitwise_or.reduce([is_set * int(flag) for flag, is_set in bits])
    contigs = contig("referenceName")
    quality = within("mappingQuality", _NO_MAPPING_QUALITY, 0, _NO_MAPPING_QUALITY)
    numbers = [
        contigs,
        within("start", -1, -1, _HIGHEST),
        np.where((contigs < 0) & (quality == _NO_MAPPING_QUALITY), 0, quality),
        flags,
        contig("mateReferenceName"),
        within("mateAlignmentStart", -1, -1, _HIGHEST),
        within("insertSize", 0, -_HIGHEST - 1, _HIGHEST),
    ]
    bases, qualities = _unstarred(column("sequence")), column("qualityScores")
    # A lone star is a quality of 9 only for a read of one base.
    qualities = pc.if_else(pc.equal(pc.binary_length(bases), 1), qualities.fill_null(""), _unstarred(qualities))
    tags = _all_tags(column("attributes"), ((tag, column(name)) for tag, name in _TAGS.items()))
    texts = [column("readName").fill_null("*"), _unstarred(column("cigar")), bases, qualities, tags]
    edges = np.stack([np.frombuffer(own.buffers()[1], np.int64, len(own) + 1, 8 * own.offset) for own in texts])
    letters = [np.frombuffer(own.buffers()[2] or b"", np.uint8) for own in texts]
    return packed(np.stack(numbers, axis=1).astype(np.int32), edges, letters)


def _refuse(wrong: NDArray[np.bool_], cause: str) -> None:
    if wrong.any():
        raise RowError(int(wrong.argmax()), cause)


def _unstarred(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, "*"), "", texts).fill_null("")


def _all_tags(attributes: pa.Array, apart: Iterable[tuple[str, pa.Array]]) -> pa.Array:
    """The attributes, and the tags that have a column of their own unless the attributes hold them too."""
    nothing, tab = (pa.scalar(text, pa.large_string()) for text in ("", "\t"))
    parts = [attributes.fill_null("")]
    for tag, values in apart:
        if values.null_count == len(values):
            continue
        texts = pc.add(values, 1).cast(pa.large_string()) if tag == "OP" else values
        _refuse(np.asarray(pc.match_substring(texts, "\t").fill_null(False)), f"{_TAGS[tag]} holds a tab")
        prefix = pa.scalar(f"{tag}:{'i' if tag == 'OP' else 'Z'}:", pa.large_string())
        # No regular expression: Arrow's RE2 crashes in a process that has loaded another library's, such as RhyDB's.
        is_held = pc.or_(pc.starts_with(parts[0], f"{tag}:"), pc.match_substring(parts[0], f"\t{tag}:"))
        parts.append(pc.if_else(is_held, nothing, pc.binary_join_element_wise(prefix, texts, nothing)).fill_null(""))
    return pc.binary_join_element_wise(*parts, tab)
