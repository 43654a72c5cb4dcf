"""Which files a load takes, for which sample, and with what coverage."""

import csv
import io
from pathlib import Path

import pytest

from mutstore.errors import InputError, MutstoreError, UsageError
from mutstore.loaders.kinds import CONSENSUS, kind_of
from tests.builders import (
    GENOME,
    counts,
    mutated,
    new_store,
    other_base,
    random_bases,
    run,
    substitution,
    write_fasta,
    write_sheet,
)
from tests.loaders.results_folder import DROPPED, READ, SITE, write_folder

# For each pipeline: one sample's files, those that the whole run shares, and the files that the sample is read from.
PIPELINES = {
    "viralrecon": (
        """variants/bowtie2/@.sorted.bam=@, variants/bowtie2/@.ivar_trim.sorted.bam=@, variants/ivar/@.tsv=ivar
        variants/ivar/@.vcf.gz=@, variants/ivar/snpeff/@.snpeff.vcf.gz=@, fastp/@_1.trim.fastq, fastp/@_2.trim.fastq
        variants/ivar/consensus/bcftools/@.consensus.fa=@ virus, variants/ivar/consensus/bcftools/@.filtered.vcf.gz=@
        assembly/spades/rnaviral/@.scaffolds.fa=NODE_1_length_2000, kraken2/@.unclassified_1.fastq""",
        "genome/MN908947.3.fa, multiqc/summary_variants_metrics_mqc.csv",
        "variants/bowtie2/@.ivar_trim.sorted.bam, variants/ivar/consensus/bcftools/@.consensus.fa",
    ),
    "ARTIC": (
        """@.sorted.bam, @.trimmed.rg.sorted.bam, @.primertrimmed.rg.sorted.bam, @.1.vcf, @.2.vcf, @.merged.vcf.gz
        @.pass.vcf.gz, @.fail.vcf, @.preconsensus.fasta, @.consensus.fasta=@/ARTIC/medaka virus
        @.muscle.in.fasta=virus;@/ARTIC/medaka, @.fastq""",
        "",
        "@.primertrimmed.rg.sorted.bam, @.consensus.fasta",
    ),
    "ARTIC without reads": (
        "@.merged.vcf.gz, @.pass.vcf.gz, @.fail.vcf, @.consensus.fasta=@/ARTIC/medaka virus",
        "",
        "@.pass.vcf.gz, @.consensus.fasta",
    ),
    "wf-artic": (
        "@.pass.named.vcf.gz=@, @.primertrimmed.rg.sorted.bam",
        "all_consensus.fasta=P1;P10;P1_2, lineage_report.csv",
        "@.primertrimmed.rg.sorted.bam, all_consensus.fasta",
    ),
    "IRMA": (
        "@/SARS-CoV-2.bam=other, @/SARS-CoV-2.vcf=other, @/SARS-CoV-2.fasta=SARS-CoV-2, @/amended_consensus/@.fa=@,"
        "@/amended_consensus/@.pad.fa=@, @/tables/READ_COUNTS.txt",
        "",
        "@/amended_consensus/@.fa",
    ),
    "snippy": (
        """@/snps.bam=@, @/snps.vcf=@, @/snps.vcf.gz=@, @/snps.raw.vcf=@, @/snps.filt.vcf=@, @/snps.subs.vcf=@
        @/snps.consensus.fa, @/snps.consensus.subs.fa, @/snps.aligned.fa, @/ref.fa, @/reference/ref.fa, @/snps.bed
        @/snps.unmapped_R1.fq, @/snps.unmapped_R2.fq""",
        "",
        "@/snps.bam, @/snps.consensus.fa",
    ),
    "Clockwork": ("@/final.vcf=sample, @/cortex.vcf=sample, @/samtools.vcf=sample, @/map.bam=sample", "", "@/map.bam"),
    "iVar by hand": (
        "calls/@.variants.tsv=ivar, depths/@.depth, consensus/@.fa=Consensus_@_threshold_0.75_quality_20",
        "all.consensus.fa=Consensus_P1_threshold_0.75_quality_20;Consensus_P10_threshold_0.75_quality_20",
        "calls/@.variants.tsv, consensus/@.fa",
    ),
    "VarScan": ("@.snp.vcf=Sample1, @.indel.vcf=Sample1, @.per-base.bed.gz", "", "@.snp.vcf, @.indel.vcf"),
    "bcftools": ("vcf/@_mytool.vcf=bams/@.sorted.bam, cov/@.depth.txt", "targets.bed", "vcf/@_mytool.vcf"),
    "consensus alone": ("@.fasta=virus", "reference.fasta, nextclade.tsv", "@.fasta"),
}
SAMPLES = ("P1", "P10", "P1_2")


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "store").mkdir()
    monkeypatch.chdir(tmp_path)
    with new_store(tmp_path / "store/a.db", tmp_path / "store") as store:
        yield store


