"""The names of a load's samples, from all its records together. Every sample here is simulated."""

import random
from collections import defaultdict
from itertools import product

import pytest

from mutstore.errors import UsageError
from mutstore.loaders.report import LoadError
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
from tests.loaders.vcf_builder import write_vcf
from tests.loading import read_sequences
from tests.needs import real_data

GENES = ["PB2", "PB1", "PA", "HA", "NP", "NA", "MP", "NS"]
SEGMENTS = {gene: random_bases(700 - 40 * number, seed=number + 5) for number, gene in enumerate(GENES)}
IRMA = {"HA": "A_HA_H1", "NA": "A_NA_N1"}
TITLE = "Influenza A virus ({strain}(H1N1)) segment {number} protein ({gene}) gene, complete cds"
# A header, and the name that it should give.
STYLES = {
    "name first": ("{strain}|{gene}", "{strain}"),
    "segment first": ("{gene}|{strain}|EPI{serial}", "{strain}"),
    "EpiFlu": ("EPI{serial}|{gene}|{strain}|EPI_ISL_{isolate}|A_/_H1N1", "{strain}|EPI_ISL_{isolate}|A_/_H1N1"),
    "EpiFlu with lengths": ("{strain}|EPI_ISL_{isolate}|{gene}|{length}", "{strain}|EPI_ISL_{isolate}"),
    "IRMA's numbers": ("P{isolate}_{number}", "P{isolate}"),
    "genes": ("P{isolate}_{gene}", "P{isolate}"),
    "both": ("P{isolate}|{number}|{gene}", "P{isolate}"),
    "both with underscores": ("P{isolate}_{number}_{gene}", "P{isolate}"),
    "IRMA's genes": ("{strain}_{irma}", "{strain}"),
    "iVar": ("Consensus_P{isolate}_{gene}_threshold_0.75_quality_20", "P{isolate}"),
    "GenBank": ("PP{serial}.1 " + TITLE, "{strain}"),
    "NCBI Virus": ("PP{serial}.1 |" + TITLE + "|{length}", "{strain}"),
    "BV-BRC": ("accn|PP{serial}   " + TITLE + "   [Influenza A virus {strain} | 11320.{serial}]", "{strain}"),
}


def filled(style, isolate, gene="HA"):
    number = GENES.index(gene) + 1
    return style.format(
        strain=f"A/New York/{isolate}/2024",
        isolate=isolate,
        gene=gene,
        number=number,
        serial=123400 + 10 * isolate + number,
        length=len(SEGMENTS[gene]),
        irma=IRMA.get(gene, f"A_{gene}"),
    )


def isolates(tmp_path, style, numbers=(1, 2)):
    records = {filled(style, isolate, gene): SEGMENTS[gene] for isolate in numbers for gene in GENES}
    return write_fasta(tmp_path / "all.fasta", records)


def names(store):
    return sorted(row["sample"] for row in store.samples())


def dates(store):
    return {row["sample"]: str(row["date"] or "") for row in store.samples()}


@pytest.fixture
def flu(tmp_path):
    with new_store(tmp_path / "flu.db", tmp_path, SEGMENTS) as store:
        yield store


