"""Copies a VCF or BCF file without some of its samples.

The ALT alleles that only those samples carried go with them, and so does their share of the counts in INFO. So the
copy tells nothing about them. A purge uses this, and so does a load that rejects or replaces some samples of a file.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import combinations_with_replacement, islice
from pathlib import Path
from typing import NamedTuple

from mutstore.errors import InputError
from mutstore.formats.vcf.header import MalformedVcfError, VcfHeader
from mutstore.formats.vcf.streams import (
    bcf_chunks,
    convert_to_bcf,
    is_uncompressed_vcf,
    open_vcf,
    read_file_header,
    write_vcf_bytes,
)

AlleleKey = tuple[bytes, bytes, bytes, bytes]  # contig, POS, REF and ALT, without the bases that both alleles end in

_CHROM, _POS, _ID, _REF, _ALT, _INFO, _FORMAT, _FIRST_SAMPLE = 0, 1, 2, 3, 4, 7, 8, 9

_MIN_FRACTION = 0.03  # of a haploid sample's reads. Fewer are sequencing errors, as they are to a load
_PLACEHOLDER_ALTS = frozenset({b".", b"<*>", b"<NON_REF>", b"<X>"})
_FIRST_VALUE_OF_CELL = re.compile(rb"\t([^\t:]*)")
_USUAL_NUMBERS = {b"AC": b"A", b"AF": b"A", b"AO": b"A", b"AD": b"R", b"PL": b"G", b"GL": b"G"}
# INFO tags that sum up all samples and cannot be worked out again from those that stay.
_POOLED_TAGS = re.compile(
    rb"(AC|AN|AF|NS|MAF|HWE|ExcHet|F_MISSING)_.+|[A-Z]{3}_AF|"
    rb"MAF|MLEAC|MLEAF|HWE|ExcHet|ExcessHet|InbreedingCoeff|F_MISSING|AC1|AF1|DP|DP4|AD|ADF|ADR|AO|RO"
)
_CONSEQUENCE_TAGS = frozenset({b"ANN", b"CSQ", b"BCSQ", b"EFF"})  # they spell out each ALT


def copy_without_samples(
    source: Path,
    target: Path,
    columns: Collection[str],
    edit_header: Callable[[list[bytes]], list[bytes]] = lambda lines: lines,
    edit_record: Callable[[bytes], bytes] = lambda line: line,
    is_suspect: Callable[[AlleleKey], bool] = lambda _: False,
    on_removed: Callable[[AlleleKey], None] = lambda _: None,
) -> bool:
    """Copies a file, in its own format, without these sample columns. Returns whether anything changed.

    If the file has samples, at least one must stay. An ALT is removed if no sample that stays carries it, and either
    a removed sample did or it `is_suspect`. `on_removed` is told of each such allele.
    """
    header = read_file_header(source)
    removed_columns = [number for number, name in enumerate(header.samples) if name in columns]
    staying = [name for name in header.samples if name not in columns]
    numbers = _TagNumbers(_numbers_by_tag(header, b"INFO"), _numbers_by_tag(header, b"FORMAT"))
    meta = edit_header(header.meta)
    has_changed = bool(removed_columns) or meta != header.meta

    def lines() -> Iterator[bytes]:
        nonlocal has_changed
        yield header._replace(meta=meta, is_binary=False).rewritten([], staying)
        with closing(_record_lines(source, header)) as records:
            for line in records:
                if line.count(b"\t") < _INFO:
                    raise InputError(source, "a record has fewer than 8 columns")
                record = _Record(line, removed_columns)
                private_alts = record.private_alts(is_suspect)
                for number in private_alts:
                    on_removed(record.allele_key(number))
                new_line = record.without(private_alts, numbers) if removed_columns or private_alts else line
                if new_line:
                    new_line = edit_record(new_line)
                    yield new_line + b"\n"
                has_changed |= new_line != line

    if header.is_binary:
        as_text = target.with_name(f"{target.name}.text")
        write_vcf_bytes(as_text, lines(), is_plain=False)
        convert_to_bcf(as_text, target)
        as_text.unlink()
    else:
        write_vcf_bytes(target, lines(), is_uncompressed_vcf(source))
    return has_changed


def _record_lines(path: Path, header: VcfHeader) -> Generator[bytes, None, None]:
    """Each record as text, without its line end."""
    if not header.is_binary:
        with open_vcf(path) as (_, stream):
            yield from (line.rstrip() for line in stream if line.strip() and not line.startswith(b"#"))
        return
    try:
        with closing(bcf_chunks(path, 1 << 18)) as chunks:
            for text, _share_read in islice(chunks, 1, None):
                yield from (line.rstrip() for line in text.split(b"\n") if line)
    except MalformedVcfError as fault:
        raise InputError(path, fault.cause) from fault


class _TagNumbers(NamedTuple):
    """The Number of each tag: A has a value for each ALT, R for each allele and G for each genotype."""

    info: dict[bytes, bytes]
    format: dict[bytes, bytes]


def _numbers_by_tag(header: VcfHeader, kind: bytes) -> dict[bytes, bytes]:
    numbers = dict(_USUAL_NUMBERS)
    for declaration in header.declarations(kind):
        number = declaration.fields.get(b"Number")
        if number and number != b".":
            numbers[declaration.id] = number
    return numbers


class _Record:
    """One line of a VCF, split into the cells of the samples that are removed and the text of those that stay."""

    def __init__(self, line: bytes, removed_columns: Sequence[int]) -> None:
        """`removed_columns` count from the first sample, in rising order."""
        cells = line.split(b"\t", _FIRST_SAMPLE + 1 + max(removed_columns, default=-1))
        self._fixed = cells[:_FIRST_SAMPLE]
        self._removed_cells = [
            cells.pop(_FIRST_SAMPLE + column)
            for column in reversed(removed_columns)
            if _FIRST_SAMPLE + column < len(cells)
        ]
        self._staying = b"\t".join([b"", *cells[_FIRST_SAMPLE:]])  # each cell follows a tab
        self._format_keys = self._fixed[_FORMAT].split(b":") if len(self._fixed) > _FORMAT else []
        self._alleles = [self._fixed[_REF], *self._fixed[_ALT].split(b",")]
        self._real_alts = {
            number for number, allele in enumerate(self._alleles) if number and allele not in _PLACEHOLDER_ALTS
        }
        self._staying_genotypes: Counter[bytes] = Counter()
        if self._format_keys == [b"GT"]:
            self._staying_genotypes.update(self._staying.split(b"\t")[1:])
        elif self._format_keys[:1] == [b"GT"]:
            self._staying_genotypes.update(_FIRST_VALUE_OF_CELL.findall(self._staying))

    def allele_key(self, number: int) -> AlleleKey:
        ref = self._alleles[0].upper()
        alt = self._alleles[number].upper()
        while len(ref) > 1 and len(alt) > 1 and ref[-1] == alt[-1]:
            ref, alt = ref[:-1], alt[:-1]
        return self._fixed[_CHROM], self._fixed[_POS], ref, alt

    def private_alts(self, is_suspect: Callable[[AlleleKey], bool]) -> set[int]:
        """Of the ALTs that are suspect or that a removed sample carried, those that no sample that stays carries."""
        private = {number for cell in self._removed_cells for number in self._carried_alleles(cell)} & self._real_alts
        private |= {number for number in self._real_alts - private if is_suspect(self.allele_key(number))}
        genotypes = self._staying_genotypes
        private.difference_update(*map(_called_alleles, genotypes))
        if not private or self._format_keys == [b"GT"] or (genotypes and all(map(_is_polyploid, genotypes))):
            return private
        # A haploid sample may carry an allele in a minority of its reads, which its genotype does not show.
        for cell in self._staying.split(b"\t")[1:]:
            private -= self._carried_alleles(cell)
            if not private:
                break
        return private

    def without(self, private_alts: set[int], numbers: _TagNumbers) -> bytes | None:
        """The line without the removed samples and these ALTs. None if it no longer says anything."""
        if private_alts and private_alts == self._real_alts:
            return None
        if any(map(_has_value, self._removed_cells)) and not re.search(rb"[^\t.:/|,]", self._staying):
            return None
        fixed = list(self._fixed)
        staying = self._staying
        items = [item.partition(b"=") for item in fixed[_INFO].split(b";") if item != b"."]
        info = {tag: value if equals else None for tag, equals, value in items}  # a flag has no value
        if self._removed_cells:
            info = self._recounted_info(info)
        if private_alts:
            kept = [number for number in range(len(self._alleles)) if number not in private_alts]
            fixed[_ID] = b"."  # it may name the removed allele
            fixed[_ALT] = b",".join(self._alleles[number] for number in kept[1:])
            info = {
                tag: value and self._kept_values(value, numbers.info.get(tag), kept)
                for tag, value in info.items()
                if tag not in _CONSEQUENCE_TAGS
            }
            staying = b"".join(b"\t" + self._trimmed_cell(cell, kept, numbers) for cell in staying.split(b"\t")[1:])
        fixed[_INFO] = b";".join(tag if value is None else tag + b"=" + value for tag, value in info.items()) or b"."
        return b"\t".join(fixed) + staying

    def _carried_alleles(self, cell: bytes) -> set[int]:
        """The alleles in a sample's genotype and, unless it is polyploid, those in enough of its reads."""
        fields = dict(zip(self._format_keys, cell.split(b":"), strict=False))
        genotype = fields.get(b"GT", b".")
        called = set(_called_alleles(genotype))
        if _is_polyploid(genotype):
            return called
        depths = _floats(fields.get(b"AD", b"")) or _floats(fields.get(b"RO", b"") + b"," + fields.get(b"AO", b""))
        if depths:
            fewest_reads = _MIN_FRACTION * sum(depths)
            return called | {number for number, depth in enumerate(depths) if depth and depth >= fewest_reads}
        fractions = _floats(fields.get(b"AF") or fields.get(b"VAF") or fields.get(b"ALT_FREQ", b""))
        if fractions:
            return called | {number for number, fraction in enumerate(fractions, 1) if fraction >= _MIN_FRACTION}
        if b"GT" not in fields and _has_value(cell):
            return self._real_alts  # the cell is in a form unknown here, so the sample may carry any
        return called

    def _recounted_info(self, info: dict[bytes, bytes | None]) -> dict[bytes, bytes | None]:
        """INFO with AC, AN, AF and NS counted over the samples that stay, and without the other pooled tags."""
        genotypes = self._staying_genotypes
        copies: Counter[int] = Counter()
        for genotype, sample_count in genotypes.items():
            for number in _called_alleles(genotype):
                copies[number] += sample_count
        alt_counts = [copies[number] for number in range(1, len(self._alleles))]
        total = copies.total()
        recounted = {
            b"AC": b",".join(b"%d" % count for count in alt_counts),
            b"AN": b"%d" % total,
            b"AF": b",".join(b"%g" % (count / total) if total else b"." for count in alt_counts),
            b"NS": b"%d" % sum(count for genotype, count in genotypes.items() if _called_alleles(genotype)),
        }
        uncountable = set() if genotypes else set(recounted)
        if self._alleles[1] == b".":
            uncountable |= {b"AC", b"AF"}
        return {
            tag: recounted.get(tag, value)
            for tag, value in info.items()
            if tag not in uncountable and not _POOLED_TAGS.fullmatch(tag)
        }

    def _trimmed_cell(self, cell: bytes, kept: list[int], numbers: _TagNumbers) -> bytes:
        """A sample's cell with the kept alleles numbered afresh, and without the values of the others."""

        def renumbered(allele: re.Match[bytes]) -> bytes:
            return b"%d" % kept.index(int(allele[0])) if int(allele[0]) in kept else b"."

        values = []
        for key, value in zip(self._format_keys, cell.split(b":"), strict=False):
            if key in (b"GT", b"LAA"):
                values.append(re.sub(rb"\d+", renumbered, value))
            else:
                values.append(self._kept_values(value, numbers.format.get(key), kept))
        return b":".join(values)

    def _kept_values(self, text: bytes, number: bytes | None, kept: list[int]) -> bytes:
        """The values of a list that concern only kept alleles. A list of the wrong length becomes missing."""
        if number not in (b"A", b"R", b"G"):
            return text
        values = text.split(b",")
        if number == b"A":
            values.insert(0, b"")  # a stand-in for REF, so that the list reads as one of Number R
        alleles_of_values = _genotypes_in_order(len(self._alleles), len(values) if number == b"G" else 0)
        if len(alleles_of_values) != len(values):
            return b"."
        values = [value for value, alleles in zip(values, alleles_of_values, strict=True) if alleles.issubset(kept)]
        return b",".join(values[1:] if number == b"A" else values)


@lru_cache(1024)
def _genotypes_in_order(allele_count: int, at_least: int) -> list[frozenset[int]]:
    """The alleles of each genotype in VCF's order, at the lowest ploidy that has `at_least` so many genotypes."""
    ploidy = 1
    while len(genotypes := list(combinations_with_replacement(range(allele_count), ploidy))) < at_least:
        ploidy += 1
    return [frozenset(genotype) for genotype in sorted(genotypes, key=lambda genotype: genotype[::-1])]


@lru_cache(1024)
def _called_alleles(genotype: bytes) -> tuple[int, ...]:
    return tuple(map(int, re.findall(rb"\d+", genotype)))


def _is_polyploid(genotype: bytes) -> bool:
    return b"/" in genotype[1:] or b"|" in genotype[1:]


def _has_value(cell: bytes) -> bool:
    return bool(cell.strip(b".:/|,"))


def _floats(text: bytes) -> list[float]:
    """The numbers of a list, with 0 for a missing one. Empty if all are missing, or one is not a number."""
    if not _has_value(text):
        return []
    try:
        return [0.0 if value in (b".", b"") else float(value) for value in text.split(b",")]
    except ValueError:
        return []