def planned(store, listing, *arguments, column="files", **options):
    write_folder("run", listing)
    report = store.load(arguments or "run", dry_run=True, workers=1, **options)
    assert not report.rejected
    return {row["sample"]: row[column] for row in report.plan}


def covered(store, position):
    """The carriers and the covered."""
    rows = counts(store, substitution(position)).values()
    return sum(row[0] for row in rows), sum(row[1] for row in rows)


@pytest.mark.parametrize("with_sheet", [False, True])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pipelines_folder_loads_as_it_is(store, pipeline, with_sheet):
    of_sample, shared, expected = PIPELINES[pipeline]
    listing = ",".join([*(of_sample.replace("@", name) for name in SAMPLES), shared])
    rows = [(name, "2021-03-15", "run") for name in SAMPLES]
    options = {"metadata": write_sheet(Path("sheet.tsv"), rows, ("sample", "date", "batch"))} if with_sheet else {}
    assert planned(store, listing, **options) == {name: expected.replace("@", name) for name in SAMPLES}
    report = store.load("run", workers=1, strict=True, **options)
    assert (report.added, report.version) == (3, 1)
    assert (covered(store, SITE), covered(store, DROPPED)) == ((3, 3), (0, 0))
    assert store.load("run", workers=1, strict=True, **options).unchanged == 3


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("a_R1.fq, x/b.bam, c.vcf", {"a": "a_R1.fq", "b": "x/b.bam", "c": "c.vcf"}),
        ("P1_R1.fq, P1_sorted.bam, P1.pass.vcf, P10.bam", {"P1": "P1_R1.fq", "P10": "P10.bam"}),
        ("a.bam, a.trimmed.bam, a.trimmed.sorted.bam", {"a": "a.trimmed.sorted.bam"}),
        ("fastq_pass/barcode07/x_0.fq, bam_pass/barcode07/y_0.bam", {"barcode07": "x_0.fq"}),
        ("one/bc01.vcf=A, two/bc01.vcf=B", {"A": "one/bc01.vcf", "B": "two/bc01.vcf"}),
        ("a.vcf=Sample1, b.vcf=Sample2", {"Sample1": "a.vcf", "Sample2": "b.vcf"}),
        ("P1.bam=lib7, P1.consensus.fa=England/1/2021", {"lib7": "P1.bam, P1.consensus.fa"}),
        ("P1.bam, P1_2.vcf, P1-rep2.vcf", {"P1": "P1.bam", "P1_2": "P1_2.vcf", "P1-rep2": "P1-rep2.vcf"}),
        ("P1.bam=empty, P1.vcf, P2.vcf=empty", {"P1": "P1.vcf"}),
        ("P1.bam, P1_B.bam, P1-redo.bam", {"P1": "P1.bam", "P1_B": "P1_B.bam", "P1-redo": "P1-redo.bam"}),
        ("P1.primertrimmed.bam, P1.1.trimmed.bam, P1_rg_2/merge_output.vcf", {"P1": "P1.primertrimmed.bam"}),
        ("P1.bam, P1_L001.bam, P1.mapped.R1.fq, P1_clean_PE1.fq, P1.discordant.bam", {"P1": "P1.bam"}),
        ("P1_R1.fq, fastp/P1_trimmed_R1.fq", {"P1": "P1_R1.fq"}),
        ("P1_host_R1.fq, P2.bam", {"P1_host": "P1_host_R1.fq", "P2": "P2.bam"}),
        ("P1.vcf, P1.filtered_out.vcf, known_sites.vcf=sites", {"P1": "P1.vcf"}),
        ("P1.fa, P1_x.fa=NODE_1_length_9, Undetermined_S0.bam, P2.bam", {"P2": "P2.bam"}),
        ("week1/bc01.consensus.fa=A, week2/bc01.bam=B", {"A": "week1/bc01.consensus.fa", "B": "week2/bc01.bam"}),
        (
            "P1/final.gvcf.fasta=v.sample, P2/final.gvcf.fasta=v.sample",
            {s: f"{s}/final.gvcf.fasta" for s in ("P1", "P2")},
        ),
        ("P1/amended_consensus/P1.fa=P1, P1/virus.vcf=IRMA", {"P1": "P1/amended_consensus/P1.fa"}),
        ("genomes.fasta=a;b, notes.txt", {"a": "genomes.fasta", "b": "genomes.fasta"}),
    ],
)
def test_each_sample_comes_from_its_best_files(store, listing, expected):
    assert planned(store, listing) == expected


