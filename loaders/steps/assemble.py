"""Makes one sample of all the records that share a name, and compares it with what the store has."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from mutstore.genome import intervals
from mutstore.genome.calls import NO_CALLS
from mutstore.genome.dates import UNDATED, SampleDate
from mutstore.genome.part import SamplePart
from mutstore.genome.pieces import Layer, PackedPiece, pack_part
from mutstore.genome.sample import ChainedPieces, Sample, SampleSource
from mutstore.loaders.report import Rejection
from mutstore.loaders.steps.spool import SpooledRecord, SpooledSample
from mutstore.store.protocol import Version
from mutstore.store.records import SampleRecord, StoredPiece
from mutstore.store.writing import SampleRevision

LONGEST_NAME, MOST_METADATA = 1000, 256 * 1024

_NOTHING_CALLED = pack_part(SamplePart("", 0, NO_CALLS, intervals.NONE))[0].digest


class Input(NamedTuple):
    path: str
    source: SampleSource  # all but what differs from record to record
    rank: int  # as `kinds.rank_of` gives it


class Verdict(NamedTuple):
    revision: SampleRevision | None  # None if the sample is unchanged or rejected
    unchanged: bool
    rejected: list[Rejection]


class _Content(NamedTuple):
    record: SpooledRecord
    source: SampleSource
    digests: frozenset[tuple[str, str, int, str]]
    rank: int


def assemble(
    spooled: SpooledSample, inputs: Sequence[Input], stored: SampleRecord | None, replace: bool, usual_date: SampleDate
) -> Verdict:
    def rejection(content: _Content, reason: str) -> Rejection:
        return Rejection(inputs[content.record.file].path, content.record.found.place, spooled.name, reason)

    contents: list[_Content] = []
    repeats = []
    every = [_content(record, inputs[record.file]) for record in spooled.records]
    # A segment that failed says nothing, so it is no rival to those that were read.
    every = [content for content in every if content.source.contigs] or every[:1]
    every = _best_evidence(_split_by_contig(every, stored))
    for content in every:
        twin = next((other for other in contents if other.source.overlaps(content.source)), None)
        if twin is None:
            contents.append(content)
        elif twin.digests == content.digests and _description(twin) == _description(content):
            repeats.append(
                rejection(content, "a duplicate of another record with this name; the sample is counted once")
            )
        else:
            reason = (
                "a duplicate name: several records have it, with different content. Keep one, rename them, or take "
                "their names from their paths with `name_pattern=`"
            )
            return Verdict(None, False, [rejection(each, reason) for each in every])

    # A sheet outranks what the file says of itself, and a load that says nothing keeps what is stored.
    dates = [spooled.date, *(content.record.found.date for content in contents), usual_date]
    dates += [stored.date] if stored and spooled.date is None else []
    date = next((date for date in dates if date and date != UNDATED), UNDATED)
    given = {key: value for content in contents for key, value in content.record.found.metadata.items()}
    given |= spooled.metadata or {}
    covered = {contig for content in contents for contig in content.source.contigs}
    kept = [piece for piece in stored.pieces if piece.contig not in covered] if stored else []
    older = (
        old._replace(contigs=tuple(sorted(set(old.contigs) - covered))) for old in (stored.sources if stored else ())
    )
    sources = [source for source in (*older, *(content.source for content in contents)) if source.contigs]
    metadata = given if stored is None or (replace and given and not kept) else {**stored.metadata, **given}
    sample = Sample(
        spooled.name,
        date,
        metadata,
        tuple(sources) or (contents[0].source,),
        ChainedPieces([content.record.pieces for content in contents]),
    )

    problem = size_limit_problem(sample)
    if stored and not problem:
        if not (differences := _differences(stored, sample, contents, kept)):
            return Verdict(None, True, repeats)
        if not replace and (clashes := [what for what, clash in differences if clash]):
            problem = (
                f"already stored with other {' and '.join(clashes)}. Use `replace=True` to make a new version of it"
            )
    if problem:
        return Verdict(None, False, [*repeats, *(rejection(content, problem) for content in contents)])
    return Verdict(SampleRevision(sample, stored, kept), False, repeats)


def left_out(spooled: SpooledSample, inputs: Sequence[Input], withdrawal: Version) -> Verdict:
    """A withdrawn sample's files usually stay where they were, and must not bring it back unasked."""
    reason = f"withdrawn in version {withdrawal.number} ({withdrawal.reason}). Use `replace=True` to bring it back"
    return Verdict(
        None, False, [Rejection(inputs[r.file].path, r.found.place, spooled.name, reason) for r in spooled.records]
    )


