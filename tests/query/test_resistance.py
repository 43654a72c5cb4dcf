"""Resistance on simulated samples: each rule, a brute-force twin, the catalogues and the report."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from itertools import product

import pytest
from Bio.Seq import Seq

import mutstore
from mutstore import InputError, UsageError
from tests.builders import new_store, parsed, run, write_fasta, write_sheet
from tests.query.brute_force import CODES

SENSE = [codon for codon in map("".join, product("ACGT", repeat=3)) if codon not in ("TAA", "TAG", "TGA")]
FIXED = {1: "ATG", 20: "AAA", 40: "ACC", 60: "GAT", 200: "TAA"}
FIXED |= dict(enumerate(["TGG", "CAT", "ATG", "GAC", "TTC", "AAG", "CCA", "TAT", "GGA", "TGT", "CAA"], 95))
CODONS = dict(enumerate(random.Random(2).choices(SENSE, k=200), 1)) | FIXED
COLUMNS = ("drug", "mutation")


def genome(changes=None):
    return "".join((CODONS | (changes or {})).values())


def annotated(address, folder):
    rows = ["CDS\t1\t600\t.\t+\t0\tID=pol;Name=pol", "mature_protein_region_of_CDS\t31\t450\t.\t+\t.\tID=RT;Parent=pol"]
    (folder / "genes.gff3").write_text("##gff-version 3\n" + "".join(f"virus\t.\t{row}\n" for row in rows))
    return new_store(address, folder, {"virus": genome()}, annotation=folder / "genes.gff3")


@pytest.fixture
def store(tmp_path):
    with annotated(tmp_path / "store.db", tmp_path) as opened:
        yield opened


def add(store, folder, *mutations, **options):
    return store.add_catalog(write_sheet(folder / "list.tsv", [("A", each) for each in mutations], COLUMNS), **options)


def statuses(store, **options):
    return {row["sample"]: row["status"] for row in store.resistance(per_sample=True, **options)}


def test_each_status_and_who_counts_in_the_frequency(store, tmp_path):
    cases = {
        "carrier": ({20: "AAC"}, "resistant"),
        "partly-read": ({20: "AAC", 40: "NNN"}, "resistant"),
        "either-listed": ({40: "TWC"}, "resistant"),
        "one-listed": ({20: "AAM"}, "mixed"),
        "neither-listed": ({20: "ARA"}, "wild type"),
        "unlisted": ({20: "AGA"}, "wild type"),
        "gap": ({40: "ANC"}, "unread"),
        "shifted": ({30: CODONS[30][:2]}, "unread"),
    }
    store.load(write_fasta(tmp_path / "a.fasta", {name: genome(changes) for name, (changes, _) in cases.items()}))
    add(store, tmp_path, "pol:K20N", "pol:T40FY")
    assert statuses(store) == {name: status for name, (_, status) in cases.items()} == statuses(store, min_depth=50)
    assert statuses(store, include_mixed=True)["one-listed"] == "resistant"
    (row,) = table = store.resistance()
    assert list(row.values())[3:11] == [3, 1, 2, 2, 8, 2, 5, 0.4]
    assert (row["ci_low"], row["ci_high"]) == pytest.approx((0.1176, 0.7693), abs=1e-4)
    assert (row["mutations"], row["in_mixtures"]) == ("pol:K20N (2), pol:T40F (1), pol:T40Y (1)", "pol:K20N (1)")
    assert "leaves out 1 sample" in table.notes[-1]


def test_listed_residues_of_one_codon_add_up_once(store, tmp_path):
    head = '##fileformat=VCFv4.2\n##INFO=<ID=AF,Number=A,Type=Float,Description="">\n'
    head += '##INFO=<ID=DP,Number=1,Type=Integer,Description="">\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n'
    (tmp_path / "s.vcf").write_text(head + "virus\t59\t.\tA\tC,G\t.\tPASS\tDP=100;AF=0.3,0.25\n")
    store.load(tmp_path / "s.vcf", assume_covered=True)
    add(store, tmp_path, "pol:K20T", "RT:K10T", name="one")
    add(store, tmp_path, "RT:K10TR", name="both")
    assert statuses(store, catalog="one") == {"s": "mixed"}
    assert statuses(store, catalog="one", min_fraction=0.3) == {"s": "resistant"}
    assert statuses(store, catalog="both", min_depth=101) == {"s": "unread"}
    notes = store.resistance(min_depth=50).notes
    assert sum("only calls could be held" in note for note in notes) == 1
    (row,) = store.resistance(catalog="BOTH", per_sample=True)
    assert (row["status"], row["mutations"]) == ("resistant", "RT:K10T (30%), RT:K10R (25%)")


def test_an_indel_matches_within_the_window(store, tmp_path):
    samples = {f"del{codon}": genome({codon: ""}) for codon in (96, 97, 100, 103, 104)}
    samples |= {f"ins{codon}": genome({codon: CODONS[codon] + "GTGGTG"}) for codon in (96, 97, 100, 103, 104)}
    store.load(write_fasta(tmp_path / "a.fasta", samples))

    def resistant(mutation, **options):
        add(store, tmp_path, mutation, replace=True)
        return {name for name, status in statuses(store, **options).items() if status == "resistant"}

    assert resistant("pol:100del") == {"del97", "del100", "del103"}
    assert resistant("RT:90ins") == resistant("ins_pol:100:SS") == {"ins97", "ins100", "ins103"}
    assert resistant("ins_pol:100:S") == set()
    assert resistant("pol:100-", indel_window=0) == {"del100"}


def brute_status(changes, listed):
    triplets = {codon: changes.get(codon, CODONS[codon]) for codon in listed}
    possible = {
        codon: {str(Seq("".join(bases)).translate()) for bases in product(*(CODES.get(b, b) for b in letters))}
        for codon, letters in triplets.items()
        if "N" not in letters
    }
    if any(residues <= listed[codon] for codon, residues in possible.items()):
        return "resistant"
    if any(residues & listed[codon] for codon, residues in possible.items()):
        return "mixed"
    return "wild_type" if len(possible) == len(listed) else "unread"


def test_periods_and_groups_equal_brute_force(new_address, tmp_path):
    chance = random.Random(5)
    choices = {20: "AAA AAA AAC AAM ARA NNN", 40: "ACC ACC ACC TAC TWC WMC ANC", 60: "GAT GAT AAT RAT GAA NNN"}
    drugs = {"A": {20: set("NS"), 40: set("FY")}, "B": {40: set("Y")}, "own": {60: set("D")}}
    samples = {f"s{n}": {codon: chance.choice(some.split()) for codon, some in choices.items()} for n in range(120)}
    fields = [["2019", "2020-05", "2021-02-03"], ["KE", "UG", ""], ["on", "off"]]
    rows = [(name, *map(chance.choice, fields)) for name in samples]
    entries = [(drug, "pol", codon, "/".join(new)) for drug, own in drugs.items() for codon, new in own.items()]
    expected = Counter(
        (drug, day[:4], country or None, treated, brute_status(samples[name], listed))
        for name, day, country, treated in rows
        for drug, listed in drugs.items()
        if day >= "2020"
    )
    with annotated(new_address(), tmp_path) as store:
        fasta = write_fasta(tmp_path / "a.fasta", {name: genome(changes) for name, changes in samples.items()})
        store.load(fasta, metadata=write_sheet(tmp_path / "a.tsv", rows, ("sample", "date", "country", "drug")))
        notes = store.add_catalog(write_sheet(tmp_path / "list.tsv", entries, ("drug", "gene", "position", "aa")))
        assert "The reference itself has pol:D60D" in notes[-1]
        found = {
            (row["drug"], row["period"], row["country"], row["metadata_drug"], status): row[status]
            for row in store.resistance(by="year", group_by=["Country", "drug"], date_from="2020")
            for status in ("resistant", "mixed", "wild_type", "unread")
        }
        assert Counter(found) == expected
        each = store.resistance(group_by=["country", "date", "drug"], date_from="2020", per_sample=True)
        assert list(each.columns)[:5] == ["sample", "date", "country", "metadata_drug", "catalog"]
        assert expected == Counter(
            (row["drug"], row["date"][:4], row["country"], row["metadata_drug"], row["status"].replace(" ", "_"))
            for row in each
        )
        with pytest.raises(UsageError, match="no field is named 'region'"):
            store.resistance(group_by="region")


@pytest.mark.long_on_cassandra
def test_large_catalogues_from_writers_side_by_side(new_address, tmp_path):
    address, chance = new_address(), random.Random(1)
    rows = [(chance.randbytes(40).hex(), f"pol:{chance.randint(1, 200)}W") for _ in range(1000)]

    def write(number):
        with mutstore.open(address) as own:
            own.add_catalog(write_sheet(tmp_path / f"c{number}.tsv", rows[number:], COLUMNS))

    with annotated(address, tmp_path) as store, ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
        store.remove_catalog("C1")
        assert [(row["catalog"], row["mutations"]) for row in store.catalogs()] == [("c0", 1000), ("c2", 998)]
        assert [row[:2] for row in store.catalogs("c0").rows()] == rows


def test_mistakes_are_named_and_change_nothing(store, tmp_path):
    with pytest.raises(UsageError, match="catalog add"):
        store.resistance()
    assert "lacks CA" in add(store, tmp_path, "pol:K20N", "CA:56I")[-1]
    assert "already has" in add(store, tmp_path, "pol:K20N", "CA:56I")[0]
    with pytest.raises(UsageError, match="`replace=True`"):
        add(store, tmp_path, "pol:K20R")
    for mutation, cause in [("pol:M20N", "line 2: .*has K at 20"), ("RT:141N", "1-140"), ("CA:56I", "It has pol, RT")]:
        with pytest.raises(InputError, match=cause):
            add(store, tmp_path, mutation, replace=True)
    with pytest.raises(UsageError, match="The store has list"):
        store.remove_catalog("other")
    assert [row[:3] for row in store.catalogs("list").rows()] == [("A", "pol:K20N", True), ("A", "CA:56I", False)]
    assert [(row["total"], row["frequency"]) for row in store.resistance()] == [(0, None)]
    assert list(store.resistance(by="year", group_by="sample", report=tmp_path / "empty.html")) == []
    (tmp_path / "later.gff3").write_text("##gff-version 3\nvirus\t.\tCDS\t301\t600\t.\t+\t0\tID=pol\n")
    store.annotate(tmp_path / "later.gff3")
    with pytest.raises(UsageError, match="no longer fits"):
        store.resistance()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_commands_and_a_report_in_which_text_stays_text(store, tmp_path):
    text = "\"></svg><script>x('{{7*7}}')</script><img src=x>"
    sheet = write_sheet(
        tmp_path / "a.tsv", [("a<u>", "2020", text), ("b", "2021", "K\1E")], ("sample", "date", "site<u>")
    )
    store.load(write_fasta(tmp_path / "a.fasta", {"a<u>": genome({20: "AAC"}), "b": genome()}), metadata=sheet)
    write_sheet(tmp_path / "list.tsv", [(text, "pol:K20N")], COLUMNS)

    def command(*words, **options):
        return run("--store", "store.db", *words, cwd=tmp_path, **options)

    command("catalog", "add", "list.tsv", "--name", text)
    assert [row["catalog"] for row in parsed(command("catalog", "list").stdout)] == [text]
    assert "overwritten" in command("catalog", "list", "-o", "store.db", status=2).stderr
    done = command("resistance", "--by", "year", "--group-by", "site<u>", "--report", "report.html")
    rows, page = parsed(done.stdout), Page((tmp_path / "report.html").read_text())
    assert [(row["period"], row["site<u>"], row["resistant"]) for row in rows] == [
        ("2020", text, "1"),
        ("2021", "K\1E", "0"),
    ]
    assert all("not a clinical interpretation" in said for said in (done.stderr, rows[0]["note"], page.text))
    assert page.tags["svg"] == 2
    assert not page.tags.keys() & {"script", "img", "u", "link"}
    assert not page.attributes & {"src", "href", "xlink:href"}
    assert f"Resistance to {text}" in page.text
    store.load(write_fasta(tmp_path / "b.fasta", {"c": genome({20: "AAC"})}))
    store.resistance(where="sample=b", one_per="site<u>", as_of=1, rules_as_of=2, report=tmp_path / "report.html")
    said = Page((tmp_path / "report.html").read_text()).text
    assert all(part in said for part in ("match sample=b", "earliest sample of each site<u>", "Version 1: 1 "))
    command("catalog", "remove", text)
    assert list(store.catalogs()) == []
