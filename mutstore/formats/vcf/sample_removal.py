"""Takes samples out of one VCF record, along with the alleles that only they carried and their share of its counts."""

import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.input_files import open_bytes
from mutstore.formats.vcf.header import VcfHeader, looks_like_vcf, read_file_header
from mutstore.formats.vcf.streams import write_vcf_bytes

AlleleKey = tuple[bytes, bytes, bytes, bytes]  # contig, position, REF and ALT, without the bases that both end in

_LEAST_SHARE = 0.03  # of a haploid sample's reads; fewer are errors, as they are to `load`
_PLACEHOLDERS = frozenset({b".", b"<*>", b"<NON_REF>", b"<X>"})
_FIRST_FIELD = re.compile(rb"\t([^\t:]*)")
_DECLARED = re.compile(rb"##(INFO|FORMAT)=<(?=(?:.*?,)? ?ID=([^,>]+))(?=(?:.*?,)? ?Number=([^,>]+))")
# Sums over all samples that cannot be worked out again from those that are left.
_POOLED = re.compile(
    rb"(AC|AN|AF|NS|MAF|HWE|ExcHet|F_MISSING)_.+|[A-Z]{3}_AF|"
    rb"MAF|MLEAC|MLEAF|HWE|ExcHet|ExcessHet|InbreedingCoeff|F_MISSING|AC1|AF1|DP|DP4|AD|ADF|ADR|AO|RO"
)
_CONSEQUENCES = frozenset({b"ANN", b"CSQ", b"BCSQ", b"EFF"})  # they spell out each ALT


class _TagNumbers(NamedTuple):
    """Which tags have a value for each ALT (A), allele (R) or genotype (G)."""

    info: dict[bytes, bytes]
    format: dict[bytes, bytes]

    @staticmethod
    def declared_in(header: Iterable[bytes]) -> "_TagNumbers":
        usual = {b"AC": b"A", b"AF": b"A", b"AO": b"A", b"AD": b"R", b"PL": b"G", b"GL": b"G"}
        numbers = _TagNumbers(dict(usual), dict(usual))
        for kind, tag, number in (found.groups() for found in map(_DECLARED.match, header) if found):
            if number != b".":
                (numbers.info if kind == b"INFO" else numbers.format)[tag] = number
        return numbers