@pytest.fixture
def store(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        yield store


def load_segments(store, tmp_path, *records, file="all.fasta", **options):
    """Each record is a header and a gene."""
    return store.load(write_fasta(tmp_path / file, [(header, SEGMENTS[gene]) for header, gene in records]), **options)


def real_segments():
    """By gene, the accession and the bases of an H1N1 reference."""
    files = {gene: read_sequences(real_data(f"flu-h1n1pdm/{gene.lower()}/reference.fasta")) for gene in GENES}
    return {gene: (header.split()[0], bases) for gene, file in files.items() for header, bases in file.items()}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("is_real", "file_name"),
    [
        (True, "all"),
        (False, "all"),
        pytest.param(True, "{gene}", marks=pytest.mark.long),
        pytest.param(True, "isolate{isolate}", marks=pytest.mark.long),
        pytest.param(True, "isolate{isolate}_{gene}", marks=pytest.mark.long),
    ],
)
def test_eight_segments_are_one_sample_and_a_combination_across_them_is_right(tmp_path, style, is_real, file_name):
    header, name = STYLES[style]
    segments = real_segments() if is_real else {gene: (gene, bases) for gene, bases in SEGMENTS.items()}
    carriers, missing = {"HA": {1, 2, 3, 7}, "NA": {2, 3, 4}}, (7, "NA")
    pairs = [pair for pair in product(range(1, 8), GENES) if pair != missing]
    random.Random(1).shuffle(pairs)
    files = defaultdict(list)
    for isolate, gene in pairs:
        bases = mutated(*([200] if isolate in carriers.get(gene, ()) else []), genome=segments[gene][1])
        files[tmp_path / f"{filled(file_name, isolate, gene)}.fasta"].append((filled(header, isolate, gene), bases))
    paths = [write_fasta(path, records) for path, records in files.items()]
    with new_store(tmp_path / "flu.db", tmp_path, dict(segments[gene] for gene in sorted(GENES))) as store:
        assert not store.load(*paths, workers=1).rejected
        assert names(store) == [filled(name, isolate) for isolate in range(1, 8)]
        both = " & ".join(f"{contig}:{substitution(200, bases)}" for contig, bases in map(segments.get, carriers))
        assert [cells[:3] for cells in counts(store, both).values()] == [(2, 6, 7)]
        assert store.load(*paths, workers=1).unchanged == 7


def test_numbers_on_one_contig_are_samples(flu, tmp_path):
    load_segments(flu, tmp_path, *((f"P7_{number}", "HA") for number in range(1, 9)))
    assert names(flu) == [f"P7_{number}" for number in range(1, 9)]


@pytest.mark.parametrize("header", ["P7_{n}_{gene}", "P7|{n}|{gene}", "P7_{n}"])
def test_a_number_on_several_contigs_is_a_sample(flu, tmp_path, header):
    load_segments(flu, tmp_path, *((header.format(n=n, gene=gene), gene) for n in (4, 6) for gene in ("HA", "NA")))
    assert [name[-1] for name in names(flu)] == ["4", "6"]


def test_a_header_on_several_contigs_marks_no_segment(flu, tmp_path):
    load_segments(flu, tmp_path, *((swab, gene) for swab in ("P7_NP", "P7_NS") for gene in ("HA", "NA")))
    assert names(flu) == ["P7_NP", "P7_NS"]


def test_the_name_of_another_segment_marks_none(flu, tmp_path):
    records = [("PA_s12", "HA"), ("NS_s12", "NA"), ("P8_NP", "HA"), ("P8_M", "HA"), ("P9_HA", "HA"), ("P9_M", "MP")]
    load_segments(flu, tmp_path, *records)
    assert sorted(names(flu)) == ["NS_s12", "P8_M", "P8_NP", "P9", "PA_s12"]


def test_a_sheet_may_list_a_cohorts_columns_as_they_are_written(flu, tmp_path):
    dates = {"/run/P6.sorted.bam": "2024-01-01", "P7_NP": "2024-01-02", "P7_OP": "2024-01-03"}
    base = SEGMENTS["HA"][9]
    calls = write_vcf(tmp_path / "calls.vcf", [f"HA 10 {base} {'C' if base == 'A' else 'A'} . . GT 1 0 1"], list(dates))
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("sample,date\n" + "".join(f"{name},{date}\n" for name, date in dates.items()))
    flu.load(calls, metadata=sheet, workers=1)
    assert {row["sample"]: str(row["date"]) for row in flu.samples()} == dict(
        zip(["P6", "P7", "P7_OP"], dates.values(), strict=True)
    )


