import csv
import shutil
import subprocess

import pysam
import pytest

from mutstore.errors import InputError
from mutstore.formats.sheets.sheet import sheet_columns
from mutstore.genome.reference import Reference
from mutstore.loaders import ivar
from mutstore.loaders.coverage.unread import ASSUMED_READ
from mutstore.loaders.kinds import IVAR, table_kind
from tests.loading import read_reference, run_loader
from tests.needs import program, real_data

#        1        10        20        30        40
BASES = "ACGTACGGATTTTCAGCATGCCGATAGCTAGGCTAACGTC"
REFERENCE = Reference.from_sequences({"virus": BASES})
HEADER = "REGION POS REF ALT REF_DP ALT_FREQ TOTAL_DP PASS GFF_FEATURE"


@pytest.fixture
def load(tmp_path):
    def run(*rows, reference=REFERENCE, **options):
        path = tmp_path / "patient7.tsv"
        path.write_text("".join("\t".join(row.split()) + "\n" for row in (HEADER, *rows)))
        assert table_kind(sheet_columns(path)) is IVAR
        return run_loader(ivar, path, reference, assume_covered=True, **options)

    return run


def test_substitutions_and_indels_once_each_and_left_aligned(load):
    outcome = load(
        "virus 5 A G 10 0.9 100 TRUE geneA",
        "virus 5 A G 10 0.9 100 TRUE geneB",
        "virus 5 A T 10 0.05 100 TRUE NA",
        "virus 12 T -T 50 0.6 50 TRUE NA",
        "virus 21 C -NN 50 0.7 50 TRUE NA",
        "virus 32 G +G 0 0.25 1.23457e+06 TRUE NA",
    )
    assert outcome.only.calls() == {
        "5-MUT-G": (0.9, 100),
        "5-MUT-T": (0.05, 100),
        "10-DEL-T": (0.6, 50),
        "22-DEL-CG": (0.7, 50),
        "30-INS-G": (0.25, 1_234_570),
    }
    (found,) = outcome.only.found
    assert (found.name, found.min_fraction, found.assumed_read) == ("patient7", 0.03, True)
    assert (outcome.only.unread(), outcome.notes) == ([], [ASSUMED_READ])


def test_a_depth_with_thousands_marks(load):
    assert load("virus 5 A G 1,020 0.9 10,200 TRUE NA").only.calls() == {"5-MUT-G": (0.9, 10_200)}


def test_failed_shallow_and_unknown_alleles_are_neither_carried_nor_reference(load):
    outcome = load(
        "virus 2 C T 6 0.4 10 FALSE NA",
        "virus 5 A G 0 1 9 TRUE NA",
        "virus 14 C -AG 20 0.2 20 FALSE NA",
        "virus 20 G +A 20 0.2 20 FALSE NA",
        "virus 30 A N 2 0.9 20 TRUE NA",
    )
    assert (outcome.only.calls(), outcome.only.unread()) == ({}, [(2, 2), (5, 5), (15, 16), (20, 20), (30, 30)])
    assert "sites left unread because an allele failed iVar's test (PASS is FALSE): 3" in outcome.notes


def test_a_failed_allele_does_not_hide_what_passed_at_its_site(load):
    rows = ["virus 5 A G 0 0.9 20 TRUE NA", "virus 5 A T 0 0.1 20 FALSE NA"]
    sample = load(*rows, "virus 14 C -AGC 20 0.9 20 TRUE NA", "virus 14 C -A 20 0.1 20 FALSE NA").only
    assert (list(sample.calls()), sample.unread()) == (["5-MUT-G", "14-DEL-CAG"], [])


def test_a_site_stays_read_while_its_failed_alleles_are_a_tenth_or_less(load):
    rows = ["virus 14 C -AGC 155 0.038 159 FALSE NA", "virus 16 G T 0 1 152 TRUE NA", "virus 2 C T 18 0.1 20 FALSE NA"]
    sample = load(*rows, "virus 5 A G 22 0.06 50 FALSE NA", "virus 5 A T 22 0.06 50 FALSE NA").only
    assert (sample.calls(), sample.unread()) == ({"16-MUT-T": (1, 152)}, [(5, 5)])


def test_alleles_under_the_lowest_fraction_are_dropped(load):
    rows = ["virus 2 C T 90 0.1 100 TRUE NA", "virus 5 A G 91 0.09 100 TRUE NA", "virus 9 A G 99 0.01 100 FALSE NA"]
    sample = load(*rows, min_fraction=0.1, sample="named").samples["named"]
    assert (list(sample.calls()), sample.unread(), sample.found[0].min_fraction) == (["2-MUT-T"], [], 0.1)


@pytest.mark.parametrize("figures", ["0.75 20", "0.075 200"], ids=["gaps left out", "gaps counted"])
def test_a_few_reads_inside_a_deletion_are_not_a_majority(load, figures):
    sample = load("virus 21 C -CG 200 0.9 200 TRUE NA", f"virus 23 G T 5 {figures} TRUE NA").only
    assert sample.calls() == {"22-DEL-CG": (0.9, 200), "23-MUT-T": (0.075, 200)}


def test_a_table_without_rows_loads_with_a_warning(load):
    outcome = load()
    assert (outcome.only.calls(), outcome.only.unread()) == ({}, [])
    assert "iVar writes the same for no reads" in outcome.notes[-1]