class _Record:
    def __init__(self, line: bytes, columns: Sequence[int]) -> None:
        """`columns` are those of the samples that go, counted from the first sample, in rising order."""
        cells = line.split(b"\t", 10 + max(columns, default=-1))
        self._fixed = cells[:9]
        self._gone = [cells.pop(9 + column) for column in reversed(columns) if 9 + column < len(cells)]
        self._rest = b"\t".join([b"", *cells[9:]])  # each cell after a tab
        self._keys = self._fixed[8].split(b":") if len(self._fixed) > 8 else []
        self._alleles = [self._fixed[3], *self._fixed[4].split(b",")]
        self._real = {n for n, allele in enumerate(self._alleles) if n and allele not in _PLACEHOLDERS}
        self._genotypes: Counter[bytes] = Counter()
        if self._keys == [b"GT"]:
            self._genotypes.update(self._rest.split(b"\t")[1:])
        elif self._keys[:1] == [b"GT"]:
            self._genotypes.update(_FIRST_FIELD.findall(self._rest))

    def allele(self, number: int) -> AlleleKey:
        ref, alt = self._alleles[0].upper(), self._alleles[number].upper()
        while len(ref) > 1 and len(alt) > 1 and ref[-1] == alt[-1]:
            ref, alt = ref[:-1], alt[:-1]
        return self._fixed[0], self._fixed[1], ref, alt

    def private(self, is_suspect: Callable[[AlleleKey], bool]) -> set[int]:
        """Of the ALTs that the samples carried or that are suspect, those that no other carries."""
        found = {n for cell in self._gone for n in self._carried(cell)} & self._real
        found |= {n for n in self._real - found if is_suspect(self.allele(n))}
        found.difference_update(*map(_called, self._genotypes))
        if found and self._keys != [b"GT"] and not (self._genotypes and all(map(_is_polyploid, self._genotypes))):
            for cell in self._rest.split(b"\t")[1:]:
                if not (found := found - self._carried(cell)):
                    break
        return found

    def without(self, private: set[int], numbers: _TagNumbers) -> bytes | None:
        """None if nothing is left of it."""
        if private and private == self._real:
            return None
        if any(map(_says_something, self._gone)) and not re.search(rb"[^\t.:/|,]", self._rest):
            return None
        fixed, rest = list(self._fixed), self._rest
        pairs = [item.partition(b"=") for item in fixed[7].split(b";") if item != b"."]
        info = {tag: value if equals else None for tag, equals, value in pairs}
        if self._gone:
            info = self._recounted(info)
        if private:
            kept = [n for n in range(len(self._alleles)) if n not in private]
            fixed[2], fixed[4] = b".", b",".join(self._alleles[n] for n in kept[1:])  # the ID may be the allele's
            info = {
                tag: value and self._values(value, numbers.info.get(tag), kept)
                for tag, value in info.items()
                if tag not in _CONSEQUENCES
            }
            rest = b"".join(b"\t" + self._trimmed(cell, kept, numbers) for cell in rest.split(b"\t")[1:])
        fixed[7] = b";".join(tag if value is None else tag + b"=" + value for tag, value in info.items()) or b"."
        return b"\t".join(fixed) + rest

    def _carried(self, cell: bytes) -> set[int]:
        fields = dict(zip(self._keys, cell.split(b":"), strict=False))
        called = set(_called(genotype := fields.get(b"GT", b".")))
        if _is_polyploid(genotype):
            return called
        if depths := _floats(fields.get(b"AD", b"")) or _floats(fields.get(b"RO", b"") + b"," + fields.get(b"AO", b"")):
            return called | {n for n, depth in enumerate(depths) if depth and depth >= _LEAST_SHARE * sum(depths)}
        if shares := _floats(fields.get(b"AF") or fields.get(b"VAF") or fields.get(b"ALT_FREQ", b"")):
            return called | {n for n, share in enumerate(shares, 1) if share >= _LEAST_SHARE}
        return self._real if b"GT" not in fields and _says_something(cell) else called

    def _recounted(self, info: dict[bytes, bytes | None]) -> dict[bytes, bytes | None]:
        copies: Counter[int] = Counter()
        for genotype, samples in self._genotypes.items():
            for number in _called(genotype):
                copies[number] += samples
        alts, total = [copies[n] for n in range(1, len(self._alleles))], copies.total()
        fresh = {
            b"AC": b",".join(b"%d" % count for count in alts),
            b"AN": b"%d" % total,
            b"AF": b",".join(b"%g" % (count / total) if total else b"." for count in alts),
            b"NS": b"%d" % sum(samples for genotype, samples in self._genotypes.items() if _called(genotype)),
        }
        lost = set() if self._genotypes else set(fresh)
        lost |= {b"AC", b"AF"} if self._alleles[1] == b"." else set()
        return {tag: fresh.get(tag, old) for tag, old in info.items() if tag not in lost and not _POOLED.fullmatch(tag)}

    def _trimmed(self, cell: bytes, kept: list[int], numbers: _TagNumbers) -> bytes:
        def renumbered(allele: re.Match[bytes]) -> bytes:
            return b"%d" % kept.index(int(allele[0])) if int(allele[0]) in kept else b"."

        return b":".join(
            re.sub(rb"\d+", renumbered, value)
            if key in (b"GT", b"LAA")
            else self._values(value, numbers.format.get(key), kept)
            for key, value in zip(self._keys, cell.split(b":"), strict=False)
        )

    def _values(self, text: bytes, number: bytes | None, kept: list[int]) -> bytes:
        if number not in (b"A", b"R", b"G"):
            return text
        values = [b""] * (number == b"A") + text.split(b",")
        owners = _genotypes_in_order(len(self._alleles), len(values) if number == b"G" else 0)
        if len(owners) != len(values):
            return b"."
        wanted = [value for value, own in zip(values, owners, strict=True) if own.issubset(kept)]
        return b",".join(wanted[number == b"A" :])