def test_a_lone_numbered_segment_follows_the_others_and_the_store(flu, tmp_path):
    load_segments(flu, tmp_path, ("P7_4", "HA"), ("P7_6", "NA"), ("P8_4", "HA"))
    load_segments(flu, tmp_path, ("P8_6", "NA"))
    load_segments(flu, tmp_path, ("P9_6", "NA"))
    assert names(flu) == ["P7", "P8", "P9_6"]


@pytest.mark.parametrize(
    ("records", "pattern", "expected"),
    [
        ([("S_1", "HA"), ("S_2", "NA")], ".*", ["S_1", "S_2"]),
        ([("S_1", "HA"), ("S_2", "NA")], "(.*)_", ["S"]),
        ([("A/Ohio/1/2024|egg|HA", "HA"), ("A/Ohio/1/2024|cell|NA", "NA")], r"[^|]*", ["A/Ohio/1/2024"]),
        ([("A/Ohio/1/2024|HA|EPI1", "HA"), ("A/Ohio/1/2024|HA|EPI2", "HA")], r"EPI\d", ["EPI1", "EPI2"]),
        ([("P7|PP123456|HA", "HA"), ("P7|PP123457|NA", "NA")], r"P\d", ["P7"]),
    ],
)
def test_two_readings_are_refused_until_a_pattern_settles_them(flu, tmp_path, records, pattern, expected):
    with pytest.raises(LoadError) as refusal:
        load_segments(flu, tmp_path, *records)
    assert ["`name_pattern=`" in rejection.reason for rejection in refusal.value.report.rejected] == [True, True]
    load_segments(flu, tmp_path, *records, name_pattern=pattern)
    assert names(flu) == expected


def test_two_passages_of_a_strain_stay_apart(flu, tmp_path):
    load_segments(flu, tmp_path, *((f"A/Ohio/1/2024|{p}|{gene}", gene) for p in ("egg", "cell") for gene in GENES))
    assert names(flu) == ["A/Ohio/1/2024|cell", "A/Ohio/1/2024|egg"]


def test_an_unknown_mark_is_pointed_out(flu, tmp_path):
    report = load_segments(flu, tmp_path, ("P7 spike", "HA"), ("P7 enzyme", "NA"))
    assert any("no sample has more than one" in note and "`name_pattern=`" in note for note in report.notes)


def test_a_bad_pattern_is_refused(store, tmp_path):
    with pytest.raises(UsageError, match="not a regular expression"):
        store.load(write_fasta(tmp_path / "a.fasta", {"P7": GENOME}), name_pattern="(")


def test_headers_that_name_only_segments_take_the_files_name(flu, tmp_path):
    records = {"A_HA_H3": SEGMENTS["HA"], "A_NA_N2": SEGMENTS["NA"]}
    flu.load(*(write_fasta(tmp_path / f"{name}.fasta", records) for name in ("P7", "P8")))
    assert names(flu) == ["P7", "P8"]
    assert [cells[1] for cells in counts(flu, f"NA:{substitution(200, SEGMENTS['NA'])}").values()] == [2]


def test_files_that_name_only_segments_cannot_be_joined_into_one(flu, tmp_path):
    with pytest.raises(LoadError) as refusal:
        load_segments(flu, tmp_path, *[("A_HA_H3", "HA"), ("A_NA_N2", "NA")] * 2)
    assert "names no sample" in refusal.value.report.rejected[0].reason


def test_the_references_name_is_a_placeholder_only_where_no_record_has_another(store, tmp_path):
    store.load(*(write_fasta(tmp_path / f"P{n}.fa", {"virus": mutated(100 * n)}) for n in (1, 2)))
    store.load(write_fasta(tmp_path / "download.fa", {"virus": GENOME, "Q1": GENOME}))
    assert names(store) == ["P1", "P2", "Q1", "virus"]


