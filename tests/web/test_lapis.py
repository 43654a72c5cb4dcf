"""The routes under /lapis/, on a small simulated store of two segments."""

import csv
import gzip
import io
import json
import time

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from mutstore.web.app import create_app
from mutstore.web.lapis import sequences
from tests.builders import new_store, random_bases, write_fasta, write_sheet

HA = "ATGAAAGCTCGTTTCGGATGCCATTAA" + random_bases(173, 2)  # the gene HA is MKARFGCH*
NB = random_bases(200, 3)
FORMULA = '=1+1,"x"'
COLUMNS = ("sample", "date", "country", "age", "ct", "travel", "pangoLineage", "onset", "count")
SHEET = [
    ("a", "2021-03-15", "Kenya", "18", "20.5", "yes", "B.1", "2021-03-10", "x"),
    ("b", "2021-03-16", "Côte d'Ivoire", "18.0", "21", "no", "B.1.1", "2021-04-01", "x"),
    ("c", "2021-03", "Kenya", "90+", "", "no", "B.10", "2021-03", "z"),
    ("d", "", FORMULA, "7", "30", "", "A", "", "z"),
    ("e", "2021-04-01", "", "40", "9", "yes", "B.1.1.7", "2021-03-20", "z"),
]


def written(letters, changes):
    return "".join(changes.get(position, base) for position, base in enumerate(letters, 1))


ROWS = {
    "a": written(HA, {5: "G"}),  # K2R
    "b": written(HA, {5: "G", 10: "-", 11: "-", 12: "-"}),
    "c": written(HA, {5: "R"}),
    "d": written(HA, {5: "N"}),
    "e": HA,
}


def client_of(address):
    return create_app(str(address)).test_client()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lapis")
    (folder / "genes.gff3").write_text("##gff-version 3\nHA\t.\tCDS\t1\t27\t.\t+\t0\tID=ha;Name=HA\n")
    with new_store(folder / "s.db", folder, {"HA": HA, "NB": NB}, annotation=folder / "genes.gff3") as store:
        rows = {name: f"{row[:18]}{'GAC' if name == 'e' else '---'}{row[18:]}" for name, row in ROWS.items()}
        fasta = write_fasta(folder / "ha.fasta", {"HA": f"{HA[:18]}---{HA[18:]}"} | rows)
        sheet = write_sheet(folder / "sheet.tsv", SHEET, COLUMNS)
        assert store.load(fasta, metadata=sheet, aligned=True, workers=1).added == 5
    return folder / "s.db"


@pytest.fixture(scope="module")
def client(address):
    return client_of(address)


def data(client, route, **parameters):
    """Asks by POST and, where the parameters are flat, by GET too."""
    reply = client.post(f"/lapis/{route}", json=parameters)
    assert reply.status_code == 200, reply.text
    assert reply.headers["lapis-data-version"] == reply.json["info"]["dataVersion"]
    if route.startswith("sample/") and not any(mark in json.dumps(list(parameters.values())) for mark in ("{", "null")):
        assert client.get(f"/lapis/{route}", query_string=parameters).json["data"] == reply.json["data"]
    return reply.json["data"]


def names(client, **parameters):
    return "".join(row["sample"] for row in data(client, "sample/details", fields=["sample"], **parameters))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"country": "Kenya"}, "ac"),
        ({"COUNTRY": ["Kenya", "Côte d'Ivoire"]}, "abc"),
        ({"country": "Kenya' | country!='Kenya"}, ""),
        ({"country": None}, "e"),
        ({"country.regex": "(?i)^k"}, "ac"),
        ({"country.isNull": False}, "abcd"),
        ({"age": 18}, "ab"),
        ({"ctFrom": 20.5, "ctTo": 21}, "ab"),
        ({"travel": True}, "ae"),
        ({"pangoLineage": "B.1*"}, "abe"),
        ({"dateFrom": "2021-03-01", "dateTo": "2021-03-31"}, "abc"),
        ({"dateFrom": "2021-03-16", "dateTo": None}, "be"),
        ({"date.isNull": True}, "cd"),
        ({"nucleotideMutations": ["HA:T5G"]}, "ab"),
        ({"nucleotideMutations": "ha:5g,HA:11-"}, "b"),
        ({"nucleotideMutations": ["MAYBE(HA:5G)"]}, "abcd"),
        ({"nucleotideMutations": ["HA:5N"]}, "d"),
        ({"aminoAcidMutations": ["HA:W2R"]}, "ab"),
        ({"aminoAcidMutations": ["HA:2."]}, "e"),
        ({"nucleotideInsertions": ["ins_HA:18:G?"]}, "e"),
        ({"aminoAcidInsertions": ["ins_HA:6:D"]}, "e"),
        ({"aminoAcidInsertions": ["ins_HA:6:?"]}, "e"),
        ({"advancedQuery": "nt:HA:C5G & !country=Kenya", "ageTo": 18}, "b"),
        ({"variantQuery": "b.1* & !aa:HA:2R | pangoLineage:A"}, "de"),
    ],
)
def test_filters(client, filters, expected):
    assert names(client, orderBy="sample", **filters) == expected


