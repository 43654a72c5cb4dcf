"""HIV: resistance by class and year as a report, then a minority variant from reads."""

import csv
from collections import Counter, defaultdict
from functools import partial

import pysam
import pytest

from tests.builders import parsed, run, write_fasta
from tests.loading import read_sequences
from tests.needs import real_data
from tests.query.test_resistance_real import CODONS_BEFORE, in_frame, rows_of, status_in

pytestmark = pytest.mark.long


def statuses_in_the_alignment():
    classes = defaultdict(lambda: defaultdict(set))
    for row in rows_of("hiv1-pol/sdrms_hiv1.csv"):
        classes[row["drug_class"]][CODONS_BEFORE[row["gene"]] + int(row["position"])] |= set(row["aa"])
    aligned = read_sequences(real_data("hiv1-pol/sequences.aligned.fasta.xz"))
    return Counter(
        (drug, row["year"], status_in(in_frame(aligned[row["accession"]]), listed))
        for row in rows_of("hiv1-pol/metadata.tsv", "\t")
        for drug, listed in classes.items()
    )


def test_a_report_by_class_and_year(tmp_path):
    data, mutstore = real_data("hiv1-pol"), partial(run, cwd=tmp_path)
    mutstore("init", "--reference", data / "reference.fasta", "--annotation", data / "annotation.gff3")
    genomes = {name: row.replace("-", "") for name, row in read_sequences(data / "sequences.aligned.fasta.xz").items()}
    mutstore("load", write_fasta(tmp_path / "genomes.fasta", genomes), "--metadata", data / "metadata.tsv")
    mutstore("catalog", "add", data / "sdrms_hiv1.csv")
    mutstore("resistance", "--by", "year", "--report", "report.html", "-o", "table.csv")
    reported = {
        (row["drug"], row["period"], status): int(row[status])
        for row in csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
        for status in ("resistant", "mixed", "wild_type", "unread")
    }
    assert Counter(reported) == statuses_in_the_alignment()
    report = (tmp_path / "report.html").read_text()
    assert all(part in report for part in ("<svg", "NNRTI", "not a clinical interpretation"))


def codons_on_reads(bam, first):
    """Of reads that pass the base quality at all three positions. An indel spells no codon. `first` counts from 0."""
    codons = Counter()
    for read in pysam.AlignmentFile(bam):
        offsets, passed = {}, 0  # a deleted position goes by the next base
        for offset, position in read.get_aligned_pairs():
            offsets[position], passed = passed, passed + (offset is not None)
        codon_offsets = [offsets.get(first + step) for step in range(3)]
        if None not in codon_offsets and all(read.query_qualities[offset] >= 13 for offset in codon_offsets):
            whole = codon_offsets[2] - codon_offsets[0] == 2 and read.get_overlap(first, first + 3) == 3
            codons[read.query_sequence[codon_offsets[0] : codon_offsets[2] + 1] if whole else None] += 1
    return codons


def test_a_minority_variant_from_reads(tmp_path):
    data, mutstore = real_data("hiv1-reads"), partial(run, cwd=tmp_path)
    genes = {"PR": (1, 297), "RT": (298, 1977), "IN": (1978, 2841)}  # the reads were aligned to pol alone
    rows = (f"hxb2_pol\t.\tCDS\t{start}\t{stop}\t.\t+\t0\tName={name}\n" for name, (start, stop) in genes.items())
    (tmp_path / "pol.gff3").write_text("".join(rows))
    mutstore("init", "--reference", data / "hxb2_pol.fas", "--annotation", "pol.gff3")
    mutstore("load", data / "align.bam")
    mutstore("catalog", "add", real_data("hiv1-pol/sdrms_hiv1.csv"))

    def nnrti(*options):
        rows = parsed(mutstore("resistance", "--per-sample", *options).stdout)
        return next(row for row in rows if row["drug"] == "NNRTI")

    usual = nnrti()
    assert usual["status"] == "mixed"
    assert "RT:K103N" in usual["in_mixtures"]
    assert nnrti("--min-fraction", "0.05")["status"] == "resistant"
    (row,) = parsed(mutstore("trajectory", "RT:K103N").stdout)
    codons = codons_on_reads(data / "align.bam", 297 + 3 * 102)
    assert int(row["depth"]) == codons.total()
    changed = codons["AAC"] + codons["AAT"]  # the few with a gap or another base are misread
    assert float(row["fraction"]) == pytest.approx(changed / (changed + codons["AAA"]))