@pytest.mark.parametrize(
    "listing",
    [
        "P1.one.vcf, P1.two.vcf",
        "run1/bc01.bam, run2/bc01.bam",
        "run1/bc01.vcf, run2/bc01.depth",
        "plate/bc01.vcf, redo/bc01.vcf",
        "P1.sorted.bam, P1.day7.bam",
        "P1.vcf=P1, P1.delly.vcf=P1",
        "W1_raw.bam, W1_filtered.bam",
        "M1.bam, M1_cortex.bam",
    ],
)
def test_two_files_that_may_be_one_sample_are_refused(store, listing):
    with pytest.raises(InputError, match=r"may both hold .* `name_pattern=`"):
        planned(store, listing)


def test_a_copy_of_the_reference_is_a_sample_only_if_something_says_so(store):
    write_folder("run", "P1.fa=virus")
    write_fasta(Path("run/P2.fa"), {"virus": GENOME})
    with pytest.raises(InputError, match="the reference, or a sample that equals it"):
        planned(store, "")
    for names in (["P1"], ["P1", "P2"]):
        sheet = write_sheet(Path("sheet.tsv"), [(name, "2021") for name in names])
        assert list(planned(store, "", metadata=sheet)) == names


def test_a_pattern_or_the_sheet_tells_samples_apart(store):
    listing = "run1/bc01.bam=x, run2/bc01.bam=x"
    assert list(planned(store, listing, name_pattern=r"run\d/bc\d+")) == ["run1/bc01", "run2/bc01"]
    sheet = write_sheet(Path("sheet.tsv"), [("run1", "2021"), ("run2", "2022")])
    assert planned(store, "", metadata=sheet, column="date") == {"run1": "2021", "run2": "2022"}


def test_the_sheet_keeps_a_word_that_looks_like_a_pipelines(store):
    sheet = write_sheet(Path("sheet.tsv"), [("W1_raw", "2021"), ("W1_filtered", "2022")])
    assert list(planned(store, "W1_raw.sorted.bam, W1_filtered.sorted.bam", metadata=sheet)) == [
        "W1_filtered",
        "W1_raw",
    ]


def test_placeholders_give_way_to_the_names_of_files(store):
    write_folder("run", "P1.fa=virus, P2.fa=virus, P3.vcf=Sample1, P4.vcf=Sample1")
    store.load(sorted(Path("run").iterdir()), assume_covered=True, strict=True, workers=1)
    assert sorted(row["sample"] for row in store.samples()) == ["P1", "P2", "P3", "P4"]


@pytest.mark.parametrize("arguments", [["run"], ["run/P7.bam", "run/all.consensus.fa"]])
def test_a_consensus_is_kept_as_the_sequence_of_a_sample_from_reads(store, arguments):
    write_folder("run", "P7.bam, all.consensus.fa=P7;P8")
    store.load(arguments, strict=True, workers=1)
    assert {row["sample"]: row["depth"] for row in store.export()} == {"P7": 20, "P8": None}
    letters = run("--store", "store/a.db", "export", "--format", "fasta").stdout.split(">")[1]
    assert letters.split() == ["P7", mutated(SITE)[:READ] + "N" * 1000]


def test_substitutions_and_indels_in_two_files_are_one_sample(store):
    write_folder("run", "a.vcf=P7, b.indel.vcf=P7")
    report = store.load("run/a.vcf", "run/b.indel.vcf", assume_covered=True, strict=True, workers=1)
    assert (report.added, len(list(store.export()))) == (1, 2)


