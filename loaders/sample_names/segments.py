"""Joins the records of a segmented virus into samples.

Whether the 4 in P7_4 or the NP in P7_NP marks a segment cannot be told from one header. The contigs that the records
aligned to decide it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from mutstore.errors import some_of
from mutstore.formats.fasta import ACCESSION, ISOLATE_ID, STRAIN
from mutstore.genome.reference import Reference
from mutstore.loaders.batches import group_by
from mutstore.loaders.sample_names.labels import MOST_SEGMENTS, influenza_numbers, sample_name_in, undecorated

USE_A_PATTERN = "Say which part of a header is the sample's name with `name_pattern=`"

# A number at the end of a name, in a field in its middle, or in its first field.
_NUMBERED = [
    re.compile(r"(?P<before>.+)[_.|-](?P<number>[1-9]\d?)(?P<after>)"),
    re.compile(r"(?P<before>[^|]+(?:\|[^|]*)*?)\|(?P<number>[1-9]\d?)(?P<after>\|.+)"),
    re.compile(r"(?P<before>)(?P<number>[1-9]\d?)\|(?P<after>.+)"),
]
_TOO_MANY_FOR_CHANCE = 4  # this many records, each with a number and a contig of its own, are surely segments

_NumberedContigs = set[tuple[int, str]]  # each is the number in a record's name, and the contig that the record lies on


@dataclass(slots=True, eq=False)
class NamedRecord:
    """A spooled record whose name may still change."""

    file: int  # the number of its input
    place: str
    contig: str
    spooled_name: str  # as the loader gave it
    label: str  # what the file calls it
    name: str  # the best name so far
    is_settled: bool = False  # by the user's pattern or by file selection, so the rules here leave it alone
    doubt: str = ""  # why it is to be rejected


def may_be_segment(name: str) -> bool:
    """Whether the rules below could change this name. Other records need not be held in memory."""
    has_more_than_strain = "/" in name and STRAIN.search(name) and not STRAIN.fullmatch(name)
    return bool("|" in name or has_more_than_strain or _NUMBERED[0].fullmatch(name))


def restore_false_marks(records: Sequence[NamedRecord], reference: Reference) -> None:
    """Give a record its whole name back if what was cut from it is no segment's mark after all.

    That is so if one header lies on several contigs, or if the mark names another segment than the record lies on.
    P7_NP on HA may be a nasopharyngeal swab.
    """
    marked = [record for record in records if record.name != record.label]
    by_header = group_by(marked, lambda record: (record.file, record.label))
    falsely_marked = [group for group in by_header if len({record.contig for record in group}) > 1]
    # Beside a mark that fits, one that does not is more likely a segment with the wrong label.
    by_name = group_by(marked, lambda record: record.name)
    falsely_marked += [group for group in by_name if all(_marks_another_segment(record, reference) for record in group)]
    for record in chain.from_iterable(falsely_marked):
        record.name = undecorated(record.label)


def _marks_another_segment(record: NamedRecord, reference: Reference) -> bool:
    mark = undecorated(record.label).removeprefix(record.name).removesuffix(record.name).strip(" _.-")
    names = [record.contig, *(alias for alias, contig in reference.aliases.items() if contig == record.contig)]
    marked, actual = influenza_numbers(mark), {number for name in names for number in influenza_numbers(name)}
    return bool(marked and actual) and actual.isdisjoint(marked)


def join_numbered(
    records: Sequence[NamedRecord], reference: Reference, stored_among: Callable[[Collection[str]], Collection[str]]
) -> None:
    """P7_1 to P7_8 on eight contigs are one sample. On one contig they are eight samples.

    `stored_among` returns those of some names that the store has, since a single segment may join a stored sample.
    """
    for form in _NUMBERED:
        by_stem: defaultdict[str, list[tuple[int, NamedRecord]]] = defaultdict(list)
        for record in records:
            if not record.doubt and (match := form.fullmatch(record.name)) and not ACCESSION.fullmatch(record.name):
                by_stem[match["before"] + match["after"]].append((int(match["number"]), record))
        pairs = {stem: {(number, record.contig) for number, record in group} for stem, group in by_stem.items()}
        numbering = _Numbering(reference, pairs.values())
        stored_stems = stored_among(
            [stem for stem in pairs if len(pairs[stem]) == 1 and pairs[stem] <= numbering.usual]
        )
        for stem, group in by_stem.items():
            if stem in stored_stems or numbering.are_segments(pairs[stem]):
                for _, record in group:
                    record.name = stem
            elif numbering.is_unclear(pairs[stem]):
                _reject_as_ambiguous([record for _, record in group])
            elif len(pairs[stem]) == 1 and sample_name_in(group[0][1].label, reference) == stem:  # as in P7|4|HA
                for _, record in group:
                    record.name = stem


class _Numbering:
    """How the samples of a load number their segments, if they do."""

    def __init__(self, reference: Reference, of_each_stem: Collection[_NumberedContigs]) -> None:
        self.usual = _usual_numbers(reference)
        # If some stem has two numbers on one contig, then numbers in this load also count samples.
        self._numbers_count_samples = any(not _is_one_to_one(pairs) for pairs in of_each_stem)
        self._uses: Counter[tuple[int, str]] = Counter()
        self._proven: _NumberedContigs = set()  # by a stem whose numbers are beyond doubt those of segments
        for pairs in filter(_is_one_to_one, of_each_stem):
            self._uses.update(pairs)
            if len(pairs) >= _TOO_MANY_FOR_CHANCE or (len(pairs) > 1 and pairs <= self.usual):
                self._proven |= pairs

    def are_segments(self, pairs: _NumberedContigs) -> bool:
        if not _is_one_to_one(pairs):
            return False
        if len(pairs) >= _TOO_MANY_FOR_CHANCE:
            return True
        if self._numbers_count_samples:  # so a few that fit may do so by chance
            return False
        is_repeated = all(self._uses[pair] > 1 for pair in pairs)
        return pairs <= self._proven or (is_repeated and (len(pairs) > 1 or pairs <= self.usual))

    def is_unclear(self, pairs: _NumberedContigs) -> bool:
        if _is_one_to_one(pairs):
            return len(pairs) > 1
        # Nearly a set of segments, but for one that is there twice or on another's contig.
        fitting = {contig for _, contig in pairs & self.usual}
        return len(fitting) > 2 and 2 * len(fitting) > len(pairs) + 1


def _usual_numbers(reference: Reference) -> _NumberedContigs:
    """The numbers that each contig is expected to have.

    Influenza's follow from the contigs' names. Other segments are numbered from the longest, or in the reference's
    order.
    """
    names = [*((contig, contig) for contig in reference.lengths), *reference.aliases.items()]
    pairs = {(number, contig) for name, contig in names for number in influenza_numbers(name)}
    pairs |= {(int(name), contig) for name, contig in names if name.isdecimal()}
    if len({contig for _, contig in pairs}) == len(reference.lengths):
        return pairs
    by_length = sorted(reference.lengths, key=lambda contig: -reference.lengths[contig])
    if len(by_length) == 8:  # influenza's first two are about as long
        pairs |= {(2, by_length[0]), (1, by_length[1])}
    return pairs | {*enumerate(by_length, 1), *enumerate(reference.lengths, 1)}


def _is_one_to_one(pairs: _NumberedContigs) -> bool:
    """Whether each number lies on one contig and each contig has one number."""
    numbers, contigs = map(set, zip(*pairs, strict=True))
    return len(numbers) == len(contigs) == len(pairs) and max(number for number, _ in pairs) <= MOST_SEGMENTS


def join_isolates(records: Sequence[NamedRecord]) -> None:
    """Join the segments of one isolate whose names still differ, in a field such as the length.

    Only GISAID's isolate id proves that they belong together. Without it they are rejected as ambiguous.
    """
    for group in group_by((record for record in records if not record.doubt), lambda record: _isolate_of(record.name)):
        contigs = defaultdict(set)
        for record in group:
            contigs[record.name].add(record.contig)
        contig_sets = set(map(frozenset, contigs.values()))
        apart = {contig_set for contig_set in contig_sets if any(map(contig_set.isdisjoint, contig_sets))}
        if not apart:
            continue
        if (isolate := ISOLATE_ID.search(group[0].name)) and len({record.contig for record in group}) == len(group):
            first, *others = (name.split("|") for name in contigs)
            name = "|".join(field for field in first if all(field in fields for fields in others))
            for record in group:
                record.name = name if isolate[0] in name else isolate[0]
        else:
            _reject_as_ambiguous([record for record in group if contigs[record.name] in apart])


def _isolate_of(name: str) -> str:
    if match := ISOLATE_ID.search(name) or STRAIN.search(name):
        return match[0]
    return "|".join(field for field in name.split("|") if not ACCESSION.fullmatch(field)) or name


def _reject_as_ambiguous(records: list[NamedRecord]) -> None:
    labels = some_of(list(dict.fromkeys(record.label for record in records)), 3)
    doubt = f"{labels} may be segments of one sample, or several samples. {USE_A_PATTERN}"
    for record in records:
        record.doubt = doubt
