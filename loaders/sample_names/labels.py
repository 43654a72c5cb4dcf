"""Finds a sample's name in what a file calls it. docs/inputs-names.md states the rules.

These rules see one label at a time. Those that need all the records of a load are in `renaming`.
"""

import re
from functools import lru_cache

from mutstore.errors import UsageError
from mutstore.formats.fasta import ACCESSION, ISOLATE_ID, STRAIN, isolate_in_title, without_version
from mutstore.formats.generic_names import is_generic
from mutstore.genome.reference import Reference

# Influenza B's first two are the other way round.
_INFLUENZA_NUMBERS = {"PB2": (1, 2), "PB1": (1, 2), "PA": (3,), "HA": (4,), "NP": (5,), "NA": (6,)}
_INFLUENZA_NUMBERS |= {"MP": (7,), "M": (7,), "NS": (8,)}
_INFLUENZA_SEGMENT = rf"(?:[ABCD]_)?(?P<gene>{'|'.join(_INFLUENZA_NUMBERS)})(?:_[HN]\d\d?)?"  # IRMA writes A_HA_H3
_NUMBERED_SEGMENT = r"(?i:seg(?:ment)?)[ _:=-]?(?:\d\d?|[LMS])"
MOST_SEGMENTS, _LONGEST_SEGMENTED = 12, 100_000

_PLACEHOLDER = re.compile(
    rf"(?!M$){_INFLUENZA_SEGMENT}|{_NUMBERED_SEGMENT}|RSV_[AB]D?|SARS-CoV-2"
    r"|(?i:consensus(?:[ _]sequence)?|(?:unnamed|unknown|no)[ _]?sample|unnamed|sample_?name|none|null|n/a|stdin|[-.])"
)
_IVAR = re.compile(r"Consensus_(.*?)(?:[._]cns)?_threshold_[\d.]+_quality_\d+(?: .*)?")
_ARTIC = re.compile(r"(.*?)([/_])ARTIC\2(?:medaka|nanopolish|clair3)(?:[ _].*)?")
_FILE = re.compile(r"(?:.*[/\\])?([^/\\]*)\.(?:bam|cram|sam)")
_STEPS = re.compile(
    r"(?:(?:^|[._-])(?:consensus|sorted|sort|(?:primer)?trim(?:med)?|ivar(?:_trim)?|rg|aligned|aln|mapped|dedup"
    r"|markdup|rmdup|marked|recal|bqsr|realigned))+$",
    re.IGNORECASE,
)
_CONSENSUS = re.compile(r"(?:Consensus_)?(.+?)(?:[._]consensus(?:\.fa(?:sta)?)?)?")
_MAY_BE_DECORATED = re.compile(r"onsensus|ARTIC|\.(?:b|cr|s)am$")
_ARCHIVE_TAGS = frozenset({"gb", "emb", "dbj", "ref", "accn", "lcl", "ENA"})


@lru_cache(maxsize=4)
def compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f'`name_pattern="{pattern}"` is not a regular expression: {error}') from error


def name_by_pattern(label: str, pattern: str | None) -> str:
    """The first group, else the whole match. Empty if the pattern does not match."""
    match = compiled(pattern).search(label) if pattern else None
    return (match[min(match.re.groups, 1)] or "").strip() if match else ""


def sample_name_in(label: str, reference: Reference, pattern: str | None = None) -> str:
    """The sample that a FASTA header, a VCF's column or a read group names. Empty if it names none."""
    return name_by_pattern(label, pattern) or label_rules(reference).sample_in(label)


def influenza_numbers(mark: str) -> tuple[int, ...]:
    """The numbers that an influenza segment of this name may have. Empty for any other name."""
    match = re.fullmatch(_INFLUENZA_SEGMENT, mark.upper())
    return _INFLUENZA_NUMBERS[match["gene"]] if match else ()


