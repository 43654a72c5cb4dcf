"""Finds a sample's name in one label, such as P7 in Consensus_P7_threshold_0.75_quality_20 or in P7|HA.

docs/inputs-names.md states the rules. Those that need all the records of a load are in `final_names.py`.
"""

import re
from functools import lru_cache

from mutstore.errors import UsageError
from mutstore.formats.fasta import ACCESSION, ISOLATE_ID, STRAIN, isolate_in_title, without_version
from mutstore.formats.generic_names import is_generic
from mutstore.genome.reference import Reference

# Each influenza segment's number. In influenza B the first two are the other way round.
_INFLUENZA_NUMBERS = {"PB2": (1, 2), "PB1": (1, 2), "PA": (3,), "HA": (4,), "NP": (5,), "NA": (6,)}
_INFLUENZA_NUMBERS |= {"MP": (7,), "M": (7,), "NS": (8,)}
_INFLUENZA_SEGMENT = rf"(?:[ABCD]_)?(?P<gene>{'|'.join(_INFLUENZA_NUMBERS)})(?:_[HN]\d\d?)?"  # IRMA writes A_HA_H3
_NUMBERED_SEGMENT = r"(?i:seg(?:ment)?)[ _:=-]?(?:\d\d?|[LMS])"
# A reference of several contigs counts as a segmented virus if it has no more contigs and bases than these.
MOST_SEGMENTS, _LONGEST_SEGMENTED = 12, 100_000

# Labels that name no sample.
_PLACEHOLDER = re.compile(
    rf"(?!M$){_INFLUENZA_SEGMENT}|{_NUMBERED_SEGMENT}|RSV_[AB]D?|SARS-CoV-2"
    r"|(?i:consensus(?:[ _]sequence)?|(?:unnamed|unknown|no)[ _]?sample|unnamed|sample_?name|none|null|n/a|stdin|[-.])"
)
# What tools put around a name.
_IVAR = re.compile(r"Consensus_(.*?)(?:[._]cns)?_threshold_[\d.]+_quality_\d+(?: .*)?")
_ARTIC = re.compile(r"(.*?)([/_])ARTIC\2(?:medaka|nanopolish|clair3)(?:[ _].*)?")
_FILE = re.compile(r"(?:.*[/\\])?([^/\\]*)\.(?:bam|cram|sam)")
_STEPS = re.compile(
    r"(?:(?:^|[._-])(?:consensus|sorted|sort|(?:primer)?trim(?:med)?|ivar(?:_trim)?|rg|aligned|aln|mapped|dedup"
    r"|markdup|rmdup|marked|recal|bqsr|realigned))+$",
    re.IGNORECASE,
)
_CONSENSUS = re.compile(r"(?:Consensus_)?(.+?)(?:[._]consensus(?:\.fa(?:sta)?)?)?")
_MAY_BE_DECORATED = re.compile(r"onsensus|ARTIC|\.(?:b|cr|s)am$")  # a quick test, since most labels are plain
_ARCHIVE_TAGS = frozenset({"gb", "emb", "dbj", "ref", "accn", "lcl", "ENA"})


@lru_cache(maxsize=4)
def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f'`name_pattern="{pattern}"` is not a regular expression: {error}') from error


def name_by_pattern(label: str, pattern: str | None) -> str:
    """The first group of the user's pattern, or else its whole match. Empty if the pattern does not match."""
    match = _compiled(pattern).search(label) if pattern else None
    return (match[min(match.re.groups, 1)] or "").strip() if match else ""


def sample_name_in(label: str, reference: Reference, pattern: str | None = None) -> str:
    """The sample that a label names, by the user's pattern or else by the rules. Empty if it names none."""
    return name_by_pattern(label, pattern) or label_rules(reference).sample_in(label)


def influenza_numbers(mark: str) -> tuple[int, ...]:
    """The numbers that an influenza segment of this name may have. Empty for any other name."""
    match = re.fullmatch(_INFLUENZA_SEGMENT, mark.upper())
    return _INFLUENZA_NUMBERS[match["gene"]] if match else ()


def undecorated(label: str) -> str:
    """The label without what iVar, ARTIC, and callers that know only a BAM's path, put around a name."""
    if not _MAY_BE_DECORATED.search(label):
        return label
    if file := _IVAR.fullmatch(label) or _FILE.fullmatch(label):
        return _STEPS.sub("", file[1])
    match = _ARTIC.fullmatch(label) or _CONSENSUS.fullmatch(label)
    return match[1] if match else label


