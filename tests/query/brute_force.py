"""What the numbers mean, restated on aligned text and on lists of calls, with none of mutstore's code."""

import calendar
import math
import re
from collections import Counter, namedtuple
from datetime import date
from fractions import Fraction

from Bio.Seq import Seq

CODES = dict(zip("RYSWKMBDHV", ["AG", "CT", "CG", "AT", "GT", "AC", "CGT", "AGT", "ACT", "ACG"], strict=True))

Allele = namedtuple("Allele", "contig kind start stop bases")  # start and stop bound its site
Call = namedtuple("Call", "stored leftmost fraction depth")


def cleaned(row):
    """Gaps at the ends are unsequenced."""
    row = row.upper()
    return row.lstrip("-N").rjust(len(row), "N").rstrip("-N").ljust(len(row), "N")


def period(text, by, first, last):
    if not text:
        return None if by or first or last else "all"
    year, month, day = ([int(field) for field in text.split("-")] + [None, None])[:3]
    start = date(year, month or 1, day or 1)
    stop = date(year, month or 12, day or calendar.monthrange(year, month or 12)[1])
    if (first and start < first) or (last and stop > last):
        return None
    form = {None: "all", "day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}[by]
    return start.strftime(form) if start.strftime(form) == stop.strftime(form) else None


def tally(rows, dates, judge, by=None, first=None, last=None, include_mixed=False):
    """Period -> (count, covered, total, mixed). `judge` says of a row: carrier, other, mixed or unread."""
    seen = Counter((period(dates[name], by, first, last), judge(row)) for name, row in rows.items())
    answer = {} if by else {"all": (0, 0, 0, 0)}
    for when in {when for when, _ in seen} - {None}:
        carriers, others, mixed, unread = (seen[when, kind] for kind in ("carrier", "other", "mixed", "unread"))
        count = carriers + mixed * include_mixed
        answer[when] = (count, count + others, carriers + others + mixed + unread, mixed)
    return answer


def has_letter(position, letters):
    def judge(row):
        letter = row[position - 1]
        if letter in "ACGT-":
            return "carrier" if letter in letters else "other"
        return "mixed" if set(CODES.get(letter, "")) & set(letters) else "unread"

    return judge


def has_deletion(reference, start, stop):
    """The same deletion is one that leaves the same sequence, wherever it is written."""
    left = reference[: start - 1] + reference[stop:]

    def judge(row):
        gaps = (gap for gap in re.finditer("-+", row) if len(gap[0]) == stop - start + 1)
        if any(reference[: gap.start()] + reference[gap.end() :] == left for gap in gaps):
            return "carrier"
        return "unread" if set(row[start - 1 : stop]) - set("ACGT-") else "other"

    return judge


class Twin:
    """One version of a store in plain Python. It takes each sample's calls from `show`, and counts them one by one.

    The reference must have several contigs, so that every name has one.
    """

    def __init__(self, store, contigs, genes):
        self.contigs, self.version, self.proteins = contigs, store.info()["version"], {}
        self.min_depth = store.info()["min_depth"]
        for name, (contig, start, stop, strand) in genes.items():
            bases = Seq(contigs[contig][start - 1 : stop])
            self.proteins[name] = str((bases if strand == "+" else bases.reverse_complement()).translate())
        shown = (store.show(row["sample"]) for row in store.samples(index=False))
        self.samples = sorted(shown, key=lambda s: (not s["date"], f"{s['date']}-01-01"[:10], s["sample"]))
        for sample in self.samples:
            sample["calls"] = [self._call(row) for row in sample["mutations"]]
            sample["residues"] = [(self._leftmost(row["mutation"]), row["fraction"]) for row in sample["amino_acids"]]

    def add_reads(self, name, depths, doubts):
        """Of a sample from reads: each contig's depths, and each doubted allele's fraction."""
        (sample,) = (sample for sample in self.samples if sample["sample"] == name)
        sample["depths"] = depths
        sample["doubts"] = [self._call({"mutation": m, "fraction": f, "depth": None}) for m, f in doubts.items()]

    def alleles(self, amino_acids=False):
        """The name of each that some sample has a call of; an indel's is that of its leftmost placement."""
        if amino_acids:
            return sorted({name for sample in self.samples for name, _ in sample["residues"]})
        return sorted({self._name(call.leftmost) for sample in self.samples for call in sample["calls"]})

    def frequency(self, names, by=None, min_fraction=0.5, include_mixed=False, min_depth=0, **choice):
        """(mutation, period, *groups) -> (count, covered, total, mixed)."""
        cells, answer = self._cells(by, **choice), {}
        of_reads = min_depth or math.ceil(self.min_depth / (2 * Fraction(str(min(min_fraction, 0.5)))))
        seen = {
            s["sample"]: _of_reads(s, of_reads, min_fraction) if "depths" in s else _under_threshold(s, min_depth)
            for members in cells.values()
            for s in members
        }
        for name in names:
            evidence = self._evidence(name)
            for cell, members in cells.items():
                count = covered = mixed = 0
                for sample in members:
                    fraction, allowed, read = evidence(seen[sample["sample"]])
                    carries = round(fraction, 6) >= min_fraction
                    is_mixed = (fraction > 0 or allowed) and not carries
                    count += carries or (is_mixed and include_mixed)
                    covered += read or fraction > 0 or (is_mixed and include_mixed)
                    mixed += is_mixed
                answer[name, *cell] = count, covered, len(members), mixed
        return answer

    def mutations(self, min_frequency, amino_acids=False, region=None, **options):
        """(mutation, *groups) -> (count, covered)."""
        names = [name for name in self.alleles(amino_acids) if not region or self._lies_in(name, region)]
        counted = self.frequency(names, **options)
        common = {key[0] for key, (count, among, *_) in counted.items() if count and count / among >= min_frequency}
        return {(name, *groups): numbers[:2] for (name, _, *groups), numbers in counted.items() if name in common}

    def _cells(self, by, date_from=None, date_to=None, where=None, one_per=None, group_by=()):
        cells, taken = {} if by or group_by else {("all",): []}, set()
        for sample in self.samples:
            when, about = period(sample["date"], by, date_from, date_to), sample["metadata"]
            if not when or (where and where not in (f"{field}={value}" for field, value in about.items())):
                continue
            if one_per not in about or (when, about[one_per]) not in taken:
                taken.add((when, about.get(one_per)))
                cells.setdefault((when, *map(about.get, group_by)), []).append(sample)
        return cells

    def _evidence(self, name):
        """A function that gives a sample's fraction, whether an IUPAC code allows it, and whether it was read."""
        if name.removeprefix("ins_").split(":")[0] not in self.contigs:
            return lambda sample: _of_residue(sample, name)
        if site := re.fullmatch(r"(\w+):(\d+)([-.]?)", name):
            return lambda sample: _of_site(sample, site[1], int(site[2]), site[3])
        allele = self._allele(name)

        def evidence(sample):
            fractions = [call.fraction for call in sample["calls"] if call.leftmost == allele]
            shallow = any(call.leftmost == allele for call in sample["shallow"])
            read = _is_read(sample["unread"][allele.contig], allele.start, allele.stop)
            return sum(fractions), 0 in fractions, read and not shallow

        return evidence

    def _call(self, row):
        allele = contig, kind, start, stop, bases = self._allele(row["mutation"])
        genome = self.contigs[contig]
        while kind == "del" and start > 1 and genome[start - 2] == genome[stop - 1]:
            start, stop = start - 1, stop - 1
        while kind == "ins" and start > 0 and genome[start - 1] == bases[-1]:
            start, stop, bases = start - 1, stop - 1, bases[-1] + bases[:-1]
        return Call(allele, Allele(contig, kind, start, stop, bases), row["fraction"], row["depth"])

    def _leftmost(self, change):
        if not change.startswith("ins_"):
            return change
        gene, _, codon, _, residues = self._allele(change)
        while codon and self.proteins[gene][codon - 1] == residues[-1]:
            codon, residues = codon - 1, residues[-1] + residues[:-1]
        return f"ins_{gene}:{codon}:{residues}"

    def _allele(self, name):
        if match := re.fullmatch(r"ins_(\w+):(\d+):(.+)", name):
            return Allele(match[1], "ins", int(match[2]), int(match[2]) + 1, match[3])
        if match := re.fullmatch(r"(\w+):del_(\d+)-(\d+)", name):
            return Allele(match[1], "del", int(match[2]), int(match[3]), "")
        match = re.fullmatch(r"(\w+):\w(\d+)(\w)", name)
        return Allele(match[1], "sub", int(match[2]), int(match[2]), match[3])

    def _name(self, allele):
        contig, kind, start, stop, bases = allele
        indels = {"ins": f"ins_{contig}:{start}:{bases}", "del": f"{contig}:del_{start}-{stop}"}
        return indels.get(kind) or f"{contig}:{self.contigs[contig][start - 1]}{start}{bases}"

    def _lies_in(self, name, region):
        contig, kind, start, stop, _ = self._allele(name)
        wanted, first, last = re.split("[:-]", region)
        return contig == wanted and start <= int(last) and (stop if kind == "del" else max(start, 1)) >= int(first)


def _is_read(unread, start, stop):
    return not any(first <= stop and last >= start for first, last in unread)


def _under_threshold(sample, min_depth):
    """The rule for samples whose only depths are those of their calls."""
    shallow = [call for call in sample["calls"] if call.depth is not None and call.depth < min_depth]
    return _without(sample, shallow, shallow)


def _of_reads(sample, min_depth, min_fraction):
    """For reads whose indels are all minorities."""
    shallow = [call for call in sample["calls"] if call.depth < min_depth]
    doubts = [doubt for doubt in sample["doubts"] if 0.5 > min_fraction <= round(doubt.fraction, 9)]
    sizes = {"sub": lambda a: 0, "del": lambda a: a.stop - a.start + 1, "ins": lambda a: len(a.bases)}
    judged = _without(sample, shallow + doubts, [d for d in doubts if sizes[d.stored.kind](d.stored) % 3 == 0])
    for contig, depths in sample["depths"].items():
        judged["unread"][contig] += [(at, at) for at, depth in enumerate(depths, 1) if depth < min_depth]
    return judged


def _without(sample, shallow, losing_their_sites):
    kept = [call for call in sample["calls"] if call not in shallow]
    unread = {contig: list(stretches) for contig, stretches in sample["unread"].items()}
    for contig, kind, start, stop, _ in (call.stored for call in losing_their_sites):
        firm = [c.stored for c in kept if c.stored.kind == "sub" or (c.stored.kind == "del" and c.fraction >= 0.5)]
        for position in [max(start, 1)] if kind == "ins" else range(start, stop + 1):
            if not any(other.contig == contig and other.start <= position <= other.stop for other in firm):
                unread[contig].append((position, position))
    return sample | {"calls": kept, "shallow": shallow, "unread": unread}


def _of_site(sample, contig, position, state):
    kinds = ("del",) if state == "-" else ("del", "sub")
    there = [c for c in sample["calls"] if c.stored.contig == contig and c.stored.start <= position <= c.stored.stop]
    fractions = [call.fraction for call in there if call.stored.kind in kinds]
    read, changed = _is_read(sample["unread"][contig], position, position), sum(fractions)
    if state != ".":
        return changed, 0 in fractions, read
    # `show` leaves out the reference's base. The simulation's codes allow two, so one that shows alone has it.
    allows_reference = fractions.count(0) == 1
    lowest = max(max(source["min_fraction"] for source in sample["sources"]), 1e-6)
    return (1 - changed if read and round(1 - changed, 6) >= lowest else 0), allows_reference, read or changed > 0


def _of_residue(sample, name):
    gene, codon = re.match(r"(?:ins_)?(\w+):\D?(\d+)", name).groups()
    fractions = [fraction for change, fraction in sample["residues"] if change == name]
    read = _is_read(sample["unread_codons"].get(gene, ()), int(codon), int(codon) + name.startswith("ins_"))
    return sum(fractions), 0 in fractions, read
