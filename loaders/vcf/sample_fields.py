"""The sample columns of many VCF records at once, as arrays with a row for each record and sample.

Arrow cuts the text apart and finds the distinct values of a field, so Python parses only those.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mutstore.errors import InputError
from mutstore.loaders.vcf.blocks import VcfTraits
from mutstore.loaders.vcf.sites import VcfSite

Numbers = NDArray[np.float64]  # NaN where there is none
Value = TypeVar("Value")

_MISSING = frozenset({".", "", "NA"})
_POOLED = frozenset({"DP", "DP4", "AD", "RO", "AO", "FRO", "FAO"})  # INFO's counts, summed over the samples


class SampleFields:
    """For records with the same FORMAT. A key such as `INFO/DP` reads INFO, where that describes the one sample."""

    def __init__(self, header: VcfTraits, sites: Sequence[VcfSite]) -> None:
        self._header, self.sites = header, sites
        self._keys = sites[0].keys.split(":")
        self._infos = [self._info_of_sample(site) for site in sites] if len(header.samples) <= 1 else []
        self._present = {*self._keys, *(f"INFO/{key}" for key in set().union(*self._infos))}
        self.width = max(len(header.samples), 1)
        self.alts = len(sites[0].alts)
        self.size = len(sites) * self.width
        self.misfits: dict[str, NDArray[np.bool_]] = {}  # by key, the rows whose list had the wrong length
        self.negatives: dict[str, NDArray[np.bool_]] = {}  # by key, the rows with a negative number
        self._encoded: dict[str, tuple[list[str], NDArray[np.int32]]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._present

    def distinct(self, key: str) -> tuple[list[str], NDArray[np.int32]]:
        """The distinct texts, and which of them each row has."""
        if key not in self._encoded:
            self._encoded[key] = self._encode(key)
        return self._encoded[key]

    def parsed(self, key: str, parse: Callable[[str], Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """The distinct values, and which of them each row has."""
        return np.array(self.each(key, parse)), self.distinct(key)[1]

    def each(self, key: str, parse: Callable[[str], Value]) -> list[Value]:
        """A value for each distinct text. `parse` raises ValueError with what it expected."""
        texts, codes = self.distinct(key)
        values = []
        for code, text in enumerate(texts):
            try:
                values.append(parse(text))
            except ValueError as error:
                raise self.fault(int(np.argmax(codes == code)), f"{key} is '{text}', not {error}") from None
        return values

    def numbers(
        self, key: str, count: int, *, most: float = 2**31 - 1, ragged: bool = False, optional: bool = False
    ) -> Numbers:
        """A tag's list of numbers, as `count` columns.

        A list of another length counts as missing and is noted in `misfits`. With `ragged` it is padded or cut instead.
        With `optional` it is not noted, which suits a tag that other callers use for something else.
        """
        return self.fitting(key, count, most=most, ragged=ragged, optional=optional)[0]

    def fitting(
        self, key: str, count: int, *, most: float = 2**31 - 1, ragged: bool = False, optional: bool = False
    ) -> tuple[Numbers, NDArray[np.bool_]]:
        """As `numbers`, and whether each row's list has the right length."""

        def parse(text: str) -> list[float]:
            try:
                numbers = [math.nan if item in _MISSING else float(item) for item in text.split(",")]
                if any(number > most for number in numbers):
                    raise ValueError
            except ValueError:
                raise ValueError("a depth or a fraction from 0 to 1") from None
            fits = len(numbers) == count or ragged or all(map(math.isnan, numbers))
            return [
                fits,
                any(number < 0 for number in numbers),
                *((numbers if fits else []) + [math.nan] * count)[:count],
            ]

        fits = np.broadcast_to(True, self.size)
        if key not in self:
            return np.broadcast_to(math.nan, (self.size, count)), fits
        values, codes = self.parsed(key, parse)
        if not values[:, 0].all():
            fits = values[codes, 0] > 0
        if not optional and (key in self.misfits or not values[:, 0].all()):
            self.misfits[key] = ~fits & self.misfits.get(key, True)  # AD may be read in two ways
        if values[:, 1].any():
            self.negatives[key] = values[codes, 1] > 0
        return values[:, 2:].take(codes, axis=0), fits

    def fault(self, row: int, cause: str) -> InputError:
        record, sample = divmod(row, self.width)
        whose = f"sample {self._header.samples[sample]}: " if self.width > 1 else ""
        return self._header.fault(self.sites[record].number, whose + cause)

    def _info_of_sample(self, site: VcfSite) -> dict[str, str]:
        """The INFO values that describe the file's one sample, and not a cohort that it came from."""
        # A sample cut out of a cohort keeps the cohort's INFO. There AF is a share of chromosomes, not of reads.
        info = site.info
        if info.get("NS", "1") not in ("0", "1", "."):
            return {}
        foreign = _POOLED if self._header.is_cut_from_cohort or _counts_other_samples(site) else frozenset()
        if "AF" in info and ("AN" in info or (self._header.samples and "DP" not in info)):
            foreign |= {"AF"}
        return {key: value for key, value in info.items() if key not in foreign} if foreign else info

    def _encode(self, key: str) -> tuple[list[str], NDArray[np.int32]]:
        if key.startswith("INFO/"):
            name = key.removeprefix("INFO/")
            seen: dict[str, int] = {}
            codes = [seen.setdefault(info.get(name, "."), len(seen)) for info in self._infos]
            return list(seen), np.array(codes, np.int32)
        values, starts = self._values
        indices = starts[:-1] + self._keys.index(key)
        is_present = indices < starts[1:]  # trailing fields may be left off
        encoded = values.take(_arrow(pa.int32(), int(is_present.sum()), indices[is_present])).dictionary_encode()
        row_codes = np.full(self.size, len(encoded.dictionary), np.int32)
        row_codes[is_present] = np.from_dlpack(encoded.indices)
        return [*encoded.dictionary.to_pylist(), "."], row_codes

    @cached_property
    def _values(self) -> tuple[Any, NDArray[Any]]:
        """Every value of every cell, and the index of each cell's first."""
        text = "\t".join([site.cells for site in self.sites]).encode()
        cells = pc.split_pattern(_arrow(pa.string(), 1, np.array([0, len(text)], np.int32), text), "\t").values
        if len(self._keys) == 1 and b":" not in text:
            return cells, np.arange(self.size + 1, dtype=np.int32)
        values = pc.split_pattern(cells, ":")
        starts = np.from_dlpack(values.offsets)
        if (overlong := np.diff(starts) > len(self._keys)).any():
            raise self.fault(int(overlong.argmax()), f"a cell has more values than FORMAT ({self.sites[0].keys}) names")
        return values.values, starts


def _counts_other_samples(site: VcfSite) -> bool:
    """`bcftools +split` leaves no header line, but its AN still counts more alleles than the one genotype has."""
    total = site.info.get("AN", "")
    if not total.isdecimal() or site.keys.partition(":")[0] != "GT":
        return False
    return int(total) > len(re.findall(r"\d+", site.cells.partition(":")[0]))


def _arrow(kind: Any, length: int, *buffers: Any) -> Any:
    # pa.array would import pandas, which takes longer than reading most files.
    return pa.Array.from_buffers(kind, length, [None, *map(pa.py_buffer, buffers)])