def test_metadata_is_typed_and_no_date_is_made_up(client):
    fields = ["date", "date.text", "date.isoWeek", "age", "ct", "travel", "country"]
    assert [list(row.values()) for row in data(client, "sample/details", fields=fields, orderBy="sample")] == [
        ["2021-03-15", "2021-03-15", "2021-W11", 18, 20.5, True, "Kenya"],
        ["2021-03-16", "2021-03-16", "2021-W11", 18, 21, False, "Côte d'Ivoire"],
        [None, "2021-03", None, "90+", None, False, "Kenya"],
        [None, None, None, 7, 30, None, FORMULA],
        ["2021-04-01", "2021-04-01", "2021-W13", 40, 9, True, None],
    ]
    schema = client.get("/lapis/sample/databaseConfig").json["schema"]
    types = {field["name"]: field["type"] for field in schema["metadata"]}
    assert [types[name] for name in COLUMNS[:6]] == ["string", "date", "string", "int", "float", "boolean"]


def test_aggregated(client):
    assert data(client, "sample/aggregated", fields=[]) == [{"count": 5}]
    assert data(client, "sample/aggregated", country="Peru") == [{"count": 0}]
    assert data(client, "sample/aggregated", country="Peru", fields="age") == []
    commonest = {"orderBy": [{"field": "count", "type": "descending"}], "limit": 1}
    assert data(client, "sample/aggregated", fields=["age", "date.isoWeek"], **commonest) == [
        {"age": 18, "date.isoWeek": "2021-W11", "count": 2}
    ]
    assert data(client, "sample/aggregated", fields="count", **commonest) == [{"metadata_count": "z", "count": 3}]


def test_ordering_and_paging(client):
    assert names(client, orderBy="ct") == "ceabd"
    assert names(client, orderBy=["travel", {"field": "ct", "type": "descending"}], offset=1, limit=3) == "bca"
    assert names(client, orderBy="random(42)") == names(client, orderBy={"random": 42})
    assert len({names(client, orderBy={"random": seed}) for seed in range(9)}) > 1
    assert sorted(names(client, orderBy={"random": True})) == list("abcde")


def test_mutations_and_insertions_of_a_segment(client):
    rows = data(client, "sample/nucleotideMutations")
    assert rows[0] == {
        "mutation": "HA:A5G",
        "count": 2,
        "coverage": 3,
        "proportion": 2 / 3,
        "sequenceName": "HA",
        "mutationFrom": "A",
        "mutationTo": "G",
        "position": 5,
    }
    assert [row["mutation"] for row in rows[1:]] == ["HA:T9-", "HA:C10-", "HA:G11-"]
    assert len(data(client, "sample/nucleotideMutations", minProportion=0.2)) == 4
    assert data(client, "sample/aminoAcidMutations", minProportion=0.21, fields="mutation") == [{"mutation": "HA:K2R"}]
    assert data(client, "sample/aminoAcidInsertions") == [
        {"insertion": "ins_HA:6:D", "count": 1, "insertedSymbols": "D", "position": 6, "sequenceName": "HA"}
    ]
    assert [row["insertion"] for row in data(client, "sample/nucleotideInsertions")] == ["ins_HA:18:GAC"]
    assert data(client, "sample/nucleotideInsertions", country="Kenya") == []


