"""A store's ploidy, and what a load does when it was only assumed. The genotypes are simulated."""

import pytest

import mutstore
from mutstore.errors import InputError
from mutstore.genome.reference import Ploidy, Reference
from mutstore.loaders.vcf import loader as vcf
from tests.builders import GENOME, counts, new_store, other_base, run, substitution, write_fasta
from tests.loaders.vcf_builder import reference_for, write_vcf
from tests.loading import run_loader
from tests.needs import real_data


def calls(path, cells, count=1, samples=("s",)):
    records = [f"virus {at} {GENOME[at - 1]} {other_base(at)} . . {cells}" for at in range(100, 100 + 10 * count, 10)]
    return write_vcf(path, records, samples)


def ploidy_of(store):
    return store.info()["ploidy"], store.info()["ploidy_assumed"]


@pytest.mark.parametrize(("length", "copies"), [(19_999_999, 1), (20_000_000, 2)])
def test_the_size_of_the_reference_decides(length, copies):
    assert Ploidy.assumed_for(Reference({"c": length}, None)) == (copies, True)


@pytest.mark.long
def test_init_says_what_it_assumes_and_takes_a_correction(tmp_path):
    store, fasta = ("--store", tmp_path / "a.db"), write_fasta(tmp_path / "r.fa", {"virus": GENOME})
    assert "Taken to be haploid" in run("init", "--reference", fasta, *store).stderr
    path = calls(tmp_path / "cohort.vcf", "GT 0|1 1|1", samples="ab")
    assert "mutstore init --ploidy 2" in run("load", path, *store, status=1).stderr
    assert "is diploid" in run("init", "--ploidy", 2, *store).stderr
    assert "2 added" in run("load", path, *store).stderr
    assert "Taken" not in run("init", "--reference", fasta, "--ploidy", 1, "--store", tmp_path / "b.db").stderr


@pytest.mark.long_on_cassandra
def test_it_is_stated_later_and_copied(new_address, tmp_path):
    address, backup, path = new_address(), tmp_path / "backup.db", calls(tmp_path / "s.vcf", "GT:AD 0/1:960,40")
    with new_store(address, tmp_path) as store:
        store.load(path, assume_covered=True)
        assert ploidy_of(store) == (1, True)
        assert list(counts(store, substitution(100)).values()) == [(0, 1, 1, 1)]
        mutstore.copy(address, backup)
        mutstore.init(address, ploidy=2).close()
        assert ploidy_of(store) == (2, False)
        store.load(path, assume_covered=True, replace=True)
        assert list(counts(store, substitution(100)).values()) == [(1, 1, 1, 0)]
        assert not list(store.verify())
    new_store(address, tmp_path).close()
    mutstore.copy(address, backup)
    with mutstore.open(backup) as copied:
        assert ploidy_of(copied) == (2, False)


@pytest.mark.parametrize("ploidy", [0, 65, 1.5, "2"])
def test_a_bad_ploidy_makes_no_store(tmp_path, ploidy):
    with pytest.raises(mutstore.MutstoreError, match="whole number"):
        new_store(tmp_path / "a.db", tmp_path, ploidy=ploidy)
    assert not (tmp_path / "a.db").exists()


def test_a_heterozygote_without_reads_is_mixed(tmp_path):
    with new_store(tmp_path / "a.db", tmp_path) as store:
        report = store.load(calls(tmp_path / "s.vcf", "GT 0/1"), assume_covered=True)
        assert list(counts(store, substitution(100)).values()) == [(0, 0, 1, 1)]
        assert any("unknown fractions" in note for note in report.notes)


@pytest.mark.parametrize(
    ("copies", "cells", "count", "sign"),
    [
        (1, "GT 0|1 0|0", 1, "phased"),
        (1, "GT 0/1", 20, "no counts of reads"),
        (1, "GT 0/1", 19, None),
        (1, "GT:AD 0/1:22,18", 100, "about half"),
        (1, "GT:AD 0/1:22,18", 99, None),
        (1, "GT:AD 0/1:90,10", 200, None),
        (1, "GT 1|1 0|0", 200, None),
        (2, "GT 1", 100, "are haploid"),
        (2, "GT:AD 0/1:96,4", 100, "far from half"),
        (2, "GT:AD 0/1:22,18", 200, None),
        (2, "GT 0|1 1", 200, None),
    ],
)
def test_only_an_assumed_ploidy_is_questioned(tmp_path, copies, cells, count, sign):
    path = calls(tmp_path / "s.vcf", cells, count, "ab"[: cells.count(" ")])
    reference = Reference.from_sequences({"virus": GENOME})
    stated = run_loader(vcf, path, reference, ploidy=Ploidy(copies), assume_covered=True)
    if sign:
        with pytest.raises(InputError, match=f"{sign}.*init\\(ploidy="):
            run_loader(vcf, path, reference, ploidy=Ploidy(copies, True), assume_covered=True)
    else:
        assert run_loader(vcf, path, reference, ploidy=Ploidy(copies, True), assume_covered=True) == stated


@pytest.mark.long
def test_1000_genomes_is_not_taken_for_haploid():
    (path,) = real_data("vcf-1000g").iterdir()
    with pytest.raises(InputError, match="phased"):
        run_loader(vcf, path, reference_for(path), ploidy=Ploidy(1, True))
