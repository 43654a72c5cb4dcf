"""The lists of regions that -r and -t take, and the names that contigs go by in one job."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from mutstore.files.vcf_index import VcfRegion

_NUMBER = r"\d{1,15}(?:\.\d{1,15})?(?:[eE]\+?\d{1,2}|[kKmMgG])?"
_ITEM = re.compile(
    rf"(?:\{{(?P<braced>[^{{}}]+)\}}|(?P<bare>[^{{}}]+?))(?::(?P<start>{_NUMBER})(?P<dash>-(?P<stop>{_NUMBER})?)?)?",
    re.ASCII,
)
_THOUSANDS = re.compile(r":\d{1,3}(,\d{3})+-\d|[:-]\d{1,3}(,\d{3})*,0\d\d(,|-|$)")
_FILE_NAME = re.compile(r"\.(vcf|bcf)(\.b?gz)?$", re.IGNORECASE)
_POWERS = {"k": "e3", "m": "e6", "g": "e9"}
_LAST_POSITION = 1 << 40


class RegionItem(NamedTuple):
    """One item of a list. Its text may turn out to be the whole name of a contig with a colon in it."""

    text: str
    region: VcfRegion


def parse_regions(text: str) -> list[RegionItem]:
    """Raises ValueError with the reason."""
    if _THOUSANDS.search(text):
        raise ValueError("a comma separates regions, so write positions without one, as 1:1000-2000")
    if items := [_written(item.strip()) for item in text.split(",") if item.strip()]:
        return items
    raise ValueError("needs a list of regions, such as 1,2:1000-2000")


def _written(item: str) -> RegionItem:
    if _FILE_NAME.search(item):
        raise ValueError(f"{item} is a file name. The files are found from the samples")
    found = _ITEM.fullmatch(item)
    if not found or (not found["start"] and ":" in (found["bare"] or "")):
        raise ValueError(f"{item} is not CONTIG, CONTIG:POS or CONTIG:START-END. Put a name with a colon in {{braces}}")
    contig = found["braced"] or found["bare"]
    if not found["start"]:
        return RegionItem(item, VcfRegion(contig))
    start = _position(found["start"])
    stop = _position(found["stop"]) if found["stop"] else None if found["dash"] else start
    if stop is not None and stop < start:
        raise ValueError(f"{item} ends before it starts")
    return RegionItem(item, VcfRegion(contig, start, stop))


def _position(text: str) -> int:
    power = _POWERS.get(text[-1].lower())
    return min(int(Decimal(text[:-1] + power if power else text)), _LAST_POSITION)


def format_regions(regions: Sequence[VcfRegion]) -> str:
    """As bcftools reads them. The braces keep any name from being syntax."""
    return ",".join(f"{{{contig}}}:{start}-{'' if stop is None else stop}" for contig, start, stop in regions)


class ContigNames:
    """Gives a contig one name in the result: the first of `names` that is it or an alias of it."""

    def __init__(self, names: Iterable[str], resolve: Callable[[str], str | None] = lambda _: None) -> None:
        self._resolve = resolve
        self._spellings: dict[str, str] = {}
        for name in names:
            self._spellings.setdefault(resolve(name) or name, name)

    def __contains__(self, name: str) -> bool:
        return (self._resolve(name) or name) in self._spellings

    def spelling(self, name: str) -> str:
        return self._spellings.get(self._resolve(name) or name, name)

    def regions(self, items: Sequence[RegionItem]) -> list[VcfRegion]:
        regions = (VcfRegion(text) if text in self else region for text, region in items)
        return [region._replace(contig=self.spelling(region.contig)) for region in regions]