def undecorated(label: str) -> str:
    """Without what iVar, ARTIC and callers that know only a BAM's path put around a name."""
    if not _MAY_BE_DECORATED.search(label):
        return label
    if file := _IVAR.fullmatch(label) or _FILE.fullmatch(label):
        return _STEPS.sub("", file[1])
    named = _ARTIC.fullmatch(label) or _CONSENSUS.fullmatch(label)
    return named[1] if named else label


class LabelRules:
    """What a reference adds to the rules: its contigs' names are no samples', and may mark segments."""

    def __init__(self, reference: Reference) -> None:
        self.has_contigs = len(reference.lengths) > 1
        self.is_segmented = 1 < len(reference.lengths) <= MOST_SEGMENTS and reference.total_length < _LONGEST_SEGMENTED
        # A number is as likely a sample's, so it is left to the contigs on which the records lie.
        names = {name for name in (*reference.lengths, *reference.aliases) if not name.isdecimal()}
        self._contigs = names | set(map(without_version, names))
        # Mouse_X and Mouse_Y are two, so but for segments only an unmistakable name goes.
        self._endings = {name for name in self._contigs if self.is_segmented or _is_unmistakable(name)}
        self._longest = max(map(len, self._endings), default=0)
        marks = [_INFLUENZA_SEGMENT, _NUMBERED_SEGMENT, *map(re.escape, sorted(names) if self.is_segmented else ())]
        self._mark = re.compile(rf"(?i:segment(?: name)?:)?(?:{'|'.join(marks)})")
        self._at_end = re.compile(rf"(?P<name>.+?)(?:[ _.-]{_NUMBERED_SEGMENT})?[ _./:-]+\(?(?:{'|'.join(marks)})\)?")
        self._at_start = re.compile(rf"(?:{'|'.join(marks)})[ _](?P<name>.+)")

    def sample_in(self, label: str, keep_numbers: bool = False) -> str:
        """With `keep_numbers`, the 4 of P7|4|HA is left for the other records to explain."""
        name = undecorated(label)
        if self.names_none(name):
            return ""
        if self.is_segmented and (isolate := isolate_in_title(name)):
            return isolate
        if self.has_contigs and "|" in name:
            return self._without_segment_fields(name, keep_numbers)
        name = self._without_segment(name)
        return "" if name != label and self.names_none(name) else name

    def names_none(self, name: str) -> bool:
        if is_generic(name) or _PLACEHOLDER.fullmatch(name) or name in self._contigs:
            return True
        first, _, description = name.partition(" ")
        # In "HA P7" the second word is the sample, and in "v 12" both may be.
        is_description = _is_unmistakable(first) or " " in description or "=" in description
        return first in self._contigs and is_description

    def _without_segment(self, name: str) -> str:
        if self.is_segmented and (marked := self._at_end.fullmatch(name)):
            return marked["name"]
        if (shorter := self._without_contig(name)) != name:
            return shorter
        marked = self._at_start.fullmatch(name) if self.is_segmented else None
        # NA_12 and PA_0031 are more often whole names.
        return marked["name"] if marked and not marked["name"].isdecimal() else name

    def _without_contig(self, name: str) -> str:
        if " " in name:
            first, second, *_ = *name.split(maxsplit=2), ""
            if second in self._endings:  # what follows is the contig's description
                return first
        for at in range(max(len(name) - self._longest - 1, 1), len(name) - 1):
            if name[at] in "|_-./ :" and name[at + 1 :] in self._endings:
                return name[:at].removesuffix(".REF").rstrip()
        return name

    def _without_segment_fields(self, label: str, keep_numbers: bool) -> str:
        """Every field that all of an isolate's segments can share stays, since any may tell two isolates apart."""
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
        return "" if self.names_none(name) else name

    def _is_mark(self, field: str) -> bool:
        return field in self._endings or bool(self.is_segmented and self._mark.fullmatch(field))


def _is_unmistakable(contig: str) -> bool:
    return contig.startswith("chr") or (len(contig) >= 6 and not contig.isalpha())


label_rules = lru_cache(maxsize=2)(LabelRules)