def test_a_nextclade_table_names_the_samples_as_its_fasta_does(store, tmp_path):
    rows = [("Consensus_P7_threshold_0.75_quality_20", substitution(100)), ("P8/ARTIC/medaka virus", "")]
    columns = ("seqName", "substitutions", "missing", "alignmentStart", "alignmentEnd")
    table = write_sheet(tmp_path / "nextclade.tsv", [(*row, "", 1, 3000) for row in rows], columns)
    store.load(table, metadata=write_sheet(tmp_path / "sheet.tsv", [("P7", "2024-01-02"), ("P8", "2024-02-03")]))
    assert dates(store) == {"P7": "2024-01-02", "P8": "2024-02-03"}


def test_a_decorated_row_gets_its_samples_coverage(store, tmp_path):
    rows = [(f"{name}/ARTIC/medaka", substitution(100), "") for name in ("P7", "P8")]
    table = write_sheet(tmp_path / "nextclade.tsv", rows, ("seqName", "substitutions", "deletions"))
    for name, end in (("P7", 3000), ("P8", 500)):
        (tmp_path / f"{name}.bed").write_text(f"virus\t0\t{end}\n")
    store.load(table, coverage=[tmp_path / "P7.bed", tmp_path / "P8.bed"])
    assert [cells[:3] for cells in counts(store, substitution(900)).values()] == [(0, 1, 2)]


def cohort(path, *columns):
    header = "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *columns])
    record = f"virus\t100\t.\t{GENOME[99]}\t{other_base(100)}\t.\tPASS\t.\tGT" + "\t1" * len(columns)
    meta = '##fileformat=VCFv4.2\n##contig=<ID=virus>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">'
    path.write_text(f"{meta}\n{header}\n{record}\n")
    return path


def test_a_cohort_stored_under_its_bams_paths_is_not_counted_again(store, tmp_path):
    vcf, columns = tmp_path / "all.vcf", ["bams/P7.bam", "bams/P8.bam"]
    store.load(cohort(vcf, *columns), **AS_WRITTEN)
    assert store.load(vcf).unchanged == 2
    assert store.load(cohort(vcf, *columns, "bams/P9.bam")).added == 1
    assert {row["sample"] for row in store.file_samples()} == set(names(store)) > set(columns)


GISAID = ["hCoV-19/Peru/AB-1/2021|EPI_ISL_1|2021-03-15", "hCoV-19/Costa Rica/AB-2/2021|EPI_ISL_2|2021-04-15"]


@pytest.mark.parametrize(
    ("headers", "column", "ids"),
    [
        (GISAID, "Virus name", ["hCoV-19/Peru/AB-1/2021", "hCoV-19/Costa Rica/AB-2/2021"]),
        (GISAID, "gisaid_epi_isl", ["EPI_ISL_1", "EPI_ISL_2"]),
        (["OK091006.1 A virus", "OK091007.2 |A virus|Peru"], "Accession", ["OK091006", "OK091007"]),
        (["OK091006", "OK091007"], "Accession", ["OK091006.1", "OK091007.2"]),
        (["accn|OK091006   A virus   [A virus | 11.1]", "ENA|OK091007|OK091007.1 A"], "id", ["OK091006", "OK091007"]),
        (["P7|Peru", "P8"], "sample", ["P7", "P8"]),
    ],
)
def test_a_sheet_may_hold_any_field(store, tmp_path, headers, column, ids):
    rows = [("Peru", ids[1], "2021-04-15"), ("Chile", ids[0], "2021-03-15")]
    sheet = write_sheet(tmp_path / "sheet.tsv", rows, ("country", column, "Collection date"))
    report = store.load(write_fasta(tmp_path / "a.fasta", dict.fromkeys(headers, GENOME)), metadata=sheet)
    assert dates(store) == dict(zip(headers, ["2021-03-15", "2021-04-15"], strict=True))
    assert not report.without_sample


