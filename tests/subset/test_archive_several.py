"""Kept VCFs answer under the store's names: a sample's several files, and a cohort's decorated columns."""

import pytest

from mutstore.errors import InputError
from mutstore.loaders.report import LoadError
from mutstore.loaders.vcf import loader as vcf
from tests.builders import GENOME, new_store, other_base
from tests.loaders.vcf_builder import SMALL, write_vcf
from tests.loading import run_loader
from tests.subset.stored import CONTIGS, _no_worker_starts, queried, versions, write_cohort  # noqa: F401
from tests.subset.test_archive import sources

META = ['##FORMAT=<ID=GT,Number=1,Type=String,Description="">', "##contig=<ID=virus,length=3000>"]


@pytest.fixture
def database(tmp_path):
    with new_store(tmp_path / "a.db", tmp_path, CONTIGS, ploidy=2) as database:
        yield database


def two_files(folder, substituted, deleted_after, column="P7"):
    snps = [f"virus {at} {GENOME[at - 1]} {other_base(at)} . . GT 0/1" for at in substituted]
    indels = [f"virus {at} {GENOME[at - 1 : at + 2]} {GENOME[at - 1]} . . GT 0/1" for at in deleted_after]
    return [
        write_vcf(folder / f"P7.{kind}.vcf", rows, [column], META) for kind, rows in [("snp", snps), ("indel", indels)]
    ]


def test_further_files_add_to_the_sample(tmp_path):
    snps = write_vcf(tmp_path / "snps.vcf", ["c 2 A G . . GT 1"])
    indels = write_vcf(tmp_path / "indels.vcf", ["c 22 CG C . . GT:AD 1:5,15", "c 9 C -A . . GT 1"])
    outcome = run_loader(vcf, snps, SMALL, more=[indels], assume_covered=True)
    assert outcome.only.calls() == {"2-MUT-G": (1, -1), "23-DEL-G": (0.75, 20)}
    assert outcome.only.unread() == [(9, 10)]
    assert [record.place for record in outcome.rejected] == ["line 4 of indels.vcf"]
    with pytest.raises(InputError, match=r"indels\.vcf.*differs from the reference"):
        run_loader(vcf, snps, SMALL, more=[write_vcf(indels, ["c 2 TT T . . GT 1"])], assume_covered=True)


@pytest.mark.long
@pytest.mark.parametrize("column", ["P7", "Sample1"])
def test_both_files_of_a_sample_are_kept(database, tmp_path, column):
    assert database.load(two_files(tmp_path, [100, 300], [200, 300], column), assume_covered=True).added == 1
    assert sources(database) == {"P7.indel.vcf": ["P7"], "P7.snp.vcf": ["P7"]}
    assert queried(database, tmp_path, "P7") == {"P7": {100, 200, 300}}

    files = two_files(tmp_path, [100, 300], [400], column)
    with pytest.raises(LoadError, match="rejected"):
        database.load(files, assume_covered=True)
    assert versions(database)["P7.indel.vcf"] == [1]
    database.load(files, assume_covered=True, replace=True)
    assert [versions(database)[file.name] for file in files] == [[1], [1, 2]]
    assert queried(database, tmp_path, "P7") == {"P7": {100, 300, 400}}


@pytest.mark.long
def test_a_cohorts_paths_become_names(database, tmp_path):
    database.load(write_cohort(tmp_path / "first.vcf", {"A": {700}}), assume_covered=True)
    cohort = {"bams/A.sorted.bam": {100}, "bams/B.sorted.bam": {200}, "bams/C.sorted.bam": {300}, "D.bam": {400}}
    assert database.load(write_cohort(tmp_path / "all.vcf", cohort), assume_covered=True).added == 3
    assert sources(database) == {"all.vcf": ["B", "C", "D"], "first.vcf": ["A"]}
    database.load(write_cohort(tmp_path / "again.vcf", {"B": {500}}), assume_covered=True, replace=True)
    assert queried(database, tmp_path, *"ABCD") == {"A": {700}, "B": {500}, "C": {300}, "D": {400}}


def test_paths_stay_if_only_they_tell_the_columns_apart(database, tmp_path):
    database.load(write_cohort(tmp_path / "all.vcf", {"one/A.bam": {100}, "two/A.bam": {200}}))
    assert sources(database) == {"all.vcf": ["one/A.bam", "two/A.bam"]}
