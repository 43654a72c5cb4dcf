"""The load as a whole: kinds of input together, duplicates, replacement and what a failure leaves."""

import gzip
import subprocess
from dataclasses import asdict

import pytest

import mutstore
from mutstore.cli.loading import load
from mutstore.loaders.contract import LoadOptions
from mutstore.loaders.steps import spool
from tests.builders import (
    GENOME,
    counts,
    mutated,
    new_store,
    other_base,
    random_bases,
    substitution,
    write_fasta,
    write_sheet,
)
from tests.needs import program
from tests.store.dump import dump

SEGMENTS = {"HA": GENOME, "N:A*": random_bases(1500, seed=2)}


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        yield store


def write_vcf(path, *records, contig="virus"):
    lines = ["##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"]
    lines += [f"{contig}\t{position}\t.\t{ref}\t{alt}\t.\tPASS\t{info}" for position, ref, alt, info in records]
    path.write_text("\n".join(lines) + "\n")
    return path


def minority_vcf(path, fraction, depth=100):
    return write_vcf(path, (100, GENOME[99], other_base(100), f"AF={fraction};DP={depth}"))


@pytest.mark.parametrize(
    ("cigar", "ref", "alt", "key", "texts"),
    [
        ("46M2D52M", "TAT", "T", "1002-DEL-AT", ["del_1002-1003", "del_1007-1008", "1008-DEL-AT"]),
        ("49M2I51M", "T", "TAT", "1001-INS-AT", ["ins_1001:AT", "ins_1004:TA", "1009-INS-AT"]),
    ],
)
def test_one_indel_from_fasta_bam_vcf_table_and_query_has_one_key(new_address, tmp_path, cigar, ref, alt, key, texts):
    reference = GENOME[:1000] + "GATATATATC" + GENOME[1010:]
    genome = reference[:1004] + alt + reference[1004 + len(ref) :]
    read = genome[960 : 1060 + len(alt) - len(ref)]
    sam = tmp_path / "reads.sam"
    lines = [f"r{n}\t0\tvirus\t961\t60\t{cigar}\t*\t0\t0\t{read}\t{'I' * len(read)}\n" for n in range(20)]
    sam.write_text(f"@SQ\tSN:virus\tLN:{len(reference)}\n" + "".join(lines))
    subprocess.run([program("samtools"), "view", "-b", "-o", tmp_path / "reads.bam", sam], check=True)
    columns = ["seqName", "alignmentStart", "alignmentEnd", "substitutions", "deletions", "insertions", "missing"]
    row = ["table", 1, 3000, "", *(["1008-1009", ""] if "DEL" in key else ["", "1007:AT"]), ""]
    files = [
        write_fasta(tmp_path / "genome.fasta", {"genome": genome}),
        tmp_path / "reads.bam",
        write_vcf(tmp_path / "calls.vcf", (1005, ref, alt, "AF=1;DP=50")),
        write_sheet(tmp_path / "nextclade.tsv", [row], columns),
    ]
    with new_store(new_address(), tmp_path, {"virus": reference}) as store:
        store.load(files, strict=True, assume_covered=True)
        assert [(row["sample"], row["key"]) for row in store.export()] == [
            (name, key) for name in ("calls", "genome", "reads", "table")
        ]
        assert [counts(store, text) for text in texts] == [{"all": (4, 4, 4, 0)}] * 3


