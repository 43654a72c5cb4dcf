"""Algorithms in ASI XML: each kind of condition, and what is refused."""

import json
import lzma
import math

import pytest

from mutstore.errors import InputError, UsageError
from mutstore.resistance.catalog import Catalog, CatalogKind, terms_in
from mutstore.resistance.readers.asi_conditions import parse_condition
from mutstore.resistance.readers.catalog_file import read_catalog
from mutstore.resistance.readers.conditions import written
from tests.resistance.made_up_genes import protein, rules_of, store_of

ALGORITHM = """<?xml version="1.0"?>
<!DOCTYPE ALGORITHM SYSTEM "absent.dtd">
<ALGORITHM><ALGNAME>Ours</ALGNAME><ALGVERSION>1.5</ALGVERSION>
<DEFINITIONS>
<GENE_DEFINITION><NAME>RT</NAME><DRUGCLASSLIST>NNRTI, NRTI</DRUGCLASSLIST></GENE_DEFINITION>
<GENE_DEFINITION><NAME>CA</NAME><DRUGCLASSLIST>CAI</DRUGCLASSLIST></GENE_DEFINITION>
<LEVEL_DEFINITION><ORDER>1</ORDER><ORIGINAL>Fine</ORIGINAL><SIR>S</SIR></LEVEL_DEFINITION>
<LEVEL_DEFINITION><ORDER>2</ORDER><ORIGINAL>Nearly fine</ORIGINAL><SIR>S</SIR></LEVEL_DEFINITION>
<LEVEL_DEFINITION><ORDER>3</ORDER><ORIGINAL>Poor</ORIGINAL><SIR>I</SIR></LEVEL_DEFINITION>
<DRUGCLASS><NAME>NRTI</NAME><DRUGLIST>AZT, 3TC</DRUGLIST></DRUGCLASS>
<DRUGCLASS><NAME>CAI</NAME><DRUGLIST>LEN</DRUGLIST></DRUGCLASS>
<GLOBALRANGE><![CDATA[(-INF TO 9.9 => 1, 10 TO INF => 3)]]></GLOBALRANGE><DEFAULT_LEVEL>1</DEFAULT_LEVEL>
</DEFINITIONS>
<DRUG><NAME>AZT</NAME><RULE><CONDITION>SCORE FROM (41L => 7.5,
  MAX(184IV => -10, 69i => 60))</CONDITION><ACTIONS><SCORERANGE><USE_GLOBALRANGE/></SCORERANGE></ACTIONS></RULE></DRUG>
<DRUG><NAME>3TC</NAME><RULE><CONDITION>184V</CONDITION><ACTIONS><LEVEL>3</LEVEL></ACTIONS></RULE>
<RULE><CONDITION>65R</CONDITION><ACTIONS><COMMENT ref="a"/></ACTIONS></RULE></DRUG>
<DRUG><NAME>LEN</NAME><RULE><CONDITION>56I</CONDITION><ACTIONS><LEVEL>3</LEVEL></ACTIONS></RULE></DRUG>
</ALGORITHM>
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with store_of(tmp_path_factory.mktemp("store"), {"RT": protein(230)}) as opened:
        yield opened


@pytest.fixture
def read(store, tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "rules").write_bytes(lzma.compress(text.encode(encoding)))
        return read_catalog(tmp_path / "rules", store._snapshot(), **options)

    return read_text


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ("184IV", "RT:184I | RT:184V"),
        ("M184V", "RT:184V"),
        ("69idZ", "ins_RT:69 | RT:69- | RT:69*"),
        ("NOT 184IV", "!(RT:184I | RT:184V)"),
        ("41L AND EXCLUDE 184V", "RT:41L & !RT:184V"),
        ("41L OR 65R AND 70R", "(RT:41L | RT:65R) & RT:70R"),
        ("41L AND 65R OR 70R", "(RT:41L & RT:65R) | RT:70R"),
        ("41L OR (65R AND 70R)", "RT:41L | (RT:65R & RT:70R)"),
        ("SELECT ATLEAST 2 FROM (41L,215FY,NOT 70R)", "[2-of: RT:41L, RT:215F | RT:215Y, !RT:70R]"),
        ("SELECT EXACTLY 1 FROM (41L, 70R)", "[exactly-1-of: RT:41L, RT:70R]"),
        ("SELECT NOTMORETHAN 1 FROM (41L, 70R)", "![2-of: RT:41L, RT:70R]"),
        ("SELECT ATLEAST 1 AND NOTMORETHAN 2 FROM (41L, 70R)", "[1-of: RT:41L, RT:70R]"),
        ("SELECT ATLEAST 2 OR NOTMORETHAN 0 FROM (41L, 70R)", "[2-of: RT:41L, RT:70R] | ![1-of: RT:41L, RT:70R]"),
    ],
)
def test_conditions(condition, query):
    assert written(parse_condition(condition, "RT")) == query


def test_any_residue_but_some():
    others = {f"RT:184{residue}" for residue in "ACDEFGHKLMNPQRSWY*-"} | {"ins_RT:184"}
    assert set(terms_in(parse_condition("184(NOT VIT)", "RT"))) == others


def test_an_algorithm(read):
    catalog, notes = read(ALGORITHM)
    assert (catalog.kind, catalog.edition) == (CatalogKind.ALGORITHM, "Ours 1.5")
    assert catalog.levels == ((1, "Fine", False), (2, "Nearly fine", False), (3, "Poor", True))
    (scores,) = catalog.drugs[0].rules
    assert [[(written(item.condition), item.points) for item in group] for group in scores.groups] == [
        [("RT:41L", 7.5)],
        [("RT:184I | RT:184V", -10), ("ins_RT:69", 60)],
    ]
    assert scores.ranges == ((-math.inf, 9.9, 1), (10, math.inf, 3))
    assert rules_of(catalog._replace(drugs=catalog.drugs[1:])) == {"3TC": {3: "RT:184V"}, "LEN": {3: "CA:56I"}}
    assert [row.mutation for row in catalog.listed if row.drug == "3TC"] == ["RT:184V"]
    assert notes == ["The reference lacks CA (it has RT), so mutations are left out: all 1 of LEN."]
    assert Catalog.decoded(json.loads(json.dumps(catalog.encoded()))) == catalog
    assert read(ALGORITHM, "utf-16")[0] == read(ALGORITHM.replace("\n", "\r\n"), "utf-8-sig")[0] == catalog


def test_a_default_level_above_the_lowest(read):
    catalog, _ = read(ALGORITHM.replace("<DEFAULT_LEVEL>1", "<DEFAULT_LEVEL>2"))
    assert len(catalog.drugs[0].rules) == 1
    assert rules_of(catalog._replace(drugs=catalog.drugs[1:2])) == {"3TC": {3: "RT:184V", 2: "!RT:184V"}}


def test_the_signs_of_hypermutation(read, tmp_path):
    (tmp_path / "signs.csv").write_text("gene,position,aa\nRT,24,*\nRT,41,I\nCA,8,R\n")
    assert read(ALGORITHM, apobec=tmp_path / "signs.csv")[0].apobec == ("RT:24*", "RT:41I", "CA:8R")
    (tmp_path / "signs.csv").write_text("gene,position,aa\nRT,24,*\nRT,410,I\n")
    with pytest.raises(InputError, match=r"signs\.csv, line 3: .*codons 1-230"):
        read(ALGORITHM, apobec=tmp_path / "signs.csv")
    with pytest.raises(UsageError, match="are for lists"):
        read(ALGORITHM, numbering="N2")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("69i => 60", "69x => 60", "line 15: AZT: cannot read the condition at '69x"),
        (">184V<", ">184V AND<", "line 16: 3TC: the condition ends too early"),
        (">184V<", ">284V<", "line 16: .*codons 1-230"),
        (">184V<", f">{'(' * 60}184V{')' * 60}<", "line 16: .*nest at most 50"),
        (">184V<", f">184V{' AND 41L OR 70R' * 3000}<", "line 16: .*nest at most 50"),
        ("<LEVEL>3", "<LEVEL>4", "line 16: no <LEVEL_DEFINITION> has the level '4'"),
        ("<LEVEL>3</LEVEL>", "<SCORERANGE/>", "line 16: .*any other condition a <LEVEL>"),
        ("10 TO INF", "20 TO INF", "line 12: no score range has the score 10"),
        ("-INF TO", "0 TO", "line 12: no score range has the score -10"),
        ("10 TO INF", "9 TO INF", "line 12: the score ranges overlap"),
        ("AZT, 3TC", "AZT", "line 16: 3TC must be in the <DRUGLIST>"),
        ("<SIR>I", "<SIR>X", "line 9: each level needs"),
        ("</DEFINITIONS>", "", "line 19: the XML is damaged"),
        ('"absent.dtd"', '"absent.dtd" [<!ENTITY name "text">]', "line 2: the entity name is not expanded"),
        (">184V<", ">184V&more;<", "line 16: the entity more is not expanded"),
        ("ALGORITHM", "html", "not an ASI algorithm"),
    ],
    ids=range(16),
)
def test_a_mistake_is_named_with_its_line(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(ALGORITHM.replace(old, new))