def test_what_is_read_where_there_are_several_contigs(load, tmp_path):
    reference = Reference.from_sequences({"HA": BASES, "NA": BASES})
    row = "NA 5 A G 0 1 100 TRUE NA"
    sample = load(row, reference=reference).only
    assert (sample.unread("HA"), sample.unread("NA")) == ([], [])
    (tmp_path / "read.bed").write_text("HA\t0\t30\n")
    outcome = load(row, reference=reference, coverage=tmp_path / "read.bed")
    assert (outcome.only.unread("HA"), outcome.only.unread("NA")) == ([(31, 40)], [(1, 4), (6, 40)])
    assert (outcome.only.found[0].assumed_read, outcome.notes) == (False, [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("virus 5 C G 0 1 100 TRUE NA", "REF C at virus:5 differs from the reference, which has A"),
        ("virus 5 A -GG 0 1 100 TRUE NA", "REF GG at virus:6 differs"),
        ("virus 41 T A 0 1 100 TRUE NA", "outside the contig"),
        ("other 5 A G 0 1 100 TRUE NA", "contig other is not in the reference"),
        ("virus 5 A #NAME? 0 1 100 TRUE NA", "spreadsheet"),
        ("virus 5 A G 0 95 100 TRUE NA", "ALT_FREQ is '95'"),
        ("virus 5 A G 0 NaN 100 TRUE NA", "ALT_FREQ is 'NaN'"),
        ("virus 5 A G 0 1 1.000 TRUE NA", "TOTAL_DP '1.000' may be 1 with decimals"),
        ("virus 5 A G 0 1 100 maybe NA", "PASS is 'maybe'"),
        ("virus 5 A G 0 1 10", "cut short"),
        ('"" 5 A G 0 1 100 TRUE NA', "no REGION"),
        ("virus 2 C T 0 0.5 100 TRUE NA", "one file for each sample"),
    ],
)
def test_a_row_that_cannot_be_trusted_stops_the_load(load, row, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        load("virus 2 C T 0 1 100 TRUE NA", row)


@pytest.mark.long
def test_what_ivar_writes_for_real_reads(tmp_path):
    data = real_data("sars2-illumina-amplicon")
    fasta, bam, pileup = (str(tmp_path / name) for name in ("reference.fa", "reads.bam", "pileup"))
    shutil.copyfile(data / "NC_045512.2.fas", fasta)
    pysam.sort("-o", bam, str(data / "example.trimmed.unsorted.bam"))
    pysam.mpileup("-aa", "-A", "-d0", "-B", "-Q0", "-o", pileup, bam, catch_stdout=False)
    annotation = real_data("sars2-genbank/annotation.ncbi.gff3")
    with open(pileup) as text:
        command = [program("ivar"), "variants", "-p", tmp_path / "alpha", "-r", fasta, "-g", annotation]
        subprocess.run(command, stdin=text, check=True, capture_output=True)
    sample = run_loader(ivar, tmp_path / "alpha.tsv", read_reference(fasta), assume_covered=True).samples["alpha"]

    with (tmp_path / "alpha.tsv").open() as text:
        rows = list(csv.DictReader(text, delimiter="\t"))
    passed = {
        f"{row['POS']}-MUT-{row['ALT']}": (float(row["ALT_FREQ"]), int(row["TOTAL_DP"]))
        for row in rows
        if row["PASS"] == "TRUE" and row["ALT"] in "ACGT" and int(row["TOTAL_DP"]) >= 10
    }
    calls = sample.calls()
    assert len(passed) > 30
    assert {key: call for key, call in calls.items() if "MUT" in key} == passed
    # The deletions that mark the Alpha variant.
    deletions = {key for key, (fraction, _) in calls.items() if "DEL" in key and fraction > 0.5}
    assert deletions == {"11288-DEL-TCTGGTTTT", "21765-DEL-TACATG", "21991-DEL-TTA", "28271-DEL-A"}
    # ORF8:K68*, whose codon a failed deletion in 4% of the reads overlaps.
    assert calls["28095-MUT-T"][0] == 1
    assert not [(start, stop) for start, stop in sample.unread() if start <= 28097 and stop >= 28095]


@pytest.mark.parametrize(
    ("row", "unread"),
    [
        ('virus 5 A "" 10 0.6 25 TRUE NA', [(5, 5)]),
        ("virus 5 A +A*T 10 0.6 25 TRUE NA", [(5, 5)]),
        ("virus 5 N G 0 1 100 TRUE NA", [(5, 5)]),
        ("virus 5 A -CG 0 1.2 100 TRUE NA", [(6, 7)]),
        ("virus 5 A G 0 -nan 0 FALSE NA", [(5, 5)]),
        ("virus 39 T -CN 0 1 100 TRUE NA", [(40, 40)]),
        ("virus 5 a A 0 1 100 TRUE NA", []),
        ("virus 4 U T 0 1 100 TRUE NA", []),
        ("virus 41 N A 0 1 100 TRUE NA", []),
    ],
)
def test_an_odd_row_costs_only_its_own_site(tmp_path, row, unread):
    path = tmp_path / "odd.tsv"
    path.write_text("".join("\t".join(line.split()) + "\n" for line in (HEADER, "virus 2 C T 0 1 100 TRUE NA", row)))
    outcome = run_loader(ivar, path, REFERENCE, assume_covered=True)
    assert (outcome.only.calls(), outcome.only.unread()) == ({"2-MUT-T": (1, 100)}, unread)
    assert sum("sites left unread" in note for note in outcome.notes) == len(unread)


def test_a_table_made_without_any_reference_is_refused(load):
    with pytest.raises(InputError, match="reference as -r"):
        load(*(f"virus {at} N {base} 0 1 100 TRUE NA" for at, base in enumerate(BASES, 1)))