@pytest.mark.parametrize(
    ("listing", "arguments", "options", "expected"),
    [
        ("a.vcf, b.vcf, a.depth, b.per-base.bed.gz", "run/a.vcf run/b.vcf", {}, "a.depth b.per-base.bed.gz"),
        (
            "a.vcf, b.vcf, d/a.depth, d/b.depth",
            "run/a.vcf run/b.vcf run/d/a.depth run/d/b.depth",
            {},
            "a.depth b.depth",
        ),
        ("a.vcf, b.vcf, d/a.depth, d/b.depth", "run/a.vcf run/b.vcf", {"coverage": "run/d"}, "a.depth b.depth"),
        (
            "a.vcf, b.vcf, d/a.bed, d/b.bed",
            "run/a.vcf run/b.vcf",
            {"coverage": ["run/d/b.bed", "run/d/a.bed"]},
            "a.bed b.bed",
        ),
        ("a.vcf, b.vcf, d/b.depth", "run/a.vcf run/b.vcf", {"coverage": "run/d/b.depth"}, "missing b.depth"),
        ("a.vcf, b.vcf, panel.bed", "run/a.vcf run/b.vcf", {"coverage": "run/panel.bed"}, "panel.bed panel.bed"),
        ("a.vcf, b.vcf, a.bed, a.consensus.fa=a", "run/a.vcf run/b.vcf", {}, "a.consensus.fa missing"),
        ("a/calls.vcf, a/depth.txt, b/calls.vcf, b/depth.txt", "run", {}, "a/depth.txt b/depth.txt"),
        ("a.vcf, b.vcf, all.consensus.fa=a;b", "run", {}, "all.consensus.fa all.consensus.fa"),
        ("a.vcf, b.vcf, a.depth, a.trimmed.depth", "run", {"assume_covered": True}, "a.depth,_a.trimmed.depth assumed"),
        ("a.vcf, b.vcf, a_B.depth, b.consensus.fa=unmasked", "run", {}, "missing missing"),
    ],
)
def test_each_sample_gets_its_own_coverage(store, listing, arguments, options, expected):
    found = planned(store, listing, *arguments.split(), column="coverage", **options)
    assert found == dict(zip("ab", [files.replace(",_", ", ") for files in expected.split()], strict=True))


def test_one_samples_depths_are_not_lent_to_the_others(store):
    write_folder("run", "a.vcf, b.vcf, d/x.depth")
    with pytest.raises(UsageError, match="named for none of the samples"):
        store.load("run/a.vcf", "run/b.vcf", coverage="run/d/x.depth")
    write_folder("run", "P1.vcf, d/P10.depth")
    with pytest.raises(UsageError, match="named for none of the samples"):
        store.load("run/P1.vcf", coverage="run/d/P10.depth")
    store.load("run/a.vcf", coverage="run/d/x.depth")
    assert covered(store, DROPPED) == (0, 0)


def test_a_sheet_lists_coverage(store):
    write_folder("run", "a.vcf, b.vcf, d/1.depth, d/2.bed")
    columns = "sample", "Mean coverage", "coverage", "Depth file"
    sheet = write_sheet(Path("run/sheet.tsv"), [("a", 7, 9.5, "d/1.depth"), ("b", 7, 3, "d/2.bed")], columns)
    assert planned(store, "", "run/a.vcf", "run/b.vcf", metadata=sheet, column="coverage") == {
        "a": "1.depth",
        "b": "2.bed",
    }
    Path("run/d/2.bed").unlink()
    with pytest.raises(InputError, match=r"line 3: there is no file d/2\.bed"):
        store.load("run/a.vcf", "run/b.vcf", metadata=sheet)


def test_a_dry_run_prints_the_plan_and_stores_nothing(store):
    write_folder("run", "a.bam, a.trimmed.bam, a.vcf, b.vcf, b.depth, c.vcf, d.depth")
    write_sheet(Path("run/sheet.tsv"), [("a", "2021-03-15"), ("b", "2021-04")])
    done = run("--store", "store/a.db", "load", "run", "--metadata", "run/sheet.tsv", "--dry-run")
    assert list(csv.reader(io.StringIO(done.stdout), delimiter="\t")) == [
        ["sample", "date", "evidence", "files", "coverage", "passed_over"],
        ["a", "2021-03-15", "reads", "a.trimmed.bam", "its reads", "a.bam, a.vcf"],
        ["b", "2021-04", "vcf", "b.vcf", "b.depth", ""],
        ["c", "", "vcf", "c.vcf", "missing", ""],
    ]
    assert "would stop at c." in done.stderr and "can be used: d." in done.stderr and "sheet.tsv" not in done.stderr
    assert not list(store.samples())
    with pytest.raises(MutstoreError, match="`assume_covered=True`"):
        store.load("run")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", "first to last record"),
        ("##bcftools_mergeCommand=merge a b\n", "missing"),
        ("##bcftools_mergeCommand=merge -g r a b\n", "missing"),
    ],
)
def test_a_dry_run_tells_a_joint_cohort_from_a_merged_one(store, line, expected):
    header = f"##fileformat=VCFv4.2\n{line}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\n"
    Path("all.vcf").write_text(f"{header}virus\t{SITE}\t.\t{GENOME[SITE - 1]}\t{other_base(SITE)}\t.\t.\t.\tGT\t1\t0\n")
    assert planned(store, "", "all.vcf", column="coverage") == {"a": expected, "b": expected}


