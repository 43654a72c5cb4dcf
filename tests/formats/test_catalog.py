"""Catalogue sheets as people write them."""

import openpyxl
import pytest

from mutstore.errors import InputError
from mutstore.formats import catalog
from mutstore.formats.catalog import read_catalog


def listed(folder, text):
    (folder / "sheet.csv").write_text(text)
    return [f"{entry.drug} {entry.name}" for entry in read_catalog(folder / "sheet.csv")[0]]


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("RT:K103N", "RT:K103N"),
        ("RT K103N", "RT:K103N"),
        ("\uff32\uff34:K103N", "RT:K103N"),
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
    ],
)
def test_spellings_of_a_mutation(tmp_path, cell, names):
    assert listed(tmp_path, f"drug\tmutation\nA\t{cell}\n") == [f"A {name}" for name in names.split()]


def test_a_row_counts_once_for_each_drug_and_class(tmp_path):
    text = 'My list\n\nDrug,Class,Gene,Pos,AA,Score\n"EFV, NVP",NNRTI,RT,103,NS,60\nefv,NNRTI,RT,103,Asn,1\n'
    assert listed(tmp_path, text) == [f"{drug} RT:103{new}" for new in "NS" for drug in ("EFV", "NVP", "NNRTI")]
    assert "Score" in read_catalog(tmp_path / "sheet.csv")[1][0]


@pytest.mark.parametrize("mark", ",. '\u202f")
def test_a_position_with_thousands_marks(tmp_path, mark):
    assert listed(tmp_path, f"drug\tgene\tpos\taa\nA\tORF1a\t3{mark}255\tI\n") == ["A ORF1a:3255I"]


def test_three_zeros_may_be_decimals(tmp_path):
    with pytest.raises(InputError, match="line 2: '3,000' may be 3 with decimals or 3000"):
        listed(tmp_path, "drug\tgene\tpos\taa\nA\tORF1a\t3,000\tI\n")


def test_a_worksheet_of_instructions_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Fill in the next page"])
    page = book.create_sheet("List")
    page.append(["drug", "mutation"])
    page.append(["EFV", "RT:K103N"])
    book.save(tmp_path / "book.xlsx")
    assert [entry.name for entry in read_catalog(tmp_path / "book.xlsx")[0]] == ["RT:K103N"]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [("drug_class", "gene", "position", "aa"), ("NRTI", "RT", 69, "D_")]:
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    assert [entry.name for entry in read_catalog(tmp_path / "list.xlsx")[0]] == ["RT:69D", "ins_RT:69"]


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
        ("A,RT:M41L+T215Y", "combination"),
        ("A,RT:M41L RT:T215Y", "commas"),
        ("A,RT:M41L T215Y", "commas"),
        ("A,RT:M41L/RT:T215Y", "commas"),
        ("A,RT:M41L_T215Y", "commas"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        listed(tmp_path, f"drug,mutation\nA,RT:K103N\n{row}\nA,RT:K103S\n")


def test_other_columns_no_rows_and_too_many_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="The columns are sample, date"):
        listed(tmp_path, "sample,date\na,2020\n")
    with pytest.raises(InputError, match="no rows"):
        listed(tmp_path, "drug,mutation\n")
    monkeypatch.setattr(catalog, "MOST_ENTRIES", 2)
    with pytest.raises(InputError, match="at most 2"):
        listed(tmp_path, "drug,mutation\nA,RT:103NST\n")
