"""What a notebook needs of the Python interface. The store is the demo's simulated outbreak."""

import pickle
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import mutstore
from mutstore.formats.table import ColumnarTable, Table
from tests.builders import run

REFERENCE = "ACGTTGCAAGGCTTAACCGGATCGATTACG" * 3


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run("demo", "--no-serve", "--dir", folder)
    return folder


@pytest.fixture(scope="module")
def outbreak(demo):
    with mutstore.open(demo / "mutstore.db") as store:
        yield store


@pytest.fixture(scope="module")
def mutation(outbreak):
    return max(outbreak.mutations(), key=lambda row: row["count"])["mutation"]


@pytest.fixture
def genomes(tmp_path):
    (tmp_path / "reference.fasta").write_text(f">c\n{REFERENCE}\n")
    (tmp_path / "genomes.fasta").write_text("".join(f">{name}\n{REFERENCE}\n" for name in ("1041", "1042", "b")))
    return tmp_path / "genomes.fasta"


@pytest.fixture
def store(new_address, genomes):
    with mutstore.init(new_address(), reference=genomes.with_name("reference.fasta")) as store:
        yield store


class Page(HTMLParser):
    """The text of each element, by its tag."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, ""])

    def handle_data(self, text):
        self.elements[-1][1] += text

    def texts(self, tag):
        return [text for name, text in self.elements if name == tag]


def test_a_table_has_as_many_rows_as_the_command_prints(demo, outbreak, mutation):
    questions = [
        (outbreak.frequency(mutation, by="month"), ["frequency", mutation, "--by", "month"]),
        (outbreak.mutations(), ["mutations"]),
        (outbreak.samples(), ["samples"]),
        (outbreak.export(), ["export"]),
        (outbreak.depth("1-50", type="bases"), ["depth", "1-50", "--type", "bases"]),
    ]
    for table, words in questions:
        printed = run(*words, "--format", "tsv", "--store", demo / "mutstore.db").stdout.splitlines()
        assert len(table) == len(printed) - 1 == len(table.to_pandas()) == sum(1 for _ in table) > 0
    assert outbreak.samples() and not outbreak.samples(date_to="1900")


@pytest.mark.parametrize("size", [0, 5, 1_000_001])
def test_counting_a_streamed_answer_does_not_read_it_twice_unless_it_is_huge(size):
    passes = []

    def rows():
        passes.append(1)
        return zip(range(size))

    table = Table({"n": int}, rows)
    assert len(list(table)) == len(table) == size
    assert len(passes) == (2 if size > 1_000_000 else 1)
    batches = table.to_arrow().to_batches()
    assert len(ColumnarTable({"n": int}, lambda: batches)) == size


def test_a_table_shows_its_first_rows_and_its_notes(outbreak, mutation):
    table = outbreak.frequency(mutation)
    page, (row,) = Page(table._repr_html_()), table
    assert page.texts("th") == list(table.columns) and page.texts("li") == table.notes
    assert page.texts("td")[list(table.columns).index("frequency")] == f"{row['frequency']:.4f}"
    assert page.texts("p") == [f"1 row, from version {table.version}."]
    assert Page(Table({"n": int}, list(zip(range(1500))))._repr_html_()).texts("p") == ["The first 20 of 1,500 rows."]
    endless = Page(Table({"n": int}, lambda: zip(range(10**15)))._repr_html_())
    assert endless.texts("p") == ["The first 20 rows."] and len(endless.texts("td")) == 20


def test_text_stays_text_in_a_notebook():
    odd = "<script>alert('x')</script> & <b>"
    page = Page(Table({odd: str}, [(odd,), (None,)], [odd])._repr_html_())
    assert (page.texts("th"), page.texts("td"), page.texts("li")) == ([odd], [odd, ""], [odd])
    assert not page.texts("script")


def test_a_frame_keeps_the_version_and_the_notes(outbreak, mutation, tmp_path):
    table = outbreak.frequency(mutation, as_of=1, min_fraction=0.1)
    frame = table.to_pandas()
    assert frame.attrs == {"version": 1, "notes": table.notes}
    assert any("`min_depth=`" in note for note in frame.attrs["notes"])
    frame.to_parquet(tmp_path / "kept.parquet")
    assert pd.read_parquet(tmp_path / "kept.parquet").attrs == frame.attrs


CHARTED = {
    "frequency": lambda store, mutation, **plot: store.frequency(mutation, by="month", **plot),
    "mutations": lambda store, _, **plot: store.mutations(**plot),
    "compare": lambda store, _, **plot: store.compare(a_to=sorted(row["date"] for row in store.samples())[50], **plot),
    "shares": lambda store, _, **plot: store.shares("site", by="month", **plot),
    "rising": lambda store, _, **plot: store.rising(**plot),
    "trajectory": lambda store, mutation, **plot: store.trajectory(mutation, **plot),
    "depth": lambda store, _, **plot: store.depth("1-200", **plot),
    "covered": lambda store, _, **plot: store.depth("1-200", by="month", **plot),
}


@pytest.mark.long_after(2)
@pytest.mark.parametrize("question", CHARTED)
def test_the_chart_of_a_table_is_the_one_that_plot_writes(outbreak, mutation, question, tmp_path):
    CHARTED[question](outbreak, mutation, plot=tmp_path / "plot.svg")
    chart = CHARTED[question](outbreak, mutation).chart()
    chart.save(tmp_path / "saved.svg")
    assert isinstance(chart, mutstore.Chart) and "vega-lite" in chart.to_dict()["$schema"]
    drawn = [(tmp_path / "plot.svg").read_text(), (tmp_path / "saved.svg").read_text(), chart._repr_svg_()]
    plotted, saved, inline = (list(ElementTree.fromstring(svg).itertext()) for svg in drawn)
    assert plotted == saved == inline and len(inline) > 5


def test_counts_resistance_and_coverage_have_charts_and_a_list_has_none(demo, outbreak):
    counts = outbreak.samples(by="month")
    assert sum(point["total"] for point in counts.chart().to_dict()["datasets"]["points"]) == sum(
        row["total"] for row in counts
    )
    assert "Samples by status" in outbreak.resistance().chart()._repr_svg_()
    assert "Mean depth" in mutstore.coverage(min(demo.rglob("*.[bs]am"))).chart()._repr_svg_()
    with pytest.raises(mutstore.UsageError, match="has no chart"):
        outbreak.samples().chart()


def test_an_answer_can_be_pickled(outbreak, mutation):
    table = outbreak.frequency(mutation)
    assert list(pickle.loads(pickle.dumps(table))) == list(table)


@pytest.mark.parametrize("sequence", [tuple, iter, np.array, pd.Series, pd.Index, pd.Categorical, dict.fromkeys])
def test_any_sequence_of_names_is_a_list(outbreak, sequence):
    mutations = [row["mutation"] for row in outbreak.mutations()][:2]
    samples = [row["sample"] for row in outbreak.samples()][:2]
    field = list(outbreak.samples().columns)[-1]
    table = outbreak.frequency(sequence(mutations), group_by=sequence([field]))
    assert list(table) == list(outbreak.frequency(mutations, group_by=[field]))
    assert {type(name) for name in table.columns} == {str}
    followed = outbreak.trajectory(sequence(mutations), samples=sequence(samples))
    assert list(followed) == list(outbreak.trajectory(mutations, samples=samples)) and len(followed) == 4


def test_files_and_thresholds_may_be_any_sequence_too(store, genomes, outbreak, tmp_path):
    assert store.load(pd.Series([genomes]), coverage=pd.Series([], dtype=str), aligned=True).added == 3
    assert [row["name"] for row in store.upload(pd.Series([genomes]))] == ["genomes.fasta"]
    assert store.download(np.array(["genomes.fasta"]), folder=tmp_path / "out") == [tmp_path / "out/genomes.fasta"]
    assert len(store.remove_files({"genomes.fasta"})) == len(store.restore_files(["genomes.fasta"])) == 1
    assert list(outbreak.depth("1-9", thresholds=np.array([1, 9]))) == list(outbreak.depth("1-9", thresholds=[1, 9]))


def test_names_may_be_whole_numbers_but_not_missing_or_a_whole_table(store, genomes):
    store.load(genomes, aligned=True)
    for names in (
        pd.DataFrame({"b": [1]}),
        store.samples(),
        pd.Series(["b", None]),
        [1041.0],
        pd.Series([], dtype=str),
    ):
        with pytest.raises(mutstore.UsageError):
            store.withdraw(names, reason="a mistake")
    store.withdraw(pd.Series([1041]), reason="a mistake")
    assert [row["sample"] for row in store.samples()] == ["1042", "b"]


SHEET = 'sample,date,age,ct,note\n1041,2021-03-04,34,20.5,"a,b\tc"\n1042,2021-03-05,,31.25,"say ""é"""\nb,,7,,\n'


