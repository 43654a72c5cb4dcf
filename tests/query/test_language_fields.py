"""Typed comparisons of metadata, what they say about values that do not fit, and the messages for mistakes."""

import subprocess
import sys
from itertools import product

import pytest

import mutstore
from mutstore.query.cohort import Cohort
from mutstore.query.field_types import FieldType
from mutstore.query.language.fields import field_of
from mutstore.query.language.queries import parse
from mutstore.query.language.syntax_tree import quoted
from mutstore.query.selection import Selection
from tests.builders import new_store, run, write_fasta, write_sheet
from tests.query.test_proteins import GENES, GENOME, residues_in, write_gff
from tests.store.inside import backend_of, snapshot_of

FIELDS = {
    "date": ["2021-03-15", "2021-03", "2021", "", "2021-04-01"],
    "age": ["9", "18", "100", "90+", "NA"],
    "ct": ["20,5", "9", "31,25", "1.200,5", ""],
    "ct3": ["20.125", "31.400", "9.000", "", ""],
    "load": ["1,500", "2", "300", "", ""],
    "ward": ["007", "7", "70", "", ""],
    "Onset date": ["28/02/2021", "03/04/2021", "5 March 2021", "unknown", "2021"],
    "seen": ["03/04/2021", "01/01/2021", "12/12/2021", "", ""],
    "sent": ["20210301", "20210415", "20201231", "", ""],
    "vaccinated": ["TRUE", "no", "Yes", "False", "n/a"],
    "country": ["Kenya", "kenya", "NA", "United Kingdom", ""],
    "visit": ["day 2", "day 10", "Day 30", "", ""],
    "tb": ["4.1", "4.10", "4.1.2", "4", "2.2"],
    "stop": ["Q27*", "Q27", "", "", ""],
}
OWN = next(iter(residues_in(GENOME, "pol", 103)))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    sheet = write_sheet(folder / "sheet.tsv", zip("abcde", *FIELDS.values(), strict=True), ["sample", *FIELDS])
    genes = write_gff(folder / "g.gff3", GENES)
    with new_store(folder / "s.db", folder, {"virus": GENOME}, annotation=genes) as store:
        fasta = write_fasta(folder / "s.fasta", dict.fromkeys("abcde", GENOME))
        store.load(fasta, metadata=sheet, date_column="date", aligned=True, workers=1)
        yield store


@pytest.mark.parametrize(
    ("query", "names", "note"),
    [
        ("date>=2021-03-10", "ae", "2 samples not dated precisely enough (2021, 2021-03)"),
        ("date=2021-03", "ab", "1 sample not dated precisely enough (2021)"),
        ("date>2021-03", "e", "false for 1 sample with no value"),
        ("date<='15 March 2021'", "a", "precisely"),
        ("IsNull(date)", "d", None),
        ("age>=18", "bc", "1 sample with a value that is not a number (90+)"),
        ("!age>=18", "ade", "not a number"),
        ("sample=a & age>=9", "a", None),
        ("age=90+", "d", None),
        ("age=19", "", "No sample has age=19"),
        ("IsNull(age)", "e", None),
        ("ct>20.5", "cd", "no value"),
        ("ct='20,5'", "a", None),
        ("ct3<30", "ac", "takes the point for a decimal one"),
        ("load>100", "c", "1 sample with a value that can be read in two ways ('1,500')"),
        ("load>1", "abc", "no value"),
        ("ward=7", "b", None),
        ("ward=007", "a", None),
        ("ward<10", "ab", "no value"),
        ("'Onset date'>=2021-03-05", "bc", "1 sample not dated precisely enough (2021)"),
        ("onset_date=2021-04", "b", "precisely"),
        ("seen>2021-03-20", "c", "two ways (03/04/2021)"),
        ("sent>=2021", "ab", "no value"),
        ("vaccinated=true", "ac", None),
        ("vaccinated!=yes", "bd", "1 sample with no value"),
        ("country=Kenya", "a", "1 sample in another letter case (kenya)"),
        ("country=KENYA", "", "Did you mean Kenya, kenya?"),
        ("country='United Kingdon'", "", "Did you mean 'United Kingdom'?"),
        ("country!=Kenia", "abcd", "No sample has country=Kenia"),
        ("country=Ken*", "", "country.regex="),
        ("country=NA", "c", None),
        ("IsNull(country)", "e", "1 sample with a word for a value (NA)"),
        ("country.regex='(?i)^k'", "ab", None),
        ("'onset date'.regex='/'", "ab", None),
        ("country.regex='^$'", "", "matches none"),
        ("sample.regex='(a*)*(x+x+)+y|[de]'", "de", None),
        ("visit>'day 9'", "bc", "compares text"),
        ("tb=4.1", "a", None),
        ("tb=4.1*", "ac", "dotted names alone"),
        ("tb='4.*'", "abcd", "dotted names alone"),
        ("tb!=4.1*", "bde", "dotted names alone"),
        ("stop='Q27*'", "a", None),
        ("sample=z", "", "There are a, b, c, d, e"),
    ],
)
def test_comparisons(store, query, names, note):
    table = store.samples(where=query)
    assert "".join(sorted(row["sample"] for row in table)) == names
    assert note in " ".join(table.notes) if note else table.notes[1:] == []