def test_a_file_counts_once_and_saved_alignments_not_at_all(store):
    assert list(planned(store, "a.fq, b.bam, out/P7.bam", "run", "run/b.bam", save_bam=Path("run/out"))) == ["a", "b"]


def test_a_folder_of_another_reference_is_refused_for_that(store):
    write_folder("run", "a.vcf=other, a.depth")
    with pytest.raises(InputError, match="elsewhere"):
        store.load("run")


def test_a_fasta_may_have_a_title_and_a_sheet_is_still_none(tmp_path):
    (path := tmp_path / "a").write_bytes(b"Run 7, March\r\n\r\n>a\r\nACGT\r\n")
    assert kind_of(path) is CONSENSUS
    path.write_text("sample,date\n>a,2021\nb,2021\n")
    with pytest.raises(InputError, match="give it with `metadata=`"):
        kind_of(path)


@pytest.mark.parametrize("together", [True, False])
def test_an_assumed_chromosome_gives_way_to_another_files_calls(tmp_path, together):
    contigs = {name: random_bases(300, seed) for seed, name in enumerate(("chr1", "chr2", "chr3"))}
    header = "".join(f"##contig=<ID={name}>\n" for name in contigs)
    header = f"##fileformat=VCFv4.2\n{header}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tP7\n"
    paths = [tmp_path / f"{name}.vcf" for name in ("chr1", "chr2")]
    for path in paths:
        bases = contigs[path.stem]
        path.write_text(f"{header}{path.stem}\t50\t.\t{bases[49]}\t{other_base(50, bases)}\t.\t.\t.\tGT\t1\n")
    with new_store(tmp_path / "a.db", tmp_path, contigs) as store:
        for files in [paths] if together else paths:
            store.load(files, assume_covered=True, replace=not together, strict=True, workers=1)
        answers = [counts(store, f"{name}:{substitution(50, bases)}")["all"][:2] for name, bases in contigs.items()]
        assert answers == [(1, 1), (1, 1), (0, 1)]
        assert store.load(paths, assume_covered=True, strict=True, workers=1).unchanged == 1


def write_vcf(path, samples, *records):
    columns = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *samples])
    rows = ("\t".join(map(str, ["virus", at, ".", ref, alt, ".", ".", *rest])) for at, ref, alt, *rest in records)
    Path(path).write_text("\n".join(["##fileformat=VCFv4.2", "##contig=<ID=virus,length=3000>", columns, *rows, ""]))
    return path


def test_a_cohorts_substitutions_and_indels_in_two_files_are_joined(store):
    snps = write_vcf("c.snps.vcf", "ab", (SITE, GENOME[SITE - 1], other_base(SITE), ".", "GT", 1, 0))
    indels = write_vcf("c.indels.vcf", "ab", (700, GENOME[699:703], GENOME[699], ".", "GT", 0, 1))
    assert store.load(snps, indels, strict=True, workers=1).added == 2
    assert [(row["sample"], row["key"].split("-")[1]) for row in store.export()] == [("a", "MUT"), ("b", "DEL")]
    assert covered(store, 600) == (0, 2)
    assert sorted(row["name"] for row in store.files()) == [indels, snps]


def test_reads_that_the_caller_left_out_give_no_depth(store):
    record = SITE, GENOME[SITE - 1], other_base(SITE), "DP=200;DP4=1,1,1,1", "GT", "0/1"
    store.load(write_vcf("a.vcf", "a", record), assume_covered=True, workers=1)
    assert covered(store, SITE) == (0, 0)


@pytest.mark.parametrize("name", ["mask_a.bed", "a.maskfile.bed", "a.low.bed", "a.below10x.bed"])
def test_intervals_that_may_be_a_mask_are_refused(store, name):
    write_folder("run", f"a.vcf, d/{name}")
    with pytest.raises(InputError, match="what was read or what was not"):
        store.load("run/a.vcf", coverage=f"run/d/{name}")


def test_a_consensus_that_marks_dropouts_goes_before_one_that_does_not(store):
    write_folder("run", "P1/snps.consensus.fa=unmasked, P1/snps.aligned.fa")
    store.load("run", strict=True, workers=1)
    assert (covered(store, SITE), covered(store, DROPPED)) == ((1, 1), (0, 0))
