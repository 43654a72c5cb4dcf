"""Writes small VCFs, and references for real ones whose own is not at hand."""

import re

from xopen import xopen

from mutstore.genome.reference import REGION_SIZE, Reference

#        1   5    10   15   20   25   30   35   40
BASES = "GACTTTTGCATGCACACAGTCCGATAGCTAGGATCCGTAC"
SMALL = Reference.from_sequences({"c": BASES})


def vcf_text(records, samples=("s",), meta=()):
    """Records are written with spaces and without ID and QUAL: `c 2 A G PASS . GT 0/1`."""
    columns = [
        "#CHROM",
        "POS",
        "ID",
        "REF",
        "ALT",
        "QUAL",
        "FILTER",
        "INFO",
        *(["FORMAT", *samples] if samples else []),
    ]
    lines = ["##fileformat=VCFv4.2", *meta, "\t".join(columns)]
    for contig, position, ref, alt, *rest in map(str.split, records):
        lines.append("\t".join([contig, position, ".", ref, alt, ".", *rest]))
    return "\n".join(lines) + "\n"


def write_vcf(path, records, samples=("s",), meta=()):
    path.write_text(vcf_text(records, samples, meta))
    return path


def reference_for(*paths):
    """Ns, with each record's REF written in. Contigs have their declared length, or else room for every record."""
    lengths, written = {}, {}
    for path in paths:
        with xopen(path) as file:
            for line in file:
                if declared := re.match(r"##contig=<ID=([^,>]+).*length=(\d+)", line):
                    lengths[declared[1]] = int(declared[2])
                elif line.strip() and not line.startswith("#"):
                    contig, position, _, ref, _ = line.split("\t", 4)
                    written.setdefault(contig, {}).update(enumerate(ref.upper(), int(position)))
    return Reference({c: lengths.get(c, max(written[c]) + 20_000) for c in written}, _MostlyN(written))


class _MostlyN:
    def __init__(self, written):
        self.written = written

    def __call__(self, contig, region):
        bases = bytearray(b"N" * REGION_SIZE)
        for position, base in self.written[contig].items():
            if (position - 1) // REGION_SIZE == region:
                bases[(position - 1) % REGION_SIZE] = ord(base)
        return bases.decode()
