"""Lists of mutations as people write them: their spellings, columns and grades."""

import gzip
import json

import openpyxl
import pytest

from mutstore.errors import InputError
from mutstore.resistance.catalog import CatalogKind
from mutstore.resistance.readers import lists, rows, tables
from mutstore.resistance.readers.catalog_file import read_catalog
from mutstore.resistance.readers.conditions import written
from mutstore.resistance.readers.notation import read_mutations
from tests.resistance.made_up_genes import protein, rules_of, store_of


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    proteins = {"RT": protein(230, "M41 T69 K103 V179 Y181 T215"), "ORF1a": protein(3300), "nsp12": protein(30, "V20")}
    with store_of(tmp_path_factory.mktemp("store"), proteins, rna="rrs") as opened:
        yield opened


@pytest.fixture
def read(store, tmp_path):
    def read_text(text, **options):
        (tmp_path / "sheet").write_text(text)
        return read_catalog(tmp_path / "sheet", store._snapshot(), **options)

    return read_text


@pytest.fixture
def listed(read):
    return lambda text: [f"{row.drug} {row.mutation}" for row in read(text)[0].listed]


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("RT:K103N", "RT:K103N"),
        ("RT K103N", "RT:K103N"),
        ("RT_K103N", "RT:K103N"),
        ("rt: k103n", "rt:K103N"),
        ("RT:p.Lys103Asn", "RT:K103N"),
        ("RT:103NS", "RT:103N RT:103S"),
        ("RT:V179D/E/L", "RT:V179D RT:V179E RT:V179L"),
        ("RT:K103N, Y181C; PR:90M", "RT:K103N RT:Y181C PR:90M"),
        ("RT:T69del", "RT:T69-"),
        ("RT:69-", "RT:69-"),
        ("RT:T69ins", "ins_RT:69"),
        ("RT:69D_", "RT:69D ins_RT:69"),
        ("ins_RT:69:SS", "ins_RT:69:SS"),
        ("ORF8:Q27*", "ORF8:Q27*"),
        ("ORF8:27fs", "ORF8:27fs"),
        ("ORF1a:T3255I", "ORF1a:T3255I"),
        ("nsp12 P323L", "nsp12:P323L"),
        ("katG_p.Ser315Thr", "katG:S315T"),
        ("katG p.(Ser315Thr)", "katG:S315T"),
        ("katG LoF", "katG:LoF"),
        ("katG loss of function", "katG:LoF"),
        ("katG_frameshift_variant", "katG:frameshift"),
        ("katG:start_lost, deletion", "katG:start_lost katG:deletion"),
        ("rpoB_p.Asp435_Gln436del", "rpoB:p.Asp435_Gln436del"),
        ("katG:p.Met1?", "katG:p.Met1?"),
        ("katG:p.Trp107fs", "katG:p.Trp107fs"),
        ("inhA_c.-777C>T", "inhA:c.-777C>T"),
        ("fabG1 C-15T", "fabG1:c.-15C>T"),
        ("rpoB:426-452", "rpoB:426-452"),
        ("A23403G", "A23403G"),
        ("23403A>G", "nt:A23403G"),
        ("nt:NA:C823T", "nt:NA:C823T"),
        ("RT:K103N, A62T", "RT:K103N RT:A62T"),
        ("aac(6')-Ib:D179Y", "aac(6')-Ib:D179Y"),
    ],
)
def test_spellings_of_a_mutation(cell, names):
    assert list(map(written, read_mutations({"mutation": cell}))) == names.split()


@pytest.mark.parametrize(
    ("cell", "queries"),
    [
        ("\uff32\uff34:M41L\uff0bT215Y", ["RT:M41L & RT:T215Y"]),
        ("M41L+T215Y", ["RT:M41L & RT:T215Y"]),
        ("RT:M41L & RT:T215Y", ["RT:M41L & RT:T215Y"]),
        ("RT M41L + T215F/Y, K103N", ["RT:M41L & (RT:T215F | RT:T215Y)", "RT:K103N"]),
        ("M41L and not T215Y", ["RT:M41L & !RT:T215Y"]),
        ("(M41L | K103N) + 215Y", ["(RT:M41L | RT:K103N) & RT:215Y"]),
        ("[2-of: M41L, T215FY, 69ins]; K103N", ["[2-of: RT:M41L, RT:T215F | RT:T215Y, ins_RT:69]", "RT:K103N"]),
        ("K103N & !RT:LoF", ["RT:K103N & !RT:LoF"]),
        ("del 68\u201369", ["RT:68- & RT:69-"]),
    ],
)
def test_combinations(listed, cell, queries):
    assert listed(f"drug\tgene\tmutation\nA\tRT\t{cell}\n") == [f"A {query}" for query in queries]


