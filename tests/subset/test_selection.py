"""The five ways to select samples, among simulated files and loaded genomes."""

import pytest

import mutstore
from mutstore import MutstoreError, UsageError
from mutstore.engine.progress import SILENT
from mutstore.files.upload import upload_files
from mutstore.query.selection import Selection
from mutstore.subset.plan import SubsetPlan
from mutstore.subset.selection import select_samples
from mutstore.subset.submission import with_filter_warnings
from tests.builders import GENOME, mutated, new_store, substitution, write_fasta, write_sheet
from tests.store.inside import backend_of, snapshot_of
from tests.subset.jobs import cli, write_vcf


@pytest.fixture(scope="module")
def database(new_address, tmp_path_factory):
    folder = tmp_path_factory.mktemp("choosing")
    genomes = {"g1 first": mutated(100), "g2": mutated(200), "hCoV|3": mutated(100), "gone": GENOME}
    rows = [("g1", "2021-01-05", "icu", 20), ("g2", "2021-02", "er", 31), ("hCoV|3", "2021-03-01", "er", "NA")]
    sheet = write_sheet(folder / "loaded.tsv", [*rows, ("gone", "2021", "icu", 9)], ("sample", "date", "Site", "Ct"))
    wards = [("A", 1), ("B", 2), ("C", 1), ("g1", 1), ("gone", 1)]
    with new_store(new_address(), folder, {"chr1": GENOME}) as database:
        database.load(write_fasta(folder / "genomes.fasta", genomes), metadata=sheet, workers=1)
        database.withdraw("gone", reason="a test")
        files = {"ba1.vcf": "BA", "ba2.vcf": "BA", "c.vcf": "C"}
        database.upload(*(write_vcf(folder / file, names, {10: ["0/1"] * len(names)}) for file, names in files.items()))
        database.upload(write_sheet(folder / "wards.tsv", wards, ("#Sample_ID", "Ward")))
        yield database


def chosen(database, **mode):
    choice = select_samples(snapshot_of(database), **mode)
    return {file.name: selected for file, selected in choice.sources}, choice.built, " ".join(choice.warnings)


def test_named_samples_are_found_in_their_files_in_column_order(database):
    assert chosen(database, samples=[" A, ,B", "A"]) == ({"ba1.vcf": ["B", "A"], "ba2.vcf": ["B", "A"]}, [], "")
    assert chosen(database, samples=["C,gone"]) == ({"c.vcf": ["C"]}, [], "Left out, since they are withdrawn: gone.")
    assert chosen(database, samples=["g1,C"])[:2] == ({"c.vcf": ["C"]}, ["g1 first"])


def test_an_accent_may_be_written_apart_from_its_letter(tmp_path):
    with mutstore.init(tmp_path / "mutstore.db") as database:
        database.upload(write_vcf(tmp_path / "a.vcf", ["S\xe94"], {10: ["0/1"]}))
        assert chosen(database, samples=["Se\u03014"])[0] == {"a.vcf": ["S\xe94"]}


def test_all_samples_leaves_out_the_withdrawn(database):
    sources, built, warnings = chosen(database, all_samples=True)
    assert (list(sources), built) == (["ba1.vcf", "ba2.vcf", "c.vcf"], ["g1 first", "g2", "hCoV|3"])
    assert "./. at a site that only a stored file lists" in warnings


@pytest.mark.parametrize(
    ("mode", "error", "cause"),
    [
        (
            {},
            UsageError,
            "Sample selection is required.*`tsv_filter=`, `samples=`, `samples_file=`, `all_samples=True`",
        ),
        ({"tsv_filter": "", "all_samples": True}, UsageError, "Use only one of `tsv_filter=`"),
        ({"samples": [" , "]}, UsageError, "`samples=` has no sample id"),
        ({"samples": ["A,x,a,gone"]}, MutstoreError, r"x, a\..*as in A.*file_samples"),
        ({"tsv_filter": "", "metadata_tsv_name": "no.tsv"}, MutstoreError, "no table named 'no.tsv'"),
        ({"tsv_filter": "", "metadata_tsv_name": "c.vcf"}, MutstoreError, "and no VCF"),
    ],
)
def test_a_bad_selection_is_refused(database, mode, error, cause):
    with pytest.raises(error, match=cause):
        chosen(database, **mode)


