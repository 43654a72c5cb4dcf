"""Parses the lists of regions that `bcftools view` takes after -r and -t, and gives each contig of a job one name."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from mutstore.files.vcf_index import VcfRegion

FARTHEST_POSITION = 1 << 40

_POSITION = r"\d{1,15}(?:\.\d{1,15})?(?:[eE]\+?\d{1,2}|[kKmMgG])?"
# CONTIG or {CONTIG}, and then perhaps :POS, :START- or :START-END.
_ITEM = re.compile(
    r"(?:\{(?P<braced>[^{}]+)\}|(?P<bare>[^{}]+?))"
    rf"(?::(?P<start>{_POSITION})(?P<dash>-(?P<stop>{_POSITION})?)?)?",
    re.ASCII,
)
_THOUSANDS_COMMAS = re.compile(r":\d{1,3}(,\d{3})+-\d|[:-]\d{1,3}(,\d{3})*,0\d\d(,|-|$)")
_FILE_NAME = re.compile(r"\.(vcf|bcf)(\.b?gz)?$", re.IGNORECASE)
_EXPONENTS = {"k": "e3", "m": "e6", "g": "e9"}


class RegionItem(NamedTuple):
    """One item of a list. The text is kept, since it may prove to be the whole name of a contig that has a colon."""

    text: str
    region: VcfRegion


class ContigNames:
    """Files may call one contig by different aliases. In the result it has the first of those that is in `names`."""

    def __init__(self, names: Iterable[str], resolve: Callable[[str], str | None] = lambda _: None) -> None:
        """`resolve` gives the reference's name for a name or an alias."""
        self._resolve = resolve
        self._spellings: dict[str, str] = {}
        for name in names:
            self._spellings.setdefault(resolve(name) or name, name)

    def __contains__(self, name: str) -> bool:
        return (self._resolve(name) or name) in self._spellings

    def spelling(self, name: str) -> str:
        """The contig's name in the result."""
        return self._spellings.get(self._resolve(name) or name, name)

    def regions(self, items: Sequence[RegionItem]) -> list[VcfRegion]:
        """The regions that the items mean, with their contigs named as in the result."""
        regions = (VcfRegion(text) if text in self else region for text, region in items)
        return [region._replace(contig=self.spelling(region.contig)) for region in regions]


def parse_regions(text: str) -> list[RegionItem]:
    """Raises ValueError with the reason."""
    if _THOUSANDS_COMMAS.search(text):
        raise ValueError("a comma separates regions, so write positions without one, as 1:1000-2000")
    items = [_parse_item(item.strip()) for item in text.split(",") if item.strip()]
    if not items:
        raise ValueError("needs a list of regions, such as 1,2:1000-2000")
    return items


def format_regions(regions: Sequence[VcfRegion]) -> str:
    """As bcftools reads them. The braces keep any part of a name from being taken for syntax."""
    return ",".join(f"{{{contig}}}:{start}-{'' if stop is None else stop}" for contig, start, stop in regions)


def _parse_item(item: str) -> RegionItem:
    if _FILE_NAME.search(item):
        raise ValueError(f"{item} is a file name. The files are found from the samples")
    match = _ITEM.fullmatch(item)
    if not match or (not match["start"] and ":" in (match["bare"] or "")):
        raise ValueError(f"{item} is not CONTIG, CONTIG:POS or CONTIG:START-END. Put a name with a colon in {{braces}}")
    contig = match["braced"] or match["bare"]
    if not match["start"]:
        return RegionItem(item, VcfRegion(contig))
    start = _parse_position(match["start"])
    if not match["stop"]:
        return RegionItem(item, VcfRegion(contig, start, None if match["dash"] else start))
    stop = _parse_position(match["stop"])
    if stop < start:
        raise ValueError(f"{item} ends before it starts")
    return RegionItem(item, VcfRegion(contig, start, stop))


def _parse_position(text: str) -> int:
    if exponent := _EXPONENTS.get(text[-1].lower()):
        text = text[:-1] + exponent
    return min(int(Decimal(text)), FARTHEST_POSITION)