def test_a_combination_has_notes_too(store):
    table = store.frequency("5. & age>=18")
    assert [(row["mutation"], row["count"], row["covered"]) for row in table] == [("5. & age>=18", 2, 3)]
    assert "not a number" in " ".join(table.notes)


def test_types_are_those_of_the_whole_version(store):
    cohort = Cohort(snapshot_of(store), Selection(where="sample=d"))
    types = {name: field_of(cohort, name).type for name in cohort.fields if not cohort.assessed_name(name)}
    assert {kind: sorted(name for name in types if types[name] == kind) for kind in FieldType} == {
        "number": ["age", "ct", "ct3", "load"],
        "date": ["Onset date", "date", "seen", "sent"],
        "boolean": ["vaccinated"],
        "text": ["country", "sample", "stop", "tb", "visit", "ward"],
    }


def test_a_later_load_does_not_change_an_earlier_answer(tmp_path):
    with new_store(tmp_path / "s.db", tmp_path, {"virus": GENOME}) as store:
        for name, value in (("a", "7.0"), ("b", "007")):
            sheet = write_sheet(tmp_path / "sheet.tsv", [(name, value)], ["sample", "ward"])
            store.load(write_fasta(tmp_path / "s.fasta", {name: GENOME}), metadata=sheet, aligned=True, workers=1)
        assert [len(list(store.samples(where="ward=7", as_of=version))) for version in (1, 2)] == [1, 0]


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("5T & ^contry=Kenya", "Did you mean country"),
        ("5T &^& 6T", "write & once"),
        ("5T ^ADN 6T", "Did you mean AND"),
        ("5T^, 6T", "expected &"),
        ("5T &^", "a term is missing"),
        ("5T or^", "a term is missing"),
        ("^(5T | 6T", "never closed"),
        ("5T^) & 6T", "has no ("),
        ("country=^'Kenya", "quote is never closed"),
        ("country=^'Kenya\\'", "Double a backslash"),
        ("country=United ^Kingdom", "Put quotes around"),
        ("country=Kenya^,Uganda", "a=x | a=y"),
        ("country^==Kenya", "Did you mean =?"),
        ("age^=>5", "Did you mean >=?"),
        ("country=^", "IsNull"),
        ("^country=''", "IsNull(country)"),
        ("^country:Kenya", "Did you mean country=Kenya?"),
        ("5T & ^B.1.1.7*", "lineage=B.1.1.7*"),
        ("^ins_9999:?", "ins_9999:?: position 9999 is outside"),
        ("mabye^(5T)", "Did you mean maybe()?"),
        ("maybe(5T | ^age=9)", "mutations only"),
        ("^[2of: 5T, 6T]", "[2-of: a, b, c]"),
        ("^[3-of: 5T, 6T]", "3 of only 2"),
        ("IsNull(Onset ^date)", "one field"),
        ("^age>old", "holds numbers"),
        ("^date>=03/04/2021", "not clearly one"),
        ("^date=soon", "holds dates"),
        ("^vaccinated>no", "has no order"),
        ("^country.regex='(?=a)'", "regular expression"),
        ("^country.regex='(\\pL\\pN){100}'", "too large"),
        ("5T | ^A6T", "has C at 6, not A"),
        ("!^pl:103N", "Did you mean pol"),
        (f"5T & ^{OWN}103*", f"pol:{OWN}103*"),
        ("^pol:p.K103N", "pol has S at 103, not K"),
        ("^pol:p.Lys103Asn", "pol has Ser at 103, not Lys"),
        ("^pol_K103N", "Did you mean pol:K103N?"),
        ("^pol:69-70del", "'pol:69- & pol:70-'"),
        ("^pol:del69/70", "'pol:69- & pol:70-'"),
        ("^69_72del", "Did you mean del_69-72?"),
        ("^5C>T", "Did you mean C5T?"),
    ],
)
def test_a_mistake_is_pointed_at(store, marked, message):
    query = marked.replace("^", "")
    with pytest.raises(mutstore.UsageError) as refusal:
        store.samples(where=query)
    cause, shown, caret = str(refusal.value).split("\n")
    assert message in cause
    assert (shown, caret) == (f"  {query}", " " * (2 + marked.index("^")) + "^")