def numbers(reply):
    return [[(cell["count"], cell["coverage"]) for cell in row] for row in reply["data"]]


def test_over_time(client):
    days = [("2021-03-15", "2021-03-15"), ("2021-03-01", "2021-03-31"), ("2021-04-01", None)]
    asked = {"filters": {}, "dateRanges": [{"dateFrom": a, "dateTo": b} for a, b in days], "dateField": "date"}
    route, mutations = "component/nucleotideMutationsOverTime", ["ha:t5g", "HA:10-", "HA:5R", "HA:5"]
    reply = data(client, route, includeMutations=mutations, **asked)
    assert reply["mutations"] == ["HA:A5G", "HA:C10-", "HA:A5R", "HA:A5"]
    assert (reply["dateRanges"], reply["totalCountsByDateRange"]) == (asked["dateRanges"], [1, 2, 1])
    changed = [(1, 1), (1, 1), (0, 1)]
    assert numbers(reply) == [changed, [(0, 1), (1, 2), (0, 1)], [(0, 1), (1, 1), (0, 1)], changed]
    by_onset = data(client, route, includeMutations=["HA:5G"], **asked | {"dateField": "onset"})
    assert numbers(by_onset) == [[(0, 0), (1, 2), (1, 1)]]
    for empty in (asked, asked | {"includeMutations": ["HA:5G"], "dateRanges": []}):
        assert [data(client, route, **empty)[key] for key in ("data", "totalCountsByDateRange")] == [[], []]
    queries = [{"countQuery": "aa:HA:2R", "coverageQuery": "country=Kenya"}]
    queries.append({"displayLabel": "x", "countQuery": "maybe(nt:HA:5G)", "coverageQuery": "!nt:HA:5N"})
    reply = data(client, "component/queriesOverTime", queries=queries, **asked | {"filters": {"ageTo": 40}})
    assert reply["queries"] == ["aa:HA:2R", "x"]
    assert numbers(reply) == [[(1, 1), (1, 0), (0, 0)], [(1, 1), (1, 1), (0, 1)]]


def test_formats_keep_text_as_text(client):
    def text(form, **more):
        asked = {"fields": "country,travel,age", "sample": ["a", "d"], "dataFormat": form}
        return client.get("/lapis/sample/details", query_string=asked, **more).text

    rows = [["country", "travel", "age"], ["Kenya", "true", "18"], [f"'{FORMULA}", "", "7"]]
    assert list(csv.reader(io.StringIO(text("CSV")))) == rows
    assert list(csv.reader(io.StringIO(text("tsv")), delimiter="\t")) == rows
    assert [line.split("\t") for line in text("TSV-ESCAPED").splitlines()] == rows
    assert text("CSV-WITHOUT-HEADERS") == text("", headers={"Accept": "text/csv;headers=false"})
    assert text("CSV-WITHOUT-HEADERS") == text("csv").partition("\n")[2]
    assert text("", headers={"Accept": "text/csv;q=0.1, text/tab-separated-values"}) == text("tsv")


@pytest.mark.parametrize(("compression", "opened"), [("gzip", gzip.open), ("zstd", zstandard.open)])
def test_downloads(client, compression, opened):
    asked = {"compression": compression, "downloadAsFile": True, "downloadFileBasename": '../é"\r\nX: y'}
    reply = client.post("/lapis/sample/aggregated", json=asked | {"dataFormat": "csv"})
    assert opened(io.BytesIO(reply.data)).read() == b"count\n5\n"
    assert reply.mimetype == f"application/{compression}"
    assert reply.headers["Content-Disposition"].startswith('attachment; filename="..' + "_" * 5 + "X_ y.csv.")