@pytest.mark.long
def test_a_genome_of_several_regions_streams_through_chunks(new_address, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_BYTES_IN_BATCH", 10)
    edge = 1 << 20
    genome = random_bases(edge - 3, seed=3) + "CGAAAATC" + random_bases(edge, seed=4)
    positions = [*range(7, edge - 10, 17), edge + 50, 2 * edge + 3]
    records = [(p, genome[p - 1], other_base(p, genome), "AF=0.7;DP=30") for p in positions]
    records.append((edge, "AAAA", "A", "AF=1;DP=30"))
    with new_store(new_address(), tmp_path, {"chr1": genome, "chr2": GENOME}, aliases={"1": "chr1"}) as store:
        (read := tmp_path / "read.bed").write_text(f"1\t0\t{len(genome)}\n")
        store.load(write_vcf(tmp_path / "big.vcf", *sorted(records), contig="1"), date="1956-07", coverage=read)
        assert sum(1 for _ in store.export()) == len(records)
        for text in (f"1:{substitution(2 * edge + 3, genome)}", f"chr1:del_{edge + 1}-{edge + 3}", f"1:{edge + 1}-"):
            assert counts(store, text, by="month") == {"1956-07": (1, 1, 1, 0)}
        assert counts(store, "chr2:5") == {"all": (0, 0, 1, 0)}
        assert [row["covered"] for row in store.mutations(region=f"chr1:{edge}-{edge + 60}")] == [1, 1]


def test_long_alleles_are_shortened_in_the_key_and_kept_whole(store, tmp_path):
    inserted = random_bases(79, seed=8) + other_base(500)
    records = [(500, GENOME[499], GENOME[499] + inserted, "AF=1"), (1000, GENOME[999:2200], GENOME[999], "AF=1")]
    store.load(write_vcf(tmp_path / "long.vcf", *records), assume_covered=True)
    insertion, deletion = store.mutations()
    assert insertion["mutation"] == f"ins_500:{inserted}"
    assert insertion["key"].startswith("500-INS-80_")
    assert deletion["key"].endswith("-DEL-1200")
    for text in (insertion["key"], insertion["mutation"], deletion["key"], deletion["mutation"], "2100-"):
        assert counts(store, text) == {"all": (1, 1, 1, 0)}


def test_minority_calls_count_from_the_fraction_asked_for(store, tmp_path):
    files = [minority_vcf(tmp_path / f"{fraction}.vcf", fraction) for fraction in (0.02, 0.05, 0.3, 0.5, 0.99)]
    store.load(files, minority_vcf(tmp_path / "shallow.vcf", 1, depth=9), assume_covered=True)
    mutation = substitution(100)
    assert counts(store, mutation) == {"all": (2, 5, 6, 2)}
    assert counts(store, mutation, min_fraction=0.05) == {"all": (4, 5, 6, 0)}
    assert counts(store, mutation, include_mixed=True) == {"all": (4, 5, 6, 2)}
    assert counts(store, "100.", min_fraction=0.7) == {"all": (3, 5, 6, 1)}
    assert "assumed for 6 samples" in store.frequency(mutation).notes[1]
    assert store.show("0.3")["assumed_read"]
    for ask in (lambda: store.frequency(mutation, min_fraction=0.01), lambda: store.mutations(min_fraction=0.01)):
        with pytest.raises(mutstore.UsageError, match=r"below 0\.03"):
            ask()


def test_duplicate_names_are_reported_and_never_counted_twice(store, tmp_path):
    records = [("twin", mutated(100)), ("clash", mutated(100)), ("twin", mutated(100)), ("clash", mutated(200))]
    report = store.load(write_fasta(tmp_path / "genomes.fasta", records))
    assert sorted(rejection.sample for rejection in report.rejected) == ["clash", "clash", "twin"]
    assert counts(store, substitution(100)) == {"all": (1, 1, 1, 0)}


def test_other_content_under_a_stored_name_needs_replace(store, tmp_path):
    store.load(write_fasta(tmp_path / "a.fasta", {"a": mutated(100)}), date="2021-03")
    assert store.load(write_fasta(tmp_path / "copy.fa", {"a": mutated(100)})).unchanged == 1
    changed = write_fasta(tmp_path / "b.fasta", {"a": mutated(200)})
    for file, options, what in [(changed, {}, "content"), (tmp_path / "a.fasta", {"date": "2022"}, "date")]:
        with pytest.raises(mutstore.LoadError) as refusal:
            store.load(file, **options)
        assert f"other {what}" in refusal.value.report.rejected[0].reason
        assert "`replace=True`" in refusal.value.report.rejected[0].reason
    assert store.load(changed, replace=True).replaced == 1
    assert counts(store, substitution(200), by="month") == {"2021-03": (1, 1, 1, 0)}
    assert counts(store, substitution(100)) == {"all": (0, 1, 1, 0)}


def test_segments_join_one_sample_in_one_load_or_several(tmp_path):
    ha = write_fasta(tmp_path / "ha.fasta", {"strain": mutated(100), "lone": GENOME})
    na = write_fasta(tmp_path / "na.fasta", {"strain": mutated(50, genome=SEGMENTS["N:A*"])})
    in_na = f"N:A*:{substitution(50, SEGMENTS['N:A*'])}"
    with (
        new_store(tmp_path / "a.db", tmp_path, SEGMENTS) as once,
        new_store(tmp_path / "b.db", tmp_path, SEGMENTS) as twice,
    ):
        once.load(ha, na)
        twice.load(ha)
        assert twice.load(na).replaced == 1
        assert twice.load(ha).unchanged == 2
        assert list(once.export()) == list(twice.export())
        assert [row["mutation"] for row in twice.mutations()] == [f"HA:{substitution(100)}", in_na]
        twice.load(write_fasta(ha, {"strain": mutated(200)}), replace=True)
        assert counts(twice, in_na) == counts(once, in_na) == {"all": (1, 1, 2, 0)}
        assert counts(twice, f"HA:{substitution(100)}") == {"all": (0, 2, 2, 0)}


def test_a_failed_load_commits_nothing(store, tmp_path):
    store.load(write_fasta(tmp_path / "first.fasta", {"first": mutated(100)}))
    before = dump(str(tmp_path / "store.db"))
    good = write_fasta(tmp_path / "good.fasta", {"good": mutated(200)})
    cut = tmp_path / "cut.fasta.gz"
    cut.write_bytes(gzip.compress(f">cut\n{random_bases(300_000)}\n".encode())[:-3000])
    with pytest.raises(mutstore.InputError, match=r"cut\.fasta\.gz.*truncated"):
        store.load(good, cut)
    for records in ({"failed": "N" * 3000}, {"first": mutated(300)}):
        with pytest.raises(mutstore.LoadError, match="`strict=True`"):
            store.load(good, write_fasta(tmp_path / "bad.fasta", records), strict=True)
        with pytest.raises(mutstore.LoadError, match="every record was rejected"):
            store.load(tmp_path / "bad.fasta")
    assert dump(str(tmp_path / "store.db")) == before


def test_each_option_of_load_is_a_keyword_of_the_same_name_and_default():
    given = load.make_context("load", []).params
    assert {name: given.pop(name) for name in asdict(LoadOptions())} == asdict(LoadOptions())
    assert given.keys() == {"files", "report", "workers", "engine"}


def test_names_unmatched_on_either_side_are_listed(store, tmp_path):
    genomes = {"hCoV-19/Hong Kong/1": GENOME, "007 with a description": GENOME, "stray": GENOME, "failed": "N" * 900}
    rows = [("hCoV-19/Hong Kong/1", "2021", "NA"), ("007", "2022", ""), ("absent", "2023", ""), ("failed", "2024", "")]
    sheet = write_sheet(tmp_path / "sheet.tsv", rows, ["id", "date", "source"])
    report = store.load(write_fasta(tmp_path / "genomes.fasta", genomes), metadata=sheet)
    assert [row[:2] for row in report.to_table().rows()] == [
        ("failed", "rejected"), ("stray", "no metadata"), ("absent", "no sample"),
    ]  # fmt: skip
    assert [(row["sample"], row["date"], row["metadata_source"]) for row in store.samples()] == [
        ("hCoV-19/Hong Kong/1", "2021", "NA"), ("007 with a description", "2022", None), ("stray", None, None),
    ]  # fmt: skip
    assert store.show("007")["date"] == "2022"


def test_any_worker_count_and_batch_size_give_the_same_store(tmp_path, monkeypatch):
    files = [write_fasta(tmp_path / f"{k}.fa", {f"{k}-{n}": mutated(100 + n) for n in range(9)}) for k in range(5)]
    for workers, batch in [(1, 1000), (2, 7)]:
        monkeypatch.setattr(spool, "_SAMPLES_IN_BATCH", batch)
        with new_store(tmp_path / f"{workers}.db", tmp_path) as store:
            assert store.load(files, workers=workers).added == 45
    assert dump(str(tmp_path / "1.db")) == dump(str(tmp_path / "2.db"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"@read\nACGT\n+\nIII\n", "record 1"),
        (b"sample\tdate\na\t2021\n", "`metadata=`"),
        (bytes(range(256)) * 9, "file"),
    ],
)
def test_a_file_of_no_known_kind_is_named(store, tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(mutstore.InputError, match=message):
        store.load(tmp_path / "file")


def test_options_that_cannot_apply_are_refused(store, tmp_path):
    genomes = write_fasta(tmp_path / "genomes.fasta", {"a": GENOME})
    with pytest.raises(mutstore.UsageError, match="`primers=` applies to BAM"):
        store.load(genomes, primers=genomes)
    with pytest.raises(mutstore.UsageError, match="`date="):
        store.load(genomes, date="03/04/21")


def test_an_exported_vcf_loads_to_the_same_counts(store, tmp_path):
    genomes = {"a": mutated(100, letters={200: "N", 700: "", 701: ""}), "b": mutated(200, letters={900: "CCCCCC"})}
    store.load(
        write_fasta(tmp_path / "genomes.fasta", genomes), minority_vcf(tmp_path / "c.vcf", 0.8), assume_covered=True
    )
    store.export_vcf(tmp_path / "all.vcf")
    check = [program("bcftools"), "norm", "--check-ref", "e", "-f", tmp_path / "reference.fasta", tmp_path / "all.vcf"]
    subprocess.run(check, check=True, capture_output=True)
    with new_store(tmp_path / "copy.db", tmp_path) as copy:
        copy.load(tmp_path / "all.vcf", assume_covered=True)
        assert list(copy.mutations()) == list(store.mutations())
        assert counts(copy, substitution(200)) == {"all": (1, 2, 3, 0)}


def write_gvcf(path, genotypes):
    """One block over each contig; `genotypes` gives those of samples p and q for each."""
    lines = ["##fileformat=VCFv4.2", "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tp\tq"]
    for contig, (p, q) in genotypes.items():
        lines.append(f"{contig}\t1\t.\t{SEGMENTS[contig][0]}\t<*>\t.\t.\tEND={len(SEGMENTS[contig])}\tGT\t{p}\t{q}")
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("order", ["together", "failed last", "failed first"])
def test_a_segment_that_failed_harms_no_other(tmp_path, order):
    files = [write_gvcf(tmp_path / "ha.vcf", {"HA": "00"}), write_gvcf(tmp_path / "na.vcf", {"N:A*": "0."})]
    with new_store(tmp_path / "a.db", tmp_path, SEGMENTS) as store:
        for some in {"together": [files], "failed last": files, "failed first": files[::-1]}[order]:
            store.load(some, strict=True)
        assert store.load(files[1], replace=True).unchanged == 2
        assert (counts(store, "HA:5."), counts(store, "N:A*:5.")) == ({"all": (2, 2, 2, 0)}, {"all": (1, 1, 2, 0)})


def test_replacing_one_contig_keeps_the_others_of_the_same_file(tmp_path):
    with new_store(tmp_path / "a.db", tmp_path, SEGMENTS) as store:
        store.load(write_gvcf(tmp_path / "both.vcf", {"HA": "00", "N:A*": "00"}))
        report = store.load(write_fasta(tmp_path / "ha.fasta", {"p": mutated(100)}), replace=True)
        assert "other contigs: p" in report.notes[0]
        assert (counts(store, "HA:100"), counts(store, "N:A*:5.")) == ({"all": (1, 2, 2, 0)}, {"all": (2, 2, 2, 0)})
        assert [source["contigs"] for source in store.show("p")["sources"]] == [("N:A*",), ("HA",)]


def test_the_date_option_only_fills_gaps_and_a_blank_cell_clears_a_date(store, tmp_path):
    columns = ["strain", "date", "substitutions", "deletions", "insertions", "missing_data"]
    table = write_sheet(tmp_path / "table.tsv", [("dated", "2020-02-02", substitution(100), "", "", 0)], columns)
    genomes = write_fasta(tmp_path / "genomes.fasta", {"bare": GENOME})
    store.load(table, genomes, date="2024-06-01", assume_covered=True)
    store.load(genomes, metadata=write_sheet(tmp_path / "ages.tsv", [("bare", 7)], ["id", "age"]), replace=True)
    assert [row["date"] for row in store.samples()] == ["2020-02-02", "2024-06-01"]
    store.load(genomes, metadata=write_sheet(tmp_path / "blank.tsv", [("bare", "")]), replace=True)
    assert [row["date"] for row in store.samples()] == ["2020-02-02", None]


def test_the_reference_row_of_an_alignment_is_no_sample(store, tmp_path):
    rows = {
        "virus the reference": mutated(letters={500: GENOME[499] + "--"}),
        "a": mutated(letters={500: GENOME[499] + "CG"}),
    }
    assert store.load(write_fasta(tmp_path / "msa.fasta", rows), aligned=True).added == 1


@pytest.mark.parametrize("include_mixed", [False, True])
def test_an_exported_vcf_has_the_counts_of_the_list_of_mutations(tmp_path, include_mixed):
    reference = GENOME[:299] + "CAAAAAAG" + GENOME[307:]
    changes = [{305: "-"}, {302: "T", 305: "-"}, {100: other_base(100)}, {100: "R" if GENOME[99] in "AG" else "Y"}, {}]
    rows = {f"s{number}": mutated(genome=reference, letters=letters) for number, letters in enumerate(changes)}
    with new_store(tmp_path / "a.db", tmp_path, {"virus": reference}) as store:
        store.load(write_fasta(tmp_path / "rows.fasta", rows), aligned=True)
        store.export_vcf(tmp_path / "all.vcf", include_mixed=include_mixed)
        listed = [(row["count"], row["covered"]) for row in store.mutations(include_mixed=include_mixed)]
    query = [program("bcftools"), "query", "-f", "[%GT]\n", tmp_path / "all.vcf"]
    lines = subprocess.check_output(query, text=True).split()
    assert [(line.count("1"), 5 - line.count(".")) for line in lines] == listed
    assert listed == [(2, 5) if include_mixed else (1, 4), (2, 5), (1, 5)]