@lru_cache(1024)
def _genotypes_in_order(alleles: int, at_least: int) -> list[frozenset[int]]:
    """The alleles of each genotype in VCF's order, at the lowest ploidy that has so many genotypes."""
    ploidy = 1
    while len(every := list(combinations_with_replacement(range(alleles), ploidy))) < at_least:
        ploidy += 1
    return [frozenset(genotype) for genotype in sorted(every, key=lambda genotype: genotype[::-1])]


@lru_cache(1024)
def _called(genotype: bytes) -> tuple[int, ...]:
    return tuple(map(int, re.findall(rb"\d+", genotype)))


def _is_polyploid(genotype: bytes) -> bool:
    return b"/" in genotype[1:] or b"|" in genotype[1:]


def _says_something(cell: bytes) -> bool:
    return bool(cell.strip(b".:/|,"))


def _floats(text: bytes) -> list[float]:
    """Empty if none is given."""
    try:
        return [0.0 if value in (b".", b"") else float(value) for value in text.split(b",")] * _says_something(text)
    except ValueError:
        return []


def copy_without_samples(
    source: Path,
    target: Path,
    columns: Collection[str],
    edit_header: Callable[[list[bytes]], list[bytes]] = lambda lines: lines,
    edit_record: Callable[[bytes], bytes] = lambda line: line,
    is_suspect: Callable[[AlleleKey], bool] = lambda _: False,
    went: Callable[[AlleleKey], None] = lambda _: None,
) -> bool:
    """Keeps the format, and says whether anything changed. At least one sample must stay, if there is any.

    An ALT goes if no sample that stays carries it, and either one that goes did or it is suspect.
    """
    header = read_file_header(source)
    gone = [number for number, name in enumerate(header.samples) if name in columns]
    numbers = _TagNumbers.declared_in(header.meta)
    meta = edit_header(header.meta)
    has_changed = bool(gone) or meta != header.meta

    def lines() -> Iterator[bytes]:
        nonlocal has_changed
        staying = [name for name in header.samples if name not in columns]
        yield VcfHeader(b"", meta, staying).written([], staying)
        with closing(_records(source, header)) as records:  # type: ignore[type-var]
            for line in records:
                if line.count(b"\t") < 7:
                    raise InputError(source, "a record has fewer than 8 columns")
                site = _Record(line, gone)
                private = site.private(is_suspect)
                for number in private:
                    went(site.allele(number))
                left = site.without(private, numbers) if gone or private else line
                left = left and edit_record(left)
                has_changed |= left != line
                if left:
                    yield left + b"\n"

    with source.open("rb") as file:
        is_plain = looks_like_vcf(file.read(1 << 16))
    if header.is_binary:
        write_vcf_bytes(text := target.with_name(f"{target.name}.text"), lines(), is_plain=False)
        _write_binary(text, target)
        text.unlink()
    else:
        write_vcf_bytes(target, lines(), is_plain)
    return has_changed


def _records(path: Path, header: VcfHeader) -> Iterator[bytes]:
    if not header.is_binary:
        with open_bytes(path) as file:
            stream = io.BufferedReader(file.stream, 1 << 18)  # type: ignore[type-var]
            stream.read(len(header.raw))
            yield from (line.rstrip() for line in stream if line.strip() and not line.startswith(b"#"))
        return
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        with pysam.VariantFile(str(path.absolute())) as records:
            yield from (str(record).encode().rstrip() for record in records)
    except (OSError, ValueError) as error:
        raise InputError(path, "it cannot be read as BCF 2.2") from error
    finally:
        pysam.set_verbosity(verbosity)


def _write_binary(text: Path, target: Path) -> None:
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        with (
            pysam.VariantFile(str(text.absolute())) as records,
            pysam.VariantFile(str(target.absolute()), "wb", header=records.header) as out,
        ):
            for record in records:
                out.write(record)
    finally:
        pysam.set_verbosity(verbosity)
