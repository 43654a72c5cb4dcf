"""What the data set sars2-genbank says of its 1,000 genomes, from Nextclade's output and the sheet. No mutstore."""

import csv
import gzip
import lzma
import re
from collections import defaultdict
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
from Bio import SeqIO

from tests.needs import real_data

DRUGS = {"antibody A": ["S:S477N"], "antibody B": ["S:N501Y", "S:E484K"]}  # made up


class Tally(NamedTuple):
    carriers: set
    covered: set
    everyone: set

    @property
    def frequency(self):
        return len(self.carriers) / len(self.covered)

    @property
    def behind(self):
        """Whom a click on its mark lists."""
        return self.carriers or self.covered or self.everyone

    @property
    def interval(self):
        """Wilson's."""
        n, z = len(self.covered), 1.959964
        half = z * (self.frequency * (1 - self.frequency) / n + z * z / (4 * n * n)) ** 0.5
        return [(self.frequency + z * z / (2 * n) + sign * half) / (1 + z * z / n) for sign in (-1, 1)]


class Period(NamedTuple):
    name: str
    start: date
    end: date  # the day after


def period_of(day, by):
    if by == "day":
        return Period(str(day), day, day + timedelta(1))
    if by == "week":
        monday = day - timedelta(day.weekday())
        return Period(day.strftime("%G-W%V"), monday, monday + timedelta(7))
    if by == "month":
        return Period(str(day)[:7], day.replace(day=1), (day.replace(day=28) + timedelta(4)).replace(day=1))
    return Period(str(day.year), date(day.year, 1, 1), date(day.year + 1, 1, 1))


def _sequences(path):
    with lzma.open(path, "rt") as file:
        return {record.id: str(record.seq) for record in SeqIO.parse(file, "fasta")}


class Truth:
    def __init__(self):
        self.folder = real_data("sars2-genbank")
        with gzip.open(self.folder / "metadata.tsv.gz", "rt") as sheet:
            self.sheet = {row["genbankAccession"]: row for row in csv.DictReader(sheet, delimiter="\t")}
        self.dates = {name: date.fromisoformat(row["date"]) for name, row in self.sheet.items() if row["date"]}
        self._proteins = _sequences(self.folder / "expected/translations.fasta.xz")
        self._aligned = _sequences(self.folder / "expected/aligned.fasta.xz")

    def between(self, first="0000", last="9999"):
        """Each end is a year, month or day."""
        return {name for name, day in self.dates.items() if first <= str(day) and str(day)[: len(last)] <= last}

    def having(self, field, value):
        return {name for name, row in self.sheet.items() if row[field] == value}

    def by_period(self, names, by):
        periods = defaultdict(set)
        for name in self.dates.keys() & names:
            periods[period_of(self.dates[name], by)].add(name)
        return dict(sorted(periods.items()))

    def tally(self, mutation, names):
        gene, codon, residue = re.fullmatch(r"(\w+):\D(\d+)(\D)", mutation).groups()
        seen = {name: self._proteins[f"{name}|{gene}"][int(codon) - 1] for name in names}
        carriers = {name for name in names if seen[name] == residue}
        return Tally(carriers, {name for name in names if seen[name] != "X"}, set(names))

    def resistance(self, drug, names):
        """Among those read at all of its sites."""
        tallies = [self.tally(mutation, names) for mutation in DRUGS[drug]]
        covered = set.intersection(*(tally.covered for tally in tallies))
        return Tally(covered & set.union(*(tally.carriers for tally in tallies)), covered, set(names))

    def read(self, name):
        """For each position from 1. A gap counts as read, unless it is at an end."""
        aligned = self._aligned[name]
        inner = aligned.strip("-").replace("-", "A")
        whole = ("N" * (len(aligned) - len(aligned.lstrip("-")) + 1) + inner).ljust(len(aligned) + 1, "N")
        return np.frombuffer(whole.encode(), "S1") != b"N"