def test_sequences(client, monkeypatch):
    def get(route, **parameters):
        return client.get(f"/lapis/sample/{route}", query_string={"orderBy": "sample", **parameters})

    aligned = ROWS | {"b": written(HA, {5: "G", 9: "-", 10: "-", 11: "-"})}
    assert get("alignedNucleotideSequences").text == "".join(f">{n}|HA\n{row}\n" for n, row in aligned.items())
    assert get("alignedNucleotideSequences", dataFormat="json", limit=1).json == [
        {"sample": "a", "HA": ROWS["a"], "NB": None}
    ]
    unaligned = get("unalignedNucleotideSequences/HA", sample="b", fastaHeaderTemplate="{.segment} {age}/{date}")
    assert unaligned.text == f">HA 18/2021-03-16\n{ROWS['b'].replace('-', '')}\n"
    proteins = map(json.loads, get("alignedAminoAcidSequences", genes="ha", dataFormat="ndjson").text.splitlines())
    assert [row["HA"][:5] for row in proteins] == ["MRARF", "MRA-F", "MXARF", "MXARF", "MKARF"]
    monkeypatch.setattr(sequences, "MOST_LETTERS", 800)
    assert "Take 2 at a time" in get("alignedNucleotideSequences").json["error"]["detail"]


def test_descriptions(client):
    assert client.get("/lapis/sample/referenceGenome").json == {
        "nucleotideSequences": [{"name": "HA", "sequence": HA}, {"name": "NB", "sequence": NB}],
        "genes": [{"name": "HA", "sequence": "MKARFGCH*"}],
    }
    assert client.get("/lapis/sample/lineageDefinition/pangoLineage").json["B.1.1.7"]["parents"] == ["B.1.1"]