def test_bases_in_and_around_genes(store, listed):
    start = store._snapshot().annotation.find("ORF1a").gene.segments[0][0]
    cells = ["RT,c.-3C>T", "RT,p.Met1?", "RT,c.40del", "rrs,n.2C>T", "rrs,C3T", f",G{start + 2}T"]
    terms = ["RT:c.-3C>T", "RT:p.Met1?", "RT:c.40del", "rrs:n.2C>T", "rrs:n.3C>T", f"G{start + 2}T"]
    assert listed("Gene,Mutation,Drug\n" + "".join(f"{cell},A\n" for cell in cells)) == [f"A {term}" for term in terms]


def test_a_row_counts_once_for_each_drug_and_class(read, listed):
    text = 'My list\n\nDrug,Class,Gene,Pos,AA,Score\n"EFV, NVP",NNRTI,RT,103,NS,60\nefv,NNRTI,RT,103,Asn,1\n'
    assert listed(text) == [f"{drug} RT:103{new}" for drug in ("EFV", "NVP", "NNRTI") for new in "NS"]
    assert "Score" in read(text)[1][0]


@pytest.mark.parametrize("mark", ",. '\u202f")
def test_a_position_with_thousands_marks(listed, mark):
    assert listed(f"drug\tgene\tpos\taa\nA\tORF1a\t3{mark}255\tI\n") == ["A ORF1a:3255I"]


def test_three_zeros_may_be_decimals(listed):
    with pytest.raises(InputError, match="line 2: '3,000' may be 3 with decimals or 3000"):
        listed("drug\tgene\tpos\taa\nA\tORF1a\t3,000\tI\n")


