"""A list of variants loads with its coverage, or when the user lets that be assumed."""

import subprocess

import pytest

import mutstore
from mutstore.errors import InputError
from mutstore.genome.reference import Reference
from mutstore.loaders import ivar
from mutstore.loaders.contract import CoverageFile
from mutstore.loaders.nextclade import loader as nextclade
from mutstore.loaders.vcf import loader as vcf
from tests.loaders.vcf_builder import BASES, SMALL, write_vcf
from tests.loading import run_loader
from tests.needs import program

SEGMENTS = Reference.from_sequences(dict.fromkeys(["HA", "NA", "MP"], BASES))
DECLARED = ["##contig=<ID=HA,length=40>", "##contig=<ID=NA>", "##contig=<ID=decoy,length=5>"]
WHOLE = [(1, 40)]
ASKED = "no coverage was found for {}\\. .* `coverage=`, .* `assume_covered=True`"
IVAR = "REGION\tPOS\tREF\tALT\tALT_FREQ\tTOTAL_DP\nHA\t2\tA\tG\t1\t50\n"


def written(path, text):
    path.write_text(text)
    return path


def beds(folder, **rows):
    return {name: (CoverageFile(written(folder / f"{name}.bed", row + "\n")),) for name, row in rows.items()}


def by_segment(sample):
    return [sample.unread(contig) for contig in SEGMENTS.lengths]


@pytest.mark.parametrize("records", [[], ["c 2 A G . . GT 1"], ["c 2 A G . . GT 0/0"]])
def test_one_samples_variants_are_refused(tmp_path, records):
    with pytest.raises(InputError, match="lists only variants, and " + ASKED.format("s")):
        run_loader(vcf, write_vcf(tmp_path / "a.vcf", records), SMALL)


def test_an_ivar_table_is_refused_or_covers_the_whole_reference(tmp_path):
    path = written(tmp_path / "P7.tsv", IVAR)
    with pytest.raises(InputError, match=ASKED.format("P7")):
        run_loader(ivar, path, SEGMENTS)
    outcome = run_loader(ivar, path, SEGMENTS, assume_covered=True)
    assert by_segment(outcome.only) == [[], [], []]
    assert "all of NA, MP, where the file has no variant" in outcome.notes[0]


@pytest.mark.parametrize(("meta", "unread"), [(DECLARED, [[], [], WHOLE]), ([], [[], [], []])])
def test_the_flag_covers_the_contigs_that_are_declared(tmp_path, meta, unread):
    path = write_vcf(tmp_path / "a.vcf", ["HA 2 A G . . GT 1"], meta=meta)
    assert by_segment(run_loader(vcf, path, SEGMENTS, assume_covered=True).only) == unread


def test_a_segment_with_no_variant_counts_and_provenance_has_the_flag(tmp_path):
    reference = written(tmp_path / "ref.fa", f">HA\n{BASES}\n>NA\n{BASES}\n")
    records = {"a": ["HA 2 A G . . GT 1", "NA 3 C G . . GT 1"], "b": ["HA 2 A G . . GT 1"]}
    files = [write_vcf(tmp_path / f"{name}.vcf", records[name], [name], DECLARED[:2]) for name in records]
    with mutstore.init(tmp_path / "s.db", reference=reference) as store:
        with pytest.raises(InputError, match="`assume_covered=True`"):
            store.load(files, workers=1)
        assert not list(store.samples())
        store.load(files, assume_covered=True, workers=1)
        assert [(row["count"], row["covered"]) for row in store.frequency("NA:C3G")] == [(1, 2)]
        shown = store.show("b")
        assert shown["assumed_read"]
        assert shown["sources"][0]["options"]["assume_covered"] is True


def test_the_flag_overrules_neither_coverage_nor_a_gvcf(tmp_path):
    variants = write_vcf(tmp_path / "a.vcf", ["c 2 A G . . GT 1"])
    blocks = write_vcf(tmp_path / "b.vcf", ["c 1 G <*> . END=30 GT 0"])
    for path, coverage in ((variants, beds(tmp_path, s="c 0 30")), (blocks, None)):
        outcome = run_loader(vcf, path, SMALL, coverage=coverage, assume_covered=True)
        assert (outcome.only.unread(), outcome.only.found[0].assumed_read, outcome.notes) == ([(31, 40)], False, [])