OVER_TIME = "component/nucleotideMutationsOverTime"


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("sample/details", {"contry": "x"}, 400, "country, ct"),
        ("sample/details", {"variantQuery": "A", "aminoAcidMutations": ["HA:2R"]}, 400, "cannot be mixed"),
        ("sample/details", {"nucleotideMutations": ["HA:5G | 6"]}, 400, "cannot read"),
        ("sample/details", {"nucleotideMutations": ["5G"]}, 400, "segment in front"),
        ("sample/details", {"limit": -1}, 400, "whole number"),
        ("sample/details", {"dateFrom": "soon"}, 400, "not clearly"),
        ("sample/details", {"sample": ["a"] * 2001}, 400, "at most 2,000"),
        ("sample/details", "[" * 100_000, 400, "not valid JSON"),
        ("sample/details", '{"country": "\\ud800"}', 400, "not valid JSON"),
        ("sample/aggregated", {"fields": ["age.isoWeek"]}, 400, "does not hold dates"),
        ("sample/aggregated", {"orderBy": ["age"]}, 400, "not among"),
        ("sample/nucleotideMutations", {"minProportion": "nan"}, 400, "from 0 to 1"),
        (OVER_TIME, {"includeMutations": ["maybe(HA:5G)"]}, 400, "maybe()"),
        (OVER_TIME, {"includeMutations": ["HA:5G"] * 1000, "dateRanges": [{}] * 501}, 400, "at most 500,000"),
        (OVER_TIME, {"country": "Kenya"}, 400, "Valid keys are filters"),
        ("query/parse", {}, 404, "does not have"),
        ("sample/phyloSubtree", {}, 404, "does not have"),
        ("sample/insertions", {}, 404, ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(client, route, body, status, words):
    reply = client.post(f"/lapis/{route}", data=body if isinstance(body, str) else json.dumps(body))
    error = reply.json["error"]
    assert (reply.status_code, error["status"], error["type"]) == (status, status, "about:blank")
    assert words in error["detail"]


@pytest.mark.long_on_cassandra
def test_fractions_and_versions(new_address, tmp_path):
    """Deletions that overlap add up, a minority is covered but not counted, and each version has its own time."""
    genome, address = "ACGT" * 5 + "GATCCTAGCATG" + "ACGT" * 5, new_address()
    fractions = {"sum": (30, 30, 20), "half": (50, 50, 50), "minor": (10, 0, 0), "whole": (0, 100, 100)}
    head = '##fileformat=VCFv4.2\n##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">\n'
    head += "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
    client, versions = client_of(address), []
    with new_store(address, tmp_path, {"virus": genome}) as store:
        assert data(client, "sample/nucleotideMutations") == data(client, "sample/details") == []
        for name, of_sample in fractions.items():
            calls = zip(((22, "ATCC", "A"), (23, "TCCTA", "T"), (30, "A", "G")), of_sample, strict=True)
            lines = [f"virus\t{at}\t.\t{a}\t{b}\t.\t.\t.\tAD\t{100 - n},{n}\n" for (at, a, b), n in calls if n]
            (tmp_path / f"{name}.vcf").write_text(f"{head}{name}\n{''.join(lines)}")
            (tmp_path / "read.bed").write_text("virus\t0\t24\nvirus\t26\t52\n")
            store.load(tmp_path / f"{name}.vcf", coverage=tmp_path / "read.bed", workers=1)
            versions.append(int(client.get("/lapis/sample/info").json["dataVersion"]))
        rows = data(client, "sample/nucleotideMutations", minProportion=0)
        listed = {row["mutation"]: (row["count"], row["coverage"]) for row in rows}
        counts = {name: count for name, (count, _) in listed.items()}
        assert counts == {"T23-": 1, "C24-": 3, "C25-": 3, "T26-": 2, "A27-": 2, "A30G": 2}
        assert listed == {name: (r["count"], r["covered"]) for name in listed for r in store.frequency(name, by=None)}
    assert versions == sorted(set(versions))
    assert abs(versions[0] - time.time()) < 600
    assert data(client, "sample/aggregated", advancedQuery="main:30G") == [{"count": 2}]
    assert client.get("/lapis/sample/alignedNucleotideSequences?sample=sum").text.split()[1][21:30] == "AT--TAGCA"


def test_a_deletion_across_regions(tmp_path):
    border = 1 << 20
    genome = random_bases(border - 3) + "ACGTCG" + random_bases(50)
    (tmp_path / "a.vcf").write_text(
        '##fileformat=VCFv4.2\n##INFO=<ID=AF,Number=A,Type=Float,Description="">\n'
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        f"virus\t{border - 2}\t.\tACGTC\tA\t.\t.\tAF=1\n"
    )
    with new_store(tmp_path / "s.db", tmp_path, {"virus": genome}) as store:
        store.load(tmp_path / "a.vcf", workers=1, assume_covered=True)
    client = client_of(tmp_path / "s.db")
    rows = data(client, "sample/nucleotideMutations")
    assert [(row["position"] - border, row["count"], row["coverage"]) for row in rows] == [
        (n, 1, 1) for n in (-1, 0, 1, 2)
    ]
    assert client.get("/lapis/sample/alignedNucleotideSequences").text.split()[1][border - 3 : border + 3] == "A----G"


WORDS = [*COLUMNS, "date.isoWeek", "HA", "HA:5G", "HA:0", "HA:999-", "ins_HA:0:?", "nt:HA:5N", "2021-03-15", "B.1*"]
WORDS += ["0001-01-01", "random(-1)", "csv", "tsv-escaped", "gzip", "true", "{age}", "(", "maybe(aa:HA:2X)", "1e999"]
KEYS = [*COLUMNS, "dateFrom", "ageTo", "travelTo", "country.regex", "onset.isNull", "age.isNull", "advancedQuery"]
KEYS += [f"{kind}{what}" for kind in ("nucleotide", "aminoAcid") for what in ("Mutations", "Insertions")]
KEYS += ["variantQuery", "fields", "limit", "offset", "orderBy", "field", "type", "random", "minProportion", "genes"]
KEYS += ["dataFormat", "compression", "downloadAsFile", "downloadFileBasename", "fastaHeaderTemplate", "segments"]
KEYS += ["filters", "includeMutations", "dateRanges", "dateField", "dateTo", "queries", "countQuery", "coverageQuery"]
VALUES = st.recursive(
    st.sampled_from(WORDS) | st.one_of(st.text(max_size=6), st.integers(), st.floats(), st.booleans(), st.none()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=200)
@given(st.data(), st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
@pytest.mark.long
def test_no_input_is_a_server_error(client, drawn, parameters):
    rules = sorted(rule.rule for rule in client.application.url_map.iter_rules() if rule.rule.startswith("/lapis/"))
    path = drawn.draw(st.sampled_from(rules)).replace("<path:only>", "HA").replace("<path:field>", "age")
    for ask in ({"method": "POST", "json": parameters}, {"query_string": parameters}):
        reply = client.open(path, buffered=True, **ask)
        assert reply.status_code == 200 or reply.json["error"]["status"] in (400, 404, 405), reply.text