def test_any_value_can_be_quoted():
    for size in range(1, 6):
        for value in map("".join, product("\\'\"a", repeat=size)):
            assert parse(f"folder={quoted(value)}").value == value


@pytest.mark.parametrize(
    ("written", "value"),
    [(r"'C:\runs\\'", "C:\\runs\\"), (r"'\\host\a'", r"\\host\a"), (r"'d\'I'", "d'I"), (r'"a\\\"b"', 'a\\"b')],
)
def test_backslashes_are_special_only_before_a_quote(written, value):
    assert parse(f"folder={written}").value == value
    assert parse(r"folder.regex='\w\\'").pattern == r"\w\\"


def test_a_change_without_its_gene_is_not_quietly_a_base(store):
    codon = next(n for n in range(40, 400) if residues_in(GENOME, "pol", n) == {GENOME[n - 1]})
    text = f"{GENOME[codon - 1]}{codon}V"
    assert f"For an amino acid, write pol:{text}" in " ".join(store.frequency(text).notes)


@pytest.mark.parametrize(
    ("within", "beyond", "message"),
    [
        ("(" * 50 + "5." + ")" * 50, "(" * 40_000 + "5." + ")" * 40_000, "50 levels"),
        ("!" * 50 + "5.", "!" * 50_000 + "5.", "50 levels"),
        ("maybe([exactly-1-of: " * 25 + "5." + "])" * 25, "maybe(" * 51 + "5." + ")" * 51, "50 levels"),
        ("|".join(["5C"] + ["sample=z"] * 1999), "|".join(["5T"] * 2001), "2,000 terms"),
        ("|".join(["sample.regex=."] * 20), "|".join(["sample.regex=."] * 21), "20 regular"),
        ("sample!=" + "x" * 99_992, "x" * 100_001, "100,000 characters"),
    ],
    ids=["brackets", "negations", "maybe", "terms", "regexes", "length"],
)
def test_limits(store, within, beyond, message):
    assert len(list(store.samples(where=within))) == 5
    for ask in (store.frequency, lambda text: store.samples(where=text)):
        with pytest.raises(mutstore.UsageError, match=message) as refusal:
            ask(beyond)
        assert len(str(refusal.value)) < 400


def test_the_command_line_shows_the_caret(store):
    done = run("samples", "--store", backend_of(store).address, "--where", "age>=18 & contry=Kenya", status=2)
    assert done.stderr.endswith("  age>=18 & contry=Kenya\n            ^\n")


def test_a_plain_mutation_needs_no_parser(store):
    script = "import mutstore, sys; mutstore.open(sys.argv[1]).frequency('5T'); print({'lark', 're2'} & {*sys.modules})"
    assert (
        subprocess.check_output([sys.executable, "-c", script, str(backend_of(store).address)], text=True) == "set()\n"
    )