def test_a_cohort_is_read_between_its_first_and_last_record(tmp_path):
    records = ["HA 29 T C . . GT 0 1", "HA 9 C T . . GT 1 0", "MP 6 TT T . . GT 1 0", "MP 20 T TG . . GT 0 1"]
    path = write_vcf(tmp_path / "a.vcf", records, "ab", DECLARED)
    a = run_loader(vcf, path, SEGMENTS).samples["a"]
    assert by_segment(a) == [[(1, 8), (30, 40)], WHOLE, [(1, 2), (22, 40)]]
    assert list(a.calls("MP")) == ["4-DEL-T"]
    assert a.found[0].assumed_read
    assert by_segment(run_loader(vcf, path, SEGMENTS, assume_covered=True).samples["a"]) == [[], [], []]


def test_a_sample_of_a_cohort_is_unread_on_a_contig_where_it_has_no_genotype(tmp_path):
    records = ["HA 9 C T . . GT:DP 1:50 .:0 0:50", "HA 29 T C . . GT:DP 0:50 .:0 .:0"]
    records += ["NA 9 C T . . GT:DP 1:50 .:0 0:2", "NA 29 T C . . GT:DP 1:50 .:0 .:0"]
    samples = run_loader(vcf, write_vcf(tmp_path / "a.vcf", records, ["a", "blank", "c"]), SEGMENTS).samples
    assert by_segment(samples["a"]) == [[(1, 8), (30, 40)], [(1, 8), (30, 40)], WHOLE]
    assert by_segment(samples["blank"]) == [WHOLE, WHOLE, WHOLE]
    assert by_segment(samples["c"]) == [[(1, 8), (29, 40)], WHOLE, WHOLE]


def test_each_sample_of_a_cohort_has_its_own_coverage(tmp_path, monkeypatch):
    monkeypatch.setattr(vcf, "SAMPLES_PER_TASK", 8)
    names = [f"s{number}" for number in range(10)]
    path = write_vcf(tmp_path / "a.vcf", [f"HA {site} G . . GT" + " 1" * 10 for site in ("2 A", "9 C")], names)
    coverage = beds(tmp_path, **{f"s{n}": f"HA 0 {20 + n}\nNA {n} 40" for n in range(1, 10)})
    samples = run_loader(vcf, path, SEGMENTS, coverage=coverage).samples
    assert by_segment(samples["s0"]) == [[(1, 1), (10, 40)], WHOLE, WHOLE]
    for n in range(1, 10):
        assert by_segment(samples[f"s{n}"]) == [[(21 + n, 40)], [(1, n)], WHOLE]
    assert [name for name in names if samples[name].found[0].assumed_read] == ["s0"]


@pytest.mark.parametrize("options", [[], ["-0"]])
def test_in_a_merged_file_coverage_decides_where_a_sample_had_no_record(tmp_path, options):
    meta = ["##contig=<ID=c,length=40>"]
    meta += [
        f'##FORMAT=<ID={key},Number=1,Type={kind},Description="">'
        for key, kind in [("GT", "String"), ("DP", "Integer")]
    ]
    records = {"a": ["c 2 A G . . GT:DP 1:50", "c 9 C T . . GT:DP 1:50", "c 35 C T . . GT:DP 1:50"]}
    records["b"] = ["c 9 C T . . GT:DP .:0", "c 20 T A . . GT:DP 1:50"]
    files = [write_vcf(tmp_path / f"{name}.vcf", records[name], [name], meta) for name in records]
    merged = tmp_path / "merged.vcf"
    subprocess.run([program("bcftools"), "merge", "--no-index", *options, "-o", merged, *files], check=True)
    with pytest.raises(InputError, match="merged from samples .*" + ASKED.format("b")):
        run_loader(vcf, merged, SMALL, coverage=beds(tmp_path, a="c 0 40"))
    a, b = run_loader(vcf, merged, SMALL, coverage=beds(tmp_path, a="c 0 40", b="c 0 30")).samples.values()
    assert (a.unread(), b.unread(), list(b.calls())) == ([], [(9, 9), (31, 40)], ["20-MUT-A"])
    assert run_loader(vcf, merged, SMALL, assume_covered=True).samples["b"].unread() == [(9, 9)]


def test_a_nextstrain_table_needs_coverage_for_each_row(tmp_path):
    path = written(tmp_path / "a.tsv", "strain\tsubstitutions\tdeletions\na\tA2G\t\nb\tA2G\t\n")
    with pytest.raises(InputError, match="alignmentEnd, and " + ASKED.format("a, b")):
        run_loader(nextclade, path, SMALL)
    coverage = beds(tmp_path, a="c 0 30")
    with pytest.raises(InputError, match=ASKED.format("b")):
        run_loader(nextclade, path, SMALL, coverage=coverage)
    samples = run_loader(nextclade, path, SMALL, coverage=coverage, assume_covered=True).samples.values()
    assert [(sample.unread(), sample.found[0].assumed_read) for sample in samples] == [([(31, 40)], False), ([], True)]