class LabelRules:
    """The rules that depend on the reference: a contig's name is no sample's name, and may mark a segment."""

    def __init__(self, reference: Reference) -> None:
        self._has_several_contigs = len(reference.lengths) > 1
        self.is_segmented = 1 < len(reference.lengths) <= MOST_SEGMENTS and reference.total_length < _LONGEST_SEGMENTED
        # A bare number is as likely a sample's as a contig's. `segments.py` decides that, from where the records lie.
        names = {name for name in (*reference.lengths, *reference.aliases) if not name.isdecimal()}
        self._contigs = names | set(map(without_version, names))
        # Mouse_X and Mouse_Y are two samples. So except for segments, only an unmistakable contig is cut from a name.
        self._removable_contigs = {name for name in self._contigs if self.is_segmented or _is_unmistakable(name)}
        self._longest_contig_name = max(map(len, self._removable_contigs), default=0)
        # A mark is the part of a label that says which segment it is.
        marks = [_INFLUENZA_SEGMENT, _NUMBERED_SEGMENT]
        if self.is_segmented:
            marks += map(re.escape, sorted(names))
        any_mark = f"(?:{'|'.join(marks)})"
        self._mark = re.compile(rf"(?i:segment(?: name)?:)?{any_mark}")
        self._mark_at_end = re.compile(rf"(?P<name>.+?)(?:[ _.-]{_NUMBERED_SEGMENT})?[ _./:-]+\(?{any_mark}\)?")
        self._mark_at_start = re.compile(rf"{any_mark}[ _](?P<name>.+)")

    def sample_in(self, label: str, keep_numbers: bool = False) -> str:
        """With `keep_numbers`, the 4 of P7|4|HA stays in the name, for `segments.py` to judge by the other records."""
        name = undecorated(label)
        if self._names_no_sample(name):
            return ""
        if self.is_segmented and (isolate := isolate_in_title(name)):
            return isolate
        if self._has_several_contigs and "|" in name:
            return self._without_segment_fields(name, keep_numbers)
        name = self._without_segment(name)
        return "" if name != label and self._names_no_sample(name) else name

    def _names_no_sample(self, name: str) -> bool:
        """Whether the name is only a placeholder, or a contig with or without its description."""
        if is_generic(name) or _PLACEHOLDER.fullmatch(name) or name in self._contigs:
            return True
        first, _, description = name.partition(" ")
        # In "HA P7" the second word is the sample, and in "v 12" both may be.
        is_description = _is_unmistakable(first) or " " in description or "=" in description
        return first in self._contigs and is_description

    def _without_segment(self, name: str) -> str:
        if self.is_segmented and (marked := self._mark_at_end.fullmatch(name)):
            return marked["name"]
        if (shorter := self._without_contig(name)) != name:
            return shorter
        marked = self._mark_at_start.fullmatch(name) if self.is_segmented else None
        # NA_12 and PA_0031 are more often whole names.
        return marked["name"] if marked and not marked["name"].isdecimal() else name

    def _without_contig(self, name: str) -> str:
        if " " in name:
            first, second, *_ = *name.split(maxsplit=2), ""
            if second in self._removable_contigs:  # what follows is the contig's description
                return first
        for offset in range(max(len(name) - self._longest_contig_name - 1, 1), len(name) - 1):
            if name[offset] in "|_-./ :" and name[offset + 1 :] in self._removable_contigs:
                return name[:offset].removesuffix(".REF").rstrip()
        return name

    def _without_segment_fields(self, label: str, keep_numbers: bool) -> str:
        """Drop the fields of a label such as A/Ohio/1/2020|4|HA that belong to one segment.

        Every field that all of an isolate's segments can share stays, since any of them may tell two isolates apart.
        """
        fields = [field.strip() for field in label.split("|")]
        marks = [field for field in fields if self._is_mark(field.strip("_"))]
        if len(marks) > 1 and set(marks) != {"NA"}:
            marks = [mark for mark in marks if mark != "NA"]  # there it means "not available"
        numbers = {str(number) for mark in marks for number in influenza_numbers(mark.strip("_"))}
        kept = [field for field in fields if field not in marks and (keep_numbers or field not in numbers)]
        if not marks:
            kept[0] = self._without_segment(kept[0])
        if any(STRAIN.search(field) or ISOLATE_ID.search(field) for field in kept):
            kept = [field for field in kept if not (ACCESSION.fullmatch(field) or field in _ARCHIVE_TAGS)]
        if kept == fields:
            return label
        name = "|".join(field for field in kept if field not in ("", "NA"))
        return "" if self._names_no_sample(name) else name

    def _is_mark(self, field: str) -> bool:
        return field in self._removable_contigs or bool(self.is_segmented and self._mark.fullmatch(field))


def _is_unmistakable(contig: str) -> bool:
    """Whether a contig's name, such as chr2 or NC_045512, could hardly be part of a sample's."""
    return contig.startswith("chr") or (len(contig) >= 6 and not contig.isalpha())


# Compiling the rules is slow, and a load asks for the same ones for every label.
label_rules = lru_cache(maxsize=2)(LabelRules)