def test_a_worksheet_of_instructions_is_passed_over(store, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Fill in the next page"])
    page = book.create_sheet("List")
    page.append(["drug", "mutation"])
    page.append(["EFV", "RT:K103N"])
    book.save(tmp_path / "book.xlsx")
    assert [row.mutation for row in read_catalog(tmp_path / "book.xlsx", store._snapshot())[0].listed] == ["RT:K103N"]


def test_a_workbook(store, tmp_path):
    book = openpyxl.Workbook()
    for row in [("drug_class", "gene", "position", "aa"), ("NRTI", "RT", 69, "D_")]:
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    assert [row.mutation for row in read_catalog(tmp_path / "list.xlsx", store._snapshot())[0].listed] == [
        "RT:69D",
        "ins_RT:69",
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",RT:K103N", "no drug"),
        ("A,", "cannot read"),
        ("A,K103N", "no gene"),
        ("A,RT:103", "cannot read"),
        ("A,RT:K103X", "cannot read the residues"),
        ("A,RT:V179DEL", "Del or D/E/L"),
        ("A,RT:T69i", "small i or d"),
        ("A,RT:T69S_G", "Put the _ last"),
        ("A,RT:103Any", "cannot read the residues"),
        ("A,RT:K103N**", "cannot read the residues"),
        ("A,RT:K103KN", "wild type and as resistant"),
        ("A,RT:M41L+", "cannot read"),
        ("A,RT:M41L+M215Y", "has T at 215, not M"),
        ("A,RT:231N", "codons 1-230"),
        ("A,RT:p.Lys41fs", "not Lys"),
        ("A,RT:M41L & !country=Kenya", "only mutations"),
        ("A,maybe(RT:M41L)", "only mutations"),
        (f"A,{'(' * 60}RT:M41L{')' * 60}", "nest at most 50"),
        ("A,RT:62C>T", "in its gene or on the reference"),
        ("A,A62T", "may be a base or a residue"),
        ("A,RT:M41L RT:T215Y", "commas"),
        ("A,RT:M41L T215Y", "commas"),
        ("A,RT:M41L/RT:T215Y", "commas"),
        ("A,RT:M41L_T215Y", "commas"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(listed, row, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        listed(f"drug,mutation\nA,RT:K103N\n{row}\nA,RT:K103S\n")


def test_other_columns_no_rows_and_too_many_are_refused(listed, monkeypatch):
    with pytest.raises(InputError, match="The columns are sample, date"):
        listed("sample,date\na,2020\n")
    with pytest.raises(InputError, match="no rows"):
        listed("drug,mutation\n")
    with pytest.raises(InputError, match="`apobec=`"):
        listed("gene,position,aa\nRT,41,I\n")
    for module, text in [(lists, "A,RT:103NST"), (rows, "A;B;C,RT:103N"), (tables, "A,RT:103N\n" * 3)]:
        monkeypatch.setattr(module, "MOST_MUTATIONS", 2)
        with pytest.raises(InputError, match="at most 100,000"):
            listed(f"drug,mutation\n{text}\n")


@pytest.mark.parametrize(
    ("column", "grade", "meaning"),
    [
        ("confidence", "1) Assoc w R", "resistance"),
        ("WHO grade", "Associated with resistance \u2013 interim", "resistance"),
        ("grading", "3) Uncertain significance", "uncertain"),
        ("grading", "4) Not assoc w R - Interim", "no resistance"),
        ("interpretation", "not associated", "no resistance"),
        ("phenotype", "S", "no resistance"),
        ("prediction", "u", "uncertain"),
        ("resistance level", "Low", "resistance"),
        ("resistance_level", "Potential low-level resistance", "no resistance"),
        ("resistant", "no", "no resistance"),
        ("grade", "RI/HRI (51-167)", "resistance"),
        ("grade", "NI/RI (8-17)", "uncertain"),
        ("grade", "NI (<2)h", "no resistance"),
        ("what we found", "susceptible", "no resistance"),
    ],
)
def test_only_grades_of_resistance_count(read, column, grade, meaning):
    catalog, notes = read(f"drug,mutation,{column}\nA,RT:K103N,R\nA,RT:Y181C,{grade}\n")
    assert catalog.kind is CatalogKind.LIST
    assert [row.meaning for row in catalog.listed] == ["resistance", meaning]
    assert ("RT:Y181C" in str(rules_of(catalog))) == (meaning == "resistance")
    assert notes == []


@pytest.mark.parametrize(
    ("column", "grade"),
    [("grade", ""), ("grade", "2"), ("grade", "R?"), ("grade", "R (not confirmed)"), ("susceptibility", "high")],
)
def test_an_unclear_grade_is_refused(read, column, grade):
    with pytest.raises(InputError, match=f"line 3: .*column {column}"):
        read(f"drug,mutation,{column}\nA,RT:K103N,R\nA,RT:Y181C,{grade}\n")


def test_levels_rise_and_keep_their_names(read):
    text = "drug,mutation,grade\nA,RT:K103N,HRI (200)\nA,RT:Y181C,RI (12)\nA,RT:M41L,ri\nB,RT:M41L,NI\nA,RT:?,NI\n"
    catalog, notes = read(text)
    assert catalog.levels == ((1, "", False), (2, "RI", True), (3, "HRI", True))
    assert rules_of(catalog) == {"A": {2: "RT:Y181C | RT:M41L", 3: "RT:K103N"}}
    assert notes == ["No row means resistance to B, so results leave that out."]


def test_a_row_counts_only_if_all_its_grades_do(read):
    catalog, _ = read("drug,mutation,confidence,phenotype\nA,RT:K103N,high,R\nA,RT:Y181C,high,S\n")
    assert rules_of(catalog) == {"A": {2: "RT:K103N"}}
    with pytest.raises(InputError, match="no row has a grade that means resistance"):
        read("drug,mutation,grade\nA,RT:K103N,S\n")


def test_rows_that_disagree_are_named(read):
    catalog, notes = read("drug,mutation,grade\nA,RT:K103N,S\nA,RT:K103N,R\n")
    assert [row.grade for row in catalog.listed] == ["R"]
    assert "disagree on RT:K103N for A" in notes[0]


def test_json_by_class_with_other_names_for_genes(store, read, tmp_path):
    document = {"RdRPI": [{"gene": "RdRP", "position": 20, "aa": "L"}, {"gene": "RdRP", "position": 21, "aa": "del"}]}
    catalog, notes = read(json.dumps(document))
    assert rules_of(catalog) == {"RdRPI": {2: "nsp12:20L | nsp12:21-"}}
    assert "RdRP is taken for nsp12" in notes[0]
    (tmp_path / "packed").write_bytes(gzip.compress(json.dumps(document, indent=1).encode("utf-8-sig")))
    assert read_catalog(tmp_path / "packed", store._snapshot())[0] == catalog


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"drug": "{A", "mutation": "RT:K103N", "x": {}},\n{"drug": "A",\n"mutation": "RT:M103N"}]', "line 2: RT:M"),
        ('[{"drug": "A",\n"mutation": }]', "line 2: the JSON is damaged"),
        ('[{"drug": "A", "mutations": ["RT:M41L", "RT:T215Y"]}]', "combination or alternatives"),
        ('[{"drug": "A", "drug": "B"}]', "one key twice"),
        ('{"version": 2}', "list of objects"),
        ("[" * 100_000, "nests too deeply"),
    ],
    ids=range(6),
)
def test_unclear_json_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_the_listing_shows_grades_and_what_counts(store, tmp_path):
    (tmp_path / "ours.csv").write_text("drug,mutation,grade\nA,RT:M41L+T215Y,R\nA,RT:K103N+CA:56I,U\n")
    assert "2 mutations for A. By their grades, 1 of them counts" in store.add_catalog(tmp_path / "ours.csv")[0]
    assert [(row["catalog"], row["kind"]) for row in store.catalogs()] == [("ours", "list")]
    assert list(store.catalogs("ours").rows()) == [
        ("A", "RT:M41L & RT:T215Y", True, "R", True),
        ("A", "RT:K103N & CA:56I", False, "U", False),
    ]