@pytest.mark.long_on_cassandra
@pytest.mark.parametrize(
    "shaped",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("sample"),
        lambda frame: frame.set_index("sample", drop=False),
        lambda frame: frame.set_index("sample").rename_axis(None),
        lambda frame: frame.iloc[::-1],
        lambda frame: frame.assign(date=pd.to_datetime(frame["date"])),
        lambda frame: frame.assign(date=pd.to_datetime(frame["date"]).dt.date),
        lambda frame: frame.assign(date=pd.to_datetime(frame["date"]).dt.to_period("D")),
        lambda frame: frame.assign(date=pd.to_datetime(frame["date"] + " 12:30").dt.tz_localize("America/Lima")),
        lambda frame: frame.astype({"note": "category", "age": "category"}),
        lambda frame: frame.astype(object),
    ],
)
def test_a_frame_loads_as_the_sheet_that_it_was_read_from(store, genomes, tmp_path, shaped):
    (tmp_path / "sheet.csv").write_text(SHEET)
    assert store.load(genomes, aligned=True, metadata=shaped(pd.read_csv(tmp_path / "sheet.csv"))).added == 3
    assert store.show("1041")["metadata"]["age"] == "34"
    assert store.load(genomes, aligned=True, metadata=tmp_path / "sheet.csv").unchanged == 3


def test_a_frame_revises_and_its_mistakes_name_its_row(store, genomes):
    store.load(genomes, aligned=True)
    store.revise(metadata=pd.DataFrame({"sample": ["b"], "date": ["2020-05"], "ward": ["icu"]}))
    assert (store.show("b")["date"], store.show("b")["metadata"]) == ("2020-05", {"ward": "icu"})
    with pytest.raises(mutstore.InputError, match=r"^DataFrame\.iloc\[1\]: .*03/04/2021"):
        store.revise(metadata=pd.DataFrame({"sample": ["b", "1041"], "date": ["2020-05-01", "03/04/2021"]}))
    with pytest.raises(mutstore.UsageError, match="takes the path of a sheet or a pandas DataFrame, not a dict"):
        store.load(genomes, metadata={"sample": ["b"]})
