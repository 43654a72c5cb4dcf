"""Converts BAM records into rows of ADAM's Alignment schema, and back. One that cannot be converted raises RowError."""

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
# These follow from the other columns, so they are written and never read.
DERIVED = ("end", "basesTrimmedFromStart", "basesTrimmedFromEnd", "readGroupSampleId")

_FLAGS = {
    "readPaired": Flag.PAIRED, "properPair": Flag.PROPER_PAIR, "failedVendorQualityChecks": Flag.FAILED,
    "duplicateRead": Flag.DUPLICATE, "readNegativeStrand": Flag.REVERSE, "mateNegativeStrand": Flag.MATE_REVERSE,
    "secondaryAlignment": Flag.SECONDARY, "supplementaryAlignment": Flag.SUPPLEMENTARY,
}  # fmt: skip
# The tags that have a column of their own. All others go into `attributes`.
_TAGS = {
    "MD": "mismatchingPositions", "OC": "originalCigar", "OQ": "originalQualityScores", "OP": "originalStart",
    "RG": "readGroupId",
}  # fmt: skip
_WIDENED = {_TEXT: pa.large_string(), _INT: _LONG}  # on reading, so that no value or offset can overflow
_NO_MAPPING_QUALITY = 255
_HIGHEST = (1 << 31) - 1


class HeaderNames(NamedTuple):
    """The names that records refer to, as Arrow arrays."""

    contigs: pa.Array
    groups: pa.Array
    samples: pa.Array  # of each read group

    @classmethod
    def of(cls, header: SamHeader) -> Self:
        samples = header.samples()
        return cls(
            contigs=pa.array([name for name, _ in header.contigs], _TEXT),
            groups=pa.array(list(samples), _TEXT),
            samples=pa.array([sample or None for sample in samples.values()], _TEXT),
        )


def to_rows(names: HeaderNames, batch: ReadBatch) -> pa.Table:
    """A row of `SCHEMA` for each record."""
    records = batch.records
    contig, mate_contig, mate_start = records["contig"], records["mate_contig"], records["mate_start"]
    start = records["start"].astype(np.int64)
    quality, length = records["mapping_quality"], records["template_length"]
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
    """A batch hides an unmapped read's CIGAR if it does not fit the sequence. A conversion must keep it."""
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
    """The bytes of the BAM records. The columns must have their current names, and a missing one is taken as null."""

    def column(name: str) -> pa.Array:
        kind = SCHEMA.field(name).type
        kind = _WIDENED.get(kind, kind)
        return rows[name].cast(kind) if name in rows.schema.names else pa.nulls(len(rows), kind)

    def values(name: str, default: int) -> NDArray[Any]:
        return np.asarray(column(name).fill_null(default))

    def within(name: str, default: int, lowest: int, highest: int) -> NDArray[Any]:
        stated = values(name, default)
        _refuse_rows((stated < lowest) | (stated > highest), f"{name} is outside {lowest:,} to {highest:,}")
        return stated

    def contig(name: str) -> NDArray[Any]:
        named = column(name)
        numbers = np.asarray(pc.index_in(named, names.contigs).fill_null(-1))
        unknown = (numbers < 0) & np.asarray(pc.not_equal(named, "*").fill_null(False))
        _refuse_rows(unknown, f"{name} {named[int(unknown.argmax())]} is not among the dataset's references")
        return numbers

    paired, mapped, number = values("readPaired", False), values("readMapped", False), values("readInFragment", 0)
    bits = [(flag, values(name, False)) for name, flag in _FLAGS.items()]
    bits += [
        (Flag.UNMAPPED, ~mapped),
        (Flag.MATE_UNMAPPED, paired & ~values("mateMapped", False)),
        (Flag.SECONDARY, mapped & ~values("primaryAlignment", False)),
        (Flag.FIRST, paired & (number == 0)),
        (Flag.SECOND, number == 1),
    ]
    flags = np.bitwise_or.reduce([is_set * int(flag) for flag, is_set in bits])

    # The numbers and the texts are in the order that the kernel `packed` expects.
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
    bases, qualities = _star_as_empty(column("sequence")), column("qualityScores")
    # A lone star is a quality of 9 only for a read of one base.
    qualities = pc.if_else(pc.equal(pc.binary_length(bases), 1), qualities.fill_null(""), _star_as_empty(qualities))
    tags = _all_tags(column("attributes"), ((tag, column(name)) for tag, name in _TAGS.items()))
    texts = [column("readName").fill_null("*"), _star_as_empty(column("cigar")), bases, qualities, tags]
    # Arrow's own buffers: where each value begins, and the bytes of all values.
    edges = np.stack([np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset) for text in texts])
    letters = [np.frombuffer(text.buffers()[2] or b"", np.uint8) for text in texts]
    return packed(np.stack(numbers, axis=1).astype(np.int32), edges, letters)


def _refuse_rows(wrong: NDArray[np.bool_], cause: str) -> None:
    if wrong.any():
        raise RowError(int(wrong.argmax()), cause)


def _star_as_empty(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, "*"), "", texts).fill_null("")


def _all_tags(attributes: pa.Array, tag_columns: Iterable[tuple[str, pa.Array]]) -> pa.Array:
    """The attributes, and the tags that have a column of their own unless the attributes hold them too."""
    nothing, tab = (pa.scalar(text, pa.large_string()) for text in ("", "\t"))
    parts = [attributes.fill_null("")]
    for tag, values in tag_columns:
        if values.null_count == len(values):
            continue
        texts = pc.add(values, 1).cast(pa.large_string()) if tag == "OP" else values
        _refuse_rows(np.asarray(pc.match_substring(texts, "\t").fill_null(False)), f"{_TAGS[tag]} holds a tab")
        prefix = pa.scalar(f"{tag}:{'i' if tag == 'OP' else 'Z'}:", pa.large_string())
        # No regular expression: Arrow's RE2 crashes in a process that has loaded another library's, such as RhyDB's.
        is_in_attributes = pc.or_(pc.starts_with(parts[0], f"{tag}:"), pc.match_substring(parts[0], f"\t{tag}:"))
        parts.append(
            pc.if_else(is_in_attributes, nothing, pc.binary_join_element_wise(prefix, texts, nothing)).fill_null("")
        )
    return pc.binary_join_element_wise(*parts, tab)
