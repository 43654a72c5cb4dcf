"""Controls are kept, but never counted. All data is simulated."""

import pytest

import mutstore
from mutstore.formats.control_marks import kind_by_name, kinds_by_name, kinds_by_sheet, telling_cells
from mutstore.subset.runner import inputs_of
from mutstore.subset.selection import select_samples
from tests.builders import (
    GENOME,
    counts,
    mutated,
    new_store,
    other_base,
    parsed,
    run,
    substitution,
    write_fasta,
    write_sheet,
)

SITE = substitution(100)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("negative", "NTC|ntc2|NTC-1|run42_NTC|NTC_plate2_S96|neg_ctrl|NegCtrl|Negative-Control_2|blank|Blank_S3"),
        ("negative", "water|H2O|NEG|no template control|extraction blank 2|Leeds negative control"),
        ("positive", "POS_CTRL|PosControl1|Positive control|control-positive"),
        ("", "PC1|NC1|pos1|control|Blankenship|Blank_J|P12_neg|12-neg|Negash|wastewater|Waterloo-3|water_siteA"),
        ("negative", "NTC-2021-07|NEG_run123|Blank_S103_L001|neg_ctrl_20210704|water control 2|Field_Blank_0412"),
        ("", "NEG-2021-07|NEG123|Blank_1957|Water-21-07-03|Water_Well_3|Water_Control_Plant_1|Flood_control_water"),
        ("", "USA/NTC-12/2021|ANTC1|SNTC|Montenegro-control|deposit_ctrl|hCoV-19/env/water/2020"),
    ],
)
def test_names(kind, names):
    assert {name: kind_by_name(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), kind)


def test_a_series_of_waters_is_no_set_of_controls():
    names = [*(f"Water-{number}" for number in range(8)), "NTC"]
    assert kinds_by_name(names, 9) == ({"NTC": "negative"}, names[:8])


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("control", ["negative", "positive", "", "", "no"], ["negative", "positive", None, None, ""]),
        ("Sample Type", ["NTC", "positive control", "swab", "water"], ["negative", "positive", None, None]),
        ("type", ["negative", "positive", "swab", "swab", "swab"], ["negative", "positive", None, None, None]),
        ("type", ["positive", "positive", "negative", "blank"], [None, None, None, "negative"]),
        ("result", ["positive", "negative", "", "", ""], [None] * 5),
        ("type", ["case", "case", "case", "control"], ["", "", "", None]),
        ("is_control", ["yes", "no", "no"], ["unspecified", "", ""]),
        ("control", ["NTC-1"] * 4, [None] * 4),
        ("control", ["negative"] * 4, [None] * 4),
        ("negative_control", ["yes"] * 4, [None] * 4),
        ("ntc", ["1", "2", "2", "3"], [None] * 4),
        ("control", ["1"] * 4 + ["0"] * 8, [None] * 4 + [""] * 8),
        ("type", ["control"] * 4 + ["COVID"] * 20, [None] * 24),
        ("type", ["control"] * 4 + ["swab"] * 44, ["unspecified"] * 4 + [None] * 44),
        ("type", ["negative", "positive", "inconclusive", "", ""], [None] * 5),
        ("type", ["negative"], [None]),
        ("sample_type", ["influent", "field blank"], [None, "negative"]),
    ],
)
def test_cells(column, values, expected):
    cells = {f"s{number}": telling_cells({column: value}) for number, value in enumerate(values)}
    kinds = kinds_by_sheet(cells, len(values))
    assert [kinds.get(name) for name in cells] == expected


def run_file(folder, name, patients, **controls):
    return write_fasta(folder / f"{name}.fasta", {patient: mutated(100) for patient in patients} | controls)


def test_a_sheet_filled_down_loses_no_patient_and_counts_no_control(tmp_path):
    patients = ["a", "b", "c", "NEG-2021-07"]
    rows = [(name, "2021-03-01", "wastewater", "yes") for name in (*patients, "NTC")]
    sheet = write_sheet(tmp_path / "s.tsv", rows, ("sample", "date", "sample_type", "negative_control"))
    with new_store(tmp_path / "store.db", tmp_path) as store:
        assert store.load(run_file(tmp_path, "1", patients, NTC=GENOME), metadata=sheet).controls == {"NTC": "negative"}
        store.revise("NTC", set={"type": "clinical"})
        assert counts(store, SITE) == {"all": (4, 4, 4, 0)}
        notes = store.load(run_file(tmp_path, "2", ["d", "Water_Well_3"])).notes
        assert any("may mean controls: Water_Well_3." in note for note in notes)


