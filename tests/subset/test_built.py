"""The VCF that is built from stored calls, judged by the genomes that were loaded. All but one set are simulated."""

import io
import random
import subprocess
from typing import NamedTuple

import pytest

from mutstore.files.vcf_index import VcfRegion
from mutstore.genome.reference import REGION_SIZE
from mutstore.subset.built_vcf import write_built_vcf
from tests.builders import GENOME, new_store, other_base, random_bases, write_fasta
from tests.loading import read_sequences
from tests.needs import program, real_data
from tests.store.inside import snapshot_of

HEADER = """\
##fileformat=VCFv4.2
##INFO=<ID=AF,Number=A,Type=Float,Description="">
##INFO=<ID=DP,Number=1,Type=Integer,Description="">
#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO
"""
# Two letters make repeats, in which indels move and meet.
REPEATS = "CG" + "".join(random.Random(2).choices("AAAT", k=296)) + "GC"


class Record(NamedTuple):
    position: int
    alleles: list[str]
    info: str
    cells: dict[str, str]

    def called(self, name):
        genotype = self.cells[name].split(":")[0]
        return [self.alleles[int(number)] for number in genotype.split("/") if number != "."]

    @property
    def is_substitution(self):
        return all(len(allele) == 1 for allele in self.alleles)


def built_text(database, names, regions=None):
    write_built_vcf(snapshot_of(database), list(names), regions, out := io.StringIO())
    return out.getvalue()


def built(database, names, regions=None):
    rows = [line.split("\t") for line in built_text(database, names, regions).splitlines() if line[0] != "#"]
    return [Record(int(r[1]), [r[3], *r[4].split(",")], r[7], dict(zip(names, r[9:], strict=True))) for r in rows]


def rebuilt(reference, records, name):
    """What stands at each position once the sample's genotypes are applied."""
    places = list(reference)
    for record in records:
        ref, (alt,) = record.alleles[0], record.called(name)
        if alt not in (ref, "*"):
            while ref[1:] and alt[1:] and ref[-1] == alt[-1]:
                ref, alt = ref[:-1], alt[:-1]
            at = record.position - 1
            places[at : at + len(ref)] = [(places[at] if alt[0] == ref[0] else alt[0]) + alt[1:], *[""] * len(ref[1:])]
    return places


def with_indels(chance):
    places = list(REPEATS)
    for at in chance.sample(range(30, 265), 10):  # the aligner leaves changes near an end unread
        kind, size = chance.random(), chance.randint(1, 4)
        if kind < 0.3:
            places[at : at + size] = [""] * size
        else:
            places[at] = "".join(chance.choices("AATCG", k=1 if kind < 0.7 else size + 1))
    return "".join(places)


def partly_read(chance):
    places = list(REPEATS)
    for at in chance.sample(range(290), 12):
        letters = chance.choice(["C", "G", "C", "G", "R", "N", "NNNNNN"])
        places[at : at + len(letters)] = letters
    return "".join(places)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("built"), random.Random(3)
    whole = {f"whole{number}": with_indels(chance) for number in range(30)}
    partial = {f"partial{number}": partly_read(chance) for number in range(15)}
    with new_store(folder / "mutstore.db", folder, {"virus": REPEATS}) as database:
        database.load(write_fasta(folder / "whole.fasta", whole), workers=1)
        database.load(write_fasta(folder / "partial.fasta", partial), aligned=True, workers=1)
        yield database, whole, partial, folder


def test_the_genotypes_spell_each_genome(cohort):
    database, whole, partial, _ = cohort
    records = built(database, [*whole, *partial])
    assert sum("*" in record.alleles for record in records) > 10
    for name, genome in whole.items():
        places = rebuilt(REPEATS, records, name)
        assert "".join(places) == genome
        for record in records:
            if record.is_substitution:
                assert record.called(name) == [places[record.position - 1][:1] or "*"]


def test_what_was_not_read_is_missing_and_never_the_reference(cohort):
    database, whole, partial, _ = cohort
    records = built(database, [*whole, *partial])
    for name, genome in partial.items():
        assert {at for at, base in enumerate(genome, 1) if base in "ACGT" and base != REPEATS[at - 1]} <= {
            record.position for record in records if record.is_substitution
        }
        for record in records:
            at, ref = record.position - 1, record.alleles[0]
            if record.is_substitution:
                assert record.called(name) == [genome[at]] * (genome[at] in "ACGT")
            elif "N" in genome[at + 1 : at + max(len(ref), 2)]:
                assert record.called(name) == []
            elif set(genome[at : at + len(ref) + 1]) <= set("ACGT"):
                assert record.called(name) == [ref]