def _split_by_contig(contents: list[_Content], stored: SampleRecord | None) -> list[_Content]:
    """A VCF of one chromosome declares them all. What it is assumed to cover must not overrule another file's calls."""
    if not any(content.source.assumed_read and len(content.source.contigs) > 1 for content in contents):
        return contents
    called = [_with_calls(content.digests) for content in contents]
    in_store = _with_calls(piece[:4] for piece in stored.pieces) if stored else set()
    split: list[_Content] = []
    for content, contigs in zip(contents, called, strict=True):
        others = [other for other in called if other is not contigs]
        if stored and all(source.file != content.source.file for source in stored.sources) and len(contigs) == 1:
            others.append(in_store)
        if content.source.assumed_read and all(map(contigs.isdisjoint, others)):
            taken = set().union(*others, *(earlier.source.contigs for earlier in split)) - contigs
            content = _on_contigs(content, set(content.source.contigs) - taken)
        split += [content] if content.source.contigs else []
    return split or contents


def _with_calls(digests: Iterable[tuple[str, str, int, str]]) -> set[str]:
    """The contigs of which something is known, beyond that they were assumed to be read."""
    return {contig for layer, contig, _, digest in digests if layer == Layer.CALLS and digest != _NOTHING_CALLED}


def _on_contigs(content: _Content, contigs: set[str]) -> _Content:
    record = content.record._replace(pieces=_OnContigs(content.record.pieces, contigs))
    digests = frozenset(digest for digest in content.digests if digest[1] in contigs)
    return _Content(record, content.source._replace(contigs=tuple(sorted(contigs))), digests, content.rank)


@dataclass(frozen=True)
class _OnContigs:
    pieces: Iterable[PackedPiece]
    contigs: set[str]

    def __iter__(self) -> Iterator[PackedPiece]:
        return (piece for piece in self.pieces if piece.contig in self.contigs)


def _best_evidence(contents: list[_Content]) -> list[_Content]:
    """Where better evidence has all of a record's contigs, the record gives it only its sequence, if it has one."""
    if len({content.rank for content in contents}) == 1:
        return contents
    kept: list[_Content] = []
    for content in sorted(contents, key=attrgetter("rank")):
        better = [index for index, other in enumerate(kept) if other.rank < content.rank]
        if not {contig for index in better for contig in kept[index].source.contigs} >= set(content.source.contigs):
            kept.append(content)
            continue
        for piece in (piece for piece in content.record.pieces if piece.layer is Layer.SEQUENCE):
            index = next(index for index in better if piece.contig in kept[index].source.contigs)
            kept[index] = _with_sequence(kept[index], piece, content.source.file)
    return kept


def _with_sequence(content: _Content, sequence: PackedPiece, file: str) -> _Content:
    if any(digest[:2] == sequence[:2] for digest in content.digests):
        return content
    record = content.record._replace(pieces=ChainedPieces([content.record.pieces, [sequence]]))
    source = content.source._replace(options={**content.source.options, "consensus": file})
    return _Content(record, source, content.digests | {sequence[:4]}, content.rank)


def _content(record: SpooledRecord, file: Input) -> _Content:
    template = file.source
    digests = frozenset(piece[:4] for piece in record.pieces)
    contigs = tuple(sorted({contig for _, contig, _, _ in digests})) or template.contigs
    found = record.found
    source = template._replace(contigs=contigs, min_fraction=found.min_fraction, assumed_read=found.assumed_read)
    return _Content(record, source, digests, file.rank)


def _description(content: _Content) -> tuple[object, ...]:
    return content.record.found.date, content.record.found.metadata


def size_limit_problem(sample: Sample) -> str | None:
    if not sample.name.strip() or len(sample.name) > LONGEST_NAME:
        return f"a sample's name must have from 1 to {LONGEST_NAME:,} characters"
    if sum(len(key) + len(value) for key, value in sample.metadata.items()) > MOST_METADATA:
        return f"its metadata has over {MOST_METADATA:,} characters. Leave the longest columns out"
    return None


def _differences(
    stored: SampleRecord, sample: Sample, contents: list[_Content], kept: list[StoredPiece]
) -> list[tuple[str, bool]]:
    """What would change, and whether that overwrites something. Further contigs, such as another segment, do not."""
    stored_digests = {piece[:4] for piece in stored.pieces}
    digests = {piece[:4] for piece in kept}.union(*(content.digests for content in contents))
    of_genes = Layer.CODONS, Layer.CODON_DOUBTS, Layer.PROTEINS
    before, after = ({d for d in own if d[0] not in of_genes} for own in (stored_digests, digests))
    old_contigs = {contig for source in stored.sources for contig in source.contigs}
    only_adds = before == {digest for digest in after if digest[1] in old_contigs}
    limits = max(s.min_fraction for s in sample.sources), any(s.assumed_read for s in sample.sources)
    extends = only_adds and before != after
    differences = []
    if before != after or limits != (stored.min_fraction, stored.assumed_read):
        differences.append(("content", not extends))
    if any(digest[0] is Layer.CODONS for digest in digests - stored_digests):  # reloaded under a new annotation
        differences.append(("codons", False))
    if stored.date != sample.date:
        differences.append((f"date ({str(stored.date) or 'none'})", True))
    if stored.metadata != sample.metadata:
        differences.append(("metadata", not (extends and stored.metadata.items() <= sample.metadata.items())))
    return differences