def test_no_answer_counts_a_control(new_address, tmp_path):
    with new_store(address := new_address(), tmp_path) as store:
        fasta = run_file(tmp_path, "run", "ab", c=GENOME, NTC=mutated(100, 200), well9=mutated(100), blank=GENOME)
        kinds = {"a": "", "b": "", "c": "", "NTC": "", "well9": "positive", "blank": "no"}
        rows = [(name, "2021-03-01", kind) for name, kind in kinds.items()]
        report = store.load(fasta, metadata=write_sheet(tmp_path / "s.tsv", rows, ("sample", "date", "control")))
        assert report.controls == {"NTC": "negative", "well9": "positive"}

        def check(carriers, total, **options):
            for way in ({"index": False}, {}, {"where": "date=2021"}):
                assert counts(store, SITE, **way, **options) == {"all": (carriers, total, total, 0)}
            assert store.info(**options)["samples"] == len(store.samples(**options)) == total

        check(2, 4)
        assert {row["sample"] for row in store.export()} == {"a", "b"}
        assert {row["sample"] for row in store.export(controls=True)} == {"NTC", "well9"}
        assert [row["sample"] for row in store.samples(controls=True, where=SITE)] == ["NTC", "well9"]
        assert [row["mutation"] for row in store.mutations(min_frequency=0)] == [SITE]
        carriers = parsed(run("--store", address, "sql", "SELECT sample FROM mutations").stdout)
        assert {row["sample"] for row in carriers} == {"a", "b"}
        assert (store.info()["controls"], store.show("NTC")["control"]) == (2, "negative")
        if address.startswith("cassandra"):
            listed = store.cql("SELECT name FROM samples_by_date WHERE year = 2021 AND precision = 'day'")
            assert sorted(row["name"] for row in listed) == ["a", "b", "blank", "c"]

        store.revise("a", control="negative")
        check(1, 3)
        assert [(row["sample"], row["what"], row["after"]) for row in store.diff(1, 2)] == [
            ("a", "control", "negative")
        ]
        store.revise("NTC", set={"control": "no"})
        store.revise("a", date="2021-04-01")
        check(2, 4)
        check(1, 3, as_of=2)
        assert not store.verify()
        store.withdraw(where="control=positive", reason="expired")
        store.purge("NTC", reason="a test")
        check(1, 3)
        assert not store.verify()
        mutstore.copy(address, target := new_address())
    with mutstore.open(target) as store:
        check(1, 3)
        assert store.show("a")["control"] == "negative"
        assert not store.verify()


@pytest.mark.parametrize("replace", [False, True])
def test_each_run_keeps_its_own_control(tmp_path, replace):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        runs = [
            run_file(tmp_path, "1", "abc", NTC="N" * 3000),
            run_file(tmp_path, "2", "def", NTC="N" * 3000),
            run_file(tmp_path, "3", "fgh", NTC=mutated(100)),
        ]
        reports = [store.load(one, replace=replace) for one in runs]
        assert [list(report.controls) for report in reports] == [["NTC"], ["NTC~2"], ["NTC~3"]]
        assert not any(report.rejected or report.replaced for report in reports)
        assert [store.load(one, replace=replace).unchanged for one in runs] == [4, 4, 4]
        assert [store.show(name)["share_read"] for name in ("NTC", "NTC~3")] == [0, 1]


def test_the_controls_of_two_runs_in_one_load(tmp_path):
    for one in ("run1", "run2"):
        (tmp_path / "all" / one).mkdir(parents=True)
        run_file(tmp_path / "all" / one, "consensus", [f"{one}a", f"{one}b"], NTC="N" * 3000)
    with new_store(tmp_path / "store.db", tmp_path) as store:
        assert list(store.load(tmp_path / "all").controls) == ["NTC~run1", "NTC~run2"]
        assert store.load(tmp_path / "all").unchanged == 6