def test_a_date_a_place_or_another_version_is_no_id(store, tmp_path):
    headers = ["P7|Peru|2021-03-15", "P8|Chile|2021-04-15", "OK091006.2", "Q.1"]
    rows = [("P7", "Peru", "2021-03-15"), ("P9", "Chile", "2021-04-15"), ("OK091006.1", "", "2020"), ("Q", "", "2020")]
    sheet = write_sheet(tmp_path / "sheet.tsv", rows, ("sample", "country", "date"))
    report = store.load(write_fasta(tmp_path / "a.fasta", dict.fromkeys(headers, GENOME)), metadata=sheet)
    assert sorted(report.without_metadata) == sorted(headers[1:])


@pytest.mark.parametrize("id_column", ["Accession", "Isolate"])
def test_a_sheet_with_a_row_for_each_segment_gives_what_they_share(flu, tmp_path, id_column):
    rows = [
        (filled("PP{serial}" if id_column == "Accession" else "{strain}", isolate, gene), gene, "USA", date)
        for isolate in (1, 2)
        for gene in GENES
        for date in ["2024-02-02" if (isolate, gene) == (2, "NS") else "2024-01-01"]
    ]
    sheet = write_sheet(tmp_path / "sheet.tsv", rows, (id_column, "Segment", "Country", "Collection_Date"))
    report = flu.load(isolates(tmp_path, STYLES["GenBank"][0]), metadata=sheet)
    (sample,) = flu.samples()
    assert (sample["sample"], str(sample["date"]), sample["Country"]) == ("A/New York/1/2024", "2024-01-01", "USA")
    assert not sample.get("Segment")
    assert {rejection.sample for rejection in report.rejected} == {"A/New York/2/2024"}


AS_WRITTEN = {"name_pattern": "^[^/].*"}  # whole headers, as release 1 named samples


@pytest.mark.parametrize("style", ["name first", "IRMA's numbers", "GenBank", "EpiFlu with lengths"])
def test_segments_stored_under_whole_headers_are_not_counted_again(flu, tmp_path, style):
    fasta = isolates(tmp_path, STYLES[style][0])
    flu.load(fasta, **AS_WRITTEN)
    before = names(flu)
    report = flu.load(fasta)
    assert (len(before), report.unchanged, report.rejected, names(flu)) == (16, 16, [], before)

    flu.withdraw(*before, reason="renamed")
    with pytest.raises(LoadError):
        flu.load(fasta)
    assert flu.load(fasta, replace=True).added == 2
    assert flu.load(fasta).unchanged == 2


def test_a_stored_name_still_finds_its_row_and_its_further_segments(flu, tmp_path):
    load_segments(flu, tmp_path, ("P7_HA", "HA"), **AS_WRITTEN)
    sheet = write_sheet(tmp_path / "sheet.tsv", [("P7", "2024-01-02")])
    load_segments(flu, tmp_path, ("P7_HA", "HA"), ("P7_NA", "NA"), metadata=sheet, replace=True)
    assert dates(flu) == {"P7_HA": "2024-01-02"}


def test_a_stored_placeholder_is_only_the_sample_that_it_came_from(store, tmp_path):
    files = [write_fasta(tmp_path / f"P{n}.fa", {"virus": mutated(100 * n)}) for n in (1, 2)]
    store.load(files[1], sample="virus")
    report = store.load(*files)
    assert (report.added, report.unchanged, names(store)) == (1, 1, ["P1", "virus"])


@pytest.mark.parametrize(
    ("column", "stored_as"),
    [("bams/P7.sorted.bam", "bams/P7.sorted.bam"), ("Sample1", "Sample1"), ("unknown", "P7.calls")],
)
def test_a_vcf_stored_under_its_column_or_its_files_name_is_not_counted_again(store, tmp_path, column, stored_as):
    vcf = cohort(tmp_path / "P7.calls.vcf", column)
    store.load(vcf, sample=stored_as, assume_covered=True)
    assert [row["sample"] for row in store.load(vcf, dry_run=True).plan] == [stored_as]
    assert store.load(vcf, assume_covered=True).unchanged == 1
    assert names(store) == [stored_as]
