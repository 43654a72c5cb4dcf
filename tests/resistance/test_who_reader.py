"""WHO's catalogue for tuberculosis, in tbdb's layout and in WHO's own."""

import pytest

from mutstore.errors import InputError
from mutstore.resistance.catalog import CatalogKind
from mutstore.resistance.readers.catalog_file import read_catalog
from tests.resistance.made_up_genes import protein, rules_of, store_of

R, INTERIM, UNCERTAIN = "Assoc w R", "Assoc w R - Interim", "Uncertain significance"
ROWS = [
    ("rpoB", "p.Ala450Leu", "rifampicin", R),
    ("rpoB", "p.Ala430Pro", "rifampicin", "Not assoc w R"),
    ("rpoB", "p.Ala9delins???", "rifampicin", UNCERTAIN),
    ("katG", "LoF", "isoniazid", INTERIM),
    ("katG", "deletion", "isoniazid", INTERIM),
    ("katG", "p.Ala10fs", "isoniazid", INTERIM),
    ("katG", "p.Ala11*", "isoniazid", R),
    ("katG", "c.-40C>T", "isoniazid", UNCERTAIN),
    ("katG", "c.-50_-49delCC", "isoniazid", UNCERTAIN),
    ("Rv0678", "p.Ala5Thr", "clofazimine", INTERIM),
    ("mmpL5", "LoF", "clofazimine", UNCERTAIN),
    ("eis", "c.-14C>T", "amikacin", R),
    ("rrs", "n.14C>T", "amikacin", R),
    ("gyrA", "p.Ala20Val", "moxifloxacin", R),
]
EFFECTS = {
    "LoF": ["feature_ablation", "start_lost", "stop_gained", "frameshift_variant"],
    "deletion": ["feature_ablation"],
}


def as_tbdb(rows):
    return "Gene,Mutation,drug,original_mutation,confidence\n" + "".join(
        f"{gene},{effect},{drug},{name},{grade}\n"
        for gene, name, drug, grade in rows
        for effect in EFFECTS.get(name, [name])
    )


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    proteins = {"rpoB": protein(460)} | dict.fromkeys(["katG", "mmpR5", "mmpL5", "eis", "gyrA"], protein(30))
    with store_of(folder, proteins, rna="rrs") as store:

        def read_text(text):
            (folder / "catalogue").write_text(text)
            return read_catalog(folder / "catalogue", store._snapshot())

        yield read_text


def test_the_rules(read):
    catalog, notes = read(as_tbdb(ROWS))
    assert catalog.kind is CatalogKind.WHO
    assert [level.name for level in catalog.levels] == ["", INTERIM, R]
    assert rules_of(catalog) == {
        "rifampicin": {2: "rpoB:426-452", 3: "rpoB:p.Ala450Leu"},
        "isoniazid": {2: "katG:LoF", 3: "katG:p.Ala11*"},
        "clofazimine": {2: "mmpR5:p.Ala5Thr & !mmpL5:LoF"},
        "amikacin": {3: "'rrs:n.14C>T' | ('eis:c.-14C>T' & !eis:LoF)"},
        "moxifloxacin": {3: "gyrA:p.Ala20Val"},
    }
    assert len(catalog.listed) == len(ROWS)
    assert catalog.listed[1] == ("rifampicin", "rpoB:p.Ala430Pro", "Not assoc w R", "no resistance")
    assert [drug.candidate_genes for drug in catalog.drugs[1:3]] == [(("katG", 40),), (("mmpR5", 0), ("mmpL5", 0))]
    assert dict(catalog.classes) == {
        "MDR": (("rifampicin",), ("isoniazid",)),
        "pre-XDR": (("rifampicin",), ("moxifloxacin",)),
    }
    assert "mmpL5:LoF cancels" in notes[-1]


def test_whos_own_columns_give_the_same_rules(read):
    numbers = {R: 1, INTERIM: 2, UNCERTAIN: 3, "Not assoc w R": 5}
    text = "Catalogue of mutations\n\ndrug\tvariant\ttier\tINITIAL CONFIDENCE GRADING\tFINAL CONFIDENCE GRADING\n"
    for gene, name, drug, grade in ROWS:
        text += f"{drug.title()}\t{gene}_{name}\t1\t3) {UNCERTAIN}\t{numbers[grade]}) {grade}\n"
    catalog, _ = read(text)
    assert {drug.lower(): rules for drug, rules in rules_of(catalog).items()} == rules_of(read(as_tbdb(ROWS))[0])
    assert catalog.classes[0] == ("MDR", (("Rifampicin",), ("Isoniazid",)))


def test_a_short_list_with_whos_grades_gets_no_additional_rules(read):
    catalog, _ = read(f"drug,mutation,confidence\nrifampicin,rpoB_p.Ala450Leu,{R}\n")
    assert (catalog.kind, rules_of(catalog)) == (CatalogKind.LIST, {"rifampicin": {2: "rpoB:A450L"}})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("rpoB", "p.Ser450Trp", "rifampicin", R), "not Ser"),
        (("katG", "p.Ser12fs", "isoniazid", INTERIM), "not Ser"),
        (("rpoB", "whatever", "rifampicin", R), "cannot read"),
        (("rpoB", "p.Ala450Trp", "rifampicin", "combo"), "cannot tell whether 'combo'"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, row, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(as_tbdb([row, *ROWS]))
