"""Lists for influenza: N2 numbering, strains, and residues that the reference already has."""

import json

import pytest

from mutstore.errors import InputError
from mutstore.resistance.readers.catalog_file import read_catalog
from tests.resistance.made_up_genes import protein, rules_of, store_of

# The conserved residues where N2 has them, with a few more to mutate.
N2 = protein(
    470,
    "VREPY117 NGTIHDR146 WSSSSCHDG178 ILRTQESEC222 TDG242 YHYEECSC273 CVCRDN289 RPW300 CSGLVGDTPR318 S336 GVKG348 "
    "GRT363 RSGFE371 GYSGSF405 PCFWVEL420 WTS438 WPDG458",
)
N1_LIKE = N2[:170] + "P" + N2[170:330] + N2[333:]  # one loop is longer, and one shorter
SHORT_STALK = N1_LIKE[:40] + N1_LIKE[60:]


@pytest.fixture
def read(tmp_path_factory):
    def read_text(text, neuraminidase=N1_LIKE, **options):
        folder = tmp_path_factory.mktemp("store")
        (folder / "list").write_text(text)
        with store_of(folder, {"NA": neuraminidase, "M2": protein(40, "N31"), "PA": protein(50, "E23 I38")}) as store:
            catalog, notes = read_catalog(folder / "list", store._snapshot(), **options)
        return rules_of(catalog), " ".join(notes)

    return read_text


def sheet(mutations, header="mutation"):
    return f"drug,{header}\n" + "".join(f"A,{mutation}\n" for mutation in mutations.split())


@pytest.mark.parametrize(
    ("neuraminidase", "expected"),
    [
        (N2, "NA:E119V | NA:I222R | NA:H274Y | NA:R292K | NA:S336N | NA:R371K"),
        (N1_LIKE, "NA:E119V | NA:I223R | NA:H275Y | NA:R293K | NA:S334N | NA:R369K"),
        (SHORT_STALK, "NA:E99V | NA:I203R | NA:H255Y | NA:R273K | NA:S314N | NA:R349K"),
    ],
    ids=["N2", "N1", "short stalk"],
)
def test_n2_numbering_is_noticed(read, neuraminidase, expected):
    rules, notes = read(sheet("NA:E119V NA:I222R NA:H274Y NA:R292K NA:S336N NA:R371K"), neuraminidase)
    assert rules == {"A": {2: expected}}
    assert ("N2 numbering" in notes) == (neuraminidase != N2)


def test_h274y_is_not_taken_for_the_y_that_n1_has_there(read):
    assert read(sheet("NA:H274Y"))[0] == read(sheet("NA:H275Y"))[0] == {"A": {2: "NA:H275Y"}}
    resistant = N1_LIKE.replace("YHY", "YYY")
    with pytest.raises(InputError, match="fit both"):
        read(sheet("NA:H274Y"), resistant)
    assert read(sheet("NA:H274Y"), resistant, numbering="n2")[0] == {"A": {2: "NA:275Y"}}


def test_ways_to_say_n2(read):
    expected = {"A": {2: "NA:275Y"}}
    assert read(sheet("NA:274Y"), numbering="N2")[0] == expected
    assert read(sheet("NA:274Y", "Mutation (N2 numbering)"))[0] == expected
    assert read(sheet("NA:274Y,N2", "mutation,numbering"))[0] == expected
    assert read(sheet("NA,274,Y", "gene,N2 position,aa"))[0] == expected
    assert read(sheet("NA:275Y,N1", "mutation,numbering"), numbering="N2")[0] == expected
    with pytest.raises(InputError, match="lacks a neuraminidase's conserved residues"):
        read(sheet("NA:274Y,N2", "mutation,numbering"), protein(470))
    assert read(sheet("NA:H255Y,274", "mutation,N2"))[0] == {"A": {2: "NA:H275Y"}}


@pytest.mark.parametrize(
    ("mutations", "options", "cause"),
    [
        ("NA:H274Y NA:R292K NA:N295S", {}, "line 4: NA:N295S: NA has A at 296"),
        ("NA:H274Y NA:338K", {}, "line 3: .*no sure counterpart"),
        ("NA:50K", {"numbering": "N2"}, "line 2: .*no sure counterpart"),
        ("NA:R292K", {"numbering": "reference"}, "line 2: .*has C at 292"),
        ("M2:S31N", {"numbering": "N2"}, "no listed gene is one"),
        ("M2:S31D", {}, "line 2: .*has N at 31, not S"),
    ],
)
def test_what_does_not_fit_is_refused(read, mutations, options, cause):
    with pytest.raises(InputError, match=cause):
        read(sheet(mutations), **options)


def test_a_mutant_residue_that_the_reference_has(read):
    rules, notes = read(sheet("M2:S31N NA:H274Y"))
    assert rules == {"A": {2: "M2:31N | NA:H275Y"}}
    assert "M2:S31N is taken as M2:31N" in notes
    assert "samples that share it count as resistant" in notes


def table(gene, drug, *rows):
    keys = ("strain", f"mutation_{gene}", f"{drug}_resistance_level")
    return json.dumps([dict(zip(keys, row, strict=True)) for row in rows])


def test_the_strain_that_fits_is_taken(read):
    text = table(
        "NA",
        "oseltamivir",
        ("A(H1N1)", ["H275Y"], "HRI (221\u20131637)"),
        ("A(H1N1)", ["D151E/N", " R293K"], "RI (12)"),
        ("A(H1N1)", [""], ""),
        ("A(H1N1)", ["E119A"], "?e"),
        ("Type B", ["H134N"], "anything"),
    )
    rules, notes = read(text)
    assert rules == {"oseltamivir": {2: "(NA:D151E | NA:D151N) & NA:R293K", 3: "NA:H275Y"}}
    assert "Took the rows for A(H1N1), the only strain" in notes


def test_strains_that_fit_alike_need_a_choice(read):
    text = table(
        "PA",
        "baloxavir",
        ("", ["Amino acid\nsubstitution"], "EC50 fold-change"),
        ("A(H1N1)", ["I38V"], "3"),
        *(("A(H3N2)", [name], fold) for name, fold in [("I38T", "20\u221214"), ("I38L", "2-8"), ("I38V", "1-2")]),
        ("A(H3N2)", ["E23Gc"], ">3"),
    )
    with pytest.raises(InputError, match=r"A\(H1N1\), A\(H3N2\), and its residues do not show .* `strain=`"):
        read(text)
    assert read(text, strain="h3n2")[0] == {"baloxavir": {2: "PA:I38T | PA:E23G"}}
    assert read(text, strain="A(H1N1)")[0] == {"baloxavir": {2: "PA:I38V"}}
    with pytest.raises(InputError, match="one of the list's strains"):
        read(text, strain="H5N1")
    with pytest.raises(InputError, match="cannot tell whether '3'"):
        read(text.replace("baloxavir", "oseltamivir"), strain="H1N1")


def test_a_column_of_other_subtypes_chooses_nothing(read):
    rules, notes = read(sheet("PA:I38T,B PA:E23K,C", "mutation,subtype"))
    assert rules == {"A": {2: "PA:I38T | PA:E23K"}}
    assert "whatever their strain" in notes