def test_a_samples_file(database, tmp_path):
    def from_file(text):
        (path := tmp_path / "ids.txt").write_bytes(text.encode())
        return chosen(database, samples_file=path)

    assert from_file("\ufeff# ids, of mine\r\n C\t\r\n\r\nhCoV|3\r\nC")[:2] == ({"c.vcf": ["C"]}, ["hCoV|3"])
    assert "only one sample id" in from_file("C\n")[2]
    for text, cause in {
        "A,B\nA;B\nC\nA\tB\nA|B\n": r"Invalid `samples_file=` format \(line 1: .*line 2: .*line 4: [^;]*\)",
        "Sample_ID\nA\n": "unknown to the project: Sample_ID",
        "# none\n": "`samples_file=` has no sample id",
    }.items():
        with pytest.raises(MutstoreError, match=cause):
            from_file(text)


def test_where_selects_loaded_samples_and_says_whom_it_cannot_see(database):
    sources, built, warnings = chosen(database, where=Selection(where=substitution(100)))
    assert (sources, built) == ({}, ["g1 first", "hCoV|3"])
    assert "cannot select 3 samples of the stored files: A, B, C" in warnings
    assert chosen(database, where=Selection(where="Site=icu", as_of=1))[1] == ["g1 first"]
    assert chosen(database, where=Selection(where="Site=icu", as_of=1), include_withdrawn=True)[1] == [
        "g1 first",
        "gone",
    ]


def test_without_a_table_the_filter_reads_the_loaded_metadata(database):
    for text, names in {"Site:er": ["g2", "hCoV|3"], "Ct:<30": ["g1 first"], "date:2021-02": ["g2"]}.items():
        assert list(database.query_tsv(text).rows()) == [(name, None) for name in names]


def test_the_dry_run_lists_samples_and_files_and_queues_nothing(database):
    words = ["query", "tsv", "--metadata-tsv-name", "wards.tsv"]
    summary = "Unique sample ids (3): A, C, g1 first\nUnique VCF files (3): ba1.vcf, ba2.vcf, c.vcf\n"
    pairs = "sample\tfile\nA\tba1.vcf\nA\tba2.vcf\nC\tc.vcf\ng1 first\t\n"
    done = cli(database, *words, "Ward:1")
    assert done.stdout == summary
    assert "withdrawn samples select nobody: gone" in done.stderr
    assert cli(database, *words, "Ward:1", "--show-sample-results").stdout == pairs + summary
    assert cli(database, *words, "Ward:1", "--format", "tsv").stdout == pairs
    assert cli(database, *words, "Ward:3").stdout == "No samples match the filter.\n"
    assert not list(database.tasks())


def test_the_newest_version_of_the_default_table_is_read(tmp_path):
    with mutstore.init(tmp_path / "mutstore.db") as database:
        database.upload(write_vcf(tmp_path / "ab.vcf", "AB", {10: ["0/1", "0/0"]}))
        with pytest.raises(MutstoreError, match=r"no table named 'sample_metadata\.tsv'"):
            database.query_tsv("")
        for name in "AB":
            database.upload(write_sheet(tmp_path / "sample_metadata.tsv", [(name, "icu")], ("#Sample_ID", "Site")))
            assert list(database.query_tsv("Site:icu").rows()) == [(name, "ab.vcf")]


def test_files_that_share_a_callers_word_for_the_sample_draw_a_warning(tmp_path):
    with new_store(tmp_path / "store.db", tmp_path, {"chr1": GENOME}) as database:
        columns = {"a.vcf": "sample", "b.vcf": "sample", "c.vcf": "C", "d.vcf": "C"}
        paths = [write_vcf(tmp_path / name, [column], {10: ["1"]}) for name, column in columns.items()]
        notes = [" ".join(upload_files(backend_of(database), [path], SILENT)[1]) for path in paths]
        assert ["for one sample" in note for note in notes] == [False, True, False, False]
        assert "a.vcf, b.vcf each call their sample 'sample'" in chosen(database, samples=["sample"])[2]
        assert not chosen(database, samples=["C"])[2]


@pytest.mark.parametrize(
    ("sample", "command", "warns"),
    [("g2", "view -i 'QUAL>30'", True), ("g2", "view -s; view -i FMT/DP>9", True),
     ("g2", "view -e 'QUAL<30'", False), ("C", "view -i 'QUAL>30'", False)],
)  # fmt: skip
def test_asking_built_samples_for_a_value_that_they_lack_warns(database, sample, command, warns):
    plan = with_filter_warnings(SubsetPlan(select_samples(snapshot_of(database), samples=[sample]), command, False))
    assert any("have no QUAL" in warning for warning in plan.choice.warnings) == warns