def test_bcftools_agrees_on_ref_order_and_counts(cohort):
    database, whole, partial, folder = cohort
    names = [*whole, *partial]
    (folder / "built.vcf").write_text(built_text(database, names))
    script = """bcftools norm -N -c e -f reference.fasta -d none built.vcf >/dev/null
        bcftools view -Ob -o built.bcf built.vcf; bcftools index built.bcf
        bcftools annotate -x INFO built.bcf | bcftools view -c0 | bcftools query -f 'AC=%AC;AN=%AN\\n'"""
    program("bcftools")
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [record.info for record in built(database, names)]


def test_regions_give_the_records_that_overlap_them(cohort):
    database, whole, _, _ = cohort
    chance, names = random.Random(4), list(whole)[:12]
    every = built(database, names)
    for _ in range(12):
        spans = [(start, start + chance.choice([0, 3, 40])) for start in chance.sample(range(1, 320), 3)]
        expected = [r for r in every if any(r.position <= b and r.position + len(r.alleles[0]) > a for a, b in spans)]
        assert built(database, names, [VcfRegion("virus", *span) for span in spans]) == expected
    assert built(database, names, [VcfRegion("other")]) == []


def loaded_calls(folder, genome, calls):
    """A store of samples whose calls are POS, REF, ALT and fraction."""
    for name, own in calls.items():
        rows = [f"virus\t{at}\t.\t{ref}\t{alt}\t.\tPASS\tDP=100;AF={fraction}\n" for at, ref, alt, fraction in own]
        (folder / f"{name}.vcf").write_text(HEADER + "".join(rows))
    database = new_store(folder / "mutstore.db", folder, {"virus": genome})
    database.load(folder.glob("*.vcf"), workers=1, assume_covered=True)
    return database


def test_the_genotype_is_the_allele_of_half_the_sample_or_more(tmp_path):
    ref = GENOME[99]
    one, two = sorted(set("ACGT") - {ref})[:2]
    fractions = {"major": {one: 0.9}, "minor": {one: 0.2}, "tie": {one: 0.5, two: 0.5}, "split": {one: 0.4, two: 0.4}}
    calls = {name: [(100, ref, alt, share) for alt, share in own.items()] for name, own in fractions.items()}
    with loaded_calls(tmp_path, GENOME, calls) as database:
        (record,) = built(database, calls)
    assert (record.alleles, record.info) == ([ref, one, two], "AC=2,1;AN=4")
    assert list(record.cells.values()) == ["1:0.9,0:100", "0:0.2,0:100", "1/2:0.5,0.5:100", "./.:0.4,0.4:100"]


def test_deletions_at_the_start_and_across_stored_regions(tmp_path):
    edge = REGION_SIZE
    genome = "ACGTAC" + (random_bases(4096) * (edge // 4096))[12:] + "TTTTTCAGAGCTTACGTCCA"
    assert genome[edge - 1 : edge + 5] == "CAGAGC"
    calls = {
        "across": [(1, "ACG", "G", 1), (edge - 1, genome[edge - 2 : edge + 2], genome[edge - 2], 1)],
        "after": [(1, "A", "T", 1), (edge, "CAG", "C", 1)],
        "inside": [(edge + 2, "G", other_base(edge + 2, genome), 1)],
    }
    with loaded_calls(tmp_path, genome, calls) as database:
        records = built(database, calls)
        assert built(database, calls, [VcfRegion("virus", edge + 2, edge + 2)]) == records[2:]
    assert [(r.position, *(r.called(name)[0] for name in calls)) for r in records] == [
        (1, "*", "T", "A"),
        (1, "G", "ACG", "ACG"),
        (edge - 1, "T", "TCAG", "TCAG"),
        (edge, "*", "C", "CAG"),
        (edge + 2, "*", "*", "A"),
    ]


@pytest.mark.long
def test_real_genomes_have_the_bases_of_their_alignment(tmp_path):
    data = real_data("sars2-genbank")
    genomes = read_sequences(data / "expected" / "aligned.fasta.xz")
    (reference,) = read_sequences(data / "reference.fasta").values()
    with new_store(tmp_path / "mutstore.db", tmp_path, {"virus": reference}) as database:
        database.load(data / "expected" / "aligned.fasta.xz", aligned=True, workers=1)
        records = [record for record in built(database, genomes) if record.is_substitution]
    assert len(records) > 1000
    for name, genome in genomes.items():
        for record in records:
            # A deletion may have moved left in a repeat, or be unread.
            if "-" not in genome[max(record.position - 12, 0) : record.position + 12]:
                base = genome[record.position - 1]
                assert record.called(name) == [base] * (base in "ACGT"), (name, record.position)