VCF = "##fileformat=VCFv4.2\n##contig=<ID=virus,length=3000>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO"


@pytest.mark.parametrize(("suffix", "text"), [("fastq", ""), ("vcf", f"{VCF}\n")])
def test_each_folder_has_a_file_of_its_control(tmp_path, suffix, text):
    for day, patient in zip(("monday", "tuesday"), "ab", strict=True):
        (folder := tmp_path / "all" / day).mkdir(parents=True)
        for name in (f"P{patient}1", "NTC"):
            (folder / f"{name}.{suffix}").write_text(text)
    with new_store(tmp_path / "store.db", tmp_path) as store:
        assert sorted(store.load(tmp_path / "all", assume_covered=suffix == "vcf").controls) == [
            "NTC~monday",
            "NTC~tuesday",
        ]


@pytest.mark.parametrize("in_folder", [False, True])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        *((suffix, "") for suffix in ("fastq", "fasta", "vcf", "bam")),
        ("fasta", ">NTC\n"),
        ("fasta", ">Consensus_NTC.consensus_threshold_0.75_quality_20\nNNNN\n"),
        ("sam", "@HD\tVN:1.6\n@SQ\tSN:virus\tLN:3000\n"),
        ("vcf", f"{VCF}\n"),
        ("vcf", f"{VCF}\tFORMAT\tNTC\n"),
        ("tsv", "REGION\tPOS\tREF\tALT\tALT_FREQ\tTOTAL_DP\n"),
    ],
)
def test_an_empty_control_loads(tmp_path, suffix, text, in_folder):
    (folder := tmp_path / "run").mkdir()
    files = [write_fasta(folder / "a.consensus.fasta", {"a": mutated(100)}), folder / f"NTC.{suffix}"]
    files[1].write_text(text)
    with new_store(tmp_path / "store.db", tmp_path) as store:
        report = store.load(folder if in_folder else files, strict=True)
        assert report.controls == {"NTC": "negative"}
        assert counts(store, SITE) == {"all": (1, 1, 1, 0)}


def test_the_sheet_makes_an_empty_record_a_control(tmp_path):
    sheet = write_sheet(tmp_path / "s.tsv", [("a", "swab"), ("b", "swab"), ("c", "NTC")], ("sample", "type"))
    with new_store(tmp_path / "store.db", tmp_path) as store:
        report = store.load(run_file(tmp_path, "run", "a", b="NNNN", c="NNNN"), metadata=sheet)
        assert (report.controls, [record.sample for record in report.rejected]) == ({"c": "negative"}, ["b"])


def test_a_stored_vcf_has_no_column_of_a_control(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path) as store:
        for one in "12":
            record = f"virus\t100\t.\t{GENOME[99]}\t{other_base(100)}\t.\t.\t.\tGT\t1\t0\t1"
            (vcf := tmp_path / f"{one}.vcf").write_text(f"{VCF}\tFORMAT\ta{one}\tb{one}\tNTC\n{record}\n")
            store.load(vcf)
        assert sorted(row["sample"] for row in store.file_samples()) == ["a1", "a2", "b1", "b2"]
        assert counts(store, SITE) == {"all": (2, 4, 4, 0)}
        assert store.info()["controls"] == 2


def test_a_subset_of_all_samples_has_no_control(tmp_path):
    record = f"virus\t100\t.\t{GENOME[99]}\t{other_base(100)}\t.\t.\t.\tGT\t1\t0\t1\t1"
    (vcf := tmp_path / "run.vcf").write_text(f"{VCF}\tFORMAT\ta\tb\tc\tNTC\n{record}\n")
    with new_store(tmp_path / "store.db", tmp_path) as store:
        store.load(vcf)
        store.revise("c", control="positive")
        snapshot = store._snapshot()
        choice = select_samples(snapshot, all_samples=True)
        inputs = inputs_of(snapshot.store, snapshot.settings, choice, frozenset())
        assert [name for source in inputs for name in source.selected] == ["a", "b"]


def test_con_is_short_for_control_only_when_joined_to_its_side():
    names = ["NegCon", "PosCon1", "POS-CON-2021", "Negconsensus"]
    assert list(map(kind_by_name, names)) == ["negative", "positive", "", ""]
